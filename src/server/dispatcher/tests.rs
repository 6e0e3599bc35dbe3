//! The scheduler in virtual time: no process and no socket.

use std::time::Duration;

use super::*;
use crate::lock::{Holder, InstanceId, SessionId};
use crate::os::process::Death;
use crate::system::landscape::{ProfileSet, check};
use crate::system::link::LinkId;
use crate::system::protocol::dialog::{Outcome, Step, StepResult};
use crate::system::protocol::dispatch::*;
use crate::system::protocol::enqueue::*;
use crate::system::protocol::event::Event;
use crate::system::protocol::inquiries;
use crate::system::protocol::program::Caller;
use crate::system::protocol::record::TimePart;
use crate::system::protocol::update::{Setbacks, TaskEnd, UpdateTask};
use crate::system::protocol::{Role, WorkKind};

const MESSAGE_SERVER: u32 = 100;
const FRONT_END: u32 = 101;

/// Work process N is on link N.
struct Bench {
    scheduler: Scheduler,
    now: Instant,
}

impl Bench {
    fn started(instance: &str, overrides: &[&str]) -> Self {
        let overrides: Vec<_> = overrides.iter().map(|text| text.parse().unwrap()).collect();
        let landscape = check(&ProfileSet::load("classic".as_ref()).unwrap(), &overrides).unwrap().landscape;
        let (instance, now) = (landscape.find(instance).unwrap(), Instant::now());
        let mut bench = Self { scheduler: Scheduler::new(&landscape, instance, 1, now), now };
        bench.actions();
        bench.input(Input::Dialled(Some(LinkId::numbered(MESSAGE_SERVER))));
        bench.hear(MESSAGE_SERVER, ToDispatcher::Servers(vec![Server { instance: instance.id, registration: 1 }]));
        for number in 0..instance.work_kinds().count() as u32 {
            assert!(!bench.hear(number, idle(Done::Started)).contains(&Action::Ready));
        }
        let first = |kind| instance.work_kinds().position(|other| other == kind).unwrap() as u32;
        assert!(!bench.hear(0, idle(Done::Cleanup(CleanupEnd::Done))).contains(&Action::Ready));
        bench.hear(first(WorkKind::Update), idle(Done::Update(TaskEnd::Done)));
        assert!(
            bench
                .hear(first(WorkKind::Batch), idle(Done::Batch { found_job: false, undelivered: Vec::new() }))
                .contains(&Action::Ready)
        );
        bench
    }

    /// Answers forks and reaps as the real loop does.
    fn actions(&mut self) -> Vec<Action> {
        let mut actions = Vec::new();
        self.scheduler.tick(self.now);
        while let Some(action) = self.scheduler.next_action() {
            match action {
                Action::Fork { number, .. } => {
                    self.scheduler
                        .handle(Input::Forked { number, forked: Ok((1, LinkId::numbered(number.into()))) }, self.now);
                }
                Action::Reap { number, pid } => self.scheduler.handle(
                    Input::Reaped {
                        number,
                        pid,
                        death: Death::Killed(Signal::SIGKILL),
                        mark: CommitMark::default(),
                        traced_serial: None,
                    },
                    self.now,
                ),
                _ => {}
            }
            actions.push(action);
            self.scheduler.tick(self.now);
        }
        actions
    }

    fn input(&mut self, input: Input) -> Vec<Action> {
        self.scheduler.handle(input, self.now);
        self.actions()
    }

    fn hear(&mut self, link: u32, message: ToDispatcher) -> Vec<Action> {
        self.input(Input::Message(LinkId::numbered(link), message))
    }

    fn pass(&mut self, ms: u64) -> Vec<Action> {
        self.now += Duration::from_millis(ms);
        self.actions()
    }

    fn logon(&mut self, tag: u64, kind: WorkKind) -> Vec<Action> {
        self.hear(FRONT_END, ToDispatcher::Logon { tag, caller: Caller::system(), kind })
    }

    fn finish(&mut self, number: u32) -> Vec<Action> {
        self.hear(number, idle(Done::Step { result: Box::new(Outcome::Ok.into()), undelivered: Vec::new() }))
    }
}

fn idle(done: Done) -> ToDispatcher {
    ToDispatcher::Idle(done, None)
}

fn tasks(actions: &[Action]) -> Vec<(LinkId, &ToWorkProcess)> {
    actions
        .iter()
        .filter_map(|action| if let Action::ToWorker(link, task) = action { Some((*link, task)) } else { None })
        .collect()
}

