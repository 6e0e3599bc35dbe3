//! Cleanups that the dispatcher hands out until they succeed. Each may be done twice.
//!
//! One that needs the database is a cleanup of its own, so that locks are released while the database is away.

use super::Kernel;
use super::roll_area::Context;
use crate::lock::{OwnerId, Scope, SessionId, Slot, Verdict};
use crate::server::database::Database;
use crate::system::protocol::dispatch::{Cleanup, CleanupEnd, SessionRef};
use crate::system::protocol::enqueue::{Among, Cause, Operation, Requester, Ticket};
use crate::system::protocol::event::Event;
use crate::system::protocol::job::{JobFigures, JobLine};
use crate::system::protocol::program::Caller;
use crate::system::protocol::update::{UpdateState, UpdateTask};

pub fn run(kernel: &Kernel, cleanup: Cleanup) -> CleanupEnd {
    attempt(kernel, cleanup).unwrap_or(CleanupEnd::Failed)
}

/// Here and below, `None` means that the lock table or the database did not answer.
fn attempt(kernel: &Kernel, cleanup: Cleanup) -> Option<CleanupEnd> {
    match cleanup {
        Cleanup::Release { mut requester, operation } => drop(kernel.request_once(&mut requester, &operation)?),
        Cleanup::EndSession { session, cause, died } => return end_session(kernel, &session, cause, died),
        Cleanup::Recover { start, cause } => return recover(kernel, start, cause),
        Cleanup::EndCommittingSession { session, died } => {
            kernel.database().and_then(Database::await_commits).ok()?;
            let cause = Cause::WorkProcessDied;
            return Some(CleanupEnd::Next(Cleanup::EndSession { session, cause, died: Some(died) }));
        }
        Cleanup::SettleCommit(requester) => settle_commit(kernel, requester)?,
        Cleanup::VoidCommits { mut requester, among, raises_fence } => {
            among.into_iter().try_for_each(|among| void_unfinished_commits(kernel, &mut requester, among))?;
            if raises_fence && Database::exists_for(&kernel.system) {
                // If this fails, the first reader does it.
                let _ = raise_fence(kernel);
            }
        }
        Cleanup::EndJob { session, figures, failure, lines } => end_job(kernel, session, figures, failure, &lines)?,
    }
    Some(CleanupEnd::Done)
}

fn end_session(kernel: &Kernel, session: &SessionRef, cause: Cause, died: Option<Ticket>) -> Option<CleanupEnd> {
    let rolled_in = kernel.roll_area.roll_in(session);
    // In the middle of a step, the context does not tell all that it did.
    let is_trusted = rolled_in.as_ref().is_some_and(|context| !context.is_mid_step) && cause != Cause::WorkProcessDied;
    let mut context = rolled_in.unwrap_or_else(|| Context::new(session.id, Caller::new(session.holder.clone(), None)));
    context.requester.given_up.extend(died);
    if is_trusted {
        if context.may_hold_locks() {
            kernel.request_once(&mut context.requester, &Operation::Release { scope: Scope::Both, cause })?;
        }
        return Some(CleanupEnd::Done);
    }
    let mut requester = context.requester;
    kernel.request_once(&mut requester, &Operation::ReleaseSession { cause })?;
    if heirs(kernel, &mut requester, Among::Session, None)?.is_empty() {
        return Some(CleanupEnd::Done);
    }
    Some(CleanupEnd::Next(Cleanup::VoidCommits { requester, among: vec![Among::Session], raises_fence: false }))
}

fn recover(kernel: &Kernel, start: u32, cause: Cause) -> Option<CleanupEnd> {
    let mut requester = Requester::system(kernel.instance.id, start);
    kernel.request_once(&mut requester, &Operation::Announce { cause })?;
    let mut among = vec![Among::EarlierStarts];
    // A standalone server has no database, so its clients look after what it has reloaded.
    let holder = kernel.system.landscape.enqueue_instance();
    let tends_table = holder.id == kernel.instance.id || holder.is_clustered();
    if tends_table {
        among.push(Among::Reloaded);
    }
    let raises_fence = tends_table && cause != Cause::InstanceStopped;
    Some(CleanupEnd::Next(Cleanup::VoidCommits { requester, among, raises_fence }))
}

fn raise_fence(kernel: &Kernel) -> Option<()> {
    let (life, database) = (kernel.table_life().ok()?, kernel.database().ok()?);
    if !database.is_fenced(life).ok()? {
        database.raise_fence(life, &|| kernel.table_life()).ok()?;
    }
    Some(())
}

fn settle_commit(kernel: &Kernel, mut requester: Requester) -> Option<()> {
    let (update, database) = (requester.owners.id(Slot::Update), kernel.database().ok()?);
    // Unless it finds the request, this takes the commit lock exclusively, and so waits for the commit's end.
    let scope = if database.void_unless_needed(update).ok()? { Scope::Both } else { Scope::Dialog };
    kernel.request_once(&mut requester, &Operation::Release { scope, cause: Cause::CommitFailed })?;
    match database.update_state(update).ok()? {
        Some(UpdateState::V2Due) => kernel.hand_over(UpdateTask::V2(update)),
        Some(_) => kernel.hand_over(UpdateTask::V1(update)),
        None => {}
    }
    Some(())
}

/// A page of the update requests that hold locks.
fn heirs(kernel: &Kernel, requester: &mut Requester, among: Among, after: Option<OwnerId>) -> Option<Vec<OwnerId>> {
    let Verdict::Heirs(heirs) = kernel.request_once(requester, &Operation::Heirs { among, after })? else {
        return None;
    };
    Some(heirs)
}

/// Releases inherited locks that no request needs. Their committer may only be paused, so its ID is
/// voided first, and it can then store no request under it.
fn void_unfinished_commits(kernel: &Kernel, requester: &mut Requester, among: Among) -> Option<()> {
    let mut page = heirs(kernel, requester, among, None)?;
    while let Some(&last) = page.last() {
        for update in page {
            if kernel.database().and_then(|database| database.void_unless_needed(update)).ok()? {
                kernel.request_once(requester, &Operation::ReleaseInherited { update, cause: Cause::CommitFailed })?;
                kernel.log(Event::CommitVoided { update: update.to_string() });
            }
        }
        page = heirs(kernel, requester, among, Some(last))?;
    }
    Some(())
}

fn end_job(
    kernel: &Kernel,
    session: SessionId,
    figures: Option<JobFigures>,
    failure: Option<String>,
    lines: &[JobLine],
) -> Option<()> {
    if !Database::exists_for(&kernel.system) {
        return Some(());
    }
    let ended = kernel.database().and_then(|database| database.end_job(session, figures, failure.as_deref(), lines));
    if let Some(job) = ended.ok()?
        && let Some(message) = job.message
    {
        kernel.log(Event::JobCancelled { job: job.id, program: job.definition.call.program, message });
    }
    Some(())
}
