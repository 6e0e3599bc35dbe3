//! Makes the database ready for a start of the whole system.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rusqlite::OpenFlags;

use super::{Database, Durability};

/// Each brings the schema from the version before it to its own. Never change one that was released.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];

impl Database {
    /// Creates or migrates the database, and ends what the system's last life left open. No process
    /// of the system may be running. Gives the number of update requests whose V1 is yet to run.
    pub fn prepare(path: &Path, start_updates: bool) -> Result<u32> {
        let prepare = || {
            let database = Self::connect(path, Duration::from_secs(10), OpenFlags::SQLITE_OPEN_CREATE)?;
            database.migrate()?;
            database.transact(Durability::Lazy, || {
                database.execute("DELETE FROM enqlab_void", [])?;
                database.execute("UPDATE enqlab_system SET update_active = 1", [])
            })?;
            database.hold_updates(!start_updates, u64::MAX >> 1)?;
            database.abandon_jobs(None, "the system went down while it ran")?;
            anyhow::Ok(
                database
                    .first("SELECT count(*) FROM enqlab_updates WHERE state IN ('init', 'held')", [], |row| row.get(0))?
                    .unwrap_or(0),
            )
        };
        prepare().with_context(|| format!("cannot use the database {}, which was left as it is", path.display()))
    }

    fn migrate(&self) -> Result<()> {
        let version: u32 = self.connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let Some(missing) = MIGRATIONS.get(version as usize..) else {
            bail!("it has format {version}, but this enqlab reads format {}", MIGRATIONS.len());
        };
        let mode: String = self.connection.pragma_update_and_check(None, "journal_mode", "WAL", |row| row.get(0))?;
        if mode != "wal" {
            bail!("its file system does not allow SQLite's WAL mode; put the lab on a local disk");
        }
        for (version, migration) in (version + 1..).zip(missing) {
            self.transact(Durability::Synced, || {
                self.connection.execute_batch(migration)?;
                Ok(self.connection.pragma_update(None, "user_version", version)?)
            })?;
        }
        Ok(())
    }
}