fn updates(actions: &[Action]) -> Vec<(UpdateTask, Option<Setbacks>)> {
    let update = |(_, task): (_, &ToWorkProcess)| match task {
        ToWorkProcess::Update { task, setbacks, .. } => Some((*task, setbacks.clone())),
        _ => None,
    };
    tasks(actions).into_iter().filter_map(update).collect()
}

fn workers(actions: &[Action]) -> Vec<LinkId> {
    tasks(actions).into_iter().map(|(link, _)| link).collect()
}

fn results(actions: Vec<Action>) -> Vec<(u64, StepResult)> {
    let result = |action| {
        if let Action::ToFrontEnd(_, FromDispatcher::Result { tag, result }) = action {
            Some((tag, *result))
        } else {
            None
        }
    };
    actions.into_iter().filter_map(result).collect()
}

fn lock_request(sequence: u64) -> Envelope {
    let attempt = Attempt {
        ticket: Ticket { client: 9, incarnation: 1, sequence },
        first_sequence: 1,
        will_wait: false,
        waited_ms: 0,
    };
    let owners = crate::lock::Owners::first(SessionId(0));
    let requester = Requester { owners, holder: Holder::system(), life: None, given_up: Vec::new() };
    let cargo =
        Cargo::LockRequest(PackedRequest::new(&attempt, &requester, &Operation::Announce { cause: Cause::Request }));
    Envelope { from: InstanceId(1), to: InstanceId(0), trail: Trail::default(), cargo }
}

#[test]
fn each_kind_has_a_bounded_queue_of_its_own_served_in_order() {
    let mut bench = Bench::started("app1", &["rdisp/wp_no_dia=1", "rdisp/elem_per_queue=2"]);
    assert_eq!(workers(&bench.logon(1, WorkKind::Dialog)), [LinkId::numbered(0)]);
    assert_eq!([2, 3].map(|tag| workers(&bench.logon(tag, WorkKind::Dialog))), [[], []]);
    assert!(
        matches!(&results(bench.logon(4, WorkKind::Dialog))[0].1.outcome, Outcome::Error(cause) if cause.contains("queue is full"))
    );
    assert_eq!(workers(&bench.logon(5, WorkKind::Batch)), [LinkId::numbered(1)]);
    assert_eq!([(); 3].map(|()| results(bench.finish(0))[0].0), [1, 2, 3]);
}

#[test]
fn the_first_idle_enqueue_process_is_chosen_and_a_full_queue_is_a_failed_try() {
    let mut bench = Bench::started("ci", &["rdisp/wp_no_enq=2", "rdisp/elem_per_queue=1"]);
    let mut relay = |sequence| bench.hear(MESSAGE_SERVER, ToDispatcher::Relay(lock_request(sequence)));
    assert_eq!(
        [1, 2, 3].map(|sequence| workers(&relay(sequence))),
        [vec![LinkId::numbered(8)], vec![LinkId::numbered(9)], vec![]]
    );
    let bounced = ToMessageServer::Relay(lock_request(4).bounce(Unreachable::QueueFull).unwrap());
    let logged = Action::Log(Event::QueueFull { queue: "ENQ".into(), limit: 1 });
    assert_eq!(relay(4), [logged, Action::ToMessageServer(LinkId::numbered(MESSAGE_SERVER), bounced)]);
}

#[test]
fn a_lost_message_server_fails_the_requests_on_their_way_and_is_dialled_again() {
    let mut bench = Bench::started("app1", &[]);
    bench.logon(1, WorkKind::Dialog);
    bench.hear(0, ToDispatcher::Relay(lock_request(1)));
    let actions = bench.input(Input::Closed(LinkId::numbered(MESSAGE_SERVER)));
    let ToWorkProcess::Relay(Envelope { cargo: Cargo::LockReply(reply), .. }) = tasks(&actions)[0].1 else {
        panic!("{actions:?}")
    };
    assert_eq!(reply.answer, Err(Unreachable::MessageServer));
    assert_eq!((bench.pass(99), bench.pass(1)), (vec![], vec![Action::Dial]));
}

