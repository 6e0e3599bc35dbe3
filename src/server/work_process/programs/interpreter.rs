//! Runs a program and those that it calls, and turns an error into a dump at its place.

use std::cell::Cell;
use std::rc::Rc;

use rhai::{AST, CallFnOptions, Dynamic, Engine, EvalAltResult, Map, Module, Position, Scope};

use super::host::{Host, Ran, Stop};
use super::library::{Library, Source};
use super::parameters::register_parameters;
use super::slips::describe;
use super::{abap, backtrace, parallel, sandbox, verbs};
use crate::server::transaction::{Routine, Trigger};
use crate::system::abapgit::ObjectId;
use crate::system::protocol::dialog::Outcome;
use crate::system::protocol::program::{Call, Dump, Purpose};
use crate::system::protocol::record::TimePart;
use crate::system::source::brief;

const MAX_NESTED_PROGRAMS: usize = 10;

/// How a program is entered.
#[derive(Clone, Copy, PartialEq)]
enum Entry<'a> {
    /// Nobody can catch its errors.
    Alone,
    /// Its caller can.
    Called,
    /// Only this function of it runs.
    Function(&'a str),
}

pub struct Interpreter {
    host: Rc<Host>,
    library: Rc<Library>,
    /// How many programs are running, each called by the one before.
    depth: Cell<usize>,
    /// The last error that left a nested program.
    thrown: Cell<Option<Dump>>,
    /// The message of the error whose backtrace the host has.
    traced_error: Cell<Option<String>>,
}

impl Interpreter {
    /// Gives the program's value, or why it was stopped.
    pub fn run(host: &Rc<Host>, call: &Call) -> Result<Dynamic, Stop> {
        Self::enter(host, call, Entry::Alone)
    }

    pub fn run_routine(host: &Rc<Host>, Routine { program, function, .. }: &Routine) -> Result<(), Stop> {
        // An ABAP form is followed by the name of its run.
        let name = function.as_ref().and_then(|function| function.split(' ').next()).unwrap_or(program);
        let _routine = host.kernel.meter.group(|| format!("routine {}", brief(name)));
        Self::enter(host, &Call::new(program, []), function.as_deref().map_or(Entry::Alone, Entry::Function)).map(drop)
    }

    fn enter(host: &Rc<Host>, call: &Call, entry: Entry) -> Result<Dynamic, Stop> {
        let (library, source) = {
            let _loading = host.kernel.meter.section(TimePart::Load, || format!("read {}", brief(&call.program)));
            let library = Library::new(&host.kernel.system, host.caller.folder.as_deref());
            let source = Rc::new(library.source(&call.program).map_err(Stop::Error)?);
            (library, source)
        };
        let parameters = call.decode::<Dynamic>().try_cast().unwrap_or_default();
        let interpreter = Rc::new(Self {
            host: host.clone(),
            library: Rc::new(library),
            depth: Cell::new(0),
            thrown: Cell::new(None),
            traced_error: Cell::new(None),
        });
        let ran = interpreter.evaluate(&source, &call.program, parameters, entry);
        ran.map_err(|_| host.take_stop().unwrap_or(Stop::Ended(Outcome::Ok)))
    }

    fn call_program(self: &Rc<Self>, name: &str, parameters: Map) -> Ran<Dynamic> {
        let _program = self.host.kernel.meter.group(|| format!("program {}", brief(&name.to_lowercase())));
        self.run_nested(name, parameters, Entry::Called)
    }

    /// If the submitted program fails, its callers end with it, so only a success has to return to their SAP LUW.
    fn submit(self: &Rc<Self>, name: &str, parameters: Map) -> Ran<Dynamic> {
        let host = &self.host;
        host.permit("submit", Purpose::Program)?;
        let _program = host.kernel.meter.group(|| format!("submit {}", brief(&name.to_lowercase())));
        host.with_session(|session| session.begin_submit())?.map_err(|cause| host.fail(cause))?;
        let value = self.run_nested(name, parameters, Entry::Alone)?;
        verbs::answer_of(host, |session| session.end_submit())?;
        Ok(value)
    }

    /// `functions` are those of `program` that take no parameters. One of them wins over a program of its name.
    fn register_routine(&self, trigger: Trigger, name: &str, program: &str, functions: &[String]) -> Ran<()> {
        let host = &self.host;
        host.permit(if trigger == Trigger::Commit { "on_commit" } else { "on_rollback" }, Purpose::Program)?;
        let named = |is_same: fn(&str, &str) -> bool| functions.iter().find(|function| is_same(function, name));
        let routine = if let Some(function) = named(str::eq).or_else(|| named(str::eq_ignore_ascii_case)) {
            Routine { trigger, program: program.into(), function: Some(function.clone()) }
        } else {
            let functions: Vec<&str> = functions.iter().map(String::as_str).collect();
            let unknown =
                |cause| host.fail(format!("a routine is a function without parameters, or a program, but {cause}"));
            self.library.require(&name.to_lowercase(), &functions).map_err(unknown)?;
            Routine { trigger, program: name.to_lowercase(), function: None }
        };
        host.with_session(|session| session.context.transaction.register_routine(routine))?
            .map_err(|cause| host.fail(cause))
    }

