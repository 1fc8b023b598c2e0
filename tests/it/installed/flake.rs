//! `nix run`, `nix develop` and `nix flake check`, in a root like that of NixOS.

use std::path::PathBuf;
use std::process::Command;

use crate::support::nix::Nix;
use crate::support::{Project, Ran, copy, repository};

const SPEC: &str = "\
Name: hello
Version: 1
Release: 1
Summary: A test
License: MIT
Source0: hello.c
BuildRequires: gcc
%description
A test.
%install
mkdir -p %{buildroot}/usr/bin
gcc %{SOURCE0} -o %{buildroot}/usr/bin/hello
%files
/usr/bin/hello
";

pub(crate) fn busybox(project: &Project) -> PathBuf {
    let paths = fs_err::read_dir(project.store.join("paths")).unwrap();
    let mut programs = paths.map(|it| it.unwrap().path().join("usr/bin/busybox"));
    programs.find(|it| it.is_file()).unwrap()
}

/// Runs a script in a copy of the project, since older Nix takes no space in a flake's path.
fn in_bare_root(nix: &Nix, project: &Project, script: &str) -> Ran {
    let flake = tempfile::tempdir().unwrap();
    copy(project.dir(), flake.path());
    let mut command = Command::new(repository("tests/data/nix/bare-root.sh"));
    let script = format!("test ! -e /lib64; test ! -e /usr; {script}");
    command
        .arg(busybox(project))
        .args(["/bin/sh", "-ec", &script]);
    command.current_dir(flake.path());
    nix.around(command)
}

#[test]
fn a_project_made_by_init_has_apps_shells_and_checks() {
    let (project, nix) = (Project::empty(), Nix::new());
    project.copy("specnix.lock", "specnix.lock");
    project.write("hello.spec", SPEC);
    project.write(
        "hello.c",
        "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n",
    );
    project.run(&["init"]).succeeded();
    project.build(&["hello", "-o", "built"]);
    fs_err::remove_file(project.path("built")).unwrap();
    nix.around(project.command(&["fetch", "--nix", "hello"]))
        .succeeded();

    let script = r#"
        nix flake check path:.
        nix run path:.#hello
        nix run path:.#hello -- sh -c 'id -u; ls /run/gpu-driver/lib; ! command -v gcc && exit 9' ||
            echo "status $?"
        nix develop path:.#hello --command sh -c 'gcc hello.c -o mine && ./mine && hello'
        test -e mine"#;
    let printed = in_bare_root(&nix, &project, script).succeeded().stdout;
    assert_eq!(
        printed,
        "hello\n1000\nlibcuda.so.1\nstatus 9\nhello\nhello\n"
    );

    // A library that the spec links and does not package is missing when the program runs.
    let private =
        "gcc -shared -x c /dev/null -o libprivate.so\ngcc -Wl,--no-as-needed -L. -lprivate ";
    project.edit("hello.spec", "gcc %", &format!("{private}%"));
    project.run(&["lock"]).succeeded();
    let checked = in_bare_root(&nix, &project, "nix flake check -L path:.");
    assert_ne!(checked.code, Some(0));
    checked.said(&["/usr/bin/hello cannot load in the run-time root: libprivate.so"]);
}

#[test]
fn the_flake_offers_specnix_and_an_edit_to_its_code_leaves_the_plan_fresh() {
    let (project, nix) = (Project::own(), Nix::new());
    for file in ["Cargo.toml", "Cargo.lock", "src/main.rs"] {
        project.copy(file, file);
    }
    project.run(&["lock"]).succeeded();
    nix.build(&project, &["specnix"])
        .said(&["needs a URL for: conda-forge, crates, debian"]);

    // Nothing is downloaded: only the derivation is looked at.
    let mirrors = ["conda-forge", "crates", "debian"].map(|it| format!("{it} = 'file:///none'\n"));
    let manifest = project.read("specnix.toml") + "\n[mirrors]\n" + &mirrors.concat();
    project.write("specnix.toml", manifest);
    let evaluate = |attribute: &str, function: &str| {
        let flake = tempfile::tempdir().unwrap();
        copy(project.dir(), flake.path());
        let mut command = Command::new("nix");
        command
            .args([
                "eval",
                "--raw",
                &format!("path:.#{attribute}"),
                "--apply",
                function,
            ])
            .current_dir(flake.path());
        nix.around(command).succeeded().stdout
    };
    let derivation = || evaluate("specnix", "it: it.drvPath");
    let first = derivation();
    assert_eq!(evaluate("default", "it: it.drvPath"), first);
    let program = evaluate("apps.x86_64-linux.default", "it: it.program");
    let hook = evaluate("devShells.x86_64-linux.default", "it: it.shellHook");
    assert!(
        hook.contains(program.strip_suffix("/specnix").unwrap()),
        "{hook}"
    );
    let listed = evaluate(
        "packages.x86_64-linux",
        "it: toString (builtins.attrNames it)",
    );
    assert!(
        listed.contains(" kineto-cu126 ") && !listed.contains(" test-"),
        "{listed}"
    );
    project.write("README.md", "It is not compiled.");
    assert_eq!(derivation(), first);
    project.edit("src/main.rs", "fn main", "// An edit.\nfn main");
    assert_ne!(derivation(), first);
}
