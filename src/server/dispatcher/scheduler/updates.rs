//! Update tasks on their way to an update process, and again after a setback. A task may be dropped anywhere,
//! provided that a sweep follows: the database has every request.

use std::collections::HashSet;
use std::time::Duration;

use super::{GRACE, Queued, Scheduler};
use crate::lock::{InstanceId, OwnerId};
use crate::server::dispatcher::workers::{Assignment, State, Update};
use crate::system::protocol::dispatch::{Cargo, ToMessageServer};
use crate::system::protocol::event::Event;
use crate::system::protocol::trace::UpdateTrace;
use crate::system::protocol::update::{Activity, Part, TaskEnd, UpdateNotice, UpdateTask};
use crate::system::protocol::{Role, WorkKind};

const SWEEP_PAUSE: Duration = Duration::from_millis(500);
/// The pause after a first setback. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The process that has the request may die without a word, so the others look again.
const TAKEN_PAUSE: Duration = Duration::from_secs(1);
/// Long enough for an operator to delete the request.
const SUSPENSION: Duration = Duration::from_secs(5);
/// This many requests fit into a frame, with their causes.
const MAX_LISTED: usize = 2000;

/// Why an attempt has not come to its end.
pub enum Setback {
    /// An outage, or a kill from outside.
    Passing(String),
    /// The same would happen again.
    Fatal(String),
}

impl Scheduler {
    /// This instance chooses the update server.
    pub(super) fn dispatch_update(&mut self, task: UpdateTask, mut hand_over: Option<UpdateTrace>) {
        match self.servers.choose_for(task) {
            None => self.lacks_update_server = true,
            Some(own) if own == self.instance => self.receive_update(task, hand_over),
            Some(to) => {
                self.stamp(&mut hand_over);
                self.tell_message_server(ToMessageServer::Update { to, task, hand_over });
                self.servers.note_task_for(to);
                self.ping_due.get_or_insert(self.now + GRACE);
            }
        }
        // That server's update processes may stand still. Only a later sweep would then offer the request to another.
        if task != UpdateTask::Sweep && self.recheck_due.is_none() {
            self.recheck_due = self.settings.max_update_time.map(|limit| self.now + limit);
        }
    }

    /// A dispatcher that stands still stays in the message server's list, so only a ping finds it out.
    pub(super) fn ping_update_servers(&mut self) {
        let (missed, next) = self.servers.next_round_of_pings();
        for &server in &missed {
            self.log(Event::ServerSilent { server: self.servers.name_of(server).into() });
        }
        self.ping_due = (!next.is_empty()).then_some(self.now + GRACE);
        next.into_iter().for_each(|server| self.send_to(server, Cargo::Ping));
        if !missed.is_empty() {
            self.sweep();
        }
    }

    pub(super) fn hear_pong(&mut self, server: InstanceId) {
        self.servers.hear_pong(server);
        if std::mem::take(&mut self.lacks_update_server) {
            self.sweep();
        }
    }

    fn stamp(&self, hand_over: &mut Option<UpdateTrace>) {
        if let Some(hand_over) = hand_over {
            hand_over.trail.stamp(Role::Dispatcher, self.instance);
        }
    }

    pub(super) fn receive_update(&mut self, task: UpdateTask, mut hand_over: Option<UpdateTrace>) {
        self.stamp(&mut hand_over);
        let kind = self.kind_for(task);
        let is_queued = |queued: &Queued| matches!(queued, Queued::Update(update) if update.task == task);
        if self.queues[kind as usize].iter().any(is_queued) || self.postponed.iter().any(|(_, one)| one.task == task) {
            return;
        }
        if self.room_in_queue(kind).is_err() {
            return self.sweep_later();
        }
        self.queue(kind, Queued::Update(Update::new(task, hand_over, self.now)));
    }

    fn kind_for(&self, task: UpdateTask) -> WorkKind {
        if self.has(task.kind()) { task.kind() } else { WorkKind::Update }
    }

    /// `is_overdue` says that the process was told to stop because of its run time.
    pub(super) fn update_ended(&mut self, mut update: Update, end: TaskEnd, is_overdue: bool) {
        match end {
            TaskEnd::Done => {}
            TaskEnd::CutShort(cause) if is_overdue => {
                self.set_back(update, Setback::Fatal(self.overdue_because(&cause)))
            }
            TaskEnd::CutShort(cause) => self.set_back(update, Setback::Passing(cause)),
            TaskEnd::Taken => {
                let taken_for = self.now - *update.taken_since.get_or_insert(self.now);
                // The other process's own dispatcher has had its time to end it.
                if self.settings.max_update_time.is_some_and(|limit| taken_for > limit + 2 * GRACE) {
                    let cause = self.overdue_because("the work process that runs it stands still");
                    return self.set_back(update, Setback::Fatal(cause));
                }
                self.postpone(update, TAKEN_PAUSE);
            }
        }
    }

    pub(super) fn overdue_because(&self, cause: &str) -> String {
        const PARAMETER: &str = "enqlab/max_update_time";
        match self.settings.max_update_time {
            Some(limit) if !cause.contains(PARAMETER) => {
                format!("the time limit was exceeded ({PARAMETER} = {}): {cause}", limit.as_secs())
            }
            _ => cause.into(),
        }
    }

