//! What a command gives back. Text and JSON are both rendered from it.

pub mod bar;
pub mod chart;
pub mod csv;
mod fit;
pub mod html;
pub mod output;
pub mod page;
pub mod progress;
pub mod prose;
pub mod record;
pub mod style;
pub mod table;
pub mod text;
pub mod units;

use serde::Serialize;
use serde_json::{Map, Value, json};

use self::page::Page;
use self::record::RecordRow;
use crate::client::survey::Unreached;
pub use crate::system::protocol::ResultCode;
pub use crate::system::source::timestamp;
use crate::system::source::{BadInput, Finding, Findings};

/// What has become of a session's transaction, unless it goes on or has ended as it was asked to.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Fate {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rolled_back: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_doubt: bool,
    /// Beside either: the step's other commits, which have taken effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commits: Option<u32>,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub result: ResultCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(flatten)]
    pub fate: Fate,
    /// For programs. The message or the text tells people the same.
    #[serde(flatten)]
    pub fields: Map<String, Value>,
    /// The tool's own rendering, in place of the message and the table.
    #[serde(skip)]
    pub text: Option<String>,
    /// Only for a measurement with charts.
    #[serde(skip)]
    pub page: Option<Box<Page>>,
    /// Shown below all else.
    #[serde(skip)]
    pub picture: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// The instances that did not answer, and so are missing from the rows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreachable: Vec<Unreached>,
    /// Of a session's step. It becomes JSON only when that is asked for, which takes as long as the step.
    #[serde(skip)]
    pub record: Option<Box<RecordRow>>,
    #[serde(skip)]
    pub rows: Option<Rows>,
    /// The error lies in what the user gave, not in the lab.
    #[serde(skip)]
    pub bad_input: bool,
}

impl Report {
    pub fn done(message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..Self::default() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { result: ResultCode::Error, ..Self::done(message) }
    }

    /// For a listing from which these instances are missing.
    pub fn partial(unreachable: Vec<Unreached>) -> Self {
        Self { unreachable, ..Self::default() }
    }

    /// Adds the fields of a struct or a JSON object.
    pub fn with_fields(mut self, fields: impl Serialize) -> Self {
        if let Ok(Value::Object(fields)) = serde_json::to_value(fields) {
            self.fields.extend(fields);
        }
        self
    }

    /// `if_none` is what people read in place of an empty table.
    pub fn with_rows<T: Serialize + Send + Sync + 'static>(
        self,
        rows: Vec<T>,
        columns: &[Column<&str>],
        if_none: &'static str,
    ) -> Self {
        let columns =
            columns.iter().map(|&Column(field, title, format)| Column(field.into(), title.into(), format)).collect();
        let count = rows.len();
        let row = Box::new(move |index: usize| {
            rows.get(index).and_then(|row| serde_json::to_value(row).ok()).unwrap_or_default()
        });
        let if_none = if self.unreachable.is_empty() { if_none } else { "Those that answer have none." };
        Self { rows: Some(Rows { columns, if_none, count, row }), ..self }
    }

    /// The JSON object, without its rows.
    pub fn to_json(&self) -> Map<String, Value> {
        let mut fields = self.json_head();
        fields.extend(self.record.as_ref().map(|record| ("record".into(), json!(record))));
        fields
    }

    /// The JSON object, without the rows and the record, which [`output::write_json`] writes directly.
    pub fn json_head(&self) -> Map<String, Value> {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(self) else { return Map::new() };
        if !self.unreachable.is_empty() {
            fields.insert("partial".into(), true.into());
        }
        fields
    }

    pub fn exit_status(&self) -> u8 {
        if self.bad_input { 2 } else { u8::from(self.result != ResultCode::Ok) }
    }
}

impl From<anyhow::Error> for Report {
    fn from(error: anyhow::Error) -> Self {
        let report =
            Self { bad_input: error.is::<BadInput>() || error.is::<Findings>(), ..Self::failed(format!("{error:#}")) };
        Self { findings: error.downcast::<Findings>().map_or_else(|_| Vec::new(), |findings| findings.0), ..report }
    }
}

/// Typed rows, each turned into JSON only when it is needed, since there may be a million.
pub struct Rows {
    /// The fields that people see.
    pub columns: Vec<Column<String>>,
    pub if_none: &'static str,
    pub count: usize,
    row: Box<dyn Fn(usize) -> Value + Send + Sync>,
}

impl Rows {
    pub fn iter(&self) -> impl Iterator<Item = Value> {
        self.range(0..self.count)
    }

    pub fn range(&self, wanted: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
        (wanted.start..wanted.end.min(self.count)).map(&self.row)
    }
}

/// A field's name, its title and its format.
#[derive(Serialize)]
pub struct Column<S = &'static str>(pub S, pub S, pub Format);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Text,
    /// A number that names something, such as a pid.
    Id,
    Count,
    Nanos,
    Millis,
    /// Milliseconds, shown roughly.
    Age,
    /// Blank unless it is set.
    Flag,
    YesNo,
    /// A field made by [`timestamp`].
    Time,
    /// A list of [`bar::Segment`]s.
    Bar,
}

impl Format {
    /// A number is aligned to the right.
    fn is_number(self) -> bool {
        !matches!(self, Self::Text | Self::Flag | Self::YesNo | Self::Time | Self::Bar)
    }
}
