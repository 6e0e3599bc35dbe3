//! Measures where a work process spends a step's time, and traces the step if its session asks for that.
//!
//! Each moment counts for one part: that of the innermost [`Section`] that is open.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::status_area::StatusArea;
use crate::lock::{InstanceId, OwnerId};
use crate::os::clock;
use crate::system::protocol::dispatch::{CommitMark, Metered};
use crate::system::protocol::enqueue::Trail;
use crate::system::protocol::record::{TimePart, Usage};
use crate::system::protocol::trace::{Span, Traced, UpdateTrace};
use crate::system::protocol::update::UpdateTask;
use crate::system::protocol::work_process::Callee;
use crate::system::protocol::{ResultCode, Role};
use crate::system::source::brief;

/// Up to this many spans, a trace takes lock and database calls.
const MAX_SPANS_WITH_CALLS: usize = 200;
/// The rest is kept for the outline of a long step, such as its commit.
const MAX_SPANS: usize = 250;

pub struct Meter {
    pub role: Role,
    pub instance: InstanceId,
    /// The work process's number.
    pub number: u16,
    status: StatusArea,
    /// The part for which time counts now, and since when.
    part: Cell<TimePart>,
    since_ns: Cell<u64>,
    /// The CPU time at the end of the last assignment, if that was a step. Each reading costs a system call.
    cpu_before_ns: Cell<Option<u64>>,
    usage: RefCell<Usage>,
    result: Cell<ResultCode>,
    is_tracing: Cell<bool>,
    trace: RefCell<OpenTrace>,
}

#[derive(Default)]
struct OpenTrace {
    /// Not known before the session's context is rolled in.
    transaction: Option<OwnerId>,
    is_first: bool,
    spans: Vec<Span>,
    depth: u8,
    left_out: u64,
    handed_over: Vec<UpdateTask>,
}

/// What has been measured of a step that is rolled out.
pub struct Paused {
    part: TimePart,
    since_ns: u64,
    pub usage: Usage,
    trace: OpenTrace,
}

/// It ends when it is dropped.
#[must_use]
pub struct Section<'a> {
    meter: &'a Meter,
    /// The part to go back to. `None` if the section changes nothing.
    outer: Option<TimePart>,
    is_call: bool,
    resumes_tracing: bool,
    /// Its place in the trace.
    span: Option<usize>,
}

impl Meter {
    pub fn new(role: Role, instance: InstanceId, number: u16, status: StatusArea) -> Self {
        // The process that had this number before may have died in a call.
        status.set_callee(number, None, 0);
        status.set_write_lock(number, false);
        status.set_traced_serial(number, None);
        Self {
            role,
            instance,
            number,
            status,
            part: TimePart::Processing.into(),
            since_ns: 0.into(),
            cpu_before_ns: None.into(),
            usage: RefCell::default(),
            result: Cell::default(),
            is_tracing: false.into(),
            trace: RefCell::default(),
        }
    }

    pub fn begin_step(&self) {
        self.since_ns.set(clock::monotonic_ns());
        self.cpu_before_ns.update(|known| known.or_else(|| Some(clock::cpu_ns())));
        self.usage.take();
    }

    /// For an assignment that is no step, and whose CPU time no step is to get.
    pub fn skip_assignment(&self) {
        self.cpu_before_ns.set(None);
    }

    pub fn trace_as(&self, transaction: Option<OwnerId>) {
        self.is_tracing.set(transaction.is_some());
        self.status.set_traced_serial(self.number, transaction.map(|id| id.serial));
        self.trace.borrow_mut().transaction = transaction;
    }

    pub fn traced_as(&self) -> Option<OwnerId> {
        self.trace.borrow().transaction
    }

    /// Makes room for other steps. The open section goes on counting.
    pub fn pause(&self) -> Paused {
        let trace = self.trace.take();
        let usage = self.end_step().usage;
        Paused { part: self.part.replace(TimePart::Processing), since_ns: self.since_ns.get(), usage, trace }
    }

