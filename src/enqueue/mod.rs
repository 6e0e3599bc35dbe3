//! The lock table, the service that executes requests on it, and the client that reaches it.

mod backup;
mod client;
mod direct;
mod history;
pub mod replication;
mod retry;
mod service;
mod store;
mod table;
mod waits;

pub use client::{Client, DispatcherLine, Persistence};
pub use service::{Service, retract};
pub use store::Store;
