//! When a batch process looks for a job. The jobs are in the database, which a dispatcher never opens.

use std::time::Duration;

use super::lifecycle::end_after_death;
use super::{Action, Phase, Scheduler};
use crate::lock::{Holder, SessionId};
use crate::server::dispatcher::workers::{Assignment, State};
use crate::system::protocol::WorkKind;
use crate::system::protocol::dispatch::{Cleanup, CommitMark, SessionRef, ToWorkProcess};
use crate::system::protocol::enqueue::Ticket;

/// A batch process that stands still must not keep the jobs from the others.
const LOOK_TIMEOUT: Duration = Duration::from_secs(2);

impl Scheduler {
    pub(super) fn look_for_job(&mut self) {
        if self.wants_look
            && !self.is_draining
            && matches!(self.phase, Phase::Running | Phase::Starting { tried_clearing: true, .. })
            && let Some(number) = self.first_idle(WorkKind::Batch)
            && let Ok(session) = self.sessions.reserve(Holder::system())
        {
            self.wants_look = false;
            self.look_overdue = Some(self.now + LOOK_TIMEOUT);
            let message = ToWorkProcess::Batch(session.id);
            self.actions.push_back(Action::ResetCommitMark { number: number as u16, commits: 0 });
            self.assign(number, Assignment::Batch { session, found: false, stop_reason: None }, message);
        }
    }

    pub(super) fn job_started(&mut self, number: usize, holder: Holder) {
        if let State::Busy(Assignment::Batch { session, found, .. }) = &mut self.workers[number].state {
            session.holder = holder;
            *found = true;
            self.wants_look = true;
            self.look_overdue = None;
        }
    }

    pub(super) fn stop_job(&mut self, session: SessionId, reason: String) {
        let Some(number) = self.running(session) else { return };
        if let State::Busy(Assignment::Batch { stop_reason, .. }) = &mut self.workers[number].state {
            *stop_reason = Some(reason);
        }
        self.interrupt(number);
    }

    pub(super) fn batch_done(
        &mut self,
        session: &SessionRef,
        found_job: bool,
        stop_reason: Option<String>,
        undelivered: Vec<Cleanup>,
    ) {
        if found_job {
            self.wants_look = true;
        } else {
            self.look_overdue = None;
        }
        self.sessions.free_roll_slot(session);
        self.forget_tasks_of(session.id);
        for mut cleanup in undelivered {
            if let (Cleanup::EndJob { failure: Some(failure), .. }, Some(reason)) = (&mut cleanup, &stop_reason) {
                failure.clone_from(reason);
            }
            self.cleanups.add(cleanup);
        }
    }

    pub(super) fn abort_job(&mut self, session: SessionRef, died: Ticket, mark: CommitMark, reason: String) {
        let end = Cleanup::EndJob { session: session.id, figures: None, failure: Some(reason), lines: Vec::new() };
        self.forget_tasks_of(session.id);
        self.cleanups.add(end_after_death(session, died, mark));
        self.cleanups.add(end);
        self.wants_look = true;
    }
}
