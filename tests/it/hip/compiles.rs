//! The wrapper in front of clang, and HIP in the compile cache.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{HEADER, NEW, OLD, kernel};
use crate::support::case::Case;
use crate::support::small_spec;

/// Has every name of clang lead to clang 23, which takes the device libraries of 22.
const CLANG_23: &str = "export HIP_CLANG_PATH=/usr/lib/llvm-23/bin HIP_DEVICE_LIB_PATH=/usr/lib/llvm-22/lib/clang/22/amdgcn/bitcode
PATH=$HIP_CLANG_PATH:$PATH
";

fn on_clang_23() -> Case {
    let mut case = Case::hip(NEW);
    case.requires.push_str(" clang23 clang-tools-23 lld23");
    case
}

fn split_and_cached_compiles_equal_whole_ones(case: &Case, first: &str) {
    let cases = [
        first,
        HEADER,
        include_str!("../../data/compile/hip-cases.sh"),
    ]
    .concat();
    // The broken unit is the one that runs whole.
    let whole = case.compare(&cases, 16, 1);
    assert!(whole["anonymous/stderr"].contains("1 warning generated when compiling for gfx90a"));
    assert!(whole["anonymous/deps"].contains("system/system.h"));
    assert!(whole["broken/stderr"].contains("undeclared identifier 'missing'"));
    assert!(whole["c/stderr"].contains("argument unused during compilation"));
    let objects = whole.keys().filter(|name| name.contains(".o.txt"));
    assert_eq!(objects.count(), 12);
}

#[test]
fn split_and_cached_compiles_equal_whole_ones_on_clang_17() {
    split_and_cached_compiles_equal_whole_ones(&Case::hip(OLD), "");
}

#[test]
fn split_and_cached_compiles_equal_whole_ones_on_clang_22() {
    split_and_cached_compiles_equal_whole_ones(&Case::hip(NEW), "");
}

#[test]
fn split_and_cached_compiles_equal_whole_ones_on_clang_23() {
    split_and_cached_compiles_equal_whole_ones(&on_clang_23(), CLANG_23);
}

#[test]
fn with_either_driver_and_with_relocatable_code_a_new_arch_costs_only_itself() {
    let case = on_clang_23();
    let script = |arches: &str| {
        format!(
            "{CLANG_23}{}for options in -O1 -fgpu-rdc '-fgpu-rdc --no-offload-new-driver'; do
               clang++ -nogpuinc $options --offload-arch={arches} -c k.hip
             done",
            kernel()
        )
    };
    assert_eq!(case.build(&script("gfx1100")), [3, 0, 0]);
    assert_eq!(case.build(&script("gfx1100,gfx1201")), [3, 3, 0]);
}

#[test]
fn every_processor_of_the_newest_clang_is_told_from_its_code() {
    let case = on_clang_23();
    case.build(&format!(
        "{CLANG_23}touch empty.s
         for name in $(clang --target=amdgcn-amd-amdhsa --print-supported-cpus 2>&1 | grep -o 'gfx[0-9a-z-]*'); do
           clang --target=amdgcn-amd-amdhsa -mcpu=$name -c empty.s; base64 -w0 empty.o >$out/$name
         done"
    ));
    let mut files = case.results("");
    files.remove("ran");
    assert!(files.contains_key("gfx1310"));
    for (name, text) in files {
        let code = BASE64_STANDARD.decode(text).unwrap();
        assert_eq!(
            specnix_gpu::list_images(&code).unwrap()[0].arch.to_string(),
            name
        );
    }
}

#[test]
fn the_check_sees_the_code_in_the_new_drivers_relocatable_objects() {
    for (case, first) in [(Case::hip(NEW), ""), (on_clang_23(), CLANG_23)] {
        case.write(&format!(
            "{first}{}: %{{amdgpu_targets}}
             clang++ -nogpuinc --offload-new-driver -fgpu-rdc --offload-arch=gfx1100,gfx90a:xnack+ -c k.hip -o $out/k.o",
            kernel()
        ));
        let build = |arches| case.project.run(&["build", &case.name, "--arch", arches]);
        build("gfx1100,gfx90a:xnack+").succeeded();
        build("gfx1201").failed_with(&["k.o has no real GPU code for gfx1201"]);
    }
}

#[test]
fn a_new_arch_list_or_date_costs_only_the_new_arches() {
    for (base, compress) in [(OLD, ""), (NEW, "--offload-compress")] {
        let case = Case::hip(base);
        let script = |date: u32, arches: &str| {
            let compile = format!("hipcc -nogpuinc -g {compress} --offload-arch={arches} -c k.hip");
            let dated = format!("SOURCE_DATE_EPOCH={date} {compile}");
            format!("{}{dated}\nsha256sum k.o >$out/hash", kernel())
        };
        assert_eq!(case.build(&script(1, "gfx90a:xnack+,gfx1100")), [2, 0, 0]);
        assert_eq!(case.build(&script(2, "gfx1100")), [0, 1, 0]);
        let three = script(2, "gfx1101,gfx1100,gfx90a:xnack+");
        assert_eq!(case.build(&three), [1, 2, 0]);
        let reason = "compiled k.hip for gfx1101, because\n    the arch list changed";
        assert!(case.why().contains(reason), "{}", case.why());

        let pieced_together = case.result("hash");
        assert_eq!(case.build_with(&three, &["--no-compile-cache"]), [0, 0, 1]);
        assert_eq!(case.result("hash"), pieced_together);
    }
}

