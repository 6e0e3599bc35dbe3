//! Step records, their sums, and the dispatchers' queues.
//!
//! A busy machine adds time to any part. So a lower bound is asserted on every try, and an upper bound is waited for.

use crate::support::*;

const PARTS: [&str; 7] = ["wait", "roll", "load", "database", "enqueue", "roll_wait", "processing"];
const MS: u64 = 1_000_000;

fn ns(record: &Value, name: &str) -> u64 {
    record[format!("{name}_ns")].as_u64().unwrap_or_else(|| panic!("no {name} in {record}"))
}

#[track_caller]
fn assert_adds_up(record: &Value) {
    assert_eq!(PARTS.iter().map(|part| ns(record, part)).sum::<u64>(), ns(record, "response"), "{record}");
}

#[track_caller]
fn only_this_part_grows(part: &str, by_ms: u64, mut step: impl FnMut() -> Value) {
    wait_until(&format!("no part but {part} has grown"), || {
        let record = step()["record"].take();
        assert_adds_up(&record);
        assert!(ns(&record, part) >= by_ms * MS, "{record}");
        ns(&record, "response") - ns(&record, part) < by_ms * MS / 3
    });
}

#[test]
fn every_step_of_dialog_update_and_batch_has_a_record_that_adds_up() {
    let lab = Lab::up("classic");
    lab.write("programs/count.rhai", r#"enqueue("E", "T", "B"); put("k", 1); get("k")"#);
    let answers = lab.script(
        "logon a on app1 tcode=VA01 \n logon b on app1 \n a: enqueue E T A \n b: enqueue E T A \n a: update add key=n amount=1
        a: update fail v2 \n a: update put key=p value=1 \n a: commit wait \n a: call count \n a: leave \n jobs start count --on app2 --wait
        eventually steps --type UP2 => ok rows=1 \n eventually steps --type BTC => ok rows=1",
    );
    let steps = rows(&lab.ok("steps"));
    steps.iter().for_each(assert_adds_up);
    for answer in &answers[..10] {
        assert!(steps.contains(&answer["record"]), "{answer}");
    }
    assert_eq!(
        lab.list("steps --user a --type DIA --tcode va*", "instance work_process program result enqueue_requests")[..4],
        ["D01 0 logon ok 0", "D01 0 enqueue ok 1", "D01 0 update ok 0", "D01 0 update ok 0"]
    );
    assert_eq!(lab.list("steps --user b --program enq*", "result database_calls"), ["foreign_lock 0"]);
    assert_eq!(lab.list("steps --program put", "type user tcode program result"), ["UPD A VA01 add, put ok"]);
    assert_eq!(lab.list("steps --type UP2", "user program result"), ["A fail update_failed"]);
    assert_eq!(lab.list("steps --on app2 --type btc", "program result"), ["count ok"]);
    let call = &answers[8]["record"];
    assert!(["roll", "load", "database", "enqueue", "cpu"].iter().all(|part| ns(call, part) > 0), "{call}");
    assert_eq!(lab.list("steps --last 2 --user a --type DIA", "program"), ["leave", "logoff"]);
    assert!(lab.list("steps --slower-than 1h", "user").is_empty());
    assert_has(
        text(&lab.output("steps --csv").stdout),
        "time,user,instance,work_process,type,tcode,program,task,result,response_ns,wait_ns,",
    );

    lab.fails("workload --by user,user", 2, "twice");
    let by_user = rows(&lab.ok("workload --by user,type --user a"));
    let dialog = by_user.iter().find(|row| row["type"] == "DIA").unwrap();
    let own: Vec<&Value> = steps.iter().filter(|step| step["user"] == "A" && step["type"] == "DIA").collect();
    assert_eq!((by_user.len(), &dialog["steps"]), (3, &json!(own.len())));
    for name in PARTS.into_iter().chain(["response", "cpu"]) {
        assert_eq!(ns(dialog, name), own.iter().map(|step| ns(step, name)).sum::<u64>(), "{name}");
    }
    assert_eq!(ns(dialog, "response_p99"), own.iter().map(|step| ns(step, "response")).max().unwrap());

    let url = &lab.list("instances", "metrics_url")[1];
    let metrics = http(url, "GET /metrics HTTP/1.1\r\nHost: lab\r\nConnection: close\r\n\r\n");
    let count = lab.list("steps --on app1 --type DIA", "user").len();
    assert_has(&metrics, &format!("host=\"app1\",type=\"DIA\",le=\"+Inf\"}} {count}\n"));

    lab.write("times.lab", "logon c on ci\nc: reset\nc: times on\nc: enqueue E T C\n");
    let shown = text(&lab.output("run times.lab").stdout);
    let lines: Vec<&str> = shown.lines().filter(|line| line.contains("DIA 0 of DVEBMGS00: ")).collect();
    assert!(lines.len() == 1 && lines[0].contains(" + enqueue "), "{shown}");
}

#[test]
fn each_cause_makes_its_own_part_grow() {
    let lab = Lab::up("classic --set enque/delay_max=2");
    lab.write("programs/work.rhai", "busy(0.3)");
    lab.write("programs/rest.rhai", "sleep(0.3)");
    let mut user = lab.front_end();
    user.say("logon a on app1 \n logon b on ci \n a: get n \n b: enqueue E T TAKEN");
    only_this_part_grows("processing", 300, || user.say("a: call work"));
    only_this_part_grows("roll_wait", 300, || user.say("a: call rest"));
    only_this_part_grows("enqueue", 1000, || user.say("a: enqueue E T TAKEN wait => foreign_lock"));
    user.say("fault delay app1 db 300ms");
    only_this_part_grows("database", 300, || user.say("a: get n"));
    user.say("fault heal \n fault delay app1 ci 300ms");
    only_this_part_grows("enqueue", 290, || user.say("a: enqueue E T FREE"));
    assert_eq!(lab.list("workload --user a --program enqueue", "too_high"), ["enqueue"]);
    assert_eq!(lab.list("workload --user a --program get", "too_high"), ["database"]);
    assert_eq!(lab.list("workload --user a --program work", "too_high"), ["null"]);
    assert_has(text(&lab.output("workload --program work").stdout), &"█".repeat(20));
}

#[test]
fn six_users_share_two_dialog_processes_and_the_rest_wait_in_the_queue() {
    let lab = Lab::up("central --set rdisp/wp_no_dia=2");
    lab.write("programs/work.rhai", r#"busy(param("seconds", 0.2))"#);
    let mut user = lab.front_end();
    let for_all = |line: &str| (1..=6).map(|number| line.replace('N', &number.to_string()) + "\n").collect::<String>();
    user.say(&for_all("logon uN"));
    wait_until("the waits are about 0, 0.2 and 0.4 s", || {
        user.say(&for_all("uN: call work &"));
        let queued = user.say("queues --waiting");
        let records: Vec<Value> = (1..=6).map(|number| user.say(&format!("join u{number}"))["record"].take()).collect();
        for record in &records {
            assert_adds_up(record);
            assert!(ns(record, "processing") >= 200 * MS && record["work_process"].as_u64() < Some(2), "{record}");
        }
        let is_about = |(record, ms): (&Value, u64)| ns(record, "wait").abs_diff(ms * MS) < 70 * MS;
        rows(&queued).len() == 4 && records.iter().zip([0, 0, 200, 200, 400, 400]).all(is_about)
    });
    assert_eq!(lab.list("workload --program work", "too_high"), ["wait"]);

    user.say(&for_all("uN: call work seconds=500 &"));
    user.say("eventually queues --type DIA => ok now=4 max=2000");
    assert_eq!(
        lab.list("queues --waiting", "position user program"),
        ["1 U3 work", "2 U4 work", "3 U5 work", "4 U6 work"]
    );
    assert_eq!(lab.list("processes --busy --type DIA", "user program waits_for"), ["U1 work null", "U2 work null"]);
    user.say("users logoff u1 \n eventually queues --waiting --user u4 => ok position=1");

    signal(lab.pid("dialog"), SIGKILL);
    let record = user.say("join u3 => system_failure")["record"].take();
    assert_eq!(record["result"], "system_failure");
    assert_adds_up(&record);
    lab.ok("down");
}

#[test]
fn an_instance_keeps_its_newest_records_and_says_how_many_it_has_dropped() {
    let lab = Lab::up("central");
    lab.script(&format!("logon a\n{}", "a: reset\n".repeat(10_050)));
    let workload = lab.ok("workload");
    assert_eq!((&workload["rows"][0]["steps"], &workload["dropped"]), (&json!(10_000), &json!(52)));
    assert_has(&workload["message"], "left out: 52");
}

#[test]
fn random_numbers_follow_from_the_seed_and_the_user() {
    let lab = Lab::up("central");
    lab.write("programs/draw.rhai", "[sy.user_number, random(1000000), random(1)]");
    lab.write("programs/none.rhai", "random(0)");
    let draws = |seed: u32| lab.list(&format!("load draw --users 3 --calls 2 --seed {seed}"), "answer");
    let first = draws(7);
    assert_eq!(first.iter().map(|answer| &answer[..3]).collect::<Vec<_>>(), ["[1,", "[1,", "[2,", "[2,", "[3,", "[3,"]);
    assert!(first.iter().all(|answer| answer.ends_with(",0]")));
    assert_eq!(draws(7), first);
    assert!(draws(8).iter().all(|answer| !first.contains(answer)));
    assert_has(&lab.script("logon a \n a: call none => error")[1]["message"], "at least 1");
}
