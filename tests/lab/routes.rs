//! That requests really take the routes as drawn, and what happens when a part of one fails.

use crate::support::*;

const NINE_STOPS: [&str; 9] = [
    "dialog",
    "dispatcher",
    "message_server",
    "dispatcher",
    "enqueue",
    "dispatcher",
    "message_server",
    "dispatcher",
    "dialog",
];

fn hops(report: &Value) -> Vec<Value> {
    report["hops"].as_array().unwrap().clone()
}

fn wait_until_on_hold(lab: &Lab, user: &str) {
    wait_until("the request waits", || {
        lab.list("processes", "status reason user").contains(&format!("On Hold ENQ {user}"))
    });
}

#[test]
fn a_remote_request_makes_nine_stops_in_real_processes() {
    let lab = Lab::up("");
    let hops = hops(&lab.ok("trace --on app1"));
    assert_eq!(columns(&hops, "role"), NINE_STOPS);
    assert_eq!(columns(&hops, "instance").join(" "), format!("D01 D01 {}D01 D01", "DVEBMGS00 ".repeat(5)));
    let running = lab.list("status", "instance role pid");
    assert!(columns(&hops, "instance role pid").iter().all(|hop| running.contains(hop)));
    assert!(hops.windows(2).all(|pair| pair[0]["at_ns"].as_u64() < pair[1]["at_ns"].as_u64()));
    let diagram = text(&lab.output("trace --on app1").stdout);
    assert_eq!((diagram.matches('▶').count(), diagram.matches('◀').count()), (4, 4));
    assert_has(diagram, &format!("pid {}", lab.pid("enqueue")));
    assert_eq!(lab.list("locks", "name"), [""; 0]);
}

#[test]
fn batch_and_update_processes_are_dispatched_to() {
    let lab = Lab::up("");
    for kind in ["batch", "update", "update2"] {
        let first = &hops(&lab.ok(&format!("trace --on app2 --from {kind}")))[0];
        assert_eq!((&first["role"], &first["pid"]), (&json!(kind), &json!(lab.pid(&format!("D02 {kind}")))));
    }
}

#[test]
fn the_table_and_the_routes_follow_rdisp_enqname() {
    let lab = Lab::new();
    lab.ok("init classic p");
    lab.edit("p/DEFAULT.PFL", |text| text.replace("= ci_LAB_00", "= app2_LAB_02"));
    lab.ok("up p");
    assert_eq!(lab.list("instances", "route"), ["message_server", "message_server", "inline"]);
    assert_eq!(
        columns(&hops(&lab.ok("trace --on app2")), "role pid"),
        vec![format!("dialog {}", lab.pid("D02 dialog")); 2]
    );
    assert_eq!(
        columns(&hops(&lab.ok("trace --on ci")), "instance role")[2..5],
        ["DVEBMGS00 message_server", "D02 dispatcher", "D02 enqueue"]
    );
    assert!(lab.segments().iter().any(|segment| segment.to_string_lossy().ends_with("D02.locks")));
}

#[test]
fn a_paused_stop_on_the_way_holds_up_remote_locks_only() {
    for role in ["message_server", "enqueue"] {
        let lab = Lab::up("");
        let mut user = lab.front_end();
        user.say("logon local on ci \n logon remote on app1");
        let pid = lab.pid(role);
        signal(pid, SIGSTOP);
        user.say("remote: enqueue E T B &");
        wait_until_on_hold(&lab, "REMOTE");
        user.say("local: enqueue E T A => ok route=inline");
        assert_eq!(lab.list("locks", "argument"), ["A"]);
        signal(pid, SIGCONT);
        user.say("join remote => ok route=message_server \n locks => ok rows=2");
    }
}

#[test]
fn a_request_that_was_sent_several_times_counts_once() {
    let lab = Lab::up("--set enque/con_timeout=50");
    let mut user = lab.front_end();
    user.say("logon a on app1");
    let pid = lab.pid("enqueue");
    signal(pid, SIGSTOP);
    user.say("a: enqueue X T A &");
    let trace = lab.folder.join("usr/sap/LAB/D01/work/dev_w0");
    wait_until("it was sent again", || std::fs::read_to_string(&trace).unwrap().contains("failures=2"));
    signal(pid, SIGCONT);
    user.say("join a => ok \n locks stats => ok enqueue_requests=1 enqueue_rejects=0");
    assert_eq!(lab.list("locks", "update_count"), ["1"]);
}

