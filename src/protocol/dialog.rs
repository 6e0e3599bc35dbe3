//! Between a front end and its sessions.

use serde::{Deserialize, Serialize};

use super::enqueue::{Route, Trail};
use crate::lock::{LockRequest, Refusal, SessionId};

/// What a work process does for a session between rolling its context in and out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Logon,
    Enqueue { locks: Vec<LockRequest>, options: LockOptions },
    Dequeue { locks: Vec<LockRequest> },
    Collect { enqueues: Vec<LockRequest>, dequeues: Vec<LockRequest> },
    Flush { options: LockOptions },
    Reset,
    DequeueAll,
    Rollback,
    Leave,
    Logoff,
    Probe(Probe),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockOptions {
    pub wait: bool,
    pub trace: bool,
}

/// Real requests, made and timed by the work process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Probe {
    /// Takes and releases locks in turn. The last enqueue is traced on request.
    Pairs { keys: ProbeKeys, shape: PairShape, max_pairs: u64, max_ms: u32, trace: bool },
    /// Takes locks and keeps them.
    Hold { keys: ProbeKeys, first: u64, count: u32, generic: bool },
}

/// Keeps the keys of probes that run at the same time apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProbeKeys {
    pub name: String,
    pub client: u32,
    /// How many exact locks are held beside the probe, so that its keys can lie among theirs.
    pub held: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PairShape {
    Exact,
    TrailingWildcards,
    LeadingWildcards,
    /// This many locks, and a `dequeue-all`, which alone is timed.
    DequeueAll(u32),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// A histogram: each time in nanoseconds with its count.
    pub times: Vec<(u64, u64)>,
    /// When the first timed pair began and the last one ended, on the monotonic clock.
    pub span_ns: (u64, u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Ok,
    ForeignLock(Box<Refusal>),
    Overflow { capacity: u32 },
    SystemFailure(String),
    TransactionReset,
    Error(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepResult {
    pub outcome: Outcome,
    /// The route and the time, if the step asked the lock table.
    pub lock_time_ns: Option<(Route, u64)>,
    pub trail: Trail,
    pub detail: Detail,
    pub session_ended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    None,
    LoggedOn(SessionId),
    /// The number of requests in the container.
    Collected(u32),
    Measured(Measurement),
}

impl From<Outcome> for StepResult {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, lock_time_ns: None, trail: Trail::default(), detail: Detail::None, session_ended: false }
    }
}

impl StepResult {
    pub fn ending_session(outcome: Outcome) -> Self {
        Self { session_ended: true, ..outcome.into() }
    }
}
