//! A work process's way to the lock table: inline, through its dispatcher and the message server, or direct.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Service;
use super::direct::Direct;
use super::retry::{PAUSE, RetryPolicy};
use crate::lock::{InstanceId, Verdict};
use crate::os::failpoint::{self, CallFault};
use crate::os::signals::Interruptible;
use crate::server::meter::Meter;
use crate::system::landscape::{Instance, Settings, System};
use crate::system::link::{Channel, LinkError};
use crate::system::protocol::dialog::LockOptions;
use crate::system::protocol::dispatch::{Cargo, Envelope, ToDispatcher, ToWorkProcess};
use crate::system::protocol::enqueue::{
    Attempt, Operation, PackedRequest, Request, Requester, Route, TableAnswer, Ticket, Trail, Unreachable,
};
use crate::system::protocol::work_process::{Callee, HoldReason};

/// A work process's one connection, which its main loop and its enqueue client use in turn.
pub type DispatcherLine = Rc<RefCell<Channel>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Persistence {
    /// As `enque/con_retries` says.
    Retry,
    /// The caller will try again later by itself.
    Once,
}

pub struct Client {
    /// Present in the instance that holds the table.
    service: Option<Service>,
    /// Present where there is a standalone enqueue server.
    direct: Option<Direct>,
    line: DispatcherLine,
    meter: Rc<Meter>,
    enqueue_instance: InstanceId,
    /// The last ticket that was used.
    ticket: Ticket,
    policy: RetryPolicy,
    delay_max: u32,
    /// Whether a trail has stamps from other machines' clocks, which must be aligned.
    crosses_machines: bool,
    /// The stamps of the last traced request.
    pub trail: Trail,
    /// The entries that the last requester held after its request.
    pub entries_held: u32,
    /// How often the last requester held the lock that it has dequeued, before that.
    pub count_before_dequeue: Option<u32>,
    /// The number that the table gave the last request.
    pub change: Option<u64>,
}

impl Client {
    pub fn new(
        (system, instance): (&System, &Instance),
        meter: Rc<Meter>,
        ticket: Ticket,
        line: DispatcherLine,
        service: Option<Service>,
    ) -> Self {
        let (landscape, settings) = (&system.landscape, &instance.settings);
        Self {
            service,
            direct: landscape.standalone.as_ref().map(|_| Direct::new(system, instance)),
            line,
            meter,
            enqueue_instance: landscape.enqueue_instance().id,
            ticket,
            policy: RetryPolicy { timeout: settings.con_timeout, retries: settings.con_retries },
            delay_max: settings.delay_max,
            crosses_machines: system.machines.is_some(),
            entries_held: 0,
            count_before_dequeue: None,
            change: None,
            trail: Trail::default(),
        }
    }

    /// Takes up the values that can change while the instance runs.
    pub fn configure(&mut self, settings: &Settings) {
        (self.policy.retries, self.delay_max) = (settings.con_retries, settings.delay_max);
    }

    pub fn route(&self) -> Route {
        match (&self.service, &self.direct) {
            (Some(_), _) => Route::Inline,
            (_, Some(_)) => Route::Direct,
            _ => Route::MessageServer,
        }
    }

    /// Sends a request whose answer nobody awaits. False if it was not sent.
    pub fn post(&mut self, requester: &Requester, operation: &Operation) -> bool {
        self.ticket.sequence += 1;
        let attempt =
            Attempt { ticket: self.ticket, first_sequence: self.ticket.sequence, will_wait: false, waited_ms: 0 };
        let Some(direct) = &mut self.direct else { return false };
        let _call = self.meter.call(Callee::LockTable, || format!("{} (not awaited)", operation.brief()));
        direct.post(Request { attempt, requester: requester.clone(), operation: operation.clone() })
    }

    pub fn service(&mut self) -> Option<&mut Service> {
        self.service.as_mut()
    }

