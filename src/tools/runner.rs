//! Hands each command to the tool that runs it.

use std::path::PathBuf;

use anyhow::Result;

use super::arguments::{Switch, find_landscape};
use super::command::Command;
use super::lab::{faults, lifecycle, machines, profiles};
use super::measure::{bench, claims, compare, load, sweep, trace, what_if};
use super::session::answer::Answer;
use super::views::declaration::{Bookmarks, Context};
use super::views::{overview, programs, timeline};
use super::{abap, diagnose, sapcontrol, session};
use crate::client::Lab;
use crate::client::progress::Progress;
use crate::report::Report;
use crate::server::work_process::programs::Library;
use crate::system::lock_objects::Catalog;

/// Runs one user's commands, and keeps their sessions between them.
pub struct CommandRunner {
    pub lab: Lab,
    /// The folder of the script, whose lock objects and profiles lie beside it.
    pub script_folder: Option<PathBuf>,
    pub sessions: session::Sessions,
    bookmarks: Bookmarks,
    progress: Box<dyn Progress>,
}

enum Ran {
    Command(Report),
    Session(Answer),
}

impl CommandRunner {
    pub fn new(lab: Lab, progress: Box<dyn Progress>) -> Self {
        Self {
            lab,
            script_folder: None,
            sessions: session::Sessions::default(),
            bookmarks: Default::default(),
            progress,
        }
    }

    pub fn run(&mut self, command: &Command) -> Report {
        self.answer(command).0
    }

    /// A session's line also gives the typed answer of which its report is made.
    pub fn answer(&mut self, command: &Command) -> (Report, Option<Answer>) {
        let ran = self.try_run(command);
        self.progress.clear();
        match ran {
            Ok(Ran::Command(report)) => (report, None),
            Ok(Ran::Session(answer)) => {
                let mut report = answer.report();
                report.warnings.extend(self.dead_holder(&answer));
                (report, Some(answer))
            }
            Err(error) => (error.into(), None),
        }
    }

    /// A refusal by the lock of an instance that has died would read as if somebody were at work.
    fn dead_holder(&self, answer: &Answer) -> Option<String> {
        let step = answer
            .step()
            .filter(|step| step.result.route_and_time_ns.is_some() && !answer.standing().is_under_way())?;
        let (name, running) = (&step.refusal.as_ref()?.held.as_ref()?.holder_instance, self.lab.running().ok()?);
        let is_dead = !running.is_running(running.system.landscape.find(name).ok()?)?;
        is_dead.then(|| format!("{name} is not running; `enqlab start {name}` clears the locks that it left"))
    }

    /// The names of the lock objects that a session could use now.
    pub fn lock_objects(&self) -> Vec<String> {
        let profiles = self.lab.running().ok().and_then(|running| running.system.profile_folder());
        let folders = profiles.iter().chain(&self.script_folder).map(PathBuf::as_path);
        Catalog::load(folders).map(|catalog| catalog.names()).unwrap_or_default()
    }

    pub fn programs(&self) -> Vec<String> {
        let library = self.lab.running().map(|running| Library::new(&running.system, self.folder().as_deref()));
        library.map(|library| library.names().map(String::from).collect()).unwrap_or_default()
    }

    /// Where the user's programs are, as a work process can find it. Without a script, that is the current folder.
    fn folder(&self) -> Option<String> {
        let folder =
            std::path::absolute(PathBuf::from(".").join(self.script_folder.clone().unwrap_or_default())).ok()?;
        folder.components().collect::<PathBuf>().into_os_string().into_string().ok()
    }

    fn try_run(&mut self, command: &Command) -> Result<Ran> {
        let folder = if matches!(command, Command::Session { .. }) { None } else { self.folder() };
        let (lab, progress) = (&self.lab, &mut *self.progress);
        let report = match command {
            Command::Logon(logon) => {
                return self.sessions.logon(&lab.running()?, logon, folder, progress).map(Ran::Session);
            }
            Command::Session { session, verb, awaited } => {
                return self.sessions.say(session, verb, *awaited, progress).map(Ran::Session);
            }
            Command::Join { session } => return self.sessions.join(session, progress).map(Ran::Session),
            Command::View(view) => {
                let run = |running| view.run(Context { running, folder, progress, bookmarks: &mut self.bookmarks });
                match lab.running() {
                    Ok(running) => run(running),
                    Err(not_up) if view.shows_what_is_stored() => {
                        run(lab.stored()?.ok_or(not_up)?).map(|mut report| {
                            report.warnings.push("the lab is not up; this is what it has stored".into());
                            report.with_fields(serde_json::json!({ "up": false }))
                        })
                    }
                    Err(not_up) => Err(not_up),
                }
            }
            Command::Up { landscape, overrides, fresh, host, shared } => {
                let landscape = find_landscape(landscape, self.script_folder.as_deref());
                let member = host.as_deref().map(|host| (host, shared.as_deref()));
                lifecycle::up(lab, &landscape, overrides, *fresh, member)
                    .inspect(|_| self.sessions = Default::default())
            }
            Command::Down => lifecycle::down(lab).inspect(|_| self.sessions = Default::default()),
            Command::Start { instance, on } => lifecycle::start(lab.running()?, instance, on.as_deref()),
            Command::Stop { instance, soft: None } => lifecycle::stop(lab.running()?, instance),
            Command::Stop { instance, soft: Some(grace) } => lifecycle::stop_softly(lab.running()?, instance, *grace),
            Command::Sapcontrol(words) => sapcontrol::report(lab, words),
            Command::Rz11(set) => profiles::set(lab.running()?, set),
            Command::Fault(action) => faults::run(lab.running()?, action),
            Command::Ha { switch } => faults::switch_ha(lab.running()?, switch.map(|switch| switch == Switch::On)),
            Command::Overview => Ok(overview::run(&lab.running()?.located())),
            Command::Timeline { fault } => timeline::run(&lab.running()?, fault.as_deref()),
            Command::Credentials => Ok(lifecycle::credentials(&lab.running()?.system)),
            Command::Programs { name } => programs::list(&lab.running()?, name.as_deref(), folder.as_deref()),
            Command::Abap(action) => abap::run(action, folder, progress),
            Command::Load(arguments) => load::run(&lab.running()?, arguments, folder, progress),
            Command::Diagnose(arguments) => diagnose::run(lab, arguments, progress),
            Command::Trace(arguments) => trace::run(&lab.running()?, arguments, progress),
            Command::Bench(arguments) => bench::run(&lab.running()?, arguments, progress),
            Command::Compare(arguments) => compare::run(arguments, folder, progress),
            Command::Sweep(arguments) => sweep::run(arguments, folder, progress),
            Command::Claim(arguments) => claims::run(arguments, folder, progress),
            Command::WhatIf(arguments) => what_if::run(arguments, folder, progress),
            Command::Init { landscape, folder } => profiles::init(landscape, folder),
            Command::Profile(action) => profiles::run(lab, action),
            Command::Cluster(action) => machines::run(lab, action),
        };
        report.map(Ran::Command)
    }

    /// Logs off the sessions that are left.
    pub fn close(&mut self) {
        self.sessions.log_off_all();
    }
}
