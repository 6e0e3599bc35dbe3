//! A session's context, and what the session can do while it is rolled in.

use serde::{Deserialize, Serialize};

use crate::enqueue::{Client, Persistence};
use crate::lock::{Holder, LockRequest, Owners, Scope, SessionId, Verdict};
use crate::protocol::dialog::{LockOptions, Outcome};
use crate::protocol::dispatch::Errand;
use crate::protocol::enqueue::{Cause, Operation, Requester};

pub const MAX_COLLECTED: usize = 10_000;
/// The container must fit into the session's context, and into one frame.
const MAX_COLLECTED_BYTES: usize = 512 << 10;

#[derive(Serialize, Deserialize)]
pub struct Context {
    pub requester: Requester,
    container: Container,
}

/// The requests that `collect` has put aside.
#[derive(Default, Serialize, Deserialize)]
struct Container {
    enqueues: Vec<LockRequest>,
    dequeues: Vec<LockRequest>,
    bytes: usize,
}

impl Context {
    pub fn new(session: SessionId, holder: Holder) -> Self {
        let requester = Requester { owners: Owners::first(session), holder, life: None, given_up: Vec::new() };
        Self { requester, container: Container::default() }
    }

    /// A request that was given up may have taken effect.
    pub fn may_hold_locks(&self) -> bool {
        self.requester.life.is_some() || !self.requester.given_up.is_empty()
    }
}

pub struct Session<'a> {
    pub context: Context,
    pub client: &'a mut Client,
    /// A release that did not reach the table.
    pub undelivered: Option<Errand>,
}

impl Session<'_> {
    /// The one way by which every step and every probe asks the lock table.
    #[inline]
    pub fn request(&mut self, operation: &Operation, options: LockOptions) -> Outcome {
        match self.client.request(&mut self.context.requester, operation, options, Persistence::Retry) {
            Ok(Some(Verdict::Done)) => Outcome::Ok,
            Ok(Some(Verdict::Refused(refusal))) => Outcome::ForeignLock(refusal),
            Ok(Some(Verdict::Overflow { capacity })) => Outcome::Overflow { capacity },
            Ok(None) => {
                self.leave(Cause::Leave);
                Outcome::TransactionReset
            }
            Err(cause) => Outcome::SystemFailure(format!("the lock table did not answer: {cause}")),
        }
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

    pub fn rollback(&mut self) -> Outcome {
        self.give_up_owners(Scope::Update, Cause::Rollback)
    }

    /// Ends the transaction and begins the next.
    pub fn leave(&mut self, cause: Cause) -> Outcome {
        let outcome = self.give_up_owners(Scope::Both, cause);
        self.context.requester.life = None;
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
            self.undelivered = Some(Errand::Release { requester: self.context.requester.clone(), operation });
        }
        self.context.requester.owners.renew(scope);
        outcome
    }
}
