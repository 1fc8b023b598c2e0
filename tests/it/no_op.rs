//! A `build` that repeats one with nothing to do, and each change that makes it plan again.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;
use specnix_store::remove_tree;

use crate::support::{Project, Ran, nonce, small_spec};

const MANIFEST: &str = "\
[targets.it]
spec = 'specs/it.spec'
sources = { Source1 = 'tree' }

[sources.tree]
path = 'tree/file'
replaces = 'bound'
why = 'a test'
";

fn project() -> Project {
    let preamble = "Source0: beside\nSource1: bound\n%{warn:take care}";
    let install = format!(
        "echo spec1 %{{?word}} $(cat %{{SOURCE0}} %{{SOURCE1}}) >file; echo {} >other",
        nonce()
    );
    let project = Project::new(MANIFEST);
    project.write("specs/it.spec", small_spec("it", preamble, &install));
    project.write("SOURCES/beside", "beside1\n");
    project.write("tree/file", "tree1\n");
    project
}

/// Builds until the store remembers that there is nothing to do.
fn settle(project: &Project) -> Value {
    project.build(&["it"]);
    let report = project.build(&["it"]);
    let view = report["targets"][0]["path"].as_str().unwrap();
    let mut memories = project.stored("cache/no-ops-1").into_iter();
    assert!(memories.any(|file| fs_err::read_to_string(file).is_ok_and(|it| it.contains(view))));
    report
}

#[test]
fn a_change_of_the_same_size_to_any_input_is_built() {
    let project = project();
    let changes: [(&dyn Fn(), &str); 5] = [
        (
            &|| project.edit("specs/it.spec", "spec1", "spec2"),
            "spec2 beside1 tree1",
        ),
        (
            &|| project.write("SOURCES/beside", "beside2\n"),
            "spec2 beside2 tree1",
        ),
        (
            &|| project.write("specs/beside", "beside3\n"),
            "spec2 beside3 tree1",
        ),
        (
            &|| project.write("tree/file", "tree2\n"),
            "spec2 beside3 tree2",
        ),
        (
            &|| project.edit("specnix.toml", "\nspec", "\ndefine.word = 'new'\nspec"),
            "spec2 new beside3 tree2",
        ),
    ];
    for (change, expected) in changes {
        settle(&project);
        change();
        project.build(&["it"]);
        assert_eq!(project.read("result/share/it/file").trim(), expected);
    }
}

#[test]
fn a_mistake_in_the_lock_or_the_configuration_is_not_passed_over() {
    let project = project();
    let build = || {
        let mut command = project.command(&["build", "it"]);
        Ran::of(command.env("XDG_CONFIG_HOME", project.path("config")))
    };
    for file in ["config/specnix/config.toml", "specnix.lock"] {
        project.write("config/specnix/config.toml", "");
        build().succeeded();
        build().succeeded();
        project.write(file, "not TOML");
        build().failed_with(&[file.rsplit('/').next().unwrap()]);
    }
}

#[test]
fn it_warns_and_links_again_and_makes_what_is_gone() {
    let project = project();
    let report = settle(&project);
    fs_err::remove_file(project.path("result")).unwrap();
    let again = project.run(&["build", "--json", "it"]).said(&["take care"]);
    assert_eq!(again.json(), report);

    let statement = report["targets"][0]["provenance"].as_str().unwrap();
    fs_err::remove_file(statement).unwrap();
    project.build(&["it"]);
    assert!(std::path::Path::new(statement).exists());

    let file = fs_err::canonicalize(project.path("result/share/it/file")).unwrap();
    let paths = fs_err::canonicalize(project.store.join("paths")).unwrap();
    let payload = file.ancestors().find(|it| it.parent() == Some(&paths));
    remove_tree(payload.unwrap()).unwrap();
    assert_eq!(project.build(&["it"])["steps"]["built"], 1);
    assert_eq!(
        project.read("result/share/it/file"),
        "spec1 beside1 tree1\n"
    );
}

#[test]
fn a_project_may_lie_in_a_folder_whose_name_is_not_utf8() {
    let (project, outer) = (project(), Project::empty());
    let folder = outer.dir().join(OsStr::from_bytes(b"caf\xe9"));
    crate::support::copy(project.dir(), &folder);
    for _ in 0..3 {
        Ran::of(project.command(&["build", "it"]).current_dir(&folder)).succeeded();
    }
    assert!(folder.join("result/share/it/file").exists());
}
