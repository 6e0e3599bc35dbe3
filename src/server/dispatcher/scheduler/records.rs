//! Makes the record of each step that ends, from the dispatcher's times and the work process's.

use std::time::{Duration, Instant};

use super::Scheduler;
use crate::lock::OwnerId;
use crate::os::clock;
use crate::server::dispatcher::workers::{Assignment, RunningStep};
use crate::system::protocol::ResultCode;
use crate::system::protocol::dispatch::Metered;
use crate::system::protocol::record::{StepRecord, TimePart, Work};
use crate::system::protocol::trace::{StepTrace, Traced};

fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

fn ago(moment: Instant) -> u64 {
    nanos(moment.elapsed())
}

impl Scheduler {
    /// A job or an update becomes a step only when its process has found something to run.
    pub(super) fn work_began(&mut self, number: usize, work: Work) {
        let worker = &mut self.workers[number];
        let arrived = match worker.assignment() {
            Some(Assignment::Update(update)) => update.arrived,
            Some(Assignment::Batch { .. }) => worker.since,
            _ => return,
        };
        worker.step = Some(RunningStep::new(work.clone(), arrived, worker.since));
        self.job_started(number, work.holder);
    }

    pub(super) fn record_death(
        &mut self,
        number: usize,
        pid: u32,
        traced_serial: Option<u32>,
    ) -> Option<Box<StepRecord>> {
        let transaction = match self.workers[number].assignment()? {
            Assignment::Step { session, .. } => traced_serial.map(|serial| OwnerId { session: *session, serial }),
            Assignment::Update(update) => update.hand_over.as_ref().map(|hand_over| hand_over.transaction),
            _ => None,
        };
        let step = self.workers[number].step.take()?;
        let step = RunningStep { traced_as: step.traced_as.or(transaction), ..step };
        Some(self.record_lost(number, pid, step, ResultCode::SystemFailure))
    }

    /// For a step whose process will not report its end. Only what that has measured up to a roll-out is known.
    pub(super) fn record_lost(
        &mut self,
        number: usize,
        pid: u32,
        step: RunningStep,
        result: ResultCode,
    ) -> Box<StepRecord> {
        let (usage, traced) = (step.measured.as_deref().copied().unwrap_or_default(), step.traced_as.map(Traced::lost));
        self.record(number, pid, step, Metered { result, usage, traced })
    }

    /// Call it while the work process still has its assignment. `None` if that was no step.
    pub(super) fn record_step(&mut self, number: usize, pid: u32, metered: Metered) -> Option<Box<StepRecord>> {
        let step = self.workers[number].step.take()?;
        Some(self.record(number, pid, step, metered))
    }

    fn record(&mut self, number: usize, pid: u32, step: RunningStep, metered: Metered) -> Box<StepRecord> {
        let Metered { result, mut usage, traced } = metered;
        let RunningStep { work, arrived, waited, rolled_out, waited_again, is_task, .. } = step;
        let worker = &mut self.workers[number];
        // The work process cannot tell when a step that it has rolled out was woken.
        let roll_wait_ns = usage.times[TimePart::RollWait].max(nanos(rolled_out));
        usage.times[TimePart::RollWait] = roll_wait_ns.saturating_sub(nanos(waited_again));
        usage.complete(nanos(self.now - arrived), nanos(waited + waited_again));
        let record = StepRecord {
            time_us: clock::wall_us().saturating_sub(ago(arrived) / 1000),
            work,
            instance: self.instance,
            work_process: number as u16,
            kind: worker.kind,
            is_task,
            result,
            usage,
        };
        if let Some(traced) = traced {
            let update = match worker.assignment() {
                Some(Assignment::Update(update)) => {
                    update.hand_over.as_ref().map(|way| (update.task, way.trail.clone()))
                }
                _ => None,
            };
            let arrived_ns = clock::monotonic_ns().saturating_sub(ago(arrived));
            self.steps.add_trace(StepTrace { record: record.clone(), pid, arrived_ns, update, traced });
        }
        let number = self.steps.add(record.clone(), nanos(rolled_out.saturating_sub(waited_again)));
        worker.last_step = Some((number, self.now));
        Box::new(record)
    }
}
