//! When a batch process looks for a job. The jobs are in the database, which a dispatcher never opens.

use super::{Phase, Scheduler};
use crate::lock::Holder;
use crate::protocol::WorkKind;
use crate::protocol::dispatch::{Errand, SessionRef, ToWorkProcess};
use crate::protocol::enqueue::{Cause, Ticket};
use crate::server::dispatcher::workers::{State, Task};

impl Scheduler {
    pub(super) fn look_for_job(&mut self) {
        if self.wants_look
            && matches!(self.phase, Phase::Running | Phase::Starting { tried_clearing: true, .. })
            && let Some(number) =
                self.workers.iter().position(|worker| worker.is_idle() && worker.kind == WorkKind::Batch)
            && let Ok(session) = self.sessions.reserve(Holder::system())
        {
            self.wants_look = false;
            let message = ToWorkProcess::Batch(session.id);
            self.assign(number, Task::Batch { session, found: false }, message);
        }
    }

    pub(super) fn job_started(&mut self, number: usize, holder: Holder) {
        if let State::Busy(Task::Batch { session, found }) = &mut self.workers[number].state {
            (session.holder, *found, self.wants_look) = (holder, true, true);
        }
    }

    pub(super) fn batch_done(&mut self, session: &SessionRef, found_job: bool, undelivered: Vec<Errand>) {
        self.wants_look |= found_job;
        self.sessions.free_roll_slot(session);
        undelivered.into_iter().for_each(|errand| self.errands.add(errand, Vec::new()));
    }

    pub(super) fn abort_job(&mut self, session: SessionRef, died: Ticket, reason: String) {
        let end = Errand::EndJob { session: session.id, figures: None, failure: Some(reason) };
        self.errands.add(Errand::EndSession { session, cause: Cause::WorkProcessDied, died: Some(died) }, Vec::new());
        self.errands.add(end, Vec::new());
        self.wants_look = true;
    }
}
