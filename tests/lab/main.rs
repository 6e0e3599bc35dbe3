//! Tests that start real labs, and use them as a user would.

mod backup;
mod commits;
mod crashes;
mod docs;
mod jobs;
mod layers;
mod lifecycle;
mod locking;
mod measuring;
mod profiles;
mod programs;
mod routes;
mod scripts;
mod sessions;
mod sharing;
mod support;
mod updates;
