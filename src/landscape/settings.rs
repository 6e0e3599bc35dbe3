//! The parameters that tune an instance, as its processes use them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::parameters::*;
use super::values::Values;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub queue_length: usize,
    pub trace_level: u8,
    pub table_kb: u64,
    pub con_timeout: Duration,
    pub con_retries: u32,
    pub delay_max: u32,
    pub lock_history: bool,
}

impl Settings {
    /// `None` if a value was refused. The table's ranges make the casts safe.
    pub(super) fn read(values: &Values) -> Option<Self> {
        Some(Self {
            queue_length: values.number(QUEUE)? as usize,
            trace_level: values.number(TRACE)? as u8,
            table_kb: values.number(TABLE_SIZE)?,
            con_timeout: Duration::from_millis(values.number(CON_TIMEOUT)?),
            con_retries: values.number(CON_RETRIES)? as u32,
            delay_max: values.number(DELAY_MAX)? as u32,
            lock_history: values.number(HISTORY)? == 1,
        })
    }
}
