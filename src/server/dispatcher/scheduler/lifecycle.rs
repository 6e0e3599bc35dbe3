//! The lives of work processes, and the instance's end.

use std::time::Duration;

use super::updates::Setback;
use super::{Action, GRACE, Phase, Scheduler, take_due};
use crate::lock::{Holder, SessionId};
use crate::os::process::Death;
use crate::server::dispatcher::cleanups::Answer;
use crate::server::dispatcher::workers::{Assignment, State, failure};
use crate::system::link::LinkId;
use crate::system::protocol::dialog::{Fates, Outcome, StepResult};
use crate::system::protocol::dispatch::{Cleanup, CleanupEnd, CommitMark, CommitPhase, SessionRef};
use crate::system::protocol::enqueue::{Cause, Operation, Requester, Route, Ticket, Unreachable};
use crate::system::protocol::event::Event;
use crate::system::protocol::record::StepRecord;

/// After a fork that failed, or a process that died before it was ready.
const REFORK_PAUSE: Duration = Duration::from_secs(1);

/// Ends the session that a dead process was running. Its locks must outlast a commit that is still on its way.
pub(super) fn end_after_death(session: SessionRef, died: Ticket, mark: CommitMark) -> Cleanup {
    match mark.last {
        CommitPhase::InFlight => Cleanup::EndCommittingSession { session, died },
        CommitPhase::None | CommitPhase::Begun => {
            Cleanup::EndSession { session, cause: Cause::WorkProcessDied, died: Some(died) }
        }
    }
}

impl Scheduler {
    pub(super) fn fork_absent(&mut self) {
        for (number, worker) in (0..).zip(&mut self.workers) {
            let State::Absent(due) = &mut worker.state else { continue };
            if take_due(due, self.now) {
                worker.ticket.incarnation += 1;
                self.actions.push_back(Action::Fork { number, kind: worker.kind, ticket: worker.ticket });
            }
            self.fork_due = self.fork_due.into_iter().chain(*due).min();
        }
    }

    pub(super) fn forked(&mut self, number: usize, forked: Result<(u32, LinkId), String>) {
        match forked {
            Ok((pid, link)) => {
                let kind = self.workers[number].kind.role().abbreviation();
                tracing::info!(pid, "forked work process {number}, {kind}");
                self.worker_on.insert(link, number);
                self.workers[number].process = Some((pid, link));
                self.workers[number].enter(State::Starting, self.now);
            }
            Err(cause) => self.fail_to_start(number, format!("cannot fork work process {number}: {cause}")),
        }
    }

    pub(super) fn fail_to_start(&mut self, number: usize, cause: String) {
        if matches!(self.phase, Phase::Starting { .. }) {
            return self.exit(Err(cause));
        }
        tracing::error!("{cause}");
        self.fork_after(number, REFORK_PAUSE);
    }

    pub(super) fn fork_after(&mut self, number: usize, pause: Duration) {
        self.workers[number].enter(State::Absent(Some(self.now + pause)), self.now);
        self.fork_due = self.fork_due.into_iter().chain([self.now + pause]).min();
    }

    pub(super) fn reap(&mut self, number: usize) {
        let Some((pid, link)) = self.workers[number].process.take() else { return };
        self.worker_on.remove(&link);
        // Nothing may be handed to it before `Reaped` comes.
        if self.workers[number].is_idle() {
            self.workers[number].enter(State::Absent(None), self.now);
        }
        self.actions.extend([Action::Close(link), Action::Reap { number: number as u16, pid }]);
    }

