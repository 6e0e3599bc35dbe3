//! A work process: it takes one assignment at a time from its dispatcher.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;

use super::{Kernel, RollArea, TimeLimit, cleanups, jobs, steps, update_task};
use crate::os::failpoint;
use crate::os::signals::Interruptible;
use crate::server::enqueue::{Client, Service, Store};
use crate::server::launch;
use crate::server::meter::Meter;
use crate::server::status_area::StatusArea;
use crate::system::landscape::{Instance, System};
use crate::system::link::{Channel, LinkError};
use crate::system::protocol::dialog::Detail;
use crate::system::protocol::dispatch::{Done, Envelope, RollIn, ToDispatcher, ToWorkProcess};
use crate::system::protocol::enqueue::{PackedRequest, Reply, Ticket, Unreachable};
use crate::system::protocol::{Role, WorkKind};

/// What a work process takes over from its dispatcher.
pub struct Inherited {
    pub system: Rc<System>,
    pub instance: Instance,
    pub start: u32,
    pub roll_area: RollArea,
    pub status_area: StatusArea,
    /// Only in the instance that holds the lock table.
    pub store: Option<Store>,
}

/// Which of an instance's work processes a new one is.
pub struct Position {
    pub number: u16,
    pub kind: WorkKind,
    pub ticket: Ticket,
}

pub fn run(inherited: Inherited, Position { number, kind, ticket }: Position, channel: Channel) -> Result<()> {
    let Inherited { system, ref instance, start, roll_area, status_area, store } = inherited;
    launch::release_starter();
    let _seat = launch::take_seat(&system, instance, kind.role(), number)?;
    let line = Rc::new(RefCell::new(channel));
    let service = store.map(|store| Service::new(system.clone(), store, instance.settings.con_timeout));
    let meter = Rc::new(Meter::new(kind.role(), instance.id, number, status_area));
    let client = Client::new((&system, instance), meter.clone(), ticket, line.clone(), service);
    tracing::info!(pid = std::process::id(), route = client.route().name(), "{} {number} is ready", kind.role().noun());
    let kernel = Rc::new(Kernel::new(system, (instance, kind), start, client, roll_area, meter, line.clone()));
    let _sigint = Interruptible::new();
    line.borrow_mut().send(&ToDispatcher::Idle(Done::Started, None))?;
    loop {
        let assignment = match line.borrow_mut().receive(None) {
            Err(LinkError::Closed) => return Ok(()),
            assignment => assignment?,
        };
        tracing::debug!(?assignment);
        kernel.refresh();
        let begins_step =
            matches!(assignment, ToWorkProcess::Step { .. } | ToWorkProcess::Update { .. } | ToWorkProcess::Batch(_));
        let is_step = begins_step || matches!(assignment, ToWorkProcess::RollIn(..));
        if begins_step {
            kernel.meter.begin_step();
        } else {
            kernel.meter.skip_assignment();
        }
        let Some(done) = run_assignment(&kernel, assignment) else { continue };
        let metered = (is_step && !matches!(done, Done::RolledOut(_))).then(|| Box::new(kernel.meter.end_step()));
        tracing::trace!(?done);
        let committed = matches!(&done, Done::Step { result, .. } if matches!(result.detail, Detail::Committed(_)));
        line.borrow_mut().send(&ToDispatcher::Idle(done, metered))?;
        if committed {
            failpoint::reach("commit.answered");
        }
    }
}

/// `None` for a message that needs no answer, such as one that has come too late.
fn run_assignment(kernel: &Rc<Kernel>, assignment: ToWorkProcess) -> Option<Done> {
    kernel.clock.begin_assignment(match &assignment {
        ToWorkProcess::Step { .. } | ToWorkProcess::RollIn(..) => TimeLimit::Step,
        ToWorkProcess::Update { .. } => TimeLimit::Update,
        _ => TimeLimit::None,
    });
    failpoint::work_for(|| match &assignment {
        ToWorkProcess::Step { session, .. } => Some(session.id.to_string()),
        ToWorkProcess::RollIn(session, _) => Some(session.to_string()),
        ToWorkProcess::Update { task, .. } => task.request().map(|id| id.session.to_string()),
        _ => None,
    });
    Some(match assignment {
        ToWorkProcess::Step { session, step, turn } => steps::run(kernel, session, step, turn),
        ToWorkProcess::RollIn(session, RollIn::Discard) => {
            kernel.roll_outs.roll_in(session, RollIn::Discard);
            kernel.meter.end_step();
            return None;
        }
        ToWorkProcess::RollIn(session, roll_in) => kernel.roll_outs.roll_in(session, roll_in)?,
        ToWorkProcess::Cleanup(cleanup) => Done::Cleanup(cleanups::run(kernel, cleanup)),
        ToWorkProcess::Update { task, setbacks, session, traced_as } => {
            kernel.meter.trace_as(traced_as);
            Done::Update(update_task::run(kernel, session, task, setbacks))
        }
        ToWorkProcess::Batch(session) => jobs::run_due(kernel, session),
        // Its step was told to stop meanwhile.
        ToWorkProcess::Resume(_) => return None,
        ToWorkProcess::RelayAll(envelopes) => {
            Done::ServedAll(serve_all(&mut kernel.client.borrow_mut(), envelopes, &kernel.instance))
        }
        // Anything but a request is a late reply to one that was given up.
        ToWorkProcess::Relay(envelope) => {
            Done::Served(serve(&mut kernel.client.borrow_mut(), envelope, &kernel.instance)?)
        }
    })
}

/// An enqueue work process's job: another instance's request, on this instance's table.
fn serve(client: &mut Client, mut envelope: Envelope, instance: &Instance) -> Option<Envelope> {
    envelope.trail.stamp(Role::Enqueue, instance.id);
    let request = envelope.request()?.unpack()?;
    let answer = match client.service() {
        Some(service) => service.execute(&request.attempt, &request.requester, &request.operation),
        None => Err(Unreachable::Instance),
    };
    let ticket = request.attempt.ticket;
    Some(envelope.reply(Reply { ticket, answer }))
}

fn serve_all(client: &mut Client, envelopes: Vec<Envelope>, instance: &Instance) -> Vec<Envelope> {
    let mut requests = Vec::new();
    for mut envelope in envelopes {
        envelope.trail.stamp(Role::Enqueue, instance.id);
        if let Some(request) = envelope.request().and_then(PackedRequest::unpack) {
            requests.push((envelope, request));
        }
    }
    let answers = match client.service() {
        Some(service) => service.execute_all(requests.iter().map(|(_, request)| request)),
        None => vec![Err(Unreachable::Instance); requests.len()],
    };
    let replies = requests.into_iter().zip(answers);
    replies
        .map(|((envelope, request), answer)| envelope.reply(Reply { ticket: request.attempt.ticket, answer }))
        .collect()
}
