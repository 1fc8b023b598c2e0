//! Rich dependencies and bounds, as the root of a plan meets them.

use std::collections::BTreeSet;

use super::archive::Archive;
use crate::support::{Project, small_spec};

fn archive() -> Archive {
    let archive = Archive::with(&[
        "ed 1",
        "vim 9",
        "nano 7",
        "zile 2.6",
        "zile 2.4",
        "zile 2.2",
        "zile-mode 1; Depends: zile",
        "tls-one 1; Provides: tls (= 1)",
        "tls-two 2; Provides: tls (= 2)",
    ]);
    archive.publish_conda(&[
        "cuda-nvtx 12.6.77 h0_0",
        "python 3.12.1 h0_0",
        "python 3.11.9 h0_0",
    ]);
    archive
}

fn asking(requirements: &str) -> String {
    small_spec("a", &format!("BuildRequires: {requirements}"), "touch file")
}

/// The packages that the plan of `a` takes, less those of every root.
fn packages(project: &Project, options: &[&str]) -> String {
    let graph = project
        .run(&[&["graph", "--json", "a"], options].concat())
        .json();
    let nodes = graph["nodes"].as_object().unwrap().values();
    let names = nodes.filter(|it| it["kind"] == "unpack" || it["name"] == "own-1");
    let mut names: BTreeSet<_> = names.map(|it| it["name"].as_str().unwrap()).collect();
    names.retain(|it| !["shell-1", "busybox-static"].contains(it));
    Vec::from_iter(names).join(" ")
}

#[test]
fn a_rich_dependency_is_decided_by_what_the_root_holds() {
    let archive = archive();
    for (requirements, expected) in [
        ("(unknown if zile)", ""),
        ("(ed if zile)", ""),
        ("(ed if unknown else vim)", "vim-9"),
        ("(ed if zile) zile-mode", "ed-1 zile-2.6 zile-mode-1"),
        ("(ed if zile < 2.5) zile", "zile-2.6"),
        ("(ed if zile < 2.5) zile < 2.6", "ed-1 zile-2.4"),
        ("(ed if tls >= 2) tls-two", "ed-1 tls-two-2"),
        ("(ed if vim else nano) (vim if shell)", "ed-1 vim-9"),
        ("(ed if (vim and nano)) vim", "vim-9"),
        (
            "((ed if vim) if (nano or unknown)) vim nano",
            "ed-1 nano-7 vim-9",
        ),
        ("(ed or zile) zile-mode", "zile-2.6 zile-mode-1"),
        ("(unknown or ed > 1 or (vim and nano))", "nano-7 vim-9"),
        ("((ed unless vim) or nano)", "ed-1"),
        ("((ed unless vim) or nano) vim", "nano-7 vim-9"),
        ("((ed unless vim else zile) or nano) vim", "vim-9 zile-2.6"),
        ("(tls without tls-one)", "tls-two-2"),
        ("(tls with tls-two)", "tls-two-2"),
        ("(zile without zile = 2.6)", "zile-2.4"),
        ("(zile < 2.4 or zile > 2.4)", "zile-2.6"),
        ("((zile < 2.4 or zile > 2.4) with zile < 2.6)", "zile-2.2"),
    ] {
        let project = archive.project(&[("a", &asking(requirements))]);
        assert_eq!(packages(&project, &[]), expected, "{requirements}");
    }
}

#[test]
fn what_cannot_be_met_is_named_with_its_reason() {
    let archive = archive();
    for (requirements, expected) in [
        ("(unknown if vim) vim", "for `(unknown if vim)`"),
        ("(ed with vim)", "no one package"),
        ("((ed unless vim) or (nano unless vim)) vim", "cannot hold"),
    ] {
        let project = archive.project(&[("a", &asking(requirements))]);
        project
            .run(&["graph", "a"])
            .failed_with(&["a.spec:6", expected]);
    }
}

#[test]
fn each_root_has_its_own_answer_and_the_lock_alone_gives_it() {
    let archive = archive();
    let other = small_spec(
        "b",
        "BuildRequires: (ed if zile else vim) zile",
        "touch file",
    );
    let project = archive.project(&[
        ("a", &asking("(ed if zile else vim) (unknown or nano)")),
        ("b", &other),
    ]);
    project.run(&["lock"]).succeeded();
    fs_err::remove_dir_all(archive.path("debian")).unwrap();
    project.run(&["lock", "--check"]).succeeded();
    assert_eq!(packages(&project, &[]), "nano-7 vim-9");
}

#[test]
fn the_projects_own_packages_count_on_both_sides_of_a_condition() {
    let (archive, own) = (archive(), small_spec("own", "", "touch file"));
    for (requirements, expected) in [
        ("(ed if own)", ""),
        ("(ed if own) own", "ed-1 own-1"),
        ("(own if vim)", ""),
        ("(own if vim) vim", "own-1 vim-9"),
        ("(own and vim)", "own-1 vim-9"),
        ("(vim or own)", "own-1"),
        ("(own < 1 or own > 0.5)", "own-1"),
    ] {
        let project = archive.project(&[("a", &asking(requirements)), ("own", &own)]);
        assert_eq!(packages(&project, &[]), expected, "{requirements}");
    }
}

#[test]
fn a_tightened_bound_moves_the_pin_of_a_conda_package() {
    let mut archive = archive();
    archive.names = "snake = ['cuda/python']".to_owned();
    let project = archive.project(&[("a", &asking("cuda-nvtx-12-6 snake < 3.13"))]);
    project.run(&["lock"]).succeeded();
    assert_eq!(packages(&project, &[]), "cuda-nvtx-12.6.77 python-3.12.1");
    project.edit("a.spec", "3.13", "3.12");
    project.run(&["lock"]).succeeded();
    assert_eq!(packages(&project, &[]), "cuda-nvtx-12.6.77 python-3.11.9");
    project.edit("a.spec", "3.12", "3.11");
    project
        .run(&["lock"])
        .failed_with(&["cuda-12.6 has python 3.11.9"]);
}

#[test]
fn a_switch_that_the_spec_lacks_is_refused() {
    let preamble = "%bcond_with editor\n%if %{with editor}\n%bcond spelling 1\nBuildRequires: ed\n%endif\n\
                    %{?_with_old:BuildRequires: vim}\n# %%bcond gone 1";
    let archive = archive();
    let project = archive.project(&[("a", &small_spec("a", preamble, "touch file"))]);
    assert_eq!(packages(&project, &["--with", "editor"]), "ed-1");
    assert_eq!(
        packages(&project, &["--with", "old", "--without", "spelling"]),
        "vim-9"
    );
    for switch in ["--with", "--without"] {
        for [command, subject] in [["graph", "a"], ["eval", "a.spec"]] {
            let ran = project.run(&[command, subject, switch, "gone"]);
            ran.failed_with(&["a.spec", "`gone`", "editor"]);
        }
    }
    project.edit("specnix.toml", "spec = ", "without = ['Editor']\nspec = ");
    project.run(&["lock"]).failed_with(&["`Editor`", "editor"]);
}
