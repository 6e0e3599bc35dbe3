//! Tests that start real labs, and use them as a user would.

mod backup;
mod commits;
mod crashes;
mod desk;
mod diagnosis;
mod docs;
mod failover;
mod faults;
mod jobs;
mod latency;
mod layers;
mod lifecycle;
mod locking;
mod measuring;
mod profiles;
mod programs;
mod real_profiles;
mod replication;
mod routes;
mod scripts;
mod sessions;
mod sharing;
mod support;
mod terminal;
mod updates;
