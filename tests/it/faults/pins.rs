//! `store gc` and the downloads that a mirror may have dropped.

use specnix_store::remove_tree;

use super::World;
use crate::support::Ran;

/// Collects with no result link, and returns how many paths are left.
fn collect(world: &World, limits: &[&str]) -> usize {
    remove_tree(world.project.path("result")).unwrap();
    let mut gc = world.project.command(&[&["store", "gc"], limits].concat());
    Ran::of(gc.current_dir("/")).succeeded();
    world.project.stored("paths").len()
}

#[test]
fn gc_keeps_what_a_lock_pins_for_as_long_as_the_lock_exists() {
    let world = World::new();
    let project = &world.project;
    project.run(&["lock"]).succeeded();
    world.build();
    assert_eq!(collect(&world, &[]), 3);
    assert_eq!(collect(&world, &["--older-than", "0s", "--caches"]), 3);
    world.server.take_requests();
    project.build(&["it", "-j2", "--offline"]);
    world.assert_result();
    assert!(world.server.take_requests().is_empty());

    project.write(
        "specnix.lock",
        format!("<<<<<<< ours\n{}", project.read("specnix.lock")),
    );
    assert_eq!(collect(&world, &[]), 3);
    project.write("moved/specnix.lock", project.read("specnix.lock"));
    remove_tree(project.path("specnix.lock")).unwrap();
    let mut gc = project.command(&["store", "gc"]);
    Ran::of(gc.current_dir(project.path("moved"))).succeeded();
    assert_eq!(collect(&world, &[]), 3);
    remove_tree(project.path("moved")).unwrap();
    assert_eq!(collect(&world, &[]), 0);
}

#[test]
fn gc_keeps_the_pins_of_a_project_that_was_never_locked_until_room_is_asked_for() {
    let world = World::new();
    world.build();
    assert_eq!(collect(&world, &[]), 3);
    // So it is in a store that has not noted its locks yet.
    remove_tree(world.project.store.join("known-locks-1")).unwrap();
    assert_eq!(collect(&world, &[]), 3);
    assert_eq!(collect(&world, &["--max-size", "0"]), 0);
}
