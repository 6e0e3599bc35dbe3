//! `explore`: the count, the progress, the outcomes, and the shortest failure as a script.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail};
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::Options;
use super::output::{print, print_aside};
use super::progress::Bar;
use super::render::{self, style};
use crate::command::{Progress, Report, ResultCode, write_file};
use crate::explore::{Group, Outcome, Plan, Search, Subject};
use crate::lab::Lab;
use crate::os::signals::Interruptible;
use crate::script::Script;
use crate::source::{BadInput, nanos, printable, quoted};

const OUTCOMES_SHOWN: usize = 10;
const FACTS_SHOWN: usize = 12;
const SUBJECT_CHARS: usize = 50;
const FACT_CHARS: usize = 110;

#[derive(clap::Args)]
pub struct Arguments {
    /// A script with lines of several sessions. It runs in a throw-away lab
    file: PathBuf,
    /// Run at most this many orderings; of more, a random sample
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=100_000_000))]
    limit: u64,
    /// Picks the sample; the same seed gives the same one
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Write the shortest ordering that fails to this file, for `run`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<u8> {
    if arguments.file == Path::new("-") {
        bail!(BadInput("explore reads a file, beside which it finds the programs; /dev/stdin would do".into()));
    }
    let script = Script::read(&arguments.file)?;
    let plan = Plan::new(&script, &format!("up {}", quoted(&landscape(options))))?;
    let runs_there = arguments.save.as_ref().map_or(Ok(true), |target| check_target(target, &arguments.file))?;
    let say = if options.output.json { print_aside } else { print };
    let (_sigint, began, mut bar) = (Interruptible::new(), Instant::now(), Bar::new(false));
    let mut search = Search::begin(&plan, arguments.file.parent().map(PathBuf::from), arguments.limit, arguments.seed)?;
    let ended = search.size_up(&mut bar).and_then(|()| {
        bar.clear();
        say(&announcement(&plan, &search, arguments));
        pursue(&mut search, arguments.limit, &mut bar)
    });
    bar.clear();
    let (is_interrupted, mut warnings) = (Interruptible::check().is_err(), Vec::new());
    if !is_interrupted && !ended? {
        warnings.push("the script has not failed in the same way when it was replayed".into());
    }
    if search.is_unsteady() {
        warnings.push("the same steps have led to different ones, so a job, a fault or the clock plays a part, and orderings may be missing".into());
    }
    if search.is_complete() && search.orderings == 1 {
        warnings.push("nothing has raced: only lines of different sessions with no command between them do".into());
    }
    if script.lines.iter().all(|line| line.expectation.is_none()) {
        warnings.push("the script expects nothing, so only an error can fail it; end it with a line such as `sql \"SELECT …\" => ok FIELD=VALUE`".into());
    }
    let counterexample = search.shortest.as_ref().map(|transcript| transcript.script(&plan));
    let passed = counterexample.is_none() && !is_interrupted;
    let (time_ns, verdict) = (began.elapsed().as_nanos() as u64, verdict(&search, arguments, is_interrupted));
    let result = if passed { ResultCode::Ok } else { ResultCode::Error };
    let mut report = Report { result, warnings, ..Report::done(&verdict) };
    let saved = arguments.save.as_ref().zip(counterexample.as_ref()).map(|(target, text)| write_file(target, text));
    report.warnings.extend(match &saved {
        Some(Err(error)) => Some(format!("{error:#}")),
        Some(Ok(())) if !runs_there => Some(
            "to replay the saved file, move it to the script's folder, where its programs and lock objects are".into(),
        ),
        _ => None,
    });
    if options.output.json {
        let failure = search.shortest.as_ref().and_then(|transcript| transcript.failure.as_ref());
        let estimate = search.count.value();
        let fields = json!({
            "estimate": if estimate < u64::MAX as f64 { json!(estimate as u64) } else { json!(estimate) },
            "estimate_exact": search.count.is_exact,
            "orderings": search.orderings,
            "complete": search.is_complete(),
            "interrupted": is_interrupted,
            "seed": arguments.seed,
            "failures": search.failures(),
            "time_ns": time_ns,
            "failed_line": failure.map(|failure| failure.line),
            "mismatch": failure.map(|failure| &failure.cause),
            "script": counterexample,
        });
        options.output.report(&report.with_fields(fields).with_rows(
            groups(&search).into_iter().map(row).collect(),
            &[],
            "",
        ));
        return Ok(u8::from(!passed));
    }
    print(&format!("Ran {} in {}.\n\n{}", counted(search.orderings, "ordering"), nanos(time_ns), outcomes(&search)));
    if let (Some(text), Some(transcript)) = (&counterexample, &search.shortest) {
        let lines = text.lines().map(|line| printable(&line.replace('\t', " ")).into_owned() + "\n");
        print(&format!(
            "The shortest that fails, with {}:\n\n{}\n",
            counted(transcript.steps as u64, "step"),
            lines.collect::<String>()
        ));
        print(&match (&arguments.save, saved) {
            (Some(_), Some(Ok(()))) if !runs_there => "It is saved.\n".into(),
            (Some(target), Some(Ok(()))) => {
                format!("`enqlab run {}` replays it.\n", printable(&quoted(&target.to_string_lossy())))
            }
            _ => "`--save FILE` writes it to a file, which `enqlab run` replays from the script's folder.\n".into(),
        });
        if transcript.failure.as_ref().is_some_and(|failure| !failure.had_expectation) && plan.sessions.len() > 1 {
            print("If a session's line is meant as set-up, put a command such as `locks` after it.\n");
        }
    }
    print_aside(&render::warnings(&report));
    let word = if passed {
        style::good("PASSED")
    } else if counterexample.is_some() {
        style::bad("FAILED")
    } else {
        style::notable("STOPPED")
    };
    print(&format!("{word} {}: {verdict}\n", printable(&plan.label)));
    Ok(u8::from(!passed))
}

