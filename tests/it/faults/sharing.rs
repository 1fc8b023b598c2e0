//! Collections and builds at once in one store.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use super::{World, hear, release, spawn};
use crate::support::Ran;

#[test]
fn gc_during_two_builds_takes_only_garbage_and_nothing_is_made_twice() {
    let world = World::new();
    let project = &world.project;
    project.run(&["lock"]).succeeded();
    let alone = project.build(&["it", "-j2", "--store", "other"]);
    project.run(&["store", "gc", "--max-size", "0"]).succeeded();
    let garbage = project.store.join(format!("paths/{:032}-garbage", 0));
    fs_err::write(&garbage, "").unwrap();
    world.server.take_requests();

    let reports = std::thread::scope(|scope| {
        let builds = scope.spawn(|| {
            let (first, go) = world.hold(&mut project.command(&["build", "it", "--json"]));
            let mut second = spawn(&mut project.command(&["build", "it", "--json", "-o", "two"]));
            hear(&mut second, "waiting");
            let gc = project.run(&["store", "gc", "--max-size", "0"]).succeeded();
            gc.said(&["running commands", "still need"]);
            assert!(!garbage.exists());
            let first = release(first, &go);
            [first, Ran::from(second.wait_with_output().unwrap()).json()]
        });
        while !builds.is_finished() {
            project.run(&["store", "gc"]).succeeded();
        }
        builds.join().unwrap()
    });

    let built = reports
        .iter()
        .map(|it| it["steps"]["built"].as_u64().unwrap());
    assert_eq!(built.sum::<u64>(), alone["steps"]["built"]);
    let requests = world.server.take_requests();
    assert_eq!(requests.len(), 3);
    assert_eq!(BTreeSet::from_iter(&requests).len(), 3);
    project.run(&["store", "gc"]).succeeded();
    world.assert_result();
    world.assert_sound();
    assert_eq!(world.build()["steps"]["built"], 0);
}

#[test]
fn gc_waits_for_an_earlier_version_which_cannot_say_what_it_needs() {
    let world = World::new();
    world.project.run(&["lock"]).succeeded();
    // This is all that the first release does to keep collections away.
    let mut earlier = Command::new("flock");
    earlier
        .arg("--shared")
        .arg(world.project.store.join("format"));
    let mut earlier = spawn(
        earlier
            .args(["-c", "echo open >&2; cat"])
            .stdin(Stdio::piped()),
    );
    hear(&mut earlier, "open");
    let mut gc = spawn(&mut world.project.command(&["store", "gc", "--max-size", "0"]));
    hear(&mut gc, "waiting for another specnix");
    assert_eq!(world.project.stored("paths").len(), 1);
    earlier.wait().unwrap();
    assert!(gc.wait().unwrap().success());
    assert!(world.project.stored("paths").is_empty());
}

#[test]
fn gc_leaves_a_running_program_its_root_until_it_ends() {
    let world = World::new();
    let script = "echo inside >&2; read -r; grep -c letters /usr/share/it/file";
    let mut run = world
        .project
        .command(&["run", "it", "-j2", "--", "bash", "-c", script]);
    let mut run = spawn(run.stdin(Stdio::piped()));
    hear(&mut run, "inside");
    let gc = || {
        world
            .project
            .run(&["store", "gc", "--max-size", "0"])
            .succeeded()
    };
    gc().said(&["1 running command"]);
    let ran = Ran::from(run.wait_with_output().unwrap()).succeeded();
    assert_eq!(ran.stdout, "32768\n");
    gc();
    assert!(world.project.stored("paths").is_empty());
}
