//! Books the turns of stepped sessions, and gives their update requests and tasks theirs.

use anyhow::{Context, Result};

use super::Sessions;
use super::answer::Answer;
use super::standing::Standing;
use super::stepping::{BusyProcess, HeldTask, Request};
use crate::client::progress::Progress;
use crate::lock::InstanceId;
use crate::system::protocol::WorkKind;
use crate::system::protocol::dialog::{Step, StepResult};
use crate::system::protocol::program::Caller;
use crate::system::protocol::stepping::{Actor, Held, Obstacle, TurnReport};
use crate::system::source::BadInput;
use crate::system::verbs::HeldStep;

impl Sessions {
    /// The update requests that wait for `step-update`, oldest first, and then the tasks that wait for `step-task`.
    pub fn held_actors(&self) -> Vec<Actor> {
        let requests = self.stepping.requests.iter().map(|request| &request.actor);
        requests.chain(self.stepping.tasks.iter().map(|task| &task.actor)).cloned().collect()
    }

    /// How many dialog processes the busiest instance has left if all its sessions are paused. `None` if it has too few.
    pub fn spare_dialog_processes(&self) -> Option<usize> {
        let spare = |named: &super::NamedSession| {
            let home = named.session.id.instance();
            let sessions = self.named.values().filter(|other| other.session.id.instance() == home).count();
            usize::from(named.system.landscape.instance(home)?.count(WorkKind::Dialog)).checked_sub(sessions)
        };
        self.named.values().map(spare).min().unwrap_or(Some(0))
    }

    /// Books the turn of a session or a task.
    pub fn account(&mut self, actor: Actor, instance: InstanceId, mut turn_report: TurnReport) -> Standing {
        for &task in &turn_report.due {
            let actor = self.stepping.new_actor(&actor.session, Held::Update);
            self.stepping.requests.push(Request { actor, task, runner: None });
        }
        for (task, on) in turn_report.started.drain(..) {
            let (actor, caller) = (self.stepping.new_actor(&actor.session, Held::Task), actor.clone());
            self.stepping.tasks.push(HeldTask { actor, caller, task, on, runner: None });
        }
        if turn_report.pause.is_none() {
            self.stepping.ended_tasks.remove(&actor);
        }
        self.stand(actor, (instance, WorkKind::Dialog), turn_report)
    }

    fn stand(&mut self, actor: Actor, (instance, kind): (InstanceId, WorkKind), turn_report: TurnReport) -> Standing {
        let waits_for = match turn_report.blocked {
            Some(Obstacle::Lock(id)) => {
                let named = self.named.iter().find(|(_, named)| named.session.id == id);
                named.map(|(name, _)| Actor::session(name)).or_else(|| self.stepping.running_in(id))
            }
            Some(Obstacle::Task(number)) => {
                let mut own = self.stepping.tasks.iter().filter(|held| held.caller == actor);
                own.find(|held| held.task.id.number == number).map(|held| held.actor.clone())
            }
            Some(Obstacle::InheritedLock(id) | Obstacle::Update(id)) => self.stepping.request(id),
            // A try does not tell whose row it has met.
            Some(Obstacle::WriteLock) => match self.stepping.writers_beside(&actor).collect::<Vec<_>>()[..] {
                [only] => Some(only.clone()),
                _ => None,
            },
            _ => None,
        };
        match turn_report.pause.clone() {
            Some(pause) => self.stepping.paused.insert(actor, BusyProcess { instance, kind, pause }),
            None => self.stepping.paused.remove(&actor),
        };
        Standing { turn_report, waits_for }
    }

    pub fn step_held(&mut self, name: &str, step: HeldStep, progress: &mut dyn Progress) -> Result<Answer> {
        let HeldStep { kind, number, times_out } = step;
        self.find(name)?;
        let is_meant =
            |actor: &Actor| actor.is(kind, name) && number.is_none_or(|number| actor.held == Some((kind, number)));
        let which = number.map(|number| format!(" {number}")).unwrap_or_default();
        let none = |what, how| {
            BadInput(format!("{name} has no open {what}{which} that was {how} after `{name}: stepping on`"))
        };
        match kind {
            Held::Update => {
                let index = self.stepping.requests.iter().position(|request| is_meant(&request.actor));
                self.step_update(name, index.ok_or_else(|| none("update request", "committed"))?, times_out, progress)
            }
            Held::Task => {
                let index = self.stepping.tasks.iter().position(|task| is_meant(&task.actor));
                self.step_task(name, index.ok_or_else(|| none("task", "started"))?, times_out, progress)
            }
        }
    }

