//! Checks a set of profiles as a whole, and derives the landscape from it.

use std::collections::{BTreeSet, HashSet};
use std::str::FromStr;

use serde::Serialize;

use super::central_services::{self, kind_of};
use super::parameters::{self, *};
use super::profile::Profile;
use super::values::Values;
use super::{
    DatabaseUrl, HostId, Instance, InstanceKind, Landscape, MAX_WORK_PROCESSES, MAX_WORK_PROCESSES_PER_INSTANCE,
    PhysicalHost, ProfileSet, Service, Settings, VirtualHost,
};
use crate::lock::{InstanceId, size};
use crate::protocol::WorkKind;
use crate::protocol::sapcontrol::Method;
use crate::source::{Finding, Findings, HIDDEN, Severity, without_password};

const MAX_FINDINGS: usize = 50;
const COMMAND_LINE: &str = "--set";

/// `--set NAME=VALUE`
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    pub(super) name: String,
    pub(super) value: String,
}

/// Hides a password.
impl std::fmt::Display for Override {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&without_password(&format!("{}={}", self.name, self.value)))
    }
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
            Some((name, value)) if !name.is_empty() => Ok(Self { name: name.into(), value: value.into() }),
            _ => Err("write NAME=VALUE".into()),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ShownValue {
    pub instance: String,
    pub name: String,
    pub value: String,
    /// A file's name, `--set` or `default`.
    pub source: String,
    pub line: Option<usize>,
    /// Whether it concerns the lab.
    pub used: bool,
}

pub struct Checked {
    pub landscape: Landscape,
    /// Warnings and notes.
    pub findings: Vec<Finding>,
    pub values: Vec<ShownValue>,
}

/// An instance with the values that it was made from.
pub(super) struct Draft<'a> {
    pub instance: Instance,
    pub values: Values<'a>,
}

pub fn check(set: &ProfileSet, overrides: &[Override]) -> Result<Checked, Findings> {
    let mut command_line = Profile::empty(COMMAND_LINE);
    for (position, Override { name, value }) in (1..).zip(overrides) {
        command_line.define(name, value, position, &format!("{name}={value}"));
    }
    let mut findings = set.findings.clone();
    check_names(
        [&command_line, &set.default].into_iter().chain(set.instances.iter().map(|(_, profile)| profile)),
        &mut findings,
    );
    if set.instances.is_empty() {
        let error = Finding::error(format!("{} has no instance profile", set.label));
        findings
            .push(error.help("one is named like LAB_D01_app1; `enqlab init classic DIR` makes a set to start from"));
    }
    let mut drafts = Vec::new();
    for (file, profile) in &set.instances {
        if central_services::is_foreign(set, file, profile) {
            findings.push(Finding::new(
                Severity::Note,
                format!("{} is not started: it is no ABAP instance", profile.label),
            ));
            continue;
        }
        let mut values = Values::new([&command_line, profile, &set.default], file);
        findings.append(&mut values.findings);
        let Some(mut new) = draft(values, &mut findings) else { continue };
        // Real systems often have a D00 on each host, where a lab needs names that differ.
        let is_namesake = |other: &Draft| {
            other.instance.name == new.instance.name && other.instance.host.name != new.instance.host.name
        };
        if file.instance.eq_ignore_ascii_case(&new.instance.name) && drafts.iter().any(is_namesake) {
            new.instance.name += &format!("_{}", new.instance.host.name);
            findings.push(Finding::new(
                Severity::Note,
                format!("another host has a {} too, so the lab calls this one {}", file.instance, new.instance.name),
            ));
        }
        drafts.push(new);
    }
    if drafts.is_empty() && !findings.iter().any(Finding::is_error) {
        findings.push(Finding::error(format!("{} has no ABAP instance", set.label)));
    }
    drafts.sort_by_key(|draft| draft.instance.number);
    let landscape = if findings.iter().any(Finding::is_error) { None } else { assemble(&mut drafts, &mut findings) };
    let findings = tidy(findings);
    match landscape.filter(|_| !findings.iter().any(Finding::is_error)) {
        Some(landscape) => {
            let values = drafts.iter().flat_map(|draft| shown_values(draft, &landscape)).collect();
            Ok(Checked { landscape, findings, values })
        }
        None => Err(Findings(findings)),
    }
}