    pub(super) fn reaped(
        &mut self,
        number: usize,
        pid: u32,
        death: Death,
        mark: CommitMark,
        record: Option<Box<StepRecord>>,
    ) {
        let worker = &mut self.workers[number];
        let role = worker.kind.role();
        let died = Ticket { sequence: u64::MAX, ..worker.ticket };
        worker.restarts += 1;
        let was_stuck = worker.interrupted.is_some_and(|since| since + GRACE <= self.now);
        let was_overdue = was_stuck && worker.is_overdue(&self.settings, self.now);
        let state = worker.enter(State::Absent(None), self.now);
        let was_busy = matches!(state, State::Busy(_));
        if matches!(self.phase, Phase::Stopping { .. }) {
            return;
        }
        let how = match death {
            _ if was_stuck => format!("did not stop when it was told to, and {death}"),
            _ if death.is_crash() => format!("{death}, as after too much memory or too deep a nesting"),
            _ => death.to_string(),
        };
        let reason = format!("its {} (pid {pid}) {how}", role.noun());
        self.log(Event::ProcessDied { role, died_pid: pid, how, replaced: true });
        self.abort_rolled_out(number, pid, died, &reason);
        // An update has a record once its modules have begun, and those may have taken locks.
        if let (State::Busy(Assignment::Update(update)), Some(_)) = (&state, &record) {
            let requester = Requester { given_up: vec![died], ..Requester::new(update.session, Holder::system()) };
            let operation = Operation::ReleaseSession { cause: Cause::WorkProcessDied };
            self.cleanups.add(Cleanup::Release { requester, operation });
        }
        match state {
            State::Starting => {
                return self.fail_to_start(number, format!("{reason} while starting; see dev_w{number}"));
            }
            State::Busy(Assignment::Step { session, tag }) => self.abort(session, tag, died, mark, reason, record),
            State::Busy(Assignment::Cleanup(handout)) => self.cleanup_ended(handout, CleanupEnd::Failed),
            State::Busy(Assignment::Serve(clients)) => {
                for (from, ticket) in clients {
                    self.send(failure(self.instance, from, ticket, Unreachable::EnqueueProcessDied));
                }
            }
            State::Busy(Assignment::Update(update)) if was_overdue => {
                self.set_back(update, Setback::Fatal(self.overdue_because(&reason)))
            }
            // Running it again would bring one process down after another.
            State::Busy(Assignment::Update(update)) if death.is_crash() => {
                self.set_back(update, Setback::Fatal(reason))
            }
            State::Busy(Assignment::Update(update)) => self.set_back(update, Setback::Passing(reason)),
            State::Busy(Assignment::Batch { session, stop_reason, .. }) => {
                self.abort_job(session, died, mark, stop_reason.unwrap_or(reason))
            }
            State::Idle | State::Absent(_) => {}
        }
        // The dead process may have stored an update request, or ended a V1, without reporting it.
        if was_busy {
            self.sweep_later();
        }
        self.fork_after(number, Duration::ZERO);
    }

    pub(super) fn abort(
        &mut self,
        id: SessionId,
        tag: u64,
        died: Ticket,
        mark: CommitMark,
        reason: String,
        record: Option<Box<StepRecord>>,
    ) {
        let Some(session) = self.sessions.get(id) else { return };
        let outcome = Outcome::SystemFailure(format!("the session was aborted and loses its locks: {reason}"));
        let fates = Fates { commits: mark.commits, ..Fates::of_lost_session(mark.last != CommitPhase::None) };
        let reason = if fates.in_doubt { format!("{reason}, so its commit is in doubt") } else { reason };
        let result = StepResult { fates, record, ..StepResult::ending_session(outcome) };
        let user = session.reference.holder.user().into();
        let cleanup = end_after_death(session.reference.clone(), died, mark);
        self.cleanups.add_with_answer(cleanup, Answer { client: session.client, tag, result }, self.now);
        self.log(Event::SessionAborted { user, reason });
        self.forget(id);
    }

    pub(super) fn stop(&mut self, clear_locks: bool) {
        self.answer_rolled_out_at_stop();
        if !clear_locks || self.route == Route::Inline {
            return self.exit(Ok(()));
        }
        if matches!(self.phase, Phase::Stopping { .. }) {
            return;
        }
        self.phase = Phase::Stopping { until: self.now + GRACE };
        self.queues = Default::default();
        self.cleanups = Default::default();
        self.postponed.clear();
        // All work processes end, and one new process clears the locks: the old ones may be busy or paused.
        (0..self.workers.len()).for_each(|number| self.reap(number));
        self.workers[0].ticket.incarnation += 1;
        self.actions.push_back(Action::Fork { number: 0, kind: self.workers[0].kind, ticket: self.workers[0].ticket });
        self.cleanups.add(Cleanup::Recover { start: self.start + 1, cause: Cause::InstanceStopped });
    }

    pub(super) fn exit(&mut self, result: Result<(), String>) {
        self.phase = Phase::Stopping { until: self.now + GRACE };
        (0..self.workers.len()).for_each(|number| self.reap(number));
        self.actions.extend(self.incidents.take_counts(None).into_iter().map(Action::Log));
        self.actions.push_back(Action::Exit(result));
    }
}
