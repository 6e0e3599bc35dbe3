//! Writes reports to the standard streams. A reader that has closed its pipe is no error. Any other
//! failure to write is reported once, and decides the exit status.

use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anstream::{AutoStream, ColorChoice};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde_json::{Map, Value};

use super::{Report, ResultCode, style, text};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub csv: bool,
}

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// The standard library reports success for an output that is not open for writing.
static IS_READ_ONLY: LazyLock<bool> = LazyLock::new(|| {
    let flags = fcntl(io::stdout(), FcntlArg::F_GETFL).map(OFlag::from_bits_retain);
    flags.is_ok_and(|flags| flags & OFlag::O_ACCMODE == OFlag::O_RDONLY)
});

/// Decided once, since that takes a system call and several looks at the environment.
static COLOURS: LazyLock<ColorChoice> = LazyLock::new(|| AutoStream::choice(&io::stdout()));

/// Whether some output could not be written. A command that would go on for ever must then end.
pub fn has_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

fn note_failure(written: io::Result<()>) {
    if let Err(error) = written
        && error.kind() != io::ErrorKind::BrokenPipe
        && !HAS_FAILED.swap(true, Relaxed)
    {
        let _ = writeln!(anstream::stderr(), "{}: cannot write the output: {error}", style::bad("error"));
    }
}

/// Every write to the standard output goes through here.
pub fn to_stdout(write: impl FnOnce() -> io::Result<()>) {
    if *IS_READ_ONLY {
        return note_failure(Err(Errno::EBADF.into()));
    }
    note_failure(write().and_then(|()| io::stdout().flush()));
}

pub fn print(text: &str) {
    to_stdout(|| AutoStream::new(io::stdout(), *COLOURS).write_all(text.as_bytes()));
}

pub fn print_aside(text: &str) {
    note_failure(anstream::stderr().write_all(text.as_bytes()));
}

/// Writes one object: the `head`, and then the report's record and rows.
pub fn write_json(head: &Map<String, Value>, report: &Report) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let object = serde_json::to_vec(head)?;
    out.write_all(object.strip_suffix(b"}").unwrap_or(&object))?;
    if let Some(record) = &report.record {
        out.write_all(b",\"record\":")?;
        serde_json::to_writer(&mut out, record)?;
    }
    if let Some(rows) = &report.rows {
        out.write_all(b",\"rows\":[")?;
        for (index, row) in rows.iter().enumerate() {
            out.write_all(if index == 0 { b"" } else { b"," })?;
            serde_json::to_writer(&mut out, &row)?;
        }
        out.write_all(b"]")?;
    }
    out.write_all(b"}\n")?;
    out.flush()
}

impl Output {
    /// The answer to a command on the command line.
    pub fn report(self, report: &Report) {
        if self.json {
            to_stdout(|| write_json(&report.json_head(), report));
            return;
        }
        let failed = report.result != ResultCode::Ok;
        print_aside(&text::findings(report));
        if self.csv && (!failed || report.rows.is_some()) {
            to_stdout(|| super::csv::write(report, true, io::stdout().lock()));
        } else if failed && report.rows.is_none() {
            print_aside(&text::report(report, false))
        } else {
            print(&text::report(report, false))
        }
        print_aside(&text::warnings(report));
    }

    /// The rows that have been added to a listing.
    pub fn more_rows(self, report: &Report, is_first: bool) {
        if self.json {
            to_stdout(|| write_json(&report.json_head(), report));
        } else if self.csv {
            to_stdout(|| super::csv::write(report, is_first, io::stdout().lock()));
        } else if let Some(rows) = &report.rows {
            print(&super::table::lines(rows));
        }
    }
}
