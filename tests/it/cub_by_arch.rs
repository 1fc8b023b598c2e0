//! The setting that lets units of CUB and Thrust be reused by arch, and its check.

use crate::support::case::Case;

fn case(cuda: &str) -> Case {
    let case = Case::cuda(cuda);
    case.configure("force-arches = true\ncub-by-arch = true\n");
    case
}

fn a_new_arch_costs_one_device_compile(cuda: &str) {
    let (case, source) = (case(cuda), include_str!("../data/compile/sums.cu"));
    let script = format!(
        "cat >sums.cu <<'END'\n{source}END
         /usr/local/cuda/bin/nvcc -DNAME=sum -Xcompiler -fPIC -c sums.cu
         /usr/local/cuda/bin/nvcc -shared sums.o -o $out/libsums.so
         nm -DC --defined-only $out/libsums.so >$out/exports"
    );
    assert_eq!(case.build_with(&script, &["--arch", "90"]), [1, 0, 0]);
    let counts = case.build_with(&script, &["--arch", "80,90"]);
    assert_eq!(counts, [1, 1, 0], "{}", case.why());
    assert!(case.result("exports").contains(" T sum"));
}

#[test]
fn a_new_arch_costs_one_device_compile_on_cuda_13_0() {
    a_new_arch_costs_one_device_compile("13.0");
}

#[test]
#[ignore = "takes two minutes of CPU"]
fn a_new_arch_costs_one_device_compile_on_the_oldest_and_the_newest_cuda() {
    a_new_arch_costs_one_device_compile("12.6");
    a_new_arch_costs_one_device_compile("13.5");
}

/// Compiles a function of CUB's namespace, and code of the build's own that reads the list.
const SMALL: &str = "cat >k.cu <<'END'
#include <cub/util_namespace.cuh>
CUB_NAMESPACE_BEGIN
int theirs() { return 1; }
CUB_NAMESPACE_END
int arches[] = {__CUDA_ARCH_LIST__};
static_assert(sizeof arches == 2 * sizeof(int), \"the list is whole\");
END
/usr/local/cuda/bin/nvcc -Xcompiler -fPIC -c k.cu
";

#[test]
fn a_library_that_exports_their_symbols_is_refused() {
    let case = case("12.6");
    let build = |link: &str| {
        case.write(&format!("{SMALL}{link}"));
        case.project.run(&["build", &case.name, "--arch", "80,90"])
    };
    build("g++ -shared k.o -o $out/libk.so").succeeded();
    for (link, file) in [
        ("ar rc $out/libk.a k.o", "libk.a"),
        (
            "echo '{ global: *; };' >all; g++ -shared -Wl,--version-script=all k.o -o $out/libk.so",
            "libk.so",
        ),
    ] {
        build(link).failed_with(&[
            &format!("{file} exports symbols of CUB"),
            "_ZN3cub6theirsEv",
        ]);
    }
}
