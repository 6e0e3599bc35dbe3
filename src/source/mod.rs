//! The files that users write: how they are read, and how a fault in one is pointed at.

mod finding;
mod text;

pub use finding::{BadInput, Finding, Findings, Place, Severity, did_you_mean, nearest};
pub use text::{decode_line, printable, read};
