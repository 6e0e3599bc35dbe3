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
        let size = nix::pty::Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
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
fn bash_completes_the_commands_that_help_shows() {
    let lab = Lab::new();
    lab.write("enqlab.bash", lab.output("completions bash").stdout);
    let script = ". ./enqlab.bash; COMP_WORDS=(enqlab s); COMP_CWORD=1; _enqlab enqlab s enqlab; echo ${COMPREPLY[@]}";
    let offered = all_text(&lab.plain("bash").args(["-c", script]).output().unwrap());
    assert!(offered.contains("shell") && offered.contains("status") && !offered.contains("serve"), "{offered}");
    assert!(!std::fs::read_to_string(lab.path("enqlab.bash")).unwrap().contains("cleanipc"));
    lab.ok("man pages");
    assert_has(std::fs::read_to_string(lab.path("pages/enqlab-fault-delay.1")).unwrap(), ".SH SYNOPSIS");
}
