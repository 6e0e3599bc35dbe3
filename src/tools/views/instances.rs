//! `instances`: their addresses, routes and states.

use anyhow::Result;
use serde::Serialize;

use super::declaration::{ConsolePage, Context, Declaration};
use crate::client::Running;
use crate::client::survey::Survey;
use crate::report::Format::{Id, Text};
use crate::report::{Column, Report};
use crate::system::control::calls;
use crate::system::landscape::{Generation, Instance, Service, System};
use crate::system::protocol::WorkKind;
use crate::system::protocol::enqueue::Route;

#[derive(Clone, Debug, PartialEq, clap::Args)]
pub struct Arguments {}

impl Declaration for Arguments {
    const EXAMPLE: &str = "instances";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[ConsolePage::plain("instances", "Instances", Some("SM51"), "instances")];

    fn only_looks(&self) -> bool {
        true
    }

    fn shows_what_is_stored(&self) -> bool {
        false
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        instances(&running.located())
    }
}

#[derive(Serialize)]
pub struct InstanceRow {
    instance: String,
    host: String,
    server_name: String,
    number: u8,
    address: String,
    virtual_host: Option<String>,
    dispatcher_port: Option<u16>,
    route: Option<Route>,
    services: String,
    state: &'static str,
    sapcontrol_url: String,
    metrics_url: String,
}

pub const INSTANCE_COLUMNS: &[Column] = &[
    Column("instance", "Instance", Text),
    Column("host", "Host", Text),
    Column("address", "Address", Text),
    Column("dispatcher_port", "Port", Id),
    Column("state", "State", Text),
    Column("route", "Lock route", Text),
    Column("services", "Services", Text),
];

pub fn instance_row(system: &System, instance: &Instance, state: &'static str) -> InstanceRow {
    let landscape = &system.landscape;
    let kinds = WorkKind::ALL.into_iter().filter(|&kind| instance.count(kind) > 0);
    let mut services: Vec<String> =
        kinds.map(|kind| format!("{} {}", instance.count(kind), kind.role().abbreviation())).collect();
    services.extend((landscape.message_instance().id == instance.id).then(|| "MSG".into()));
    let generation = if landscape.generation() == Some(Generation::Ensa1) { 1 } else { 2 };
    services.extend(
        instance
            .virtual_host
            .iter()
            .map(|host| format!("{} (ENSA{generation}) as {}", instance.main_role().noun(), host.0)),
    );
    InstanceRow {
        instance: instance.name.clone(),
        host: instance.host.name.clone(),
        server_name: instance.server_name.clone(),
        number: instance.number,
        address: system.instance_address(instance).to_string(),
        virtual_host: instance.virtual_host.clone().map(|host| host.0),
        dispatcher_port: (!instance.is_clustered()).then(|| landscape.port(instance, Service::Dispatcher)),
        route: (!instance.is_clustered()).then(|| landscape.route(instance)),
        services: services.join(", "),
        state,
        sapcontrol_url: format!("http://{}", system.address(instance, Service::Http)),
        metrics_url: format!("http://{}/metrics", system.address(instance, Service::Http)),
    }
}

pub fn instances(running: &Running) -> Result<Report> {
    let Survey { answers, unreachable } = running.survey(|start_service| start_service.ask(calls::Processes));
    let report = Report::partial(unreachable);
    let row = |instance: &Instance| {
        let list = answers.iter().find(|(answered, _)| answered.id == instance.id).map(|(_, list)| list);
        let main = list.map(|list| list.processes.iter().find(|process| process.role == instance.main_role()));
        let state = match main {
            Some(Some(process)) if process.paused => "paused",
            Some(Some(_)) if list.is_some_and(|list| list.is_stopping) => "stopping",
            Some(Some(_)) => "running",
            Some(None) => "stopped",
            None => "unknown",
        };
        instance_row(&running.system, instance, state)
    };
    Ok(report.with_rows(running.system.landscape.instances.iter().map(row).collect(), INSTANCE_COLUMNS, ""))
}
