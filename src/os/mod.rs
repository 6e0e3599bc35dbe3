//! What the lab needs from Linux. All `unsafe` code lives below this module.

pub mod clock;
pub mod dice;
pub mod failpoint;
pub mod field;
pub mod guarded;
pub mod memory;
pub mod name_service;
pub mod presence;
pub mod process;
pub mod segment;
pub mod signals;
pub mod slots;
pub mod stored;
pub mod words;

/// Bytes from the kernel's random generator.
pub fn random<const N: usize>() -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(bytes)
}