/// Errors first, each once although every instance reads `DEFAULT.PFL`, and not too many.
fn tidy(mut findings: Vec<Finding>) -> Vec<Finding> {
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.to_string()));
    findings.sort_by_key(|finding| finding.severity);
    if findings.len() > MAX_FINDINGS {
        let more = findings.drain(MAX_FINDINGS..).count();
        findings.push(Finding::new(Severity::Note, format!("{more} more findings are not shown")));
    }
    findings
}

fn check_names<'a>(profiles: impl Iterator<Item = &'a Profile>, findings: &mut Vec<Finding>) {
    let mut ignored = HashSet::new();
    for profile in profiles {
        for (index, definition) in profile.definitions.iter().enumerate() {
            let name = &definition.name;
            let about = |finding: Finding| Finding {
                parameter: Some(name.clone()),
                ..finding.at(profile.place_of_name(index))
            };
            if parameters::find(name).is_some() {
                let last =
                    profile.definitions_of(name).last().filter(|&&last| last != index && profile.label != COMMAND_LINE);
                let again = last.map(|&last| {
                    format!("{name} is set again in line {}, and that counts", profile.definitions[last].line)
                });
                findings.extend(again.map(|message| about(Finding::warning(message))));
            } else if name.starts_with('_') || ignored.contains(name) {
                continue;
            } else if let Some(near) = parameters::near_miss(name) {
                // A real system's file may have a parameter that only looks like one of ours.
                let severity = if profile.label == COMMAND_LINE { Severity::Error } else { Severity::Warning };
                findings.push(about(
                    Finding::new(severity, format!("{name} is not a known parameter"))
                        .help(format!("did you mean `{near}`?")),
                ));
            } else if profile.label == COMMAND_LINE {
                findings.push(about(Finding::warning(format!("{name} does not concern the lab"))));
            } else {
                ignored.insert(name);
            }
        }
    }
    findings.extend(match ignored.len() {
        0 => None,
        1 => Some(Finding::new(Severity::Note, "1 parameter does not concern the lab")),
        count => Some(Finding::new(Severity::Note, format!("{count} parameters do not concern the lab"))),
    });
}

/// A host's name without its domain.
pub(super) fn short(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}

fn draft<'a>(values: Values<'a>, findings: &mut Vec<Finding>) -> Option<Draft<'a>> {
    let count = |parameter| values.number(parameter).map(|count| count as u16);
    let kind = kind_of(values.text(INSTANCE)?);
    let (local_host, is_application) = (short(values.text(HOST)?), kind == InstanceKind::Application);
    let count = |parameter| if is_application { count(parameter) } else { Some(0) };
    let instance = Instance {
        id: InstanceId(0),
        kind,
        name: values.text(INSTANCE)?.into(),
        number: values.number(NUMBER)? as u8,
        server_name: values.text(SERVER_NAME)?.into(),
        host: PhysicalHost {
            name: if is_application { local_host } else { short(values.text(PHYSICAL_HOST)?) }.into(),
            id: HostId(0),
        },
        virtual_host: (!is_application).then(|| VirtualHost(local_host.into())),
        wrong_server: None,
        work_processes: [count(DIALOG)?, count(BATCH)?, count(UPDATE)?, count(UPDATE2)?, count(ENQUEUE).unwrap_or(0)],
        first_client: 0,
        settings: Settings::read(&values)?,
    };
    if is_application && instance.count(WorkKind::Dialog) == 0 {
        findings.push(values.about(DIALOG, Finding::error("an instance needs at least one dialog work process")));
    }
    let total = instance.work_kinds().count();
    if total > MAX_WORK_PROCESSES_PER_INSTANCE as usize {
        let message =
            format!("the instance has {total} work processes in all; the limit is {MAX_WORK_PROCESSES_PER_INSTANCE}");
        findings.push(values.about(DIALOG, Finding::error(message)));
    }
    if !instance.name.ends_with(&format!("{:02}", instance.number)) {
        let message = format!("{:02} is not the number in the instance's name, {}", instance.number, instance.name);
        findings.push(values.about(NUMBER, Finding::warning(message)));
    }
    check_protected_methods(&values, findings);
    Some(Draft { instance, values })
}

