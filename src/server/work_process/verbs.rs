//! What each of a session's verbs does.

use std::time::Instant;

use super::kernel::Access;
use super::session::Session;
use super::{probe, update_task};
use crate::lock::{LockRequest, Slot};
use crate::server::database::Statement;
use crate::server::enqueue::Persistence;
use crate::server::transaction::{Exit, Failure, Trigger};
use crate::system::protocol::dialog::{Detail, Direction, LockAction, Outcome, Step, StepResult};
use crate::system::protocol::enqueue::{Cause, Operation};
use crate::system::protocol::stepping::Obstacle;
use crate::system::source::brief;

const NOT_PAUSED: &str = "the session has no paused line; lines pause after `stepping on`";
/// Ends a stepped program that never stops asking for a lock.
const MAX_REFUSALS: u32 = 10_000;

/// A session's verbs, for a front end and for a program alike.
#[inline]
pub(super) fn perform(session: &mut Session, step: Step) -> StepResult {
    let trigger = match step {
        Step::Commit { .. } => Some(Trigger::Commit),
        Step::Rollback => Some(Trigger::Rollback),
        _ => None,
    };
    if let Some(trigger) = trigger.filter(|trigger| session.context.transaction.routine_count(*trigger) > 0) {
        return session.after_routines(trigger, |session| perform(session, step));
    }
    if session.kernel.stepper.is_stepping() { perform_in_turn(session, step) } else { perform_now(session, step) }
}

fn perform_now(session: &mut Session, step: Step) -> StepResult {
    let detailed = |detail: Result<Detail, Outcome>| {
        detail.map_or_else(StepResult::from, |detail| StepResult { detail, ..Outcome::Ok.into() })
    };
    match step {
        Step::Logon(_) => detailed(Ok(Detail::LoggedOn(session.context.requester.owners.session))),
        Step::Lock(LockAction { direction, collect, options }, locks) => match direction {
            _ if collect => detailed(session.collect(direction, locks).map(Detail::Collected).map_err(Outcome::Error)),
            Direction::Enqueue => timed(session, |session| {
                session.request(&Operation::Locks { enqueues: locks, dequeues: Vec::new() }, options)
            }),
            Direction::Dequeue => dequeue(session, locks),
        },
        Step::Flush { options } => timed(session, |session| session.flush(options)),
        Step::Reset => {
            session.reset();
            Outcome::Ok.into()
        }
        Step::DequeueAll => timed(session, |session| session.dequeue_all()),
        Step::Update(module) => match session.register(module) {
            Ok((count, warnings)) => StepResult { warnings, ..detailed(Ok(Detail::Registered(count))) },
            Err(cause) => Outcome::Error(cause).into(),
        },
        Step::SetUpdateLocal => {
            session.context.transaction.set_local().map_or_else(Outcome::Error, |()| Outcome::Ok).into()
        }
        Step::Trace(on) => {
            session.context.traced = on;
            Outcome::Ok.into()
        }
        Step::Commit { wait } => session.commit(wait),
        Step::Get(key) => detailed(get(session, &key).map(Detail::Value)),
        Step::Rollback => session.roll_back(),
        Step::Leave => leave(session, Cause::Leave),
        Step::Logoff => StepResult { session_ended: true, ..leave(session, Cause::Logoff) },
        Step::Probe(probe) => probe::run(session, &probe),
        Step::Diagnose(probe) => {
            session.persistence = Persistence::Once;
            probe::run(session, &probe)
        }
        Step::RunUpdate(task) => {
            update_task::run_stepped(&session.kernel, session.context.requester.owners.session, task).into()
        }
        Step::Resume(_) => StepResult { turn_report: Some(Box::default()), ..Outcome::Error(NOT_PAUSED.into()).into() },
        Step::Call(_) | Step::RunTask(_) => Outcome::Error("a program calls another with call_program".into()).into(),
    }
}

fn dequeue(session: &mut Session, locks: Vec<LockRequest>) -> StepResult {
    session.kernel.client.borrow_mut().count_before_dequeue = None;
    let mut result = timed(session, |session| session.dequeue(locks));
    if let (Outcome::Ok, Some(count)) = (&result.outcome, session.kernel.client.borrow().count_before_dequeue) {
        result.detail = Detail::Dequeued(count);
    }
    result
}

/// The line has nothing open in the database, so after a failed read the transaction goes on.
fn get(session: &mut Session, key: &str) -> Result<Option<String>, Outcome> {
    let read = session.fence_reads().and_then(|()| {
        session.kernel.touch_data(Statement::Key(key), false)?;
        Ok(session.kernel.database()?.get(key)?)
    });
    read.map_err(|failure| match failure {
        Failure::Outage(cause) => Outcome::SystemFailure(cause),
        Failure::Rejected(cause) => Outcome::Error(cause),
        failure => session.abort(failure),
    })
}

