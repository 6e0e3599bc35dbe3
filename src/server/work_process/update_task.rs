//! What an update process does. It continues a request from the state that the database holds, so
//! a task may be interrupted anywhere and run again.

use std::rc::Rc;

use super::Kernel;
use super::kernel::Access;
use super::roll_area::Context;
use super::session::Session;
use crate::lock::{OwnerId, SessionId};
use crate::os::failpoint;
use crate::server::database::{Database, DatabaseError};
use crate::server::transaction::{Exit, Failure, Fate, Transaction};
use crate::system::protocol::ResultCode;
use crate::system::protocol::dialog::Outcome;
use crate::system::protocol::dispatch::{Cargo, ToDispatcher};
use crate::system::protocol::enqueue::{Cause, Operation};
use crate::system::protocol::event::Event;
use crate::system::protocol::record::Work;
use crate::system::protocol::stepping::Obstacle;
use crate::system::protocol::update::UpdateState::{self, *};
use crate::system::protocol::update::{Part, Setbacks, TaskEnd, UpdateNotice, UpdateRequest, UpdateTask};

/// Less than a dispatcher's queue holds by default.
const SWEEP_LIMIT: usize = 1000;
/// A request fails once its setbacks have been stored this often. An outage stores none, and so fails no request.
const MAX_SETBACKS: u32 = 10;
const NOTICE_CHARS: usize = 400;

/// Why an attempt was cut short. The request stays as it is.
struct CutShort(String);

impl From<DatabaseError> for CutShort {
    fn from(error: DatabaseError) -> Self {
        Self(error.to_string())
    }
}

/// `session` owns the locks that the modules take.
pub fn run(kernel: &Rc<Kernel>, session: SessionId, task: UpdateTask, setbacks: Option<Setbacks>) -> TaskEnd {
    let ended = match task.part() {
        None => sweep(kernel).map(|()| TaskEnd::Done),
        Some((id, part)) => run_alone(kernel, session, id, part, setbacks),
    };
    ended.unwrap_or_else(|CutShort(cause)| {
        tracing::warn!(?task, "was cut short: {cause}");
        kernel.meter.set_result(ResultCode::SystemFailure);
        TaskEnd::CutShort(cause)
    })
}

/// Runs a task one call at a time, for a front end that steps it.
pub(super) fn run_stepped(kernel: &Rc<Kernel>, session: SessionId, task: UpdateTask) -> Outcome {
    let Some((id, part)) = task.part() else { return Outcome::Ok };
    let obstacle = match step_through(kernel, session, id, part) {
        Ok(Some(outcome)) => return outcome,
        Ok(None) => Obstacle::Deactivated,
        Err(CutShort(cause)) => {
            tracing::warn!(?task, "cannot go on: {cause}");
            Obstacle::Unavailable
        }
    };
    kernel.stepper.decline(task, obstacle);
    Outcome::Ok
}

/// `None` if the update is deactivated.
fn step_through(kernel: &Rc<Kernel>, session: SessionId, id: OwnerId, part: Part) -> Result<Option<Outcome>, CutShort> {
    let database = kernel.database()?;
    if !database.update_active()? {
        return Ok(None);
    }
    advance(kernel, session, id, part, None)?;
    Ok(Some(match database.update(id)? {
        Some(UpdateRequest { state: Error | ErrorV2, message, .. }) => {
            Outcome::UpdateFailed(message.unwrap_or_default())
        }
        _ => Outcome::Ok,
    }))
}

fn sweep(kernel: &Kernel) -> Result<(), CutShort> {
    if !Database::exists_for(&kernel.system) {
        return Ok(());
    }
    let due = kernel.database()?.due_updates(SWEEP_LIMIT)?;
    for &(id, state) in &due {
        let task = if state == V2Due { UpdateTask::V2(id) } else { UpdateTask::V1(id) };
        kernel.dispatcher.tell(&ToDispatcher::Update(task, None));
    }
    if due.len() == SWEEP_LIMIT { Err(CutShort("more requests are due".into())) } else { Ok(()) }
}

/// Claims the request first, so that no two processes run it at once.
fn run_alone(
    kernel: &Rc<Kernel>,
    session: SessionId,
    id: OwnerId,
    part: Part,
    setbacks: Option<Setbacks>,
) -> Result<TaskEnd, CutShort> {
    let claim = kernel.database()?.claim_update(id, part)?;
    // A request that must fail runs no module, and so need not wait for a process that is stuck with it.
    if claim.is_none() && !setbacks.as_ref().is_some_and(|setbacks| setbacks.is_fatal) {
        return Ok(TaskEnd::Taken);
    }
    advance(kernel, session, id, part, setbacks)?;
    Ok(TaskEnd::Done)
}

