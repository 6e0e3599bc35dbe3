//! One system on several machines. Here each is a lab with a loopback address; `scripts/cluster-test` has real links.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::*;

const HOSTS: [&str; 10] = ["ci", "app1", "app2", "admin", "host1", "host2", "host3", "host4", "ascs", "ers"];

/// Profiles with a secret and addresses of their own.
struct Site {
    home: Lab,
    /// Keeps other tests off these addresses. No lab on one machine has 127.0.*.
    claim: TcpListener,
}

impl Site {
    fn new(landscape: &str) -> Self {
        let claim = (1..=254).find_map(|net| TcpListener::bind(format!("127.0.{net}.254:3199")).ok()).unwrap();
        let site = Self { home: Lab::new(), claim };
        site.home.ok(&format!("init {landscape} system"));
        site.home.write("system/hosts", HOSTS.map(|host| format!("{} {host}\n", site.address(host))).concat());
        site.home.ok("cluster secret system");
        site
    }

    fn address(&self, host: &str) -> String {
        let number = 11 + HOSTS.iter().position(|known| *known == host).unwrap();
        self.claim.local_addr().unwrap().ip().to_string().strip_suffix("254").unwrap().to_string()
            + &*number.to_string()
    }

    fn up_line(&self, host: &str) -> String {
        format!("up {} --host {host}", self.home.path("system").display())
    }

    fn up(&self, host: &str) -> Lab {
        self.up_with(host, "")
    }

    fn up_with(&self, host: &str, more: &str) -> Lab {
        let lab = Lab::new();
        lab.ok(&format!("{} {more}", self.up_line(host)));
        lab
    }

    fn layout_line(&self, host: &str) -> String {
        for folder in ["root", "shared"] {
            std::fs::create_dir_all(self.home.path(folder)).unwrap();
        }
        let me = nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap().name;
        format!("cluster layout system --root root --host {host} --shared shared --owner {me}")
    }
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| [files_below(&path), vec![path]].concat()).collect()
}

#[test]
fn locks_views_and_measurements_work_from_every_machine() {
    let site = Site::new("classic");
    // The first has nobody to talk to yet, and the last runs nothing.
    let [app1, ci, app2, admin] = ["app1", "ci", "app2", "admin"].map(|host| site.up(host));
    let mut front_end = admin.front_end();
    front_end.say(
        "logon alice on app1\nlogon bob on ci\nalice: enqueue E ORDERS 4711 => ok route=message_server
         bob: enqueue E ORDERS 4711 => foreign_lock holder=ALICE route=inline",
    );
    for machine in [&ci, &app1, &app2, &admin] {
        let expected = ["ci", "app1", "app2"].map(|host| format!("{} running", site.address(host)));
        assert_eq!(machine.list("instances", "address state"), expected);
        assert_eq!(machine.list("locks", "argument user"), ["4711 ALICE"]);
        assert_eq!(machine.list("users", "user instance"), ["BOB DVEBMGS00", "ALICE D01"]);
        assert_eq!(machine.list("processes --type ENQ", "instance"), ["DVEBMGS00"]);
        assert_has(machine.log(), "Lock table created");
        assert_eq!(machine.ok("locks verify")["faults"], json!([]));
        assert_eq!(machine.list("bench --pairs 5", "instance pairs"), ["DVEBMGS00 5", "D01 5", "D02 5"]);
        let trace = machine.ok("trace --on app2");
        assert_eq!(trace["hops"].as_array().unwrap().len(), 9);
        assert_has(&trace["warnings"], "its own clock");
        assert_eq!(machine.list("diagnose", "lock"), ["ok"; 3]);
        machine.ok("sapcontrol -nr 01 -function EnqGetStatistic");
    }
    assert_eq!(admin.ok("stop D01")["changed"], true);
    assert_eq!(app2.ok("start D01")["changed"], true);
    assert!(ci.list("locks", "name").is_empty());

    app2.ok("down");
    let status = admin.ok("status");
    assert_eq!(columns(status["unreachable"].as_array().unwrap(), "instance"), ["D02"]);
    assert_has(&status["unreachable"], "on that machine");
    assert_eq!(admin.ok(&site.up_line("admin"))["cleaned_up"], false);
    assert_has(&admin.ok("down")["message"], "has left the system");
}

