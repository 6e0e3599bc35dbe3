//! Clean-ups that the dispatcher hands out until they succeed. Each may be done twice.

use super::Kernel;
use super::session::Context;
use crate::database::Database;
use crate::lock::{OwnerId, Scope, Verdict};
use crate::protocol::dispatch::{Errand, SessionRef};
use crate::protocol::enqueue::{Among, Cause, Operation, Requester, Ticket};
use crate::protocol::event::Event;
use crate::protocol::program::Caller;
use crate::protocol::update::{UpdateState, UpdateTask};

/// Says whether it is done.
pub fn run(kernel: &Kernel, errand: Errand) -> bool {
    match errand {
        Errand::Release { mut requester, operation } => kernel.deliver(&mut requester, &operation).is_some(),
        Errand::EndSession { session, cause, died } => end_session(kernel, &session, cause, died).is_some(),
        Errand::Recover { start, cause } => recover(kernel, start, cause).is_some(),
        Errand::SettleCommit(update) => settle_commit(kernel, update).is_some(),
        Errand::EndJob { .. } if !Database::exists_for(&kernel.system) => true,
        Errand::EndJob { session, figures, failure } => {
            let Ok(ended) =
                kernel.database().and_then(|database| database.end_job(session, figures, failure.as_deref()))
            else {
                return false;
            };
            if let Some(job) = ended
                && let Some(message) = job.message
            {
                kernel.log(Event::JobCancelled { job: job.id, program: job.definition.call.program, message });
            }
            true
        }
    }
}

fn end_session(kernel: &Kernel, session: &SessionRef, cause: Cause, died: Option<Ticket>) -> Option<()> {
    let rolled_in = kernel.roll_area.roll_in(session);
    // After a death in the middle of a step, the context does not tell all that it did.
    let trusted = rolled_in.is_some() && cause != Cause::WorkProcessDied;
    let mut context =
        rolled_in.unwrap_or_else(|| Context::new(session.id, Caller { holder: session.holder.clone(), folder: None }));
    context.requester.given_up.extend(died);
    if !trusted {
        kernel.deliver(&mut context.requester, &Operation::ReleaseSession { cause })?;
        void_unfinished_commits(kernel, &mut context.requester, Among::Session)?;
    } else if context.may_hold_locks() {
        kernel.deliver(&mut context.requester, &Operation::Release { scope: Scope::Both, cause })?;
    }
    kernel.roll_area.discard(session);
    Some(())
}

fn settle_commit(kernel: &Kernel, update: OwnerId) -> Option<()> {
    release_unless_needed(kernel, &mut kernel.own_requester(), update)?;
    match kernel.database().and_then(|database| database.update_state(update)).ok()? {
        Some(UpdateState::Released) => kernel.dispatch(UpdateTask::V2(update)),
        Some(_) => kernel.dispatch(UpdateTask::V1(update)),
        None => {}
    }
    Some(())
}

fn recover(kernel: &Kernel, start: u32, cause: Cause) -> Option<()> {
    let mut requester = Requester::system(kernel.instance.id, start);
    kernel.deliver(&mut requester, &Operation::Announce { cause })?;
    void_unfinished_commits(kernel, &mut requester, Among::EarlierStarts)?;
    // A standalone server has no database, so its clients look after what it has reloaded.
    let holder = kernel.system.landscape.enqueue_instance();
    if holder.id == kernel.instance.id || holder.is_clustered() {
        void_unfinished_commits(kernel, &mut requester, Among::Reloaded)?;
    }
    Some(())
}

/// Releases inherited locks that no request needs. Their committer may only be paused, so its ID is
/// voided first, and it can then store no request under it.
fn void_unfinished_commits(kernel: &Kernel, requester: &mut Requester, among: Among) -> Option<()> {
    let mut after = None;
    while let Verdict::Heirs(heirs) = kernel.deliver(requester, &Operation::Heirs { among, after })?
        && !heirs.is_empty()
    {
        after = heirs.last().copied();
        for update in heirs {
            release_unless_needed(kernel, requester, update)?;
        }
    }
    Some(())
}

fn release_unless_needed(kernel: &Kernel, requester: &mut Requester, update: OwnerId) -> Option<()> {
    if kernel.database().and_then(|database| database.void_unless_needed(update)).ok()? {
        kernel.deliver(requester, &Operation::ReleaseInherited { update, cause: Cause::CommitFailed })?;
        kernel.log(Event::CommitVoided { update: update.to_string() });
    }
    Some(())
}
