//! What a session's line gives back, and the report that is made of it.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::explain::{Explanation, explain};
use super::hops::{self, Hop};
use super::refusal;
use super::standing::Standing;
use crate::lock::SessionId;
use crate::report::record::RecordRow;
use crate::report::{Fate, Report, style, text, units};
use crate::system::landscape::Landscape;
use crate::system::protocol::dialog::{Commitment, Detail, Fates, Outcome, StepResult};
use crate::system::protocol::enqueue::Route;
use crate::system::protocol::program::{Dump, SourceLine};
use crate::system::source::{Finding, Place, counted, printable};

pub enum Answer {
    LoggedOn {
        user: String,
        instance: String,
        host: String,
        session: SessionId,
        record: Option<Box<RecordRow>>,
    },
    /// The line of this session has ended in `&`.
    Sent(String),
    /// The line concerned only the front end.
    Noted,
    Step(Box<StepAnswer>),
    /// One turn of an update request or a task.
    HeldStep {
        outcome: Outcome,
        fates: Fates,
        standing: Standing,
    },
    /// The line was not sent, since paused steps keep all the work processes that it could use.
    NoProcess(String),
}

pub struct StepAnswer {
    pub result: StepResult,
    pub refusal: Option<Explanation>,
    /// What a lock object stood for.
    pub locks: Vec<ObjectLock>,
    /// The path of the step's last lock request, if it was traced.
    pub hops: Vec<Hop>,
    pub record: Option<Box<RecordRow>>,
    /// The user has asked to see the record.
    pub shows_times: bool,
    /// Only if the step is stepped.
    pub standing: Option<Standing>,
}

#[derive(Serialize)]
pub struct ObjectLock {
    pub mode: char,
    pub name: String,
    pub argument: String,
}

impl Answer {
    pub fn step(&self) -> Option<&StepAnswer> {
        if let Self::Step(step) = self { Some(step) } else { None }
    }

    /// Where the line's actor stands now. One that is not stepped has simply come to its end.
    pub fn standing(&self) -> Standing {
        match self {
            Self::Step(step) => step.standing.clone().unwrap_or_default(),
            Self::HeldStep { standing, .. } => standing.clone(),
            Self::NoProcess(_) => Standing::without_process(),
            Self::LoggedOn { .. } | Self::Sent(_) | Self::Noted => Standing::default(),
        }
    }

    pub fn report(&self) -> Report {
        match self {
            Self::LoggedOn { user, instance, host, session, record } => {
                Report::done(format!("{user} is logged on to {instance} on {host}")).with_fields(
                    json!({ "user": user, "instance": instance, "session": session.to_string(), "record": record }),
                )
            }
            Self::Sent(name) => {
                Report::done(format!("sent; `join {name}` gives the answer")).with_fields(json!({ "pending": true }))
            }
            Self::Noted => Report::default(),
            Self::Step(step) => step.standing.as_ref().and_then(Standing::report).unwrap_or_else(|| step.report()),
            Self::HeldStep { outcome, fates, standing } => standing.report().unwrap_or_else(|| {
                let report = report_of(outcome, fates);
                Report { message: report.message.or_else(|| standing.turn_report.did.clone()), ..report }
            }),
            Self::NoProcess(cause) => Report::failed(cause),
        }
    }
}

impl StepAnswer {
    pub fn new(result: StepResult, session: SessionId, landscape: &Landscape) -> Self {
        let refusal = match &result.outcome {
            Outcome::ForeignLock(refusal) => Some(explain(refusal, session, landscape)),
            _ => None,
        };
        Self {
            hops: hops::hops(&result.trail, landscape),
            record: result.record.as_ref().map(|record| Box::new(RecordRow::new(record, landscape))),
            result,
            refusal,
            locks: Vec::new(),
            shows_times: false,
            standing: None,
        }
    }

    /// The user whose lock was in the way.
    pub fn holder(&self) -> Option<&str> {
        Some(&self.refusal.as_ref()?.held.as_ref()?.holder)
    }

    /// What `get` has read, or what a program has given back.
    pub fn value(&self) -> Option<Value> {
        match &self.result.detail {
            Detail::Value(value) => Some(json!(value)),
            Detail::Returned(value) => Some(serde_json::from_str(value).unwrap_or_default()),
            Detail::Unawaited(_) => Some(Value::Null),
            _ => None,
        }
    }

    pub fn report(&self) -> Report {
        let StepResult { outcome, fates, route_and_time_ns, detail, output, warnings, .. } = &self.result;
        let report = Report { warnings: warnings.clone(), ..report_of(outcome, fates) };
        let mut report = match (route_and_time_ns, detail) {
            (Some((route, time_ns)), _) => self.with_lock_answer(with_detail(report, detail), *route, *time_ns),
            (None, Detail::Returned(_)) => self.with_programs_end(report, output),
            (None, Detail::Unawaited(id)) => {
                self.with_programs_end(report, output).with_fields(json!({ "update": id.to_string() }))
            }
            (None, detail) => with_output(with_detail(report, detail), output),
        };
        if !self.hops.is_empty() {
            report.fields.insert("hops".into(), json!(self.hops));
            report.picture = hops::diagram(&self.hops);
        }
        if let Some(record) = &self.record {
            report.record = Some(record.clone());
            if self.shows_times {
                report.picture += &format!("{}\n", style::dim(record.in_one_line()));
            }
        }
        report
    }