#[test]
fn a_dead_process_is_replaced_and_its_session_released_until_that_is_delivered() {
    let mut bench = Bench::started("app1", &[]);
    bench.logon(7, WorkKind::Dialog);
    let actions = bench.input(Input::Closed(LinkId::numbered(0)));
    let ToWorkProcess::Cleanup(cleanup @ Cleanup::EndSession { died: Some(died), .. }) = tasks(&actions)[0].1 else {
        panic!("{actions:?}")
    };
    assert!(actions.iter().any(
        |action| matches!(action, Action::Fork { number: 0, ticket, .. } if ticket.incarnation > died.incarnation)
    ));

    let failed = bench.hear(1, idle(Done::Cleanup(CleanupEnd::Failed)));
    assert!(workers(&failed).is_empty() && results(failed)[0].1.session_ended);
    assert_eq!(tasks(&bench.pass(250))[0].1, &ToWorkProcess::Cleanup(cleanup.clone()));
    bench.hear(1, idle(Done::Cleanup(CleanupEnd::Done)));
    assert_eq!(updates(&bench.pass(1000)), [(UpdateTask::Sweep, None)]);
}

#[test]
fn a_closed_front_ends_session_ends_after_its_running_step() {
    let mut bench = Bench::started("app1", &[]);
    let actions = bench.logon(1, WorkKind::Dialog);
    let ToWorkProcess::Step { session, .. } = tasks(&actions)[0].1 else { panic!("{actions:?}") };
    let foreign =
        bench.hear(FRONT_END + 1, ToDispatcher::Step { tag: 1, session: session.id, step: Step::Logoff, turn: None });
    assert!(matches!(results(foreign)[0].1.outcome, Outcome::Error(_)));
    assert_eq!(bench.input(Input::Closed(LinkId::numbered(FRONT_END))), [Action::Interrupt(1)]);
    assert!(matches!(
        tasks(&bench.finish(0))[0].1,
        ToWorkProcess::Cleanup(Cleanup::EndSession { cause: Cause::FrontEndClosed, .. })
    ));
}

#[test]
fn a_stop_does_not_wait_for_ever_for_the_table() {
    let mut bench = Bench::started("app1", &[]);
    bench.input(Input::Stop { clear_locks: true });
    assert_eq!(workers(&bench.hear(0, idle(Done::Started))), [LinkId::numbered(0)]);
    assert_eq!(bench.pass(1999), []);
    assert_eq!(bench.pass(1).last(), Some(&Action::Exit(Ok(()))));
}

fn ends_session(actions: &[Action]) -> Option<Cause> {
    tasks(actions).into_iter().find_map(|(_, task)| {
        if let ToWorkProcess::Cleanup(Cleanup::EndSession { cause, .. }) = task { Some(*cause) } else { None }
    })
}

#[test]
fn a_step_that_runs_too_long_is_told_to_stop_and_then_killed() {
    let mut bench = Bench::started("app1", &["rdisp/max_wprun_time=10"]);
    bench.logon(1, WorkKind::Dialog);
    assert_eq!((bench.pass(9999), bench.pass(1)), (vec![], vec![Action::Interrupt(1)]));
    assert_eq!(bench.pass(1900), [Action::Interrupt(1)]);
    let actions = bench.pass(100);
    assert!(actions.contains(&Action::Reap { number: 0, pid: 1 }));
    assert_eq!(ends_session(&actions), Some(Cause::WorkProcessDied));
}

#[test]
fn a_session_lasts_while_its_front_end_is_heard_and_it_is_not_idle_too_long() {
    for (beats, cause, seconds) in [(0, Cause::Keepalive, 10), (1, Cause::Keepalive, 11), (100, Cause::AutoLogout, 30)]
    {
        let mut bench = Bench::started("app1", &["rdisp/keepalive=10", "rdisp/gui_auto_logout=30"]);
        bench.logon(1, WorkKind::Dialog);
        bench.finish(0);
        let ended = (1..100).find_map(|second| {
            let ended = ends_session(&bench.pass(1000));
            if second <= beats {
                bench.hear(FRONT_END, ToDispatcher::Alive);
            }
            Some((ended?, second))
        });
        assert_eq!(ended, Some((cause, seconds)));
    }
}

#[test]
fn logging_a_user_off_answers_the_step_that_is_queued() {
    let mut bench = Bench::started("app1", &["rdisp/wp_no_dia=1"]);
    bench.logon(1, WorkKind::Dialog);
    bench.logon(2, WorkKind::Dialog);
    let inquiry = inquiries::LogOff { user: "SAPSYS".into(), why: "by root".into() }.into();
    let actions = bench.input(Input::Inquiry { link: LinkId::numbered(FRONT_END + 1), inquiry, calling: Vec::new() });
    assert!(actions.contains(&Action::Interrupt(1)));
    assert_eq!(
        results(actions),
        [(2, StepResult::ending_session(Outcome::Error("the session was logged off by root".into())))]
    );
    assert!(results(bench.finish(0))[0].1.session_ended);
}

