//! Profiles as users save them, and as they get them wrong.

use crate::support::*;

const FILES: [&str; 4] = ["DEFAULT.PFL", "LAB_DVEBMGS00_ci", "LAB_D01_app1", "LAB_D02_app2"];

#[test]
fn every_way_to_save_the_profiles_gives_the_same_values() {
    let lab = Lab::new();
    lab.ok("init classic clean");
    let values = |folder: &str| lab.list(&format!("profile show {folder}"), "instance name value line");
    let savers: [fn(String) -> Vec<u8>; 6] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.trim_end().replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| [text.as_bytes(), b"# gr\xfc\xdfe\n"].concat(),
        |text| text.replace(" = ", "\t=\t").replace('\n', " \t\n\t").into(),
    ];
    for (number, save) in savers.into_iter().enumerate() {
        for (file, saved_as) in
            FILES.into_iter().zip(["default.pfl", "LAB_DVEBMGS00_ci.txt", "LAB_D01_app1", "LAB_D02_app2"])
        {
            lab.write(
                &format!("{number}/{saved_as}"),
                save(std::fs::read_to_string(lab.path("clean").join(file)).unwrap()),
            );
        }
        lab.write(&format!("{number}/LAB_D01_app1.1"), "rdisp/wp_no_dia = an old mistake");
        assert_eq!(values(&number.to_string()), values("clean"), "saver {number}");
    }
    assert_has(&lab.ok("up 2")["findings"], "LAB_D01_app1.1");
}

#[test]
fn an_error_shows_its_line_and_starts_nothing() {
    let lab = Lab::new();
    lab.ok("init classic p");
    lab.edit("p/LAB_D01_app1", |text| text.replace("wp_no_dia = 4", "wp_no_dia = vier"));
    for command in ["up p", "profile check p"] {
        let output = lab.output(command);
        assert_eq!(output.status.code(), Some(2));
        assert_has(text(&output.stderr), "p/LAB_D01_app1:10:19");
        assert_has(text(&output.stderr), "10 | rdisp/wp_no_dia = vier");
    }
    let findings = lab.json("profile check p", 2)["findings"].as_array().unwrap().clone();
    assert_eq!(columns(&findings, "severity file line parameter"), ["error p/LAB_D01_app1 10 rdisp/wp_no_dia"]);
    assert!(!lab.folder.exists());
}

#[test]
fn what_is_no_set_of_profiles_is_refused() {
    let lab = Lab::new();
    lab.write("huge/LAB_D00_a", "#\n".repeat(600_000));
    lab.write("binary/LAB_D00_a", b"\x7fELF\x02\x01\0\0\x03");
    lab.write("empty/notes", "");
    (0..102).for_each(|number| lab.write(&format!("many/LAB_D00_host{number}"), ""));
    for (command, message) in [
        ("up clasic", "did you mean `classic`"),
        ("up huge", "limit of 1024 KB"),
        ("up binary", "not a text file"),
        ("up empty", "no instance profile"),
        ("up empty/notes", "is a file"),
        ("up many", "limit of 100"),
        ("up --set rdisp/wp_no_dia=100000", "from 0 to 600"),
        ("up --set nonsense", "NAME=VALUE"),
        ("init ensa9 p", "did you mean `ensa1`"),
    ] {
        lab.fails(command, 2, message);
    }
}

#[test]
fn init_overwrites_nothing() {
    let lab = Lab::new();
    lab.write("p/LAB_D02_app2", "mine");
    lab.fails("init classic p", 2, "exists already");
    assert_eq!(std::fs::read_dir(lab.path("p")).unwrap().count(), 1);
}

#[test]
fn a_profile_is_never_run() {
    let lab = Lab::new();
    let touch = format!("local touch {}", lab.path("ran").display());
    lab.write(
        "p/PRD_DVEBMGS42_sap-prod",
        format!("Execute_00 = {touch}\nStart_Program_00 = {touch}\nSAPLOCALHOST = sap-prod.example\n"),
    );
    lab.ok("up p");
    assert_eq!(lab.list("instances", "host dispatcher_port"), ["sap-prod 3242"]);
    assert!(lab.list("instances", "address")[0].starts_with("127.") && !lab.path("ran").exists());
}