#[test]
fn what_needs_a_database_or_one_machine_is_refused_with_the_reason() {
    let site = Site::new("classic");
    let [ci, _app1] = ["ci", "app1"].map(|host| site.up(host));
    for line in ["updates", "jobs", "jobs start mass_lock", "sql SELECT(1)", "updates deactivate", "diagnose --update"]
    {
        ci.fails(line, 1, "enqlab/database");
    }
    let mut front_end = ci.front_end();
    front_end.say("logon alice on app1\nalice: enqueue E ORDERS 1\nalice: commit\nalice: enqueue E ORDERS 2");
    for step in ["call flight_setup", "update post_booking\nalice: commit"] {
        let answers: Vec<Value> = (format!("alice: {step}").lines())
            .map(|line| {
                front_end.send(line);
                front_end.answer()
            })
            .collect();
        assert_has(json!(answers), "enqlab/database");
    }
    assert_has(ci.json("bench --on ci --pairs 1 --request commit", 1), "enqlab/database");
    assert!(!ci.list("locks", "backup").contains(&"true".into()), "no update will ever release it");
    assert!(files_below(&ci.folder).iter().all(|path| !path.ends_with("database.sqlite")));
    for line in ["fault kill D01", "fault partition ci app1", "ha on"] {
        ci.fails(line, 2, "on several machines");
    }
}

#[test]
fn a_machine_that_has_lost_its_folder_joins_again() {
    let site = Site::new("classic");
    let ci = site.up("ci");
    for _ in 0..2 {
        let app1 = site.up("app1");
        wait_until("its earlier locks are gone", || ci.list("locks", "name").is_empty());
        for verb in ["stop", "start", "stop", "start"] {
            app1.ok(&format!("{verb} D01"));
        }
        let (mut front_end, pids) = (ci.front_end(), app1.pids("D01"));
        front_end.say("logon alice on app1\nalice: enqueue E ORDERS 4711");
        pids.into_iter().for_each(|pid| signal(pid, SIGKILL));
        assert_eq!(ci.list("locks", "user"), ["ALICE"]);
    }
}

#[test]
fn the_backup_file_lies_on_the_shared_storage_and_the_locks_survive_the_servers_machine() {
    let site = Site::new("ensa2");
    std::fs::create_dir(site.home.path("shared")).unwrap();
    Lab::new().fails(&site.up_line("host1"), 2, "--shared DIR");
    Lab::new().fails(&format!("{} --shared nowhere", site.up_line("host1")), 2, "is it mounted?");
    let shared = format!("--shared {} --set enqlab/replication_timeout=600000", site.home.path("shared").display());
    let [_host2, host1, host3, app1] = ["host2", "host1", "host3", "app1"].map(|host| site.up_with(host, &shared));
    app1.await_replication("active");
    assert!(site.home.path("shared/sap/LAB/ASCS10/log/ENQBCK").is_file());
    let mut front_end = app1.front_end();
    front_end.say("logon alice on app1\nlogon bob on app1\nalice: enqueue E ORDERS 4711");

    host3.fails("start ASCS10 --on host3", 1, "does not answer from host3");
    host1.ok("down");
    assert_has(&host3.ok("start ASCS10 --on host3")["message"], "is running on host3");
    front_end.say("bob: enqueue E ORDERS 4711 => foreign_lock holder=ALICE");
    assert_eq!(app1.host_of("ASCS10"), "host3");
}

