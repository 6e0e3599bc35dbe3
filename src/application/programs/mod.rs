//! Users' programs, in Rhai: dialog programs, update modules and jobs.

mod answer;
mod data;
mod host;
mod library;
mod sandbox;
mod verbs;

use std::cell::RefCell;
use std::rc::Rc;

use self::answer::Answer;
use self::host::Host;
pub use self::library::{FOLDER, Library};
use super::Kernel;
use super::session::Session;
use crate::protocol::dialog::{Detail, Outcome, StepResult};
use crate::protocol::enqueue::Cause;
use crate::protocol::program::{Call, Caller};

/// It must fit into a frame beside the output.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// Runs a dialog program, or the program of this job. What it has written directly is committed at
/// its end, as at the end of a dialog step in SAP.
pub(super) fn run(session: Session, call: &Call, job: Option<u64>) -> (Session, StepResult) {
    let (kernel, caller) = (session.kernel.clone(), session.context.caller());
    let shared = Rc::new(RefCell::new(session));
    let host = Host::new(&kernel, &caller, Some(Rc::downgrade(&shared)), job);
    let returned = host.start(call);
    let Some(mut session) = Rc::into_inner(shared).map(RefCell::into_inner) else {
        unreachable!("programs hold it weakly")
    };
    let (mut outcome, mut value) = (Outcome::Ok, "null".to_string());
    match returned {
        Ok(answer) if answer.is::<Answer>() => outcome = answer.cast::<Answer>().0,
        Ok(returned) => match data::json_of(&returned, MAX_VALUE_BYTES) {
            Ok(json) => value = json,
            Err(cause) => outcome = Outcome::Dump(Box::new(format!("the value of {} {cause}", call.program).into())),
        },
        // Nothing has run, so the transaction goes on as it was.
        Err(refusal @ Outcome::Error(_)) => return (session, refusal.into()),
        Err(stop) => {
            session.discard_work();
            outcome = stop;
        }
    }
    if !matches!(outcome, Outcome::Dump(_))
        && let Err(why) = kernel.await_database_commit()
    {
        outcome = Outcome::Dump(Box::new(why.into()));
    }
    if matches!(outcome, Outcome::Dump(_)) {
        session.discard_work();
    } else if let Err(error) = kernel.commit_database() {
        session.rollback(Cause::CommitFailed);
        outcome = match error {
            crate::database::DatabaseError::InDoubt(_) => error.into(),
            _ => Outcome::SystemFailure(format!("the program's writes were rolled back: {error}")),
        };
    }
    if job.is_some() {
        let delay = kernel.system.injected_delay(&kernel.instance, true).map(|(_, sentence)| sentence);
        session.uncommitted().into_iter().chain(delay).for_each(|warning| host.warn(warning));
    }
    if job.is_some() && value != "null" {
        host.print(&format!("Result: {value}"));
    }
    let (output, warnings) = host.finish();
    let detail = Detail::Returned { value, output };
    (session, StepResult { detail, warnings, session_ended: host.logged_off.get(), ..outcome.into() })
}

/// Runs an update module, within the database transaction of its request.
pub(super) fn run_module(kernel: &Rc<Kernel>, caller: &Caller, call: &Call) -> Outcome {
    let host = Host::new(kernel, caller, None, None);
    let outcome = host.start(call).err().unwrap_or(Outcome::Ok);
    for line in host.finish().0 {
        tracing::info!("{}: {}", call.program, crate::source::printable(&line));
    }
    outcome
}
