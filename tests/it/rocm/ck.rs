//! The real Composable Kernel. Its targets' `expect` holds each build to real GPU code.

use crate::support::nix::Nix;
use crate::support::{Project, Ran};

/// Builds `examples/ck-gemm` against a target, in that target's shell, and runs it.
fn instances_of(project: &Project, target: &str) -> String {
    let script = "cmake -S examples/ck-gemm -B gemm -G Ninja -DCMAKE_CXX_COMPILER=hipcc \
                  -DGPU_TARGETS=gfx1100 >&2 && cmake --build gemm >&2 && gemm/ck-gemm";
    let ran = project.run(&["shell", target, "--", "bash", "-c", script]);
    ran.succeeded().stdout
}

#[test]
fn a_cmake_project_finds_the_instance_of_ck_rocm57() {
    let listed = instances_of(&Project::own(), "ck-rocm57");
    assert_eq!(listed, "DeviceGemmDl<256, 128, 128, 16, 1, 4, 4, 1>\n");
}

#[test]
#[ignore = "unpacks ROCm and builds CK once more: 3 minutes of CPU"]
fn nix_gives_the_same_payloads() {
    let project = Project::own();
    let report = project.build(&["ck-rocm57"]);
    let nix = Nix::new();
    nix.fetch(&project, "ck-rocm57");
    nix.assert_same_payloads(&project, &report["targets"][0]);
}

#[test]
#[ignore = "builds CK twice more: 3 minutes of CPU"]
fn an_added_arch_gives_the_bytes_of_a_one_shot_build() {
    let project = Project::own();
    project.build(&["ck-rocm57"]);
    let wider = ["ck-rocm57", "--arch", "gfx1100,gfx1101"];
    let joined = project.build(&wider);
    // It has four units. A store that has seen this test has their gfx1101 code too.
    let compiles = &joined["device_compiles"];
    assert!(compiles["run"].as_u64().unwrap() <= 4 && compiles["whole"] == 0);

    // Unless a script changes, the stored result is taken.
    project.edit(
        "derivations/ck/ck.spec",
        "\n%build\n",
        "\n%build\n: once more\n",
    );
    let whole = project.build(&[&wider[..], &["--no-compile-cache"]].concat());
    let payloads = |report: &serde_json::Value| report["targets"][0]["payloads"].clone();
    assert_eq!(payloads(&joined), payloads(&whole));
}

#[test]
#[ignore = "builds CK 1.2.0: 3 minutes of CPU"]
fn the_program_of_ck_rocm72_loads_both_libraries() {
    let Ran { code, stdout, .. } =
        Project::own().run(&["run", "ck-rocm72", "ck-hipsparselt-check"]);
    let last_line = stdout.lines().last();
    assert!(
        matches!(
            (code, last_line),
            (Some(0), Some("passed")) | (Some(77), Some("no GPU"))
        ),
        "{code:?} {stdout}"
    );
}
