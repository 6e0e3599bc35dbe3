//! The probe step: real lock requests, made and timed in the work process for `trace` and `bench`.

use std::time::Duration;

use hdrhistogram::Histogram;

use super::session::Session;
use crate::lock::{Key, LockRequest, Mode, Scope};
use crate::os::clock;
use crate::server::meter::Meter;
use crate::system::protocol::dialog::{
    Detail, LockOptions, Measurement, Outcome, PairShape, Pairs, Probe, ProbeKeys, StepResult,
};
use crate::system::protocol::enqueue::Operation;
use crate::system::protocol::program::Call;
use crate::system::protocol::record::TimePart;
use crate::system::protocol::update::Module;

pub const LOCK_NAME: &str = "ENQLAB_PROBE";
/// Each client cycles over this many keys of its own, as the peers' benchmarks do.
const KEYS: u64 = 1000;
const HOLD_BATCH: u64 = 500;
const TRACED_ONE_IN: u64 = 16;
/// A sleep ends late by less than this, and the rest is spent looking at the clock.
const SLEEP_MARGIN_NS: u64 = 300_000;

/// Times from 1 ns up, to three digits.
pub fn histogram() -> Histogram<u64> {
    Histogram::new(3).unwrap_or_else(|_| unreachable!("three digits is a valid precision"))
}

pub fn run(session: &mut Session, probe: &Probe) -> StepResult {
    let result = match probe {
        Probe::Pairs(plan) => pairs(session, plan),
        Probe::Hold { keys, first, count, generic } => hold(session, keys, *first, *count, *generic),
        Probe::Share(keys) => share(session, keys),
    };
    result.unwrap_or_else(StepResult::from)
}

/// An argument has four fields: client (3), document (10), item (4) and user (7). Held locks have
/// even document numbers and the probes odd ones between them, so a probe goes all the way down the
/// index and still collides with nothing.
fn argument(document: u64, item: &str, user: &str) -> String {
    format!("100{document:010}{item:0>4}{user:0>7}")
}

fn probe_argument(keys: &ProbeKeys, shape: PairShape, number: u64) -> String {
    let spread = keys.held.max(KEYS) / KEYS;
    let document = 2 * (number * spread) + 1;
    let user = keys.client.to_string();
    match shape {
        PairShape::Exact | PairShape::DequeueAll(_) | PairShape::Commit | PairShape::Collected(_) => {
            argument(document, "1", &user)
        }
        PairShape::Contended | PairShape::Shared => argument(1, "1", "C"),
        PairShape::TrailingWildcards => format!("100{document:010}{:03}{}", keys.client % 1000, "@".repeat(8)),
        PairShape::MiddleWildcards => format!("100{}{number:04}{user:0>7}", "@".repeat(10)),
        PairShape::LeadingWildcards => format!("{}{number:04}{user:0>7}", "@".repeat(13)),
    }
}

/// Generic locks, spread over the same documents, with their wildcards in eight different places.
fn generic_argument(keys: &ProbeKeys, number: u64) -> String {
    const WILDCARDS: [std::ops::Range<usize>; 8] = [0..3, 3..6, 6..8, 8..10, 10..12, 12..13, 13..17, 20..24];
    let wildcards = WILDCARDS[number as usize % WILDCARDS.len()].clone();
    // The number at the end keeps them distinct, whatever the wildcards cover.
    let mut argument = argument(2 * (number.wrapping_mul(7919) % keys.held.max(KEYS)), "G000", "G000000")
        + number.to_string().as_str();
    argument.replace_range(wildcards.clone(), &"@".repeat(wildcards.len()));
    argument
}

fn lock(keys: &ProbeKeys, argument: &str) -> Result<LockRequest, Outcome> {
    let key = Key::new(&keys.name, argument).map_err(|error| Outcome::Error(error.to_string()))?;
    Ok(LockRequest { mode: Mode::Exclusive.into(), key, scope: Scope::Update })
}

#[inline]
fn succeed(outcome: Outcome) -> Result<(), Outcome> {
    if matches!(outcome, Outcome::Ok) { Ok(()) } else { Err(outcome) }
}

