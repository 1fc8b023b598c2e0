//! The toolchains' layout.

use crate::support::Project;
use crate::support::case::Case;

const FEDORAS_NAMES: &str = r"
clang=$(hipconfig --hipclangpath)/clang
test -f $($clang -print-resource-dir)/amdgcn/bitcode/ocml.bc
test -f %{_libdir}/libamdhip64.so
test -f %{rocmllvm_libdir}/clang/%{rocmllvm_version}/include/stddef.h
%{rocmllvm_bindir}/llvm-strip --version
echo 'int main() { try { throw 0; } catch (int code) { return code; } }' >thrower.c
%{rocmllvm_bindir}/amdclang++ -Wno-deprecated thrower.c -o thrower
./thrower
amdclang -dumpversion >$out/clang
rocm_agent_enumerator >$out/gpus
%{rocmllvm_bindir}/amdgpu-arch 2>>$out/gpus && exit 1 || true
";

#[test]
fn both_releases_have_fedoras_names_and_see_no_gpu() {
    for (base, node, llvm) in [
        ("trixie", "rocm-5.7", "17."),
        ("sid-rocm", "rocm-7.2", "22."),
    ] {
        let case = Case::hip(base);
        case.write(FEDORAS_NAMES);
        case.project.build(&[&case.name]);
        let read = |file| {
            case.project
                .read(&format!("result/share/{}/{file}", case.name))
        };
        assert!(read("clang").starts_with(llvm));
        assert!(read("gpus").starts_with("gfx000\na build never takes"));
        let graph = case.project.run(&["graph", &case.name]).succeeded();
        assert!(graph.stdout.contains(node), "{}", graph.stdout);
    }
}

#[test]
fn graph_shows_both_chains_of_the_built_in_targets() {
    let graph = Project::empty().run(&["graph", "--dot"]).succeeded().stdout;
    let edges = graph.lines().filter_map(|line| line.split_once(" -> "));
    let edges: Vec<_> = edges.collect();
    for (from, to) in [
        ("cuda-12.6", "kineto-0"),
        ("cutlass-headers-3", "kineto-selftest-1"),
        ("kineto-0", "kineto-selftest-1"),
        ("rocm-7.2", "tensilelite-7"),
        ("tensilelite-7", "hipsparselt-kernels-7"),
        ("hipsparselt-kernels-7", "ck-hipsparselt-check-1"),
        ("hipsparselt-7", "ck-hipsparselt-check-1"),
        ("composable_kernel-1.2", "ck-hipsparselt-check-1"),
    ] {
        let is_it = |edge: &(&str, &str)| edge.0.contains(from) && edge.1.contains(to);
        assert!(edges.iter().any(is_it), "no {from} -> {to} in {graph}");
    }
}
