//! `run` and `shell`.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;
use crate::terminal::Terminal;

#[test]
fn a_file_is_checked_before_any_of_it_runs() {
    let lab = Lab::new();
    lab.write("s.lab", "up\nlogon a\n\na: enqueue Z T A\n");
    let output = lab.output("run s.lab");
    assert_eq!(output.status.code(), Some(2));
    assert_has(all_text(&output), "s.lab:4:12");
    assert!(!lab.folder.exists());
    lab.fails("run missing.lab", 2, "cannot read missing.lab");
}

#[test]
fn the_exit_status_tells_a_failure_from_a_refused_lock() {
    let lab = Lab::up("central");
    for (last_line, status) in [
        ("b: enqueue E T A", 0),
        ("b: enqueue E T A => ok", 1),
        ("b: enqueue E T A => foreign_lock holder=B", 1),
        ("b: enqueue E T A => foreign_lock hodler=A", 1),
        ("locks => ok rows=2", 1),
        ("c: leave", 1),
        ("c: leave => error", 0),
        ("join a", 1),
        ("sleep 1ms => ok", 0),
    ] {
        lab.write(
            "s.lab",
            format!(
                "\u{feff}# a comment\r\nlogon a\r\nlogon b\r\na: enqueue E T A\r\n{last_line}\r\nlocks => ok rows=1"
            ),
        );
        let output = lab.output("--json run s.lab");
        assert_eq!(output.status.code(), Some(status), "{last_line}");
        let answers: Vec<Value> =
            text(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(columns(&answers, "line"), ["2", "3", "4", "5", "6"]);
        assert_eq!(lab.list("locks", "name"), [""; 0], "its sessions have logged off");
    }
}

#[test]
fn a_script_stops_when_its_up_fails() {
    let lab = Lab::up("central");
    lab.write("s.lab", "up classic\ndown");
    assert_eq!(lab.output("run s.lab").status.code(), Some(1));
    lab.ok("status");
}

#[test]
fn the_standard_input_is_answered_line_by_line_and_goes_on_after_a_bad_one() {
    let lab = Lab::up("central");
    let mut user = lab.front_end();
    user.say("logon a");
    for (bad, expected) in [("a: enqueue", "stdin:2:11"), (&"x".repeat(100_000), "8192 bytes")] {
        user.send(bad);
        assert_has(&user.answer()["message"], expected);
    }
    assert_eq!(user.say("a: enqueue E T A")["line"], 4);
    drop(user.child.stdin.take());
    assert_eq!(user.child.wait().unwrap().code(), Some(1));
    assert_eq!(lab.list("locks", "name"), [""; 0]);
}

#[test]
fn a_sessions_next_line_waits_for_its_unjoined_one() {
    let lab = Lab::up("central");
    lab.script("logon a \n a: enqueue X T A & \n a: enqueue X T A & \n a: leave \n join a => ok \n join a => foreign_lock \n join a => error");
}

fn typed(lab: &Lab, arguments: &[&str], input: &str) -> String {
    let mut child = lab.plain(PROGRAM).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", all_text(&output));
    text(&output.stdout)
}

#[test]
fn keep_ends_in_a_shell_and_step_stops_before_each_line() {
    let lab = Lab::new();
    lab.write("s.lab", "up central\nlogon a\na: enqueue E T A\na: enqueue E T B\n");
    let lines = |arguments: &[&str], input| {
        let answers = typed(&lab, arguments, input);
        let count = |line| serde_json::from_str::<Value>(line).unwrap()["rows"].as_array().map(Vec::len);
        answers.lines().map(count).collect::<Vec<_>>()
    };
    assert_eq!(
        lines(&["--json", "run", "s.lab", "--keep"], "a: dequeue E T A\nlocks\n"),
        [Some(1), None, None, None, None, Some(1)]
    );
    assert_eq!(
        lines(&["--json", "run", "s.lab", "--step"], "\n\nlocks\n\nlocks\nq\n"),
        [Some(1), None, Some(0), None, Some(1)]
    );
    assert_eq!(lines(&["--json", "run", "s.lab", "--step"], "c\n").len(), 4);
}

#[test]
fn the_shell_has_help_completion_and_a_history_that_lasts() {
    let lab = Lab::up("");
    let mut shell = Terminal::open(&lab);
    shell.enter("help", "SESSION: enqueue MODE NAME ARGUMENT");
    shell.enter("help bench", "--held-generic");
    shell.enter("logo\talice on D02", "ALICE is logged on to D02");
    shell.enter("al\troll\t", "ok");
    shell.enter("nonsense", "is no command");
    shell.enter("alice: enqueue E T A", "message_server");
    shell.enter("lock\t", "ALICE");
    shell.leave();
    let mut shell = Terminal::open(&lab);
    shell.enter("\x1b[A", "No locks are held.");
    shell.leave();
}

#[test]
fn ctrl_c_in_the_shell_leaves_a_step_to_be_joined() {
    let lab = Lab::up("--set enque/delay_max=1000");
    let mut shell = Terminal::open(&lab);
    ["logon a", "logon b", "a: enqueue E T A"].iter().for_each(|line| shell.enter(line, "ok"));
    write!(shell.master, "b: enqueue E T A wait\r").unwrap();
    shell.expect("no answer yet");
    signal(shell.child.id(), Signal::SIGINT);
    shell.expect("`join b`");
    shell.expect("enqlab> ");
    shell.enter("a: leave", "ok");
    shell.enter("join b", "ok  (");
    shell.leave();
}