    pub fn resume(&self, Paused { part, since_ns, usage, trace }: Paused) {
        self.part.set(part);
        self.since_ns.set(since_ns);
        self.cpu_before_ns.set(Some(clock::cpu_ns().saturating_sub(usage.cpu_ns)));
        self.usage.replace(usage);
        self.trace_as(trace.transaction);
        self.trace.replace(trace);
    }

    /// Only the context tells whether a step is traced, so the span of its roll-in is added right afterwards.
    pub fn trace_roll_in(&self) {
        if self.is_tracing() {
            let length_ns = self.usage().times[TimePart::Roll];
            self.trace.borrow_mut().add_ended_span("roll in", TimePart::Roll, length_ns, self.since_ns.get());
        }
    }

    /// The dispatcher has measured how long a step that was rolled out has just waited for this process.
    pub fn trace_second_wait(&self, time: Duration) {
        if self.is_tracing() && !time.is_zero() {
            let (length_ns, end_ns) = (time.as_nanos() as u64, clock::monotonic_ns());
            self.trace.borrow_mut().add_ended_span("queue", TimePart::Wait, length_ns, end_ns);
        }
    }

    pub fn note_first_step(&self) {
        self.trace.borrow_mut().is_first = true;
    }

    pub fn end_step(&self) -> Metered {
        self.is_tracing.set(false);
        self.status.set_traced_serial(self.number, None);
        let OpenTrace { transaction, is_first, spans, left_out, handed_over, .. } = self.trace.take();
        let cpu_ns = clock::cpu_ns();
        let cpu_before_ns = self.cpu_before_ns.replace(Some(cpu_ns)).unwrap_or(cpu_ns);
        Metered {
            result: self.result.take(),
            usage: Usage { cpu_ns: cpu_ns.saturating_sub(cpu_before_ns), ..self.usage() },
            traced: transaction.map(|transaction| Traced {
                transaction,
                is_first,
                is_lost: false,
                spans,
                left_out,
                handed_over,
            }),
        }
    }

    /// Of the sections that have ended.
    pub fn usage(&self) -> Usage {
        *self.usage.borrow()
    }

    /// For a job or an update. A dialog step's answer has its result.
    pub fn set_result(&self, result: ResultCode) {
        self.result.set(result);
    }

    pub fn count_dump(&self) {
        self.usage.borrow_mut().dumps += 1;
    }

    pub fn mark_commit(&self, mark: CommitMark) {
        self.status.set_commit_mark(self.number, mark);
    }

    /// The open call to the database has reached it, and now waits for its write lock.
    pub fn await_write_lock(&self) {
        self.status.set_callee(self.number, Some(Callee::WriteLock), clock::monotonic_ns());
    }

    pub fn note_write_lock(&self, is_held: bool) {
        self.status.set_write_lock(self.number, is_held);
    }

    #[inline]
    pub fn is_tracing(&self) -> bool {
        self.is_tracing.get()
    }

