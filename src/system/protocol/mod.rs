//! What the processes say to each other, as plain data.
//!
//! No type here may contain itself: decoding a deeply nested frame would overflow the stack.

pub mod call;
pub mod control;
pub mod dialog;
pub mod dispatch;
pub mod dump;
pub mod enqueue;
pub mod event;
pub mod health;
pub mod inquiries;
pub mod job;
pub mod lock_list;
mod outcome;
pub mod page;
pub mod parallel;
pub mod program;
pub mod quota;
pub mod record;
pub mod replication;
mod result_code;
mod role;
pub mod sapcontrol;
pub mod stepping;
pub mod trace;
pub mod update;
pub mod work_process;

pub use result_code::ResultCode;
pub use role::{Role, WorkKind};

/// Starts every frame. Raise it whenever a type below this module, or a `lock` type in one, changes its encoding.
pub const VERSION: u8 = 4;
