//! Many users on one machine, and strangers on the lab's sockets.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Stdio;

use crate::support::*;

/// Run by root, each of the class is a Unix user of their own. Otherwise all are this unprivileged one.
#[test]
fn twenty_users_start_separate_labs_at_the_same_moment() {
    let is_root = nix::unistd::geteuid().is_root();
    let shared = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir().unwrap();
    std::fs::set_permissions(&shared, PermissionsExt::from_mode(0o755)).unwrap();
    let program = shared.path().join("enqlab");
    assert!(std::process::Command::new("install").arg(PROGRAM).arg(&program).status().unwrap().success());
    let student = |number: u32| {
        let mut lab = Lab::new();
        (lab.program, lab.user) = (program.clone(), is_root.then_some(61_000 + number));
        lab.folder = lab.path(".local/state/enqlab/default");
        std::os::unix::fs::chown(&lab.home, lab.user, lab.user).unwrap();
        std::fs::set_permissions(&lab.home, PermissionsExt::from_mode(0o755)).unwrap();
        lab
    };
    let class: Vec<Lab> = (0..20).map(student).collect();
    let ups: Vec<_> =
        class.iter().map(|lab| lab.plain(&program).arg("up").stdout(Stdio::null()).spawn().unwrap()).collect();
    assert!(ups.into_iter().all(|mut up| up.wait().unwrap().success()));

    let addresses: BTreeSet<String> = class.iter().flat_map(|lab| lab.list("instances", "address")).collect();
    assert_eq!(addresses.len(), 60);
    let mut users: Vec<FrontEnd> = class.iter().map(Lab::front_end).collect();
    users.iter_mut().for_each(|user| drop(user.say("logon a on app1 \n a: enqueue X T SAME => ok")));
    let (first, second) = (&class[0], &class[1]);
    for path in first.segments().into_iter().chain(["run", "usr"].map(|name| first.folder.join(name))) {
        let file = path.metadata().unwrap();
        assert!(file.mode() & 0o077 == 0 && file.uid() != 0, "{path:?}");
    }
    if is_root {
        for command in ["down", "up", "status"] {
            let output = second.plain(&program).arg("--lab").arg(&first.folder).arg(command).output().unwrap();
            assert_eq!(output.status.code(), Some(1));
            assert_has(all_text(&output), "Name a folder of your own");
        }
    }
    second.ok("down");
    assert_eq!(first.list("locks", "argument"), ["SAME"]);
}

const PROTOCOL_VERSION: u8 = 4;

fn frame(body: &[u8]) -> Vec<u8> {
    [&[PROTOCOL_VERSION, body.len() as u8, 0, 0], body].concat()
}

/// Sends the bytes, and gives all that comes back before the lab hangs up.
fn stranger(address: &str, bytes: &[u8]) -> Vec<u8> {
    let mut stream = connect(address);
    let _ = stream.write_all(bytes);
    let mut got = Vec::new();
    let ended = stream.read_to_end(&mut got);
    assert!(ended.is_ok() || ended.is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionReset));
    got
}

#[test]
fn garbage_silence_and_strangers_cost_only_their_own_connection() {
    let lab = Lab::up("");
    let (pids, host) = (lab.pids(""), lab.list("instances", "address").remove(0));
    let mut user = lab.front_end();
    user.say("logon a on app1 \n a: enqueue E T SECRET");
    let mut silent = Vec::new();
    for address in [3200, 3600, 3900, 50015].map(|port| format!("{host}:{port}")) {
        for garbage in [&[PROTOCOL_VERSION, 255, 255, 255][..], &frame(&[3]), &frame(&[])] {
            assert_eq!(stranger(&address, garbage), b"");
        }
        // These read as another version of the protocol. A reset may overtake the refusal.
        let refusal = frame(&[2, 0]);
        for garbage in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xa5; 100_000]] {
            assert!(refusal.starts_with(&stranger(&address, garbage)));
        }
        // A proper greeting, a wrong proof, and an order: only the lab's own random number and the refusal come back.
        let pretence = [frame(&[0; 17]), frame(&[1; 41]), frame(&[5, 0])].concat();
        assert!(stranger(&address, &pretence).len() <= frame(&[0; 17]).len() + refusal.len());
        let crowd = if address.ends_with("3200") { 300 } else { 10 };
        silent.extend((0..crowd).map(|_| TcpStream::connect(&address).unwrap()));
    }
    user.say(
        "logon b \n logon c on ci \n c: enqueue E T SECRET => foreign_lock \n a: enqueue E T B \n locks => ok rows=2",
    );
    assert_eq!(stranger(&format!("{host}:3900"), &[PROTOCOL_VERSION, 17]), b"");
    assert_eq!(lab.pids(""), pids);
}

#[test]
fn a_front_end_with_another_secret_gets_nothing() {
    let lab = Lab::up("central");
    let original = std::fs::read_to_string(lab.folder.join("run/system.json")).unwrap();
    let mut system: Value = serde_json::from_str(&original).unwrap();
    system["secret"] = json!(vec![7; 32]);
    lab.write("lab/run/system.json", system.to_string());
    lab.fails("locks", 1, "cannot be reached");
    lab.fails("trace --on ci", 1, "cannot be reached");
    lab.write("lab/run/system.json", original);
    lab.ok("locks");
}