/// For a script without `up`: that of the user's lab, of which nothing else is used.
fn landscape(options: &Options) -> String {
    let system = Lab::at(options.lab.as_deref()).and_then(|lab| Ok(lab.running()?.system));
    system.map_or("classic".into(), |system| system.up_argument())
}

/// Before the search, which may be long. False if the script needs files that are not beside the target.
fn check_target(target: &Path, script: &Path) -> Result<bool> {
    let folder_of = |file: &Path| Path::new(".").join(file.parent().unwrap_or(file)).canonicalize().ok();
    let has_neighbours =
        |folder: PathBuf| ["programs", "lock-objects.toml"].iter().any(|name| folder.join(name).exists());
    let refuse = |cause: &str| bail!(BadInput(format!("cannot save to {}: {cause}", target.display())));
    match folder_of(target) {
        _ if target.is_dir() => refuse("it is a folder"),
        None => refuse("its folder does not exist"),
        _ if target.canonicalize().is_ok_and(|target| script.canonicalize().is_ok_and(|script| script == target)) => {
            refuse("that is the script itself")
        }
        folder => Ok(folder == folder_of(script) || !folder_of(script).is_some_and(has_neighbours)),
    }
}

/// False if the failure that it has found does not replay.
fn pursue(search: &mut Search, limit: u64, bar: &mut Bar) -> Result<bool> {
    let expected = search.count.value().min(limit as f64);
    while search.advance()? {
        let activity = format!("{}, {} failed", counted(search.orderings, "ordering"), HumanCount(search.failures()));
        bar.show(&activity, Some(search.orderings as f64 / expected).filter(|fraction| *fraction <= 1.0));
    }
    Ok(search.shortest.is_none() || search.replays()?)
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

fn announcement(plan: &Plan, search: &Search, Arguments { limit, seed, .. }: &Arguments) -> String {
    let steps = |(session, steps): &(Option<String>, usize)| {
        format!("{} {steps}", session.as_deref().unwrap_or("the update task"))
    };
    let (count, steps) = (search.count, search.steps.iter().map(steps).collect::<Vec<_>>().join(", "));
    let noun = if count.value() == 1.0 { "ordering" } else { "orderings" };
    let mut text = format!("{}: {}. Steps: {steps}.\n", printable(&plan.label), style::bold(format!("{count} {noun}")));
    if !count.is_exact {
        text += "The number is an estimate from the first orderings, since programs branch and locks block.\n";
    }
    if count.value() > *limit as f64 {
        text += &format!("At most {} will run (--limit), picked by --seed {seed}.\n", HumanCount(*limit));
    }
    if let Some(up) = plan.set_up.first().filter(|line| line.number == 0) {
        text += &format!(
            "The script has no `up`, so it runs in an empty lab of its own, after `{}`.\n",
            printable(&up.text)
        );
    }
    for (numbers, what) in [
        (plan.barriers(), "No step moves across a command"),
        (plan.sleeps.clone(), "A sleep orders nothing, and is left out"),
    ] {
        if !numbers.is_empty() {
            let numbers: Vec<String> = numbers.iter().map(usize::to_string).collect();
            text += &format!("{what}: {} {}.\n", if numbers.len() == 1 { "line" } else { "lines" }, numbers.join(", "));
        }
    }
    text
}

fn verdict(search: &Search, arguments: &Arguments, is_interrupted: bool) -> String {
    let orderings = counted(search.orderings, "ordering");
    let scope = match () {
        () if search.is_complete() && search.orderings == 1 => "the only ordering".into(),
        () if search.is_complete() => format!("all {orderings}"),
        () if is_interrupted => format!("the {orderings} before the interruption"),
        () => format!("a sample of {orderings} (--seed {})", arguments.seed),
    };
    match search.failures() {
        0 => format!("no failure in {scope}"),
        failures => format!("{} among {scope}", counted(failures, "failure")),
    }
}

/// Those that fail first, and then the frequent ones.
fn groups<'a>(search: &'a Search) -> Vec<(&'a Outcome, &'a Group)> {
    let mut groups: Vec<_> = search.groups.iter().collect();
    groups.sort_by_key(|(outcome, group)| std::cmp::Reverse((outcome.has_failed(), group.orderings)));
    groups
}

