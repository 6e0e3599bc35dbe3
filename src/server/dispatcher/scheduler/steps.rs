//! Sessions and their steps: from the front end's request to its answer.

use super::{Action, Queued, Scheduler};
use crate::lock::SessionId;
use crate::server::dispatcher::workers::{Assignment, State};
use crate::system::link::LinkId;
use crate::system::protocol::WorkKind;
use crate::system::protocol::dialog::{Outcome, Step, StepResult};
use crate::system::protocol::dispatch::{Cleanup, FromDispatcher, ToWorkProcess};
use crate::system::protocol::enqueue::Cause;
use crate::system::protocol::event::Event;
use crate::system::protocol::program::Caller;
use crate::system::protocol::stepping::{Turn, TurnReport};

impl Scheduler {
    pub(super) fn logon(&mut self, link: LinkId, tag: u64, caller: Caller, kind: WorkKind) {
        let served = kind != WorkKind::Enqueue && self.has(kind);
        let opened = match served {
            true => self
                .takes_new_sessions()
                .and_then(|()| self.room_in_queue(kind))
                .and_then(|()| self.sessions.open(caller.holder.clone(), kind, link.into(), self.now)),
            false => Err(format!("the instance has no {}", kind.role().noun())),
        };
        match opened {
            Ok(session) => {
                self.report_load();
                self.watch_after(self.settings.keepalive);
                self.watch_after(self.settings.auto_logout);
                self.queue_step(link, tag, session, Step::Logon(Box::new(caller)), None);
            }
            Err(cause) => self.answer(link, tag, StepResult::ending_session(Outcome::Error(cause))),
        }
    }

    pub(super) fn queue_step(&mut self, link: LinkId, tag: u64, id: SessionId, step: Step, turn: Option<Turn>) {
        self.hear_front_end(link);
        let Some(session) = self.sessions.get(id).filter(|session| session.is_on(link)) else {
            return self.answer_session_ended(link, tag);
        };
        if session.busy {
            return self.resume(link, tag, id, step);
        }
        let kind = session.kind;
        if let Err(cause) = self.room_in_queue(kind) {
            return self.answer(link, tag, Outcome::SystemFailure(cause).into());
        }
        let Some(session) = self.sessions.get_mut(id) else { return };
        if let Some(mut result) = session.unsent_result.take()
            && step != Step::Logoff
        {
            if !matches!(step, Step::Resume(_)) {
                result.warnings.push("this line was not run; the answer is that of the paused line before it".into());
            }
            return self.pass_answer(link.into(), tag, result);
        }
        session.busy = true;
        self.queue(kind, Queued::Step { session: id, tag, step, turn, arrived: self.now });
    }

    fn answer_session_ended(&mut self, link: LinkId, tag: u64) {
        let outcome = Outcome::Error("the session has ended; log on again".into());
        self.answer(link, tag, StepResult::ending_session(outcome));
    }

    pub(super) fn step_paused(&mut self, number: usize, turn_report: Box<TurnReport>) {
        let Some(&Assignment::Step { session, tag }) = self.workers[number].assignment() else { return };
        self.workers[number].is_paused = true;
        if let Some(client) = self.sessions.get(session).map(|session| session.client) {
            self.answer(client, tag, StepResult { turn_report: Some(turn_report), ..Outcome::Ok.into() });
        }
    }

    /// A busy session may only resume its paused step. The step's next answer then has this tag.
    fn resume(&mut self, link: LinkId, tag: u64, session: SessionId, step: Step) {
        let paused = self.running(session).filter(|&number| self.workers[number].is_paused);
        let refusal = match (paused, step) {
            (Some(number), Step::Resume(turn)) => {
                self.workers[number].state = State::Busy(Assignment::Step { session, tag });
                self.workers[number].is_paused = false;
                return self.tell_worker(number, ToWorkProcess::Resume(turn));
            }
            (Some(_), _) => "the session's last line is paused; `SESSION: step` goes on with it",
            (None, _) => "the session's last step has not ended",
        };
        self.answer(link, tag, Outcome::Error(refusal.into()).into());
    }

