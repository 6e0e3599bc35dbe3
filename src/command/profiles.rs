//! `init` and `profile`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use serde_json::json;

use super::Format::{Id, Text};
use super::{Column, Report, views};
use crate::lab::Plan;
use crate::landscape::{BUNDLED, Override, parameters};
use crate::source::{BadInput, did_you_mean};

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Action {
    /// Report each fault with its file and line
    Check {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Check with this parameter overridden, as `up --set` would
        #[arg(long = "set", value_name = "NAME=VALUE")]
        overrides: Vec<Override>,
    },
    /// List each parameter's value and where it comes from
    Show {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        instance: Option<String>,
        /// Show the values with this parameter overridden, as `up --set` would
        #[arg(long = "set", value_name = "NAME=VALUE")]
        overrides: Vec<Override>,
    },
    /// List the parameters that a lab understands
    Parameters,
}

pub fn run(action: &Action) -> Result<Report> {
    match action {
        Action::Check { folder, overrides } => {
            let checked = Plan::new(folder, overrides)?.checked;
            let landscape = &checked.landscape;
            let message = format!(
                "The profiles describe {} with {}. {} holds the lock table, and {} runs the message server.",
                landscape.sid,
                views::counted(landscape.instances.len(), "instance"),
                landscape.enqueue_instance().name,
                landscape.message_instance().name
            );
            let fields = json!({ "sid": landscape.sid, "instances": landscape.instances.len() });
            Ok(Report { findings: checked.findings, ..Report::done(message) }.with_fields(fields))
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
        Action::Parameters => {
            const COLUMNS: &[Column] = &[
                Column("name", "Parameter", Text),
                Column("default", "Default", Text),
                Column("meaning", "Meaning", Text),
            ];
            let row = |[name, kind, default, meaning]: [String; 4]| json!({ "name": name, "type": kind, "default": default, "meaning": meaning });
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
    if let Some(taken) = names.iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok()) {
        bail!(BadInput(format!(
            "{} exists already, and init overwrites nothing; name another folder",
            taken.display()
        )));
    }
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
    for (name, contents) in bundled.files {
        let path = folder.join(name);
        let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(contents.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let prefix = if BUNDLED.iter().any(|bundled| folder.as_os_str() == bundled.name) { "./" } else { "" };
    let message =
        format!("Wrote {}. Edit them, and start them with `enqlab up {prefix}{}`.", names.join(", "), folder.display());
    Ok(Report::done(message).with_fields(json!({ "files": names })))
}
