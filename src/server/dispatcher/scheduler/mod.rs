//! The dispatcher's decisions. It takes inputs and the time, yields actions, and does no I/O.

mod batch;
mod cleanups;
mod inquiries;
mod lifecycle;
mod parallel;
mod queues;
mod records;
mod roll_outs;
mod routing;
mod steps;
mod updates;
mod watch;
mod worker_messages;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::cleanups::Cleanups;
use super::incidents::Incidents;
use super::notices::Notices;
use super::servers::Servers;
use super::sessions::{Client, Sessions};
use super::step_store::StepStore;
use super::workers::{Assignment, RolledOut, State, Update, Worker};
use crate::lock::{InstanceId, SessionId};
use crate::os::process::Death;
use crate::system::landscape::{Instance, Landscape, Settings};
use crate::system::link::LinkId;
use crate::system::protocol::WorkKind;
use crate::system::protocol::call::Encoded;
use crate::system::protocol::dialog::{Step, StepResult};
use crate::system::protocol::dispatch::{
    Cargo, Cleanup, CommitMark, Envelope, FromDispatcher, SessionRef, ToDispatcher, ToMessageServer, ToWorkProcess,
};
use crate::system::protocol::enqueue::{Cause, Route, Ticket};
use crate::system::protocol::event::Event;
use crate::system::protocol::inquiries::Inquiry;
use crate::system::protocol::parallel::{ParallelId, ParallelResult};
use crate::system::protocol::stepping::Turn;
use crate::system::protocol::update::UpdateTask;
use crate::system::protocol::work_process::Calling;

/// How long a start or a stop waits for a message server or a lock table that is silent.
const GRACE: Duration = Duration::from_secs(2);

pub enum Input {
    Opened(LinkId),
    Message(LinkId, ToDispatcher),
    /// With what each work process has noted in the status area.
    Inquiry {
        link: LinkId,
        inquiry: Inquiry,
        calling: Vec<Calling>,
    },
    Closed(LinkId),
    Dialled(Option<LinkId>),
    Forked {
        number: u16,
        forked: Result<(u32, LinkId), String>,
    },
    Reaped {
        number: u16,
        pid: u32,
        death: Death,
        mark: CommitMark,
        /// Of the transaction that its step was traced as.
        traced_serial: Option<u32>,
    },
    /// An instance has joined, or a parameter has a new value.
    Changed(Box<Landscape>),
    Stop {
        clear_locks: bool,
    },
}

