//! What each back end gives, and what is compiled again.

use serde_json::json;

use super::{compiles, example, shell, wheel, wheels, with_script};
use crate::support::nix::Nix;

#[test]
fn another_python_compiles_no_kernel_and_a_new_arch_only_itself() {
    let project = example();
    let report = wheel(&project, "source --python 3.11,3.13 --cuda 13.0 --arch 90").json();
    let file = |tag| format!("dist/gpu_sum-1.0+cu130-{tag}-{tag}-manylinux_2_28_x86_64.whl");
    assert_eq!(wheels(&project, &report), [file("cp311"), file("cp313")]);
    assert_eq!(compiles(&report), ["1 0 0", "0 1 0"]);
    assert_eq!(
        report["device_compiles"],
        json!({"run": 1, "reused": 1, "whole": 0})
    );

    // This is the machine's own Python, whose release is taken when none is named.
    let ran = wheel(&project, "source --cuda 13.0 --arch 80,90");
    let report = ran
        .said(&["gpu-sum gets the active environment's Python 3."])
        .json();
    assert_eq!(compiles(&report), ["1 1 0"]);
    assert_eq!(
        report["targets"][0]["builds"][0]["arches"],
        json!(["sm_80", "sm_90"])
    );
    let said = shell(
        &project,
        "python3 -m venv venv
         venv/bin/python -m pip install -q --index-url \"file://$PWD/dist/simple\" gpu-sum
         venv/bin/python -c 'import gpu_sum; gpu_sum.below(-1)' 2>&1 | tail -n 1
         objdump -p venv/lib/*/site-packages/gpu_sum*.so | grep -c 'R.*PATH' || true",
    );
    assert_eq!(said, "RuntimeError: below(-1): the count is negative\n0\n");
}

#[test]
fn a_matrix_in_a_manifest_rebuilds_to_the_same_wheel_in_an_audit_and_under_nix() {
    let (project, target) = (example(), "gpu-sum-py311-cu130");
    wheel(
        &project,
        "source --python 3.11 --cuda 13.0 --arch 90 -o loose",
    )
    .json();
    let init = "source --python 3.11,3.13 --cuda 13.0 --arch 90 --init";
    wheel(&project, init).succeeded();
    project.run(&["lock", "--check"]).succeeded();
    let planned = wheel(&project, "gpu-sum --dry-run --offline").json();
    assert_eq!(
        planned["cells"][1],
        json!({"target": "gpu-sum-py313-cu130", "state": "planned"})
    );

    let report = wheel(&project, target).json();
    assert_eq!(compiles(&report), ["0 0 0"]);
    shell(&project, "cmp loose/*.whl dist/*.whl");
    project
        .run(&["audit", target, "--no-compile-cache"])
        .succeeded();
    project.run(&["lock", "--results", target]).succeeded();
    let nix = Nix::new();
    nix.fetch(&project, target);
    nix.assert_same_payloads(&project, &report["targets"][0]);

    let bill = project.run(&["sbom", target]).succeeded().stdout;
    assert!(bill.contains("pkg:pypi/scikit-build-core@"), "{bill}");
}

#[test]
fn meson_shares_kernels_between_pythons_and_a_shared_runtime_is_required_and_found() {
    let project = example();
    project.edit("source/pyproject.toml", "scikit-build-core", "meson-python");
    project.edit(
        "source/pyproject.toml",
        "scikit_build_core.build",
        "mesonpy",
    );
    project.write(
        "source/meson.build",
        "project('gpu-sum', 'cpp', 'cuda')
         cuda = ['-L/usr/local/cuda/lib64', '-lcudart', '-Xlinker=-rpath=/usr/local/cuda/lib64']
         import('python').find_installation(pure: false).extension_module('gpu_sum', 'module.cpp', 'sum.cu',
           link_args: cuda + ['-cudart=shared', '-lgomp', '-Xlinker=--undefined=omp_get_num_procs'], install: true)",
    );
    let report = wheel(&project, "source --python 3.11,3.13 --cuda 13.0 --arch 90").json();
    assert_eq!(compiles(&report), ["1 0 0", "0 1 0"]);
    let facts = shell(
        &project,
        "python3 -m zipfile -e dist/*cp311*.whl w; cat w/*/METADATA; objdump -p w/*.so; ls w/*.libs",
    );
    assert!(
        facts.contains("Requires-Dist: nvidia-cuda-runtime==13.*"),
        "{facts}"
    );
    assert!(
        facts.contains("$ORIGIN/nvidia/cu13/lib") && !facts.contains("/usr/"),
        "{facts}"
    );
    assert!(
        facts.contains("\nlibgomp-") && !facts.contains("\nlibcudart"),
        "{facts}"
    );
}

#[test]
fn a_torch_extension_is_built_for_the_arch_asked_for_and_never_downloaded() {
    let project = with_script(
        "import os, urllib.request
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
if os.getenv('TWICE_FORCE_BUILD') != 'TRUE':
    raise SystemExit('this would download a wheel')
options = {'cxx': [], 'nvcc': ['-gencode', 'arch=compute_75,code=sm_75']}
setup(name='twice', version='2.0+own', cmdclass={'build_ext': BuildExtension},
      ext_modules=[CUDAExtension('twice', ['twice.cu'], extra_compile_args=options)])",
    );
    let kernel = "#include <c10/cuda/CUDAException.h>
        __global__ void twice(float *x) { x[threadIdx.x] *= 2; }
        void run(float *x) { twice<<<1, 32>>>(x); C10_CUDA_KERNEL_LAUNCH_CHECK(); }";
    project.write("source/twice.cu", kernel);
    let report = wheel(&project, "source --python 3.12 --torch 2.11 --arch 90").json();
    let file = "dist/twice-2.0+own.cu130torch2.11-cp312-cp312-manylinux_2_28_x86_64.whl";
    assert_eq!(wheels(&project, &report), [file]);
    assert_eq!(
        report["targets"][0]["builds"][0]["arches"],
        json!(["sm_90"])
    );
    let facts = shell(
        &project,
        "python3 -m zipfile -e dist/*.whl w; ls w; cat w/*/METADATA; objdump -p w/*.so",
    );
    assert!(facts.contains("Requires-Dist: torch==2.11.*"), "{facts}");
    assert!(
        facts.contains("libc10_cuda.so") && !facts.contains(".libs") && !facts.contains("PATH"),
        "{facts}"
    );
}

#[test]
fn a_teammate_gets_the_wheel_from_a_cache_with_its_provenance() {
    let mut project = example();
    project.run(&["cache", "keygen", "team"]).succeeded();
    let matrix = "source --python 3.11,3.13 --cuda 13.0 --arch 90 --cache ./cache";
    let push = "--push --results-only --key team.secret --provenance signed";
    let report = wheel(&project, &format!("{matrix} {push} -o first")).json();
    assert_eq!(report["push"]["complete"], true);
    assert_eq!(project.read("signed").lines().count(), 2);

    project.store = project.path("other store");
    let key = project.read("team.public");
    let report = wheel(&project, &format!("{matrix} --trust {}", key.trim())).json();
    assert_eq!(compiles(&report), ["0 0 0"; 2]);
    shell(&project, "diff -r first dist");
    let paths = project.stored("paths");
    assert!(
        !paths.iter().any(|it| it.to_string_lossy().contains("gcc")),
        "{paths:?}"
    );
}
