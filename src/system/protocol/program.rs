//! Calls of programs, and what comes of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::quota::Quota;
use crate::lock::Holder;

/// What a program runs as. Each may do all that those before it may.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Purpose {
    /// It may lock, and use the database.
    Module,
    /// It may also register modules.
    Routine,
    /// A dialog program, a job or a task. It may also commit.
    Program,
}

/// Stored as JSON in update requests: rename and remove nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub program: String,
    /// A JSON object, as the database stores it. Only `new` prints it, and only `decode` parses it.
    pub parameters: String,
}

impl Call {
    /// Names of programs and parameters are lower case, however they were written.
    pub fn new(program: &str, parameters: impl IntoIterator<Item = (String, serde_json::Value)>) -> Self {
        let parameters = parameters.into_iter().map(|(name, value)| (name.to_lowercase(), value));
        Self { program: program.to_lowercase(), parameters: serde_json::Value::from_iter(parameters).to_string() }
    }

    /// The parameters as a map of the reader's own type.
    pub fn decode<Map: serde::de::DeserializeOwned + Default>(&self) -> Map {
        serde_json::from_str(&self.parameters).unwrap_or_default()
    }
}

/// On whose behalf a program runs, and where their programs are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub holder: Holder,
    /// The absolute path of the folder of their script.
    pub folder: Option<String>,
    pub load_user: LoadUser,
    pub quota: Quota,
}

/// One of the users of `load`. For any other, both numbers are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadUser {
    pub number: u32,
    /// Of the run's random numbers.
    pub seed: u64,
}

impl Caller {
    pub fn new(holder: Holder, folder: Option<String>) -> Self {
        Self { holder, folder, load_user: LoadUser::default(), quota: Quota::default() }
    }

    pub fn system() -> Self {
        Self::new(Holder::system(), None)
    }
}

/// A run-time error, which ends its transaction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dump {
    pub message: String,
    pub place: Option<SourceLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// The line, or the part of a long one that matters.
    pub text: String,
    /// The byte of `text` that is meant.
    pub offset: usize,
}

impl From<String> for Dump {
    fn from(message: String) -> Self {
        Self { message, place: None }
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.iter().try_for_each(|place| write!(out, "{}:{}:{}: ", place.file, place.line, place.column))?;
        out.write_str(&self.message)
    }
}

/// A value in a database table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
}

/// The result of a query. No two columns have one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl From<Cell> for serde_json::Value {
    fn from(cell: Cell) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Integer(number) => number.into(),
            Cell::Real(number) => number.into(),
            Cell::Text(text) => text.into(),
        }
    }
}
