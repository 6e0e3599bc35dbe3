//! What lies in the segment. Links are numbers from 1, never pointers; zeroed memory is an empty
//! table. `README.md` beside this file gives the invariants.

use std::ops::{Index, IndexMut};

use zerocopy::{FromBytes, IntoBytes, KnownLayout};

use crate::lock::{Entry, Hold, Holder, Holding, Key, Mode, SessionId, Symbols};
use crate::os::field::Field;

pub type Id = u32;
pub const NONE: Id = 0;
/// Of each record that has a signature.
pub const SIGNATURE_WORDS: usize = 6;

#[derive(Clone, Copy)]
pub enum Counter {
    EnqueueRequests,
    EnqueueRejects,
    EnqueueErrors,
    DequeueRequests,
    DequeueErrors,
    DequeueAllRequests,
    ProbeEnqueueRequests,
    ProbeEnqueueRejects,
    ProbeDequeueRequests,
    ProbeDequeueAllRequests,
    CleanupRequests,
    BackupRequests,
    BackupSyncs,
    ReportingRequests,
    VerifyRequests,
    LockTimeNs,
    LockWaitTimeNs,
    ServerTimeNs,
    AccumulatedWaitMs,
    Overflows,
    Repairs,
}

#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Header {
    pub life: Field<u64>,
    /// The number of the last change that counts. Storing it is the commit point.
    pub committed: Field<u64>,
    pub since_us: Field<u64>,
    /// In a replica, its name; zero in the table itself.
    pub replica: Field<u64>,
    /// The change that loaded the backup file.
    pub reloaded_by: Field<u64>,
    /// The backup file's inode, the length that counts, and the length when it was last rewritten.
    pub backup_file: Undoable,
    pub counters: [Field<u64>; Counter::Repairs as usize + 1],
    pub records: PoolState,
    pub nodes: PoolState,
    pub owners: PoolState,
    pub keys_now: Field<u32>,
    pub records_high: Field<u32>,
    pub keys_high: Field<u32>,
    pub owners_high: Field<u32>,
    pub history_on: Field<u32>,
}

/// The sizes of the segment's arrays, which follow from the landscape.
#[derive(Clone, Copy)]
pub struct Shape {
    pub capacity: u32,
    pub instances: u32,
    pub clients: u32,
    /// The first records have no signature, so that a small table spends neither time nor room on them.
    pub unsigned: u32,
}

impl Shape {
    pub fn new(capacity: u32, instances: u32, clients: u32) -> Self {
        Self { capacity, instances, clients, unsigned: capacity.min(8192) }
    }

    /// A key has a leaf and adds at most one branch, and there is a root.
    pub fn nodes(self) -> usize {
        2 * self.capacity as usize + 1
    }

    /// Each entry may have two owners of its own.
    pub fn owners(self) -> usize {
        2 * self.capacity as usize
    }

    pub fn buckets(self) -> usize {
        2 * self.capacity as usize + 1
    }

    pub fn signature_words(self) -> usize {
        SIGNATURE_WORDS * (self.capacity - self.unsigned) as usize
    }

    pub fn bytes(self) -> usize {
        size_of::<Header>()
            + self.instances as usize * size_of::<Undoable>()
            + self.clients as usize * size_of::<Client>()
            + self.capacity as usize * size_of::<Record>()
            + self.owners() * size_of::<Owner>()
            + self.nodes() * size_of::<Node>()
            + self.signature_words() * size_of::<u64>()
            + self.buckets() * size_of::<Id>()
    }
}

/// A value that remembers what it was before the change that is under way.
#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Undoable {
    now: Field<[u64; 3]>,
    before: Field<[u64; 3]>,
    changed_by: Field<u64>,
}

impl Undoable {
    #[inline]
    pub fn get(&self) -> [u64; 3] {
        self.now.get()
    }

    pub fn before(&self) -> [u64; 3] {
        self.before.get()
    }

    /// Says whether this is the change's first store here.
    #[inline]
    pub fn set(&mut self, change: u64, value: [u64; 3]) -> bool {
        let first = self.changed_by.get() != change;
        if first {
            self.before.set_each(self.now.get());
            self.changed_by.set(change);
        }
        self.now.set_each(value);
        first
    }

