//! `steps`: the records that the dispatchers keep.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::declaration::{ConsolePage, Context, Declaration};
use super::filters;
use crate::client::Running;
use crate::client::survey::Survey;
use crate::report::Format::{Count, Id, Nanos, Text, Time};
use crate::report::record::RecordRow;
use crate::report::{Column, Report, units};
use crate::system::protocol::inquiries;
use crate::system::protocol::record::{StepRecord, Work};

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Arguments {
    #[command(flatten)]
    filter: StepFilter,
    /// Only steps with at least this response time, such as 100ms
    #[arg(long, value_name = "TIME", value_parser = filters::age)]
    slower_than: Option<Duration>,
    /// Only the N steps that have ended last
    #[arg(long, value_name = "N")]
    last: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct StepFilter {
    /// Only this instance's steps
    #[arg(long, visible_alias = "instance", value_name = "INSTANCE")]
    on: Option<String>,
    /// Only those of this type of work process
    #[arg(long = "type", value_name = "TYPE", ignore_case = true, value_parser = filters::work_kinds())]
    kind: Option<String>,
    /// Only this user's; `*` stands for any text
    #[arg(long)]
    user: Option<String>,
    /// Only those of this transaction code
    #[arg(long)]
    tcode: Option<String>,
    /// Only those of this program, update module, or verb of a script
    #[arg(long, value_parser = as_recorded)]
    program: Option<String>,
    /// Only those that are at most this old, such as 10m
    #[arg(long, value_name = "TIME", value_parser = filters::age)]
    since: Option<Duration>,
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "steps";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[ConsolePage {
        filters: &[("user", "User"), ("program", "Program")],
        ..ConsolePage::plain("steps", "Steps", Some("STAD"), "steps")
    }];

    fn only_looks(&self) -> bool {
        true
    }

    fn shows_what_is_stored(&self) -> bool {
        false
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        const COLUMNS: &[Column] = &[
            Column("time", "Time", Time),
            Column("user", "User", Text),
            Column("instance", "Instance", Text),
            Column("type", "Type", Text),
            Column("work_process", "No", Id),
            Column("program", "Program", Text),
            Column("result", "Result", Text),
            Column("response_ns", "Response", Nanos),
            Column("wait_ns", "Wait", Nanos),
            Column("roll_ns", "Roll", Nanos),
            Column("load_ns", "Load", Nanos),
            Column("database_ns", "Database", Nanos),
            Column("database_calls", "Calls", Count),
            Column("enqueue_ns", "Enqueue", Nanos),
            Column("roll_wait_ns", "Roll wait", Nanos),
            Column("processing_ns", "Processing", Nanos),
            Column("cpu_ns", "CPU", Nanos),
        ];
        let (mut records, report) = self.filter.read(&running)?;
        let least_ns = self.slower_than.unwrap_or_default().as_nanos();
        records.retain(|record| u128::from(record.usage.response_ns) >= least_ns);
        records.sort_by_key(StepRecord::ended_us);
        let first = records.len().saturating_sub(self.last.unwrap_or(usize::MAX));
        records[first..].sort_by_key(|record| record.time_us);
        let rows = records[first..].iter().map(|record| RecordRow::new(record, &running.system.landscape));
        // If more were found than were asked for, nobody misses the older ones.
        let message = report.message.filter(|_| first == 0);
        Ok(Report { message, ..report }.with_rows(rows.collect(), COLUMNS, "No step is found."))
    }
}

/// A record has only the start of a long name.
fn as_recorded(program: &str) -> Result<String, Infallible> {
    Ok(Work::program_name(program).into())
}

impl StepFilter {
    /// Gives the records, and the beginning of a report that says which are missing.
    pub fn read(&self, running: &Running) -> Result<(Vec<StepRecord>, Report)> {
        let is_on = filters::on(&running.system.landscape, &self.on)?;
        let Survey { answers, unreachable } = running.survey(|start_service| {
            if !is_on(start_service.instance.id) {
                return Ok((Vec::new(), 0));
            }
            let mut kept = start_service.recent(|from| inquiries::Steps { from })?;
            if let Some(since) = self.since {
                let oldest_us = start_service.wall_us().saturating_sub(since.as_micros() as u64);
                // Records are dropped in the order in which their steps ended.
                if kept.items.first().is_some_and(|first| first.ended_us() < oldest_us) {
                    kept.dropped = 0;
                }
                kept.items.retain(|record| record.time_us >= oldest_us);
            }
            kept.items.retain(|record| self.passes(record));
            Ok((kept.items, kept.dropped))
        });
        let dropped: u64 = answers.iter().map(|(_, (_, dropped))| dropped).sum();
        let records = answers.into_iter().flat_map(|(_, (records, _))| records).collect();
        let message = (dropped > 0).then(|| {
            format!(
                "Each instance keeps only its newest records. Older steps that are left out: {}.",
                units::count(dropped)
            )
        });
        let report = Report { message, ..Report::partial(unreachable) };
        Ok((records, report.with_fields(serde_json::json!({ "dropped": dropped }))))
    }

    fn passes(&self, record: &StepRecord) -> bool {
        filters::fits(&self.kind, record.kind.role().abbreviation())
            && filters::fits(&self.user, record.work.holder.user())
            && filters::fits(&self.tcode, record.work.holder.tcode())
            && record.work.program.split(", ").any(|name| filters::fits(&self.program, name))
    }
}