#[test]
fn a_unit_that_uses_the_date_is_compiled_for_each_date() {
    let case = Case::hip(NEW);
    case.build(
        "echo 'const char *date = __DATE__;' >date.c
         for day in 0 1; do
           SOURCE_DATE_EPOCH=$((day * 86400)) clang -w -c date.c; grep -ao 'Jan.*1970' date.o
         done >$out/dates",
    );
    assert_eq!(case.result("dates"), "Jan  1 1970\nJan  2 1970");
    assert!(case.misses().iter().all(|miss| miss["whole"] == false));
}

const BITCODE: &str = "/usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode";

/// Commands that leave another build of one device library at `to`.
fn altered_library(to: &str) -> String {
    format!("llvm-dis {BITCODE}/oclc_daz_opt_off.bc -o - | sed 's/i8 0/i8 1/' | llvm-as -o {to}\n")
}

#[test]
fn a_changed_device_library_of_the_build_is_a_miss_that_why_names() {
    let case = Case::hip(OLD);
    let build = |change: &str| {
        let compile =
            "clang++ -nogpuinc --offload-arch=gfx1100 --rocm-device-lib-path=own -c k.hip";
        case.build(&format!(
            "{}cp -rL {BITCODE} own\nchmod -R u+w own\n{change}{compile}",
            kernel()
        ))
    };
    assert_eq!(build(""), [1, 0, 0], "{}", case.why());
    assert_eq!(build("rm own/oclc_isa_version_900.bc\n"), [0, 1, 0]);
    assert_eq!(
        build(&altered_library("own/oclc_daz_opt_off.bc")),
        [1, 0, 0]
    );
    assert!(case.why().contains("/own/oclc_daz_opt_off.bc changed"));
}

#[test]
fn a_changed_device_library_of_the_root_is_a_miss_that_why_names() {
    let mut case = Case::hip(OLD);
    let script = format!(
        "{}hipcc -nogpuinc --offload-arch=gfx1100 -c k.hip",
        kernel()
    );
    assert_eq!(case.build(&script), [1, 0, 0]);

    let library = format!("{BITCODE}/oclc_daz_opt_off.bc");
    let altered = altered_library(&format!("%{{buildroot}}{library}"));
    let install = format!("mkdir -p %{{buildroot}}{BITCODE}\n{altered}");
    let spec = small_spec("bitcode", &case.requires, &install) + &library;
    case.project.write("bitcode.spec", spec);
    case.configure(&format!(
        "[targets.bitcode]\nspec = 'bitcode.spec'\nbase = '{OLD}'\n"
    ));
    case.requires.push_str(" bitcode");
    assert_eq!(case.build(&script), [1, 0, 0]);
    let reason = format!("the device library {library} changed");
    assert!(case.why().contains(&reason), "{}", case.why());
}

#[test]
fn a_units_id_is_its_own_and_the_same_in_any_build_folder() {
    let case = Case::hip(NEW);
    case.build(&format!(
        "{}sed -i 's/^__global__/static &/' k.hip
         for place in one/a one/b two/a; do (
           export RPM_BUILD_DIR=$PWD/${{place%%/*}}; mkdir -p $place; cp k.hip tiny.h $place; cd $place
           clang++ -nogpuinc -g -fPIC -ffile-prefix-map=$RPM_BUILD_DIR=. --offload-arch=gfx1100 -c $PWD/k.hip
         ) done
         cmp one/a/k.o two/a/k.o
         clang++ -shared one/?/k.o -o apart.so
         clang++ -shared -fPIC -nogpuinc --offload-arch=gfx1100 one/?/k.hip -o at-once.so
         for file in *.so; do llvm-nm $file | grep -c __hip_cuid_; done >$out/ids",
        kernel()
    ));
    assert_eq!(case.result("ids"), "2\n2");
}

#[test]
fn gpu_code_with_no_arch_is_an_error() {
    for base in [OLD, NEW] {
        let case = Case::hip(base);
        case.write(&format!(
            "{}for options in -fgpu-rdc --offload-device-only --offload-arch=native -O2; do
               if amdclang++ -nogpuinc $options -c k.hip 2>log; then exit 0; fi
               grep -q 'no GPU architecture is named' log || exit 0
             done
             hipcc -nogpuinc -c k.hip",
            kernel()
        ));
        let refused = case.project.run(&["build", &case.name]);
        refused.failed_with(&["this unit has GPU code", "never guesses"]);
    }
}

#[test]
fn cmakes_hip_language_goes_through_the_cache_and_guesses_no_arch() {
    for base in [OLD, NEW] {
        let case = Case::hip(base);
        let script = format!(
            "{}printf '%s\\n' 'cmake_minimum_required(VERSION 3.21)' 'project(k HIP)' \
               'add_library(k SHARED k.hip)' >CMakeLists.txt
             export HIPFLAGS=-nogpuinc
             if cmake -GNinja -B guessed >log 2>&1; then exit 1; fi
             grep 'Failed to find a default HIP architecture' log
             cmake -GNinja -B named -DCMAKE_HIP_COMPILER=%{{rocmllvm_bindir}}/clang++ \\
               '-DCMAKE_HIP_ARCHITECTURES=gfx1100;gfx90a:xnack-'
             ninja -C named",
            kernel(),
        );
        assert_eq!(case.build(&script), [2, 0, 0], "{}", case.why());
    }
}
