//! Runs an ABAP program in this work process's Node, and serves its calls with the functions of a Rhai program.

use std::cell::{Cell as Counter, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use rhai::{AST, Dynamic, Engine, FnPtr, Map};
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::Answer;
use super::data;
use super::host::{Host, Ran, Stop};
use super::library::{Library, Source};
use super::slips::describe;
use crate::server::abap::{Bundle, Fault, Installation, Node, Spot, fault_of, translate};
use crate::server::transaction::{Failure, Routine, Trigger};
use crate::system::abapgit::ObjectId;
use crate::system::protocol::dialog::Outcome;
use crate::system::protocol::program::{Cell, Dump, Purpose};
use crate::system::protocol::record::TimePart;
use crate::system::source::brief;

/// For all programs that one work process runs or has rolled out.
const HEAP_MB: u32 = 256;
const MAX_MESSAGE_BYTES: usize = 8 << 20;
const MAX_KEPT_BUNDLES: usize = 50;

thread_local! {
    /// Started at the first ABAP program, and anew after its death.
    static NODE: RefCell<Option<Rc<RefCell<Node>>>> = const { RefCell::new(None) };
    /// By their programs' files. They are translated, and their tables are defined.
    static BUNDLES: RefCell<BTreeMap<String, Rc<Bundle>>> = const { RefCell::new(BTreeMap::new()) };
    static RUNS: Counter<u32> = const { Counter::new(0) };
}

/// What a program says whenever it stands still.
#[derive(Deserialize)]
struct Message {
    request: Request,
    output: Vec<String>,
    warnings: Vec<String>,
    /// Where it is, from the inside out. A call has it only if the program is stepped.
    stack: Vec<Spot>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Request {
    /// One of the functions that a Rhai program has.
    Call {
        function: String,
        arguments: Vec<Dynamic>,
    },
    /// Unlike Rhai's `select`, it keeps the order of the columns.
    Select {
        sql: String,
        values: Vec<Dynamic>,
    },
    Routine {
        on_commit: bool,
        form: String,
    },
    /// A long loop asks whether it may go on.
    Poll,
    /// The program has ended. Its result is the last answer that it was given, or else its value.
    End {
        with_last_answer: bool,
        value: Dynamic,
    },
    Dump {
        message: String,
    },
}

/// Why a program has ended early, and where. If its host has a stop, that is the true cause.
pub struct Failed {
    pub message: String,
    pub stack: Vec<Spot>,
}

impl From<String> for Failed {
    fn from(message: String) -> Self {
        Self { message, stack: Vec::new() }
    }
}

impl From<anyhow::Error> for Failed {
    fn from(error: anyhow::Error) -> Self {
        format!("{error:#}").into()
    }
}

/// The syntax errors of a program. With `and_named`, also those of the ABAP objects that it names.
pub fn faults(library: &Library, source: &Source, and_named: bool) -> Vec<Dump> {
    let Some(object) = &source.object else { return source.check().err().into_iter().collect() };
    let placed = |Fault { message, spot }: Fault| match library.abap_file(&spot.file) {
        Ok(file) => file.dump(&message, file.position(spot.line)),
        Err(_) => message.into(),
    };
    let found = translated(library, object).and_then(|bundle| {
        let others = bundle.objects.values().map(|it| it.key.as_str()).filter(|key| and_named && *key != bundle.key());
        let installation = Installation::required()?;
        [bundle.key()].into_iter().chain(others).filter_map(|key| fault_of(&installation, key).transpose()).collect()
    });
    found.map_or_else(
        |error| vec![format!("{}: {error:#}", source.file).into()],
        |faults: Vec<Fault>| faults.into_iter().map(placed).collect(),
    )
}

fn translated(library: &Library, object: &ObjectId) -> anyhow::Result<Bundle> {
    let installation = Installation::required()?;
    let bundle = Bundle::new(library.repository().map_err(anyhow::Error::msg)?, object).map_err(anyhow::Error::msg)?;
    translate(&installation, &bundle).map(|()| bundle)
}

pub struct Program<'a> {
    pub host: &'a Host,
    pub library: &'a Library,
    /// Has the functions that the program calls.
    pub engine: &'a Engine,
    pub name: &'a str,
}

impl Program<'_> {
    pub fn run(&self, source: &Source, object: &ObjectId, parameters: Map, sy: Map) -> Result<Dynamic, Failed> {
        let loading = self.host.kernel.meter.section(TimePart::Load, || format!("translate {}", brief(self.name)));
        let bundle = self.bundle(source, object)?;
        let node = running_node()?;
        drop(loading);
        // A routine names its run, and must not find another process's.
        let run = format!("{}.{}", std::process::id(), RUNS.replace(RUNS.get().wrapping_add(1)));
        let tables = bundle
            .tables
            .iter()
            .map(|(name, table)| (name.clone(), table.as_ref().map_or_else(|it| json!(it), |it| json!(it))));
        let start = json!({
            "name": self.name,
            "entry": bundle.key(),
            "units": bundle.objects.values().map(|object| &object.key).collect::<Vec<_>>(),
            "tables": Value::from_iter(tables),
            "parameters": Dynamic::from(parameters),
            "sy": Dynamic::from(sy),
            "isModule": self.host.purpose == Purpose::Module,
            "isStepped": self.host.kernel.stepper.is_stepping(),
            "isPostgres": self.host.kernel.connection.has_row_locks(),
        });
        self.serve(&node, &run, json!({ "run": run, "start": start }))
    }

    /// Runs a form within the run that has registered it, so that it sees that run's data.
    pub fn run_routine(&self, routine: &str) -> Result<Dynamic, Failed> {
        let (form, run) = routine.split_once(' ').unwrap_or_default();
        self.serve(&*running_node()?, run, json!({ "run": run, "routine": form }))
    }

    fn bundle(&self, source: &Source, object: &ObjectId) -> Result<Rc<Bundle>, Failed> {
        let (repository, kernel) = (self.library.repository()?, &self.host.kernel);
        let kept = BUNDLES.with_borrow(|bundles| bundles.get(&source.file).cloned());
        let translations = Installation::of_user()?.translations();
        let is_translated = |bundle: &Bundle| translations.join(format!("{}.json", bundle.key())).exists();
        // A job has had no logon, which would have created its tables again after a `DROP TABLE`.
        if let Some(kept) =
            kept.filter(|kept| !self.host.is_in_job && kept.is_current(repository) && is_translated(kept))
        {
            return Ok(kept);
        }
        let bundle = Rc::new(translated(self.library, object)?);
        for table in bundle.tables.values().flatten() {
            match kernel.database().and_then(|database| database.define(table)).map_err(Failure::from) {
                Ok(()) => {}
                Err(Failure::Rejected(cause)) => return Err(cause.into()),
                Err(failure) => return Err(describe(&self.host.halt(Stop::Abort(failure))).0.into()),
            }
        }
        // An open transaction may yet roll the new tables back.
        if !kernel.connection.is_writing() {
            BUNDLES.with_borrow_mut(|bundles| {
                if bundles.len() >= MAX_KEPT_BUNDLES {
                    bundles.clear();
                }
                bundles.insert(source.file.clone(), bundle.clone());
            });
        }
        Ok(bundle)
    }

    fn serve(&self, node: &RefCell<Node>, run: &str, first: Value) -> Result<Dynamic, Failed> {
        let (host, mut next, mut last_stack, mut last_answer) = (self.host, first, Vec::new(), Dynamic::UNIT);
        loop {
            let heard = node.borrow_mut().ask(&next);
            let Message { request, output, warnings, stack } = heard.map_err(|error| {
                let message = host.kernel.clock.interruption().unwrap_or_else(|| format!("{error:#}"));
                Failed { message, stack: std::mem::take(&mut last_stack) }
            })?;
            output.iter().for_each(|line| host.output.print(line));
            warnings.into_iter().for_each(|warning| host.output.warn(warning));
            if host.kernel.stepper.is_stepping() {
                let place =
                    |spot: &Spot| self.library.abap_file(&spot.file).ok().map(|it| it.dump("", it.position(spot.line)));
                host.kernel.stepper.set_place(stack.first().and_then(place).and_then(|dump| dump.place));
            }
            let reply = match request {
                Request::End { with_last_answer, value } => {
                    return Ok(if with_last_answer { last_answer } else { value });
                }
                Request::Dump { message } => return Err(Failed { message, stack }),
                Request::Poll => host.reserve(0).map(|()| Value::Null),
                Request::Select { sql, values } => self.select(&sql, &values),
                Request::Routine { on_commit, form } => self.register(on_commit, format!("{form} {run}")),
                Request::Call { function, arguments } => self.call(&function, arguments, &mut last_answer),
            };
            last_stack = stack;
            next = match reply {
                Ok(reply) => json!({ "run": run, "reply": reply }),
                Err(error) => {
                    let stopped = node.borrow_mut().ask::<Message>(&json!({ "run": run, "stop": true }));
                    stopped.iter().flat_map(|message| &message.output).for_each(|line| host.output.print(line));
                    let stack = stopped.map_or(last_stack, |message| message.stack);
                    return Err(Failed { message: describe(&error).0, stack });
                }
            };
        }
    }

    fn select(&self, sql: &str, values: &[Dynamic]) -> Ran<Value> {
        let values: Result<Vec<Cell>, _> = values.iter().map(data::cell_of).collect();
        let selection = data::selection(self.host, sql, &values.map_err(|cause| self.host.fail(cause))?)?;
        Ok(json!({ "columns": selection.columns, "rows": Value::from_iter(selection.rows) }))
    }

    fn register(&self, on_commit: bool, function: String) -> Ran<Value> {
        let (trigger, statement) =
            if on_commit { (Trigger::Commit, "PERFORM ON COMMIT") } else { (Trigger::Rollback, "PERFORM ON ROLLBACK") };
        self.host.permit(statement, Purpose::Program)?;
        let routine = Routine { trigger, program: self.name.into(), function: Some(function) };
        let registered = self.host.with_session(|session| session.context.transaction.register_routine(routine))?;
        registered.map(|()| Value::Null).map_err(|cause| self.host.fail(cause))
    }

    fn call(&self, function: &str, arguments: Vec<Dynamic>, last_answer: &mut Dynamic) -> Ran<Value> {
        let returned: Dynamic = FnPtr::new(function)?.call(self.engine, &AST::empty(), arguments)?;
        let Some(answer) = returned.clone().try_cast::<Answer>() else {
            return serde_json::to_value(&returned).map_err(|error| self.host.fail(error.to_string()));
        };
        // ABAP has no way to tell a program that its commit has failed, so it must not go on.
        if answer.rolled_back {
            return Err(self.host.halt(Stop::Ended(answer.outcome)));
        }
        *last_answer = returned;
        let holder = match &answer.outcome {
            Outcome::ForeignLock(refusal) => refusal.held.as_ref().map(|held| held.holder.user()),
            _ => None,
        };
        let (result, message) = (answer.outcome.name(), answer.outcome.message());
        Ok(json!({ "result": result, "message": message, "subrc": answer.subrc, "holder": holder }))
    }
}

