//! `processes`: the work processes, what they do, and what they wait for.

use anyhow::Result;
use serde::Serialize;

use super::declaration::{ConsolePage, Context, Declaration};
use super::filters;
use super::waiting::{self, Waiting, Worker};
use crate::client::Running;
use crate::report::Format::{Count, Id, Millis, Nanos, Text};
use crate::report::{Column, Report};
use crate::system::protocol::Role;

#[derive(Clone, Debug, PartialEq, clap::Args)]
pub struct Arguments {
    /// Only this instance's
    #[arg(long, visible_alias = "instance", value_name = "INSTANCE")]
    on: Option<String>,
    /// Only this type
    #[arg(long = "type", value_name = "TYPE", ignore_case = true, value_parser = filters::work_kinds())]
    kind: Option<String>,
    /// Only those that work for this user
    #[arg(long)]
    user: Option<String>,
    /// Only those that are not waiting
    #[arg(long)]
    busy: bool,
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "processes --on app1";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[ConsolePage {
        filters: &[("user", "User")],
        ..ConsolePage::plain("processes", "Processes", Some("SM50"), "processes")
    }];

    fn only_looks(&self) -> bool {
        true
    }

    fn shows_what_is_stored(&self) -> bool {
        false
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        processes(&running, self)
    }
}

fn processes(running: &Running, wanted: &Arguments) -> Result<Report> {
    #[derive(Serialize)]
    struct Row {
        instance: String,
        number: u16,
        role: Role,
        #[serde(rename = "type")]
        kind: &'static str,
        pid: Option<u32>,
        status: &'static str,
        reason: Option<&'static str>,
        user: Option<String>,
        tcode: Option<String>,
        busy_ms: Option<u64>,
        requests: u64,
        restarts: u32,
        cpu_ns: u64,
        program: Option<String>,
        /// The update request that it runs.
        update: Option<String>,
        #[serde(flatten)]
        waiting: Waiting,
        has_database_lock: bool,
    }
    const COLUMNS: &[Column] = &[
        Column("instance", "Instance", Text),
        Column("number", "No", Id),
        Column("type", "Type", Text),
        Column("pid", "Pid", Id),
        Column("status", "Status", Text),
        Column("reason", "Reason", Text),
        Column("user", "User", Text),
        Column("tcode", "Transaction", Text),
        Column("program", "Program", Text),
        Column("busy_ms", "For", Millis),
        Column("requests", "Requests", Count),
        Column("restarts", "Restarts", Count),
        Column("cpu_ns", "CPU", Nanos),
        Column("why", "Why", Text),
    ];
    let is_on = filters::on(&running.system.landscape, &wanted.on)?;
    let (workers, unreachable) = waiting::workers(running);
    let row = |worker @ Worker { instance, state, .. }: &Worker| Row {
        instance: instance.name.clone(),
        number: state.number,
        role: state.kind.role(),
        kind: state.kind.role().abbreviation(),
        pid: state.pid,
        status: state.status(),
        reason: state.reason(),
        user: state.holder().map(|holder| holder.user().into()),
        tcode: state.holder().map(|holder| holder.tcode().into()),
        busy_ms: state.busy_ms,
        requests: state.requests,
        restarts: state.restarts,
        cpu_ns: state.cpu_ns,
        program: state.work.as_ref().map(|work| work.program.to_string()),
        update: state.update.map(|id| id.to_string()),
        waiting: worker.waiting(&workers),
        has_database_lock: state.calling.has_write_lock,
    };
    let rows = workers.iter().filter(|worker| is_on(worker.instance.id)).map(row);
    let passes = |row: &Row| {
        filters::fits(&wanted.kind, row.kind)
            && filters::fits(&wanted.user, row.user.as_deref().unwrap_or_default())
            && (row.busy_ms.is_some() || !wanted.busy)
    };
    Ok(Report::partial(unreachable).with_rows(rows.filter(passes).collect(), COLUMNS, "No work process is found."))
}
