//! The dispatcher's table of work processes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::cleanups::Handout;
use crate::lock::{InstanceId, OwnerId, SessionId};
use crate::system::landscape::Settings;
use crate::system::link::LinkId;
use crate::system::protocol::WorkKind;
use crate::system::protocol::dispatch::{Cargo, Envelope, SessionRef};
use crate::system::protocol::enqueue::{Reply, Ticket, Unreachable};
use crate::system::protocol::record::{Usage, Work};
use crate::system::protocol::trace::UpdateTrace;
use crate::system::protocol::update::{Setbacks, UpdateTask};
use crate::system::protocol::work_process::HoldReason;

pub enum State {
    /// To be forked at this time, or under way if there is none.
    Absent(Option<Instant>),
    Starting,
    Idle,
    Busy(Assignment),
}

pub enum Assignment {
    Step {
        session: SessionId,
        tag: u64,
    },
    Cleanup(Handout),
    /// Other instances' lock requests.
    Serve(Vec<(InstanceId, Ticket)>),
    Update(Update),
    /// The process looks for a job, and runs it once it is `found`.
    Batch {
        session: SessionRef,
        found: bool,
        /// Why an operator has stopped the job. It replaces the error that the stop causes in the program.
        stop_reason: Option<String>,
    },
}

impl Assignment {
    pub fn time_limit(&self, settings: &Settings) -> Option<Duration> {
        match self {
            Self::Step { .. } => settings.max_run_time,
            Self::Update(_) => settings.max_update_time,
            Self::Cleanup(_) | Self::Serve(_) | Self::Batch { .. } => None,
        }
    }
}

/// An update task, with what has happened to it on this instance.
pub struct Update {
    pub task: UpdateTask,
    /// When it last entered the queue.
    pub arrived: Instant,
    /// Only if its commit was traced.
    pub hand_over: Option<UpdateTrace>,
    /// The setbacks that the database has not counted yet.
    pub setbacks: Option<Setbacks>,
    /// How often the task was cut short.
    pub tries: u32,
    /// Since when every try has found another process running the request.
    pub taken_since: Option<Instant>,
    /// Its process was told to stop for an operator, which is no setback.
    pub is_suspended: bool,
    /// Owns the locks that the modules take in the present attempt.
    pub session: SessionId,
}

impl Update {
    /// A cause is kept in memory, and listed, for each request that waits.
    const CAUSE_CHARS: usize = 400;

    pub fn new(task: UpdateTask, hand_over: Option<UpdateTrace>, arrived: Instant) -> Self {
        let session = SessionId(0);
        Self { task, arrived, hand_over, setbacks: None, tries: 0, taken_since: None, is_suspended: false, session }
    }

    pub fn must_fail(&self) -> bool {
        self.setbacks.as_ref().is_some_and(|setbacks| setbacks.is_fatal)
    }

    pub fn count_setback(&mut self, cause: String, is_fatal: bool) {
        let attempts = self.setbacks.as_ref().map_or(0, |setbacks| setbacks.attempts).saturating_add(1);
        let last_cause = cause.chars().take(Self::CAUSE_CHARS).collect();
        self.setbacks = Some(Setbacks { attempts, last_cause, is_fatal });
    }
}

/// An assignment that will get a record.
pub struct RunningStep {
    pub work: Work,
    /// When its request arrived at the dispatcher.
    pub arrived: Instant,
    /// In the queue, until a work process first took it.
    pub waited: Duration,
    /// The time without a work process after that.
    pub rolled_out: Duration,
    /// The part of that time in which it was woken, and its process was busy.
    pub waited_again: Duration,
    /// What its process had measured when it last rolled the step out, with the time of that roll-out.
    pub measured: Option<Box<Usage>>,
    pub is_task: bool,
    /// Known only for a parallel task, and after a roll-out.
    pub traced_as: Option<OwnerId>,
}

