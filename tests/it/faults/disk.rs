//! A disk that fills up, and one that is read-only.

use std::process::{Child, Command, Stdio};

use super::{World, hear, spawn};
use crate::support::Ran;

/// A file system in memory under a world's store, in namespaces that a waiting process keeps.
struct Disk<'a> {
    world: &'a World,
    keeper: Child,
}

impl<'a> Disk<'a> {
    fn under(world: &'a World) -> Self {
        let script =
            "mkdir disk; mount -t tmpfs -o size=99m,nr_inodes=9999 none disk; echo ready >&2; cat";
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-ec", script]);
        let mut keeper = spawn(
            unshare
                .current_dir(world.project.dir())
                .stdin(Stdio::piped()),
        );
        hear(&mut keeper, "ready");
        Self { world, keeper }
    }

    fn enter(&self) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.args([
            "--user",
            "--mount",
            "--wd",
            "--preserve-credentials",
            "--target",
        ]);
        nsenter.arg(self.keeper.id().to_string());
        nsenter
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.world.project.through(&mut self.enter(), arguments))
    }

    #[track_caller]
    fn shell(&self, script: &str) {
        Ran::of(self.enter().args(["sh", "-ec", script])).succeeded();
    }

    fn remount(&self, options: &str) {
        self.shell(&format!(
            "mount --options-mode ignore -o remount,{options} disk"
        ));
    }
}

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}

#[test]
fn wherever_the_disk_fills_up_that_is_named_and_nothing_is_damaged() {
    let world = World::new();
    let disk = Disk::under(&world);
    let build = || disk.run(&["build", "it", "-j2", "--json"]);
    let reference = build().json()["targets"].take();
    let mut random = fastrand::Rng::with_seed(1);
    // Each limit grows by random steps, so the build gets a little further each time.
    for (option, mut limit, step) in [("size", 4096, 2 << 20), ("nr_inodes", 12, 25)] {
        disk.shell("rm -rf result disk/*");
        let mut failures = 0;
        let report = loop {
            disk.remount(&format!("size=99m,nr_inodes=9999,{option}={limit}"));
            let ran = build();
            if ran.code == Some(0) {
                break ran.json();
            }
            ran.failed_with(&["specnix store gc"]);
            disk.run(&["store", "verify"]).succeeded();
            failures += 1;
            limit += random.u64(1..step);
        };
        assert!(failures >= 5, "{option}: {failures}");
        assert_eq!(report["targets"], reference);
    }
}

#[test]
fn gc_makes_room_on_a_disk_that_has_none() {
    assert_makes_room(&["store", "gc"]);
    assert_makes_room(&["store", "gc", "--caches", "--older-than", "30d"]);
}

fn assert_makes_room(gc: &[&str]) {
    let world = World::new();
    let disk = Disk::under(&world);
    disk.run(&["build", "it", "-j2"]).succeeded();
    disk.remount("size=30m,nr_inodes=500");
    disk.shell("head -c 2M /dev/zero >\"$(echo disk/*/cache)/large\"");
    disk.shell(
        "cat /dev/zero >disk/bytes || true; for n in $(seq 500); do mkdir disk/$n || break; done
         ! mkdir disk/more",
    );
    disk.run(gc).succeeded();
    disk.shell("head -c 1M /dev/zero >disk/more; test -s result/share/it/file");
}

#[test]
fn gc_removes_a_tree_deeper_than_the_descriptors_that_it_may_hold() {
    let world = World::new();
    world.project.run(&["store", "info"]).succeeded();
    fs_err::create_dir_all(world.project.store.join("tmp").join("a/".repeat(300))).unwrap();
    let mut limited = Command::new("prlimit");
    Ran::of(
        world
            .project
            .through(limited.arg("--nofile=100"), &["store", "gc"]),
    )
    .succeeded();
    assert!(world.project.stored("tmp").is_empty());
}

#[test]
fn a_read_only_store_can_be_read_and_a_write_to_it_names_the_fix() {
    let world = World::new();
    let disk = Disk::under(&world);
    disk.run(&["build", "it", "-j2"]).succeeded();
    disk.remount("ro");
    let reading: [&[&str]; 5] = [
        &["store", "info"],
        &["store", "verify"],
        &["store", "gc", "--dry-run"],
        &["build", "it", "--dry-run"],
        &["export", "tar", "it"],
    ];
    for arguments in reading {
        disk.run(arguments).succeeded();
    }
    world.project.edit("it.spec", ">>file", ">>other");
    let writing: [&[&str]; 3] = [&["build", "it"], &["lock"], &["store", "gc"]];
    for arguments in writing {
        disk.run(arguments)
            .failed_with(&["Read-only file system", "--store DIR"]);
    }
}
