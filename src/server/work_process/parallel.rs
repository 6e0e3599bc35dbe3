//! How a session starts parallel tasks, and waits for their results.

use std::time::{Duration, Instant};

use super::kernel::Access;
use super::session::Session;
use crate::lock::InstanceId;
use crate::system::protocol::WorkKind;
use crate::system::protocol::dialog::Outcome;
use crate::system::protocol::dispatch::{Cargo, RollIn, ToDispatcher, ToWorkProcess};
use crate::system::protocol::parallel::{ParallelId, ParallelResult, ParallelTask};
use crate::system::protocol::program::Call;
use crate::system::protocol::record::TimePart;
use crate::system::protocol::stepping::Obstacle;
use crate::system::protocol::work_process::HoldReason;
use crate::system::source::{brief, counted};

const MAX_OPEN_TASKS: usize = 1000;
const MAX_DEPTH: u8 = 5;
/// How often a wait looks for an interruption, since a signal does not end the wait for a message.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Started {
    pub outcome: Outcome,
    /// Unless it was refused. After a `system_failure` the task may be running.
    pub number: Option<u32>,
    pub instance: Option<InstanceId>,
}

// No database transaction may be open in any of these. An error ends the program.
impl Session {
    /// Without `on`, this instance is asked first, and then the others.
    pub fn start_task(&mut self, call: Call, on: Option<InstanceId>) -> Result<Started, String> {
        if self.task_depth == MAX_DEPTH {
            return Err(format!("tasks start each other deeper than the limit of {MAX_DEPTH}"));
        }
        if self.open_tasks.len() == MAX_OPEN_TASKS {
            return Err(format!("{MAX_OPEN_TASKS} tasks are started and not received, which is the limit"));
        }
        if let Some(most) = self.context.quota.tasks.filter(|most| self.open_tasks.len() >= *most as usize) {
            let cause = format!("the task was not started: the session's quota is {}", counted(most, "task"));
            return Ok(Started { outcome: Outcome::ResourceFailure(cause), number: None, instance: None });
        }
        let (kernel, name) = (self.kernel.clone(), format!("start the task {}", brief(&call.program)));
        kernel.stepper.await_turn(Access::Free, || name.clone())?;
        self.context.tasks_started = self.context.tasks_started.wrapping_add(1);
        let (id, program) = (self.task_id(self.context.tasks_started), call.program.clone());
        let (caller, traced_as) = (self.context.caller(), kernel.meter.traced_as());
        let task = ParallelTask { id, caller, call, depth: self.task_depth + 1, traced_as };
        let started = if kernel.stepper.is_stepping() {
            kernel.stepper.hold_task(task, on);
            Started { outcome: Outcome::Ok, number: Some(id.number), instance: Some(on.unwrap_or(kernel.instance.id)) }
        } else {
            let _starting = kernel.meter.section(TimePart::RollWait, || name);
            self.offer(&task, on)?
        };
        self.open_tasks.extend(started.number.map(|number| (number, program)));
        Ok(started)
    }

    fn task_id(&self, number: u32) -> ParallelId {
        ParallelId { caller: self.context.requester.owners.session, number }
    }

    fn offer(&self, task: &ParallelTask, on: Option<InstanceId>) -> Result<Started, String> {
        let (landscape, own) = (self.kernel.landscape(), self.kernel.instance.id);
        let others = landscape.instances.iter().filter(|other| other.id != own && other.count(WorkKind::Dialog) > 0);
        let others = others.filter(|_| on.is_none()).map(|other| other.id);
        let mut refusals = Vec::new();
        for instance in std::iter::once(on.unwrap_or(own)).chain(others) {
            self.kernel.send_to(instance, Cargo::StartTask(Box::new(task.clone())));
            let answer = self.await_cargo(self.kernel.instance.settings.con_timeout, |cargo| match cargo {
                Cargo::TaskStarted(id, started) if id == task.id => Some(started),
                _ => None,
            })?;
            let outcome = match answer {
                Some(Ok(())) => Outcome::Ok,
                Some(Err(cause)) => {
                    refusals.push(cause);
                    continue;
                }
                None => Outcome::SystemFailure(format!(
                    "{} has not answered within enque/con_timeout, and may still start the task",
                    landscape.name_of(instance)
                )),
            };
            return Ok(Started { outcome, number: Some(task.id.number), instance: Some(instance) });
        }
        let others = if refusals.len() > 1 { ". No other instance can take it either" } else { "" };
        let cause = format!("the task was not started: {}{others}", refusals[0]);
        Ok(Started { outcome: Outcome::ResourceFailure(cause), number: None, instance: None })
    }

    /// Gives the task's program and its result. After a timeout, the task can be received again.
    pub fn receive(&mut self, number: u32, timeout: Duration) -> Result<(String, ParallelResult), String> {
        let program = self.open_tasks.get(&number).cloned().ok_or("this task has been received already")?;
        let name = format!("receive the task {}", brief(&program));
        let result = if self.kernel.stepper.is_stepping() {
            self.await_stepped_task(number, name)?
        } else {
            match self.roll_out(timeout, Some(number), || name.clone()) {
                Some(RollIn::GoOn { result, .. }) => result.map(|result| *result),
                Some(RollIn::Discard) => None,
                None => self.await_task_on_hold(number, timeout, name)?,
            }
        };
        if result.is_some() {
            self.open_tasks.remove(&number);
        }
        let overdue = || ParallelResult::unknown(format!("it has not ended within {} s", timeout.as_secs_f64()));
        Ok((program, result.unwrap_or_else(overdue)))
    }

    fn await_task_on_hold(
        &self,
        number: u32,
        timeout: Duration,
        name: String,
    ) -> Result<Option<ParallelResult>, String> {
        let (id, dispatcher) = (self.task_id(number), &self.kernel.dispatcher);
        let _on_hold = self.kernel.meter.section(TimePart::RollWait, || name);
        dispatcher.tell(&ToDispatcher::OnHold(Some(HoldReason::Task(number))));
        // Even with no time to wait, the dispatcher needs a moment to say that the task has ended.
        let result = self.await_cargo(timeout.max(POLL_INTERVAL), |cargo| match cargo {
            Cargo::TaskEnded(ended, result) if ended == id => Some(*result),
            _ => None,
        });
        dispatcher.tell(&ToDispatcher::OnHold(None));
        if let Ok(Some(_)) = result {
            dispatcher.tell(&ToDispatcher::Received(id));
        }
        result
    }

    fn await_stepped_task(&self, number: u32, name: String) -> Result<Option<ParallelResult>, String> {
        let stepper = &self.kernel.stepper;
        stepper.await_turn(Access::Wait, || name)?;
        loop {
            let result = stepper.result_of_task(number);
            if result.is_some() || stepper.times_out() {
                stepper.keep_turn();
                return Ok(result);
            }
            stepper.await_retry(Obstacle::Task(number))?;
        }
    }

    /// `None` if nothing that `pick` takes has come in time.
    fn await_cargo<T>(&self, timeout: Duration, pick: impl Fn(Cargo) -> Option<T>) -> Result<Option<T>, String> {
        let began = Instant::now();
        while let Some(left) = timeout.checked_sub(began.elapsed()) {
            if let Some(ToWorkProcess::Relay(envelope)) = self.kernel.dispatcher.await_message(left.min(POLL_INTERVAL))
                && let Some(picked) = pick(envelope.cargo)
            {
                return Ok(Some(picked));
            }
            self.kernel.clock.interruption().map_or(Ok(()), Err)?;
        }
        Ok(None)
    }
}
