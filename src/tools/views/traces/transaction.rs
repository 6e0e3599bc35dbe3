//! The traced steps of one transaction, gathered from all instances.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::lock::{Holder, OwnerId};
use crate::os::clock;
use crate::system::protocol::ResultCode;
use crate::system::protocol::trace::StepTrace;
use crate::system::protocol::update::{Part, UpdateTask};
use crate::system::source::{brief, counted};

pub struct Transaction {
    pub id: OwnerId,
    /// In the order of their arrival. There is at least one.
    pub steps: Vec<StepTrace>,
}

impl Transaction {
    /// Oldest first.
    pub fn gather(steps: impl Iterator<Item = StepTrace>) -> Vec<Self> {
        let mut by_id: BTreeMap<OwnerId, Vec<StepTrace>> = BTreeMap::new();
        for step in steps {
            by_id.entry(step.traced.transaction).or_default().push(step);
        }
        let mut transactions = Vec::new();
        for (id, mut steps) in by_id {
            steps.sort_by_key(|step| step.record.time_us);
            transactions.push(Self { id, steps });
        }
        transactions.sort_by_key(Self::began_us);
        transactions
    }

    pub fn holder(&self) -> &Holder {
        &self.steps[0].record.work.holder
    }

    pub fn began_us(&self) -> u64 {
        self.steps[0].record.time_us
    }

    fn dialog_steps(&self) -> impl Iterator<Item = &StepTrace> {
        self.steps.iter().filter(|step| step.update.is_none() && !step.record.is_task)
    }

    /// `None` if only its updates or tasks are left.
    pub fn response_ns(&self) -> Option<u64> {
        self.dialog_steps().map(|step| step.record.usage.response_ns).reduce(|sum, more| sum + more)
    }

    pub fn programs(&self) -> String {
        let mut programs: Vec<&str> = self.dialog_steps().map(|step| step.record.work.program.as_str()).collect();
        programs.dedup();
        brief(&programs.join(", "))
    }

    pub fn has_calls(&self) -> bool {
        let has_called = |step: &StepTrace| step.record.usage.enqueue_requests + step.record.usage.database_calls > 0;
        self.steps.iter().any(|step| has_called(step) || step.traced.is_lost)
    }

    pub fn has_ended_within(&self, time: Duration) -> bool {
        self.steps.iter().any(|step| clock::wall_us().abs_diff(step.record.ended_us()) < time.as_micros() as u64)
    }

    /// The updates that were handed over, and have no trace.
    pub fn missing_updates(&self) -> Vec<UpdateTask> {
        let is_traced = |task: &UpdateTask| self.steps.iter().flat_map(|step| &step.update).any(|(ran, _)| ran == task);
        self.steps.iter().flat_map(|step| &step.traced.handed_over).copied().filter(|task| !is_traced(task)).collect()
    }

    pub fn left_out(&self) -> u64 {
        self.steps.iter().map(|step| step.traced.left_out).sum()
    }

    /// What the trace does not show.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        if let Some(lost) = self.steps.iter().find(|step| step.traced.is_lost) {
            let cause = match lost.record.result {
                ResultCode::SystemFailure => "its work process has died",
                _ => "its session was ended while it was rolled out",
            };
            gaps.push(format!("the calls of a step are missing, since {cause}"));
        } else if !self.steps.iter().any(|step| step.traced.is_first) {
            gaps.push(
                "its first step is missing: it has not ended, or its instance has been stopped, \
                 or has dropped it for newer traces"
                    .into(),
            );
        }
        if self.left_out() > 0 {
            gaps.push(format!("a step's trace is bounded, so it leaves out {}", counted(self.left_out(), "call")));
        }
        let missing = self.missing_updates();
        if let Some((id, part)) = missing.first().and_then(|task| task.part()) {
            let part = if part == Part::V1 { "V1" } else { "V2" };
            let others =
                if missing.len() > 1 { format!(", and so are {} more", missing.len() - 1) } else { String::new() };
            gaps.push(format!(
                "{part} of the update request {id} is missing{others}: it has not ended, or it was started anew \
                 from the database, as after `updates activate`"
            ));
        }
        gaps
    }
}
