//! Answers the calls that only read, for a lab that is not up. No byte of the lab changes.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::database_calls;
use crate::server::database::Database;
use crate::server::enqueue::BackupFile;
use crate::system::control::StoredAnswers;
use crate::system::control::calls::Request;
use crate::system::journal::Journal;
use crate::system::landscape::{Instance, System};
use crate::system::protocol::call::Encoded;
use crate::system::protocol::control::{JournalPage, Page};

pub struct StoredLab {
    backup_file: PathBuf,
    /// For a copy of the database, made when it is first needed.
    scratch: OnceLock<TempDir>,
}

impl StoredLab {
    pub fn new(backup_file: PathBuf) -> Self {
        Self { backup_file, scratch: OnceLock::new() }
    }

    fn database(&self, system: &System) -> Result<Database> {
        let scratch = match self.scratch.get() {
            Some(scratch) => scratch,
            None => {
                let scratch = tempfile::tempdir().context("cannot create a folder for a copy of the database")?;
                self.scratch.get_or_init(|| scratch)
            }
        };
        Database::open_stored(system, scratch.path())
    }
}

impl StoredAnswers for StoredLab {
    fn answer(&self, system: &System, instance: &Instance, request: &Request) -> Result<Encoded> {
        Ok(match request {
            Request::Journal(call) => {
                let (lines, next) = Journal::new(system.journal(instance, call.journal)).read(call.cursor)?;
                Encoded::reply_to(call, JournalPage { lines, next })
            }
            Request::Locks(call) => {
                let items = BackupFile::read(&self.backup_file)?.updates.into_values().flatten().collect();
                Encoded::reply_to(call, Page { items, next: None })
            }
            Request::History(call) if call.on.is_none() => Encoded::reply_to(call, false),
            Request::AskDispatcher(call) => Encoded::reply_to(call, None),
            Request::DatabaseRead(read) => database_calls::read(&self.database(system)?, read)?,
            _ => bail!("the lab is not up; `enqlab up` starts it"),
        })
    }
}