    /// For a replica, which has no changes of its own.
    pub fn overwrite(&mut self, value: [u64; 3]) {
        self.now.set(value);
        self.changed_by.set(0);
    }

    /// Takes back what a change after `committed` stored, and says whether there was one.
    pub fn undo(&mut self, committed: u64) -> bool {
        let unfinished = self.changed_by.get() > committed;
        if unfinished {
            self.now.set(self.before.get());
            self.changed_by.set(0);
        }
        unfinished
    }
}

/// A work process, as a sender of requests.
#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Client {
    /// Its incarnation, its highest sequence number, and that of its last request that took effect.
    pub tickets: Undoable,
    pub waiting: Field<u64>,
}

/// A lock entry.
#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Record {
    pub state: Undoable,
    pub session: Field<u64>,
    pub since_us: Field<u64>,
    /// The change that made it.
    pub created_by: Field<u64>,
    /// `NONE` in a free record.
    pub leaf: Field<Id>,
    /// Among the entries with the same key.
    pub same_key: Chain,
    pub owner: [Field<Id>; 2],
    /// For each slot, among the entries with the same owner.
    pub same_owner: [Chain; 2],
    pub client: Field<u16>,
    pub user_length: Field<u8>,
    pub tcode_length: Field<u8>,
    padding: u32,
    pub tcode: Field<[u8; Holder::MAX_TCODE_BYTES]>,
    pub user: Field<[u8; Holder::MAX_USER_BYTES]>,
    pub key_length: Field<u32>,
    pub key: Field<[u32; Symbols::MAX]>,
}

impl Record {
    #[inline]
    pub fn symbols(&self) -> Symbols<'_> {
        Symbols(self.key.prefix(self.key_length.get() as usize))
    }

    #[inline]
    pub fn holding(&self) -> Holding {
        self.decode(self.state.get())
    }

    #[inline]
    pub fn decode(&self, [dialog, update, flags]: [u64; 3]) -> Holding {
        let hold = |word: u64| Hold { serial: (word >> 32) as u32, count: word as u32 };
        Holding {
            session: SessionId(self.session.get()),
            mode: Mode::ALL[flags as usize & 3],
            slots: [hold(dialog), hold(update)],
            backup: flags & 4 != 0,
        }
    }

    #[inline]
    pub fn encode(holding: Holding) -> [u64; 3] {
        let [dialog, update] = holding.slots.map(|hold| u64::from(hold.serial) << 32 | u64::from(hold.count));
        [dialog, update, holding.mode as u64 | u64::from(holding.backup) << 2]
    }

    #[inline]
    pub fn describe(&mut self, key: &Key, session: SessionId, holder: &Holder, since_us: u64, created_by: u64) {
        self.session.set(session.0);
        self.since_us.set(since_us);
        self.created_by.set(created_by);
        self.key_length.set(key.symbols().0.len() as u32);
        self.key.set_prefix(key.symbols().0);
        self.client.set(holder.client());
        self.user_length.set(holder.user().len() as u8);
        self.user.set_prefix(holder.user().as_bytes());
        self.tcode_length.set(holder.tcode().len() as u8);
        self.tcode.set_prefix(holder.tcode().as_bytes());
    }

    pub fn holder(&self) -> Holder {
        let user = self.user.prefix(self.user_length.get().into());
        Holder::restore(user, self.client.get(), self.tcode.prefix(self.tcode_length.get().into()))
    }

    pub fn entry(&self) -> Entry {
        Entry {
            key: self.symbols().to_key(),
            holding: self.holding(),
            holder: self.holder(),
            since_us: self.since_us.get(),
        }
    }
}

/// A node of the key trie. It fills one cache line, so each level of a search costs one.
#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Node {
    pub parent: Field<Id>,
    /// The symbol, at the parent's depth, that leads here.
    pub symbol: Field<u32>,
    /// The position at which the keys below differ; `Symbols::MAX` in a leaf.
    pub depth: Field<u32>,
    /// A leaf below, whose key spells the path to this node. In a leaf, its first entry.
    pub sample: Field<Id>,
    pub next_in_bucket: Field<Id>,
    /// The children, by their symbols. A leaf has two counts here instead.
    pub buckets: [Field<Id>; Node::WILDCARD_BUCKET + 1],
}

