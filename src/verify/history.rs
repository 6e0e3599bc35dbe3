//! What was said to the system and what it answered, in the script language, with the times.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use crate::command::{Desk, Quiet, Report, ResultCode};
use crate::lab::Lab;
use crate::lock::LockRequest;
use crate::os::clock;
use crate::script::{Runner, parse_line};
use crate::source::Findings;

/// Microseconds since a run began, on a clock that nobody can set.
#[derive(Clone, Copy)]
pub struct Stopwatch(u64);

impl Stopwatch {
    pub fn start() -> Self {
        Self(clock::monotonic_ns())
    }

    pub fn now_us(self) -> i64 {
        ((clock::monotonic_ns() - self.0) / 1000) as i64
    }
}

/// One party's way to the lab.
pub struct Voice(Runner);

impl Voice {
    pub fn new(lab: &Path) -> Result<Self> {
        Ok(Self::at(Lab::at(Some(lab))?))
    }

    pub fn at(lab: Lab) -> Self {
        Self(Runner::new(Desk::new(lab, Box::new(Quiet))))
    }

    pub fn desk(&mut self) -> &mut Desk {
        &mut self.0.desk
    }

    pub fn say(&mut self, text: &str) -> Report {
        match parse_line("verify", 0, text) {
            Ok(line) => self.0.step(&line).map(|answered| answered.report).unwrap_or_default(),
            Err(fault) => anyhow::Error::from(Findings::from(fault)).into(),
        }
    }

    /// An answer that lacks an instance is none.
    pub fn rows(&mut self, text: &str) -> Result<Vec<Value>, String> {
        let report = self.say(text);
        match (report.rows, report.unreachable.first()) {
            (_, Some(missing)) => Err(format!("`{text}`: {}", missing.message)),
            (Some(rows), _) if report.result == ResultCode::Ok => Ok(rows.iter().collect()),
            _ => Err(format!("`{text}`: {}", report.message.unwrap_or_default())),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Enqueue,
    Dequeue,
    Read,
    Register,
    Commit {
        wait: bool,
    },
    /// A rollback, or the end of the transaction.
    Release,
    Disconnect,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub line: String,
    #[serde(skip)]
    pub act: Act,
    pub from_us: i64,
    pub to_us: i64,
    pub result: ResultCode,
    /// The session whose lock has refused it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub session_ended: bool,
}

impl Step {
    pub fn is_ok(&self) -> bool {
        self.result == ResultCode::Ok
    }

    /// It may or may not have happened.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.result, ResultCode::SystemFailure | ResultCode::Error)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Transaction {
    /// Also the key of the counter that its update raises.
    pub id: String,
    pub user: usize,
    pub session: String,
    /// The only one that it asks for, once or twice.
    #[serde(skip)]
    pub lock: LockRequest,
    /// The accounts that it has read, with their values. Under an exclusive lock it writes each back, raised by one.
    pub reads: Vec<(String, u64)>,
    pub has_v2: bool,
    pub steps: Vec<Step>,
}

impl Transaction {
    pub fn commit(&self) -> Option<&Step> {
        self.steps.iter().find(|step| matches!(step.act, Act::Commit { .. }))
    }

    pub fn is_acknowledged(&self) -> bool {
        self.commit().is_some_and(Step::is_ok)
    }

    pub fn writes(&self) -> bool {
        self.lock.mode.letter() != 'S'
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Fault {
    pub line: String,
    /// Such as `kill dispatcher`, without the instance.
    pub kind: String,
    pub from_us: i64,
    /// When it had been undone, or what it killed had been started again.
    pub to_us: i64,
}

/// From an empty lock table, through faults and healing, to an empty one again.
#[derive(Default)]
pub struct Round {
    pub number: u32,
    pub span_us: (i64, i64),
    pub transactions: Vec<Transaction>,
    pub faults: Vec<Fault>,
    /// When a lock table began its life, by the system log.
    pub new_tables_us: Vec<i64>,
    /// When an enqueue server went on from a replica.
    pub failovers_us: Vec<i64>,
}

pub fn seconds(time_us: i64) -> String {
    format!("{:.3} s", time_us as f64 / 1e6)
}
