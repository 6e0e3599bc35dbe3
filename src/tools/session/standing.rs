//! Where a stepped session, update request or task stands after a turn.

use serde_json::json;

use crate::report::Report;
use crate::system::protocol::stepping::{Actor, Obstacle, TurnReport};

#[derive(Clone, Default)]
pub struct Standing {
    pub turn_report: TurnReport,
    /// If it is blocked by one of this front end's actors.
    pub waits_for: Option<Actor>,
}

impl Standing {
    pub fn without_process() -> Self {
        Self {
            turn_report: TurnReport { blocked: Some(Obstacle::NoProcess), ..TurnReport::default() },
            waits_for: None,
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.turn_report.pause.is_some() || self.turn_report.blocked.is_some()
    }

    /// What keeps it from going on.
    pub fn obstacle(&self) -> Option<String> {
        let other = self.waits_for.as_ref().map_or_else(|| "somebody else".into(), Actor::to_string);
        Some(match self.turn_report.blocked? {
            Obstacle::Lock(_) | Obstacle::InheritedLock(_) => format!("waits for a lock of {other}"),
            Obstacle::WriteLock => format!("waits for the database's lock, which {other} holds"),
            Obstacle::Update(_) => "waits for its update".into(),
            Obstacle::Task(_) => format!("waits for {other}"),
            Obstacle::Deactivated => "waits for `updates activate`".into(),
            Obstacle::Unavailable => "waits for the lock table or the database to answer".into(),
            Obstacle::NoProcess => "waits for a work process".into(),
        })
    }

    /// `None` for a step that has ended, and so gives its usual answer.
    pub fn report(&self) -> Option<Report> {
        let (did, next, blocked) =
            (&self.turn_report.did, self.turn_report.pause.as_ref().map(|pause| &pause.next), self.obstacle());
        if !self.is_under_way() {
            return None;
        }
        let said = blocked.iter().chain(did).cloned().chain(next.map(|next| format!("paused before: {next}")));
        Some(
            Report::done(said.collect::<Vec<_>>().join("; "))
                .with_fields(json!({ "paused": true, "did": did, "next": next, "blocked": blocked })),
        )
    }
}
