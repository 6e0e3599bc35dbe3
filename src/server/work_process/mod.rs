//! What runs inside a work process on behalf of users: sessions, commits, updates, jobs and programs.

mod assignments;
mod cleanups;
mod commit;
mod exits;
mod jobs;
mod kernel;
mod modules;
mod parallel;
mod probe;
pub mod programs;
mod roll_area;
mod session;
mod steps;
mod submit;
mod update_task;
mod verbs;
mod waits;

pub use assignments::{Inherited, Position, run};
use kernel::{Kernel, TimeLimit};
pub use probe::{LOCK_NAME as PROBE_LOCK_NAME, histogram};
pub use roll_area::{MAX_SESSIONS, RollArea};
