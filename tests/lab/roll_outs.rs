//! Steps that wait without a work process.

use crate::support::*;

const NAP: &str = r#"enqueue("E", "T", sy.uname); put(sy.uname, 1); sleep(500);"#;

fn await_rolled_out(lab: &Lab, count: usize) {
    let rolled_out = || lab.list("users", "rolled_out").iter().filter(|flag| *flag == "true").count();
    wait_until("the steps are rolled out", || rolled_out() == count);
}

#[test]
fn a_thousand_sessions_wait_on_four_processes_and_another_is_served() {
    let lab = Lab::up("central");
    lab.program("nap", "sleep(500)");
    let mut users = lab.front_end();
    for user in 0..1000 {
        users.say(&format!("logon u{user} as sleeper \n u{user}: call nap &"));
    }
    await_rolled_out(&lab, 1000);
    assert_eq!(lab.pids("dialog").len(), 4);
    users.say("processes --busy --type DIA => ok rows=0 \n logon other \n other: enqueue E T A");
    users.say("users logoff sleeper \n users => ok user=OTHER \n other: call lock_pairs");
}

#[test]
fn a_rolled_out_session_ends_cleanly_with_an_operator_its_process_or_its_front_end() {
    let lab = Lab::up("--set app1:rdisp/wp_no_dia=1");
    lab.program("nap", NAP);
    let mut users = lab.front_end();
    users.say(
        "logon a on app1 \n logon b on app1 \n logon c on app1 \n a: call nap & \n b: call nap & \n c: call nap &",
    );
    await_rolled_out(&lab, 3);
    users.say("users logoff a \n join a => error \n locks => ok rows=2 \n logon d on app1 \n d: get A => ok value=1");
    signal(lab.pid("D01 dialog"), SIGKILL);
    assert_has(&users.say("join b => system_failure \n join c => system_failure")["message"], "it was rolled out");
    users.say("eventually locks => ok rows=0 \n users => ok user=D \n d: call nap &");
    await_rolled_out(&lab, 1);
    drop(users);
    wait_until("nothing is left", || lab.list("users", "user").is_empty() && lab.list("locks", "name").is_empty());
}

#[test]
fn a_step_keeps_its_own_state_and_times_while_others_use_its_process() {
    let lab = Lab::up("central --set rdisp/wp_no_dia=1");
    lab.program(
        "count",
        r#"let mine = sy.uname; enqueue("E", "T", mine); update("add", #{ key: mine, amount: 1 });
           for round in 0..5 { sleep(0.02); if mine != sy.uname || !enqueue("E", "T", mine).ok { throw mine } }
           commit_wait(); get(mine)"#,
    );
    assert_eq!(lab.list("load count --users 20", "result answer calls"), ["ok 1 20"]);
    for step in rows(&lab.ok("steps --program count")) {
        let parts = ["wait", "roll", "load", "database", "enqueue", "roll_wait", "processing"];
        let sum: u64 = parts.iter().map(|part| number(&step[format!("{part}_ns")])).sum();
        assert!(sum == step["response_ns"] && number(&step["roll_wait_ns"]) >= 100_000_000, "{step}");
        assert_eq!(step["enqueue_requests"], 7);
    }
}

#[test]
fn a_stop_tells_a_rolled_out_step_that_it_was_rolled_back() {
    let lab = Lab::up("");
    lab.program("nap", NAP);
    let mut users = lab.front_end();
    users.say("logon a on app1 \n logon b on ci \n a: call nap & \n b: call nap &");
    await_rolled_out(&lab, 2);
    for (host, user) in [("app1", "a"), ("ci", "b")] {
        let answer = users.say(&format!("stop {host} \n join {user} => system_failure rolled_back=true"));
        assert_has(&answer["message"], "was stopped");
    }
}

#[test]
fn a_step_that_is_logged_off_during_a_roll_out_keeps_its_measurements() {
    let lab = Lab::up("central");
    lab.program("nap", r#"enqueue("E", "T", "A"); get("a"); sleep(500)"#);
    let mut user = lab.front_end();
    user.say("logon a \n a: trace on \n a: call nap &");
    await_rolled_out(&lab, 1);
    let record = user.say("users logoff a \n join a => error")["record"].take();
    assert_eq!((&record["result"], &record["enqueue_requests"]), (&json!("error"), &json!(1)));
    for part in ["database_ns", "enqueue_ns", "roll_wait_ns", "cpu_ns"] {
        assert!(number(&record[part]) > 0, "{part} in {record}");
    }
    assert_has(&lab.ok("traces show")["warnings"], "its session was ended while it was rolled out");
}

#[test]
fn a_step_that_waits_for_its_process_after_a_roll_out_is_in_the_queue_and_the_trace() {
    let lab = Lab::up("central --set rdisp/wp_no_dia=1");
    lab.program("nap", r#"while get("go") == () { sleep(0.2) }"#);
    lab.program("occupy", r#"put("go", 1); commit(); busy(500)"#);
    let mut users = lab.front_end();
    users.say("logon a \n logon b \n logon c \n a: trace on \n a: call nap & \n b: call occupy &");
    users.say(
        "eventually sql \"SELECT * FROM kv\" => ok rows=1 \n eventually queues --waiting => ok user=A program=nap",
    );
    users.say("c: get go & \n eventually queues --type DIA => ok now=2");
    assert_eq!(lab.list("queues --waiting", "position user"), ["1 A", "2 C"]);
    let record = users.say("users logoff b \n join b => error \n join a")["record"].take();
    let spans = rows(&lab.ok("traces show --user a"));
    let waits = spans.iter().filter(|span| span["part"] == "wait" && span["depth"] == 2);
    let waited_again_ns: u64 = waits.map(|span| number(&span["duration_ns"])).sum();
    let first_wait_ns = number(&spans[1]["duration_ns"]);
    assert!(waited_again_ns > 0, "{spans:?}");
    assert!((waited_again_ns..=waited_again_ns + first_wait_ns).contains(&number(&record["wait_ns"])), "{spans:?}");
}