/// A real profile may name methods that the lab lacks, so only what looks like a slip is reported.
fn check_protected_methods(values: &Values, findings: &mut Vec<Finding>) {
    for word in values.text(PROTECTED_METHODS).unwrap_or_default().split_whitespace().skip(1) {
        let name = word.trim_start_matches(['+', '-']);
        let near = crate::source::nearest(name, Method::ALL.iter().map(|method| method.name()));
        if let Some(near) = near.filter(|near| !near.eq_ignore_ascii_case(name)) {
            let warning = Finding::warning(format!("there is no method {name}, so `{word}` has no effect"));
            findings.push(values.about(PROTECTED_METHODS, warning.help(format!("did you mean {near}?"))));
        }
    }
}

fn assemble(drafts: &mut [Draft], findings: &mut Vec<Finding>) -> Option<Landscape> {
    let errors = findings.len();
    check_distinct(drafts, findings);
    let sid = agreed(drafts, SID, findings)?.1.to_string();
    if findings.len() > errors {
        return None;
    }
    let (message, enqueue) = match central_services::find(drafts, findings)? {
        Some(central) => (central, central),
        None => {
            let message = message_instance(drafts, findings)?;
            let enqueue = enqueue_instance(drafts, message, findings)?;
            if !drafts[enqueue].values.is_written(ENQUEUE) {
                drafts[enqueue].instance.work_processes[WorkKind::Enqueue as usize] = 1;
            }
            (message, enqueue)
        }
    };
    let (mut hosts, mut clients) = (Vec::new(), 0);
    for (id, Draft { instance, .. }) in (0..).zip(drafts.iter_mut()) {
        instance.id = InstanceId(id);
        instance.host = host_named(&mut hosts, &instance.host.name);
        instance.first_client = clients as u16;
        clients += instance.work_kinds().count();
    }
    let standalone = drafts[enqueue]
        .instance
        .is_clustered()
        .then(|| central_services::assemble(drafts, enqueue, &mut hosts, findings));
    let port = |parameter, base: u16| {
        let written = drafts[message].values.number(parameter).filter(|&port| port != 0);
        written.map_or(base + u16::from(drafts[message].instance.number), |port| port as u16)
    };
    let landscape = Landscape {
        sid,
        hosts,
        standalone,
        database: database(drafts, findings),
        instances: drafts.iter().map(|draft| draft.instance.clone()).collect(),
        enqueue_instance: InstanceId(enqueue as u8),
        message_instance: InstanceId(message as u8),
        message_ports: [port(MESSAGE_PORT, 3600), port(INTERNAL_PORT, 3900)],
    };
    check_ports(drafts, &landscape, findings);
    check_sizes(drafts, enqueue, &landscape, findings);
    check_update_servers(drafts, &landscape, findings);
    Some(landscape)
}

/// Unlike with other values, case counts, and so does an instance that has none.
fn database(drafts: &[Draft], findings: &mut Vec<Finding>) -> Option<DatabaseUrl> {
    let (first, url) = drafts.iter().find_map(|draft| Some((draft, draft.values.text(DATABASE)?)))?;
    if let Some(other) = drafts.iter().find(|draft| draft.values.text(DATABASE) != Some(url)) {
        let error = Finding::error(format!("it differs between {} and {}", first.instance.name, other.instance.name));
        findings.push(first.values.about(DATABASE, error.help("give it one value, in DEFAULT.PFL")));
    }
    url.parse().ok()
}

/// Finds a host, or adds it.
pub(super) fn host_named(hosts: &mut Vec<PhysicalHost>, name: &str) -> PhysicalHost {
    hosts.iter().find(|host| host.name.eq_ignore_ascii_case(name)).cloned().unwrap_or_else(|| {
        let host = PhysicalHost { name: name.into(), id: HostId(hosts.len() as u8 + 1) };
        hosts.push(host.clone());
        host
    })
}

