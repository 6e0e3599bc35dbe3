//! What the database must hold at a round's end, given what the users were told.

use std::collections::{BTreeMap, HashMap};

use super::Verdict;
use super::history::{Round, Step, Transaction, seconds};
use crate::lock::model::{Expected, Model};
use crate::lock::{Owners, SessionId};

/// The round's accounts and counters. A missing one is 0.
pub struct Stored(pub HashMap<String, u64>);

impl Stored {
    fn get(&self, key: &str) -> u64 {
        self.0.get(key).copied().unwrap_or(0)
    }
}

fn conflict(one: &Transaction, other: &Transaction) -> bool {
    let mut model = Model::new(2);
    let mut ask = |party, asker: &Transaction| {
        model.apply(Owners::first(SessionId(party)), std::slice::from_ref(&asker.lock), &[])
    };
    ask(1, one);
    ask(2, other) != Expected::Done
}

/// No two that were applied have held conflicting locks at one time, and so no update is lost.
pub fn exclusion(round: &Round, stored: &Stored) -> Verdict {
    let applied = || round.transactions.iter().filter(|transaction| stored.get(&transaction.id) > 0);
    let mut writers: BTreeMap<&str, Vec<(u64, &str)>> = BTreeMap::new();
    for transaction in applied().filter(|transaction| transaction.writes()) {
        for (account, value) in &transaction.reads {
            writers.entry(account).or_default().push((*value, &transaction.id));
        }
    }
    for (account, mut reads) in writers {
        reads.sort_unstable();
        if let Some([(value, one), (_, other)]) = reads.array_windows().find(|[one, other]| one.0 == other.0) {
            return Verdict::Failed(format!("an update is lost: {one} and {other} both read {value} in {account}"));
        }
        let (count, value) = (reads.len() as u64, stored.get(account));
        if value != count || reads.last().is_some_and(|(last, _)| last + 1 != count) {
            return Verdict::Failed(format!("{account} was raised {count} times, one after another, and is {value}"));
        }
    }
    // From the grant's answer to the commit's call, the lock must have been theirs.
    let mut holds: Vec<_> = applied()
        .filter_map(|transaction| Some((transaction.steps[0].to_us, transaction.commit()?.from_us, transaction)))
        .collect();
    holds.sort_by_key(|(from_us, ..)| *from_us);
    for (index, (_, to_us, one)) in holds.iter().enumerate() {
        let mut meanwhile = holds[index + 1..].iter().take_while(|(from_us, ..)| from_us < to_us);
        if let Some((time, _, other)) = meanwhile.find(|(.., other)| conflict(one, other)) {
            let (one, other, time) = (&one.id, &other.id, seconds(*time));
            return Verdict::Failed(format!("{one} and {other} both committed, under locks that conflicted at {time}"));
        }
    }
    Verdict::Passed
}

/// Each update raises a counter of its own.
pub fn applied_once(round: &Round, stored: &Stored) -> Verdict {
    for transaction @ Transaction { id, .. } in &round.transactions {
        let (v1, v2) = (stored.get(id), stored.get(&format!("{id}.v2")));
        let allowed = match transaction.commit() {
            Some(commit) if commit.is_ok() => 1..=1,
            Some(commit) if commit.is_unanswered() => 0..=1,
            _ => 0..=0,
        };
        if !allowed.contains(&v1) || v2 != v1 * u64::from(transaction.has_v2) {
            let told = transaction.commit().map_or("nothing", |commit: &Step| commit.result.name());
            return Verdict::Failed(format!(
                "the commit of {id} answered {told}; V1 ran {v1} times, and V2 {v2} times"
            ));
        }
    }
    Verdict::Passed
}
