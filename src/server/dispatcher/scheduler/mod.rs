//! The dispatcher's decisions. It takes inputs and the time, yields actions, and does no I/O.

mod lifecycle;
mod routing;
mod steps;

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::errands::{Errands, Pending};
use super::sessions::Sessions;
use super::workers::{State, Task, Worker};
use crate::landscape::Instance;
use crate::link::LinkId;
use crate::lock::{Holder, InstanceId, Owners, SessionId};
use crate::protocol::WorkKind;
use crate::protocol::dialog::{Step, StepResult};
use crate::protocol::dispatch::{
    Cargo, Done, Envelope, Errand, FromDispatcher, HoldReason, ToDispatcher, ToMessageServer, ToWorkProcess,
};
use crate::protocol::enqueue::{Cause, Operation, Requester, Ticket};
use crate::protocol::event::Event;
use crate::protocol::operator::WorkProcessState;

/// How long a start or a stop waits for a message server or a lock table that is silent.
const GRACE: Duration = Duration::from_secs(2);

pub enum Input {
    Opened(LinkId),
    Message(LinkId, ToDispatcher),
    Closed(LinkId),
    Dialled(Option<LinkId>),
    Forked { number: u16, forked: Result<(u32, LinkId), String> },
    Reaped { number: u16, pid: u32, how: String },
    Stop { clear_locks: bool },
}

