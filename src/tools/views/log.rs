//! `log`: the instances' journals and the lab's, merged.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::declaration::{Bookmarks, ConsolePage, Context, Declaration};
use super::filters;
use crate::client::Running;
use crate::client::survey::{Survey, Unreached};
use crate::os::clock;
use crate::report::Format::{Text, Time};
use crate::report::{Column, Report, timestamp};
use crate::system::journal::Record;
use crate::system::protocol::control::{Cursor, JournalKind};
use crate::system::protocol::event::Event;

const SEVERITIES: [&str; 3] = ["info", "warning", "error"];

#[derive(Clone, Debug, Default, PartialEq, Args)]
pub struct Arguments {
    /// Only this instance's lines
    #[arg(long, visible_alias = "instance", value_name = "INSTANCE")]
    on: Option<String>,
    /// Only lines of this severity or a higher one
    #[arg(long, ignore_case = true, value_parser = SEVERITIES)]
    severity: Option<String>,
    /// Only lines that have this text, in upper or lower case, such as a user's name
    #[arg(long, visible_alias = "user", value_name = "TEXT")]
    grep: Option<String>,
    /// Only lines that are at most this old, such as 10m
    #[arg(long, value_name = "TIME", value_parser = filters::age)]
    since: Option<Duration>,
    /// Only the last N lines
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Go on with new lines as they come. In a script: only those since the last `log --follow`
    #[arg(long, short)]
    pub follow: bool,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(skip)]
    pub time_us: u64,
    pub time: String,
    /// None for the cluster manager and for faults.
    instance: Option<String>,
    pid: u32,
    severity: &'static str,
    text: String,
    pub event: Event,
}

impl Arguments {
    /// All lines that are new since the bookmarks.
    pub fn following() -> Self {
        Self { follow: true, ..Self::default() }
    }
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "log";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] =
        &[ConsolePage { filters: &[("grep", "Text")], ..ConsolePage::plain("log", "System log", Some("SM21"), "log") }];

    fn only_looks(&self) -> bool {
        true
    }

    fn shows_what_is_stored(&self) -> bool {
        !self.follow
    }

    fn run(&self, Context { running, bookmarks, .. }: Context) -> Result<Report> {
        run(&running, self, bookmarks)
    }
}

pub fn run(running: &Running, wanted: &Arguments, followed: &mut Bookmarks) -> Result<Report> {
    const COLUMNS: &[Column] = &[
        Column("time", "Time", Time),
        Column("instance", "Instance", Text),
        Column("severity", "Severity", Text),
        Column("text", "Text", Text),
    ];
    let (rows, unreachable) = read(running, wanted, followed)?;
    Ok(Report::partial(unreachable).with_rows(rows, COLUMNS, "No line matches."))
}

/// Also gives the instances whose lines are missing.
pub fn read(running: &Running, wanted: &Arguments, followed: &mut Bookmarks) -> Result<(Vec<Row>, Vec<Unreached>)> {
    let (landscape, mut once) = (&running.system.landscape, Bookmarks::default());
    let (bookmarks, is_on) = (if wanted.follow { followed } else { &mut once }, filters::on(landscape, &wanted.on)?);
    let is_first = bookmarks.secret != running.system.secret.bytes();
    if is_first {
        *bookmarks = Bookmarks { cursors: HashMap::new(), secret: running.system.secret.bytes().into() };
    }
    let cursor = |journal| bookmarks.cursors.get(&journal).copied().unwrap_or_default();
    let recent = |(mut records, next): (Vec<Record>, Cursor), now_us: u64| {
        let oldest_us = wanted.since.map_or(0, |since| now_us.saturating_sub(since.as_micros() as u64));
        records.retain(|record| record.time_us >= oldest_us);
        (records, next)
    };
    let Survey { answers, unreachable } = running.survey(|start_service| {
        let read = start_service.journal_from(JournalKind::SystemLog, cursor(Some(start_service.instance.id)))?;
        Ok(recent(read, if wanted.since.is_some() { start_service.wall_us() } else { 0 }))
    });
    let of_lab = running.read_lab_journal(cursor(None)).ok().filter(|_| wanted.on.is_none());
    let of_lab = of_lab.map(|read| recent(read, clock::wall_us()));
    let journals = answers
        .into_iter()
        .filter(|(instance, _)| is_on(instance.id))
        .map(|(instance, read)| (Some(instance.id), read));
    let grep = wanted.grep.as_ref().map(|text| format!("*{text}*"));
    let rank = |severity: &str| SEVERITIES.iter().position(|known| known.eq_ignore_ascii_case(severity));
    let mut rows = Vec::new();
    for (instance, (records, cursor)) in journals.chain(of_lab.map(|read| (None, read))) {
        bookmarks.cursors.insert(instance, cursor);
        for Record { time_us, pid, event, .. } in records {
            let (severity, text) = (event.severity(), event.to_string());
            if rank(severity) >= wanted.severity.as_deref().and_then(rank) && filters::fits(&grep, &text) {
                rows.push(Row {
                    time_us,
                    time: timestamp(time_us),
                    instance: instance.map(|id| landscape.name_of(id).into()),
                    pid,
                    severity,
                    text,
                    event,
                });
            }
        }
    }
    rows.sort_by(|a, b| a.time.cmp(&b.time));
    rows.drain(..rows.len().saturating_sub(wanted.last.filter(|_| is_first).unwrap_or(usize::MAX)));
    Ok((rows, unreachable))
}
