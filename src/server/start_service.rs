//! An instance's start service: it supervises the instance and answers operators. It needs neither
//! the message server nor a free work process for that.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::supervisor::Supervisor;
use super::{Identity, database_orders, launch};
use crate::enqueue::{self, Store};
use crate::journal::Journal;
use crate::landscape::{InstanceKind, SegmentKind, Service, System};
use crate::link::{Channel, Hub, HubEvent};
use crate::lock::OwnerId;
use crate::os::process::Handle;
use crate::os::segment;
use crate::os::signals::{Signal, Signals};
use crate::protocol::Role;
use crate::protocol::dispatch::{FromDispatcher, ToDispatcher};
use crate::protocol::operator::{Inquiry, Order, Process, Response};
use crate::protocol::replication::{FromEnqueueServer, ToEnqueueServer};

/// Shorter than an operator's own deadline, so that they learn the cause.
const DISPATCHER_PATIENCE: Duration = Duration::from_secs(1);
const TABLE_PATIENCE: Duration = Duration::from_secs(3);
const OPERATOR_IDLE: Duration = Duration::from_secs(60);
const FOLDER_CHECK: Duration = Duration::from_secs(2);

pub fn run(identity: Identity) -> Result<()> {
    let signals = Signals::new()?;
    let mut hub = Hub::new(&identity.system.secret)?;
    let address = identity.system.address(&identity.instance, Service::Control);
    hub.listen(address)?;
    hub.watch(&signals)?;
    let tether = identity.system.tether.map(Handle::open).transpose()?;
    tether.iter().try_for_each(|tether| hub.watch(tether))?;
    let supervisor = Supervisor::new(identity)?;
    tracing::info!(pid = std::process::id(), "start service listens on {address}");
    launch::report(Ok(()));
    let mut events = Vec::new();
    loop {
        hub.wait::<Order>(Some(Instant::now() + FOLDER_CHECK), &mut events)?;
        for event in events.drain(..) {
            // An operator waits for each answer, so no second order can be among the events.
            if let HubEvent::Message(link, order) = event
                && let Some(channel) = hub.detach(link, OPERATOR_IDLE)
            {
                let supervisor = supervisor.clone();
                if let Err(error) = std::thread::Builder::new().spawn(move || converse(&supervisor, channel, order)) {
                    tracing::error!("cannot serve an operator: {error}");
                }
            }
        }
        if let Some(signal) = signals.next() {
            tracing::info!("ends on {signal}; the instance goes on");
            return Ok(());
        }
        let abandoned = tether.as_ref().is_some_and(|tether| tether.wait(Some(Duration::ZERO)));
        // Without its folder, nobody could find this lab again to take it down.
        if abandoned || supervisor.identity.presence.is_deleted() {
            // The start service of a paused host must get to do the same.
            let presence = &supervisor.identity.presence;
            presence
                .occupants(System::ALL_SEATS)?
                .into_iter()
                .filter_map(|occupant| presence.handle(occupant))
                .for_each(|handle| handle.signal(Signal::SIGCONT));
            supervisor.retire()?;
            if abandoned {
                let _ = std::fs::remove_dir_all(supervisor.identity.system.folder.path());
            }
            return Ok(());
        }
    }
}

fn converse(supervisor: &Arc<Supervisor>, mut channel: Channel, first: Order) {
    let mut operator = Operator { supervisor, table: None };
    let mut next = Some(first);
    while let Some(order) = next {
        tracing::debug!(?order);
        let response = operator.obey(&order).map_err(|error| format!("{error:#}"));
        let sent = channel.send(&response);
        if order == Order::Shutdown {
            std::process::exit(0);
        }
        next = sent.and_then(|()| channel.receive(Some(OPERATOR_IDLE))).ok();
    }
}

/// One operator's connection.
struct Operator<'a> {
    supervisor: &'a Arc<Supervisor>,
    /// Kept, so that all pages of a listing come from one table.
    table: Option<enqueue::Service>,
}

