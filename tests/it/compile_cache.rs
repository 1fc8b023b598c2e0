//! The compile cache, with the real gcc and nvcc in the real sandbox.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::support::case::Case;
use crate::support::{Project, nonce, small_spec};

pub(crate) fn nvcc_for(arches: &[u32]) -> String {
    let flags = arches
        .iter()
        .map(|arch| format!("-gencode arch=compute_{arch},code=sm_{arch}"));
    let flags: Vec<_> = flags.collect();
    format!(
        "/usr/local/cuda/bin/nvcc {} -c k.cu -o k.o\nsha256sum k.o >$out/hash\n",
        flags.join(" ")
    )
}

pub(crate) const KERNEL: &str = "echo '__global__ void k(int *p) { *p = 1; }' >>k.cu\n";

#[test]
fn a_new_arch_list_costs_only_its_new_arches() {
    let case = Case::cuda("12.6");
    let build = |arches: &[u32]| case.build(&format!("{KERNEL}{}", nvcc_for(arches)));
    assert_eq!(build(&[75, 86]), [2, 0, 0]);
    assert_eq!(build(&[86, 75]), [0, 2, 0]);
    assert_eq!(build(&[86]), [0, 1, 0]);
    assert_eq!(build(&[75, 86, 90]), [1, 2, 0]);
    assert!(
        case.why()
            .contains("compiled k.cu for sm_90, because\n    the arch list changed")
    );

    let pieced_together = case.result("hash");
    let script = format!("{KERNEL}{}", nvcc_for(&[75, 86, 90]));
    assert_eq!(case.build_with(&script, &["--no-compile-cache"]), [0, 0, 1]);
    assert_eq!(case.result("hash"), pieced_together);
}

#[test]
fn a_text_that_depends_on_the_arch_list_is_recompiled_and_why_says_so() {
    let case = Case::cuda("12.6");
    let source = format!("echo '#include <cub/util_arch.cuh>' >k.cu\n{KERNEL}");
    assert_eq!(
        case.build(&format!("{source}{}", nvcc_for(&[86]))),
        [1, 0, 0]
    );
    assert_eq!(
        case.build(&format!("{source}{}", nvcc_for(&[75, 86]))),
        [2, 0, 0]
    );
    assert!(
        case.why()
            .contains("unless the target sets `cub-by-arch = true`"),
        "{}",
        case.why()
    );
}

fn split_and_cached_compiles_equal_whole_ones(version: &str) {
    // The broken unit is the one that runs whole.
    let whole = Case::cuda(version).compare(include_str!("../data/compile/cuda-cases.sh"), 7, 1);
    assert!(whole["anonymous/stderr"].contains("\"unused\" was declared"));
    assert!(whole["anonymous/deps"].contains("own\\ header.h"));
    assert!(whole["broken/stderr"].contains("\"missing\" is undefined"));
    assert_eq!(
        whole.keys().filter(|name| name.contains(".o.txt")).count(),
        6
    );
}

#[test]
fn split_and_cached_compiles_equal_whole_ones_on_cuda_12_6() {
    split_and_cached_compiles_equal_whole_ones("12.6");
}

#[test]
fn split_and_cached_compiles_equal_whole_ones_on_cuda_12_9() {
    split_and_cached_compiles_equal_whole_ones("12.9");
}

#[test]
fn split_and_cached_compiles_equal_whole_ones_on_cuda_13_0() {
    split_and_cached_compiles_equal_whole_ones("13.0");
}

#[test]
fn split_and_cached_compiles_equal_whole_ones_on_cuda_13_5() {
    split_and_cached_compiles_equal_whole_ones("13.5");
}

#[test]
fn with_debug_info_on_cuda_13_a_new_arch_costs_only_itself() {
    let case = Case::cuda("13.0");
    let script = |arches| format!("{KERNEL}export NVCC_APPEND_FLAGS=-G\n{}", nvcc_for(arches));
    assert_eq!(case.build(&script(&[90])), [1, 0, 0]);
    assert_eq!(case.build(&script(&[80, 90])), [1, 1, 0]);
}

