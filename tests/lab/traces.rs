//! Traces of whole transactions.

use crate::support::*;

#[test]
fn a_trace_follows_a_transaction_from_the_queue_to_v2() {
    let lab = Lab::up("classic");
    let mut user = lab.front_end();
    user.say(
        "logon a on app1 \n a: get n \n traces => ok rows=0 \n traces show => error \n a: trace on \n a: enqueue E T A",
    );
    user.say("a: update add key=n amount=1 \n a: update put key=m value=1 v2");
    let id = user.say("a: commit wait")["update"].take();
    user.say("a: logoff \n eventually steps --type UP2 => ok rows=1");
    let trace = lab.ok("traces show --hops --chrome trace.json");
    assert_eq!((&trace["id"], &trace["warnings"]), (&id, &Value::Null));
    let spans = rows(&trace);
    let mut names = spans.iter().map(|span| span["name"].as_str().unwrap());
    for expected in [
        "step: enqueue",
        "queue",
        "roll in",
        "enqueue E T A",
        "MSG → DISP",
        "roll out",
        "step: commit",
        "COMMIT WORK",
        "pass the locks to the update",
        "BEGIN",
        "COMMIT",
        "wait for the update",
        "hand-over",
        "DIA → DISP",
        "DISP → MSG",
        "MSG → DISP",
        "V1: add",
        "queue",
        "module add",
        "COMMIT",
        "release the inherited locks",
        "hand-over",
        "V2: put",
        "COMMIT",
    ] {
        assert!(names.any(|name| name == expected), "`{expected}` is missing or out of order in {trace}");
    }
    let span = |name: &str| spans.iter().find(|span| span["name"] == name).unwrap();
    let start = |name: &str| span(name)["start_ns"].as_u64().unwrap();
    assert!(start("COMMIT") < start("hand-over") && start("hand-over") < start("V1: add"));
    assert!(start("release the inherited locks") < start("V2: put"));
    for (name, role) in
        [("step: commit", "dialog"), ("V1: add", "update"), ("V2: put", "update2"), ("MSG → DISP", "message_server")]
    {
        assert!(lab.pids(role).contains(&(span(name)["pid"].as_u64().unwrap() as u32)), "{name}");
    }
    let commit = &rows(&lab.ok("steps --program commit"))[0];
    assert_eq!(span("step: commit")["duration_ns"], commit["response_ns"]);

    let exported: Value = serde_json::from_slice(&std::fs::read(lab.path("trace.json")).unwrap()).unwrap();
    let slices = exported["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    assert_eq!(slices.count(), spans.len());
    assert_eq!(lab.list("traces --user a", "steps programs"), ["6 enqueue, update, commit", "1 logoff"]);
    assert!(rows(&lab.ok("traces show")).len() < spans.len());
}

#[test]
fn a_trace_is_bounded_and_says_what_it_leaves_out() {
    let lab = Lab::up("central");
    lab.write(
        "programs/many.rhai",
        r#"for n in 0..1000 { enqueue("E", "T", n) } update("sleep", #{ ms: 0 }); commit()"#,
    );
    let mut user = lab.front_end();
    user.say("updates deactivate \n logon a \n a: trace on");
    let record = user.say("a: call many")["record"].take();
    let trace = lab.ok("traces show");
    let names = columns(&rows(&trace), "name");
    assert!(names.len() < 260 && names.contains(&"COMMIT WORK".into()), "{names:?}");
    let is_call =
        |span: &&Value| span["part"] == "enqueue" || span["part"] == "database" && span["name"] != "open the database";
    let calls = record["enqueue_requests"].as_u64().unwrap() + record["database_calls"].as_u64().unwrap();
    assert_eq!(rows(&trace).iter().filter(is_call).count() as u64 + trace["left_out"].as_u64().unwrap(), calls);
    assert_has(&trace["warnings"], "leaves out 8");
    assert_has(&trace["warnings"], "V1 of the update request");

    user.say(&format!("a: enqueue E T FIRST\n{}", "a: reset\n".repeat(3500)));
    assert_eq!(lab.list("traces", "user").len(), 1);
    assert_has(&lab.ok("traces show")["warnings"], "its first step is missing");
}

#[test]
fn a_step_whose_process_has_died_stays_in_the_trace() {
    let lab = Lab::up("central");
    lab.write("programs/rest.rhai", "busy(500)");
    let mut user = lab.front_end();
    user.say("logon a \n a: trace on \n a: enqueue E T A \n a: call rest &");
    let process = user.say("eventually processes --user a => ok program=rest")["rows"][0]["pid"].take();
    signal(process.as_u64().unwrap() as u32, SIGKILL);
    user.say("join a => system_failure");
    let trace = lab.ok("traces show");
    assert!(columns(&rows(&trace), "name pid").contains(&format!("step: rest → system_failure {process}")), "{trace}");
    assert_has(&trace["warnings"], "its work process has died");
}

#[test]
fn a_long_wait_for_an_update_is_one_row() {
    let lab = Lab::up("central");
    let name = "w".repeat(70);
    lab.write(
        &format!("programs/{name}.rhai"),
        r#"update("sleep", #{ms: 800}); commit_wait(); enqueue("E", "T", "A");"#,
    );
    let mut user = lab.front_end();
    user.say(&format!("logon a \n a: trace on \n a: call {name}"));
    let names = lab.list("traces show", "name");
    let waits: Vec<_> = (0..names.len()).filter(|&row| names[row] == "wait for the update").collect();
    assert_eq!(waits.len(), 1, "{names:?}");
    assert_eq!(names[waits[0] + 1], "enqueue E T A");
    // The record has only the start of so long a name.
    assert_eq!(rows(&lab.ok(&format!("steps --program {name}"))).len(), 1);
}

#[test]
fn an_update_has_one_hand_over_after_a_retry_and_keeps_its_times_without_its_dialog_steps() {
    let lab = Lab::up("classic");
    lab.program("hold", "sleep(500)");
    let mut user = lab.front_end();
    user.say("logon a on app1 \n a: trace on \n a: update hold \n a: commit");
    let process = user.say("eventually processes --type UPD --user a => ok waits_for=sleep")["rows"][0]["pid"].take();
    lab.program("hold", "0");
    signal(number(&process) as u32, SIGKILL);
    lab.settle();
    let outline =
        || lab.list("traces show", "depth name").into_iter().filter(|row| row.starts_with("0 ")).collect::<Vec<_>>();
    wait_until("the retry has ended", || outline().contains(&"0 V1: hold".into()));
    assert_eq!(outline()[2..], ["0 hand-over", "0 V1: hold → system_failure", "0 V1: hold"]);

    signal(lab.pid("D01 dispatcher"), SIGKILL);
    let trace = lab.ok("traces show");
    let spans = rows(&trace);
    assert_eq!(columns(&spans[..1], "name start_ns"), ["hand-over 0"]);
    let v1 = spans.iter().find(|span| span["name"] == "V1: hold → system_failure").unwrap();
    assert!(number(&v1["start_ns"]) > number(&spans[1]["duration_ns"]), "{trace}");
    assert!(!trace["message"].to_string().contains("took"), "{trace}");
}