fn check_distinct(drafts: &[Draft], findings: &mut Vec<Finding>) {
    for (position, Draft { instance, values }) in drafts.iter().enumerate() {
        let clash = drafts[..position].iter().find_map(|earlier| {
            let other = &earlier.instance;
            let (parameter, what) = if other.name == instance.name {
                (INSTANCE, format!("the name {}", instance.name))
            } else if other.number == instance.number && other.host.name.eq_ignore_ascii_case(&instance.host.name) {
                (NUMBER, format!("port {} on {}", 3200 + u16::from(instance.number), instance.host.name))
            } else if other.server_name.eq_ignore_ascii_case(&instance.server_name) {
                (SERVER_NAME, format!("the server name {}", instance.server_name))
            } else {
                return None;
            };
            let message =
                format!("two instances have {what}: {} and {}", earlier.values.profile_label(), values.profile_label());
            let written = if values.is_written(parameter) || !earlier.values.is_written(parameter) {
                values
            } else {
                &earlier.values
            };
            Some(written.about(parameter, Finding::error(message)))
        });
        findings.extend(clash);
    }
}

/// The value of a parameter that holds for the whole system, and an instance that has it.
pub(super) fn agreed<'a>(
    drafts: &'a [Draft],
    parameter: &Parameter,
    findings: &mut Vec<Finding>,
) -> Option<(&'a Draft<'a>, &'a str)> {
    let mut values = drafts.iter().filter_map(|draft| Some((draft, draft.values.text(parameter)?)));
    let (first, expected) = values.next()?;
    if let Some((other, found)) = values.find(|(_, found)| !found.eq_ignore_ascii_case(expected)) {
        let message =
            format!("it is `{found}` for {}, but `{expected}` for {}", other.instance.name, first.instance.name);
        findings.push(other.values.about(parameter, Finding::error(message).help("give it one value, in DEFAULT.PFL")));
    }
    Some((first, expected))
}

fn message_instance(drafts: &[Draft], findings: &mut Vec<Finding>) -> Option<usize> {
    let written = agreed(drafts, MESSAGE_HOST, findings);
    let on_host =
        |draft: &Draft| written.is_none_or(|(_, host)| draft.instance.host.name.eq_ignore_ascii_case(short(host)));
    // The M in a name such as DVEBMGS00 stands for the message server.
    let found =
        (0..drafts.len()).filter(|&i| on_host(&drafts[i])).min_by_key(|&i| !drafts[i].instance.name.contains('M'));
    if let (None, Some((draft, host))) = (found, written) {
        let hosts: BTreeSet<&str> = drafts.iter().map(|draft| draft.instance.host.name.as_str()).collect();
        let error = Finding::error(format!("no instance runs on `{host}`"));
        findings.push(
            draft.values.about(MESSAGE_HOST, error.help(format!("the hosts are {}", Vec::from_iter(hosts).join(", ")))),
        );
    }
    found
}

fn enqueue_instance(drafts: &[Draft], message: usize, findings: &mut Vec<Finding>) -> Option<usize> {
    let Some((draft, name)) = agreed(drafts, ENQUEUE_NAME, findings) else { return Some(message) };
    let found = drafts.iter().position(|draft| draft.instance.server_name.eq_ignore_ascii_case(name));
    if found.is_none() {
        let names: Vec<&str> = drafts.iter().map(|draft| draft.instance.server_name.as_str()).collect();
        let error = Finding::error(format!("no instance has the server name `{name}`"));
        findings
            .push(draft.values.about(ENQUEUE_NAME, error.help(format!("the server names are {}", names.join(", ")))));
    }
    found
}

fn check_update_servers(drafts: &[Draft], landscape: &Landscape, findings: &mut Vec<Finding>) {
    for Draft { instance, values } in drafts {
        let Some(name) = &instance.settings.update_server else { continue };
        if landscape.update_servers(instance, WorkKind::Update).next().is_none() {
            let servers = landscape.instances.iter().filter(|instance| instance.count(WorkKind::Update) > 0);
            let help = crate::source::did_you_mean(name, servers.map(|instance| instance.server_name.as_str()));
            let error = Finding::error(format!("no instance with update work processes has the server name `{name}`"));
            findings.push(values.about(UPDATE_NAME, error.help(help)));
        }
    }
}

fn check_ports(drafts: &[Draft], landscape: &Landscape, findings: &mut Vec<Finding>) {
    let central = landscape.message_instance();
    for (service, parameter) in [(Service::Logon, MESSAGE_PORT), (Service::Internal, INTERNAL_PORT)] {
        let port = landscape.port(central, service);
        let values = &drafts[usize::from(central.id.0)].values;
        let users = landscape
            .services()
            .filter(|&(other, service)| other.host == central.host && landscape.port(other, service) == port);
        if users.count() > 1 && values.is_written(parameter) {
            let message = format!("port {port} on {} is used by another of the system's processes", central.host.name);
            findings.push(values.about(parameter, Finding::error(message)));
        }
    }
}