#[test]
fn an_update_is_queued_once_and_one_that_does_not_fit_is_swept_up() {
    let mut bench = Bench::started("app1", &["rdisp/elem_per_queue=2"]);
    let task = |serial| UpdateTask::V1(crate::lock::OwnerId { session: SessionId(1), serial });
    for serial in [1, 2, 2, 3, 4] {
        bench.hear(MESSAGE_SERVER, ToDispatcher::Update(task(serial), None));
    }
    let done = [(); 3].map(|()| updates(&bench.hear(6, idle(Done::Update(TaskEnd::Done)))));
    assert_eq!(done.concat(), [(task(2), None), (task(3), None)]);
    assert_eq!(updates(&bench.pass(500)), [(UpdateTask::Sweep, None)]);
}

#[test]
fn queued_commits_go_to_the_enqueue_process_together() {
    let mut bench = Bench::started("ci", &[]);
    for sequence in 1..=5 {
        let mut envelope = lock_request(sequence);
        if let (Cargo::LockRequest(request), 2 | 4 | 5) = (&mut envelope.cargo, sequence) {
            request.is_inherit = true;
            envelope.trail = Trail::begin(Role::Dialog, InstanceId(1));
        }
        bench.hear(MESSAGE_SERVER, ToDispatcher::Relay(envelope));
    }
    let actions = bench.hear(8, idle(Done::ServedAll(Vec::new())));
    let [(_, ToWorkProcess::RelayAll(commits))] = tasks(&actions)[..] else { panic!("{actions:?}") };
    let has_waited = |commit: &Envelope| commit.trail.0.last().unwrap().queued_ns > 0;
    assert_eq!(commits.iter().map(has_waited).collect::<Vec<_>>(), [true; 3]);
    assert_eq!(tasks(&bench.hear(8, idle(Done::ServedAll(Vec::new()))))[0].1, &ToWorkProcess::Relay(lock_request(3)));
}

fn cleanups(actions: &[Action]) -> Vec<LinkId> {
    let cleanups = tasks(actions).into_iter().filter(|(_, task)| matches!(task, ToWorkProcess::Cleanup(_)));
    cleanups.map(|(link, _)| link).collect()
}

#[test]
fn a_cleanup_that_is_overdue_goes_to_another_process_and_frees_its_slot_once() {
    let mut bench = Bench::started("app1", &[]);
    bench.logon(1, WorkKind::Dialog);
    bench.finish(0);
    assert_eq!(cleanups(&bench.input(Input::Closed(LinkId::numbered(FRONT_END)))), [LinkId::numbered(0)]);
    assert_eq!([999, 1, 1999, 1].map(|ms| cleanups(&bench.pass(ms)).len()), [0, 1, 0, 1]);
    let discards = [2, 0, 1].map(|number| {
        let actions = bench.hear(number, idle(Done::Cleanup(CleanupEnd::Done)));
        actions.iter().filter(|action| matches!(action, Action::DiscardContext(_))).count()
    });
    assert_eq!(discards, [1, 0, 0]);
    assert_eq!(cleanups(&bench.pass(30_000)), []);
}

#[test]
fn an_update_that_is_cut_short_is_tried_again_after_a_growing_pause() {
    let mut bench = Bench::started("app1", &[]);
    let task = UpdateTask::V1(crate::lock::OwnerId { session: SessionId(1), serial: 2 });
    bench.hear(MESSAGE_SERVER, ToDispatcher::Update(task, None));
    for (attempts, pause_ms) in (1..).zip([250, 500, 1000, 2000, 2000]) {
        bench.hear(6, idle(Done::Update(TaskEnd::CutShort("away".into()))));
        assert_eq!(workers(&bench.hear(MESSAGE_SERVER, ToDispatcher::Update(task, None))), []);
        assert_eq!(workers(&bench.pass(pause_ms - 1)), []);
        let setbacks = Some(Setbacks { attempts, last_cause: "away".into(), is_fatal: false });
        assert_eq!(updates(&bench.pass(1)), [(task, setbacks)]);
    }
}

