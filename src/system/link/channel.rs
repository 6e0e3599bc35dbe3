//! The blocking end of a link, for a process or thread that does one thing at a time.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::handshake::{Handshake, Side};
use super::stream::Stream;
use super::{LinkError, frame, socket};
use crate::system::landscape::Secret;

const READ_BYTES: usize = 2048;

pub struct Channel {
    stream: Stream,
    /// The bytes up to `filled` are received and not yet decoded.
    inbox: Vec<u8>,
    filled: usize,
    outbox: Vec<u8>,
    /// What the socket is set to, so that the usual request costs no extra system call.
    timeout: Option<Duration>,
}

impl Channel {
    pub(super) fn over(stream: Stream, received: Vec<u8>) -> Self {
        Self { stream, filled: received.len(), inbox: received, outbox: Vec::new(), timeout: None }
    }

    /// Connects and shakes hands. `timeout` bounds each step of that, and every later send.
    pub fn connect(address: SocketAddrV4, secret: &Secret, timeout: Duration) -> Result<Self, LinkError> {
        Self::connect_from(None, address, secret, timeout)
    }

    /// A call from one of the lab's hosts is subject to the faults in force.
    pub fn connect_from(
        source: Option<Ipv4Addr>,
        address: SocketAddrV4,
        secret: &Secret,
        timeout: Duration,
    ) -> Result<Self, LinkError> {
        let socket = socket::caller(source, address)?;
        socket.connect_timeout(&address.into(), timeout)?;
        socket.set_write_timeout(Some(timeout))?;
        let mut channel = Self::over(Stream::Socket(socket), Vec::new());
        let mut handshake = Handshake::new(Side::Caller, secret, address)?;
        let mut next = handshake.opening();
        while let Some(greeting) = next {
            channel.send(&greeting)?;
            next = handshake.receive(channel.receive_up_to(frame::MAX_HANDSHAKE_BYTES, Some(timeout))?)?.reply;
        }
        Ok(channel)
    }

    /// A second end on the same connection. The two must not send at the same time.
    pub fn duplicate(&self) -> Result<Self, LinkError> {
        Ok(Self::over(self.stream.try_clone()?, Vec::new()))
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<(), LinkError> {
        self.outbox.clear();
        frame::encode(message, &mut self.outbox)?;
        Ok(self.stream.write_all(&self.outbox)?)
    }

    pub fn receive<M: DeserializeOwned>(&mut self, timeout: Option<Duration>) -> Result<M, LinkError> {
        self.receive_up_to(frame::MAX_BYTES, timeout)
    }

    fn receive_up_to<M: DeserializeOwned>(
        &mut self,
        max_bytes: usize,
        timeout: Option<Duration>,
    ) -> Result<M, LinkError> {
        let mut started = None;
        loop {
            if let Some(message) = self.decode(max_bytes)? {
                return Ok(message);
            }
            // The first read gets the whole timeout, which the socket is usually set to already.
            let spent = started.as_ref().map_or(Duration::ZERO, Instant::elapsed);
            if timeout.is_some() && started.is_none() {
                started = Some(Instant::now());
            }
            self.fill(timeout.map(|timeout| timeout.saturating_sub(spent)))?;
        }
    }

    /// A message that has been read already, if there is one. It never waits.
    pub fn take_received<M: DeserializeOwned>(&mut self) -> Result<Option<M>, LinkError> {
        self.decode(frame::MAX_BYTES)
    }

    /// Reads once. Call it when the socket is readable, and it does not wait.
    pub fn read_ready(&mut self) -> Result<(), LinkError> {
        self.fill(self.timeout)
    }

    #[inline]
    fn decode<M: DeserializeOwned>(&mut self, max_bytes: usize) -> Result<Option<M>, LinkError> {
        let Some((message, size)) = frame::decode(&self.inbox[..self.filled], max_bytes)? else { return Ok(None) };
        self.inbox.copy_within(size..self.filled, 0);
        self.filled -= size;
        Ok(Some(message))
    }

    fn fill(&mut self, timeout: Option<Duration>) -> Result<(), LinkError> {
        // A timeout of zero would mean none. A process that was paused still gets one look.
        let timeout = timeout.map(|timeout| timeout.max(Duration::from_micros(1)));
        match (self.stream.socket(), timeout) {
            (Some(socket), _) if timeout != self.timeout => {
                socket.set_read_timeout(timeout)?;
                self.timeout = timeout;
            }
            // A pipe has no timeout of its own.
            (None, Some(timeout)) => {
                match ppoll(&mut [PollFd::new(self.stream.incoming(), PollFlags::POLLIN)], Some(timeout.into()), None) {
                    Ok(0) => return Err(LinkError::TimedOut),
                    Ok(_) => {}
                    Err(Errno::EINTR) => return Ok(()),
                    Err(error) => return Err(io::Error::from(error).into()),
                }
            }
            _ => {}
        }
        if self.filled == self.inbox.len() {
            self.inbox.resize((2 * self.filled).max(READ_BYTES), 0);
        }
        match self.stream.read(&mut self.inbox[self.filled..]) {
            Ok(0) => return Err(LinkError::Closed),
            Ok(read) => self.filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub fn call<M: DeserializeOwned>(&mut self, message: &impl Serialize, timeout: Duration) -> Result<M, LinkError> {
        self.send(message)?;
        self.receive(Some(timeout))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.incoming()
    }
}