    fn run_nested(self: &Rc<Self>, name: &str, parameters: Map, entry: Entry) -> Ran<Dynamic> {
        if self.depth.get() == MAX_NESTED_PROGRAMS {
            let cause = format!("programs call each other deeper than the limit of {MAX_NESTED_PROGRAMS}");
            return Err(self.host.fail(cause));
        }
        let name = name.to_lowercase();
        let loading = self.host.kernel.meter.section(TimePart::Load, || format!("read {}", brief(&name)));
        let source = Rc::new(self.library.source(&name).map_err(|cause| self.host.fail(cause))?);
        drop(loading);
        let parameters = parameters.into_iter().map(|(name, value)| (name.to_lowercase().into(), value));
        self.evaluate(&source, &name, parameters.collect(), entry)
    }

    /// Each program gets an engine of its own, since `sy` and its parameters are global in it.
    fn engine(self: &Rc<Self>) -> Engine {
        let mut engine = sandbox::engine(&self.host);
        type Caller = fn(&Rc<Interpreter>, &str, Map) -> Ran<Dynamic>;
        for (function, call) in [("call_program", Self::call_program as Caller), ("submit", Self::submit)] {
            let [with, without] = [self.clone(), self.clone()];
            engine.register_fn(function, move |name: &str, parameters: Map| call(&with, name, parameters));
            engine.register_fn(function, move |name: &str| call(&without, name, Map::new()));
        }
        parallel::register(&mut engine, &self.host, &self.library);
        engine
    }

    fn offer_routines(self: &Rc<Self>, engine: &mut Engine, program: &str, ast: &AST) {
        let functions = ast.iter_functions().filter(|function| function.params.is_empty());
        let functions: Rc<[String]> = functions.map(|function| function.name.into()).collect();
        for (function, trigger) in [("on_commit", Trigger::Commit), ("on_rollback", Trigger::Rollback)] {
            let (interpreter, program, functions) = (self.clone(), program.to_string(), functions.clone());
            engine.register_fn(function, move |name: &str| {
                interpreter.register_routine(trigger, name, &program, &functions)
            });
        }
    }

    fn compile(self: &Rc<Self>, source: &Source, name: &str, parameters: Map) -> Ran<(Engine, AST)> {
        let _loading = self.host.kernel.meter.section(TimePart::Load, || format!("compile {}", brief(name)));
        let mut engine = self.engine();
        let ast = source.compile(&engine).map_err(|dump| {
            let position = dump.place.as_ref().and_then(|place| u16::try_from(place.line).ok());
            let mut error = self.host.halt(dump.into());
            error.set_position(position.map_or(Position::NONE, |line| Position::new(line, 1)));
            self.trace_back(source, name, &error);
            error.clear_position();
            error
        })?;
        if source.has_catch() {
            self.host.may_catch.set(true);
        }
        for slip in source.slips(name, parameters.keys().map(|name| name.as_str())) {
            self.host.output.warn(slip);
        }
        let mut globals = Module::new();
        globals.set_var("sy", system_fields(&self.host, name)).set_var("params", parameters.clone());
        engine.register_global_module(globals.into());
        register_parameters(&mut engine, parameters.into());
        self.offer_routines(&mut engine, name, &ast);
        Ok((engine, ast))
    }

    /// An error that comes out of a nested program goes on with that one's backtrace. Another begins a new one.
    fn trace_back(&self, source: &Source, name: &str, error: &EvalAltResult) {
        let message = if self.host.is_stopped() { None } else { Some(describe(error).0) };
        if self.traced_error.replace(message.clone()) != message {
            self.host.backtrace.take();
        }
        backtrace::extend(&mut self.host.backtrace.borrow_mut(), name, source, error);
    }

