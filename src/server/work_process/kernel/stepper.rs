//! A step that pauses before each call that others could notice, until its front end gives it a turn.
//!
//! A call that would wait is tried once in each turn. If it cannot go on, nothing has changed, and the
//! step stays paused before it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{AssignmentClock, Connection, Dispatcher};
use crate::lock::InstanceId;
use crate::server::meter::Meter;
use crate::system::protocol::dialog::Step;
use crate::system::protocol::dispatch::{ToDispatcher, ToWorkProcess};
use crate::system::protocol::enqueue::Operation;
use crate::system::protocol::parallel::{ParallelResult, ParallelTask};
use crate::system::protocol::program::SourceLine;
use crate::system::protocol::record::TimePart;
use crate::system::protocol::stepping::{Obstacle, Pause, Touch, Turn, TurnReport};
use crate::system::protocol::update::UpdateTask;
use crate::system::source::brief;

/// How often a paused step looks for an interruption, since a signal does not end the wait for a message.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A turn report must fit into a frame.
const MAX_TOUCHES: usize = 200;

/// The error says why the step was told to stop.
type Turned = Result<(), String>;

pub struct Stepper {
    dispatcher: Dispatcher,
    clock: Rc<AssignmentClock>,
    connection: Rc<Connection>,
    meter: Rc<Meter>,
    /// Only while a stepped step runs.
    state: RefCell<Option<State>>,
}

#[derive(Default)]
pub struct State {
    turn: Turn,
    turn_report: TurnReport,
    /// The program's line that makes the next call.
    next_place: Option<Box<SourceLine>>,
    /// This turn's call has been made.
    is_spent: bool,
    lacks_answer: bool,
    /// This turn has written under SQLite. Nobody can see what follows up to the commit.
    took_write_lock: bool,
    /// The last call, if it was a lock request that was refused, and how often.
    pub refused: Option<(Step, u32)>,
    slept: Duration,
    paused: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// No other step can hold this call up.
    Free,
    /// Needs SQLite's write lock.
    Write,
    Wait,
}

impl Stepper {
    pub fn new(
        dispatcher: Dispatcher,
        clock: Rc<AssignmentClock>,
        connection: Rc<Connection>,
        meter: Rc<Meter>,
    ) -> Self {
        Self { dispatcher, clock, connection, meter, state: RefCell::default() }
    }

    pub fn begin_stepping(&self, turn: Turn) {
        self.state.replace(Some(State { turn, ..State::default() }));
    }

    pub fn end_stepping(&self) -> Option<Box<TurnReport>> {
        self.state.take().map(|state| Box::new(state.turn_report))
    }

    #[inline]
    pub fn is_stepping(&self) -> bool {
        self.state.borrow().is_some()
    }

