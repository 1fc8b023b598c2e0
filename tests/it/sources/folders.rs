//! What a folder gives as a source.

use super::building::{project, seen};
use super::shell;
use crate::support::Project;
use crate::support::nix::Nix;

const FILES: &str = r"
    git init -q .
    mkdir -p src/{cache,build/kept,sub/deep,logs,empty}
    printf '.env\n*.py[co]\n/src/build/\nresult\n' >.gitignore
    printf '# a note\n*.log\n!wanted.log\n/top\nsub/**/x?\n' >src/.gitignore
    cd src
    touch a.c .env cache/a.pyc build/{a.o,kept/forced} logs/{a,wanted}.log top sub/{top,deep/x1}
    git add --force build/kept/forced
    git init -q nested && touch nested/{b.c,out} && echo out >nested/.gitignore";

fn with_ignored_files() -> Project {
    let settings = "sources.Source0 = 's'\n[sources.s]\npath = 'src'";
    let prep = "%setup -q\nfind . -mindepth 1 -printf '%%P\\n' | LC_ALL=C sort";
    let project = project("Source0: t.tar", prep, settings);
    shell(&project, FILES);
    project
}

#[test]
fn what_git_ignores_stays_out_and_what_it_tracks_stays_in() {
    let project = with_ignored_files();
    project.run(&["lock"]).succeeded();
    project.build(&["t"]);
    assert_eq!(
        seen(&project).replace('\n', " "),
        ".gitignore a.c build build/kept build/kept/forced empty logs logs/wanted.log \
         nested nested/.gitignore nested/b.c sub sub/top "
    );
    project.write("src/.env", "an edit that changes no plan");
    project.write("src/more.log", "");
    project.run(&["lock", "--check"]).succeeded();

    project.build(&["t"]);
    project.write(".git/info/exclude", "a.c\n");
    project.build(&["t"]);
    assert!(!seen(&project).contains("a.c"));
}

#[test]
fn a_working_copy_leaves_out_what_git_ignores() {
    let project = with_ignored_files();
    project.edit("t.spec", "%install\n", "%install\nls -A >/tmp/seen\n");
    project.build(&["t", "--source", "src"]);
    assert!(seen(&project).contains("a.c") && !seen(&project).contains(".env"));
}

#[test]
fn nix_takes_the_same_files_and_needs_no_password() {
    let project = with_ignored_files();
    let secret = "define.index = 'https://me:hunter2@a.test/1'\nsources.";
    project.edit("specnix.toml", "sources.", secret);
    project.run(&["init"]).succeeded();
    project.run(&["lock", "--results"]).succeeded();
    assert!(!project.read("derivations/plan.json").contains("hunter2"));
    let report = project.build(&["t"]);
    fs_err::remove_file(project.path("result")).unwrap();
    let nix = Nix::new();
    nix.fetch(&project, "t");
    nix.assert_same_payloads(&project, &report["targets"][0]);

    project.write("src/new.c", "");
    project.edit("specnix.toml", "a.test/1", "a.test/2");
    nix.build(&project, &["t"])
        .failed_with(&["stale", "written: specnix.toml."]);
}
