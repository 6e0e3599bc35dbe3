//! What `processes` and `locks waits` say of a work process that does not get on.

use crate::support::*;

const PATIENT: &str = "--set enque/delay_max=500 --set enqlab/db_timeout=500";

#[test]
pub fn a_cycle_through_a_lock_and_the_database_is_named() {
    let lab = Lab::up(&format!("classic {PATIENT}"));
    lab.write("programs/write_then_lock.rhai", r#"put("a", 1); enqueue("E", "T", "A", #{ wait: true })"#);
    lab.write("programs/write.rhai", r#"put("a", 2)"#);
    let mut user = lab.front_end();
    user.say(
        "logon a on app1 tcode=ZA \n logon b on app2 \n logon c on ci \n b: enqueue E T A \n a: call write_then_lock &",
    );
    user.say("eventually processes --user a => ok waits_for=foreign_lock holder=B has_database_lock=true tcode=ZA reason=ENQ");
    user.say("c: call write & \n eventually processes --user c => ok waits_for=database_lock holder=A program=write");
    user.say("eventually locks waits => ok rows=2 deadlock=false \n b: call write &");
    let waits = user.say("eventually locks waits => ok rows=3 deadlock=true");
    let mut found = columns(&rows(&waits), "user kind holder deadlock");
    found.sort();
    assert_eq!(found, ["A enqueue B true", "B database A true", "C database A false"]);
    assert_eq!(waits["message"], "Deadlock: A waits for B (T A); B waits for A (the database's lock).");
    assert_has(&lab.json("diagnose", 1)["findings"], "there is a deadlock: A waits for B (T A); B waits for A");
    user.say("users logoff a \n join b => ok \n join c => ok \n eventually locks waits => ok rows=0");
    assert!(!lab.list("processes", "has_database_lock").contains(&"true".into()));
}

#[test]
fn an_update_shows_its_user_its_parameters_and_its_place_in_a_cycle() {
    let lab = Lab::up(&format!("central {PATIENT}"));
    lab.write("programs/write_then_lock.rhai", r#"put("a", 1); enqueue("E", "T", "A", #{ wait: true })"#);
    let mut user = lab.front_end();
    user.say("logon a \n logon b tcode=ZB \n b: enqueue E T A \n b: update add key=n amount=7 \n b: update put key=m value=x v2");
    lab.arm("commit.stored", "stop");
    user.say("b: commit wait &");
    let committer = lab.caught("commit.stored");
    user.say("processes --user b => ok waits_for=paused \n a: call write_then_lock &");
    user.say("eventually processes --user a => ok waits_for=foreign_lock");
    signal(committer, SIGCONT);
    user.say("eventually processes --user b --type UPD => ok waits_for=database_lock holder=A program=add tcode=ZB");
    user.say("eventually processes --user b --type DIA => ok waits_for=update");
    let waits = user.say("eventually locks waits => ok rows=2 deadlock=true");
    assert_has(&waits["message"], "the update of B waits for A (the database's lock)");
    let modules = lab.list("updates show", "part module parameters");
    assert_eq!(modules, [r#"V1 add {"key":"n","amount":"7"}"#, r#"V2 put {"key":"m","value":"x"}"#]);
    lab.fails("updates show 9.9.9.9", 1, "there is no update request 9.9.9.9");
    user.say("users logoff a \n join b => ok");
}

#[test]
fn a_silent_table_a_silent_database_and_stepping_are_told_apart() {
    for (landscape, role) in [("classic", "enqueue"), ("ensa2", "enqueue_server")] {
        let lab = Lab::up_patient(&format!("{landscape} {PATIENT} --set enque/con_timeout=500000"));
        lab.write("programs/rest.rhai", "sleep(500)");
        lab.write("programs/two.rhai", r#"get("a"); get("b")"#);
        let mut user = lab.front_end();
        user.say("logon a on app1 \n a: enqueue E T A");
        let table = lab.pid(role);
        signal(table, SIGSTOP);
        user.say("a: enqueue E T B & \n eventually processes --user a => ok waits_for=lock_table holder=null");
        signal(table, SIGCONT);
        user.say("join a \n fault pause db \n a: get n & \n eventually processes --user a => ok waits_for=database");
        user.say(
            "fault heal \n join a \n jobs start rest --user b \n eventually processes --user b => ok waits_for=sleep",
        );
        user.say(
            "jobs cancel 1 \n a: stepping on \n a: call two \n processes --user a => ok waits_for=step \n a: step",
        );
    }
}

#[test]
fn nobody_waits_on_an_instance_that_has_died() {
    let lab = Lab::up(&format!("classic {PATIENT}"));
    let mut users = lab.front_end();
    users.say("logon a on ci \n logon b on app1 \n a: enqueue E T A \n b: enqueue E T A wait &");
    users.say("eventually locks waits => ok user=B");
    signal(lab.pid("D01 dispatcher"), SIGKILL);
    wait_until("the wait is gone", || lab.list("locks waits", "user").is_empty());
}
