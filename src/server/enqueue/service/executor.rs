//! What a request does while it holds the table's mutex.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::lock::table::{Admission, Counter, Table};
use crate::lock::{Entry, OwnerId, Scope, Slot, Verdict};
use crate::os::failpoint::is_planted;
use crate::os::slots::Slots;
use crate::server::enqueue::backup::BackupFile;
use crate::server::enqueue::{history, waits};
use crate::system::landscape::System;
use crate::system::protocol::control::Intervention;
use crate::system::protocol::enqueue::{Attempt, Cause, Operation, Requester, TableAnswer, Unreachable};
use crate::system::protocol::event::Event;
use crate::system::protocol::lock_list::LockFilter;

/// A program that loops on a full table must not flush the system log.
const OVERFLOWS_LOGGED_PER_SECOND: u32 = 20;

const HEIRS_PER_PAGE: usize = 10_000;

/// What a request works with besides the table.
pub struct Executor {
    system: Rc<System>,
    pub waiters: Slots,
    pub backup: BackupFile,
    /// The change up to which the backup file must be synced: for a commit, or to install a draft.
    pub unsynced: Option<u64>,
    /// For the journals, which are written once the mutex is free again.
    pub events: Vec<Event>,
    /// The overflows that were logged in the second that began at `overflows_since`.
    overflows_logged: u32,
    overflows_since: Instant,
}

impl Executor {
    pub fn new(system: Rc<System>, waiters: Slots) -> Self {
        let backup = BackupFile::new(system.backup_file());
        Self {
            system,
            waiters,
            backup,
            unsynced: None,
            events: Vec::new(),
            overflows_logged: 0,
            overflows_since: Instant::now(),
        }
    }

    #[inline(always)]
    pub fn serve(
        &mut self,
        table: &mut Table,
        attempt: &Attempt,
        requester: &Requester,
        operation: &Operation,
    ) -> Result<TableAnswer, Unreachable> {
        let session = requester.owners.session;
        match session.start().cmp(&table.known_start(session)) {
            std::cmp::Ordering::Less => return Err(Unreachable::Overtaken),
            std::cmp::Ordering::Equal => {}
            std::cmp::Ordering::Greater => self.clear_earlier_starts(table, requester, operation),
        }
        let admission = table.admit(attempt);
        for &ticket in &requester.given_up {
            table.void(ticket);
        }
        let verdict = match admission {
            Admission::Late => {
                table.commit();
                return Err(Unreachable::Overtaken);
            }
            Admission::Repeated if !is_planted("no-deduplication") => Verdict::Done,
            Admission::New | Admission::Repeated => self.run_operation(table, requester, operation),
        };
        if matches!(verdict, Verdict::Done) {
            table.mark_applied(attempt.ticket);
        }
        let is_single_dequeue = matches!(operation, Operation::Locks { dequeues, .. } if dequeues.len() == 1);
        let count_before_dequeue =
            (is_single_dequeue && matches!(admission, Admission::New)).then_some(table.count_before_dequeue);
        let (owners, change) = (requester.owners, table.change());
        let has_inherited = matches!((operation, &verdict), (Operation::Inherit, Verdict::Done));
        // A repeated request too: its first sending may have died before the sync.
        if has_inherited && table.is_heir(owners.id(Slot::Update)) {
            self.unsynced = Some(change);
        }
        table.commit();
        if attempt.will_wait || attempt.waited_ms > 0 {
            waits::note(table, &self.waiters, attempt, requester, &verdict, &mut self.events);
        }
        let held = if has_inherited { table.held_by_dialog_owner(owners) } else { table.held_by(owners) };
        Ok(TableAnswer { verdict, life: life_to_tell(table, requester, held), held, count_before_dequeue, change })
    }

