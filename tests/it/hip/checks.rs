//! The toolchain check, the check for real code and the size of a link, as a user meets them.

use super::{OLD, kernel};
use crate::support::case::Case;

/// A spec with its own list, which it compiles for.
fn with_list(list: &str, script: &str) -> Case {
    let mut case = Case::hip(OLD);
    case.requires = format!("{}\n%global amdgpu_targets \"{list}\"", case.requires);
    let arches = "$(echo %{amdgpu_targets} | tr -s ';' ,)";
    let compile = format!("hipcc -nogpuinc -O2 -fPIC --offload-arch={arches} -c k.hip");
    case.write(&format!(
        "{}{}",
        kernel(),
        script.replace("COMPILE", &compile)
    ));
    case
}

#[test]
fn a_kernel_of_four_bytes_fails_the_build() {
    let case = with_list(
        "gfx90a:xnack+;;gfx1100",
        "sed -i 's/\\*p = 1;/\\n#ifdef __gfx90a__\\n&\\n#endif\\n/' k.hip\nCOMPILE\ncp k.o $out",
    );
    case.configure("expect.gpu-code = ['/usr/share/*/k.o']");
    let refused = case.project.run(&["build", &case.name]);
    refused.failed_with(&["no real GPU code for gfx1100 (only stubs)"]);
    case.project.build(&[&case.name, "--arch", "gfx90a-xnack+"]);
}

#[test]
fn an_arch_that_clang_lacks_is_refused_at_its_line_before_any_download() {
    let mut case = with_list("gfx1100;gfx1200;gfx1201", "COMPILE");
    case.project.store = case.project.path("empty-store");
    let plan = |case: &Case| {
        case.project
            .run(&["build", &case.name, "--offline", "--dry-run"])
    };
    let refused = case.project.run(&["build", &case.name, "--offline"]);
    refused.failed_with(&[
        "it does not compile for gfx1200, gfx1201",
        ".spec:7:",
        "--arch gfx1100",
        "base = \"sid-rocm\"",
    ]);

    case.configure("[[toolchains.clangs]]\nversion = '17'\narches = ['gfx1100 gfx1200 gfx1201']");
    plan(&case).succeeded();
    case.project.edit("specnix.toml", "gfx1201", "gfx12");
    plan(&case).failed_with(&["`gfx12` is not a GPU architecture", "specnix.toml:6:"]);
}

#[test]
fn a_link_that_overflows_gets_the_size_of_each_arch_and_a_fix() {
    let case = with_list(
        "gfx1100;gfx1101",
        "COMPILE
         ar rc k.a k.o
         for name in a b c; do
           echo \"char $name[1200000000]; char *to_$name(void) { return $name; }\" >$name.c
           gcc -fPIC -fvisibility=hidden -c $name.c
         done
         SPECNIX_LINK_WARNING_BYTES=1000 gcc -shared a.o b.o c.o k.a -o big.so",
    );
    case.project.run(&["build", &case.name]).failed_with(&[
        "relocation truncated to fit",
        "big.so links ",
        " kB, gfx1101 ",
        "`variants`",
    ]);
}
