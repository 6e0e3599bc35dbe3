//! `init` and `profile`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::client::{Lab, Plan, Running};
use crate::report::Format::{Id, Text};
use crate::report::{Column, Report};
use crate::system::abapgit;
use crate::system::landscape::{
    BUNDLED, Checked, Edit, Generation, Origin, Override, ProfileSet, parameters, split_ascs,
};
use crate::system::lock_objects;
use crate::system::source::{BadInput, cut_message, did_you_mean};
use crate::tools::arguments::operator_name;

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Action {
    /// Report each problem in the profiles, with its file and line
    Check {
        /// The folder of profiles
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Check with this parameter overridden, as `up --set` would
        #[arg(long = "set", value_name = "NAME=VALUE")]
        overrides: Vec<Override>,
        /// Also list the parameters that the lab ignores
        #[arg(long)]
        ignored: bool,
    },
    /// Change a parameter of the running system, until each instance's next start
    #[command(visible_alias = "rz11")]
    Set(Set),
    /// List each parameter's value and where it comes from
    Show {
        /// The folder of profiles
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Only this instance [default: all]
        instance: Option<String>,
        /// Show the values with this parameter overridden, as `up --set` would
        #[arg(long = "set", value_name = "NAME=VALUE")]
        overrides: Vec<Override>,
    },
    /// Turn a central instance's profiles into those of an ASCS, a replicator and application instances
    SplitAscs {
        /// The folder of profiles
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// A new folder; DIR is left as it is [default: only list the changes]
        #[arg(value_name = "OUT")]
        out: Option<PathBuf>,
        /// The generation of the enqueue server
        #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=2))]
        ensa: u8,
    },
    /// List the parameters that a lab understands
    Parameters,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Set {
    /// The parameter and its new value
    #[arg(value_name = "NAME=VALUE")]
    setting: Override,
    /// Only on this instance [default: on all]
    #[arg(long, value_name = "INSTANCE")]
    on: Option<String>,
}

pub fn set(mut running: Running, Set { setting, on }: &Set) -> Result<Report> {
    let landscape = running.system.landscape.clone();
    ensure!(on.is_none() || setting.instance().is_none(), BadInput("name the instance only once".into()));
    let named = on.as_deref().or(setting.instance()).map(|name| landscape.find(name)).transpose()?;
    let is_servers = [parameters::HA_TIMEOUT, parameters::STALE_AGE].iter().any(|it| it.name == setting.parameter());
    let holder = landscape.enqueue_instance();
    if let Some(instance) = named.filter(|it| if is_servers { it.id != holder.id } else { it.is_clustered() }) {
        let reader = if is_servers { &holder.name } else { "an application instance" };
        bail!(BadInput(format!("{} has no effect on {}; name {reader}", setting.parameter(), instance.name)));
    }
    let instances = named.map_or_else(|| landscape.instances.iter().collect(), |instance| vec![instance]);
    let (ids, names): (Vec<_>, Vec<&str>) =
        instances.iter().map(|instance| (instance.id, instance.name.as_str())).unzip();
    running.set_parameter(setting, &ids, &operator_name())?;
    let message = format!(
        "{setting} is now in effect on {}. No profile has changed, so an instance's next `start` undoes it.",
        names.join(", ")
    );
    Ok(Report::done(message).with_fields(json!({ "parameter": setting.parameter(), "instances": names })))
}

/// Each written parameter that the lab does not read, once for each line that sets it. A value may be a secret.
fn ignored_rows(checked: &Checked) -> Vec<Value> {
    let ignored = checked.values.iter().filter(|value| !value.used);
    let places: BTreeSet<_> = ignored.map(|value| (&value.name, &value.source, value.line)).collect();
    places.into_iter().map(|(name, source, line)| json!({ "name": name, "source": source, "line": line })).collect()
}

pub fn run(lab: &Lab, action: &Action) -> Result<Report> {
    match action {
        Action::Set(arguments) => set(lab.running()?, arguments),
        Action::Check { folder, overrides, ignored } => {
            const COLUMNS: &[Column] = &[
                Column("name", "Ignored parameter", Text),
                Column("source", "Source", Text),
                Column("line", "Line", Id),
            ];
            let checked = Plan::new(folder, overrides)?.checked;
            let landscape = &checked.landscape;
            let message = format!(
                "The profiles describe {} with {}. {} holds the lock table, and {} runs the message server.",
                landscape.sid,
                crate::system::source::counted(landscape.instances.len(), "instance"),
                landscape.enqueue_instance().name,
                landscape.message_instance().name
            );
            let fields = json!({ "sid": landscape.sid, "instances": landscape.instances.len() });
            let rows = ignored_rows(&checked);
            let mut findings = checked.findings;
            for finding in findings.iter_mut().filter(|_| *ignored) {
                finding.help.take_if(|help| help.contains("--ignored"));
            }
            let report = Report { findings, ..Report::done(message) }.with_fields(fields);
            Ok(if *ignored { report.with_rows(rows, COLUMNS, "No parameter is ignored.") } else { report })
        }
        Action::Show { folder, instance, overrides } => {
            const COLUMNS: &[Column] = &[
                Column("instance", "Instance", Text),
                Column("name", "Parameter", Text),
                Column("value", "Value", Text),
                Column("source", "Source", Text),
                Column("line", "Line", Id),
            ];
            let mut checked = Plan::new(folder, overrides)?.checked;
            if let Some(instance) = instance {
                let name = &checked.landscape.find(instance)?.name;
                checked.values.retain(|value| value.instance == *name);
            }
            Ok(Report::default().with_rows(checked.values, COLUMNS, ""))
        }
        Action::SplitAscs { folder, out, ensa } => {
            split(folder, out.as_deref(), if *ensa == 1 { Generation::Ensa1 } else { Generation::Ensa2 })
        }
        Action::Parameters => {
            const COLUMNS: &[Column] = &[
                Column("name", "Parameter", Text),
                Column("default", "Default", Text),
                Column("needs", "A change needs", Text),
                Column("meaning", "Meaning", Text),
            ];
            let row = |[name, kind, default, meaning]: [String; 4]| {
                let needs = parameters::find(&name).map(|parameter| parameter.needs);
                json!({ "name": name, "type": kind, "default": default, "meaning": meaning, "needs": needs })
            };
            Ok(Report::default().with_rows(parameters::manual().map(row).collect(), COLUMNS, ""))
        }
    }
}

pub fn init(landscape: &str, folder: &Path) -> Result<Report> {
    let Some(bundled) = BUNDLED.iter().find(|bundled| bundled.name == landscape) else {
        let hint = did_you_mean(landscape, BUNDLED.iter().map(|bundled| bundled.name));
        bail!(BadInput(format!("there is no bundled landscape `{landscape}`; {hint}")));
    };
    let names: Vec<&str> = bundled.files.iter().map(|(name, _)| *name).collect();
    write_new(
        folder,
        &bundled.files.iter().map(|(name, text)| (PathBuf::from(name), text.as_bytes().to_vec())).collect::<Vec<_>>(),
    )?;
    let prefix = if BUNDLED.iter().any(|bundled| folder.as_os_str() == bundled.name) { "./" } else { "" };
    let message =
        format!("Wrote {}. Edit them, and start them with `enqlab up {prefix}{}`.", names.join(", "), folder.display());
    Ok(Report::done(message).with_fields(json!({ "files": names })))
}

/// Writes nothing if any of the files exists.
fn write_new(folder: &Path, files: &[(PathBuf, Vec<u8>)]) -> Result<()> {
    if let Some(taken) = files.iter().map(|(name, _)| folder.join(name)).find(|path| path.symlink_metadata().is_ok()) {
        bail!(BadInput(format!("{} exists already, and is never overwritten; name another folder", taken.display())));
    }
    for (name, contents) in files {
        let path = folder.join(name);
        let parent = path.parent().unwrap_or(folder);
        std::fs::create_dir_all(parent).with_context(|| format!("cannot create the folder {}", parent.display()))?;
        let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(contents));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// What the new system does not get.
fn left_behind(set: &ProfileSet, checked: &Checked) -> Vec<String> {
    let mut warnings = vec![
        "the database and the backup file stay with the old system, and so do its pending updates and its jobs; let those end first".to_string(),
    ];
    let central = &checked.landscape.enqueue_instance().name;
    let unknown = checked.values.iter().filter(|value| !value.used && value.instance == *central);
    let unmoved: Vec<&str> = unknown
        .map(|value| value.name.as_str())
        .filter(|name| parameters::concerns_locking(name) || name.starts_with("ms/"))
        .collect();
    if !unmoved.is_empty() {
        warnings.push(format!(
            "these parameters stay where they are, but may belong in the profile of the ASCS: {}",
            unmoved.join(", ")
        ));
    }
    if let Origin::Folder(folder) = &set.origin {
        let names = std::fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned());
        let is_copied = |name: &str| set.has_file(name) || [abapgit::FOLDER, lock_objects::FILE_NAME].contains(&name);
        let others: BTreeSet<String> = names.filter(|name| !is_copied(name)).collect();
        if !others.is_empty() {
            warnings.push(format!("these files are not copied: {}", cut_message(&Vec::from_iter(others).join(", "))));
        }
    }
    warnings
}

fn split(folder: &Path, out: Option<&Path>, generation: Generation) -> Result<Report> {
    let Plan { set, checked, .. } = Plan::new(folder, &[])?;
    let central = checked.landscape.enqueue_instance();
    if central.is_clustered() {
        bail!(BadInput(format!("{} has the central services instance {} already", set.label, central.name)));
    }
    let (profiles, edits): (_, Vec<Edit>) = split_ascs(&set, &checked, generation);
    const COLUMNS: &[Column] = &[
        Column("file", "File", Text),
        Column("line", "Line", Id),
        Column("change", "Change", Text),
        Column("text", "Text", Text),
    ];
    let warnings = left_behind(&set, &checked);
    let Some(out) = out else {
        let message =
            format!("These changes would move the message server and the lock table out of {}.", central.name);
        return Ok(Report { warnings, ..Report::done(message) }.with_rows(edits, COLUMNS, ""));
    };
    let mut files: Vec<_> = profiles.into_iter().map(|(name, text)| (PathBuf::from(name), text.into_bytes())).collect();
    if let Origin::Folder(folder) = &set.origin {
        files.extend(abapgit::read_programs(folder)?);
        let objects = folder.join(lock_objects::FILE_NAME);
        if objects.is_file() {
            let contents = std::fs::read(&objects).with_context(|| format!("cannot read {}", objects.display()))?;
            files.push((lock_objects::FILE_NAME.into(), contents));
        }
    }
    write_new(out, &files)?;
    let findings = Plan::new(&Path::new(".").join(out), &[])?.checked.findings;
    let message = format!(
        "The message server and the lock table have left {}. `enqlab up {}` starts the new system.",
        central.name,
        out.display()
    );
    Ok(Report { findings, warnings, ..Report::done(message) }.with_rows(edits, COLUMNS, ""))
}
