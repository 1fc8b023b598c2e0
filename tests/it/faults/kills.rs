//! `kill -9` at random moments, and Ctrl-C.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use specnix_store::remove_tree;

use super::{World, spawn};
use crate::support::{note, setting, wait_until};

/// One cycle: each command has all of its work to do if it follows the one before.
const COMMANDS: [&[&str]; 5] = [
    &["lock"],
    &["fetch", "it"],
    &["build", "it", "-j2"],
    &["cache", "push", "shared", "it", "--key", "team.secret"],
    &["store", "gc", "--max-size", "0"],
];

/// `SPECNIX_TEST_KILLS` sets the number of kills, and `SPECNIX_TEST_SEED` their moments.
#[test]
fn after_a_kill_at_any_moment_the_store_verifies_and_the_next_run_gives_the_same() {
    let (wanted, seed) = (
        setting("SPECNIX_TEST_KILLS", 20),
        setting("SPECNIX_TEST_SEED", 1),
    );
    let mut random = fastrand::Rng::with_seed(seed);
    let world = World::new();
    let project = &world.project;
    project.run(&["cache", "keygen", "team"]).succeeded();

    let mut durations = [None::<Duration>; COMMANDS.len()];
    let mut kills = [0; COMMANDS.len()];
    let mut reference = None;
    while kills.iter().sum::<u64>() < wanted || kills.contains(&0) {
        for made in ["specnix.lock", "derivations/plan.json", "shared"] {
            remove_tree(project.path(made)).unwrap();
        }
        remove_tree(project.store.join("cache")).unwrap();
        let mut outcome = Vec::new();
        for (index, arguments) in COMMANDS.into_iter().enumerate() {
            if arguments[0] == "store" {
                outcome.push(
                    fs_err::read_link(project.path("result"))
                        .unwrap()
                        .display()
                        .to_string(),
                );
                world.assert_result();
                assert_cache_serves(&world);
                remove_tree(project.path("result")).unwrap();
            }
            // The first cycle has no kill, and shows how long each command takes.
            if let Some(duration) = &mut durations[index] {
                let mut victim = spawn(&mut project.command(arguments));
                std::thread::sleep(duration.mul_f64(random.f64()));
                victim.kill().unwrap();
                let ended = victim.wait().unwrap();
                kills[index] += u64::from(ended.signal().is_some());
                // The machine's load changes, so the estimate follows the hits and misses.
                *duration = duration.mul_f64(if ended.success() { 0.6 } else { 1.05 });
                assert!(ended.success() || ended.signal().is_some(), "{arguments:?}");
                wait_until(|| !world.is_in_use());
                world.assert_sound();
            }
            let start = Instant::now();
            project.run(arguments).succeeded();
            durations[index].get_or_insert(start.elapsed());
        }
        outcome.extend(["specnix.lock", "derivations/plan.json"].map(|it| project.read(it)));
        assert_eq!(*reference.get_or_insert(outcome.clone()), outcome);
        for folder in ["paths", "tmp", "locks", "leases-1"] {
            assert_eq!(
                world.project.stored(folder),
                [""; 0].map(std::path::PathBuf::from)
            );
        }
    }
    note(&format!(
        "seed {seed}: kills in lock, fetch, build, push and gc: {kills:?}"
    ));
}

/// An empty store gets the result from the cache, and builds nothing of the spec.
fn assert_cache_serves(world: &World) {
    let from_cache = [
        "--cache",
        "shared",
        "--trust",
        "team.public",
        "--store",
        "second",
    ];
    let report = world
        .project
        .build(&[&["it", "-o", "other"], &from_cache[..]].concat());
    assert_eq!(report["steps"]["built"], 0);
    assert!(world.project.read("other/share/it/file") == World::data().repeat(2));
    remove_tree(world.project.path("second")).unwrap();
}

#[test]
fn ctrl_c_leaves_no_process_and_no_mount() {
    let world = World::new();
    // A shell that starts the tests in the background has them ignore the signal.
    let mut terminal = Command::new("env");
    terminal.arg("--default-signal=INT").process_group(0);
    let (mut build, _) = world.hold(world.project.through(&mut terminal, &["build", "it"]));
    assert!(world.is_in_use());
    kill_process_group(Pid::from_child(&build), Signal::INT).unwrap();
    assert_eq!(build.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    wait_until(|| !world.is_in_use());
    world.assert_sound();
    world.build();
    assert!(world.project.stored("tmp").is_empty());
}
