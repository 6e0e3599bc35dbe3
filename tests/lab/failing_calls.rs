//! For each shape of transaction, its Nth call to the lock table or the database fails, for every N and in every way.
//! A model says from the calls made so far what the answer, the data and the locks must then be.

use std::collections::BTreeSet;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Refused,
    /// All later calls to the same target time out too, until the step has been answered.
    TimedOut,
    AnswerLost,
    /// Before the call is made, a rival posts to the same account under the new table.
    TableLost,
    Killed,
}

impl Way {
    const ALL: [Self; 5] = [Self::Refused, Self::TimedOut, Self::AnswerLost, Self::TableLost, Self::Killed];
}

/// A transaction that locks an account, reads it, and writes it back raised by one. Its last line commits.
struct Shape {
    /// `KEY` stands for the account, and `NEXT` for what `get` has read plus one.
    lines: &'static [&'static str],
    /// The program `post`.
    program: String,
    /// The other keys that it sets to 1.
    also_writes: &'static [&'static str],
    /// The counts of its lock, for the dialog and the update owner: after its commit, and after a failed one.
    keeps: [Option<&'static str>; 2],
    /// Other shapes stop at the first call of the update task.
    follows_update: bool,
}

const READ_AND_WRITE: &str = r#"let key = param("key"); put(key, parse_int(get(key) ?? "0") + 1);"#;
/// Asks for the lock until it gets it.
const RIVAL: &str = r#"let key = param("key"); while !enqueue("E", "T", key).ok { sleep(0.01) }
    put(key, parse_int(get(key) ?? "0") + 1); put(key + ".rival", 1); leave()"#;

/// The calls that a transaction has made, up to the one that fails.
struct Calls(Vec<String>);

impl Calls {
    fn failing(&self) -> &str {
        self.0.last().unwrap()
    }

    fn earlier(&self) -> &[String] {
        &self.0[..self.0.len() - 1]
    }

    fn has_committed(&self) -> bool {
        self.earlier().iter().any(|call| call.ends_with("COMMIT"))
    }

    fn has_checked_locks(&self) -> bool {
        self.earlier().iter().any(|call| call == "table Inherit" || call.contains("enqueues: [], dequeues: []"))
    }

    fn holds_commit_lock(&self) -> bool {
        let locks = |call: &&String| call.ends_with("BEGIN") || call.ends_with("share the commit lock");
        self.earlier().iter().rfind(|call| locks(call) || call.ends_with("COMMIT")).filter(locks).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// The failing line gives `system_failure`, and can be repeated.
    GoesOn,
    Committed,
    RolledBack,
    Reset,
    InDoubt {
        is_applied: bool,
    },
}

/// `line` is the one that made the failing call.
fn model(calls: &Calls, way: Way, line: &str, is_session_killed: bool) -> Fate {
    let is_lock_request = calls.failing().contains("enqueues: [LockRequest");
    let is_commit = calls.failing().ends_with("COMMIT");
    match way {
        Way::Killed if calls.has_committed() && is_session_killed => Fate::InDoubt { is_applied: true },
        _ if calls.has_committed() => Fate::Committed,
        Way::Killed if calls.has_checked_locks() => Fate::InDoubt { is_applied: false },
        Way::Killed => Fate::RolledBack,
        Way::TableLost if is_lock_request => Fate::Committed,
        Way::TableLost if !calls.has_checked_locks() => Fate::Reset,
        // The rival has to wait for this commit, and then reads what it has written.
        Way::TableLost if calls.holds_commit_lock() => Fate::Committed,
        Way::TableLost if !calls.earlier().contains(&"table Inherit".into()) => Fate::Reset,
        Way::TableLost => Fate::RolledBack,
        _ if is_lock_request || line.starts_with("get") => Fate::GoesOn,
        Way::TimedOut if is_commit => Fate::InDoubt { is_applied: false },
        Way::AnswerLost if is_commit => Fate::InDoubt { is_applied: true },
        Way::Refused | Way::TimedOut | Way::AnswerLost => Fate::RolledBack,
    }
}

struct Bench {
    lab: Lab,
    operator: FrontEnd,
    rival: FrontEnd,
}

/// One run of a shape.
struct Trial<'a> {
    bench: &'a mut Bench,
    way: Way,
    key: String,
    /// Known once the call has failed.
    failure: Option<(Calls, Fate)>,
}

