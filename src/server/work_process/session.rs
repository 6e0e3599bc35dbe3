//! What a session can do with locks while its context is rolled in.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::Kernel;
use super::roll_area::{Container, Context};
use crate::lock::{Entry, LockRequest, Scope, Verdict};
use crate::server::enqueue::Persistence;
use crate::server::transaction::{Failure, Trigger};
use crate::system::protocol::dialog::{Direction, Fates, LockOptions, Outcome};
use crate::system::protocol::dispatch::{Cleanup, SessionRef};
use crate::system::protocol::dump::Backtrace;
use crate::system::protocol::enqueue::{Cause, Operation, Unreachable};
use crate::system::protocol::job::JobFigures;
use crate::system::protocol::lock_list::LockFilter;
use crate::system::protocol::record::Work;
use crate::system::source::counted;

pub const MAX_COLLECTED: usize = 10_000;
/// The container must fit into the session's context, and into one frame.
const MAX_COLLECTED_BYTES: usize = 512 << 10;

pub struct Session {
    pub kernel: Rc<Kernel>,
    pub context: Context,
    /// What the dispatcher must see to after this step.
    pub undelivered: Vec<Cleanup>,
    /// What has become of this step's transactions.
    pub fates: Fates,
    /// Why the last transaction was rolled back or is in doubt, and what was dropped, until a program has taken note.
    pub last_failure: Option<String>,
    /// The message of the run-time error that has ended the transaction, until its dump is stored.
    pub dump: Option<String>,
    /// Only for a job.
    pub figures: Option<JobFigures>,
    pub persistence: Persistence,
    /// Where a dialog step's context lies while it is rolled out.
    pub reference: Option<SessionRef>,
    /// It was ended while it was rolled out, and the dispatcher has seen to its locks.
    pub is_discarded: bool,
    /// Update modules are running, so its transaction is ending already.
    pub is_updating: bool,
    /// 0, unless it is a parallel task.
    pub task_depth: u8,
    /// The programs of the parallel tasks that this step has started and not received, by their numbers.
    pub open_tasks: BTreeMap<u32, String>,
}

impl Session {
    pub fn new(kernel: &Rc<Kernel>, context: Context) -> Self {
        Self {
            kernel: kernel.clone(),
            context,
            undelivered: Vec::new(),
            fates: Fates::default(),
            last_failure: None,
            dump: None,
            figures: None,
            persistence: Persistence::Retry,
            reference: None,
            is_discarded: false,
            is_updating: false,
            task_depth: 0,
            open_tasks: BTreeMap::new(),
        }
    }

    /// A request of a step, program or probe. If the locks are lost, it ends the transaction.
    #[inline]
    pub fn request(&mut self, operation: &Operation, options: LockOptions) -> Outcome {
        match (self.context.quota.locks, operation) {
            (Some(most), Operation::Locks { enqueues, .. }) if !enqueues.is_empty() => {
                self.request_under_quota(most, enqueues.len(), operation, options)
            }
            _ => self.request_without_quota(operation, options),
        }
    }

    /// Refuses a request for `wanted` locks if the transaction might then hold more than `most`.
    #[cold]
    fn request_under_quota(
        &mut self,
        most: u32,
        wanted: usize,
        operation: &Operation,
        options: LockOptions,
    ) -> Outcome {
        let fits = |held: u32| held as usize + wanted <= most as usize;
        if !fits(self.context.locks_held) {
            // Locks may have been released since the last enqueue, so the table is asked first.
            match self.request_without_quota(&Operation::CONFIRM, LockOptions::default()) {
                Outcome::Ok => self.context.locks_held = self.kernel.client.borrow().entries_held,
                failed => return failed,
            }
        }
        let held = self.context.locks_held;
        if !fits(held) {
            return Outcome::Error(format!(
                "the session's quota is {}: it holds {held}, and asks for {wanted} more. Release some first",
                counted(most, "lock")
            ));
        }
        let outcome = self.request_without_quota(operation, options);
        // A request that was not answered may have been granted.
        self.context.locks_held = held + wanted as u32;
        outcome
    }

    #[inline]
    fn request_without_quota(&mut self, operation: &Operation, options: LockOptions) -> Outcome {
        match self.send(operation, options, self.persistence) {
            Ok(Verdict::Done | Verdict::Heirs(_) | Verdict::Life(_) | Verdict::Entries(_)) => Outcome::Ok,
            Ok(Verdict::Refused(refusal)) => Outcome::ForeignLock(refusal),
            Ok(Verdict::Overflow { capacity }) => Outcome::Overflow { capacity },
            Ok(Verdict::NotBackedUp(cause)) => Outcome::SystemFailure(cause),
            Ok(Verdict::LocksLost) if self.is_updating => Outcome::TransactionReset,
            Ok(Verdict::LocksLost) => self.abort(Failure::LocksLost),
            Err(cause) => Outcome::SystemFailure(unanswered(&cause)),
        }
    }

    /// A request of a transaction that is ending. The table cannot refuse it.
    pub(super) fn ask(&mut self, operation: &Operation, persistence: Persistence) -> Result<(), Failure> {
        match self.send(operation, LockOptions::default(), persistence) {
            Ok(Verdict::NotBackedUp(cause)) => Err(Failure::Outage(cause)),
            Ok(Verdict::LocksLost) => Err(Failure::LocksLost),
            Ok(_) => Ok(()),
            Err(cause) => Err(Failure::Outage(unanswered(&cause))),
        }
    }