    #[cold]
    fn clear_earlier_starts(&mut self, table: &mut Table, requester: &Requester, operation: &Operation) {
        let session = requester.owners.session;
        table.clear_earlier_starts(session);
        table.count(Counter::CleanupRequests, 1);
        let cause = if let Operation::Announce { cause } = operation { *cause } else { Cause::InstanceRestarted };
        history::releases(table, cause, &mut self.events);
        let entries = table.changed_entries().len() as u32;
        if entries > 0 {
            let of_instance = self.system.refreshed().landscape.name_of(session.instance()).into();
            self.events.push(Event::InstanceCleared { of_instance, entries });
        }
        table.commit();
    }

    #[inline(always)]
    fn run_operation(&mut self, table: &mut Table, requester: &Requester, operation: &Operation) -> Verdict {
        let owners = requester.owners;
        let lost = requester.life.is_some_and(|life| life != table.life()) && !is_planted("no-reset");
        match operation {
            Operation::Locks { enqueues, dequeues } => {
                let verdict =
                    if lost { Verdict::LocksLost } else { table.apply(owners, &requester.holder, enqueues, dequeues) };
                table.count(Counter::EnqueueRequests, enqueues.len() as u64);
                match &verdict {
                    Verdict::Done => table.count(Counter::DequeueRequests, dequeues.len() as u64),
                    Verdict::Refused(_) => table.count(Counter::EnqueueRejects, 1),
                    Verdict::Overflow { capacity } => self.overflow(table, requester, *capacity),
                    Verdict::NotBackedUp(_) | Verdict::Heirs(_) | Verdict::Life(_) | Verdict::Entries(_) => {}
                    Verdict::LocksLost => {
                        table.count(Counter::EnqueueErrors, enqueues.len() as u64);
                        table.count(Counter::DequeueRequests, dequeues.len() as u64);
                        table.count(Counter::DequeueErrors, dequeues.len() as u64);
                    }
                }
                // The system's own user asks for single locks only in probes.
                if requester.holder.is_system() {
                    table.count(Counter::ProbeEnqueueRequests, enqueues.len() as u64);
                    match &verdict {
                        Verdict::Refused(_) => table.count(Counter::ProbeEnqueueRejects, 1),
                        Verdict::Overflow { .. } => {}
                        _ => table.count(Counter::ProbeDequeueRequests, dequeues.len() as u64),
                    }
                }
                if table.history_on() {
                    history::requests(table, requester, (enqueues, dequeues), &verdict, &mut self.events);
                }
                return verdict;
            }
            Operation::Release { scope, cause } => {
                // A commit that failed may have got as far as flagging the locks.
                let update = owners.id(Slot::Update);
                if *scope != Scope::Dialog && table.is_heir(update) {
                    self.release_inherited(table, update);
                }
                table.release(owners, *scope);
                table.count(Counter::DequeueAllRequests, 1);
                table.count(Counter::ProbeDequeueAllRequests, requester.holder.is_system().into());
                history::releases(table, *cause, &mut self.events);
            }
            Operation::ReleaseSession { cause } => {
                table.release_sessions(|session| session == owners.session);
                table.count(Counter::CleanupRequests, 1);
                history::releases(table, *cause, &mut self.events);
            }
            Operation::Announce { .. } => {}
            Operation::Life => return Verdict::Life(table.life()),
            Operation::Read { filter, cursor } => return read(table, filter, *cursor),
            Operation::Inherit if lost => return Verdict::LocksLost,
            Operation::Inherit => return self.inherit(table, requester),
            Operation::ReleaseInherited { update, cause } => self.end_update(table, *update, *cause),
            Operation::Heirs { among, after } => {
                let mut heirs: Vec<OwnerId> =
                    table.heirs(Some((*among, owners.session))).filter(|heir| Some(*heir) > *after).collect();
                heirs.sort_unstable();
                heirs.truncate(HEIRS_PER_PAGE);
                return Verdict::Heirs(heirs);
            }
        }
        Verdict::Done
    }

