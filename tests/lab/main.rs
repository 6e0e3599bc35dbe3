//! Tests that start real labs, and use them as a user would.

mod crashes;
mod docs;
mod layers;
mod lifecycle;
mod locking;
mod measuring;
mod profiles;
mod routes;
mod scripts;
mod sharing;
mod support;
