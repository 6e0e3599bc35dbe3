//! `--help`: the commands in groups, each with an example.

use clap::Command;

use crate::report::style;
use crate::tools::views::View;

/// An example begins with the name of its command.
const GROUPS: [(&str, &[&str]); 6] = [
    ("Start here", &["demo", "web --port 8080", "lesson next", "shell", "run my.lab"]),
    (
        "The lab",
        &[
            "up ensa2",
            "down",
            "start app1",
            "stop app1",
            "init classic mine",
            "profile check mine",
            "rz11 enque/delay_max=1",
            "programs book_flight",
            "abap setup",
        ],
    ),
    ("Look", View::EXAMPLES),
    ("Break and check", &["fault kill app1", "ha off", "diagnose", "explore my.lab", "verify --seconds 10"]),
    (
        "Measure",
        &["trace --on app1", "bench --on app1", "compare", "what-if mass_lock", "load sales", "sweep sales", "claim"],
    ),
    ("Integrate", &["sapcontrol -help", "credentials", "cluster secret mine", "completions bash", "man man1"]),
];

/// What `enqlab` alone says.
pub fn first_steps() -> String {
    format!(
        "enqlab is a lab for the locks, transactions and failover of a classic SAP-style application server.\n\n\
         New here? Run `enqlab demo`. It takes a few seconds, and leaves nothing behind.\n\n{}\
         `enqlab --help` lists all commands.\n",
        listing(&<super::Arguments as clap::CommandFactory>::command(), &GROUPS[..1])
    )
}

fn name_in(example: &str) -> &str {
    example.split(' ').next().unwrap_or_default()
}

/// clap has no groups of commands, so each group is listed as a program of its own.
fn listing(all: &Command, groups: &[(&str, &[&'static str])]) -> String {
    let width = GROUPS.iter().flat_map(|(_, examples)| *examples).map(|example| example.len()).max().unwrap_or(0);
    let entry = |(order, example): (usize, &&'static str)| {
        let command = all.find_subcommand(name_in(example))?;
        let aliases = command.get_visible_aliases().collect::<Vec<_>>().join(", ");
        let about = command.get_about()?;
        let about = if aliases.is_empty() { about.to_string() } else { format!("{about} ({aliases})") };
        Some(Command::new(&*format!("{example:width$}").leak()).about(about).display_order(order))
    };
    let group = |(title, examples): &(&str, &[&'static str])| {
        let entries = examples.iter().enumerate().filter_map(entry);
        let mut group = Command::new("").disable_help_subcommand(true).subcommands(entries);
        group = group.help_template("{subcommands}");
        format!("{}\n{}\n", style::bold(format!("{title}:")), group.render_help().ansi())
    };
    groups.iter().map(group).collect()
}

pub fn with_examples(all: Command) -> Command {
    let examples = GROUPS.iter().flat_map(|(_, examples)| *examples);
    examples.fold(all, |all, example| {
        all.mut_subcommand(name_in(example), |command| command.after_help(format!("Example: enqlab {example}")))
    })
}

pub fn in_groups(all: Command) -> Command {
    let (commands, options) = (listing(&all, &GROUPS), style::bold("Options:"));
    with_examples(all).help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\nEach command is shown by an example. `enqlab COMMAND --help` has its options.\n\n\
         {commands}{options}\n{{options}}{{after-help}}"
    ))
}

#[test]
fn each_command_has_one_example_that_can_be_parsed() {
    let all = <super::Arguments as clap::CommandFactory>::command();
    let examples = GROUPS.iter().flat_map(|(_, examples)| *examples);
    let mut listed: Vec<&str> = examples.clone().map(|example| name_in(example)).collect();
    let mut shown: Vec<&str> = all.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name).collect();
    listed.sort();
    shown.sort();
    assert_eq!(listed, shown);
    for example in examples {
        let parsed = all.clone().try_get_matches_from(["enqlab"].into_iter().chain(example.split(' ')));
        assert!(parsed.is_ok(), "{example}: {parsed:?}");
    }
}
