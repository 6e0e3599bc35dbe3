//! Hands cleanups to work processes, and hears how they have ended.

use super::{Action, Phase, Scheduler};
use crate::server::dispatcher::cleanups::{Answer, Handout, Needs};
use crate::server::dispatcher::workers::{Assignment, Worker};
use crate::system::protocol::WorkKind;
use crate::system::protocol::dispatch::{CleanupEnd, SessionRef, ToWorkProcess};
use crate::system::protocol::enqueue::Route;

impl Scheduler {
    pub(super) fn hand_out_cleanups(&mut self) {
        // A remote request is sure to fail before the first call to the message server has ended.
        if !self.has_called && self.route == Route::MessageServer {
            return;
        }
        for needs in [Needs::Table, Needs::Database] {
            if self.cleanups.is_due(needs) {
                self.hand_out_cleanup(needs);
            }
        }
    }

    fn hand_out_cleanup(&mut self, needs: Needs) {
        let is_free = |worker: &Worker| worker.is_idle() && worker.kind != WorkKind::Enqueue;
        let free = match needs {
            Needs::Table => self.workers.iter().position(is_free),
            // The last in the table are update and batch processes, which are of no use while the database is away.
            Needs::Database => self.workers.iter().rposition(is_free),
        };
        let has_one = |worker: &&Worker| matches!(worker.assignment(), Some(Assignment::Cleanup(handout)) if handout.needs == needs);
        let busy = self.workers.iter().filter(has_one).count();
        if let Some(number) = free
            && let Some((handout, cleanup)) = self.cleanups.take(needs, busy, &self.settings, self.now)
        {
            self.assign(number, Assignment::Cleanup(handout), ToWorkProcess::Cleanup(cleanup));
        }
    }

    pub(super) fn cleanup_ended(&mut self, handout: Handout, end: CleanupEnd) {
        let goes_on = matches!(end, CleanupEnd::Next(_));
        match &mut self.phase {
            Phase::Starting { tried_clearing, .. } => *tried_clearing |= !goes_on,
            Phase::Stopping { .. } if !goes_on => return self.exit(Ok(())),
            Phase::Running | Phase::Stopping { .. } => {}
        }
        if let Some(done) = self.cleanups.end(handout, end, self.now)
            && let Some(session) = done.ended_session()
        {
            self.free_roll_slot(session);
        }
        self.tick_cleanups();
    }

    pub(super) fn tick_cleanups(&mut self) {
        for Answer { client, tag, result } in self.cleanups.tick(self.now) {
            self.answer(client, tag, result);
        }
    }

    /// The dispatcher empties the slot: a work process that is late with a cleanup could hit the slot's next session.
    fn free_roll_slot(&mut self, session: &SessionRef) {
        self.sessions.free_roll_slot(session);
        self.actions.push_back(Action::DiscardContext(session.clone()));
    }
}
