//! Executes requests on the table. Every route ends here.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::desk::Desk;
use super::table::{Counter, LockTable, Table};
use super::{Store, waits};
use crate::journal::Journal;
use crate::landscape::System;
use crate::lock::{Entry, InstanceId, SessionId, Verdict};
use crate::os::failpoint;
use crate::os::guarded::{Guarded, MutexError};
use crate::protocol::enqueue::{Answer, Attempt, Operation, Request, Requester, Unreachable};
use crate::protocol::event::{Event, Share};
use crate::protocol::operator::{Intervention, JournalKind, Statistics, Wait};
use crate::protocol::replication::Item;

/// After this, a commit syncs by itself: the process whose turn it is may be paused.
const SYNC_TURN_PATIENCE: Duration = Duration::from_millis(500);

/// Reading the clock costs as much as a request, so after a process's first requests only one in
/// this many is timed. It is prime, so that it does not fall in step with a pattern of requests.
const TIMED_ONE_IN: u64 = 127;
const ALWAYS_TIMED: u64 = 1000;
/// So few that a first transfer holds the mutex for a fraction of a millisecond at a time.
const TRANSFER_PAGE_RECORDS: u32 = 512;
pub struct Service {
    table: LockTable,
    synced: Guarded,
    desk: Desk,
    log: Journal,
    history: Journal,
    patience: Duration,
    requests: u64,
}

impl Service {
    /// `patience` bounds the wait for the table's mutex.
    pub fn new(system: Rc<System>, store: Store, patience: Duration) -> Self {
        let instance = system.landscape.enqueue_instance();
        Self {
            table: store.table,
            log: Journal::new(system.journal(instance, JournalKind::SystemLog)),
            history: Journal::new(system.journal(instance, JournalKind::LockHistory)),
            synced: store.synced,
            desk: Desk::new(system, store.waiters),
            patience,
            requests: 0,
        }
    }

    #[inline]
    fn enter<R>(&mut self, work: impl FnOnce(&mut Table, &mut Desk) -> R) -> Result<R, MutexError> {
        let result = self.table.with(self.patience, |table| {
            if let Some(repair) = table.repair {
                self.desk.events.push(Event::TableRepaired { entries: repair.entries, undone: repair.undone });
            }
            work(table, &mut self.desk)
        });
        if !self.desk.events.is_empty() {
            self.write_events();
        }
        result
    }

    #[cold]
    fn write_events(&mut self) {
        for event in self.desk.events.drain(..) {
            if matches!(event, Event::LockRequest(_)) { self.history.write(event) } else { self.log.write(event) }
        }
    }

    pub fn execute(
        &mut self,
        attempt: &Attempt,
        requester: &Requester,
        operation: &Operation,
    ) -> Result<Answer, Unreachable> {
        let mut answer = self.execute_unsynced(attempt, requester, operation);
        if self.desk.unsynced.is_some() {
            self.sync(std::slice::from_mut(&mut answer));
        }
        answer
    }

