//! Stepping: a line, an update request or a parallel task goes on one lock or database call at a time.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::parallel::{ParallelResult, ParallelTask};
use super::program::SourceLine;
use super::update::UpdateTask;
use crate::lock::{InstanceId, Key, OwnerId, SessionId};

/// A front end's permission to make one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// Another paused step has written, and so holds SQLite's write lock.
    pub write_locked: bool,
    /// A wait has run out of time.
    pub times_out: bool,
    /// The results of the step's parallel tasks that have ended, by their numbers.
    pub ended_tasks: Vec<(u32, ParallelResult)>,
}

/// What a work process has made of a turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnReport {
    /// The call that it made, with its answer.
    pub did: Option<String>,
    /// The program's line that made the call.
    pub place: Option<Box<SourceLine>>,
    /// All that it has used and shares with others, even if it was blocked.
    pub touches: Vec<Touch>,
    /// SQLite's one write lock has kept other writers from coming before one of its reads.
    pub has_read_under_write_lock: bool,
    /// Why it made none.
    pub blocked: Option<Obstacle>,
    /// None if the step has ended.
    pub pause: Option<Pause>,
    /// The update tasks that it leaves to the front end instead of dispatching them.
    pub due: Vec<UpdateTask>,
    /// The same for parallel tasks, each with its instance if the program has named one.
    pub started: Vec<(ParallelTask, Option<InstanceId>)>,
}

/// Something that a step has used, and that other steps can use too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Touch {
    /// It has asked for this lock, or released it.
    Lock(Key),
    /// It has released its locks, or passed them to an update.
    OwnLocks,
    AllLocks {
        writes: bool,
    },
    /// A table, or one key of the key-value table. Without a table, it may be any.
    Data {
        table: Option<String>,
        key: Option<String>,
        writes: bool,
    },
    /// It needs SQLite's write lock.
    WriteLock,
    /// It waits for an update request or a task of its session.
    Wait,
    Anything,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub next: String,
    /// That call waits for a lock, an update or a task.
    pub may_wait: bool,
    /// It has written, and not committed.
    pub writing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    Lock(SessionId),
    InheritedLock(OwnerId),
    WriteLock,
    Update(OwnerId),
    /// The step's parallel task with this number.
    Task(u32),
    Deactivated,
    /// The lock table or the database does not answer.
    Unavailable,
    NoProcess,
}

/// What a stepped session sets going, and its front end then gives turns to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Held {
    Update,
    Task,
}

impl Held {
    pub fn name(self) -> &'static str {
        ["update", "task"][self as usize]
    }
}

/// Whoever can take a step, by the names that a script uses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Actor {
    pub session: String,
    /// One of that session's update requests or tasks, each counted from 1.
    pub held: Option<(Held, usize)>,
}

impl Actor {
    pub fn session(name: &str) -> Self {
        Self { session: name.into(), held: None }
    }

    /// Whether it is an update request or a task of this session.
    pub fn is(&self, kind: Held, session: &str) -> bool {
        self.session == session && self.held.is_some_and(|(own, _)| own == kind)
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.held.iter().try_for_each(|(kind, number)| write!(out, "{} {number} of ", kind.name()))?;
        out.write_str(&self.session)
    }
}
