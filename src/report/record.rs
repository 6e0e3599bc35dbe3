//! A step's record, as answers and views give it.

use compact_str::CompactString;
use serde::{Serialize, Serializer};

use super::units;
use crate::system::landscape::Landscape;
use crate::system::protocol::ResultCode;
use crate::system::protocol::record::{StepRecord, TimePart, Times, Usage};
use crate::system::source::timestamp;

#[derive(Clone, Serialize)]
pub struct RecordRow {
    #[serde(rename = "time", serialize_with = "as_timestamp")]
    time_us: u64,
    user: CompactString,
    instance: CompactString,
    work_process: u16,
    #[serde(rename = "type")]
    kind: &'static str,
    tcode: CompactString,
    program: CompactString,
    /// It ran a parallel task.
    task: bool,
    result: ResultCode,
    #[serde(flatten)]
    usage: UsageFields,
    #[serde(skip)]
    times: Times,
}

fn as_timestamp<S: Serializer>(time_us: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&timestamp(*time_us))
}

#[derive(Clone, Serialize)]
pub struct UsageFields {
    pub response_ns: u64,
    wait_ns: u64,
    roll_ns: u64,
    load_ns: u64,
    database_ns: u64,
    enqueue_ns: u64,
    roll_wait_ns: u64,
    processing_ns: u64,
    cpu_ns: u64,
    enqueue_requests: u64,
    database_calls: u64,
}

impl From<Usage> for UsageFields {
    fn from(Usage { response_ns, times, cpu_ns, enqueue_requests, database_calls, .. }: Usage) -> Self {
        Self {
            response_ns,
            wait_ns: times[TimePart::Wait],
            roll_ns: times[TimePart::Roll],
            load_ns: times[TimePart::Load],
            database_ns: times[TimePart::Database],
            enqueue_ns: times[TimePart::Enqueue],
            roll_wait_ns: times[TimePart::RollWait],
            processing_ns: times[TimePart::Processing],
            cpu_ns,
            enqueue_requests,
            database_calls,
        }
    }
}

impl RecordRow {
    pub fn new(record: &StepRecord, landscape: &Landscape) -> Self {
        Self {
            time_us: record.time_us,
            user: record.work.holder.user().into(),
            instance: landscape.name_of(record.instance).into(),
            work_process: record.work_process,
            kind: record.kind.role().abbreviation(),
            tcode: record.work.holder.tcode().into(),
            program: record.work.program.clone(),
            task: record.is_task,
            result: record.result,
            usage: record.usage.into(),
            times: record.usage.times,
        }
    }

    /// Leaves out the parts that took no time.
    pub fn in_one_line(&self) -> String {
        let times = self.times;
        let parts = TimePart::ALL.into_iter().filter(|&part| times[part] > 0);
        let parts: Vec<String> =
            parts.map(|part| format!("{} {}", part.in_words(), units::nanos(times[part]))).collect();
        let (response, cpu) = (units::nanos(self.usage.response_ns), units::nanos(self.usage.cpu_ns));
        format!(
            "{} {} of {}: {response} = {}; CPU {cpu}",
            self.kind,
            self.work_process,
            self.instance,
            parts.join(" + ")
        )
    }
}
