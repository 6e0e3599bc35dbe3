//! `bench`: the time of a lock and its release, measured in the work processes of the running system.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use hdrhistogram::Histogram;
use serde::Serialize;
use serde_json::json;

use super::Format::{Count, Nanos, Text};
use super::answers::report_of;
use super::front_end::{FrontEnd, Session};
use super::{Column, Progress, Report, locks};
use crate::application::{PROBE_LOCK_NAME, histogram};
use crate::lab::Running;
use crate::landscape::Instance;
use crate::lock::size;
use crate::protocol::WorkKind;
use crate::protocol::dialog::{Detail, Outcome, PairShape, Probe, ProbeKeys, Step};
use crate::protocol::enqueue::Route;
use crate::protocol::program::Caller;

/// Instances take turns of this length, so that a slow moment of the machine hits them all.
const TURN: Duration = Duration::from_millis(200);
const HELD_PER_STEP: u32 = 20_000;

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Arguments {
    /// Measure on this instance; may be repeated [default: all that run]
    #[arg(long, value_name = "INSTANCE")]
    on: Vec<String>,
    /// Sessions that lock at the same time, each with keys of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=600))]
    clients: u32,
    /// How long each instance is measured
    #[arg(long, value_name = "S", default_value = "1", value_parser = seconds)]
    seconds: Duration,
    /// Exact locks that another session holds meanwhile, under the same name
    #[arg(long, value_name = "N", default_value_t = 0)]
    held: u32,
    /// The same for generic locks, with wildcards in eight different places
    #[arg(long, value_name = "N", default_value_t = 0)]
    held_generic: u32,
    /// With `--request step`: the sessions that take turns, each holding a lock
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..=40_000), conflicts_with = "clients")]
    sessions: u32,
    /// The kind of request
    #[arg(long, value_name = "KIND", default_value = "exact")]
    request: Request,
    /// With `--request dequeue-all`: the locks that each one releases
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    own: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Request {
    /// No wildcards
    Exact,
    /// The argument ends in wildcards
    Trailing,
    /// The argument begins with wildcards: the worst case
    Leading,
    /// Time only the dequeue-all of `--own` locks
    DequeueAll,
    /// A lock, an update module that does nothing, and `commit wait`
    Commit,
    /// A dialog step with one pair, timed at the front end
    Step,
}
fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "write a number from 0.001 to 3600".into())
}

#[derive(Serialize)]
struct Row {
    instance: String,
    route: Route,
    clients: u32,
    pairs: u64,
    p50_ns: u64,
    p99_ns: u64,
    max_ns: u64,
    pairs_per_s: u64,
    /// The round trips that a user has added to the route.
    injected_delay_ns: u64,
}

const COLUMNS: &[Column] = &[
    Column("instance", "Instance", Text),
    Column("route", "Route", Text),
    Column("clients", "Clients", Count),
    Column("pairs", "Pairs", Count),
    Column("p50_ns", "Median", Nanos),
    Column("p99_ns", "p99", Nanos),
    Column("max_ns", "Max", Nanos),
    Column("pairs_per_s", "Pairs/s", Count),
];

/// A probe did not get its lock.
#[derive(Debug, thiserror::Error)]
#[error("{0:?}")]
struct Failed(Outcome);

/// One instance's part in the benchmark.
struct Lane<'a> {
    instance: &'a Instance,
    sessions: Vec<Session>,
    times: Histogram<u64>,
    span_ns: u64,
    /// The steps so far, which say whose turn it is.
    steps: usize,
}

pub(super) fn probe_keys(session: &Session, held: u64) -> ProbeKeys {
    let client = u32::from(session.id.instance().0) * 100_000 + session.id.number() % 100_000;
    ProbeKeys { name: PROBE_LOCK_NAME.into(), client, held }
}