    /// Has the table execute `operation` at most once, and keeps `requester` up to date.
    #[inline]
    pub fn request(
        &mut self,
        requester: &mut Requester,
        operation: &Operation,
        options: LockOptions,
        persistence: Persistence,
    ) -> Result<Verdict, Unreachable> {
        if self.meter.is_in_enqueue_section() {
            self.meter.count_lock_request();
            return self.request_and_wait(requester, operation, options, persistence);
        }
        let meter = self.meter.clone();
        let call = meter.call(Callee::LockTable, || operation.brief());
        let options = LockOptions { trace: options.trace || meter.is_tracing(), ..options };
        let answer = self.request_and_wait(requester, operation, options, persistence);
        if call.is_traced() {
            call.note(&self.trail, unusual(&answer));
        }
        answer
    }

    /// With the option `wait`, asks again after each refusal by a foreign lock.
    fn request_and_wait(
        &mut self,
        requester: &mut Requester,
        operation: &Operation,
        options: LockOptions,
        persistence: Persistence,
    ) -> Result<Verdict, Unreachable> {
        let (mut tries, mut waited_ms) = (1, 0);
        loop {
            let will_wait = options.wait && tries < self.delay_max && Interruptible::check().is_ok();
            let attempt =
                Attempt { ticket: self.ticket, first_sequence: self.ticket.sequence + 1, will_wait, waited_ms };
            let verdict = match self.send_until_answered(attempt, requester, operation, options.trace, persistence) {
                Ok(verdict) => verdict,
                Err(cause) => {
                    requester.given_up.retain(|ticket| ticket.client != self.ticket.client);
                    requester.given_up.push(self.ticket);
                    return Err(cause);
                }
            };
            let reason = match &verdict {
                // A refusal that names no holder is a lost optimistic lock, which no wait brings back.
                Verdict::Refused(refusal) if will_wait && let Some(held) = &refusal.held => {
                    HoldReason::ForeignLock { lock: held.key.to_string(), holder: held.holder.user().into() }
                }
                _ => return Ok(verdict),
            };
            let paused = Instant::now();
            self.pause(reason);
            tries += 1;
            waited_ms = paused.elapsed().as_millis() as u32;
        }
    }

    /// Sends a request until it is answered or the retries are used up.
    #[inline(always)]
    fn send_until_answered(
        &mut self,
        attempt: Attempt,
        requester: &mut Requester,
        operation: &Operation,
        trace: bool,
        persistence: Persistence,
    ) -> Result<Verdict, Unreachable> {
        let (mut timeout, mut failures, mut spent) = (self.policy.timeout, 0, Duration::ZERO);
        loop {
            let was_connected = self.direct.as_ref().is_some_and(Direct::is_connected);
            let cause = match self.send_once(attempt, requester, operation, trace, timeout) {
                Ok(verdict) => return Ok(verdict),
                // The connection may be from before a restart of the server, which is no failed try.
                Err(Unreachable::Server(_)) if was_connected => continue,
                Err(cause) => cause,
            };
            failures += 1;
            if matches!(cause, Unreachable::Silence | Unreachable::Table(_)) {
                spent += timeout;
            }
            tracing::warn!(failures, "the lock table did not answer: {cause}");
            if persistence == Persistence::Retry {
                self.tell(&ToDispatcher::Unanswered(cause.clone()));
            }
            let goes_on = persistence == Persistence::Retry && Interruptible::check().is_ok();
            let Some(next) = self.policy.next_timeout(failures, spent).filter(|_| goes_on) else { return Err(cause) };
            timeout = next;
            spent += PAUSE;
            if let Some(answer) = self.pause(HoldReason::LockTable) {
                return Ok(self.note_answer(answer, requester, trace));
            }
        }
    }

    /// One try with a new ticket, on this process's route.
    #[inline(always)]
    fn send_once(
        &mut self,
        mut attempt: Attempt,
        requester: &mut Requester,
        operation: &Operation,
        trace: bool,
        timeout: Duration,
    ) -> Result<Verdict, Unreachable> {
        // Only the number is copied: reading the whole ticket right after a store into it would stall the processor.
        attempt.ticket.sequence = self.ticket.sequence + 1;
        self.ticket.sequence = attempt.ticket.sequence;
        if trace {
            self.trail = Trail::begin(self.meter.role, self.meter.instance);
        }
        let fault = failpoint::call("table", || format!("{operation:?}"));
        let answer = match &mut self.service {
            _ if fault == Some(CallFault::Refused) => return Err(Unreachable::QueueFull),
            _ if fault == Some(CallFault::TimedOut) => return Err(Unreachable::Silence),
            Some(service) => service.execute(&attempt, requester, operation)?,
            None => self.exchange(attempt, requester, operation, trace, timeout)?,
        };
        if fault == Some(CallFault::AnswerLost) {
            return Err(Unreachable::Silence);
        }
        Ok(self.note_answer(answer, requester, trace))
    }

