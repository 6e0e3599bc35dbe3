//! The time limit of a work process's assignment, and its session's quota of update time.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use crate::os::signals::{InterruptTimer, Interruptible};
use crate::system::landscape::Settings;

const RESTART_AFTER: Duration = Duration::from_millis(100);

/// The parameter that bounds an assignment's run time.
#[derive(Clone, Copy)]
pub enum TimeLimit {
    None,
    Step,
    Update,
}

/// A quota of update time that is being used.
struct RunningQuota {
    whole: Duration,
    deadline: Instant,
    /// `None` if the system had no timer to give. The assignment's time limit still holds then.
    _timer: Option<InterruptTimer>,
}

impl RunningQuota {
    fn new(whole: Duration, left: Duration) -> Self {
        Self { whole, deadline: Instant::now() + left, _timer: InterruptTimer::after(left).ok() }
    }

    fn left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }
}

pub struct AssignmentClock {
    settings: RefCell<Settings>,
    began: Cell<Instant>,
    time_limit: Cell<TimeLimit>,
    quota: RefCell<Option<RunningQuota>>,
    /// The quota that this assignment has used up.
    spent_quota: Cell<Option<Duration>>,
}

impl AssignmentClock {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings: settings.into(),
            began: Instant::now().into(),
            time_limit: TimeLimit::None.into(),
            quota: None.into(),
            spent_quota: None.into(),
        }
    }

    pub fn configure(&self, settings: &Settings) {
        self.settings.replace(settings.clone());
    }

    /// An interruption that was meant for the last assignment must not hit this one.
    pub fn begin_assignment(&self, time_limit: TimeLimit) {
        self.quota.take();
        self.spent_quota.take();
        Interruptible::clear();
        self.began.set(Instant::now());
        self.time_limit.set(time_limit);
    }

    /// Starts a dialog step's time limit anew. Says false if that is not possible, or not worth a message.
    pub fn restart(&self) -> bool {
        let is_limited =
            matches!(self.time_limit.get(), TimeLimit::Step) && self.settings.borrow().max_run_time.is_some();
        let restarts = is_limited && self.began.get().elapsed() >= RESTART_AFTER && Interruptible::check().is_ok();
        if restarts {
            self.began.set(Instant::now());
        }
        restarts
    }

    /// Has the assignment interrupted after this time, unless a quota is running already.
    pub fn start_quota(&self, time: Duration) {
        self.quota.borrow_mut().get_or_insert_with(|| RunningQuota::new(time, time));
    }

    pub fn outside_quota<T>(&self, wait: impl FnOnce() -> T) -> T {
        let paused = self.quota.take().map(|quota| (quota.whole, quota.left()));
        let result = wait();
        self.quota.replace(paused.map(|(whole, left)| RunningQuota::new(whole, left)));
        result
    }

    pub fn end_quota(&self) {
        self.spent_quota.set(self.spent_quota());
        self.quota.take();
    }

    fn spent_quota(&self) -> Option<Duration> {
        let running = self.quota.borrow().as_ref().filter(|quota| quota.left().is_zero()).map(|quota| quota.whole);
        running.or(self.spent_quota.get())
    }

    /// If the quota has interrupted the assignment, lets it go on, so that it can store its failure. Gives that failure.
    pub fn take_spent_quota(&self) -> Option<String> {
        let cause = self.spent_quota().and(self.interruption())?;
        self.begin_assignment(self.time_limit.get());
        Some(cause)
    }

    /// Why the assignment must stop, if it must.
    pub fn interruption(&self) -> Option<String> {
        Interruptible::check().err()?;
        if let Some(quota) = self.spent_quota() {
            return Some(format!("the session's quota of update time, {quota:?}, was exceeded"));
        }
        // The dispatcher's clock for this assignment started a moment earlier.
        let ran = self.began.get().elapsed() + Duration::from_millis(200);
        let settings = self.settings.borrow();
        let (parameter, limit) = match self.time_limit.get() {
            TimeLimit::None => ("", None),
            TimeLimit::Step => (settings.run_time_parameter(), settings.max_run_time),
            TimeLimit::Update => ("enqlab/max_update_time", settings.max_update_time),
        };
        Some(match limit.filter(|limit| ran >= *limit) {
            Some(limit) => format!("the time limit was exceeded ({parameter} = {})", limit.as_secs()),
            None => "the work process was told to stop".into(),
        })
    }
}
