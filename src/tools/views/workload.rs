//! `workload`: the step records summed up, and held against the rules of thumb.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::{Map, Value};

use super::declaration::{ConsolePage, Context, Declaration};
use super::steps::StepFilter;
use crate::report::Format::{Bar, Count, Nanos, Text};
use crate::report::bar::{self, Segment};
use crate::report::record::UsageFields;
use crate::report::{Column, Report};
use crate::system::landscape::Landscape;
use crate::system::protocol::WorkKind;
use crate::system::protocol::record::{StepRecord, StepTotals, TimePart};
use crate::system::source::BadInput;

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Arguments {
    /// What each row stands for; several may be joined by commas
    #[arg(long, value_name = "WHAT", ignore_case = true, value_delimiter = ',', default_value = "type")]
    by: Vec<Grouping>,
    #[command(flatten)]
    filter: StepFilter,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Grouping {
    Type,
    Instance,
    User,
    Tcode,
    Program,
}

impl Grouping {
    fn column(self) -> Column {
        match self {
            Self::Type => Column("type", "Type", Text),
            Self::Instance => Column("instance", "Instance", Text),
            Self::User => Column("user", "User", Text),
            Self::Tcode => Column("tcode", "Transaction", Text),
            Self::Program => Column("program", "Program", Text),
        }
    }

    fn value<'a>(self, record: &'a StepRecord, landscape: &'a Landscape) -> &'a str {
        match self {
            Self::Type => record.kind.role().abbreviation(),
            Self::Instance => landscape.name_of(record.instance),
            Self::User => record.work.holder.user(),
            Self::Tcode => record.work.holder.tcode(),
            Self::Program => &record.work.program,
        }
    }
}

/// A rule of thumb for dialog steps.
struct Rule {
    part: TimePart,
    text: &'static str,
    is_broken: fn(&StepTotals) -> bool,
}

const RULES: [Rule; 3] = [
    Rule {
        part: TimePart::Wait,
        text: "wait under 10% of the response time",
        is_broken: |dialog| dialog.usage.times[TimePart::Wait] * 10 >= dialog.usage.response_ns,
    },
    Rule {
        part: TimePart::Enqueue,
        text: "enqueue under 5 ms for a step",
        is_broken: |dialog| dialog.usage.times[TimePart::Enqueue] >= dialog.steps * 5_000_000,
    },
    Rule {
        part: TimePart::Database,
        text: "database under 40% of the response time without the wait",
        is_broken: |StepTotals { usage, .. }| {
            usage.times[TimePart::Database] * 5 >= (usage.response_ns - usage.times[TimePart::Wait]) * 2
        },
    },
];

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    group: Map<String, Value>,
    steps: u64,
    #[serde(flatten)]
    sums: UsageFields,
    response_mean_ns: u64,
    response_p50_ns: u64,
    response_p95_ns: u64,
    response_p99_ns: u64,
    #[serde(flatten)]
    part_means: Map<String, Value>,
    cpu_mean_ns: u64,
    /// The parts whose rules of thumb the group's dialog steps break, joined by commas.
    too_high: Option<String>,
    /// The part that has taken the most time.
    largest: Option<&'static str>,
    bar: Vec<Segment>,
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "workload --by user";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[ConsolePage {
        filters: &[("user", "User"), ("program", "Program")],
        choices: &[("by", "By", &["type", "instance", "user", "tcode", "program"])],
        ..ConsolePage::plain("workload", "Workload", Some("ST03"), "workload")
    }];

    fn only_looks(&self) -> bool {
        true
    }

    fn shows_what_is_stored(&self) -> bool {
        false
    }

    fn run(&self, Context { running, .. }: Context) -> Result<Report> {
        const FIGURES: [Column; 12] = [
            Column("steps", "Steps", Count),
            Column("response_mean_ns", "Mean", Nanos),
            Column("response_p50_ns", "Median", Nanos),
            Column("response_p95_ns", "p95", Nanos),
            Column("wait_mean_ns", "Wait", Nanos),
            Column("database_mean_ns", "Database", Nanos),
            Column("enqueue_mean_ns", "Enqueue", Nanos),
            Column("roll_wait_mean_ns", "Roll wait", Nanos),
            Column("processing_mean_ns", "Processing", Nanos),
            Column("cpu_mean_ns", "CPU", Nanos),
            Column("too_high", "Too high", Text),
            Column("bar", "Shares of the response time", Bar),
        ];
        let is_repeated = (1..self.by.len()).any(|index| self.by[..index].contains(&self.by[index]));
        ensure!(!is_repeated, BadInput("--by names something twice".into()));
        let (records, mut report) = self.filter.read(&running)?;
        let mut groups: BTreeMap<Vec<&str>, Vec<&StepRecord>> = BTreeMap::new();
        for record in &records {
            let values = self.by.iter().map(|by| by.value(record, &running.system.landscape));
            groups.entry(values.collect()).or_default().push(record);
        }
        let mut rows: Vec<Row> = groups.iter().map(|(values, records)| self.row(values, records)).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.sums.response_ns));
        if rows.iter().any(|row| row.too_high.is_some()) {
            let rules = RULES.map(|rule| rule.text).join("; ");
            report.warnings.push(format!("`Too high` names what breaks a rule of thumb for dialog steps: {rules}"));
        }
        let columns: Vec<Column> = self.by.iter().map(|by| by.column()).chain(FIGURES).collect();
        Ok(report.with_rows(rows, &columns, "No step is found."))
    }
}

impl Arguments {
    /// A group has at least one record.
    fn row(&self, values: &[&str], records: &[&StepRecord]) -> Row {
        let (mut all, mut dialog) = (StepTotals::default(), StepTotals::default());
        for record in records {
            all.add(&record.usage);
            if record.kind == WorkKind::Dialog {
                dialog.add(&record.usage);
            }
        }
        let mut responses_ns: Vec<u64> = records.iter().map(|record| record.usage.response_ns).collect();
        responses_ns.sort_unstable();
        let percentile = |percent: usize| responses_ns[(responses_ns.len() * percent).div_ceil(100) - 1];
        let mean_of = |part: TimePart| (format!("{}_mean_ns", part.name()), (all.usage.times[part] / all.steps).into());
        let broken = RULES.iter().filter(|rule| dialog.steps > 0 && (rule.is_broken)(&dialog));
        let broken: Vec<&str> = broken.map(|rule| rule.part.name()).collect();
        Row {
            group: self.by.iter().zip(values).map(|(by, &value)| (by.column().0.into(), value.into())).collect(),
            steps: all.steps,
            sums: all.usage.into(),
            response_mean_ns: all.usage.response_ns / all.steps,
            response_p50_ns: percentile(50),
            response_p95_ns: percentile(95),
            response_p99_ns: percentile(99),
            part_means: TimePart::ALL.into_iter().map(mean_of).collect(),
            cpu_mean_ns: all.usage.cpu_ns / all.steps,
            too_high: (!broken.is_empty()).then(|| broken.join(",")),
            largest: TimePart::ALL.into_iter().max_by_key(|part| all.usage.times[*part]).map(TimePart::name),
            bar: bar::stacked(&all.usage.times),
        }
    }
}
