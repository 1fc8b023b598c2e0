//! A clock that jumps. libfaketime moves the engine's, while the disk keeps the true time.

use std::process::Command;

use super::{World, release};
use crate::support::Ran;

/// A command whose clock is off by what the project's file `offset` says at each moment.
fn skewed(world: &World, offset: &str, arguments: &[&str]) -> Command {
    set_clock(world, offset);
    let mut faketime = Command::new("faketime");
    faketime.args([
        "--exclude-monotonic",
        "-m",
        "-f",
        "+0",
        "env",
        "-u",
        "FAKETIME",
    ]);
    faketime.env("FAKETIME_TIMESTAMP_FILE", world.project.path("offset"));
    faketime
        .env("FAKETIME_NO_CACHE", "1")
        .env("NO_FAKE_STAT", "1");
    world.project.through(&mut faketime, arguments);
    faketime
}

fn set_clock(world: &World, offset: &str) {
    specnix_base::draft::write(&world.project.path("offset"), offset).unwrap();
}

#[test]
fn a_jump_during_a_build_changes_nothing_and_ages_only_garbage() {
    let world = World::new();
    let run = |offset, arguments: &[&str]| Ran::of(&mut skewed(&world, offset, arguments));
    let collected = |offset| {
        let report = run(offset, &["store", "gc", "--older-than", "30d", "--json"]).json();
        report["paths"].as_array().unwrap().len()
    };
    let (build, go) = world.hold(&mut skewed(&world, "-20y", &["build", "it", "--json"]));
    assert_eq!(collected("+20y"), 0);
    let report = release(build, &go);
    let reference = world
        .project
        .build(&["it", "-j2", "--store", "other", "-o", "two"]);
    assert_eq!(
        report["targets"][0]["payloads"],
        reference["targets"][0]["payloads"]
    );

    assert_eq!(collected("-20y"), 0);
    assert_eq!(collected("+29d"), 0);
    assert!(collected("+31d") > 0);
    for offset in ["-20y", "+20y"] {
        let report = run(offset, &["build", "it", "--json"]).json();
        assert_eq!(report["steps"]["built"], 0);
    }
    world.assert_result();
}