    fn inherit(&mut self, table: &mut Table, requester: &Requester) -> Verdict {
        let update = requester.owners.id(Slot::Update);
        table.inherit(requester.owners);
        if table.is_heir(update) {
            table.count(Counter::BackupRequests, 1);
            if let Err(cause) = self.backup.inherit(table, update) {
                table.undo_entries();
                self.events.push(Event::BackupFailed { cause: cause.clone() });
                return Verdict::NotBackedUp(cause);
            }
        }
        Verdict::Done
    }

    /// Says whether anything was changed.
    pub fn intervene(&mut self, table: &mut Table, intervention: &Intervention) -> bool {
        match intervention {
            Intervention::ReleaseInherited(update) => self.end_update(table, *update, Cause::UpdateDeleted),
            Intervention::Age { user, by_us } => table.back_date(user, *by_us),
            Intervention::Delete { entry, by, reason } => self.delete(table, entry, by, reason.as_deref()),
        }
        let changed = table.changed_entries().len() > 0;
        table.commit();
        changed
    }

    fn delete(&mut self, table: &mut Table, entry: &Entry, by: &str, reason: Option<&str>) {
        if !table.delete(entry) {
            return;
        }
        history::releases(table, Cause::Deleted, &mut self.events);
        // If the backup file kept the lock, a reload would bring it back for as long as its update request is pending.
        if let Some(update) = entry.holding.owner(Slot::Update).filter(|_| entry.holding.backup) {
            let saved = if table.is_heir(update) {
                self.backup.inherit(table, update)
            } else {
                self.backup.release(table, update)
            };
            self.after_removal(table, saved);
        }
        self.events.push(Event::LockDeleted {
            lock: format!("{} {}", entry.holding.mode.letter(), entry.key),
            user: entry.holder.user().into(),
            inherited: entry.holding.backup,
            by: by.into(),
            reason: reason.map(String::from),
        });
    }

    fn end_update(&mut self, table: &mut Table, update: OwnerId, cause: Cause) {
        if table.is_heir(update) {
            self.release_inherited(table, update);
            table.count(Counter::DequeueAllRequests, 1);
            history::releases(table, cause, &mut self.events);
        }
    }

    fn release_inherited(&mut self, table: &mut Table, update: OwnerId) {
        table.release_inherited(update);
        let saved = self.backup.release(table, update);
        self.after_removal(table, saved);
    }

    /// A removal from the backup file may be lost: locks that come back without their request are released again.
    /// But a rewritten file must be synced now: only a sync puts it in place, and the next one may be far off.
    fn after_removal(&mut self, table: &Table, saved: Result<(), String>) {
        match saved {
            Ok(()) if BackupFile::has_draft(table) => self.unsynced = Some(table.change()),
            Ok(()) => {}
            Err(cause) => self.events.push(Event::BackupFailed { cause }),
        }
    }

    #[cold]
    fn overflow(&mut self, table: &mut Table, requester: &Requester, capacity: u32) {
        table.count(Counter::EnqueueErrors, 1);
        table.count(Counter::Overflows, 1);
        if self.overflows_since.elapsed() >= Duration::from_secs(1) {
            self.overflows_since = Instant::now();
            self.overflows_logged = 0;
        }
        if self.overflows_logged < OVERFLOWS_LOGGED_PER_SECOND {
            self.overflows_logged += 1;
            let user = requester.holder.user().into();
            self.events.push(Event::Overflow { capacity, user, largest: table.largest_owners(3) });
        }
    }
}

#[inline]
fn life_to_tell(table: &Table, requester: &Requester, held: u32) -> Option<u64> {
    match requester.life {
        // Until the transaction is reset, each of its lock requests must learn of the loss.
        Some(lost) if lost != table.life() => Some(lost),
        _ => (held > 0).then(|| table.life()),
    }
}

#[cold]
fn read(table: &mut Table, filter: &LockFilter, cursor: u32) -> Verdict {
    table.count(Counter::ReportingRequests, (cursor == 0).into());
    let (mut entries, next) = table.page(cursor);
    entries.retain(|entry| filter.passes_entry(entry));
    Verdict::Entries(Box::new((entries, next)))
}
