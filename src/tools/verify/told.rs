//! What the checks take from an answer.

use anyhow::Result;

use super::programs::COMMITTING;
use crate::report::ResultCode;
use crate::system::protocol::dialog::{Commitment, Detail, Fates, Outcome};
use crate::tools::session::answer::{Answer, StepAnswer};

#[derive(Default)]
pub struct Told {
    pub result: ResultCode,
    pub message: Option<String>,
    pub fates: Fates,
    /// An update request was stored, or a program had nothing left to do but to commit.
    pub has_reached_commit: bool,
    /// The session whose lock was in the way.
    pub holder: Option<String>,
    /// That lock's mode and argument, such as `E 1`.
    pub held: Option<String>,
    /// What `get` has read.
    pub value: Option<String>,
    pub warned: bool,
    pub dumped: bool,
}

impl Told {
    pub fn of_result<T>(result: &Result<T>) -> Self {
        match result {
            Ok(_) => Self::default(),
            Err(error) => Self { result: ResultCode::Error, message: Some(format!("{error:#}")), ..Self::default() },
        }
    }

    pub fn of_answer(answer: &Result<Answer>) -> Self {
        let Some(StepAnswer { result, refusal, .. }) = answer.as_ref().ok().and_then(Answer::step) else {
            return Self::of_result(answer);
        };
        // A program's refusal may be of any of its requests, so the checks cannot use it.
        let refusal = refusal.as_ref().filter(|_| result.route_and_time_ns.is_some());
        let held = refusal.and_then(|refusal| refusal.held.as_ref());
        Self {
            result: result.outcome.code(),
            message: result.fates.message(&result.outcome),
            fates: result.fates.clone(),
            has_reached_commit: match &result.detail {
                Detail::Committed(Commitment::Request(_) | Commitment::Awaited(_)) | Detail::Unawaited(_) => true,
                Detail::Returned(_) => result.output.iter().any(|line| line == COMMITTING),
                _ => false,
            },
            holder: held.map(|held| held.holder_session.clone()),
            held: held.map(|held| format!("{} {}", held.held_mode.letter(), held.held_argument)),
            value: if let Detail::Value(value) = &result.detail { value.clone() } else { None },
            warned: !result.warnings.is_empty(),
            dumped: matches!(result.outcome, Outcome::Dump(_)),
        }
    }
}
