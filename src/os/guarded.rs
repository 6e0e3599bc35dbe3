//! A segment whose bytes can be reached only under a robust, process-shared mutex.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::time::Duration;

use super::clock;
use super::segment::{Segment, SegmentError};

/// The mutex has the first cache line to itself.
pub const MUTEX_BYTES: usize = 64;
const _: () = assert!(size_of::<libc::pthread_mutex_t>() <= MUTEX_BYTES);

#[derive(Debug, thiserror::Error)]
pub enum MutexError {
    #[error("another process holds the lock table's mutex and does not let go; is one paused?")]
    TimedOut,
    #[error("the lock table's mutex is unusable: {0}")]
    Broken(std::io::Error),
}

pub struct Guarded(Segment);

impl Guarded {
    /// Creates the segment with `data_bytes` zeroed bytes behind the mutex.
    pub fn create(name: &str, data_bytes: usize) -> Result<Self, SegmentError> {
        let guarded = Self(Segment::create(name, MUTEX_BYTES + data_bytes)?);
        let mut attributes = MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the attributes are initialised before their use. The mutex lies page-aligned in a
        // new mapping, which no other process is told of before this function returns.
        let codes = unsafe {
            [
                libc::pthread_mutexattr_init(attributes),
                libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED),
                libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST),
                libc::pthread_mutex_init(guarded.mutex(), attributes),
                libc::pthread_mutexattr_destroy(attributes),
            ]
        };
        match codes.into_iter().find(|&code| code != 0) {
            None => Ok(guarded),
            Some(code) => Err(SegmentError::from_io(name, 0, &std::io::Error::from_raw_os_error(code))),
        }
    }

    pub fn open(name: &str) -> Result<Self, SegmentError> {
        let segment = Segment::open(name)?;
        if segment.size_bytes() <= MUTEX_BYTES {
            return Err(SegmentError::Other { name: name.into(), cause: "it was truncated".into() });
        }
        Ok(Self(segment))
    }

    pub fn data_bytes(&self) -> usize {
        self.0.size_bytes() - MUTEX_BYTES
    }

    #[inline]
    fn mutex(&self) -> *mut libc::pthread_mutex_t {
        self.0.address().cast()
    }

    #[inline]
    pub fn lock(&mut self, timeout: Duration) -> Result<Guard<'_>, MutexError> {
        // SAFETY: `create` initialised the mutex, and the mapping lives as long as `self`.
        let mut code = unsafe { libc::pthread_mutex_trylock(self.mutex()) };
        if code == libc::EBUSY {
            code = self.wait(timeout);
        }
        match code {
            0 | libc::EOWNERDEAD => Ok(Guard { guarded: self, owner_died: code != 0 }),
            libc::ETIMEDOUT => Err(MutexError::TimedOut),
            _ => Err(MutexError::Broken(std::io::Error::from_raw_os_error(code))),
        }
    }

    /// Spins for some microseconds, and then waits in slices. A waiter that is woken and then killed or paused takes the wake-up with
    /// it, and the others would sleep on beside a free mutex.
    #[cold]
    fn wait(&self, timeout: Duration) -> i32 {
        const SLICE: Duration = Duration::from_millis(50);
        // A holder that runs is done long before a sleep could begin. The pauses grow, so that it can make
        // several requests in a row while the table is in its cache.
        for pauses in [16, 64, 128, 256, 256, 256] {
            (0..pauses).for_each(|_| std::hint::spin_loop());
            // SAFETY: as in `lock`.
            let code = unsafe { libc::pthread_mutex_trylock(self.mutex()) };
            if code != libc::EBUSY {
                return code;
            }
        }
        let started = std::time::Instant::now();
        loop {
            let until = Duration::from_micros(clock::wall_us()) + SLICE.min(timeout);
            let until = nix::sys::time::TimeSpec::from_duration(until);
            // SAFETY: as in `lock`; `until` outlives the call.
            let code = unsafe { libc::pthread_mutex_timedlock(self.mutex(), until.as_ref()) };
            if code != libc::ETIMEDOUT || started.elapsed() >= timeout {
                return code;
            }
        }
    }
}

pub struct Guard<'a> {
    guarded: &'a mut Guarded,
    owner_died: bool,
}

impl Guard<'_> {
    /// The last holder died. Repair the data, and only then call [`Self::mark_repaired`]: a
    /// death during the repair then leads to another repair.
    #[inline]
    pub fn owner_died(&self) -> bool {
        self.owner_died
    }

    pub fn mark_repaired(&mut self) {
        // SAFETY: this thread holds the mutex.
        unsafe { libc::pthread_mutex_consistent(self.guarded.mutex()) };
        self.owner_died = false;
    }

    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        let segment = &self.guarded.0;
        // SAFETY: the range lies inside the mapping. Every process reaches it only through a guard,
        // and the slice borrows this one uniquely.
        unsafe {
            std::slice::from_raw_parts_mut(segment.address().add(MUTEX_BYTES), segment.size_bytes() - MUTEX_BYTES)
        }
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        if std::thread::panicking() {
            // The data may be half changed. Dying with the mutex makes the next holder repair it.
            std::process::abort();
        }
        // SAFETY: this thread holds the mutex; a guard cannot be sent to another.
        unsafe { libc::pthread_mutex_unlock(self.guarded.mutex()) };
    }
}