impl Node {
    pub const WILDCARD_BUCKET: usize = 10;
    /// In a leaf, the place of the count of its entries.
    pub const ENTRIES: usize = 0;
    /// In a leaf, the place of the count of those that are held in mode E or X.
    pub const EXCLUSIVE: usize = 1;

    /// Each digit has a bucket to itself, since most keys are numbers.
    #[inline(always)]
    pub fn bucket(symbol: u32) -> usize {
        if symbol == Symbols::WILDCARD { Self::WILDCARD_BUCKET } else { symbol as usize % 10 }
    }
}

#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Owner {
    pub session: Field<u64>,
    pub serial: Field<u32>,
    pub slot: Field<u32>,
    pub first: Field<Id>,
    pub entries: Field<u32>,
    pub next_in_bucket: Field<Id>,
    /// For an update owner: how many of its entries have a dialog count too.
    pub with_dialog: Field<u32>,
}

/// A place in a doubly linked list.
#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Chain {
    pub next: Field<Id>,
    pub previous: Field<Id>,
}

#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct PoolState {
    /// Items above this were never used, so their pages were never touched.
    pub reached: Field<Id>,
    pub free: Field<Id>,
    pub used: Field<u32>,
}

pub trait Pooled {
    /// The link that chains free items.
    fn next_free(&mut self) -> &mut Field<Id>;
}

impl Pooled for Record {
    fn next_free(&mut self) -> &mut Field<Id> {
        &mut self.same_key.next
    }
}

impl Pooled for Node {
    fn next_free(&mut self) -> &mut Field<Id> {
        &mut self.next_in_bucket
    }
}

impl Pooled for Owner {
    fn next_free(&mut self) -> &mut Field<Id> {
        &mut self.next_in_bucket
    }
}

pub struct Pool<'a, T>(pub &'a mut [T]);

impl<T: Pooled> Pool<'_, T> {
    /// The caller has made sure that there is room.
    #[inline]
    pub fn take(&mut self, state: &mut PoolState) -> Id {
        state.used.update(|used| used + 1);
        match state.free.get() {
            NONE => {
                state.reached.update(|reached| reached + 1);
                state.reached.get()
            }
            id => {
                state.free.set(self[id].next_free().get());
                id
            }
        }
    }

    #[inline]
    pub fn give_back(&mut self, state: &mut PoolState, id: Id) {
        self[id].next_free().set(state.free.get());
        state.free.set(id);
        state.used.update(|used| used - 1);
    }

    /// Puts `id` before `first`, and gives the list's new first item.
    #[inline]
    pub fn push_front(&mut self, first: Id, id: Id, chain: impl Fn(&mut T) -> &mut Chain) -> Id {
        chain(&mut self[id]).next.set(first);
        chain(&mut self[id]).previous.set(NONE);
        if first != NONE {
            chain(&mut self[first]).previous.set(id);
        }
        id
    }

    /// Takes `id` out of the list that begins with `first`, and gives the new first item.
    #[inline]
    pub fn unchain(&mut self, first: Id, id: Id, chain: impl Fn(&mut T) -> &mut Chain) -> Id {
        let place = chain(&mut self[id]);
        let (next, previous) = (place.next.get(), place.previous.get());
        if next != NONE {
            chain(&mut self[next]).previous.set(previous);
        }
        if previous == NONE {
            return next;
        }
        chain(&mut self[previous]).next.set(next);
        first
    }

    /// Takes `id` out of the hash bucket that begins with `first`, and gives the new first item.
    /// Items in a bucket are chained as free ones are.
    #[inline]
    pub fn unbucket(&mut self, first: Id, id: Id) -> Id {
        let next = self[id].next_free().get();
        if first == id {
            return next;
        }
        let mut before = first;
        while self[before].next_free().get() != id {
            before = self[before].next_free().get();
        }
        self[before].next_free().set(next);
        first
    }
}

impl<T> Index<Id> for Pool<'_, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id) -> &T {
        &self.0[id as usize - 1]
    }
}

impl<T> IndexMut<Id> for Pool<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut T {
        &mut self.0[id as usize - 1]
    }
}

/// Spreads `value` over `buckets` by Fibonacci hashing.
#[inline(always)]
pub fn bucket_of(value: u64, buckets: usize) -> usize {
    let hash = value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    ((hash * buckets as u64) >> 32) as usize
}
