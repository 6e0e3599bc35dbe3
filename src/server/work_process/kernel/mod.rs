//! What a work process offers to whatever it runs: the lock table, the database, its dispatcher, the log.

mod clock;
mod connection;
mod dispatcher;
mod roll_outs;
mod stepper;

use std::cell::{Ref, RefCell};
use std::rc::Rc;

use self::clock::AssignmentClock;
pub use self::clock::TimeLimit;
use self::connection::Connection;
use self::dispatcher::Dispatcher;
use self::roll_outs::RollOuts;
pub use self::stepper::Access;
use self::stepper::Stepper;
use super::RollArea;
use crate::lock::{InstanceId, Verdict};
use crate::server::database::{self, Database, DatabaseError, ROW_LOCK_HELD, Statement};
use crate::server::enqueue::{Client, DispatcherLine, Persistence};
use crate::server::meter::Meter;
use crate::server::transaction::Failure;
use crate::system::journal::Journal;
use crate::system::landscape::{Instance, Landscape, Settings, System};
use crate::system::protocol::WorkKind;
use crate::system::protocol::control::JournalKind;
use crate::system::protocol::dialog::LockOptions;
use crate::system::protocol::dispatch::{Cargo, Cleanup, Envelope, ToDispatcher};
use crate::system::protocol::dump::{Backtrace, ShortDump};
use crate::system::protocol::enqueue::{Operation, Requester};
use crate::system::protocol::event::Event;
use crate::system::protocol::record::Work;
use crate::system::protocol::stepping::Obstacle;
use crate::system::protocol::update::UpdateTask;
use crate::system::protocol::work_process::HoldReason;

pub struct Kernel {
    /// `system` and `instance` are as they were at the process's start. [`Self::settings`] has the present values.
    pub system: Rc<System>,
    pub instance: Instance,
    /// With the instances that have joined and the values that have changed since.
    current: RefCell<Rc<System>>,
    start: u32,
    pub client: RefCell<Client>,
    pub roll_area: RollArea,
    pub meter: Rc<Meter>,
    pub dispatcher: Dispatcher,
    pub connection: Rc<Connection>,
    pub clock: Rc<AssignmentClock>,
    pub stepper: Stepper,
    pub roll_outs: RollOuts,
    log: RefCell<Journal>,
}

impl Kernel {
    pub fn new(
        system: Rc<System>,
        (instance, kind): (&Instance, WorkKind),
        start: u32,
        client: Client,
        roll_area: RollArea,
        meter: Rc<Meter>,
        line: DispatcherLine,
    ) -> Self {
        let clock = Rc::new(AssignmentClock::new(instance.settings.clone()));
        let connection = Rc::new(Connection::new(&system, matches!(kind, WorkKind::Update | WorkKind::Update2)));
        Self {
            log: Journal::new(system.journal(instance, JournalKind::SystemLog)).into(),
            current: system.clone().into(),
            system,
            instance: instance.clone(),
            start,
            client: client.into(),
            roll_area,
            stepper: Stepper::new(Dispatcher(line.clone()), clock.clone(), connection.clone(), meter.clone()),
            meter,
            dispatcher: Dispatcher(line),
            connection,
            clock,
            roll_outs: RollOuts::new(),
        }
    }

    /// Between two assignments.
    pub fn refresh(&self) {
        if self.current.borrow().is_outdated() {
            self.current.replace_with(|system| Rc::new(system.refreshed()));
            self.client.borrow_mut().configure(&self.settings());
            self.clock.configure(&self.settings());
        }
    }

