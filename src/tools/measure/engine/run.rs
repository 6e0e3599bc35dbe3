//! The one loop that sends the users' steps when they are due, and counts their answers.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::activity::{Monitor, Reading};
use super::behaviour::{Behaviour, Judgement, Position};
use super::schedule::{Due, Length, Pace, Schedule};
use super::tally::{Tally, TimedStep};
use super::users::Users;
use crate::client::Running;
use crate::client::progress::Progress;
use crate::os::signals::Interruptible;
use crate::system::protocol::dialog::{Outcome, Step, StepResult};
use crate::system::source::counted;

/// How often the loop looks for Ctrl-C, and shows its progress.
const TICK: Duration = Duration::from_millis(100);
/// After this many steps the loop reads the answers, so that they are timed when they come.
const SENT_IN_A_ROW: usize = 32;
const MIN_WARM_UP: Duration = Duration::from_millis(200);
/// Beside the think time.
const MAX_WARM_UP: Duration = Duration::from_secs(10);
/// After the measured time, the run gives up on its last steps if none is answered for this long.
const LAST_STEPS_TIMEOUT: Duration = Duration::from_secs(30);
/// A user whose step no work process has run does not try again at once.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

enum Phase {
    WarmingUp,
    /// The monitor's reading took time, and the answers of that time belong to the warm-up.
    Beginning(Option<Reading>),
    Measuring {
        since: Instant,
        first: Option<Reading>,
    },
    /// No more steps are sent. Those that are under way still count, but not for the throughput.
    Ending,
}

struct Sent {
    due: Due,
    at: Instant,
}

enum UnderWay {
    Step(Sent),
    /// The `leave` with which a user gives up a pass. It is not measured.
    Leave,
}

struct Run<'a> {
    running: &'a Running<'a>,
    users: &'a mut Users,
    behaviour: &'a mut dyn Behaviour,
    monitor: Option<&'a Monitor>,
    tally: &'a mut Tally,
    progress: &'a mut dyn Progress,
    pace: Pace,
    schedule: Schedule,
    /// By user.
    under_way: Vec<Option<UnderWay>>,
    phase: Phase,
    began: Instant,
    last_answer: Instant,
    users_answered: usize,
    answers: u64,
}

/// Adds to `tally`, also if the run ends early. With a monitor, the tally gets the processes' activity too.
pub fn run(
    running: &Running,
    (users, behaviour, pace): (&mut Users, &mut dyn Behaviour, Pace),
    monitor: Option<&Monitor>,
    tally: &mut Tally,
    progress: &mut dyn Progress,
) -> Result<()> {
    let pauses = (0..behaviour.lines()).map(|line| behaviour.pause_before(line)).collect();
    let under_way = std::iter::repeat_with(|| None).take(users.count()).collect();
    let has_warm_up = matches!(pace.length, Length::Time { warm_up, .. } if warm_up != Some(Duration::ZERO));
    let first = monitor.filter(|_| !has_warm_up).map(|monitor| monitor.read(running));
    let began = Instant::now();
    let mut run = Run {
        schedule: Schedule::new(users.count(), pauses, pace, began),
        phase: if has_warm_up { Phase::WarmingUp } else { Phase::Measuring { since: Instant::now(), first } },
        running,
        users,
        behaviour,
        monitor,
        tally,
        progress,
        pace,
        under_way,
        began,
        last_answer: began,
        users_answered: 0,
        answers: 0,
    };
    let ended = run.until_the_end();
    run.stop_measuring();
    ended
}

