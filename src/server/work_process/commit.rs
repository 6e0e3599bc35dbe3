//! The verbs `update`, `commit` and `rollback`, and the wait for an update.

use std::time::{Duration, Instant};

use super::kernel::Access;
use super::session::Session;
use super::{modules, programs};
use crate::lock::OwnerId;
use crate::server::database::V1Result;
use crate::server::transaction::{Exit, Failure, Trigger};
use crate::system::protocol::WorkKind;
use crate::system::protocol::dialog::{Commitment, Detail, Outcome, StepResult};
use crate::system::protocol::dispatch::ToDispatcher;
use crate::system::protocol::enqueue::Cause;
use crate::system::protocol::event::Event;
use crate::system::protocol::stepping::Obstacle;
use crate::system::protocol::update::Module;

/// The update process wakes a session that waits. This makes up for a message that was lost.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
const NO_UPDATE_PROCESS: &str = "the system has no update work process (rdisp/wp_no_vb)";
const DEACTIVATED: &str = "the update is deactivated, so the request keeps its locks until `updates activate`";
const CALLERS_WRITES: &str = "a submitted program has rolled back, which has also undone its caller's direct writes";

impl Session {
    /// Gives the number of modules that are registered, and warnings.
    pub fn register(&mut self, module: Module) -> Result<(u32, Vec<String>), String> {
        let warnings = modules::check(&self.kernel, &self.context.caller(), &module.call)?;
        let module = Module { quota: self.context.quota, ..module };
        if self.kernel.settings().forces_local_update {
            // It fails only if the parameter was set after this transaction's first module.
            let _ = self.context.transaction.set_local();
        }
        self.context.transaction.register(module)?;
        Ok((self.context.transaction.module_count() as u32, warnings))
    }

    /// Runs the routines for a commit or a rollback, and then that verb, unless they have ended the transaction.
    #[cold]
    pub fn after_routines(&mut self, trigger: Trigger, verb: impl FnOnce(&mut Self) -> StepResult) -> StepResult {
        let routines = programs::run_routines(self, trigger);
        if routines.outcome != Outcome::Ok {
            if let (Trigger::Commit, Some(figures)) = (trigger, &mut self.figures) {
                figures.failed_commits += 1;
            }
            return routines;
        }
        let mut result = verb(self);
        result.warnings.splice(..0, routines.warnings);
        StepResult { output: routines.output, ..result }
    }

    pub fn roll_back(&mut self) -> StepResult {
        let undoes_callers_writes = self.context.transaction.has_callers_writes();
        let mut result = self.end(Exit::Rollback);
        result.warnings.extend(undoes_callers_writes.then(|| CALLERS_WRITES.into()));
        result
    }

    pub fn commit(&mut self, wait: bool) -> StepResult {
        let kernel = self.kernel.clone();
        let is_served = kernel.landscape().update_servers(&kernel.instance, WorkKind::Update).next().is_some();
        if wait && !is_served && self.context.transaction.needs_update_task() {
            return Outcome::Error(format!("{NO_UPDATE_PROCESS}, so this would wait for ever")).into();
        }
        let mut result = self.end(Exit::Commit { wait, held: kernel.stepper.is_stepping() });
        kernel.restart_time_limit();
        match result.detail {
            Detail::Committed(Commitment::Request(id)) if wait => {
                result.outcome = self.await_update(id);
                if let Outcome::SystemFailure(_) = result.outcome {
                    kernel.dispatcher.tell(&ToDispatcher::GaveUpOnUpdate);
                }
                result.detail = Detail::Committed(Commitment::Awaited(id));
                kernel.dispatcher.tell(&ToDispatcher::OnHold(None));
            }
            Detail::Committed(Commitment::Request(_)) if !is_served => {
                result.warnings.push(format!("{NO_UPDATE_PROCESS}, so the request waits and keeps its locks"));
            }
            Detail::Committed(Commitment::Request(_)) => {
                if let Ok(false) = kernel.database().and_then(|database| database.update_active()) {
                    result.warnings.push(DEACTIVATED.into());
                }
            }
            Detail::None if result.outcome == Outcome::Ok => result.detail = Detail::Committed(Commitment::NoModule),
            _ => {}
        }
        result
    }

    /// Only the wait for the update was cut short. The commit stands, so nothing is rolled back.
    pub fn end_interrupted_wait(&mut self, cause: &str) -> Outcome {
        let message = format!("{cause}; the transaction has ended");
        let user = self.context.requester.holder.user().into();
        self.kernel.log(Event::Dump { user, message: message.clone() });
        self.dump = Some(message.clone());
        self.end(Exit::Leave(Cause::Dump));
        Outcome::SystemFailure(message)
    }

    /// Commits a program's direct writes, at its end and before it waits or starts a task.
    pub fn commit_writes(&mut self) -> Result<(), Outcome> {
        if let Err(why) = self.kernel.stepper.await_database_commit() {
            return Err(self.abort(Failure::Dump(Box::new(why.into()))));
        }
        match self.end(Exit::CommitWrites).outcome {
            Outcome::Ok => Ok(()),
            failed => Err(failed),
        }
    }

    fn await_update(&self, id: OwnerId) -> Outcome {
        let given_up =
            |cause| Outcome::SystemFailure(format!("the update request {id} is stored, but was not awaited: {cause}"));
        let kernel = &self.kernel;
        if let Err(why) = kernel.stepper.await_turn(Access::Wait, || "end the wait for its update".into()) {
            return given_up(why);
        }
        let began = Instant::now();
        let _on_hold = (!kernel.stepper.is_stepping()).then(|| kernel.meter.poll(|| "wait for the update".into()));
        let outcome = loop {
            if !kernel.stepper.is_stepping() {
                kernel.dispatcher.await_message(LOOK_AGAIN);
            }
            match kernel.database().and_then(|database| database.v1_result(id)) {
                Ok(V1Result::Applied) => break Outcome::Ok,
                Ok(V1Result::Failed(message)) => break Outcome::UpdateFailed(message),
                Ok(V1Result::Deleted) => {
                    break Outcome::UpdateFailed("an operator has deleted the update request".into());
                }
                Ok(V1Result::Pending) if kernel.stepper.times_out() => {
                    return given_up("the wait has timed out".into());
                }
                Ok(V1Result::Pending) => self.extend_wait(began),
                Err(error) => return given_up(error.to_string()),
            }
            if let Some(why) =
                kernel.stepper.await_retry(Obstacle::Update(id)).err().or_else(|| kernel.clock.interruption())
            {
                return given_up(why);
            }
        };
        kernel.stepper.keep_turn();
        outcome
    }

    /// An update has its own time limit, so the step's does not run meanwhile. It does run once the update is overdue,
    /// and while the update is deactivated.
    fn extend_wait(&self, began: Instant) {
        let kernel = &self.kernel;
        let is_overdue = kernel.settings().max_update_time.is_some_and(|limit| began.elapsed() > limit);
        if !is_overdue
            && !kernel.stepper.is_stepping()
            && kernel.database().and_then(|database| database.update_active()).unwrap_or(false)
        {
            kernel.restart_time_limit();
        }
    }
}