    /// Does nothing unless a stepped step runs.
    pub fn with<T: Default>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        self.state.borrow_mut().as_mut().map(work).unwrap_or_default()
    }

    /// Notes what this turn has used.
    pub fn touch(&self, touch: Touch) {
        self.with(|state| {
            let touches = &mut state.turn_report.touches;
            let touch = if touches.len() < MAX_TOUCHES { touch } else { Touch::Anything };
            if !touches.contains(&touch) {
                touches.push(touch);
            }
        });
    }

    /// The same for a request to the lock table.
    #[cold]
    pub fn touch_locks(&self, operation: &Operation) {
        match operation {
            Operation::Locks { enqueues, dequeues } => {
                enqueues.iter().chain(dequeues).for_each(|lock| self.touch(Touch::Lock(lock.key.clone())));
            }
            Operation::Release { .. } | Operation::Inherit | Operation::ReleaseInherited { .. } => {
                self.touch(Touch::OwnLocks);
            }
            Operation::Read { .. } | Operation::Heirs { .. } => self.touch(Touch::AllLocks { writes: false }),
            Operation::ReleaseSession { .. } | Operation::Announce { .. } => self.touch(Touch::Anything),
            Operation::Life => {}
        }
    }

    pub fn set_place(&self, place: Option<SourceLine>) {
        self.with(|state| state.next_place = place.map(Box::new));
    }

    pub fn times_out(&self) -> bool {
        self.with(|state| state.turn.times_out)
    }

    /// Under row locks, only a try can tell whether a write must wait.
    fn is_write_locked(&self) -> bool {
        self.with(|state| state.turn.write_locked) && !self.connection.has_row_locks()
    }

    /// Returns at the next turn.
    fn pause(&self, next: &str, access: Access, blocked: Option<Obstacle>) -> Turned {
        let pause =
            Some(Pause { next: next.into(), may_wait: access == Access::Wait, writing: self.connection.is_writing() });
        let mut turn_report =
            TurnReport { blocked, pause, ..self.with(|state| std::mem::take(&mut state.turn_report)) };
        if blocked.is_some() {
            turn_report.did = None;
            turn_report.place = None;
        }
        let began = Instant::now();
        let _paused = self.meter.section(TimePart::RollWait, || "paused by stepping".into());
        self.clock.interruption().map_or(Ok(()), Err)?;
        self.dispatcher.tell(&ToDispatcher::Paused(Box::new(turn_report)));
        let turn = loop {
            if let Some(ToWorkProcess::Resume(turn)) = self.dispatcher.await_message(POLL_INTERVAL) {
                break turn;
            }
            self.clock.interruption().map_or(Ok(()), Err)?;
        };
        self.with(|state| {
            state.turn = turn;
            state.is_spent = false;
            state.paused += began.elapsed();
        });
        Ok(())
    }

    /// Returns when this call may be made.
    pub fn await_turn(&self, access: Access, call: impl FnOnce() -> String) -> Turned {
        if !self.is_stepping() {
            return Ok(());
        }
        let call = call();
        if self.with(|state| state.is_spent) {
            self.pause(&call, access, None)?;
        }
        while access == Access::Write && self.is_write_locked() && !self.times_out() {
            self.pause(&call, access, Some(Obstacle::WriteLock))?;
        }
        if access == Access::Write {
            self.touch(Touch::WriteLock);
        }
        self.with(|state| {
            state.is_spent = true;
            state.turn_report.place = state.next_place.take();
            state.lacks_answer = true;
            state.took_write_lock = false;
            state.turn_report.did = Some(call);
            state.refused = None;
        });
        Ok(())
    }

    /// The call could not go on. Returns when it is to be tried again.
    pub fn await_retry(&self, obstacle: Obstacle) -> Turned {
        let Some(call) = self.with(|state| state.turn_report.did.take()) else { return Ok(()) };
        self.with(|state| state.next_place = state.turn_report.place.take());
        self.pause(&call, Access::Wait, Some(obstacle))?;
        self.await_turn(Access::Wait, || call)
    }

    /// The call has only ended a wait, so the next one shares its turn.
    pub fn keep_turn(&self) {
        self.touch(Touch::Wait);
        self.with(|state| state.is_spent = false);
    }

    #[inline]
    pub fn await_database(&self, writes: bool, call: impl FnOnce() -> String) -> Turned {
        // Beside the one writer of SQLite, nothing can happen in the database.
        if !self.is_stepping() || (self.connection.is_writing() && !self.connection.has_row_locks()) {
            self.with(|state| {
                state.lacks_answer = false;
                state.turn_report.has_read_under_write_lock |= !writes;
            });
            return Ok(());
        }
        self.await_turn(if writes { Access::Write } else { Access::Free }, || brief(&call()))?;
        // Under row locks, others can write before this one's commit.
        self.with(|state| state.took_write_lock = writes && !self.connection.has_row_locks());
        Ok(())
    }

    /// Before a program's own writes are committed. A lock call may have come since they were made.
    pub fn await_database_commit(&self) -> Turned {
        match self.connection.is_writing() && !self.with(|state| state.took_write_lock) {
            true => self.await_turn(Access::Free, || "commit its writes".into()),
            false => Ok(()),
        }
    }

    /// Before a write that only the system reads, and that needs a turn only if it has to wait.
    pub fn await_write_lock(&self, call: &str) -> Turned {
        self.touch(Touch::WriteLock);
        match self.is_write_locked() {
            true => self.await_turn(Access::Write, || call.into()),
            false => Ok(()),
        }
    }

    #[inline]
    pub fn note_answer(&self, answer: impl FnOnce() -> String) {
        self.with(|state| {
            if std::mem::take(&mut state.lacks_answer)
                && let Some(did) = &mut state.turn_report.did
            {
                *did = format!("{did} → {}", brief(&answer()));
            }
        });
    }

    /// A stepped step leaves an update task to its front end, which gives that its turns.
    pub fn hold_back(&self, task: UpdateTask) {
        self.with(|state| state.turn_report.due.push(task));
    }

    /// The same for a parallel task.
    pub fn hold_task(&self, task: ParallelTask, on: Option<InstanceId>) {
        self.with(|state| state.turn_report.started.push((task, on)));
    }

    pub fn result_of_task(&self, number: u32) -> Option<ParallelResult> {
        self.with(|state| state.turn.ended_tasks.iter().find(|(ended, _)| *ended == number).map(|(_, it)| it.clone()))
    }

    /// Gives an update task back that cannot begin.
    pub fn decline(&self, task: UpdateTask, obstacle: Obstacle) {
        self.with(|state| {
            state.turn_report = TurnReport { blocked: Some(obstacle), due: vec![task], ..TurnReport::default() }
        });
    }

    /// Turns decide what comes first, so a sleep only moves the program's clock. False if it must be slept.
    pub fn skip_sleep(&self, time: Duration) -> bool {
        self.with(|state| state.slept = state.slept.saturating_add(time));
        self.is_stepping()
    }

    /// A program's clock, which stands still in a pause.
    pub fn stepped_time(&self) -> Instant {
        let (now, (slept, paused)) = (Instant::now(), self.with(|state| (state.slept, state.paused)));
        now.checked_sub(paused).and_then(|time| time.checked_add(slept)).unwrap_or(now)
    }
}
