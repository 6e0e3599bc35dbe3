//! The duties of a container's first process.

use std::io;

use nix::sys::signal::{Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::process::{Forked, fork};
use super::signals::requests_to_end;

/// How the process that did the work has ended.
pub struct Ended {
    /// As a shell reports it.
    pub status: u8,
    pub has_left_processes: bool,
}

/// Process 1 inherits every orphan, and the kernel applies no signal's default action to it. So it forks.
/// The child gets `None`, as does any other process, and does the work. The parent collects the orphans and
/// passes signals on, until that child has ended.
pub fn supervise_if_first() -> io::Result<Option<Ended>> {
    if std::process::id() != 1 {
        return Ok(None);
    }
    let awaited = requests_to_end() | Signal::SIGCHLD;
    awaited.thread_block()?;
    let Forked::Parent { child } = fork()? else { return Ok(None) };
    let (child, signals) = (Pid::from_raw(child as i32), SignalFd::with_flags(&awaited, SfdFlags::SFD_CLOEXEC)?);
    let mut status = None;
    loop {
        let Some(received) = signals.read_signal()? else { continue };
        match Signal::try_from(received.ssi_signo as i32)? {
            Signal::SIGCHLD => {}
            // A terminal has sent its Ctrl-C to the child too.
            Signal::SIGINT if received.ssi_code == libc::SI_KERNEL => {}
            signal => kill(child, signal)?,
        }
        let has_left_processes = loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(pid, code)) if pid == child => status = Some(code as u8),
                Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => status = Some(128 + signal as u8),
                Ok(WaitStatus::StillAlive) => break true,
                Ok(_) => {}
                Err(_) => break false,
            }
        };
        if let Some(status) = status {
            return Ok(Some(Ended { status, has_left_processes }));
        }
    }
}
