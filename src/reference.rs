//! Generates the manual's page of commands from the parser, and tests that the page is current.

use clap::builder::PossibleValue;
use clap::{Arg, Command, CommandFactory};

use super::Cli;
use super::request::TARGET_HELP;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");

/// An option or an argument: how it is spelt, and what it means.
type Row = (String, String);

/// The options under one help heading, which several commands share.
struct Group {
    heading: String,
    rows: Vec<Row>,
}

fn page() -> String {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let commands = runnable(&root);
    let groups = groups(&commands);
    let global = root.get_arguments().filter(|it| it.get_id() != "help");
    let mut blocks = vec![
        "Generated from the parser in `src/` by `UPDATE_EXPECT=1 cargo test --bins reference`."
            .to_owned(),
        "# Commands".to_owned(),
        description(&root),
        "Each command's `--help` adds examples.".to_owned(),
        "## Global options".to_owned(),
        "These go before or after the command.".to_owned(),
        table(&global.map(row).collect::<Vec<_>>()),
    ];
    for command in &commands {
        blocks.extend(section(command, &groups));
    }
    for group in &groups {
        blocks.extend([format!("## {}", group.heading), table(&group.rows)]);
    }
    let topics = root.get_after_long_help().unwrap().to_string();
    blocks.push(
        topics
            .lines()
            .map(topic_line)
            .collect::<Vec<_>>()
            .join("\n"),
    );
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

/// The visible commands that have no subcommands.
fn runnable(command: &Command) -> Vec<&Command> {
    if !command.has_subcommands() {
        return vec![command];
    }
    let visible = command.get_subcommands().filter(|it| !it.is_hide_set());
    visible.flat_map(runnable).collect()
}

/// The first command that uses a heading decides what the group holds.
fn groups(commands: &[&Command]) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for command in commands {
        for heading in own_arguments(command).filter_map(Arg::get_help_heading) {
            if groups.iter().all(|group| group.heading != heading) {
                let under =
                    own_arguments(command).filter(|it| it.get_help_heading() == Some(heading));
                groups.push(Group {
                    heading: heading.to_owned(),
                    rows: under.map(row).collect(),
                });
            }
        }
    }
    groups
}

/// A command names each group that it has whole, and lists its other options.
fn section(command: &Command, groups: &[Group]) -> Vec<String> {
    let mut rows: Vec<_> = own_arguments(command).map(row).collect();
    // The page's opening says what a target is.
    rows.retain(|(_, meaning)| meaning != TARGET_HELP);
    let mut shared = Vec::new();
    for group in groups {
        if group.rows.iter().all(|it| rows.contains(it)) {
            rows.retain(|it| !group.rows.contains(it));
            let name = group.heading.trim_end_matches(" options").to_lowercase();
            shared.push(format!("[{name}](#{name}-options)"));
        }
    }
    let name = command.get_bin_name().unwrap();
    let usage = command.clone().render_usage().to_string();
    let mut blocks = vec![
        format!("## {}", name.trim_start_matches("specnix ")),
        usage.replace("Usage: ", "    ").replace(" [OPTIONS]", ""),
        description(command),
        table(&rows),
    ];
    if !shared.is_empty() {
        blocks.push(format!("Shared options: {}.", shared.join(", ")));
    }
    blocks
}

fn own_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    let is_own = |it: &&Arg| !it.is_global_set() && !it.is_hide_set() && it.get_id() != "help";
    command.get_arguments().filter(is_own)
}

fn description(command: &Command) -> String {
    let text = command.get_long_about().or(command.get_about());
    let text = text.expect("every command has help").to_string();
    // clap drops the full stop of a description of one paragraph.
    let paragraphs = text
        .split("\n\n")
        .map(|it| format!("{}.", it.trim_end_matches('.')));
    paragraphs.collect::<Vec<_>>().join("\n\n")
}

fn row(arg: &Arg) -> Row {
    let spelling = match arg.get_short().filter(|_| arg.get_long().is_some()) {
        Some(short) => format!("-{short}, {arg}"),
        None => arg.to_string(),
    };
    let mut meaning = vec![arg.get_help().expect("every option has help").to_string()];
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let values: Vec<_> = values.iter().map(PossibleValue::get_name).collect();
        meaning.extend((!values.is_empty()).then(|| format!("[{}]", values.join("|"))));
        let defaults = arg.get_default_values().iter();
        meaning.extend(defaults.map(|it| format!("[default: {}]", it.display())));
    }
    meaning.extend(arg.get_env().map(|it| format!("[env: {}]", it.display())));
    (spelling, meaning.join(" "))
}

/// Two aligned columns, as in `--help`.
fn table(rows: &[Row]) -> String {
    let Some(width) = rows.iter().map(|(spelling, _)| spelling.len()).max() else {
        return String::new();
    };
    let line = |(spelling, meaning): &Row| format!("{spelling:width$}  {meaning}");
    let lines: Vec<_> = rows.iter().map(line).collect();
    format!("```text\n{}\n```", lines.join("\n"))
}

/// In help, a topic has a title that ends in a colon, and tables and commands are indented.
fn topic_line(line: &str) -> String {
    match line.strip_suffix(':') {
        _ if line.starts_with(' ') => format!("  {line}"),
        Some(title) => format!("## {title}"),
        None => line.to_owned(),
    }
}

#[test]
fn the_page_is_what_the_parser_gives() {
    expect_test::expect_file![PAGE].assert_eq(&page());
}
