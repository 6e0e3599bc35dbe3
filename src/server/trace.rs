//! The `dev_*` files. A process's trace is its standard error, so a forked child can redirect it,
//! and a panic lands there too.

use std::path::Path;

use anyhow::{Context, Result};
use tracing::Level;

/// `level` is `rdisp/TRACE`.
pub fn start(level: u8) {
    let level = [Level::ERROR, Level::INFO, Level::DEBUG, Level::TRACE][usize::from(level.min(3))];
    let subscriber = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).with_max_level(level);
    let _ = subscriber.log_internal_errors(false).try_init();
}

pub fn redirect(path: &Path) -> Result<()> {
    let file = std::fs::File::options().append(true).create(true).open(path);
    nix::unistd::dup2_stderr(file.with_context(|| format!("cannot write {}", path.display()))?)?;
    Ok(())
}