    fn with_lock_answer(&self, report: Report, route: Route, time_ns: u64) -> Report {
        let cost = style::dim(format!("({}, {})", route.name(), units::nanos(time_ns)));
        let mut text = match (text::result(report.result), &report.message) {
            (result, None) => format!("{result}  {cost}\n"),
            (result, Some(message)) => format!("{result}: {}  {cost}\n", printable(message)),
        };
        for lock in &self.locks {
            text += &format!("  {} {} {}\n", lock.mode, printable(&lock.name), printable(&lock.argument));
        }
        text.extend(self.refusal.as_ref().map(refusal::show));
        let fields = Map::from_iter([("route".into(), json!(route)), ("time_ns".into(), time_ns.into())]);
        let mut report = Report { text: Some(text), fields, ..report }.with_fields(&self.refusal);
        if let Detail::Dequeued(count) = self.result.detail {
            report.fields.insert("held".into(), count.into());
        }
        if !self.locks.is_empty() {
            report.fields.insert("locks".into(), json!(self.locks));
        }
        report
    }

    fn with_programs_end(&self, report: Report, output: &[String]) -> Report {
        let (result, value) = (text::result(report.result), self.value().unwrap_or_default());
        let mut text = printed(output);
        text += &match (&report.message, &value) {
            _ if !report.findings.is_empty() => String::new(),
            (Some(message), _) => format!("{result}: {}\n", printable(message)),
            (None, Value::Null) => format!("{result}\n"),
            (None, Value::String(value)) => format!("{result}  {}\n", printable(value)),
            (None, value) => format!("{result}  {}\n", printable(&value.to_string())),
        };
        let mut report = Report { text: Some(text), fields: Default::default(), ..report }
            .with_fields(json!({ "value": value, "output": output }));
        if let Some(holder) = self.holder() {
            report.fields.insert("holder".into(), holder.into());
        }
        report
    }
}

pub fn report_of(outcome: &Outcome, fates: &Fates) -> Report {
    let sentence = fates.sentence();
    let commits = Some(fates.commits).filter(|commits| *commits > 0 && sentence.is_some());
    let fate = Fate { rolled_back: fates.rolled_back.is_some(), in_doubt: fates.in_doubt, commits };
    let report = Report { result: outcome.code(), message: fates.message(outcome), fate, ..Report::default() };
    match outcome {
        Outcome::Dump(dump) => {
            let help = format!("this short dump has ended the transaction. {}", sentence.unwrap_or_default());
            Report { findings: vec![finding_of((**dump).clone()).help(help.trim_end())], ..report }
        }
        Outcome::ForeignLock(refusal) => {
            report.with_fields(json!({ "holder": refusal.held.as_ref().map(|held| held.holder.user()) }))
        }
        _ => report,
    }
}

pub fn finding_of(Dump { message, place }: Dump) -> Finding {
    let place = place.map(|SourceLine { file, line, column, text, offset }| {
        let start = text.floor_char_boundary(offset);
        let word = text[start..].find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len() - start);
        Box::new(Place { file, line, column, text, span: start..start + word })
    });
    Finding { place, ..Finding::error(message) }
}

fn printed(output: &[String]) -> String {
    output.iter().map(|line| format!("{} {}\n", style::dim("|"), printable(line))).collect()
}

/// What the routines of a commit or a rollback have printed.
fn with_output(report: Report, output: &[String]) -> Report {
    if output.is_empty() {
        return report;
    }
    Report { picture: printed(output), ..report }.with_fields(json!({ "output": output }))
}

fn with_detail(mut report: Report, detail: &Detail) -> Report {
    let (message, fields) = match detail {
        Detail::Collected(count) => (
            format!("collected; the container holds {}", counted(*count as usize, "request")),
            json!({ "collected": count }),
        ),
        Detail::Registered(count) => (
            format!("registered; the commit will pass on {}", counted(*count as usize, "module")),
            json!({ "registered": count }),
        ),
        Detail::Dequeued(1) => return report,
        Detail::Dequeued(0) => ("the transaction held no such lock, so nothing was released".into(), Value::Null),
        Detail::Dequeued(count) => (format!("1 of {count} released, so the lock stays"), Value::Null),
        Detail::Committed(Commitment::NoModule) => {
            ("no update module is registered, so all locks stay".into(), json!({ "update": null }))
        }
        Detail::Committed(Commitment::Local) => {
            ("updated in the session's own work process".into(), json!({ "update": null }))
        }
        Detail::Committed(Commitment::Request(id)) => (
            format!("the update request {id} is stored, and inherits any locks of scope 2"),
            json!({ "update": id.to_string() }),
        ),
        Detail::Committed(Commitment::Awaited(id)) => {
            (format!("the update request {id} has run"), json!({ "update": id.to_string() }))
        }
        Detail::Value(value) => (value.clone().unwrap_or_else(|| "(no value)".into()), json!({ "value": value })),
        Detail::None | Detail::Returned(_) | Detail::Unawaited(_) | Detail::LoggedOn(_) | Detail::Measured(_) => {
            return report;
        }
    };
    report.message.get_or_insert(message);
    report.with_fields(fields)
}