/// Runs the part if it is due, and then does what the request's state still asks for.
fn advance(
    kernel: &Rc<Kernel>,
    session: SessionId,
    id: OwnerId,
    part: Part,
    setbacks: Option<Setbacks>,
) -> Result<(), CutShort> {
    let database = kernel.database()?;
    let Some((request, is_active)) = database.update_to_run(id)? else { return Ok(()) };
    let has_v2 = request.modules.iter().any(|module| module.v2);
    let is_due = match (request.state, part) {
        (Init, Part::V1) | (V2Due, Part::V2) => true,
        (Held, Part::V1) => kernel.stepper.is_stepping(),
        _ => false,
    };
    let state =
        if is_due { attempt(kernel, session, request, part, setbacks, is_active)? } else { Some(request.state) };
    match state {
        Some(Applied) => {
            release_locks(kernel, id, Cause::UpdateEnded)?;
            change_state(kernel, id, Applied, has_v2.then_some(V2Due))
        }
        Some(Failed) => {
            release_locks(kernel, id, Cause::UpdateFailed)?;
            change_state(kernel, id, Failed, Some(Error))
        }
        Some(Deleted) => {
            release_locks(kernel, id, Cause::UpdateDeleted)?;
            change_state(kernel, id, Deleted, None)
        }
        // An earlier attempt has stored this state, but may have lost the answer before it passed V2 on.
        Some(V2Due) if part == Part::V1 && !kernel.stepper.is_stepping() => {
            kernel.hand_over(UpdateTask::V2(id));
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Runs the part that is due, or fails it. Gives the request's new state if V1 has ended, since its locks must then go.
fn attempt(
    kernel: &Rc<Kernel>,
    session: SessionId,
    mut request: UpdateRequest,
    part: Part,
    setbacks: Option<Setbacks>,
    is_update_active: bool,
) -> Result<Option<UpdateState>, CutShort> {
    let database = kernel.database()?;
    if let Some(setbacks) = setbacks {
        if setbacks.is_fatal {
            return fail(kernel, &request, part, setbacks.attempts, setbacks.last_cause);
        }
        let stored = database.store_setbacks(request.id, &setbacks)?;
        kernel.dispatcher.tell(&ToDispatcher::SetbacksStored);
        if stored >= MAX_SETBACKS {
            let attempts = request.attempts.saturating_add(setbacks.attempts);
            let message = format!("it was given up after {attempts} attempts; the last: {}", setbacks.last_cause);
            return fail(kernel, &request, part, 0, message);
        }
    }
    if !is_update_active {
        return Ok(None);
    }
    kernel.dispatcher.tell(&ToDispatcher::Began(work_of(&request, part)));
    let mut context = Context::new(session, request.caller.clone());
    context.quota = request.modules.first().map(|module| module.quota).unwrap_or_default();
    context.transaction = Transaction::of_request(std::mem::take(&mut request.modules));
    let mut session = Session::new(kernel, context);
    let (fate, _) = session.decide(Exit::Update { id: request.id, part });
    kernel.pass_on(&mut session.undelivered);
    let failure = match fate {
        Fate::AsAsked | Fate::Committed(_) => return Ok((part == Part::V1).then_some(Applied)),
        Fate::InDoubt(cause) => return Err(CutShort(cause)),
        Fate::RolledBack { failure, .. } => failure,
    };
    // Another attempt would only use the quota up again.
    match kernel.clock.take_spent_quota().map_or(failure, Failure::ModuleFailed) {
        Failure::ModuleFailed(message) | Failure::Rejected(message) => fail(kernel, &request, part, 1, message),
        Failure::Superseded => Ok(None),
        Failure::LocksLost => Err(CutShort("the locks of its modules were lost with the lock table".into())),
        Failure::Dump(dump) => Err(CutShort(dump.to_string())),
        Failure::Outage(cause) | Failure::Interrupted(cause) | Failure::InDoubt(cause) => Err(CutShort(cause)),
    }
}

/// An update's program is the list of its modules.
fn work_of(request: &UpdateRequest, part: Part) -> Work {
    let modules = request.modules.iter().filter(|module| module.part() == part);
    let mut names: Vec<&str> = modules.map(|module| module.call.program.as_str()).collect();
    names.dedup();
    Work::new(&request.caller.holder, &if names.is_empty() { "(no module)".into() } else { names.join(", ") })
}

/// `attempts` are those that the database has not counted yet.
fn fail(
    kernel: &Kernel,
    request: &UpdateRequest,
    part: Part,
    attempts: u32,
    message: String,
) -> Result<Option<UpdateState>, CutShort> {
    if !kernel.database()?.fail_update(request, part, attempts, &message)? {
        return Ok(None);
    }
    kernel.meter.set_result(ResultCode::UpdateFailed);
    let (holder, user) = (request.caller.holder.clone(), request.caller.holder.user().into());
    // A stepped update reports its failure in its own answer.
    if !kernel.stepper.is_stepping() {
        let notice = UpdateNotice { id: request.id, part, holder, cause: format!("{message:.NOTICE_CHARS$}") };
        kernel.send_to(request.id.session.instance(), Cargo::UpdateFailed(Box::new(notice)));
    }
    kernel.log(Event::UpdateFailed { update: request.id.to_string(), user, message });
    Ok((part == Part::V1).then_some(Failed))
}

fn release_locks(kernel: &Kernel, id: OwnerId, cause: Cause) -> Result<(), CutShort> {
    failpoint::reach("update.applied");
    kernel.stepper.await_turn(Access::Free, || "release its locks".into()).map_err(CutShort)?;
    let released = kernel.request_once(&mut kernel.own_requester(), &Operation::ReleaseInherited { update: id, cause });
    released.ok_or_else(|| CutShort("the lock table did not answer".into()))?;
    failpoint::reach("update.released");
    Ok(())
}

/// Gives a request whose locks are released its next state, or removes it. Its session may be waiting for that.
fn change_state(kernel: &Kernel, id: OwnerId, state: UpdateState, next: Option<UpdateState>) -> Result<(), CutShort> {
    kernel.stepper.await_write_lock("note its end").map_err(CutShort)?;
    let is_changed = kernel.database()?.advance_update(id, state, next)?;
    if !is_changed {
        return Ok(());
    }
    kernel.send_to(id.session.instance(), Cargo::UpdateEnded(id.session));
    if next == Some(V2Due) {
        kernel.hand_over(UpdateTask::V2(id));
    }
    Ok(())
}
