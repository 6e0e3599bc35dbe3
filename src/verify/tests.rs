//! The checks, on histories that are written by hand.

use std::time::Duration;

use super::commits::{self, Stored};
use super::history::{Act, Round, Step, Transaction};
use super::{Verdict, linearizable};
use crate::command::ResultCode;
use crate::lock::{Key, LockRequest, Scope};

/// `SESSION MODE ARGUMENT [READ]: FROM-TO ACT RESULT [HOLDER|ended], …`
fn transaction(number: usize, text: &str) -> Transaction {
    let (head, steps) = text.split_once(": ").unwrap();
    let head: Vec<&str> = head.split(' ').collect();
    let step = |text: &str| {
        let words: Vec<&str> = text.split([' ', '-']).collect();
        let act = match words[2] {
            "enqueue" => Act::Enqueue,
            "dequeue" => Act::Dequeue,
            "get" => Act::Read,
            "leave" => Act::Release,
            verb => Act::Commit { wait: verb == "wait" },
        };
        Step {
            line: words[2].into(),
            act,
            from_us: words[0].parse().unwrap(),
            to_us: words[1].parse().unwrap(),
            result: ResultCode::ALL.into_iter().find(|result| result.name().ends_with(words[3])).unwrap(),
            holder: words.get(4).map(|holder| holder.to_string()),
            message: None,
            session_ended: words.get(4) == Some(&"ended"),
        }
    };
    Transaction {
        id: format!("t{number}"),
        user: 0,
        session: head[0].into(),
        lock: LockRequest {
            mode: head[1].parse().unwrap(),
            key: Key::new("T", head[2]).unwrap(),
            scope: Scope::Update,
        },
        reads: head.get(3).map(|value| ("T".into(), value.parse().unwrap())).into_iter().collect(),
        has_v2: false,
        steps: steps.split(", ").map(step).collect(),
    }
}

/// A table is lost at the time 100.
fn round(transactions: &[&str]) -> Round {
    let transactions = transactions.iter().enumerate().map(|(number, text)| transaction(number, text)).collect();
    Round { transactions, new_tables_us: vec![100], ..Round::default() }
}

#[test]
fn lock_answers_pass_only_if_some_order_explains_them() {
    let (held, unanswered) = ("a E 1: 1-2 enqueue ok, 20-21 leave ok", "a E 1: 1-2 enqueue failure, 20-21 leave ok");
    let committed = "a E 1: 1-2 enqueue ok, 3-4 commit ok, 5-6 leave ok";
    let [refused, late] = ["b E 1: 10-11 enqueue lock a", "b E 1: 30-31 enqueue lock a"];
    for (is_legal, history) in [
        (true, &[held, refused, "c E 2: 5-6 enqueue ok"][..]),
        (false, &[held, "b S @: 10-11 enqueue ok"]),
        (true, &[held, "b E 1: 10-20 enqueue ok"]),
        (false, &[held, late]),
        (false, &[held, "b E 1: 10-11 enqueue lock c"]),
        (false, &["a X 1: 1-2 enqueue lock a"]),
        (true, &[unanswered, refused]),
        (true, &[unanswered, "b E 1: 10-11 enqueue ok"]),
        (false, &[unanswered, late]),
        (false, &["a E 1: 1-2 enqueue failure", refused, "c E 1: 12-13 enqueue ok, 14-15 leave ok", late]),
        (true, &[committed, refused, "c E 1: 12-13 enqueue ok"]),
        (false, &[committed, "c E 1: 12-13 enqueue ok, 14-15 leave ok", late]),
        (false, &["a E 1: 1-2 enqueue ok, 3-4 wait ok", refused]),
        (false, &["a E 1: 1-2 enqueue ok, 3-4 enqueue ok, 5-6 dequeue ok", "b E 1: 10-11 enqueue ok"]),
        (true, &["a E 1: 1-2 enqueue ok, 50-51 get failure ended", "b E 1: 10-11 enqueue ok"]),
        (false, &["a E 1: 1-2 enqueue ok, 20-21 get ok, 50-51 get failure ended", "b E 1: 10-11 enqueue ok"]),
        (true, &["a E 1: 1-2 enqueue ok, 120-121 commit reset", "b E 1: 110-111 enqueue ok"]),
        (false, &["a E 1: 1-2 enqueue ok, 120-121 commit ok"]),
        (false, &["a E 1: 1-2 enqueue ok, 20-21 commit reset"]),
    ] {
        let verdict = linearizable::check(&round(history), linearizable::PATIENCE);
        assert!(
            if is_legal { verdict == Verdict::Passed } else { matches!(verdict, Verdict::Failed(_)) },
            "{history:?}: {verdict:?}"
        );
    }
    let Verdict::Failed(cause) = linearizable::check(&round(&[held, refused, late]), linearizable::PATIENCE) else {
        panic!()
    };
    assert!(cause.contains("`enqueue => foreign_lock` by the session a, in t2"), "{cause}");
}

#[test]
fn a_search_that_does_not_end_in_time_does_not_pass() {
    let mut history = vec!["a S 1: 1-50 enqueue ok"; 60];
    history.push("b E 1: 60-61 enqueue ok");
    assert!(matches!(linearizable::check(&round(&history), Duration::from_millis(20)), Verdict::Undecided(_)));
}

#[test]
fn the_database_must_hold_what_the_users_were_told() {
    let first = "a E 1 0: 1-2 enqueue ok, 5-6 commit ok";
    for (passes, second, [applied, account]) in [
        ([true, true], "b E 1 1: 7-8 enqueue ok, 9-10 commit ok", [1, 2]),
        ([false, true], "b E 1 0: 7-8 enqueue ok, 9-10 commit ok", [1, 1]),
        ([false, true], "b E 1 1: 7-8 enqueue ok, 9-10 commit ok", [1, 1]),
        ([false, true], "b S @ 0: 3-4 enqueue ok, 9-10 commit ok", [1, 1]),
        ([true, false], "b E 1 1: 7-8 enqueue ok, 9-10 commit ok", [0, 1]),
        ([true, false], "b E 1 1: 7-8 enqueue ok, 9-10 commit ok", [2, 2]),
        ([true, true], "b E 1 1: 7-8 enqueue ok, 9-10 commit failure", [0, 1]),
        ([true, true], "b E 1 1: 7-8 enqueue ok, 9-10 commit failure", [1, 2]),
        ([true, false], "b E 1 1: 7-8 enqueue ok, 9-10 commit reset", [1, 2]),
    ] {
        let stored = Stored([("t0".into(), 1), ("t1".into(), applied), ("T".into(), account)].into());
        let verdicts =
            [commits::exclusion, commits::applied_once].map(|check| check(&round(&[first, second]), &stored));
        assert_eq!(verdicts.map(|verdict| verdict == Verdict::Passed), passes, "{second} {applied} {account}");
    }
}
