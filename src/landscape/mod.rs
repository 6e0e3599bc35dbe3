//! From profiles to hosts, instances and addresses, and the folder in which a lab keeps its files.

mod folder;
pub mod parameters;
mod profile;
mod profile_set;
mod settings;
mod system;
#[cfg(test)]
mod tests;
mod topology;
mod values;

use serde::{Deserialize, Serialize};

pub use self::folder::LabFolder;
pub use self::profile_set::{BUNDLED, Origin, ProfileSet};
pub use self::settings::Settings;
pub use self::system::{Secret, SegmentKind, Service, System};
pub use self::topology::{Checked, Override, check};
use crate::lock::InstanceId;
use crate::protocol::WorkKind;
use crate::protocol::enqueue::Route;
use crate::source::BadInput;

pub const MAX_INSTANCES: usize = 100;
pub const MAX_WORK_PROCESSES_PER_INSTANCE: u32 = 600;
pub const MAX_WORK_PROCESSES: usize = 4000;

/// A machine of the simulated system.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PhysicalHost {
    pub name: String,
    /// The last byte of its address.
    pub number: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instance {
    pub id: InstanceId,
    /// `INSTANCE_NAME`
    pub name: String,
    /// `SAPSYSTEM`
    pub number: u8,
    /// `rdisp/myname`
    pub server_name: String,
    pub host: PhysicalHost,
    /// By [`WorkKind`].
    pub work_processes: [u16; 5],
    /// The position of its first work process among all those of the system.
    pub first_client: u16,
    pub settings: Settings,
}

impl Instance {
    /// The kind of each work process, by its number.
    pub fn work_kinds(&self) -> impl Iterator<Item = WorkKind> {
        WorkKind::ALL.into_iter().flat_map(|kind| std::iter::repeat_n(kind, self.count(kind).into()))
    }

    pub fn count(&self, kind: WorkKind) -> u16 {
        self.work_processes[kind as usize]
    }
}

/// A checked set of profiles.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Landscape {
    pub sid: String,
    pub instances: Vec<Instance>,
    enqueue_instance: InstanceId,
    message_instance: InstanceId,
    /// The message server's ports for front ends and for instances.
    message_ports: [u16; 2],
}

impl Landscape {
    pub fn instance(&self, id: InstanceId) -> Option<&Instance> {
        self.instances.get(usize::from(id.0))
    }

    pub fn name_of(&self, id: InstanceId) -> &str {
        self.instance(id).map_or("?", |instance| &instance.name)
    }

    /// The instance that holds the lock table.
    pub fn enqueue_instance(&self) -> &Instance {
        &self.instances[usize::from(self.enqueue_instance.0)]
    }

    /// The instance that runs the message server.
    pub fn message_instance(&self) -> &Instance {
        &self.instances[usize::from(self.message_instance.0)]
    }

    pub fn route(&self, instance: &Instance) -> Route {
        if instance.id == self.enqueue_instance { Route::Inline } else { Route::MessageServer }
    }

    /// The instances that may get this one's update requests, and have processes of this kind.
    pub fn update_servers<'a>(&'a self, from: &'a Instance, kind: WorkKind) -> impl Iterator<Item = &'a Instance> {
        let named = from.settings.update_server.as_ref();
        self.instances.iter().filter(move |instance| {
            instance.count(kind) > 0 && named.is_none_or(|name| name.eq_ignore_ascii_case(&instance.server_name))
        })
    }

    pub fn work_processes(&self) -> usize {
        self.instances.iter().flat_map(|instance| instance.work_processes).map(usize::from).sum()
    }

    /// Finds an instance by its name, its server name or its host.
    pub fn find(&self, wanted: &str) -> Result<&Instance, BadInput> {
        let having = |name: fn(&Instance) -> &String| -> Vec<&Instance> {
            self.instances.iter().filter(|instance| name(instance).eq_ignore_ascii_case(wanted)).collect()
        };
        let matches = [having(|i| &i.name), having(|i| &i.server_name), having(|i| &i.host.name)];
        let list = |instances: &mut dyn Iterator<Item = &Instance>| {
            instances
                .map(|instance| format!("{} on {}", instance.name, instance.host.name))
                .collect::<Vec<_>>()
                .join(", ")
        };
        match matches.iter().find(|found| !found.is_empty()).map(Vec::as_slice) {
            Some([instance]) => Ok(instance),
            Some(several) => {
                Err(BadInput(format!("`{wanted}` fits several instances: {}", list(&mut several.iter().copied()))))
            }
            None => Err(BadInput(format!(
                "there is no instance `{wanted}`; the instances are {}",
                list(&mut self.instances.iter())
            ))),
        }
    }
}
