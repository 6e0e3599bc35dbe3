//! Ends a session's transaction: does the I/O that the state machine asks for, and tells the fate.

use super::modules;
use super::session::Session;
use crate::lock::{Scope, Slot};
use crate::os::failpoint;
use crate::server::database::Committer;
use crate::server::enqueue::Persistence;
use crate::server::transaction::{Action, Commit, Dropped, Ended, Ending, Exit, Failure, Fate, Holdings, Record};
use crate::system::protocol::dialog::{Detail, Outcome, StepResult};
use crate::system::protocol::dispatch::{Cleanup, CommitMark, CommitPhase};
use crate::system::protocol::enqueue::{Cause, Operation};
use crate::system::protocol::event::Event;
use crate::system::protocol::update::UpdateTask;

impl Session {
    /// Every exit of a dialog step or a job. A fate that was not asked for goes into the step's answer and the log.
    pub fn end(&mut self, exit: Exit) -> StepResult {
        let is_commit = !matches!(exit, Exit::Abort(_) | Exit::Rollback | Exit::Return);
        let is_logoff = exit == Exit::Leave(Cause::Logoff);
        let (mut fate, late_release) = self.decide(exit);
        if self.context.depth() > 0 {
            self.end_callers(&mut fate, is_logoff);
        }
        let late_release = late_release.map(|cause| format!("{cause}; the locks will be released as soon as it does"));
        let (outcome, sentence) = match fate {
            Fate::AsAsked => return late_release.map_or(Outcome::Ok, Outcome::SystemFailure).into(),
            Fate::Committed(commitment) => {
                self.fates.commits = self.fates.commits.saturating_add(1);
                let warnings = late_release.into_iter().collect();
                return StepResult { detail: Detail::Committed(commitment), warnings, ..Outcome::Ok.into() };
            }
            Fate::RolledBack { failure, dropped } => self.tell_rollback(failure, dropped, is_commit),
            Fate::InDoubt(cause) => {
                self.fates.in_doubt = true;
                self.kernel.log(Event::CommitInDoubt { user: self.user(), message: cause.clone() });
                (Outcome::SystemFailure(cause.clone()), format!("{cause}. Its locks stay until the database can tell"))
            }
        };
        if is_commit && let Some(figures) = &mut self.figures {
            figures.failed_commits += 1;
        }
        self.last_failure = Some(sentence);
        StepResult { warnings: late_release.into_iter().collect(), ..outcome.into() }
    }

    pub fn abort(&mut self, failure: Failure) -> Outcome {
        self.end(Exit::Abort(failure)).outcome
    }

    /// Gives the outcome, and a sentence with its cause and what was dropped.
    fn tell_rollback(&mut self, failure: Failure, dropped: Dropped, is_commit: bool) -> (Outcome, String) {
        let subject = if is_commit { "the commit failed" } else { "the program was aborted" };
        let is_dump = matches!(failure, Failure::Dump(_) | Failure::Rejected(_) | Failure::Interrupted(_));
        let outcome = match failure {
            Failure::Outage(cause) | Failure::InDoubt(cause) => Outcome::SystemFailure(format!("{subject}: {cause}")),
            Failure::Interrupted(cause) => Outcome::SystemFailure(format!("{cause}; the transaction has ended")),
            Failure::Superseded => Outcome::SystemFailure(format!(
                "{subject}: its locks were released by a recovery before the request was stored"
            )),
            Failure::LocksLost => Outcome::TransactionReset,
            Failure::Rejected(cause) => Outcome::Dump(Box::new(cause.into())),
            Failure::Dump(dump) => Outcome::Dump(dump),
            Failure::ModuleFailed(message) => Outcome::UpdateFailed(message),
        };
        let (user, cause) = (self.user(), outcome.message().unwrap_or_default());
        let sentence = match outcome {
            Outcome::UpdateFailed(_) => format!("the local update failed: {cause}. Dropped: {dropped}"),
            _ => format!("{cause}. Dropped: {dropped}"),
        };
        if is_dump {
            self.dump = Some(if let Outcome::Dump(dump) = &outcome { dump.message.clone() } else { cause.clone() });
        }
        self.kernel.log(match is_dump {
            true => Event::Dump { user, message: cause },
            false => Event::RolledBack { user, message: sentence.clone() },
        });
        self.fates.rolled_back = Some(dropped.to_string());
        (outcome, sentence)
    }

    /// Runs the state machine to its end. Also gives why the locks are not released yet, if they are not.
    pub(super) fn decide(&mut self, exit: Exit) -> (Fate, Option<String>) {
        self.kernel.clock.end_quota();
        let holdings = self.holdings();
        let exit = if let Exit::Abort(failure) = exit { Exit::Abort(self.with_interruption(failure)) } else { exit };
        let (meter, name) = (self.kernel.meter.clone(), name_of(&exit, &holdings));
        let _ending = name.map(|name| meter.group(|| name.into()));
        let mut ending = Ending::begin(std::mem::take(&mut self.context.transaction), exit, holdings);
        while let Some(action) = ending.action() {
            let runs_modules = matches!(action, Action::RunModules { .. });
            let result = self.do_action(action).map_err(|failure| self.with_interruption(failure));
            if runs_modules {
                ending.note_holdings(self.holdings());
            }
            ending.advance(result);
        }
        let Ended { fate, transaction, late_release } = ending.finish();
        self.context.transaction = transaction;
        (fate, late_release)
    }