#[test]
fn an_unreachable_table_is_a_system_failure_and_the_release_comes_later() {
    let lab = Lab::up("--set enque/con_timeout=1000 --set enque/con_retries=0");
    let mut user = lab.front_end();
    user.say("logon a on app1 \n eventually a: enqueue E T A => ok");
    let pid = lab.pid("message_server");
    signal(pid, SIGSTOP);
    user.say("a: enqueue E T B => system_failure \n a: leave => system_failure \n locks => ok rows=1");
    signal(pid, SIGCONT);
    user.say("eventually a: enqueue E T C => ok");
    wait_until("only the new lock is left", || lab.list("locks", "argument") == ["C"]);
}

#[test]
fn a_killed_message_server_is_restarted_with_nothing_lost() {
    let lab = Lab::up("");
    let mut user = lab.front_end();
    user.say("logon a on app1 \n logon b on app2 \n a: enqueue E T A");
    signal(lab.pid("message_server"), SIGKILL);
    user.say("b: enqueue E T A => foreign_lock holder=A \n a: enqueue E T B");
    assert_has(lab.log(), "was killed by SIGKILL. It is replaced.");
}

#[test]
fn a_dead_dispatchers_locks_stay_until_its_instance_starts_again() {
    let lab = Lab::up("");
    let mut user = lab.front_end();
    user.say("logon a on app1 \n a: enqueue E T A");
    signal(lab.pid("D01 dispatcher"), SIGKILL);
    wait_until("its work processes have ended", || lab.pids("D01").len() == 1);
    assert_has(&user.say("logon b on ci \n b: enqueue E T A => foreign_lock")["warnings"], "`enqlab start D01` clears");
    user.say("locks => ok rows=1 \n start app1 \n eventually locks => ok rows=0");
}

#[test]
fn a_transaction_whose_table_was_lost_is_reset() {
    let lab = Lab::up("");
    let mut user = lab.front_end();
    user.say("logon a on app1 \n logon idle on app1 \n a: enqueue E T A \n idle: enqueue E T I \n idle: dequeue E T I \n stop ci");
    lab.fails("locks", 1, "there is no lock table");
    user.say(
        "start ci \n a: enqueue E T B => transaction_reset \n a: enqueue E T B => ok \n idle: enqueue E T A => ok",
    );
}

#[test]
fn the_message_server_spreads_logons_that_name_no_instance() {
    let lab = Lab::up("");
    let answers = lab.script("stop app2 \n logon a \n logon b \n logon c \n logon d \n logon e \n logon f");
    let instances: std::collections::BTreeSet<String> = columns(&answers[1..], "instance").into_iter().collect();
    assert_eq!(Vec::from_iter(instances), ["D01", "DVEBMGS00"]);
}

#[test]
fn a_session_is_not_tied_to_a_work_process() {
    let lab = Lab::up("--set enque/delay_max=1000");
    let mut user = lab.front_end();
    let before = user.say("logon a on app1 \n logon b on app1 \n a: enqueue E T A trace");
    user.say("b: enqueue E T A wait &");
    wait_until_on_hold(&lab, "B");
    let after = user.say("a: enqueue E T A trace => ok");
    assert_ne!(hops(&before)[0]["pid"], hops(&after)[0]["pid"]);
    assert_eq!(lab.list("locks", "update_count"), ["2"]);
}

#[test]
fn a_session_that_traces_shows_the_path_of_every_lock_request() {
    let answers = Lab::up("classic").script(
        "logon a on app1
         a: trace on
         a: enqueue E T 1
         a: update put key=k value=v
         a: commit
         a: enqueue E T 2
         a: rollback
         a: trace off
         a: enqueue E T 3",
    );
    let stops: Vec<usize> = answers.iter().map(|answer| answer["hops"].as_array().map_or(0, Vec::len)).collect();
    assert_eq!(stops, [0, 0, 9, 0, 9, 9, 9, 0, 0]);
}
