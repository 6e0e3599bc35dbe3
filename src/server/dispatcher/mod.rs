//! The dispatcher: one thread, which forks the work processes and moves messages between them, the
//! front ends and the message server. What to do is decided in [`scheduler`]; this is the I/O.

mod errands;
mod scheduler;
mod sessions;
#[cfg(test)]
mod tests;
mod workers;

use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use self::scheduler::{Action, Input, Scheduler};
use super::work_process::{self, Heritage};
use super::{Identity, launch, starts};
use crate::application::RollArea;
use crate::enqueue::Store;
use crate::journal::Journal;
use crate::landscape::{Instance, Service, System};
use crate::link::{Hub, HubEvent};

use crate::os::process;
use crate::os::signals::{Signal, Signals};

use crate::protocol::WorkKind;
use crate::protocol::dispatch::FromDispatcher;
use crate::protocol::enqueue::Ticket;
use crate::protocol::operator::{JournalKind, Response};

struct Dispatcher {
    system: Rc<System>,
    instance: Instance,
    hub: Hub,
    log: Journal,
    /// A forked child takes it out of its own copy.
    heritage: Option<Heritage>,
}

pub fn run(Identity { system, instance, presence: _seat }: Identity) -> Result<()> {
    let system = Rc::new(system);
    let signals = Signals::new()?;
    let mut hub = Hub::new(&system.secret)?;
    hub.listen(system.address(&instance, Service::Dispatcher))?;
    hub.watch(&signals)?;
    tracing::info!(
        pid = std::process::id(),
        "dispatcher listens on {}",
        system.address(&instance, Service::Dispatcher)
    );
    let start = starts::next_start(&system, &instance)?;
    let mut log = Journal::new(system.journal(&instance, JournalKind::SystemLog));
    let (route, holds_table) =
        (system.landscape.route(&instance), system.landscape.enqueue_instance().id == instance.id);
    let store = holds_table.then(|| Store::create(&system, &mut log)).transpose()?;
    let heritage =
        Some(Heritage { system: system.clone(), start, roll_area: RollArea::create(&system, &instance)?, store });

    let mut scheduler = Scheduler::new(&instance, route, start, Instant::now());
    let mut dispatcher = Dispatcher { system, instance, hub, log, heritage };
    let mut events = Vec::new();
    while dispatcher.act(&mut scheduler)? {
        dispatcher.hub.wait(scheduler.next_deadline(), &mut events)?;
        let now = Instant::now();
        for event in events.drain(..) {
            tracing::trace!(?event);
            let input = match event {
                HubEvent::Opened(link) => Input::Opened(link),
                HubEvent::Message(link, message) => Input::Message(link, message),
                HubEvent::Closed(link) => Input::Closed(link),
                HubEvent::Watched => match signals.next() {
                    Some(signal) => Input::Stop { clear_locks: signal != Signal::SIGINT },
                    None => continue,
                },
            };
            scheduler.handle(input, now);
        }
        scheduler.tick(now);
    }
    Ok(())
}

impl Dispatcher {
    /// Does what the scheduler has decided, and says whether the dispatcher goes on.
    fn act(&mut self, scheduler: &mut Scheduler) -> Result<bool> {
        while let Some(action) = scheduler.next_action() {
            match action {
                Action::ToWorker(link, message) => self.hub.send(link, &message),
                Action::ToMessageServer(link, message) => self.hub.send(link, &message),
                Action::ToFrontEnd(link, mut message) => {
                    if let FromDispatcher::Response(Response::WorkProcesses(states)) = &mut message {
                        states
                            .iter_mut()
                            .for_each(|state| state.cpu_ns = state.pid.and_then(process::cpu_ns).unwrap_or(0));
                    }
                    self.hub.send(link, &message);
                }
                Action::Interrupt(pid) => process::interrupt_child(pid),
                Action::Close(link) => self.hub.close(link),
                Action::Log(event) => self.log.write(event),
                Action::Dial => {
                    let address = self.system.address(self.system.landscape.message_instance(), Service::Internal);
                    let link = self.hub.dial(self.system.host_address(self.instance.host.id), address).ok();
                    scheduler.handle(Input::Dialled(link), Instant::now());
                }
                Action::Fork { number, kind, ticket } => {
                    let forked = self.fork(number, kind, ticket).map_err(|error| error.to_string());
                    scheduler.handle(Input::Forked { number, forked }, Instant::now());
                }
                Action::Reap { number, pid } => {
                    process::kill_child(pid);
                    scheduler.handle(Input::Reaped { number, pid, how: process::reap(pid) }, Instant::now());
                }
                Action::Ready => launch::report(Ok(())),
                Action::Exit(result) => return result.map(|()| false).map_err(anyhow::Error::msg),
            }
        }
        Ok(true)
    }

    fn fork(&mut self, number: u16, kind: WorkKind, ticket: Ticket) -> std::io::Result<(u32, crate::link::LinkId)> {
        let (link, channel) = self.hub.pair()?;
        let mut keep = vec![channel.as_raw_fd()];
        if let Some(Heritage { roll_area, store, .. }) = &self.heritage {
            keep.extend(store.iter().map(Store::descriptor).chain([roll_area.descriptor()]));
        }
        let forked = process::fork(&keep, || {
            let Some(heritage) = self.heritage.take() else { return 1 };
            let ended = work_process::run(heritage, &self.instance, (number, kind), ticket, channel);
            i32::from(ended.inspect_err(|error| tracing::error!("{error:#}")).is_err())
        });
        forked.map(|pid| (pid, link)).inspect_err(|_| self.hub.close(link))
    }
}
