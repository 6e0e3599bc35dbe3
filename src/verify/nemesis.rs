//! Picks faults, inflicts them, and undoes them.

use std::time::Duration;

use anyhow::Result;

use super::history::{Fault, Stopwatch, Voice};
use crate::command::ResultCode;
use crate::lab::Running;
use crate::landscape::{Instance, Landscape};
use crate::os::dice::Dice;
use crate::protocol::Role;

/// A fault with what undoes it.
struct Blow {
    kind: String,
    line: String,
    cure: Vec<String>,
}

pub struct Nemesis {
    pub voice: Voice,
    pub watch: Stopwatch,
    pub dice: Dice,
}

/// `kind` and `target` are a host, an instance or a process.
fn signal(kills: bool, kind: &str, target: &str, revival: Option<String>) -> Blow {
    let verb = if kills { "kill" } else { "pause" };
    let cure = if kills { revival } else { Some(format!("fault resume {target}")) };
    Blow { kind: format!("{verb} {kind}"), line: format!("fault {verb} {target}"), cure: cure.into_iter().collect() }
}

/// `delay_ms` is `None` for a partition.
fn impairment(ends: &str, delay_ms: Option<u64>) -> Blow {
    let (kind, line) = match delay_ms {
        Some(time) => ("delay", format!("fault delay {ends} {time}ms")),
        None => ("partition", format!("fault partition {ends}")),
    };
    Blow { kind: kind.into(), line, cure: vec![format!("fault heal {ends}")] }
}

impl Nemesis {
    /// One fault, or two that are dangerous together. Gives those that took effect.
    pub fn strike(&mut self) -> Result<Vec<Fault>> {
        self.rest(400);
        let Some(landscape) = self.look(|running| running.system.landscape) else { return Ok(Vec::new()) };
        let mut struck = Vec::new();
        for blow in self.choose(&landscape) {
            if !struck.is_empty() {
                self.rest(100);
            }
            let from_us = self.watch.now_us();
            if self.voice.say(&blow.line).result == ResultCode::Ok {
                struck.push((blow, from_us));
            }
        }
        // Some outlast a client's timeout and its retry.
        let is_long = self.dice.below(6) == 0;
        self.rest(if is_long { 2500 } else { 300 });
        let undo = |(Blow { kind, line, cure }, from_us)| {
            cure.iter().for_each(|line| drop(self.voice.say(line)));
            Fault { line, kind, from_us, to_us: self.watch.now_us() }
        };
        let faults = struck.into_iter().map(undo).collect();
        // Nothing else restarts a dispatcher.
        for instance in landscape.instances.iter().filter(|instance| !instance.is_clustered()) {
            if self.look(|running| running.runs(instance)) == Some(false) {
                self.voice.say(&format!("start {}", instance.name));
            }
        }
        Ok(faults)
    }

    /// `None` if the faults have left no process alive. The healing deals with that.
    fn look<T>(&mut self, at: impl FnOnce(Running) -> T) -> Option<T> {
        self.voice.desk().lab.running().ok().map(at)
    }

    fn rest(&mut self, up_to_ms: u64) {
        std::thread::sleep(Duration::from_millis(self.dice.below(up_to_ms)));
    }

    fn choose(&mut self, landscape: &Landscape) -> Vec<Blow> {
        let (kills, instance) = (self.dice.below(2) == 0, self.dice.pick(&landscape.instances));
        let (host, server) = (&instance.host.name, landscape.enqueue_instance());
        let delay_ms = (self.dice.below(2) == 0).then(|| *self.dice.pick(&[2, 20, 100, 700]));
        let kill_server =
            || signal(true, server.main_role().name(), &format!("{} {}", server.name, server.main_role().name()), None);
        match self.dice.below(20) {
            0..10 => vec![self.against_process(landscape, instance, kills)],
            10 => vec![signal(kills, "instance", &instance.name, None)],
            11 => vec![signal(kills, "host", host, Some(format!("fault heal {host}")))],
            12 => vec![signal(kills, "database", "db", Some("fault heal db".into()))],
            13 => vec![impairment(host, delay_ms)],
            14..17 => {
                let others = landscape.hosts.iter().map(|other| other.name.as_str()).filter(|other| other != host);
                let mut others: Vec<&str> = others.chain(["db"]).collect();
                others.extend((server.host.name != *host).then_some(server.host.name.as_str()));
                vec![impairment(&format!("{host} {}", self.dice.pick(&others)), delay_ms)]
            }
            // What is under way when the table's owner dies is what a protocol gets wrong.
            17 | 18 if let Some(replicator) = landscape.replicator() => {
                vec![impairment(&format!("{} {}", server.host.name, replicator.host.name), delay_ms), kill_server()]
            }
            17 | 18 => {
                let messages = signal(true, Role::MessageServer.name(), Role::MessageServer.name(), None);
                vec![impairment(&server.host.name, Some(20)), messages]
            }
            _ => vec![kill_server()],
        }
    }

    fn against_process(&mut self, landscape: &Landscape, instance: &Instance, kills: bool) -> Blow {
        let name = &instance.name;
        let work = instance.work_kinds().zip(0..).map(|(kind, number)| (kind.role(), format!("{name} W{number}")));
        let own = landscape.top_roles(instance).into_iter().chain([Role::StartService]);
        let manager = instance.is_clustered().then(|| (Role::ClusterManager, Role::ClusterManager.name().into()));
        let all: Vec<_> =
            own.map(|role| (role, format!("{name} {}", role.name()))).chain(work).chain(manager).collect();
        let (role, target) = self.dice.pick(&all);
        let revival = match role {
            Role::StartService => Some(format!("start {name}")),
            Role::ClusterManager => Some("ha on".into()),
            _ => None,
        };
        signal(kills, role.name(), target, revival)
    }
}