fn row((outcome, group): (&Outcome, &Group)) -> Value {
    let facts = outcome.0.iter().map(|(subject, fact)| {
        let line = if let Subject::Line(number, _) = subject { Some(number) } else { None };
        json!({ "line": line, "subject": name_of(subject), "text": fact.text, "failed": fact.failed })
    });
    json!({
        "orderings": group.orderings,
        "failed": outcome.has_failed(),
        "deadlock": outcome.0.contains_key(&Subject::Deadlock),
        "mismatch": group.cause,
        "facts": facts.collect::<Value>(),
    })
}

fn name_of(subject: &Subject) -> String {
    match subject {
        Subject::Deadlock => "deadlock".into(),
        Subject::Line(_, text) | Subject::Update(text) => text.clone(),
        Subject::Key(key) => format!("key {key}"),
        Subject::Table(name) => format!("table {name}"),
    }
}

fn clipped(text: &str, chars: usize) -> String {
    let text = printable(text);
    if text.chars().nth(chars).is_some() { format!("{text:.0$}…", chars - 1) } else { text.into() }
}

/// Each with the facts that set it apart.
fn outcomes(search: &Search) -> String {
    let groups = groups(search);
    let tells = |subject: &&Subject| {
        let first = groups.first().and_then(|(outcome, _)| outcome.0.get(subject));
        groups.iter().any(|(outcome, _)| outcome.0.get(subject) != first)
            || first.is_some_and(|fact| {
                fact.failed || **subject == Subject::Deadlock || (groups.len() == 1 && fact.text != "ok")
            })
    };
    let subjects: BTreeSet<&Subject> =
        groups.iter().take(OUTCOMES_SHOWN).flat_map(|(outcome, _)| outcome.0.keys()).collect();
    let subjects: Vec<(&Subject, String)> = subjects
        .into_iter()
        .filter(tells)
        .map(|subject| (subject, clipped(&name_of(subject), SUBJECT_CHARS)))
        .collect();
    let width = subjects.iter().map(|(_, name)| name.chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for (number, (outcome, group)) in (1..).zip(&groups).take(OUTCOMES_SHOWN) {
        let heading =
            style::bold(format!("Outcome {number} of {}: {}", groups.len(), counted(group.orderings, "ordering")));
        let cause =
            group.cause.iter().map(|cause| format!(", {} {}", style::bad("FAILED"), clipped(cause, 2 * FACT_CHARS)));
        text += &format!("{heading}{}\n", cause.collect::<String>());
        let facts: Vec<_> =
            subjects.iter().filter_map(|(subject, name)| Some((subject, name, outcome.0.get(subject)?))).collect();
        for (subject, name, fact) in facts.iter().take(FACTS_SHOWN) {
            let line = if let Subject::Line(number, _) = subject { format!("{number}>") } else { String::new() };
            let said = clipped(&fact.text, FACT_CHARS);
            text += &format!(
                "{} {name:width$}   {}\n",
                style::dim(format!("{line:>5}")),
                if fact.failed { style::bad(said) } else { said }
            );
        }
        if facts.len() > FACTS_SHOWN {
            text += &format!("      and {} more; --json has all\n", facts.len() - FACTS_SHOWN);
        }
        text += "\n";
    }
    if let Some(rest) = groups.get(OUTCOMES_SHOWN..).filter(|rest| !rest.is_empty()) {
        text += &format!("And {}; --json has all.\n\n", counted(rest.len() as u64, "more outcome"));
    }
    text
}