    pub(super) fn set_back(&mut self, mut update: Update, setback: Setback) {
        if update.task == UpdateTask::Sweep {
            return self.sweep_later();
        }
        if update.is_suspended {
            update.is_suspended = false;
            return self.postpone(update, SUSPENSION);
        }
        let backoff = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << update.tries.min(8)));
        let pause = match setback {
            _ if update.must_fail() => backoff,
            Setback::Passing(cause) => {
                update.count_setback(cause, false);
                backoff
            }
            Setback::Fatal(cause) => {
                update.count_setback(cause, true);
                Duration::ZERO
            }
        };
        update.tries = update.tries.saturating_add(1);
        update.taken_since = None;
        self.postpone(update, pause);
    }

    fn postpone(&mut self, update: Update, pause: Duration) {
        let task = update.task;
        let kind = self.kind_for(task);
        self.queues[kind as usize].retain(|queued| !matches!(queued, Queued::Update(twin) if twin.task == task));
        match self.postponed.iter().position(|(_, twin)| twin.task == task) {
            Some(_) if update.setbacks.is_none() => return,
            Some(twin) => drop(self.postponed.swap_remove(twin)),
            None if self.postponed.len() >= self.settings.queue_length && !update.must_fail() => {
                return self.sweep_later();
            }
            None => {}
        }
        self.postponed.push((self.now + pause, update));
        self.retry_due = self.retry_due.into_iter().chain([self.now + pause]).min();
    }

    pub(super) fn retry_updates(&mut self) {
        let now = self.now;
        let due: Vec<_> = self.postponed.extract_if(.., |(time, _)| *time <= now).collect();
        self.retry_due = self.postponed.iter().map(|(time, _)| *time).min();
        for (_, mut update) in due {
            update.arrived = now;
            let kind = self.kind_for(update.task);
            if update.must_fail() {
                // First in the queue: the request still has its locks, and failing it takes no time.
                self.queues[kind as usize].push_front(Queued::Update(update));
            } else if self.room_in_queue(kind).is_ok() {
                self.queue(kind, Queued::Update(update));
            } else {
                self.postpone(update, LONGEST_PAUSE);
            }
        }
    }

    pub(super) fn setbacks_stored(&mut self, number: usize) {
        if let State::Busy(Assignment::Update(update)) = &mut self.workers[number].state {
            update.setbacks = None;
        }
    }

    /// Stops and postpones the tasks of these requests, and counts those that were running.
    pub(super) fn suspend_updates(&mut self, ids: &[OwnerId]) -> usize {
        let ids: HashSet<&OwnerId> = ids.iter().collect();
        let is_meant = |update: &Update| update.task.request().is_some_and(|id| ids.contains(&id));
        for (time, _) in self.postponed.iter_mut().filter(|(_, update)| is_meant(update)) {
            *time = self.now + SUSPENSION;
        }
        let mut meant = Vec::new();
        for queue in &mut self.queues {
            for queued in std::mem::take(queue) {
                match queued {
                    Queued::Update(update) if is_meant(&update) => meant.push(update),
                    other => queue.push_back(other),
                }
            }
        }
        meant.into_iter().for_each(|update| self.postpone(update, SUSPENSION));
        let mut running = 0;
        for number in 0..self.workers.len() {
            if let State::Busy(Assignment::Update(update)) = &mut self.workers[number].state
                && is_meant(update)
            {
                update.is_suspended = true;
                self.interrupt(number);
                running += 1;
            }
        }
        running
    }

    pub(super) fn note_failed_update(&mut self, UpdateNotice { id, part, holder, cause }: &UpdateNotice) {
        if let Some(session) = self.sessions.get_mut(id.session)
            && session.awaited_update == Some(*id)
            && *part == Part::V1
        {
            // The answer to its `commit wait` tells of the failure.
            session.awaited_update = None;
            return;
        }
        let what = if *part == Part::V1 { "your update" } else { "the V2 part of your update" };
        self.notices.add(holder, format!("{what} {id} has failed, and `updates` lists it: {cause}"));
    }

    pub(super) fn update_activity(&self) -> Vec<Activity> {
        let running = (0..).zip(&self.workers).filter_map(|(number, worker)| match worker.assignment()? {
            Assignment::Update(update) => Some((Some(number), update)),
            _ => None,
        });
        let queued = self.queues.iter().flatten().filter_map(|queued| match queued {
            Queued::Update(update) => Some(update),
            _ => None,
        });
        let waiting = queued.chain(self.postponed.iter().map(|(_, update)| update));
        let waiting = waiting.filter(|update| update.setbacks.is_some()).take(MAX_LISTED).map(|update| (None, update));
        let describe = |(work_process, update): (Option<u16>, &Update)| {
            Some(Activity { id: update.task.request()?, work_process, setbacks: update.setbacks.clone() })
        };
        running.chain(waiting).filter_map(describe).collect()
    }

    pub(super) fn sweep(&mut self) {
        if self.has(WorkKind::Update) {
            self.receive_update(UpdateTask::Sweep, None)
        } else {
            self.dispatch_update(UpdateTask::Sweep, None)
        }
    }

    pub(super) fn sweep_later(&mut self) {
        self.sweep_due.get_or_insert(self.now + SWEEP_PAUSE);
    }
}
