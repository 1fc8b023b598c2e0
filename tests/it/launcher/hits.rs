//! What is a hit, and what is not.

use super::{Machine, assert_counts, assert_reason};

/// As `CMake` writes them, with every path from `/`.
const ALL_THREE: &str = r#"top=$(dirname $PWD)
    g++ -g -I$top/include -MD -MF $PWD/a.d -c $top/src/a.cpp -o $PWD/a.o
    echo "-I\"$top/include\"" >includes.rsp
    nvcc -g -lineinfo $NVIDIA --options-file includes.rsp -MD -c $top/src/k.cu -o k.o
    hipcc -g $AMD -I$top/include -MD -c $top/src/h.hip -o h.o"#;
const ONE_ARCH: &str = "NVIDIA='-gencode arch=compute_80,code=sm_80' AMD=--offload-arch=gfx90a\n";
const GCC: &str = "g++ -I../first -I../include -c ../src/a.cpp";

#[test]
fn another_checkout_takes_the_teams_compiles_and_a_new_arch_costs_only_itself() {
    let (machine, script) = (Machine::new(), [ONE_ARCH, ALL_THREE].concat());
    for name in ["one", "far/away/two", "three"] {
        machine.check_out(name);
    }
    machine.run("", "specnix cache keygen team");
    let first = machine.cached_with(
        "one/build",
        "--cache ../../team --push --key ~/team.secret",
        &script,
    );
    assert_counts(&first, "compiles", [3, 0, 0]);
    assert_counts(&first, "device_compiles", [2, 0, 0]);

    let team = "--store ~/second --cache ~/team --trust ~/team.public";
    let second = machine.cached_with("far/away/two/build", team, &script);
    assert_counts(&second, "compiles", [0, 3, 0]);
    assert!(second["saved_seconds"].as_f64().unwrap() > 0.0);
    // With no trust in the team, it compiles all by itself, to the same bytes.
    let third = machine.cached_with("three/build", "--store ~/third --cache ~/team", &script);
    assert_counts(&third, "compiles", [3, 0, 0]);
    for name in ["far/away/two", "three"] {
        for unit in ["a", "k", "h"] {
            let object = |name| machine.bytes(&format!("{name}/build/{unit}.o"));
            assert!(object(name) == object("one"), "{name} {unit}");
            let header = machine.0.path(&format!("{name}/include/factor.h"));
            let depfile = machine.0.read(&format!("{name}/build/{unit}.d"));
            assert!(depfile.contains(header.to_str().unwrap()), "{depfile}");
        }
    }

    let more = "NVIDIA+=' -gencode arch=compute_90,code=sm_90' AMD+=' --offload-arch=gfx1030'\n";
    let added = machine.cached_with(
        "far/away/two/build",
        team,
        &[ONE_ARCH, more, ALL_THREE].concat(),
    );
    assert_counts(&added, "device_compiles", [2, 2, 0]);
    assert_eq!(added["arches"]["sm_80"]["reused"], 1);
    assert_eq!(added["arches"]["gfx90a"]["reused"], 1);
    let shown = machine
        .run("", "specnix --store second cached --stats")
        .stdout;
    assert!(
        shown.contains("the arch list changed from sm_80 to sm_80,sm_90"),
        "{shown}"
    );
}

#[test]
fn a_push_sends_no_compile_of_an_earlier_build_and_no_source_text() {
    let machine = Machine::new();
    machine.check_out("one");
    let script = "nvcc -I../include -c ../src/k.cu";
    machine.0.write(
        "one/include/factor.h",
        "#define FACTOR 2\nconst char *volatile fork_ = \"MARK_OF_FORK\";",
    );
    machine.cached("one/build", script);
    machine.0.write(
        "one/include/factor.h",
        "#define FACTOR 2\ninline int MARK_OF_SOURCE() { return 1; }",
    );
    machine.run("", "specnix cache keygen team");
    machine.cached_with(
        "one/build",
        "--cache ~/team --push --key ~/team.secret",
        script,
    );
    let files = walkdir::WalkDir::new(machine.0.path("team"))
        .into_iter()
        .flatten();
    let files = files.filter_map(|it| fs_err::read(it.path()).ok());
    let sent: Vec<_> = files
        .flat_map(|it| zstd::decode_all(&it[..]).unwrap_or(it))
        .collect();
    let has = |text: &str| memchr::memmem::find(&sent, text.as_bytes()).is_some();
    assert!(has("_Z6launchPi") && !has("MARK_OF"));
}

#[test]
fn an_unchanged_hip_unit_does_not_start_hipcc() {
    let machine = Machine::new();
    machine.check_out("one");
    let script = "chmod +x ~/bin/hipcc
        for _ in 1 2; do
            strace -fqq -e trace=execve -o ~/calls specnix cc ~/bin/hipcc --offload-arch=gfx90a -I../include -c ../src/h.hip
        done";
    machine
        .0
        .write("bin/hipcc", "#!/bin/sh\nexec /usr/bin/hipcc \"$@\"\n");
    machine.run("one/build", script);
    let calls = machine.0.read("calls");
    assert_eq!(calls.matches("execve(").count(), 1, "{calls}");
}

