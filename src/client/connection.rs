//! A front end's connection to one dispatcher, which all its sessions on that instance share.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::progress::Progress;
use crate::lock::SessionId;
use crate::os::signals::{Deferred, Interrupted, Interruptible};
use crate::system::landscape::{Instance, Service, System};
use crate::system::link::{Channel, LinkError};
use crate::system::protocol::dialog::{Fates, Outcome, Step, StepResult};
use crate::system::protocol::dispatch::{FromDispatcher, ToDispatcher};
use crate::system::protocol::stepping::Turn;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A step may take as long as it takes, but after this the user is told that it still runs.
const QUIET_WAIT: Duration = Duration::from_millis(500);

/// A step whose result nobody has taken yet.
struct OpenStep {
    session: SessionId,
    may_commit: bool,
}

pub struct Connection {
    channel: Result<Channel, String>,
    /// The same connection, shared with the heartbeat.
    sender: Arc<Mutex<Channel>>,
    /// Dropping it ends the heartbeat.
    _heartbeat: mpsc::Sender<()>,
    instance: String,
    last_tag: u64,
    /// The results that have come and were not taken yet, by their tags.
    arrived: BTreeMap<u64, Box<StepResult>>,
    open_steps: BTreeMap<u64, OpenStep>,
    /// Each session that is still held, with the reason once the dispatcher has ended it.
    pub ends: HashMap<SessionId, Option<String>>,
    /// How long it waits for a step; without it, for as long as that takes.
    pub timeout: Option<Duration>,
}

impl Connection {
    pub fn open(system: &System, instance: &Instance, timeout: Option<Duration>) -> Result<Self> {
        let (name, address) = (&instance.name, system.address(instance, Service::Dispatcher));
        let channel = Channel::connect(address, &system.secret, timeout.unwrap_or(CONNECT_TIMEOUT));
        let channel = channel.map_err(|error| match error {
            LinkError::Refused => anyhow!("{name} is not running; `enqlab start {name}` starts it"),
            error => anyhow!("the dispatcher of {name} cannot be reached: {error}"),
        })?;
        let sender = Arc::new(Mutex::new(channel.duplicate()?));
        Ok(Self {
            channel: Ok(channel),
            _heartbeat: start_heartbeat(&sender, instance.settings.keepalive)?,
            sender,
            instance: name.clone(),
            last_tag: 0,
            arrived: BTreeMap::new(),
            open_steps: BTreeMap::new(),
            ends: HashMap::new(),
            timeout,
        })
    }

    pub fn is_broken(&self) -> bool {
        self.channel.is_err()
    }

    /// Gives the tag to wait for.
    pub fn send(&mut self, message: impl FnOnce(u64) -> ToDispatcher) -> u64 {
        self.last_tag += 1;
        if self.channel.is_ok() {
            match self.sender.lock().unwrap_or_else(PoisonError::into_inner).send(&message(self.last_tag)) {
                Ok(()) => {}
                Err(error @ LinkError::TooLarge(_)) => {
                    self.arrived.insert(self.last_tag, Box::new(Outcome::Error(error.to_string()).into()));
                }
                Err(error) => self.channel = Err(error.to_string()),
            }
        }
        self.last_tag
    }

    pub fn send_step(&mut self, session: SessionId, step: Step, turn: Option<Turn>) -> u64 {
        let may_commit = step.may_commit() && self.channel.is_ok();
        let tag = self.send(|tag| ToDispatcher::Step { tag, session, step, turn });
        self.open_steps.insert(tag, OpenStep { session, may_commit });
        tag
    }

    fn note(&mut self, received: Result<FromDispatcher, LinkError>) {
        match received {
            Ok(FromDispatcher::Result { tag, result }) => {
                self.arrived.insert(tag, result);
            }
            Ok(FromDispatcher::Ended { session, reason }) => {
                self.ends.entry(session).and_modify(|end| *end = Some(reason));
            }
            Err(LinkError::TimedOut) => {}
            Err(error) => self.channel = Err(error.to_string()),
        }
    }

    /// Waits for one message, and says whether anything has happened.
    pub fn receive(&mut self, timeout: Duration) -> bool {
        let Ok(channel) = &mut self.channel else { return true };
        let received = channel.receive(Some(timeout));
        let has_happened = !matches!(received, Err(LinkError::TimedOut));
        self.note(received);
        has_happened
    }

