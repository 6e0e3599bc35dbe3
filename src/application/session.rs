//! A session's context, and what the session can do with locks while it is rolled in.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Kernel;
use crate::database::DatabaseError;
use crate::enqueue::Persistence;
use crate::lock::{LockRequest, Scope, SessionId, Verdict};
use crate::protocol::dialog::{LockOptions, Outcome};
use crate::protocol::dispatch::Errand;
use crate::protocol::enqueue::{Cause, Operation, Requester};
use crate::protocol::job::JobFigures;
use crate::protocol::program::Caller;
use crate::protocol::update::Module;

pub const MAX_COLLECTED: usize = 10_000;
/// The container must fit into the session's context, and into one frame.
const MAX_COLLECTED_BYTES: usize = 512 << 10;

#[derive(Serialize, Deserialize)]
pub struct Context {
    pub requester: Requester,
    folder: Option<String>,
    container: Container,
    pub work: Work,
    /// What a transaction's programs pass from one step to the next, as JSON.
    pub memory: BTreeMap<String, String>,
    pub traced: bool,
}

/// The requests that `collect` has put aside.
#[derive(Default, Serialize, Deserialize)]
struct Container {
    enqueues: Vec<LockRequest>,
    dequeues: Vec<LockRequest>,
    bytes: usize,
}

/// What the next commit will do.
#[derive(Default, Serialize, Deserialize)]
pub struct Work {
    pub modules: Vec<Module>,
    pub bytes: usize,
    pub local: bool,
}

impl Context {
    pub fn new(session: SessionId, Caller { holder, folder }: Caller) -> Self {
        let requester = Requester::new(session, holder);
        let (container, work, memory) = Default::default();
        Self { requester, folder, container, work, memory, traced: false }
    }

    pub fn caller(&self) -> Caller {
        Caller { holder: self.requester.holder.clone(), folder: self.folder.clone() }
    }

    /// A request that was given up may have taken effect.
    pub fn may_hold_locks(&self) -> bool {
        self.requester.life.is_some() || !self.requester.given_up.is_empty()
    }
}

impl From<DatabaseError> for Outcome {
    fn from(error: DatabaseError) -> Self {
        match error {
            DatabaseError::Unavailable(_) | DatabaseError::InDoubt(_) => Self::SystemFailure(error.to_string()),
            DatabaseError::Rejected(cause) => Self::Error(cause),
        }
    }
}

pub struct Session {
    pub kernel: Rc<Kernel>,
    pub context: Context,
    /// The releases that did not reach the table.
    pub undelivered: Vec<Errand>,
    /// Kept for a job only, since reading the clock costs as much as an inline request.
    pub figures: Option<JobFigures>,
    pub persistence: Persistence,
}

impl Session {
    pub fn new(kernel: &Rc<Kernel>, context: Context) -> Self {
        Self {
            kernel: kernel.clone(),
            context,
            undelivered: Vec::new(),
            figures: None,
            persistence: Persistence::Retry,
        }
    }

    /// The one way by which every step, program and probe asks the lock table.
    #[inline]
    pub fn request(&mut self, operation: &Operation, options: LockOptions) -> Outcome {
        let began = self.figures.is_some().then(Instant::now);
        let mut client = self.kernel.client.borrow_mut();
        let options = LockOptions { trace: options.trace || self.context.traced, ..options };
        let answer = client.request(&mut self.context.requester, operation, options, self.persistence);
        if let (Some(figures), Some(began)) = (&mut self.figures, began) {
            figures.enqueue_time_ns += began.elapsed().as_nanos() as u64;
            figures.enqueue_requests += 1;
            figures.peak_locks = figures.peak_locks.max(if answer.is_ok() { client.held.into() } else { 0 });
        }
        drop(client);
        match answer {
            Ok(Some(Verdict::Done | Verdict::Heirs(_))) => Outcome::Ok,
            Ok(Some(Verdict::Refused(refusal))) => Outcome::ForeignLock(refusal),
            Ok(Some(Verdict::Overflow { capacity })) => Outcome::Overflow { capacity },
            Ok(Some(Verdict::NotBackedUp(cause))) => Outcome::SystemFailure(cause),
            Ok(None) => {
                self.leave(Cause::Leave);
                Outcome::TransactionReset
            }
            Err(cause) => Outcome::SystemFailure(format!("the lock table did not answer: {cause}")),
        }
    }

    pub fn dequeue(&mut self, dequeues: Vec<LockRequest>) -> Outcome {
        let operation = Operation::Locks { enqueues: Vec::new(), dequeues };
        if !self.kernel.instance.settings.awaits_dequeue
            && !self.kernel.is_stepping()
            && self.kernel.client.borrow_mut().post(&self.context.requester, &operation)
        {
            return Outcome::Ok;
        }
        self.request(&operation, LockOptions::default())
    }

    /// Gives the number of requests in the container.
    pub fn collect(&mut self, enqueues: Vec<LockRequest>, dequeues: Vec<LockRequest>) -> Result<u32, String> {
        let container = &mut self.context.container;
        let bytes = container.bytes + postcard::to_stdvec(&(&enqueues, &dequeues)).map_or(0, |bytes| bytes.len());
        let count = container.enqueues.len() + container.dequeues.len() + enqueues.len() + dequeues.len();
        if count > MAX_COLLECTED || bytes > MAX_COLLECTED_BYTES {
            return Err(format!(
                "the container is full (the limits are {MAX_COLLECTED} requests and {} KB); flush it first",
                MAX_COLLECTED_BYTES >> 10
            ));
        }
        container.enqueues.extend(enqueues);
        container.dequeues.extend(dequeues);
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

    /// Drops what is not committed: registered modules, and a program's own writes.
    pub fn discard_work(&mut self) {
        self.kernel.roll_back_database();
        self.context.work = Work::default();
    }

    /// The usual beginner's mistake, for whoever is about to end the transaction.
    pub fn uncommitted(&self) -> Option<String> {
        let count = self.context.work.modules.len();
        (count > 0).then(|| {
            format!("the transaction has ended without a commit, so its update modules never run (registered: {count})")
        })
    }

    pub fn rollback(&mut self, cause: Cause) -> Outcome {
        self.discard_work();
        self.give_up_owners(Scope::Update, cause)
    }

    /// Ends the transaction and begins the next.
    pub fn leave(&mut self, cause: Cause) -> Outcome {
        self.discard_work();
        let outcome = self.give_up_owners(Scope::Both, cause);
        self.context.requester.life = None;
        self.context.memory.clear();
        self.reset();
        outcome
    }

    /// The session goes on under new IDs, so a release that is delivered late cannot touch its
    /// later locks.
    fn give_up_owners(&mut self, scope: Scope, cause: Cause) -> Outcome {
        let operation = Operation::Release { scope, cause };
        let mut outcome = Outcome::Ok;
        if self.context.may_hold_locks()
            && let Outcome::SystemFailure(cause) = self.request(&operation, LockOptions::default())
        {
            outcome = Outcome::SystemFailure(format!("{cause}; the locks will be released as soon as it does"));
            self.undelivered.push(Errand::Release { requester: self.context.requester.clone(), operation });
        }
        self.context.requester.owners.renew(scope);
        outcome
    }
}
