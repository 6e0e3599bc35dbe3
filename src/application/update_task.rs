//! What an update process does. It takes a request on from whatever state the database has it in, so
//! a task may be interrupted anywhere and run again.

use std::rc::Rc;

use super::Kernel;
use super::modules::{self, Failure};
use super::stepping::Access;
use crate::database::Database;
use crate::lock::OwnerId;
use crate::os::failpoint;
use crate::protocol::dialog::Outcome;
use crate::protocol::dispatch::{Cargo, Done, Envelope, ToDispatcher};
use crate::protocol::enqueue::{Cause, Operation, Trail};
use crate::protocol::event::Event;
use crate::protocol::stepping::Obstacle;
use crate::protocol::update::UpdateState::{self, *};
use crate::protocol::update::{UpdateRequest, UpdateTask};

/// Less than a dispatcher's queue holds by default.
const SWEEP_LIMIT: usize = 1000;

pub fn run(kernel: &Rc<Kernel>, task: UpdateTask, crashed: Option<String>) -> Done {
    let ended = match task {
        UpdateTask::Sweep => sweep(kernel),
        UpdateTask::V1(id) => advance(kernel, id, false, crashed),
        UpdateTask::V2(id) => advance(kernel, id, true, crashed),
    };
    kernel.roll_back_database();
    if let Err(Failure::Error(cause) | Failure::Unavailable(cause)) = &ended {
        tracing::warn!(?task, "will be tried again: {cause}");
    }
    Done::Update { try_again: ended.is_err() }
}

/// For a front end that gives the task its turns, and hears how it ends.
pub(super) fn run_stepped(kernel: &Rc<Kernel>, task: UpdateTask) -> Outcome {
    let Some(id) = task.request() else { return Outcome::Ok };
    let run = || {
        let database = kernel.database()?;
        if !database.update_active()? {
            return Ok(Err(Obstacle::Deactivated));
        }
        advance(kernel, id, task == UpdateTask::V2(id), None)?;
        let failed = database.update(id)?.filter(|request| matches!(request.state, Error | ErrorV2));
        Ok(Ok(failed.map_or(Outcome::Ok, |request| Outcome::UpdateFailed(request.message.unwrap_or_default()))))
    };
    let ended = run().unwrap_or_else(|(Failure::Error(cause) | Failure::Unavailable(cause))| {
        tracing::warn!(?task, "cannot go on: {cause}");
        Err(Obstacle::Unavailable)
    });
    kernel.roll_back_database();
    ended.inspect_err(|&obstacle| kernel.decline(task, obstacle)).unwrap_or(Outcome::Ok)
}

fn sweep(kernel: &Kernel) -> Result<(), Failure> {
    if !Database::exists_for(&kernel.system) {
        return Ok(());
    }
    let due = kernel.database()?.due_updates(SWEEP_LIMIT)?;
    for &(id, state) in &due {
        kernel.tell(&ToDispatcher::Update(if state == Released { UpdateTask::V2(id) } else { UpdateTask::V1(id) }));
    }
    if due.len() == SWEEP_LIMIT { Err(Failure::Unavailable("more requests are due".into())) } else { Ok(()) }
}

fn advance(kernel: &Rc<Kernel>, id: OwnerId, v2: bool, crashed: Option<String>) -> Result<(), Failure> {
    let database = kernel.database()?;
    let Some(request) = database.update(id)? else { return Ok(()) };
    let state = match request.state {
        Init if !v2 && database.update_active()? => apply(kernel, &request, crashed)?,
        Held if !v2 && kernel.is_stepping() => apply(kernel, &request, crashed)?,
        Released if v2 && database.update_active()? => return apply(kernel, &request, crashed).map(drop),
        state => Some(state),
    };
    let (state, cause, next) = match state {
        Some(Applied) => {
            (Applied, Cause::UpdateEnded, request.modules.iter().any(|module| module.v2).then_some(Released))
        }
        Some(Failed) => (Failed, Cause::UpdateFailed, Some(Error)),
        Some(Deleted) => (Deleted, Cause::UpdateDeleted, None),
        _ => return Ok(()),
    };
    failpoint::reach("update.applied");
    kernel.await_turn(Access::Free, || "release its locks".into()).map_err(Failure::Unavailable)?;
    let released = kernel.deliver(&mut kernel.own_requester(), &Operation::ReleaseInherited { update: id, cause });
    released.ok_or_else(|| Failure::Unavailable("the lock table did not answer".into()))?;
    failpoint::reach("update.released");
    kernel.await_write_lock("note its end").map_err(Failure::Unavailable)?;
    if database.advance_update(id, state, next, None)? {
        let (from, to, cargo) = (kernel.instance.id, id.session.instance(), Cargo::UpdateEnded(id.session));
        kernel.tell(&ToDispatcher::Relay(Envelope { from, to, trail: Trail::default(), cargo }));
        if next == Some(Released) {
            kernel.dispatch(UpdateTask::V2(id));
        }
    }
    Ok(())
}

/// Runs the modules that are due, and commits their writes together with the request's new state.
/// Gives that state, unless the request has ended or another process has moved it on.
fn apply(
    kernel: &Rc<Kernel>,
    request: &UpdateRequest,
    crashed: Option<String>,
) -> Result<Option<UpdateState>, Failure> {
    let (database, v2) = (kernel.database()?, request.state == Released);
    let ran = match crashed {
        // Running it again would bring one process down after another.
        Some(how) => Err(Failure::Error(format!("its work process {how}"))),
        None => modules::run(kernel, request, v2),
    };
    failpoint::reach("update.ran");
    let next = (!v2).then_some(Applied);
    // A deferred constraint fails only in the commit.
    let message = match ran.and_then(|()| Ok(database.advance_update(request.id, request.state, next, None)?)) {
        Ok(moved) => return Ok(next.filter(|_| moved)),
        Err(Failure::Error(message)) => message,
        Err(unavailable) => return Err(unavailable),
    };
    database.rollback();
    let next = Some(if v2 { ErrorV2 } else { Failed });
    let moved = database.advance_update(request.id, request.state, next, Some(&message))?;
    if moved {
        kernel.log(Event::UpdateFailed {
            update: request.id.to_string(),
            user: request.caller.holder.user().into(),
            message,
        });
    }
    Ok(next.filter(|_| moved))
}
