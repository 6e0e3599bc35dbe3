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

    /// As [`Self::set`], which would copy an array through the stack, and stall the processor there.
    #[inline(always)]
    pub fn set_each(&mut self, items: [T; N]) {
        failpoint::store();
        for (place, item) in self.0.iter_mut().zip(items) {
            // SAFETY: as in `set`.
            unsafe { std::ptr::write_volatile(place, item) }
        }
    }

    /// Overwrites the first items. There must be at most `N`.
    #[inline(always)]
    pub fn set_prefix(&mut self, items: &[T]) {
        failpoint::store();
        // A volatile store for each item would be slower than one plain copy between two fences.
        self.compiler_fence();
        self.0[..items.len()].copy_from_slice(items);
        self.compiler_fence();
    }

    /// Keeps plain stores into this field in their place among the volatile stores, at the cost of no instruction.
    ///
    /// The compiler must assume that an `asm!` block without `pure` and `nomem` has side effects, and reads and
    /// writes through the pointer that it gets. `atomic::compiler_fence` promises an order only around atomic accesses.
    #[inline(always)]
    fn compiler_fence(&mut self) {
        // SAFETY: the block is only a comment, so it changes no register, flag or memory.
        unsafe { std::arch::asm!("/* {0} */", in(reg) self.0.as_mut_ptr(), options(nostack, preserves_flags)) }
    }
}

#[test]
fn a_prefix_replaces_only_the_first_items() {
    let mut field = Field([1u8, 2, 3, 4]);
    field.set_prefix(&[7, 8]);
    field.set_prefix(&[]);
    assert_eq!((field.get(), field.prefix(3)), ([7, 8, 3, 4], &[7, 8, 3][..]));
}
