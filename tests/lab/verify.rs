//! `verify` passes on each landscape, and fails on each planted fault.

use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

fn passes(landscape: &str) {
    let lab = Lab::new();
    let report = lab.ok(&format!("verify {landscape} --faults 25 --seed 7 --out run"));
    assert_eq!(columns(&rows(&report), "verdict"), ["passed"; 4]);
    let lines = |name: &str| std::fs::read_to_string(lab.path(name)).unwrap().lines().count() - 1;
    assert_eq!(report["faults"], lines("run/faults.jsonl"));
    assert_eq!(report["transactions"], lines("run/history.jsonl"));
    assert!(report["faults"].as_u64() >= Some(25) && report["commits"].as_u64() > Some(0), "{report}");
    assert_has(std::fs::read_to_string(lab.path("run/timeline.svg")).unwrap(), "Round 1");
    lab.fails(&format!("verify {landscape} --out run"), 2, "run is not empty");
}

#[test]
fn central_keeps_the_guarantee() {
    passes("central");
}

#[test]
fn classic_keeps_the_guarantee() {
    passes("classic");
}

#[test]
fn ensa1_keeps_the_guarantee() {
    passes("ensa1");
}

#[test]
fn ensa2_keeps_the_guarantee() {
    passes("ensa2");
}

/// The run ends with the first round that fails.
fn catches(landscape: &str, planted: &str) {
    let lab = Lab::new();
    let mut command = lab.command(&format!("--json verify {landscape} --seconds 600 --out run"));
    let output = command.env("ENQLAB_PLANTED", planted).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{report}");
    assert!(columns(&rows(&report), "verdict").contains(&"failed".into()), "{report}");
    assert!(lab.path("run/lab.tar.gz").exists());
}

#[test]
fn an_answer_before_the_replicas_acknowledgement_is_caught() {
    catches("ensa2", "early-answer");
}

#[test]
fn a_resent_request_that_acts_twice_is_caught() {
    catches("ensa1", "no-deduplication");
}

#[test]
fn a_lost_table_without_a_reset_is_caught() {
    catches("classic", "no-reset");
}

#[test]
fn an_interrupted_run_does_not_pass_and_leaves_no_empty_folder() {
    let lab = Lab::new();
    let mut command = lab.command("verify central --seconds 600 --out run");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("it has begun", || lab.path("run").exists());
    signal(child.id(), nix::sys::signal::Signal::SIGINT);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(all_text(&output), "Undecided: interrupted in round");
    assert_eq!(lab.path("run").exists(), lab.path("run/history.jsonl").exists());
}
