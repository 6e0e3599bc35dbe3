//! A step's record: who ran what, where, and how its response time is made up.

use std::ops::{AddAssign, Index, IndexMut};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{ResultCode, WorkKind};
use crate::lock::{Holder, InstanceId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimePart {
    /// In the dispatcher's queue.
    Wait,
    /// Rolling the context in and out.
    Roll,
    /// Reading and compiling programs.
    Load,
    Database,
    Enqueue,
    /// In a `sleep`, waiting for a task or an update, or paused by stepping.
    RollWait,
    /// What the other parts leave of the response time.
    Processing,
}

impl TimePart {
    pub const ALL: [Self; 7] =
        [Self::Wait, Self::Roll, Self::Load, Self::Database, Self::Enqueue, Self::RollWait, Self::Processing];

    pub fn name(self) -> &'static str {
        ["wait", "roll", "load", "database", "enqueue", "roll_wait", "processing"][self as usize]
    }

    pub fn in_words(self) -> String {
        self.name().replace('_', " ")
    }
}

/// The nanoseconds of each part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Times([u64; 7]);

impl Index<TimePart> for Times {
    type Output = u64;

    fn index(&self, part: TimePart) -> &u64 {
        &self.0[part as usize]
    }
}

impl IndexMut<TimePart> for Times {
    fn index_mut(&mut self, part: TimePart) -> &mut u64 {
        &mut self.0[part as usize]
    }
}

/// What a step has used, or several steps together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// From the request's arrival at the dispatcher until its answer leaves.
    pub response_ns: u64,
    pub times: Times,
    pub cpu_ns: u64,
    pub enqueue_requests: u64,
    pub database_calls: u64,
    pub dumps: u64,
}

impl Usage {
    /// Adds what the dispatcher has measured to what the work process has. Both read the same clock.
    pub fn complete(&mut self, response_ns: u64, wait_ns: u64) {
        self.response_ns = response_ns;
        self.times[TimePart::Wait] = wait_ns;
        let others = TimePart::ALL.into_iter().filter(|&part| part != TimePart::Processing);
        self.times[TimePart::Processing] = others.fold(response_ns, |rest, part| rest.saturating_sub(self.times[part]));
    }
}

impl AddAssign<&Usage> for Usage {
    fn add_assign(&mut self, other: &Self) {
        self.response_ns += other.response_ns;
        for part in TimePart::ALL {
            self.times[part] += other.times[part];
        }
        self.cpu_ns += other.cpu_ns;
        self.enqueue_requests += other.enqueue_requests;
        self.database_calls += other.database_calls;
        self.dumps += other.dumps;
    }
}

/// Whose work a step is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub holder: Holder,
    /// A program, an update's modules, or else the verb of a script's line.
    pub program: CompactString,
}

impl Work {
    /// Thousands of these are kept, and a user may type any name.
    const PROGRAM_CHARS: usize = 60;

    pub fn new(holder: &Holder, program: &str) -> Self {
        Self { holder: holder.clone(), program: Self::program_name(program) }
    }

    #[inline]
    pub fn program_name(program: &str) -> CompactString {
        let end = program.char_indices().nth(Self::PROGRAM_CHARS).map_or(program.len(), |(end, _)| end);
        program[..end].into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepRecord {
    /// When the request arrived at the dispatcher.
    pub time_us: u64,
    pub work: Work,
    pub instance: InstanceId,
    pub work_process: u16,
    pub kind: WorkKind,
    /// It ran a parallel task.
    pub is_task: bool,
    pub result: ResultCode,
    pub usage: Usage,
}

impl StepRecord {
    pub fn ended_us(&self) -> u64 {
        self.time_us + self.usage.response_ns / 1000
    }
}

/// All steps of one kind of work process since the instance's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepTotals {
    pub steps: u64,
    pub usage: Usage,
    /// The part of their roll wait for which they had no work process.
    pub rolled_out_ns: u64,
    /// How many took no longer than each of [`Self::LIMITS_NS`].
    pub within: [u64; 6],
}

impl StepTotals {
    pub const LIMITS_NS: [u64; 6] = [100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000, 10_000_000_000];

    pub fn add(&mut self, usage: &Usage) {
        self.steps += 1;
        self.usage += usage;
        for (count, limit_ns) in self.within.iter_mut().zip(Self::LIMITS_NS) {
            *count += u64::from(usage.response_ns <= limit_ns);
        }
    }
}

/// Some of the newest items of a bounded store. Its items are numbered from 0, since the instance's start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecentPage<T> {
    pub items: Vec<T>,
    /// The number to go on from, unless this page has the newest item.
    pub next: Option<u64>,
    /// How many have made room for newer ones.
    pub dropped: u64,
}

impl<T> Default for RecentPage<T> {
    fn default() -> Self {
        Self { items: Vec::new(), next: None, dropped: 0 }
    }
}