    #[inline(always)]
    fn note_answer(&mut self, answer: TableAnswer, requester: &mut Requester, trace: bool) -> Verdict {
        if trace {
            self.trail.stamp(self.meter.role, self.meter.instance);
            if self.crosses_machines {
                self.trail.align();
            }
        }
        requester.given_up.clear();
        requester.life = answer.life;
        self.entries_held = answer.held;
        self.count_before_dequeue = answer.count_before_dequeue;
        self.change = Some(answer.change);
        answer.verdict
    }

    #[inline(never)]
    fn exchange(
        &mut self,
        attempt: Attempt,
        requester: &Requester,
        operation: &Operation,
        trace: bool,
        timeout: Duration,
    ) -> Result<TableAnswer, Unreachable> {
        let trail = if trace { self.trail.clone() } else { Trail::default() };
        if let Some(direct) = &mut self.direct {
            let request = Request { attempt, requester: requester.clone(), operation: operation.clone() };
            let (reply, trail) = direct.exchange(request, trail, timeout)?;
            self.trail = trail;
            return reply.answer;
        }
        let cargo = Cargo::LockRequest(PackedRequest::new(&attempt, requester, operation));
        self.tell(&ToDispatcher::Relay(Envelope {
            from: self.meter.instance,
            to: self.enqueue_instance,
            trail,
            cargo,
        }));
        self.await_reply(timeout).unwrap_or(Err(Unreachable::Silence))
    }

    /// Replies to earlier tickets are dropped: only the latest says what is true now.
    fn await_reply(&mut self, timeout: Duration) -> Option<Result<TableAnswer, Unreachable>> {
        let (started, mut left) = (Instant::now(), timeout);
        loop {
            match self.line.borrow_mut().receive(Some(left)) {
                Ok(ToWorkProcess::Relay(Envelope { trail, cargo: Cargo::LockReply(reply), .. }))
                    if reply.ticket == self.ticket =>
                {
                    self.trail = trail;
                    return Some(reply.answer);
                }
                Ok(_) => left = timeout.checked_sub(started.elapsed())?,
                Err(LinkError::TimedOut) => return None,
                Err(_) => return Some(Err(Unreachable::MessageServer)),
            }
        }
    }

    /// Stays on hold for a second, unless a late answer to the last ticket comes first.
    #[cold]
    fn pause(&mut self, reason: HoldReason) -> Option<TableAnswer> {
        let started = Instant::now();
        self.tell(&ToDispatcher::OnHold(Some(reason)));
        let late = self.await_reply(PAUSE).and_then(Result::ok);
        if late.is_none() {
            std::thread::sleep(PAUSE.saturating_sub(started.elapsed()));
        }
        self.tell(&ToDispatcher::OnHold(None));
        late
    }

    /// A failure is ignored: if the dispatcher is gone, this process is about to end too.
    fn tell(&mut self, message: &ToDispatcher) {
        let _ = self.line.borrow_mut().send(message);
    }
}

/// What a trace says of an answer.
#[cold]
fn unusual(answer: &Result<Verdict, Unreachable>) -> Option<String> {
    Some(match answer {
        Ok(Verdict::Done | Verdict::Heirs(_) | Verdict::Life(_) | Verdict::Entries(_)) => return None,
        Ok(Verdict::Refused(_)) => "refused".into(),
        Ok(Verdict::Overflow { .. }) => "overflow".into(),
        Ok(Verdict::LocksLost) => "the locks are lost".into(),
        Ok(Verdict::NotBackedUp(cause)) => cause.clone(),
        Err(cause) => cause.to_string(),
    })
}