impl RunningStep {
    pub fn new(work: Work, arrived: Instant, taken: Instant) -> Self {
        let (waited, [rolled_out, waited_again]) = (taken - arrived, [Duration::ZERO; 2]);
        Self { work, arrived, waited, rolled_out, waited_again, measured: None, is_task: false, traced_as: None }
    }
}

/// A step that waits in a work process's memory.
pub struct RolledOut {
    pub worker: usize,
    pub tag: u64,
    pub step: RunningStep,
    pub since: Instant,
    /// When it is to be woken, or was.
    pub due: Instant,
    /// The parallel task whose end wakes it sooner.
    pub task: Option<u32>,
    pub commits: u32,
}

impl RolledOut {
    /// A step that was woken comes before a request that was queued later. `None` stands for an empty queue.
    pub fn comes_before(&self, queued: Option<Instant>) -> bool {
        queued.is_none_or(|arrived| self.due <= arrived)
    }
}

pub struct Worker {
    pub kind: WorkKind,
    pub state: State,
    pub since: Instant,
    /// From when its assignment's time limit counts.
    pub limited_since: Instant,
    pub step: Option<RunningStep>,
    /// How many steps are rolled out in it.
    pub rolled_out: usize,
    /// Those of them that wait for it to be free, oldest first.
    pub woken: VecDeque<SessionId>,
    /// Steps in its memory whose sessions have ended. It has not been told yet.
    pub discarded: Vec<SessionId>,
    /// The number of its last step's record, and when that step ended.
    pub last_step: Option<(u64, Instant)>,
    pub process: Option<(u32, LinkId)>,
    /// The present process's client number and incarnation.
    pub ticket: Ticket,
    /// Its lock request that is on the way through the message server.
    pub awaits: Option<Ticket>,
    pub hold: Option<HoldReason>,
    /// Its step is paused: the front end has had an answer, and the step waits to be resumed.
    pub is_paused: bool,
    /// When it was first told to stop its assignment.
    pub interrupted: Option<Instant>,
    pub requests: u64,
    pub restarts: u32,
}

impl Worker {
    pub fn new(kind: WorkKind, client: u16, start: u32, now: Instant) -> Self {
        let ticket = Ticket { client, incarnation: u64::from(start) << 32, sequence: 0 };
        Self {
            kind,
            state: State::Absent(Some(now)),
            since: now,
            limited_since: now,
            step: None,
            rolled_out: 0,
            woken: VecDeque::new(),
            discarded: Vec::new(),
            last_step: None,
            process: None,
            ticket,
            awaits: None,
            hold: None,
            is_paused: false,
            interrupted: None,
            requests: 0,
            restarts: 0,
        }
    }

    pub fn link(&self) -> Option<LinkId> {
        self.process.map(|(_, link)| link)
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    pub fn assignment(&self) -> Option<&Assignment> {
        if let State::Busy(assignment) = &self.state { Some(assignment) } else { None }
    }

    /// Whether its assignment has run for longer than it may.
    pub fn is_overdue(&self, settings: &Settings, now: Instant) -> bool {
        self.assignment()
            .and_then(|assignment| assignment.time_limit(settings))
            .is_some_and(|limit| self.limited_since + limit <= now)
    }

    /// The session whose step or job it runs.
    pub fn session(&self) -> Option<SessionId> {
        match self.assignment()? {
            Assignment::Step { session, .. } => Some(*session),
            Assignment::Batch { session, .. } => Some(session.id),
            _ => None,
        }
    }

    /// Gives the state that it leaves.
    pub fn enter(&mut self, state: State, now: Instant) -> State {
        self.since = now;
        self.limited_since = now;
        self.step = None;
        self.awaits = None;
        self.hold = None;
        self.interrupted = None;
        self.is_paused = false;
        self.requests += u64::from(matches!(state, State::Busy(_)));
        std::mem::replace(&mut self.state, state)
    }
}

/// Tells a client that its request will get no answer.
pub fn failure(from: InstanceId, to: InstanceId, ticket: Ticket, cause: Unreachable) -> Envelope {
    Envelope::untraced(from, to, Cargo::LockReply(Reply { ticket, answer: Err(cause) }))
}