fn take_all(
    session: &mut Session,
    keys: &ProbeKeys,
    numbers: std::ops::Range<u64>,
    argument: impl Fn(u64) -> String,
) -> Result<(), Outcome> {
    for first in numbers.clone().step_by(HOLD_BATCH as usize) {
        let batch = (first..numbers.end.min(first + HOLD_BATCH)).map(|number| lock(keys, &argument(number)));
        let operation = Operation::Locks { enqueues: batch.collect::<Result<_, _>>()?, dequeues: Vec::new() };
        succeed(session.request(&operation, LockOptions::default()))?;
    }
    Ok(())
}

fn hold(session: &mut Session, keys: &ProbeKeys, first: u64, count: u32, generic: bool) -> Result<StepResult, Outcome> {
    take_all(session, keys, first..first.saturating_add(count.into()), |number| match generic {
        true => generic_argument(keys, number),
        false => argument(2 * number, "1", "H"),
    })?;
    Ok(Outcome::Ok.into())
}

fn share(session: &mut Session, keys: &ProbeKeys) -> Result<StepResult, Outcome> {
    let [enqueue, _] = pair_of(keys, PairShape::Shared, 0..1)?;
    Ok(session.request(&enqueue, LockOptions::default()).into())
}

/// `bench` times dialog steps of one pair each, and a histogram would take a tenth of such a step.
#[derive(Default)]
struct PairTimes {
    first: Option<(u64, u64)>,
    later: Option<Histogram<u64>>,
}

impl PairTimes {
    #[inline]
    fn record(&mut self, time_ns: u64, count: u64) {
        match self.first {
            None => self.first = Some((time_ns, count)),
            Some(_) => drop(self.later.get_or_insert_with(histogram).record_n(time_ns, count)),
        }
    }

    /// Each time with its count.
    fn counted(self) -> Vec<(u64, u64)> {
        let later = self.later.iter().flat_map(Histogram::iter_recorded);
        self.first.into_iter().chain(later.map(|time| (time.value_iterated_to(), time.count_at_value()))).collect()
    }
}

/// When the pairs of one probe step are due, and when the step ends.
struct Schedule {
    began_ns: u64,
    length_ns: u64,
    /// From one pair to the next, if they come at a fixed rate.
    period_ns: Option<u64>,
}

impl Schedule {
    fn end_ns(&self) -> u64 {
        self.began_ns + self.length_ns
    }

    fn due_ns(&self, number: u64) -> Option<u64> {
        self.period_ns.map(|period_ns| self.began_ns + number * period_ns)
    }

    /// A pair that is overdue may still run, until twice the step's length has passed.
    fn has_time_for(&self, number: u64, now_ns: u64) -> bool {
        match self.due_ns(number) {
            None => now_ns < self.end_ns(),
            Some(due_ns) => due_ns < self.end_ns() && now_ns < self.end_ns() + self.length_ns,
        }
    }

    /// The times at which this pair and the later ones were due within the step.
    fn due_from(&self, first: u64) -> impl Iterator<Item = u64> {
        (first..).map_while(|number| self.due_ns(number).filter(|due_ns| *due_ns < self.end_ns()))
    }
}

/// The enqueue and the dequeue of the keys with these numbers.
fn pair_of(keys: &ProbeKeys, shape: PairShape, numbers: std::ops::Range<u64>) -> Result<[Operation; 2], Outcome> {
    let mode = if shape == PairShape::Shared { Mode::Shared } else { Mode::Exclusive }.into();
    let (mut enqueues, mut dequeues) = (Vec::new(), Vec::new());
    for number in numbers {
        let enqueue = LockRequest { mode, ..lock(keys, &probe_argument(keys, shape, number))? };
        dequeues.push(LockRequest { scope: Scope::Both, ..enqueue.clone() });
        enqueues.push(enqueue);
    }
    Ok([Operation::Locks { enqueues, dequeues: Vec::new() }, Operation::Locks { enqueues: Vec::new(), dequeues }])
}

