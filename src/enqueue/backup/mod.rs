//! The backup file, which keeps the inherited locks over the table's death.
//!
//! A change is written under the table's mutex and before its commit, so the file has the table's
//! order. It is synced outside that mutex, by one process for all that have written meanwhile.
//! The file may hold locks that are gone; the recovery after a reload releases them.

mod format;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

pub use self::format::Contents;
use super::table::Table;
use crate::lock::{OwnerId, size};
use crate::os::stored;
use crate::protocol::event::Event;

/// The file is rewritten when it has grown by this much beyond twice its last rewritten length.
const SLACK_BYTES: u64 = 256 << 10;

pub struct BackupFile {
    path: PathBuf,
    /// While it is open, no other file can get its inode number.
    open: Option<File>,
    /// What a rewritten file must say. Only a standalone server has a replica, and it is the only writer.
    replica: Option<u64>,
}

impl BackupFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, open: None, replica: None }
    }

    /// A file that cannot be trusted is left as it is.
    pub fn read(path: &Path) -> Result<Contents> {
        let shown = path.display();
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Contents::default()),
            bytes => bytes.with_context(|| format!("cannot read the backup file {shown}"))?,
        };
        format::parse(&bytes).map_err(|fault| {
            anyhow!(
                "the backup file {shown} {fault}. It was left as it is. To start without its locks, move it away; \
                 with `--set rdisp/vbstart=0` the pending updates then wait for you"
            )
        })
    }

    /// Fills a new table.
    pub fn reload(path: &Path, Contents { updates, torn, .. }: Contents, table: &mut Table) -> Result<Option<Event>> {
        let shown = path.display();
        let entries = updates.values().map(Vec::len).sum::<usize>();
        if !updates.values().flatten().all(|entry| table.restore(entry)) {
            bail!(
                "the backup file {shown} has {entries} locks, more than the lock table holds. Start with \
                 `--set enque/table_size={}MB`",
                size::megabytes_for(entries as u64)
            );
        }
        // Otherwise, and also if this fails, the first change rewrites it.
        if torn && let Err(error) = Self::new(path.into()).rewrite(table) {
            tracing::warn!(%error, "cannot rewrite the backup file");
        }
        table.commit();
        Ok((entries > 0 || torn).then_some(Event::BackupReloaded {
            entries: entries as u32,
            updates: updates.len() as u32,
            torn,
        }))
    }

    /// Saves what the change under way has passed to this update request.
    pub fn inherit(&mut self, table: &mut Table, update: OwnerId) -> Result<(), String> {
        let record = format::inherit(update, table.inherited_by(update));
        self.append(table, &record).map_err(|error| self.fault(&error))
    }

    pub fn release(&mut self, table: &mut Table, update: OwnerId) -> Result<(), String> {
        self.append(table, &format::release(update)).map_err(|error| self.fault(&error))
    }

    /// Says which replica a starting server may use.
    pub fn mark_replica(&mut self, table: &mut Table, replica: Option<u64>) -> Result<(), String> {
        self.replica = replica;
        self.append(table, &format::replica(replica)).map_err(|error| self.fault(&error))
    }

    fn append(&mut self, table: &mut Table, record: &str) -> io::Result<()> {
        let [inode, length, rewritten] = table.backup_mark();
        let current =
            self.current(inode).filter(|(_, found)| *found >= length && length <= 2 * rewritten + SLACK_BYTES);
        let Some((file, found)) = current else { return self.rewrite(table) };
        if found > length {
            file.set_len(length)?;
        }
        if let Err(error) = file.write_all_at(record.as_bytes(), length) {
            let _ = file.set_len(length);
            return Err(error);
        }
        table.set_backup_mark([inode, length + record.len() as u64, rewritten]);
        Ok(())
    }

    /// The file that the table's mark means, and its length, unless it was removed or replaced.
    fn current(&mut self, inode: u64) -> Option<(&File, u64)> {
        let length = |file: &File| {
            file.metadata().ok().filter(|found| found.ino() == inode && found.nlink() > 0).map(|found| found.len())
        };
        if let Some(length) = self.open.as_ref().and_then(length) {
            return self.open.as_ref().zip(Some(length));
        }
        self.open = File::options().write(true).open(&self.path).ok();
        self.open.as_ref().and_then(|file| Some((file, length(file)?)))
    }

    fn rewrite(&mut self, table: &mut Table) -> io::Result<()> {
        let mut text = format::heading();
        text.extend(self.replica.map(|replica| format::replica(Some(replica))));
        text.extend(table.heirs(None).map(|update| format::inherit(update, table.inherited_by(update))));
        stored::replace(&self.path, text.as_bytes(), true)?;
        table.set_backup_mark([self.path.metadata()?.ino(), text.len() as u64, text.len() as u64]);
        Ok(())
    }

    /// Syncs all that was written so far. A file that has replaced `inode` since was synced whole.
    pub fn sync(&mut self, inode: u64) -> Result<(), String> {
        let synced = match self.current(inode) {
            Some((file, _)) => file.sync_data(),
            None => File::open(&self.path).and_then(|file| file.sync_data()),
        };
        synced.map_err(|error| self.fault(&error))
    }

    fn fault(&self, error: &io::Error) -> String {
        format!("cannot write the backup file {}: {error}", self.path.display())
    }
}