impl Run<'_> {
    fn until_the_end(&mut self) -> Result<()> {
        let mut shown = self.began;
        loop {
            Interruptible::check()?;
            let now = Instant::now();
            self.change_phase(now);
            if self.is_over(now)? {
                return Ok(());
            }
            if now >= shown + TICK {
                self.show_progress(now);
                shown = now;
            }
            if !matches!(self.phase, Phase::Ending) {
                self.send_due(now)?;
            }
            let answers = self.users.answers(self.time_to_wait(now));
            let now = Instant::now();
            for (user, result) in answers {
                self.note_answer(user, *result, now)?;
            }
        }
    }

    /// When the present phase ends at the latest.
    fn phase_end(&self) -> Option<Instant> {
        let Length::Time { warm_up, measured } = self.pace.length else { return None };
        match self.phase {
            Phase::WarmingUp => {
                // At a fixed rate, the users come one by one however long it takes.
                let is_warm = self.users_answered == self.users.count() || self.pace.rate.is_some();
                let own = if is_warm { MIN_WARM_UP } else { MAX_WARM_UP + self.pace.think };
                Some(self.began + warm_up.unwrap_or(own))
            }
            Phase::Beginning(_) => Some(self.began),
            Phase::Measuring { since, .. } => Some(since + measured),
            Phase::Ending => None,
        }
    }

    fn change_phase(&mut self, now: Instant) {
        if self.phase_end().is_none_or(|end| now < end) {
            return;
        }
        match &mut self.phase {
            Phase::WarmingUp => {
                self.schedule.admit_all(now);
                self.phase = Phase::Beginning(self.monitor.map(|monitor| monitor.read(self.running)));
            }
            Phase::Beginning(first) => self.phase = Phase::Measuring { since: now, first: first.take() },
            Phase::Measuring { .. } | Phase::Ending => {
                if let Some((count, longest)) = self.schedule.overdue(now) {
                    self.tally.count_missed(count, longest);
                }
                self.stop_measuring();
                self.last_answer = Instant::now();
            }
        }
    }

    fn stop_measuring(&mut self) {
        let Phase::Measuring { since, first } = std::mem::replace(&mut self.phase, Phase::Ending) else { return };
        self.tally.span += since.elapsed();
        if let Some((monitor, first)) = self.monitor.zip(first) {
            self.tally.activity.add(monitor.activity_since(self.running, first));
        }
    }

    fn is_over(&mut self, now: Instant) -> Result<bool> {
        let (open, is_ending) = (self.schedule.under_way(), matches!(self.phase, Phase::Ending));
        if is_ending && open > 0 && now > self.last_answer + LAST_STEPS_TIMEOUT {
            self.tally.failed += open as u64;
            bail!("{} got no answer within {LAST_STEPS_TIMEOUT:?} after the measured time", counted(open, "step"));
        }
        Ok(self.schedule.is_finished() || (is_ending && open == 0))
    }

    fn time_to_wait(&self, now: Instant) -> Duration {
        let next_step = self.schedule.next_time().filter(|_| !matches!(self.phase, Phase::Ending));
        let until = next_step.into_iter().chain(self.phase_end()).fold(now + TICK, Instant::min);
        until.saturating_duration_since(Instant::now())
    }

    fn show_progress(&mut self, now: Instant) {
        match (&self.phase, self.pace.length) {
            (Phase::Measuring { since, .. }, Length::Time { measured, .. }) => {
                self.progress.show("measuring", Some((now - *since).div_duration_f64(measured)));
            }
            (_, Length::Passes(passes)) => {
                let all = passes as f64 * (self.users.count() * self.behaviour.lines()) as f64;
                self.progress.show("calling", Some(self.answers as f64 / all));
            }
            (Phase::Ending, _) => self.progress.show("waiting for the last steps", None),
            _ => self.progress.show("warming up", None),
        }
    }

    fn send_due(&mut self, now: Instant) -> Result<()> {
        for _ in 0..SENT_IN_A_ROW {
            let Some(due) = self.schedule.take_due(now) else { break };
            let Position { user, .. } = due.position;
            let logon = self.users.ensure_session(user, &self.running.system, self.progress);
            let session = self.users.session_of(user);
            let step = self.behaviour.step(due.position, session.id)?;
            self.under_way[user as usize - 1] = Some(UnderWay::Step(Sent { due, at: Instant::now() }));
            if let Err(error) = logon {
                Interruptible::check()?;
                let failure = Outcome::SystemFailure(format!("{error:#}"));
                // A logon may take seconds to fail, so the loop must look at the time again.
                return self.note_answer(user, StepResult { session_ended: true, ..failure.into() }, Instant::now());
            }
            session.send(step);
        }
        Ok(())
    }

    fn note_answer(&mut self, user: u32, result: StepResult, now: Instant) -> Result<()> {
        self.last_answer = now;
        let Sent { due, at } = match self.under_way[user as usize - 1].take() {
            Some(UnderWay::Step(sent)) => sent,
            Some(UnderWay::Leave) => {
                self.schedule.go_on(user, true, now);
                return Ok(());
            }
            None => return Ok(()),
        };
        self.answers += 1;
        self.users_answered += usize::from((due.position.pass, due.position.line) == (1, 0));
        let (usage, has_ended) = (result.record.as_ref().map(|record| record.usage), result.session_ended);
        let judgement = self.behaviour.judge(due.position, self.users.session_of(user).id, result)?;
        if matches!(self.phase, Phase::Measuring { .. } | Phase::Ending) {
            let step = usage.map(|usage| TimedStep {
                usage,
                pause: due.pause,
                late: at.saturating_duration_since(due.since),
                is_timed_from_due: self.pace.rate.is_some(),
                round_trip: now - at,
            });
            self.tally.count(step, judgement, matches!(self.phase, Phase::Measuring { .. }));
        }
        let gives_up = judgement != Judgement::AsPlanned;
        if gives_up && !has_ended && self.behaviour.lines() > 1 {
            // This pass's locks and modules must not join the next pass.
            self.under_way[user as usize - 1] = Some(UnderWay::Leave);
            self.users.session_of(user).send(Step::Leave);
        } else {
            self.schedule.go_on(user, gives_up || has_ended, if usage.is_some() { now } else { now + RETRY_PAUSE });
        }
        Ok(())
    }
}
