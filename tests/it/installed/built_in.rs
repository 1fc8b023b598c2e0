//! The targets that travel with the program.

use std::process::Command;

use serde_json::Value;

use crate::support::{Project, Ran, repository};

fn names(project: &Project) -> Vec<String> {
    let listed = project.run(&["list", "--json"]).json();
    let name = |target: &Value| target["name"].as_str().unwrap().to_owned();
    listed["targets"]
        .as_array()
        .unwrap()
        .iter()
        .map(name)
        .collect()
}

#[test]
fn an_empty_folder_has_the_checkouts_targets_with_the_same_steps() {
    let (empty, checkout) = (Project::empty(), Project::own());
    let mut expected = names(&checkout);
    expected.retain(|name| !name.starts_with("test-"));
    assert!(expected.iter().any(|name| name == "kineto-cu126"));
    assert_eq!(names(&empty), expected);

    // Planning reads every spec, patch and local source, and the steps' names hold their hashes.
    let mut arguments = vec!["build", "--dry-run", "--json", "--offline"];
    arguments.extend(
        expected
            .iter()
            .map(String::as_str)
            .filter(|it| *it != "example-pyproject"),
    );
    let forecast = empty.run(&arguments);
    assert!(
        !forecast.stderr.contains("are not in specnix.lock"),
        "{}",
        forecast.stderr
    );
    forecast.succeeded();
    let graph = |project: &Project| project.run(&["graph", "--json", "kineto-cu126"]).json();
    assert_eq!(graph(&empty)["nodes"], graph(&checkout)["nodes"]);

    empty.build(&["example-cmake"]);
    let entries = fs_err::read_dir(empty.dir()).unwrap();
    let left: Vec<_> = entries.map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, ["result"]);
    assert!(
        empty
            .path("result/bin")
            .read_dir()
            .unwrap()
            .next()
            .is_some()
    );
}

#[test]
fn only_names_outside_a_project_mean_built_in_targets() {
    let empty = Project::empty();
    let mistyped = empty.run(&["build", "kineto-cu162"]);
    mistyped.failed_with(&["no specnix.toml", "specnix init", "kineto-cu126"]);
    empty.run(&["lock"]).failed_with(&["no specnix.toml"]);
    let other = Project::new("").run(&["build", "kineto-cu126"]);
    other.failed_with(&["there is no target `kineto-cu126`"]);
}

#[test]
fn the_crate_holds_every_file_that_is_compiled_in() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["package", "--list", "--allow-dirty", "--offline"]);
    let listed = Ran::of(cargo.current_dir(repository("")))
        .succeeded()
        .stdout;
    for top in [
        "derivations",
        "examples",
        "specnix.toml",
        "specnix.lock",
        "specnix.results",
    ] {
        for entry in walkdir::WalkDir::new(repository(top)) {
            let path = entry.unwrap().into_path();
            let inside = path.strip_prefix(repository("")).unwrap().to_str().unwrap();
            assert!(
                path.is_dir() || listed.lines().any(|it| it == inside),
                "{inside}"
            );
        }
    }
}