impl Operator<'_> {
    fn obey(&mut self, order: &Order) -> Result<Response> {
        let Identity { system, instance, .. } = &self.supervisor.identity;
        Ok(match *order {
            Order::Start => Response::Changed(self.supervisor.start()?),
            Order::Stop => Response::Changed(self.supervisor.stop()?),
            Order::Shutdown => Response::Changed(self.supervisor.retire()?),
            Order::Processes => self.processes(),
            Order::Dispatcher(ref inquiry) => self.inquire(inquiry)?,
            Order::Database(ref order) => {
                let supervisor = self.supervisor;
                database_orders::obey(supervisor, order, |update| self.release_inherited(update).is_ok())?
            }
            Order::Locks { cursor } => {
                self.table()?.page(cursor).map(|(entries, next)| Response::Locks { entries, next })?
            }
            Order::Statistics => Response::Statistics(Box::new(self.table()?.statistics()?)),
            Order::Verify => self.table()?.verify().map(|(entries, faults)| Response::Verified { entries, faults })?,
            Order::Waits => Response::Waits(self.table()?.waits()?),
            Order::ServerStatus => match self.ask_server(&ToEnqueueServer::Status, DISPATCHER_PATIENCE)? {
                FromEnqueueServer::Status(status) => Response::ServerStatus(status),
                _ => bail!("the enqueue server gave a wrong answer"),
            },
            Order::History(on) => Response::History(self.table()?.switch_history(on)?),
            Order::Journal { journal, cursor } => {
                let (lines, next) = Journal::new(system.journal(instance, journal)).read(cursor)?;
                Response::Journal { lines, next }
            }
        })
    }

    fn processes(&self) -> Response {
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
        Response::Processes { processes, warnings: missing.iter().map(ToString::to_string).collect() }
    }

    fn inquire(&self, inquiry: &Inquiry) -> Result<Response> {
        let Identity { system, instance, .. } = &self.supervisor.identity;
        if !self.supervisor.runs(Role::Dispatcher) {
            return Ok(match inquiry {
                Inquiry::WorkProcesses => Response::WorkProcesses(Vec::new()),
                Inquiry::Users { .. } => Response::Users(Vec::new()),
                _ => Response::Count(0),
            });
        }
        let answer =
            Channel::connect(system.address(instance, Service::Dispatcher), &system.secret, DISPATCHER_PATIENCE)
                .and_then(|mut dispatcher| {
                    dispatcher.call(&ToDispatcher::Inquiry(inquiry.clone()), DISPATCHER_PATIENCE)
                });
        match answer.context("its dispatcher does not answer")? {
            FromDispatcher::Response(response) => Ok(response),
            _ => bail!("its dispatcher gave a wrong answer"),
        }
    }

    fn ask_server(&self, message: &ToEnqueueServer, patience: Duration) -> Result<FromEnqueueServer> {
        let system = &self.supervisor.identity.system;
        let server = Channel::connect(
            system.address(system.landscape.enqueue_instance(), Service::Enqueue),
            &system.secret,
            patience,
        );
        server.and_then(|mut server| server.call(message, patience)).context("the enqueue server does not answer")
    }

    /// A standalone server must make each change itself, or its replica would miss it.
    fn release_inherited(&mut self, update: OwnerId) -> Result<()> {
        if self.supervisor.identity.system.landscape.standalone.is_some() {
            return self.ask_server(&ToEnqueueServer::ReleaseInherited(update), TABLE_PATIENCE).map(drop);
        }
        Ok(self.table()?.release_inherited(update)?)
    }

    fn table(&mut self) -> Result<&mut enqueue::Service> {
        let Identity { system, instance, .. } = &self.supervisor.identity;
        let service = match self.table.take() {
            Some(service) => service,
            None if system.landscape.enqueue_instance().id != instance.id => {
                bail!("{} does not hold the lock table", instance.name)
            }
            None if !self.supervisor.runs(instance.main_role()) => {
                bail!("there is no lock table while {0} is not running; `enqlab start {0}` starts it", instance.name)
            }
            None => match Store::open(system) {
                Ok(store) => enqueue::Service::new(Rc::new(system.clone()), store, TABLE_PATIENCE),
                Err(_) if self.supervisor.is_busy() => {
                    bail!("there is no lock table while {} starts or stops", instance.name)
                }
                Err(error) => return Err(error),
            },
        };
        Ok(self.table.insert(service))
    }
}