#[derive(Debug, PartialEq)]
pub enum Action {
    ToWorker(LinkId, ToWorkProcess),
    ToMessageServer(LinkId, ToMessageServer),
    ToFrontEnd(LinkId, FromDispatcher),
    Close(LinkId),
    Log(Event),
    /// Answered by `Dialled`.
    Dial,
    /// Answered by `Forked`.
    Fork {
        number: u16,
        kind: WorkKind,
        ticket: Ticket,
    },
    /// Kill and wait. Answered by `Reaped`.
    Reap {
        number: u16,
        pid: u32,
    },
    Ready,
    Exit(Result<(), String>),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Until the work processes are up, and the locks of earlier starts are cleared if they can be.
    Starting {
        until: Option<Instant>,
        tried_clearing: bool,
    },
    Running,
    Stopping {
        until: Instant,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum MessageServer {
    /// To be dialled at this time, or under way if there is none.
    Absent(Option<Instant>),
    Dialled(LinkId),
    Registered(LinkId),
}

enum Job {
    Step { session: SessionId, tag: u64, step: Step },
    Serve(Envelope),
}

pub struct Scheduler {
    instance: InstanceId,
    start: u32,
    holds_table: bool,
    queue_length: usize,
    phase: Phase,
    workers: Vec<Worker>,
    worker_on: HashMap<LinkId, usize>,
    /// The earliest time at which a work process is to be forked.
    fork_due: Option<Instant>,
    /// By [`WorkKind`].
    queues: [VecDeque<Job>; 5],
    sessions: Sessions,
    errands: Errands,
    message_server: MessageServer,
    /// Whether the first call to the message server has come to an end, either way.
    has_called: bool,
    actions: VecDeque<Action>,
    now: Instant,
}

impl Scheduler {
    pub fn new(instance: &Instance, holds_table: bool, start: u32, now: Instant) -> Self {
        let workers = (instance.first_client..).zip(instance.work_kinds());
        let mut scheduler = Self {
            instance: instance.id,
            start,
            holds_table,
            queue_length: instance.settings.queue_length,
            phase: Phase::Starting { until: Some(now + GRACE), tried_clearing: false },
            workers: workers.map(|(client, kind)| Worker::new(kind, client, start, now)).collect(),
            worker_on: HashMap::new(),
            fork_due: Some(now),
            queues: Default::default(),
            sessions: Sessions::new(instance.id, start),
            errands: Errands::default(),
            message_server: MessageServer::Absent(Some(now)),
            has_called: false,
            actions: VecDeque::new(),
            now,
        };
        scheduler.announce(start, Cause::InstanceRestarted);
        scheduler.tick(now);
        scheduler
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let phase = match self.phase {
            Phase::Starting { until, .. } => until,
            Phase::Running => None,
            Phase::Stopping { until } => Some(until),
        };
        let dial = if let MessageServer::Absent(at) = self.message_server { at } else { None };
        [phase, dial, self.fork_due, self.errands.paused_until].into_iter().flatten().min()
    }

    /// Does what is due.
    pub fn tick(&mut self, now: Instant) {
        self.now = now;
        if self.next_deadline().is_none_or(|deadline| deadline > now) {
            return;
        }
        let due = |at: &mut Instant| *at <= now;
        if self.fork_due.take_if(due).is_some() {
            self.fork_absent();
        }
        if let MessageServer::Absent(at) = &mut self.message_server
            && at.take_if(due).is_some()
        {
            self.actions.push_back(Action::Dial);
        }
        self.errands.paused_until.take_if(due);
        match &mut self.phase {
            Phase::Starting { until, .. } => drop(until.take_if(due)),
            Phase::Stopping { until } if *until <= now => return self.exit(Ok(())),
            _ => {}
        }
        self.advance();
    }

    pub fn handle(&mut self, input: Input, now: Instant) {
        self.now = now;
        match input {
            Input::Message(link, message) => match self.worker_on.get(&link) {
                Some(&number) => self.hear_worker(number, message),
                None => self.hear_peer(link, message),
            },
            Input::Opened(link) if self.message_server == MessageServer::Dialled(link) => {
                self.actions
                    .push_back(Action::ToMessageServer(link, ToMessageServer::Register { instance: self.instance }));
            }
            Input::Opened(_) => {}
            Input::Dialled(Some(link)) => self.message_server = MessageServer::Dialled(link),
            Input::Dialled(None) => self.lose_message_server(),
            Input::Closed(link) => match (self.worker_on.get(&link), self.message_server) {
                (Some(&number), _) => self.reap(number),
                (_, MessageServer::Dialled(ours) | MessageServer::Registered(ours)) if ours == link => {
                    self.lose_message_server()
                }
                _ => self
                    .sessions
                    .of_front_end(link)
                    .into_iter()
                    .for_each(|id| self.end_session(id, Cause::FrontEndClosed)),
            },
            Input::Forked { number, forked } => self.forked(number.into(), forked),
            Input::Reaped { number, pid, how } => self.reaped(number.into(), pid, how),
            Input::Stop { clear_locks } => self.stop(clear_locks),
        }
        self.advance();
    }

    /// Hands out what can be handed out, and reports the end of the start.
    fn advance(&mut self) {
        // Remote errands are sure to fail before the first call to the message server has ended.
        if self.errands.is_due()
            && (self.has_called || self.holds_table)
            && let Some(number) =
                self.workers.iter().position(|worker| worker.is_idle() && worker.kind != WorkKind::Enqueue)
            && let Some(pending) = self.errands.take()
        {
            let message = ToWorkProcess::Errand(pending.errand.clone());
            self.assign(number, Task::Errand(pending), message);
        }
        for kind in WorkKind::ALL {
            // Always the first idle one, so that CPU times show how many were needed.
            while !self.queues[kind as usize].is_empty()
                && let Some(number) = self.workers.iter().position(|worker| worker.is_idle() && worker.kind == kind)
                && let Some(job) = self.queues[kind as usize].pop_front()
            {
                self.hand_out(number, job);
            }
        }
        if let Phase::Starting { until, tried_clearing } = self.phase
            && (until.is_none() || (tried_clearing && self.has_called))
            && self.workers.iter().all(|worker| matches!(worker.state, State::Idle | State::Busy(_)))
        {
            self.phase = Phase::Running;
            let started = Event::InstanceStarted { start: self.start, work_processes: self.workers.len() as u16 };
            self.actions.extend([Action::Log(started), Action::Ready]);
        }
    }

    fn hand_out(&mut self, number: usize, job: Job) {
        match job {
            Job::Step { session: id, tag, step } => {
                let Some(session) = self.sessions.get(id).map(|session| session.reference.clone()) else { return };
                tracing::debug!(user = ?session.holder.user(), "step goes to work process {number}");
                self.assign(number, Task::Step { session: id, tag }, ToWorkProcess::Step { session, step });
            }
            Job::Serve(envelope) => {
                let Cargo::LockRequest(request) = &envelope.cargo else { return };
                let task = Task::Serve { from: envelope.from, ticket: request.attempt.ticket };
                self.assign(number, task, ToWorkProcess::Relay(envelope));
            }
        }
    }

    fn assign(&mut self, number: usize, task: Task, message: ToWorkProcess) {
        self.workers[number].enter(State::Busy(task), self.now);
        self.actions.extend(self.workers[number].link().map(|link| Action::ToWorker(link, message)));
    }

    fn answer(&mut self, front_end: LinkId, tag: u64, result: StepResult) {
        self.actions.push_back(Action::ToFrontEnd(front_end, FromDispatcher::Result { tag, result }));
    }

    fn hear_peer(&mut self, link: LinkId, message: ToDispatcher) {
        match message {
            ToDispatcher::Relay(envelope) => self.receive(envelope),
            ToDispatcher::Registered if self.message_server == MessageServer::Dialled(link) => {
                tracing::info!("registered with the message server");
                (self.message_server, self.has_called) = (MessageServer::Registered(link), true);
                self.errands.paused_until = None;
                self.report_load();
            }
            ToDispatcher::Logon { tag, holder, kind } => self.logon(link, tag, holder, kind),
            ToDispatcher::Step { tag, session, step } => self.queue_step(link, tag, session, step),
            ToDispatcher::Inspect => {
                let states = (0..).zip(&self.workers).map(|(number, worker)| self.describe(number, worker)).collect();
                self.actions.push_back(Action::ToFrontEnd(link, FromDispatcher::WorkProcesses(states)));
            }
            _ => tracing::warn!("a peer sent a message that is not its to send"),
        }
    }

    fn describe(&self, number: u16, worker: &Worker) -> WorkProcessState {
        let task = if let State::Busy(task) = &worker.state { Some(task) } else { None };
        let session = if let Some(Task::Step { session, .. }) = task { self.sessions.get(*session) } else { None };
        WorkProcessState {
            number,
            kind: worker.kind,
            pid: worker.process.map(|(pid, _)| pid),
            busy_ms: task.map(|_| (self.now - worker.since).as_millis() as u64),
            hold: worker.hold.or(worker.awaits.map(|_| HoldReason::Enqueue)),
            holder: session.map(|session| session.reference.holder.clone()),
            requests: worker.requests,
            restarts: worker.restarts,
            cpu_ns: 0,
        }
    }

    fn hear_worker(&mut self, number: usize, message: ToDispatcher) {
        match message {
            ToDispatcher::Relay(envelope) => {
                if let Cargo::LockRequest(request) = &envelope.cargo {
                    self.workers[number].awaits = Some(request.attempt.ticket);
                }
                self.send(envelope);
            }
            ToDispatcher::OnHold(reason) => self.workers[number].hold = reason,
            ToDispatcher::Idle(done) => match (self.workers[number].enter(State::Idle, self.now), done) {
                (State::Busy(Task::Step { session, tag }), Done::Step { result, undelivered }) => {
                    self.step_done(session, tag, *result, undelivered.map(|errand| *errand));
                }
                (State::Busy(Task::Errand(pending)), Done::Errand { delivered }) => {
                    self.errand_done(pending, delivered)
                }
                (_, Done::Served(envelope)) => self.send(envelope),
                _ => {}
            },
            _ => tracing::warn!("work process {number} sent a message that is not its to send"),
        }
    }

    /// Tells the table a start number, which clears the locks of this instance's earlier ones.
    fn announce(&mut self, start: u32, cause: Cause) {
        let owners = Owners::first(SessionId::new(self.instance, start, 0));
        let requester = Requester { owners, holder: Holder::system(), life: None, given_up: Vec::new() };
        self.errands.add(Errand::Release { requester, operation: Operation::Announce { cause } }, Vec::new());
    }

    fn errand_done(&mut self, mut pending: Box<Pending>, delivered: bool) {
        match &mut self.phase {
            Phase::Starting { tried_clearing, .. } => *tried_clearing = true,
            Phase::Running => {}
            Phase::Stopping { .. } => return self.exit(Ok(())),
        }
        let answers = if delivered {
            self.errands.delivered();
            if let Errand::EndSession { session, .. } = &pending.errand {
                self.sessions.free_roll_slot(session);
            }
            std::mem::take(&mut pending.answers)
        } else {
            self.errands.failed(pending, self.now)
        };
        self.actions.extend(answers.into_iter().map(|(link, answer)| Action::ToFrontEnd(link, answer)));
    }
}
