//! A session's verbs as a program's functions. Each becomes the step that a script's line would.

use std::rc::Rc;

use rhai::{Dynamic, Engine, Map, NativeCallContext as At};

use super::answer::Answer;
use super::data::{self, text_of};
use super::host::{Host, Ran, Stop};
use crate::lock::Key;
use crate::server::transaction::Failure;
use crate::server::work_process::session::Session;
use crate::server::work_process::verbs;
use crate::system::protocol::dialog::{Commitment, Detail, Direction, Outcome, Step, StepResult};
use crate::system::protocol::update::Module;
use crate::system::source::did_you_mean;
use crate::system::verbs::{Form, Options, Usage, VERBS, VerbOption};

/// The options that a program can pass in a map, if the verb has them.
const MAP_OPTIONS: [VerbOption; 5] =
    [VerbOption::Wait, VerbOption::Scope, VerbOption::Collect, VerbOption::Mode, VerbOption::Literal];

pub fn register(engine: &mut Engine, host: &Rc<Host>) {
    for usage in VERBS {
        register_verb(engine, host.clone(), usage);
    }
}

/// A function that ends in a map can also be called without it.
fn register_verb(engine: &mut Engine, host: Rc<Host>, usage: &'static Usage) {
    let name = usage.name.replace('-', "_");
    match usage.form {
        Form::Bare(step) => {
            for (name, options) in names_with_options(name, usage) {
                let host = host.clone();
                engine.register_fn(name, move |at: At| perform(host.called_at(&at), Ok(step(&options))));
            }
        }
        Form::BareWithMap(step) => {
            let call = move |at: At, options: Map| {
                perform(host.called_at(&at), options_of(usage, options).map(|options| step(&options)))
            };
            engine.register_fn(&name, call.clone());
            engine.register_fn(&name, move |at: At| call(at, Map::new()));
        }
        Form::Lock(direction) => {
            let call = move |at: At, mode: &str, name: &str, argument: Dynamic, options: Map| {
                let step = |options| lock_step(direction, mode, name, argument, options);
                perform(host.called_at(&at), options_of(usage, options).and_then(step))
            };
            engine.register_fn(&name, call.clone());
            engine.register_fn(&name, move |at: At, mode: &str, name: &str, key: Dynamic| {
                call(at, mode, name, key, Map::new())
            });
        }
        Form::Object(direction) => {
            let call = move |at: At, object: &str, fields: Map, options: Map| {
                let step = |options| object_step(&host, direction, object, fields, options);
                perform(host.called_at(&at), options_of(usage, options).and_then(step))
            };
            engine.register_fn(&name, call.clone());
            engine.register_fn(&name, move |at: At, object: &str, fields: Map| call(at, object, fields, Map::new()));
        }
        Form::Module => {
            for (name, options) in names_with_options(name, usage) {
                let (host, v2) = (host.clone(), options.has(VerbOption::V2));
                let call = move |module: &str, parameters: Map| {
                    perform(&host, data::call_of(module, parameters).map(|call| Step::Update(Module::new(call, v2))))
                };
                engine.register_fn(&name, call.clone());
                engine.register_fn(&name, move |module: &str| call(module, Map::new()));
            }
        }
        // Programs have a `call_program` and a `get` of their own, which are no steps.
        Form::Program | Form::Key(_) | Form::Switch(_) | Form::Number(_) | Form::Control(_) => {}
    }
}

/// `commit` without options, and `commit_wait` with `wait`.
fn names_with_options(name: String, usage: &Usage) -> Vec<(String, Options)> {
    let mut functions = vec![(name.clone(), Options::default())];
    for &option in usage.options {
        let mut options = Options::default();
        options.add(option, "");
        functions.push((format!("{name}_{}", option.name()), options));
    }
    functions
}

fn perform(host: &Host, step: Result<Step, String>) -> Ran<Answer> {
    let step = step.map_err(|cause| host.fail(cause))?;
    let least = step.least_purpose();
    if host.purpose < least {
        host.permit(&step.program().replace('-', "_"), least)?;
    }
    if step == Step::SetUpdateLocal {
        // As in ABAP, one that comes too late changes nothing, and the program goes on.
        let outcome = host.with_session(|session| verbs::perform(session, step).outcome)?;
        return Ok(Answer { subrc: (outcome != Outcome::Ok).into(), ..Answer::new(outcome) });
    }
    answer_of(host, |session| verbs::perform(session, step))
}