#[test]
fn each_change_to_what_a_compile_looked_at_is_a_miss_that_is_named() {
    let machine = Machine::new();
    machine.check_out("one");
    assert_counts(&machine.cached("one/build", GCC), "compiles", [1, 0, 0]);
    for (change, reason) in [
        (
            "touch ../include/unused.h ../src/a.cpp; PATH=$PATH:~/bin",
            "",
        ),
        (
            "touch -r ../include/factor.h ~/time; sed s/2/3/ ../include/factor.h >~/new
          cat ~/new >../include/factor.h; touch -r ~/time ../include/factor.h",
            "../include/factor.h changed",
        ),
        (
            "mkdir ../first; echo '#define FACTOR 4' >../first/factor.h",
            "../first is new",
        ),
        ("export CPATH=/nowhere", "the variable CPATH changed"),
    ] {
        let report = machine.cached("one/build", &format!("{change}\n{GCC}"));
        let is_hit = reason.is_empty();
        assert_counts(&report, "compiles", [(!is_hit).into(), is_hit.into(), 0]);
        assert_reason(&report, reason);
        machine.run(
            "one/build",
            &format!("mv a.o cached.o; {GCC}; cmp a.o cached.o"),
        );
    }
}

#[test]
fn a_path_that_must_reach_the_output_is_a_miss_elsewhere() {
    let machine = Machine::new();
    for (script, reason) in [
        (
            "g++ -I../include -DDATA=$PWD -c ../src/a.cpp",
            "the argument `-DDATA=",
        ),
        (
            "g++ -g -gsplit-dwarf=single -c ../src/a.cpp -I../include 2>/dev/null ||
          g++ -g -fdebug-prefix-map=/no=/where -I../include -c ../src/a.cpp",
            "its folder changed",
        ),
        (
            "SPECNIX_KEEP_PATHS=1 g++ -g -O1 -I../include -c ../src/a.cpp",
            "its folder changed",
        ),
    ] {
        for name in ["one", "two"] {
            machine.check_out(name);
            let report = machine.cached(&format!("{name}/build"), script);
            assert_eq!(report["compiles"]["reused"], 0, "{report:#}");
            if name == "two" {
                assert_reason(&report, reason);
            }
        }
    }
}

#[test]
fn a_header_that_is_named_from_the_top_stays_that_file_in_a_copied_checkout() {
    let machine = Machine::new();
    machine.check_out("one");
    let own = machine.0.path("one/include/own.h");
    machine.0.write("one/include/own.h", "#define FACTOR 2\n");
    machine.0.write(
        "one/include/factor.h",
        format!("#include \"{}\"\n", own.display()),
    );
    machine.cached("one/build", GCC);
    machine.run(
        "",
        "cp -a one two; echo '#define FACTOR 3' >one/include/own.h",
    );
    assert_counts(&machine.cached("two/build", GCC), "compiles", [1, 0, 0]);
}

#[test]
fn what_depends_on_more_than_files_runs_whole() {
    let machine = Machine::new();
    machine.check_out("one");
    machine.0.write(
        "bin/g++",
        "#!/bin/sh\nexec /usr/bin/g++ $SITE_FLAGS \"$@\"\n",
    );
    machine
        .0
        .write("one/src/dated.c", "const char *when = __TIME__;");
    let wrapped = "specnix cc ~/bin/g++ -I../include -c ../src/a.cpp";
    assert_counts(
        &machine.cached("one/build", &format!("chmod +x ~/bin/g++; {wrapped}")),
        "compiles",
        [1, 0, 0],
    );
    for (script, reason) in [
        (
            &*format!("SITE_FLAGS=-O2 {wrapped}"),
            "reads the variable SITE_FLAGS",
        ),
        (&format!("{GCC} -march=native"), "for this machine alone"),
        ("gcc -c ../src/dated.c", "uses the clock"),
        ("specnix cc /usr/bin/c99 -c ../src/dated.c", ""),
    ] {
        let report = machine.cached("one/build", script);
        assert_counts(&report, "compiles", [0, 0, 1]);
        assert_reason(&report, reason);
    }
}

#[test]
fn the_cache_keeps_within_its_size() {
    let machine = Machine::new();
    machine
        .0
        .write(".config/specnix/config.toml", "cc-cache-size = '500 kB'");
    let script = "for n in $(seq 12); do
            head -c 100000 /dev/urandom >blob; echo 'asm(\".incbin \\\"blob\\\"\");' >$n.c; gcc -c $n.c
        done";
    assert_counts(&machine.cached("", script), "compiles", [12, 0, 0]);
    let files = walkdir::WalkDir::new(machine.0.path("store/cache/compile-host-2")).into_iter();
    let files = files.flatten().filter(|it| it.file_type().is_file());
    let bytes: u64 = files.map(|it| it.metadata().unwrap().len()).sum();
    assert!((100_000..500_000).contains(&bytes), "{bytes}");
}

#[test]
fn a_compile_that_names_no_output_is_shared_by_folders_of_any_name() {
    let machine = Machine::new();
    for (name, expected) in [("one", [1, 0, 0]), ("two", [0, 1, 0])] {
        machine.check_out(name);
        let report = machine.cached(name, "nvcc -Iinclude -c src/k.cu");
        assert_counts(&report, "device_compiles", expected);
    }
}
