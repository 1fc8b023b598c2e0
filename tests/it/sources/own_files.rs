//! `init` and `lock` replace only what they wrote.

use std::os::unix::fs::PermissionsExt;

use super::shell;
use crate::support::{Project, small_spec};

fn with_a_new_spec(setup: &str) -> Project {
    let project = Project::new("version = 1\n");
    project.write("t.spec", small_spec("t", "", ""));
    project.write("flake.nix", "import ./derivations/nix");
    shell(&project, setup);
    project
}

#[test]
fn a_users_file_in_a_generated_ones_place_is_kept() {
    for path in [
        "derivations/nix/default.nix",
        "derivations/nix/use.nix",
        "derivations/plan.json",
    ] {
        let project = with_a_new_spec("");
        project.write(path, "mine");
        for command in ["init", "lock"] {
            let refused = project.run(&[command]);
            refused.failed_with(&[path, "not written by specnix"]);
            assert_eq!(project.read(path), "mine");
            assert_eq!(project.read("specnix.toml"), "version = 1\n");
        }
    }
}

#[test]
fn no_link_is_replaced_or_written_through() {
    for (link, setup) in [
        ("derivations", "ln -s real derivations"),
        (
            "derivations/nix",
            "mkdir derivations; ln -s ../real derivations/nix",
        ),
        (
            "specnix.toml",
            "mv specnix.toml kept; ln -s kept specnix.toml",
        ),
        (
            "specnix.lock",
            "mv specnix.lock kept; ln -s kept specnix.lock",
        ),
    ] {
        let project = with_a_new_spec(&format!("mkdir real; {setup}"));
        project.run(&["init"]).failed_with(&[link, "is a link"]);
        project.run(&["lock"]);
        assert!(project.path(link).is_symlink());
        assert_eq!(fs_err::read_dir(project.path("real")).unwrap().count(), 0);
    }
}

#[test]
fn init_keeps_the_manifests_mode_and_a_linked_flake() {
    let project = with_a_new_spec("chmod 600 specnix.toml; ln -sf absent flake.nix");
    project.run(&["init"]).succeeded();
    let manifest = fs_err::metadata(project.path("specnix.toml")).unwrap();
    assert_eq!(manifest.permissions().mode() & 0o777, 0o600);
    assert!(project.path("flake.nix").is_symlink());
}
