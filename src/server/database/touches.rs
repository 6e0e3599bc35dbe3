//! What a user's statement may read and write, so that `explore` can tell which steps are independent.

use super::{Database, GET, PUT};
use crate::server::database::guest::is_systems;
use crate::system::protocol::stepping::Touch;

#[derive(Clone, Copy)]
pub enum Statement<'a> {
    Sql(&'a str),
    /// A `get` or a `put`.
    Key(&'a str),
}

impl Database {
    pub fn touches(&self, statement: Statement, writes: bool) -> Vec<Touch> {
        let (sql, key) = match statement {
            Statement::Sql(sql) => (super::without_locking_clause(sql).unwrap_or(sql), None),
            Statement::Key(key) => (if writes { PUT } else { GET }, Some(key)),
        };
        let Some(uses) = self.engine.tables_used(sql) else {
            let reads_system = sql.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_systems);
            return vec![if reads_system { Touch::Anything } else { Touch::Data { table: None, key: None, writes } }];
        };
        let touch = |used: super::engine::TableUse| {
            // The system's own writes are in no turn report.
            if is_systems(&used.table) {
                return Touch::Anything;
            }
            let key = key.filter(|_| used.is_direct && used.table == "kv").map(crate::system::source::brief);
            Touch::Data { table: Some(used.table), key, writes: used.writes }
        };
        uses.into_iter().map(touch).collect()
    }
}
