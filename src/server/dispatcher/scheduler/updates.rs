//! Update tasks on their way to an update process. A task may be dropped anywhere, provided that a
//! sweep follows: the database has every request.

use std::time::Duration;

use super::{Action, MessageServer, Queued, Scheduler};
use crate::protocol::WorkKind;
use crate::protocol::dispatch::ToMessageServer;
use crate::protocol::update::UpdateTask;

const SWEEP_PAUSE: Duration = Duration::from_millis(500);

impl Scheduler {
    /// The message server picks the instance.
    pub(super) fn dispatch_update(&mut self, task: UpdateTask) {
        if let MessageServer::Registered(link) = self.message_server {
            self.actions
                .push_back(Action::ToMessageServer(link, ToMessageServer::Update { from: self.instance, task }));
        }
    }

    pub(super) fn queue_update(&mut self, task: UpdateTask, crashed: Option<String>) {
        let kind = if self.has(task.kind()) { task.kind() } else { WorkKind::Update };
        let is_queued = |queued: &Queued| matches!(queued, Queued::Update { task: other, .. } if *other == task);
        if self.queues[kind as usize].iter().any(is_queued) {
            return;
        }
        if self.room_in_queue(kind).is_err() {
            return self.sweep_later();
        }
        self.queue(kind, Queued::Update { task, crashed });
    }

    pub(super) fn sweep(&mut self) {
        if self.has(WorkKind::Update) {
            self.queue_update(UpdateTask::Sweep, None)
        } else {
            self.dispatch_update(UpdateTask::Sweep)
        }
    }

    pub(super) fn sweep_later(&mut self) {
        self.sweep_due.get_or_insert(self.now + SWEEP_PAUSE);
    }
}
