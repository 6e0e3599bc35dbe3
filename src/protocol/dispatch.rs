//! To and from dispatchers and the message server.

use serde::{Deserialize, Serialize};

use super::WorkKind;
use super::dialog::{Step, StepResult};
use super::enqueue::{Cause, Operation, Reply, Request, Requester, Ticket, Trail, Unreachable};
use super::operator::WorkProcessState;
use crate::lock::{Holder, InstanceId, SessionId};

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
    LockRequest(Box<Request>),
    LockReply(Reply),
}

impl Envelope {
    pub fn reply(self, reply: Reply) -> Self {
        Self { from: self.to, to: self.from, trail: self.trail, cargo: Cargo::LockReply(reply) }
    }

    /// Tells the sender of a request that it was not delivered. A reply is just lost.
    pub fn bounce(self, cause: Unreachable) -> Option<Self> {
        let Cargo::LockRequest(request) = &self.cargo else { return None };
        let ticket = request.attempt.ticket;
        Some(self.reply(Reply { ticket, answer: Err(cause) }))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToDispatcher {
    /// From a front end. Its answer carries the same `tag`.
    Logon {
        tag: u64,
        holder: Holder,
        kind: WorkKind,
    },
    Step {
        tag: u64,
        session: SessionId,
        step: Step,
    },
    /// From the start service.
    Inspect,
    /// From a work process or the message server.
    Relay(Envelope),
    /// From the message server, which now knows this instance.
    Registered,
    /// From a work process, which is now idle: newly forked, or done with its task.
    Idle(Done),
    /// From a work process.
    OnHold(Option<HoldReason>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HoldReason {
    Enqueue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Done {
    Started,
    /// With a release that did not reach the table, and must be delivered later.
    Step {
        result: Box<StepResult>,
        undelivered: Option<Box<Errand>>,
    },
    Errand {
        delivered: bool,
    },
    /// An enqueue work process's reply.
    Served(Envelope),
}

/// Where a session's context is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionRef {
    pub id: SessionId,
    pub roll_slot: u32,
    pub holder: Holder,
}

/// A release that nobody waits for. The dispatcher hands it out until it is delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Errand {
    Release {
        requester: Requester,
        operation: Operation,
    },
    /// `died` fences off the work process that was running the session.
    EndSession {
        session: SessionRef,
        cause: Cause,
        died: Option<Ticket>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToWorkProcess {
    Step { session: SessionRef, step: Step },
    Errand(Errand),
    Relay(Envelope),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromDispatcher {
    Result { tag: u64, result: StepResult },
    WorkProcesses(Vec<WorkProcessState>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToMessageServer {
    Register {
        instance: InstanceId,
    },
    Load {
        sessions: u32,
    },
    Relay(Envelope),
    /// From a front end. The answer is an `Option<InstanceId>`.
    PickInstance,
}
