//! `users`: the sessions, and ending them from outside.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::declaration::{ConsolePage, Context, Declaration};
use super::filters;
use crate::client::Running;
use crate::client::progress::{Progress, wait_for};
use crate::client::survey::Survey;
use crate::lock::Holder;
use crate::os::clock;
use crate::report::Format::{Age, Flag, Text, Time, YesNo};
use crate::report::{Column, Report, timestamp};
use crate::system::protocol::control::UserSession;
use crate::system::protocol::inquiries;
use crate::system::source::counted;
use crate::tools::arguments::operator_name;

const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);
const NOT_RELEASED: &str = "the locks are not released yet, but will be. Either the lock table does not answer, or no \
    work process of the user's instance is free; `enqlab diagnose` tells which";

#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Option<Action>,
    /// Only this user's sessions; `*` stands for any text
    #[arg(long)]
    user: Option<String>,
    /// Only this instance's
    #[arg(long, visible_alias = "instance", value_name = "INSTANCE")]
    on: Option<String>,
    /// Only sessions that have lost the connection to their front end
    #[arg(long)]
    disconnected: bool,
    /// Only those that have been idle for at least this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = filters::age)]
    idle: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Action {
    /// End all sessions of a user, and release their locks
    Logoff {
        /// The user to log off
        #[arg(value_parser = Holder::user_name)]
        user: String,
        /// For the system log, and for the user
        #[arg(long, value_name = "TEXT", value_parser = crate::tools::arguments::reason)]
        reason: Option<String>,
    },
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "users";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] =
        &[ConsolePage { filters: &[("user", "User")], ..ConsolePage::plain("users", "Users", Some("SM04"), "users") }];

    fn only_looks(&self) -> bool {
        self.action.is_none()
    }

    fn shows_what_is_stored(&self) -> bool {
        false
    }

    fn run(&self, Context { running, progress, .. }: Context) -> Result<Report> {
        run(&running, self, progress)
    }
}

fn run(running: &Running, arguments: &Arguments, progress: &mut dyn Progress) -> Result<Report> {
    let Some(Action::Logoff { user, reason }) = &arguments.action else { return list(running, arguments) };
    let why =
        format!("by {}{}", operator_name(), reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default());
    let ended = running.ask_dispatchers(inquiries::LogOff { user: user.clone(), why });
    let (sessions, unreachable) = (ended.total(), ended.unreachable);
    if sessions == 0 {
        return Ok(Report { unreachable, ..Report::failed(format!("{user} has no session; `users` lists them")) });
    }
    let silent_before = unreachable.len();
    let mut report = Report::partial(unreachable);
    let released = || {
        let ending = running.ask_dispatchers(inquiries::CountEnding { user: user.clone() });
        // A dispatcher that is still ending the sessions may not answer yet.
        Ok(ending.total() == 0 && ending.unreachable.len() <= silent_before)
    };
    if !wait_for("releasing the locks", Some(RELEASE_TIMEOUT), progress, released)? {
        report.warnings.push(NOT_RELEASED.into());
    }
    report.message = Some(format!("Ended {} of {user}.", counted(sessions, "session")));
    Ok(report.with_fields(json!({ "sessions": sessions })))
}

fn list(running: &Running, wanted: &Arguments) -> Result<Report> {
    #[derive(Serialize)]
    struct Row {
        user: String,
        instance: String,
        connected: bool,
        busy: bool,
        rolled_out: bool,
        task: bool,
        client: String,
        tcode: String,
        session: String,
        since: String,
        idle_ms: u64,
    }
    const COLUMNS: &[Column] = &[
        Column("user", "User", Text),
        Column("client", "Client", Text),
        Column("instance", "Instance", Text),
        Column("session", "Session", Text),
        Column("tcode", "Transaction", Text),
        Column("connected", "Connected", YesNo),
        Column("since", "Logged on", Time),
        Column("idle_ms", "Idle", Age),
        Column("rolled_out", "Rolled out", Flag),
        Column("task", "Task", Flag),
    ];
    let Survey { answers, unreachable } = running.survey(|start_service| start_service.sessions());
    let report = Report::partial(unreachable);
    let row = |UserSession { id, holder, connected, busy, is_rolled_out, is_task, age_ms, idle_ms }| Row {
        user: holder.user().into(),
        instance: running.system.landscape.name_of(id.instance()).into(),
        connected,
        busy,
        rolled_out: is_rolled_out,
        task: is_task,
        client: format!("{:03}", holder.client()),
        tcode: holder.tcode().into(),
        session: id.to_string(),
        since: timestamp(clock::wall_us().saturating_sub(age_ms.saturating_mul(1000))),
        idle_ms,
    };
    let is_on = filters::on(&running.system.landscape, &wanted.on)?;
    let passes = |session: &UserSession| {
        is_on(session.id.instance())
            && filters::fits(&wanted.user, session.holder.user())
            && !(wanted.disconnected && session.connected)
            && wanted.idle.is_none_or(|least| Duration::from_millis(session.idle_ms) >= least)
    };
    let if_none = if *wanted == Arguments::default() { "Nobody is logged on." } else { "No session matches." };
    Ok(report.with_rows(
        answers.into_iter().flat_map(|(_, sessions)| sessions).filter(passes).map(row).collect(),
        COLUMNS,
        if_none,
    ))
}
