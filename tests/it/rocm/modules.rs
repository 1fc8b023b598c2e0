//! `module load rocm/…`, and the macros that go with it.

use crate::support::{Project, small_spec};

fn running(script: &str) -> Project {
    Project::of_specs(&[("a", &small_spec("a", "", script))])
}

fn printed(project: &Project, options: &[&str]) -> String {
    project.build(&[&["a"], options].concat());
    project.read("result/share/a/out")
}

#[test]
fn a_module_sets_its_folders_and_arches_until_it_is_purged() {
    let project = running(
        "before=$PATH:$LD_LIBRARY_PATH\nmodule load rocm/gfx11\n\
         printenv ROCM_GPUS ROCM_LIB >out\necho ${PATH%%%%:*} >>out\n\
         printf '%%s\\n' %rocm_cmake_options | grep TARGETS >>out\n\
         module purge\n[ $PATH:$LD_LIBRARY_PATH${ROCM_GPUS-} = $before ]\n\
         module load rocm/default\nprintenv ROCM_LIB >>out",
    );
    assert_eq!(
        printed(&project, &[]),
        "gfx1100,gfx1101,gfx1102\n/usr/lib64/rocm/gfx11/lib\n/usr/lib64/rocm/gfx11/bin\n\
         -DAMDGPU_TARGETS=gfx1100;gfx1101;gfx1102\n/usr/lib64\n"
    );
}

#[test]
fn an_unknown_or_a_second_module_is_refused() {
    running("module load mpi/openmpi")
        .run(&["build", "a"])
        .failed_with(&["there is no mpi/openmpi", "rocm/gfx11"]);
    running("module load rocm/gfx9\nmodule load rocm/gfx11")
        .run(&["build", "a"])
        .failed_with(&["rocm/gfx11 conflicts with rocm/gfx9"]);
}

#[test]
fn arches_narrow_the_modules_and_none_is_dropped() {
    let project = running(
        "for gpu in gfx9 gfx11; do\nmodule load rocm/$gpu\necho $ROCM_GPUS >>out\nmodule purge\ndone",
    );
    let out = printed(&project, &["--arch", "gfx1151,gfx90a:xnack+,gfx1100"]);
    assert_eq!(out, "gfx90a:xnack+\ngfx1100,gfx1151\n");

    let refusal = |arches| project.run(&["build", "a", "--arch", arches]);
    refusal("gfx1100").failed_with(&["rocm/gfx9 has none of the architectures"]);
    refusal("gfx942,gfx1030,gfx1100").failed_with(&["loads no module for gfx1030"]);
    refusal("90").failed_with(&["cannot be built for sm_90"]);
}

#[test]
fn the_macros_follow_the_base() {
    let project = running("");
    let expand = |base: &str, text: &str| {
        let base = format!("_base {base}");
        project.run(&["eval", "a.spec", "--define", &base, "--expand", text])
    };
    let text = "%rocmllvm_version %rocm_gpu_list_default";
    let old = expand("trixie", text).succeeded().stdout;
    assert!(old.starts_with("17 \"gfx900;") && old.ends_with(";gfx1102\"\n"));
    let new = expand("sid-rocm", text).succeeded().stdout;
    assert!(new.starts_with("22 \"gfx900;") && new.ends_with(";gfx1201\"\n"));
    expand("ours", text).failed_with(&["rocmllvm_version is not known for the base ours"]);
}

#[test]
fn the_profiles_list_counts_only_for_a_spec_that_uses_it() {
    let arches = |script| {
        let project = running(script);
        project.edit("specnix.toml", "spec =", "expect.gpu-code = ['/x']\nspec =");
        let graph = project.run(&["graph", "a", "--json"]).json();
        graph["nodes"]["a-1-build"]["build"]["arches"].to_string()
    };
    assert_eq!(arches("echo %rocm_gpu_list_test"), r#"["gfx1100"]"#);
    assert_eq!(arches("true"), "null");
}
