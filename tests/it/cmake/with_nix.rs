//! A project's flake, which has specnix as its input.

use super::{example, folder, shell};
use crate::support::nix::Nix;
use crate::support::{Project, nonce};

#[test]
fn nix_builds_the_example_to_the_same_paths() {
    let (project, nix) = (example(), Nix::new());
    project.run(&["init", "--arch", "90"]).succeeded();
    assert!(!project.path("derivations/nix").exists());
    project.run(&["lock", "--results"]).succeeded();
    let report = project.build(&["."]);
    shell(&project, "mkdir out; touch out/CMakeCache.txt a.secret");
    nix.fetch(&project, ".");
    nix.assert_same_payloads(&project, &report["targets"][0]);
}

#[test]
fn an_edit_needs_no_new_lock_and_gets_no_old_result() {
    let (project, nix) = (
        folder("project(notes NONE)\ninstall(FILES note DESTINATION share)"),
        Nix::new(),
    );
    project.write("note", "first");
    // This repository's own flake is the input, and the manifest has what only TOML 1.1 allows.
    let input = Project::plain();
    for path in ["flake.nix", "derivations/nix"] {
        input.copy(path, path);
    }
    project.run(&["init"]).succeeded();
    let url = format!("path:{}", input.dir().display());
    project.run(&["init", "--flake-input", &url]).succeeded();
    assert!(project.read("flake.nix").contains(&url));
    let newer =
        "description = \"\\x41 #,{\\\\x\"\nsources = {\n  Source0 = 'notes', # it's \"one\"\n}";
    project.edit("specnix.toml", "sources = { Source0 = \"notes\" }", newer);
    project.write(
        "specnix.toml",
        format!("\u{feff}{}", project.read("specnix.toml")),
    );
    project.run(&["lock", "--results"]).succeeded();
    nix.fetch(&project, ".");

    let text = nonce();
    project.write("note", &text);
    project.run(&["lock", "--check"]).succeeded();
    let view = nix.real(&nix.path_of(&project, "default"));
    assert_eq!(
        fs_err::read_to_string(view.join("share/note")).unwrap(),
        text
    );
}
