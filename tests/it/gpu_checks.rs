//! The toolchain check and the check for real code, as a user of the binary meets them.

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

#[test]
fn stubs_fail_even_if_they_were_stored_before_code_was_expected() {
    hopper_project("").build(&["hopper"]);
    let project = hopper_project("expect.gpu-code = ['/usr/share/hopper/*.o']");
    for _ in 0..2 {
        let message = ["/usr/share/hopper/hopper.o", "sm_90 (only stubs)"];
        project.run(&["build", "hopper"]).failed_with(&message);
    }
    project.build(&["hopper", "--arch", "SM_90a"]);
}

#[test]
fn an_expectation_for_one_arch_holds_only_when_that_one_is_built() {
    let project = hopper_project("expect.gpu-code-for.90a = ['/usr/share/hopper/absent.o']");
    project.build(&["hopper"]);
    let refused = project.run(&["build", "hopper", "--arch", "90a"]);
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
    project.write("specnix.toml", project.read("specnix.toml") + row);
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
