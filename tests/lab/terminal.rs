//! What only a user at a terminal meets.

use std::io::{Read, Write};

use crate::support::*;

/// A command on a pseudo-terminal.
pub struct Terminal {
    pub master: std::fs::File,
    pub child: std::process::Child,
}

impl Terminal {
    pub fn open(lab: &Lab) -> Self {
        let mut terminal = Self::run(lab, "shell");
        terminal.expect("enqlab> ");
        terminal
    }

    pub fn run(lab: &Lab, line: &str) -> Self {
        Self::of_width(lab, line, 200)
    }

    fn of_width(lab: &Lab, line: &str, width: u16) -> Self {
        let size = nix::pty::Winsize { ws_row: 50, ws_col: width, ws_xpixel: 0, ws_ypixel: 0 };
        let terminal = nix::pty::openpty(&size, None).unwrap();
        let end = || terminal.slave.try_clone().unwrap();
        let child = lab.command(line).env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self { master: terminal.master.into(), child }
    }

    pub fn expect(&mut self, wanted: &str) {
        let mut seen = Vec::new();
        while !seen.ends_with(wanted.as_bytes()) {
            let mut ready =
                [nix::poll::PollFd::new(std::os::fd::AsFd::as_fd(&self.master), nix::poll::PollFlags::POLLIN)];
            assert_eq!(nix::poll::poll(&mut ready, 60_000u16), Ok(1), "no `{wanted}` in {}", text(&seen));
            let mut byte = [0];
            self.master.read_exact(&mut byte).unwrap();
            seen.extend(byte);
        }
    }

    pub fn enter(&mut self, keys: &str, answer: &str) {
        write!(self.master, "{keys}\r").unwrap();
        self.expect(answer);
        self.expect("enqlab> ");
    }

    pub fn leave(mut self) {
        write!(self.master, "\x04").unwrap();
        assert!(self.child.wait().unwrap().success());
    }
}

#[test]
fn a_table_fits_the_terminal_and_stays_whole_in_a_pipe() {
    let lab = Lab::new();
    lab.ok("up ensa2");
    lab.script("updates deactivate \n logon a \n a: enqueue E ORDERS 4711 \n a: update put key=n value=1 \n a: commit");
    for view in ["locks", "processes", "steps", "instances", "log", "workload", "updates", "lesson", "--help"] {
        let mut shown = Vec::new();
        // The end of the output is an error on a terminal.
        let mut terminal = Terminal::of_width(&lab, view, 80);
        let _ = terminal.master.read_to_end(&mut shown);
        assert!(terminal.child.wait().unwrap().success());
        let shown = anstream::adapter::strip_str(&text(&shown)).to_string();
        let widest = shown.lines().filter(|line| line.contains("  ")).map(|line| line.chars().count()).max();
        assert!(widest.is_some_and(|widest| widest <= 80), "{view}\n{shown}");
    }
    assert_eq!(text(&lab.output("locks").stdout).lines().filter(|line| line.contains("ORDERS")).count(), 1);
}

#[test]
fn a_newcomer_is_pointed_to_the_right_command() {
    let lab = Lab::new();
    assert_has(all_text(&lab.plain(PROGRAM).output().unwrap()), "Run `enqlab demo`");
    assert_has(all_text(&lab.output("--help")), "Break and check:\n  fault kill app1 ");
    assert_has(all_text(&lab.output("stop --help")), "Example: enqlab stop app1");
    assert_has(all_text(&lab.output("ENSMON pf=x 2")), "`status` shows the replication");
    assert_has(all_text(&lab.output("SM12")), "is not up");
    lab.write("zmine.prog.abap", "REPORT zmine.");
    assert_has(all_text(&lab.output("run zmine.prog.abap")), "this is a program, and not a script");
    lab.write("a.lab", "up\nse16 kv");
    assert_has(all_text(&lab.output("run a.lab")), "`sql` reads a table");
}

#[test]
fn bash_completes_commands_landscapes_instances_lessons_and_programs() {
    let lab = Lab::new();
    lab.write("enqlab.bash", lab.output("completions bash").stdout);
    lab.write("programs/book_mine.rhai", "1");
    lab.ok("up classic");
    let folder = lab.folder.display();
    let offered = |line: &str| {
        let script = format!(
            "enqlab() {{ {PROGRAM} \"$@\"; }}; . ./enqlab.bash; COMP_WORDS=(enqlab --lab {folder} {line}); \
             COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _clap_complete_enqlab enqlab \"${{COMP_WORDS[-1]}}\"; echo -n ${{COMPREPLY[@]}}"
        );
        all_text(&lab.plain("bash").args(["-c", &script]).output().unwrap())
    };
    for (line, expected) in [
        ("sh", "shell"),
        ("ser", ""),
        ("cluster cl", ""),
        ("up en", "ensa1 ensa2"),
        ("stop D0", "D01 D02"),
        ("locks --on app", "app1 app2"),
        ("lesson lost-u", "lost-update"),
        ("jobs start book_m", "book_mine"),
        ("run enq", "enqlab.bash"),
    ] {
        assert_eq!(offered(line), expected, "{line}");
    }
    lab.ok("man pages");
    assert_has(std::fs::read_to_string(lab.path("pages/enqlab-fault-delay.1")).unwrap(), ".SH SYNOPSIS");
}
