//! A naive lock table: a list, searched from end to end, with the rules spelled out a second time.
//! It is the oracle for the real table, in tests and in `verify`, and shares none of its logic.

use super::{Hold, Holding, Key, LockRequest, Mode, Owners, Scope, SessionId, Slot};

#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    Done,
    /// With the entries of which a refusal may name any one.
    Refused(Vec<(Key, Holding)>),
    Overflow,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub capacity: usize,
    /// Oldest first.
    pub entries: Vec<(Key, Holding)>,
}

fn overlap(a: &Key, b: &Key) -> bool {
    let padded = |key: &Key| key.argument().chars().chain(std::iter::repeat(' ')).take(150).collect::<Vec<_>>();
    a.name() == b.name() && padded(a).into_iter().zip(padded(b)).all(|(x, y)| x == y || x == '@' || y == '@')
}

fn holds(holding: &Holding, owners: Owners, slot: Slot) -> bool {
    let hold = holding.slots[slot as usize];
    hold.count > 0 && holding.session == owners.session && hold.serial == owners.id(slot).serial
}

fn unused(holding: &Holding) -> bool {
    holding.slots[0].count + holding.slots[1].count == 0
}

fn own(holding: &Holding, owners: Owners) -> bool {
    !holding.backup
        && Slot::BOTH.iter().all(|&slot| holding.slots[slot as usize].count == 0 || holds(holding, owners, slot))
}

fn add(holding: &mut Holding, owners: Owners, slot: Slot, change: i64) {
    let count = (i64::from(holding.slots[slot as usize].count) + change).max(0) as u32;
    holding.slots[slot as usize] =
        if count == 0 { Hold::default() } else { Hold { serial: owners.id(slot).serial, count } };
    holding.backup &= holding.slots[1].count > 0;
}

impl Model {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Vec::new() }
    }

    pub fn apply(&mut self, owners: Owners, enqueues: &[LockRequest], dequeues: &[LockRequest]) -> Expected {
        let mut draft = self.clone();
        for request in enqueues {
            let expected = draft.enqueue(owners, request);
            if expected != Expected::Done {
                return expected;
            }
        }
        for request in dequeues {
            for &slot in request.scope.slots() {
                let mut entries = draft.entries.iter_mut().rev();
                if let Some((_, holding)) = entries.find(|(key, holding)| {
                    *key == request.key && request.mode == holding.mode.into() && holds(holding, owners, slot)
                }) {
                    add(holding, owners, slot, -1);
                }
            }
        }
        *self = draft;
        self.sweep();
        Expected::Done
    }

    /// An operation's emptied entries make room only after it.
    fn sweep(&mut self) {
        self.entries.retain(|(_, holding)| !unused(holding));
    }

    fn find_own(&self, owners: Owners, key: &Key, mode: Mode, slots: &[Slot]) -> Option<usize> {
        self.entries.iter().rposition(|(other, holding)| {
            other == key
                && holding.mode == mode
                && !unused(holding)
                && own(holding, owners)
                && slots.iter().all(|&slot| holds(holding, owners, slot))
        })
    }

    fn enqueue(&mut self, owners: Owners, request: &LockRequest) -> Expected {
        let blocks = |holding: &Holding| match (request.mode.letter(), holding.mode.letter(), own(holding, owners)) {
            ('X' | 'U', _, _) | (_, 'X', _) => true,
            (_, _, true) => false,
            ('S' | 'W' | 'O', 'S' | 'O', _) => false,
            ('R' | 'C', 'O', _) => holding.backup,
            _ => true,
        };
        let overlapping = self.entries.iter().filter(|(key, holding)| !unused(holding) && overlap(key, &request.key));
        let blockers: Vec<_> = overlapping.filter(|(_, holding)| blocks(holding)).cloned().collect();
        let slots = request.scope.slots();
        let optimistic = self.find_own(owners, &request.key, Mode::Optimistic, slots);
        if !blockers.is_empty() || (request.mode.takes.is_none() && optimistic.is_none()) {
            return Expected::Refused(blockers);
        }
        if request.mode.check_only {
            return Expected::Done;
        }
        let mode = request.mode.takes.unwrap_or(Mode::Exclusive);
        let mut target = self.find_own(owners, &request.key, mode, &[]);
        if let (None, Some(optimistic)) = (request.mode.takes, optimistic) {
            for (key, holding) in &mut self.entries {
                if overlap(key, &request.key) && !own(holding, owners) {
                    holding.slots = [Hold::default(); 2];
                }
            }
            let holding = &mut self.entries[optimistic].1;
            slots.iter().for_each(|&slot| add(holding, owners, slot, -1));
            if unused(holding) && target.is_none() {
                holding.mode = mode;
                target = Some(optimistic);
            }
        }
        if target.is_none() {
            if self.entries.len() >= self.capacity {
                return Expected::Overflow;
            }
            self.entries.push((request.key.clone(), Holding::empty(owners.session, mode)));
        }
        let target = target.unwrap_or(self.entries.len() - 1);
        slots.iter().for_each(|&slot| add(&mut self.entries[target].1, owners, slot, 1));
        Expected::Done
    }

    pub fn release(&mut self, owners: Owners, scope: Scope) {
        for (_, holding) in &mut self.entries {
            for &slot in scope.slots() {
                if holds(holding, owners, slot) {
                    add(holding, owners, slot, -i64::from(u32::MAX));
                }
            }
        }
        self.sweep();
    }

    pub fn inherit(&mut self, owners: Owners) {
        for (_, holding) in &mut self.entries {
            holding.backup |= holds(holding, owners, Slot::Update);
        }
    }

    pub fn release_sessions(&mut self, ended: impl Fn(SessionId) -> bool) {
        for (_, holding) in self.entries.iter_mut().filter(|(_, holding)| ended(holding.session)) {
            holding.slots[0] = Hold::default();
            if !holding.backup {
                holding.slots[1] = Hold::default();
            }
        }
        self.sweep();
    }
}
