//! A Node process, which answers each line of JSON with one line.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::installation::Installation;
use crate::os::child::spawn_bound;
use crate::os::signals::{Interrupted, Interruptible};

/// How often a wait looks for an interruption.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A loop reports within this time, so that its program can be stopped without killing the process.
const GRACE: Duration = Duration::from_secs(1);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// A line of an ABAP file.
#[derive(Clone, Debug, Deserialize)]
pub struct Spot {
    /// Its name alone, in lower case.
    pub file: String,
    pub line: usize,
    /// The method, form or function module round it.
    pub procedure: Option<String>,
}

pub struct Node {
    child: Child,
    socket: BufReader<UnixStream>,
    errors: File,
    heap_mb: u32,
    max_answer_bytes: usize,
}

impl Node {
    pub fn start(installation: &Installation, script: &str, heap_mb: u32, max_answer_bytes: usize) -> Result<Self> {
        let ((ours, theirs), errors) = (UnixStream::pair()?, tempfile::tempfile_in(&installation.folder)?);
        ours.set_read_timeout(Some(POLL_INTERVAL))?;
        ours.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let mut command = installation.command(script, heap_mb)?;
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).stderr(errors.try_clone()?);
        let child = spawn_bound(&mut command).context("cannot start Node")?;
        Ok(Self { child, socket: BufReader::new(ours), errors, heap_mb, max_answer_bytes })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// After an error the process is dead, since its next line would be taken for the answer to another.
    pub fn ask<Answer: DeserializeOwned>(&mut self, message: &serde_json::Value) -> Result<Answer> {
        self.exchange(message).inspect_err(|_| self.kill())
    }

    fn exchange<Answer: DeserializeOwned>(&mut self, message: &serde_json::Value) -> Result<Answer> {
        if self.socket.get_mut().write_all(format!("{message}\n").as_bytes()).is_err() {
            return Err(self.cause_of_death());
        }
        let (mut line, mut interrupted) = (Vec::new(), None);
        while line.last() != Some(&b'\n') {
            let room = self.max_answer_bytes.saturating_sub(line.len());
            if room == 0 {
                bail!("the program has passed more than the limit of {} MB at once", self.max_answer_bytes >> 20);
            }
            match self.socket.by_ref().take(room as u64).read_until(b'\n', &mut line) {
                Ok(1..) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => return Err(self.cause_of_death()),
            }
            if Interruptible::check().is_err() && interrupted.get_or_insert_with(Instant::now).elapsed() > GRACE {
                bail!(Interrupted);
            }
        }
        serde_json::from_slice(&line).context("Node has given an answer that the lab cannot read")
    }

    fn cause_of_death(&mut self) -> anyhow::Error {
        self.kill();
        let mut errors = String::new();
        let _ = self.errors.rewind().and_then(|()| (&self.errors).take(1 << 16).read_to_string(&mut errors));
        if errors.contains("out of memory") || errors.contains("invalid size") {
            return anyhow!("the program needs more than its limit of {} MB of memory", self.heap_mb);
        }
        match errors.lines().find(|line| line.contains("Error")) {
            Some(error) => anyhow!("the ABAP interpreter has ended: {error:.300}"),
            None => anyhow!("the ABAP interpreter has ended"),
        }
    }

    fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
