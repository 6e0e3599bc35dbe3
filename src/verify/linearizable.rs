//! Whether one lock table, taking one request at a time, could have given all the answers.
//!
//! Porcupine searches for the order, and the naive model judges each step. What a user cannot know is in the model's
//! state instead of in open-ended operations, which would double the search each: a request without an answer is a
//! *ghost*, which takes effect when a refusal needs it, and a lock whose release is under way is *loose*, and goes when
//! a grant needs that.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::time::Duration;

use porcupine_rs::{CheckResult, Operation};

use super::Verdict;
use super::history::{Act, Round, Step, Transaction, seconds};
use crate::command::ResultCode;
use crate::lock::model::{Expected, Model};
use crate::lock::{Holding, InstanceId, Key, LockRequest, Owners, Scope, SessionId};

pub const PATIENCE: Duration = Duration::from_secs(120);

/// The model sees each transaction as a session, whose start number tells the real one.
type Party = SessionId;

#[derive(Clone, Debug)]
enum Effect {
    /// `again` says that the transaction holds the lock already, and must be reset if it does not.
    Granted {
        lock: LockRequest,
        again: bool,
    },
    Refused {
        lock: LockRequest,
        by: u32,
    },
    Unanswered(LockRequest),
    Dequeued(LockRequest),
    /// Needs its lock, and leaves it loose.
    Committed,
    Loosened,
    Released,
    /// Only loose locks may survive, in the backup file.
    NewTable,
}

/// An entry is loose if it has the backup flag.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Table {
    entries: Vec<(Key, Holding)>,
    ghosts: Vec<(Party, LockRequest)>,
}

impl Hash for Table {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.entries.iter().for_each(|(_, holding)| (holding.session, holding.backup).hash(state));
        self.ghosts.len().hash(state);
    }
}

fn holds(model: &Model, party: Party) -> bool {
    model.entries.iter().any(|(_, holding)| holding.session == party && !holding.backup)
}

fn grant(model: &mut Model, party: Party, lock: &LockRequest) -> bool {
    loop {
        match model.apply(Owners::first(party), std::slice::from_ref(lock), &[]) {
            Expected::Refused(blockers) if blockers.iter().all(|(_, holding)| holding.backup) => {
                model.entries.retain(|entry| !blockers.contains(entry))
            }
            expected => return expected == Expected::Done,
        }
    }
}

fn refuses(model: &Model, party: Party, lock: &LockRequest, by: u32) -> bool {
    let expected = model.clone().apply(Owners::first(party), std::slice::from_ref(lock), &[]);
    matches!(expected, Expected::Refused(blockers) if blockers.iter().any(|(_, holding)| holding.session.start() == by))
}

/// Lets one of that session's unanswered requests take effect, if that explains the refusal.
fn haunt(model: &mut Model, ghosts: &mut Vec<(Party, LockRequest)>, refuses: impl Fn(&Model) -> bool) -> bool {
    for (index, (ghost, lock)) in ghosts.iter().enumerate() {
        let mut haunted = model.clone();
        if grant(&mut haunted, *ghost, lock) && refuses(&haunted) {
            haunted.inherit(Owners::first(*ghost));
            *model = haunted;
            ghosts.remove(index);
            return true;
        }
    }
    false
}

#[derive(Clone)]
struct Locks;

impl porcupine_rs::Model for Locks {
    type State = Table;
    type Op = (Party, Effect);
    /// The step, in words.
    type Metadata = String;

    fn init() -> Table {
        Table::default()
    }

    fn step(table: &Table, &(party, ref effect): &Self::Op) -> (bool, Table) {
        let Table { entries, mut ghosts } = table.clone();
        let (mut model, owners) = (Model { capacity: usize::MAX, entries }, Owners::first(party));
        let is_legal = match effect {
            Effect::Granted { lock, again } => (!again || holds(&model, party)) && grant(&mut model, party, lock),
            Effect::Refused { lock, by } => {
                let refuses = |model: &Model| refuses(model, party, lock, *by);
                refuses(&model) || haunt(&mut model, &mut ghosts, refuses)
            }
            Effect::Dequeued(_) | Effect::Committed => holds(&model, party),
            _ => true,
        };
        match effect {
            Effect::Granted { .. } | Effect::Refused { .. } => {}
            Effect::Unanswered(lock) => ghosts.push((party, lock.clone())),
            Effect::Dequeued(lock) => drop(model.apply(owners, &[], std::slice::from_ref(lock))),
            Effect::Committed | Effect::Loosened => model.inherit(owners),
            Effect::Released => {
                model.release(owners, Scope::Both);
                ghosts.retain(|(ghost, _)| *ghost != party);
            }
            Effect::NewTable => model.release_sessions(|_| true),
        }
        // So that two orders with the same outcome are one state.
        model.entries.sort_by_key(|(_, holding)| holding.session);
        ghosts.sort_by_key(|(ghost, _)| *ghost);
        (is_legal, Table { entries: model.entries, ghosts })
    }
}

fn describe(transaction: &Transaction, step: &Step) -> String {
    let holder = step.holder.as_ref().map(|holder| format!(" by the session {holder}")).unwrap_or_default();
    let (from, to) = (seconds(step.from_us), seconds(step.to_us));
    format!("`{} => {}`{holder}, in {} from {from} to {to}", step.line, step.result.name(), transaction.id)
}

