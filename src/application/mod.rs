//! What runs inside a work process on behalf of users: sessions and their steps.

pub mod objects;
mod probe;
mod roll_area;
mod session;
mod steps;

pub use probe::{LOCK_NAME as PROBE_LOCK_NAME, histogram};
pub use roll_area::{MAX_SESSIONS, RollArea};
pub use steps::Application;
