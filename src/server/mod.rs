//! The processes of an instance.

mod database_orders;
mod dispatcher;
mod launch;
mod message_server;
mod start_service;
mod starts;
mod supervisor;
mod trace;
mod work_process;

use std::process::ExitCode;

pub use self::launch::{Launch, Starting};
pub use self::starts::last_start;
use crate::landscape::{Instance, System};
use crate::os::presence::Presence;
use crate::protocol::Role;

/// What every server process knows about itself.
struct Identity {
    system: System,
    instance: Instance,
    presence: Presence,
}

/// The `main` of a process that [`Launch::spawn`] started.
pub fn serve(launch: &Launch) -> ExitCode {
    crate::os::process::detach();
    let served = launch.become_it().and_then(|identity| match launch.role {
        Role::StartService => start_service::run(identity, launch.tether),
        Role::MessageServer => message_server::run(&identity),
        Role::Dispatcher => dispatcher::run(identity),
        role => anyhow::bail!("a {} is forked, not started", role.noun()),
    });
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            launch::report(Err(format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
