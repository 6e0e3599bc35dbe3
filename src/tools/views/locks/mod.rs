//! The operator's views of the lock table.

mod delete;
mod filter;
mod history;
mod list;
mod statistics;
mod waits;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

pub use self::list::Judge;
pub use self::waits::deadlock;
use crate::client::Running;
use crate::client::progress::Progress;
use crate::report::Report;
use crate::system::control::{StartServiceClient, calls};
use crate::system::protocol::control::Verdict;
use crate::system::source::counted;
use crate::tools::views::declaration::{ConsolePage, Context, Declaration};

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Action {
    /// Show how full the lock table is, its counters, and the last ten overflows
    Stats,
    /// Check the table's structure
    Verify,
    /// Who waits for whose lock, in the lock table or the database, and whether that is a deadlock
    Waits,
    /// Who took and released which lock, and why
    History(history::Arguments),
    /// Delete a stale lock, as a last resort. Its owner is not told
    Delete(delete::Arguments),
}

#[derive(Clone, Debug, PartialEq, Args)]
#[command(args_conflicts_with_subcommands = true)]
#[group(skip)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Option<Action>,
    #[command(flatten)]
    selection: list::Selection,
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "locks --user alice";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[
        ConsolePage {
            filters: &[("name", "Name"), ("argument", "Argument"), ("user", "User")],
            ..ConsolePage::plain("locks", "Locks", Some("SM12"), "locks")
        },
        ConsolePage::plain("waits", "Waits", None, "locks waits"),
        ConsolePage {
            filters: &[("name", "Name"), ("argument", "Argument"), ("user", "User")],
            ..ConsolePage::plain("history", "History", None, "locks history")
        },
        ConsolePage::plain("statistics", "Statistics", None, "locks stats"),
    ];

    fn only_looks(&self) -> bool {
        match &self.action {
            None | Some(Action::Stats | Action::Verify | Action::Waits) => true,
            Some(Action::History(history)) => history.switch.is_none(),
            Some(Action::Delete(_)) => false,
        }
    }

    /// The backup file and the history outlast the table.
    fn shows_what_is_stored(&self) -> bool {
        match &self.action {
            None => self.selection.backup,
            Some(action) => matches!(action, Action::History(history) if history.switch.is_none()),
        }
    }

    fn run(&self, Context { running, progress, .. }: Context) -> Result<Report> {
        run(&running, self, progress)
    }
}

impl Arguments {
    /// Whether the command does nothing unless [`Progress::confirm`] says yes.
    pub fn asks_first(&self) -> bool {
        matches!(&self.action, Some(Action::Delete(delete)) if !delete.yes)
    }
}

fn run(running: &Running, arguments: &Arguments, progress: &mut dyn Progress) -> Result<Report> {
    let landscape = &running.system.landscape;
    let start_service = &mut running.start_service(landscape.enqueue_instance());
    match &arguments.action {
        None => list::run(running, start_service, &arguments.selection),
        Some(Action::Delete(arguments)) => delete::run(running, start_service, arguments, progress),
        Some(Action::Stats) => statistics::run(start_service),
        Some(Action::Verify) => verify(start_service),
        Some(Action::Waits) => waits::run(running, start_service),
        Some(Action::History(arguments)) => history::run(start_service, arguments),
    }
}

fn verify(start_service: &mut StartServiceClient) -> Result<Report> {
    let Verdict { entries, faults } = start_service.ask(calls::Verify)?;
    let report = match faults.is_empty() {
        true => Report::done(format!(
            "The lock table is sound: {} and their indexes agree.",
            counted(entries as usize, "lock")
        )),
        false => Report::failed(format!(
            "the lock table is damaged: {}. Restart {}",
            faults.join("; "),
            start_service.instance.name
        )),
    };
    Ok(report.with_fields(json!({ "entries": entries, "faults": faults })))
}
