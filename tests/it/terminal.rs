//! Help, completions and colours, as a user at a terminal meets them.

use std::process::Command;

use crate::support::{Project, Ran};

#[test]
fn the_help_of_every_command_has_an_example_of_it() {
    let project = Project::empty();
    let mut commands = vec![Vec::<String>::new()];
    let mut checked = 0;
    while let Some(words) = commands.pop() {
        let arguments: Vec<_> = words.iter().map(String::as_str).chain(["--help"]).collect();
        let help = project.run(&arguments).succeeded().stdout;
        if let Some((_, list)) = help.split_once("\nCommands:\n") {
            let names = list.lines().map_while(|it| it.split_whitespace().next());
            let names = names.filter(|name| *name != "help");
            commands.extend(names.map(|name| [&words[..], &[name.to_owned()]].concat()));
        } else {
            let examples = help.split_once("\nExample").unwrap_or_default().1;
            assert!(
                examples.contains(&format!("specnix {}", words.join(" "))),
                "{help}"
            );
            checked += 1;
        }
    }
    assert!(checked > 20);
}

#[test]
fn bash_completes_commands_options_and_values() {
    let script = r#"source <("$0" "$@")
        for line in 'specnix exp' 'specnix store gc --older' 'specnix export sr'; do
            read -ra COMP_WORDS <<<"$line"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _specnix specnix "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"
        done"#;
    let (project, mut bash) = (Project::empty(), Command::new("bash"));
    let ran = Ran::of(project.through(bash.args(["-c", script]), &["completions", "bash"]));
    assert_eq!(ran.succeeded().stdout, "export\n--older-than\nsrpm\n");
}

#[test]
fn a_terminal_gets_colours_unless_no_color_is_set() {
    for arguments in ["--help", "build --no-such-option", "eval no-such.spec"] {
        let is_coloured = |no_color: Option<&str>| {
            let mut terminal = Command::new("script");
            terminal.args(["-qc", &format!("\"$SPECNIX\" {arguments}"), "/dev/null"]);
            terminal.env_clear().env("TERM", "xterm");
            terminal.env("SPECNIX", env!("CARGO_BIN_EXE_specnix"));
            terminal.envs(no_color.map(|value| ("NO_COLOR", value)));
            Ran::of(&mut terminal).stdout.contains('\x1b')
        };
        assert!(is_coloured(None), "{arguments}");
        assert!(!is_coloured(Some("1")), "{arguments}");
    }
}

#[test]
fn a_build_that_hangs_says_what_it_runs_and_stops_at_its_time_limit() {
    let spec = crate::support::small_spec("hung", "", "echo before; (sleep 4321; true)");
    let project = Project::of_specs(&[("hung", &spec)]);
    let ran = project.run(&["build", "hung", "--time-limit", "6s"]);
    ran.failed_with(&[
        "is running `sleep 4321`",
        "its time limit",
        "raise `--time-limit`",
    ]);
}
