//! The main job: `kineto-cu126`, held to its recorded results by both executors.

use std::path::Path;
use std::process::Command;

use crate::support::nix::Nix;
use crate::support::{Project, Ran, repository};

/// Builds `examples/kineto-trace` against a prefix with the host's `cmake`, and runs it.
fn trace_with(prefix: &Path) -> String {
    let work = tempfile::tempdir().unwrap();
    let run = |command: &mut Command| Ran::of(command.current_dir(work.path())).succeeded();
    let prefix = format!("-DCMAKE_PREFIX_PATH={}", prefix.display());
    run(Command::new("cmake")
        .arg(prefix)
        .arg(repository("examples/kineto-trace")));
    run(Command::new("cmake").args(["--build", "."]));
    run(Command::new(work.path().join("kineto-trace")).env_remove("LD_LIBRARY_PATH"));
    fs_err::read_to_string(work.path().join("trace.json")).unwrap()
}

#[test]
fn specnix_and_nix_build_the_recorded_kineto_and_cmake_can_use_it() {
    let project = Project::own();
    let report = project.build(&["kineto-cu126"]);
    let trace: serde_json::Value =
        serde_json::from_str(&trace_with(&project.path("result"))).unwrap();
    let mut events = trace["traceEvents"].as_array().unwrap().iter();
    assert!(events.any(|event| event["cat"] == "cpu_op"));

    // With no GPU it says so and exits with 77; either way its libraries have loaded.
    let selftest = Ran::of(&mut Command::new(
        project.path("result/bin/kineto-selftest"),
    ));
    assert!(
        matches!(selftest.code, Some(0 | 77)),
        "{}{}",
        selftest.stdout,
        selftest.stderr
    );

    let nix = Nix::new();
    nix.fetch(&project, "kineto-cu126");
    let view = nix.real(&nix.path_of(&project, "kineto-cu126"));
    let library = |prefix: &Path| fs_err::read(prefix.join("lib/libkineto.so")).unwrap();
    assert!(library(&view) == library(&project.path("result")));
    nix.assert_same_payloads(&project, &report["targets"][0]);
}
