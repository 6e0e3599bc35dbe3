//! The operator's views of the lock table.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::Format::{Count, Flag, Id, Millis, Text, Time};
use super::report::timestamp;
use super::views::{counted, read_journal};
use super::{Body, Column, Report, Switch, unexpected};
use crate::lab::{Operator, Running};
use crate::landscape::Landscape;
use crate::lock::{Entry, Key, Mode, Slot, Symbols};
use crate::os::clock;
use crate::protocol::enqueue::Cause;
use crate::protocol::event::{Event, HistoryItem, HistoryOperation, Share};
use crate::protocol::operator::{JournalKind, Order, Response, Statistics, Wait};

const OVERFLOWS_KEPT: usize = 10;

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum View {
    /// The table's fill, its counters, and the last ten overflows
    Stats,
    /// Check the table's structure
    Verify,
    /// Who waits for whom, and whether that is a deadlock
    Waits,
    /// Who took and released which lock, and why
    History(HistoryArguments),
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct HistoryArguments {
    /// Begin a new history, or stop recording
    switch: Option<Switch>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Filter {
    /// Only this lock name
    #[arg(long)]
    name: Option<String>,
    /// Only arguments that overlap this one, `@` matching any character
    #[arg(long, value_parser = |text: &str| Key::new("-", text))]
    argument: Option<Key>,
    /// Only this user's locks
    #[arg(long)]
    user: Option<String>,
}

impl Filter {
    fn passes(&self, name: &str, argument: &str, user: &str) -> bool {
        let same = |wanted: &Option<String>, found| wanted.as_ref().is_none_or(|wanted| wanted.to_uppercase() == found);
        let overlaps = |wanted: &Key| {
            Key::new("-", argument).is_ok_and(|found| found.symbols().overlap(wanted.symbols(), 0..Symbols::MAX))
        };
        same(&self.name, name) && same(&self.user, user) && self.argument.as_ref().is_none_or(overlaps)
    }
}

pub fn run(running: &Running, view: Option<&View>) -> Result<Report> {
    let landscape = &running.system.landscape;
    let operator = &mut running.operator(landscape.enqueue_instance());
    match view {
        None => list(operator, landscape),
        Some(View::Stats) => stats(operator),
        Some(View::Verify) => verify(operator),
        Some(View::Waits) => waits(operator, landscape),
        Some(View::History(arguments)) => history(operator, arguments),
    }
}

fn list(operator: &mut Operator, landscape: &Landscape) -> Result<Report> {
    #[derive(Serialize)]
    struct Row {
        name: String,
        argument: String,
        mode: Mode,
        user: String,
        dialog_count: u32,
        update_count: u32,
        backup: bool,
        instance: String,
        client: String,
        tcode: String,
        since: String,
        dialog_owner: Option<String>,
        update_owner: Option<String>,
    }
    const COLUMNS: &[Column] = &[
        Column("name", "Name", Text),
        Column("argument", "Argument", Text),
        Column("mode", "Mode", Text),
        Column("user", "User", Text),
        Column("instance", "Instance", Text),
        Column("dialog_count", "Dialog", Count),
        Column("update_count", "Update", Count),
        Column("backup", "Backup", Flag),
        Column("since", "Since", Time),
    ];
    let row = |Entry { key, holding, holder, since_us }| Row {
        name: key.name(),
        argument: key.argument(),
        mode: holding.mode,
        user: holder.user().into(),
        dialog_count: holding.count(Slot::Dialog),
        update_count: holding.count(Slot::Update),
        backup: holding.backup,
        instance: landscape.name_of(holding.session.instance()).into(),
        client: format!("{:03}", holder.client()),
        tcode: holder.tcode().into(),
        since: timestamp(since_us),
        dialog_owner: holding.owner(Slot::Dialog).map(|owner| owner.to_string()),
        update_owner: holding.owner(Slot::Update).map(|owner| owner.to_string()),
    };
    let (mut rows, mut cursor) = (Vec::new(), Some(0));
    while let Some(at) = cursor {
        let Response::Locks { entries, next } = operator.ask(&Order::Locks { cursor: at })? else {
            return Err(unexpected());
        };
        rows.extend(entries.into_iter().map(row));
        cursor = next;
    }
    rows.sort_by(|a, b| (&a.name, &a.argument, &a.since, &a.user).cmp(&(&b.name, &b.argument, &b.since, &b.user)));
    Ok(Report::default().with_rows(rows, COLUMNS, "No locks are held."))
}

#[derive(Serialize)]
pub struct TableStatistics {
    #[serde(flatten)]
    pub counts: Statistics,
    pub since: String,
    pub last_overflows: Vec<Overflow>,
}

#[derive(Serialize)]
pub struct Overflow {
    pub time: String,
    pub user: String,
    pub largest_owners: Vec<Share>,
}

pub(super) fn statistics(operator: &mut Operator) -> Result<Statistics> {
    let Response::Statistics(statistics) = operator.ask(&Order::Statistics)? else { return Err(unexpected()) };
    Ok(*statistics)
}

fn stats(operator: &mut Operator) -> Result<Report> {
    let counts = statistics(operator)?;
    let records = if counts.overflows > 0 { read_journal(operator, JournalKind::SystemLog)? } else { Vec::new() };
    let overflows = records.into_iter().filter(|record| record.time_us >= counts.since_us).filter_map(|record| {
        let Event::Overflow { user, largest, .. } = record.event else { return None };
        Some(Overflow { time: timestamp(record.time_us), user, largest_owners: largest })
    });
    let mut last_overflows: Vec<Overflow> = overflows.rev().take(OVERFLOWS_KEPT).collect();
    last_overflows.reverse();
    let statistics = TableStatistics { since: timestamp(counts.since_us), counts, last_overflows };
    Ok(Report { body: Body::Statistics(Box::new(statistics)), ..Report::default() })
}

fn verify(operator: &mut Operator) -> Result<Report> {
    let Response::Verified { entries, faults } = operator.ask(&Order::Verify)? else { return Err(unexpected()) };
    let report = match faults.is_empty() {
        true => Report::done(format!(
            "The lock table is sound: {} and their indexes agree.",
            counted(entries as usize, "lock")
        )),
        false => Report::failed(format!(
            "the lock table is damaged: {}. Restart {}",
            faults.join("; "),
            operator.instance.name
        )),
    };
    Ok(report.with_fields(json!({ "entries": entries, "faults": faults })))
}

fn waits(operator: &mut Operator, landscape: &Landscape) -> Result<Report> {
    #[derive(Serialize)]
    struct Row {
        user: String,
        instance: String,
        mode: String,
        name: String,
        argument: String,
        waiting_ms: u64,
        /// None if the lock has become free, and the next try is yet to come.
        holder: Option<String>,
        holder_instance: Option<String>,
        held_mode: Option<Mode>,
        held_argument: Option<String>,
        deadlock: bool,
    }
    const COLUMNS: &[Column] = &[
        Column("user", "User", Text),
        Column("instance", "Instance", Text),
        Column("mode", "Wants", Text),
        Column("name", "Name", Text),
        Column("argument", "Argument", Text),
        Column("holder", "Waits for", Text),
        Column("holder_instance", "On", Text),
        Column("waiting_ms", "For", Millis),
        Column("deadlock", "Deadlock", Flag),
    ];
    let Response::Waits(waits) = operator.ask(&Order::Waits)? else { return Err(unexpected()) };
    let mut rows = Vec::new();
    for Wait { waiter, blockers } in &waits {
        let in_cycle = blockers.iter().map(|blocker| blocker.in_cycle).chain([false]);
        let nobody = blockers.is_empty().then_some(None);
        rows.extend(blockers.iter().map(|blocker| &blocker.entry).map(Some).chain(nobody).zip(in_cycle).map(
            |(held, deadlock)| Row {
                user: waiter.holder.user().into(),
                instance: landscape.name_of(waiter.owners.session.instance()).into(),
                mode: waiter.request.mode.to_string(),
                name: waiter.request.key.name(),
                argument: waiter.request.key.argument(),
                waiting_ms: clock::wall_us().saturating_sub(waiter.since_us) / 1000,
                holder: held.map(|held| held.holder.user().into()),
                holder_instance: held.map(|held| landscape.name_of(held.holding.session.instance()).into()),
                held_mode: held.map(|held| held.holding.mode),
                held_argument: held.map(|held| held.key.argument()),
                deadlock,
            },
        ));
    }
    let fields = json!({ "deadlock": rows.iter().any(|row| row.deadlock) });
    Ok(Report::default().with_fields(fields).with_rows(rows, COLUMNS, "Nobody waits for a lock."))
}

fn history(operator: &mut Operator, arguments: &HistoryArguments) -> Result<Report> {
    #[derive(Serialize)]
    struct Row {
        time: String,
        user: String,
        owner: String,
        operation: HistoryOperation,
        mode: char,
        name: String,
        argument: String,
        scope: u8,
        result: String,
        cause: Cause,
        by: Option<String>,
    }
    const COLUMNS: &[Column] = &[
        Column("time", "Time", Time),
        Column("user", "User", Text),
        Column("owner", "Owner", Text),
        Column("operation", "Operation", Text),
        Column("mode", "Mode", Text),
        Column("name", "Name", Text),
        Column("argument", "Argument", Text),
        Column("scope", "Scope", Id),
        Column("result", "Result", Text),
        Column("cause", "Cause", Text),
        Column("by", "By", Text),
    ];
    let switch = arguments.switch.map(|switch| switch == Switch::On);
    let Response::History(on) = operator.ask(&Order::History(switch))? else { return Err(unexpected()) };
    let report = match on {
        true => Report::done("The lock history is on."),
        false => Report::done("The lock history is off; `locks history on` begins one."),
    };
    let report = report.with_fields(json!({ "recording": on }));
    if switch.is_some() {
        return Ok(report);
    }
    let mut life = 0;
    let items = read_journal(operator, JournalKind::LockHistory)?.into_iter().filter_map(|record| match record.event {
        Event::LockRequest(item) => {
            life = item.change.0;
            arguments.filter.passes(&item.name, &item.argument, &item.user).then_some((record.time_us, item))
        }
        Event::TableLost => Some((record.time_us, table_lost(life))),
        _ => None,
    });
    let mut items: Vec<_> = items.collect();
    // Processes write after they have left the table, so the file's order is only nearly the true one.
    items
        .chunk_by_mut(|a, b| a.1.change.0 == b.1.change.0)
        .for_each(|life| life.sort_by_key(|(_, item)| item.change.1));
    let row =
        |(time_us, HistoryItem { user, owner, operation, mode, name, argument, scope, result, cause, by, .. })| Row {
            time: timestamp(time_us),
            user,
            owner,
            operation,
            mode,
            name,
            argument,
            scope,
            result,
            cause,
            by,
        };
    Ok(report.with_rows(items.into_iter().map(row).collect(), COLUMNS, "No recorded request matches."))
}

/// The end of every lock in this life of the table.
fn table_lost(life: u64) -> HistoryItem {
    HistoryItem {
        change: (life, u64::MAX),
        operation: HistoryOperation::Release,
        mode: '*',
        name: "*".into(),
        argument: "*".into(),
        scope: 3,
        user: "*".into(),
        owner: "*".into(),
        result: "ok".into(),
        cause: Cause::TableLost,
        by: None,
    }
}