    fn holdings(&self) -> Holdings {
        Holdings {
            update_owner: self.context.requester.owners.id(Slot::Update),
            life: self.context.life(),
            may_hold_locks: self.context.may_hold_locks(),
            is_writing: self.kernel.connection.is_writing(),
        }
    }

    /// A work process that is told to stop gives up its waits and its modules. That is then the true cause.
    fn with_interruption(&self, failure: Failure) -> Failure {
        match failure {
            failure if self.kernel.clock.interruption().is_none() => failure,
            Failure::Outage(cause) => Failure::Interrupted(cause),
            Failure::ModuleFailed(message) => Failure::Dump(Box::new(message.into())),
            failure => failure,
        }
    }

    fn do_action(&mut self, action: Action) -> Result<(), Failure> {
        match action {
            Action::RunModules { modules, part } => {
                self.fence_reads()?;
                self.is_updating = true;
                let ran = modules::run(self, modules, part);
                self.is_updating = false;
                ran?;
            }
            Action::ConfirmLocks => {
                self.ask(&Operation::CONFIRM, self.persistence)?;
                failpoint::reach("commit.confirmed");
            }
            Action::InheritLocks => {
                self.ask(&Operation::Inherit, self.persistence)?;
                failpoint::reach("commit.inherited");
            }
            Action::Commit(commit) => self.commit_database(&commit)?,
            Action::HandOver { task, is_awaited } => self.hand_over(task, is_awaited),
            Action::RollBack => self.kernel.connection.roll_back(),
            Action::Release { scope, may_hold_locks: false, .. } => self.context.renew(scope),
            Action::Release { scope, cause, .. } => self.release(scope, cause)?,
            Action::Settle => {
                self.undelivered.push(Cleanup::SettleCommit(self.context.requester.clone()));
                self.context.renew(Scope::Both);
            }
        }
        Ok(())
    }

    fn commit_database(&self, commit: &Commit) -> Result<(), Failure> {
        let (kernel, caller) = (&self.kernel, self.context.caller());
        let committer =
            Committer { caller: &caller, instance: &kernel.instance.name, ask_life: &|| kernel.table_life() };
        let database = kernel.database()?;
        let outlives_process = kernel.system.has_shared_database();
        self.mark_commit(if outlives_process { CommitPhase::InFlight } else { CommitPhase::Begun });
        let committed = database.commit(commit, &committer);
        if !matches!(committed, Err(Failure::InDoubt(_))) {
            self.mark_commit(CommitPhase::Begun);
        }
        if committed.is_ok() && matches!(commit.record(), Record::Request { .. }) {
            failpoint::reach("commit.stored");
        }
        committed
    }

    fn mark_commit(&self, last: CommitPhase) {
        self.kernel.meter.mark_commit(CommitMark { commits: self.fates.commits, last });
    }

    /// A program goes on after a verb. Should its process die now, the commits so far are not in doubt.
    pub fn mark_commits_done(&self) {
        if !self.fates.in_doubt {
            self.mark_commit(CommitPhase::None);
        }
    }

    fn hand_over(&mut self, task: UpdateTask, is_awaited: bool) {
        // The request now owns the locks of scope 2.
        if let UpdateTask::V1(_) = task {
            self.context.renew(Scope::Update);
        }
        if is_awaited { self.kernel.hand_over_awaited(task) } else { self.kernel.hand_over(task) }
    }

    /// The session goes on under new owners, so a release that is delivered late cannot touch its later locks.
    fn release(&mut self, scope: Scope, cause: Cause) -> Result<(), Failure> {
        let operation = Operation::Release { scope, cause };
        // A commit may just have waited in vain for the table, and must not wait as long again.
        let persistence = if cause == Cause::CommitFailed { Persistence::Once } else { self.persistence };
        let released = self.ask(&operation, persistence);
        if released.is_err() {
            self.undelivered.push(Cleanup::Release { requester: self.context.requester.clone(), operation });
        }
        self.context.renew(scope);
        released
    }

    /// Call it before reading the database, so that the session's locks protect what it reads.
    pub fn fence_reads(&self) -> Result<(), Failure> {
        let Some(life) = self.context.life() else { return Ok(()) };
        let database = self.kernel.database()?;
        if database.is_fenced(life)? {
            return Ok(());
        }
        self.kernel.stepper.await_write_lock("read under a new lock table").map_err(Failure::Outage)?;
        failpoint::reach("fence.raising");
        database.raise_fence(life, &|| self.kernel.table_life())
    }

    fn user(&self) -> String {
        self.context.requester.holder.user().into()
    }
}

/// What a trace calls an exit, unless that has nothing to do.
fn name_of(exit: &Exit, holdings: &Holdings) -> Option<&'static str> {
    Some(match exit {
        Exit::Commit { .. } => "COMMIT WORK",
        Exit::CommitWrites if holdings.is_writing => "commit the direct writes",
        Exit::CommitWrites => return None,
        Exit::Rollback | Exit::Abort(_) => "ROLLBACK WORK",
        Exit::Leave(_) => "end the transaction",
        Exit::Return if holdings.may_hold_locks => "end the submitted program",
        Exit::Return => return None,
        Exit::Update { .. } => "run the modules, and commit",
    })
}
