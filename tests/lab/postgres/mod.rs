//! PostgreSQL as the system's database.

mod same;
pub mod server;
