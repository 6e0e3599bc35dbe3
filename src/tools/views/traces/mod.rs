//! `traces`: the transactions of the sessions that have `trace on`.

mod perfetto;
mod transaction;
mod waterfall;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use self::transaction::Transaction;
use super::declaration::{ConsolePage, Context, Declaration};
use super::filters;
use crate::client::Running;
use crate::client::progress::{Quiet, wait_for};
use crate::client::survey::{Survey, Unreached};
use crate::lock::OwnerId;
use crate::report::Format::{Bar, Count, Nanos, Text, Time};
use crate::report::{Column, Report, timestamp, units};
use crate::system::protocol::inquiries;
use crate::tools::arguments::write_file;

/// How long after a commit `show` waits for its updates.
const UPDATE_GRACE: Duration = Duration::from_secs(2);
const NONE_FOUND: &str = "No traced transaction is found. Tracing begins after `SESSION: trace on`.";

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only this user's transactions; `*` stands for any text
    #[arg(long, global = true)]
    user: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
enum Action {
    /// Draw one transaction as a waterfall
    Show(Show),
}

#[derive(Clone, Debug, PartialEq, Args)]
struct Show {
    /// As `traces` lists it [default: the last that has called the lock table or the database]
    id: Option<OwnerId>,
    /// Also show the processes that each lock request has passed
    #[arg(long)]
    hops: bool,
    /// Also write it in Chrome's trace format, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    chrome: Option<PathBuf>,
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "traces";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[ConsolePage {
        filters: &[("user", "User")],
        details: Some("traces show"),
        ..ConsolePage::plain("traces", "Traces", None, "traces")
    }];

    fn only_looks(&self) -> bool {
        !matches!(self.action, Some(Action::Show(Show { chrome: Some(_), .. })))
    }

    fn shows_what_is_stored(&self) -> bool {
        false
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        match &self.action {
            None => Ok(self.list(&running)),
            Some(Action::Show(show)) => self.show(&running, show),
        }
    }
}

impl Arguments {
    /// Oldest first.
    fn read(&self, running: &Running) -> (Vec<Transaction>, Vec<Unreached>) {
        let Survey { answers, unreachable } =
            running.survey(|start_service| start_service.recent(|from| inquiries::Traces { from }));
        let mut transactions = Transaction::gather(answers.into_iter().flat_map(|(_, kept)| kept.items));
        transactions.retain(|transaction| filters::fits(&self.user, transaction.holder().user()));
        (transactions, unreachable)
    }

    fn list(&self, running: &Running) -> Report {
        #[derive(Serialize)]
        struct Row {
            id: String,
            time: String,
            user: String,
            tcode: String,
            /// With its updates.
            steps: usize,
            programs: String,
            /// Of its dialog steps.
            response_ns: Option<u64>,
        }
        const COLUMNS: &[Column] = &[
            Column("id", "ID", Text),
            Column("time", "Began", Time),
            Column("user", "User", Text),
            Column("tcode", "Transaction", Text),
            Column("steps", "Steps", Count),
            Column("response_ns", "Response", Nanos),
            Column("programs", "Programs", Text),
        ];
        let (transactions, unreachable) = self.read(running);
        let row = |transaction: &Transaction| Row {
            id: transaction.id.to_string(),
            time: timestamp(transaction.began_us()),
            user: transaction.holder().user().into(),
            tcode: transaction.holder().tcode().into(),
            steps: transaction.steps.len(),
            programs: transaction.programs(),
            response_ns: transaction.response_ns(),
        };
        Report::partial(unreachable).with_rows(transactions.iter().map(row).collect(), COLUMNS, NONE_FOUND)
    }

    fn find(&self, running: &Running, id: Option<OwnerId>) -> Result<(Transaction, Vec<Unreached>)> {
        let (mut transactions, unreachable) = self.read(running);
        transactions.retain(|transaction| id.is_none_or(|id| id == transaction.id));
        let position = transactions.iter().rposition(Transaction::has_calls).or(transactions.len().checked_sub(1));
        match (position, id) {
            (Some(position), _) => Ok((transactions.swap_remove(position), unreachable)),
            (None, Some(id)) => bail!("there is no trace of a transaction {id}; `traces` lists those that are kept"),
            (None, None) => bail!(NONE_FOUND),
        }
    }

    fn show(&self, running: &Running, Show { id, hops, chrome }: &Show) -> Result<Report> {
        const COLUMNS: &[Column] = &[
            Column("label", "What", Text),
            Column("process", "Process", Text),
            Column("start_ns", "Start", Nanos),
            Column("duration_ns", "Took", Nanos),
            Column("bar", "Without the time between steps", Bar),
        ];
        let (mut transaction, mut unreachable) = self.find(running, *id)?;
        if !transaction.missing_updates().is_empty() && transaction.has_ended_within(UPDATE_GRACE) {
            wait_for("", Some(UPDATE_GRACE), &mut Quiet, || {
                (transaction, unreachable) = self.find(running, Some(transaction.id))?;
                Ok(transaction.missing_updates().is_empty())
            })?;
        }
        if let Some(path) = chrome {
            write_file(path, &perfetto::trace(&waterfall::rows(&transaction, &running.system, true)))?;
        }
        let (id, user) = (transaction.id.to_string(), transaction.holder().user());
        let took =
            transaction.response_ns().map(|time_ns| format!(" Its dialog steps took {}.", units::nanos(time_ns)));
        let mut warnings = transaction.gaps();
        if running.system.machines.is_some() {
            warnings.push(
                "each machine has its own clock, so a difference between the clocks shifts the update's times".into(),
            );
        }
        let report = Report {
            message: Some(format!("The transaction {id} of {user}.{}", took.unwrap_or_default())),
            warnings,
            ..Report::partial(unreachable)
        };
        let report = report.with_fields(json!({ "id": id, "user": user, "left_out": transaction.left_out() }));
        Ok(report.with_rows(waterfall::rows(&transaction, &running.system, *hops), COLUMNS, ""))
    }
}
