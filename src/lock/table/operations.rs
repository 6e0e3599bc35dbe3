//! Enqueue, promote, dequeue and release. Each adds to the change under way; the caller commits.

use std::ops::ControlFlow;

use super::Table;
use super::keys::walk;
use super::layout::{Id, NONE, Node};
use crate::lock::{
    Entry, Holder, Holding, LockRequest, Mode, OwnerId, Owners, Refusal, Rule, Scope, SessionId, Slot, Verdict,
};

#[inline]
fn both(owners: Owners) -> [Option<OwnerId>; 2] {
    Slot::BOTH.map(|slot| Some(owners.id(slot)))
}

impl Table<'_> {
    /// Takes the `enqueues`, all or none, and then makes the `dequeues`.
    #[inline]
    pub fn apply(
        &mut self,
        owners: Owners,
        holder: &Holder,
        enqueues: &[LockRequest],
        dequeues: &[LockRequest],
    ) -> Verdict {
        for request in enqueues {
            let verdict = self.enqueue(owners, holder, request);
            if !matches!(verdict, Verdict::Done) {
                self.undo_entries();
                return verdict;
            }
        }
        for request in dequeues {
            self.dequeue(owners, request);
        }
        Verdict::Done
    }

    #[inline]
    fn enqueue(&mut self, owners: Owners, holder: &Holder, request: &LockRequest) -> Verdict {
        let key = request.key.symbols();
        let mode = request.mode.takes.unwrap_or(Mode::Exclusive);
        let mut cumulates = NONE;
        let is_shareable = request.mode.takes.is_some_and(Mode::is_shareable);
        let objection = self.overlapping_leaves(key, |leaf| {
            if !is_shareable || self.nodes[leaf].buckets[Node::EXCLUSIVE].get() > 0 {
                for id in self.entries_of(leaf) {
                    let holding = self.records[id].holding();
                    if let Some(rule) = holding.objection(owners, request.mode).filter(|_| !holding.is_empty()) {
                        return ControlFlow::Break((rule, id));
                    }
                }
            }
            if self.path(leaf) == key {
                let is_meant = |holding: Holding| holding.mode == mode && !holding.is_empty() && holding.is_own(owners);
                cumulates = self.newest(leaf, both(owners), is_meant);
            }
            ControlFlow::Continue(())
        });
        if let Some((rule, id)) = objection {
            return self.refusal(request, rule, id);
        }
        if request.mode.takes.is_none() {
            return self.promote(owners, holder, request, cumulates);
        }
        if request.mode.check_only {
            return Verdict::Done;
        }
        self.raise(owners, holder, request, mode, cumulates)
    }

    /// Adds a count to the entry `id`, or to a new one if that is `NONE`.
    #[inline]
    fn raise(&mut self, owners: Owners, holder: &Holder, request: &LockRequest, mode: Mode, mut id: Id) -> Verdict {
        if id == NONE {
            match self.new_entry(&request.key, owners.session, holder) {
                Some(new) => id = new,
                None => return Verdict::Overflow { capacity: self.records.0.len() as u32 },
            }
        }
        let holding = Holding { mode, ..self.records[id].holding() };
        self.set_holding(id, holding.raised(owners, request.scope));
        Verdict::Done
    }

    fn promote(&mut self, owners: Owners, holder: &Holder, request: &LockRequest, mut exclusive: Id) -> Verdict {
        let slots = request.scope.slots();
        let optimistic = self.newest(self.leaf_of(request.key.symbols()), both(owners), |holding| {
            holding.mode == Mode::Optimistic
                && holding.is_own(owners)
                && slots.iter().all(|&slot| holding.is_held_by(owners, slot))
        });
        if optimistic == NONE {
            return self.refusal(request, Rule::NoOptimisticLock, NONE);
        }
        if request.mode.check_only {
            return Verdict::Done;
        }
        // Nothing objected, so every foreign entry here is optimistic.
        let mut losers = Vec::new();
        self.overlapping(request.key.symbols(), |id| {
            losers.extend((!self.records[id].holding().is_own(owners)).then_some(id));
            ControlFlow::<()>::Continue(())
        });
        for id in losers {
            self.set_holding(id, self.records[id].holding().orphaned());
        }
        let rest = slots.iter().fold(self.records[optimistic].holding(), |rest, &slot| rest.lowered(slot));
        self.set_holding(optimistic, rest);
        // Turning the entry itself into the exclusive one lets a promotion succeed in a full table.
        if exclusive == NONE && rest.is_empty() {
            exclusive = optimistic;
        }
        self.raise(owners, holder, request, Mode::Exclusive, exclusive)
    }

    #[cold]
    fn refusal(&self, request: &LockRequest, rule: Rule, id: Id) -> Verdict {
        let held = (id != NONE).then(|| self.records[id].entry());
        Verdict::Refused(Box::new(Refusal { requested: request.clone(), rule, held }))
    }

    #[inline]
    fn dequeue(&mut self, owners: Owners, request: &LockRequest) {
        let leaf = self.leaf_of(request.key.symbols());
        self.count_before_dequeue = 0;
        if request.scope.includes(Slot::Dialog) {
            self.lower(leaf, owners, request, Slot::Dialog);
        }
        if request.scope.includes(Slot::Update) {
            self.lower(leaf, owners, request, Slot::Update);
        }
    }

    /// Inlined, so that the slot is a constant.
    #[inline(always)]
    fn lower(&mut self, leaf: Id, owners: Owners, request: &LockRequest, slot: Slot) {
        let id = self.newest(leaf, both(owners), |holding| {
            Some(holding.mode) == request.mode.stored() && holding.is_held_by(owners, slot)
        });
        if id != NONE {
            let holding = self.records[id].holding();
            self.count_before_dequeue = self.count_before_dequeue.max(holding.count(slot));
            self.set_holding(id, holding.lowered(slot));
        }
    }

    /// A transaction can have two entries with one key and mode, after an update inherited one of
    /// them. Choosing by age gives the same answer before and after a repair.
    ///
    /// One of the `owners`, by slot, holds each entry that is `wanted`. Their lists may be shorter than the key's.
    #[inline]
    fn newest(&self, leaf: Id, owners: [Option<OwnerId>; 2], wanted: impl Fn(Holding) -> bool) -> Id {
        let choose = |best, id| if wanted(self.records[id].holding()) { self.newer(best, id) } else { best };
        let sharers = if leaf == NONE { 0 } else { self.nodes[leaf].buckets[Node::ENTRIES].get() };
        if sharers > 1 {
            let found = Slot::BOTH.map(|slot| Some((self.find_owner(owners[slot as usize]?, slot)?, slot)));
            let lists = found.into_iter().flatten();
            if lists.clone().map(|(owner, _)| self.owners[owner].entries.get()).sum::<u32>() < sharers {
                let own = lists.flat_map(|(owner, slot)| {
                    walk(self.owners[owner].first.get(), move |id| {
                        self.records[id].same_owner[slot as usize].next.get()
                    })
                });
                return own.filter(|&id| self.records[id].leaf.get() == leaf).fold(NONE, choose);
            }
        }
        self.entries_of(leaf).fold(NONE, choose)
    }

    #[inline]
    fn newer(&self, best: Id, id: Id) -> Id {
        if best != NONE && self.records[best].created_by.get() > self.records[id].created_by.get() { best } else { id }
    }

    /// Removes the entry that an operator has seen, whatever its counts are now. Says whether it was still there.
    pub fn delete(&mut self, seen: &Entry) -> bool {
        let owners = |holding: Holding| (holding.mode, holding.backup, Slot::BOTH.map(|slot| holding.owner(slot)));
        let id = self.newest(self.leaf_of(seen.key.symbols()), owners(seen.holding).2, |holding| {
            !holding.is_empty() && owners(holding) == owners(seen.holding)
        });
        if id != NONE {
            self.set_holding(id, Holding::empty(seen.holding.session, seen.holding.mode));
        }
        id != NONE
    }

    /// Empties the slots of a transaction's current IDs.
    pub fn release(&mut self, owners: Owners, scope: Scope) {
        for &slot in scope.slots() {
            self.change_entries_of(owners.id(slot), slot, |holding| holding.emptied(slot));
        }
    }

    pub(super) fn change_entries_of(&mut self, owner: OwnerId, slot: Slot, change: impl Fn(Holding) -> Holding) {
        let mut id = self.first_of(owner, slot);
        while id != NONE {
            let next = self.records[id].same_owner[slot as usize].next.get();
            let holding = self.records[id].holding();
            if change(holding) != holding {
                self.set_holding(id, change(holding));
            }
            id = next;
        }
    }

    /// Releases all but the inherited locks of sessions whose owner IDs are no longer known.
    pub fn release_sessions(&mut self, ended: impl Fn(SessionId) -> bool) {
        for id in 1..=self.header.owners.reached.get() {
            let found = &self.owners[id];
            let owner = OwnerId { session: SessionId(found.session.get()), serial: found.serial.get() };
            if found.entries.get() > 0 && ended(owner.session) {
                self.change_entries_of(owner, Slot::BOTH[found.slot.get() as usize & 1], Holding::orphaned);
            }
        }
    }
}
