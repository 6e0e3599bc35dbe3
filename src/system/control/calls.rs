//! What can be asked of a start service. `by` names the operator, for the system log.

use std::time::Duration;

use crate::lock::{self, Entry, InstanceId, OwnerId, Share};
use crate::system::protocol::call::{Encoded, calls};
use crate::system::protocol::control::{
    self, Cursor, Intervention, JournalKind, JournalPage, Page, ProcessList, Verdict, Wait,
};
use crate::system::protocol::health::{self, PlannedTransition};
use crate::system::protocol::inquiries::Inquiry;
use crate::system::protocol::job::{self, JobDefinition, JobLine};
use crate::system::protocol::program::Selection;
use crate::system::protocol::replication;
use crate::system::protocol::update::{UpdateChoice, UpdateRequest};
use crate::system::protocol::work_process::{DatabaseWait, WorkProcessState};

calls! {
    /// It is answered with a `Result<Encoded, String>`.
    enum Request includes DatabaseRead;

    // The instance.
    /// Whether anything had to be started.
    Start -> bool;
    /// Whether anything had to be stopped.
    Stop -> bool;
    /// Stops the instance without clearing its locks, and ends the start service.
    Shutdown -> bool;
    /// A start or stop that is answered before it is done.
    Plan { transition: PlannedTransition } -> ();
    Health -> health::Health;
    Processes -> ProcessList;
    WorkProcesses -> Vec<WorkProcessState>;
    /// `None` if no dispatcher runs.
    AskDispatcher { inquiry: Inquiry } -> Option<Encoded>;
    /// Only for a central services instance.
    ServerStatus -> replication::ServerStatus;
    Journal { journal: JournalKind, cursor: Cursor } -> JournalPage;
    /// Answered at once, by the start service's own loop.
    Ping -> ();
    /// The round trip from this instance's host to that instance's start service.
    MeasureLink { to: InstanceId } -> Duration;
    Whereabouts -> control::Whereabouts;

    // The lock table. Only the instance that holds it answers these.
    Locks { cursor: u32 } -> Page<Entry, u32>;
    Statistics -> lock::Statistics;
    Verify -> Verdict;
    /// A page of the waits, after the first `skip`. All pages show the moment of the first, and an empty one ends them.
    Waits { skip: usize } -> Vec<Wait>;
    LargestOwners -> Vec<Share>;
    /// Whether it has changed anything.
    Intervene { intervention: Intervention } -> bool;
    /// Switches the lock history, unless `on` is `None`, and says whether it is on.
    History { on: Option<bool> } -> bool;
    /// The last start number of that instance that the lock table has met.
    KnownStart { of: InstanceId } -> u32;

    // The database, which every start service reaches.
    RowLockWaits -> Vec<DatabaseWait>;
    /// Whether that was a change.
    SwitchUpdate { active: bool, by: String } -> bool;
    RepeatUpdates { choice: UpdateChoice, by: String } -> usize;
    /// The instance that holds the lock table also releases their locks. Otherwise an update process does that.
    DeleteUpdates { choice: UpdateChoice, by: String } -> usize;
    /// Gives the jobs of that one's series that had not ended, without their parameters.
    CancelJob { id: u64, reason: String } -> Vec<job::Job>;
    /// Gives its ID.
    DefineJob { definition: JobDefinition, released: bool } -> u64;
    ReleaseJob { id: u64 } -> ();
}

calls! {
    /// The calls that only read the database. They are also answered for a lab that is not up.
    enum DatabaseRead;

    /// Without the modules' parameters.
    Updates { cursor: u64 } -> Page<UpdateRequest, u64>;
    Update { id: OwnerId } -> Option<UpdateRequest>;
    IsUpdateActive -> bool;
    /// A page of the jobs after this ID. An empty one ends them.
    Jobs { after: u64 } -> Vec<job::Job>;
    /// Without their parameters.
    ActiveJobs -> Vec<job::Job>;
    /// The jobs of that one's series that have not ended, without their parameters.
    OpenJobs { id: u64 } -> Vec<job::Job>;
    Job { id: u64 } -> job::Job;
    /// A page of a job's log, after its first `skip` lines. An empty one ends the log.
    JobLog { id: u64, skip: u64 } -> Vec<JobLine>;
    Select { sql: String } -> Selection;
}

impl Request {
    /// How long a caller waits for the reply.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(match self {
            Self::Start(_) | Self::Verify(_) => 150,
            Self::Stop(_) => 30,
            _ => 10,
        })
    }
}
