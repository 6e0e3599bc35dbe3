//! `jobs`: define, watch and cancel batch jobs.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;

use super::declaration::{ConsolePage, Context, Declaration};
use super::filters;
use super::programs::Invocation;
use crate::client::Running;
use crate::client::progress::{Progress, wait_for};
use crate::lock::Holder;
use crate::os::clock;
use crate::os::signals::Interruptible;
use crate::report::Format::{Count, Id, Nanos, Text, Time};
use crate::report::{Column, Report, timestamp};
use crate::system::control::{StartServiceClient, calls};
use crate::system::protocol::job::{Job, JobDefinition, JobLine, JobState};
use crate::system::protocol::program::Caller;
use crate::system::protocol::{WorkKind, inquiries};
use crate::system::source::{BadInput, counted, parse_duration, parse_moment};
use crate::tools::arguments::operator_name;

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Option<Action>,
    /// Only this user's jobs; `*` stands for any text
    #[arg(long)]
    user: Option<String>,
    /// Only those of this program; `*` stands for any text
    #[arg(long)]
    program: Option<String>,
    /// Only those in this state
    #[arg(long, ignore_case = true, value_parser = JobState::NAMES)]
    state: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Subcommand)]
pub enum Action {
    /// Run a program in a batch process: now, at a time, or periodically
    Start(Start),
    /// A job's figures and its log
    Log {
        /// The job's ID, as `jobs` lists it
        id: u64,
    },
    /// Cancel a job, and the later ones of its series
    Cancel {
        /// The job's ID, as `jobs` lists it
        id: u64,
    },
    /// Release a job that was defined with --hold
    Release {
        /// The job's ID, as `jobs` lists it
        id: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Start {
    #[command(flatten)]
    invocation: Invocation,
    /// The instance that must run it [default: any with a batch process]
    #[arg(long, value_name = "INSTANCE")]
    on: Option<String>,
    /// Return when it has ended, with its figures and its log
    #[arg(long)]
    wait: bool,
    /// Not before this time: 14:30, 2027-01-01T14:30, or +10m from now
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_moment(text).map(|_| text.to_string()))]
    at: Option<String>,
    /// Repeat it with this period, such as 30s, 5m or 24h
    #[arg(long, value_name = "PERIOD", value_parser = period)]
    every: Option<Duration>,
    /// Only schedule it; `jobs release` lets it start
    #[arg(long, conflicts_with = "wait")]
    hold: bool,
    /// The user whose locks it takes
    #[arg(long, default_value = "BATCH", value_parser = Holder::user_name)]
    user: String,
    /// The client in which it runs
    #[arg(long, default_value_t = Holder::DEFAULT_CLIENT, value_parser = clap::value_parser!(u16).range(0..=999))]
    client: u16,
}

fn period(text: &str) -> Result<Duration, String> {
    parse_duration(text)
        .filter(|period| period.as_secs() > 0)
        .ok_or_else(|| "write a time of at least a second, such as 30s, 5m or 24h".into())
}

#[derive(Serialize)]
struct Row {
    id: u64,
    program: String,
    parameters: serde_json::Value,
    user: String,
    state: JobState,
    instance: Option<String>,
    planned: String,
    period_ms: Option<u64>,
    started: Option<String>,
    run_time_ns: Option<u64>,
    enqueue_time_ns: Option<u64>,
    enqueue_requests: Option<u64>,
    peak_locks: Option<u64>,
    failed_commits: Option<u64>,
    /// Why it was cancelled.
    reason: Option<String>,
}

fn row(Job { id, definition, state, runner, started_us, figures, message }: Job) -> Row {
    Row {
        id,
        parameters: definition.call.decode(),
        program: definition.call.program,
        user: definition.caller.holder.user().into(),
        state,
        instance: runner.map(|(instance, _)| instance).or(definition.target),
        planned: timestamp(definition.planned_us),
        period_ms: definition.period_us.map(|us| us / 1000),
        started: started_us.map(timestamp),
        run_time_ns: figures.map(|figures| figures.run_time_ns),
        enqueue_time_ns: figures.map(|figures| figures.enqueue_time_ns),
        enqueue_requests: figures.map(|figures| figures.enqueue_requests),
        peak_locks: figures.map(|figures| figures.peak_locks),
        failed_commits: figures.map(|figures| figures.failed_commits),
        reason: message,
    }
}

impl Declaration for Arguments {
    const EXAMPLE: &str = "jobs";
    const FOR_STUDENTS: bool = true;
    const CONSOLE_PAGES: &[ConsolePage] = &[ConsolePage {
        filters: &[("program", "Program"), ("user", "User")],
        details: Some("jobs log"),
        ..ConsolePage::plain("jobs", "Jobs", Some("SM37"), "jobs")
    }];