    fn step_task(&mut self, name: &str, index: usize, times_out: bool, progress: &mut dyn Progress) -> Result<Answer> {
        let system = self.find(name)?.system.clone();
        let HeldTask { actor, task, on, runner, .. } = &self.stepping.tasks[index];
        let (actor, turn) = (actor.clone(), self.stepping.turn(actor, times_out));
        let tag = match runner {
            Some(session) => session.send(Step::Resume(turn)),
            None => {
                let first = system.landscape.instance(on.unwrap_or(task.id.caller.instance()));
                let others = system.landscape.instances.iter().filter(|other| on.is_none() && !other.is_clustered());
                let mut free =
                    first.into_iter().chain(others).filter(|it| self.stepping.has_process(it, WorkKind::Dialog));
                let mut logon =
                    |instance| self.front_end.logon(&system, instance, &task.caller, WorkKind::Dialog, progress);
                let Some(session) = free.find_map(|instance| logon(instance).ok()) else {
                    return Ok(Answer::NoProcess(format!("no dialog work process is free for {actor}")));
                };
                let tag = session.send_stepped(Step::RunTask(Box::new(task.clone())), Some(turn));
                self.stepping.tasks[index].runner = Some(session);
                tag
            }
        };
        let session = self.stepping.tasks[index].runner.as_ref().context("the task has no session")?;
        let (instance, mut result) = (session.id.instance(), session.wait(tag, progress)?);
        let (turn_report, outcome, fates) =
            (*result.turn_report.take().unwrap_or_default(), result.outcome.clone(), result.fates.clone());
        if turn_report.pause.is_none() {
            let HeldTask { caller, task, .. } = self.stepping.tasks.remove(index);
            if self.stepping.paused.contains_key(&caller) {
                self.stepping.ended_tasks.entry(caller).or_default().push((task.id.number, result.for_caller()));
            }
        }
        Ok(Answer::HeldStep { outcome, fates, standing: self.account(actor, instance, turn_report) })
    }

    fn step_update(
        &mut self,
        name: &str,
        index: usize,
        times_out: bool,
        progress: &mut dyn Progress,
    ) -> Result<Answer> {
        let named = self.find(name)?;
        let (system, home, holder) = (named.system.clone(), named.session.id.instance(), named.holder.clone());
        let Request { actor, task, runner } = &mut self.stepping.requests[index];
        let (actor, task, runner) = (actor.clone(), *task, runner.take());
        let turn = self.stepping.turn(&actor, times_out);
        let (tag, session, kind) = match runner {
            Some((session, kind)) => (session.send(Step::Resume(turn)), session, kind),
            None => {
                let landscape = &system.landscape;
                let servers = |kind| {
                    landscape.instance(home).into_iter().flat_map(move |home| landscape.update_servers(home, kind))
                };
                let kind = if servers(task.kind()).next().is_some() { task.kind() } else { WorkKind::Update };
                // A single process takes its tasks in their order.
                let is_behind = servers(kind).map(|server| server.count(kind)).sum::<u16>() == 1
                    && self.stepping.requests[..index].iter().any(|earlier| earlier.task.kind() == task.kind());
                let mut free = servers(kind).filter(|server| !is_behind && self.stepping.has_process(server, kind));
                let caller = Caller::new(holder, None);
                let Some(session) =
                    free.find_map(|server| self.front_end.logon(&system, server, &caller, kind, progress).ok())
                else {
                    return Ok(Answer::NoProcess(format!("no update work process is free for {actor}")));
                };
                (session.send_stepped(Step::RunUpdate(task), Some(turn)), session, kind)
            }
        };
        let (process, result) = ((session.id.instance(), kind), session.wait(tag, progress));
        let StepResult { outcome, fates, turn_report, .. } = match result {
            Ok(result) => result,
            Err(interrupted) => {
                self.stepping.requests[index].runner = Some((session, kind));
                return Err(interrupted.into());
            }
        };
        let turn_report = *turn_report.unwrap_or_default();
        if turn_report.pause.is_some() {
            self.stepping.requests[index].runner = Some((session, kind));
        } else {
            match turn_report.due.first() {
                Some(&next) => self.stepping.requests[index].task = next,
                None => drop(self.stepping.requests.remove(index)),
            }
            session.step(Step::Logoff, progress)?;
        }
        Ok(Answer::HeldStep { outcome, fates, standing: self.stand(actor, process, turn_report) })
    }
}
