//! The base of a target that names none.

use crate::hip::HEADER;
use crate::support::case::Case;
use crate::support::{Project, small_spec};

const HIP: &str = "cmake gcc-c++ ninja-build rocm-hip-devel";

fn script() -> String {
    format!(
        "{HEADER}echo '__global__ void k(int *p) {{ *p = 1; }}' >>tiny.h; cp tiny.h k.hip
         arches=%{{amdgpu_targets}}
         hipcc -nogpuinc --offload-arch=${{arches//;/,}} -c k.hip -o $out/k.o"
    )
}

#[test]
fn a_hip_spec_gets_the_oldest_rocm_that_has_its_arches_and_the_lock_keeps_it() {
    let case = Case::requiring(HIP);
    assert_eq!(
        case.build_with(&script(), &["--arch", "gfx1100"]),
        [1, 0, 0]
    );
    assert_eq!(
        case.build_with(&script(), &["--arch", "gfx1100,gfx906"]),
        [1, 1, 0]
    );
    let plan = |arch| (case.project).run(&["build", &case.name, "--dry-run", "--arch", arch]);
    plan("gfx906").succeeded().said(&["gets trixie"]);
    plan("gfx1201").succeeded().said(&["gets sid-rocm"]);

    case.configure("arches = ['gfx1201']\n");
    case.project.run(&["lock"]).succeeded();
    let pin = format!("[bases]\n{} = \"sid-rocm\"\n", case.name);
    assert!(case.project.read("specnix.lock").contains(&pin));
    case.project.edit("specnix.toml", "gfx1201", "gfx1100");
    case.project.run(&["lock", "--offline"]).succeeded();
    assert!(case.project.read("specnix.lock").contains(&pin));
}

#[test]
fn what_no_base_can_build_is_refused_with_each_ones_reason() {
    let case = Case::requiring(HIP);
    case.write(&script());
    let arches = "gfx940,gfx1201";
    (case.project.run(&["build", &case.name, "--arch", arches])).failed_with(&[
        "no base can build",
        "bookworm: its ROCm is too old",
        "trixie: clang 17",
        "sid-rocm: clang 22",
    ]);
}

#[test]
fn a_lock_that_has_bookworms_rocm_keeps_it_and_each_build_says_what_that_costs() {
    let case = Case::requiring(HIP);
    case.write(&script());
    case.configure("arches = ['gfx906']\nbase = 'bookworm'\n");
    case.project.run(&["lock"]).succeeded();
    let before = case.project.read("specnix.lock");
    case.project.edit("specnix.toml", "base = 'bookworm'", "");
    let again = case.project.run(&["lock", "--offline"]).succeeded();
    again.said(&["bookworm's ROCm 5.2"]);
    assert_eq!(case.project.read("specnix.lock"), before);
}

#[test]
fn a_version_that_only_a_newer_base_has_takes_that_one_and_so_do_its_users() {
    let project = Project::of_specs(&[
        (
            "new",
            &small_spec("new", "BuildRequires: cmake >= 3.30", ""),
        ),
        ("old", &small_spec("old", "BuildRequires: cmake", "")),
        ("user", &small_spec("user", "BuildRequires: new", "")),
    ]);
    project.run(&["lock"]).succeeded();
    let pins = "[bases]\nnew = \"trixie\"\nuser = \"trixie\"\n\n";
    assert!(project.read("specnix.lock").contains(pins));
    project.run(&["lock", "--check", "--offline"]).succeeded();
}
