//! The shell: the script language with history, completion and help.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::Options;
use super::output::{Output, print, print_aside};
use super::render::style;
use crate::lock::RequestMode;
use crate::script::{KEYWORDS, Line, Runner, Statement, VERBS, command_tree, parse_line};

pub fn open(options: &Options) -> Result<u8> {
    let mut runner = Runner::new(options.desk(false)?);
    runner.desk.script_folder = Some(PathBuf::new());
    Prompt::new(options.output)?.converse(&mut runner);
    Ok(0)
}

/// What the user chose when `run --step` paused.
pub enum Choice {
    Step,
    Continue,
    Quit,
}

pub struct Prompt {
    editor: Editor<Words, FileHistory>,
    output: Output,
    /// Only what is typed on a terminal is remembered.
    history_file: Option<PathBuf>,
    lines: usize,
}

impl Prompt {
    pub fn new(output: Output) -> Result<Self> {
        let config =
            Config::builder().completion_type(CompletionType::List).max_history_size(1000)?.auto_add_history(true);
        let mut editor = Editor::with_config(config.build())?;
        let history_file =
            crate::lab::state_folder().filter(|_| std::io::stdin().is_terminal()).map(|folder| folder.join("history"));
        if let Some(file) = &history_file {
            let _ = file.parent().map(crate::os::stored::create_private_folder);
            let _ = editor.load_history(file);
        }
        Ok(Self { editor, output, history_file, lines: 0 })
    }

    /// `None` at the end of the input.
    fn read(&mut self, prompt: &str, runner: &Runner) -> Option<String> {
        let instances = runner.desk.lab.running().map(|running| running.system.landscape.instances).unwrap_or_default();
        let instances = instances.into_iter().flat_map(|instance| [instance.host.name, instance.name]).collect();
        self.editor.set_helper(Some(Words { sessions: runner.desk.session_names(), instances }));
        let line = match self.editor.readline(if std::io::stdin().is_terminal() { prompt } else { "" }) {
            Err(ReadlineError::Interrupted) => return self.read(prompt, runner),
            line => line.ok()?,
        };
        let _ = self.history_file.as_ref().map(|file| self.editor.append_history(file));
        self.lines += 1;
        Some(line)
    }

    pub fn converse(&mut self, runner: &mut Runner) {
        if std::io::stdin().is_terminal() {
            let state = if runner.desk.lab.running().is_ok() { "is up" } else { "is not up; `up` starts it" };
            print_aside(&format!(
                "The lab in {} {state}.\n`help` lists what you can say, Tab completes, Ctrl-D leaves.\n",
                runner.desk.lab.path().display()
            ));
        }
        while let Some(text) = self.read("enqlab> ", runner).filter(|text| !matches!(text.trim(), "exit" | "quit")) {
            self.answer(&text, runner);
        }
    }

    /// Other lines may be typed meanwhile, to look around.
    pub fn pause_before(&mut self, line: &Line, runner: &mut Runner) -> Choice {
        let prompt = format!("[Enter runs line {}, c the rest, q quits] ", line.number);
        loop {
            match self.read(&prompt, runner).as_deref().map(str::trim) {
                Some("") => return Choice::Step,
                Some("c") | None => return Choice::Continue,
                Some("q" | "quit" | "exit") => return Choice::Quit,
                Some(text) => {
                    // A slip here is not the script's failure.
                    let before = (runner.failures.len(), runner.expectations_held);
                    self.answer(text, runner);
                    runner.failures.truncate(before.0);
                    runner.expectations_held = before.1;
                }
            }
        }
    }

    fn answer(&self, text: &str, runner: &mut Runner) {
        let mut words = text.split_whitespace();
        if matches!(words.next(), Some("help" | "?")) {
            return print(&help(words.next()));
        }
        let answered = match parse_line("shell", self.lines, text) {
            Ok(Line { statement: Some(Statement::Help(text)), .. }) if !self.output.json => return print(&text),
            Ok(line) => runner.step(&line),
            Err(fault) => Some(runner.reject(self.lines, fault)),
        };
        answered.iter().for_each(|answered| self.output.answer(answered, 0));
    }
}

