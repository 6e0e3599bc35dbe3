//! Runs a script one line at a time. Whoever drives it decides what is shown, and when the next comes.

use std::time::{Duration, Instant};

use super::parser::{Line, Statement};
use crate::os::signals::Interruptible;
use crate::report::{Report, ResultCode};
use crate::system::source::{Finding, Findings};
use crate::tools::runner::CommandRunner;
use crate::tools::session::answer::Answer;

pub const EVENTUALLY_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub struct Answered {
    pub line: usize,
    pub report: Report,
    /// Only for a session's line.
    pub answer: Option<Answer>,
    pub has_expectation: bool,
    /// How the answer differs from the line's expectation.
    pub mismatch: Option<String>,
}

impl Answered {
    /// A refused lock is an ordinary answer; an error is one only if it was expected.
    pub fn failed(&self) -> bool {
        self.mismatch.is_some() || (!self.has_expectation && self.report.result == ResultCode::Error)
    }

    pub fn unless_failed(self) -> anyhow::Result<Self> {
        if !self.failed() {
            return Ok(self);
        }
        let causes: Vec<String> = self.mismatch.into_iter().chain(self.report.message).collect();
        anyhow::bail!("line {}: {}", self.line, causes.join(": "))
    }
}

pub struct Runner {
    pub commands: CommandRunner,
    pub expectations_held: usize,
    /// The numbers of the lines that failed.
    pub failures: Vec<usize>,
    /// How long `eventually` goes on trying.
    pub timeout: Duration,
}

impl Runner {
    pub fn new(commands: CommandRunner) -> Self {
        Self { commands, expectations_held: 0, failures: Vec::new(), timeout: EVENTUALLY_TIMEOUT }
    }

    /// `None` for a comment.
    pub fn step(&mut self, line: &Line) -> Option<Answered> {
        let mismatch = |report: &Report| line.expectation.as_ref().and_then(|expected| expected.mismatch(report));
        let (report, answer) = match line.statement.as_ref()? {
            Statement::Command(command) => self.commands.answer(command),
            Statement::Eventually(command) => {
                let began = Instant::now();
                loop {
                    let (report, answer) = self.commands.answer(command);
                    let has_ended = mismatch(&report).is_none() || began.elapsed() >= self.timeout;
                    if has_ended || Interruptible::sleep(POLL_INTERVAL).is_err() {
                        break (report, answer);
                    }
                }
            }
            Statement::Sleep(time) => match Interruptible::sleep(*time) {
                Ok(()) => (Report::done(format!("slept for {time:?}, as asked")), None),
                Err(interrupted) => (Report::failed(interrupted.to_string()), None),
            },
            Statement::Help(text) => (Report::done(text), None),
            Statement::Refused(cause) => (Report::failed(cause), None),
        };
        Some(self.count(Answered {
            line: line.number,
            mismatch: mismatch(&report),
            has_expectation: line.expectation.is_some(),
            report,
            answer,
        }))
    }

    /// The answer to a line that could not be read, where the script goes on regardless.
    pub fn reject(&mut self, line: usize, fault: Finding) -> Answered {
        let report = anyhow::Error::from(Findings::from(fault)).into();
        self.count(Answered { line, report, answer: None, has_expectation: false, mismatch: None })
    }

    fn count(&mut self, answered: Answered) -> Answered {
        if answered.failed() {
            self.failures.push(answered.line);
        } else {
            self.expectations_held += usize::from(answered.has_expectation);
        }
        answered
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        // A throw-away lab is about to go, sessions and all.
        if !self.commands.lab.is_throw_away() {
            self.commands.close();
        }
    }
}
