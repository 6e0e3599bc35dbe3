//! What SAP GUI is to a real system: it logs sessions on, and sends their steps to a dispatcher.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddrV4;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::connection::{CONNECT_TIMEOUT, Connection};
use super::progress::Progress;
use crate::lock::{InstanceId, SessionId};
use crate::os::process;
use crate::os::signals::{Interrupted, Interruptible};
use crate::system::landscape::{Instance, Service, System};
use crate::system::link::Channel;
use crate::system::protocol::WorkKind;
use crate::system::protocol::dialog::{Detail, Outcome, Step, StepResult};
use crate::system::protocol::dispatch::{ToDispatcher, ToMessageServer};
use crate::system::protocol::program::Caller;
use crate::system::protocol::record::StepRecord;
use crate::system::protocol::stepping::Turn;

/// A message server that has just been restarted or moved knows the instances again within this.
const RESTART_TIMEOUT: Duration = Duration::from_secs(2);
/// A socket's own timeout counts in the kernel's ticks, of which the longest is this. It may end a tick late.
const COARSE_WAIT: Duration = Duration::from_millis(10);

/// A session, as its front end knows it. When the last one of a connection is dropped, the dispatcher logs
/// off what is left.
pub struct Session {
    connection: Rc<RefCell<Connection>>,
    pub id: SessionId,
    pub logon_record: Option<Box<StepRecord>>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.borrow_mut().ends.remove(&self.id);
    }
}

impl Session {
    fn new(connection: Rc<RefCell<Connection>>, id: SessionId, logon_record: Option<Box<StepRecord>>) -> Self {
        connection.borrow_mut().ends.insert(id, None);
        Self { connection, id, logon_record }
    }

    /// Gives the tag to wait for.
    pub fn send(&self, step: Step) -> u64 {
        self.send_stepped(step, None)
    }

    /// With a `turn`, the step is stepped: it makes one lock or database call, and pauses before the next.
    pub fn send_stepped(&self, step: Step, turn: Option<Turn>) -> u64 {
        self.connection.borrow_mut().send_step(self.id, step, turn)
    }

    pub fn wait(&self, tag: u64, progress: &mut dyn Progress) -> Result<StepResult, Interrupted> {
        self.connection.borrow_mut().wait(tag, progress)
    }

    /// Cuts the connection for this session alone. Gives the tag to wait for.
    pub fn disconnect(&self) -> u64 {
        self.connection.borrow_mut().send(|tag| ToDispatcher::Disconnect { tag, session: self.id })
    }

    pub fn poll(&self, tag: u64, timeout: Duration) -> Option<StepResult> {
        self.connection.borrow_mut().poll(tag, timeout)
    }

    /// False once the dispatcher has gone, or has ended the session.
    pub fn is_connected(&self) -> bool {
        // No step has the tag 0, so only the connection's end can answer.
        self.poll(0, Duration::ZERO).is_none() && self.connection.borrow().ends.get(&self.id) == Some(&None)
    }

    pub fn set_timeout(&self, timeout: Duration) {
        self.connection.borrow_mut().timeout = Some(timeout);
    }

    pub fn step(&self, step: Step, progress: &mut dyn Progress) -> Result<StepResult, Interrupted> {
        self.wait(self.send(step), progress)
    }
}

#[derive(Default)]
pub struct FrontEnd {
    connections: HashMap<SocketAddrV4, Rc<RefCell<Connection>>>,
    /// Connections that have broken. Their sessions' steps may still lack an answer.
    retired: Vec<Rc<RefCell<Connection>>>,
    /// How long it waits for a step; without it, for as long as that takes.
    timeout: Option<Duration>,
}

impl FrontEnd {
    pub fn with_timeout(timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..Self::default() }
    }

    /// The answers that any of its sessions has got. If there is none, it waits for up to this time.
    pub fn answers(&mut self, timeout: Duration) -> Vec<(SessionId, Box<StepResult>)> {
        let mut answers = Vec::new();
        for connection in self.retired.drain(..) {
            connection.borrow_mut().take_all(&mut answers);
        }
        let all = self.connections.values().map(|connection| connection.borrow_mut());
        let mut awaited: Vec<_> = all.filter(|connection| connection.has_open_steps()).collect();
        awaited.iter_mut().for_each(|connection| connection.take_all(&mut answers));
        if !answers.is_empty() {
            return answers;
        }
        if let [only] = &mut awaited[..]
            && timeout >= 2 * COARSE_WAIT
        {
            // This saves a system call, which is a few percent of the shortest step.
            only.receive(COARSE_WAIT);
        } else {
            // A broken connection has given up its open steps above, so each one here has a socket.
            let sockets: Vec<_> = awaited.iter().filter_map(|connection| connection.socket()).collect();
            let readable = process::which_readable(&sockets, timeout);
            awaited.iter_mut().zip(readable).filter(|(_, is)| *is).for_each(|(connection, _)| connection.read_ready());
        }
        awaited.iter_mut().for_each(|connection| connection.take_all(&mut answers));
        answers
    }

    pub fn logon(
        &mut self,
        system: &System,
        instance: &Instance,
        caller: &Caller,
        kind: WorkKind,
        progress: &mut dyn Progress,
    ) -> Result<Session> {
        let address = system.address(instance, Service::Dispatcher);
        let mut known = self.connections.get(&address).cloned();
        loop {
            let is_new = known.is_none();
            let connection = match known.take() {
                Some(connection) => connection,
                None => Rc::new(RefCell::new(Connection::open(system, instance, self.timeout)?)),
            };
            let tag = connection.borrow_mut().send(|tag| ToDispatcher::Logon { tag, caller: caller.clone(), kind });
            let result = connection.borrow_mut().wait(tag, progress)?;
            // An old connection may lead to a dispatcher that has been restarted since.
            if !is_new && connection.borrow().is_broken() {
                self.connections.remove(&address);
                self.retired.retain(|old| old.borrow().has_open_steps());
                self.retired.push(connection);
                continue;
            }
            self.connections.insert(address, connection.clone());
            return match (result.outcome, result.detail) {
                (_, Detail::LoggedOn(id)) => Ok(Session::new(connection, id, result.record)),
                (Outcome::Error(cause) | Outcome::SystemFailure(cause), _) => {
                    bail!("{} refuses the logon: {cause}", instance.name)
                }
                _ => bail!("{} refuses the logon", instance.name),
            };
        }
    }
}

/// The instance that the user named, or else the one that the message server picks.
pub fn choose_instance<'a>(system: &'a System, named: Option<&str>) -> Result<&'a Instance> {
    let landscape = &system.landscape;
    if let Some(name) = named {
        return Ok(landscape.find_application(name)?);
    }
    let pick = || {
        Channel::connect(system.address(landscape.message_instance(), Service::Logon), &system.secret, CONNECT_TIMEOUT)
            .and_then(|mut message_server| {
                message_server.call::<Option<InstanceId>>(&ToMessageServer::PickInstance, CONNECT_TIMEOUT)
            })
    };
    let (began, mut picked) = (Instant::now(), pick());
    while !matches!(picked, Ok(Some(_))) && began.elapsed() < RESTART_TIMEOUT {
        Interruptible::sleep(RESTART_TIMEOUT / 50)?;
        picked = pick();
    }
    let picked = picked.context("the message server, which picks an instance when none is named, cannot be reached")?;
    picked.and_then(|id| landscape.instance(id)).context("no instance is running; `enqlab start INSTANCE` starts one")
}
