//! One run of the script, in which the tree says who goes next.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::count::Precedence;
use super::footprint::{Footprint, Tracker};
use super::outcome::{Outcome, Subject};
use super::plan::{Plan, Task, command_of};
use super::test_lab::TestLab;
use super::transcript::{Failure, SourceStep, Transcript, expecting};
use super::tree::Tree;
use crate::report::{Report, ResultCode};
use crate::system::protocol::stepping::{Actor, Held, Obstacle, Touch, TurnReport};
use crate::system::source::BadInput;
use crate::system::verbs::HeldStep;
use crate::tools::command::Command;
use crate::tools::script::{Answered, Line};
use crate::tools::session::Verb;
use crate::tools::session::answer::Answer;
use crate::tools::session::standing::Standing;

const MAX_STEPS: usize = 2000;

#[derive(Default)]
pub struct Ordering {
    pub outcome: Outcome,
    pub transcript: Transcript,
    pub actors: Vec<Actor>,
    /// One for each of `actors`, which has the actor of each step.
    pub precedences: Vec<Precedence>,
    pub tracker: Tracker,
}

/// How far a session has come.
struct Cursor<'a> {
    /// Its lines that have not ended.
    tasks: &'a [Task],
    is_paused: bool,
    /// The transcript has the first of them. It leaves out the tries that were blocked.
    is_shown: bool,
    is_stepping: bool,
    /// The transcript has switched stepping on. It need not for lines that are one step anyway.
    shows_stepping: bool,
}

enum Tried {
    /// With the update requests and tasks that the step has set going.
    Moved(Footprint, Vec<Actor>),
    Blocked(Footprint, Stuck),
}

struct Stuck {
    actor: Actor,
    obstacle: Obstacle,
    waits_for: Option<Actor>,
    sentence: String,
}

impl Stuck {
    /// The order in which real waits run out: seconds for a lock, more for the database, minutes for an update, and an hour for a task.
    fn timeout_rank(&self) -> Option<u8> {
        match self.obstacle {
            Obstacle::Lock(_) | Obstacle::InheritedLock(_) => Some(0),
            // Update requests that wait for each other's rows. The one that gives up is tried again.
            Obstacle::WriteLock if matches!(self.actor.held, Some((Held::Update, _))) => Some(4),
            _ if matches!(self.actor.held, Some((Held::Update, _))) => None,
            Obstacle::WriteLock => Some(1),
            Obstacle::Update(_) => Some(2),
            Obstacle::Task(_) => Some(3),
            Obstacle::Deactivated | Obstacle::Unavailable | Obstacle::NoProcess => None,
        }
    }
}

struct Run<'a, 'b> {
    /// The update request that has just given up its wait for a row, and must begin anew.
    given_up: Option<Actor>,
    test_lab: &'b mut TestLab<'a>,
    tree: &'b mut Tree,
    plan: &'a Plan,
    round: usize,
    cursors: BTreeMap<&'a str, Cursor<'a>>,
    /// The step that each actor's next one has to follow.
    last_steps: BTreeMap<Actor, usize>,
    /// The request that a session's `commit wait` waits for, or the task that it receives at once.
    awaited: BTreeMap<Actor, Actor>,
    ordering: Ordering,
}

pub fn run(test_lab: &mut TestLab, tree: &mut Tree) -> Result<Ordering> {
    test_lab.prepare()?;
    let plan = test_lab.plan;
    let cursor = |tasks| Cursor { tasks, is_paused: false, is_shown: false, is_stepping: false, shows_stepping: false };
    let cursors = plan.sessions.iter().map(|(name, tasks)| (name.as_str(), cursor(tasks))).collect();
    let (last_steps, awaited, ordering) = Default::default();
    let mut run = Run { given_up: None, test_lab, tree, plan, round: 0, cursors, last_steps, awaited, ordering };
    for (number, round) in plan.rounds.iter().enumerate() {
        run.round = number;
        round.logons.iter().try_for_each(|logon| run.command(logon))?;
        plan.sessions.iter().try_for_each(|(name, _)| run.prepare_session(name))?;
        while run.step()? {}
        round.command.iter().try_for_each(|command| run.command(command))?;
    }
    if let Some(database) = run.test_lab.database() {
        run.ordering.outcome.note_data(database);
    }
    Ok(run.ordering)
}

