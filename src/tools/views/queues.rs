//! `queues`: the dispatchers' queues, and who is in them.

use std::collections::HashMap;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::declaration::{ConsolePage, Context, Declaration};
use super::filters;
use crate::client::Running;
use crate::client::survey::Survey;
use crate::lock::{Holder, OwnerId};
use crate::report::Format::{Count, Id, Millis, Text};
use crate::report::{Column, Report};
use crate::system::protocol::control::QueuedRequest;
use crate::system::protocol::inquiries;

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Arguments {
    /// List the requests that wait, the first 2,000 of each queue
    #[arg(long)]
    waiting: bool,
    /// Only this instance's queues
    #[arg(long, visible_alias = "instance", value_name = "INSTANCE")]
    on: Option<String>,
    /// Only those for this type of work process
    #[arg(long = "type", value_name = "TYPE", ignore_case = true, value_parser = filters::work_kinds())]
    kind: Option<String>,
    /// Only this user's requests; `*` stands for any text
    #[arg(long, requires = "waiting")]
    user: Option<String>,
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "queues --waiting";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[
        ConsolePage::plain("queues", "Queues", Some("DPMON"), "queues"),
        ConsolePage {
            filters: &[("user", "User")],
            ..ConsolePage::plain("queued", "Queued", None, "queues --waiting")
        },
    ];

    fn only_looks(&self) -> bool {
        true
    }

    fn shows_what_is_stored(&self) -> bool {
        false
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        if self.waiting { waiting(&running, self) } else { lengths(&running, self) }
    }
}

fn lengths(running: &Running, wanted: &Arguments) -> Result<Report> {
    #[derive(Serialize)]
    struct Row {
        instance: String,
        #[serde(rename = "type")]
        kind: &'static str,
        now: u64,
        high: u64,
        max: u64,
        requests: u64,
        longest_wait_ms: Option<u64>,
        work_processes: usize,
    }
    const COLUMNS: &[Column] = &[
        Column("instance", "Instance", Text),
        Column("type", "Type", Text),
        Column("work_processes", "Processes", Count),
        Column("now", "Now", Count),
        Column("high", "High", Count),
        Column("max", "Max", Count),
        Column("requests", "Requests", Count),
        Column("longest_wait_ms", "First has waited", Millis),
    ];
    let is_on = filters::on(&running.system.landscape, &wanted.on)?;
    let Survey { answers, unreachable } = running.ask_dispatchers(inquiries::Load);
    let mut rows = Vec::new();
    for (instance, load) in answers.into_iter().filter(|(instance, _)| is_on(instance.id)) {
        rows.extend(load.queues.into_iter().map(|queue| Row {
            instance: instance.name.clone(),
            kind: queue.kind.role().abbreviation(),
            now: queue.now,
            high: queue.high,
            max: queue.max,
            requests: queue.writes,
            longest_wait_ms: (queue.now > 0).then_some(queue.longest_wait_ms),
            work_processes: instance.work_kinds().filter(|&kind| kind == queue.kind).count(),
        }));
    }
    rows.retain(|row| row.work_processes > 0 && filters::fits(&wanted.kind, row.kind));
    Ok(Report::partial(unreachable).with_rows(rows, COLUMNS, "No queue is found."))
}

fn waiting(running: &Running, wanted: &Arguments) -> Result<Report> {
    #[derive(Serialize)]
    struct Row {
        instance: String,
        #[serde(rename = "type")]
        kind: &'static str,
        position: usize,
        user: Option<String>,
        tcode: Option<String>,
        program: String,
        update: Option<String>,
        waiting_ms: u64,
    }
    const COLUMNS: &[Column] = &[
        Column("instance", "Instance", Text),
        Column("type", "Type", Text),
        Column("position", "Position", Id),
        Column("user", "User", Text),
        Column("tcode", "Transaction", Text),
        Column("program", "Program", Text),
        Column("waiting_ms", "For", Millis),
    ];
    let is_on = filters::on(&running.system.landscape, &wanted.on)?;
    let Survey { answers, unreachable } = running.ask_dispatchers(inquiries::Queued { at_most: usize::MAX });
    let has_updates = answers.iter().flat_map(|(_, queued)| queued).any(|request| request.update.is_some());
    let committers = if has_updates { committers(running) } else { HashMap::new() };
    let mut rows = Vec::new();
    for (instance, queued) in answers.into_iter().filter(|(instance, _)| is_on(instance.id)) {
        for QueuedRequest { kind, position, holder, update, program, waiting_ms } in queued {
            let holder = holder.as_ref().or_else(|| committers.get(&update?));
            rows.push(Row {
                instance: instance.name.clone(),
                kind: kind.role().abbreviation(),
                position,
                user: holder.map(|holder| holder.user().into()),
                tcode: holder.map(|holder| holder.tcode().into()),
                program,
                update: update.map(|id| id.to_string()),
                waiting_ms,
            });
        }
    }
    rows.retain(|row| {
        filters::fits(&wanted.kind, row.kind) && filters::fits(&wanted.user, row.user.as_deref().unwrap_or_default())
    });
    Ok(Report::partial(unreachable).with_rows(rows, COLUMNS, "No request waits."))
}

/// Who has committed each open update request. It is empty while the database is away.
fn committers(running: &Running) -> HashMap<OwnerId, Holder> {
    let requests = running.any_start_service().update_requests().unwrap_or_default();
    requests.into_iter().map(|request| (request.id, request.caller.holder)).collect()
}