impl Trial<'_> {
    fn file(&self, name: &str) -> std::path::PathBuf {
        self.bench.lab.path(&format!("failpoints/{name}"))
    }

    fn is_struck(&self) -> bool {
        self.failure.is_none() && self.file("struck").exists()
    }

    fn arm(&self, number: usize, session: &str) {
        let name = match self.way {
            Way::Refused => "refused",
            Way::TimedOut => "timed-out",
            Way::AnswerLost => "answer-lost",
            Way::TableLost => "stop",
            Way::Killed => "kill",
        };
        if let Way::TableLost | Way::Killed = self.way {
            self.bench.lab.arm("call", name);
        }
        self.bench.lab.arm("calls", &format!("{number} {name} {session}"));
    }

    fn remove(&self, names: &[&str]) {
        names.iter().for_each(|name| drop(std::fs::remove_file(self.file(name))));
    }

    fn end_timeouts(&self) {
        self.remove(&["silent-table", "silent-database"]);
    }

    /// Does the test's part of the failure.
    fn follow_up(&mut self, line: &str, dialog_process: u32) {
        let calls = Calls(std::fs::read_to_string(self.file("struck")).unwrap().lines().map(String::from).collect());
        let mut is_session_killed = false;
        match self.way {
            Way::Killed => is_session_killed = self.bench.lab.caught("call") == dialog_process,
            Way::TableLost => self.lose_table(&calls),
            // `commit wait` would wait for ever.
            Way::TimedOut if calls.has_committed() => self.end_timeouts(),
            Way::Refused | Way::TimedOut | Way::AnswerLost => {}
        }
        let fate = model(&calls, self.way, line, is_session_killed);
        self.failure = Some((calls, fate));
    }

    fn lose_table(&mut self, calls: &Calls) {
        let stopped = self.bench.lab.caught("call");
        self.bench.lab.arm("fence.raising", "pass");
        self.bench.operator.say("stop ASCS10 \n start ASCS10");
        self.bench.rival.say(&format!("r: call rival key={} &", self.key));
        let may_be_inherited = calls.has_committed() || (calls.holds_commit_lock() && calls.has_checked_locks());
        wait_until("the rival has posted, or must wait", || {
            let is_at_fence = calls.holds_commit_lock() && !self.file("fence.raising").exists();
            let is_refused = may_be_inherited && self.list("locks", "backup") == ["true"];
            let is_at_row = self.list("processes --user r", "waits_for") == ["database_lock"];
            is_at_fence || is_at_row || is_refused || self.has_rival_ended()
        });
        signal(stopped, SIGCONT);
    }

    /// The rival releases its lock a moment after its commit.
    fn has_rival_ended(&mut self) -> bool {
        self.data().iter().any(|row| row.contains(".rival")) && self.list("locks --user r", "name").is_empty()
    }

    fn list(&mut self, line: &str, fields: &str) -> Vec<String> {
        columns(&rows(&self.bench.operator.say(line)), fields)
    }

    fn data(&mut self) -> Vec<String> {
        self.list(&format!("sql \"SELECT * FROM kv WHERE key LIKE '{}%' ORDER BY key\"", self.key), "key value")
    }

    fn say(&mut self, user: &mut FrontEnd, line: &str, dialog_process: u32) -> Value {
        user.send(&format!("a: {line}"));
        let answer = std::thread::scope(|scope| {
            let answer = scope.spawn(|| user.answer());
            wait_until("the line is answered, or a call fails", || answer.is_finished() || self.is_struck());
            if self.is_struck() {
                self.follow_up(line, dialog_process);
            }
            answer.join().unwrap()
        });
        self.end_timeouts();
        answer
    }

    /// Gives the failing call and the fate, unless the transaction has fewer calls than `number`.
    fn run(mut self, shape: &Shape, user: &mut FrontEnd, number: usize) -> Option<(Calls, Fate)> {
        // Afterwards the work process knows the fence, so each run makes the same calls.
        let session = user.say("logon a on app1")["session"].take();
        user.say("a: enqueue E WARM UP \n a: get k \n a: leave");
        let dialog_process = self.list("processes --on app1 --type DIA", "pid")[0].parse().unwrap();
        self.arm(number, session.as_str().unwrap());
        let (mut answer, mut next) = (Value::Null, 0);
        for line in shape.lines {
            let line = line.replace("KEY", &self.key).replace("NEXT", &next.to_string());
            answer = self.say(user, &line, dialog_process);
            if let Some((calls, fate @ Fate::GoesOn)) = &mut self.failure {
                assert_eq!(told(&answer), "system_failure", "{}", calls.failing());
                *fate = Fate::Committed;
                answer = self.say(user, &line, dialog_process);
            }
            if told(&answer) != "ok" {
                break;
            }
            if line.starts_with("get") {
                next = answer["value"].as_str().map_or(0, |value| value.parse().unwrap()) + 1;
            }
        }
        wait_until("the update has ended", || {
            let has_ended = self.list("updates", "id").is_empty();
            if self.is_struck() {
                self.follow_up("", dialog_process);
            }
            has_ended
        });
        self.remove(&["calls", "call", "made", "struck", "fence.raising"]);
        self.check(shape, user, &answer);
        self.failure.take()
    }

    fn check(&mut self, shape: &Shape, user: &mut FrontEnd, answer: &Value) {
        let fate = self.failure.as_ref().map_or(Fate::Committed, |(_, fate)| *fate);
        let calls = self.failure.as_ref().map(|(calls, _)| calls.0.join("\n")).unwrap_or_default();
        let context = format!("{:?} at the last of:\n{calls}\nmust be {fate:?}, and was answered {answer}", self.way);
        let has_committed = self.failure.as_ref().is_some_and(|(calls, _)| calls.has_committed());
        let is_told = match fate {
            // What follows the commit may have failed: the release of its locks, or the wait for its update.
            Fate::Committed if has_committed => ["ok", "system_failure"].contains(&told(answer).as_str()),
            Fate::Committed | Fate::GoesOn => told(answer) == "ok",
            Fate::RolledBack => told(answer) == "system_failure rolled_back",
            Fate::Reset => told(answer) == "transaction_reset rolled_back",
            // The program had gone on after its commit, and so that is known to stand.
            Fate::InDoubt { is_applied: true } if answer["commits"] == 1 => {
                told(answer) == "system_failure rolled_back"
            }
            Fate::InDoubt { .. } => told(answer) == "system_failure in_doubt",
        };
        assert!(is_told, "{context}");

        let has_rival = self.way == Way::TableLost && self.failure.is_some();
        let kept = match fate {
            Fate::Committed | Fate::GoesOn => shape.keeps[0],
            Fate::RolledBack if self.way != Way::Killed => shape.keeps[1],
            _ => None,
        };
        // The first call is the lock request. If only its answer was lost, repeating it counts the lock up.
        let failed_first = self.failure.as_ref().is_some_and(|(calls, _)| calls.0.len() == 1);
        let count = if failed_first && self.way == Way::AnswerLost { "2" } else { "1" };
        // A lock from the lost table is gone, but one that was asked for afterwards is not.
        let kept = Vec::from_iter(kept.filter(|_| !has_rival || failed_first).map(|kept| kept.replace('1', count)));
        if has_rival {
            self.bench.rival.say("join r => ok");
        }
        wait_until(&format!("the locks are {kept:?}: {context}"), || {
            self.list("locks", "dialog_count update_count") == kept
        });

        // Nothing may be left for a later commit. The session may have ended, so any answer will do.
        for line in ["a: commit wait", "a: logoff"] {
            user.send(line);
            user.answer();
        }
        wait_until("all has ended", || self.list("updates", "id").is_empty() && self.list("locks", "name").is_empty());
        let is_applied = matches!(fate, Fate::Committed | Fate::InDoubt { is_applied: true });
        let postings = u8::from(is_applied) + u8::from(has_rival);
        let mut others = if is_applied { shape.also_writes.to_vec() } else { Vec::new() };
        others.extend(has_rival.then_some("rival"));
        others.sort_unstable();
        let account = (postings > 0).then(|| format!("{} {postings}", self.key));
        let expected = account.into_iter().chain(others.iter().map(|name| format!("{}.{name} 1", self.key)));
        assert_eq!(expected.collect::<Vec<_>>(), self.data(), "{context}");
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let calls = std::fs::read_to_string(self.file("struck")).unwrap_or_default();
            let views = ["updates", "locks", "processes"].map(|view| all_text(&self.bench.lab.output(view)));
            eprintln!("{:?} at the last of:\n{calls}\n{}", self.way, views.concat());
        }
    }
}