impl<'a> Run<'a, '_> {
    fn command(&mut self, line: &Line) -> Result<()> {
        if let Some(Command::Session { session, .. }) = command_of(line) {
            self.switch_stepping(session, false, false)?;
            self.ordering.tracker.lose_track(&Actor::session(session));
        }
        let answered = self.test_lab.run(line)?;
        self.test_lab.settle_after(line)?;
        self.ordering.transcript.add_line(line);
        self.judge(line, line, &answered);
        Ok(())
    }

    /// Books the answer to the transcript's last line.
    fn judge(&mut self, line: &Line, judge: &Line, answered: &Answered) {
        let report = &answered.report;
        let cause = match &judge.expectation {
            Some(expectation) => expectation.mismatch(report),
            None => (report.result == ResultCode::Error).then(|| report.message.clone().unwrap_or_default()),
        };
        self.ordering.outcome.note_answer(line, answered, cause.is_some());
        if let Some(cause) = cause {
            self.ordering.transcript.fail(Failure {
                line: judge.number,
                cause,
                had_expectation: judge.expectation.is_some(),
            });
        }
        if let Some(Command::Logon(logon)) = command_of(line)
            && let Some(Answer::LoggedOn { .. }) = answered.answer
            && let Some(cursor) = self.cursors.get_mut(logon.session.as_str())
        {
            cursor.is_stepping = false;
            cursor.shows_stepping = false;
        }
    }

    /// Only a stepped line tells what it has used, so a reduced search steps all.
    fn prepare_session(&mut self, name: &str) -> Result<()> {
        let tasks = self.cursors.get(name).map_or(&[][..], |cursor| cursor.tasks);
        let due = || tasks.iter().take_while(|task| task.round <= self.round);
        let is_needed = due().any(Task::needs_stepping);
        if is_needed || (self.tree.is_reduced() && due().next().is_some()) {
            self.switch_stepping(name, true, is_needed)?;
        }
        Ok(())
    }

    /// Unless it `is_needed`, switching on is left out of the transcript.
    fn switch_stepping(&mut self, name: &str, on: bool, is_needed: bool) -> Result<()> {
        let Some(cursor) = self.cursors.get_mut(name) else { return Ok(()) };
        // It fails if the session is not logged on, and then its next line says so.
        if cursor.is_stepping != on
            && matches!(self.test_lab.say(name, Verb::Stepping(on))?.answer, Some(Answer::Noted))
        {
            cursor.is_stepping = on;
        }
        let shows = cursor.is_stepping && (is_needed || cursor.shows_stepping);
        if std::mem::replace(&mut cursor.shows_stepping, shows) != shows {
            let text = format!("{name}: stepping {}", if shows { "on" } else { "off" });
            self.ordering.transcript.add(text, String::new());
        }
        Ok(())
    }

    fn task(&self, actor: &Actor) -> Option<&'a Task> {
        let cursor = self.cursors.get(actor.session.as_str()).filter(|_| actor.held.is_none())?;
        cursor.tasks.first().filter(|task| task.round <= self.round)
    }

    /// The actors that have something to do, in the order in which `run` would take them.
    fn actors(&self) -> Vec<Actor> {
        let sessions = self.plan.sessions.iter().map(|(name, _)| Actor::session(name));
        let mut sessions: Vec<_> = sessions.filter_map(|actor| Some((self.task(&actor)?.line.number, actor))).collect();
        sessions.sort();
        self.test_lab.held_actors().into_iter().chain(sessions.into_iter().map(|(_, actor)| actor)).collect()
    }

    /// Lets somebody take a step. False at the end of the round.
    fn step(&mut self) -> Result<bool> {
        let (mut actors, given_up) = (self.actors(), self.given_up.take());
        // In a real deadlock, the rows that the victim frees go to their waiters at once.
        actors.retain(|actor| Some(actor) != given_up.as_ref());
        if let Some(last) = self.ordering.actors.get(MAX_STEPS) {
            bail!(BadInput(format!(
                "an ordering has not ended after {MAX_STEPS} steps, which is the limit; the last was by {last}. \
                 Let its program make fewer lock and database calls"
            )));
        }
        let mut stuck = Vec::new();
        for actor in self.tree.rank(&actors) {
            match self.try_step(&actor, false)? {
                Tried::Moved(footprint, started) => {
                    self.tree.take(footprint, started);
                    return Ok(true);
                }
                Tried::Blocked(footprint, blocked) => {
                    self.tree.block(&footprint);
                    stuck.push(blocked);
                }
            }
        }
        self.tree.take_barrier(None);
        stuck.sort_by_key(|stuck| actors.iter().position(|actor| *actor == stuck.actor));
        self.time_out(&stuck)
    }

    /// Nobody can move, so time passes until a wait runs out. False if all may wait for the next command.
    fn time_out(&mut self, stuck: &[Stuck]) -> Result<bool> {
        let is_due = |stuck: &Stuck| match self.task(&stuck.actor) {
            Some(task) => task.due <= self.round,
            None => stuck.timeout_rank().is_some(),
        };
        if !stuck.iter().any(is_due) {
            return Ok(false);
        }
        if let Some(cycle) = cycle(stuck) {
            self.ordering.outcome.note(Subject::Deadlock, cycle);
        }
        let least = stuck.iter().filter_map(Stuck::timeout_rank).min();
        let mut first = Vec::new();
        for stuck in stuck.iter().filter(|stuck| stuck.timeout_rank().is_some()) {
            let text = self.shown(&stuck.actor);
            self.ordering.transcript.add(text, stuck.sentence.clone());
            if stuck.timeout_rank() == least {
                first.push(stuck.actor.clone());
            }
        }
        let Some(actor) = self.tree.rank_timeouts(&first).into_iter().next() else {
            bail!(
                "nobody can go on, and no wait can run out: {}",
                stuck.iter().map(|stuck| format!("{} {}", stuck.actor, stuck.sentence)).collect::<Vec<_>>().join("; ")
            );
        };
        if let Tried::Blocked(_, stuck) = self.try_step(&actor, true)? {
            bail!("{actor} cannot go on, even after its time has run out: it {}", stuck.sentence);
        }
        self.tree.take_barrier(Some(actor));
        Ok(true)
    }

    /// The transcript's line for a session's next try: its script line the first time, and `step` from then on.
    fn shown(&mut self, actor: &Actor) -> String {
        if actor.held.is_some() {
            return held_line(actor, &self.test_lab.held_actors());
        }
        let task = self.task(actor);
        let mut was_shown = false;
        if let Some(cursor) = self.cursors.get_mut(actor.session.as_str()) {
            was_shown = cursor.is_shown;
            cursor.is_shown = true;
        }
        match task {
            Some(task) if !was_shown => task.line.text.clone(),
            _ => format!("{actor}: step"),
        }
    }

    fn try_step(&mut self, actor: &Actor, times_out: bool) -> Result<Tried> {
        let requests = self.test_lab.held_actors();
        let task = self.task(actor);
        let answered = match (task, actor.held) {
            (Some(task), _) => self.give_session_its_turn(&actor.session, task, times_out)?,
            (None, Some((kind, number))) => {
                self.test_lab.say(&actor.session, Verb::StepHeld(HeldStep { kind, number: Some(number), times_out }))?
            }
            (None, None) => bail!("{actor} has no line left"),
        };
        let standing = standing_after(&answered);
        let mut started = self.test_lab.held_actors();
        started.retain(|held| !requests.contains(held));
        let footprint = self.ordering.tracker.footprint(actor, &turn_report_of(&answered), &started);
        if times_out && actor.held.is_some() && standing.turn_report.blocked == Some(Obstacle::Unavailable) {
            self.given_up = Some(actor.clone());
        } else if let (Some(obstacle), Some(sentence)) = (standing.turn_report.blocked, standing.obstacle()) {
            let stuck = Stuck { actor: actor.clone(), obstacle, waits_for: standing.waits_for, sentence };
            return Ok(Tried::Blocked(footprint, stuck));
        }
        let may_wait = standing.turn_report.pause.as_ref().is_some_and(|pause| pause.may_wait);
        self.book_step(actor, &started, may_wait);
        let TurnReport { did, place, touches, .. } = standing.turn_report;
        if touches != [Touch::Wait] {
            let did = did.or_else(|| task.map(|task| task.line.text.clone())).unwrap_or_default();
            self.ordering.transcript.add_source_step(SourceStep { actor: actor.to_string(), place, did });
        }
        match task {
            Some(task) => self.note_sessions_step(actor, task, &answered, times_out)?,
            None => self.note_held_step(actor, &requests, &answered, times_out),
        }
        Ok(Tried::Moved(footprint, started))
    }

    /// Begins the session's next line, or goes on with it if it is paused.
    fn give_session_its_turn(&mut self, name: &str, task: &Task, times_out: bool) -> Result<Answered> {
        let answered = match self.cursors.get(name).is_some_and(|cursor| cursor.is_paused) {
            true => self.test_lab.say(name, Verb::Resume { times_out })?,
            false => self.test_lab.run(&task.line)?,
        };
        if let Some(cursor) = self.cursors.get_mut(name) {
            cursor.is_paused = standing_after(&answered).turn_report.pause.is_some();
        }
        Ok(answered)
    }

    /// `requests` were open before the step.
    fn note_held_step(&mut self, actor: &Actor, requests: &[Actor], answered: &Answered, times_out: bool) {
        let text = held_line(actor, requests) + if times_out { " timeout" } else { "" };
        self.ordering.transcript.add(text, standing_after(answered).turn_report.did.unwrap_or_default());
        let Report { result, message, .. } = &answered.report;
        if *result != ResultCode::Ok {
            let failure = format!("{} {}", result.name(), message.as_deref().unwrap_or_default());
            self.ordering.outcome.note(Subject::Held(actor.to_string()), failure);
        }
    }

    fn note_sessions_step(&mut self, actor: &Actor, task: &Task, answered: &Answered, times_out: bool) -> Result<()> {
        let turn_report = standing_after(answered).turn_report;
        let has_ended = turn_report.pause.is_none();
        let shown = self.shown(actor);
        let text = if times_out { format!("{actor}: step timeout") } else { shown };
        // A line with one verb says itself which call it makes, so its comment has only an unusual answer.
        let comment = if text != task.line.text || task.is_call() {
            turn_report.did.unwrap_or_default()
        } else if has_ended {
            Some(Outcome::answer_text(&task.line, answered)).filter(|text| text != "ok").unwrap_or_default()
        } else {
            String::new()
        };
        if !has_ended {
            self.ordering.transcript.add(text, comment);
            return Ok(());
        }
        self.ordering.transcript.add(expecting(&text, &task.judge), comment);
        self.judge(&task.line, &task.judge, answered);
        if let Some(cursor) = self.cursors.get_mut(actor.session.as_str()) {
            cursor.tasks = &cursor.tasks[1..];
            cursor.is_shown = false;
        }
        self.prepare_session(&actor.session)
    }

    /// Notes which earlier step this one had to follow. It has set `started` going.
    fn book_step(&mut self, actor: &Actor, started: &[Actor], may_wait: bool) {
        let Ordering { actors, precedences, transcript, .. } = &mut self.ordering;
        let index = actors.len();
        let follows = self.awaited.remove(actor).unwrap_or_else(|| actor.clone());
        precedences.push(Precedence { round: self.round, after: self.last_steps.get(&follows).copied() });
        transcript.count_step(actors.last() != Some(actor));
        actors.push(actor.clone());
        self.last_steps.insert(actor.clone(), index);
        for committed in started {
            if may_wait {
                self.awaited.insert(actor.clone(), committed.clone());
            }
            self.last_steps.insert(committed.clone(), index);
        }
    }
}

