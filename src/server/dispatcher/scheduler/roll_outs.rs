//! Steps that wait without their work process. Each stays in that process's memory, and so goes on only there.

use std::time::{Duration, Instant};

use super::{Action, Scheduler};
use crate::lock::SessionId;
use crate::server::dispatcher::cleanups::Answer;
use crate::server::dispatcher::workers::{Assignment, RolledOut, RunningStep, Worker};
use crate::system::protocol::dialog::{Fates, Outcome, StepResult};
use crate::system::protocol::dispatch::{Cleanup, CommitMark, RollIn, RollOut, ToWorkProcess};
use crate::system::protocol::enqueue::{Cause, Ticket};
use crate::system::protocol::parallel::ParallelId;
use crate::system::protocol::record::TimePart;
use crate::system::protocol::{ResultCode, WorkKind};

/// A longer time would overflow the clock.
const LONGEST_WAIT: Duration = Duration::from_secs(100 * 365 * 86_400);

impl Scheduler {
    pub(super) fn roll_out(&mut self, worker: usize, (id, tag): (SessionId, u64), step: RunningStep, wait: RollOut) {
        let RollOut { time, task, commits, usage, traced_as } = wait;
        let step = RunningStep { traced_as, measured: Some(usage), ..step };
        let due = self.now + time.min(LONGEST_WAIT);
        self.rolled_out.insert(id, RolledOut { worker, tag, step, since: self.now, due, task, commits });
        self.workers[worker].rolled_out += 1;
        self.wake_ups.insert((due, id));
        if let Some((cause, reason)) = self.sessions.get_mut(id).and_then(|session| session.ending.take()) {
            self.end_rolled_out(id, cause, reason);
        } else if let Some(number) = task {
            self.offer_result(ParallelId { caller: id, number });
        }
    }

    pub(super) fn wake_due(&mut self) {
        while let Some(&(_, id)) = self.wake_ups.first().filter(|(due, _)| *due <= self.now) {
            self.wake(id);
        }
    }

    /// The step now waits for its work process. Waking it twice does nothing.
    pub(super) fn wake(&mut self, id: SessionId) {
        if let Some(rolled_out) = self.rolled_out.get_mut(&id)
            && self.wake_ups.remove(&(rolled_out.due, id))
        {
            rolled_out.due = self.now;
            self.workers[rolled_out.worker].woken.push_back(id);
            self.note_queue_length(WorkKind::Dialog);
        }
    }

    /// The steps that were woken and wait for their work processes. They count as part of the dialog queue.
    pub(super) fn woken(&self, kind: WorkKind) -> impl Iterator<Item = &RolledOut> {
        let ids = self.workers_with_roll_outs(kind).iter().flat_map(|worker| &worker.woken);
        ids.filter_map(|id| self.rolled_out.get(id))
    }

    /// The usual request finds no step rolled out, and so looks at no work process.
    pub(super) fn workers_with_roll_outs(&self, kind: WorkKind) -> &[Worker] {
        if kind == WorkKind::Dialog && !self.rolled_out.is_empty() { &self.workers } else { &[] }
    }

    pub(super) fn roll_in_woken(&mut self) {
        for number in 0..self.workers.len() {
            if !self.workers[number].is_idle() || self.workers[number].woken.is_empty() {
                continue;
            }
            let admits_task = self.running_tasks() < self.most_tasks();
            let first_queued = self.queues[WorkKind::Dialog as usize].front().map(|queued| queued.arrived());
            let is_next = |step: &RolledOut| (admits_task || !step.step.is_task) && step.comes_before(first_queued);
            let woken = &mut self.workers[number].woken;
            let position = woken.iter().position(|id| self.rolled_out.get(id).is_some_and(is_next));
            if let Some(id) = position.and_then(|position| woken.remove(position)) {
                self.roll_in(id);
            }
        }
    }

