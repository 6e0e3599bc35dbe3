//! `status`: every running process.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::declaration::{ConsolePage, Context, Declaration};
use crate::client::Running;
use crate::client::survey::Survey;
use crate::report::Format::{Flag, Id, Text};
use crate::report::{Column, Report};
use crate::system::control::calls;
use crate::system::protocol::Role;
use crate::system::protocol::control::Process;
use crate::system::protocol::control::ProcessList;
use crate::tools::lab::faults;

#[derive(Clone, Debug, PartialEq, clap::Args)]
pub struct Arguments {}

impl Declaration for Arguments {
    const EXAMPLE: &str = "status";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[];

    fn only_looks(&self) -> bool {
        true
    }

    fn shows_what_is_stored(&self) -> bool {
        false
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        status(&running.located())
    }
}

pub fn status(running: &Running) -> Result<Report> {
    #[derive(Serialize)]
    struct Row {
        /// None for the cluster manager.
        instance: Option<String>,
        host: Option<String>,
        role: Role,
        number: Option<u16>,
        pid: u32,
        paused: bool,
    }
    const COLUMNS: &[Column] = &[
        Column("instance", "Instance", Text),
        Column("host", "Host", Text),
        Column("role", "Role", Text),
        Column("number", "No", Id),
        Column("pid", "Pid", Id),
        Column("paused", "Paused", Flag),
    ];
    let Survey { answers, unreachable } = running.survey(|start_service| start_service.ask(calls::Processes));
    let mut report = Report::partial(unreachable);
    let is_paused = |pid| crate::os::process::Stat::read(pid).is_some_and(|stat| stat.is_paused());
    let manager =
        |pid| Row { instance: None, host: None, role: Role::ClusterManager, number: None, pid, paused: is_paused(pid) };
    let mut rows: Vec<Row> = running.cluster_manager().map(manager).into_iter().collect();
    for (instance, ProcessList { processes, warnings, .. }) in answers {
        report.warnings.extend(warnings);
        if processes.iter().all(|process| process.role != instance.main_role()) {
            report.warnings.push(format!("{} is not running; {} starts it", instance.name, running.way_back(instance)));
        }
        rows.extend(processes.into_iter().map(|Process { role, number, pid, paused, .. }| Row {
            instance: Some(instance.name.clone()),
            host: Some(instance.host.name.clone()),
            role,
            number: role.is_work_process().then_some(number),
            pid,
            paused,
        }));
    }
    let (system, lab) = (&running.system, running.system.folder.path());
    let (replication, ha, in_force) = (json!(running.replication()), faults::ha_state(running), running.faults());
    let mut message = format!("{} ({}) is up, in {}", system.landscape.sid, system.label, lab.display());
    if let Some(machines) = &system.machines {
        message += &format!(". This is {}, one of several machines.", machines.name);
        if system.landscape.standalone.is_some() {
            message += &format!(" Replication is {}.", replication.as_str().unwrap_or_default());
        }
    } else if system.landscape.standalone.is_some() {
        message +=
            &format!(". Replication is {}, and the cluster manager is {ha}.", replication.as_str().unwrap_or_default());
        report.warnings.extend(
            (ha == "off" && system.fault_state.ha_is_on())
                .then(|| "the cluster manager has died; `enqlab ha on` starts it".into()),
        );
    }
    report.message = Some(message);
    report.warnings.extend(in_force.iter().map(faults::describe).chain(system.landscape.describe_zones()));
    let fields = json!({ "lab": lab.to_string_lossy(), "landscape": system.label, "sid": system.landscape.sid, "replication": replication, "ha": ha, "faults": in_force });
    Ok(report.with_fields(fields).with_rows(rows, COLUMNS, "No start service answers."))
}
