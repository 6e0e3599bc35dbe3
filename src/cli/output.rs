//! Writes reports to the standard streams. A reader that has gone away is no error.

use std::io::{self, BufWriter, Write};

use serde_json::{Map, Value};

use super::render::{self, style};
use crate::command::{Report, ResultCode};
use crate::script::{Answered, Line};
use crate::source::printable;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub csv: bool,
}

pub fn print(text: &str) {
    let _ = anstream::stdout().write_all(text.as_bytes());
}

pub fn print_aside(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// The fields of a script line's object, without its rows.
pub fn line_fields(answered: &Answered) -> Map<String, Value> {
    let mut fields = Map::from_iter([("line".to_string(), answered.line.into())]);
    fields.extend(answered.report.fields());
    fields.extend(answered.has_expectation.then(|| ("as_expected".to_string(), answered.mismatch.is_none().into())));
    fields.extend(answered.mismatch.clone().map(|mismatch| ("mismatch".to_string(), mismatch.into())));
    fields
}

fn write_json(fields: &Map<String, Value>, report: &Report) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let object = serde_json::to_vec(fields)?;
    match (&report.rows, object.strip_suffix(b"}")) {
        (Some(rows), Some(open)) => {
            out.write_all(open)?;
            out.write_all(b",\"rows\":[")?;
            for (index, row) in rows.iter().enumerate() {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                serde_json::to_writer(&mut out, &row)?;
            }
            out.write_all(b"]}")?;
        }
        _ => out.write_all(&object)?,
    }
    out.write_all(b"\n")?;
    out.flush()
}

impl Output {
    /// The answer to a command on the command line.
    pub fn report(self, report: &Report) {
        if self.json {
            let _ = write_json(&report.fields(), report);
            return;
        }
        let failed = report.result != ResultCode::Ok;
        print_aside(&render::findings(report));
        if self.csv && (!failed || report.rows.is_some()) {
            let _ = super::csv::write(report, true, io::stdout().lock());
        } else if failed && report.rows.is_none() {
            print_aside(&render::report(report, false))
        } else {
            print(&render::report(report, false))
        }
        print_aside(&render::warnings(report));
    }

    /// The rows that have been added to a listing.
    pub fn more_rows(self, report: &Report, is_first: bool) {
        let _ = match &report.rows {
            _ if self.json => write_json(&report.fields(), report),
            _ if self.csv => super::csv::write(report, is_first, io::stdout().lock()),
            rows => return rows.iter().for_each(|rows| print(&render::lines(rows))),
        };
    }

    /// Shows a script's line before it runs.
    pub fn line(self, line: &Line) {
        let text = printable(&line.text.replace('\t', " ")).into_owned();
        match (self.json, &line.statement) {
            (true, _) => {}
            (false, None) => print(&format!("{}\n", style::dim(text))),
            (false, Some(_)) => {
                print(&format!("{} {}\n", style::dim(format!("{:>3}>", line.number)), style::bold(text)))
            }
        }
    }

    /// The answer to a script's line.
    pub fn answer(self, answered: &Answered, indent: usize) {
        let report = &answered.report;
        if self.json {
            let _ = write_json(&line_fields(answered), report);
            return;
        }
        let mut text = [render::findings(report), render::report(report, true), render::warnings(report)].concat();
        if let Some(mismatch) = &answered.mismatch {
            text += &format!("{} line {}: {}\n", style::bad("FAILED"), answered.line, printable(mismatch));
        }
        let indented = |line: &str| if line.is_empty() { "\n".into() } else { format!("{:indent$}{line}\n", "") };
        print(&text.lines().map(indented).collect::<String>());
    }
}
