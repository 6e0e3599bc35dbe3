//! Executes requests on the table. Every route ends here.

use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::table::{Admission, Counter, LockTable, Shape, Table};
use super::{history, waits};
use crate::journal::Journal;
use crate::landscape::{SegmentKind, System};
use crate::lock::{Entry, Verdict, size};
use crate::os::guarded::MutexError;
use crate::os::slots::Slots;
use crate::protocol::enqueue::{Answer, Attempt, Cause, Operation, Requester, Unreachable};
use crate::protocol::event::Event;
use crate::protocol::operator::{JournalKind, Statistics, Wait};

/// Reading the clock costs as much as a request, so after a process's first requests only one in
/// this many is timed. It is prime, so that it does not fall in step with a pattern of requests.
const TIMED_ONE_IN: u64 = 127;
const ALWAYS_TIMED: u64 = 1000;
/// A program that loops on a full table must not flush the system log.
const OVERFLOWS_LOGGED_PER_SECOND: u32 = 20;

/// The table's segments, as a dispatcher creates them and its work processes inherit them.
pub struct Store {
    table: LockTable,
    waiters: Slots,
}

impl Store {
    fn shape(system: &System) -> Shape {
        let landscape = &system.landscape;
        Shape {
            capacity: size::capacity(landscape.enqueue_instance().settings.table_kb),
            instances: landscape.instances.len() as u32,
            clients: landscape.work_processes() as u32,
        }
    }

    fn name(system: &System, kind: SegmentKind) -> String {
        system.segment(system.landscape.enqueue_instance(), kind)
    }

    /// Call it before any other process can know of the table, so that the mutex is certain to be free.
    pub fn create(system: &System, log: &mut Journal) -> Result<Self> {
        let shape = Self::shape(system);
        let mut table = LockTable::create(&Self::name(system, SegmentKind::Locks), shape)?;
        let records = system.landscape.enqueue_instance().settings.lock_history;
        table.with(Duration::ZERO, |table| table.switch_history(records))?;
        // Created last: whoever can open it finds the table ready.
        let waiters = Slots::create(&Self::name(system, SegmentKind::Waits), waits::SLOT_BYTES)?;
        let mut history = Journal::new(system.journal(system.landscape.enqueue_instance(), JournalKind::LockHistory));
        if !history.is_empty() {
            history.write(Event::TableLost);
        }
        log.write(Event::TableCreated { capacity: shape.capacity });
        Ok(Self { table, waiters })
    }

    pub fn open(system: &System) -> Result<Self> {
        crate::os::segment::require(&Self::name(system, SegmentKind::Locks))?;
        let waiters = Slots::open(&Self::name(system, SegmentKind::Waits), waits::SLOT_BYTES)?;
        Ok(Self { table: LockTable::open(&Self::name(system, SegmentKind::Locks), Self::shape(system))?, waiters })
    }

    /// What a forked child must keep open.
    pub fn descriptor(&self) -> RawFd {
        self.waiters.as_raw_fd()
    }
}

pub struct Service {
    table: LockTable,
    desk: Desk,
    log: Journal,
    history: Journal,
    patience: Duration,
    requests: u64,
}

/// What a request works with besides the table.
struct Desk {
    system: Rc<System>,
    waiters: Slots,
    /// Written once the mutex is free again.
    events: Vec<Event>,
    overflows_logged: (Instant, u32),
}

