//! The lock table, the service that executes requests on it, and the client that reaches it.

mod client;
mod history;
mod retry;
mod service;
mod table;
mod waits;

pub use client::{Client, Persistence};
pub use service::{Service, Store};
