//! POSIX shared-memory segments. The only module that knows the `shared_memory` crate.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use shared_memory::{Shmem, ShmemConf, ShmemError};

/// Where Linux shows the segments as files.
const FOLDER: &str = "/dev/shm";

#[derive(Debug, thiserror::Error)]
pub enum SegmentError {
    #[error(
        "{FOLDER} is full: {needed_kb} KB are needed and {free_kb} KB are free. Free some space \
         there, lower enque/table_size, or give a container a larger --shm-size"
    )]
    Full { needed_kb: u64, free_kb: u64 },
    #[error(
        "the shared-memory segment {FOLDER}/{0} was removed from outside (systemd does that at \
         logout; `loginctl enable-linger` prevents it). Run `enqlab down`, then `enqlab up`"
    )]
    Removed(String),
    #[error("cannot use the shared-memory segment {FOLDER}/{name}: {cause}")]
    Other { name: String, cause: String },
}

impl SegmentError {
    pub(super) fn from_io(name: &str, needed_bytes: usize, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound if Path::new(FOLDER).is_dir() => Self::Removed(name.into()),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::Full { needed_kb: needed_bytes.div_ceil(1024) as u64, free_kb: free_bytes() / 1024 }
            }
            _ => Self::Other { name: name.into(), cause: error.to_string() },
        }
    }

    fn from_crate(name: &str, needed_bytes: usize, error: &ShmemError) -> Self {
        match error {
            ShmemError::MapCreateFailed(code) | ShmemError::MapOpenFailed(code) | ShmemError::UnknownOsError(code) => {
                Self::from_io(name, needed_bytes, &io::Error::from_raw_os_error(*code as i32))
            }
            _ => Self::Other { name: name.into(), cause: error.to_string() },
        }
    }
}

/// A mapped segment. Dropping it unmaps it; only [`remove_all`] removes it.
pub struct Segment {
    _mapping: Shmem,
    /// Copied from the mapping, whose methods are not inlined: a lock request would call them four times.
    address: *mut u8,
    size_bytes: usize,
}

impl Segment {
    /// Creates a zeroed segment that only this user can open.
    pub fn create(name: &str, size_bytes: usize) -> Result<Self, SegmentError> {
        let mut mapping = ShmemConf::new()
            .os_id(format!("/{name}"))
            .size(size_bytes)
            .create()
            .map_err(|error| SegmentError::from_crate(name, size_bytes, &error))?;
        // Without a reservation, a full file system shows as SIGBUS at some later write.
        open_file(name, false)
            .and_then(|file| reserve(&file, size_bytes))
            .map_err(|error| SegmentError::from_io(name, size_bytes, &error))?;
        // An owner unlinks the segment when it drops the mapping, in a forked child too.
        mapping.set_owner(false);
        Ok(Self::over(mapping))
    }

    pub fn open(name: &str) -> Result<Self, SegmentError> {
        let mapping = ShmemConf::new().os_id(format!("/{name}")).open();
        mapping.map(Self::over).map_err(|error| SegmentError::from_crate(name, 0, &error))
    }

    fn over(mapping: Shmem) -> Self {
        Self { address: mapping.as_ptr(), size_bytes: mapping.len(), _mapping: mapping }
    }

    #[inline]
    pub(super) fn address(&self) -> *mut u8 {
        self.address
    }

    #[inline]
    pub(super) fn size_bytes(&self) -> usize {
        self.size_bytes
    }
}

fn reserve(file: &File, size_bytes: usize) -> io::Result<()> {
    loop {
        match nix::fcntl::posix_fallocate(file, 0, size_bytes as libc::off_t) {
            Err(Errno::EINTR) => {}
            result => return Ok(result?),
        }
    }
}

fn free_bytes() -> u64 {
    nix::sys::statvfs::statvfs(FOLDER).map_or(0, |space| space.blocks_available().saturating_mul(space.fragment_size()))
}

fn path(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

pub(super) fn open_file(name: &str, create: bool) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create_new(create)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path(name))
}

pub fn require(name: &str) -> Result<(), SegmentError> {
    if path(name).exists() { Ok(()) } else { Err(SegmentError::Removed(name.into())) }
}

/// Those who have it mapped keep it.
pub fn rename(name: &str, new_name: &str) -> Result<(), SegmentError> {
    std::fs::rename(path(name), path(new_name)).map_err(|error| SegmentError::from_io(name, 0, &error))
}

/// Removes the segments whose names start with `prefix`, and counts them.
pub fn remove_all(prefix: &str) -> usize {
    let entries = std::fs::read_dir(FOLDER).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .filter(|entry| std::fs::remove_file(entry.path()).is_ok())
        .count()
}
