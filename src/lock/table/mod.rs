//! The lock table in shared memory.

mod ageing;
mod change;
mod clients;
mod inheritance;
mod keys;
mod layout;
mod operations;
mod owners;
mod replica;
mod signatures;
#[cfg(test)]
mod tests;
mod verify;
mod views;

use std::time::Duration;

use anyhow::{Result, bail};
use zerocopy::{FromBytes, IntoBytes, KnownLayout};

pub use self::change::{EntryChange, Repair};
pub use self::clients::Admission;
use self::layout::{Client, Header, Id, Node, Owner, Pool, Record, Undoable};
pub use self::layout::{Counter, Shape};
use crate::lock::Item;
use crate::os::clock;
use crate::os::field::Field;
use crate::os::guarded::{Guarded, MutexError};

/// A process's mapping of the table.
pub struct LockTable {
    segment: Guarded,
    shape: Shape,
    /// Kept between operations only for its capacity.
    touched: Vec<Id>,
    /// While it is present, each change that this mapping commits is added to it.
    pub recorded: Option<Vec<Item>>,
}

/// The table, while this process holds its mutex.
pub struct Table<'a> {
    header: &'a mut Header,
    /// For each instance, the start number below which its requests are void.
    starts: &'a mut [Undoable],
    clients: &'a mut [Client],
    records: Pool<'a, Record>,
    owners: Pool<'a, Owner>,
    nodes: Pool<'a, Node>,
    signatures: &'a mut [Field<u64>],
    /// The records up to this one have none.
    unsigned: Id,
    owner_buckets: &'a mut [Field<Id>],
    /// The entries that the change under way has stored into.
    touched: &'a mut Vec<Id>,
    recorded: Option<&'a mut Vec<Item>>,
    /// What it took to make the table whole, if the last holder of the mutex died.
    pub repair: Option<Repair>,
    /// How often the requester held the lock of the last dequeue, before it.
    pub count_before_dequeue: u32,
}

impl LockTable {
    pub fn create(name: &str, shape: Shape) -> Result<Self> {
        let life = u64::from_le_bytes(crate::os::random()?);
        let mut table =
            Self { segment: Guarded::create(name, shape.bytes())?, shape, touched: Vec::new(), recorded: None };
        table.with(Duration::ZERO, |table| {
            table.header.life.set(life);
            table.header.since_us.set(clock::wall_us());
            table.plant_root();
        })?;
        Ok(table)
    }

    pub fn open(name: &str, shape: Shape) -> Result<Self> {
        let segment = Guarded::open(name)?;
        if segment.data_bytes() != shape.bytes() {
            bail!("the segment {name} does not have the size of this system's lock table");
        }
        Ok(Self { segment, shape, touched: Vec::new(), recorded: None })
    }

    /// Runs `work` under the mutex, on a table that is whole.
    #[inline(always)]
    pub fn with<R>(&mut self, timeout: Duration, work: impl FnOnce(&mut Table) -> R) -> Result<R, MutexError> {
        let mut guard = self.segment.lock(timeout)?;
        let mut repair = None;
        if guard.owner_died() {
            repair = Some(Table::over(guard.bytes(), self.shape, &mut self.touched).make_whole());
            guard.mark_repaired();
        }
        let mut table = Table::over(guard.bytes(), self.shape, &mut self.touched);
        table.repair = repair;
        table.recorded = self.recorded.as_mut();
        Ok(work(&mut table))
    }
}

impl<'a> Table<'a> {
    #[inline(always)]
    fn over(mut bytes: &'a mut [u8], shape: Shape, touched: &'a mut Vec<Id>) -> Self {
        Self {
            // First, so that each lies in one cache line.
            nodes: Pool(carve(&mut bytes, shape.nodes())),
            header: &mut carve(&mut bytes, 1)[0],
            starts: carve(&mut bytes, shape.instances as usize),
            clients: carve(&mut bytes, shape.clients as usize),
            records: Pool(carve(&mut bytes, shape.capacity as usize)),
            owners: Pool(carve(&mut bytes, shape.owners())),
            signatures: carve(&mut bytes, shape.signature_words()),
            unsigned: shape.unsigned,
            owner_buckets: carve(&mut bytes, shape.buckets()),
            touched,
            recorded: None,
            repair: None,
            count_before_dequeue: 0,
        }
    }
}

#[inline(always)]
fn carve<'a, T: FromBytes + IntoBytes + KnownLayout>(bytes: &mut &'a mut [u8], count: usize) -> &'a mut [T] {
    let carved = <[T]>::mut_from_prefix_with_elems(std::mem::take(bytes), count);
    let Ok((items, rest)) = carved else { unreachable!("the segment has the size of its shape") };
    *bytes = rest;
    items
}
