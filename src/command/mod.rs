//! Everything that a user can ask of a lab. Running a [`Command`] gives a [`Report`] and prints nothing.

mod answers;
mod bench;
mod chrome;
mod cluster;
mod diagnose;
mod explain;
mod faults;
mod filters;
mod front_end;
mod jobs;
mod lane;
mod latency;
mod lifecycle;
mod load;
mod locks;
mod log;
mod overview;
mod profiles;
mod programs;
mod report;
mod sessions;
mod trace;
mod updates;
mod users;
mod views;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Subcommand, ValueEnum};

pub use self::answers::Returned;
pub use self::explain::Explanation;
pub use self::latency::compare::{Comparison, bucket_of};
pub use self::latency::floors::serve as measure_floor;
pub use self::locks::{TableStatistics, statistics as table_statistics, try_each_entry};
pub use self::log::read_journal;
pub use self::programs::parameter;
pub use self::report::{Body, Column, Format, Report, ResultCode, Rows};
pub use self::sessions::{LockAnswer, LockTarget, Logon, Verb};
pub use self::trace::{Hop, Trace};
pub use self::views::hold_name;
use crate::application::objects::Catalog;
use crate::application::programs::Library;
use crate::lab::Lab;
use crate::landscape::Override;
use crate::os::signals::Interruptible;

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Command {
    /// Start a system in the background, and return when it is ready
    Up {
        /// A bundled landscape (central, classic, ensa1, ensa2) or a folder of profiles
        #[arg(default_value = "classic", value_name = "LANDSCAPE|DIR")]
        landscape: PathBuf,
        /// Override a parameter on all instances, for this start
        #[arg(long = "set", value_name = "NAME=VALUE")]
        overrides: Vec<Override>,
        /// Discard what this landscape has stored in the lab before
        #[arg(long)]
        fresh: bool,
        /// Be this host of a system on several machines; DIR/hosts has their addresses
        #[arg(long, conflicts_with = "fresh")]
        host: Option<String>,
        /// Storage that the hosts of the ASCS share, for its backup file
        #[arg(long, value_name = "DIR", requires = "host")]
        shared: Option<PathBuf>,
    },
    /// End every process and remove every segment of the lab, also after a crash
    Down,
    /// List every running process of the lab
    Status,
    /// Start one instance
    Start {
        /// Its name (D01), server name (app1_LAB_01) or host (app1)
        instance: String,
        /// The host, for an ASCS or ERS instance [default: where it ran last]
        #[arg(long, value_name = "HOST")]
        on: Option<String>,
    },
    /// Stop one instance, and release its sessions' locks
    Stop {
        /// Its name (D01), server name (app1_LAB_01) or host (app1)
        instance: String,
    },
    /// Kill, pause, partition or delay something, or heal it
    #[command(subcommand)]
    Fault(faults::Action),
    /// Switch the built-in cluster manager on or off
    Ha { switch: Option<Switch> },
    /// List the locks; also statistics, waits, history and deletion
    #[command(visible_alias = "sm12")]
    Locks(locks::Arguments),
    /// List the work processes and what they do
    #[command(visible_alias = "sm50")]
    Processes(views::ProcessFilter),
    /// List the instances with their addresses and routes
    #[command(visible_alias = "sm51")]
    Instances,
    /// Show the user and the password of the SAPControl web service
    Credentials,
    /// List the sessions, or log a user off
    #[command(visible_alias = "sm04")]
    Users(users::Arguments),
    /// List, repeat or delete update requests; switch the update off and on
    #[command(visible_alias = "sm13")]
    Updates(updates::Arguments),
    /// List, start or cancel batch jobs
    #[command(visible_alias = "sm37")]
    Jobs(jobs::Arguments),
    /// List the programs and check their syntax, or print one
    Programs { name: Option<String> },
    /// Read the database
    Sql {
        /// One SELECT, in the database's own dialect
        #[arg(required = true)]
        query: Vec<String>,
    },
    /// Have many users call a program at the same time
    Load(load::Arguments),
    /// Show the system log
    #[command(visible_alias = "sm21")]
    Log(log::Arguments),
    /// Try a lock from each instance, and say what is wrong and what to do
    Diagnose(diagnose::Arguments),
    /// Follow one real lock request through the processes
    Trace(trace::Arguments),
    /// Measure the time of a lock and its release
    Bench(bench::Arguments),
    /// In labs of its own: inline, message server, direct and replicated, side by side
    Compare(latency::compare::Arguments),
    /// In labs of its own: what happens to a job if its server moves further away
    WhatIf(latency::what_if::Arguments),
    /// Copy a bundled landscape's profiles into a folder, for editing
    Init {
        /// central, classic, ensa1 or ensa2
        landscape: String,
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Check profiles, or show the values that follow from them
    #[command(subcommand)]
    Profile(profiles::Action),
    /// Prepare a system on several machines, and its hosts for Pacemaker
    #[command(subcommand)]
    Cluster(cluster::Action),

    /// For the console's diagram.
    #[command(skip)]
    Overview,

    // Only a script can say these, since sessions last only as long as their front end.
    #[command(skip)]
    Logon(Logon),
    #[command(skip)]
    Session { session: String, verb: Verb, awaited: bool },
    #[command(skip)]
    Join { session: String },
}

impl Command {
    /// Whether it changes nothing, and so can be repeated to watch the system.
    pub fn only_looks(&self) -> bool {
        match self {
            Self::Status | Self::Processes(_) | Self::Instances | Self::Sql { .. } | Self::Log(_) => true,
            Self::Locks(arguments) => match &arguments.view {
                Some(locks::View::Delete(_)) => false,
                Some(locks::View::History(history)) => history.switch.is_none(),
                _ => true,
            },
            Self::Users(arguments) => arguments.action.is_none(),
            Self::Updates(arguments) => arguments.action.is_none(),
            Self::Jobs(arguments) => matches!(arguments.action, None | Some(jobs::Action::Log { .. })),
            Self::Diagnose(arguments) => arguments.bundle.is_none(),
            _ => false,
        }
    }

    /// Whether it does nothing unless [`Progress::confirm`] says yes.
    pub fn asks_first(&self) -> bool {
        matches!(self, Self::Locks(locks::Arguments { view: Some(locks::View::Delete(delete)), .. }) if !delete.yes)
    }

    pub fn follows(&self) -> bool {
        matches!(self, Self::Log(arguments) if arguments.follow)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

/// How a long command lets its user know that it is alive.
pub trait Progress {
    /// `fraction` is unknown while the command only waits.
    fn show(&mut self, activity: &str, fraction: Option<f64>);
    fn clear(&mut self);

    /// Asks a user who is there to be asked. Otherwise the command is its own consent.
    fn confirm(&mut self, _facts: &[String], _question: &str) -> bool {
        true
    }
}

/// For work that nobody watches.
pub struct Quiet;

impl Progress for Quiet {
    fn show(&mut self, _: &str, _: Option<f64>) {}
    fn clear(&mut self) {}
}

/// A user's place at a lab: it runs their commands, and keeps their sessions between them.
pub struct Desk {
    pub lab: Lab,
    /// The folder of the script, whose lock objects and profiles lie beside it.
    pub script_folder: Option<PathBuf>,
    sessions: sessions::Sessions,
    followed: log::Bookmarks,
    progress: Box<dyn Progress>,
}

impl Desk {
    pub fn new(lab: Lab, progress: Box<dyn Progress>) -> Self {
        Self {
            lab,
            script_folder: None,
            sessions: sessions::Sessions::default(),
            followed: Default::default(),
            progress,
        }
    }

    pub fn run(&mut self, command: &Command) -> Report {
        let mut report = self.try_run(command).unwrap_or_else(Report::from);
        report.warnings.extend(self.dead_holder(&report));
        self.progress.clear();
        report
    }

    /// A refusal by the lock of an instance that has died would read as if somebody were at work.
    fn dead_holder(&self, report: &Report) -> Option<String> {
        let Body::Lock(answer) = &report.body else { return None };
        let (name, running) = (&answer.refusal.as_ref()?.held.as_ref()?.holder_instance, self.lab.running().ok()?);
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

    fn try_run(&mut self, command: &Command) -> Result<Report> {
        let folder = matches!(
            command,
            Command::Jobs(_) | Command::Programs { .. } | Command::Load(_) | Command::WhatIf(_) | Command::Logon(_)
        )
        .then(|| self.folder())
        .flatten();
        let (lab, progress) = (&self.lab, &mut *self.progress);
        match command {
            Command::Up { landscape, overrides, fresh, host, shared } => {
                let beside_script = self.script_folder.as_ref().map(|folder| folder.join(landscape));
                let is_bundled = crate::landscape::BUNDLED.iter().any(|bundled| landscape.as_os_str() == bundled.name);
                let landscape =
                    beside_script.filter(|path| !is_bundled && path.is_dir()).unwrap_or_else(|| landscape.clone());
                let member = host.as_deref().map(|host| (host, shared.as_deref()));
                lifecycle::up(lab, &landscape, overrides, *fresh, member)
                    .inspect(|_| self.sessions = Default::default())
            }
            Command::Down => lifecycle::down(lab).inspect(|_| self.sessions = Default::default()),
            Command::Start { instance, on } => lifecycle::start(lab.running()?, instance, on.as_deref()),
            Command::Stop { instance } => lifecycle::stop(lab.running()?, instance),
            Command::Fault(action) => faults::run(lab.running()?, action),
            Command::Ha { switch } => faults::switch_ha(lab.running()?, switch.map(|switch| switch == Switch::On)),
            Command::Overview => Ok(overview::run(&lab.running()?.located())),
            Command::Status => views::status(&lab.running()?.located()),
            Command::Processes(filter) => views::processes(&lab.running()?, filter),
            Command::Instances => views::instances(&lab.running()?.located()),
            Command::Credentials => Ok(views::credentials(&lab.running()?.system)),
            Command::Users(arguments) => users::run(&lab.running()?, arguments, progress),
            Command::Updates(arguments) => updates::run(&lab.running()?, arguments),
            Command::Jobs(arguments) => jobs::run(&lab.running()?, arguments, folder, progress),
            Command::Programs { name } => programs::list(&lab.running()?, name.as_deref(), folder.as_deref()),
            Command::Sql { query } => programs::sql(&lab.running()?, query),
            Command::Load(arguments) => load::run(&lab.running()?, arguments, folder, progress),
            Command::Log(arguments) => log::run(&lab.running()?, arguments, &mut self.followed),
            Command::Diagnose(arguments) => diagnose::run(lab, arguments, progress),
            Command::Locks(arguments) => locks::run(&lab.running()?, arguments, progress),
            Command::Trace(arguments) => trace::run(&lab.running()?, arguments, progress),
            Command::Bench(arguments) => bench::run(&lab.running()?, arguments, progress),
            Command::Compare(arguments) => latency::compare::run(arguments, progress),
            Command::WhatIf(arguments) => latency::what_if::run(arguments, folder, progress),
            Command::Init { landscape, folder } => profiles::init(landscape, folder),
            Command::Profile(action) => profiles::run(action),
            Command::Cluster(action) => cluster::run(lab, action),
            Command::Logon(logon) => self.sessions.logon(&lab.running()?, logon, folder, progress),
            Command::Session { session, verb, awaited } => self.sessions.say(session, verb, *awaited, progress),
            Command::Join { session } => self.sessions.join(session, progress),
        }
    }

    pub fn session_names(&self) -> Vec<String> {
        self.sessions.names()
    }

    /// Logs off the sessions that are left.
    pub fn close(&mut self) {
        self.sessions.log_off_all();
    }
}

/// A start service of this very version answers each order in one way only.
pub fn unexpected() -> anyhow::Error {
    anyhow::anyhow!("the start service gave an answer that does not fit the order")
}

/// Who is at the keyboard, for the system log.
fn operator_name() -> String {
    user_name(nix::unistd::getuid().as_raw())
}

pub fn user_name(uid: u32) -> String {
    nix::unistd::User::from_uid(uid.into()).ok().flatten().map_or_else(|| format!("uid {uid}"), |user| user.name)
}

pub fn write_file(path: &std::path::Path, text: &str) -> Result<()> {
    anyhow::Context::with_context(std::fs::write(path, text), || format!("cannot write {}", path.display()))
}

/// An operator's `--reason`.
fn reason(text: &str) -> Result<String, String> {
    const MAX_CHARS: usize = 500;
    (text.chars().count() <= MAX_CHARS)
        .then(|| text.into())
        .ok_or_else(|| format!("a reason has at most {MAX_CHARS} characters"))
}

/// Asks until the answer is yes, and says whether it came in time.
fn wait_for(
    activity: &str,
    patience: Option<Duration>,
    progress: &mut dyn Progress,
    mut holds: impl FnMut() -> Result<bool>,
) -> Result<bool> {
    let began = Instant::now();
    while !holds()? {
        if patience.is_some_and(|patience| began.elapsed() > patience) {
            return Ok(false);
        }
        if began.elapsed() > Duration::from_millis(500) {
            progress.show(activity, None);
        }
        Interruptible::sleep((began.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(200)))?;
    }
    Ok(true)
}
