//! Asks the enqueue server and the message server whether they live. A single link that is cut is no reason to act.

use std::time::{Duration, Instant};

use crate::lock::InstanceId;
use crate::system::landscape::{HostId, HostState, Service, System};
use crate::system::link::{Channel, LinkError};
use crate::system::protocol::dispatch::ToMessageServer;
use crate::system::protocol::replication::{FromEnqueueServer, ToEnqueueServer};

/// The most hosts to ask from. Each gets its try within `enqlab/ha_timeout`.
const MAX_VANTAGES: usize = 5;

/// The manager must not be kept from the enqueue server for longer.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// For the enqueue server, from one host after another.
#[derive(Default)]
pub struct Probe {
    channel: Option<Channel>,
    vantage: usize,
    /// Since when the server has not answered, and for how many tries.
    silence: Option<(Instant, usize)>,
    /// The replicator that the server named last.
    pub replicator: Option<InstanceId>,
}

impl Probe {
    pub fn reset(&mut self) {
        self.channel = None;
        self.silence = None;
    }

    pub fn is_waiting(&self) -> bool {
        self.silence.is_some()
    }

    /// One try. Says whether the server counts as hung.
    pub fn finds_it_hung(&mut self, system: &System) -> bool {
        let began = Instant::now();
        let server = system.landscape.enqueue_instance();
        let is_usable = |&host: &HostId| host != server.host.id && system.fault_state.state(host) == HostState::Up;
        let hosts = system.landscape.hosts.iter().map(|host| host.id);
        let mut vantages: Vec<HostId> = hosts.filter(is_usable).take(MAX_VANTAGES).collect();
        if vantages.is_empty() {
            vantages.push(server.host.id);
        }
        let timeout = server.settings.ha_timeout / MAX_VANTAGES as u32;
        let source = system.host_address(vantages[self.vantage % vantages.len()]);
        let connect =
            || Channel::connect_from(Some(source), system.address(server, Service::Enqueue), &system.secret, timeout);
        if let Ok(mut channel) = self.channel.take().map_or_else(connect, Ok)
            && let Ok(FromEnqueueServer::Status(status)) = channel.call(&ToEnqueueServer::Status, timeout)
        {
            self.channel = Some(channel);
            self.silence = None;
            self.replicator = status.replicator;
            return false;
        }
        self.vantage += 1;
        let (since, tries) = self.silence.get_or_insert((began, 0));
        *tries += 1;
        *tries >= vantages.len() && since.elapsed() >= server.settings.ha_timeout
    }
}

/// For the message server, from outside the hosts.
#[derive(Default)]
pub struct MessageProbe {
    channel: Option<Channel>,
    /// Since when it has not answered. A ping is then under way on the channel, if there is one.
    silent_since: Option<Instant>,
}

impl MessageProbe {
    /// One try. Says whether the server counts as hung.
    pub fn finds_it_hung(&mut self, system: &System) -> bool {
        let (server, began) = (system.landscape.message_instance(), Instant::now());
        let answer = match &mut self.channel {
            Some(channel) if self.silent_since.is_some() => channel.receive::<()>(Some(POLL_INTERVAL)),
            Some(channel) => channel.call(&ToMessageServer::Ping, POLL_INTERVAL),
            None => Channel::connect(system.address(server, Service::Logon), &system.secret, POLL_INTERVAL)
                .map(|channel| self.channel = Some(channel)),
        };
        match answer {
            Ok(()) => self.silent_since = None,
            Err(LinkError::TimedOut) => {
                return self.silent_since.get_or_insert(began).elapsed() >= server.settings.ha_timeout;
            }
            // It has ended, and its start service restarts it.
            Err(_) => *self = Self::default(),
        }
        false
    }
}
