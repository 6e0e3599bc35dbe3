//! `updates`: the update requests, and what an operator can do with them.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::Format::{Flag, Text, Time};
use super::report::timestamp;
use super::survey::{count, tell_dispatchers};
use super::{Column, Report, filters, operator_name, unexpected};
use crate::lab::{Operator, Running};
use crate::lock::{Holder, OwnerId};
use crate::protocol::operator::{DatabaseOrder, Inquiry, Order, Response};
use crate::protocol::update::{UpdateChoice, UpdateRequest, UpdateState};
use crate::source::counted;

#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Option<Action>,
    /// Only this user's requests; `*` stands for any text
    #[arg(long)]
    user: Option<String>,
    /// Only those in this state
    #[arg(long, ignore_case = true, value_parser = UpdateState::SHOWN)]
    state: Option<String>,
    /// Only those committed at least this long ago, such as 10m
    #[arg(long, value_name = "TIME", value_parser = filters::age)]
    older_than: Option<std::time::Duration>,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Action {
    /// Let update requests run again
    Activate,
    /// Keep update requests waiting, with their locks, until `activate` or the next `up`
    Deactivate,
    /// Run requests that have failed, or that rdisp/vbstart holds back
    Repeat(Choice),
    /// Discard requests for good, and release their locks
    Delete(Choice),
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Choice {
    /// As `updates` lists them [default: all]
    #[arg(value_name = "ID")]
    ids: Vec<OwnerId>,
    /// Only this user's
    #[arg(long, value_parser = Holder::user_name)]
    user: Option<String>,
}

pub fn run(running: &Running, arguments: &Arguments) -> Result<Report> {
    let (operator, by) = (&mut running.any_operator(), operator_name());
    let chosen = |Choice { ids, user }: &Choice| UpdateChoice { ids: ids.clone(), user: user.clone() };
    let mut moved = |order, done| {
        let count = count(operator, &Order::Database(order))?;
        anyhow::Ok(
            Report::done(format!("{done} {}.", counted(count as usize, "update request")))
                .with_fields(json!({ "count": count })),
        )
    };
    let report = match &arguments.action {
        None => return list(running, operator, arguments),
        Some(Action::Repeat(choice)) => moved(DatabaseOrder::RepeatUpdates { choice: chosen(choice), by }, "Started")?,
        Some(Action::Delete(choice)) => moved(DatabaseOrder::DeleteUpdates { choice: chosen(choice), by }, "Deleted")?,
        Some(switch) => {
            let active = *switch == Action::Activate;
            let changed =
                operator.ask(&Order::Database(DatabaseOrder::SwitchUpdate { active, by }))? == Response::Changed(true);
            Report::done(if active { "The update is active." } else { DEACTIVATED })
                .with_fields(json!({ "active": active, "changed": changed }))
        }
    };
    let (sweepers, _) = tell_dispatchers(running, &Inquiry::SweepUpdates);
    let warning =
        (sweepers == 0).then(|| "no dispatcher answers, so no request runs until an instance starts".to_string());
    Ok(Report { warnings: warning.into_iter().collect(), ..report })
}

const DEACTIVATED: &str = "The update is deactivated: requests wait and keep their locks until `updates activate`.";

/// Also says whether the update is active.
pub fn requests(operator: &mut Operator) -> Result<(Vec<UpdateRequest>, bool)> {
    let (mut all, mut cursor) = (Vec::new(), 0);
    loop {
        let Response::Updates { requests, active, next } =
            operator.ask(&Order::Database(DatabaseOrder::Updates { cursor }))?
        else {
            return Err(unexpected());
        };
        all.extend(requests);
        let Some(next) = next else { return Ok((all, active)) };
        cursor = next;
    }
}

fn list(running: &Running, operator: &mut Operator, wanted: &Arguments) -> Result<Report> {
    #[derive(Serialize)]
    struct Row {
        id: String,
        user: String,
        state: &'static str,
        /// The part that is due, or that has failed.
        part: &'static str,
        held: bool,
        instance: String,
        client: String,
        tcode: String,
        since: String,
        modules: String,
        message: Option<String>,
    }
    const COLUMNS: &[Column] = &[
        Column("id", "ID", Text),
        Column("user", "User", Text),
        Column("instance", "Instance", Text),
        Column("since", "Since", Time),
        Column("state", "State", Text),
        Column("part", "Part", Text),
        Column("held", "Held", Flag),
        Column("modules", "Modules", Text),
        Column("message", "Message", Text),
    ];
    let row = |UpdateRequest { id, caller, instance, created_us, modules, state, message }| Row {
        id: id.to_string(),
        user: caller.holder.user().into(),
        state: state.shown(),
        part: if matches!(state, UpdateState::Released | UpdateState::ErrorV2) { "V2" } else { "V1" },
        held: state == UpdateState::Held,
        instance,
        client: format!("{:03}", caller.holder.client()),
        tcode: caller.holder.tcode().into(),
        since: timestamp(created_us),
        modules: modules
            .iter()
            .map(|module| module.call.program.clone() + if module.v2 { " (V2)" } else { "" })
            .collect::<Vec<_>>()
            .join(", "),
        message,
    };
    let (requests, is_active) = requests(operator)?;
    let older_than = wanted.older_than.map(|least| (least, running.update_ages(&requests)));
    let passes = |request: &UpdateRequest| {
        filters::fits(&wanted.user, request.caller.holder.user())
            && filters::fits(&wanted.state, request.state.shown())
            && older_than.as_ref().is_none_or(|(least, age)| age(request) >= *least)
    };
    let rows: Vec<Row> = requests.into_iter().filter(passes).map(row).collect();
    let held = rows
        .iter()
        .any(|row| row.held)
        .then_some("Held requests are from before the start (rdisp/vbstart = 0) or from a stepping session, and wait for `updates repeat`.");
    let report =
        Report { message: (!is_active).then_some(DEACTIVATED).or(held).map(String::from), ..Report::default() };
    Ok(report.with_fields(json!({ "active": is_active })).with_rows(
        rows,
        COLUMNS,
        if *wanted == Arguments::default() { "No update request is open." } else { "No request matches." },
    ))
}
