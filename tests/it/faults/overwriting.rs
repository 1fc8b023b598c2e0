//! specnix replaces only what it wrote itself.

use std::os::unix::fs::symlink;
use std::path::Path;

use super::World;
use crate::support::{Project, small_spec};

#[test]
fn build_replaces_its_own_links_and_no_others() {
    let world = World::new();
    let project = &world.project;
    for (link, target) in [("mine", "it.spec"), ("dangling", "/no/such/disk")] {
        symlink(target, project.path(link)).unwrap();
        let ran = project.run(&["build", "it", "-j2", "-o", link]);
        ran.failed_with(&[link, "-o LINK"]);
        let found = fs_err::read_link(project.path(link)).unwrap();
        assert_eq!(found, Path::new(target));
    }
    project.build(&["it", "-j2", "--store", "other"]);
    world.build();
    let found = fs_err::read_link(project.path("result")).unwrap();
    assert!(found.starts_with(&project.store));
}

#[test]
fn kept_folders_outlast_the_next_failure_and_gc_once_they_are_edited() {
    let world = World::new();
    let project = &world.project;
    project.edit("it.spec", ">>file", ">/build/note; false");
    let fail = || project.run(&["build", "it", "-j2", "--keep-failed"]);
    fail().failed_with(&["are kept in"]);
    fail().failed_with(&["are kept in"]);
    let [kept] = &project.stored("cache/kept")[..] else {
        panic!("an untouched folder is replaced");
    };
    fs_err::write(kept.join("build/note"), "my fix").unwrap();
    fail().failed_with(&[".edited-1"]);
    let gc = project.run(&["store", "gc", "--caches"]);
    gc.succeeded().said(&[".edited-1"]);
    let [edited] = &project.stored("cache/kept")[..] else {
        panic!("only the edited folder stays");
    };
    let note = fs_err::read_to_string(edited.join("build/note"));
    assert_eq!(note.unwrap(), "my fix");
}

#[test]
fn exports_for_different_gpus_do_not_replace_each_other() {
    let spec = small_spec("it", "", "echo '%{gpu_target_arch}' >file");
    let project = Project::of_specs(&[("it", &spec)]);
    for format in ["rpm", "srpm", "tar"] {
        let export = |arch| project.run(&["export", format, "it", "--arch", arch, "-o", format]);
        let file = export("80").succeeded().stdout;
        let read = || fs_err::read(project.path(file.trim())).unwrap();
        let first = read();
        export("90").failed_with(&["other GPUs", "-o DIR"]);
        assert!(read() == first);
    }
}

#[test]
fn a_command_replaces_its_earlier_output_and_no_file_or_link_of_the_users() {
    let world = World::new();
    let project = &world.project;
    project.run(&["lock"]).succeeded();
    world.build();
    let commands = [
        ("it-1-1~specnix.x86_64.rpm", "export rpm it"),
        ("it-1-1~specnix.src.rpm", "export srpm it"),
        ("it.tar.gz", "export tar it"),
        ("it.oci.tar", "export oci it"),
        ("a.json", "sbom it -o a.json"),
        ("b.json", "sbom it --format spdx -o b.json"),
        ("c.jsonl", "build it --provenance c.jsonl"),
        ("d.html", "diff result result --html d.html"),
        ("e.tar", "bundle it -o e.tar"),
    ];
    let run = |command: &str| project.run(&command.split(' ').collect::<Vec<_>>());
    project.write("notes", "mine");
    for (file, command) in commands {
        project.write(file, "mine");
        run(command).failed_with(&[file, "move it away"]);
        assert_eq!(project.read(file), "mine");
        fs_err::remove_file(project.path(file)).unwrap();
        symlink("notes", project.path(file)).unwrap();
        run(command).failed_with(&[file, "move it away"]);
        assert_eq!(project.read(file), "mine");
        fs_err::remove_file(project.path(file)).unwrap();
        run(command).succeeded();
    }
    project.edit("it.spec", ">>file", ">>file; touch more");
    world.build();
    for (_, command) in commands {
        run(command).succeeded();
    }
}