/// A program that prints what went into it. `first` is searched before `second`.
const SOURCES: &str = r#"mkdir first second
echo '#define WORD "header"' >second/word.h
printf data >data
cat >main.c <<'END'
#include <stdio.h>
#include <word.h>
#if __has_include("optional.h")
#include "optional.h"
#endif
asm(".data\ndata: .incbin \"data\"\n.byte 0\n.text");
extern char data[];
int main(void) { puts(WORD); puts(data); puts(FLAG); }
END
compiler=gcc flag='-DFLAG="flag"'
"#;
const COMPILE: &str = "\n$compiler $flag -Ifirst -Isecond -c main.c -o main.o
sha256sum main.o >$out/hash
gcc main.o -o main
./main | xargs >$out/said\n";

#[test]
fn whatever_a_compile_depends_on_is_a_miss_that_why_names() {
    let mut case = Case::gcc();
    let mut script = SOURCES.to_owned();
    case.build(&format!("{script}{COMPILE}"));
    assert_eq!(case.result("said"), "header data flag");
    for (change, said, reason) in [
        (
            "echo '#define WORD \"edited\"' >second/word.h",
            "edited data flag",
            "second/word.h changed",
        ),
        (
            "echo '#define WORD \"shadow\"' >first/word.h",
            "shadow data flag",
            "first/word.h is new",
        ),
        ("printf bytes >data", "shadow bytes flag", "data changed"),
        (
            "flag='-DFLAG=\"other\"'",
            "shadow bytes other",
            "`-DFLAG=\"other\"` is new",
        ),
        (
            "echo '#define WORD \"found\"' >optional.h",
            "found bytes other",
            "optional.h is new",
        ),
        (
            "export CPATH=/build/more",
            "found bytes other",
            "the variable CPATH changed",
        ),
    ] {
        script.extend([change, "\n"]);
        case.build(&format!("{script}{COMPILE}"));
        assert_eq!(case.result("said"), said);
        assert!(
            case.why().contains(reason),
            "no `{reason}` in:\n{}",
            case.why()
        );
    }

    let unrelated =
        "touch -d tomorrow main.c first/unused.h\nexport MAKEFLAGS=-j9 SOURCE_DATE_EPOCH=9";
    case.build(&format!("{script}{unrelated}{COMPILE}"));
    assert_eq!(case.misses(), [] as [Value; 0]);

    case.requires = Case::cuda("12.6").requires;
    case.build(&format!("{script}{COMPILE}"));
    assert_eq!(case.misses(), [] as [Value; 0]);
}

#[test]
fn the_date_counts_only_for_a_unit_that_uses_it() {
    let case = Case::gcc();
    for (date, said) in [(0, "Jan 1 1970"), (86400, "Jan 2 1970")] {
        case.build(&format!(
            "{SOURCES}flag=-DFLAG=__DATE__ SOURCE_DATE_EPOCH={date}{COMPILE}"
        ));
        assert_eq!(case.result("said"), format!("header data {said}"));
        assert_eq!(case.misses()[0]["whole"], false);
    }
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let case = Case::gcc();
    // The object is one that no other test makes.
    let script = format!("{SOURCES}printf {} >data{COMPILE}", case.name);
    case.build(&script);
    let hash = case.result("hash");
    let blobs = case.project.store.join("cache/compile-2/blobs");
    let blob = blobs.join(&hash[..2]).join(&hash[2..64]);
    let cut_short = fs_err::read(&blob).unwrap()[..9].to_vec();
    for damage in [
        cut_short,
        zstd::bulk::compress(b"another object", 1).unwrap(),
    ] {
        fs_err::write(&blob, damage).unwrap();
        case.build(&script);
        assert_eq!(case.result("hash"), hash);
        assert!(case.why().contains("damaged"), "{}", case.why());
    }
    case.build(&script);
    assert_eq!(case.misses(), [] as [Value; 0]);
}

