//! Real build tools, unedited.

use super::{Machine, assert_counts};
use crate::support::Ran;

const CMAKE_LISTS: &str = "\
cmake_minimum_required(VERSION 3.21)
project(p CXX CUDA)
include_directories(include)
add_library(p STATIC src/a.cpp src/k.cu)
";

#[test]
fn cmake_builds_share_their_compiles_and_still_follow_their_headers() {
    let machine = Machine::new();
    // CMake links a trial program, and this toolkit has no `lib64`.
    let flags = "export LIBRARY_PATH=$(dirname $(readlink -f $CUDA_HOME/lib/libcudart_static.a))";
    for (name, generator, expected) in [
        ("one", "Ninja", [2, 0, 0]),
        ("two", "Ninja", [0, 2, 0]),
        ("three", "'Unix Makefiles'", [0, 2, 0]),
    ] {
        machine.check_out(name);
        machine
            .0
            .write(&format!("{name}/CMakeLists.txt"), CMAKE_LISTS);
        let configure = format!("cmake -B build -G {generator} -DCMAKE_CUDA_ARCHITECTURES=80");
        let build = format!("{flags}\ncmake --build build");
        let report = machine.cached(name, &format!("{flags}\n{configure}\n{build}"));
        assert_counts(&report, "compiles", expected);
        if expected[0] == 0 {
            assert_counts(&machine.cached(name, &build), "compiles", [0, 0, 0]);
            let edited = format!(
                "echo '#define FACTOR {}' >include/factor.h\n{build}",
                name.len()
            );
            assert_counts(&machine.cached(name, &edited), "compiles", [2, 0, 0]);
        }
    }
    assert!(machine.bytes("one/build/libp.a") != machine.bytes("two/build/libp.a"));
}

#[test]
fn a_makefile_finds_the_toolkit_beside_the_nvcc_on_its_path() {
    let machine = Machine::new();
    machine.check_out("one");
    let makefile = "TOP := $(dir $(realpath $(shell which nvcc)))..\n\
        all:\n\t$(CXX) -include cuda_runtime.h -I$(TOP)/include -Iinclude -c src/a.cpp\n\t$(TOP)/bin/ptxas --version\n";
    machine.0.write("one/Makefile", makefile);
    assert_counts(&machine.cached("one", "make"), "compiles", [1, 0, 0]);
    let named = machine.run("one", "CXX=/usr/bin/g++ specnix cached -- make");
    named.said(&["reused 1 of 1 compile"]);
    assert_counts(
        &machine.cached_with("one", "--store ~/other", "make; make"),
        "compiles",
        [1, 1, 0],
    );
}

#[test]
fn a_failure_is_the_compilers_own_and_the_status_is_the_builds() {
    let machine = Machine::new();
    machine.0.write("bad.c", "int main() { return missing; }");
    let run = |script| Ran::of(&mut machine.shell("", script));
    let (plain, launched) = (run("gcc -c bad.c"), run("specnix cc gcc -c bad.c"));
    assert_eq!((plain.code, plain.stderr), (launched.code, launched.stderr));
    assert_eq!(
        run("specnix cached -- sh -c 'exit 7'")
            .said(&["no compile came"])
            .code,
        Some(7)
    );
    assert_eq!(
        run("specnix cc no-such-cc -c bad.c")
            .said(&["cannot run no-such-cc"])
            .code,
        Some(127)
    );
    assert_eq!(
        run("echo 'int a;' | specnix cc gcc -E -P -")
            .succeeded()
            .stdout,
        "int a;\n"
    );
}

#[test]
fn pytorchs_one_variable_leads_to_nvcc_or_to_hipcc() {
    let machine = Machine::new();
    machine.check_out("one");
    let script = "$PYTORCH_NVCC -arch=sm_80 -Iinclude -c src/k.cu
        $PYTORCH_NVCC -DUSE_ROCM=1 --offload-arch=gfx90a -Iinclude -c src/h.hip";
    assert_counts(&machine.cached("one", script), "device_compiles", [2, 0, 0]);
}

#[test]
fn a_cluster_gives_what_the_machines_own_compilers_give_here() {
    let (machine, cluster) = (Machine::new(), crate::cluster::Buildbox::start());
    let script = "g++ -g -I../include -MD -c ../src/a.cpp
        nvcc -arch=sm_90 -lineinfo -I$PWD/../include -c ../src/k.cu
        hipcc --offload-arch=gfx90a -I../include -c ../src/h.hip
        echo $MAX_JOBS $MAKEFLAGS >jobs";
    machine.check_out("there");
    let options = format!("-j 2 --builders {}", cluster.address());
    let report = machine.cached_with("there/build", &options, script);
    assert_counts(&report, "compiles", [3, 0, 0]);
    // One step for g++, six for nvcc and four for clang.
    assert_eq!(report["builders"][0]["compiles"], 11, "{report:#}");
    assert_eq!(machine.0.read("there/build/jobs"), "130 -j130\n");
    machine.check_out("reusing");
    assert_counts(
        &machine.cached("reusing/build", script),
        "compiles",
        [0, 3, 0],
    );

    let alone = Machine::new();
    alone.check_out("here");
    assert_counts(&alone.cached("here/build", script), "compiles", [3, 0, 0]);
    for file in ["a.o", "a.d", "k.o", "h.o"] {
        let there = machine.bytes(&format!("there/build/{file}"));
        assert!(
            there == alone.bytes(&format!("here/build/{file}")),
            "{file}"
        );
    }
}