/// The result, and the fate if the answer has one.
fn told(answer: &Value) -> String {
    let fates = ["rolled_back", "in_doubt"].into_iter().filter(|fate| answer[fate] == true);
    [answer["result"].as_str().unwrap()].into_iter().chain(fates).collect::<Vec<_>>().join(" ")
}

fn survives_every_failing_call(shape: Shape) {
    let lab = Lab::new();
    lab.write("programs/post.rhai", &shape.program);
    lab.write("programs/rival.rhai", RIVAL);
    // Without a replicator, a restart of the enqueue server loses the table.
    let settings = "--set enque/con_retries=0 --set enque/con_timeout=60000 --set rdisp/wp_no_dia=1";
    let started = lab.command(&format!("up ensa2 {settings}")).env("ENQLAB_FAILING_CALLS", "1").output().unwrap();
    assert!(started.status.success(), "{}", all_text(&started));
    let (mut user, mut bench) = (lab.front_end(), Bench { operator: lab.front_end(), rival: lab.front_end(), lab });
    bench.operator.say("ha off \n stop ERS20");
    bench.rival.say("logon r on app2");
    let (mut runs, mut fates) = (0, BTreeSet::new());
    for way in Way::ALL {
        for number in 1.. {
            runs += 1;
            let trial = Trial { bench: &mut bench, way, key: format!("K{runs:04}"), failure: None };
            let Some((calls, fate)) = trial.run(&shape, &mut user, number) else { break };
            fates.insert(fate);
            if calls.failing().ends_with("claim") && !shape.follows_update {
                break;
            }
        }
    }
    let in_doubt = [false, true].map(|is_applied| Fate::InDoubt { is_applied });
    assert_eq!(Vec::from_iter(fates), [&[Fate::Committed, Fate::RolledBack, Fate::Reset][..], &in_doubt].concat());
}

