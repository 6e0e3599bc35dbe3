//! The system's database: update requests, jobs and users' tables. The only module that knows SQLite.
//!
//! A write opens a transaction, and a read outside one sees what is committed. SQLite has one write
//! lock, so writers take turns.

mod distance;
mod guest;
mod jobs;
mod reset;
mod schema;
mod updates;

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::types::{FromSqlError, Type};
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::distance::Distance;
pub use self::updates::{Fate, Stored};
use crate::lock::Holder;
use crate::os::signals::Interruptible;
use crate::protocol::job::JobState;
use crate::protocol::program::Caller;
use crate::protocol::update::UpdateState;

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    /// The same may work later.
    #[error("the database is not available: {0}")]
    Unavailable(String),
    /// The statement is at fault.
    #[error("{0}")]
    Rejected(String),
}

pub type Result<T, E = DatabaseError> = std::result::Result<T, E>;

impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match (error.sqlite_error_code(), error) {
            (Some(DatabaseBusy), _) => {
                Self::Unavailable("another transaction holds its write lock, and does not let go".into())
            }
            (
                Some(
                    DiskFull
                    | SystemIoFailure
                    | CannotOpen
                    | DatabaseCorrupt
                    | NotADatabase
                    | ReadOnly
                    | FileLockingProtocolFailed,
                ),
                error,
            ) => Self::Unavailable(error.to_string()),
            (_, rusqlite::Error::SqlInputError { msg, .. }) => Self::Rejected(msg),
            (_, error) => Self::Rejected(error.to_string()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Durability {
    /// On disk when the commit returns.
    Synced,
    /// Only a power cut can lose it, and then it is done again or was not important.
    Lazy,
}

pub struct Database {
    connection: Connection,
    durability: Cell<Option<Durability>>,
    gate: Arc<guest::Gate>,
    /// Operators have none: no fault applies to them.
    distance: Option<Distance>,
}

impl Database {
    /// A connection must not cross a fork. `patience` bounds each wait for the write lock.
    pub fn open(path: &Path, patience: Duration) -> Result<Self> {
        Self::connect(path, patience, OpenFlags::empty())
    }

    fn connect(path: &Path, patience: Duration, flags: OpenFlags) -> Result<Self> {
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(path, flags)?;
        let mut began = Instant::now();
        // SQLite's own handler soon sleeps for 100 ms at a time, which is many commits.
        connection.busy_handler(Some(move |tries: i32| {
            if tries == 0 {
                began = Instant::now();
            }
            std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_micros(100), Duration::from_millis(10)));
            began.elapsed() < patience && Interruptible::check().is_ok()
        }))?;
        connection.set_prepared_statement_cache_capacity(32);
        let gate = guest::Gate::install(&mut connection)?;
        Ok(Self { connection, durability: Cell::new(None), gate, distance: None })
    }

    pub fn at(self, distance: Distance) -> Self {
        Self { distance: Some(distance), ..self }
    }

    fn round_trip(&self) -> Result<()> {
        self.distance.as_ref().map_or(Ok(()), Distance::cross)
    }

    pub fn in_transaction(&self) -> bool {
        !self.connection.is_autocommit()
    }

    /// Takes the write lock, unless a transaction is open already.
    pub fn begin(&self) -> Result<()> {
        self.begin_as(Durability::Synced)
    }

    fn begin_as(&self, durability: Durability) -> Result<()> {
        if self.in_transaction() {
            return Ok(());
        }
        if self.durability.get() != Some(durability) {
            let level = if durability == Durability::Synced { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.durability.set(Some(durability));
        }
        self.execute("BEGIN IMMEDIATE", []).map(drop)
    }

    /// No transaction is open afterwards, whatever the result.
    pub fn commit(&self) -> Result<()> {
        if self.in_transaction() {
            self.execute("COMMIT", []).inspect_err(|_| self.rollback())?;
        }
        Ok(())
    }

    pub fn rollback(&self) {
        if self.in_transaction()
            && let Err(error) = self.connection.execute_batch("ROLLBACK")
        {
            tracing::error!(%error, "cannot roll back");
        }
    }

    /// Runs `work` in the transaction that is open or in a new one, and ends that transaction.
    fn transact<T>(&self, durability: Durability, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.begin_as(durability).and_then(|()| work()).inspect_err(|_| self.rollback())?;
        self.commit().map(|()| result)
    }

    fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.round_trip()?;
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.round_trip()?;
        Ok(self.connection.prepare_cached(sql)?.query_map(parameters, read)?.collect::<Result<_, _>>()?)
    }

    fn first<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.round_trip()?;
        Ok(self.connection.prepare_cached(sql)?.query_map(parameters, read)?.next().transpose()?)
    }

    /// How many update requests are in each state.
    pub fn count_updates(&self) -> Result<Vec<(UpdateState, u32)>> {
        self.rows("SELECT state, count(*) FROM enqlab_updates GROUP BY state", [], |row| {
            Ok((state_in(row)?, row.get(1)?))
        })
    }

    pub fn count_jobs(&self) -> Result<Vec<(JobState, u32)>> {
        self.rows("SELECT state, count(*) FROM enqlab_jobs GROUP BY state", [], |row| Ok((state_in(row)?, row.get(1)?)))
    }

    /// A value of the key-value table.
    pub fn get(&self, key: &str) -> Result<Option<String>> {
        Ok(self.first("SELECT CAST(value AS TEXT) FROM kv WHERE key = ?", [key], |row| row.get(0))?.flatten())
    }

    pub fn put(&self, key: &str, value: &str) -> Result<()> {
        self.begin()?;
        self.execute("INSERT INTO kv VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET value = ?2", [key, value])
            .map(drop)
    }
}

fn damaged(error: impl ToString) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, Box::new(FromSqlError::Other(error.to_string().into())))
}

/// A state, as it is stored.
fn name_of(state: impl Serialize) -> String {
    serde_json::to_value(state).ok().and_then(|name| name.as_str().map(String::from)).unwrap_or_default()
}

fn state_in<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    serde_json::from_value(row.get::<_, String>("state")?.into()).map_err(damaged)
}

fn caller_in(row: &Row) -> rusqlite::Result<Caller> {
    let holder = Holder::new(&row.get::<_, String>("username")?, row.get("client")?, &row.get::<_, String>("tcode")?);
    Ok(Caller { holder: holder.map_err(damaged)?, folder: row.get("folder")? })
}

fn unsigned(row: &Row, column: &str) -> rusqlite::Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(|number| number as u64))
}
