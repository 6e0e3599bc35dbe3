//! Update requests. A request's ID is the update owner ID whose locks it has inherited.

use serde::{Deserialize, Serialize};

use super::WorkKind;
use super::program::{Call, Caller};
use crate::lock::OwnerId;

/// Stored as JSON in update requests: rename and remove nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    #[serde(rename = "module")]
    pub call: Call,
    pub v2: bool,
}

/// Tells an update process where to look. The database says what is to be done, so a task that
/// comes twice does no harm, and one that is lost is made up for by a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UpdateTask {
    V1(OwnerId),
    V2(OwnerId),
    /// Dispatch all that is due.
    Sweep,
}

impl UpdateTask {
    pub fn request(self) -> Option<OwnerId> {
        if let Self::V1(id) | Self::V2(id) = self { Some(id) } else { None }
    }

    /// The kind of work process that is meant for it. Any update process can do it.
    pub fn kind(self) -> WorkKind {
        if matches!(self, Self::V2(_)) { WorkKind::Update2 } else { WorkKind::Update }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpdateState {
    /// V1 is yet to run. Only in this state does a request need its locks.
    Init,
    /// As `Init`, but it waits for `updates repeat`, or for `step-update`.
    Held,
    /// V1 has run, and the locks are yet to be released.
    Applied,
    /// V1 has failed, and the locks are yet to be released.
    Failed,
    /// An operator has deleted it, and the locks are yet to be released.
    Deleted,
    /// V2 is yet to run.
    Released,
    Error,
    ErrorV2,
}

impl UpdateState {
    pub const SHOWN: [&str; 4] = ["init", "releasing", "v1_done", "error"];

    /// What users are told.
    pub fn shown(self) -> &'static str {
        Self::SHOWN[match self {
            Self::Init | Self::Held => 0,
            Self::Applied | Self::Failed | Self::Deleted => 1,
            Self::Released => 2,
            Self::Error | Self::ErrorV2 => 3,
        }]
    }

    pub fn needs_locks(self) -> bool {
        matches!(self, Self::Init | Self::Held)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpdateRequest {
    pub id: OwnerId,
    pub caller: Caller,
    /// Where it was committed.
    pub instance: String,
    pub created_us: u64,
    pub modules: Vec<Module>,
    pub state: UpdateState,
    /// Why it failed.
    pub message: Option<String>,
}

/// Which requests an operator means: those that meet each condition that is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpdateChoice {
    pub ids: Vec<OwnerId>,
    pub user: Option<String>,
}