#[test]
fn a_virtual_host_with_its_hosts_own_address_needs_no_cluster() {
    let site = Site::new("ensa1");
    let [ascs, host1, ers, host2] = ["ascs", "host1", "ers", "host2"].map(|host| site.address(host));
    site.home.edit("system/hosts", |text| text.replace(&ascs, &host1).replace(&ers, &host2));
    let [app1, _host2, _host1] =
        ["app1", "host2", "host1"].map(|host| site.up_with(host, "--set enqlab/replication_timeout=600000"));
    app1.await_replication("active");
    let hops = columns(app1.ok("trace --on app1")["hops"].as_array().unwrap(), "instance");
    assert_eq!(hops, ["D01", "ASCS10", "ERS20", "ASCS10", "D01"]);
}

#[test]
fn a_machine_with_another_secret_or_other_profiles_is_refused() {
    let site = Site::new("classic");
    let (ci, app1, up) = (site.up("ci"), Lab::new(), site.up_line("app1"));
    app1.fails(&format!("{up} --set rdisp/wp_no_dia=3"), 1, "the two ends differ");
    site.home.fails("cluster secret system", 2, "exists");
    std::fs::remove_file(site.home.path("system/secret")).unwrap();
    app1.fails(&up, 2, "`enqlab cluster secret DIR` makes it");
    site.home.ok("cluster secret system");
    app1.fails(&up, 1, "do not have the same secret");
    assert!(!app1.folder.exists());
    let trace = ci.folder.join("usr/sap/LAB/DVEBMGS00/work/dev_start");
    wait_until("ci has traced it", || std::fs::read_to_string(&trace).unwrap().contains("the same secret"));

    std::fs::set_permissions(site.home.path("system/secret"), std::fs::Permissions::from_mode(0o644)).unwrap();
    app1.fails(&up, 2, "chmod 600");
    site.home.edit("system/secret", |text| text[..text.len() / 2].into());
    app1.fails(&up, 2, "is damaged");
}

