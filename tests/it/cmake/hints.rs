//! A failed build names the package that it lacks.

use crate::support::case::Case;

fn told(case: &Case, script: &str, expected: &str) {
    case.write(script);
    let ran = case.project.run(&["build", "--offline", &case.name]);
    ran.failed_with(&[expected]);
}

#[test]
fn a_missing_file_names_its_package_unless_the_root_has_that() {
    let case = Case::cuda("12.6");
    // Offline, nothing can be downloaded or asked of an index.
    case.build("");
    for (script, expected) in [
        (
            "gcc -E -include cublas_v2.h - </dev/null",
            "is in the package libcublas-devel-12-6: add it",
        ),
        (
            "gcc -shared -lcufft",
            "`libcufft` is in the package libcufft-devel-12-6",
        ),
        ("ninja", "`ninja` is in the package ninja-build"),
        (
            "nvcc --version",
            "which the root has already. Add /usr/local/cuda/bin to PATH",
        ),
        (
            "gcc -E -include cuda_runtime.h - </dev/null",
            "which the root has already. Pass -I",
        ),
        (
            "gcc -E -include nowhere.h - </dev/null",
            "if a package has `nowhere.h`",
        ),
    ] {
        told(&case, script, expected);
    }
}

#[test]
fn a_build_that_pushes_names_the_package_too() {
    let case = Case::cuda("12.6");
    case.project.run(&["cache", "keygen", "team"]).succeeded();
    case.write("ninja");
    let push = ["--cache", "./cache", "--push", "--key", "team.secret"];
    let ran = (case.project).run(&[&["build", &case.name], &push[..]].concat());
    ran.failed_with(&["`ninja` is in the package ninja-build"]);
}
