//! The one commit of users' writes, and the fence against a lost lock table.
//!
//! A transaction confirms its locks after its last write. If the table is lost after that, its commit may still be on
//! the way. Therefore nobody reads under the locks of a new table before the fence is raised to that table's life,
//! which takes the commit lock exclusively: by then each earlier commit has ended. A commit that has the commit lock
//! and finds the fence at another life than its own asks the table once more.

use super::Durability::{Lazy, Synced};
use super::engine::{CommitLock, params};
use super::{Database, DatabaseError};
use crate::os::failpoint::is_planted;
use crate::server::transaction::{Commit, Failure, Record};
use crate::system::protocol::program::Caller;
use crate::system::protocol::update::Part;

/// Asks the lock table for its life.
pub type AskLife<'a> = &'a dyn Fn() -> Result<u64, Failure>;

/// On whose behalf a commit is made.
pub struct Committer<'a> {
    pub caller: &'a Caller,
    pub instance: &'a str,
    pub ask_life: AskLife<'a>,
}

impl From<DatabaseError> for Failure {
    fn from(error: DatabaseError) -> Self {
        match error {
            DatabaseError::Unavailable(_) => Self::Outage(error.to_string()),
            DatabaseError::Rejected(cause) => Self::Rejected(cause),
            DatabaseError::InDoubt(_) => Self::InDoubt(error.to_string()),
        }
    }
}

impl Database {
    /// Commits the open transaction together with its record. After a failure, the caller must roll back.
    pub fn commit(&self, commit: &Commit, committer: &Committer) -> Result<(), Failure> {
        if *commit.record() == Record::Nothing && !self.in_transaction() {
            return Ok(());
        }
        // Commits that go on side by side cannot move the fence, and would each have to ask the table.
        if let Some(life) = commit.life().filter(|_| self.has_row_locks())
            && !self.is_fenced(life)?
        {
            match self.raise_fence(life, committer.ask_life) {
                // Lost locks are detected again below. An error from writing the record comes before that.
                Ok(()) | Err(Failure::LocksLost) => {}
                Err(failure) => return Err(failure),
            }
        }
        // V1's locks are released after its commit, so that must be synced. A V2 that wrote nothing can run again.
        let is_v2 = matches!(commit.record(), Record::PartDone { part: Part::V2, .. });
        self.share_commit_lock(if is_v2 { Lazy } else { Synced })?;
        match commit.record() {
            Record::Nothing => {}
            Record::Request { id, state, modules } => self.insert_update(*id, *state, modules, committer)?,
            &Record::PartDone { id, part } => self.note_part_done(id, part)?,
        }
        match commit.life() {
            Some(life) if self.has_row_locks() => {
                // Only the error counts, which says that the locks are lost. The fence was raised above.
                self.is_fence_behind(life, committer.ask_life)?;
            }
            Some(life) => self.move_fence(life, committer.ask_life)?,
            None => {}
        }
        Ok(self.commit_open_transaction()?)
    }

    /// Whether a transaction with locks of this life can read now, and see all that was committed under earlier ones.
    pub fn is_fenced(&self, life: u64) -> Result<bool, Failure> {
        // No other commit can be on its way while this connection holds SQLite's write lock.
        let is_alone = self.in_transaction() && !self.has_row_locks();
        if self.fenced_life.get() == Some(life) || is_alone || is_planted("unfenced-commit") {
            return Ok(true);
        }
        self.fenced_life.set(self.stored_life()?);
        Ok(self.fenced_life.get() == Some(life))
    }

    /// Waits for the commits of earlier lives, and turns away those that come later.
    pub fn raise_fence(&self, life: u64, ask_life: AskLife) -> Result<(), Failure> {
        let raise = |database: &Self| database.transact(Lazy, || Ok(database.move_fence(life, ask_life)));
        match self.beside_transaction(raise)? {
            Ok(moved) => moved,
            // Even if this commit is in doubt, the reader's transaction is not.
            Err(DatabaseError::InDoubt(cause)) => Err(DatabaseError::Unavailable(cause).into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns when no commit that was sent before is on its way any more.
    pub fn await_commits(&self) -> Result<(), DatabaseError> {
        self.begin_as(Lazy, CommitLock::Exclusive)?;
        self.rollback();
        Ok(())
    }

    fn stored_life(&self) -> Result<Option<u64>, DatabaseError> {
        Ok(self.first("SELECT table_life FROM enqlab_system", &[], |row| row.get("table_life"))?.flatten())
    }

    /// Fails if this life is over. Lives have no order, so only the table can tell which of two is the present one.
    fn is_fence_behind(&self, life: u64, ask_life: AskLife) -> Result<bool, Failure> {
        if is_planted("unfenced-commit") || is_planted("no-reset") || self.stored_life()? == Some(life) {
            return Ok(false);
        }
        if ask_life()? == life { Ok(true) } else { Err(Failure::LocksLost) }
    }

    /// Needs the commit lock exclusively.
    fn move_fence(&self, life: u64, ask_life: AskLife) -> Result<(), Failure> {
        if self.is_fence_behind(life, ask_life)? {
            self.execute("UPDATE enqlab_system SET table_life = ?", params![life])?;
        }
        Ok(())
    }
}
