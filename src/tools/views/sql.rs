//! `sql`: one query of the database.

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use super::declaration::{ConsolePage, Context, Declaration};
use crate::client::Running;
use crate::report::Format::{Id, Text};
use crate::report::{Column, Report};
use crate::system::control::calls;
use crate::system::protocol::program::{Cell, Selection};

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Arguments {
    /// One SELECT, in the database's own dialect
    #[arg(required = true)]
    query: Vec<String>,
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "sql 'SELECT * FROM kv'";
    const FOR_STUDENTS: bool = false;
    const CONSOLE_PAGES: &[ConsolePage] = &[];

    fn only_looks(&self) -> bool {
        true
    }

    fn shows_what_is_stored(&self) -> bool {
        true
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        sql(&running, &self.query)
    }
}

fn sql(running: &Running, query: &[String]) -> Result<Report> {
    let Selection { columns, rows } = running.any_start_service().ask(calls::Select { sql: query.join(" ") })?;
    let is_number = |index: usize| rows.iter().all(|row| !matches!(row.get(index), Some(Cell::Text(_))));
    let shown: Vec<_> = columns
        .iter()
        .enumerate()
        .map(|(index, name)| Column(name.as_str(), name.as_str(), if is_number(index) { Id } else { Text }))
        .collect();
    let rows = rows.into_iter().map(|cells| Value::from_iter(columns.iter().zip(cells)));
    Ok(Report::default().with_rows(rows.collect(), &shown, "No rows."))
}