    /// Time that counts for this part.
    pub fn section(&self, part: TimePart, name: impl FnOnce() -> String) -> Section<'_> {
        self.open(Some(part), None, name)
    }

    pub fn sleep(&self, name: impl FnOnce() -> String) -> Section<'_> {
        self.open(Some(TimePart::RollWait), Some(Callee::Timer), name)
    }

    /// A wait that asks again and again. Its calls count, but get no spans: they would fill the trace.
    pub fn poll(&self, name: impl FnOnce() -> String) -> Section<'_> {
        let mut section = self.section(TimePart::RollWait, name);
        section.resumes_tracing = self.is_tracing.replace(false);
        section
    }

    /// Only gives the trace its outline.
    pub fn group(&self, name: impl FnOnce() -> String) -> Section<'_> {
        if self.is_tracing() {
            self.open(None, None, name)
        } else {
            Section { meter: self, outer: None, is_call: false, resumes_tracing: false, span: None }
        }
    }

    pub fn call(&self, callee: Callee, name: impl FnOnce() -> String) -> Section<'_> {
        let part = if callee == Callee::LockTable {
            self.count_lock_request();
            TimePart::Enqueue
        } else {
            self.usage.borrow_mut().database_calls += 1;
            TimePart::Database
        };
        self.open(Some(part), Some(callee), name)
    }

    /// Whether a lock request can do without [`Self::call`], whose readings of the clock would slow it down.
    #[inline]
    pub fn is_in_enqueue_section(&self) -> bool {
        self.part.get() == TimePart::Enqueue && !self.is_tracing()
    }

    #[inline]
    pub fn count_lock_request(&self) {
        self.usage.borrow_mut().enqueue_requests += 1;
    }

    /// What an update task must carry, if this step is traced.
    pub fn hand_over(&self, task: UpdateTask) -> Option<UpdateTrace> {
        let mut trace = self.trace.borrow_mut();
        let transaction = trace.transaction?;
        if trace.handed_over.len() < MAX_SPANS {
            trace.handed_over.push(task);
        }
        Some(UpdateTrace { transaction, trail: Trail::begin(self.role, self.instance) })
    }

    fn open(&self, part: Option<TimePart>, callee: Option<Callee>, name: impl FnOnce() -> String) -> Section<'_> {
        let limit = if callee.is_some() { MAX_SPANS_WITH_CALLS } else { MAX_SPANS };
        let name = (self.is_tracing() && self.trace.borrow_mut().admits_span(limit)).then(name);
        let outer = self.part.get();
        let now_ns = self.switch_to(part.unwrap_or(outer));
        if callee.is_some() {
            self.status.set_callee(self.number, callee, now_ns);
        }
        let span = name.map(|name| self.trace.borrow_mut().open_span(name, part, now_ns));
        Section { meter: self, outer: Some(outer), is_call: callee.is_some(), resumes_tracing: false, span }
    }

    fn close(&self, section: &Section, outer: TimePart) {
        let now_ns = self.switch_to(outer);
        if section.is_call {
            self.status.set_callee(self.number, None, now_ns);
        }
        if section.resumes_tracing {
            self.is_tracing.set(true);
        }
        if let Some(index) = section.span {
            self.trace.borrow_mut().close_span(index, now_ns);
        }
    }

    /// Gives the time of the switch.
    fn switch_to(&self, part: TimePart) -> u64 {
        let now_ns = clock::monotonic_ns();
        let ended = self.part.replace(part);
        self.usage.borrow_mut().times[ended] += now_ns - self.since_ns.replace(now_ns);
        now_ns
    }
}

impl OpenTrace {
    /// Counts a span for which there is no room.
    fn admits_span(&mut self, limit: usize) -> bool {
        let has_room = self.spans.len() < limit;
        self.left_out += u64::from(!has_room);
        has_room
    }

    fn open_span(&mut self, name: String, part: Option<TimePart>, now_ns: u64) -> usize {
        let depth = self.depth;
        self.spans.push(Span { name, part, depth, start_ns: now_ns, end_ns: now_ns, trail: Trail::default() });
        self.depth += 1;
        self.spans.len() - 1
    }

    fn add_ended_span(&mut self, name: &str, part: TimePart, length_ns: u64, end_ns: u64) {
        if self.admits_span(MAX_SPANS) {
            let index = self.open_span(name.into(), Some(part), end_ns.saturating_sub(length_ns));
            self.close_span(index, end_ns);
        }
    }

    fn close_span(&mut self, index: usize, now_ns: u64) {
        self.spans[index].end_ns = now_ns;
        self.depth -= 1;
    }
}

impl Section<'_> {
    #[inline]
    pub fn is_traced(&self) -> bool {
        self.span.is_some()
    }

    /// Adds a lock request's way to the trace, and its answer unless that is the usual one.
    #[cold]
    pub fn note(&self, trail: &Trail, answer: Option<String>) {
        let Some(index) = self.span else { return };
        let span = &mut self.meter.trace.borrow_mut().spans[index];
        span.trail = trail.clone();
        if let Some(answer) = answer {
            span.name = format!("{} → {}", span.name, brief(&answer));
        }
    }
}

impl Drop for Section<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(outer) = self.outer {
            self.meter.close(self, outer);
        }
    }
}
