//! `bench`: the time of a lock and its release, measured in the work processes of the running system.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Args, value_parser};
use serde::Serialize;
use serde_json::json;

use super::probes::{self, ClientGroup, Experiment, Failed, Figures, Request, Slice, probe_keys};
use super::values;
use crate::client::Running;
use crate::client::progress::Progress;
use crate::report::Format::{Count, Nanos, Text};
use crate::report::{Column, Report};
use crate::system::landscape::Instance;
use crate::system::protocol::dialog::{PairShape, Probe};
use crate::system::protocol::enqueue::Route;
use crate::system::source::BadInput;
use crate::tools::session::answer::report_of;

const SLICE: Duration = Duration::from_millis(200);
/// A fixed rate must go on through a stall, so it gets long slices.
const LONG_SLICE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Args)]
pub struct Arguments {
    /// Measure on this instance; may be repeated [default: all that run]
    #[arg(long, value_name = "INSTANCE")]
    on: Vec<String>,
    /// How long each instance is measured
    #[arg(long, value_name = "S", default_value = "1", value_parser = values::seconds)]
    seconds: Duration,
    /// In place of --seconds: exactly this many lock and release pairs for each client, for up to a minute
    #[arg(long, value_name = "N", conflicts_with_all = ["seconds", "rate"], value_parser = value_parser!(u64).range(1..))]
    pairs: Option<u64>,
    #[command(flatten)]
    experiment: Experiment,
    /// The kind of request
    #[arg(long, value_name = "KIND", default_value = "exact", conflicts_with_all = ["collect", "contend"])]
    request: Request,
    /// With `--request step`: the sessions that take turns, each holding a lock [default: 10, or one for each client]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=40_000))]
    sessions: Option<u32>,
    /// With `--request shared`: the other sessions that hold its key [default: 200]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=40_000))]
    sharers: Option<u32>,
    /// With `--request dequeue-all`: the locks that each one releases [default: 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    own: Option<u32>,
}

impl Arguments {
    fn own(&self) -> u32 {
        self.own.unwrap_or(100)
    }

    fn sharers(&self) -> Option<u32> {
        (self.request == Request::Shared).then(|| self.sharers.unwrap_or(200))
    }

    fn sessions(&self) -> u32 {
        match self.request {
            Request::Step => self.sessions.unwrap_or(self.experiment.clients.max(10)),
            _ => self.experiment.clients,
        }
    }
}

