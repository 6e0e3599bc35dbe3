//! Shows a script's lines and their answers.

use serde_json::{Map, Value};

use super::parser::Line;
use super::runner::Answered;
use crate::report::output::{Output, print, to_stdout, write_json};
use crate::report::{style, text};
use crate::system::source::printable;

/// A script line's object, round these fields of its report.
pub fn line_fields(answered: &Answered, of_report: Map<String, Value>) -> Map<String, Value> {
    let mut fields = Map::from_iter([("line".to_string(), answered.line.into())]);
    fields.extend(of_report);
    fields.extend(answered.has_expectation.then(|| ("as_expected".to_string(), answered.mismatch.is_none().into())));
    fields.extend(answered.mismatch.clone().map(|mismatch| ("mismatch".to_string(), mismatch.into())));
    fields
}

impl Output {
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
            to_stdout(|| write_json(&line_fields(answered, report.json_head()), report));
            return;
        }
        let mut text = [text::findings(report), text::report(report, true), text::warnings(report)].concat();
        if let Some(mismatch) = &answered.mismatch {
            text += &format!("{} line {}: {}\n", style::bad("FAILED"), answered.line, printable(mismatch));
        }
        let indented = |line: &str| if line.is_empty() { "\n".into() } else { format!("{:indent$}{line}\n", "") };
        print(&text.lines().map(indented).collect::<String>());
    }
}
