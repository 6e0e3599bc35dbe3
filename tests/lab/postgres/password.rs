//! The password is in the user's profile and in `run/system.json`, and nowhere else.

use std::path::{Path, PathBuf};

use super::server::{PASSWORD, Server};
use crate::console::Console;
use crate::support::*;
use crate::terminal::Terminal;

fn files_with_password(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().flatten();
    let search = |entry: std::fs::DirEntry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => files_with_password(&entry.path()),
        kind if kind.is_file() && text(&std::fs::read(entry.path()).unwrap_or_default()).contains(PASSWORD) => {
            vec![entry.path()]
        }
        _ => Vec::new(),
    };
    entries.flat_map(search).collect()
}

#[track_caller]
fn assert_hidden(shown: impl ToString, sign: &str) {
    let shown = shown.to_string();
    assert_has(&shown, sign);
    assert!(!shown.contains(PASSWORD), "{shown}");
}

#[test]
fn the_password_is_shown_and_saved_nowhere() {
    let Some(server) = Server::new("scram-sha-256") else { return };
    let (lab, url) = (Lab::new(), server.url());
    let said = |line: &str| all_text(&lab.output(line)) + all_text(&lab.output(&format!("--json {line}"))).as_str();
    let up = format!("up central --set rdisp/TRACE=3 --set enqlab/db_timeout=1 --set enqlab/database={url}");
    assert_hidden(said(&up.replace(PASSWORD, &format!("{PASSWORD}2"))), "password authentication failed");
    assert_hidden(said(&format!("{up}2")), "does not exist");
    assert_hidden(said(&format!("{up}?sslmode=require")), "no TLS");
    for slip in [
        format!("up --set {url}"),
        format!("up central {url}"),
        format!("up {url}"),
        format!("up --set enqlab/databse={url}"),
    ] {
        assert_hidden(said(&slip), "");
        lab.ok("down");
        lab.write("slip.lab", &slip);
        assert_hidden(said("run slip.lab"), "");
        lab.ok("down");
    }

    lab.write(
        "slip.lab",
        format!("{up}\nlogon a\nlogon b\na: update put key=n value=1\na: commit\nb: get n => ok value=1\n"),
    );
    assert_hidden(all_text(&lab.plain(PROGRAM).args(["run", "slip.lab"]).output().unwrap()), "lab:***@");
    let explored = all_text(&lab.output("explore slip.lab --save found.lab"));
    assert!(!explored.contains("replayed"), "{explored}");
    assert_hidden(explored, "lab:***@");
    assert_hidden(said("run found.lab"), "the password was hidden");
    lab.write("slip.lab", format!("{up}\nlogon a\na: get n\ndown\n{up}\nlocks => ok rows=1\n"));
    let explored = lab.json("explore slip.lab", 1);
    assert!(!explored["warnings"].to_string().contains("replayed"), "{explored}");
    assert_hidden(explored, "expected rows=1");
    std::fs::remove_file(lab.path("slip.lab")).unwrap();

    let mut terminal = Terminal::open(&lab);
    terminal.enter(&up, "is up");
    terminal.leave();
    assert_hidden(std::fs::read_to_string(lab.path(".local/state/enqlab/history")).unwrap(), "lab:***@");
    let console = Console::start(&lab, "");
    let key = &console.links["url"];
    for line in [up.as_str(), "logon a", "a: update put key=n value=1", "a: commit wait"] {
        console.say(key, line);
    }
    for call in [json!({ "call": "script" }), json!({ "call": "record", "since": 0 })] {
        assert_hidden(console.call(key, call).1, "lab:***@");
    }
    drop(console);
    let search = |lab: &Lab, bundle: &str, allowed: &[&str]| {
        for line in [
            "status",
            "instances",
            "processes",
            "log",
            "updates",
            "jobs",
            "diagnose",
            "sapcontrol -nr 00 -function ParameterValue",
        ] {
            assert_hidden(said(line), "");
        }
        for pid in lab.pids("") {
            for part in ["cmdline", "environ", "comm"] {
                assert_hidden(text(&std::fs::read(format!("/proc/{pid}/{part}")).unwrap()), "");
            }
        }
        lab.output(&format!("diagnose --bundle {bundle}"));
        assert_hidden(text(&lab.plain("tar").args(["-xzOf", bundle]).output().unwrap().stdout), "lab:***@");
        let mut found = files_with_password(lab.home.path());
        found.sort();
        assert_eq!(found, allowed.iter().map(|name| lab.path(name)).collect::<Vec<_>>());
    };
    assert_hidden(said("sapcontrol -nr 00 -function ParameterValue enqlab/database"), "lab:***@");
    search(&lab, "set.tar.gz", &["lab/run/system.json"]);

    // From a profile, by way of another parameter, and with the errors of a server that is away.
    lab.ok("down");
    lab.ok("init central system");
    let lines = format!("_password = {PASSWORD}\nenqlab/database = {}\n", url.replace(PASSWORD, "$(_password)"));
    lab.edit("system/DEFAULT.PFL", |text| text + lines.as_str());
    lab.ok("up system --set rdisp/TRACE=3 --set enqlab/db_timeout=1");
    assert_hidden(said("profile show system"), "lab:***@");
    server.control("stop");
    assert_hidden(&lab.script("logon a \n a: get n => system_failure")[1], "Connection refused");
    search(&lab, "profile.tar.gz", &["lab/run/system.json", "system/DEFAULT.PFL"]);
    lab.ok("down");
    assert_eq!(files_with_password(&lab.folder), [""; 0].map(PathBuf::from));
}
