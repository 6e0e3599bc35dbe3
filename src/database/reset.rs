//! For a search that runs one script many times on one system: what is in the database, and back to nothing.

use super::Durability::Lazy;
use super::{Database, Result};
use crate::protocol::program::Selection;

const USERS_OBJECTS: &str = r"SELECT type, name FROM sqlite_schema
    WHERE name NOT LIKE 'enqlab\_%' ESCAPE '\' AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY type = 'table', name";

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Database {
    /// Each with its type, and the tables last.
    fn users_objects(&self) -> Result<Vec<(String, String)>> {
        self.rows(USERS_OBJECTS, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// `kv` and the users' own, each with its rows unless those are too many.
    pub fn users_tables(&self) -> Result<Vec<(String, Option<Selection>)>> {
        let tables = self.users_objects()?.into_iter().filter(|(kind, _)| kind == "table");
        let read = |name: &str| self.select(&format!("SELECT * FROM {}", identifier(name)), &[], None).ok();
        Ok(tables.map(|(_, name)| (name.clone(), read(&name))).collect())
    }

    /// Leaves it as a first start makes it. No job or update request may be running.
    pub fn reset(&self) -> Result<()> {
        // Otherwise the order of the tables would matter.
        self.connection.pragma_update(None, "foreign_keys", false)?;
        self.transact(Lazy, || {
            for (kind, name) in self.users_objects()?.iter().filter(|(_, name)| name != "kv") {
                self.connection.execute_batch(&format!("DROP {kind} IF EXISTS {}", identifier(name)))?;
            }
            Ok(self.connection.execute_batch(
                "DELETE FROM kv; DELETE FROM enqlab_updates; DELETE FROM enqlab_void; DELETE FROM enqlab_job_log;
                 DELETE FROM enqlab_jobs; DELETE FROM sqlite_sequence; UPDATE enqlab_system SET update_active = 1",
            )?)
        })
    }
}