fn operation((call_time, return_time): (i64, i64), op: (Party, Effect), words: String) -> Operation<Locks> {
    Operation { client_id: None, call_time, return_time, op, metadata: Some(words) }
}

/// What a transaction's answers say about the table. `number_of` numbers the real sessions.
fn effects(
    transaction: &Transaction,
    party: Party,
    new_tables_us: &[i64],
    number_of: &mut impl FnMut(&str) -> u32,
) -> Result<Vec<Operation<Locks>>, String> {
    let (lock, steps) = (|| transaction.lock.clone(), &transaction.steps);
    let is_new_table_in = |from_us, to_us| new_tables_us.iter().any(|time| (from_us..=to_us).contains(time));
    // After a commit or a release the session has other IDs, so its later steps say nothing about this lock.
    let (mut operations, mut is_given_up) = (Vec::new(), false);
    for (index, step) in steps.iter().enumerate() {
        let (during, at_call) = ((step.from_us, step.to_us), (step.from_us, step.from_us));
        let mut add = |time, effect| operations.push(operation(time, (party, effect), describe(transaction, step)));
        // A try that was resent may have taken effect in the table that was lost.
        if step.act == Act::Enqueue && (step.is_unanswered() || is_new_table_in(step.from_us, step.to_us)) {
            add(at_call, Effect::Unanswered(lock()));
        }
        if step.result == ResultCode::TransactionReset && !is_new_table_in(steps[0].from_us, step.to_us) {
            return Err(format!("no table was lost before {}", describe(transaction, step)));
        }
        match (step.act, step.result) {
            (Act::Enqueue, ResultCode::Ok) => add(during, Effect::Granted { lock: lock(), again: index > 0 }),
            (Act::Enqueue, ResultCode::ForeignLock | ResultCode::Overflow) => {
                add(during, Effect::Refused { lock: lock(), by: number_of(step.holder.as_deref().unwrap_or_default()) })
            }
            (Act::Dequeue, ResultCode::Ok) => add(during, Effect::Dequeued(lock())),
            (Act::Commit { wait }, ResultCode::Ok) => {
                add(during, Effect::Committed);
                wait.then(|| add(during, Effect::Released));
            }
            (Act::Release, _) if is_given_up => {}
            (Act::Release, ResultCode::Ok) => add(during, Effect::Released),
            (Act::Dequeue | Act::Commit { .. } | Act::Release, _) => add(at_call, Effect::Loosened),
            (Act::Enqueue | Act::Read | Act::Register | Act::Disconnect, _) => {}
        }
        is_given_up |= matches!(step.act, Act::Commit { .. } | Act::Release);
        // Its instance may have died at any time since it last answered.
        if step.session_ended {
            add((steps[index.saturating_sub(1)].from_us, step.to_us), Effect::Loosened);
        }
    }
    Ok(operations)
}

/// The first answer that the longest legal order cannot take in.
fn culprit(operations: &[Operation<Locks>], patience: Duration) -> Option<String> {
    let (_, info) = porcupine_rs::check_operations_info_timeout(operations, patience);
    let mut is_placed = vec![false; operations.len()];
    let longest = info.partial_linearizations.first()?.iter().max_by_key(|order| order.len());
    longest.into_iter().flatten().for_each(|&index| is_placed[index] = true);
    let left = operations.iter().zip(is_placed).filter(|(_, is_placed)| !is_placed);
    left.min_by_key(|(operation, _)| operation.return_time)?.0.metadata.clone()
}

pub fn check(round: &Round, patience: Duration) -> Verdict {
    let mut sessions: HashMap<String, u32> = HashMap::new();
    let mut number_of = |session: &str| {
        let next = sessions.len() as u32;
        *sessions.entry(session.into()).or_insert(next)
    };
    let new_table = |&time| operation((time, time), (SessionId(0), Effect::NewTable), "a new table".into());
    // Locks of different names never meet.
    let mut by_name: BTreeMap<String, Vec<Operation<Locks>>> = BTreeMap::new();
    for (transaction, number) in round.transactions.iter().zip(0..) {
        let party = SessionId::new(InstanceId(0), number_of(&transaction.session), number);
        let operations = by_name.entry(transaction.lock.key.name());
        let operations = operations.or_insert_with(|| round.new_tables_us.iter().map(new_table).collect());
        match effects(transaction, party, &round.new_tables_us, &mut number_of) {
            Ok(effects) => operations.extend(effects),
            Err(cause) => return Verdict::Failed(cause),
        }
    }
    let judge =
        |(name, operations): (&String, &Vec<_>)| match porcupine_rs::check_operations_timeout(operations, patience) {
            CheckResult::Ok => Verdict::Passed,
            CheckResult::Illegal => {
                let culprit = culprit(operations, patience).unwrap_or_else(|| format!("the answers for {name}"));
                Verdict::Failed(format!("no order of the requests explains {culprit}"))
            }
            CheckResult::Unknown => {
                Verdict::Undecided(format!("no order for {name} was found or ruled out in {} s", patience.as_secs()))
            }
        };
    by_name.iter().map(judge).max().unwrap_or(Verdict::Passed)
}