/// The line that gives an update request or a task its turn, while these are open.
fn held_line(actor: &Actor, open: &[Actor]) -> String {
    let Actor { session, held: Some((kind, number)) } = actor else { return String::new() };
    let is_oldest = open.iter().find(|other| other.is(*kind, session)) == Some(actor);
    format!("{session}: step-{}{}", kind.name(), if is_oldest { String::new() } else { format!(" {number}") })
}

fn standing_after(answered: &Answered) -> Standing {
    answered.answer.as_ref().map(Answer::standing).unwrap_or_default()
}

/// A line that no work process has stepped, such as a `logon`, may have done anything.
fn turn_report_of(answered: &Answered) -> TurnReport {
    let turn_report = standing_after(answered).turn_report;
    let is_stepped = match &answered.answer {
        Some(Answer::Step(step)) => step.standing.is_some(),
        Some(Answer::HeldStep { .. } | Answer::NoProcess(_) | Answer::Noted) => true,
        _ => false,
    };
    if is_stepped { turn_report } else { TurnReport { touches: vec![Touch::Anything], ..turn_report } }
}

/// Those who wait for each other, as a sentence.
fn cycle(stuck: &[Stuck]) -> Option<String> {
    let next = |actor: &&Actor| stuck.iter().find(|stuck| stuck.actor == **actor)?.waits_for.as_ref();
    let cycles = stuck.iter().filter_map(|start| {
        let chain: Vec<&Actor> = std::iter::successors(Some(&start.actor), next).take(stuck.len() + 1).collect();
        let length = chain.iter().skip(1).position(|actor| **actor == start.actor)?;
        Some(chain[..length + 2].to_vec())
    });
    let names: Vec<String> =
        cycles.min_by_key(|cycle| (cycle[0].held, cycle[0]))?.into_iter().map(Actor::to_string).collect();
    Some(format!("{} waits for {}", names[0], names[1..].join(", which waits for ")))
}
