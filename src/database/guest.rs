//! Users' SQL. It reaches the users' tables, may read the system's, and nothing beyond the database.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, ErrorCode, Statement, params_from_iter};

use super::{Database, DatabaseError, Result};
use crate::os::clock;
use crate::os::signals::Interruptible;
use crate::protocol::program::{Cell, Selection};

const HEAP_BYTES: i64 = 256 << 20;
const VALUE_BYTES: i32 = 16 << 20;
/// What a cell costs besides its text.
const CELL_BYTES: usize = 12;
/// A result must fit into a frame.
const RESULT_BYTES: usize = 3 << 20;

/// Tells the connection's hooks whose statement is running.
#[derive(Default)]
pub struct Gate {
    guest: AtomicBool,
    deadline_ns: AtomicU64,
}

impl Gate {
    pub fn install(connection: &mut Connection) -> Result<Arc<Self>> {
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, VALUE_BYTES)?;
        // Otherwise a misspelt column in double quotes counts as a string.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DDL, false)?;
        connection.pragma_update(None, "temp_store", "MEMORY")?;
        connection.pragma_update(None, "hard_heap_limit", HEAP_BYTES)?;
        let gate = Arc::new(Self::default());
        let (judge, timer) = (gate.clone(), gate.clone());
        connection.authorizer(Some(move |context: AuthContext| {
            match judge.guest.load(Relaxed) && !is_allowed(&context) {
                true => Authorization::Deny,
                false => Authorization::Allow,
            }
        }))?;
        connection.progress_handler(
            1000,
            Some(move || {
                timer.guest.load(Relaxed)
                    && (Interruptible::check().is_err() || clock::monotonic_ns() > timer.deadline_ns.load(Relaxed))
            }),
        )?;
        Ok(gate)
    }
}

fn is_allowed(context: &AuthContext) -> bool {
    use AuthAction::*;
    let is_users = |name: &str| !name.to_ascii_lowercase().starts_with("enqlab_");
    match context.action {
        Select | Recursive | Read { .. } | Reindex { .. } | Analyze { .. } => true,
        Function { function_name } => !["load_extension", "fts3_tokenizer"].contains(&function_name),
        Pragma { pragma_name, .. } => pragma_name.eq_ignore_ascii_case("table_info"),
        Insert { table_name } | Update { table_name, .. } | Delete { table_name } => is_users(table_name),
        // A temporary table would belong to one work process, and could hide one of the system's.
        _ if context.database_name == Some("temp") => false,
        DropTable { table_name } | AlterTable { table_name, .. } => is_users(table_name) && table_name != "kv",
        CreateTable { table_name }
        | CreateView { view_name: table_name }
        | DropView { view_name: table_name }
        | CreateIndex { table_name, .. }
        | DropIndex { table_name, .. }
        | CreateTrigger { table_name, .. }
        | DropTrigger { table_name, .. } => is_users(table_name),
        _ => false,
    }
}

fn explain(error: rusqlite::Error) -> DatabaseError {
    match (error.sqlite_error_code(), DatabaseError::from(error)) {
        (Some(ErrorCode::OperationInterrupted), _) => DatabaseError::Rejected("the statement ran too long".into()),
        (_, DatabaseError::Rejected(cause)) if cause.starts_with("not authorized") => DatabaseError::Rejected(
            "the statement is not allowed. SQL cannot attach files, steer transactions, set pragmas, make temporary \
             tables, or change the system's tables, whose names begin with enqlab_"
                .into(),
        ),
        (_, error) => error,
    }
}

impl Database {
    fn as_guest<T>(&self, patience: Option<Duration>, work: impl FnOnce() -> rusqlite::Result<T>) -> Result<T> {
        let deadline_ns = patience.map_or(u64::MAX, |patience| clock::monotonic_ns() + patience.as_nanos() as u64);
        self.gate.deadline_ns.store(deadline_ns, Relaxed);
        self.gate.guest.store(true, Relaxed);
        let result = work();
        self.gate.guest.store(false, Relaxed);
        result.map_err(explain)
    }

    /// Never from the cache, whose statements were judged as the system's.
    fn prepare_guest(&self, sql: &str, values: &[Cell]) -> Result<Statement<'_>> {
        self.round_trip()?;
        let statement = self.as_guest(None, || self.connection.prepare(sql))?;
        if statement.expanded_sql().is_none() {
            return Err(DatabaseError::Rejected("the statement is empty".into()));
        }
        match statement.parameter_count() {
            wanted if wanted == values.len() => Ok(statement),
            wanted => Err(DatabaseError::Rejected(format!(
                "the statement has {wanted} placeholders, but {} values",
                values.len()
            ))),
        }
    }

    /// Runs a statement that only reads.
    pub fn select(&self, sql: &str, values: &[Cell], patience: Option<Duration>) -> Result<Selection> {
        let mut statement = self.prepare_guest(sql, values)?;
        if !statement.readonly() {
            return Err(DatabaseError::Rejected("this can only read; a program's `execute` changes data".into()));
        }
        let mut selection = Selection::default();
        for name in statement.column_names() {
            let mut names = [name.to_string()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
            selection.columns.extend(names.find(|name| !selection.columns.contains(name)));
        }
        let mut bytes = 0;
        self.as_guest(patience, || {
            let mut rows = statement.query(params_from_iter(values.iter().map(value_of)))?;
            while bytes <= RESULT_BYTES
                && let Some(row) = rows.next()?
            {
                let mut cells = Vec::new();
                while bytes <= RESULT_BYTES && cells.len() < selection.columns.len() {
                    let cell = cell_of(row.get_ref(cells.len())?);
                    bytes += CELL_BYTES + if let Cell::Text(text) = &cell { text.len() } else { 0 };
                    cells.push(cell);
                }
                selection.rows.push(cells);
            }
            Ok(())
        })?;
        if bytes > RESULT_BYTES {
            return Err(DatabaseError::Rejected(format!(
                "the result is larger than the limit of {} MB; narrow it with WHERE or LIMIT",
                RESULT_BYTES >> 20
            )));
        }
        Ok(selection)
    }

    /// Runs a statement in the transaction, and counts the rows that it changed.
    pub fn change(&self, sql: &str, values: &[Cell]) -> Result<u64> {
        self.begin()?;
        let (mut statement, before) = (self.prepare_guest(sql, values)?, self.connection.total_changes());
        self.as_guest(None, || statement.execute(params_from_iter(values.iter().map(value_of))))?;
        Ok(self.connection.total_changes() - before)
    }
}

fn value_of(cell: &Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Integer(number) => Value::Integer(*number),
        Cell::Real(number) => Value::Real(*number),
        Cell::Text(text) => Value::Text(text.clone()),
    }
}

fn cell_of(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Real(number) => Cell::Real(number),
        ValueRef::Text(bytes) => Cell::Text(String::from_utf8_lossy(bytes).into()),
        ValueRef::Blob(bytes) => Cell::Text(bytes.iter().map(|byte| format!("{byte:02X}")).collect()),
    }
}
