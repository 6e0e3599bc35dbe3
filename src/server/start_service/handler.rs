//! Answers the calls that come to a start service.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::supervisor::Supervisor;
use super::{database_calls as database, health, planned};
use crate::lock::{InstanceId, Statistics};
use crate::os::{clock, segment};
use crate::server::Identity;
use crate::server::database::Database;
use crate::server::enqueue::{self, Store};
use crate::system::control::calls::{self, Request};
use crate::system::journal::Journal;
use crate::system::landscape::{InstanceKind, SegmentKind, Service};
use crate::system::link::Channel;
use crate::system::protocol::Role;
use crate::system::protocol::call::{Call, Encoded};
use crate::system::protocol::control::{
    Intervention, JournalPage, Page, Process, ProcessList, Verdict, Wait, Whereabouts,
};
use crate::system::protocol::page::first_page;
use crate::system::protocol::replication::{FromEnqueueServer, ToEnqueueServer};

/// Shorter than a caller's own deadline, so that they learn the cause.
const TABLE_TIMEOUT: Duration = Duration::from_secs(3);
const LINK_TIMEOUT: Duration = Duration::from_millis(1500);

/// Serves one connection.
pub struct Handler<'a> {
    supervisor: &'a Arc<Supervisor>,
    /// Kept, so that all pages of a listing come from one table.
    table: Option<enqueue::Service>,
    /// The listing of waits that is being sent. It may name each waiter as a blocker of every other.
    waits: Vec<Wait>,
}

fn reply<C: Call>(call: &C, result: Result<C::Reply, impl Into<anyhow::Error>>) -> Result<Encoded> {
    result.map(|reply| Encoded::reply_to(call, reply)).map_err(Into::into)
}

impl<'a> Handler<'a> {
    pub fn new(supervisor: &'a Arc<Supervisor>) -> Self {
        Self { supervisor, table: None, waits: Vec::new() }
    }

    pub fn answer(&mut self, request: &Request) -> Result<Encoded> {
        let supervisor = self.supervisor;
        match request {
            Request::Start(call) => reply(call, supervisor.start()),
            Request::Stop(call) => reply(call, planned::stop_now(supervisor)),
            Request::Shutdown(call) => reply(call, supervisor.retire()),
            Request::Plan(call) => reply(call, planned::accept(supervisor, &call.transition)),
            Request::Health(call) => Ok(Encoded::reply_to(call, health::of(supervisor))),
            Request::Processes(call) => Ok(Encoded::reply_to(call, self.processes())),
            Request::WorkProcesses(call) => reply(call, supervisor.work_processes()),
            Request::AskDispatcher(call) => reply(call, supervisor.pass_to_dispatcher(call.inquiry.clone())),
            Request::ServerStatus(call) => reply(call, supervisor.server_status()),
            Request::Journal(call) => reply(call, self.journal(call)),
            Request::Ping(call) => Ok(Encoded::reply_to(call, ())),
            Request::MeasureLink(call) => reply(call, self.measure_link(call.to)),
            Request::Whereabouts(call) => {
                let host = supervisor.identity.instance.host.id.0;
                Ok(Encoded::reply_to(call, Whereabouts { host, wall_us: clock::wall_us() }))
            }

            Request::Locks(call) => {
                reply(call, self.table()?.page(call.cursor).map(|(items, next)| Page { items, next }))
            }
            Request::Statistics(call) => reply(call, self.statistics()),
            Request::Verify(call) => {
                reply(call, self.table()?.verify().map(|(entries, faults)| Verdict { entries, faults }))
            }
            Request::Waits(call) => reply(call, self.waits(call.skip)),
            Request::LargestOwners(call) => reply(call, self.table()?.largest_owners()),
            Request::Intervene(call) => reply(call, self.intervene(&call.intervention)),
            Request::History(call) => reply(call, self.table()?.switch_history(call.on)),
            Request::KnownStart(call) => reply(call, self.table()?.known_start(call.of)),

            Request::DatabaseRead(read) => database::read(&supervisor.database()?, read),
            Request::RowLockWaits(call) => reply(call, Database::row_lock_waits(&supervisor.identity.system)),
            Request::SwitchUpdate(call) => reply(call, database::switch_update(supervisor, call)),
            Request::RepeatUpdates(call) => reply(call, database::repeat_updates(supervisor, call)),
            Request::DeleteUpdates(call) => {
                let release = |update| self.intervene(&Intervention::ReleaseInherited(update)).is_ok();
                reply(call, database::delete_updates(supervisor, call, release))
            }
            Request::CancelJob(call) => reply(call, database::cancel_job(supervisor, call)),
            Request::DefineJob(call) => reply(call, supervisor.database()?.define_job(&call.definition, call.released)),
            Request::ReleaseJob(call) => reply(call, supervisor.database()?.release_job(call.id)),
        }
    }