    fn roll_in(&mut self, id: SessionId) {
        let Some(RolledOut { worker, tag, step, due, task, commits, .. }) = self.take_rolled_out(id) else {
            return;
        };
        let result = task.and_then(|number| self.take_result(ParallelId { caller: id, number }));
        self.actions.push_back(Action::ResetCommitMark { number: worker as u16, commits });
        let go_on = RollIn::GoOn { result, waited: self.now - due };
        self.assign(worker, Assignment::Step { session: id, tag }, ToWorkProcess::RollIn(id, go_on));
        self.workers[worker].step = Some(step);
    }

    fn take_rolled_out(&mut self, id: SessionId) -> Option<RolledOut> {
        let mut rolled_out = self.rolled_out.remove(&id)?;
        let (step, time) = (&mut rolled_out.step, self.now - rolled_out.since);
        step.rolled_out += time;
        step.waited_again += self.now.saturating_duration_since(rolled_out.due);
        if let Some(measured) = &mut step.measured {
            measured.times[TimePart::RollWait] += time.as_nanos() as u64;
        }
        self.wake_ups.remove(&(rolled_out.due, id));
        self.workers[rolled_out.worker].rolled_out -= 1;
        Some(rolled_out)
    }

    /// The session ends at once, even if its work process is busy with another.
    pub(super) fn end_rolled_out(&mut self, id: SessionId, cause: Cause, reason: String) {
        let Some(RolledOut { worker, tag, step, commits, .. }) = self.take_rolled_out(id) else { return };
        self.workers[worker].woken.retain(|woken| *woken != id);
        self.workers[worker].discarded.push(id);
        self.send_discards(worker);
        let pid = self.workers[worker].process.map_or(0, |(pid, _)| pid);
        let record = Some(self.record_lost(worker, pid, step, ResultCode::Error));
        let Some(session) = self.sessions.get(id) else { return };
        let fates = Fates { commits, ..Fates::of_lost_session(false) };
        let result = StepResult { fates, record, ..StepResult::ending_session(Outcome::Error(reason)) };
        let cleanup = Cleanup::EndSession { session: session.reference.clone(), cause, died: None };
        self.cleanups.add_with_answer(cleanup, Answer { client: session.client, tag, result }, self.now);
        self.forget(id);
    }

    /// A busy process would take these messages for late ones, and drop them.
    pub(super) fn send_discards(&mut self, number: usize) {
        if self.workers[number].is_idle() {
            for id in std::mem::take(&mut self.workers[number].discarded) {
                self.tell_worker(number, ToWorkProcess::RollIn(id, RollIn::Discard));
            }
        }
    }

    /// For a process that has died.
    pub(super) fn abort_rolled_out(&mut self, number: usize, pid: u32, died: Ticket, reason: &str) {
        self.workers[number].woken.clear();
        self.workers[number].discarded.clear();
        let lost: Vec<SessionId> =
            self.rolled_out.iter().filter(|(_, step)| step.worker == number).map(|(id, _)| *id).collect();
        for id in lost {
            let Some(RolledOut { tag, step, commits, .. }) = self.take_rolled_out(id) else { continue };
            let record = self.record_lost(number, pid, step, ResultCode::SystemFailure);
            let mark = CommitMark { commits, ..CommitMark::default() };
            self.abort(id, tag, died, mark, format!("it was rolled out, and {reason}"), Some(record));
        }
    }

    /// Their front ends would otherwise have to take a commit for possible.
    pub(super) fn answer_rolled_out_at_stop(&mut self) {
        let reason = format!("the session was aborted: {} was stopped", self.servers.name_of(self.instance));
        self.wake_ups.clear();
        for (id, RolledOut { tag, commits, .. }) in std::mem::take(&mut self.rolled_out) {
            let Some(client) = self.sessions.get(id).map(|session| session.client) else { continue };
            let fates = Fates { commits, ..Fates::of_lost_session(false) };
            let ended = StepResult::ending_session(Outcome::SystemFailure(reason.clone()));
            self.answer(client, tag, StepResult { fates, ..ended });
        }
    }

    pub(super) fn next_wake_up(&self) -> Option<Instant> {
        self.wake_ups.first().map(|(due, _)| *due)
    }
}
