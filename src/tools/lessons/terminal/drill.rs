//! A drill in the user's lab. A process of its own runs the set-up, and then is the front end of the drill's users.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::course;
use super::render::{echo, perform, say};
use crate::client::Lab;
use crate::os::process;
use crate::os::signals::Interruptible;
use crate::report::Format::{Text, YesNo};
use crate::report::output::print;
use crate::report::prose::wrap;
use crate::report::{Column, Report, style};
use crate::system::source::{printable, quoted};
use crate::tools::lessons::course::Mark;
use crate::tools::lessons::prose::{FENCE, terms_in};
use crate::tools::lessons::{Attempt, Drill, Goal, Lesson};
use crate::tools::options::Options;
use crate::tools::script::{Line, Runner};

const AGAIN: &str = "`enqlab lesson restart` starts it anew";
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The drill that was last started in the user's lab.
struct Current {
    runner: Runner,
    attempt: Attempt,
    lesson: Lesson,
    drill: Drill,
}

impl Current {
    fn open(options: &Options) -> Result<Self> {
        let mut runner = Runner::new(options.commands(false)?);
        let attempt = Attempt::last_in(&runner.commands.lab)?;
        let mut lesson = attempt.lesson()?;
        let drill = lesson.drill.take().context("the lab that was started last is not a drill")?;
        runner.commands.script_folder = Some(attempt.script_folder.clone());
        Ok(Self { runner, attempt, lesson, drill })
    }

    /// Whatever else runs in the lab by now is the user's own, and is left alone.
    fn require_under_way(&self) -> Result<()> {
        if !self.attempt.is_under_way(&self.runner.commands.lab) {
            bail!("the drill's system was shut down or restarted. That ends every session and is no repair; {AGAIN}");
        }
        Ok(())
    }
}

pub fn restart(options: &Options) -> Result<u8> {
    let Current { attempt, lesson, .. } = Current::open(options)?;
    let is_here = std::path::absolute(&lesson.label).ok() == attempt.path;
    let name = attempt.path.filter(|_| !is_here).map_or(lesson.label, |path| path.to_string_lossy().into());
    start(options, &Lesson::load(&name)?)
}

pub fn start(options: &Options, lesson: &Lesson) -> Result<u8> {
    let lab = options.commands(false)?.lab;
    if Attempt::last_in(&lab).is_ok_and(|last| last.is_under_way(&lab)) {
        lab.down()?;
    }
    start_keeper(&lab, lesson)?;
    let Current { drill, attempt, .. } = Current::open(options)?;
    let files: Vec<String> =
        drill.edits.iter().map(|edit| attempt.script_folder.join(&edit.file).to_string_lossy().into()).collect();
    let goals: Vec<&str> = drill.goals().collect();
    if options.output.json {
        let (lab, hints) = (lab.path().to_string_lossy(), drill.hints.len());
        let fields = json!({ "name": lesson.name, "title": lesson.title, "story": drill.story, "goals": goals, "hints": hints, "lab": lab, "files": files });
        options.output.report(&Report::default().with_fields(fields));
        return Ok(0);
    }
    print(&format!("{}\n", style::bold(format!("Drill: {}", printable(&lesson.title)))));
    say(&drill.story);
    let terms: String = terms_in(&drill.story).into_iter().map(course::explain).collect();
    if !terms.is_empty() {
        print(&format!("\n{}\n", style::dim(terms.trim_end())));
    }
    say("You are done when:");
    goals.iter().for_each(|goal| print(&wrap("  - ", goal)));
    say(&if files.is_empty() { operators_task(options, &lab) } else { developers_task(&files, &attempt) });
    print(
        "\n  enqlab lesson check     says how far you are\
         \n  enqlab lesson hint      gives one more hint\
         \n  enqlab lesson solution  shows the way\
         \n  enqlab lesson restart   begins again\
         \n  enqlab down             ends the drill\n",
    );
    Ok(0)
}

fn operators_task(options: &Options, lab: &Lab) -> String {
    format!(
        "The system is up in {}. Work on it with the operator's commands, such as `enqlab locks`, `users`, `updates`, \
         `jobs`, `processes`, `status` and `log`{}.",
        lab.path().display(),
        if options.lab.is_some() { ", under the same --lab or ENQLAB_LAB" } else { "" }
    )
}

fn developers_task(files: &[String], attempt: &Attempt) -> String {
    let race = attempt.script_folder.join("race1.lab");
    let search = race
        .exists()
        .then(|| format!(" `enqlab explore {}` shows the first goal's orderings.", quoted(&race.to_string_lossy())));
    let files: Vec<String> = files.iter().map(|file| format!("`{file}`")).collect();
    format!("Edit {}. Your changes go when the drill ends.{}", files.join(" and "), search.unwrap_or_default())
}

