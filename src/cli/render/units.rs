//! Numbers and times as people read them.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

/// Three significant digits, and the unit that suits them.
pub fn nanos(ns: u64) -> String {
    let units = [(999_500_000, 1e9, "s"), (999_500, 1e6, "ms"), (1000, 1e3, "µs")];
    let Some((_, divisor, unit)) = units.into_iter().find(|(from, ..)| ns >= *from) else { return format!("{ns} ns") };
    let value = ns as f64 / divisor;
    format!("{value:.*} {unit}", usize::from(value < 99.95) + usize::from(value < 9.995))
}

pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Local time, with the date unless that is today.
pub fn time(timestamp: &str) -> String {
    let Ok(time) = timestamp.parse::<Timestamp>().map(|time| time.to_zoned_datetime(TimeZone::system())) else {
        return String::new();
    };
    time.strftime(if time.date() == ZonedDateTime::now().date() { "%H:%M:%S" } else { "%Y-%m-%d %H:%M:%S" }).to_string()
}

pub fn age(timestamp: &str) -> String {
    match timestamp.parse::<Timestamp>().map_or(0, |time| Timestamp::now().duration_since(time).as_secs()) {
        ..1 => "under a second ago".into(),
        seconds => format!("{} ago", crate::source::in_words(std::time::Duration::from_secs(seconds as u64))),
    }
}

#[test]
fn times_keep_three_digits() {
    let shown = [999, 1000, 12_345, 99_960, 999_600, 61_000_000_000].map(nanos);
    assert_eq!(shown, ["999 ns", "1.00 µs", "12.3 µs", "100 µs", "1.00 ms", "61.0 s"]);
}
