//! `update`, `set-update-local` and `commit`.
//!
//! A commit flags the locks, has them saved, and then stores the update request. That last write is
//! the commit point. Whoever finds flagged locks without a request voids the ID before releasing them.

use std::time::Duration;

use super::modules::{self, Failure};
use super::session::Session;
use super::stepping::Access;
use crate::database::{DatabaseError, Fate, Stored};
use crate::lock::{OwnerId, Scope, Slot};
use crate::os::{clock, failpoint};
use crate::protocol::WorkKind;
use crate::protocol::dialog::{Commitment, Detail, LockOptions, Outcome, StepResult};
use crate::protocol::dispatch::{Errand, HoldReason, ToDispatcher};
use crate::protocol::enqueue::{Cause, Operation};
use crate::protocol::event::Event;
use crate::protocol::stepping::Obstacle;
use crate::protocol::update::{Module, UpdateRequest, UpdateState, UpdateTask};

/// They must fit into the session's context.
const MAX_MODULES_BYTES: usize = 400 << 10;
/// The update process wakes a session that waits. This makes up for a message that was lost.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
const NO_UPDATE_PROCESS: &str = "the system has no update work process (rdisp/wp_no_vb)";

impl Session {
    /// Gives the number of modules that are registered, and warnings.
    pub fn register(&mut self, module: Module) -> Result<(u32, Vec<String>), String> {
        let warnings = modules::check(&self.kernel, &self.context.caller(), &module.call)?;
        let work = &mut self.context.work;
        let bytes = work.bytes + postcard::to_stdvec(&module).map_or(0, |bytes| bytes.len());
        if bytes > MAX_MODULES_BYTES {
            return Err(format!(
                "the registered modules exceed the limit of {} KB; commit first",
                MAX_MODULES_BYTES >> 10
            ));
        }
        work.modules.push(module);
        work.bytes = bytes;
        Ok((work.modules.len() as u32, warnings))
    }

    pub fn set_update_local(&mut self) -> Outcome {
        if !self.context.work.modules.is_empty() {
            return Outcome::Error(
                "a module is registered already; set-update-local must come before the first".into(),
            );
        }
        self.context.work.local = true;
        Outcome::Ok
    }

    pub fn commit(&mut self, wait: bool) -> StepResult {
        let committed = match &self.context.work {
            work if work.modules.is_empty() => self.commit_nothing(),
            work if work.local => self.commit_locally(),
            _ => self.commit_request(wait),
        };
        committed.unwrap_or_else(StepResult::from)
    }

    /// A transaction whose locks were lost with the table must not commit.
    fn confirm_locks(&mut self) -> Result<(), Outcome> {
        match self.context.requester.life {
            Some(_) => self.ask_for_commit(&Operation::Locks { enqueues: Vec::new(), dequeues: Vec::new() }),
            None => Ok(()),
        }
    }

    fn ask_for_commit(&mut self, operation: &Operation) -> Result<(), Outcome> {
        match self.request(operation, LockOptions::default()) {
            Outcome::Ok => Ok(()),
            Outcome::SystemFailure(cause) => Err(self.fail_commit(cause)),
            other => Err(other),
        }
    }

    /// Rolls back, and releases the update slots whether or not they were flagged.
    fn fail_commit(&mut self, cause: impl ToString) -> Outcome {
        self.discard_work();
        let (requester, operation) =
            (&mut self.context.requester, Operation::Release { scope: Scope::Update, cause: Cause::CommitFailed });
        if self.kernel.deliver(requester, &operation).is_none() {
            self.undelivered.push(Errand::Release { requester: requester.clone(), operation });
        }
        requester.owners.renew(Scope::Update);
        Outcome::SystemFailure(format!("the commit failed and was rolled back: {}", cause.to_string()))
    }

    fn fail_in_database(&mut self, error: DatabaseError) -> Outcome {
        let rolled_back = self.fail_commit(&error);
        if let DatabaseError::InDoubt(_) = error { error.into() } else { rolled_back }
    }

    fn commit_nothing(&mut self) -> Result<StepResult, Outcome> {
        self.confirm_locks()?;
        self.context.work.local = false;
        self.kernel.commit_database().map_err(|error| self.fail_in_database(error))?;
        Ok(committed(Commitment::NoModule))
    }