fn help(topic: Option<&str>) -> String {
    let mut tree = command_tree();
    if let Some(command) = topic.and_then(|topic| tree.find_subcommand_mut(topic)) {
        return command.render_long_help().to_string();
    }
    let about = |command: &clap::Command| command.get_about().map(ToString::to_string).unwrap_or_default();
    let keywords = KEYWORDS.map(|(synopsis, meaning)| (synopsis.to_string(), meaning.to_string()));
    let verbs = VERBS.iter().map(|usage| (format!("SESSION: {}", usage.synopsis()), usage.meaning.to_string()));
    let entry = |(synopsis, meaning): &(String, String)| match synopsis.chars().count() {
        length @ ..26 => format!("  {}{}{meaning}\n", style::bold(synopsis), " ".repeat(27 - length)),
        _ => format!("  {}\n{:29}{meaning}\n", style::bold(synopsis), ""),
    };
    let statements: Vec<_> = keywords.into_iter().chain(verbs).collect();
    let named = |(synopsis, _): &&(String, String)| synopsis.trim_start_matches("SESSION: ").split(' ').next() == topic;
    if let Some(statement) = statements.iter().find(named) {
        return entry(statement);
    }
    let commands: Vec<_> =
        tree.get_subcommands().map(|command| (command.get_name().to_string(), about(command))).collect();
    format!(
        "Sessions:\n{}\nThe lab (`help COMMAND` tells more):\n{}\n\
         Modes: S shared, E exclusive, X exclusive and not cumulative, O optimistic, R promotes O to E;\n\
         U, V, W and C only check X, E, S and R. `@` in an argument matches any character.\n\
         A session's line may end in `&`, and any line in `=> RESULT [FIELD=VALUE]…`. `exit` leaves.\n\n\
         Try:  logon alice on ci\n      logon bob on app1\n      alice: enqueue E ORDERS 4711\n      bob: enqueue E ORDERS 47@@ trace\n",
        statements.iter().map(entry).collect::<String>(),
        commands.iter().map(entry).collect::<String>(),
    )
}

/// Completes the word at the cursor.
#[derive(Default)]
struct Words {
    sessions: Vec<String>,
    instances: Vec<String>,
}

impl Words {
    /// What may follow these words.
    fn after(&self, before: &[&str]) -> Vec<String> {
        let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        let tree = command_tree();
        let names = |command: &clap::Command| {
            command.get_subcommands().map(|inner| inner.get_name().to_string()).collect::<Vec<_>>()
        };
        match before {
            [.., "=>"] => crate::command::ResultCode::ALL.map(|result| result.name().into()).into(),
            ["eventually", rest @ ..] => self.after(rest),
            [] | ["help"] => {
                let keywords =
                    KEYWORDS.iter().filter_map(|(synopsis, _)| synopsis.split(' ').next()).chain(["help", "exit"]);
                let sessions = self.sessions.iter().map(|session| format!("{session}:"));
                names(&tree).into_iter().chain(keywords.map(String::from)).chain(sessions).collect()
            }
            [.., "on" | "--on"] | ["start" | "stop"] => self.instances.clone(),
            ["join"] => self.sessions.clone(),
            ["logon", _, ..] => owned(&["as", "on", "client=", "tcode="]),
            ["up" | "init"] => crate::landscape::BUNDLED.iter().map(|bundled| bundled.name.into()).collect(),
            [session] if session.ends_with(':') => VERBS.iter().map(|usage| usage.name.into()).collect(),
            [_, "enqueue" | "dequeue"] => RequestMode::all().map(|mode| mode.to_string()).collect(),
            [_, "enqueue" | "dequeue", _] | [_, "enqueue" | "dequeue", _, _] => Vec::new(),
            [session, verb, ..] if session.ends_with(':') => {
                VERBS.iter().find(|usage| usage.name == *verb).map(|usage| owned(usage.options)).unwrap_or_default()
            }
            words => {
                let command =
                    words.iter().fold(&tree, |command, word| command.find_subcommand(word).unwrap_or(command));
                let flags = command.get_arguments().filter_map(|argument| Some(format!("--{}", argument.get_long()?)));
                if std::ptr::eq(command, &tree) {
                    Vec::new()
                } else {
                    names(command).into_iter().chain(flags).collect()
                }
            }
        }
    }

    /// Where the unfinished word starts, and its completions.
    fn candidates(&self, typed: &str) -> (usize, Vec<String>) {
        let unfinished = typed.rsplit(char::is_whitespace).next().unwrap_or_default();
        let start = typed.len() - unfinished.len();
        let fitting = self
            .after(&typed[..start].split_whitespace().collect::<Vec<_>>())
            .into_iter()
            .filter(|word| word.starts_with(unfinished));
        (start, fitting.map(|word| if word.ends_with('=') { word } else { word + " " }).collect())
    }
}

impl Completer for Words {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        position: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.candidates(&line[..position]))
    }
}

impl rustyline::hint::Hinter for Words {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Words {}
impl rustyline::validate::Validator for Words {}
impl rustyline::Helper for Words {}

#[test]
fn completion_follows_the_grammar() {
    let words = Words { sessions: vec!["alice".into()], instances: vec!["app1".into(), "ci".into()] };
    for (typed, start, expected) in [
        ("al", 0, "alice: "),
        ("alice: roll", 7, "rollback "),
        ("alice: enqueue E T 1 sc", 21, "scope="),
        ("logon bob on a", 13, "app1 "),
        ("eventually locks w", 17, "waits "),
        ("bench --cl", 6, "--clients "),
        ("locks => f", 9, "foreign_lock "),
    ] {
        assert_eq!(words.candidates(typed), (start, vec![expected.to_string()]), "{typed}");
    }
}
