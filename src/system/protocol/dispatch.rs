//! To and from dispatchers and the message server.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ResultCode;
use super::WorkKind;
use super::dialog::{Step, StepResult};
use super::enqueue::{Among, Cause, Operation, PackedRequest, Reply, Requester, Ticket, Trail, Unreachable};
use super::inquiries::Inquiry;
use super::job::{JobFigures, JobLine};
use super::parallel::{ParallelId, ParallelResult, ParallelTask};
use super::program::Caller;
use super::record::{Usage, Work};
use super::stepping::{Turn, TurnReport};
use super::trace::{Traced, UpdateTrace};
use super::update::{Setbacks, TaskEnd, UpdateNotice, UpdateTask};
use super::work_process::HoldReason;
use crate::lock::{Holder, InstanceId, OwnerId, SessionId};

/// What travels from one instance to another through the message server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub from: InstanceId,
    pub to: InstanceId,
    pub trail: Trail,
    pub cargo: Cargo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cargo {
    LockRequest(PackedRequest),
    LockReply(Reply),
    /// Wakes the session that waits for its update.
    UpdateEnded(SessionId),
    UpdateFailed(Box<UpdateNotice>),
    StartTask(Box<ParallelTask>),
    /// With the cause, if it was refused.
    TaskStarted(ParallelId, Result<(), String>),
    TaskEnded(ParallelId, Box<ParallelResult>),
    /// Asks a dispatcher whether it still works. It answers with `Pong`.
    Ping,
    Pong,
}

/// An entry of the message server's list.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub instance: InstanceId,
    /// It differs each time that the instance registers.
    pub registration: u64,
}

impl Envelope {
    pub fn untraced(from: InstanceId, to: InstanceId, cargo: Cargo) -> Self {
        Self { from, to, trail: Trail::default(), cargo }
    }

    pub fn request(&self) -> Option<&PackedRequest> {
        if let Cargo::LockRequest(request) = &self.cargo { Some(request) } else { None }
    }

    pub fn reply(self, reply: Reply) -> Self {
        Self { from: self.to, to: self.from, trail: self.trail, cargo: Cargo::LockReply(reply) }
    }

