//! The users of a measurement: sessions that one front end drives.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;

use crate::client::front_end::{FrontEnd, Session, choose_instance};
use crate::client::progress::Progress;
use crate::lock::{InstanceId, SessionId};
use crate::system::landscape::{Instance, System};
use crate::system::protocol::WorkKind;
use crate::system::protocol::dialog::{Step, StepResult};
use crate::system::protocol::program::Caller;

/// Well below what a dispatcher's queue holds by default.
const LOGOFFS_AT_ONCE: usize = 200;

struct User {
    caller: Caller,
    /// Without one, the message server picks it.
    instance: Option<InstanceId>,
    session: Session,
    has_ended: bool,
}

/// When it is dropped, the dispatchers log off the users who are left.
#[derive(Default)]
pub struct Users {
    front_end: FrontEnd,
    users: Vec<User>,
    /// Each session's user, counted from 1.
    numbers: HashMap<SessionId, u32>,
}

impl Users {
    /// The users take these instances in turn. Without any, the message server spreads them.
    pub fn log_on(
        system: &System,
        callers: Vec<Caller>,
        instances: &[&Instance],
        progress: &mut dyn Progress,
    ) -> Result<Self> {
        let (mut all, count) = (Self::default(), callers.len());
        for (index, caller) in callers.into_iter().enumerate() {
            if index % 100 == 99 {
                progress.show("logging on", Some(index as f64 / count as f64));
            }
            let instance = index.checked_rem(instances.len()).map(|turn| instances[turn].id);
            let session = logon(&mut all.front_end, system, &caller, instance, progress)?;
            all.numbers.insert(session.id, index as u32 + 1);
            all.users.push(User { caller, instance, session, has_ended: false });
        }
        Ok(all)
    }

    pub fn count(&self) -> usize {
        self.users.len()
    }

    pub fn instances(&self) -> impl Iterator<Item = InstanceId> {
        self.users.iter().map(|user| user.session.id.instance())
    }

    /// The first users go to the back, so that short runs in a row give all users a turn.
    pub fn rotate(&mut self, turns: u64) {
        let by = (turns % self.users.len().max(1) as u64) as usize;
        self.users.rotate_left(by);
        self.numbers = self.users.iter().map(|user| user.session.id).zip(1..).collect();
    }

    pub(super) fn session_of(&self, number: u32) -> &Session {
        &self.users[number as usize - 1].session
    }

    /// A user who was thrown out logs on again.
    pub(super) fn ensure_session(&mut self, number: u32, system: &System, progress: &mut dyn Progress) -> Result<()> {
        let user = &mut self.users[number as usize - 1];
        if user.has_ended {
            self.numbers.remove(&user.session.id);
            user.session = logon(&mut self.front_end, system, &user.caller, user.instance, progress)?;
            user.has_ended = false;
            self.numbers.insert(user.session.id, number);
        }
        Ok(())
    }

    /// Each answer with its user's number. If there is none, it waits for up to this time.
    pub(super) fn answers(&mut self, timeout: Duration) -> Vec<(u32, Box<StepResult>)> {
        let answers = self.front_end.answers(timeout).into_iter();
        let answers: Vec<_> = answers.filter_map(|(id, result)| Some((*self.numbers.get(&id)?, result))).collect();
        for (number, result) in &answers {
            self.users[*number as usize - 1].has_ended = result.session_ended;
        }
        answers
    }

    /// Returns when their locks are gone.
    pub fn log_off(self, progress: &mut dyn Progress) -> Result<()> {
        let sessions: Vec<&Session> =
            self.users.iter().filter(|user| !user.has_ended).map(|user| &user.session).collect();
        for some in sessions.chunks(LOGOFFS_AT_ONCE) {
            let tags: Vec<u64> = some.iter().map(|session| session.send(Step::Logoff)).collect();
            for (session, tag) in some.iter().zip(tags) {
                session.wait(tag, progress)?;
            }
        }
        Ok(())
    }
}

fn logon(
    front_end: &mut FrontEnd,
    system: &System,
    caller: &Caller,
    instance: Option<InstanceId>,
    progress: &mut dyn Progress,
) -> Result<Session> {
    let named = instance.and_then(|id| system.landscape.instance(id));
    let instance = named.map_or_else(|| choose_instance(system, None), Ok)?;
    front_end.logon(system, instance, caller, WorkKind::Dialog, progress)
}
