//! A program's data: its parameters, the transaction's memory, and the database.

use std::rc::Rc;

use rhai::{Array, Dynamic, Engine, Map, NativeCallContext as At};

use super::answer::Answer;
use super::host::{Host, Ran, Stop};
use crate::server::database::{self, Database, Statement};
use crate::server::transaction::Failure;
use crate::system::protocol::program::{Call, Cell, Purpose, Selection};

/// A transaction's memory must fit into the session's context.
const MAX_MEMORY_BYTES: usize = 64 << 10;
const MAX_PARAMETERS_BYTES: usize = 1 << 20;
/// A reader of JSON refuses values that are nested much deeper.
const MAX_NESTING: usize = 50;

pub fn register(engine: &mut Engine, host: &Rc<Host>) {
    type Function = fn(&Host, &str, &[Cell]) -> Ran<Dynamic>;
    let statements: [(&str, Function); 3] = [
        ("select", |host, sql, values| select(host, sql, values).map(Dynamic::from)),
        ("select_single", |host, sql, values| Ok(select(host, sql, values)?.into_iter().next().unwrap_or_default())),
        ("execute", |host, sql, values| {
            Ok((ask(host, Use::Writes(Statement::Sql(sql), ""), |database| database.change(sql, values))? as i64)
                .into())
        }),
    ];
    for (name, statement) in statements {
        let [with, without] = [host.clone(), host.clone()];
        engine.register_fn(name, move |at: At, sql: &str, values: Array| {
            let values = values.iter().map(cell_of).collect::<Result<Vec<_>, _>>().map_err(|cause| with.fail(cause))?;
            statement(with.called_at(&at), sql, &values)
        });
        engine.register_fn(name, move |at: At, sql: &str| statement(without.called_at(&at), sql, &[]));
    }
    let [getter, putter, importer, exporter] = [host.clone(), host.clone(), host.clone(), host.clone()];
    engine.register_fn("get", move |at: At, key: &str| {
        let value = ask(getter.called_at(&at), Use::Reads(Statement::Key(key)), |database| database.get(key))?;
        getter.kernel.stepper.note_answer(|| value.clone().unwrap_or_else(|| "(no value)".into()));
        Ran::Ok(value.map_or(Dynamic::UNIT, Dynamic::from))
    });
    engine.register_fn("put", move |at: At, key: &str, value: Dynamic| {
        let value = value.to_string();
        ask(putter.called_at(&at), Use::Writes(Statement::Key(key), &value), |database| database.put(key, &value))
    });
    engine.register_fn("get_memory", move |id: &str| {
        importer.permit("get_memory", Purpose::Routine)?;
        importer.with_session(|session| {
            session
                .context
                .memory
                .get(id)
                .and_then(|json| serde_json::from_str::<Dynamic>(json).ok())
                .unwrap_or_default()
        })
    });
    engine.register_fn("set_memory", move |id: &str, value: Dynamic| -> Ran<()> {
        exporter.permit("set_memory", Purpose::Routine)?;
        if value.is::<Answer>() {
            exporter.output.warn("set_memory keeps an answer or a task only as text, such as \"ok\"".into());
        }
        let json = json_of(&value, MAX_MEMORY_BYTES).map_err(|cause| exporter.fail(format!("the value {cause}")))?;
        let bytes = exporter.with_session(|session| {
            session.context.memory.insert(id.into(), json);
            session.context.memory.iter().map(|(id, json)| id.len() + json.len()).sum::<usize>()
        })?;
        if bytes > MAX_MEMORY_BYTES {
            return Err(
                exporter.fail(format!("the transaction's memory exceeds the limit of {} KB", MAX_MEMORY_BYTES >> 10))
            );
        }
        Ok(())
    });
}

enum Use<'a> {
    Reads(Statement<'a>),
    /// With the value of a `put`.
    Writes(Statement<'a>, &'a str),
}

impl Use<'_> {
    /// For whoever steps through the program.
    fn in_words(&self) -> String {
        match self {
            Self::Reads(Statement::Sql(sql)) | Self::Writes(Statement::Sql(sql), _) => sql.to_string(),
            Self::Reads(Statement::Key(key)) => format!("get {key}"),
            Self::Writes(Statement::Key(key), value) => format!("put {key} {value}"),
        }
    }
}

/// A statement that fails may have rolled the whole transaction back, so the program cannot catch that.
fn ask<T>(host: &Host, used: Use, work: impl Fn(&Database) -> database::Result<T>) -> Ran<T> {
    let (Use::Reads(statement) | Use::Writes(statement, _)) = used;
    let writes = matches!(used, Use::Writes(..));
    host.reserve(0)?;
    host.kernel.stepper.await_database(writes, || used.in_words()).map_err(|why| host.fail(why))?;
    let begun = host.with_session(|session| if writes { session.begin_writing() } else { session.fence_reads() })?;
    let call = |()| {
        host.kernel.touch_data(statement, writes)?;
        if writes { host.kernel.write(work) } else { Ok(work(host.kernel.database()?)?) }
    };
    let value = begun.and_then(call).map_err(|failure| match failure {
        Failure::Rejected(cause) => host.fail(format!("SQL error: {cause}")),
        failure => host.halt(Stop::Abort(failure)),
    })?;
    if writes {
        host.with_session(|session| session.context.transaction.count_write())?;
    }
    Ok(value)
}

