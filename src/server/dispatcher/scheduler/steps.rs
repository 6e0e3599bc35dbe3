//! Sessions and their steps: from the front end's request to its answer.

use super::{Job, Phase, Scheduler};
use crate::link::LinkId;
use crate::lock::{Holder, SessionId};
use crate::protocol::WorkKind;
use crate::protocol::dialog::{Outcome, Step, StepResult};
use crate::protocol::dispatch::Errand;
use crate::protocol::enqueue::Cause;
use crate::server::dispatcher::workers::{State, Task, Worker};

impl Scheduler {
    pub(super) fn logon(&mut self, link: LinkId, tag: u64, holder: Holder, kind: WorkKind) {
        let served = kind != WorkKind::Enqueue && self.workers.iter().any(|worker| worker.kind == kind);
        let opened = match served {
            true => self.room_in_queue(kind).and_then(|()| self.sessions.open(holder, kind, link)),
            false => Err(format!("the instance has no {}", kind.role().noun())),
        };
        match opened {
            Ok(session) => {
                self.report_load();
                self.queue_step(link, tag, session, Step::Logon);
            }
            Err(cause) => self.answer(link, tag, StepResult::ending_session(Outcome::Error(cause))),
        }
    }

    pub(super) fn room_in_queue(&self, kind: WorkKind) -> Result<(), String> {
        if matches!(self.phase, Phase::Stopping { .. }) {
            return Err("the instance is stopping".into());
        }
        if self.queues[kind as usize].len() >= self.queue_length {
            let name = kind.role().abbreviation();
            return Err(format!(
                "the dispatcher's {name} queue is full (rdisp/elem_per_queue = {})",
                self.queue_length
            ));
        }
        Ok(())
    }

    pub(super) fn queue_step(&mut self, link: LinkId, tag: u64, id: SessionId, step: Step) {
        let refusal = match self.sessions.get(id).filter(|session| session.front_end == link) {
            None => Some(StepResult::ending_session(Outcome::Error("the session has ended; log on again".into()))),
            Some(session) if session.busy => {
                Some(Outcome::Error("the session's last step has not ended".into()).into())
            }
            Some(session) => self.room_in_queue(session.kind).err().map(|cause| Outcome::SystemFailure(cause).into()),
        };
        if let Some(result) = refusal {
            self.answer(link, tag, result);
        } else if let Some(session) = self.sessions.get_mut(id) {
            session.busy = true;
            self.queues[session.kind as usize].push_back(Job::Step { session: id, tag, step });
        }
    }

    /// Ends a session from outside, once its running step is over.
    pub(super) fn end_session(&mut self, id: SessionId, cause: Cause) {
        let running =
            |worker: &Worker| matches!(worker.state, State::Busy(Task::Step { session, .. }) if session == id);
        let Some(session) = self.sessions.get_mut(id) else { return };
        if session.busy && self.workers.iter().any(running) {
            session.ending = Some(cause);
            return;
        }
        if session.busy {
            self.queues[session.kind as usize]
                .retain(|job| !matches!(job, Job::Step { session, .. } if *session == id));
        }
        self.errands.add(Errand::EndSession { session: session.reference.clone(), cause, died: None }, Vec::new());
        self.forget(id);
    }

    pub(super) fn forget(&mut self, id: SessionId) {
        self.sessions.remove(id);
        self.report_load();
    }

    pub(super) fn step_done(&mut self, id: SessionId, tag: u64, result: StepResult, undelivered: Option<Errand>) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        session.busy = false;
        let (front_end, ending, reference) = (session.front_end, session.ending, session.reference.clone());
        if result.session_ended {
            if !matches!(undelivered, Some(Errand::EndSession { .. })) {
                self.sessions.free_roll_slot(&reference);
            }
            self.forget(id);
        }
        undelivered.into_iter().for_each(|errand| self.errands.add(errand, Vec::new()));
        self.answer(front_end, tag, result);
        ending.into_iter().for_each(|cause| self.end_session(id, cause));
    }
}
