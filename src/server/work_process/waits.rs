//! A step's roll-out: it waits, and its work process serves other sessions meanwhile.

use std::time::Duration;

use super::session::Session;
use crate::os::slots::SlotBytes;
use crate::system::protocol::dispatch::{RollIn, RollOut};
use crate::system::protocol::record::TimePart;

impl Session {
    /// No database transaction may be open. `None` if the step must keep its work process.
    pub fn roll_out(&mut self, time: Duration, task: Option<u32>, name: impl FnOnce() -> String) -> Option<RollIn> {
        let kernel = self.kernel.clone();
        if !kernel.roll_outs.can_roll_out() || kernel.roll_outs.is_full() {
            return None;
        }
        self.store_mid_step()?;
        kernel.pass_on(&mut self.undelivered);
        let _waiting = kernel.meter.section(TimePart::RollWait, || format!("{}, rolled out", name()));
        let traced_as = kernel.meter.traced_as();
        let paused = kernel.meter.pause();
        let wait = RollOut { time, task, commits: self.fates.commits, usage: Box::new(paused.usage), traced_as };
        let roll_in = kernel.roll_outs.roll_out(wait);
        kernel.meter.resume(paused);
        if let Some(RollIn::GoOn { waited, .. }) = roll_in {
            kernel.meter.trace_second_wait(waited);
        }
        kernel.client.borrow_mut().trail.0.clear();
        self.is_discarded = roll_in == Some(RollIn::Discard);
        roll_in
    }

    /// Another process may have to end the session, and then needs the requests that were given up.
    fn store_mid_step(&mut self) -> Option<()> {
        let _rolling = self.kernel.meter.section(TimePart::Roll, || "roll out".into());
        let reference = self.reference.as_ref()?;
        self.context.rolled_in = SlotBytes::default();
        self.context.is_mid_step = true;
        let stored = self.kernel.roll_area.roll_out(reference, &self.context);
        self.context.is_mid_step = false;
        stored.ok()
    }
}
