//! Stores that hold emptied files, as a power cut left them while nothing was synced.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use specnix_store::remove_tree;

use super::World;

const REFUSAL: [&str; 2] = ["is damaged", "specnix store verify --repair"];

fn empty(file: &Path) {
    let mode = fs_err::metadata(file).unwrap().permissions();
    fs_err::set_permissions(file, Permissions::from_mode(0o600)).unwrap();
    fs_err::write(file, "").unwrap();
    fs_err::set_permissions(file, mode).unwrap();
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).into_iter();
    let files = entries.flatten().filter(|it| it.file_type().is_file());
    files.map(walkdir::DirEntry::into_path).collect()
}

fn empty_stored(world: &World, ending: &str) {
    let mut files = files_in(&world.project.store.join("paths"));
    files.retain(|it| it.to_string_lossy().ends_with(ending));
    assert!(!files.is_empty(), "{ending}");
    for file in files {
        empty(&file);
    }
}

fn repair(world: &World) {
    let repair = ["store", "verify", "--repair"];
    world.project.run(&repair).succeeded();
}

#[test]
fn an_emptied_source_package_or_result_stops_the_build_until_it_is_repaired() {
    let world = World::new();
    world.build();
    for (ending, reruns) in [("data.txt", true), ("/sleep", true), ("/it/file", false)] {
        empty_stored(&world, ending);
        // Paths that were stored without a sync have no marks.
        remove_tree(world.project.store.join("checked-1")).unwrap();
        remove_tree(world.project.store.join("cache/no-ops-1")).unwrap();
        if reruns {
            world.project.edit("it.spec", ">>file", ">>file; true");
        }
        world
            .project
            .run(&["build", "it", "-j2"])
            .failed_with(&REFUSAL);
        repair(&world);
        world.build();
    }
}

#[test]
fn repair_drops_all_that_was_made_from_damaged_input() {
    let world = World::new();
    world.build();
    empty_stored(&world, "/sleep");
    let counting = ">>file; grep -c ELF $(type -P sleep) >count || true";
    world.project.edit("it.spec", ">>file", counting);
    let counted = || {
        world.build();
        world.project.read("result/share/it/count")
    };
    assert_eq!(counted(), "0\n");
    repair(&world);
    assert_ne!(counted(), "0\n");
}

#[test]
fn no_emptied_lock_record_or_cache_file_blocks_a_target() {
    let world = World::new();
    world.build();
    let store = &world.project.store;
    for file in files_in(store) {
        // The key has always been synced.
        if !file.starts_with(store.join("paths")) && !file.ends_with("local-store.secret") {
            empty(&file);
        }
    }
    world.build();
    world.project.run(&["store", "gc"]).succeeded();
    world.assert_result();
}

#[test]
fn no_export_ships_a_damaged_file() {
    let world = World::new();
    world.build();
    for (ending, formats) in [
        ("/sleep", &["oci"][..]),
        ("data.txt", &["srpm"]),
        ("/it/file", &["rpm", "tar", "oci"]),
    ] {
        empty_stored(&world, ending);
        for format in formats {
            let export = ["export", format, "it", "-j2", "-o", "out"];
            world.project.run(&export).failed_with(&REFUSAL);
            assert_eq!(
                files_in(&world.project.path("out")),
                [""; 0].map(PathBuf::from)
            );
        }
        repair(&world);
        world.build();
    }
}
