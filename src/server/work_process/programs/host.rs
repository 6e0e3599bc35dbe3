//! What the programs of one call share, and how a run ends.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::Path;
use std::rc::Rc;

use rhai::{Dynamic, EvalAltResult, NativeCallContext, Position};

use super::library::Source;
use super::output::Output;
use crate::lock::OwnerId;
use crate::os::memory::Budget;
use crate::server::transaction::Failure;
use crate::server::work_process::Kernel;
use crate::server::work_process::roll_area::Context;
use crate::server::work_process::session::Session;
use crate::system::dice::Dice;
use crate::system::lock_objects::Catalog;
use crate::system::protocol::dialog::Outcome;
use crate::system::protocol::dump::Backtrace;
use crate::system::protocol::program::{Caller, Dump, Purpose};

const MEMORY_BYTES: usize = 64 << 20;

pub type Ran<T> = Result<T, Box<EvalAltResult>>;

/// Why the programs of a call have ended before their last line.
pub enum Stop {
    /// An error that becomes a dump once its place is known. From `Interpreter::run`, it means that no program was found.
    Error(String),
    /// The transaction must be rolled back.
    Abort(Failure),
    /// A verb has ended the transaction or the session, with this outcome.
    Ended(Outcome),
}

impl From<Dump> for Stop {
    fn from(dump: Dump) -> Self {
        Self::Abort(Failure::Dump(Box::new(dump)))
    }
}

pub struct Host {
    pub kernel: Rc<Kernel>,
    pub caller: Caller,
    pub purpose: Purpose,
    pub is_in_job: bool,
    session: RefCell<Session>,
    pub output: Output,
    pub logged_off: Cell<bool>,
    /// The update request for which the program waited when it was stopped.
    pub unawaited: Cell<Option<OwnerId>>,
    /// An update module's random numbers. Other programs use their session's.
    pub module_dice: RefCell<Dice>,
    /// Of the last error that has left a program.
    pub backtrace: RefCell<Backtrace>,
    /// Of the Rhai program that is running.
    pub source: RefCell<Option<Rc<Source>>>,
    /// One of the programs has a `catch`.
    pub may_catch: Cell<bool>,
    catalog: OnceCell<Result<Catalog, String>>,
    budget: Budget,
    /// Once this is set, the programs end, and no `catch` keeps them going.
    stop: RefCell<Option<Stop>>,
}

impl Host {
    /// The programs have the session while `work` runs. With a `job`, what they print goes into its log.
    pub fn with<T>(
        session: &mut Session,
        purpose: Purpose,
        job: Option<u64>,
        work: impl FnOnce(&Rc<Self>) -> T,
    ) -> (T, Rc<Self>) {
        let (kernel, caller) = (session.kernel.clone(), session.context.caller());
        let stand_in = Session::new(&kernel, Context::new(session.context.requester.owners.session, caller.clone()));
        let host = Rc::new(Self {
            output: Output::new(&kernel, job),
            kernel,
            caller,
            purpose,
            is_in_job: session.figures.is_some() && purpose != Purpose::Module,
            session: std::mem::replace(session, stand_in).into(),
            logged_off: Cell::new(false),
            unawaited: Cell::new(None),
            module_dice: Dice::new(0).into(),
            backtrace: RefCell::default(),
            source: RefCell::default(),
            may_catch: Cell::new(false),
            catalog: OnceCell::new(),
            budget: Budget::new(MEMORY_BYTES),
            stop: RefCell::default(),
        });
        let returned = work(&host);
        std::mem::swap(session, &mut host.session.borrow_mut());
        (returned, host)
    }

    /// The lock objects are read at their first use.
    pub fn catalog(&self) -> Result<&Catalog, &String> {
        let load = || {
            let profiles = self.kernel.system.profile_folder();
            let folders = profiles.as_deref().into_iter().chain(self.caller.folder.as_deref().map(Path::new));
            Catalog::load(folders).map_err(|finding| finding.to_string())
        };
        self.catalog.get_or_init(load).as_ref()
    }

    /// Tells whoever steps the program which line makes the next call.
    pub fn called_at(&self, context: &NativeCallContext) -> &Self {
        let position = context.call_position();
        if self.kernel.stepper.is_stepping()
            && !position.is_none()
            && let Some(source) = &*self.source.borrow()
        {
            self.kernel.stepper.set_place(source.dump("", position).place);
        }
        self
    }

    /// Ends the programs for this reason. No `catch` keeps them going.
    pub fn halt(&self, stop: Stop) -> Box<EvalAltResult> {
        self.stop.borrow_mut().get_or_insert(stop);
        // Rhai notes the functions that an error leaves, unless it is one that cannot be caught.
        let error = if self.may_catch.get() { EvalAltResult::ErrorTerminated } else { EvalAltResult::ErrorRuntime };
        error(Dynamic::UNIT, Position::NONE).into()
    }

    /// For a program that is interrupted in `commit_wait`. Its commit stands.
    pub fn stop_waiting_for(&self, update: OwnerId, cause: String) -> Stop {
        self.unawaited.set(Some(update));
        let mut session = self.session.borrow_mut();
        // A submitted program's callers have open transactions, which must be rolled back.
        if session.context.depth() > 0 {
            return Stop::Abort(Failure::Interrupted(cause));
        }
        Stop::Ended(session.end_interrupted_wait(&cause))
    }

    /// Ends the programs with a dump.
    pub fn fail(&self, cause: impl Into<String>) -> Box<EvalAltResult> {
        self.halt(Stop::Error(self.kernel.clock.interruption().unwrap_or_else(|| cause.into())))
    }

    /// Fails unless the programs may go on, and take this much more memory.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Ran<()> {
        if self.budget.has_room(bytes) && !self.is_stopped() && self.kernel.clock.interruption().is_none() {
            return Ok(());
        }
        Err(self.fail(format!("the program needs more than its limit of {} MB of memory", MEMORY_BYTES >> 20)))
    }

    #[inline]
    pub fn must_stop(&self) -> bool {
        self.reserve(0).is_err()
    }

    /// Ends the programs unless they run as `least`, or with more rights.
    pub fn permit(&self, function: &str, least: Purpose) -> Ran<()> {
        let rule = match self.purpose {
            purpose if purpose >= least => return Ok(()),
            Purpose::Module => "an update module cannot call",
            Purpose::Routine | Purpose::Program => "a routine on commit or rollback cannot call",
        };
        Err(self.fail(format!("{rule} {function}: it runs while its transaction ends")))
    }

    pub fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> T) -> Ran<T> {
        self.reserve(0)?;
        let mut session = self.session.borrow_mut();
        let returned = work(&mut session);
        if session.is_discarded {
            return Err(self.halt(Stop::Ended(Outcome::Ok)));
        }
        Ok(returned)
    }

    /// Commits the direct writes, as a program does before it waits or starts a task.
    pub fn commit_writes(&self) -> Ran<()> {
        self.with_session(|session| session.commit_writes())?.map_err(|outcome| self.halt(Stop::Ended(outcome)))?;
        self.with_session(|session| session.mark_commits_done())?;
        self.output.write_job_log();
        Ok(())
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.borrow().is_some()
    }

    pub fn take_stop(&self) -> Option<Stop> {
        self.stop.take()
    }
}