    fn commit_locally(&mut self) -> Result<StepResult, Outcome> {
        self.confirm_locks()?;
        let mut request = self.take_request(UpdateState::Released);
        match modules::run(&self.kernel, &request, false) {
            Ok(()) => {}
            Err(Failure::Unavailable(cause)) => return Err(self.fail_commit(cause)),
            Err(Failure::Error(message)) => {
                self.rollback(Cause::UpdateFailed);
                self.kernel.log(Event::UpdateFailed {
                    update: format!("{} (local)", request.id),
                    user: request.caller.holder.user().into(),
                    message: message.clone(),
                });
                return Err(Outcome::UpdateFailed(message));
            }
        }
        // The modules may have taken long, and the table may have been lost meanwhile.
        self.confirm_locks()?;
        request.modules.retain(|module| module.v2);
        if request.modules.is_empty() {
            self.kernel.commit_database().map_err(|error| self.fail_in_database(error))?;
        } else {
            self.store(&request)?;
            self.kernel.dispatch(UpdateTask::V2(request.id));
        }
        let warnings = self.rollback(Cause::LocalUpdate).message().into_iter().collect();
        Ok(StepResult { warnings, ..committed(Commitment::Local) })
    }

    fn commit_request(&mut self, wait: bool) -> Result<StepResult, Outcome> {
        let kernel = self.kernel.clone();
        let is_served = kernel.system.landscape.update_servers(&kernel.instance, WorkKind::Update).next().is_some();
        if wait && !is_served {
            return Err(Outcome::Error(format!("{NO_UPDATE_PROCESS}, so this would wait for ever")));
        }
        // Up to here a failure changes nothing, and the locks stay.
        let update_active = kernel.database()?.update_active()?;
        let request = self.take_request(if kernel.is_stepping() { UpdateState::Held } else { UpdateState::Init });
        if self.context.may_hold_locks() {
            self.ask_for_commit(&Operation::Inherit)?;
        }
        failpoint::reach("commit.inherited");
        self.store(&request)?;
        failpoint::reach("commit.stored");
        self.context.requester.owners.renew(Scope::Update);
        let mut result = committed(Commitment::Request(request.id));
        if wait {
            kernel.tell(&ToDispatcher::OnHold(Some(HoldReason::Update)));
        }
        kernel.dispatch(UpdateTask::V1(request.id));
        if wait {
            result.outcome = self.await_update(request.id);
            result.detail = Detail::Committed(Commitment::Awaited(request.id));
            kernel.tell(&ToDispatcher::OnHold(None));
        } else if !is_served {
            result.warnings.push(format!("{NO_UPDATE_PROCESS}, so the request waits and keeps its locks"));
        } else if !update_active {
            result
                .warnings
                .push("the update is deactivated, so the request keeps its locks until `updates activate`".into());
        }
        Ok(result)
    }

    fn take_request(&mut self, state: UpdateState) -> UpdateRequest {
        UpdateRequest {
            id: self.context.requester.owners.id(Slot::Update),
            caller: self.context.caller(),
            instance: self.kernel.instance.name.clone(),
            created_us: clock::wall_us(),
            modules: std::mem::take(&mut self.context.work).modules,
            state,
            message: None,
        }
    }

    fn store(&mut self, request: &UpdateRequest) -> Result<(), Outcome> {
        match self.kernel.database().and_then(|database| database.store_update(request)) {
            Ok(Stored::Yes) => Ok(()),
            Ok(Stored::Void) => {
                Err(self.fail_commit("its locks were released by a recovery before the request was stored"))
            }
            Err(error @ DatabaseError::InDoubt(_)) => {
                self.undelivered.push(Errand::SettleCommit(request.id));
                if request.state == UpdateState::Released {
                    return Err(self.fail_in_database(error));
                }
                // The request may be stored, and then it needs its locks.
                self.context.requester.owners.renew(Scope::Update);
                Err(error.into())
            }
            Err(error) => Err(self.fail_commit(error)),
        }
    }

    fn await_update(&self, id: OwnerId) -> Outcome {
        let given_up =
            |cause| Outcome::SystemFailure(format!("the update request {id} is stored, but was not awaited: {cause}"));
        let kernel = &self.kernel;
        if let Err(why) = kernel.await_turn(Access::Wait, || "end the wait for its update".into()) {
            return given_up(why);
        }
        let outcome = loop {
            if !kernel.is_stepping() {
                kernel.doze(LOOK_AGAIN);
            }
            match kernel.database().and_then(|database| database.fate(id)) {
                Ok(Fate::Applied) => break Outcome::Ok,
                Ok(Fate::Failed(message)) => break Outcome::UpdateFailed(message),
                Ok(Fate::Deleted) => break Outcome::UpdateFailed("an operator has deleted the update request".into()),
                Ok(Fate::Pending) if kernel.times_out() => return given_up("the wait has timed out".into()),
                Ok(Fate::Pending) => {}
                Err(error) => return given_up(error.to_string()),
            }
            if let Some(why) = kernel.await_retry(Obstacle::Update(id)).err().or_else(|| kernel.interruption()) {
                return given_up(why);
            }
        };
        kernel.keep_turn();
        outcome
    }
}

fn committed(commitment: Commitment) -> StepResult {
    StepResult { detail: Detail::Committed(commitment), ..Outcome::Ok.into() }
}
