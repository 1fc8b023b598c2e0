//! The toolchain check and the check for real code, as a user of the binary meets them.

use serde_json::json;

use crate::attest::statement_in;
use crate::support::nix::Nix;
use crate::support::{Project, small_spec};

/// A project whose one kernel has a body only for `sm_90a`.
fn hopper_project(expect: &str) -> Project {
    let spec = small_spec(
        "hopper",
        "%global gpu_target_arch 90\nSource0: hopper.cu\n\
         BuildRequires: gcc-c++ cuda-nvcc-12-6 cuda-cudart-devel-12-6",
        "/usr/local/cuda-12.6/bin/nvcc -c %{SOURCE0} -o hopper.o -arch=sm_%{gpu_target_arch}",
    );
    let project = Project::new(&format!("[targets.hopper]\nspec = 'hopper.spec'\n{expect}"));
    project.write("hopper.spec", spec);
    project.copy("tests/data/gpu-code/hopper.cu", "hopper.cu");
    project
}

/// The same, with other commands in the place of its compile. `NVCC` compiles its source.
pub(crate) fn hopper_with(commands: &str) -> Project {
    let project = hopper_project("");
    let nvcc = "/usr/local/cuda-12.6/bin/nvcc -c %{SOURCE0}";
    let own = format!("{nvcc} -o hopper.o -arch=sm_%{{gpu_target_arch}}");
    project.edit("hopper.spec", &own, &commands.replace("NVCC", nvcc));
    project
}

#[test]
fn stubs_fail_with_no_setting_and_with_debug_info_too() {
    let message = ["/usr/share/hopper/hopper.o", "sm_90 (only stubs)"];
    for expect in ["", "expect.gpu-code = ['/usr/share/hopper/*.o']"] {
        for flag in ["-G", ""] {
            let project = hopper_project(expect);
            project.edit("hopper.spec", " -c ", &format!(" {flag} -c "));
            for _ in 0..2 {
                project.run(&["build", "hopper"]).failed_with(&message);
            }
            project.build(&["hopper", "--arch", "SM_90a"]);
        }
    }
}

#[test]
fn code_for_other_arches_than_those_asked_for_fails_and_each_file_is_named() {
    let real = "-D__CUDA_ARCH_FEAT_SM90_ALL";
    let own = format!(": %{{gpu_target_arch}}\nNVCC {real} -arch=sm_75 -o own.o");
    let beside = format!("{own}\nNVCC {real} -arch=sm_90 -o asked.o");
    let only_ptx = format!("NVCC {real} -arch=compute_%{{gpu_target_arch}} -o own.o");
    for (commands, arches, gap) in [
        (&own, "90", "sm_90 (nothing); it was compiled for sm_75"),
        (&own, "75,90", "sm_90 (nothing)"),
        (&beside, "90", "sm_90 (nothing)"),
        (&only_ptx, "90", "sm_90 (only PTX"),
    ] {
        let refused = hopper_with(commands).run(&["build", "hopper", "--arch", arches]);
        let message = format!("/usr/share/hopper/own.o has no real GPU code for {gap}");
        assert!(!refused.failed_with(&[&message]).stderr.contains("asked.o"));
    }
    // Each architecture may have a file of its own.
    let project = hopper_with(&beside);
    project.build(&["hopper", "--arch", "75,90"]);
    let exempt = "expect.gpu-code-exempt = ['/**/own.o']\nspec =";
    project.edit("specnix.toml", "spec =", exempt);
    project.build(&["hopper", "--arch", "90"]);
}

#[test]
fn the_report_and_the_statement_give_the_arches_in_the_bytes() {
    let more = "NVCC -D__CUDA_ARCH_FEAT_SM90_ALL -o more.o -gencode arch=compute_75,code=sm_75 \
                -gencode arch=compute_80,code=sm_%{gpu_target_arch}";
    for (commands, found) in [
        (more, json!(["sm_75", "sm_80"])),
        ("echo %{gpu_target_arch} >no-code", json!(null)),
    ] {
        let project = hopper_with(commands);
        let report = project.build(&["hopper", "--arch", "80", "--provenance", "statement"]);
        let build = &report["targets"][0]["builds"][0];
        assert_eq!(build["arches"], found);
        assert_eq!(build["requested_arches"], json!(["sm_80"]));
        let statement = statement_in(&project.read("statement"));
        let signed = &statement["predicate"]["buildDefinition"]["externalParameters"];
        assert_eq!(signed["builds"][0]["arches"], found);
    }
}

#[test]
fn nix_refuses_stubs_too() {
    let (project, nix) = (hopper_project("variants = ['90a']"), Nix::new());
    project.run(&["init"]).succeeded();
    nix.fetch(&project, "hopper");
    nix.build(&project, &["hopper-sm90a"]).succeeded();
    let refused = nix.build(&project, &["hopper"]);
    assert_ne!(refused.code, Some(0));
    refused.said(&["hopper.o has no real GPU code for sm_90 (only stubs)"]);
}

#[test]
fn an_expectation_for_one_arch_holds_only_when_that_one_is_built() {
    let project = hopper_project("expect.gpu-code-for.80 = ['/usr/share/hopper/absent.o']");
    project.build(&["hopper", "--arch", "90a"]);
    let refused = project.run(&["build", "hopper", "--arch", "80"]);
    refused.failed_with(&["no packaged file matches", "absent.o"]);
}

#[test]
fn an_arch_that_the_toolkit_lacks_is_refused_before_any_download() {
    let mut project = hopper_project("");
    project.store = project.path("empty-store");
    let refused = project.run(&["build", "hopper", "--offline", "--arch", "35,80,120"]);
    refused.failed_with(&["does not compile for sm_35, sm_120", "--arch 80"]);
}

#[test]
fn a_list_that_the_toolkit_lacks_is_shown_at_its_line_and_the_manifest_can_allow_it() {
    let project = hopper_project("");
    project.edit("hopper.spec", "arch 90", "arch \"35;37;90\"");
    let plan = || project.run(&["build", "hopper", "--dry-run"]);
    plan().failed_with(&["sm_35, sm_37", "hopper.spec:6:", "the list is here"]);
    let row = "[[toolchains.toolkits]]\nversions = ['12.6']\nnewest-gcc = 11\n\
               newest-glibc = '2.40'\narches = ['35 37 90']\n";
    project.append("specnix.toml", row);
    plan().failed_with(&["it takes GCC up to 11", "hopper.spec:8:"]);
    project.edit("specnix.toml", "gcc = 11", "gcc = 12");
    plan().succeeded();
}

#[test]
fn cutlass_for_plain_hopper_warns_and_names_the_arch_that_was_meant() {
    let project = Project::own();
    let plan = |target| project.run(&["build", "--dry-run", target]).succeeded();
    let warning = "Hopper kernels are left out";
    plan("cutlass-cu126-sm90").said(&[warning, "--arch 90a"]);
    assert!(!plan("cutlass-cu126-sm90a").stderr.contains(warning));
}
