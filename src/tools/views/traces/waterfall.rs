//! A transaction's steps and spans as rows on one time axis.

use serde::Serialize;

use super::transaction::Transaction;
use crate::report::ResultCode;
use crate::report::bar::Segment;
use crate::system::landscape::System;
use crate::system::protocol::enqueue::Trail;
use crate::system::protocol::record::TimePart;
use crate::system::protocol::trace::StepTrace;
use crate::system::protocol::update::UpdateTask;

#[derive(Clone, Default, Serialize)]
pub struct Row {
    pub name: String,
    /// The name, indented by its depth.
    label: String,
    /// The step or update that it belongs to, from 1.
    pub step: usize,
    pub depth: usize,
    pub part: Option<TimePart>,
    pub process: String,
    pub pid: u32,
    /// Since the start of the first row.
    pub start_ns: u64,
    pub duration_ns: u64,
    bar: Vec<Segment>,
}

/// Makes the rows of one step.
struct StepRows<'a> {
    system: &'a System,
    step: &'a StepTrace,
    number: usize,
    /// When the step arrived, on the transaction's axis.
    arrived_ns: u64,
    rows: &'a mut Vec<Row>,
}

pub fn rows(transaction: &Transaction, system: &System, with_hops: bool) -> Vec<Row> {
    let (first, mut rows) = (&transaction.steps[0], Vec::new());
    // If the dialog steps are lost, the trace begins with a hand-over.
    let handed_over_ns = hand_over(first, system).and_then(|trail| trail.0.first()).map(|stamp| stamp.clock_ns);
    let began_ns = handed_over_ns.unwrap_or(first.arrived_ns);
    for (number, step) in (1..).zip(&transaction.steps) {
        let shares_clock = system.machines.is_none() || step.record.instance == first.record.instance;
        let arrived_ns = match shares_clock {
            true => step.arrived_ns.saturating_sub(began_ns),
            false => (step.record.time_us - first.record.time_us) * 1000,
        };
        let mut step_rows = StepRows { system, step, number, arrived_ns, rows: &mut rows };
        // Each attempt at an update has the trail of its one hand-over.
        let is_retry = || transaction.steps[..number - 1].iter().any(|earlier| earlier.update == step.update);
        if let Some(trail) = hand_over(step, system).filter(|_| !is_retry()) {
            step_rows.add_hand_over(trail);
        }
        step_rows.add_step(with_hops);
    }
    add_bars(&mut rows);
    rows
}

/// On several machines the stamps of a one-way message cannot be compared, so it has no rows there.
fn hand_over<'a>(step: &'a StepTrace, system: &System) -> Option<&'a Trail> {
    step.update.as_ref().map(|(_, trail)| trail).filter(|_| system.machines.is_none())
}

impl StepRows<'_> {
    /// The times are on the step's own clock.
    fn add(&mut self, name: String, depth: usize, part: Option<TimePart>, from_ns: u64, to_ns: u64) -> &mut Row {
        let record = &self.step.record;
        let instance = self.system.landscape.name_of(record.instance);
        self.rows.push_mut(Row {
            label: format!("{}{name}", "  ".repeat(depth)),
            name,
            step: self.number,
            depth,
            part,
            process: format!("{} {} {instance}", record.kind.role().abbreviation(), record.work_process),
            pid: self.step.pid,
            start_ns: (self.arrived_ns + from_ns).saturating_sub(self.step.arrived_ns),
            duration_ns: to_ns.saturating_sub(from_ns),
            bar: Vec::new(),
        })
    }

    /// A row from each process that a message has passed, until the next one had it.
    fn add_hops(&mut self, Trail(stamps): &Trail, depth: usize, part: Option<TimePart>) {
        for [from, to] in stamps.array_windows().filter(|[from, to]| from.pid != to.pid) {
            let process = format!("{} {}", from.role.abbreviation(), self.system.landscape.name_of(from.instance));
            let name = format!("{} → {}", from.role.abbreviation(), to.role.abbreviation());
            let row = self.add(name, depth, part, from.clock_ns, to.clock_ns);
            row.process = process;
            row.pid = from.pid;
        }
    }

    fn add_hand_over(&mut self, trail: &Trail) {
        let (Some(first), Some(last)) = (trail.0.first(), trail.0.last()) else { return };
        let process = format!("{} {}", first.role.abbreviation(), self.system.landscape.name_of(first.instance));
        let row = self.add("hand-over".into(), 0, None, first.clock_ns, last.clock_ns);
        row.process = process;
        row.pid = first.pid;
        self.add_hops(trail, 1, None);
    }

    fn add_step(&mut self, with_hops: bool) {
        let StepTrace { record, arrived_ns, update, traced, .. } = self.step;
        let kind = match update {
            None if record.is_task => "task",
            None => "step",
            Some((UpdateTask::V2(_), _)) => "V2",
            Some(_) => "V1",
        };
        let mut name = format!("{kind}: {}", record.work.program);
        if record.result != ResultCode::Ok {
            name = format!("{name} → {}", record.result.name());
        }
        if traced.left_out > 0 {
            name = format!("{name} ({} calls left out)", traced.left_out);
        }
        self.add(name, 0, None, *arrived_ns, arrived_ns + record.usage.response_ns);
        // The wait of a step that was rolled out has more parts than this first one.
        let first_span_ns = traced.spans.first().map_or(u64::MAX, |span| span.start_ns);
        let taken_ns = first_span_ns.min(arrived_ns + record.usage.times[TimePart::Wait]);
        self.add("queue".into(), 1, Some(TimePart::Wait), *arrived_ns, taken_ns);
        for span in &traced.spans {
            let depth = usize::from(span.depth) + 1;
            self.add(span.name.clone(), depth, span.part, span.start_ns, span.end_ns);
            if with_hops {
                self.add_hops(&span.trail, depth + 1, span.part);
            }
        }
    }
}

/// A user's think time would squeeze all bars to nothing, so the axis skips the times at which nothing ran.
fn add_bars(rows: &mut [Row]) {
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by_key(|&index| rows[index].start_ns);
    let (mut busy_until_ns, mut skipped_ns) = (0, 0);
    let mut offsets_ns = vec![0; rows.len()];
    for index in order {
        let Row { start_ns, duration_ns, .. } = rows[index];
        skipped_ns += start_ns.saturating_sub(busy_until_ns);
        busy_until_ns = busy_until_ns.max(start_ns + duration_ns);
        offsets_ns[index] = start_ns - skipped_ns;
    }
    for (row, offset_ns) in rows.iter_mut().zip(offsets_ns).filter(|(row, _)| row.duration_ns > 0) {
        row.bar = vec![Segment::new(row.part, offset_ns, offset_ns + row.duration_ns, busy_until_ns - skipped_ns)];
    }
}
