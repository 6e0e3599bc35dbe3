//! `up`, `down`, `start` and `stop`.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use serde_json::json;

use super::{Report, views};
use crate::lab::{Lab, Plan, Started};
use crate::landscape::Override;
use crate::protocol::operator::Order;
use crate::source::BadInput;

pub fn up(lab: &Lab, landscape: &Path, overrides: &[Override], fresh: bool) -> Result<Report> {
    let began = Instant::now();
    let plan = Plan::new(landscape, overrides)?;
    let Started { system, cleaned_up } = lab.up(&plan, fresh)?;
    let time = began.elapsed();
    let message = format!(
        "{}{} ({}) is up after {} ms, in {}{}",
        if cleaned_up { "Cleaned up after a lab that was killed. " } else { "" },
        system.landscape.sid,
        system.label,
        time.as_millis(),
        if lab.is_throw_away() { "the throw-away lab " } else { "" },
        lab.path().display(),
    );
    let fields = json!({
        "lab": lab.path().to_string_lossy(),
        "landscape": system.label,
        "sid": system.landscape.sid,
        "cleaned_up": cleaned_up,
        "time_ns": time.as_nanos() as u64,
    });
    let rows =
        system.landscape.instances.iter().map(|instance| views::instance_row(&system, instance, "running")).collect();
    Ok(Report { findings: plan.checked.findings, ..Report::done(message) }.with_fields(fields).with_rows(
        rows,
        views::INSTANCE_COLUMNS,
        "",
    ))
}

pub fn down(lab: &Lab) -> Result<Report> {
    let (swept, shown) = (lab.down()?, lab.path().display());
    let message = match (swept.anything(), swept.processes) {
        (false, _) => format!("The lab in {shown} is not up, so there is nothing to end; `enqlab up` starts it."),
        (true, 0) => format!("Cleaned up after the killed lab in {shown}."),
        (true, processes) => format!("The lab in {shown} is down: {processes} processes have ended."),
    };
    Ok(Report::done(message).with_fields(json!({ "was_up": swept.processes > 0, "processes": swept.processes })))
}

pub fn control(lab: &Lab, instance: &str, host: Option<&str>, order: &Order) -> Result<Report> {
    let running = lab.running()?;
    let landscape = &running.system.landscape;
    let instance = landscape.find(instance)?;
    if let Some(host) = host.filter(|host| !host.eq_ignore_ascii_case(&instance.host.name)) {
        bail!(BadInput(format!("{} runs on {} and cannot move to {host}", instance.name, instance.host.name)));
    }
    let changed = running.control(instance, order)?;
    let state = match (*order == Order::Start, changed) {
        (true, true) => "is running",
        (true, false) => "was running already",
        (false, true) if landscape.enqueue_instance().id == instance.id => {
            "has stopped, and the lock table is gone with it"
        }
        (false, true) => "has stopped",
        (false, false) => "was not running. If it died, its locks stay until it starts again",
    };
    Ok(Report::done(format!("{} {state}.", instance.name))
        .with_fields(json!({ "instance": instance.name, "changed": changed })))
}