    /// Commits, which share one sync.
    pub fn execute_all<'a>(&mut self, requests: impl Iterator<Item = &'a Request>) -> Vec<Result<Answer, Unreachable>> {
        let mut answers: Vec<_> = requests
            .map(|request| self.execute_unsynced(&request.attempt, &request.requester, &request.operation))
            .collect();
        self.sync(&mut answers);
        answers
    }

    /// Makes these answers true: what they acknowledge is on disk, or they say that it is not.
    #[cold]
    fn sync(&mut self, answers: &mut [Result<Answer, Unreachable>]) {
        let Some(change) = self.desk.unsynced.take() else { return };
        if let Err(cause) = self.sync_backup(change) {
            answers.iter_mut().for_each(|answer| retract(answer, &cause));
        }
    }

    /// Returns when the backup file is on disk up to this change.
    pub fn sync_backup(&mut self, change: u64) -> Result<(), String> {
        failpoint::reach("commit.flagged");
        let Err(cause) = self.sync_up_to(change) else {
            failpoint::reach("commit.synced");
            return Ok(());
        };
        // After a failed sync nothing is known about the file, so the next change writes a new one.
        let _ = self.enter(|table, _| {
            table.set_backup_mark([0; 3]);
            table.commit();
        });
        self.log.write(Event::BackupFailed { cause: cause.clone() });
        Err(cause)
    }

    /// For a server whose other thread syncs. The answer must wait for the sync of the change that comes with it.
    #[inline]
    pub fn execute_now(&mut self, request: &Request) -> (Result<Answer, Unreachable>, Option<u64>) {
        (self.execute_unsynced(&request.attempt, &request.requester, &request.operation), self.desk.unsynced.take())
    }

    /// Writes into the backup file which replica is valid, and gives the change that must be synced.
    pub fn mark_replica(&mut self, replica: Option<u64>) -> Result<u64, String> {
        let marked = self.enter(|table, desk| {
            let marked = desk.backup.mark_replica(table, replica).map(|()| table.change());
            table.commit();
            marked
        });
        marked.map_err(|error| error.to_string())?
    }

    /// The changes since the last call. The first call begins the recording.
    pub fn take_changes(&mut self) -> Vec<Item> {
        self.table.recorded.replace(Vec::new()).unwrap_or_default()
    }

    pub fn copy_page(&mut self, cursor: u32) -> Result<(Vec<Item>, Option<u32>), MutexError> {
        self.enter(|table, _| table.copy_page(cursor, TRANSFER_PAGE_RECORDS))
    }

    fn sync_up_to(&mut self, change: u64) -> Result<(), String> {
        let mut turn = self.synced.lock(SYNC_TURN_PATIENCE).ok();
        if let Some(turn) = &mut turn {
            if turn.owner_died() {
                turn.bytes().fill(0);
                turn.mark_repaired();
            }
            if turn.bytes().first_chunk().is_some_and(|synced| u64::from_ne_bytes(*synced) >= change) {
                return Ok(());
            }
        }
        failpoint::reach("backup.sync");
        let (written, [inode, ..]) = self
            .table
            .with(self.patience, |table| {
                table.count(Counter::BackupSyncs, 1);
                (table.change() - 1, table.backup_mark())
            })
            .map_err(|error| error.to_string())?;
        if inode == 0 {
            return Err("another sync of the backup file has just failed".into());
        }
        self.desk.backup.sync(inode)?;
        turn.iter_mut().for_each(|turn| turn.bytes().copy_from_slice(&written.to_ne_bytes()));
        Ok(())
    }

    #[inline]
    fn execute_unsynced(
        &mut self,
        attempt: &Attempt,
        requester: &Requester,
        operation: &Operation,
    ) -> Result<Answer, Unreachable> {
        self.requests += 1;
        let weight = if self.requests <= ALWAYS_TIMED { 1 } else { TIMED_ONE_IN };
        let arrived = (weight == 1 || self.requests.is_multiple_of(TIMED_ONE_IN)).then(Instant::now);
        let elapsed_ns = || arrived.map_or(0, |arrived| arrived.elapsed().as_nanos() as u64 * weight);
        let served = self.enter(|table, desk| {
            let entered_ns = elapsed_ns();
            let answer = desk.serve(table, attempt, requester, operation);
            if arrived.is_some() {
                table.count(Counter::LockWaitTimeNs, entered_ns);
                table.count(Counter::LockTimeNs, elapsed_ns() - entered_ns);
            }
            answer
        });
        let answer = served.map_err(|error| Unreachable::Table(error.to_string()))?;
        if arrived.is_some() {
            let server_ns = elapsed_ns();
            // The answer stands, whether or not its time can be counted.
            let _ = self.enter(|table, _| table.count(Counter::ServerTimeNs, server_ns));
        }
        answer
    }

    pub fn intervene(&mut self, intervention: &Intervention) -> Result<bool, MutexError> {
        self.enter(|table, desk| desk.intervene(table, intervention))
    }

    pub fn known_start(&mut self, instance: InstanceId) -> Result<u32, MutexError> {
        self.enter(|table, _| table.known_start(SessionId::new(instance, 0, 0)))
    }

    pub fn largest_owners(&mut self) -> Result<Vec<Share>, MutexError> {
        self.enter(|table, _| table.largest_owners(3))
    }

    pub fn page(&mut self, cursor: u32) -> Result<(Vec<Entry>, Option<u32>), MutexError> {
        self.enter(|table, _| {
            table.count(Counter::ReportingRequests, (cursor == 0).into());
            table.page(cursor)
        })
    }

    pub fn statistics(&mut self) -> Result<Statistics, MutexError> {
        self.enter(|table, _| table.statistics())
    }

    /// The number of entries, and the faults.
    pub fn verify(&mut self) -> Result<(u32, Vec<String>), MutexError> {
        self.enter(|table, _| {
            table.count(Counter::VerifyRequests, 1);
            (table.statistics().entries_now as u32, table.verify())
        })
    }

    pub fn waits(&mut self) -> Result<Vec<Wait>, MutexError> {
        self.enter(|table, desk| waits::list(table, &desk.waiters))
    }

    /// Switching it on begins a new history.
    pub fn switch_history(&mut self, on: Option<bool>) -> Result<bool, MutexError> {
        let was_on = self.enter(|table, _| table.history_on())?;
        if on == Some(true) && !was_on {
            self.history.clear();
        }
        let on = on.unwrap_or(was_on);
        self.enter(|table, _| table.switch_history(on)).map(|()| on)
    }
}

/// Takes back the answer to a commit whose locks did not reach the disk.
pub fn retract(answer: &mut Result<Answer, Unreachable>, cause: &str) {
    if let Ok(Answer { verdict: verdict @ Some(Verdict::Done), .. }) = answer {
        *verdict = Some(Verdict::NotBackedUp(cause.into()));
    }
}

#[cfg(test)]
#[path = "service_tests.rs"]
mod tests;
