//! What an operator can ask of a dispatcher, through the start service.

use std::time::{Duration, Instant};

use super::{MessageServer, QueueCounts, Queued, Scheduler};
use crate::lock::SessionId;
use crate::server::dispatcher::sessions::Session;
use crate::server::dispatcher::workers::{Assignment, RolledOut, Worker};
use crate::system::protocol::WorkKind;
use crate::system::protocol::call::Encoded;
use crate::system::protocol::control::{DispatcherLoad, QueueState, QueuedRequest, UserSession};
use crate::system::protocol::dispatch::Cleanup;
use crate::system::protocol::enqueue::Cause;
use crate::system::protocol::inquiries::Inquiry;
use crate::system::protocol::record::Work;
use crate::system::protocol::update::UpdateTask;
use crate::system::protocol::work_process::{Calling, HoldReason, WorkProcessState};

const USERS_PER_PAGE: usize = 2000;
/// This many of each queue fit into one frame.
const MAX_QUEUED_LISTED: usize = 2000;

impl Scheduler {
    pub(super) fn inquire(&mut self, inquiry: &Inquiry, calling: &[Calling]) -> Encoded {
        match inquiry {
            Inquiry::WorkProcesses(call) => {
                let workers = (0..).zip(&self.workers).zip(calling);
                let states = workers.map(|((number, worker), calling)| self.describe_worker(number, worker, *calling));
                Encoded::reply_to(call, states.collect())
            }
            Inquiry::Load(call) => Encoded::reply_to(call, self.load()),
            Inquiry::Queued(call) => Encoded::reply_to(call, self.queued(call.at_most.min(MAX_QUEUED_LISTED))),
            Inquiry::Steps(call) => Encoded::reply_to(call, self.steps.records.page(call.from)),
            Inquiry::Traces(call) => Encoded::reply_to(call, self.steps.traces.page(call.from)),
            Inquiry::IsAttached(call) => {
                Encoded::reply_to(call, matches!(self.message_server, MessageServer::Registered(_)))
            }
            Inquiry::Users(call) => {
                let page = self.sessions.after(call.after).take(USERS_PER_PAGE);
                Encoded::reply_to(call, page.map(|session| self.describe_session(session)).collect())
            }
            Inquiry::LogOff(call) => Encoded::reply_to(call, self.log_user_off(&call.user, &call.why)),
            Inquiry::CountEnding(call) => Encoded::reply_to(call, self.count_ending(&call.user)),
            Inquiry::Age(call) => {
                // The sessions' time limits may have run out now.
                self.watch_after(Some(Duration::ZERO));
                Encoded::reply_to(call, self.sessions.back_date(&call.user, Duration::from_micros(call.by_us)))
            }
            Inquiry::Drain(call) => {
                self.is_draining = true;
                self.report_load();
                Encoded::reply_to(call, ())
            }
            Inquiry::LookForJobs(call) => {
                self.wants_look = true;
                Encoded::reply_to(call, ())
            }
            Inquiry::StopJob(call) => {
                self.stop_job(call.session, call.reason.clone());
                Encoded::reply_to(call, ())
            }
            Inquiry::SweepUpdates(call) => {
                self.sweep();
                Encoded::reply_to(call, true)
            }
            Inquiry::UpdateActivity(call) => Encoded::reply_to(call, self.update_activity()),
            Inquiry::SuspendUpdates(call) => Encoded::reply_to(call, self.suspend_updates(&call.ids)),
        }
    }

    fn load(&self) -> DispatcherLoad {
        let describe = |kind: WorkKind| {
            let QueueCounts { high, writes } = self.queue_counts[kind as usize];
            let first_queued = self.queues[kind as usize].front().map(Queued::arrived);
            let first = self.woken(kind).map(|woken| woken.due).chain(first_queued).min();
            let longest_wait_ms = first.map_or(0, |since| self.ms_since(since));
            let (now, max) = (self.queue_length(kind), self.settings.queue_length as u64);
            QueueState { kind, now, high, max, writes, longest_wait_ms }
        };
        let disconnected = self.sessions.after(None).filter(|session| session.disconnected.is_some()).count() as u64;
        let connected = u64::from(self.sessions.count()) - disconnected;
        let kinds = WorkKind::ALL.into_iter().filter(|&kind| kind != WorkKind::Enqueue && self.has(kind));
        let steps = kinds.map(|kind| (kind, self.steps.totals(kind))).collect();
        DispatcherLoad { queues: WorkKind::ALL.map(describe).into(), connected, disconnected, steps }
    }

