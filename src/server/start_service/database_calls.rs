//! The calls that read the database, or do more with it than one of its methods does.

use std::time::Duration;

use anyhow::Result;

use super::supervisor::Supervisor;
use crate::lock::OwnerId;
use crate::server::database::Database;
use crate::system::control::calls::{CancelJob, DatabaseRead, DeleteUpdates, RepeatUpdates, SwitchUpdate};
use crate::system::protocol::call::Encoded;
use crate::system::protocol::control::Page;
use crate::system::protocol::event::Event;
use crate::system::protocol::job::{Job, JobState};
use crate::system::protocol::update::UpdateState;

/// Shorter than a caller's own deadline, so that they learn the cause.
const QUERY_TIMEOUT: Duration = Duration::from_secs(8);

pub fn switch_update(supervisor: &Supervisor, SwitchUpdate { active, by }: &SwitchUpdate) -> Result<bool> {
    let changed = supervisor.database()?.switch_update(*active)?;
    if changed {
        supervisor.log(Event::UpdateSwitched { active: *active, by: by.clone() });
    }
    Ok(changed)
}

pub fn repeat_updates(supervisor: &Supervisor, RepeatUpdates { choice, by }: &RepeatUpdates) -> Result<usize> {
    let repeated = supervisor.database()?.repeat_updates(choice)?;
    for (id, user) in &repeated {
        supervisor.log(Event::UpdateRepeated { update: id.to_string(), user: user.clone(), by: by.clone() });
    }
    Ok(repeated.len())
}

/// `release` frees an update request's locks, and says whether it could.
pub fn delete_updates(
    supervisor: &Supervisor,
    DeleteUpdates { choice, by }: &DeleteUpdates,
    mut release: impl FnMut(OwnerId) -> bool,
) -> Result<usize> {
    let database = supervisor.database()?;
    let deleted = database.delete_updates(choice)?;
    let mut reaches_table = true;
    for (id, user) in &deleted {
        supervisor.log(Event::UpdateDeleted { update: id.to_string(), user: user.clone(), by: by.clone() });
        // If the table is out of reach, an update process releases the locks and removes the request.
        reaches_table = reaches_table && release(*id);
        if reaches_table {
            database.advance_update(*id, UpdateState::Deleted, None)?;
        }
    }
    Ok(deleted.len())
}

pub fn cancel_job(supervisor: &Supervisor, CancelJob { id, reason }: &CancelJob) -> Result<Vec<Job>> {
    let jobs = supervisor.database()?.cancel_series(*id, reason)?;
    for job in jobs.iter().filter(|job| job.state != JobState::Active) {
        let program = job.definition.call.program.clone();
        supervisor.log(Event::JobCancelled { job: job.id, program, message: reason.clone() });
    }
    Ok(brief(jobs))
}

pub fn read(database: &Database, read: &DatabaseRead) -> Result<Encoded> {
    Ok(match read {
        DatabaseRead::Updates(call) => {
            let (items, next) = database.updates(call.cursor)?;
            Encoded::reply_to(call, Page { items, next })
        }
        DatabaseRead::Update(call) => Encoded::reply_to(call, database.update(call.id)?),
        DatabaseRead::IsUpdateActive(call) => Encoded::reply_to(call, database.update_active()?),
        DatabaseRead::Jobs(call) => Encoded::reply_to(call, database.jobs(call.after)?),
        DatabaseRead::ActiveJobs(call) => Encoded::reply_to(call, brief(database.active_jobs()?)),
        DatabaseRead::OpenJobs(call) => Encoded::reply_to(call, brief(database.open_jobs_of_series(call.id)?)),
        DatabaseRead::Job(call) => Encoded::reply_to(call, database.job(call.id)?),
        DatabaseRead::JobLog(call) => Encoded::reply_to(call, database.job_log(call.id, call.skip)?),
        DatabaseRead::Select(call) => Encoded::reply_to(call, database.select(&call.sql, &[], Some(QUERY_TIMEOUT))?),
    })
}

/// For a list that is not paged. The parameters of a few jobs could fill a frame.
fn brief(mut jobs: Vec<Job>) -> Vec<Job> {
    for job in &mut jobs {
        job.definition.call.parameters.clear();
    }
    jobs
}
