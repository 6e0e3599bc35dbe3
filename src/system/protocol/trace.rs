//! The trace of a transaction: what each of its steps and updates did, call by call.

use serde::{Deserialize, Serialize};

use super::enqueue::Trail;
use super::record::{StepRecord, TimePart};
use super::update::UpdateTask;
use crate::lock::OwnerId;

/// Travels with an update task whose commit was traced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpdateTrace {
    pub transaction: OwnerId,
    /// The processes that the task has passed.
    pub trail: Trail,
}

/// A stretch of a step's time. Its times are on the monotonic clock of the step's machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub name: String,
    /// `None` for a span that only groups others, such as a commit.
    pub part: Option<TimePart>,
    /// How many spans enclose it.
    pub depth: u8,
    pub start_ns: u64,
    pub end_ns: u64,
    /// The processes that a lock request has passed.
    pub trail: Trail,
}

/// What a work process has traced of one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traced {
    /// The update owner with which the step began. A commit with modules, a rollback and `leave` change it.
    pub transaction: OwnerId,
    /// No earlier step of this transaction was traced.
    pub is_first: bool,
    /// It has no spans, since its work process has died, or its session has ended while it was rolled out.
    pub is_lost: bool,
    /// In the order of their starts.
    pub spans: Vec<Span>,
    /// The spans for which there was no room.
    pub left_out: u64,
    pub handed_over: Vec<UpdateTask>,
}

impl Traced {
    pub fn lost(transaction: OwnerId) -> Self {
        Self { transaction, is_first: false, is_lost: true, spans: Vec::new(), left_out: 0, handed_over: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepTrace {
    pub record: StepRecord,
    pub pid: u32,
    /// When the request arrived at the dispatcher, on the spans' clock.
    pub arrived_ns: u64,
    /// For an update: its task, and the processes that this has passed.
    pub update: Option<(UpdateTask, Trail)>,
    pub traced: Traced,
}
