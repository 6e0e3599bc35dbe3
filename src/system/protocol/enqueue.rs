//! A request to the lock table and its answer, the same on every route.

use serde::{Deserialize, Serialize};

use super::Role;
use super::lock_list::LockFilter;
pub use crate::lock::{Among, Attempt, Ticket};
use crate::lock::{Holder, InstanceId, LockRequest, OwnerId, Owners, Scope, SessionId, Verdict};
use crate::system::source::brief;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Inline,
    MessageServer,
    Direct,
}

impl Route {
    pub fn name(self) -> &'static str {
        match self {
            Self::Inline => "inline",
            Self::MessageServer => "message_server",
            Self::Direct => "direct",
        }
    }
}

/// A transaction, as the table needs to know it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requester {
    pub owners: Owners,
    pub holder: Holder,
    /// The life of the table in which the transaction holds locks, if it holds any.
    pub life: Option<u64>,
    /// Tickets that were given up. They may still be on their way, and must not follow this request.
    pub given_up: Vec<Ticket>,
}

impl Requester {
    pub fn new(session: SessionId, holder: Holder) -> Self {
        Self { owners: Owners::first(session), holder, life: None, given_up: Vec::new() }
    }

    /// An instance, on its own behalf.
    pub fn system(instance: InstanceId, start: u32) -> Self {
        Self::new(SessionId::new(instance, start, 0), Holder::system())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Request,
    DequeueAll,
    Rollback,
    Leave,
    Logoff,
    FrontEndClosed,
    WorkProcessDied,
    InstanceRestarted,
    InstanceStopped,
    Promotion,
    TableLost,
    LocalUpdate,
    CommitFailed,
    UpdateEnded,
    UpdateFailed,
    UpdateDeleted,
    Dump,
    JobEnded,
    Operator,
    Keepalive,
    AutoLogout,
    Deleted,
    ProgramEnded,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    /// The enqueues, all or none, and then the dequeues.
    Locks { enqueues: Vec<LockRequest>, dequeues: Vec<LockRequest> },
    /// Empties the slots of the requester's current IDs.
    Release { scope: Scope, cause: Cause },
    /// Releases what any transaction of the requester's session holds.
    ReleaseSession { cause: Cause },
    /// Only announces the start number in the requester's IDs. Like every request, it clears the
    /// locks of that instance's earlier starts.
    Announce { cause: Cause },
    /// Passes the requester's update slots to its update request. They are on disk before the answer.
    Inherit,
    /// Releases what this update request has inherited.
    ReleaseInherited { update: OwnerId, cause: Cause },
    /// Lists a page of the update requests that hold locks.
    Heirs { among: Among, after: Option<OwnerId> },
    /// Only asks for the table's life.
    Life,
    /// Lists what passes the filter in one page of the table.
    Read { filter: Box<LockFilter>, cursor: u32 },
}

impl Operation {
    /// Changes nothing. Its answer tells whether the requester's locks are lost, and how many it holds.
    pub const CONFIRM: Self = Self::Locks { enqueues: Vec::new(), dequeues: Vec::new() };

    /// For a trace.
    pub fn brief(&self) -> String {
        let name = |verb, lock: &LockRequest| brief(&format!("{verb} {} {}", lock.mode, lock.key));
        match self {
            Self::Locks { enqueues, dequeues } => match (&enqueues[..], &dequeues[..]) {
                ([], []) => "confirm the locks".into(),
                ([only], []) => name("enqueue", only),
                ([], [only]) => name("dequeue", only),
                _ => format!("enqueue {} and dequeue {} locks", enqueues.len(), dequeues.len()),
            },
            Self::Release { scope: Scope::Both, .. } => "release the locks of all scopes".into(),
            Self::Release { scope, .. } => format!("release the locks of scope {}", *scope as u8),
            Self::ReleaseSession { .. } => "release the session's locks".into(),
            Self::Announce { .. } => "announce the instance's start".into(),
            Self::Inherit => "pass the locks to the update".into(),
            Self::ReleaseInherited { .. } => "release the inherited locks".into(),
            Self::Heirs { .. } => "list the updates that hold locks".into(),
            Self::Read { .. } => "read the lock table".into(),
            Self::Life => "ask whether the table is still the same".into(),
        }
    }
}

#[cfg(test)]
impl Operation {
    pub fn enqueue(request: LockRequest) -> Self {
        Self::Locks { enqueues: vec![request], dequeues: Vec::new() }
    }

