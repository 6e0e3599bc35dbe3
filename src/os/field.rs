//! Values in shared memory. Their stores happen in program order, so a process that is killed
//! leaves a prefix of them behind, never a later store without an earlier one.
#![allow(unsafe_code)]

use zerocopy::{FromBytes, IntoBytes, KnownLayout};

use super::failpoint;

#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(transparent)]
pub struct Field<T>(T);

impl<T: Copy> Field<T> {
    #[inline(always)]
    pub fn get(&self) -> T {
        self.0
    }

    #[inline(always)]
    pub fn set(&mut self, value: T) {
        failpoint::store();
        // SAFETY: the pointer comes from a unique reference. Volatile only fixes the order.
        unsafe { std::ptr::write_volatile(&mut self.0, value) }
    }

    #[inline(always)]
    pub fn update(&mut self, change: impl FnOnce(T) -> T) {
        self.set(change(self.0));
    }
}

impl<T: Copy, const N: usize> Field<[T; N]> {
    #[inline(always)]
    pub fn prefix(&self, length: usize) -> &[T] {
        &self.0[..length.min(N)]
    }

    /// Overwrites the first items. There must be at most `N`.
    #[inline(always)]
    pub fn set_prefix(&mut self, items: &[T]) {
        failpoint::store();
        self.0[..items.len()].copy_from_slice(items);
        // The barrier keeps the copy ahead of the stores that follow.
        std::hint::black_box(&mut self.0);
    }
}
