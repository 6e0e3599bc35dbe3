//! Changes to a system that is up. Each is stored whole or not at all, and its processes take it up by
//! [`System::refresh`].

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::draft::host_named;
use super::parameters::{self, Needs, Parameter, TABLE_SIZE, Value};
use super::{Checked, Instance, Landscape, Override, ParameterValues, ProfileSet, System, check};
use crate::lock::InstanceId;
use crate::system::source::BadInput;
use crate::system::stored::Stored;

const SYSTEM_RESTART: &str = "`down` and `up`";

/// What an instance has taken from its profile, before a start.
pub struct Reread {
    pub instance: InstanceId,
    /// As `NAME = VALUE`.
    pub changed: Vec<String>,
    /// The edits that do not count yet.
    pub warnings: Vec<String>,
}

impl System {
    /// `change` gets the stored system and its values. If it fails, nothing is changed.
    fn change<T>(&mut self, change: impl FnOnce(&mut Self, &mut ParameterValues) -> Result<T>) -> Result<T> {
        let path = self.folder.run().join("changes");
        let lock = File::options().append(true).create(true).open(&path).and_then(|file| file.lock().map(|()| file));
        let _lock = lock.with_context(|| format!("cannot lock {}", path.display()))?;
        let mut system = Self::of(&self.folder)?.context("the lab is not up")?;
        let mut values = ParameterValues::stored(&system)?;
        let stored_form = |system: &Self, values: &ParameterValues| serde_json::to_string(&(&system.landscape, values));
        let before = stored_form(&system, &values)?;
        let result = change(&mut system, &mut values)?;
        // So an instance can be restarted on a full disk.
        if stored_form(&system, &values)? != before {
            system.revision += 1;
            system.save(&self.folder.system_file())?;
            self.fault_state.set_revision(system.revision);
            values.save(&self.folder.parameters_file())?;
        }
        self.refresh();
        Ok(result)
    }

    /// The profiles as they are now. `None` if their folder is gone.
    pub fn read_profiles(&self) -> Result<Option<(ProfileSet, Checked)>> {
        if self.profile_folder().is_some_and(|folder| !folder.is_dir()) {
            return Ok(None);
        }
        let set = ProfileSet::load(&self.profile_folder().unwrap_or_else(|| Path::new(&self.label).into()))?;
        let checked = check(&set, &self.overrides)?;
        Ok(Some((set, checked)))
    }

    /// For an instance that is not running, or that is new in the profiles.
    pub fn reread_profile(&mut self, name: &str) -> Result<Reread> {
        let known = self.landscape.find(name).cloned();
        let unchanged = |instance: &Instance, why: &str| Reread {
            instance: instance.id,
            changed: Vec::new(),
            warnings: vec![format!("{why}, so {} starts with the values that it had", instance.name)],
        };
        let Some((set, checked)) = self.read_profiles()? else {
            return Ok(unchanged(&known?, "the folder of the profiles is gone"));
        };
        let Ok(known) = known else {
            let new = checked.landscape.find(name)?;
            let instance = self.change(|system, values| system.add_instance(&checked, new, values))?;
            self.copy_profiles(&set)?;
            return Ok(Reread { instance, changed: Vec::new(), warnings: Vec::new() });
        };
        match checked.landscape.instances.iter().find(|edited| edited.name == known.name && edited.kind == known.kind) {
            Some(edited) => self.change(|system, values| {
                let own = values.instances.entry(known.name.clone()).or_default();
                let written = ParameterValues::from_profiles(system, &checked, edited);
                system.renew_instance(known.id, edited, own, written)
            }),
            None => Ok(unchanged(&known, "its profile is gone")),
        }
    }

    /// `values` are those in force, and `written` those of the profiles.
    fn renew_instance(
        &mut self,
        id: InstanceId,
        edited: &Instance,
        values: &mut BTreeMap<String, String>,
        written: BTreeMap<String, String>,
    ) -> Result<Reread> {
        let old = self.landscape.instances[usize::from(id.0)].clone();
        let takes_size = self.can_resize_table(&old) && self.landscape.room.fits(edited.settings.table_kb);
        let mut reread = Reread { instance: id, changed: Vec::new(), warnings: Vec::new() };
        let names: BTreeSet<String> = values.keys().chain(written.keys()).cloned().collect();
        for parameter in names.iter().filter_map(|name| parameters::find(name)) {
            let (name, value) = (parameter.name, written.get(parameter.name));
            if values.get(name) == value {
                continue;
            }
            let is_taken = if name == TABLE_SIZE.name { takes_size } else { parameter.needs != Needs::SystemRestart };
            if self.machines.is_some() || !is_taken {
                reread.warnings.push(format!(
                    "{name} has changed in the profiles, which takes effect only after {}",
                    self.restart_for(parameter)
                ));
                continue;
            }
            reread.changed.push(format!("{name} = {}", value.map_or("its default", String::as_str)));
            match value {
                Some(value) => values.insert(name.into(), value.clone()),
                None => values.remove(name),
            };
        }
        if self.machines.is_some() {
            return Ok(reread);
        }
        let has_grown = edited.work_kinds().count() > old.work_kinds().count();
        let mut settings = edited.settings.clone();
        settings.table_kb = if takes_size { settings.table_kb } else { old.settings.table_kb };
        settings.backup_file.clone_from(&old.settings.backup_file);
        settings.unix_socket = old.settings.unix_socket;
        self.landscape.instances[usize::from(id.0)] = Instance {
            first_client: if has_grown { take_clients(&mut self.landscape, edited)? } else { old.first_client },
            work_processes: edited.work_processes,
            wrong_server: edited.wrong_server.clone(),
            settings,
            ..old
        };
        Ok(reread)
    }