pub fn selection(host: &Host, sql: &str, values: &[Cell]) -> Ran<Selection> {
    let statement = Statement::Sql(sql);
    let selection = match database::without_locking_clause(sql) {
        Some(_) => ask(host, Use::Writes(statement, ""), |database| database.select_for_update(sql, values))?,
        None => ask(host, Use::Reads(statement), |database| database.select(sql, values, None))?,
    };
    host.kernel.stepper.note_answer(|| match &selection.rows[..] {
        [only] => {
            only.iter().map(|cell| serde_json::Value::from(cell.clone()).to_string()).collect::<Vec<_>>().join(", ")
        }
        rows => format!("{} rows", rows.len()),
    });
    Ok(selection)
}

fn select(host: &Host, sql: &str, values: &[Cell]) -> Ran<Array> {
    let selection = selection(host, sql, values)?;
    let value = |cell| match cell {
        Cell::Null => Dynamic::UNIT,
        Cell::Integer(number) => number.into(),
        Cell::Real(number) => number.into(),
        Cell::Text(text) => text.into(),
    };
    let row = |cells: Vec<Cell>| {
        host.reserve(0)?;
        Ok(Map::from_iter(selection.columns.iter().map(Into::into).zip(cells.into_iter().map(value))).into())
    };
    selection.rows.into_iter().map(row).collect()
}

pub fn cell_of(value: &Dynamic) -> Result<Cell, String> {
    match () {
        () if value.is_unit() => Ok(Cell::Null),
        () if value.is_string() || value.is_char() => Ok(Cell::Text(value.to_string())),
        () => {
            (value.as_int().or(value.as_bool().map(i64::from)).map(Cell::Integer).or(value.as_float().map(Cell::Real)))
                .map_err(|kind| format!("SQL takes text, numbers, true, false and (), not this {kind}"))
        }
    }
}

/// A part of a lock's key.
pub fn text_of(value: &Dynamic) -> Result<String, String> {
    match value.is_string() || value.is_int() || value.is_char() || value.is_unit() {
        true => Ok(value.to_string()),
        false => Err(format!("a lock's key takes text or a whole number, not this {}", value.type_name())),
    }
}

pub fn call_of(module: &str, parameters: Map) -> Result<Call, String> {
    let fault = |cause| format!("the map of parameters {}", why_not_json(cause, MAX_PARAMETERS_BYTES));
    let (mut fields, mut room) = (Vec::new(), MAX_PARAMETERS_BYTES);
    for (name, value) in parameters {
        fields.push((name.into(), convert(&value, 1, &mut room).map_err(fault)?));
    }
    let call = Call::new(module, fields);
    if call.parameters.len() > MAX_PARAMETERS_BYTES { Err(fault(None)) } else { Ok(call) }
}

/// An error continues a sentence about the value.
pub fn json_of(value: &Dynamic, limit_bytes: usize) -> Result<String, String> {
    let mut room = limit_bytes;
    let json = convert(value, 0, &mut room).map_err(|cause| why_not_json(cause, limit_bytes))?.to_string();
    if json.len() > limit_bytes { Err(why_not_json(None, limit_bytes)) } else { Ok(json) }
}

fn why_not_json(cause: Option<String>, limit_bytes: usize) -> String {
    cause.unwrap_or_else(|| format!("is larger than the limit of {} KB", limit_bytes >> 10))
}

/// The error is `None` when `room` runs out. Strings are shared, so a small value can be huge as JSON.
fn convert(value: &Dynamic, depth: usize, room: &mut usize) -> Result<serde_json::Value, Option<String>> {
    if depth > MAX_NESTING {
        return Err(Some(format!("is nested deeper than the limit of {MAX_NESTING}")));
    }
    *room = room.checked_sub(1 + value.as_immutable_string_ref().map_or(0, |text| text.len())).ok_or(None)?;
    if let Ok(items) = value.as_array_ref() {
        return items.iter().map(|item| convert(item, depth + 1, room)).collect();
    }
    if let Ok(fields) = value.as_map_ref() {
        return fields.iter().map(|(name, item)| Ok((name.to_string(), convert(item, depth + 1, room)?))).collect();
    }
    if let Some(answer) = value.read_lock::<Answer>() {
        return Ok(answer.to_string().into());
    }
    match value.as_bool() {
        Ok(flag) => Ok(flag.into()),
        Err(_) => cell_of(value)
            .map(Into::into)
            .map_err(|_| Some("holds something that is no text, number, array or map".into())),
    }
}
