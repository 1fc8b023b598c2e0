//! A failed build, its sandbox, and its source as a working copy.

use std::process::Command;

use crate::support::{Project, Ran, copy, nonce};

const SPEC: &str = "\
Name: @name@
Version: 1
Release: 1
Summary: A test
License: MIT
Source0: one.c
Source1: two.c
Patch0: first.patch
Patch1: second.patch
BuildRequires: gcc
%description
A test.

%prep
%setup -q -c -T
cp %{SOURCE0} %{SOURCE1} .
echo '*.c' >.gitignore
printf 'a\\r\\n' >'odd \"name'
%patch -P 0 -p1
ln -s one.c link
%patch -P 1 -p1
rm .gitignore

%build
gcc -c one.c
gcc -c two.c -DUNUSED=@name@
gcc one.o two.o -o program

%install
install -D program %{buildroot}/usr/bin/program

%files
/usr/bin/program
";

fn patch(old: u8, new: u8) -> String {
    format!(
        "--- a/two.c\n+++ b/two.c\n@@ -1 +1 @@\n\
         -int two(void) {{ return {old}; }}\n+int two(void) {{ return {new}; }}\n"
    )
}

/// Its spec has a new name each time, since kept folders and compiles go by name.
fn project() -> Project {
    let spec = SPEC.replace("@name@", &format!("demo{}", nonce()));
    let project = Project::of_specs(&[("demo", &spec)]);
    project.write(
        "one.c",
        "int two(void);\nint main(void) { return two(); }\n",
    );
    project.write("two.c", "int two(void) { return 1; }\n");
    project.write("first.patch", patch(1, 2));
    project.write("second.patch", patch(2, 3));
    project
}

fn git(project: &Project, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    let ran = Ran::of(git.args(arguments).current_dir(project.path("tree")));
    ran.succeeded().stdout
}

#[test]
fn a_failure_shows_its_first_error_and_its_sandbox_can_be_entered_and_mended() {
    let project = project();
    let noise = "gcc -c one.c -include zlib.h || { seq 5000; false; }";
    project.edit(
        "demo.spec",
        "gcc -c one.c",
        "echo left >mark; sh -c \"$(cat %{SOURCE2})\"",
    );
    project.edit("demo.spec", "Patch0", "Source2: compile\nPatch0");
    project.write("compile", noise);
    project.run(&["build", "demo"]).failed_with(&[
        "fatal error: zlib.h",
        "demo.spec:26",
        "add it to BuildRequires",
        "--keep-failed",
    ]);

    let inside = |options: &[&str], script: &str| {
        let command = ["demo", "sh", "-ec", script];
        project.run(&[&["shell", "--build"], options, &command].concat())
    };
    inside(&[], "grep -q 'return 3' two.c; test ! -e mark").succeeded();
    let kept = project.run(&["build", "demo", "--keep-failed"]);
    kept.failed_with(&["are kept in"]);
    let look = "echo $(cat mark) $(id -u) $(uname -n) $(grep -c : /proc/net/dev) ${CFLAGS:+flags} \
                ${SPECNIX_STORE-unset}";
    let seen = inside(&[], look).succeeded().stdout;
    assert_eq!(seen, "left 1000 localhost 1 flags unset\n");

    inside(&[], "specnix-section build").failed_with(&["%build failed at line 26"]);
    project.edit("demo.spec", "sh -c \"$(cat %{SOURCE2})\"", "gcc -c one.c");
    let mended = inside(&[], "test -e mark; specnix-section build; ./program");
    assert_eq!(mended.code, Some(3), "{}", mended.stderr);
    inside(&["--fresh"], "test ! -e program").succeeded();
}

#[test]
fn prep_gives_a_commit_for_each_patch_and_editing_one_file_recompiles_one_unit() {
    let project = project();
    let prep = ["prep", "demo", "-o", "tree"];
    let printed = project.run(&prep).succeeded().stdout;
    assert_eq!(git(&project, &["log", "--reverse", "--format=%s"]), printed);
    let expected = [
        "first.patch",
        "Run %prep as far as second.patch",
        "second.patch",
        "Run the rest of %prep",
    ];
    assert_eq!(printed.lines().skip(1).collect::<Vec<_>>(), expected);
    assert_eq!(git(&project, &["status", "--porcelain", "--ignored"]), "");
    assert_eq!(git(&project, &["show", "HEAD:odd \"name"]), "a\r\n");
    let stat = git(&project, &["show", "--numstat", "--format=", "HEAD~1"]);
    assert_eq!(stat, "1\t1\ttwo.c\n");
    project.run(&prep).failed_with(&["tree is not empty"]);

    let own = project.build(&["demo"]);
    let copied = project.build(&["demo", "--source", "tree"]);
    assert_eq!(
        copied["targets"][0]["payloads"],
        own["targets"][0]["payloads"]
    );
    let replacement = &copied["targets"][0]["builds"][0]["replacements"][0];
    assert_eq!(replacement["tag"], "%prep");

    project.edit("tree/two.c", "3", "9");
    let edited = project.run(&["run", "demo", "--source", "tree"]);
    assert_eq!(edited.code, Some(9));
    edited.said(&["%prep", "is replaced by tree"]);
    let why = project
        .run(&["why", "demo", "--source", "tree"])
        .succeeded()
        .stdout;
    assert!(why.contains("two.c") && !why.contains("one.c"), "{why}");

    git(&project, &["update-ref", "refs/tags/unread", "HEAD"]);
    let again = project.build(&["demo", "--source", "tree"]);
    assert_eq!(again["steps"]["built"], 1, "only the view is new");
    let stored = tempfile::tempdir_in(project.store.join("cache")).unwrap();
    copy(&project.path("tree"), stored.path());
    let from_store = project.build(&["demo", "--source", stored.path().to_str().unwrap()]);
    assert_eq!(
        from_store["targets"][0]["path"],
        again["targets"][0]["path"]
    );
    let mistyped = project.run(&["build", "demo", "--source", "tre"]);
    mistyped.failed_with(&["specnix prep"]);
}

#[test]
fn a_patch_that_fails_leaves_its_rejects_and_the_commits_before_it() {
    let project = project();
    project.write("second.patch", patch(7, 8));
    project
        .run(&["build", "demo"])
        .failed_with(&["Hunk #1 FAILED", "specnix prep"]);
    let prep = project.run(&["prep", "demo", "-o", "tree"]);
    prep.failed_with(&["demo.spec:21", "second.patch", "tree/two.c.rej"]);
    assert!(project.read("tree/two.c.rej").contains("return 8"));
    assert_eq!(git(&project, &["status", "--porcelain"]), "?? two.c.rej\n");
    assert!(git(&project, &["log", "--format=%s"]).contains("first.patch"));
}
