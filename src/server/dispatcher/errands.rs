//! Releases that must reach the table in the end, so that no lock is orphaned.
//!
//! One is out at a time, and after a failure all wait a moment. While the table cannot be reached
//! they thus keep at most one work process from its users.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::link::LinkId;
use crate::protocol::dispatch::{Errand, FromDispatcher};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub struct Pending {
    pub errand: Errand,
    /// Answers that are held back until the first try, so that whoever gets one finds the locks gone.
    pub answers: Vec<(LinkId, FromDispatcher)>,
}

#[derive(Default)]
pub struct Errands {
    waiting: VecDeque<Box<Pending>>,
    one_is_out: bool,
    pub paused_until: Option<Instant>,
}

impl Errands {
    pub fn add(&mut self, errand: Errand, answers: Vec<(LinkId, FromDispatcher)>) {
        self.waiting.push_back(Box::new(Pending { errand, answers }));
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Errand> {
        self.waiting.iter().map(|pending| &pending.errand)
    }

    pub fn is_due(&self) -> bool {
        !self.waiting.is_empty() && !self.one_is_out && self.paused_until.is_none()
    }

    pub fn take(&mut self) -> Option<Box<Pending>> {
        self.one_is_out = true;
        self.waiting.pop_front()
    }

    pub fn delivered(&mut self) {
        self.one_is_out = false;
    }

    /// Gives the answers that must not wait any longer.
    pub fn failed(&mut self, pending: Box<Pending>, now: Instant) -> Vec<(LinkId, FromDispatcher)> {
        self.waiting.push_back(pending);
        (self.one_is_out, self.paused_until) = (false, Some(now + RETRY_PAUSE));
        self.waiting.iter_mut().flat_map(|pending| pending.answers.drain(..)).collect()
    }
}