fn pairs(session: &mut Session, plan: &Pairs) -> Result<StepResult, Outcome> {
    // A collected request carries several keys, and counts as a pair for each.
    let keys_each = if let PairShape::Collected(count) = plan.shape { u64::from(count.max(1)) } else { 1 };
    let mut operations = Vec::new();
    for first in (0..KEYS.min(plan.max_pairs)).step_by(keys_each as usize) {
        operations.push(pair_of(&plan.keys, plan.shape, first..first + keys_each)?);
    }
    let mut times = PairTimes::default();
    let mut measured = Measurement::default();
    let schedule = Schedule {
        began_ns: clock::monotonic_ns(),
        length_ns: u64::from(plan.max_ms) * 1_000_000,
        period_ns: plan.period_ns.map(|period_ns| period_ns * keys_each),
    };
    let mut now_ns = schedule.began_ns;
    // One section for all pairs, so that the meter adds no clock reading to a pair's time.
    let meter = session.kernel.meter.clone();
    let requests = (plan.shape != PairShape::Commit).then(|| meter.section(TimePart::Enqueue, || "pairs".into()));
    for (number, pair) in (0..plan.max_pairs.div_ceil(keys_each)).zip(operations.iter().cycle()) {
        if let PairShape::DequeueAll(count) = plan.shape {
            let client = plan.keys.client.to_string();
            take_all(session, &plan.keys, 0..count.into(), |number| argument(2 * number + 1, "1", &client))?;
        }
        let is_traced = number % TRACED_ONE_IN == 0 && measured.trails.len() < plan.trails as usize;
        let started_ns = schedule.due_ns(number).map_or_else(clock::monotonic_ns, |due_ns| wait_until(&meter, due_ns));
        run_pair(session, plan.shape, pair, is_traced, &mut measured)?;
        now_ns = clock::monotonic_ns();
        measured.pairs += keys_each;
        if !is_traced {
            times.record((now_ns - started_ns) / keys_each, keys_each);
        }
        if !schedule.has_time_for(number + 1, now_ns) {
            for due_ns in schedule.due_from(number + 1) {
                measured.missed += keys_each;
                times.record(now_ns.saturating_sub(due_ns), keys_each);
            }
            break;
        }
    }
    drop(requests);
    let ended_ns = if plan.period_ns.is_some() { now_ns.max(schedule.end_ns()) } else { now_ns };
    measured.span_ns = (schedule.began_ns, ended_ns);
    measured.times = times.counted();
    Ok(StepResult {
        trail: measured.trails.first().cloned().unwrap_or_default(),
        detail: Detail::Measured(measured),
        ..Outcome::Ok.into()
    })
}

/// Returns `due_ns`, since a pair is timed from when it was due.
fn wait_until(meter: &Meter, due_ns: u64) -> u64 {
    while let Some(left_ns) = due_ns.checked_sub(clock::monotonic_ns()) {
        if let Some(sleep_ns) = left_ns.checked_sub(SLEEP_MARGIN_NS) {
            let _idle = meter.section(TimePart::RollWait, || "wait until the next pair is due".into());
            std::thread::sleep(Duration::from_nanos(sleep_ns));
        }
    }
    due_ns
}

#[inline]
fn run_pair(
    session: &mut Session,
    shape: PairShape,
    [enqueue, dequeue]: &[Operation; 2],
    trace: bool,
    measured: &mut Measurement,
) -> Result<(), Outcome> {
    if let PairShape::DequeueAll(_) = shape {
        return succeed(session.dequeue_all());
    }
    loop {
        match session.request(enqueue, LockOptions { wait: false, trace }) {
            Outcome::Ok => break,
            Outcome::ForeignLock(_)
                if shape == PairShape::Contended && session.kernel.clock.interruption().is_none() =>
            {
                measured.refusals += 1
            }
            failure => return Err(failure),
        }
    }
    if trace {
        measured.trails.push(std::mem::take(&mut session.kernel.client.borrow_mut().trail));
    }
    if shape == PairShape::Commit {
        session.register(Module::new(Call::new("sleep", [("ms".into(), 0.into())]), false)).map_err(Outcome::Error)?;
        return succeed(session.commit(true).outcome);
    }
    succeed(session.request(dequeue, LockOptions::default()))
}