    /// The guard must be dropped before the step rolls out.
    pub fn landscape(&self) -> Ref<'_, Landscape> {
        Ref::map(self.current.borrow(), |system| &system.landscape)
    }

    /// The guard must be dropped before the step rolls out.
    pub fn settings(&self) -> Ref<'_, Settings> {
        Ref::map(self.landscape(), |landscape| &landscape.instances[usize::from(self.instance.id.0)].settings)
    }

    pub fn database(&self) -> database::Result<&Database> {
        self.connection.open(&self.system, &self.instance, &self.meter)
    }

    /// Makes a user's write, in its turn. A stepped one does not wait for a row, but is tried again in a later turn.
    pub fn write<T>(&self, work: impl Fn(&Database) -> database::Result<T>) -> Result<T, Failure> {
        let database = self.database()?;
        while self.stepper.is_stepping() {
            match database.unless_locked(|| work(database))? {
                Some(done) => return Ok(done),
                None if self.stepper.times_out() => return Err(DatabaseError::Unavailable(ROW_LOCK_HELD.into()).into()),
                None => self.stepper.await_retry(Obstacle::WriteLock).map_err(Failure::Outage)?,
            }
        }
        Ok(work(database)?)
    }

    /// Notes what a user's statement uses, if its step is stepped. Call it in the statement's turn.
    pub fn touch_data(&self, statement: Statement, writes: bool) -> database::Result<()> {
        if self.stepper.is_stepping() {
            self.database()?.touches(statement, writes).into_iter().for_each(|touch| self.stepper.touch(touch));
        }
        Ok(())
    }

    pub fn log(&self, event: Event) {
        self.log.borrow_mut().write(event);
    }

    pub fn restart_time_limit(&self) {
        if self.clock.restart() {
            self.dispatcher.tell(&ToDispatcher::RestartTimeLimit);
        }
    }

    /// Sends a message to the dispatcher of this or another instance.
    pub fn send_to(&self, instance: InstanceId, cargo: Cargo) {
        self.dispatcher.tell(&ToDispatcher::Relay(Envelope::untraced(self.instance.id, instance, cargo)));
    }

    /// Sends cleanups to the dispatcher now, where the message that ends the assignment cannot carry them.
    pub fn pass_on(&self, cleanups: &mut Vec<Cleanup>) {
        for cleanup in cleanups.drain(..) {
            self.dispatcher.tell(&ToDispatcher::Cleanup(cleanup));
        }
    }

    /// Sends an update task to the dispatcher, which chooses the update server.
    pub fn hand_over(&self, task: UpdateTask) {
        if self.stepper.is_stepping() {
            return self.stepper.hold_back(task);
        }
        self.dispatcher.tell(&ToDispatcher::Update(task, self.meter.hand_over(task)));
    }

    /// Goes on hold too, since the dispatcher wakes only a process that it knows to wait.
    pub fn hand_over_awaited(&self, task: UpdateTask) {
        if self.stepper.is_stepping() {
            self.dispatcher.tell(&ToDispatcher::OnHold(task.request().map(HoldReason::Update)));
            return self.stepper.hold_back(task);
        }
        self.dispatcher.tell(&ToDispatcher::AwaitedUpdate(task, self.meter.hand_over(task)));
    }

    pub fn store_dump(&self, Work { holder, program }: Work, message: String, backtrace: Backtrace) {
        self.meter.count_dump();
        let dump = ShortDump {
            user: holder.user().into(),
            client: holder.client(),
            tcode: holder.tcode().into(),
            program: program.into(),
            role: self.meter.role,
            work_process: self.meter.number,
            message,
            backtrace,
        };
        Journal::new(self.system.journal(&self.instance, JournalKind::Dumps)).write(Event::ShortDump(Box::new(dump)));
    }

    pub fn own_requester(&self) -> Requester {
        Requester::system(self.instance.id, self.start)
    }

    /// One try, since the caller holds the database's commit lock.
    pub fn table_life(&self) -> Result<u64, Failure> {
        match self.request_once(&mut self.own_requester(), &Operation::Life) {
            Some(Verdict::Life(life)) => Ok(life),
            _ => Err(Failure::Outage("the lock table did not answer".into())),
        }
    }

    /// One try, for a caller that will come back to it. `None` if the table did not answer.
    pub fn request_once(&self, requester: &mut Requester, operation: &Operation) -> Option<Verdict> {
        if self.stepper.is_stepping() {
            self.stepper.touch_locks(operation);
        }
        self.client.borrow_mut().request(requester, operation, LockOptions::default(), Persistence::Once).ok()
    }
}
