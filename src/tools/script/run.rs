//! `run` and `demo`: a script from a file, from the standard input, or built in.

use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::Value;

use super::{MAX_LINE_BYTES, Runner, Script, parse_line, shell};
use crate::report::output::{self, Output, print, print_aside};
use crate::report::{Report, style};
use crate::system::source::{BadInput, decode_line};
use crate::tools::options::Options;

const DEMO: &str = include_str!("../../../scripts/demo.lab");
const INDENT: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// The script, or - for the standard input
    #[arg(value_name = "FILE|-")]
    file: PathBuf,
    /// After the script, open a shell on its lab, with its sessions still logged on
    #[arg(long)]
    keep: bool,
    /// Stop before each line
    #[arg(long)]
    step: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<u8> {
    if arguments.file == Path::new("-") {
        if arguments.keep || arguments.step {
            bail!(BadInput("--keep and --step read the keyboard, so the script must come from a file".into()));
        }
        return run_input(options);
    }
    let script = Script::read(&arguments.file)?;
    let mut runner = Runner::new(options.commands(script.begins_with_up())?);
    runner.commands.script_folder = arguments.file.parent().map(PathBuf::from);
    let mut stepping = arguments.step.then(|| shell::Prompt::new(options.output)).transpose()?;
    for line in &script.lines {
        options.output.line(line);
        if let (Some(prompt), Some(_)) = (&mut stepping, &line.statement) {
            match prompt.pause_before(line, &mut runner) {
                shell::Choice::Step => {}
                shell::Choice::Continue => stepping = None,
                shell::Choice::Quit => break,
            }
        }
        let Some(answered) = runner.step(line) else { continue };
        options.output.answer(&answered, INDENT);
        // The rest would run against no lab, or against somebody's other one.
        if line.is_up() && answered.failed() {
            break;
        }
    }
    let status = conclude(options.output, &runner, &script.label);
    if arguments.keep {
        shell::Prompt::new(options.output)?.converse(&mut runner);
    }
    Ok(status)
}

fn conclude(output: Output, runner: &Runner, label: &str) -> u8 {
    const LISTED: usize = 20;
    let (held, label) = (runner.expectations_held, crate::system::source::printable(label));
    if !runner.failures.is_empty() {
        let mut lines: Vec<String> = runner.failures.iter().take(LISTED).map(usize::to_string).collect();
        lines.extend((runner.failures.len() > LISTED).then(|| "…".into()));
        let noun = if lines.len() == 1 { "line" } else { "lines" };
        print_aside(&format!("{} {label}: {noun} {}\n", style::bad("FAILED"), lines.join(", ")));
    } else if !output.json && held > 0 {
        print(&format!("{} {label}: {held} of {held} expectations held\n", style::good("PASSED")));
    }
    u8::from(!runner.failures.is_empty())
}

/// The next line of the standard input. Of one that is too long, only enough is kept to refuse it.
fn read_line() -> Option<String> {
    let (mut input, mut bytes) = (std::io::stdin().lock(), Vec::new());
    input.by_ref().take(MAX_LINE_BYTES as u64 + 8).read_until(b'\n', &mut bytes).ok().filter(|&read| read > 0)?;
    if bytes.len() > MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
        input.skip_until(b'\n').ok()?;
    }
    Some(decode_line(&bytes).trim_end_matches(['\n', '\r']).into())
}

/// Answers each line as it comes, and goes on after a bad one.
fn run_input(options: &Options) -> Result<u8> {
    const LABEL: &str = "stdin";
    let mut runner = None;
    for (number, text) in (1..).zip(std::iter::from_fn(read_line)) {
        let line = parse_line(LABEL, number, &text);
        if line.as_ref().is_ok_and(|line| line.statement.is_none()) {
            continue;
        }
        let runner = match &mut runner {
            Some(runner) => runner,
            None => runner.insert(Runner::new(options.commands(line.as_ref().is_ok_and(|line| line.is_up()))?)),
        };
        runner.commands.script_folder = Some(PathBuf::new());
        let answered = match line {
            Ok(line) => {
                options.output.line(&line);
                runner.step(&line)
            }
            Err(fault) => Some(runner.reject(number, fault)),
        };
        answered.iter().for_each(|answered| options.output.answer(answered, INDENT));
        if output::has_failed() {
            break;
        }
    }
    Ok(runner.map_or(0, |runner| conclude(options.output, &runner, LABEL)))
}

/// The comments of the demo's script are its narration.
pub fn demo(output: Output) -> Result<u8> {
    let mut runner = Runner::new(Options { lab: None, output, may_ask: false }.commands(true)?);
    let mut steps = Vec::new();
    let mut narrating = false;
    for line in &Script::parse("demo", DEMO)?.lines {
        if !output.json {
            let text = match line.text.strip_prefix('#') {
                Some(prose) => format!("{}{}\n", if narrating { "" } else { "\n" }, prose.trim()),
                None => format!(
                    "{} {}\n",
                    style::dim("  >"),
                    style::bold(line.text.split("=>").next().unwrap_or_default().trim_end())
                ),
            };
            print(&text);
        }
        narrating = line.statement.is_none();
        let Some(answered) = runner.step(line) else { continue };
        let mut fields = super::echo::line_fields(&answered, answered.report.to_json());
        fields.extend(answered.report.rows.iter().map(|rows| ("rows".to_string(), rows.iter().collect())));
        steps.push(Value::Object(fields));
        if !output.json {
            output.answer(&answered, 4);
        }
        if answered.failed() {
            bail!("the demo stopped: {}", answered.report.message.or(answered.mismatch).unwrap_or_default());
        }
    }
    if output.json {
        output.report(&Report::default().with_rows(steps, &[], ""));
    }
    Ok(0)
}
