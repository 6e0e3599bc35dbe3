//! Points at which a test can kill or pause a process, and faults that it can plant. Without the `failpoints` feature they
//! compile to nothing.

#[cfg(feature = "failpoints")]
pub use armed::*;

#[cfg(not(feature = "failpoints"))]
#[inline(always)]
pub fn reach(_name: &str) {}

#[cfg(not(feature = "failpoints"))]
#[inline(always)]
pub fn is_planted(_fault: &str) -> bool {
    false
}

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
    use std::path::PathBuf;
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

    use nix::sys::signal::{Signal, raise};

    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os("ENQLAB_FAILPOINTS").map(PathBuf::from));
    static PLANTED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("ENQLAB_PLANTED").ok());
    static STORES_LEFT: AtomicU64 = AtomicU64::new(0);

    /// A named point. A file of that name in `$ENQLAB_FAILPOINTS`, holding `kill` or `stop`, arms
    /// it for the one process that gets there first. That process renames it to `NAME.PID`.
    pub fn reach(name: &str) {
        let Some(folder) = &*FOLDER else { return };
        let claimed = folder.join(format!("{name}.{}", std::process::id()));
        if std::fs::rename(folder.join(name), &claimed).is_ok() {
            let stop = std::fs::read_to_string(claimed).is_ok_and(|action| action == "stop");
            let _ = raise(if stop { Signal::SIGSTOP } else { Signal::SIGKILL });
        }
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
