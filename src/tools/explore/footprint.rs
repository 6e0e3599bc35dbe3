//! What a step has used, and whether two steps depend on each other. Steps that do not can swap places.

use std::collections::{BTreeMap, BTreeSet};

use crate::lock::{Key, Symbols, WILDCARD};
use crate::system::protocol::stepping::{Actor, Held, Obstacle, Touch, TurnReport};

/// Reasons for which steps depend on each other although they use different things. A search learns them as it goes.
#[derive(Clone, Default, PartialEq)]
pub struct Doubts {
    /// Lock names that were asked for with wildcards. Which holder such a request meets depends on the order of all.
    pub generic_names: BTreeSet<String>,
    /// There are more update requests than processes, so they wait for each other in the order of their commits.
    pub updates_queue: bool,
    /// Why every step may depend on every other.
    pub about_everything: Option<&'static str>,
}

#[derive(Clone)]
pub struct Footprint {
    pub actor: Actor,
    /// Without `OwnLocks`, which is spelled out.
    pub touches: Vec<Touch>,
    /// It has uncommitted writes before or after the step, so other writers may have to wait.
    pub holds_write_lock: bool,
    /// It commits an update request, or starts a task.
    pub starts_actors: bool,
}

impl Footprint {
    pub fn depends_on(&self, other: &Self, doubts: &Doubts) -> bool {
        let is_update = |step: &Self| matches!(step.actor.held, Some((Held::Update, _)));
        let is_same_session = self.actor.session == other.actor.session;
        // A session's requests and tasks are numbered in the order of their starts.
        let both_start = self.starts_actors && other.starts_actors && (is_same_session || doubts.updates_queue);
        self.actor == other.actor
            || both_start
            || (doubts.updates_queue && is_update(self) && is_update(other))
            || self.is_affected_by(other, doubts)
            || other.is_affected_by(self, doubts)
    }

    fn is_affected_by(&self, other: &Self, doubts: &Doubts) -> bool {
        self.touches.iter().any(|touch| match touch {
            Touch::Anything => true,
            Touch::WriteLock => other.holds_write_lock,
            Touch::Wait => other.actor.held.is_some() && other.actor.session == self.actor.session,
            touch => other.touches.iter().any(|theirs| conflict(touch, theirs, doubts)),
        })
    }
}

fn conflict(one: &Touch, other: &Touch, doubts: &Doubts) -> bool {
    let may_be_same = |one: &Option<String>, other: &Option<String>| one.is_none() || other.is_none() || one == other;
    match (one, other) {
        (Touch::Lock(one), Touch::Lock(other)) => {
            let is_doubted = !doubts.generic_names.is_empty() && doubts.generic_names.contains(&one.name());
            one.symbols().overlap(other.symbols(), 0..if is_doubted { Symbols::NAME } else { Symbols::MAX })
        }
        (Touch::AllLocks { .. }, Touch::Lock(_)) => true,
        (Touch::AllLocks { writes }, Touch::AllLocks { .. }) => *writes,
        (Touch::Data { table, key, writes }, Touch::Data { table: their_table, key: their_key, .. }) => {
            *writes && may_be_same(table, their_table) && may_be_same(key, their_key)
        }
        _ => false,
    }
}

/// What an actor's earlier steps mean for its next.
#[derive(Clone, Default)]
struct History {
    /// All that it has asked for. It holds no others.
    locks: Vec<Key>,
    has_unknown_locks: bool,
    /// Others see these at its commit, which may be any step while it is writing.
    uncommitted: Vec<Touch>,
    is_writing: bool,
    /// A try that was blocked may have ended another wait first.
    tried: Vec<Touch>,
}

/// Makes the footprints of one ordering from its turn reports.
#[derive(Default)]
pub struct Tracker {
    histories: BTreeMap<Actor, History>,
    pub generic_names: BTreeSet<String>,
    pub has_read_under_write_lock: bool,
}

impl Tracker {
    /// The actor has done something that no turn report tells of.
    pub fn lose_track(&mut self, actor: &Actor) {
        self.histories.entry(actor.clone()).or_default().has_unknown_locks = true;
    }

    /// `started` are the update requests and tasks that the step has set going.
    pub fn footprint(&mut self, actor: &Actor, turn_report: &TurnReport, started: &[Actor]) -> Footprint {
        let history = self.histories.entry(actor.clone()).or_default();
        self.has_read_under_write_lock |= turn_report.has_read_under_write_lock;
        let mut touches = std::mem::take(&mut history.tried);
        add_new(&mut touches, turn_report.touches.iter().cloned().chain(turn_report.blocked.and_then(awaited_by)));
        for touch in &touches {
            match touch {
                Touch::Lock(key) => {
                    add_new(&mut history.locks, [key.clone()]);
                    self.generic_names.extend(key.argument().contains(WILDCARD).then(|| key.name()));
                }
                Touch::Data { writes: true, .. } => add_new(&mut history.uncommitted, [touch.clone()]),
                Touch::Anything => history.has_unknown_locks = true,
                _ => {}
            }
        }
        if turn_report.blocked.is_some() {
            history.tried.clone_from(&touches);
        }
        if touches.contains(&Touch::OwnLocks) {
            touches.extend(history.locks.iter().cloned().map(Touch::Lock));
            touches.extend(history.has_unknown_locks.then_some(Touch::AllLocks { writes: true }));
        }
        touches.extend(history.uncommitted.iter().cloned());
        let was_writing = history.is_writing;
        history.is_writing = turn_report.pause.as_ref().is_some_and(|pause| pause.writing);
        if !history.is_writing {
            history.uncommitted.clear();
        }
        let holds_write_lock = was_writing || history.is_writing;
        let heir = History {
            locks: history.locks.clone(),
            has_unknown_locks: history.has_unknown_locks,
            ..History::default()
        };
        for update in started.iter().filter(|started| started.is(Held::Update, &actor.session)) {
            self.histories.insert(update.clone(), heir.clone());
        }
        Footprint { actor: actor.clone(), touches, holds_write_lock, starts_actors: !started.is_empty() }
    }
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}

fn awaited_by(obstacle: Obstacle) -> Option<Touch> {
    match obstacle {
        Obstacle::WriteLock => Some(Touch::WriteLock),
        Obstacle::Update(_) | Obstacle::Task(_) => Some(Touch::Wait),
        Obstacle::Unavailable => Some(Touch::Anything),
        // The turn report names the lock, only a command activates the update, and a lack of processes is among the doubts.
        Obstacle::Lock(_) | Obstacle::InheritedLock(_) | Obstacle::Deactivated | Obstacle::NoProcess => None,
    }
}
