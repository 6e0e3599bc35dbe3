//! The system calls and allocations of a pair, summed over all processes on its route. `strace` counts them.

use std::process::Stdio;

use crate::support::*;

const PAIRS: u64 = 200;

fn is_traced(pid: u32) -> bool {
    !std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("TracerPid:\t0\n")
}

fn up(landscape: &str) -> Lab {
    let lab = Lab::new();
    let mut up = lab.command(&format!("up {landscape} --set enqlab/replication_timeout=600000"));
    // Looking for an armed fail point takes system calls that a release never makes.
    assert!(up.env_remove("ENQLAB_FAILPOINTS").env("ENQLAB_SHOW_ALLOCATIONS", "1").output().unwrap().status.success());
    // Its pings would be counted.
    lab.ok("ha off");
    lab
}

/// The system calls and the allocations of a `bench`. `None` if they cannot be counted here.
fn count(lab: &Lab, instance: &str, pairs: u64) -> Option<[f64; 2]> {
    let roles = ["dialog", "enqueue", "dispatcher", "message_server", "enqueue_server", "replicator"];
    let pids = roles.map(|role| lab.pids(role)).concat();
    let attach = pids.iter().map(|pid| format!("--attach={pid}"));
    let mut strace =
        lab.plain("strace").args(["-f", "-c", "-o", "counts"]).args(attach).stderr(Stdio::null()).spawn().ok()?;
    wait_until("strace is attached", || strace.try_wait().unwrap().is_some() || pids.iter().all(|&pid| is_traced(pid)));
    if strace.try_wait().unwrap().is_some() {
        return None;
    }
    assert_eq!(lab.list(&format!("bench --on {instance} --pairs {pairs}"), "pairs"), [pairs.to_string()]);
    signal(strace.id(), Signal::SIGINT);
    strace.wait().unwrap();
    let counts = std::fs::read_to_string(lab.path("counts")).unwrap();
    let calls = |name: &str| {
        let line = counts.lines().find(|line| line.ends_with(name)).unwrap();
        line.split_whitespace().nth(3).unwrap().parse::<f64>().unwrap()
    };
    // The test build marks each allocation with this call.
    Some([calls(" total") - calls(" getpgrp"), calls(" getpgrp")])
}

/// What one more pair costs in a run of this length.
fn marginal(lab: &Lab, instance: &str, pairs: u64) -> Option<[f64; 2]> {
    let (fewer, more) = (count(lab, instance, pairs)?, count(lab, instance, pairs + PAIRS)?);
    Some([0, 1].map(|kind| (more[kind] - fewer[kind]) / PAIRS as f64))
}

#[test]
fn a_pair_costs_no_more_than_it_did() {
    let classic = up("classic");
    // A probe makes a key for each of its first thousand pairs, before it begins.
    let Some(inline) = marginal(&classic, "ci", 1000) else {
        return skip_without("strace, and leave to attach");
    };
    assert!(inline.iter().all(|cost| *cost < 0.5), "an inline pair makes {inline:?} system calls and allocations");
    let key = marginal(&classic, "ci", 10).unwrap()[1];
    // The standalone server may find several messages in one turn of its loop. These bounds are for when it never does.
    for (lab, route, most) in [
        (classic, "message server", [46.0, 18.0]),
        (up("ensa2 --set enq/server/replication/enable=FALSE"), "direct", [12.0, 12.0]),
        (up("ensa2"), "replicated", [31.0, 32.0]),
    ] {
        let [calls, allocations] = marginal(&lab, "app1", 10).unwrap();
        let costs = [calls, allocations - key];
        // One more for each request would be two more for a pair.
        assert!((0..2).all(|kind| (4.0..most[kind] + 1.5).contains(&costs[kind])), "{route}: {costs:?}, not {most:?}");
    }
}
