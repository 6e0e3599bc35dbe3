//! A lab that is up, and the operator's path to its start services.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::storage::{self, Control};
use super::{Lab, living};
use crate::landscape::{Instance, Service, System};
use crate::link::{self, Channel, LinkError};
use crate::os::presence::Presence;
use crate::protocol::Role;
use crate::protocol::operator::{Order, Response};
use crate::server::{Launch, Starting};

const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

pub struct Running<'a> {
    pub(super) lab: &'a Lab,
    pub system: System,
    pub(super) presence: Presence,
}

/// A connection to one instance's start service, made when it is first needed.
pub struct Operator<'a> {
    system: &'a System,
    pub instance: &'a Instance,
    channel: Option<Channel>,
}

impl Operator<'_> {
    fn connect(&self) -> Result<Channel, LinkError> {
        Channel::connect(self.system.address(self.instance, Service::Control), &self.system.secret, CONNECT_PATIENCE)
    }

    pub fn ask(&mut self, order: &Order) -> Result<Response> {
        let patience = Duration::from_secs(match order {
            Order::Start | Order::Verify => 150,
            Order::Stop => 30,
            _ => 10,
        });

        let answer = self.channel.take().map_or_else(|| self.connect(), Ok).and_then(|mut channel| {
            let response: Result<Response, String> = channel.call(order, patience)?;
            self.channel = Some(channel);
            Ok(response)
        });
        let name = &self.instance.name;
        match answer {
            Ok(response) => response.map_err(anyhow::Error::msg),
            Err(LinkError::Refused) => {
                bail!("the start service of {name} is not running; `enqlab start {name}` brings it back")
            }
            Err(error) => Err(anyhow!("the start service of {name} cannot be reached: {error}")),
        }
    }
}

impl Running<'_> {
    pub fn operator<'a>(&'a self, instance: &'a Instance) -> Operator<'a> {
        Operator { system: &self.system, instance, channel: None }
    }

    /// For the database, which every start service reaches. The lock table's comes first.
    pub fn any_operator(&self) -> Operator<'_> {
        let first = self.system.landscape.enqueue_instance();
        let others = self.system.landscape.instances.iter().filter(|instance| instance.id != first.id);
        let connected = |instance| {
            let operator = self.operator(instance);
            Some(Operator { channel: Some(operator.connect().ok()?), ..operator })
        };
        [first].into_iter().chain(others).find_map(connected).unwrap_or_else(|| self.operator(first))
    }

    /// Works on several instances at once, so that one that hangs costs its deadline only once.
    pub fn each<'a, T: Send>(
        &'a self,
        instances: impl IntoIterator<Item = &'a Instance>,
        work: impl Fn(&mut Operator) -> Result<T> + Sync,
    ) -> Vec<(&'a Instance, Result<T>)> {
        std::thread::scope(|scope| {
            let spawn = |instance| {
                let (mut operator, work) = (self.operator(instance), &work);
                (instance, std::thread::Builder::new().spawn_scoped(scope, move || work(&mut operator)))
            };
            let threads: Vec<_> = instances.into_iter().map(spawn).collect();
            let join = |thread: std::io::Result<std::thread::ScopedJoinHandle<Result<T>>>| {
                thread.context("cannot start a thread")?.join().map_err(|_| anyhow!("a thread failed"))?
            };
            threads.into_iter().map(|(instance, thread)| (instance, join(thread))).collect()
        })
    }

    /// What this machine knows, without asking anyone.
    pub fn has_dispatcher(&self, instance: &Instance) -> bool {
        let seat = System::seat(instance.id, Role::Dispatcher, 0);
        self.presence.occupants(seat..seat + 1).is_ok_and(|occupants| !occupants.is_empty())
    }

    pub(super) fn spawn_start_service(&self, instance: &Instance, claim: Stdio) -> Result<Starting> {
        let tether = self.lab.throw_away.then(std::process::id);
        Launch { tether, ..Launch::new(Role::StartService, &self.system, instance) }.spawn(claim)
    }

    /// Starts or stops an instance, and says whether there was anything to do. A start service that
    /// has died is replaced first.
    pub fn control(&self, instance: &Instance, order: &Order) -> Result<bool> {
        let seat = System::seat(instance.id, Role::StartService, 0);
        let control = Control::take(&self.lab.folder)?;
        let mut replaced = false;
        if !living(&self.presence)?.iter().any(|(_, occupant)| occupant.seat == seat) {
            storage::check_owner(&self.lab.folder, false)?;
            for dying in self
                .presence
                .occupants(seat..seat + 1)?
                .into_iter()
                .filter_map(|occupant| self.presence.handle(occupant))
            {
                dying.wait(Some(CONNECT_PATIENCE));
            }
            // The claim is taken if the lab's other processes still hold it, which serves as well.
            let claim = link::claim_lab_number(self.system.number).map_or_else(|_| Stdio::null(), Stdio::from);
            self.spawn_start_service(instance, claim)?.ready()?;
            replaced = true;
        }
        drop(control);
        Ok((self.operator(instance).ask(order)? == Response::Changed(true)) || replaced)
    }
}
