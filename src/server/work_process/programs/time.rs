//! A program's ways to pass time: `sleep` and `busy`.

use std::rc::Rc;
use std::time::Duration;

use rhai::Engine;

use super::host::{Host, Ran};
use crate::os::signals::Interruptible;
use crate::system::protocol::program::Purpose;
use crate::system::protocol::record::TimePart;

pub fn register(engine: &mut Engine, host: &Rc<Host>) {
    for (name, function) in [("sleep", sleep as fn(&Host, f64) -> Ran<()>), ("busy", busy)] {
        let [whole, fraction] = [host.clone(), host.clone()];
        engine.register_fn(name, move |seconds: i64| function(&whole, seconds as f64));
        engine.register_fn(name, move |seconds: f64| function(&fraction, seconds));
    }
}

/// As ABAP's `WAIT`, it commits what the program has written directly, and frees a dialog process.
fn sleep(host: &Host, seconds: f64) -> Ran<()> {
    let time =
        Duration::try_from_secs_f64(seconds).map_err(|_| host.fail(format!("cannot sleep for {seconds:?} seconds")))?;
    let name = || format!("sleep({seconds})");
    if host.purpose != Purpose::Module {
        host.permit("sleep", Purpose::Program)?;
        host.commit_writes()?;
        if host.with_session(|session| session.roll_out(time, None, name))?.is_some() {
            return Ok(());
        }
        if host.kernel.roll_outs.can_roll_out() {
            host.output.warn(
                "`sleep` has kept its work process, which has no room for another step that is rolled out".into(),
            );
        }
    }
    let _waiting = host.kernel.meter.sleep(name);
    pass(host, time)
}

/// Keeps the work process as a computation would, but leaves the CPU to the others.
fn busy(host: &Host, seconds: f64) -> Ran<()> {
    let time = Duration::try_from_secs_f64(seconds)
        .map_err(|_| host.fail(format!("cannot be busy for {seconds:?} seconds")))?;
    let _processing = host.kernel.meter.section(TimePart::Processing, || format!("busy({seconds})"));
    pass(host, time)
}

fn pass(host: &Host, time: Duration) -> Ran<()> {
    if host.kernel.stepper.skip_sleep(time) {
        return Ok(());
    }
    Interruptible::sleep(time).map_err(|interrupted| host.fail(interrupted.to_string()))
}