#[test]
fn a_killed_build_compiles_only_what_was_left() {
    let case = Case::gcc();
    let script = |halfway: &str| {
        format!(
            "for n in $(seq 20); do\necho \"int f$n(void) {{ return $n; }}\" >$n.c\ngcc -g -c $n.c\n\
             [ $n != 10 ] || {halfway}\ndone\ncat *.o | sha256sum >$out/hash"
        )
    };
    case.write(&script("{ echo half$((0))way; sleep 600; }"));
    let mut command = case.project.command(&["build", "-v", &case.name]);
    let mut build = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(build.stderr.take().unwrap()).lines();
    let reached = lines.any(|line| line.unwrap().ends_with("> half0way"));
    build.kill().unwrap();
    build.wait().unwrap();
    assert!(reached);

    case.write(&script("true"));
    (case.project.run(&["build", &case.name]).succeeded()).said(&["20 units done, 10 reused"]);
    let compiled: Vec<_> = case
        .misses()
        .iter()
        .map(|miss| miss["unit"].clone())
        .collect();
    assert_eq!(
        compiled,
        (11..=20).map(|n| format!("{n}.c")).collect::<Vec<_>>()
    );
    let resumed = case.result("hash");
    case.build_with(&script("true"), &["--no-compile-cache"]);
    assert_eq!(case.result("hash"), resumed);
}

