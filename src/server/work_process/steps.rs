//! A dialog step: roll the session's context in, do what was asked, and roll it out.

use std::rc::Rc;

use super::roll_area::Context;
use super::session::Session;
use super::{Kernel, programs, verbs};
use crate::lock::Slot;
use crate::server::transaction::{Exit, Failure};
use crate::system::dice::Dice;
use crate::system::protocol::Role;
use crate::system::protocol::dialog::{Detail, Fates, Outcome, Step, StepResult};
use crate::system::protocol::dispatch::{Cleanup, Done, SessionRef};
use crate::system::protocol::enqueue::Cause;
use crate::system::protocol::parallel::ParallelTask;
use crate::system::protocol::record::{TimePart, Work};
use crate::system::protocol::stepping::Turn;

pub fn run(kernel: &Rc<Kernel>, reference: SessionRef, step: Step, turn: Option<Turn>) -> Done {
    let Some(turn) = turn else {
        let may_roll_out = matches!(step, Step::Call(_) | Step::RunTask(_)) && kernel.meter.role == Role::Dialog;
        return if may_roll_out {
            run_on_own_stack(kernel, reference, step)
        } else {
            run_whole(kernel, &reference, step)
        };
    };
    kernel.stepper.begin_stepping(turn);
    let mut done = run_whole(kernel, &reference, step);
    let turn_report = kernel.stepper.end_stepping();
    if let Done::Step { result, .. } = &mut done {
        result.turn_report = turn_report;
    }
    done
}

fn run_on_own_stack(kernel: &Rc<Kernel>, reference: SessionRef, step: Step) -> Done {
    let (owned_kernel, owned_reference) = (kernel.clone(), reference.clone());
    let started = kernel.roll_outs.start(reference.id, move || run_whole(&owned_kernel, &owned_reference, step));
    started.unwrap_or_else(|error| {
        aborted(&reference, &format!("its program got no stack: {error}"), Fates::default(), Vec::new())
    })
}

fn run_whole(kernel: &Rc<Kernel>, reference: &SessionRef, step: Step) -> Done {
    let context = {
        let _rolling = kernel.meter.section(TimePart::Roll, String::new);
        match &step {
            Step::Logon(caller) => Some(Context::new(reference.id, (**caller).clone())),
            Step::RunTask(task) => Some(context_of_task(reference, task)),
            _ => kernel.roll_area.roll_in(reference),
        }
    };
    let Some(mut context) = context else {
        return aborted(reference, "its context in shared memory is damaged", Fates::default(), Vec::new());
    };
    let is_traced = context.traced && !matches!(step, Step::Trace(_));
    let transaction = is_traced.then(|| context.requester.owners.id(Slot::Update));
    kernel.meter.trace_as(if let Step::RunTask(task) = &step { task.traced_as } else { transaction });
    kernel.meter.trace_roll_in();
    if is_traced && context.last_traced != transaction {
        context.last_traced = transaction;
        kernel.meter.note_first_step();
    }
    let mut session = Session::new(kernel, context);
    kernel.client.borrow_mut().trail.0.clear();
    kernel.client.borrow_mut().change = None;
    let mut result = run_step(&mut session, reference, step);
    if session.is_discarded {
        // Its slot in the roll area may be another session's by now.
        return Done::Step { result: Box::new(result), undelivered: Vec::new() };
    }
    if session.context.traced && result.trail.0.is_empty() {
        result.trail = std::mem::take(&mut kernel.client.borrow_mut().trail);
    }
    result.table_change = kernel.client.borrow().change.filter(|_| is_traced);
    let _rolling = kernel.meter.section(TimePart::Roll, || "roll out".into());
    if result.session_ended {
        kernel.roll_area.discard(reference);
    } else if let Err(error) = kernel.roll_area.roll_out(reference, &session.context) {
        return aborted(reference, &error.to_string(), session.fates, session.undelivered);
    }
    result.fates = session.fates;
    Done::Step { result: Box::new(result), undelivered: session.undelivered }
}

fn context_of_task(reference: &SessionRef, task: &ParallelTask) -> Context {
    let mut context = Context::new(reference.id, task.caller.clone());
    let (seed, user) = (task.caller.load_user.seed, task.caller.holder.user());
    context.dice = Dice::named(seed, &format!("task {} of {user}", task.id.number));
    context
}

#[inline]
fn run_step(session: &mut Session, reference: &SessionRef, step: Step) -> StepResult {
    match step {
        Step::Call(call) => {
            session.reference = Some(reference.clone());
            programs::run(session, &call, None).result
        }
        Step::RunTask(task) => {
            session.reference = Some(reference.clone());
            run_parallel_task(session, &task)
        }
        step => {
            if let Step::Logon(caller) = &step {
                programs::create_tables(&session.kernel, caller);
            }
            let verb = Work::program_name(step.program());
            let mut result = verbs::perform(session, step);
            end_if_interrupted(session, &mut result);
            session.store_dump(&verb, Default::default());
            result
        }
    }
}

/// A task's session ends with its program.
fn run_parallel_task(session: &mut Session, task: &ParallelTask) -> StepResult {
    session.task_depth = task.depth;
    let mut result = programs::run(session, &task.call, None).result;
    if !session.is_discarded && !result.session_ended {
        let logoff = verbs::perform(session, Step::Logoff);
        result.warnings.extend(logoff.warnings.into_iter().chain(logoff.outcome.message()));
        if let Outcome::Error(_) = logoff.outcome {
            // It was told to stop before its turn came.
            session.end(Exit::Leave(Cause::Logoff));
        }
    }
    StepResult { session_ended: true, ..result }
}

/// A step that the dispatcher has cut short ends the transaction.
fn end_if_interrupted(session: &mut Session, result: &mut StepResult) {
    let has_ended = result.outcome == Outcome::Ok || session.last_failure.is_some();
    let Some(why) = session.kernel.clock.interruption().filter(|_| !has_ended) else { return };
    match (&result.detail, &result.outcome) {
        (Detail::Committed(_), Outcome::SystemFailure(cause)) => result.outcome = session.end_interrupted_wait(cause),
        (Detail::Committed(_), _) => {}
        (_, Outcome::SystemFailure(cause)) => result.outcome = session.abort(Failure::Interrupted(cause.clone())),
        _ => result.outcome = session.abort(Failure::Dump(Box::new(why.into()))),
    }
}

/// `fates` and `undelivered` are those of the step so far.
fn aborted(session: &SessionRef, cause: &str, fates: Fates, mut undelivered: Vec<Cleanup>) -> Done {
    let mut result = StepResult::ending_session(Outcome::SystemFailure(format!("the session was aborted: {cause}")));
    result.fates.commits = fates.commits;
    result.fates.in_doubt = fates.in_doubt;
    undelivered.push(Cleanup::EndSession { session: session.clone(), cause: Cause::WorkProcessDied, died: None });
    Done::Step { result: Box::new(result), undelivered }
}