pub fn run(running: &Running, arguments: &Arguments, progress: &mut dyn Progress) -> Result<Report> {
    let (system, landscape) = (&running.system, &running.system.landscape);
    let mut instances =
        arguments.on.iter().map(|name| landscape.find_application(name)).collect::<Result<Vec<_>, _>>()?;
    if instances.is_empty() {
        instances
            .extend(landscape.instances.iter().filter(|instance| !instance.is_clustered() && running.runs(instance)));
        ensure!(!instances.is_empty(), "no instance is running; `enqlab start INSTANCE` starts one");
    }
    let mut front_end = FrontEnd::default();
    let mut logon = |instance| front_end.logon(system, instance, &Caller::system(), WorkKind::Dialog, progress);
    if arguments.request == Request::Step {
        check_room(running, arguments, instances.len() as u64 * u64::from(arguments.sessions))?;
    }
    let mut lanes = Vec::new();
    for instance in instances {
        let count = if arguments.request == Request::Step { arguments.sessions } else { arguments.clients };
        let sessions = (0..count).map(|_| logon(instance)).collect::<Result<_>>()?;
        lanes.push(Lane { instance, sessions, times: histogram(), span_ns: 0, steps: 0 });
    }
    let holder = if arguments.held > 0 || arguments.held_generic > 0 || arguments.request == Request::DequeueAll {
        check_room(running, arguments, 0)?;
        let table = landscape.enqueue_instance();
        Some(logon(lanes.first().filter(|_| table.is_clustered()).map_or(table, |lane| lane.instance))?)
    } else {
        None
    };
    let measured = holder.iter().try_for_each(|holder| fill(holder, arguments, progress));
    // After a failure the dispatchers log the sessions off, without keeping the user waiting.
    if let Err(error) = measured.and_then(|()| measure(&mut lanes, arguments, progress)) {
        return error.downcast().map(|Failed(outcome)| report_of(outcome));
    }
    for session in lanes.iter().flat_map(|lane| &lane.sessions).chain(&holder) {
        session.step(Step::Logoff, progress)?;
    }
    Ok(report(running, &lanes, arguments))
}

fn check_room(running: &Running, arguments: &Arguments, more: u64) -> Result<()> {
    let table = locks::statistics(&mut running.operator(running.system.landscape.enqueue_instance()))?;
    let own = if arguments.request == Request::DequeueAll { arguments.own } else { 1 };
    let needed = table.entries_now
        + more
        + u64::from(arguments.held)
        + u64::from(arguments.held_generic)
        + u64::from(arguments.clients) * u64::from(own);
    if needed > table.entries_max {
        bail!(
            "this benchmark needs {needed} entries, and the lock table has room for {}. Start the lab with `--set enque/table_size={}MB`",
            table.entries_max,
            size::megabytes_for(needed)
        );
    }
    Ok(())
}

fn fill(holder: &Session, arguments: &Arguments, progress: &mut dyn Progress) -> Result<()> {
    for (total, generic) in [(arguments.held, false), (arguments.held_generic, true)] {
        for first in (0..total).step_by(HELD_PER_STEP as usize) {
            progress.show("filling the table", Some(f64::from(first) / f64::from(total)));
            let (keys, count) = (probe_keys(holder, arguments.held.into()), HELD_PER_STEP.min(total - first));
            probe(holder, Probe::Hold { keys, first: first.into(), count, generic }, progress)?;
        }
    }
    Ok(())
}

fn measure(lanes: &mut [Lane], arguments: &Arguments, progress: &mut dyn Progress) -> Result<()> {
    let shape = match arguments.request {
        Request::Exact | Request::Step => PairShape::Exact,
        Request::Commit => PairShape::Commit,
        Request::Trailing => PairShape::TrailingWildcards,
        Request::Leading => PairShape::LeadingWildcards,
        Request::DequeueAll => PairShape::DequeueAll(arguments.own),
    };
    let rounds = arguments.seconds.as_millis().div_ceil(TURN.as_millis()) as u32;
    let max_ms = (arguments.seconds / rounds).as_millis() as u32;
    let turns = rounds as usize * lanes.len();
    for session in lanes.iter().flat_map(|lane| &lane.sessions).filter(|_| arguments.request == Request::Step) {
        let keys = probe_keys(session, 0);
        // Beyond the documents of `--held`.
        let first = u64::from(arguments.held) + u64::from(keys.client);
        probe(session, Probe::Hold { keys, first, count: 1, generic: false }, progress)?;
    }
    for turn in 0..turns {
        let lane = &mut lanes[turn % lanes.len()];
        progress.show(&format!("measuring {}", lane.instance.name), Some(turn as f64 / turns as f64));
        if arguments.request == Request::Step {
            take_steps(lane, Duration::from_millis(max_ms.into()), progress)?;
            continue;
        }
        let probe = |session| Probe::Pairs {
            keys: probe_keys(session, arguments.held.into()),
            shape,
            max_pairs: u64::MAX,
            max_ms,
            trace: false,
        };
        let tags: Vec<u64> = lane.sessions.iter().map(|session| session.send(Step::Probe(probe(session)))).collect();
        let (mut began_ns, mut ended_ns) = (u64::MAX, 0);
        for (session, tag) in lane.sessions.iter().zip(tags) {
            let result = session.wait(tag, progress)?;
            let Detail::Measured(measurement) = result.detail else { bail!(Failed(result.outcome)) };
            for (time_ns, count) in measurement.times {
                let _ = lane.times.record_n(time_ns, count);
            }
            (began_ns, ended_ns) = (began_ns.min(measurement.span_ns.0), ended_ns.max(measurement.span_ns.1));
        }
        lane.span_ns += ended_ns.saturating_sub(began_ns);
    }
    Ok(())
}

