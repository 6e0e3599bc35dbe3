//! Every connection: frames, the proof of the system's secret, a blocking end and an event loop.

mod alarm;
mod channel;
mod faults;
mod frame;
mod handshake;
pub mod http;
mod hub;
mod socket;

pub use channel::Channel;
pub use faults::Network;
pub use hub::{Hub, HubEvent, LinkId};
pub use socket::{claim_lab_number, listen};

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the connection was closed")]
    Closed,
    #[error("no answer came in time")]
    TimedOut,
    #[error("the peer does not know this system's secret")]
    Stranger,
    #[error("the peer speaks protocol version {0}, and this enqlab speaks {version}", version = crate::protocol::VERSION)]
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

impl From<std::io::Error> for LinkError {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        match error.kind() {
            WouldBlock | TimedOut => Self::TimedOut,
            ConnectionReset | BrokenPipe | UnexpectedEof => Self::Closed,
            ConnectionRefused => Self::Refused,
            _ => Self::Io(error),
        }
    }
}
