//! Stored formats and their versions.
//!
//! Each `builtins-N-…` in tests/data/formats holds a `project` as a release locked it. N is that
//! release's `builtins`. The first CUDA one was also built: it has results, and parts of its `store`.

use std::path::Path;

use specnix_resolve::BUILTINS_VERSION;
use specnix_store::{Store, remove_tree};

use crate::support::nix::Nix;
use crate::support::{Project, copy, nonce, repository, shared_store};

const FIRST_RELEASE: &str = "builtins-1-cuda.tar.zst";

/// A sample's project, with its store in the folder `stored`.
fn sample(name: &str) -> Project {
    let project = Project::of_sample(name);
    copy(&project.path("project"), project.dir());
    remove_tree(project.path("project")).unwrap();
    project
}

/// The first release's project, in the store that came with it.
fn sample_in_its_store() -> Project {
    let mut project = sample(FIRST_RELEASE);
    project.store = project.path("store");
    project
}

#[test]
fn step_keys_change_only_with_the_version_of_the_builtins() {
    let files = fs_err::read_dir(repository("tests/data/formats")).unwrap();
    let names = files.map(|it| it.unwrap().file_name().into_string().unwrap());
    let start = format!("builtins-{BUILTINS_VERSION}-");
    let current: Vec<_> = names.filter(|it| it.starts_with(&start)).collect();
    assert!(!current.is_empty(), "add a sample named {start}….tar.zst");
    for name in current {
        let checked = sample(&name).run(&["lock", "--check"]);
        assert_eq!(
            checked.code,
            Some(0),
            "{name} now plans differently: undo that, or raise BUILTINS_VERSION\n{}{}",
            checked.stdout,
            checked.stderr
        );
    }
}

#[test]
fn a_released_project_is_locked_again_over_its_own_plan_and_loader() {
    let project = sample(FIRST_RELEASE);
    project
        .run(&["lock", "--check"])
        .failed_with(&["out of date"]);
    project.run(&["lock"]).succeeded();
    project.run(&["lock", "--check"]).succeeded();
}

#[test]
fn locking_a_released_project_keeps_its_pins_and_results() {
    let project = sample(FIRST_RELEASE);
    let stored = || ["specnix.lock", "specnix.results"].map(|it| project.read(it));
    let before = stored();
    project.run(&["lock"]).succeeded();
    let stated = format!(
        "builtins = {BUILTINS_VERSION}
"
    );
    assert_eq!(stored().map(|it| it.replacen(&stated, "", 1)), before);
}

#[test]
fn a_released_store_verifies_and_cleans_up_whole() {
    let project = sample_in_its_store();
    let paths = || Store::open(&project.store).unwrap().paths().unwrap();
    let stored = paths();
    assert!(stored.iter().any(|it| it.name() == "sample-1"));
    project.run(&["store", "verify", "--repair"]).succeeded();
    assert_eq!(paths(), stored);

    let compiles = || {
        let entries = walkdir::WalkDir::new(project.path("store/cache/compile-1")).into_iter();
        entries.flatten().filter(|it| it.path().is_file()).count()
    };
    assert!(compiles() > 0);
    project.run(&["store", "gc", "--max-size", "0"]).succeeded();
    assert_eq!((paths(), compiles()), (Vec::new(), 0));
}

#[test]
fn a_released_compile_cache_gives_no_hit() {
    let mut project = sample(FIRST_RELEASE);
    project.build(&["sample"]);
    // The shared store's packages, without its compile cache.
    let store = tempfile::tempdir_in(shared_store().parent().unwrap()).unwrap();
    project.store = store.path().to_owned();
    for part in ["format", "cache"] {
        copy(&project.path("store").join(part), &store.path().join(part));
    }
    for part in ["paths", "records"] {
        let link = store.path().join(part);
        fs_err::os::unix::fs::symlink(shared_store().join(part), link).unwrap();
    }
    project.edit(
        "sample.spec",
        "%build
",
        &format!(
            "%build
# {}
",
            nonce()
        ),
    );
    let built = project.run(&["build", "sample"]).succeeded();
    built.said(&["2 units done, 0 reused", "sm_80 1 compiled, 0 reused"]);
}

#[test]
fn each_format_of_a_later_release_is_refused_by_its_number() {
    for (path, old, new) in [
        ("specnix.toml", "version = 1", "version = 77\nnovelty = 1"),
        ("specnix.lock", "version = 1", "version = 77\nnovelty = 1"),
        (
            "specnix.results",
            "version = 1",
            "version = 77\nnovelty = 1",
        ),
        ("store/format", "1", "77"),
    ] {
        let project = sample_in_its_store();
        project.edit(path, old, new);
        let name = Path::new(path).iter().next().unwrap().to_str().unwrap();
        let refused = project.run(&["build", "--dry-run", "sample"]);
        refused.failed_with(&[name, " 77"]);
    }
}

#[test]
fn nix_reads_a_released_plan_with_todays_loader_and_refuses_a_later_one() {
    let project = sample(FIRST_RELEASE);
    project.copy("derivations/templates/flake.nix", "flake.nix");
    project.copy("derivations/nix", "derivations/nix");
    let nix = Nix::new();
    let unfetched = nix.build(&project, &["sample"]);
    unfetched.failed_with(&["specnix fetch --nix"]);

    project.edit(
        "derivations/plan.json",
        "\n  \"version\": 1",
        "\n  \"version\": 77",
    );
    nix.build(&project, &["sample"]).failed_with(&["format 77"]);
}

#[test]
fn a_lock_made_with_other_builtins_warns_until_it_is_locked_again() {
    let project = sample(FIRST_RELEASE);
    project.edit("specnix.lock", "\n\n", "\nbuiltins = 77\n\n");
    let plan = || project.run(&["build", "--dry-run", "sample"]).succeeded();
    plan().said(&["version 77", "`specnix lock`"]);
    project
        .run(&["lock", "--check"])
        .failed_with(&["specnix.lock"]);
    project.run(&["lock"]).succeeded();
    assert!(!plan().stderr.contains("version 77"));
}
