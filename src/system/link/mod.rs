//! Every connection: frames, the proof of the system's secret, a blocking end and an event loop.

mod alarm;
mod channel;
mod faults;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod handshake;
pub mod http;
mod hub;
mod local;
mod socket;
mod stream;

pub use channel::Channel;
pub use faults::Network;
pub use hub::{Hub, HubEvent, LinkId};
pub use local::{listen_locally, remove_dead_socket};
pub use socket::{claim_lab_number, has_address, listen, listen_when_free, require_address};
pub use stream::Stream;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the connection was closed")]
    Closed,
    #[error("no answer came in time")]
    TimedOut,
    #[error("the other machine has stopped answering")]
    Lost,
    #[error("the two ends do not have the same secret")]
    Stranger,
    #[error(
        "the two ends differ in their instances, work processes, table size, database or addresses; \
         each machine needs the same profiles, `hosts` and --set"
    )]
    OtherLandscape,
    #[error("the peer speaks protocol version {0}, and this enqlab speaks {version}", version = crate::system::protocol::VERSION)]
    Version(u8),
    #[error("a frame of {0} bytes exceeds the limit")]
    TooLarge(usize),
    #[error("a frame could not be read")]
    Garbled,
    #[error("nothing listens there")]
    Refused,
    #[error(transparent)]
    Io(std::io::Error),
}

impl LinkError {
    /// Whether the two ends have met, and do not belong together.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Stranger | Self::OtherLandscape | Self::Version(_))
    }
}

impl From<std::io::Error> for LinkError {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        match error.kind() {
            // The kernel has given the connection up. A deadline of our own leaves it open.
            _ if error.raw_os_error() == Some(libc::ETIMEDOUT) => Self::Lost,
            WouldBlock | TimedOut => Self::TimedOut,
            ConnectionReset | BrokenPipe | UnexpectedEof => Self::Closed,
            ConnectionRefused => Self::Refused,
            _ => Self::Io(error),
        }
    }
}
