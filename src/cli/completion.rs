//! Completion in the user's shell, which asks this program for the candidates at each Tab.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Arg, Command, ValueHint};
use clap_complete::engine::{ArgValueCompleter, CompletionCandidate, PathCompleter, ValueCompleter};
use clap_complete::env::{CompleteEnv, Shells};

use super::manual::definitions;
use crate::client::Lab;
use crate::server::work_process::programs::Library;
use crate::system::landscape::{BUNDLED, Instance, System};
use crate::tools::lessons;
use crate::tools::measure::workload;
use crate::tools::options::lab_from_environment;

/// The shell's script sets it when it asks.
const VARIABLE: &str = "ENQLAB_COMPLETE";

pub fn script(shell: clap_complete::Shell) -> Result<Vec<u8>> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer = shells.completer(&shell.to_string()).context("there is no completion for this shell")?;
    completer.write_registration(VARIABLE, "enqlab", "enqlab", "enqlab", &mut script)?;
    Ok(script)
}

/// Ends the process if a shell has asked.
pub fn answer_if_asked() {
    CompleteEnv::with_factory(|| with_candidates(definitions())).var(VARIABLE).complete();
}

fn with_candidates(command: Command) -> Command {
    let name = command.get_name().to_string();
    command.mut_args(|argument| offer(&name, argument)).mut_subcommands(with_candidates)
}

/// What an argument takes follows from the name under which `--help` shows it.
fn offer(command: &str, argument: Arg) -> Arg {
    let shown = argument.get_value_names().and_then(<[_]>::first).map(|name| name.to_string());
    let shown = shown.unwrap_or_else(|| argument.get_id().as_str().to_uppercase());
    let (names, paths): (fn() -> Vec<String>, _) = match (command, shown.as_str()) {
        (_, "LANDSCAPE|DIR" | "NAME|DIR") => (landscapes, Some(PathCompleter::dir())),
        (_, "LANDSCAPE") => (landscapes, None),
        (_, "INSTANCE" | "TARGET") => (instances, None),
        (_, "HOST" | "OTHER") => (hosts, None),
        (_, "NAME|NUMBER|FILE") => (lesson_names, Some(PathCompleter::file())),
        (_, "PROGRAM") | ("programs" | "check", "NAME") => (programs, None),
        (_, "WORKLOAD") => (workloads, Some(PathCompleter::file())),
        (_, "FILE" | "FILE|-") => return argument.value_hint(ValueHint::FilePath),
        (_, "DIR" | "OUT") => return argument.value_hint(ValueHint::DirPath),
        _ => return argument,
    };
    argument.add(ArgValueCompleter::new(move |typed: &OsStr| {
        let names = names().into_iter().filter(|name| name.starts_with(&*typed.to_string_lossy()));
        names.map(CompletionCandidate::new).chain(paths.iter().flat_map(|paths| paths.complete(typed))).collect()
    }))
}

/// Of the lab that the line names, if that is up.
fn system() -> Option<System> {
    let named = std::env::args_os().skip_while(|word| word != "--lab").nth(1).map(PathBuf::from);
    System::of(Lab::at(named.or_else(lab_from_environment).as_deref()).ok()?.folder()).ok()?
}

fn landscapes() -> Vec<String> {
    BUNDLED.iter().map(|bundled| bundled.name.into()).collect()
}

fn hosts() -> Vec<String> {
    names_of_instances(|instance| vec![instance.host.name])
}

/// A host's name also stands for its instance.
fn instances() -> Vec<String> {
    names_of_instances(|instance| vec![instance.name, instance.host.name])
}

fn names_of_instances(names: fn(Instance) -> Vec<String>) -> Vec<String> {
    let instances = system().into_iter().flat_map(|system| system.landscape.instances);
    BTreeSet::from_iter(instances.flat_map(names)).into_iter().collect()
}

fn lesson_names() -> Vec<String> {
    lessons::catalog().into_iter().map(|lesson| lesson.name).collect()
}

fn programs() -> Vec<String> {
    let folders = system().and_then(|system| system.profile_folder()).into_iter().chain([".".into()]);
    Library::in_folders(folders.collect()).names().map(String::from).collect()
}

fn workloads() -> Vec<String> {
    workload::bundled_names().into_iter().map(String::from).chain(programs()).collect()
}
