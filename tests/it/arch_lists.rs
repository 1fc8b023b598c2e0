//! Lists of architectures as `PyTorch`, `CMake` and nvcc spell them, and how they reach a build.

use specnix_gpu::ImageKind;

use crate::support::case::Case;

const KERNEL: &str =
    "echo '__global__ void k(int *p) { *p = 1; }' >k.cu\nPATH=/usr/local/cuda/bin:$PATH\n";
/// Gives each of a list of plain numbers machine code.
const BY_NUMBER: &str = r"arches=%{gpu_target_arch}
nvcc $(for n in ${arches//;/ }; do echo -gencode=arch=compute_$n,code=sm_$n; done) -c k.cu -o $out/k.o";

/// The images of the result's `k.o`, with `PTX` before those that are.
fn images(case: &Case) -> String {
    let file = case
        .project
        .path(&format!("result/share/{}/k.o", case.name));
    let bytes = fs_err::read(file).unwrap();
    let images = specnix_gpu::list_images(&bytes).unwrap().into_iter();
    let mut images: Vec<_> = images
        .map(|it| (it.kind == ImageKind::Ptx, it.arch))
        .collect();
    images.sort();
    let shown = images
        .iter()
        .map(|(is_ptx, arch)| ["", "PTX"][usize::from(*is_ptx)].to_owned() + &arch.plain());
    shown.collect::<Vec<_>>().join(" ")
}

#[test]
fn cmake_gets_its_own_marks() {
    let mut case = Case::cuda("12.6");
    case.requires.push_str(" cmake");
    let script = format!(
        "{KERNEL}printf '%s\\n' 'cmake_minimum_required(VERSION 3.23)' 'project(k CUDA)' 'add_library(k OBJECT k.cu)' >CMakeLists.txt
         cmake -DCMAKE_CUDA_ARCHITECTURES=%{{gpu_target_arch}} .; make; cp CMakeFiles/k.dir/k.cu.o $out/k.o"
    );
    case.build_with(&script, &["--arch", "80-real;90-virtual"]);
    assert_eq!(images(&case), "80 PTX90");
}

#[test]
fn a_keyword_reaches_a_spec_that_has_one_and_becomes_numbers_for_any_other() {
    let mut case = Case::cuda("12.6");
    case.build_with(&format!("{KERNEL}{BY_NUMBER}"), &["--arch", "all-major"]);
    assert_eq!(images(&case), "50 60 70 80 90");

    case.requires
        .push_str("\n%global gpu_target_arch all-major");
    let script = format!("{KERNEL}nvcc -arch=%{{gpu_target_arch}} -c k.cu -o $out/k.o");
    for options in [&[][..], &["--arch", "ALL-major"]] {
        case.build_with(&script, options);
        assert_eq!(images(&case), "50 60 70 80 90 PTX90");
    }
    case.write(&script.replace("%{gpu_target_arch}", "sm_80"));
    let refused = case.project.run(&["build", &case.name]);
    refused.failed_with(&["no real GPU code for sm_50"]);
}

#[test]
fn ptx_that_was_asked_for_is_never_dropped() {
    let case = Case::cuda("12.6");
    case.write(&format!("{KERNEL}{BY_NUMBER}"));
    let refused = case
        .project
        .run(&["build", &case.name, "--arch", "8.0 9.0+PTX"]);
    refused.failed_with(&["k.o has no PTX for sm_90", "force-arches"]);
}

#[test]
fn a_forced_list_takes_the_place_of_a_builds_own_wherever_that_is_written() {
    let case = Case::cuda("12.6");
    let script = format!(
        "{KERNEL}echo '-gencode arch=compute_70,code=sm_70 -DFROM_FILE' >options
         echo 'static_assert(FROM_FILE && FROM_VARIABLE);' >>k.cu
         NVCC_APPEND_FLAGS='-DFROM_VARIABLE --generate-code=arch=compute_61,code=sm_61' \\
           nvcc -gencode arch=compute_75,code=sm_75 --options-file options -c k.cu -o $out/k.o
         nvcc -DFROM_FILE -DFROM_VARIABLE -arch=sm_75 -ptx k.cu; grep 'target sm_75' k.ptx"
    );
    let arch = ["--arch", "8.0 8.6 9.0+PTX"];
    case.write(&script);
    let refused = case
        .project
        .run(&[&["build", &case.name][..], &arch].concat());
    refused.failed_with(&["force-arches = true"]);

    case.configure("force-arches = true\n");
    assert_eq!(case.build_with(&script, &arch), [3, 0, 1]);
    assert_eq!(images(&case), "80 86 90 PTX90");
}

#[test]
fn a_forced_list_reaches_hipcc_too() {
    let case = Case::hip("trixie");
    case.configure("force-arches = true\narches = ['gfx1101']\n");
    let script = "echo '__attribute__((global)) void k(int *p) { *p = 1; }' >k.hip
        hipcc --offload-arch=gfx906 -include hip/hip_runtime.h -c k.hip -o $out/k.o";
    assert_eq!(case.build(script), [1, 0, 0]);
    assert_eq!(images(&case), "gfx1101");
}

#[test]
fn the_other_vendors_arch_is_refused_as_that() {
    let case = Case::cuda("12.6");
    case.write(BY_NUMBER);
    let refused = case.project.run(&["build", &case.name, "--arch", "gfx942"]);
    refused.failed_with(&["it is built with CUDA"]);
}

#[test]
fn a_toolkit_that_no_row_describes_is_asked_and_its_answer_is_locked() {
    let mut case = Case::cuda("13.5");
    case.configure("[[toolchains.toolkits]]\nversions = ['13.5']\n");
    case.write(BY_NUMBER);
    let plan = |case: &Case, arch| {
        let options = ["--dry-run", "--offline", "--arch", arch];
        case.project
            .run(&[&["build", &case.name][..], &options].concat())
    };
    case.project.run(&["lock"]).succeeded();
    case.project.store = case.project.path("empty-store");
    assert_eq!(plan(&case, "107f").succeeded().stderr, "");
    plan(&case, "70,90").failed_with(&["CUDA 13.5 cannot build", "sm_70"]);
}

#[test]
fn gpu_code_from_a_compile_that_the_cache_did_not_see_is_named() {
    let case = Case::cuda("12.6");
    let said = |first: &str| {
        case.write(&format!(
            "{KERNEL}{first} nvcc -arch=sm_80 -c k.cu -o $out/k.o"
        ));
        let ran = case.project.run(&["build", &case.name]).succeeded();
        ran.stderr
            .contains("as for sm_80, but the compile cache saw no GPU compile")
    };
    assert!(said("SPECNIX_COMPILE=whole") && !said(""));
}