fn leave(session: &mut Session, cause: Cause) -> StepResult {
    let uncommitted = session.uncommitted();
    let mut result = StepResult { detail: Detail::None, ..session.end(Exit::Leave(cause)) };
    result.warnings.extend(uncommitted);
    result
}

fn timed(session: &mut Session, request: impl FnOnce(&mut Session) -> Outcome) -> StepResult {
    session.kernel.client.borrow_mut().trail.0.clear();
    let started = Instant::now();
    let outcome = request(session);
    let client = session.kernel.client.borrow();
    let route_and_time_ns = Some((client.route(), started.elapsed().as_nanos() as u64));
    StepResult { route_and_time_ns, trail: client.trail.clone(), ..outcome.into() }
}

/// While a session is stepped, waits for the user's `step` before the verb's call.
#[cold]
fn perform_in_turn(session: &mut Session, step: Step) -> StepResult {
    let kernel = session.kernel.clone();
    let performed = match &step {
        Step::Lock(LockAction { direction: Direction::Enqueue, collect: false, .. }, _) | Step::Flush { .. } => {
            request_in_turn(session, step)
        }
        _ => match call_of(&step) {
            Some(call) => {
                let writes = matches!(step, Step::Commit { .. }) && session.context.transaction.module_count() > 0;
                let turn = kernel.stepper.await_turn(if writes { Access::Write } else { Access::Free }, || call);
                turn.map(|()| perform_now(session, step))
            }
            None => Ok(perform_now(session, step)),
        },
    };
    performed.unwrap_or_else(|why| Outcome::Error(why).into())
}

/// To ask again for what was just refused is to wait for it, as the option `wait` does.
fn request_in_turn(session: &mut Session, mut step: Step) -> Result<StepResult, String> {
    let (kernel, call) = (session.kernel.clone(), call_of(&step).unwrap_or_default());
    let mut waits = false;
    if let Step::Lock(LockAction { options, .. }, _) | Step::Flush { options } = &mut step {
        waits = std::mem::take(&mut options.wait) && kernel.settings().delay_max > 1;
    }
    let refused = kernel.stepper.with(|stepper| stepper.refused.take()).filter(|(last, _)| *last == step);
    let refusals = refused.map_or(0, |(_, refusals)| refusals);
    waits |= refusals > 0;
    if refusals == MAX_REFUSALS {
        return Err(format!("the program goes on asking for a lock after {MAX_REFUSALS} refusals"));
    }
    if refusals == 0 || !kernel.stepper.times_out() {
        kernel.stepper.await_turn(if waits { Access::Wait } else { Access::Free }, || call)?;
    }
    loop {
        let result = perform_now(session, step.clone());
        let held = if let Outcome::ForeignLock(refusal) = &result.outcome { refusal.held.as_ref() } else { None };
        match held.map(|held| held.holding) {
            Some(holding) if waits && !kernel.stepper.times_out() => {
                let heir = holding.owner(Slot::Update).filter(|_| holding.backup);
                kernel.stepper.await_retry(heir.map_or(Obstacle::Lock(holding.session), Obstacle::InheritedLock))?;
            }
            holding => {
                kernel.stepper.with(|stepper| stepper.refused = holding.map(|_| (step, refusals + 1)));
                kernel.stepper.note_answer(|| result.outcome.name().into());
                return Ok(result);
            }
        }
    }
}

/// None for a verb that touches only the session's own context.
fn call_of(step: &Step) -> Option<String> {
    let lock_call = |verb, locks: &[LockRequest]| {
        let locks: Vec<String> = locks.iter().map(|lock| format!("{} {}", lock.mode, lock.key)).collect();
        brief(&format!("{verb} {}", locks.join(", ")))
    };
    Some(match step {
        Step::Lock(LockAction { collect: true, .. }, _) => return None,
        Step::Lock(LockAction { direction: Direction::Enqueue, .. }, locks) => lock_call("enqueue", locks),
        Step::Lock(LockAction { direction: Direction::Dequeue, .. }, locks) => lock_call("dequeue", locks),
        Step::Flush { .. } => "flush".into(),
        Step::DequeueAll => "dequeue-all".into(),
        Step::Commit { .. } => "commit".into(),
        Step::Rollback => "rollback".into(),
        Step::Leave => "leave".into(),
        Step::Logoff => "logoff".into(),
        Step::Reset | Step::Update(_) | Step::SetUpdateLocal | Step::Trace(_) | Step::Get(_) => return None,
        Step::Logon(_) | Step::Call(_) | Step::Resume(_) | Step::RunUpdate(_) => return None,
        Step::RunTask(_) | Step::Probe(_) | Step::Diagnose(_) => return None,
    })
}
