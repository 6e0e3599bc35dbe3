//! `updates`: the update requests, and what an operator can do with them.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};

use super::declaration::{ConsolePage, Context, Declaration};
use super::filters;
use crate::client::Running;
use crate::client::progress::{Quiet, wait_for};
use crate::lock::{Holder, OwnerId};
use crate::report::Format::{Count, Flag, Text, Time};
use crate::report::{Column, Report, timestamp};
use crate::system::control::{StartServiceClient, calls};
use crate::system::protocol::inquiries;
use crate::system::protocol::update::{Activity, Module, UpdateChoice, UpdateRequest, UpdateState};
use crate::system::source::counted;
use crate::tools::arguments::operator_name;

/// A dispatcher kills a process that does not stop well before this.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const IDS_PER_FRAME: usize = 100_000;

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
    older_than: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Action {
    /// One request's modules, with their parameters
    Show {
        /// As `updates` lists it [default: the newest]
        id: Option<OwnerId>,
    },
    /// Let update requests run again
    Activate,
    /// Keep update requests waiting, with their locks, until `activate` or the next `up`
    Deactivate,
    /// Run requests that have failed, or that rdisp/vbstart holds back
    Repeat(Choice),
    /// Discard requests permanently: stop those that run, and release their locks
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

impl Declaration for Arguments {
    const EXAMPLE: &str = "updates";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[ConsolePage {
        filters: &[("user", "User")],
        details: Some("updates show"),
        ..ConsolePage::plain("updates", "Updates", Some("SM13"), "updates")
    }];

    fn only_looks(&self) -> bool {
        matches!(self.action, None | Some(Action::Show { .. }))
    }

    fn shows_what_is_stored(&self) -> bool {
        self.only_looks()
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        run(&running, self)
    }
}

fn run(running: &Running, arguments: &Arguments) -> Result<Report> {
    let (start_service, by) = (&mut running.any_start_service(), operator_name());
    let chosen = |Choice { ids, user }: &Choice| UpdateChoice { ids: ids.clone(), user: user.clone() };
    let moved = |done, count: usize| {
        Report::done(format!("{done} {}.", counted(count, "update request"))).with_fields(json!({ "count": count }))
    };
    let report = match &arguments.action {
        None => return list(running, start_service, arguments),
        Some(Action::Show { id }) => return show(start_service, *id),
        Some(Action::Repeat(choice)) => {
            moved("Started", start_service.ask(calls::RepeatUpdates { choice: chosen(choice), by })?)
        }
        Some(Action::Delete(choice)) => moved("Deleted", delete(running, start_service, chosen(choice), by)?),
        Some(switch) => {
            let active = *switch == Action::Activate;
            let changed = start_service.ask(calls::SwitchUpdate { active, by })?;
            Report::done(if active { "The update is active." } else { DEACTIVATED })
                .with_fields(json!({ "active": active, "changed": changed }))
        }
    };
    let is_swept = running.ask_dispatchers(inquiries::SweepUpdates).into_values().any(|swept| swept);
    let warning = (!is_swept).then(|| "no dispatcher answers, so no request runs until an instance starts".to_string());
    Ok(Report { warnings: warning.into_iter().collect(), ..report })
}

fn show(start_service: &mut StartServiceClient, id: Option<OwnerId>) -> Result<Report> {
    const COLUMNS: &[Column] =
        &[Column("part", "Part", Text), Column("module", "Module", Text), Column("parameters", "Parameters", Text)];
    let id = match id {
        Some(id) => id,
        None => start_service.update_requests()?.last().context("no update request is open")?.id,
    };
    let request = start_service.ask(calls::Update { id })?;
    let request = request.with_context(|| format!("there is no update request {id}; `updates` lists them"))?;
    let (user, state) = (request.caller.holder.user(), request.state.shown());
    let failure = request.message.as_ref().map(|message| format!(" It has failed: {message}")).unwrap_or_default();
    let row = |Module { call, v2, .. }: &Module| json!({ "part": if *v2 { "V2" } else { "V1" }, "module": call.program, "parameters": call.decode::<Value>() });
    let report = Report::done(format!("The update request {id} of {user} is in the state {state}.{failure}"));
    let report = report.with_fields(json!({ "id": id.to_string(), "user": user, "state": state }));
    Ok(report.with_rows(request.modules.iter().map(row).collect(), COLUMNS, "It has no module."))
}

/// Gives the number of requests.
fn delete(
    running: &Running,
    start_service: &mut StartServiceClient,
    choice: UpdateChoice,
    by: String,
) -> Result<usize> {
    let mut meant = start_service.update_requests()?;
    meant.retain(|request| choice.includes(request.id, request.caller.holder.user()));
    let is_complete = choice.ids.iter().all(|id| meant.iter().any(|request| request.id == *id));
    // With an ID that names no request, the order is refused, and nothing must be stopped for it.
    let ids: Vec<OwnerId> = meant.iter().filter(|one| is_complete && one.state.is_due()).map(|one| one.id).collect();
    let suspend_some = |ids: &[OwnerId]| running.ask_dispatchers(inquiries::SuspendUpdates { ids: ids.into() }).total();
    let suspend = || ids.chunks(IDS_PER_FRAME).map(suspend_some).sum::<usize>();
    // First, since a running request may hold the write lock that its deletion needs.
    wait_for("", Some(STOP_TIMEOUT), &mut Quiet, || Ok(suspend() == 0))?;
    let deleted = start_service.ask(calls::DeleteUpdates { choice, by })?;
    // A sweep may have begun one of them meanwhile.
    wait_for("", Some(STOP_TIMEOUT), &mut Quiet, || Ok(suspend() == 0))?;
    Ok(deleted)
}

/// What the dispatchers know of a request, and the database does not.
#[derive(Default)]
struct Attempts {
    count: u32,
    last_cause: Option<String>,
    running_in: Option<String>,
}

fn attempts(running: &Running) -> HashMap<OwnerId, Attempts> {
    let answers = running.ask_dispatchers(inquiries::UpdateActivity).answers;
    let mut all: HashMap<OwnerId, Attempts> = HashMap::new();
    for (instance, activities) in answers {
        for Activity { id, work_process, setbacks } in activities {
            let attempts = all.entry(id).or_default();
            if let Some(number) = work_process {
                attempts.running_in = Some(format!("{} W{number}", instance.name));
            }
            if let Some(setbacks) = setbacks {
                attempts.count = attempts.count.saturating_add(setbacks.attempts);
                attempts.last_cause = Some(setbacks.last_cause);
            }
        }
    }
    all
}

const DEACTIVATED: &str = "The update is deactivated: requests wait and keep their locks until `updates activate`.";

fn list(running: &Running, start_service: &mut StartServiceClient, wanted: &Arguments) -> Result<Report> {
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
        /// The work process.
        running_in: Option<String>,
        /// At the part that is due, with the one that is running.
        attempts: u32,
        last_cause: Option<String>,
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
        Column("attempts", "Attempts", Count),
        Column("message", "Message", Text),
    ];
    let (requests, is_active) = (start_service.update_requests()?, start_service.ask(calls::IsUpdateActive)?);
    let is_under_way =
        |state: UpdateState| !matches!(state, UpdateState::Held | UpdateState::Error | UpdateState::ErrorV2);
    let mut live = if requests.iter().any(|one| is_under_way(one.state)) { attempts(running) } else { HashMap::new() };
    let row = |UpdateRequest { id, caller, instance, created_us, modules, state, message, attempts, last_cause }| {
        let live = live.remove(&id).filter(|_| is_under_way(state)).unwrap_or_default();
        let last_cause = live.last_cause.or(last_cause);
        let name = |module: &Module| module.call.program.clone() + if module.v2 { " (V2)" } else { "" };
        Row {
            id: id.to_string(),
            user: caller.holder.user().into(),
            state: state.shown(),
            part: if matches!(state, UpdateState::V2Due | UpdateState::ErrorV2) { "V2" } else { "V1" },
            held: state == UpdateState::Held,
            instance,
            client: format!("{:03}", caller.holder.client()),
            tcode: caller.holder.tcode().into(),
            since: timestamp(created_us),
            modules: modules.iter().map(name).collect::<Vec<_>>().join(", "),
            attempts: attempts.saturating_add(live.count).saturating_add(live.running_in.is_some().into()),
            running_in: live.running_in,
            message: message.or_else(|| last_cause.as_ref().map(|cause| format!("the last attempt ended: {cause}"))),
            last_cause,
        }
    };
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
