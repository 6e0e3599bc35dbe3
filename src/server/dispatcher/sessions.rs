//! The dispatcher's list of sessions. Their contexts lie in the roll area.

use std::collections::HashMap;

use crate::application::MAX_SESSIONS;
use crate::link::LinkId;
use crate::lock::{Holder, InstanceId, SessionId};
use crate::protocol::WorkKind;
use crate::protocol::dispatch::SessionRef;
use crate::protocol::enqueue::Cause;

pub struct Session {
    pub reference: SessionRef,
    /// The kind of work process that runs its steps.
    pub kind: WorkKind,
    pub front_end: LinkId,
    /// A step is queued or running.
    pub busy: bool,
    /// It ends as soon as its running step does.
    pub ending: Option<Cause>,
}

pub struct Sessions {
    instance: InstanceId,
    start: u32,
    last_number: u32,
    all: HashMap<SessionId, Session>,
    /// A slot stays taken until its session's locks are released.
    roll_slots: slab::Slab<()>,
}

impl Sessions {
    pub fn new(instance: InstanceId, start: u32) -> Self {
        Self { instance, start, last_number: 0, all: HashMap::new(), roll_slots: slab::Slab::new() }
    }

    pub fn open(&mut self, holder: Holder, kind: WorkKind, front_end: LinkId) -> Result<SessionId, String> {
        if self.roll_slots.len() >= MAX_SESSIONS {
            return Err(format!("the instance has reached its limit of {MAX_SESSIONS} sessions"));
        }
        self.last_number =
            self.last_number.checked_add(1).ok_or("the instance has used up its session numbers; restart it")?;
        let id = SessionId::new(self.instance, self.start, self.last_number);
        let reference = SessionRef { id, roll_slot: self.roll_slots.insert(()) as u32, holder };
        self.all.insert(id, Session { reference, kind, front_end, busy: false, ending: None });
        Ok(id)
    }

    pub fn get(&self, id: SessionId) -> Option<&Session> {
        self.all.get(&id)
    }

    pub fn get_mut(&mut self, id: SessionId) -> Option<&mut Session> {
        self.all.get_mut(&id)
    }

    pub fn remove(&mut self, id: SessionId) -> Option<Session> {
        self.all.remove(&id)
    }

    pub fn free_roll_slot(&mut self, session: &SessionRef) {
        self.roll_slots.try_remove(session.roll_slot as usize);
    }

    pub fn of_front_end(&self, link: LinkId) -> Vec<SessionId> {
        let mut ids: Vec<_> =
            self.all.values().filter(|session| session.front_end == link).map(|session| session.reference.id).collect();
        ids.sort_unstable();
        ids
    }

    pub fn count(&self) -> u32 {
        self.all.len() as u32
    }
}
