//! The operator's path: orders to an instance's start service, and what it answers.

use serde::{Deserialize, Serialize};

use super::dispatch::HoldReason;
use super::{Role, WorkKind};
use crate::lock::{Entry, Holder, InstanceId, LockRequest, Owners};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Start,
    Stop,
    /// Stops the instance without clearing its locks, and ends the start service.
    Shutdown,
    Processes,
    WorkProcesses,
    Locks {
        cursor: u32,
    },
    Statistics,
    Verify,
    Waits,
    /// Switches the lock history, or with `None` only asks whether it is on.
    History(Option<bool>),
    Journal {
        journal: JournalKind,
        cursor: Cursor,
    },
}

/// The wire carries a `Result<Response, String>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Response {
    /// Whether anything had to be started or stopped.
    Changed(bool),
    Processes {
        processes: Vec<Process>,
        warnings: Vec<String>,
    },
    WorkProcesses(Vec<WorkProcessState>),
    Locks {
        entries: Vec<Entry>,
        next: Option<u32>,
    },
    Statistics(Box<Statistics>),
    Verified {
        entries: u32,
        faults: Vec<String>,
    },
    Waits(Vec<Wait>),
    History(bool),
    /// No lines: the cursor is at the end.
    Journal {
        lines: Vec<String>,
        next: Cursor,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JournalKind {
    SystemLog,
    LockHistory,
}

/// A position in a journal. The default lies before its oldest record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub file: u64,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub instance: InstanceId,
    pub role: Role,
    /// A work process's number in its instance.
    pub number: u16,
    pub pid: u32,
    pub paused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkProcessState {
    pub number: u16,
    pub kind: WorkKind,
    pub pid: Option<u32>,
    pub busy_ms: Option<u64>,
    pub hold: Option<HoldReason>,
    pub holder: Option<Holder>,
    pub requests: u64,
    pub restarts: u32,
    pub cpu_ns: u64,
}

/// A work process that was refused a lock and will try again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiter {
    pub owners: Owners,
    pub holder: Holder,
    pub request: LockRequest,
    pub since_us: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub waiter: Waiter,
    /// An entry for each session that stands in the way.
    pub blockers: Vec<Blocker>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocker {
    pub entry: Entry,
    /// Its session waits, through any number of others, for the waiter.
    pub in_cycle: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub entries_now: u64,
    pub entries_high: u64,
    pub entries_max: u64,
    pub arguments_now: u64,
    pub arguments_high: u64,
    pub arguments_max: u64,
    pub owners_now: u64,
    pub owners_high: u64,
    pub owners_max: u64,
    pub enqueue_requests: u64,
    pub enqueue_rejects: u64,
    pub enqueue_errors: u64,
    pub dequeue_requests: u64,
    pub dequeue_errors: u64,
    pub dequeue_all_requests: u64,
    pub cleanup_requests: u64,
    pub backup_requests: u64,
    pub reporting_requests: u64,
    pub verify_requests: u64,
    pub lock_time_ns: u64,
    pub lock_wait_time_ns: u64,
    pub server_time_ns: u64,
    pub accumulated_wait_ms: u64,
    pub overflows: u64,
    pub repairs: u64,
    pub segment_bytes: u64,
    pub since_us: u64,
}
