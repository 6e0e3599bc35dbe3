//! Executes requests on the table. Every route ends here.

mod executor;
mod operator;
mod sync;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::time::{Duration, Instant};

use self::executor::Executor;
pub use self::sync::retract;
use super::Store;
use crate::lock::Item;
use crate::lock::table::{Counter, LockTable, Table};
use crate::os::guarded::{Guarded, MutexError};
use crate::system::journal::Journal;
use crate::system::landscape::System;
use crate::system::protocol::control::JournalKind;
use crate::system::protocol::enqueue::{Attempt, Operation, Request, Requester, TableAnswer, Unreachable};
use crate::system::protocol::event::Event;

/// Reading the clock costs as much as a request, so after a process's first requests only one in
/// this many is timed. It is prime, so that it does not fall in step with a pattern of requests.
const TIMED_ONE_IN: u64 = 127;
const ALWAYS_TIMED: u64 = 1000;
/// So few that a first transfer holds the mutex for a fraction of a millisecond at a time.
const TRANSFER_PAGE_RECORDS: u32 = 512;

pub struct Service {
    table: LockTable,
    synced: Guarded,
    executor: Executor,
    log: Journal,
    history: Journal,
    timeout: Duration,
    requests: u64,
}

impl Service {
    /// `timeout` bounds the wait for the table's mutex.
    pub fn new(system: Rc<System>, store: Store, timeout: Duration) -> Self {
        let instance = system.landscape.enqueue_instance();
        Self {
            table: store.table,
            log: Journal::new(system.journal(instance, JournalKind::SystemLog)),
            history: Journal::new(system.journal(instance, JournalKind::LockHistory)),
            synced: store.synced,
            executor: Executor::new(system, store.waiters),
            timeout,
            requests: 0,
        }
    }

    #[inline(always)]
    fn enter<R>(&mut self, work: impl FnOnce(&mut Table, &mut Executor) -> R) -> Result<R, MutexError> {
        let result = self.table.with(
            self.timeout,
            #[inline(always)]
            |table| {
                if let Some(repair) = table.repair {
                    self.executor.events.push(Event::TableRepaired { entries: repair.entries, undone: repair.undone });
                }
                work(table, &mut self.executor)
            },
        );
        if !self.executor.events.is_empty() {
            self.write_events();
        }
        result
    }

    #[cold]
    fn write_events(&mut self) {
        for event in self.executor.events.drain(..) {
            if matches!(event, Event::LockRequest(_)) { self.history.write(event) } else { self.log.write(event) }
        }
    }

    /// Inlined, like all that it calls: copying the answer from one function to the next would stall the processor.
    #[inline(always)]
    pub fn execute(
        &mut self,
        attempt: &Attempt,
        requester: &Requester,
        operation: &Operation,
    ) -> Result<TableAnswer, Unreachable> {
        let mut answer = self.execute_unsynced(attempt, requester, operation);
        if self.executor.unsynced.is_some() {
            self.sync_after(operation, &mut answer);
        }
        answer
    }

    #[cold]
    fn sync_after(&mut self, operation: &Operation, answer: &mut Result<TableAnswer, Unreachable>) {
        match operation {
            Operation::Inherit => self.sync(std::slice::from_mut(answer)),
            _ => self.install_draft(),
        }
    }

    /// Executes several `Inherit` requests, and syncs the backup file once for all of them.
    pub fn execute_all<'a>(
        &mut self,
        requests: impl Iterator<Item = &'a Request>,
    ) -> Vec<Result<TableAnswer, Unreachable>> {
        let mut answers: Vec<_> = requests
            .map(|request| self.execute_unsynced(&request.attempt, &request.requester, &request.operation))
            .collect();
        self.sync(&mut answers);
        answers
    }

    /// The change up to which the backup file must be synced, for a server whose other thread syncs.
    #[inline]
    pub fn take_unsynced(&mut self) -> Option<u64> {
        self.executor.unsynced.take()
    }

    /// The caller must see to [`Self::take_unsynced`], and hold the answer to an `Inherit` back until that change is synced.
    #[inline(always)]
    pub fn execute_unsynced(
        &mut self,
        attempt: &Attempt,
        requester: &Requester,
        operation: &Operation,
    ) -> Result<TableAnswer, Unreachable> {
        self.requests += 1;
        let weight = if self.requests <= ALWAYS_TIMED { 1 } else { TIMED_ONE_IN };
        let arrived = (weight == 1 || self.requests.is_multiple_of(TIMED_ONE_IN)).then(Instant::now);
        let elapsed_ns = || arrived.map_or(0, |arrived| arrived.elapsed().as_nanos() as u64 * weight);
        let served = self.enter(
            #[inline(always)]
            |table, executor| {
                let entered_ns = elapsed_ns();
                let answer = executor.serve(table, attempt, requester, operation);
                if arrived.is_some() {
                    table.count(Counter::LockWaitTimeNs, entered_ns);
                    table.count(Counter::LockTimeNs, elapsed_ns() - entered_ns);
                }
                answer
            },
        );
        let answer = served.map_err(|error| Unreachable::Table(error.to_string()))?;
        if arrived.is_some() {
            let server_ns = elapsed_ns();
            // The answer stands, whether or not its time can be counted.
            let _ = self.enter(|table, _| table.count(Counter::ServerTimeNs, server_ns));
        }
        answer
    }

    /// Writes into the backup file which replica is valid, and gives the change that must be synced.
    pub fn mark_replica(&mut self, replica: Option<u64>) -> Result<u64, String> {
        let marked = self.enter(|table, executor| {
            let marked = executor.backup.mark_replica(table, replica).map(|()| table.change());
            table.commit();
            marked
        });
        marked.map_err(|error| error.to_string())?
    }

    pub fn record_changes(&mut self) {
        self.table.recorded = Some(Vec::new());
    }

    /// The changes that were recorded since the last call.
    pub fn take_changes(&mut self) -> Vec<Item> {
        self.table.recorded.replace(Vec::new()).unwrap_or_default()
    }

    pub fn copy_page(&mut self, cursor: u32) -> Result<(Vec<Item>, Option<u32>), MutexError> {
        self.enter(|table, _| table.copy_page(cursor, TRANSFER_PAGE_RECORDS))
    }
}
