//! The probe step: real lock requests, made and timed in the work process for `trace` and `bench`.

use hdrhistogram::Histogram;

use super::session::Session;
use crate::lock::{Key, LockRequest, Mode, Scope};
use crate::os::clock;
use crate::protocol::dialog::{Detail, LockOptions, Measurement, Outcome, PairShape, Probe, ProbeKeys, StepResult};
use crate::protocol::enqueue::{Operation, Trail};
use crate::protocol::program::Call;
use crate::protocol::update::Module;

pub const LOCK_NAME: &str = "ENQLAB_PROBE";
/// Each client cycles over this many keys of its own, as the peers' benchmarks do.
const KEYS: u64 = 1000;
const HOLD_BATCH: u64 = 500;

/// Times from 1 ns up, to three digits.
pub fn histogram() -> Histogram<u64> {
    Histogram::new(3).unwrap_or_else(|_| unreachable!("three digits is a valid precision"))
}

pub fn run(session: &mut Session, probe: &Probe) -> StepResult {
    let result = match probe {
        Probe::Pairs { keys, shape, max_pairs, max_ms, trace } => {
            pairs(session, keys, *shape, (*max_pairs, *max_ms), *trace)
        }
        Probe::Hold { keys, first, count, generic } => hold(session, keys, *first, *count, *generic),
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
        PairShape::Exact | PairShape::DequeueAll(_) | PairShape::Commit => argument(document, "1", &user),
        PairShape::TrailingWildcards => format!("100{document:010}{:03}{}", keys.client % 1000, "@".repeat(8)),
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

fn lock(keys: &ProbeKeys, argument: &str, scope: Scope) -> Result<LockRequest, Outcome> {
    let key = Key::new(&keys.name, argument).map_err(|error| Outcome::Error(error.to_string()))?;
    Ok(LockRequest { mode: Mode::Exclusive.into(), key, scope })
}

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
        let batch =
            (first..numbers.end.min(first + HOLD_BATCH)).map(|number| lock(keys, &argument(number), Scope::Update));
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

fn pairs(
    session: &mut Session,
    keys: &ProbeKeys,
    shape: PairShape,
    (max_pairs, max_ms): (u64, u32),
    trace: bool,
) -> Result<StepResult, Outcome> {
    let pair = |number| {
        let argument = probe_argument(keys, shape, number);
        Ok((
            Operation::enqueue(lock(keys, &argument, Scope::Update)?),
            Operation::dequeue(lock(keys, &argument, Scope::Both)?),
        ))
    };
    let operations = (0..KEYS.min(max_pairs)).map(pair).collect::<Result<Vec<_>, Outcome>>()?;
    let options = LockOptions { wait: false, trace };
    let (mut times, mut trail) = (histogram(), Trail::default());
    let began = clock::monotonic_ns();
    let (deadline, mut now) = (began + u64::from(max_ms) * 1_000_000, began);
    for (enqueue, dequeue) in operations.iter().cycle().take(max_pairs.try_into().unwrap_or(usize::MAX)) {
        let started;
        if let PairShape::DequeueAll(count) = shape {
            let client = keys.client.to_string();
            take_all(session, keys, 0..count.into(), |number| argument(2 * number + 1, "1", &client))?;
            started = clock::monotonic_ns();
            succeed(session.dequeue_all())?;
        } else if shape == PairShape::Commit {
            started = clock::monotonic_ns();
            succeed(session.request(enqueue, options))?;
            session
                .register(Module { call: Call::new("sleep", [("ms".into(), 0.into())]), v2: false })
                .map_err(Outcome::Error)?;
            succeed(session.commit(true).outcome)?;
        } else {
            started = clock::monotonic_ns();
            succeed(session.request(enqueue, options))?;
            if trace {
                trail = std::mem::take(&mut session.kernel.client.borrow_mut().trail);
            }
            succeed(session.request(dequeue, LockOptions::default()))?;
        }
        now = clock::monotonic_ns();
        let _ = times.record(now - started);
        if now >= deadline {
            break;
        }
    }
    let times = times.iter_recorded().map(|time| (time.value_iterated_to(), time.count_at_value())).collect();
    Ok(StepResult {
        trail,
        detail: Detail::Measured(Measurement { times, span_ns: (began, now) }),
        ..Outcome::Ok.into()
    })
}