    fn only_looks(&self) -> bool {
        matches!(self.action, None | Some(Action::Log { .. }))
    }

    fn shows_what_is_stored(&self) -> bool {
        self.only_looks()
    }

    fn run(&self, Context { running, folder, progress, .. }: Context) -> Result<Report> {
        run(&running, self, folder, progress)
    }
}

fn run(
    running: &Running,
    arguments: &Arguments,
    folder: Option<String>,
    progress: &mut dyn Progress,
) -> Result<Report> {
    let start_service = &mut running.any_start_service();
    match arguments.action.as_ref() {
        None => list(start_service, arguments),
        Some(Action::Start(arguments)) => start(running, start_service, arguments, folder, progress),
        Some(&Action::Log { id }) => Ok(log_report(start_service.ask(calls::Job { id })?, start_service.job_log(id)?)),
        Some(&Action::Cancel { id }) => cancel(running, start_service, id, progress),
        Some(&Action::Release { id }) => {
            start_service.ask(calls::ReleaseJob { id })?;
            running.ask_dispatchers(inquiries::LookForJobs);
            Ok(Report::done(format!("Job {id} is released.")))
        }
    }
}

fn list(start_service: &mut StartServiceClient, wanted: &Arguments) -> Result<Report> {
    const COLUMNS: &[Column] = &[
        Column("id", "Job", Id),
        Column("program", "Program", Text),
        Column("user", "User", Text),
        Column("state", "State", Text),
        Column("instance", "Instance", Text),
        Column("planned", "Planned", Time),
        Column("run_time_ns", "Run time", Nanos),
        Column("enqueue_time_ns", "Enqueue time", Nanos),
        Column("peak_locks", "Peak locks", Count),
        Column("failed_commits", "Failed commits", Count),
    ];
    let mut rows: Vec<Row> = start_service.jobs()?.into_iter().map(row).collect();
    let if_none = if rows.is_empty() { "There is no job." } else { "No job matches." };
    rows.retain(|row| {
        filters::fits(&wanted.user, &row.user)
            && filters::fits(&wanted.program, &row.program)
            && filters::fits(&wanted.state, row.state.name())
    });
    Ok(Report::default().with_rows(rows, COLUMNS, if_none))
}

pub fn define(
    running: &Running,
    start_service: &mut StartServiceClient,
    definition: JobDefinition,
    released: bool,
) -> Result<u64> {
    let id = start_service.ask(calls::DefineJob { definition, released })?;
    running.ask_dispatchers(inquiries::LookForJobs);
    Ok(id)
}

fn log_report(job: Job, log: Vec<JobLine>) -> Report {
    const COLUMNS: &[Column] = &[Column("time", "Time", Time), Column("text", "Job log", Text)];
    let mut message = format!("Job {} ({}) is {}.", job.id, job.definition.call.program, job.state.name());
    if let Some(figures) = job.figures {
        let seconds = |ns| Duration::from_nanos(ns).as_secs_f64();
        message += &format!(
            " It ran for {:.3} s, of which {:.3} s were enqueue time, for {}. It held at most {}.",
            seconds(figures.run_time_ns),
            seconds(figures.enqueue_time_ns),
            counted(figures.enqueue_requests as usize, "request"),
            counted(figures.peak_locks as usize, "lock")
        );
        if figures.failed_commits > 0 {
            message += &format!(" {} failed.", counted(figures.failed_commits as usize, "commit"));
        }
    }
    let lines = log.into_iter().map(|line| json!({ "time": timestamp(line.time_us), "text": line.text }));
    Report::done(message).with_fields(json!(row(job))).with_rows(lines.collect(), COLUMNS, "Its log is empty.")
}

