//! `start_task` and `receive`.

use std::rc::Rc;
use std::time::Duration;

use rhai::{Dynamic, Engine, Map};

use super::answer::Answer;
use super::data;
use super::host::{Host, Ran};
use super::library::Library;
use crate::lock::InstanceId;
use crate::system::protocol::dialog::Outcome;
use crate::system::protocol::parallel::ParallelResult;
use crate::system::protocol::program::Purpose;
use crate::system::source::did_you_mean;

const DEFAULT_TIMEOUT_S: f64 = 3600.0;

pub fn register(engine: &mut Engine, host: &Rc<Host>, library: &Rc<Library>) {
    let (starter, library) = (host.clone(), library.clone());
    let start = move |name: &str, parameters: Map, options: Map| start(&starter, &library, name, parameters, options);
    let [with_parameters, bare] = [start.clone(), start.clone()];
    engine.register_fn("start_task", start);
    engine.register_fn("start_task", move |name: &str, parameters: Map| with_parameters(name, parameters, Map::new()));
    engine.register_fn("start_task", move |name: &str| bare(name, Map::new(), Map::new()));
    let [usual, whole, fraction] = [host.clone(), host.clone(), host.clone()];
    engine.register_fn("receive", move |task: Answer| receive(&usual, task, DEFAULT_TIMEOUT_S));
    engine.register_fn("receive", move |task: Answer, seconds: i64| receive(&whole, task, seconds as f64));
    engine.register_fn("receive", move |task: Answer, seconds: f64| receive(&fraction, task, seconds));
}

fn start(host: &Host, library: &Library, name: &str, parameters: Map, options: Map) -> Ran<Answer> {
    host.permit("start_task", Purpose::Program)?;
    let call = data::call_of(name, parameters).map_err(|cause| host.fail(cause))?;
    library.require(&call.program, &[]).map_err(|cause| host.fail(cause))?;
    let on = named_instance(host, options).map_err(|cause| host.fail(cause))?;
    host.commit_writes()?;
    let started = host.with_session(|session| session.start_task(call, on))?.map_err(|cause| host.fail(cause))?;
    let instance = started.instance.map(|id| host.kernel.landscape().name_of(id).to_string());
    let in_doubt = matches!(started.outcome, Outcome::SystemFailure(_));
    Ok(Answer { task: started.number.zip(instance), in_doubt, ..Answer::new(started.outcome) })
}

fn named_instance(host: &Host, options: Map) -> Result<Option<InstanceId>, String> {
    let mut on = None;
    for (name, value) in options {
        if name != "on" {
            return Err(format!("`{name:.100}` is not an option here; {}", did_you_mean(&name, ["on"])));
        }
        on = Some(host.kernel.landscape().find_application(&value.to_string()).map_err(|bad| bad.0)?.id);
    }
    Ok(on)
}

/// Gives the task's value, or else an answer.
fn receive(host: &Host, task: Answer, seconds: f64) -> Ran<Dynamic> {
    host.permit("receive", Purpose::Program)?;
    let timeout =
        Duration::try_from_secs_f64(seconds).map_err(|_| host.fail(format!("cannot wait for {seconds:?} seconds")))?;
    let number = match (&task.task, &task.outcome) {
        (Some((number, _)), _) => *number,
        (None, Outcome::ResourceFailure(_)) => return Ok(Dynamic::from(task)),
        (None, _) => return Err(host.fail("receive takes what start_task has given")),
    };
    host.commit_writes()?;
    let received = host.with_session(|session| session.receive(number, timeout))?;
    let (program, ParallelResult { outcome, fates, value, output, warnings }) =
        received.map_err(|cause| host.fail(cause))?;
    output.iter().for_each(|line| host.output.print(line));
    warnings.iter().for_each(|warning| host.output.warn(format!("in the task {program}: {warning}")));
    let outcome = match (outcome, value) {
        (Outcome::Ok, Some(json)) => return Ok(serde_json::from_str(&json).unwrap_or_default()),
        // It was the task's transaction that has ended like this, and not the caller's.
        (
            failure @ (Outcome::Dump(_) | Outcome::Error(_) | Outcome::TransactionReset | Outcome::SystemFailure(_)),
            _,
        ) => Outcome::SystemFailure(format!("the task {program}: {}", failure.message().unwrap_or_default())),
        (outcome, _) => outcome,
    };
    let in_doubt = fates.in_doubt || (fates.commits > 0 && matches!(outcome, Outcome::SystemFailure(_)));
    Ok(Dynamic::from(Answer { rolled_back: fates.rolled_back.is_some(), in_doubt, ..Answer::new(outcome) }))
}