fn probe(session: &Session, probe: Probe, progress: &mut dyn Progress) -> Result<()> {
    match session.step(Step::Probe(probe), progress)?.outcome {
        Outcome::Ok => Ok(()),
        failure => bail!(Failed(failure)),
    }
}

fn take_steps(lane: &mut Lane, time: Duration, progress: &mut dyn Progress) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < time {
        let (session, sent) = (&lane.sessions[lane.steps % lane.sessions.len()], Instant::now());
        let pair = Probe::Pairs {
            keys: probe_keys(session, 0),
            shape: PairShape::Exact,
            max_pairs: 1,
            max_ms: 0,
            trace: false,
        };
        probe(session, pair, progress)?;
        let _ = lane.times.record(sent.elapsed().as_nanos() as u64);
        lane.steps += 1;
    }
    lane.span_ns += began.elapsed().as_nanos() as u64;
    Ok(())
}

fn report(running: &Running, lanes: &[Lane], arguments: &Arguments) -> Report {
    let delay = |instance| running.system.injected_delay(instance, arguments.request == Request::Commit);
    let row = |&Lane { instance, ref times, ref span_ns, .. }| Row {
        injected_delay_ns: delay(instance).map_or(0, |(time, _)| time.as_nanos() as u64),
        instance: instance.name.clone(),
        route: running.system.landscape.route(instance),
        clients: arguments.clients,
        pairs: times.len(),
        p50_ns: times.value_at_quantile(0.5),
        p99_ns: times.value_at_quantile(0.99),
        max_ns: times.max(),
        pairs_per_s: (times.len() as f64 * 1e9 / (*span_ns).max(1) as f64).round() as u64,
    };
    let rows: Vec<Row> = lanes.iter().map(row).collect();
    let mut message = match arguments.request {
        Request::DequeueAll => {
            format!("Each time is for one dequeue-all of {} locks, in the work process.", arguments.own)
        }
        Request::Commit => {
            "Each time is for a lock, an empty update module and `commit wait`, in the work process.".into()
        }
        Request::Step => format!(
            "Each time is for a dialog step with one pair, at the front end; {} sessions take turns.",
            arguments.sessions
        ),
        _ => "A pair is one enqueue and its dequeue, timed in the work process.".into(),
    };
    let median = |route| rows.iter().find(|row| row.route == route).map(|row| row.p50_ns.max(1) as f64);
    if let (Some(inline), Some(remote)) = (median(Route::Inline), median(Route::MessageServer)) {
        let factor = remote / inline;
        message += &format!(
            " Through the message server it takes {factor:.*} times as long as inline.",
            usize::from(factor < 10.0)
        );
    }
    let mut report = Report::done(message);
    report.warnings.extend(lanes.iter().filter_map(|lane| Some(delay(lane.instance)?.1)));
    let short = lanes
        .iter()
        .map(|lane| lane.instance)
        .find(|instance| u32::from(instance.count(WorkKind::Dialog)) < arguments.clients);
    report.warnings.extend(short.map(|instance| {
        let (name, count) = (&instance.name, instance.count(WorkKind::Dialog));
        format!("{name} has {count} dialog work processes, so only {count} clients ran at a time; `up --set rdisp/wp_no_dia={}` gives each its own", arguments.clients)
    }));
    if cfg!(debug_assertions) {
        report.warnings.push("this is a debug build, whose times say little; build with --release".into());
    }
    let fields =
        json!({ "request": arguments.request, "held": arguments.held, "held_generic": arguments.held_generic });
    report.with_fields(fields).with_rows(rows, COLUMNS, "")
}