#[derive(Debug, PartialEq)]
pub enum Action {
    ToWorker(LinkId, ToWorkProcess),
    ToMessageServer(LinkId, ToMessageServer),
    ToFrontEnd(LinkId, FromDispatcher),
    ToStartService(LinkId, Encoded),
    Close(LinkId),
    /// Before this work process gets a session to run, whose step has made this many commits.
    ResetCommitMark {
        number: u16,
        commits: u32,
    },
    DiscardContext(SessionRef),
    /// Tell this work process to stop its assignment.
    Interrupt(u32),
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

enum Queued {
    Step { session: SessionId, tag: u64, step: Step, turn: Option<Turn>, arrived: Instant },
    Serve { envelope: Envelope, arrived: Instant },
    Update(Update),
}

impl Queued {
    fn arrived(&self) -> Instant {
        match self {
            Self::Step { arrived, .. } | Self::Serve { arrived, .. } => *arrived,
            Self::Update(update) => update.arrived,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct QueueCounts {
    /// The queue's greatest length so far.
    high: u64,
    /// The number of requests that it has taken.
    writes: u64,
}

/// A parallel task, as its caller's dispatcher knows it.
enum OpenTask {
    Running(InstanceId),
    Ended(Box<ParallelResult>),
}

pub struct Scheduler {
    instance: InstanceId,
    start: u32,
    route: Route,
    settings: Settings,
    phase: Phase,
    workers: Vec<Worker>,
    worker_on: HashMap<LinkId, usize>,
    /// The earliest time at which a work process is to be forked.
    fork_due: Option<Instant>,
    /// By [`WorkKind`].
    queues: [VecDeque<Queued>; 5],
    queue_counts: [QueueCounts; 5],
    sessions: Sessions,
    rolled_out: BTreeMap<SessionId, RolledOut>,
    /// When each of those is to be woken, unless it has been.
    wake_ups: BTreeSet<(Instant, SessionId)>,
    /// The parallel tasks that this instance's programs have started and not received.
    open_tasks: BTreeMap<ParallelId, OpenTask>,
    notices: Notices,
    incidents: Incidents,
    /// A soft stop is under way.
    is_draining: bool,
    servers: Servers,
    /// An update task was dropped, since no server could take it.
    lacks_update_server: bool,
    steps: StepStore,
    cleanups: Cleanups,
    /// Update tasks, each with the time at which it is to be queued again, and the earliest such time.
    postponed: Vec<(Instant, Update)>,
    retry_due: Option<Instant>,
    /// When to sweep for the requests that this instance has passed on, in case they have not ended.
    recheck_due: Option<Instant>,
    /// When to ping the servers that have got update tasks.
    ping_due: Option<Instant>,
    /// When to have the database searched for update requests that may have been dropped.
    sweep_due: Option<Instant>,
    /// The next idle batch process is to look for a job.
    wants_look: bool,
    look_due: Option<Instant>,
    /// When another batch process is to look for a job, because the last one has not answered.
    look_overdue: Option<Instant>,
    /// When to check the time limits. None runs out earlier.
    watch_due: Option<Instant>,
    message_server: MessageServer,
    /// Whether the first call to the message server has come to an end, either way.
    has_called: bool,
    actions: VecDeque<Action>,
    now: Instant,
}

/// Clears a timer that has run out, and says whether it had.
fn take_due(timer: &mut Option<Instant>, now: Instant) -> bool {
    timer.take_if(|at| *at <= now).is_some()
}

impl Scheduler {
    pub fn new(landscape: &Landscape, instance: &Instance, start: u32, now: Instant) -> Self {
        let workers = (instance.first_client..).zip(instance.work_kinds());
        let mut scheduler = Self {
            instance: instance.id,
            start,
            route: landscape.route(instance),
            settings: instance.settings.clone(),
            phase: Phase::Starting { until: Some(now + GRACE), tried_clearing: false },
            workers: workers.map(|(client, kind)| Worker::new(kind, client, start, now)).collect(),
            worker_on: HashMap::new(),
            fork_due: Some(now),
            queues: Default::default(),
            queue_counts: Default::default(),
            sessions: Sessions::new(instance.id, start),
            rolled_out: BTreeMap::new(),
            wake_ups: BTreeSet::new(),
            open_tasks: BTreeMap::new(),
            notices: Notices::default(),
            incidents: Incidents::default(),
            is_draining: false,
            servers: Servers::new(landscape.clone(), instance.id),
            lacks_update_server: false,
            steps: StepStore::new(),
            cleanups: Cleanups::default(),
            postponed: Vec::new(),
            retry_due: None,
            recheck_due: None,
            ping_due: None,
            sweep_due: None,
            wants_look: false,
            look_due: Some(now),
            look_overdue: None,
            watch_due: None,
            message_server: MessageServer::Absent(Some(now)),
            has_called: false,
            actions: VecDeque::new(),
            now,
        };
        scheduler.cleanups.add(Cleanup::Recover { start, cause: Cause::InstanceRestarted });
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
        let timers = [
            phase,
            dial,
            self.next_wake_up(),
            self.incidents.next_deadline(),
            self.cleanups.next_deadline(),
            self.retry_due,
            self.recheck_due,
            self.ping_due,
            self.sweep_due,
            self.fork_due,
            self.look_due,
            self.look_overdue,
            self.watch_due,
        ];
        timers.iter().flatten().min().copied()
    }

    /// Does what is due.
    pub fn tick(&mut self, now: Instant) {
        self.now = now;
        if self.next_deadline().is_none_or(|deadline| deadline > now) {
            return;
        }
        if take_due(&mut self.fork_due, now) {
            self.fork_absent();
        }
        if let MessageServer::Absent(at) = &mut self.message_server
            && take_due(at, now)
        {
            self.actions.push_back(Action::Dial);
        }
        self.tick_cleanups();
        self.wake_due();
        self.actions.extend(self.incidents.take_counts(Some(now)).into_iter().map(Action::Log));
        if take_due(&mut self.retry_due, now) {
            self.retry_updates();
        }
        if take_due(&mut self.ping_due, now) {
            self.ping_update_servers();
        }
        let wants_sweep = take_due(&mut self.sweep_due, now);
        let wants_recheck = take_due(&mut self.recheck_due, now);
        if wants_sweep || wants_recheck {
            self.sweep();
        }
        if take_due(&mut self.look_overdue, now) {
            self.wants_look = true;
        }
        if take_due(&mut self.look_due, now) {
            self.wants_look = true;
            self.look_due = self.settings.batch_time.map(|period| now + period);
        }
        if take_due(&mut self.watch_due, now) {
            self.watch();
        }
        match &mut self.phase {
            Phase::Starting { until, .. } => *until = until.filter(|until| *until > now),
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
            Input::Inquiry { link, inquiry, calling } => {
                let reply = Action::ToStartService(link, self.inquire(&inquiry, &calling));
                match inquiry {
                    // Each session adds several actions, and behind thousands of them the reply would come too late.
                    Inquiry::LogOff(_) => self.actions.push_front(reply),
                    _ => self.actions.push_back(reply),
                }
            }
            Input::Opened(link) if self.message_server == MessageServer::Dialled(link) => {
                let register = ToMessageServer::Register { instance: self.instance };
                self.actions.push_back(Action::ToMessageServer(link, register));
            }
            Input::Opened(_) => {}
            Input::Dialled(Some(link)) => self.message_server = MessageServer::Dialled(link),
            Input::Dialled(None) => self.lose_message_server(),
            Input::Closed(link) => match (self.worker_on.get(&link), self.message_server) {
                (Some(&number), _) => self.reap(number),
                (_, MessageServer::Dialled(ours) | MessageServer::Registered(ours)) if ours == link => {
                    self.lose_message_server()
                }
                _ => self.front_end_closed(link),
            },
            Input::Forked { number, forked } => self.forked(number.into(), forked),
            Input::Reaped { number, pid, death, mark, traced_serial } => {
                let record = self.record_death(number.into(), pid, traced_serial);
                self.reaped(number.into(), pid, death, mark, record);
            }
            Input::Changed(landscape) => self.take_up(*landscape),
            Input::Stop { clear_locks } => self.stop(clear_locks),
        }
        self.advance();
    }

    fn take_up(&mut self, landscape: Landscape) {
        let Some(own) = landscape.instance(self.instance) else { return };
        if own.settings.batch_time != self.settings.batch_time {
            self.look_due = Some(self.now);
        }
        self.settings = own.settings.clone();
        self.servers.landscape = landscape;
        // A time limit may be shorter now.
        self.watch_after(Some(Duration::ZERO));
    }

    /// Hands out what can be handed out, and reports the end of the start.
    fn advance(&mut self) {
        self.hand_out_cleanups();
        for kind in WorkKind::ALL {
            self.hand_out_queued(kind);
        }
        self.look_for_job();
        if let Phase::Starting { until, tried_clearing } = self.phase
            && (until.is_none() || (tried_clearing && self.has_called && !self.is_searching()))
            && self.workers.iter().all(|worker| matches!(worker.state, State::Idle | State::Busy(_)))
        {
            self.phase = Phase::Running;
            let started = Event::InstanceStarted { start: self.start, work_processes: self.workers.len() as u16 };
            self.actions.extend([Action::Log(started), Action::Ready]);
        }
    }

    /// Whether the search for jobs and updates from before the start is still under way.
    fn is_searching(&self) -> bool {
        let mut assignments = self.workers.iter().filter_map(Worker::assignment);
        assignments.any(|assignment| {
            matches!(
                assignment,
                Assignment::Batch { found: false, .. } | Assignment::Update(Update { task: UpdateTask::Sweep, .. })
            )
        })
    }

    fn log(&mut self, event: Event) {
        self.actions.push_back(Action::Log(event));
    }

    fn log_incident(&mut self, event: Event) {
        self.actions.extend(self.incidents.note(event, self.now).map(Action::Log));
    }

    fn tell_worker(&mut self, number: usize, message: ToWorkProcess) {
        if let Some(link) = self.workers[number].link() {
            self.actions.push_back(Action::ToWorker(link, message));
        }
    }

    fn answer(&mut self, client: impl Into<Client>, tag: u64, result: StepResult) {
        self.pass_answer(client.into(), tag, Box::new(result));
    }

    fn pass_answer(&mut self, client: Client, tag: u64, result: Box<StepResult>) {
        match client {
            Client::FrontEnd(link) => {
                self.actions.push_back(Action::ToFrontEnd(link, FromDispatcher::Result { tag, result }));
            }
            Client::Caller(id) => {
                self.send_to(id.caller.instance(), Cargo::TaskEnded(id, Box::new(result.for_caller())))
            }
        }
    }

    fn hear_peer(&mut self, link: LinkId, message: ToDispatcher) {
        match message {
            ToDispatcher::Relay(envelope) => self.receive(envelope),
            ToDispatcher::Servers(listed) => self.hear_servers(link, listed),
            ToDispatcher::Update(task, hand_over) => self.receive_update(task, hand_over),
            ToDispatcher::Alive => self.hear_front_end(link),
            ToDispatcher::Disconnect { tag, session } => self.disconnect(link, tag, session),
            ToDispatcher::Logon { tag, caller, kind } => self.logon(link, tag, caller, kind),
            ToDispatcher::Step { tag, session, step, turn } => self.queue_step(link, tag, session, step, turn),
            _ => tracing::warn!("a peer sent a kind of message that peers must not send"),
        }
    }
}
