//! Users' programs, in Rhai or ABAP: dialog programs, update modules and jobs.

mod abap;
mod answer;
mod backtrace;
mod data;
mod host;
mod interpreter;
mod library;
mod lock_list;
mod output;
mod parallel;
mod parameters;
mod sandbox;
mod slips;
mod tables;
mod time;
mod verbs;

use rhai::Dynamic;

pub use self::abap::faults;
#[cfg(any(test, feature = "fuzzing"))]
pub use self::abap::fuzz_message as fuzz_abap_message;
use self::answer::Answer;
use self::host::{Host, Stop};
use self::interpreter::Interpreter;
pub use self::library::Library;
pub(super) use self::tables::create_tables;
use super::session::Session;
use crate::os::failpoint::is_planted;
use crate::server::transaction::{Failure, Transaction, Trigger};
use crate::system::dice::Dice;
use crate::system::protocol::dialog::{Detail, Outcome, StepResult};
use crate::system::protocol::job::JobLine;
use crate::system::protocol::parallel::MAX_RESULT_BYTES;
use crate::system::protocol::program::{Call, Purpose};
use crate::system::protocol::record::Work;

/// A program's value must fit into a frame beside the output.
const MAX_VALUE_BYTES: usize = 1 << 20;

pub(super) struct Run {
    pub result: StepResult,
    /// What a job has printed, and could not write into its log.
    pub lines: Vec<JobLine>,
}

/// Runs a dialog program, a task, or the program of this job. What it has written directly is committed at
/// its end, as at the end of a dialog step in SAP.
pub(super) fn run(session: &mut Session, call: &Call, job: Option<u64>) -> Run {
    let kernel = session.kernel.clone();
    let limit_bytes = if session.task_depth > 0 { MAX_RESULT_BYTES } else { MAX_VALUE_BYTES };
    let (returned, host) = Host::with(session, Purpose::Program, job, |host| {
        Interpreter::run(host, call).and_then(|returned| result_of(call, returned, limit_bytes))
    });
    let (outcome, value) = match returned {
        Ok((outcome, value)) => (session.commit_writes().err().unwrap_or(outcome), value),
        // Nothing has run, so the transaction goes on as it was.
        Err(Stop::Error(cause)) => return Run { result: Outcome::Error(cause).into(), lines: Vec::new() },
        Err(Stop::Ended(outcome)) => (outcome, None),
        Err(Stop::Abort(Failure::Outage(cause))) if is_planted("silent-rollback") => {
            kernel.connection.roll_back();
            session.context.transaction = Transaction::default();
            (Outcome::SystemFailure(cause), None)
        }
        Err(Stop::Abort(failure)) => (session.abort(failure), None),
    };
    session.store_dump(&call.program, host.backtrace.take());
    if job.is_some() {
        if let Some(failure) = session.last_failure.take() {
            host.output.note_failure(&failure);
        }
        let delay = kernel.system.injected_delay(&kernel.instance, true).map(|(_, sentence)| sentence);
        session.uncommitted().into_iter().chain(delay).for_each(|warning| host.output.warn(warning));
        value.iter().for_each(|value| host.output.print(&format!("Result: {value}")));
    }
    let (lines, mut warnings) = host.output.finish();
    // A failure that is the program's result is told once.
    let cause = if let Outcome::Dump(dump) = &outcome { Some(dump.message.clone()) } else { outcome.message() };
    warnings.retain(|warning| cause.as_ref().is_none_or(|cause| !warning.contains(&format!("{cause}. "))));
    let output = lines.iter().map(|line| line.text.clone()).collect();
    let detail = match host.unawaited.get() {
        Some(id) => Detail::Unawaited(id),
        None => Detail::Returned(value.unwrap_or_else(|| "null".into())),
    };
    let result = StepResult { detail, output, warnings, session_ended: host.logged_off.get(), ..outcome.into() };
    Run { result, lines }
}

/// A program's last value: an answer, or else data, which is given as JSON.
fn result_of(call: &Call, returned: Dynamic, limit_bytes: usize) -> Result<(Outcome, Option<String>), Stop> {
    if returned.is::<Answer>() {
        return Ok((returned.cast::<Answer>().outcome, None));
    }
    match data::json_of(&returned, limit_bytes) {
        Ok(json) => Ok((Outcome::Ok, Some(json).filter(|json| json != "null"))),
        Err(cause) => {
            Err(Stop::Abort(Failure::Dump(Box::new(format!("the value of {} {cause}", call.program).into()))))
        }
    }
}

/// Runs the routines that are registered for a commit or a rollback. An error in one ends the transaction.
pub(super) fn run_routines(session: &mut Session, trigger: Trigger) -> StepResult {
    let (routines, mut program) = (session.context.transaction.take_routines(trigger), "");
    let (ran, host) = Host::with(session, Purpose::Routine, None, |host| {
        for routine in &routines {
            program = &routine.program;
            Interpreter::run_routine(host, routine)?;
        }
        Ok(())
    });
    let outcome = match ran {
        Ok(()) => Outcome::Ok,
        Err(Stop::Ended(outcome)) => outcome,
        Err(Stop::Error(cause)) => session.abort(Failure::Dump(Box::new(cause.into()))),
        Err(Stop::Abort(failure)) => session.abort(failure),
    };
    session.store_dump(program, host.backtrace.take());
    let (lines, warnings) = host.output.finish();
    StepResult { output: lines.into_iter().map(|line| line.text).collect(), warnings, ..outcome.into() }
}

/// Runs an update module, within the database transaction of its request.
pub(super) fn run_module(session: &mut Session, call: &Call) -> Result<(), Failure> {
    let (returned, host) = Host::with(session, Purpose::Module, None, |host| {
        host.module_dice.replace(Dice::named(0, &format!("{} {}", host.caller.holder.user(), call.parameters)));
        Interpreter::run(host, call)
    });
    for line in host.output.finish().0 {
        tracing::info!("{}: {}", call.program, crate::system::source::printable(&line.text));
    }
    match returned {
        Err(Stop::Ended(Outcome::TransactionReset)) => Err(Failure::LocksLost),
        Ok(_) | Err(Stop::Ended(_)) => Ok(()),
        Err(Stop::Error(cause)) => Err(Failure::ModuleFailed(cause)),
        Err(Stop::Abort(Failure::Dump(dump))) => {
            host.kernel.store_dump(
                Work::new(&host.caller.holder, &call.program),
                dump.message.clone(),
                host.backtrace.take(),
            );
            Err(Failure::ModuleFailed(dump.to_string()))
        }
        Err(Stop::Abort(failure)) => Err(failure),
    }
}
