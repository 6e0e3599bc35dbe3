//! The message server's list of the instances, and the choice of an update server from it.

use std::collections::BTreeSet;

use crate::lock::InstanceId;
use crate::system::landscape::{Instance, Landscape};
use crate::system::protocol::WorkKind;
use crate::system::protocol::dispatch::Server;
use crate::system::protocol::update::UpdateTask;

pub struct Servers {
    pub landscape: Landscape,
    own: InstanceId,
    /// Empty while the message server cannot be reached.
    listed: Vec<Server>,
    /// How many V1 and V2 tasks have been given a server.
    turns: [usize; 2],
    /// Those that have got an update task since their last ping.
    unconfirmed: BTreeSet<InstanceId>,
    /// Those whose answer to a ping is due.
    pinged: BTreeSet<InstanceId>,
    /// Those that have not answered in time. They are passed over until they do.
    silent: BTreeSet<InstanceId>,
}

impl Servers {
    pub fn new(landscape: Landscape, own: InstanceId) -> Self {
        let [unconfirmed, pinged, silent] = Default::default();
        Self { landscape, own, listed: Vec::new(), turns: [0; 2], unconfirmed, pinged, silent }
    }

    pub fn is_reachable(&self, instance: InstanceId) -> bool {
        let is_listed = self.listed.iter().any(|server| server.instance == instance);
        instance == self.own || (is_listed && !self.silent.contains(&instance))
    }

    pub fn note_task_for(&mut self, instance: InstanceId) {
        self.unconfirmed.insert(instance);
    }

    /// Gives the servers that have just missed their ping, and those to ping now.
    pub fn next_round_of_pings(&mut self) -> (Vec<InstanceId>, Vec<InstanceId>) {
        let missed = self.pinged.difference(&self.silent).copied().collect();
        self.silent.extend(&self.pinged);
        self.pinged.append(&mut self.unconfirmed);
        (missed, self.pinged.iter().copied().collect())
    }

    pub fn hear_pong(&mut self, instance: InstanceId) {
        self.pinged.remove(&instance);
        self.silent.remove(&instance);
    }

    pub fn name_of(&self, instance: InstanceId) -> &str {
        self.landscape.name_of(instance)
    }

    /// Gives the other instances that have left, even if they are back already.
    pub fn replace(&mut self, listed: Vec<Server>) -> Vec<InstanceId> {
        let earlier = std::mem::replace(&mut self.listed, listed);
        let gone = earlier.into_iter().filter(|server| server.instance != self.own && !self.listed.contains(server));
        let gone: Vec<InstanceId> = gone.map(|server| server.instance).collect();
        for set in [&mut self.unconfirmed, &mut self.pinged, &mut self.silent] {
            set.retain(|instance| !gone.contains(instance));
        }
        gone
    }

    /// The servers take turns. In one cycle, each gets as many tasks as it has processes for them.
    pub fn choose_for(&mut self, task: UpdateTask) -> Option<InstanceId> {
        let is_reachable = |server: &&Instance| self.is_reachable(server.id);
        let Some(id) = task.request() else {
            let mut reachable = self.landscape.instances.iter().filter(is_reachable);
            return reachable.find(|server| server.count(WorkKind::Update) > 0).map(|server| server.id);
        };
        // A request from before an edit of the profiles may name an instance that is gone.
        let origin = self.landscape.instance(id.session.instance()).or(self.landscape.instance(self.own))?;
        let servers = |kind| self.landscape.update_servers(origin, kind).filter(is_reachable);
        let kind = if servers(task.kind()).next().is_some() { task.kind() } else { WorkKind::Update };
        let processes: usize = servers(kind).map(|server| usize::from(server.count(kind))).sum();
        let part = usize::from(task.kind() == WorkKind::Update2);
        let mut cycle = (0..u16::MAX).flat_map(|round| servers(kind).filter(move |server| server.count(kind) > round));
        let chosen = cycle.nth(self.turns[part].checked_rem(processes)?)?.id;
        drop(cycle);
        self.turns[part] = self.turns[part].wrapping_add(1);
        Some(chosen)
    }
}