    pub fn statistics(&mut self) -> Result<Statistics> {
        Ok(self.table()?.statistics()?)
    }

    fn waits(&mut self, skip: usize) -> Result<Vec<Wait>> {
        if skip == 0 {
            self.waits = self.table()?.waits()?;
        }
        Ok(first_page(self.waits.iter().skip(skip).cloned()))
    }

    fn journal(&self, call: &calls::Journal) -> Result<JournalPage> {
        let Identity { system, instance, .. } = &self.supervisor.identity;
        let (lines, next) = Journal::new(system.journal(instance, call.journal)).read(call.cursor)?;
        Ok(JournalPage { lines, next })
    }

    fn processes(&self) -> ProcessList {
        let Identity { system, instance, .. } = &self.supervisor.identity;
        let this = Process {
            instance: instance.id,
            role: Role::StartService,
            number: 0,
            pid: std::process::id(),
            paused: false,
        };
        let processes: Vec<Process> = [this].into_iter().chain(self.supervisor.processes()).collect();
        let table = [SegmentKind::Locks, SegmentKind::Waits, SegmentKind::Backup];
        let mut kinds = if system.landscape.enqueue_instance().id == instance.id { table.to_vec() } else { Vec::new() };
        kinds.extend((instance.kind == InstanceKind::Application).then_some(SegmentKind::Roll));
        if self.supervisor.is_busy() || !self.supervisor.runs(instance.main_role()) {
            kinds.clear();
        }
        let missing = kinds.into_iter().find_map(|kind| segment::require(&system.segment(instance, kind)).err());
        let disk = nix::sys::statvfs::statvfs(system.folder.path()).ok();
        ProcessList {
            processes,
            warnings: missing.iter().map(ToString::to_string).collect(),
            is_stopping: self.supervisor.transitions.state().orders.iter().any(|order| order.grace.is_some()),
            free_disk_bytes: disk
                .filter(|disk| disk.blocks() > 0)
                .map(|disk| disk.blocks_available().saturating_mul(disk.fragment_size())),
        }
    }

    /// A standalone server must make each change itself, or its replica would miss it.
    fn intervene(&mut self, intervention: &Intervention) -> Result<bool> {
        if self.supervisor.identity.system.landscape.standalone.is_some() {
            return Ok(self.supervisor.ask_server(&ToEnqueueServer::Intervene(intervention.clone()), TABLE_TIMEOUT)?
                == FromEnqueueServer::Intervened(true));
        }
        Ok(self.table()?.intervene(intervention)?)
    }

    /// The other end is idle, so this is the link's time alone.
    fn measure_link(&self, other: InstanceId) -> Result<Duration> {
        let (system, instance) = (self.supervisor.located_system(), &self.supervisor.identity.instance);
        let address =
            system.address(system.landscape.instance(other).context("there is no such instance")?, Service::Control);
        let mut channel =
            Channel::connect_from(Some(system.host_address(instance.host.id)), address, &system.secret, LINK_TIMEOUT)?;
        let mut ping = || {
            let sent = Instant::now();
            channel.call::<Result<Encoded, String>>(&Request::from(calls::Ping), LINK_TIMEOUT).map(|_| sent.elapsed())
        };
        Ok(ping()?.min(ping()?).min(ping()?))
    }

    fn table(&mut self) -> Result<&mut enqueue::Service> {
        let Identity { system, instance, .. } = &self.supervisor.identity;
        let service = match self.table.take() {
            Some(service) => service,
            None if system.landscape.enqueue_instance().id != instance.id => {
                bail!("{} does not hold the lock table", instance.name)
            }
            None if !self.supervisor.runs(instance.main_role()) => {
                bail!(
                    "there is no lock table while {} is not running; `enqlab status` says how to start it",
                    instance.name
                )
            }
            None => match Store::open(&system.refreshed()) {
                Ok(store) => enqueue::Service::new(Rc::new(system.refreshed()), store, TABLE_TIMEOUT),
                Err(_) if self.supervisor.is_busy() => {
                    bail!("there is no lock table while {} starts or stops", instance.name)
                }
                Err(error) => return Err(error),
            },
        };
        Ok(self.table.insert(service))
    }
}
