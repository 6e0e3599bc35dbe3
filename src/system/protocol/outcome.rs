//! How a step has ended, and what has become of its transactions.

use serde::{Deserialize, Serialize};

use super::ResultCode;
use super::program::Dump;
use crate::lock::Refusal;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Ok,
    ForeignLock(Box<Refusal>),
    Overflow {
        capacity: u32,
    },
    SystemFailure(String),
    TransactionReset,
    UpdateFailed(String),
    /// No dialog process could be spared for a parallel task.
    ResourceFailure(String),
    /// The transaction has ended.
    Dump(Box<Dump>),
    /// Nothing was done.
    Error(String),
}

impl Outcome {
    pub fn code(&self) -> ResultCode {
        match self {
            Self::Ok => ResultCode::Ok,
            Self::ForeignLock(_) => ResultCode::ForeignLock,
            Self::Overflow { .. } => ResultCode::Overflow,
            Self::SystemFailure(_) => ResultCode::SystemFailure,
            Self::TransactionReset => ResultCode::TransactionReset,
            Self::UpdateFailed(_) => ResultCode::UpdateFailed,
            Self::ResourceFailure(_) => ResultCode::ResourceFailure,
            Self::Dump(_) | Self::Error(_) => ResultCode::Error,
        }
    }

    pub fn name(&self) -> &'static str {
        self.code().name()
    }

    pub fn message(&self) -> Option<String> {
        Some(match self {
            Self::Ok => return None,
            Self::ForeignLock(refusal) => match &refusal.held {
                Some(held) => format!("{} is locked by {}", refusal.requested.key, held.holder.user()),
                None => format!("there is no optimistic lock on {} to promote", refusal.requested.key),
            },
            Self::Overflow { capacity } => {
                format!("the lock table has room for {capacity} entries only; release locks, or raise enque/table_size")
            }
            Self::TransactionReset => {
                "the transaction lost its locks with the lock table; the session goes on with a new one".into()
            }
            Self::Dump(dump) => dump.to_string(),
            Self::SystemFailure(cause)
            | Self::UpdateFailed(cause)
            | Self::ResourceFailure(cause)
            | Self::Error(cause) => cause.clone(),
        })
    }
}

/// What has become of a step's transactions. A program can end several in one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fates {
    /// One was rolled back without being asked to. The text says what the last such rollback dropped.
    pub rolled_back: Option<String>,
    /// One is committed wholly or not at all.
    pub in_doubt: bool,
    /// The database commits that have taken effect.
    pub commits: u32,
}

impl Fates {
    /// For a session that has ended without a word from its work process.
    pub fn of_lost_session(may_have_committed: bool) -> Self {
        let rolled_back = (!may_have_committed).then(|| "all that was not committed".into());
        Self { rolled_back, in_doubt: may_have_committed, commits: 0 }
    }

    /// What follows a failure's cause in its message.
    pub fn sentence(&self) -> Option<String> {
        let fate = match &self.rolled_back {
            _ if self.in_doubt => "In doubt: a commit that was under way is applied wholly or not at all".into(),
            Some(dropped) => format!("The transaction was rolled back, which dropped {dropped}"),
            None => return None,
        };
        Some(match self.commits {
            0 => fate,
            1 => format!("{fate}. One other commit of this step has taken effect"),
            commits => format!("{fate}. {commits} other commits of this step have taken effect"),
        })
    }

    /// The outcome's message, and the fate.
    pub fn message(&self, outcome: &Outcome) -> Option<String> {
        let cause = outcome.message()?;
        Some(match self.sentence() {
            Some(fate) => format!("{}. {fate}.", cause.trim_end_matches('.')),
            None => cause,
        })
    }
}
