//! Signals as events for a loop, in place of handlers.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use nix::sys::signal::Signal;
use nix::sys::signal::{SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, SigmaskHow, sigaction};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

pub(super) fn requests_to_end() -> SigSet {
    [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP].into_iter().collect()
}

/// Receives the signals that ask a process to end. Create it before any thread.
pub struct Signals(SignalFd);

impl Signals {
    pub fn new() -> io::Result<Self> {
        let set = requests_to_end();
        set.thread_block()?;
        Ok(Self(SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?))
    }

    /// For a thread that has nothing else to do.
    pub fn wait(&self) {
        let _ = requests_to_end().wait();
    }

    pub fn next(&self) -> Option<Signal> {
        Signal::try_from(self.0.read_signal().ok()??.ssi_signo as i32).ok()
    }
}

impl AsRawFd for Signals {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Holds Ctrl-C and its kin back while it lives, for work that must not stop half way.
pub struct Deferred(Option<SigSet>);

impl Deferred {
    pub fn new() -> Self {
        Self(requests_to_end().thread_swap_mask(SigmaskHow::SIG_BLOCK).ok())
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        if let Some(before) = self.0 {
            let _ = before.thread_set_mask();
        }
    }
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// While it lives, SIGINT ends a wait instead of the process. A user sends it by Ctrl-C, and a
/// dispatcher to stop a step.
pub struct Interruptible(Vec<(Signal, SigAction)>);

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

impl Interruptible {
    pub fn new() -> Self {
        Self::by(&[Signal::SIGINT])
    }

    /// For a command that should also end in order under `timeout` or `kill`.
    pub fn also_by_sigterm() -> Self {
        Self::by(&[Signal::SIGINT, Signal::SIGTERM])
    }

    fn by(signals: &[Signal]) -> Self {
        extern "C" fn note(_: libc::c_int) {
            INTERRUPTED.store(true, Relaxed);
        }
        let action = SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handler only stores into an atomic.
        let replace = |&signal: &Signal| Some((signal, unsafe { sigaction(signal, &action) }.ok()?));
        Self(signals.iter().filter_map(replace).collect())
    }

    /// Whatever may take long asks this now and then.
    pub fn check() -> Result<(), Interrupted> {
        if INTERRUPTED.load(Relaxed) { Err(Interrupted) } else { Ok(()) }
    }

    /// Forgets an interruption, so that waits work again.
    pub fn clear() {
        INTERRUPTED.store(false, Relaxed);
    }

    pub fn sleep(time: Duration) -> Result<(), Interrupted> {
        let began = Instant::now();
        while let Some(left) = time.checked_sub(began.elapsed()) {
            Self::check()?;
            std::thread::sleep(left.min(Duration::from_millis(25)));
        }
        Ok(())
    }
}

/// Interrupts this process after a time, unless it is dropped first.
pub struct InterruptTimer {
    _timer: Timer,
}

impl InterruptTimer {
    pub fn after(time: Duration) -> io::Result<Self> {
        let event = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGINT, si_value: 0 });
        let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, event)?;
        // A time of zero would disarm the timer.
        let time = time.max(Duration::from_nanos(1));
        timer.set(Expiration::OneShot(time.into()), TimerSetTimeFlags::empty())?;
        Ok(Self { _timer: timer })
    }
}

impl Drop for Interruptible {
    fn drop(&mut self) {
        for (signal, before) in &self.0 {
            // SAFETY: this puts back the action that was in place before.
            let _ = unsafe { sigaction(*signal, before) };
        }
        Self::clear();
    }
}