    /// A standalone server's table must keep the size of its replica.
    fn can_resize_table(&self, instance: &Instance) -> bool {
        !instance.is_clustered() && self.landscape.enqueue_instance().id == instance.id
    }

    /// What makes this parameter's edit count, in words.
    fn restart_for(&self, parameter: &Parameter) -> String {
        let holder = self.landscape.enqueue_instance();
        match parameter.needs {
            _ if self.machines.is_some() => format!("{SYSTEM_RESTART} on every machine"),
            _ if parameter.name == TABLE_SIZE.name
                && self.can_resize_table(holder)
                && self.profile_folder().is_some() =>
            {
                format!("a restart of {}, or {SYSTEM_RESTART}", holder.name)
            }
            Needs::InstanceRestart if self.profile_folder().is_some() => {
                "a restart of the instance, by `stop` and `start`".into()
            }
            _ => SYSTEM_RESTART.into(),
        }
    }

    fn add_instance(&mut self, checked: &Checked, new: &Instance, values: &mut ParameterValues) -> Result<InstanceId> {
        let (theirs, ours) = (&checked.landscape, &self.landscape);
        let clashes = |known: &Instance| {
            known.name == new.name
                || known.server_name.eq_ignore_ascii_case(&new.server_name)
                || (known.number == new.number && known.host.name.eq_ignore_ascii_case(&new.host.name))
        };
        let obstacle = match () {
            () if self.machines.is_some() => Some("the system runs on several machines"),
            () if new.is_clustered() => Some("it is no application instance"),
            () if theirs.sid != ours.sid => Some("the system's name has changed"),
            () if [theirs.enqueue_instance().id, theirs.message_instance().id].contains(&new.id) => {
                Some("it would hold the lock table or run the message server")
            }
            () if ours.instances.iter().any(clashes) => {
                Some("an instance of the running system has its name or its ports")
            }
            () if ours.instances.len() == ours.room.instances => {
                Some("the lock table has no room for another instance")
            }
            () => None,
        };
        if let Some(obstacle) = obstacle {
            bail!("{} cannot join the running system: {obstacle}. It starts with {SYSTEM_RESTART}", new.name);
        }
        values.instances.insert(new.name.clone(), ParameterValues::from_profiles(self, checked, new));
        let landscape = &mut self.landscape;
        let (id, first_client) = (InstanceId(landscape.instances.len() as u8), take_clients(landscape, new)?);
        let host = host_named(&mut landscape.hosts, &new.host.name);
        if let Some(zones) = &mut landscape.zones {
            zones.of_host.resize(landscape.hosts.len() + 1, 0);
        }
        landscape.instances.push(Instance { id, host, first_client, ..new.clone() });
        Ok(id)
    }

    /// The value lasts until each instance's next start.
    pub fn set_parameter(&mut self, set: &Override, instances: &[InstanceId]) -> Result<()> {
        let name = &set.name;
        let parameter = parameters::find(name).ok_or_else(|| {
            let hint = parameters::near_miss(name)
                .map_or("`profile parameters` lists them".into(), |near| format!("did you mean `{near}`?"));
            BadInput(format!("{name} is not a parameter of the lab; {hint}"))
        })?;
        let value = parameter.kind.parse(&set.value).map_err(|cause| BadInput(format!("{name}: {cause}")))?;
        let (Needs::Nothing, Value::Number(number), None) = (parameter.needs, value, &self.machines) else {
            let place = if self.profile_folder().is_some() { "in the profile" } else { "with `up --set`" };
            bail!(
                "{name} cannot change while the system runs. Set it {place}; it takes effect after {}",
                self.restart_for(parameter)
            );
        };
        self.change(|system, values| {
            for instance in system.landscape.instances.iter_mut().filter(|instance| instances.contains(&instance.id)) {
                let refused = |cause| BadInput(format!("{name} would have no effect on {}: {cause}", instance.name));
                instance.settings.change(parameter, number).map_err(refused)?;
                values.instances.entry(instance.name.clone()).or_default().insert(name.clone(), set.value.clone());
            }
            Ok(())
        })
    }
}

/// Gives the first of as many unused positions as the instance has work processes.
fn take_clients(landscape: &mut Landscape, instance: &Instance) -> Result<u16> {
    let (room, count) = (&mut landscape.room, instance.work_kinds().count());
    let (first, left) = (room.next_client, room.work_processes - room.next_client);
    ensure!(
        count <= left,
        "{} needs {count} work processes, but the running system has room for {left}. It starts with {SYSTEM_RESTART}",
        instance.name
    );
    room.next_client += count;
    Ok(first as u16)
}
