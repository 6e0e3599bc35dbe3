//! What carries a link's bytes: a TCP socket, or two pipes between a dispatcher and its work process.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use socket2::Socket;

pub enum Stream {
    Socket(Socket),
    Pipes(PipeReader, PipeWriter),
}

impl Stream {
    /// The two ends of a link between a parent and its child.
    ///
    /// A Unix socket takes longer for each message, and Linux wakes its reader whenever the other end reads.
    pub fn pair() -> io::Result<(Self, Self)> {
        let ((from_child, to_parent), (from_parent, to_child)) = (io::pipe()?, io::pipe()?);
        Ok((Self::Pipes(from_child, to_child), Self::Pipes(from_parent, to_parent)))
    }

    pub fn socket(&self) -> Option<&Socket> {
        match self {
            Self::Socket(socket) => Some(socket),
            Self::Pipes(..) => None,
        }
    }

    /// The descriptor that becomes readable.
    pub fn incoming(&self) -> BorrowedFd<'_> {
        match self {
            Self::Socket(socket) => socket.as_fd(),
            Self::Pipes(reader, _) => reader.as_fd(),
        }
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(match self {
            Self::Socket(socket) => Self::Socket(socket.try_clone()?),
            Self::Pipes(reader, writer) => Self::Pipes(reader.try_clone()?, writer.try_clone()?),
        })
    }

    /// Makes the stream non-blocking, and has `registry` report when it is readable.
    pub fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        match self {
            Self::Socket(socket) => socket.set_nonblocking(true)?,
            Self::Pipes(reader, writer) => {
                fcntl(reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
                fcntl(writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            }
        }
        registry.register(&mut SourceFd(&self.incoming().as_raw_fd()), token, Interest::READABLE)
    }

    /// Begins or ends the reports that the stream is writable.
    pub fn watch_writable(&self, registry: &Registry, token: Token, is_wanted: bool) -> io::Result<()> {
        match self {
            Self::Socket(socket) => {
                let interest = if is_wanted { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
                registry.reregister(&mut SourceFd(&socket.as_raw_fd()), token, interest)
            }
            Self::Pipes(_, writer) if is_wanted => {
                registry.register(&mut SourceFd(&writer.as_raw_fd()), token, Interest::WRITABLE)
            }
            Self::Pipes(_, writer) => registry.deregister(&mut SourceFd(&writer.as_raw_fd())),
        }
    }

    /// Closing is not enough to end the reports: a child that was just forked may still have the descriptors.
    pub fn deregister(&self, registry: &Registry) {
        let _ = registry.deregister(&mut SourceFd(&self.incoming().as_raw_fd()));
        if let Self::Pipes(_, writer) = self {
            let _ = registry.deregister(&mut SourceFd(&writer.as_raw_fd()));
        }
    }
}

impl Read for Stream {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Socket(socket) => socket.read(buffer),
            Self::Pipes(reader, _) => reader.read(buffer),
        }
    }
}

impl Write for Stream {
    /// A pipe without a reader gives an error, since a Rust program ignores SIGPIPE.
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Socket(socket) => socket.send_with_flags(bytes, libc::MSG_NOSIGNAL),
            Self::Pipes(_, writer) => writer.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