#[test]
pub fn a_commit_through_the_update_task() {
    survives_every_failing_call(Shape {
        lines: &[
            "enqueue E T KEY scope=3",
            "get KEY",
            "update put key=KEY value=NEXT",
            "update add key=KEY.v1 amount=1",
            "update add key=KEY.v2 amount=1 v2",
            "commit wait",
        ],
        program: String::new(),
        also_writes: &["v1", "v2"],
        keeps: [Some("1 0"), Some("1 0")],
        follows_update: true,
    });
}

#[test]
pub fn a_local_update() {
    survives_every_failing_call(Shape {
        lines: &[
            "enqueue E T KEY",
            "get KEY",
            "set-update-local",
            "update put key=KEY value=NEXT",
            "update add key=KEY.v2 amount=1 v2",
            "commit",
        ],
        program: String::new(),
        also_writes: &["v2"],
        keeps: [None, None],
        follows_update: false,
    });
}

#[test]
pub fn direct_writes_with_the_modules_of_an_earlier_step() {
    survives_every_failing_call(Shape {
        lines: &["enqueue E T KEY", "update add key=KEY.v1 amount=1", "call post key=KEY"],
        program: format!("{READ_AND_WRITE} commit()"),
        also_writes: &["v1"],
        keeps: [None, None],
        follows_update: false,
    });
}

/// A program writes the account and another key directly, and then ends with `last`.
fn direct_writes(last: &str) -> Shape {
    Shape {
        lines: &["enqueue E T KEY", "call post key=KEY"],
        program: format!(r#"{READ_AND_WRITE} put(key + ".direct", 1); {last}"#),
        also_writes: &["direct"],
        keeps: [None, None],
        follows_update: false,
    }
}

#[test]
fn a_commit_without_a_module() {
    survives_every_failing_call(Shape { keeps: [Some("0 1"), None], ..direct_writes("commit()") });
}

#[test]
pub fn a_programs_end_under_a_lock_of_scope_1() {
    let lines = &["enqueue E T KEY scope=1", "call post key=KEY"];
    survives_every_failing_call(Shape { lines, keeps: [Some("1 0"); 2], ..direct_writes("") });
}

#[test]
fn a_sleep() {
    survives_every_failing_call(direct_writes("sleep(0); rollback()"));
}

#[test]
fn a_leave() {
    survives_every_failing_call(direct_writes("leave()"));
}

#[test]
fn a_logoff() {
    survives_every_failing_call(direct_writes("logoff()"));
}
