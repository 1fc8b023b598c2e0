//! A hit rests on all that a compile can tell of its files and variables, and on nothing else.

use serde_json::Value;

use crate::support::case::Case;
use crate::support::small_spec;

/// Has `say COMMAND…` compile `a.o`, and list the words in it that begin with `is-`.
const SAY: &str = "say() { rm -f a.o; \"$@\" -o a.o 2>/dev/null || echo failed >>$out/said
[ ! -e a.o ] || strings a.o | grep -o 'is-.*' | xargs >>$out/said; }\n";

fn said(case: &Case, script: &str) -> Vec<String> {
    case.build(&format!("{SAY}{script}"));
    case.result("said").lines().map(Into::into).collect()
}

#[test]
fn nvccs_shell_expands_the_callers_variables() {
    let case = Case::cuda("12.6");
    let said = said(
        &case,
        "for kind in tuned other plain; do mkdir $kind; echo \"const char *w = \\\"is-$kind\\\";\" >$kind/w.h; done
         echo '#include <w.h>' >a.cpp
         for kind in tuned other tuned; do
           KIND=$kind say /usr/local/cuda/bin/nvcc -Xcompiler '-I./$KIND' -Xcompiler -Iplain -c a.cpp
         done
         KIND=other say /usr/local/cuda/bin/nvcc -Xcompiler '-I`printenv KIND`' -Xcompiler -Iplain -c a.cpp",
    );
    assert_eq!(said, ["is-tuned", "is-other", "is-tuned", "is-other"]);
    let misses = case.misses();
    assert_eq!(misses[1]["reasons"][0], "the variable KIND changed");
    let whole: Vec<_> = misses.iter().map(|miss| &miss["whole"]).collect();
    assert_eq!(whole, [false, false, true]);
}

#[test]
fn a_files_time_counts_however_the_timestamp_is_reached() {
    let said = said(
        &Case::gcc(),
        "printf '#define PASTE(a, b) a##b\\nconst char *w = \"is-\" WHEN;' >a.c
         for when in __TIMESTAMP__ 'PASTE(__TIME,STAMP__)'; do for year in 2001 2002; do
           touch -d $year-01-01 a.c; say gcc \"-DWHEN=$when\" -c a.c
         done; done
         TZ=JST-9 say gcc -DWHEN=__TIMESTAMP__ -c a.c",
    );
    let (first, second) = ("is-Mon Jan 1 00:00:00 2001", "is-Tue Jan 1 00:00:00 2002");
    assert_eq!(
        said,
        [first, second, first, second, "is-Tue Jan 1 09:00:00 2002"]
    );
}

#[test]
fn twin_files_and_unreadable_folders_are_what_they_are_to_gcc() {
    let said = said(
        &Case::gcc(),
        "echo '\"is-here \"' | tee one.h >two.h
         printf 'const char *w =\\n#import \"one.h\"\\n#import \"two.h\"\\n;' >a.c
         for time in 5 6 5; do touch -d @5 one.h; touch -d @$time two.h; say gcc -c a.c; done
         for place in first second; do mkdir $place; echo \"const char *w = \\\"is-$place\\\";\" >$place/w.h; done
         echo '#include <w.h>' >a.c
         for shut in first first/w.h; do for mode in 755 0; do
           chmod $mode $shut; say gcc -Ifirst -Isecond -c a.c; SPECNIX_COMPILE=whole say gcc -Ifirst -Isecond -c a.c
         done; chmod 755 $shut; done",
    );
    assert_eq!(said[..3], ["is-here", "is-here is-here", "is-here"]);
    for [cached, whole] in said[3..].as_chunks().0 {
        assert_eq!(cached, whole);
    }
    assert_eq!(
        [&said[3], &said[5], &said[9]],
        ["is-first", "failed", "failed"]
    );
}

#[test]
fn hard_links_are_one_file_to_clang() {
    let said = said(
        &Case::hip("sid-rocm"),
        "printf '#pragma once\\n\"is-here \"' >one.h
         printf 'const char *w =\\n#include \"one.h\"\\n#include \"two.h\"\\n;' >a.c
         cp -p one.h two.h; say clang -c a.c; ln -f one.h two.h; say clang -c a.c",
    );
    assert_eq!(said, ["is-here is-here", "is-here"]);
}

