//! Sources that stand where the real ones should: empty patches, Git LFS pointers, old downloads.

use super::building::{project, seen};
use super::shell;
use crate::support::server::Server;
use crate::support::{Project, nonce, small_spec};

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\n\
    oid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393\nsize 12345\n";

#[test]
fn a_patch_that_changes_nothing_is_refused_however_it_is_applied() {
    for (make, apply) in [
        (": >fix.patch", "%patch -P0 -p1"),
        ("gzip </dev/null >fix.patch", "%autopatch -p1"),
        (": >fix.patch", "patch -p1 <%{PATCH0}"),
        (
            r"printf 'diff --git a/a b/a\nindex 1234567..89abcde 100644\n--- a/a\n+++ b/a\n' >fix.patch",
            "%patch -P0 -p1",
        ),
    ] {
        let project = project("Patch0: fix.patch", &format!("touch a\n{apply}"), "");
        shell(&project, make);
        let refused = project.run(&["build", "t"]);
        refused.failed_with(&["fix.patch is empty or holds no hunk", "t.spec:"]);
    }
}

#[test]
fn a_patch_with_no_unified_hunk_may_still_hold_a_change() {
    let tags = "Patch0: context.patch\nPatch1: rename.patch";
    let project = project(
        tags,
        "echo 1 >a\n%autopatch -p1\nexec >/tmp/seen\ncat b",
        "",
    );
    let context = "*** x/a\n--- y/a\n***************\n*** 1 ****\n! 1\n--- 1 ----\n! 2\n";
    project.write("context.patch", context);
    let rename = "diff --git a/a b/b\nsimilarity index 100%\nrename from a\nrename to b\n";
    project.write("rename.patch", rename);
    project.build(&["t"]);
    assert_eq!(seen(&project), "2\n");
}

#[test]
fn a_git_lfs_pointer_fails_only_a_build_that_uses_it() {
    let project = Project::new(
        "[targets.t]\nspec = 't.spec'\nsources.Source0 = 'tree'\n[sources.tree]\npath = 'tree'",
    );
    project.write("tree/weights.bin", POINTER);
    project.write("tree/code", "code");
    let build = |tag: &str, prep: &str, install: &str| {
        let spec = small_spec("t", &format!("Source0: t.tar\n{tag}"), install);
        project.write("t.spec", format!("{spec}%prep\n%setup -q\n{prep}\n"));
        project.run(&["build", "t"])
    };
    build("", "", "cp %{_builddir}/t-1/code .").succeeded();
    for (prep, install) in [
        ("", "gzip <%{_builddir}/t-1/weights.bin >embedded"),
        ("", "mv %{_builddir}/t-1/weights.bin ."),
        ("cp weights.bin /tmp", "cp /tmp/weights.bin ."),
    ] {
        build("", prep, install).failed_with(&["Git LFS pointer", "weights.bin"]);
    }
    project.write("alone.bin", POINTER);
    let alone = build("Source1: alone.bin", "", "gzip <%{SOURCE1} >embedded");
    alone.failed_with(&["alone.bin is a Git LFS pointer"]);
}

#[test]
fn a_loose_spec_follows_its_url_and_its_pins_can_be_updated() {
    let (server, project) = (Server::start(), Project::empty());
    let path = format!("/{}/data", nonce());
    let tag = format!("Source0: {}", server.url(&path));
    project.write("t.spec", small_spec("t", &tag, "cp %{SOURCE0} seen"));
    let build = |options: &[&str]| {
        project
            .run(&[&["build", "t.spec"], options].concat())
            .succeeded()
    };
    server.serve(&path, "first");
    build(&[]);
    server.serve(&path, "second");
    build(&[]).said(&["has changed"]);
    assert_eq!(seen(&project), "second");

    for (content, named) in [("third", &[][..]), ("fourth", &["t.spec", "data"])] {
        server.serve(&path, content);
        let moved = project.run(&[&["lock", "--update"], named].concat());
        assert!(moved.succeeded().stdout.contains('→'));
        build(&["--offline"]);
        assert_eq!(seen(&project), content);
    }
    server.reply(&path, &[crate::support::server::Reply::Status(404)]);
    build(&[]).said(&["using the last download"]);
    assert!(!project.path("specnix.lock").exists());
}