#[derive(Serialize)]
struct Row {
    instance: String,
    route: Route,
    clients: u32,
    #[serde(flatten)]
    figures: Figures,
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

pub fn run(running: &Running, arguments: &Arguments, progress: &mut dyn Progress) -> Result<Report> {
    let landscape = &running.system.landscape;
    let mut instances =
        arguments.on.iter().map(|name| landscape.find_application(name)).collect::<Result<Vec<_>, _>>()?;
    if instances.is_empty() {
        instances
            .extend(landscape.instances.iter().filter(|instance| !instance.is_clustered() && running.runs(instance)));
        ensure!(!instances.is_empty(), "no instance is running; `enqlab start INSTANCE` starts one");
    }
    if matches!(arguments.request, Request::Step | Request::DequeueAll) && arguments.experiment.rate.is_some()
        || (arguments.request == Request::Step && arguments.pairs.is_some())
    {
        bail!(BadInput("--rate is not for the requests step and dequeue-all, and --pairs is not for step".into()));
    }
    let is_unused = arguments.sharers.is_some() && arguments.request != Request::Shared;
    ensure!(!is_unused, BadInput("--sharers is only for --request shared".into()));
    let is_unused = arguments.sessions.is_some() && arguments.request != Request::Step;
    ensure!(!is_unused, BadInput("--sessions is only for --request step".into()));
    let too_few = "each client needs a session of its own; raise --sessions, or leave it out";
    ensure!(arguments.sessions() >= arguments.experiment.clients, BadInput(too_few.into()));
    // After a failure the dispatchers log the sessions off, without keeping the user waiting.
    match measure(running, &instances, arguments, progress) {
        Ok(figures) => Ok(report(running, &instances, figures, arguments)),
        Err(error) => error.downcast().map(|Failed(outcome)| report_of(&outcome, &Default::default())),
    }
}

fn measure(
    running: &Running,
    instances: &[&Instance],
    arguments: &Arguments,
    progress: &mut dyn Progress,
) -> Result<Vec<Figures>> {
    let (experiment, is_step, sessions) =
        (&arguments.experiment, arguments.request == Request::Step, arguments.sessions());
    let entries = experiment.entries(if arguments.request == Request::DequeueAll { arguments.own() } else { 1 });
    let entries = entries + if is_step { instances.len() as u64 * u64::from(sessions) } else { 0 };
    let entries = entries + u64::from(arguments.sharers().unwrap_or(0));
    if entries > experiment.clients.into() {
        probes::check_room(running, entries)?;
    }
    let open = |instance: &&Instance| ClientGroup::open(running, instance, sessions, progress);
    let mut groups = instances.iter().map(open).collect::<Result<Vec<_>>>()?;
    let holder = probes::fill(running, instances[0], experiment, progress)?;
    for group in groups.iter_mut().filter(|_| is_step) {
        group.hold(running, &|session| {
            let keys = probe_keys(session, 0);
            // Beyond the documents of `--held`.
            let first = u64::from(experiment.held) + u64::from(keys.client);
            Probe::Hold { keys, first, count: 1, generic: false }
        })?;
    }
    let sharers = arguments.sharers().map(|count| ClientGroup::open(running, instances[0], count, progress));
    let mut sharers = sharers.transpose()?;
    if let Some(sharers) = &mut sharers {
        sharers.hold(running, &|session| Probe::Share(probe_keys(session, 0)))?;
    }
    let shape = match arguments.request {
        Request::Exact | Request::Step => experiment.shape(),
        Request::Commit => PairShape::Commit,
        Request::Middle => PairShape::MiddleWildcards,
        Request::Shared => PairShape::Shared,
        Request::Trailing => PairShape::TrailingWildcards,
        Request::Leading => PairShape::LeadingWildcards,
        Request::DequeueAll => PairShape::DequeueAll(arguments.own()),
    };
    let (time, longest) = match arguments.pairs {
        Some(_) => (LONG_SLICE, LONG_SLICE),
        None => (arguments.seconds, if experiment.rate.is_some() { LONG_SLICE } else { SLICE }),
    };
    let rounds = time.as_millis().div_ceil(longest.as_millis()) as u32;
    let slice = Slice { shape, time: time / rounds, max_pairs: arguments.pairs.unwrap_or(u64::MAX), trails: 0 };
    let slices = rounds as usize * groups.len();
    for number in 0..slices {
        let index = number % groups.len();
        progress.show(&format!("measuring {}", instances[index].name), Some(number as f64 / slices as f64));
        match is_step {
            true => groups[index].take_steps(running, experiment.clients, slice.time)?,
            false => groups[index].run_slice(running, experiment, slice, None)?,
        }
    }
    let figures = groups.iter().map(|group| group.pairs.figures()).collect();
    for group in groups.into_iter().chain(holder).chain(sharers) {
        group.log_off(progress)?;
    }
    Ok(figures)
}

fn report(running: &Running, instances: &[&Instance], figures: Vec<Figures>, arguments: &Arguments) -> Report {
    let (clients, delay) = (arguments.experiment.clients, |instance: &Instance| {
        running.system.injected_delay(instance, arguments.request == Request::Commit)
    });
    let row = |(&instance, &figures): (&&Instance, &Figures)| Row {
        instance: instance.name.clone(),
        route: running.system.landscape.route(instance),
        clients,
        figures,
        injected_delay_ns: delay(instance).map_or(0, |(time, _)| time.as_nanos() as u64),
    };
    let rows: Vec<Row> = instances.iter().zip(&figures).map(row).collect();
    let mut message = match arguments.request {
        Request::DequeueAll => {
            format!("Each time is for one dequeue-all of {} locks, in the work process.", arguments.own())
        }
        Request::Commit => {
            "Each time is for a lock, an empty update module and `commit wait`, in the work process.".into()
        }
        Request::Step => format!(
            "Each time is for a dialog step with one pair, at the front end; {} sessions take turns, {clients} at a time.",
            arguments.sessions()
        ),
        _ => "A pair is one enqueue and its dequeue, timed in the work process.".into(),
    };
    let median = |route| rows.iter().find(|row| row.route == route).map(|row| row.figures.p50_ns.max(1) as f64);
    if let (Some(inline), Some(remote)) = (median(Route::Inline), median(Route::MessageServer)) {
        let factor = remote / inline;
        message += &format!(
            " Through the message server it takes {factor:.*} times as long as inline.",
            usize::from(factor < 10.0)
        );
    }
    let mut report = Report::done(message);
    // Not an error, since released versions accept it.
    if arguments.own.is_some() && arguments.request != Request::DequeueAll {
        report.warnings.push("--own is only for --request dequeue-all, and was left out".into());
    }
    report.warnings.extend(instances.iter().filter_map(|instance| Some(delay(instance)?.1)));
    report.warnings.extend(instances.iter().filter_map(|instance| probes::too_few_processes(instance, clients)));
    report.warnings.extend(probes::caveats(figures));
    let fields = json!({ "request": arguments.request, "held": arguments.experiment.held, "held_generic": arguments.experiment.held_generic });
    report.with_fields(fields).with_rows(rows, COLUMNS, "")
}
