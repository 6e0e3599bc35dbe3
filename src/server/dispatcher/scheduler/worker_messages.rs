//! What a work process tells its dispatcher during an assignment, and at its end.

use super::Scheduler;
use crate::lock::OwnerId;
use crate::server::dispatcher::workers::{Assignment, State};
use crate::system::protocol::dispatch::{Cargo, Done, Envelope, Metered, ToDispatcher};
use crate::system::protocol::event::Event;
use crate::system::protocol::parallel::ParallelId;
use crate::system::protocol::work_process::HoldReason;

impl Scheduler {
    pub(super) fn hear_worker(&mut self, number: usize, message: ToDispatcher) {
        match message {
            ToDispatcher::Relay(Envelope { to, cargo: Cargo::StartTask(task), .. }) => self.start_task(to, task),
            ToDispatcher::Relay(envelope) => {
                if let Some(request) = envelope.request() {
                    self.workers[number].awaits = Some(request.ticket);
                }
                self.send(envelope);
            }
            ToDispatcher::Update(task, hand_over) => self.dispatch_update(task, hand_over),
            ToDispatcher::AwaitedUpdate(task, hand_over) => {
                self.put_on_hold(number, task.request().map(HoldReason::Update));
                self.dispatch_update(task, hand_over);
            }
            ToDispatcher::Began(work) => self.work_began(number, work),
            ToDispatcher::OnHold(reason) => self.put_on_hold(number, reason),
            ToDispatcher::GaveUpOnUpdate => self.note_awaited(number, None),
            ToDispatcher::Received(id) => drop(self.take_result(id)),
            ToDispatcher::RestartTimeLimit => self.restart_time_limit(number),
            ToDispatcher::Unanswered(cause) => self.log_incident(Event::RequestUnanswered { cause: cause.to_string() }),
            ToDispatcher::Cleanup(cleanup) => self.cleanups.add(cleanup),
            ToDispatcher::Paused(turn_report) => self.step_paused(number, turn_report),
            ToDispatcher::SetbacksStored => self.setbacks_stored(number),
            ToDispatcher::Idle(done, metered) => self.assignment_ended(number, done, metered),
            _ => tracing::warn!("work process {number} sent a kind of message that it must not send"),
        }
    }

    fn put_on_hold(&mut self, number: usize, reason: Option<HoldReason>) {
        self.workers[number].hold = reason;
        match (&self.workers[number].hold, self.workers[number].session()) {
            (&Some(HoldReason::Update(id)), _) => self.note_awaited(number, Some(id)),
            (&Some(HoldReason::Task(number)), Some(caller)) => self.offer_result(ParallelId { caller, number }),
            _ => {}
        }
    }

    fn note_awaited(&mut self, number: usize, update: Option<OwnerId>) {
        if let Some(session) = self.workers[number].session().and_then(|id| self.sessions.get_mut(id)) {
            session.awaited_update = update;
        }
    }

    fn assignment_ended(&mut self, number: usize, mut done: Done, metered: Option<Box<Metered>>) {
        let pid = self.workers[number].process.map_or(0, |(pid, _)| pid);
        match (&mut done, metered) {
            (Done::Step { result, .. }, Some(metered)) => {
                result.record = self.record_step(number, pid, Metered { result: result.outcome.code(), ..*metered });
            }
            (_, Some(metered)) => drop(self.record_step(number, pid, *metered)),
            (_, None) => {}
        }
        let worker = &mut self.workers[number];
        let is_overdue = worker.is_overdue(&self.settings, self.now);
        let (was_paused, step) = (worker.is_paused, worker.step.take());
        let state = worker.enter(State::Idle, self.now);
        self.send_discards(number);
        match (state, done) {
            (State::Busy(Assignment::Step { session, tag }), Done::RolledOut(wait)) if let Some(step) = step => {
                self.roll_out(number, (session, tag), step, wait);
            }
            (State::Busy(Assignment::Step { session, tag }), Done::Step { result, undelivered }) => {
                self.step_done(session, (!was_paused).then_some(tag), result, undelivered);
            }
            (State::Busy(Assignment::Cleanup(handout)), Done::Cleanup(end)) => self.cleanup_ended(handout, end),
            (State::Busy(Assignment::Batch { session, stop_reason, .. }), Done::Batch { found_job, undelivered }) => {
                self.batch_done(&session, found_job, stop_reason, undelivered)
            }
            (State::Busy(Assignment::Update(update)), Done::Update(end)) => self.update_ended(update, end, is_overdue),
            (_, Done::Served(envelope)) => self.send(envelope),
            (_, Done::ServedAll(envelopes)) => envelopes.into_iter().for_each(|envelope| self.send(envelope)),
            _ => {}
        }
    }
}
