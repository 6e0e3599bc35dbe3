//! The language that a program gets: Rhai without modules or `eval`, and with bounded memory. The
//! engine has no function for files, the network or other processes.

use std::rc::Rc;
use std::time::Instant;

use rhai::packages::{self, Package};
use rhai::{Array, Dynamic, Engine, ImmutableString, Module};

use super::host::{Host, Ran};
use super::library::parser;
use super::{Answer, data, lock_list, time, verbs};
use crate::system::protocol::program::Purpose;

thread_local! {
    /// Rhai's standard library without its blobs. It is built once, at a process's first program.
    static PACKAGES: [Rc<Module>; 8] = [
        packages::CorePackage::new().as_shared_module(),
        packages::BitFieldPackage::new().as_shared_module(),
        packages::LogicPackage::new().as_shared_module(),
        packages::BasicMathPackage::new().as_shared_module(),
        packages::BasicArrayPackage::new().as_shared_module(),
        packages::BasicMapPackage::new().as_shared_module(),
        packages::BasicTimePackage::new().as_shared_module(),
        packages::MoreStringPackage::new().as_shared_module(),
    ];
}

pub fn engine(host: &Rc<Host>) -> Engine {
    let mut engine = parser();
    PACKAGES.with(|packages| packages.iter().for_each(|package| _ = engine.register_global_module(package.clone())));
    let [watcher, printer, debugger] = [host.clone(), host.clone(), host.clone()];
    engine.on_progress(move |_| watcher.must_stop().then_some(Dynamic::UNIT));
    engine.on_print(move |text| printer.output.print(text)).on_debug(move |text, _, _| debugger.output.print(text));
    bound_growth(&mut engine, host);
    refuse_mixed_comparisons(&mut engine);
    if host.kernel.stepper.is_stepping() {
        use_stepped_time(&mut engine, host);
    }
    data::register(&mut engine, host);
    verbs::register(&mut engine, host);
    lock_list::register(&mut engine, host);
    time::register(&mut engine, host);
    let roller = host.clone();
    engine.register_fn("random", move |limit: i64| random(&roller, limit));
    Answer::register(&mut engine);
    engine
}

fn random(host: &Host, limit: i64) -> Ran<i64> {
    let Ok(limit @ 1..) = u64::try_from(limit) else {
        return Err(host.fail(format!("random({limit}) has an empty range; the limit must be at least 1")));
    };
    if host.purpose != Purpose::Module {
        return host.with_session(|session| session.context.dice.below(limit) as i64);
    }
    Ok(host.module_dice.borrow_mut().below(limit) as i64)
}

/// A time limit of the program's own must not depend on how long its pauses are.
fn use_stepped_time(engine: &mut Engine, host: &Rc<Host>) {
    let (clock, watch) = (host.kernel.clone(), host.kernel.clone());
    let elapsed =
        move |since: &mut Instant| watch.stepper.stepped_time().saturating_duration_since(*since).as_secs_f64();
    engine.register_fn("timestamp", move || clock.stepper.stepped_time());
    engine.register_fn("elapsed", elapsed.clone()).register_get("elapsed", elapsed);
}

/// Rhai calls them false. A parameter is text, and a check of it against a number must not pass in silence.
fn refuse_mixed_comparisons(engine: &mut Engine) {
    let refuse = |text: &str| -> Ran<bool> {
        Err(format!(
            "cannot compare the text `{text:.100}` with a number; parse_int(text) and param(name, 0) give a number"
        )
        .into())
    };
    // Otherwise the built-in operators come first.
    engine.set_fast_operators(false);
    for operator in ["==", "!=", "<", "<=", ">", ">="] {
        engine
            .register_fn(operator, move |text: &str, _: i64| refuse(text))
            .register_fn(operator, move |_: i64, text: &str| refuse(text));
        engine
            .register_fn(operator, move |text: &str, _: f64| refuse(text))
            .register_fn(operator, move |_: f64, text: &str| refuse(text));
    }
}

/// Memory is watched between operations. These few can outgrow it within one, so they ask first.
/// Rhai's own size limits would walk a whole array at each `push`.
fn bound_growth(engine: &mut Engine, host: &Rc<Host>) {
    let count = |length: i64| usize::try_from(length).unwrap_or(0);
    let it = host.clone();
    engine.register_fn("pad", move |array: &mut Array, length: i64, item: Dynamic| -> Ran<()> {
        while array.len() < count(length) {
            it.reserve(0)?;
            array.push(item.clone());
        }
        Ok(())
    });
    let it = host.clone();
    let pad = move |text: &mut ImmutableString, length: i64, padding: &str| -> Ran<()> {
        let missing = count(length).saturating_sub(text.chars().count());
        it.reserve(if padding.is_empty() { 0 } else { missing })?;
        text.make_mut().extend(padding.chars().cycle().take(missing));
        Ok(())
    };
    engine.register_fn("pad", pad.clone());
    engine.register_fn("pad", move |text: &mut ImmutableString, length: i64, padding: char| {
        pad(text, length, &padding.to_string())
    });
    let it = host.clone();
    let replace = move |text: &mut ImmutableString, from: &str, to: &str| -> Ran<()> {
        it.reserve(text.matches(from).count().saturating_mul(to.len()))?;
        *text = text.replace(from, to).into();
        Ok(())
    };
    engine.register_fn("replace", replace.clone());
    engine.register_fn("replace", move |text: &mut ImmutableString, from: char, to: &str| {
        replace(text, &from.to_string(), to)
    });
    // Rhai's own evaluates its argument as an expression.
    engine.register_fn("parse_json", |json: &str| -> Ran<Dynamic> {
        serde_json::from_str(json).map_err(|error| format!("this is no JSON: {error}").into())
    });
}