fn check_sizes(drafts: &[Draft], enqueue: usize, landscape: &Landscape, findings: &mut Vec<Finding>) {
    let Draft { instance: holder, values } = &drafts[enqueue];
    let total = landscape.work_processes();
    let minimum_kb = size::minimum_kb(drafts.len(), total);
    if total > MAX_WORK_PROCESSES {
        let message = format!("the system has {total} work processes in all; the limit is {MAX_WORK_PROCESSES}");
        findings.push(values.about(DIALOG, Finding::error(message)));
    } else if holder.settings.table_kb < minimum_kb {
        let message = format!("a system with {total} work processes needs a table of at least {minimum_kb}KB");
        findings.push(values.about(TABLE_SIZE, Finding::error(message)));
    }
    if holder.count(WorkKind::Enqueue) > 2 {
        let warning = Finding::warning(format!(
            "{} enqueue work processes are of no use: the first idle one is always chosen",
            holder.count(WorkKind::Enqueue)
        ));
        findings.push(values.about(ENQUEUE, warning.help("one is usually enough, and two serve a very large system")));
    }
    if holder.count(WorkKind::Enqueue) == 0 && drafts.len() > 1 && !holder.is_clustered() {
        let message = format!(
            "{} holds the lock table but has no enqueue work process, so the other instances cannot lock",
            holder.name
        );
        findings.push(values.about(ENQUEUE, Finding::warning(message)));
    }
    let mut misplaced = drafts
        .iter()
        .filter(|draft| !draft.instance.is_clustered() && draft.instance.settings.table_kb != holder.settings.table_kb);
    findings.extend(misplaced.find(|draft| draft.values.is_in_own_profile(TABLE_SIZE)).map(|draft| {
        draft
            .values
            .about(TABLE_SIZE, Finding::warning(format!("it has no effect here: {} holds the lock table", holder.name)))
    }));
    let mut idle =
        drafts.iter().filter(|draft| draft.instance.id != holder.id && draft.instance.count(WorkKind::Enqueue) > 0);
    findings.extend(idle.next().map(|Draft { instance, values }| {
        let message = format!(
            "an enqueue work process on {} never gets work: {} holds the lock table",
            instance.name, holder.name
        );
        values.about(ENQUEUE, Finding::warning(message))
    }));
}

fn shown_values(Draft { instance, values }: &Draft, landscape: &Landscape) -> Vec<ShownValue> {
    let derived = |name: &str| {
        let known = [
            (MESSAGE_HOST, landscape.message_instance().host.name.clone()),
            (MESSAGE_PORT, landscape.message_ports[0].to_string()),
            (INTERNAL_PORT, landscape.message_ports[1].to_string()),
            (ENQUEUE_NAME, landscape.enqueue_instance().server_name.clone()),
            (ENQUEUE, instance.count(WorkKind::Enqueue).to_string()),
        ];
        known.into_iter().find(|(parameter, _)| parameter.name == name).map(|(_, value)| (value, "default", 0))
    };
    let others: BTreeSet<&str> = values.written_names().filter(|name| parameters::find(name).is_none()).collect();
    let names = parameters::ALL
        .iter()
        .map(|parameter| (parameter.name, true))
        .chain(others.into_iter().map(|name| (name, false)));
    let shown = |(name, used): (&str, bool)| {
        let (value, source, line) = values.shown(name).or_else(|| derived(name))?;
        // The URL may take its password from another parameter.
        let password = landscape.database.as_ref().and_then(DatabaseUrl::password);
        let value = match !used && (password.is_some_and(|text| value.contains(text)) || values.feeds(DATABASE, name)) {
            true => HIDDEN.into(),
            false => without_password(&value).into(),
        };
        let line = (line > 0 && source != COMMAND_LINE).then_some(line);
        let source = source.rsplit('/').next().unwrap_or(source).into();
        Some(ShownValue { instance: instance.name.clone(), name: name.into(), value, source, line, used })
    };
    names.filter_map(shown).collect()
}