#[test]
fn a_spec_with_tools_of_its_own_runs_whole_and_leaves_nothing_for_others() {
    let case = Case::cuda("12.6");
    let commands = "echo 'int a;' >a.c; cp a.c a.cpp; mkdir -p own
gcc -Bown/ -c a.c -o prefix.o
PATH=$PWD/own:$PATH gcc -c a.c -o path.o
/usr/local/cuda/bin/nvcc -ccbin own/g++ -c a.cpp -o ccbin.o
gcc -fplugin=own/plugin.so -c a.c -o plugin.o 2>/dev/null || echo absent >plugin.o
grep -l marked *.o | xargs >$out/marked\n";
    let tools = r#"mkdir own
printf '#!/bin/sh\necho "marked: .byte 0" | exec /usr/bin/as "$@" -\n' >own/as
printf '#!/bin/sh\nexec /usr/bin/g++ -Wa,--defsym,marked=1 "$@"\n' >own/g++
chmod +x own/*
echo 'int plugin_is_GPL_compatible; extern void *asm_out_file; int fputs(const char *, void *);
void register_callback(const char *, int, void *, void *);
static void mark(void) { fputs("marked: .byte 0\n", asm_out_file); }
int plugin_init(void) { register_callback("plugin", 5, mark, 0); return 0; }' |
gcc -w -shared -fPIC -x c - -o own/plugin.so
"#;
    case.build(&format!("{tools}{commands}"));
    assert_eq!(case.result("marked"), "ccbin.o path.o plugin.o prefix.o");
    let misses = case.misses();
    assert_eq!(misses.len(), 4);
    for miss in misses {
        assert!(
            miss["reasons"][0]
                .as_str()
                .unwrap()
                .contains("from outside the root"),
            "{miss}"
        );
    }
    case.build(&format!(
        "mkdir own; ln -s /usr/bin/g++ own/g++\n{commands}"
    ));
    assert_eq!(case.result("marked"), "");
}

#[test]
fn a_header_that_is_swapped_during_compiles_never_gives_another_the_wrong_object() {
    let case = Case::gcc();
    let prepare =
        "printf '#include <stdio.h>\\n#include \"n.h\"\\nint main(void) { return N; }' >a.c
put() { echo \"#define N $1\" >new.h; mv new.h n.h; }; put 1\n";
    case.build(&format!(
        "{prepare}(set +x; until [ -e stop ]; do put 1; put 2; done) &
for n in $(seq 10); do gcc -c a.c -o $n.o; done; touch stop; wait"
    ));
    case.build(&format!(
        "{prepare}for value in 1 2; do put $value; for n in $(seq 10); do
gcc -c a.c -o $n.o; gcc $n.o; ./a.out || printf $? >>$out/said; done; done"
    ));
    assert_eq!(case.result("said"), "11111111112222222222");
}

#[test]
fn links_to_the_hosts_files_are_neither_read_nor_written() {
    let case = Case::gcc();
    let outside = tempfile::tempdir().unwrap();
    let file = outside.path().join("host.h");
    fs_err::write(&file, "int of_the_host;").unwrap();
    let (file, folder) = (file.display(), outside.path().display());
    case.build(&format!(
        "ln -s {file} direct.h; ln -s {folder} folder; ln -s ../../../../../../../../..{file} up.h
for name in direct.h folder/host.h up.h {file}; do
echo \"#include \\\"$name\\\"\" >a.c; gcc -c a.c 2>>$out/said || true; done
echo 'int a;' >a.c; ln -s {file} a.d; gcc -MD -c a.c || true; gcc -c a.c -o folder/a.o || true"
    ));
    assert_eq!(
        case.result("said")
            .matches("No such file or directory")
            .count(),
        4
    );
    assert_eq!(fs_err::read_dir(outside.path()).unwrap().count(), 1);
    assert_eq!(
        fs_err::read_to_string(file.to_string()).unwrap(),
        "int of_the_host;"
    );
}

#[test]
fn all_sandboxes_share_the_job_slots() {
    let script = "cd /build; echo 'int a;' >a.c
cat >timed <<'END'
#!/bin/bash
echo $EPOCHREALTIME 1 >>times; sleep 0.05; \"$@\"; echo $EPOCHREALTIME -1 >>times
END
chmod +x timed
for n in $(seq 8); do gcc -wrapper ./timed -S a.c -o $n.s & done; wait; cp times \"$OLDPWD\"";
    let spec = |name| {
        small_spec(
            name,
            "BuildRequires: gcc-c++",
            &format!("# {}\n{script}", nonce()),
        )
    };
    let project = Project::of_specs(&[("left", &spec("left")), ("right", &spec("right"))]);
    project.build(&["-j2", "left", "right"]);

    let times =
        project.read("result/share/left/times") + &project.read("result-2/share/right/times");
    let mut events: Vec<_> = times
        .lines()
        .map(|line| line.split_once(' ').unwrap())
        .collect();
    events.sort_unstable();
    assert_eq!(events.len(), 32);
    let mut running = 0;
    for (_, change) in events {
        running += change.parse::<i32>().unwrap();
        assert!(running <= 2, "{times}");
    }
}

#[test]
fn why_names_what_changed_in_a_package_step() {
    let case = Case::gcc();
    case.write("true");
    assert!(
        case.why()
            .contains("would be built, because\n  it was never built")
    );
    case.build("echo old");
    assert!(case.why().contains("is up to date"));
    case.project
        .edit(&format!("{}.spec", case.name), "echo old", "echo new");
    let why = case.why();
    assert!(
        why.contains("would be built") && why.contains("install changed"),
        "{why}"
    );
}

#[test]
#[ignore = "takes about two minutes of CPU"]
fn a_unit_of_cutlass_is_the_same_split_cached_and_whole() {
    let project = Project::own();
    let target = "[targets.unit]\nspec = 'tests/data/compile/cutlass-unit.spec'\n\
                  sources = { Source0 = 'cutlass-wheel' }\n";
    project.append("specnix.toml", target);
    for version in ["12.6", "12.9"] {
        let (version, folder) = (
            format!("cuda_version {version}"),
            format!("folder {}", nonce()),
        );
        let report = project.build(&["unit", "--define", &version, "--define", &folder]);
        let counts = serde_json::json!({"run": 2, "reused": 2, "whole": 0});
        assert_eq!(report["device_compiles"], counts);
    }
}
