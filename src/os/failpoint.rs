//! Points at which a test can kill or pause a process, and faults that it can plant. Without the `failpoints` feature they
//! compile to nothing.

#[cfg(feature = "failpoints")]
pub use armed::*;

#[cfg(not(feature = "failpoints"))]
#[inline(always)]
pub fn reach(_name: &str) {}

/// Whether a test has switched this protection off, to show that its checks notice.
#[cfg(not(feature = "failpoints"))]
#[inline(always)]
pub fn is_planted(_fault: &str) -> bool {
    false
}

/// How a test can make a call to the lock table or the database fail.
#[derive(Clone, Copy, PartialEq)]
pub enum CallFault {
    /// The call is not executed, and its caller knows that.
    Refused,
    /// The call is not executed, and its caller cannot know.
    TimedOut,
    /// The call is executed, and its caller cannot know.
    AnswerLost,
}

#[cfg(not(feature = "failpoints"))]
#[inline(always)]
pub fn call(_target: &str, _describe: impl FnOnce() -> String) -> Option<CallFault> {
    None
}

#[cfg(not(feature = "failpoints"))]
#[inline(always)]
pub fn work_for(_session: impl FnOnce() -> Option<String>) {}

#[cfg(not(feature = "failpoints"))]
#[inline(always)]
pub fn store() {}

#[cfg(not(feature = "failpoints"))]
#[inline(always)]
pub fn allocation() {}

#[cfg(not(feature = "failpoints"))]
pub fn show_allocations_if_asked() {}

#[cfg(feature = "failpoints")]
mod armed {
    use std::fs::File;
    use std::io::Write;
    use std::path::{Path, PathBuf};
    use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
    use std::sync::{LazyLock, Mutex};

    use nix::sys::signal::{Signal, raise};

    use super::CallFault;

    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os("ENQLAB_FAILPOINTS").map(PathBuf::from));
    static PLANTED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("ENQLAB_PLANTED").ok());
    static STORES_LEFT: AtomicU64 = AtomicU64::new(0);

    /// A named point. A file of that name in `$ENQLAB_FAILPOINTS`, holding `kill`, `stop`, `panic` or `pass`,
    /// arms it for the one process that gets there first. That process renames it to `NAME.PID`.
    pub fn reach(name: &str) {
        let Some(folder) = &*FOLDER else { return };
        let claimed = folder.join(format!("{name}.{}", std::process::id()));
        if std::fs::rename(folder.join(name), &claimed).is_ok() {
            match std::fs::read_to_string(claimed).unwrap_or_default().as_str() {
                "pass" => {}
                "panic" => panic!("at the fail point {name}"),
                "stop" => drop(raise(Signal::SIGSTOP)),
                _ => drop(raise(Signal::SIGKILL)),
            }
        }
    }

    /// Other tests count a request's system calls, so they must not pay for [`call`].
    static FAILS_CALLS: LazyLock<bool> = LazyLock::new(|| std::env::var_os("ENQLAB_FAILING_CALLS").is_some());
    static SESSION: Mutex<Option<String>> = Mutex::new(None);

    /// Names the session whose step or update this process begins. A late task of another session makes calls too.
    pub fn work_for(session: impl FnOnce() -> Option<String>) {
        if *FAILS_CALLS && let Ok(mut present) = SESSION.lock() {
            *present = session();
        }
    }

    /// Precedes every call to `target`, which is `table` or `database`. The file `calls` holds a number, a way to
    /// fail and a session. Each call for that session counts the number down and describes itself in `made`. The one
    /// that reaches zero renames that to `struck`, reaches the point `call`, and fails. After a timeout, all calls to
    /// that target time out until the test removes the file `silent-TARGET`.
    pub fn call(target: &str, describe: impl FnOnce() -> String) -> Option<CallFault> {
        let folder = FOLDER.as_ref().filter(|_| *FAILS_CALLS)?;
        let silence = folder.join(format!("silent-{target}"));
        if silence.exists() {
            return Some(CallFault::TimedOut);
        }
        let session = SESSION.lock().ok()?.clone()?;
        let way = count_down(folder, &session, &format!("{target} {}", describe()))?;
        if way == "timed-out" {
            std::fs::write(silence, "").ok()?;
        }
        std::fs::rename(folder.join("made"), folder.join("struck")).ok()?;
        reach("call");
        match way.as_str() {
            "refused" => Some(CallFault::Refused),
            "timed-out" => Some(CallFault::TimedOut),
            "answer-lost" => Some(CallFault::AnswerLost),
            _ => None,
        }
    }

    /// Gives the way to fail, if this call is the one.
    fn count_down(folder: &Path, session: &str, call: &str) -> Option<String> {
        let path = folder.join("calls");
        let guard = File::open(&path).ok()?;
        guard.lock().ok()?;
        let text = std::fs::read_to_string(&path).ok()?;
        let (number, way) = text.strip_suffix(&format!(" {session}"))?.split_once(' ')?;
        let left = number.parse::<u32>().ok()?.checked_sub(1)?;
        std::fs::write(path, format!("{left} {way} {session}")).ok()?;
        let mut made = File::options().append(true).create(true).open(folder.join("made")).ok()?;
        writeln!(made, "{}", call.replace('\n', " ")).ok()?;
        (left == 0).then(|| way.into())
    }

    /// A fault that `verify` must find. `$ENQLAB_PLANTED` names it.
    pub fn is_planted(fault: &str) -> bool {
        PLANTED.as_deref() == Some(fault)
    }

    static SHOWS_ALLOCATIONS: AtomicBool = AtomicBool::new(false);

    pub fn show_allocations_if_asked() {
        SHOWS_ALLOCATIONS.store(std::env::var_os("ENQLAB_SHOW_ALLOCATIONS").is_some(), Relaxed);
    }

    /// Precedes every allocation. It makes a system call that nothing else makes, for a tracer to count.
    pub fn allocation() {
        if SHOWS_ALLOCATIONS.load(Relaxed) {
            nix::unistd::getpgrp();
        }
    }

    /// Precedes every store into the lock table.
    pub fn store() {
        if STORES_LEFT.load(Relaxed) > 0 && STORES_LEFT.fetch_sub(1, Relaxed) == 1 {
            let _ = raise(Signal::SIGKILL);
        }
    }

    /// Runs `work` in a child that gets SIGKILL before its `nth` store. Says whether it did.
    #[cfg(test)]
    #[allow(unsafe_code)]
    pub fn killed_at_store(nth: u64, work: impl FnOnce()) -> bool {
        use nix::sys::wait::{WaitStatus, waitpid};
        use nix::unistd::{ForkResult, fork};

        // SAFETY: the child uses only the allocator, which libc keeps usable across a fork, and
        // shared memory. It leaves by `_exit`.
        match unsafe { fork() }.unwrap() {
            ForkResult::Child => {
                STORES_LEFT.store(nth, Relaxed);
                let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err();
                crate::os::process::exit_now(i32::from(panicked))
            }
            ForkResult::Parent { child } => match waitpid(child, None).unwrap() {
                WaitStatus::Exited(_, 0) => false,
                WaitStatus::Signaled(_, Signal::SIGKILL, _) => true,
                other => panic!("the writer ended with {other:?}"),
            },
        }
    }
}