    /// The result, if it has come or never will.
    fn take(&mut self, tag: u64) -> Option<Box<StepResult>> {
        let arrived = self.arrived.remove(&tag);
        if arrived.is_none() && self.channel.is_ok() {
            return None;
        }
        let step = self.open_steps.remove(&tag);
        let Some(mut result) = arrived else {
            let cause = self.channel.as_ref().err()?;
            let message = format!("the session has ended with its connection to {}: {cause}", self.instance);
            let fates = Fates::of_lost_session(step.is_some_and(|step| step.may_commit));
            return Some(Box::new(StepResult { fates, ..StepResult::ending_session(Outcome::SystemFailure(message)) }));
        };
        if result.session_ended
            && let Outcome::Error(cause) = &mut result.outcome
            && let Some(Some(reason)) = step.and_then(|step| self.ends.get(&step.session))
        {
            cause.clone_from(reason);
        }
        Some(result)
    }

    pub fn poll(&mut self, tag: u64, timeout: Duration) -> Option<StepResult> {
        loop {
            let result = self.take(tag);
            if result.is_some() || !self.receive(timeout) {
                return result.map(|result| *result);
            }
        }
    }

    pub fn wait(&mut self, tag: u64, progress: &mut dyn Progress) -> Result<StepResult, Interrupted> {
        let began = Instant::now();
        loop {
            Interruptible::check()?;
            match self.poll(tag, QUIET_WAIT) {
                Some(result) => return Ok(result),
                None if let Some(timeout) = self.timeout.filter(|timeout| began.elapsed() >= *timeout) => {
                    let outcome = Outcome::SystemFailure(format!("no answer came within {} s", timeout.as_secs()));
                    let in_doubt = self.open_steps.remove(&tag).is_some_and(|step| step.may_commit);
                    return Ok(StepResult { fates: Fates { in_doubt, ..Fates::default() }, ..outcome.into() });
                }
                None => progress.show("no answer yet; `enqlab processes` and `enqlab status` show why", None),
            }
        }
    }

    pub fn has_open_steps(&self) -> bool {
        !self.open_steps.is_empty()
    }

    pub fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.channel.as_ref().ok().map(Channel::as_fd)
    }

    /// Call it when the socket is readable.
    pub fn read_ready(&mut self) {
        if let Ok(Err(error)) = self.channel.as_mut().map(Channel::read_ready) {
            self.note(Err(error));
        }
    }

    /// Takes the results of all steps that have one. It never waits.
    pub fn take_all(&mut self, results: &mut Vec<(SessionId, Box<StepResult>)>) {
        while let Ok(channel) = &mut self.channel
            && let Some(received) = channel.take_received().transpose()
        {
            self.note(received);
        }
        while let Some(&tag) = self.first_to_take() {
            let session = self.open_steps.get(&tag).map(|step| step.session);
            results.extend(session.zip(self.take(tag)));
        }
    }

    /// Once the connection has broken, every open step has its result.
    fn first_to_take(&self) -> Option<&u64> {
        if self.is_broken() { self.open_steps.keys().next() } else { self.arrived.keys().next() }
    }
}

/// Tells the dispatcher that this process lives, also while its user does nothing.
fn start_heartbeat(sender: &Arc<Mutex<Channel>>, keepalive: Option<Duration>) -> Result<mpsc::Sender<()>> {
    let ((handle, dropped), sender) = (mpsc::channel(), Arc::downgrade(sender));
    let Some(keepalive) = keepalive else { return Ok(handle) };
    // The thread inherits this mask, so Ctrl-C stays with the main thread.
    let _masked = Deferred::new();
    let beat = move || {
        while dropped.recv_timeout(keepalive / 5) == Err(mpsc::RecvTimeoutError::Timeout)
            && let Some(sender) = sender.upgrade()
        {
            let _ = sender.lock().unwrap_or_else(PoisonError::into_inner).send(&ToDispatcher::Alive);
        }
    };
    std::thread::Builder::new().spawn(beat).context("cannot start a thread")?;
    Ok(handle)
}