/// Returns when the set-up has run.
fn start_keeper(lab: &Lab, lesson: &Lesson) -> Result<()> {
    let mut command = std::process::Command::new("/proc/self/exe");
    command.arg0("enqlab").arg("--lab").arg(lab.path()).args(["lesson", "keep", "--", &lesson.label]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let _ctrl_c = Interruptible::new();
    let mut keeper = command.spawn().context("cannot start the drill's front end")?;
    let pipe = keeper.stdout.take().context("no pipe")?;
    while !process::wait_readable(&pipe, Some(POLL_INTERVAL)) {
        // Left to itself, it would go on breaking whatever the user starts here next.
        if Interruptible::check().is_err() {
            process::interrupt_child(keeper.id());
            keeper.wait()?;
            bail!("interrupted; `enqlab down` ends what has started");
        }
    }
    let mut line = String::new();
    BufReader::new(pipe).read_line(&mut line)?;
    let begun: Result<(), String> = serde_json::from_str(&line).context("the drill's front end has ended")?;
    begun.map_err(anyhow::Error::msg)
}

/// Tells its starter how the set-up went, and ends with the drill's system.
pub fn keep(options: &Options, name: &str) -> Result<u8> {
    process::detach();
    let mut runner = Runner::new(options.commands(false)?);
    let begun = Lesson::load(name).and_then(|lesson| {
        lesson.prepare(&mut runner)?;
        Attempt::begin(&lesson, &runner.commands)
    });
    if begun.is_err() && runner.commands.lab.is_lent() {
        let _ = runner.commands.lab.down();
    }
    let told = begun.as_ref().map(drop).map_err(|error| format!("{error:#}"));
    print(&(serde_json::to_string(&told)? + "\n"));
    let Ok(attempt) = begun else { return Ok(1) };
    let _ = std::env::set_current_dir("/");
    while attempt.is_under_way(&runner.commands.lab) {
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(0)
}

pub fn check(options: &Options) -> Result<u8> {
    let current = Current::open(options)?;
    current.require_under_way()?;
    let (_ctrl_c, goals) = (Interruptible::new(), current.drill.check(&current.runner));
    Interruptible::check()?;
    let is_solved = goals.iter().all(|goal| goal.met);
    let harmed = goals.iter().filter(|goal| goal.is_kept && !goal.met).count();
    let command = match harmed {
        _ if is_solved => "`enqlab down` ends the drill",
        0 => "`enqlab lesson hint` helps",
        _ => AGAIN,
    };
    let verdict = format!("{} {command}.", current.drill.verdict(&goals));
    if is_solved {
        let Attempt { hints_given: hints, has_seen_solution: with_solution, .. } = current.attempt;
        course::record(&current.lesson, Mark::Drill { hints, with_solution });
    }
    if options.output.json {
        const COLUMNS: &[Column] = &[Column("met", "Met", YesNo), Column("text", "Goal", Text)];
        let report = if is_solved { Report::done(verdict) } else { Report::failed(verdict) };
        let fields = json!({ "name": current.lesson.name, "solved": is_solved, "harmed": harmed });
        options.output.report(&report.with_fields(fields).with_rows(goals, COLUMNS, ""));
        return Ok(u8::from(!is_solved));
    }
    print(&format!("{}\n\n", style::bold(format!("Drill: {}", printable(&current.lesson.title)))));
    for Goal { text, met, .. } in &goals {
        let (mark, paint): (_, fn(String) -> String) = if *met { ("yes", style::good) } else { ("NO ", style::bad) };
        print(&wrap(&format!("  {mark}  "), text).replacen(mark, &paint(mark.into()), 1));
    }
    if let Some(ordering) = goals.iter().find_map(|goal| goal.ordering.as_ref()) {
        say(&format!("This ordering fails:\n\n{FENCE}\n{}\n{FENCE}", ordering.trim_end().replace('\t', " ")));
    }
    say(&verdict);
    if is_solved {
        say(&current.drill.explanation);
        course::say_what_follows(&current.lesson);
    }
    Ok(u8::from(!is_solved))
}

pub fn hint(options: &Options) -> Result<u8> {
    let Current { runner, mut attempt, drill, .. } = Current::open(options)?;
    attempt.hints_given = attempt.hints_given.saturating_add(1).min(drill.hints.len());
    attempt.store(&runner.commands.lab)?;
    let (given, left) = drill.hints.split_at(attempt.hints_given);
    if options.output.json {
        options.output.report(&Report::default().with_fields(json!({ "hints": given, "left": left.len() })));
        return Ok(0);
    }
    for (number, hint) in (1..).zip(given) {
        print(&format!(
            "{}{}\n",
            if number > 1 { "\n" } else { "" },
            style::bold(format!("Hint {number} of {}", drill.hints.len()))
        ));
        say(hint);
    }
    if left.is_empty() {
        say("No hint is left; `enqlab lesson solution` shows the way.");
    }
    Ok(0)
}

pub fn solution(options: &Options, run: bool) -> Result<u8> {
    let (mut current, output) = (Current::open(options)?, options.output);
    let mut held = true;
    if run {
        current.require_under_way()?;
        current.drill.mend(&current.runner)?;
        let holds = |line| perform(output, &mut current.runner, line).is_none_or(|answered| !answered.failed());
        held = current.drill.solution.iter().all(holds);
    }
    current.attempt.has_seen_solution = true;
    current.attempt.store(&current.runner.commands.lab)?;
    let Drill { solution, explanation, .. } = &current.drill;
    if !held {
        bail!("the solution does not fit the lab as it is now; {AGAIN}");
    } else if output.json {
        let lines: Vec<&str> = solution.iter().map(Line::shown).collect();
        output.report(&Report::default().with_fields(json!({ "solution": lines, "explanation": explanation })));
    } else {
        print(&solution.iter().filter(|_| !run).map(echo).collect::<String>());
        say(explanation);
    }
    Ok(0)
}