#[test]
fn precompiled_headers_and_their_users_are_cached() {
    for (case, commands) in [
        (
            Case::gcc(),
            "g++ all.h\ng++ -Winvalid-pch -H -c a.cpp 2>&1 | grep '^! '",
        ),
        (
            Case::hip("sid-rocm"),
            "clang++ -x c++-header all.h -o all.pch\nclang++ -include-pch all.pch -c a.cpp",
        ),
    ] {
        let script = format!(
            "printf '#ifndef ALL\\n#define ALL\\n#include <vector>\\n#endif\\n' >all.h
             printf '#include \"all.h\"\\nstd::vector<int> list;' >a.cpp\n{commands}"
        );
        case.build(&script);
        let whole: Vec<_> = case.misses().iter().map(|it| it["whole"].clone()).collect();
        assert_eq!(whole, [false, false], "{}", case.why());
        case.build(&script);
        assert_eq!(case.misses(), [] as [Value; 0]);
    }
}

/// Adds a package of the project to the case's root. It holds one file, which `make` writes to `$to`.
fn add_to_root(case: &mut Case, name: &str, path: &str, make: &str) {
    let install = format!("to=%{{buildroot}}{path}; mkdir -p $(dirname $to)\n{make}");
    let preamble = format!(
        "{}\n%global __os_install_post %{{nil}}",
        Case::cuda("12.6").requires
    );
    let spec = small_spec(name, &preamble, &install) + path;
    case.project.write(&format!("{name}.spec"), spec);
    if !case.requires.contains(name) {
        case.configure(&format!("[targets.{name}]\nspec = '{name}.spec'\n"));
        case.requires.extend([" ", name]);
    }
}

#[test]
fn the_root_counts_by_what_the_compiler_reads_of_it() {
    let mut case = Case::cuda("12.6");
    let script = "printf '#include <limits.h>\\n__global__ void k(int *p) { *p = CHAR_BIT; }' >k.cu
                  /usr/local/cuda/bin/nvcc -arch=sm_80 -c k.cu";
    assert_eq!(case.build(script), [1, 0, 0]);
    for version in ["old", "new"] {
        add_to_root(
            &mut case,
            "extra",
            "/usr/include/unread.h",
            &format!("echo {version} >$to"),
        );
        assert_eq!(case.build(script), [0, 1, 0]);
        assert_eq!(case.misses(), [] as [Value; 0]);
    }

    let (header, library) = (
        "/usr/include/limits.h",
        "/usr/lib/x86_64-linux-gnu/libm.so.6",
    );
    let (cicc, shadow) = (
        "/usr/local/cuda-12.6/nvvm/bin/cicc",
        "/usr/local/include/limits.h",
    );
    let appended = |path, text| format!("cp {path} $to; chmod u+w $to; echo '{text}' >>$to");
    for (path, make, reason) in [
        (header, appended(header, "extern int added;"), "changed"),
        (cicc, appended(cicc, ""), "changed"),
        (library, appended(library, ""), "changed"),
        (shadow, appended(header, "extern int shadow;"), "is new"),
    ] {
        // Each is compared with the root of the one before, which lacks it.
        add_to_root(&mut case, "extra", path, &make);
        assert_eq!(case.build(script), [1, 0, 0], "{path}");
        let named = path
            .strip_prefix("/usr/local/include")
            .map_or(path, |_| "/usr/local/include");
        assert!(
            case.why().contains(&format!("{named} {reason}")),
            "{}",
            case.why()
        );
    }
}

#[test]
fn why_names_a_folder_that_changed() {
    let case = Case::gcc();
    for folder in ["old", "new"] {
        case.build(&format!(
            "mkdir {folder}; cd {folder}; echo 'int a;' >a.c; gcc -c a.c"
        ));
    }
    let reason = format!(
        "its folder changed from /build/{0}/old to /build/{0}/new",
        case.name
    );
    assert!(case.why().contains(&reason), "{}", case.why());
}