fn running_node() -> anyhow::Result<Rc<RefCell<Node>>> {
    if let Some(node) = NODE.with_borrow(Clone::clone).filter(|node| node.borrow_mut().is_alive()) {
        return Ok(node);
    }
    let node =
        Rc::new(RefCell::new(Node::start(&Installation::required()?, "interpreter.js", HEAP_MB, MAX_MESSAGE_BYTES)?));
    NODE.set(Some(node.clone()));
    Ok(node)
}

/// Converts whatever a line from Node holds, as [`Program::serve`] does.
#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz_message(line: &[u8]) -> bool {
    let Ok(Message { request, stack, .. }) = serde_json::from_slice(line) else { return false };
    let source = Source { file: "z.prog.abap".into(), text: "REPORT z.\r\n\n\tWRITE 'ä'.".into(), object: None };
    stack.iter().for_each(|spot| drop(source.dump(&spot.file, source.position(spot.line))));
    let values = match request {
        Request::Call { arguments: values, .. } | Request::Select { values, .. } => values,
        Request::End { value, .. } => vec![value],
        Request::Routine { .. } | Request::Poll | Request::Dump { .. } => Vec::new(),
    };
    for value in values {
        serde_json::to_value(&value).expect("what came as JSON can be passed on as JSON");
        drop(data::cell_of(&value));
    }
    true
}
