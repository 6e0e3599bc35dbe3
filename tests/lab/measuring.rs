//! `bench` and `demo` count real requests. How fast those are is for `scripts/benchmark` to say.

use crate::support::*;

#[test]
fn the_tables_own_counters_confirm_the_benchmark() {
    let lab = Lab::up("");
    let measured = rows(&lab.ok("bench --on ci --on D02 --clients 2 --seconds 0.3"));
    assert_eq!(columns(&measured, "instance route"), ["DVEBMGS00 inline", "D02 message_server"]);
    let number = |row: &Value, field: &str| row[field].as_u64().unwrap();
    assert!(measured.iter().all(|row| 0 < number(row, "p50_ns")
        && number(row, "p50_ns") <= number(row, "p99_ns")
        && number(row, "pairs_per_s") > 0));
    let (stats, pairs) = (lab.ok("locks stats"), measured.iter().map(|row| number(row, "pairs")).sum());
    let counted =
        ["enqueue_requests", "dequeue_requests", "enqueue_rejects", "entries_now"].map(|field| number(&stats, field));
    assert_eq!(counted, [pairs, pairs, 0, 0]);
    assert!(number(&stats, "server_time_ns") >= number(&stats, "lock_time_ns") && number(&stats, "lock_time_ns") > 0);
}

#[test]
fn held_locks_are_really_held_and_collide_with_no_probe() {
    let lab = Lab::up("");
    for request in ["exact", "trailing", "leading", "dequeue-all --own 1"] {
        lab.ok(&format!("bench --on ci --seconds 0.1 --held 3000 --held-generic 400 --request {request}"));
    }
    lab.script("locks stats => ok entries_high=3401 entries_now=0 enqueue_rejects=0");
    lab.fails("bench --held 1000000", 1, "--set enque/table_size=1077MB");
    lab.fails("bench --clients 0", 2, "--clients");
    assert_has(&lab.ok("bench --on ci --pairs 1 --own 5")["warnings"], "--own is only for --request dequeue-all");
}

#[test]
fn a_listing_of_many_pages_has_each_steady_lock_once_while_others_come_and_go() {
    let lab = Lab::up("--set enque/table_size=16MB");
    let mut load = lab.command("bench --on ci --seconds 300 --held 10000").spawn().unwrap();
    wait_until("the table is filled", || lab.ok("locks stats")["dequeue_requests"] != 0);
    let mut held = lab.list("locks", "argument");
    load.kill().unwrap();
    load.wait().unwrap();
    held.retain(|argument| argument.ends_with('H'));
    assert_eq!(held.len(), 10_000);
    assert!(held.windows(2).all(|pair| pair[0] < pair[1]));
}

#[test]
fn the_demo_shows_a_refusal_its_path_and_both_routes_and_leaves_nothing() {
    let lab = Lab::new();
    let output = lab.output("demo");
    assert!(output.status.success(), "{}", all_text(&output));
    for part in ["is locked by ALICE", "ENQ", "▶", "times as long as inline"] {
        assert_has(text(&output.stdout), part);
    }
    assert!(rows(&lab.ok("demo")).iter().all(|step| step["as_expected"] == true));
    assert_eq!(std::fs::read_dir(&lab.home).unwrap().count(), 1, "only the folder of the fail points");
}

#[test]
fn probes_are_counted_apart_from_users() {
    let lab = Lab::up("");
    lab.ok("bench --on ci --on app1 --pairs 10");
    lab.ok("trace --on app2");
    lab.script(
        "logon a on app1\na: enqueue E ENQLAB_PROBE A\na: dequeue E ENQLAB_PROBE A\n\
        locks stats => ok enqueue_requests=22 probe_enqueue_requests=21 dequeue_requests=22 probe_dequeue_requests=21",
    );
}

#[test]
fn each_client_of_a_step_benchmark_has_a_step_under_way() {
    let lab = Lab::up("central --set rdisp/wp_no_dia=1");
    let row = rows(&lab.ok("bench --request step --clients 64 --seconds 0.2")).remove(0);
    let queue = rows(&lab.ok("queues")).into_iter().find(|queue| queue["type"] == "DIA").unwrap();
    assert!(row["clients"] == 64 && number(&queue["high"]) >= 16, "{row} {queue}");
}