#[test]
fn an_update_that_must_fail_is_listed_first_as_it_is_served_first() {
    let mut bench = Bench::started("app1", &["enqlab/max_update_time=1"]);
    let id = |serial| crate::lock::OwnerId { session: SessionId(1), serial };
    for serial in 1..=3 {
        bench.hear(MESSAGE_SERVER, ToDispatcher::Update(UpdateTask::V1(id(serial)), None));
    }
    bench.pass(1000);
    bench.hear(6, idle(Done::Update(TaskEnd::CutShort("stopped".into()))));
    bench.pass(500);
    let inquiry = inquiries::Queued { at_most: 10 }.into();
    let actions = bench.input(Input::Inquiry { link: LinkId::numbered(FRONT_END), inquiry, calling: Vec::new() });
    let [Action::ToStartService(_, reply)] = &actions[..] else { panic!("{actions:?}") };
    let listed = reply.decode::<inquiries::Queued>().unwrap();
    let order: Vec<_> = listed.iter().map(|request| (request.position, request.update)).collect();
    assert_eq!(order, [(1, Some(id(1))), (2, Some(id(3)))]);
}

fn rolled_out(seconds: u64) -> ToDispatcher {
    let time = Duration::from_secs(seconds);
    idle(Done::RolledOut(RollOut { time, task: None, commits: 1, usage: Box::default(), traced_as: None }))
}

#[test]
fn a_step_that_is_woken_waits_for_its_own_process_and_its_time_limit_starts_anew() {
    let mut bench = Bench::started("app1", &["rdisp/wp_no_dia=1", "rdisp/max_wprun_time=10"]);
    bench.logon(1, WorkKind::Dialog);
    bench.pass(9000);
    assert_eq!(bench.hear(0, rolled_out(2)), []);
    assert_eq!(workers(&bench.logon(2, WorkKind::Dialog)), [LinkId::numbered(0)]);
    assert_eq!(bench.pass(5000), []);
    bench.logon(3, WorkKind::Dialog);
    assert!(matches!(tasks(&bench.finish(0))[..], [(_, ToWorkProcess::RollIn(_, RollIn::GoOn { result: None, .. }))]));
    assert_eq!(bench.pass(9000), []);
    let done = Done::Step { result: Box::new(Outcome::Ok.into()), undelivered: Vec::new() };
    let (tag, result) = results(bench.hear(0, ToDispatcher::Idle(done, Some(Box::default())))).remove(0);
    let times = result.record.unwrap().usage.times;
    assert_eq!(
        (tag, times[TimePart::Processing], times[TimePart::Wait] + times[TimePart::RollWait]),
        (1, 18e9 as u64, 5e9 as u64)
    );
}

#[test]
fn a_session_that_is_rolled_out_ends_without_its_process() {
    let mut bench = Bench::started("app1", &["rdisp/wp_no_dia=1"]);
    bench.logon(1, WorkKind::Dialog);
    bench.hear(0, rolled_out(100));
    bench.hear(FRONT_END + 1, ToDispatcher::Logon { tag: 2, caller: Caller::system(), kind: WorkKind::Dialog });
    let actions = bench.input(Input::Closed(LinkId::numbered(FRONT_END)));
    assert_eq!((ends_session(&actions), workers(&actions)), (Some(Cause::FrontEndClosed), vec![LinkId::numbered(1)]));
    assert!(matches!(tasks(&bench.finish(0))[..], [(_, ToWorkProcess::RollIn(_, RollIn::Discard))]));
}

#[test]
fn the_instance_gives_each_update_server_as_many_tasks_as_it_has_processes() {
    let mut bench = Bench::started("app1", &["ci:rdisp/wp_no_vb=3", "app2:rdisp/wp_no_vb=2"]);
    let all = (0..3).map(|id| Server { instance: InstanceId(id), registration: 1 });
    bench.hear(MESSAGE_SERVER, ToDispatcher::Servers(all.collect()));
    let dispatch = |bench: &mut Bench, serial| {
        let task = UpdateTask::V1(crate::lock::OwnerId { session: SessionId::new(InstanceId(1), 1, 1), serial });
        let sent = bench.hear(0, ToDispatcher::Update(task, None)).into_iter().find_map(|action| match action {
            Action::ToMessageServer(_, ToMessageServer::Update { to, .. }) => Some(to.0),
            _ => None,
        });
        sent.unwrap_or(1)
    };
    assert_eq!(Vec::from_iter((0..7).map(|serial| dispatch(&mut bench, serial))), [0, 1, 2, 0, 2, 0, 0]);
    bench.hear(MESSAGE_SERVER, ToDispatcher::Servers(vec![Server { instance: InstanceId(1), registration: 1 }]));
    assert_eq!([7, 8].map(|serial| dispatch(&mut bench, serial)), [1, 1]);
}