    pub(super) fn hear_front_end(&mut self, link: LinkId) {
        self.sessions.heard.insert(link, self.now);
    }

    pub(super) fn front_end_closed(&mut self, link: LinkId) {
        if self.sessions.heard.remove(&link).is_some() {
            for id in self.sessions.of_front_end(link) {
                self.end_session(id, Cause::FrontEndClosed, String::new());
            }
        }
    }

    pub(super) fn disconnect(&mut self, link: LinkId, tag: u64, id: SessionId) {
        let Some(session) = self.sessions.get_mut(id).filter(|session| session.is_on(link)) else {
            return self.answer_session_ended(link, tag);
        };
        session.disconnected = Some(self.now);
        let user = session.reference.holder.user().into();
        self.log(Event::Disconnected { user });
        self.answer(link, tag, StepResult { session_ended: true, ..Outcome::Ok.into() });
    }

    pub(super) fn running(&self, session: SessionId) -> Option<usize> {
        self.workers.iter().position(|worker| worker.session() == Some(session))
    }

    /// `why` continues "was logged off".
    pub(super) fn log_off(&mut self, id: SessionId, cause: Cause, why: &str) {
        let Some(session) = self.sessions.get(id).filter(|session| session.ending.is_none()) else { return };
        let reason = format!("the session was logged off {why}");
        let user = session.reference.holder.user().into();
        self.actions.push_back(Action::Log(Event::LoggedOff { user, why: why.into() }));
        if let Some(front_end) = session.front_end().filter(|_| session.disconnected.is_none()) {
            let ended = FromDispatcher::Ended { session: id, reason: reason.clone() };
            self.actions.push_back(Action::ToFrontEnd(front_end, ended));
        }
        self.end_session(id, cause, reason);
    }

    /// Ends a session from outside. A step that is running is stopped first.
    fn end_session(&mut self, id: SessionId, cause: Cause, reason: String) {
        if self.rolled_out.contains_key(&id) {
            return self.end_rolled_out(id, cause, reason);
        }
        let running = self.running(id);
        let Some(session) = self.sessions.get_mut(id) else { return };
        if let Some(number) = running {
            session.ending.get_or_insert((cause, reason));
            return self.interrupt(number);
        }
        let (client, queue) = (session.client, &mut self.queues[session.kind as usize]);
        self.cleanups.add(Cleanup::EndSession { session: session.reference.clone(), cause, died: None });
        if session.busy
            && let Some(position) =
                queue.iter().position(|queued| matches!(queued, Queued::Step { session, .. } if *session == id))
            && let Some(Queued::Step { tag, .. }) = queue.remove(position)
        {
            self.answer(client, tag, StepResult::ending_session(Outcome::Error(reason)));
        }
        self.forget(id);
    }

    pub(super) fn forget(&mut self, id: SessionId) {
        self.sessions.remove(id);
        self.forget_tasks_of(id);
        self.report_load();
    }

    /// `tag` is `None` if the step was paused, and so has been answered already.
    pub(super) fn step_done(
        &mut self,
        id: SessionId,
        tag: Option<u64>,
        mut result: Box<StepResult>,
        undelivered: Vec<Cleanup>,
    ) {
        self.forget_tasks_of(id);
        let Some(session) = self.sessions.get_mut(id) else { return };
        result.warnings.append(&mut session.notices);
        session.busy = false;
        session.active = self.now;
        let client = session.client;
        let ending = session.ending.take();
        if result.session_ended {
            let reference = session.reference.clone();
            if !undelivered.iter().any(|cleanup| cleanup.ended_session().is_some()) {
                self.sessions.free_roll_slot(&reference);
            }
            self.forget(id);
        }
        undelivered.into_iter().for_each(|cleanup| self.cleanups.add(cleanup));
        if let Some((cause, reason)) = ending {
            if matches!(result.outcome, Outcome::Dump(_)) {
                result.outcome = Outcome::Error(reason.clone());
            }
            result.session_ended = true;
            self.end_session(id, cause, reason);
        }
        if let Some(tag) = tag {
            self.pass_answer(client, tag, result);
        } else if let Some(session) = self.sessions.get_mut(id) {
            session.unsent_result = Some(result);
        }
    }
}
