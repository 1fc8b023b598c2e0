//! Exports, read by the real rpm, rpmbuild, skopeo, umoci and tar. `tests/run` installs those.

mod archives;
mod fitting;
mod packages;
mod sources;

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Project, Ran, small_spec};

const TARGET: &str = "[targets.demo]\nspec = 'demo.spec'\n";

/// A project of the spec that has one of everything. `settings` are lines for its target.
fn demo(settings: &str) -> Project {
    let project = Project::new(&format!("{TARGET}{settings}"));
    project.copy("tests/data/export", ".");
    project
}

/// The files that `export --json` with these arguments writes.
fn export(project: &Project, arguments: &[&str]) -> Vec<PathBuf> {
    let report = project.run(&[&["export", "--json"], arguments].concat());
    serde_json::from_value(report.json()["files"].take()).unwrap()
}

/// Runs bash in the project as root of a user namespace, which may `chroot`.
fn shell(project: &Project, script: &str) -> Ran {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "bash", "-ec", script]);
    let command = command
        .current_dir(project.dir())
        .env("HOME", project.dir());
    Ran::of(command.env("LC_ALL", "C.UTF-8").env("TZ", "UTC"))
}

#[track_caller]
fn printed(project: &Project, script: &str) -> String {
    shell(project, script).succeeded().stdout
}

#[test]
fn another_folder_clock_umask_and_job_count_give_the_same_files() {
    let (first, second) = (demo(""), demo(""));
    for format in ["rpm", "srpm", "oci", "tar"] {
        let files = export(&first, &[format, "demo", "-o", "out"]);
        let mut again = Command::new("sh");
        again.args(["-c", "umask 077; exec faketime '2001-02-03' \"$@\"", "sh"]);
        let arguments = ["export", format, "demo", "-j1", "-o", "out"];
        Ran::of(
            second
                .through(&mut again, &arguments)
                .env("TZ", "Asia/Tokyo"),
        )
        .succeeded();
        assert!(!files.is_empty());
        for file in files {
            let read = |project: &Project| fs_err::read(project.dir().join(&file)).unwrap();
            assert!(read(&first) == read(&second), "{} differs", file.display());
        }
    }
}

#[test]
fn what_a_package_cannot_hold_is_refused_with_its_fix() {
    let spec = |install, tail| small_spec("it", "", install) + tail;
    for (spec, words) in [
        (
            spec("touch a", "%post -f made.sh\n"),
            ["it.spec:17", "write the text in the spec"],
        ),
        (
            spec("touch a", "%filetriggerin -P high -- /a\n"),
            ["`high`", "whole number"],
        ),
        (
            spec("touch a", "%global __provides_exclude a[\n"),
            ["__provides_exclude", "correct it"],
        ),
        (
            spec("touch a", "%config(never) /usr/share/it/a\n"),
            ["config(never)", "%files"],
        ),
        (spec("touch $'caf\\xe9'", ""), ["not UTF-8", "export tar"]),
    ] {
        let project = Project::of_specs(&[("it", &spec)]);
        project
            .run(&["export", "rpm", "it", "-o", "out"])
            .failed_with(&words);
        assert_eq!(fs_err::read_dir(project.path("out")).unwrap().count(), 0);
    }
}
