//! Batch jobs.

use crate::support::*;

fn await_states(lab: &Lab, states: &[&str]) {
    wait_until(&format!("the jobs are {states:?}"), || lab.list("jobs", "state") == states);
}

#[test]
pub fn a_job_locks_through_the_message_server_and_reports_its_figures() {
    let lab = Lab::up("");
    let served = || {
        lab.list("processes", "type requests")
            .iter()
            .find_map(|row| row.strip_prefix("ENQ ")?.parse::<u64>().ok())
            .unwrap()
    };
    let before = served();
    let job = lab.ok("jobs start mass_lock count=300 --on app1 --wait");
    assert_eq!(
        columns(std::slice::from_ref(&job), "state instance peak_locks enqueue_requests"),
        ["finished D01 300 301"]
    );
    assert!((1..job["run_time_ns"].as_u64().unwrap()).contains(&job["enqueue_time_ns"].as_u64().unwrap()));
    assert_eq!(columns(&rows(&job), "text"), ["Started on D01.", "Locked 300 documents.", "Finished."]);
    assert_eq!((served() - before, lab.list("locks", "name").len()), (301, 0));
}

#[test]
fn the_bundled_job_proposes_a_table_size_that_is_enough() {
    let lab = Lab::up("central");
    lab.fails("jobs start mass_lock --wait", 1, "--set enque/table_size=216MB");
    assert_eq!(lab.list("locks", "name"), [""; 0]);
    // A table of that size would not fit into a container's /dev/shm.
    lab.fails("jobs start mass_lock count=9000 bundle=5000 --wait", 1, "--set enque/table_size=14MB");
    lab.ok("down");
    lab.ok("up central --set enque/table_size=14MB");
    assert_eq!(lab.ok("jobs start mass_lock count=9000 bundle=100 --wait")["peak_locks"], 9000);
}

#[test]
pub fn jobs_queue_for_a_process_and_can_be_held_and_cancelled() {
    let lab = Lab::up("central --set rdisp/wp_no_btc=1");
    lab.ok("jobs start mass_lock count=2 hold=1000 --user night");
    lab.ok("jobs start mass_lock count=1");
    lab.ok("jobs start mass_lock count=1 --hold");
    lab.ok("jobs start mass_lock count=1 --at +1h");
    wait_until("the log is written", || lab.list("jobs log 1", "text").len() == 2);
    assert_eq!(lab.list("jobs", "state"), ["active", "ready", "scheduled", "released"]);
    assert_eq!(lab.list("locks", "user"), ["NIGHT"; 2]);
    lab.ok("jobs cancel 1");
    assert_has(&lab.ok("jobs log 1")["reason"], "cancelled it");
    lab.ok("jobs release 3");
    lab.ok("jobs cancel 4");
    await_states(&lab, &["cancelled", "finished", "finished", "cancelled"]);
    assert_eq!(lab.list("locks", "name"), [""; 0]);
    lab.fails("jobs cancel 2", 1, "has ended already");
    lab.fails("jobs log 9", 1, "there is no job 9");
    lab.fails("jobs start mas_lock", 2, "did you mean `mass_lock`");
    lab.fails("jobs start mass_lock --at soon", 2, "write a time");
}

#[test]
pub fn waiting_jobs_survive_a_crash_and_a_periodic_one_repeats() {
    let lab = Lab::up("central --set rdisp/btctime=0");
    lab.write("programs/tick.rhai", r#"update("add", #{ key: "ticks", amount: 1 }); commit_wait()"#);
    lab.ok("jobs start mass_lock count=1 hold=1000");
    lab.ok("jobs start tick --every 1s --hold");
    await_states(&lab, &["active", "scheduled"]);
    lab.kill_everything();
    lab.ok("up central --set rdisp/btctime=1");
    assert_eq!(lab.list("jobs", "state"), ["cancelled", "scheduled"]);
    lab.ok("jobs release 2");
    wait_until("it has run twice", || lab.sql("SELECT CAST(value AS INTEGER) >= 2 FROM kv") == 1);
    lab.ok("down");
    lab.ok("up central --set rdisp/btctime=1");
    let ticks = lab.sql("SELECT value FROM kv");
    wait_until("it goes on", || lab.sql("SELECT value FROM kv") != ticks);
    lab.ok("jobs cancel 2");
    assert!(lab.list("jobs", "state").iter().all(|state| state == "finished" || state == "cancelled"));
}

#[test]
pub fn a_job_dies_with_its_process_or_its_instance_and_has_no_time_limit() {
    let lab = Lab::up("--set rdisp/max_wprun_time=1");
    lab.ok("jobs start mass_lock count=1 hold=1.5 --wait");
    for (victim, reason) in [("D01 batch", "SIGKILL"), ("D01 dispatcher", "instance went down")] {
        let id = lab.ok("jobs start mass_lock count=3 hold=1000 --on app1")["id"].clone();
        wait_until("it holds its locks", || lab.list("locks", "name").len() == 3);
        lab.pids(victim).into_iter().for_each(|pid| signal(pid, SIGKILL));
        wait_until("it is cancelled", || lab.ok(&format!("jobs log {id}"))["state"] == "cancelled");
        assert_has(&lab.ok(&format!("jobs log {id}"))["reason"], reason);
        lab.ok("start app1");
        lab.settle();
    }
}