    /// Tells the sender of a request that it was not delivered. A reply is just lost.
    pub fn bounce(self, cause: Unreachable) -> Option<Self> {
        let ticket = self.request()?.ticket;
        Some(self.reply(Reply { ticket, answer: Err(cause) }))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToDispatcher {
    /// From a front end. Its answer carries the same `tag`.
    Logon { tag: u64, caller: Caller, kind: WorkKind },
    Step {
        tag: u64,
        session: SessionId,
        step: Step,
        /// The first turn of a step that is to pause before its second call.
        turn: Option<Turn>,
    },
    /// From a front end, as the last that is heard of this session.
    Disconnect { tag: u64, session: SessionId },
    /// From a front end, often enough for `rdisp/keepalive`.
    Alive,
    /// It is answered with an `Encoded` reply alone.
    Inquiry(Inquiry),
    /// From a work process, to be dispatched; or from another instance, to be done here.
    Update(UpdateTask, Option<UpdateTrace>),
    /// The same from a work process that goes on hold until the request has ended.
    AwaitedUpdate(UpdateTask, Option<UpdateTrace>),
    /// From an update process: the database now counts the setbacks that came with its task.
    SetbacksStored,
    /// From a batch process that has found a job, or an update process that begins to run modules.
    Began(Work),
    /// From a work process or the message server.
    Relay(Envelope),
    /// From the message server, once it knows this instance, and whenever another comes or goes.
    Servers(Vec<Server>),
    /// From a work process, which is now idle: newly forked, or done with its task.
    Idle(Done, Option<Box<Metered>>),
    /// From a work process.
    OnHold(Option<HoldReason>),
    /// From a work process, which keeps its session until `Resume`.
    Paused(Box<TurnReport>),
    /// From a work process whose step has not learnt how its update has ended.
    GaveUpOnUpdate,
    /// From a work process on hold, which has got this task's result.
    Received(ParallelId),
    /// From a work process, after a commit or while its update may still take its time.
    RestartTimeLimit,
    /// From a work process, for the system log: a try of its lock request has failed.
    Unanswered(Unreachable),
    /// From a work process whose task does not end with its cleanups.
    Cleanup(Cleanup),
}

/// What a work process has measured of a step, a job or an update.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metered {
    pub result: ResultCode,
    /// Without the response time, and the wait in the queue.
    pub usage: Usage,
    pub traced: Option<Traced>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Done {
    Started,
    /// With the releases that did not reach the table, and must be delivered later.
    Step {
        result: Box<StepResult>,
        undelivered: Vec<Cleanup>,
    },
    /// The step has not ended. It stays in this process, which is free for other steps meanwhile.
    RolledOut(RollOut),
    Batch {
        found_job: bool,
        undelivered: Vec<Cleanup>,
    },
    Update(TaskEnd),
    Cleanup(CleanupEnd),
    /// An enqueue work process's reply.
    Served(Envelope),
    ServedAll(Vec<Envelope>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollOut {
    /// The step goes on after this time,
    pub time: Duration,
    /// or as soon as its parallel task with this number has ended.
    pub task: Option<u32>,
    /// Its commits so far.
    pub commits: u32,
    /// For its record, in case it is never rolled in again.
    pub usage: Box<Usage>,
    pub traced_as: Option<OwnerId>,
}

/// What becomes of a step that is rolled out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RollIn {
    GoOn {
        /// Of the task that it has waited for, if that has ended.
        result: Option<Box<ParallelResult>>,
        /// For its work process, after it was woken.
        waited: Duration,
    },
    /// Its session has ended. The process frees its memory, and gives no answer.
    Discard,
}

/// Where a session's context is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionRef {
    pub id: SessionId,
    pub roll_slot: u32,
    pub holder: Holder,
}

/// Work that nobody waits for. The dispatcher hands it out until it is done, so it may be done twice, and late.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cleanup {
    Release {
        requester: Requester,
        operation: Operation,
    },
    /// `died` voids the tickets of the work process that was running the session.
    EndSession {
        session: SessionRef,
        cause: Cause,
        died: Option<Ticket>,
    },
    /// Announces a start number, which releases the locks of the instance's earlier starts.
    Recover {
        start: u32,
        cause: Cause,
    },
    /// Ends a session whose process died while its commit was on the way to the database, once that has arrived.
    EndCommittingSession {
        session: SessionRef,
        died: Ticket,
    },
    /// After a commit that is in doubt: runs its request if that was stored, and releases the locks that none needs.
    SettleCommit(Requester),
    /// Releases the inherited locks whose requests were never stored.
    VoidCommits {
        requester: Requester,
        among: Vec<Among>,
        /// The table may be new. Then its first reader need not wait for the fence.
        raises_fence: bool,
    },
    /// Notes the end of the job that this session ran, if it ran one.
    EndJob {
        session: SessionId,
        figures: Option<JobFigures>,
        failure: Option<String>,
        /// What is not yet in its log.
        lines: Vec<JobLine>,
    },
}

impl Cleanup {
    pub fn needs_database(&self) -> bool {
        match self {
            Self::Release { .. } | Self::EndSession { .. } | Self::Recover { .. } => false,
            Self::EndCommittingSession { .. }
            | Self::SettleCommit(_)
            | Self::VoidCommits { .. }
            | Self::EndJob { .. } => true,
        }
    }

    /// The session whose locks it releases, and whose slot in the roll area is free afterwards.
    pub fn ended_session(&self) -> Option<&SessionRef> {
        if let Self::EndSession { session, .. } = self { Some(session) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CleanupEnd {
    Done,
    /// It is done, and this must follow.
    Next(Cleanup),
    Failed,
}

/// How far a work process has come with commits in its present task. Its dispatcher reads that after its death.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CommitMark {
    /// The commits that have taken effect, without the one that `last` tells of.
    pub commits: u32,
    pub last: CommitPhase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CommitPhase {
    #[default]
    None,
    /// A commit has begun, and may have taken effect.
    Begun,
    /// The same, and a database server may still be about to apply it.
    InFlight,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToWorkProcess {
    Step {
        session: SessionRef,
        step: Step,
        turn: Option<Turn>,
    },
    Cleanup(Cleanup),
    Relay(Envelope),
    /// `Inherit` requests that have piled up in the queue, and can share a sync of the backup file.
    RelayAll(Vec<Envelope>),
    Update {
        task: UpdateTask,
        setbacks: Option<Setbacks>,
        /// For the locks that its modules take.
        session: SessionId,
        /// The transaction to whose trace it belongs.
        traced_as: Option<OwnerId>,
    },
    /// Run a job that is due, in this session.
    Batch(SessionId),
    Resume(Turn),
    RollIn(SessionId, RollIn),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromDispatcher {
    Result {
        tag: u64,
        result: Box<StepResult>,
    },
    /// The dispatcher has ended a session between its steps.
    Ended {
        session: SessionId,
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToMessageServer {
    Register {
        instance: InstanceId,
    },
    Load {
        sessions: u32,
        takes_logons: bool,
    },
    Relay(Envelope),
    Update {
        to: InstanceId,
        task: UpdateTask,
        hand_over: Option<UpdateTrace>,
    },
    /// From a front end. The answer is an `Option<InstanceId>`.
    PickInstance,
    /// From the cluster manager. The answer is `()`.
    Ping,
}
