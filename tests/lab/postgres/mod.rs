//! PostgreSQL as the system's database.

mod outages;
mod password;
mod same;
pub mod server;
mod statements;
mod tenants;
