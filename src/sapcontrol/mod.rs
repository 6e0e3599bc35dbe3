//! SAP's control interface: the web service of each start service, and the command that calls it.

pub mod client;
mod service;
mod soap;
mod wsdl;

#[cfg(any(test, feature = "fuzzing"))]
pub use self::service::fuzz::soap as fuzz_soap;
pub use self::service::respond;

/// In this machine's time zone, as SAP gives its times.
fn local_time(wall_us: u64, format: &str) -> String {
    let time = jiff::Timestamp::from_microsecond(wall_us as i64).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}
