//! Bytes from the kernel's random generator.
#![allow(unsafe_code)]

use nix::errno::Errno;

/// By the system call itself. In a static program the `getrandom` crate keeps `/dev/urandom` open instead, and a
/// forked work process would read from whatever has that descriptor's number by then.
pub fn random<const N: usize>() -> std::io::Result<[u8; N]> {
    let (mut bytes, mut filled) = ([0; N], 0);
    while filled < N {
        let rest = &mut bytes[filled..];
        // SAFETY: the kernel writes at most the length of `rest` into it.
        match Errno::result(unsafe { libc::getrandom(rest.as_mut_ptr().cast(), rest.len(), 0) }) {
            Ok(count) => filled += count as usize,
            Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(bytes)
}
