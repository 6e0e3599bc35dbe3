//! Runs what the dispatcher hands to a work process: a session's step, or an errand.

use std::time::Instant;

use super::session::{Context, Session};
use super::{RollArea, probe};
use crate::enqueue::{Client, Persistence};
use crate::lock::Scope;
use crate::protocol::dialog::{Detail, LockOptions, Outcome, Step, StepResult};
use crate::protocol::dispatch::{Done, Errand, SessionRef};
use crate::protocol::enqueue::{Cause, Operation, Requester};

pub struct Application {
    pub client: Client,
    pub roll_area: RollArea,
}

impl Application {
    pub fn run_step(&mut self, reference: &SessionRef, step: Step) -> Done {
        let new = || Context::new(reference.id, reference.holder.clone());
        let Some(context) = (if step == Step::Logon { Some(new()) } else { self.roll_area.roll_in(reference) }) else {
            return aborted(reference, "its context in shared memory is damaged");
        };
        let mut session = Session { context, client: &mut self.client, undelivered: None };
        let result = perform(&mut session, step);
        if result.session_ended {
            self.roll_area.discard(reference);
        } else if let Err(error) = self.roll_area.roll_out(reference, &session.context) {
            return aborted(reference, &error.to_string());
        }
        Done::Step { result: Box::new(result), undelivered: session.undelivered.map(Box::new) }
    }

    /// Says whether the table has done it.
    pub fn run_errand(&mut self, errand: Errand) -> bool {
        match errand {
            Errand::Release { mut requester, operation } => self.deliver(&mut requester, &operation),
            Errand::EndSession { session, cause, died } => {
                let rolled_in = self.roll_area.roll_in(&session);
                // After a death in the middle of a step, the context does not tell all that it did.
                let trusted = rolled_in.is_some() && cause != Cause::WorkProcessDied;
                let mut context = rolled_in.unwrap_or_else(|| Context::new(session.id, session.holder.clone()));
                context.requester.given_up.extend(died);
                let operation = match trusted {
                    true => Operation::Release { scope: Scope::Both, cause },
                    false => Operation::ReleaseSession { cause },
                };
                let done = (trusted && !context.may_hold_locks()) || self.deliver(&mut context.requester, &operation);
                if done {
                    self.roll_area.discard(&session);
                }
                done
            }
        }
    }

    fn deliver(&mut self, requester: &mut Requester, operation: &Operation) -> bool {
        self.client.request(requester, operation, LockOptions::default(), Persistence::Once).is_ok()
    }
}

fn aborted(session: &SessionRef, cause: &str) -> Done {
    let result = StepResult::ending_session(Outcome::SystemFailure(format!("the session was aborted: {cause}")));
    let errand = Errand::EndSession { session: session.clone(), cause: Cause::WorkProcessDied, died: None };
    Done::Step { result: Box::new(result), undelivered: Some(Box::new(errand)) }
}

fn perform(session: &mut Session, step: Step) -> StepResult {
    let detailed = |detail| StepResult { detail, ..Outcome::Ok.into() };
    match step {
        Step::Logon => detailed(Detail::LoggedOn(session.context.requester.owners.session)),
        Step::Enqueue { locks, options } => timed(session, |session| {
            session.request(&Operation::Locks { enqueues: locks, dequeues: Vec::new() }, options)
        }),
        Step::Dequeue { locks } => timed(session, |session| {
            session.request(&Operation::Locks { enqueues: Vec::new(), dequeues: locks }, LockOptions::default())
        }),
        Step::Collect { enqueues, dequeues } => match session.collect(enqueues, dequeues) {
            Ok(count) => detailed(Detail::Collected(count)),
            Err(cause) => Outcome::Error(cause).into(),
        },
        Step::Flush { options } => timed(session, |session| session.flush(options)),
        Step::Reset => {
            session.reset();
            Outcome::Ok.into()
        }
        Step::DequeueAll => timed(session, |session| session.dequeue_all()),
        Step::Rollback => session.rollback().into(),
        Step::Leave => session.leave(Cause::Leave).into(),
        Step::Logoff => StepResult::ending_session(session.leave(Cause::Logoff)),
        Step::Probe(probe) => probe::run(session, &probe),
    }
}

fn timed(session: &mut Session, request: impl FnOnce(&mut Session) -> Outcome) -> StepResult {
    session.client.trail.0.clear();
    let started = Instant::now();
    let outcome = request(session);
    let lock_time_ns = Some((session.client.route(), started.elapsed().as_nanos() as u64));
    StepResult { lock_time_ns, trail: std::mem::take(&mut session.client.trail), ..outcome.into() }
}
