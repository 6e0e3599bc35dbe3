//! Brings the backup file onto the disk before an `Inherit` is answered. Such requests that meet share one sync.

use super::Service;
use crate::lock::Verdict;
use crate::os::failpoint;
use crate::system::protocol::enqueue::{TableAnswer, Unreachable};
use crate::system::protocol::event::Event;
use std::time::Duration;

/// After this, a request syncs by itself: the process that is syncing may be paused.
const SYNC_MUTEX_TIMEOUT: Duration = Duration::from_millis(500);

impl Service {
    /// Syncs the backup file for these requests. If that fails, their answers become `NotBackedUp`.
    #[cold]
    pub(super) fn sync(&mut self, answers: &mut [Result<TableAnswer, Unreachable>]) {
        let Some(change) = self.executor.unsynced.take() else { return };
        if let Err(cause) = self.sync_backup(change) {
            answers.iter_mut().for_each(|answer| retract(answer, &cause));
        }
    }

    /// Installs the draft of the backup file that a release has written to. The release stands even if this fails.
    #[cold]
    pub(super) fn install_draft(&mut self) {
        if let Some(change) = self.executor.unsynced.take() {
            let _ = self.sync_or_abandon(change);
        }
    }

    /// Returns when the backup file is on disk up to this change.
    pub fn sync_backup(&mut self, change: u64) -> Result<(), String> {
        failpoint::reach("commit.flagged");
        self.sync_or_abandon(change)?;
        failpoint::reach("commit.synced");
        Ok(())
    }

    fn sync_or_abandon(&mut self, change: u64) -> Result<(), String> {
        let Err(cause) = self.sync_up_to(change) else { return Ok(()) };
        // After a failed sync nothing is known about the file, so the next change writes a new one.
        let _ = self.enter(|table, _| {
            table.set_backup_mark([0; 3]);
            table.commit();
        });
        self.log.write(Event::BackupFailed { cause: cause.clone() });
        Err(cause)
    }

    fn sync_up_to(&mut self, change: u64) -> Result<(), String> {
        let mut guard = self.synced.lock(SYNC_MUTEX_TIMEOUT).ok();
        if let Some(guard) = &mut guard {
            if guard.owner_died() {
                guard.bytes().fill(0);
                guard.mark_repaired();
            }
            if guard.bytes().first_chunk().is_some_and(|synced| u64::from_ne_bytes(*synced) >= change) {
                return Ok(());
            }
        }
        failpoint::reach("backup.sync");
        let written = self.executor.backup.sync(&mut self.table, self.timeout)?;
        if let Some(guard) = &mut guard {
            guard.bytes().copy_from_slice(&written.to_ne_bytes());
        }
        Ok(())
    }
}

/// Takes back the answer to a commit whose locks did not reach the disk.
pub fn retract(answer: &mut Result<TableAnswer, Unreachable>, cause: &str) {
    if let Ok(TableAnswer { verdict: verdict @ Verdict::Done, .. }) = answer {
        *verdict = Verdict::NotBackedUp(cause.into());
    }
}