/// Gives the program the answer of a verb, or ends the programs if they must not go on.
pub fn answer_of(host: &Host, verb: impl FnOnce(&mut Session) -> StepResult) -> Ran<Answer> {
    let (result, failure, must_end) = host.with_session(|session| {
        let depth = session.context.depth();
        let result = verb(session);
        session.mark_commits_done();
        let failure = session.last_failure.take();
        // A failure in a submitted program has ended its callers' transactions too.
        let must_end = session.fates.in_doubt || (failure.is_some() && depth > 0);
        (result, failure, must_end)
    })?;
    result.output.iter().for_each(|line| host.output.print(line));
    result.warnings.into_iter().for_each(|warning| host.output.warn(warning));
    failure.iter().for_each(|failure| host.output.note_failure(failure));
    host.logged_off.set(result.session_ended);
    host.output.write_job_log();
    let (rolled_back, is_interrupted) = (failure.is_some(), host.kernel.clock.interruption().is_some());
    let stop = match result.outcome {
        Outcome::Error(cause) => Stop::Error(cause),
        // All locks are gone, and the rest of the program would work without them.
        outcome @ (Outcome::TransactionReset | Outcome::Dump(_)) => Stop::Ended(outcome),
        outcome if must_end || result.session_ended || (rolled_back && is_interrupted) => Stop::Ended(outcome),
        Outcome::SystemFailure(cause) if is_interrupted => match result.detail {
            Detail::Committed(Commitment::Awaited(id)) => host.stop_waiting_for(id, cause),
            _ => Stop::Abort(Failure::Interrupted(cause)),
        },
        outcome => return host.reserve(0).map(|()| Answer { rolled_back, ..Answer::new(outcome) }),
    };
    Err(host.halt(stop))
}

fn options_of(usage: &Usage, given: Map) -> Result<Options, String> {
    let known = || MAP_OPTIONS.into_iter().filter(|option| usage.options.contains(option));
    let mut options = Options::default();
    for (name, value) in given {
        let Some(option) = known().find(|option| option.name() == name.as_str()) else {
            let hint = did_you_mean(&name, known().map(VerbOption::name));
            return Err(format!("`{name}` is not an option here; {hint}"));
        };
        if option.word().ends_with('=') {
            match value.as_array_ref() {
                Ok(fields) if option == VerbOption::Literal => {
                    fields.iter().for_each(|field| options.add(option, &field.to_string()));
                }
                _ => options.add(option, &value.to_string()),
            }
        } else if value.as_bool().map_err(|_| format!("the option `{name}` is true or false"))? {
            options.add(option, "");
        }
    }
    options.check().map_err(|bad| bad.message)?;
    Ok(options)
}

fn lock_step(
    direction: Direction,
    mode: &str,
    name: &str,
    argument: Dynamic,
    options: Options,
) -> Result<Step, String> {
    let key = Key::new(name, &text_of(&argument)?).map_err(|error| error.to_string())?;
    options.lock_step(direction, direction.parse_mode(mode)?, key).map_err(|bad| bad.message)
}

fn object_step(host: &Host, direction: Direction, object: &str, fields: Map, options: Options) -> Result<Step, String> {
    let mut values = Vec::new();
    for (name, value) in fields {
        let hint =
            if value.is_bool() { "; options such as `wait` stand in a map of their own, at the end" } else { "" };
        values.push((name.to_string(), text_of(&value).map_err(|cause| format!("{name}: {cause}{hint}"))?));
    }
    let call = options.object_call(direction, object, values).map_err(|bad| bad.message)?;
    let catalog = host.catalog()?;
    let locks = catalog.resolve(&call, host.caller.holder.client())?;
    if direction == Direction::Enqueue {
        catalog.warnings(&call).into_iter().for_each(|warning| host.output.warn(warning));
    }
    Ok(Step::Lock(options.action(direction), locks))
}
