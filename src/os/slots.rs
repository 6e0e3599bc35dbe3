//! Numbered slots for values of varying size, in a sparse shared-memory segment.
//!
//! A slot costs only the pages that its value fills. The segment is read and written by system
//! calls, not through a mapping, so that a full `/dev/shm` is an error and not a SIGBUS. The caller
//! sees to it that one process at a time uses a slot.

use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::fcntl::{FallocateFlags, fallocate};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::segment::{self, SegmentError};

/// The length and the checksum of a value, which tell a torn write from a whole one.
const HEADER_BYTES: usize = 8;
const FIRST_READ_BYTES: usize = 512;

/// The bytes that a slot held when it was read.
#[derive(Default)]
pub struct SlotBytes(Vec<u8>);

pub struct Slots {
    name: String,
    file: File,
    slot_bytes: usize,
}

impl Slots {
    pub fn create(name: &str, slot_bytes: usize) -> Result<Self, SegmentError> {
        Self::attach(name, slot_bytes, true)
    }

    pub fn open(name: &str, slot_bytes: usize) -> Result<Self, SegmentError> {
        Self::attach(name, slot_bytes, false)
    }

    fn attach(name: &str, slot_bytes: usize, create: bool) -> Result<Self, SegmentError> {
        let file = segment::open_file(name, create).map_err(|error| SegmentError::from_io(name, 0, &error))?;
        Ok(Self { name: name.into(), file, slot_bytes })
    }

    fn offset(&self, slot: u32) -> u64 {
        u64::from(slot) * self.slot_bytes as u64
    }

    pub fn write(&self, slot: u32, value: &impl Serialize) -> Result<(), SegmentError> {
        self.replace(slot, &SlotBytes::default(), value)
    }

    /// Makes no system call if the value is still the one that was read.
    pub fn replace(&self, slot: u32, old: &SlotBytes, value: &impl Serialize) -> Result<(), SegmentError> {
        let other = |cause: String| SegmentError::Other { name: self.name.clone(), cause };
        let mut bytes = Vec::with_capacity(FIRST_READ_BYTES);
        bytes.extend([0; HEADER_BYTES]);
        postcard::to_io(value, &mut bytes).map_err(|error| other(error.to_string()))?;
        if bytes.len() > self.slot_bytes {
            return Err(other(format!("a value of {} bytes exceeds the limit of {}", bytes.len(), self.slot_bytes)));
        }
        let (header, body) = bytes.split_at_mut(HEADER_BYTES);
        header[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
        header[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        if bytes == old.0 {
            return Ok(());
        }
        self.file
            .write_all_at(&bytes, self.offset(slot))
            .map_err(|error| SegmentError::from_io(&self.name, bytes.len(), &error))?;
        // After a rollback, say. Less than a page frees nothing.
        if old.0.len() > bytes.len() + 4096 {
            self.free_from(slot, bytes.len());
        }
        Ok(())
    }

    /// The slot's value, unless it is empty or its writer died half way.
    pub fn read<T: DeserializeOwned>(&self, slot: u32) -> Option<T> {
        self.read_to_replace(slot).map(|(value, _)| value)
    }

    pub fn read_to_replace<T: DeserializeOwned>(&self, slot: u32) -> Option<(T, SlotBytes)> {
        let mut bytes = vec![0; FIRST_READ_BYTES];
        let got = self.file.read_at(&mut bytes, self.offset(slot)).ok()?;
        let length = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        if length == 0 || length > self.slot_bytes {
            return None;
        }
        bytes.resize(HEADER_BYTES + length, 0);
        if let Some(rest) = bytes.get_mut(got..) {
            self.file.read_exact_at(rest, self.offset(slot) + got as u64).ok()?;
        }
        let (header, body) = bytes.split_at(HEADER_BYTES);
        if header[4..] != crc32fast::hash(body).to_le_bytes() {
            return None;
        }
        Some((postcard::from_bytes(body).ok()?, SlotBytes(bytes)))
    }

    /// Empties a slot and gives its memory back.
    pub fn clear(&self, slot: u32) {
        self.free_from(slot, 0);
    }

    fn free_from(&self, slot: u32, kept_bytes: usize) {
        let (offset, length) = (self.offset(slot) + kept_bytes as u64, self.slot_bytes - kept_bytes);
        let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        let _ = fallocate(&self.file, flags, offset as libc::off_t, length as libc::off_t);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_shrinks_gives_its_memory_back() {
        let name = format!("enqlab-test.shrinking.{}", std::process::id());
        let slots = Slots::create(&name, 4 << 20).unwrap();
        segment::remove_all(&name);
        let blocks = || std::os::unix::fs::MetadataExt::blocks(&slots.file.metadata().unwrap());
        slots.write(0, &"short").unwrap();
        let few = blocks();
        slots.write(0, &"x".repeat(3 << 20)).unwrap();
        slots.replace(0, &slots.read_to_replace::<String>(0).unwrap().1, &"short").unwrap();
        assert_eq!((blocks(), slots.read::<String>(0).unwrap()), (few, "short".into()));
    }

    #[test]
    fn a_slot_gives_back_a_whole_value_or_none() {
        let name = format!("enqlab-test.slots.{}", std::process::id());
        let slots = Slots::create(&name, 8192).unwrap();
        segment::remove_all(&name);
        let long = "x".repeat(5000);
        slots.write(1, &long).unwrap();
        slots.write(2, &"short").unwrap();
        assert_eq!(slots.read::<String>(0), None);
        assert_eq!(slots.read(1), Some(long));
        assert_eq!(slots.read::<String>(9), None);

        assert!(slots.write(1, &"x".repeat(9000)).is_err());
        slots.file.write_all_at(b"torn", 8192 + 3000).unwrap();
        assert_eq!(slots.read::<String>(1), None);
        assert_eq!(slots.read::<String>(2).as_deref(), Some("short"));
        slots.clear(2);
        assert_eq!(slots.read::<String>(2), None);
    }
}
