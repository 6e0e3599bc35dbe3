//! Between a front end and its sessions.

use serde::{Deserialize, Serialize};

use super::enqueue::{Route, Trail};
pub use super::outcome::{Fates, Outcome};
use super::parallel::{ParallelResult, ParallelTask};
use super::program::{Call, Caller, Purpose};
use super::record::StepRecord;
use super::stepping::{Turn, TurnReport};
use super::update::{Module, UpdateTask};
use crate::lock::{LockRequest, OwnerId, RequestMode, SessionId};

/// What a work process does for a session between rolling its context in and out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Logon(Box<Caller>),
    Lock(LockAction, Vec<LockRequest>),
    Flush {
        options: LockOptions,
    },
    Reset,
    DequeueAll,
    Update(Module),
    SetUpdateLocal,
    /// Whether the session's steps are traced from now on.
    Trace(bool),
    Commit {
        wait: bool,
    },
    Get(String),
    Call(Call),
    Rollback,
    Leave,
    Logoff,
    Probe(Probe),
    /// A probe that tries only once to reach the lock table.
    Diagnose(Probe),
    /// For a step that is paused.
    Resume(Turn),
    /// For a session of an update process, and only stepped.
    RunUpdate(UpdateTask),
    /// The one step of a parallel task's session.
    RunTask(Box<ParallelTask>),
}

impl Step {
    /// What the step's record gives as its program.
    pub fn program(&self) -> &str {
        match self {
            Self::Call(call) => &call.program,
            Self::RunTask(task) => &task.call.program,
            Self::Logon(_) => "logon",
            Self::Lock(LockAction { direction: Direction::Enqueue, .. }, _) => "enqueue",
            Self::Lock(LockAction { direction: Direction::Dequeue, .. }, _) => "dequeue",
            Self::Flush { .. } => "flush",
            Self::Reset => "reset",
            Self::DequeueAll => "dequeue-all",
            Self::Update(_) => "update",
            Self::SetUpdateLocal => "set-update-local",
            Self::Trace(_) => "trace",
            Self::Commit { .. } => "commit",
            Self::Get(_) => "get",
            Self::Rollback => "rollback",
            Self::Leave => "leave",
            Self::Logoff => "logoff",
            Self::Probe(_) | Self::Diagnose(_) => "(probe)",
            Self::Resume(_) => "step",
            Self::RunUpdate(_) => "step-update",
        }
    }

    /// What a program must run as, at least, to call this verb.
    pub fn least_purpose(&self) -> Purpose {
        match self {
            Self::Lock(..) | Self::Flush { .. } | Self::Reset | Self::DequeueAll | Self::Get(_) => Purpose::Module,
            Self::Update(_) | Self::SetUpdateLocal => Purpose::Routine,
            Self::Commit { .. } | Self::Rollback | Self::Leave | Self::Logon(_) | Self::Logoff => Purpose::Program,
            Self::Call(_) | Self::RunTask(_) | Self::RunUpdate(_) | Self::Resume(_) => Purpose::Program,
            Self::Trace(_) | Self::Probe(_) | Self::Diagnose(_) => Purpose::Program,
        }
    }

    /// Whether the step can commit the database. Between steps, no direct write is uncommitted.
    pub fn may_commit(&self) -> bool {
        match self {
            Self::Commit { .. } | Self::Call(_) | Self::Resume(_) | Self::Probe(_) => true,
            Self::RunUpdate(_) | Self::RunTask(_) => true,
            Self::Lock(..) | Self::Flush { .. } | Self::Reset | Self::DequeueAll | Self::Diagnose(_) => false,
            Self::Update(_) | Self::SetUpdateLocal | Self::Trace(_) | Self::Get(_) => false,
            Self::Logon(_) | Self::Rollback | Self::Leave | Self::Logoff => false,
        }
    }
}

/// What is to be done with the locks of a [`Step::Lock`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockAction {
    pub direction: Direction,
    /// The requests are kept for the next `flush`.
    pub collect: bool,
    pub options: LockOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Direction {
    Enqueue,
    Dequeue,
}