    fn evaluate(self: &Rc<Self>, source: &Rc<Source>, name: &str, parameters: Map, entry: Entry) -> Ran<Dynamic> {
        if let Some(object) = &source.object {
            return self.evaluate_abap((source, object), name, parameters, entry);
        }
        let (engine, ast) = self.compile(source, name, parameters)?;
        self.depth.update(|depth| depth + 1);
        let callers_source = self.host.source.replace(Some(source.clone()));
        let ran = match entry {
            Entry::Alone | Entry::Called => engine.eval_ast::<Dynamic>(&ast),
            Entry::Function(function) => {
                engine.call_fn_with_options(CallFnOptions::new().eval_ast(false), &mut Scope::new(), &ast, function, ())
            }
        };
        self.host.source.replace(callers_source);
        self.host.kernel.stepper.set_place(None);
        self.depth.update(|depth| depth - 1);
        if let Err(error) = &ran {
            self.trace_back(source, name, error);
        }
        let is_stopped = self.host.is_stopped();
        match ran {
            Ok(value) if !is_stopped => Ok(value),
            Ok(_) => Err(self.halt_at(source, String::new(), Position::NONE)),
            Err(error) if entry == Entry::Called && !is_stopped && error.is_catchable() => {
                Err(self.throw_to_caller(source, *error).into())
            }
            Err(error) => {
                let (message, position) = describe(&error);
                Err(self.halt_at(source, message, position))
            }
        }
    }

    /// Nobody can catch an ABAP program's error.
    fn evaluate_abap(
        self: &Rc<Self>,
        (source, object): (&Source, &ObjectId),
        name: &str,
        parameters: Map,
        entry: Entry,
    ) -> Ran<Dynamic> {
        let (host, engine) = (&self.host, self.engine());
        let program = abap::Program { host, library: &self.library, engine: &engine, name };
        self.depth.update(|depth| depth + 1);
        let ran = match entry {
            Entry::Function(routine) => program.run_routine(routine),
            Entry::Alone | Entry::Called => program.run(source, object, parameters, system_fields(host, name)),
        };
        host.kernel.stepper.set_place(None);
        self.depth.update(|depth| depth - 1);
        ran.map_err(|abap::Failed { message, stack }| {
            let files = stack.iter().filter_map(|spot| Some((self.library.abap_file(&spot.file).ok()?, spot)));
            let files: Vec<_> = files.collect();
            for (file, spot) in &files {
                backtrace::add_frame(
                    &mut host.backtrace.borrow_mut(),
                    name,
                    file,
                    spot.procedure.as_deref(),
                    Some(spot.line),
                );
            }
            match files.first() {
                Some((file, spot)) => self.halt_at(file, message, file.position(spot.line)),
                None => self.halt_at(source, message, Position::NONE),
            }
        })
    }

    /// The calling program may catch a nested program's error. If none does, the dump names the nested place.
    fn throw_to_caller(&self, source: &Source, error: EvalAltResult) -> EvalAltResult {
        let thrown = match error.unwrap_inner() {
            EvalAltResult::ErrorRuntime(thrown, _) => Some(thrown.clone()),
            _ => None,
        };
        let (message, position) = describe(&error);
        self.thrown.set(Some(self.dump_of(source, &message, position)));
        EvalAltResult::ErrorRuntime(thrown.unwrap_or_else(|| message.into()), Position::NONE)
    }

    /// Ends the programs, and gives their dump this place unless it has one.
    fn halt_at(&self, source: &Source, message: String, position: Position) -> Box<EvalAltResult> {
        // The callers see no message from here on, and must go on with this backtrace.
        self.traced_error.take();
        let stop = match self.host.take_stop() {
            None => self.dump_of(source, &message, position).into(),
            Some(Stop::Error(cause)) => source.dump(&cause, position).into(),
            // The database has rejected the commit that this line asked for.
            Some(Stop::Ended(Outcome::Dump(dump))) if dump.place.is_none() => {
                Stop::Ended(Outcome::Dump(Box::new(source.dump(&dump.message, position))))
            }
            Some(stop) => stop,
        };
        self.host.halt(stop)
    }

    /// An error that has come out of a nested program keeps its place there.
    fn dump_of(&self, source: &Source, message: &str, position: Position) -> Dump {
        self.thrown.take().filter(|inner| inner.message == message).unwrap_or_else(|| source.dump(message, position))
    }
}

fn system_fields(host: &Host, program: &str) -> Map {
    let (holder, instance, now) = (&host.caller.holder, &host.kernel.instance, jiff::ZonedDateTime::now());
    let fields: [(&str, Dynamic); 11] = [
        ("uname", holder.user().into()),
        ("mandt", format!("{:03}", holder.client()).into()),
        ("tcode", holder.tcode().into()),
        ("sysid", host.kernel.system.landscape.sid.as_str().into()),
        ("host", instance.host.name.as_str().into()),
        ("instance", instance.name.as_str().into()),
        ("user_number", i64::from(host.caller.load_user.number).into()),
        ("repid", program.into()),
        ("batch", host.is_in_job.into()),
        ("datum", now.strftime("%Y%m%d").to_string().into()),
        ("uzeit", now.strftime("%H%M%S").to_string().into()),
    ];
    fields.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
