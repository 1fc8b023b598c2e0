//! What the wrapper keeps out of objects: the machine, the run, and ids that two units share.

use crate::support::case::Case;

/// A unit that exports nothing, so that nvcc has only its path and the process to tell it by. Its
/// host text is the same for each `FACTOR`.
const SCALE: &str = "nvcc='/usr/local/cuda/bin/nvcc -arch=sm_80 -Xcompiler -fPIC'
cat >scale.cu <<'END'
#ifdef __CUDA_ARCH__
#include \"factor.h\"
#endif
static __global__ void scale(int *p) {
#ifdef __CUDA_ARCH__
    *p *= FACTOR;
#endif
}
static struct Start { Start() { scale<<<1, 1>>>(nullptr); } } start;
END
: >factor.h
";

#[test]
fn units_of_one_source_have_ids_of_their_own_and_link() {
    let case = Case::cuda("12.6");
    case.build(&format!(
        "{SCALE}unit() {{ $nvcc -dc scale.cu -o scale.o \"${{@:2}}\"; mv scale.o $1.o; }}
         unit a -DFACTOR=2
         unit b -DFACTOR=3
         echo '#define FACTOR 4' >factor.h; unit c
         echo '#define FACTOR 5' >factor.h; unit d
         $nvcc -shared ?.o -o all.so
         nm -D --defined-only all.so | grep -c __fatbinwrap_.*scale_cu >$out/ids
         echo '#define FACTOR 5 // the same' >factor.h; unit again -DUNUSED
         cmp d.o again.o"
    ));
    assert_eq!(case.result("ids"), "4");
    let compiled = case.misses().into_iter();
    let on_device = compiled.filter(|miss| miss["arches"][0] == "sm_80");
    assert_eq!(on_device.count(), 4, "{}", case.why());
}

#[test]
fn a_macro_counts_in_an_id_even_if_only_a_distant_header_uses_it_on_the_device() {
    let case = Case::cuda("12.6");
    case.build(
        "printf '#if 1\n#include \"body.h\"\n#endif\n' >k.cu
         cat >body.h <<'END'
#include <assert.h>
static __global__ void scale(int *p) {
#ifdef __CUDA_ARCH__
    assert(*p *= FACTOR);
#endif
}
static struct Start { Start() { scale<<<1, 1>>>(nullptr); } } start;
END
         for macros in -DFACTOR=2 -DFACTOR=3 '-DFACTOR=3 -DNDEBUG'; do
           /usr/local/cuda/bin/nvcc -arch=sm_80 -dc $macros k.cu; nm k.o | grep -o '__fatbinwrap_.*'
         done | sort -u | wc -l >$out/ids",
    );
    assert_eq!(case.result("ids"), "3");
}

#[test]
fn units_of_two_packages_differ_in_their_ids_as_their_headers_do() {
    let case = Case::hip("sid-rocm");
    case.build(
        "echo '#include \"config.h\"' >k.hip
         for value in 1 2 1; do
           echo \"static __attribute__((device, used)) int value = $value;\" >config.h
           clang++ -nogpuinc --offload-arch=gfx1100 -c k.hip; llvm-nm k.o | grep -o '__hip_cuid_.*'
         done >$out/ids",
    );
    let ids = case.result("ids");
    let ids: Vec<_> = ids.lines().collect();
    assert!(ids[0] != ids[1] && ids[0] == ids[2], "{ids:?}");
}

#[test]
fn native_is_refused_wherever_it_is_written_unless_it_is_overridden() {
    let case = Case::cuda("12.6");
    case.build(
        "PATH=$PATH:/usr/local/cuda/bin; echo 'int a;' | tee a.c >a.cu
         echo \"'-march=native'\" >cpu; echo '-arch native' >gpu
         while read -r command; do
           eval \"$command\" 2>&1 | grep -o -m1 -e -march=x86-64-v3 -e -mtune=generic -e -arch=sm_90 || echo built
         done >$out/said <<'END'
gcc -march=native -c a.c
x86_64-linux-gnu-g++-12 @cpu a.c -shared
cc -mtune=native -S a.c
gcc -march=native -Q --help=target
nvcc -Xcompiler -O2,-march=native -c a.cu
nvcc -arch=native -c a.cu
nvcc --options-file gpu -ptx a.cu
NVCC_APPEND_FLAGS=--gpu-architecture=native nvcc -c a.cu
gcc @cpu -march=x86-64 -DKIND=native -dM -E a.c -o macros; grep __SSE3__ macros >&2
END",
    );
    let (cpu, gpu) = ("-march=x86-64-v3", "-arch=sm_90");
    let expected = [cpu, cpu, "-mtune=generic", cpu, cpu, gpu, gpu, gpu, "built"];
    assert_eq!(case.result("said"), expected.join("\n"));
}

#[test]
fn link_time_optimisation_gives_the_same_bytes_however_it_is_asked_for() {
    let case = Case::cuda("12.6");
    case.build(
        "export SPECNIX_COMPILE=whole; echo 'int f() { return 1; }' | tee a.cpp >a.cu; echo -flto >options
         for run in 1 2; do
           /usr/local/cuda/bin/nvcc -Xcompiler -flto -c a.cu -o nested.o
           g++ @options -c a.cpp -o filed.o
           x86_64-linux-gnu-g++-12 -flto -g -fPIC -shared a.cpp -o full.so
           sha256sum *.o *.so >$out/$run
         done",
    );
    assert_eq!(case.result("1"), case.result("2"));
}