    fn ms_since(&self, moment: Instant) -> u64 {
        (self.now - moment).as_millis() as u64
    }

    fn queued(&self, at_most: usize) -> Vec<QueuedRequest> {
        let mut listed = Vec::new();
        for kind in WorkKind::ALL {
            let mut woken: Vec<&RolledOut> = self.woken(kind).collect();
            woken.sort_by_key(|step| step.due);
            let (mut woken, mut queued) = (woken.into_iter().peekable(), self.queues[kind as usize].iter().peekable());
            for position in 1..=at_most {
                let next_arrived = queued.peek().map(|next| next.arrived());
                if let Some(step) = woken.next_if(|step| step.comes_before(next_arrived)) {
                    listed.push(self.describe_woken(position, step));
                } else if let Some(next) = queued.next() {
                    listed.push(self.describe_queued(kind, position, next));
                } else {
                    break;
                }
            }
        }
        listed
    }

    fn describe_woken(&self, position: usize, RolledOut { step, due, .. }: &RolledOut) -> QueuedRequest {
        QueuedRequest {
            kind: WorkKind::Dialog,
            position,
            holder: Some(step.work.holder.clone()),
            update: None,
            program: step.work.program.to_string(),
            waiting_ms: self.ms_since(*due),
        }
    }

    fn describe_queued(&self, kind: WorkKind, position: usize, queued: &Queued) -> QueuedRequest {
        let (holder, program) = match queued {
            Queued::Step { session, step, .. } => {
                (self.sessions.get(*session).map(|session| session.reference.holder.clone()), step.program())
            }
            Queued::Serve { envelope, .. } => {
                (envelope.request().and_then(|request| Some(request.unpack()?.requester.holder)), "(lock request)")
            }
            Queued::Update(update) => match update.task {
                UpdateTask::V1(_) => (None, "(V1)"),
                UpdateTask::V2(_) => (None, "(V2)"),
                UpdateTask::Sweep => (None, "(search for open requests)"),
            },
        };
        QueuedRequest {
            kind,
            position,
            holder,
            update: if let Queued::Update(update) = queued { update.task.request() } else { None },
            program: Work::program_name(program).into(),
            waiting_ms: self.ms_since(queued.arrived()),
        }
    }

    fn log_user_off(&mut self, user: &str, why: &str) -> usize {
        let ids: Vec<SessionId> = self.sessions_of(user).map(|session| session.reference.id).collect();
        for &id in &ids {
            self.log_off(id, Cause::Operator, why);
        }
        ids.len()
    }

    fn count_ending(&self, user: &str) -> usize {
        let is_theirs =
            |cleanup: &&Cleanup| cleanup.ended_session().is_some_and(|session| session.holder.user() == user);
        self.cleanups.pending().filter(is_theirs).count()
            + self.sessions_of(user).filter(|session| session.ending.is_some()).count()
    }

    fn sessions_of(&self, user: &str) -> impl Iterator<Item = &Session> {
        self.sessions.after(None).filter(move |session| session.reference.holder.user() == user)
    }

    fn describe_worker(&self, number: u16, worker: &Worker, calling: Calling) -> WorkProcessState {
        WorkProcessState {
            number,
            kind: worker.kind,
            pid: worker.process.map(|(pid, _)| pid),
            busy_ms: worker.assignment().map(|_| self.ms_since(worker.since)),
            work: worker.step.as_ref().map(|step| step.work.clone()),
            session: worker.session(),
            update: if let Some(Assignment::Update(update)) = worker.assignment() {
                update.task.request()
            } else {
                None
            },
            hold: worker.hold.clone().or(worker.awaits.map(|_| HoldReason::LockTable)),
            calling: if worker.assignment().is_some() { calling } else { Calling::default() },
            is_stepping: worker.is_paused,
            is_paused: false,
            last_step: worker
                .last_step
                .and_then(|(number, ended)| Some((self.steps.records.get(number)?.clone(), self.ms_since(ended)))),
            requests: worker.requests,
            restarts: worker.restarts,
            cpu_ns: 0,
        }
    }

    fn describe_session(&self, session: &Session) -> UserSession {
        UserSession {
            id: session.reference.id,
            holder: session.reference.holder.clone(),
            connected: session.disconnected.is_none(),
            busy: session.busy,
            is_rolled_out: self.rolled_out.contains_key(&session.reference.id),
            is_task: session.front_end().is_none(),
            age_ms: self.ms_since(session.logged_on),
            idle_ms: if session.busy { 0 } else { self.ms_since(session.active) },
        }
    }
}