fn start(
    running: &Running,
    start_service: &mut StartServiceClient,
    arguments: &Start,
    folder: Option<String>,
    progress: &mut dyn Progress,
) -> Result<Report> {
    let landscape = &running.system.landscape;
    let target = arguments.on.as_deref().map(|name| landscape.find(name)).transpose()?;
    let servers = landscape.instances.iter().filter(|instance| instance.count(WorkKind::Batch) > 0);
    let servers: Vec<_> = servers.filter(|instance| target.is_none_or(|target| target.id == instance.id)).collect();
    if servers.is_empty() {
        bail!(BadInput(format!(
            "{} has no batch work process (rdisp/wp_no_btc)",
            target.map_or("the system", |target| &target.name)
        )));
    }
    let is_awake = servers.iter().any(|instance| running.runs(instance));
    if arguments.wait && !is_awake {
        bail!("{0} is not running; `enqlab start {0}` starts it", servers[0].name);
    }
    // Due at once, whichever machine looks.
    let clocks = running.each(servers.iter().copied(), |start_service| Ok(start_service.wall_us()));
    let now_us = clocks.into_iter().filter_map(|(_, time)| time.ok()).min().unwrap_or_else(clock::wall_us);
    let definition = JobDefinition {
        call: arguments.invocation.checked(&running.system, folder.as_deref())?,
        caller: Caller::new(Holder::new(&arguments.user, arguments.client, "").map_err(BadInput)?, folder),
        target: target.map(|target| target.name.clone()),
        planned_us: arguments.at.as_deref().map_or(Ok(now_us), parse_moment).map_err(BadInput)?,
        period_us: arguments.every.map(|period| period.as_micros() as u64),
    };
    let id = define(running, start_service, definition, !arguments.hold)?;
    if arguments.wait {
        let ended = || Ok(start_service.ask(calls::Job { id })?.state.has_ended());
        wait_for(&format!("waiting for job {id}"), None, progress, ended)
            .map_err(|error| error.context(format!("job {id} goes on")))?;
        let job = start_service.ask(calls::Job { id })?;
        let failure = job.message.clone().map(|message| Report::failed(format!("job {id} was cancelled: {message}")));
        let report = log_report(job, start_service.job_log(id)?);
        return Ok(match failure {
            Some(Report { result, message, .. }) => Report { result, message, ..report },
            None => report,
        });
    }
    let job = start_service.ask(calls::Job { id })?;
    let planned = jiff::Timestamp::from_microsecond(job.definition.planned_us as i64)?
        .to_zoned_datetime(jiff::tz::TimeZone::system());
    let when =
        arguments.at.as_ref().map(|_| format!(" for {}", planned.strftime("%Y-%m-%d %H:%M:%S"))).unwrap_or_default();
    let mut report = Report::done(format!("Job {id} is defined{when}; `jobs log {id}` shows its progress."));
    let is_past = arguments.at.is_some() && job.definition.planned_us + 1_000_000 < now_us;
    report.warnings.extend(is_past.then(|| "that time has passed, so it is due now".into()));
    report.warnings.extend((!is_awake).then(|| format!("it waits until {} runs", servers[0].name)));
    let looks = servers.iter().filter_map(|instance| instance.settings.batch_time).min();
    report.warnings.extend(match (looks, arguments.every) {
        (None, _) if arguments.at.is_some() || arguments.every.is_some() => {
            Some("rdisp/btctime is 0, so no scheduler looks for it".into())
        }
        (Some(looks), Some(period)) if period < looks => {
            Some(format!("the scheduler looks only every {} s (rdisp/btctime)", looks.as_secs()))
        }
        _ => None,
    });
    Ok(report.with_fields(json!(row(job))))
}

pub fn cancel(
    running: &Running,
    start_service: &mut StartServiceClient,
    id: u64,
    progress: &mut dyn Progress,
) -> Result<Report> {
    let reason = format!("{} cancelled it", operator_name());
    let stop_active = |jobs: &[Job]| -> Result<()> {
        for (instance, session) in jobs.iter().filter_map(|job| job.runner.as_ref()) {
            let stop = inquiries::StopJob { session: *session, reason: reason.clone() };
            running.start_service(running.system.landscape.find(instance)?).ask_dispatcher(stop)?;
        }
        Ok(())
    };
    let (began, mut ids) = (Instant::now(), BTreeSet::new());
    let marked = loop {
        let open = start_service.ask(calls::OpenJobs { id })?;
        ids.extend(open.iter().map(|job| job.id));
        // An active job may hold the write lock that the cancellation needs. If this fails, the next call says why.
        let _ = stop_active(&open);
        match start_service.ask(calls::CancelJob { id, reason: reason.clone() }) {
            Err(_) if open.iter().any(|job| job.runner.is_some()) && began.elapsed() < CANCEL_TIMEOUT => {
                Interruptible::sleep(CANCEL_TIMEOUT / 100)?
            }
            marked => break marked?,
        }
    };
    stop_active(&marked)?;
    ids.extend(marked.iter().map(|job| job.id));
    let mut cancelled = Vec::new();
    for job in ids {
        let has_ended = || Ok(start_service.ask(calls::Job { id: job })?.state.has_ended());
        if !wait_for("stopping the job", Some(CANCEL_TIMEOUT), progress, has_ended)? {
            bail!("job {job} was told to stop, but has not ended yet");
        }
        if start_service.ask(calls::Job { id: job })?.state == JobState::Cancelled {
            cancelled.push(job);
        }
    }
    if cancelled.is_empty() {
        bail!("job {id} has ended already");
    }
    let ids = cancelled;
    let listed: Vec<String> = ids.iter().map(|id| format!("job {id}")).collect();
    Ok(Report::done(format!("Cancelled {}.", listed.join(" and "))).with_fields(json!({ "cancelled": ids })))
}
