//! The dispatcher's table of work processes.

use std::time::Instant;

use super::errands::Pending;
use crate::link::LinkId;
use crate::lock::{InstanceId, SessionId};
use crate::protocol::WorkKind;
use crate::protocol::dispatch::{Cargo, Envelope, HoldReason};
use crate::protocol::enqueue::{Reply, Ticket, Trail, Unreachable};

pub enum State {
    /// To be forked at this time, or under way if there is none.
    Absent(Option<Instant>),
    Starting,
    Idle,
    Busy(Task),
}

pub enum Task {
    Step {
        session: SessionId,
        tag: u64,
    },
    Errand(Box<Pending>),
    /// Another instance's lock request.
    Serve {
        from: InstanceId,
        ticket: Ticket,
    },
}

pub struct Worker {
    pub kind: WorkKind,
    pub state: State,
    pub since: Instant,
    pub process: Option<(u32, LinkId)>,
    /// The present process's client number and incarnation.
    pub ticket: Ticket,
    /// Its lock request that is on the way through the message server.
    pub awaits: Option<Ticket>,
    pub hold: Option<HoldReason>,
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
            process: None,
            ticket,
            awaits: None,
            hold: None,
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

    /// Gives the state that it leaves.
    pub fn enter(&mut self, state: State, now: Instant) -> State {
        (self.since, self.awaits, self.hold) = (now, None, None);
        self.requests += u64::from(matches!(state, State::Busy(_)));
        std::mem::replace(&mut self.state, state)
    }
}

/// Tells a client that its request will get no answer.
pub fn failure(from: InstanceId, to: InstanceId, ticket: Ticket, cause: Unreachable) -> Envelope {
    Envelope { from, to, trail: Trail::default(), cargo: Cargo::LockReply(Reply { ticket, answer: Err(cause) }) }
}
