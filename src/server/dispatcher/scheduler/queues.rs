//! The queues of requests, one for each kind of work process, and how an idle process gets its next assignment.

use super::{Action, Phase, Queued, Scheduler};
use crate::lock::SessionId;
use crate::server::dispatcher::workers::{Assignment, RunningStep, State};
use crate::system::protocol::WorkKind;
use crate::system::protocol::dialog::Step;
use crate::system::protocol::dispatch::{Envelope, ToWorkProcess};
use crate::system::protocol::event::Event;
use crate::system::protocol::record::Work;

const INHERITS_PER_SYNC: usize = 100;

impl Scheduler {
    pub(super) fn room_in_queue(&mut self, kind: WorkKind) -> Result<(), String> {
        if matches!(self.phase, Phase::Stopping { .. }) {
            return Err("the instance is stopping".into());
        }
        if self.queues[kind as usize].len() >= self.settings.queue_length {
            let name = kind.role().abbreviation();
            let limit = self.settings.queue_length;
            self.log_incident(Event::QueueFull { queue: name.into(), limit });
            return Err(format!("the dispatcher's {name} queue is full (rdisp/elem_per_queue = {limit})"));
        }
        Ok(())
    }

    pub(super) fn takes_new_sessions(&self) -> Result<(), String> {
        if self.is_draining { Err("the instance is stopping, and takes no new logon".into()) } else { Ok(()) }
    }

    pub(super) fn queue(&mut self, kind: WorkKind, queued: Queued) {
        self.queues[kind as usize].push_back(queued);
        self.queue_counts[kind as usize].writes += 1;
        self.note_queue_length(kind);
    }

    /// With the steps that were woken after a roll-out.
    pub(super) fn queue_length(&self, kind: WorkKind) -> u64 {
        let woken: usize = self.workers_with_roll_outs(kind).iter().map(|worker| worker.woken.len()).sum();
        (self.queues[kind as usize].len() + woken) as u64
    }

    pub(super) fn note_queue_length(&mut self, kind: WorkKind) {
        let length = self.queue_length(kind);
        let high = &mut self.queue_counts[kind as usize].high;
        *high = length.max(*high);
    }

    pub(super) fn has(&self, kind: WorkKind) -> bool {
        self.workers.iter().any(|worker| worker.kind == kind)
    }

    /// Picks the idle process with the lowest number, so that CPU times show how many were needed. But a step that is
    /// rolled out needs its own process back, so one with fewer of those is preferred.
    pub(super) fn first_idle(&self, kind: WorkKind) -> Option<usize> {
        let mut idle = self.workers.iter().enumerate().filter(|(_, worker)| worker.is_idle() && worker.kind == kind);
        let first =
            if self.rolled_out.is_empty() { idle.next() } else { idle.min_by_key(|(_, worker)| worker.rolled_out) };
        first.map(|(number, _)| number)
    }

    pub(super) fn hand_out_queued(&mut self, kind: WorkKind) {
        loop {
            if kind == WorkKind::Dialog && !self.rolled_out.is_empty() {
                self.roll_in_woken();
            }
            if self.queues[kind as usize].is_empty() {
                return;
            }
            let Some(number) = self.first_idle(kind) else { return };
            let Some(queued) = self.queues[kind as usize].pop_front() else { return };
            self.hand_out(number, queued);
        }
    }

    fn hand_out(&mut self, number: usize, queued: Queued) {
        match queued {
            Queued::Step { session: id, tag, step, turn, arrived } => {
                let Some(session) = self.sessions.get_mut(id) else { return };
                let mut running =
                    RunningStep::new(Work::new(&session.reference.holder, step.program()), arrived, self.now);
                match &step {
                    Step::RunTask(task) => (running.is_task, running.traced_as) = (true, task.traced_as),
                    Step::Logon(_) | Step::RunUpdate(_) => {}
                    _ => session.notices = self.notices.take(&session.reference.holder),
                }
                let session = session.reference.clone();
                tracing::debug!(user = ?session.holder.user(), "step goes to work process {number}");
                self.actions.push_back(Action::ResetCommitMark { number: number as u16, commits: 0 });
                self.assign(number, Assignment::Step { session: id, tag }, ToWorkProcess::Step { session, step, turn });
                self.workers[number].step = Some(running);
            }
            Queued::Serve { envelope, .. } => self.hand_out_lock_request(number, envelope),
            Queued::Update(mut update) => {
                update.session = self.sessions.next_id().unwrap_or(SessionId::new(self.instance, self.start, 0));
                let traced_as = update.hand_over.as_ref().map(|hand_over| hand_over.transaction);
                let (task, setbacks, session) = (update.task, update.setbacks.clone(), update.session);
                let message = ToWorkProcess::Update { task, setbacks, session, traced_as };
                self.assign(number, Assignment::Update(update), message);
            }
        }
    }

    /// An `Inherit` takes the others in the queue with it, so that they share one sync of the backup file.
    fn hand_out_lock_request(&mut self, number: usize, mut envelope: Envelope) {
        envelope.trail.leave_queue();
        let is_inherit = |envelope: &Envelope| envelope.request().is_some_and(|request| request.is_inherit);
        let client = |envelope: &Envelope| Some((envelope.from, envelope.request()?.ticket));
        if !is_inherit(&envelope) {
            let assignment = Assignment::Serve(client(&envelope).into_iter().collect());
            return self.assign(number, assignment, ToWorkProcess::Relay(envelope));
        }
        let mut inherits = vec![envelope];
        let queue = &mut self.queues[WorkKind::Enqueue as usize];
        for queued in std::mem::take(queue) {
            match queued {
                Queued::Serve { envelope: mut next, .. } if is_inherit(&next) && inherits.len() < INHERITS_PER_SYNC => {
                    next.trail.leave_queue();
                    inherits.push(next);
                }
                other => queue.push_back(other),
            }
        }
        let assignment = Assignment::Serve(inherits.iter().filter_map(client).collect());
        self.assign(number, assignment, ToWorkProcess::RelayAll(inherits));
    }

    pub(super) fn assign(&mut self, number: usize, assignment: Assignment, message: ToWorkProcess) {
        self.watch_after(assignment.time_limit(&self.settings));
        self.workers[number].enter(State::Busy(assignment), self.now);
        self.tell_worker(number, message);
    }
}
