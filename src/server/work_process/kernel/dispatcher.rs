//! A work process's messages to and from its dispatcher.

use std::time::Duration;

use crate::server::enqueue::DispatcherLine;
use crate::system::protocol::dispatch::{ToDispatcher, ToWorkProcess};

pub struct Dispatcher(pub DispatcherLine);

impl Dispatcher {
    /// If the dispatcher is gone, so is this process in a moment.
    pub fn tell(&self, message: &ToDispatcher) {
        let _ = self.0.borrow_mut().send(message);
    }

    /// Returns at the dispatcher's next message, or after this time.
    pub fn await_message(&self, timeout: Duration) -> Option<ToWorkProcess> {
        self.0.borrow_mut().receive(Some(timeout)).ok()
    }
}
