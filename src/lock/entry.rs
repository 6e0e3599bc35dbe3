//! An entry of the lock table, and what it means for a request that overlaps it.

use serde::{Deserialize, Serialize};

use super::{Holder, Key, Mode, OwnerId, Owners, RequestMode, Scope, SessionId, Slot};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockRequest {
    pub mode: RequestMode,
    pub key: Key,
    pub scope: Scope,
}

/// One owner slot. The serial means nothing while the count is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub serial: u32,
    pub count: u32,
}

/// Who holds an entry, and how. Both owners always belong to one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub session: SessionId,
    pub mode: Mode,
    pub slots: [Hold; 2],
    /// An update request has inherited the update slot.
    pub backup: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub key: Key,
    pub holding: Holding,
    pub holder: Holder,
    pub since_us: u64,
}

/// Why a request is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Between owners, only S and O go together.
    ForeignOwner,
    /// X goes with nothing, not even with its own transaction's locks.
    NotCumulative,
    /// The entry has passed to an update request, and is foreign even to the session that set it.
    Inherited,
    /// A promotion found no optimistic lock of its own.
    NoOptimisticLock,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub requested: LockRequest,
    pub rule: Rule,
    pub held: Option<Entry>,
}

/// The table's answer to a request for locks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Done,
    Refused(Box<Refusal>),
    Overflow {
        capacity: u32,
    },
    /// The table in which the requester held its locks is lost, and nothing was done.
    LocksLost,
    /// The locks did not reach the backup file, for this reason.
    NotBackedUp(String),
    /// The update requests that were asked for, in order.
    Heirs(Vec<OwnerId>),
    /// The number that tells this table from those that were lost.
    Life(u64),
    /// Some of the entries that were asked for, and the cursor from which to read on.
    Entries(Box<(Vec<Entry>, Option<u32>)>),
}

/// Whether a request (row: S, O, E, X, R) goes with an overlapping entry (column: S, O, E, X).
type Matrix = [[bool; 4]; 5];
const Y: bool = true;
const N: bool = false;
const GOES_WITH_FOREIGN: Matrix = [[Y, Y, N, N], [Y, Y, N, N], [N, N, N, N], [N, N, N, N], [N, Y, N, N]];
const GOES_WITH_OWN: Matrix = [[Y, Y, Y, N], [Y, Y, Y, N], [Y, Y, Y, N], [N, N, N, N], [Y, Y, Y, N]];
const PROMOTION_ROW: usize = 4;

impl Holding {
    #[inline]
    pub fn empty(session: SessionId, mode: Mode) -> Self {
        Self { session, mode, slots: [Hold::default(); 2], backup: false }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slots.iter().all(|hold| hold.count == 0)
    }

    /// Only such an entry can refuse a request in mode S or O.
    #[inline]
    pub fn is_exclusive(&self) -> bool {
        !self.is_empty() && !self.mode.is_shareable()
    }

    #[inline]
    pub fn count(&self, slot: Slot) -> u32 {
        self.slots[slot as usize].count
    }

    #[inline]
    pub fn owner(&self, slot: Slot) -> Option<OwnerId> {
        let hold = self.slots[slot as usize];
        (hold.count > 0).then_some(OwnerId { session: self.session, serial: hold.serial })
    }

    #[inline]
    pub fn is_held_by(&self, owners: Owners, slot: Slot) -> bool {
        self.owner(slot) == Some(owners.id(slot))
    }

    /// Each slot in use holds the requester's current ID for that slot.
    #[inline]
    pub fn is_own(&self, owners: Owners) -> bool {
        !self.backup && Slot::BOTH.iter().all(|&slot| self.count(slot) == 0 || self.is_held_by(owners, slot))
    }

    /// The rule, if any, by which this entry refuses an overlapping request.
    #[inline]
    pub fn objection(&self, owners: Owners, mode: RequestMode) -> Option<Rule> {
        let row = mode.takes.map_or(PROMOTION_ROW, |takes| takes as usize);
        if self.is_own(owners) {
            return (!GOES_WITH_OWN[row][self.mode as usize]).then_some(Rule::NotCumulative);
        }
        // A promotion removes foreign optimistic locks, but must not take one from an update.
        let goes = GOES_WITH_FOREIGN[row][self.mode as usize] && !(self.backup && row == PROMOTION_ROW);
        (!goes).then_some(if self.backup { Rule::Inherited } else { Rule::ForeignOwner })
    }

    /// It loops over both slots, and not over the scope's, so that the compiler keeps the holding in registers.
    #[inline]
    pub fn raised(mut self, owners: Owners, scope: Scope) -> Self {
        for slot in Slot::BOTH {
            if scope.includes(slot) {
                let count = self.count(slot).saturating_add(1);
                self.slots[slot as usize] = Hold { serial: owners.id(slot).serial, count };
            }
        }
        self
    }

    #[inline]
    pub fn lowered(mut self, slot: Slot) -> Self {
        match self.count(slot) {
            0 | 1 => return self.emptied(slot),
            count => self.slots[slot as usize].count = count - 1,
        }
        self
    }

    #[inline]
    pub fn emptied(mut self, slot: Slot) -> Self {
        self.slots[slot as usize] = Hold::default();
        self.backup &= slot == Slot::Dialog;
        self
    }

    /// What remains when the session is gone: only what an update request has inherited.
    pub fn orphaned(self) -> Self {
        let rest = self.emptied(Slot::Dialog);
        if self.backup { rest } else { rest.emptied(Slot::Update) }
    }
}