impl Service {
    /// `patience` bounds the wait for the table's mutex.
    pub fn new(system: Rc<System>, store: Store, patience: Duration) -> Self {
        let instance = system.landscape.enqueue_instance();
        Self {
            table: store.table,
            log: Journal::new(system.journal(instance, JournalKind::SystemLog)),
            history: Journal::new(system.journal(instance, JournalKind::LockHistory)),
            desk: Desk { system, waiters: store.waiters, events: Vec::new(), overflows_logged: (Instant::now(), 0) },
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

impl Desk {
    #[inline]
    fn serve(
        &mut self,
        table: &mut Table,
        attempt: &Attempt,
        requester: &Requester,
        operation: &Operation,
    ) -> Result<Answer, Unreachable> {
        let session = requester.owners.session;
        match session.start().cmp(&table.known_start(session)) {
            std::cmp::Ordering::Less => return Err(Unreachable::Overtaken),
            std::cmp::Ordering::Equal => {}
            std::cmp::Ordering::Greater => self.clear_earlier_starts(table, requester, operation),
        }
        let admission = table.admit(attempt);
        for &ticket in &requester.given_up {
            table.fence(ticket);
        }
        let verdict = match admission {
            Admission::Late => {
                table.commit();
                return Err(Unreachable::Overtaken);
            }
            Admission::Repeated => Some(Verdict::Done),
            Admission::New => self.perform(table, requester, operation),
        };
        if matches!(verdict, Some(Verdict::Done)) {
            table.mark_applied(attempt.ticket);
        }
        table.commit();
        if attempt.will_wait || attempt.waited_ms > 0 {
            waits::note(table, &self.waiters, attempt, requester, verdict.as_ref(), &mut self.events);
        }
        let life = match requester.life {
            // Until the transaction is reset, each of its lock requests must learn of the loss.
            Some(life) if life != table.life() => Some(life),
            _ => table.holds_any(requester.owners).then(|| table.life()),
        };
        Ok(Answer { verdict, life })
    }

    #[cold]
    fn clear_earlier_starts(&mut self, table: &mut Table, requester: &Requester, operation: &Operation) {
        let session = requester.owners.session;
        table.clear_earlier_starts(session);
        table.count(Counter::CleanupRequests, 1);
        let cause = if let Operation::Announce { cause } = operation { *cause } else { Cause::InstanceRestarted };
        history::releases(table, cause, &mut self.events);
        let entries = table.changed_entries().len() as u32;
        if entries > 0 {
            let of_instance = self.system.landscape.name_of(session.instance()).into();
            self.events.push(Event::InstanceCleared { of_instance, entries });
        }
        table.commit();
    }

    #[inline]
    fn perform(&mut self, table: &mut Table, requester: &Requester, operation: &Operation) -> Option<Verdict> {
        let owners = requester.owners;
        match operation {
            Operation::Locks { enqueues, dequeues } => {
                let lost = requester.life.is_some_and(|life| life != table.life());
                let verdict = (!lost).then(|| table.apply(owners, &requester.holder, enqueues, dequeues));
                table.count(Counter::EnqueueRequests, enqueues.len() as u64);
                match &verdict {
                    Some(Verdict::Done) => table.count(Counter::DequeueRequests, dequeues.len() as u64),
                    Some(Verdict::Refused(_)) => table.count(Counter::EnqueueRejects, 1),
                    Some(Verdict::Overflow { capacity }) => self.overflow(table, requester, *capacity),
                    None => {
                        table.count(Counter::EnqueueErrors, enqueues.len() as u64);
                        table.count(Counter::DequeueRequests, dequeues.len() as u64);
                        table.count(Counter::DequeueErrors, dequeues.len() as u64);
                    }
                }
                if table.history_on() {
                    history::requests(table, requester, (enqueues, dequeues), verdict.as_ref(), &mut self.events);
                }
                return verdict;
            }
            Operation::Release { scope, cause } => {
                table.release(owners, *scope);
                table.count(Counter::DequeueAllRequests, 1);
                history::releases(table, *cause, &mut self.events);
            }
            Operation::ReleaseSession { cause } => {
                table.release_sessions(|session| session == owners.session);
                table.count(Counter::CleanupRequests, 1);
                history::releases(table, *cause, &mut self.events);
            }
            Operation::Announce { .. } => {}
        }
        Some(Verdict::Done)
    }

    #[cold]
    fn overflow(&mut self, table: &mut Table, requester: &Requester, capacity: u32) {
        table.count(Counter::EnqueueErrors, 1);
        table.count(Counter::Overflows, 1);
        let (since, logged) = &mut self.overflows_logged;
        if since.elapsed() >= Duration::from_secs(1) {
            (*since, *logged) = (Instant::now(), 0);
        }
        if *logged < OVERFLOWS_LOGGED_PER_SECOND {
            *logged += 1;
            let user = requester.holder.user().into();
            self.events.push(Event::Overflow { capacity, user, largest: table.largest_owners(3) });
        }
    }
}

#[cfg(test)]
#[path = "service_tests.rs"]
mod tests;