#[test]
fn peers_of_different_protocol_versions_refuse_each_other() {
    let site = Site::new("classic");
    let ci = site.up("ci");
    let later_greeting = [200, 3, 0, 0, 1, 2, 3];
    let mut caller = connect((site.address("ci"), 50015));
    caller.write_all(&later_greeting).unwrap();
    let mut answer = Vec::new();
    caller.read_to_end(&mut answer).unwrap();
    // The answer's first byte tells the caller which version it has met.
    let refusal = format!("the peer speaks protocol version 200, and this enqlab speaks {}", answer[0]);
    let trace = ci.folder.join("usr/sap/LAB/DVEBMGS00/work/dev_start");
    wait_until("ci has traced it", || std::fs::read_to_string(&trace).unwrap().contains(&refusal));

    let later = TcpListener::bind((site.address("app2"), 50215)).unwrap();
    let later = std::thread::spawn(move || {
        for mut stream in later.incoming().take(2).map(Result::unwrap) {
            stream.write_all(&later_greeting).unwrap();
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
    Lab::new().fails(
        &site.up_line("app1"),
        1,
        &format!("D02 at {} refuses this machine: {refusal}", site.address("app2")),
    );
    assert_has(&ci.ok("users")["unreachable"], &refusal);
    later.join().unwrap();
}

#[test]
fn without_a_named_host_the_addresses_are_not_used() {
    let site = Site::new("classic");
    site.home.write("system/hosts", "192.0.2.1 ci\n192.0.2.2 app1\n192.0.2.3 app2\n");
    site.home.fails("up system --host ci", 2, "192.0.2.1, which is not this machine");
    site.home.fails("up classic --host ci", 2, "`enqlab init classic DIR`");
    site.home.ok("up system");
    let addresses = site.home.list("instances", "address");
    assert!(addresses.len() == 3 && addresses.iter().all(|address| address.starts_with("127.")), "{addresses:?}");
}

#[test]
fn a_fault_in_the_hosts_file_is_named_with_its_line() {
    let site = Site::new("classic");
    let good = std::fs::read_to_string(site.home.path("system/hosts")).unwrap();
    let app1 = format!("{} app1", site.address("app1"));
    for (instead, message, line) in [
        ("app1 127.0.0.9", "`app1` is not an IPv4 address", json!(2)),
        ("127.0.0.256 app1", "is not an IPv4 address", json!(2)),
        ("127.0.0.9/8 app1", "is not an IPv4 address", json!(2)),
        ("127.0.0.9", "no host name follows", json!(2)),
        ("::1 app1", "no IPv4 address for the host app1", Value::Null),
        ("127.0.0.8 app1\n127.0.0.9 APP1.example.org", "but 127.0.0.8 in line 2", json!(3)),
        ("0.0.0.0 app1", "cannot be the address of app1", json!(2)),
        ("192.0.2.2 app1", "no other machine can reach a loopback address", json!(2)),
    ] {
        site.home.write("system/hosts", good.replace(&app1, instead));
        let finding = &site.home.json("up system --host admin", 2)["findings"][0];
        assert_has(finding, message);
        assert_eq!(finding["line"], line, "{finding}");
    }
    let untidy = good.replace(" app1", "\tApp1.example.org app1  # Büro").replace('\n', " \r\n\r\n");
    site.home.write("system/hosts", format!("\u{feff}127.0.0.1 localhost\nfe80::1%lo0 localhost\n{untidy}"));
    assert_has(site.home.json("up system --host ap1", 2), "app1");
    site.home.ok("up system --host app1");
    std::fs::remove_file(site.home.path("system/hosts")).unwrap();
    assert_has(site.home.json("up system --host app1", 2), "as /etc/hosts does");
}

#[test]
fn the_layout_has_what_the_agent_looks_for_and_can_be_repeated() {
    let site = Site::new("ensa2");
    let (home, system) = (&site.home, site.home.path("root/usr/sap/LAB"));
    std::fs::create_dir_all(home.path("root/usr/sap/lost+found")).unwrap();
    assert_eq!(home.ok(&site.layout_line("host3"))["instances"], json!(["ASCS10", "ERS20"]));
    home.write("root/usr/sap/LAB/lab/kept", "");
    home.edit("system/DEFAULT.PFL", |text| text + "# edited\n");
    home.ok(&site.layout_line("host3"));
    assert!(system.join("lab/kept").exists() && system.join("SYS/profile/LAB_ERS20_ers").exists());
    assert_has(std::fs::read_to_string(system.join("SYS/profile/DEFAULT.PFL")).unwrap(), "# edited");
    assert_eq!(system.join("SYS/profile/secret").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let run = |program: &str, line: &str| home.plain(system.join(program)).args(line.split(' ')).output().unwrap();
    let asked = run("ASCS10/exe/sapcontrol", "-nr 10 -function GetProcessList");
    assert_eq!(asked.status.code(), Some(1));
    assert_has(all_text(&asked), "FAIL: NIECONN_REFUSED");
    assert_has(all_text(&run("ERS20/exe/sapstartsrv", "pf=system/LAB_ERS20_ers -D")), "is no profile that");
    home.fails(&site.layout_line("admin"), 2, "no instance can run on admin");
}

#[test]
fn the_layout_refuses_a_root_with_an_sap_installation() {
    for foreign in [
        "usr/sap/LAB/SYS/profile/DEFAULT.PFL",
        "usr/sap/PRD/D00/work/dev_disp",
        "usr/sap/sapservices",
        "sapmnt/PRD/exe/x",
    ] {
        let site = Site::new("ensa2");
        site.home.write(&format!("root/{foreign}"), "SAP's");
        let before = files_below(&site.home.path("root"));
        site.home.fails(&site.layout_line("host1"), 2, "may belong to an SAP installation");
        assert_eq!(files_below(&site.home.path("root")), before);
        assert_eq!(std::fs::read_to_string(site.home.path("root").join(foreign)).unwrap(), "SAP's");
    }
}

#[test]
fn a_forgotten_host_flag_is_pointed_out() {
    assert_has(&Site::new("classic").home.ok("up system")["warnings"], "without --host");
}