impl Direction {
    pub fn parse_mode(self, text: &str) -> Result<RequestMode, String> {
        text.parse::<RequestMode>()?.fit_for(self == Self::Enqueue)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockOptions {
    pub wait: bool,
    pub trace: bool,
}

/// Real requests, made and timed by the work process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Probe {
    Pairs(Pairs),
    /// Takes locks and keeps them.
    Hold {
        keys: ProbeKeys,
        first: u64,
        count: u32,
        generic: bool,
    },
    /// Takes the lock of [`PairShape::Shared`], and keeps it.
    Share(ProbeKeys),
}

/// Takes and releases locks in turn, up to a count or a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pairs {
    pub keys: ProbeKeys,
    pub shape: PairShape,
    pub max_pairs: u64,
    pub max_ms: u32,
    /// Each pair is due this long after the last was, and is timed from then. Otherwise it follows at once.
    pub period_ns: Option<u64>,
    /// How many enqueues to trace: the first, and then one now and then. Those pairs are counted, but not timed.
    pub trails: u32,
}

impl Pairs {
    pub fn one(keys: ProbeKeys, traced: bool) -> Self {
        Self { keys, shape: PairShape::Exact, max_pairs: 1, max_ms: 0, period_ns: None, trails: traced.into() }
    }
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
    MiddleWildcards,
    /// This many locks, and a `dequeue-all`, which alone is timed.
    DequeueAll(u32),
    /// A lock, an update module that does nothing, and `commit wait`.
    Commit,
    /// This many enqueues in one flush, and their dequeues in another. Each pair gets its share of the time.
    Collected(u32),
    /// One key for all clients. A refused enqueue is tried again at once.
    Contended,
    /// One key for all clients, in mode S.
    Shared,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// A histogram: each time in nanoseconds with its count.
    pub times: Vec<(u64, u64)>,
    /// When the first timed pair began and the last one ended, on the monotonic clock.
    pub span_ns: (u64, u64),
    pub pairs: u64,
    pub refusals: u64,
    /// Pairs that were due and never began. The times have how long they had waited at the end.
    pub missed: u64,
    pub trails: Vec<Trail>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepResult {
    pub outcome: Outcome,
    pub fates: Fates,
    /// The route and the time, if the step asked the lock table.
    pub route_and_time_ns: Option<(Route, u64)>,
    pub trail: Trail,
    /// The number that the lock table gave the last request of a traced step.
    pub table_change: Option<u64>,
    pub detail: Detail,
    /// What programs and routines have printed.
    pub output: Vec<String>,
    pub warnings: Vec<String>,
    pub session_ended: bool,
    /// Only if it is stepped.
    pub turn_report: Option<Box<TurnReport>>,
    /// The dispatcher adds it, if a work process has run the step to its end.
    pub record: Option<Box<StepRecord>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    None,
    LoggedOn(SessionId),
    /// The number of requests in the container.
    Collected(u32),
    /// The number of modules that are registered.
    Registered(u32),
    /// How often the transaction held the lock, before this dequeue.
    Dequeued(u32),
    Committed(Commitment),
    Value(Option<String>),
    /// What a program gave back, as JSON.
    Returned(String),
    /// A program was stopped while it waited for this update request.
    Unawaited(OwnerId),
    Measured(Measurement),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Commitment {
    NoModule,
    Local,
    Request(OwnerId),
    Awaited(OwnerId),
}

impl From<Outcome> for StepResult {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            fates: Fates::default(),
            route_and_time_ns: None,
            trail: Trail::default(),
            table_change: None,
            detail: Detail::None,
            output: Vec::new(),
            warnings: Vec::new(),
            session_ended: false,
            turn_report: None,
            record: None,
        }
    }
}

impl StepResult {
    /// The session has ended, or never began. Nothing that it had not committed before remains.
    pub fn ending_session(outcome: Outcome) -> Self {
        Self { session_ended: true, fates: Fates::of_lost_session(false), ..outcome.into() }
    }

    /// What a task's caller gets of its step.
    pub fn for_caller(self) -> ParallelResult {
        let value = if let Detail::Returned(value) = self.detail { Some(value) } else { None };
        ParallelResult::new(self.outcome, self.fates, value, self.output, self.warnings)
    }
}
