//! Time limits: an assignment's run time, a front end's silence, a session's idleness.

use std::time::{Duration, Instant};

use super::{Action, GRACE, Scheduler};
use crate::lock::SessionId;
use crate::server::dispatcher::sessions::Session;
use crate::server::dispatcher::workers::Assignment;
use crate::system::protocol::enqueue::Cause;

/// A check reads every session, so checks are at least this far apart.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

impl Scheduler {
    pub(super) fn watch_after(&mut self, time: Option<Duration>) {
        self.watch_due = self.watch_due.into_iter().chain(time.map(|time| self.now + time.max(CHECK_INTERVAL))).min();
    }

    fn watch_until(&mut self, deadline: Instant) {
        self.watch_after(Some(deadline.saturating_duration_since(self.now)));
    }

    pub(super) fn watch(&mut self) {
        for number in 0..self.workers.len() {
            let worker = &self.workers[number];
            let limit = worker.assignment().and_then(|assignment| assignment.time_limit(&self.settings));
            match worker.interrupted.or(limit.map(|limit| worker.limited_since + limit)) {
                Some(deadline) if deadline <= self.now => self.interrupt(number),
                Some(deadline) => self.watch_until(deadline),
                None => {}
            }
        }
        let deadlines =
            self.sessions.after(None).filter_map(|session| Some((session.reference.id, self.deadline(session)?)));
        for (id, (deadline, cause)) in deadlines.collect::<Vec<_>>() {
            if deadline <= self.now { self.expire(id, cause) } else { self.watch_until(deadline) }
        }
    }

    pub(super) fn restart_time_limit(&mut self, number: usize) {
        if let Some(Assignment::Step { .. }) = self.workers[number].assignment() {
            self.workers[number].limited_since = self.now;
        }
    }

    fn deadline(&self, session: &Session) -> Option<(Instant, Cause)> {
        let heard =
            session.disconnected.or(session.front_end().and_then(|link| self.sessions.heard.get(&link).copied()));
        let silent = heard.zip(self.settings.keepalive).map(|(heard, limit)| (heard + limit, Cause::Keepalive));
        let active = if session.busy { self.now } else { session.active };
        let idle = self.settings.auto_logout.map(|limit| (active + limit, Cause::AutoLogout));
        silent.into_iter().chain(idle).min_by_key(|(deadline, _)| *deadline)
    }

    fn expire(&mut self, id: SessionId, cause: Cause) {
        let (limit, without) = match cause {
            Cause::Keepalive => (self.settings.keepalive, "a sign of its front end (rdisp/keepalive)"),
            _ => (self.settings.auto_logout, "a step (rdisp/gui_auto_logout)"),
        };
        let why = format!("after {} s without {without}", limit.unwrap_or_default().as_secs());
        self.log_off(id, cause, &why);
    }

    /// Tells a work process again and again to stop, since it may miss that at its assignment's very start,
    /// and kills one that does not.
    pub(super) fn interrupt(&mut self, number: usize) {
        let worker = &mut self.workers[number];
        let since = *worker.interrupted.get_or_insert(self.now);
        if since + GRACE <= self.now {
            return self.reap(number);
        }
        self.actions.extend(worker.process.map(|(pid, _)| Action::Interrupt(pid)));
        self.watch_after(Some(CHECK_INTERVAL));
    }
}