    pub fn dequeue(request: LockRequest) -> Self {
        Self::Locks { enqueues: Vec::new(), dequeues: vec![request] }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableAnswer {
    pub verdict: Verdict,
    /// The table's life, if the requester's transaction now holds locks in it.
    pub life: Option<u64>,
    /// The number of entries that it holds.
    pub held: u32,
    /// How often it held the lock of a single dequeue, before that. A repeated request cannot tell.
    pub count_before_dequeue: Option<u32>,
    /// The table numbers the requests in the order in which it takes them.
    pub change: u64,
}

/// Why a try got no answer from the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Unreachable {
    #[error("the message server cannot be reached")]
    MessageServer,
    #[error("the instance that holds the lock table is not running")]
    Instance,
    #[error("the instance that holds the lock table has no enqueue work process")]
    NoEnqueueProcess,
    #[error("the enqueue work process died")]
    EnqueueProcessDied,
    #[error("the queue of the enqueue work processes is full")]
    QueueFull,
    #[error("no answer came within enque/con_timeout")]
    Silence,
    #[error("a later request overtook this one")]
    Overtaken,
    #[error("the enqueue server cannot be reached: {0}")]
    Server(String),
    #[error("{0}")]
    Table(String),
}

/// A process's mark on a traced request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub role: Role,
    pub instance: InstanceId,
    pub pid: u32,
    /// The monotonic clock of that process's machine.
    pub clock_ns: u64,
    /// How long the request then waited in that process's queue.
    pub queued_ns: u64,
}

impl Stamp {
    pub fn now(role: Role, instance: InstanceId) -> Self {
        Self { role, instance, pid: std::process::id(), clock_ns: crate::os::clock::monotonic_ns(), queued_ns: 0 }
    }
}

/// The stamps so far. Empty, unless the request is traced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trail(pub Vec<Stamp>);

impl Trail {
    pub fn begin(role: Role, instance: InstanceId) -> Self {
        let mut trail = Self(Vec::with_capacity(9));
        trail.push(role, instance);
        trail
    }

    #[inline]
    pub fn stamp(&mut self, role: Role, instance: InstanceId) {
        if !self.0.is_empty() {
            self.push(role, instance);
        }
    }

    #[inline]
    pub fn leave_queue(&mut self) {
        if let Some(last) = self.0.last_mut() {
            last.queued_ns = crate::os::clock::monotonic_ns().saturating_sub(last.clock_ns);
        }
    }

    fn push(&mut self, role: Role, instance: InstanceId) {
        self.0.push(Stamp::now(role, instance));
    }

    /// Puts the stamps of other machines on the first one's clock.
    pub fn align(&mut self) {
        align(&mut self.0);
    }
}

/// A request returns the way that it went. So each visit to another instance lies between two stamps of one clock,
/// and its own length is known. What remains is the way there and back, which is taken to be alike.
fn align(stamps: &mut [Stamp]) {
    let Some((&mut first, mut rest)) = stamps.split_first_mut() else { return };
    let mut left = first;
    while !rest.is_empty() {
        let away = rest.iter().take_while(|stamp| stamp.instance != first.instance).count();
        let (visit, home) = rest.split_at_mut(away);
        align(visit);
        let back_ns = home.first().map(|back| back.clock_ns.max(left.clock_ns));
        if let (Some(&arrived), Some(&ended)) = (visit.first(), visit.last()) {
            let stay_ns = ended.clock_ns.saturating_sub(arrived.clock_ns);
            let way_ns = back_ns.map_or(0, |back_ns| (back_ns - left.clock_ns).saturating_sub(stay_ns) / 2);
            for stamp in visit {
                let at_ns = (left.clock_ns + way_ns).saturating_add(stamp.clock_ns.saturating_sub(arrived.clock_ns));
                // Clocks also differ in their speed.
                stamp.clock_ns = at_ns.min(back_ns.unwrap_or(u64::MAX));
            }
        }
        let Some((back, later)) = home.split_first_mut() else { return };
        (left, rest) = (*back, later);
    }
}

#[test]
fn the_times_of_a_trail_do_not_depend_on_what_other_clocks_read() {
    let aligned = |stamps: &[(u8, u64)]| {
        let stamp = |&(instance, clock_ns)| Stamp { clock_ns, ..Stamp::now(Role::Dialog, InstanceId(instance)) };
        let mut trail = Trail(stamps.iter().map(stamp).collect());
        trail.align();
        trail.0.iter().map(|stamp| stamp.clock_ns).collect::<Vec<_>>()
    };
    for (second, third) in [(0, 0), (1 << 50, 7), (3, 1 << 60)] {
        let stamps = [(0, 100), (0, 110), (1, second), (2, third), (1, second + 40), (1, second + 50), (0, 200)];
        assert_eq!(aligned(&stamps), [100, 110, 130, 150, 170, 180, 200]);
    }
    assert_eq!(aligned(&[(0, 100), (1, 5), (1, 30), (0, 120)]), [100, 100, 120, 120]);
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub attempt: Attempt,
    pub requester: Requester,
    pub operation: Operation,
}

/// A request as dispatchers and the message server pass it on. They need little of it, so only the ENQ process decodes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackedRequest {
    pub ticket: Ticket,
    /// Such requests can share a sync of the backup file.
    pub is_inherit: bool,
    request: bytes::Bytes,
}

impl PackedRequest {
    /// Room for a request with one lock, so that the buffer need not grow.
    const USUAL_BYTES: usize = 256;

    pub fn new(attempt: &Attempt, requester: &Requester, operation: &Operation) -> Self {
        // postcard encodes a struct as the tuple of its fields.
        let request = postcard::to_io(&(attempt, requester, operation), Vec::with_capacity(Self::USUAL_BYTES));
        let is_inherit = matches!(operation, Operation::Inherit);
        Self { ticket: attempt.ticket, is_inherit, request: request.unwrap_or_default().into() }
    }

    /// `None` if it is garbled.
    pub fn unpack(&self) -> Option<Request> {
        postcard::from_bytes(&self.request).ok()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub ticket: Ticket,
    pub answer: Result<TableAnswer, Unreachable>,
}
