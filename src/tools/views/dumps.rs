//! `dumps`: the short dumps in the instances' journals.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::declaration::{ConsolePage, Context, Declaration};
use super::filters;
use crate::client::Running;
use crate::client::survey::{Survey, Unreached};
use crate::report::Format::{Id, Text, Time};
use crate::report::{Column, Report, timestamp, units};
use crate::system::journal::Record;
use crate::system::protocol::control::JournalKind;
use crate::system::protocol::dump::{Backtrace, Frame, NumberedLine, ShortDump};
use crate::system::protocol::event::Event;
use crate::system::source::printable;

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only this instance's dumps
    #[arg(long, global = true, visible_alias = "instance", value_name = "INSTANCE")]
    on: Option<String>,
    /// Only this user's; `*` stands for any text
    #[arg(long, global = true)]
    user: Option<String>,
    /// Only those in this program, or in a step that began with it
    #[arg(long, global = true)]
    program: Option<String>,
    /// Only those that are at most this old, such as 10m
    #[arg(long, global = true, value_name = "TIME", value_parser = filters::age)]
    since: Option<Duration>,
    /// Only the last N dumps
    #[arg(long, value_name = "N")]
    last: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
enum Action {
    /// One dump, with its source lines and its call stack
    Show {
        /// As `dumps` lists it [default: the last that passes the filters]
        id: Option<String>,
    },
}

#[derive(Serialize)]
struct Row {
    id: String,
    time: String,
    instance: String,
    #[serde(rename = "type")]
    kind: &'static str,
    work_process: u16,
    user: String,
    client: String,
    tcode: String,
    /// The one that has the failing line.
    program: String,
    /// The one that the step began with.
    main_program: String,
    file: Option<String>,
    line: Option<usize>,
    /// Not `message`, which a report has for itself.
    error: String,
    #[serde(flatten)]
    backtrace: Backtrace,
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "dumps";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[ConsolePage {
        filters: &[("user", "User"), ("program", "Program")],
        details: Some("dumps show"),
        ..ConsolePage::plain("dumps", "Dumps", Some("ST22"), "dumps")
    }];

    fn only_looks(&self) -> bool {
        true
    }

    fn shows_what_is_stored(&self) -> bool {
        true
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        const COLUMNS: &[Column] = &[
            Column("id", "ID", Text),
            Column("time", "Time", Time),
            Column("instance", "Instance", Text),
            Column("type", "Type", Text),
            Column("user", "User", Text),
            Column("program", "Program", Text),
            Column("line", "Line", Id),
            Column("error", "Error", Text),
        ];
        let (rows, unreachable) = self.read(&running)?;
        let report = Report::partial(unreachable);
        let Some(Action::Show { id }) = &self.action else {
            return Ok(report.with_rows(rows, COLUMNS, "No short dump is found."));
        };
        let Some(row) = rows.iter().rfind(|row| id.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(&row.id))) else {
            bail!("no such short dump is found; `dumps` lists them");
        };
        let text = in_full(row);
        Ok(Report { text: Some(text.clone()), ..report }.with_fields(row).with_fields(json!({ "text": text })))
    }
}

impl Arguments {
    /// Oldest first.
    fn read(&self, running: &Running) -> Result<(Vec<Row>, Vec<Unreached>)> {
        let is_on = filters::on(&running.system.landscape, &self.on)?;
        let Survey { answers, unreachable } = running.survey(|start_service| {
            let mut records = start_service.journal(JournalKind::Dumps)?;
            if let Some(since) = self.since {
                let oldest_us = start_service.wall_us().saturating_sub(since.as_micros() as u64);
                records.retain(|record| record.time_us >= oldest_us);
            }
            Ok(records)
        });
        let mut rows = Vec::new();
        for (instance, records) in answers.into_iter().filter(|(instance, _)| is_on(instance.id)) {
            rows.extend(records.into_iter().filter_map(|record| row(&instance.name, record)));
        }
        rows.retain(|row| {
            filters::fits(&self.user, &row.user)
                && [&row.program, &row.main_program].into_iter().any(|name| filters::fits(&self.program, name))
        });
        rows.sort_by(|a, b| a.time.cmp(&b.time));
        rows.drain(..rows.len().saturating_sub(self.last.unwrap_or(usize::MAX)));
        Ok((rows, unreachable))
    }
}

fn row(instance: &str, Record { time_us, pid, event, .. }: Record) -> Option<Row> {
    let Event::ShortDump(dump) = event else { return None };
    let ShortDump { user, client, tcode, program, role, work_process, message, backtrace } = *dump;
    let innermost = backtrace.stack.first();
    Some(Row {
        id: format!("{:08x}", crc32fast::hash(format!("{time_us} {pid}").as_bytes())),
        time: timestamp(time_us),
        instance: instance.into(),
        kind: role.abbreviation(),
        work_process,
        user,
        client: format!("{client:03}"),
        tcode,
        program: innermost.map_or_else(|| program.clone(), |frame| frame.program.clone()),
        main_program: program,
        file: innermost.map(|frame| frame.file.clone()),
        line: innermost.and_then(|frame| frame.line),
        error: message,
        backtrace,
    })
}

fn in_full(row: &Row) -> String {
    let Row { id, instance, kind, work_process, client, backtrace, .. } = row;
    let tcode = if row.tcode.is_empty() { String::new() } else { format!(", transaction {}", printable(&row.tcode)) };
    let mut text = format!(
        "Short dump {id}\nError    {}\nProgram  {}\nUser     {}, client {client}{tcode}\nWhen     {}, in {kind} {work_process} of {instance}\n",
        printable(&row.error),
        printable(&row.program),
        printable(&row.user),
        units::time(&row.time),
    );
    if backtrace.stack.is_empty() {
        return text + "\nNo line of a program was running.\n";
    }
    let _ = writeln!(text, "\nSource of {}, as it was then", printable(row.file.as_deref().unwrap_or_default()));
    for NumberedLine { line, text: source } in &backtrace.source {
        let mark = if Some(*line) == row.line { '>' } else { ' ' };
        let _ = writeln!(text, "{mark}{line:5} | {}", printable(&source.replace('\t', "    ")));
    }
    let _ = writeln!(text, "\nCall stack, the innermost call first");
    for Frame { program, function, file, line } in &backtrace.stack {
        let function = function.as_ref().map(|name| format!("function {name} of ")).unwrap_or_default();
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let _ = writeln!(text, "  {}", printable(&format!("{function}{program}, at {file}{line}")));
    }
    if backtrace.frames_left_out > 0 {
        let _ = writeln!(text, "  and {} more", backtrace.frames_left_out);
    }
    text
}