    /// The one way by which a session asks the lock table.
    #[inline]
    fn send(
        &mut self,
        operation: &Operation,
        options: LockOptions,
        persistence: Persistence,
    ) -> Result<Verdict, Unreachable> {
        if self.context.depth() > 0 {
            // A submitted program must learn of it if its callers' locks are lost.
            self.context.requester.life = self.context.life();
        }
        if self.kernel.stepper.is_stepping() {
            self.kernel.stepper.touch_locks(operation);
        }
        let mut client = self.kernel.client.borrow_mut();
        let answer = client.request(&mut self.context.requester, operation, options, persistence);
        if let Some(figures) = &mut self.figures {
            figures.peak_locks = figures.peak_locks.max(if answer.is_ok() { client.entries_held.into() } else { 0 });
        }
        answer
    }

    /// The entries that pass the filter, unless they are more than `limit`.
    pub fn read_locks(&mut self, filter: &LockFilter, limit: usize) -> Result<Vec<Entry>, String> {
        let (mut entries, mut next) = (Vec::new(), Some(0));
        while let Some(cursor) = next {
            let operation = Operation::Read { filter: Box::new(filter.clone()), cursor };
            let answer = self.send(&operation, LockOptions::default(), self.persistence);
            let Verdict::Entries(page) = answer.map_err(|cause| unanswered(&cause))? else { break };
            let (found, later) = *page;
            entries.extend(found);
            next = later;
            if entries.len() > limit {
                return Err(format!("more than {limit} locks match; name fewer"));
            }
        }
        Ok(entries)
    }

    pub fn dequeue(&mut self, dequeues: Vec<LockRequest>) -> Outcome {
        let operation = Operation::Locks { enqueues: Vec::new(), dequeues };
        if !self.kernel.settings().awaits_dequeue
            && !self.kernel.stepper.is_stepping()
            && self.kernel.client.borrow_mut().post(&self.context.requester, &operation)
        {
            return Outcome::Ok;
        }
        self.request(&operation, LockOptions::default())
    }

    /// The quota of update time. A stepped line pauses for as long as its user likes, so it has none.
    pub fn update_time(&self) -> Option<Duration> {
        self.context.quota.update_time().filter(|_| !self.kernel.stepper.is_stepping())
    }

    /// Call it before a write. Under a quota of update time, it lets that time run. Other users cause the wait for
    /// SQLite's write lock, so that does not count.
    pub fn begin_writing(&self) -> Result<(), Failure> {
        // A write reads too, and row locks do not keep it from a commit that is on its way.
        if self.kernel.connection.has_row_locks() {
            self.fence_reads()?;
        }
        let Some(time) = self.update_time() else { return Ok(()) };
        self.kernel.clock.start_quota(time);
        Ok(self.kernel.clock.outside_quota(|| self.kernel.database()?.begin())?)
    }

    /// Gives the number of requests in the container.
    pub fn collect(&mut self, direction: Direction, locks: Vec<LockRequest>) -> Result<u32, String> {
        let container = &mut self.context.container;
        let bytes = container.bytes + postcard::to_stdvec(&(direction, &locks)).map_or(0, |bytes| bytes.len());
        let count = container.enqueues.len() + container.dequeues.len() + locks.len();
        if count > MAX_COLLECTED || bytes > MAX_COLLECTED_BYTES {
            return Err(format!(
                "the container is full (the limits are {MAX_COLLECTED} requests and {} KB); flush it first",
                MAX_COLLECTED_BYTES >> 10
            ));
        }
        match direction {
            Direction::Enqueue => container.enqueues.extend(locks),
            Direction::Dequeue => container.dequeues.extend(locks),
        }
        container.bytes = bytes;
        Ok(count as u32)
    }

    pub fn flush(&mut self, options: LockOptions) -> Outcome {
        let Container { enqueues, dequeues, .. } = &self.context.container;
        let outcome =
            self.request(&Operation::Locks { enqueues: enqueues.clone(), dequeues: dequeues.clone() }, options);
        if outcome == Outcome::Ok {
            self.reset();
        }
        outcome
    }

    pub fn reset(&mut self) {
        self.context.container = Container::default();
    }

    pub fn dequeue_all(&mut self) -> Outcome {
        self.request(&Operation::Release { scope: Scope::Both, cause: Cause::DequeueAll }, LockOptions::default())
    }

    /// At the end of a step, since only then is it known where its programs have stopped.
    pub fn store_dump(&mut self, program: &str, backtrace: Backtrace) {
        if let Some(message) = self.dump.take() {
            self.kernel.store_dump(Work::new(&self.context.requester.holder, program), message, backtrace);
        }
    }

    /// The warning for a transaction that is about to end with modules that were never committed.
    pub fn uncommitted(&self) -> Option<String> {
        let transaction = &self.context.transaction;
        let (what, count) = match transaction.module_count() {
            0 => ("routines", transaction.routine_count(Trigger::Commit)),
            modules => ("update modules", modules),
        };
        (count > 0).then(|| {
            format!("the transaction has ended without a commit, so its {what} never run (registered: {count})")
        })
    }
}

fn unanswered(cause: &Unreachable) -> String {
    format!("the lock table did not answer: {cause}")
}
