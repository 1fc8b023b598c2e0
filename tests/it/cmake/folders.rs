//! `specnix build DIR` and `specnix init`.

use serde_json::{Value, json};
use specnix_base::digest::Digest;

use super::{example, folder, shell};
use crate::support::server::Server;
use crate::support::{Project, Ran, nonce};

fn arches(report: &Value) -> &Value {
    &report["targets"][0]["builds"][0]["arches"]
}

#[test]
fn the_example_gives_its_program_and_library_for_the_arch_asked() {
    let project = example();
    let report = project.build(&[".", "--arch", "90"]);
    assert_eq!(arches(&report), &json!(["sm_90"]));
    assert!(project.path("result/lib/libsquares.so").is_file());
    let ran = project.run(&["run", "--arch", "90", ".", "print-squares"]);
    // With no GPU it exits with 77, once its libraries have loaded.
    assert!(
        ran.code == Some(77) || ran.stdout.ends_with("36\n49\n"),
        "{}",
        ran.stderr
    );

    // Nothing that tools leave in the folder is a source, and a kept spec is the same build.
    shell(
        &project,
        "mkdir out copy; touch out/{CMakeCache.txt,a.o} CMakeCache.txt; echo 'gitdir: ../gone' >copy/.git",
    );
    project.run(&["cache", "keygen", "team"]).succeeded();
    project.run(&["init", "--arch", "90"]).succeeded();
    for target in [".", "squares"] {
        let again = project.build(&[target, "-o", "other-link"]);
        assert_eq!(again["steps"]["built"], 0);
        assert_eq!(again["targets"][0]["path"], report["targets"][0]["path"]);
    }
}

#[test]
fn four_commands_lead_from_a_repository_to_a_teammates_hit() {
    let (project, cache, mut teammate) = (example(), Project::empty(), Project::empty());
    let cache = cache.dir().to_str().unwrap();
    project.run(&["init", "--arch", "90"]).succeeded();
    project.run(&["cache", "keygen", "team"]).succeeded();
    let push = [
        "cache",
        "push",
        cache,
        ".",
        "--key",
        "team.secret",
        "--private",
    ];
    project.run(&push).succeeded();

    let clone = format!(
        "git add -A; git commit -qm all; git clone -q . '{}/clone'",
        teammate.dir().display()
    );
    shell(&project, &clone);
    assert!(!teammate.path("clone/team.secret").exists());
    teammate.store = teammate.path("store");
    let trust = ["--trust", "clone/team.public"];
    let report = teammate.build(&[&["clone", "--cache", cache, "--offline"][..], &trust].concat());
    assert_eq!(report["steps"]["built"], 0);
    assert!(teammate.path("result/bin/print-squares").is_file());
}

#[test]
fn install_rules_hold_and_each_edit_is_built_and_ignored_files_stay_out() {
    let project = folder(
        "project(notes NONE)\ninstall(DIRECTORY . DESTINATION share/notes PATTERN redhat* EXCLUDE)",
    );
    shell(&project, "git init -q; echo .env >.gitignore; touch .env");
    for _ in 0..3 {
        let text = nonce();
        project.write("note", &text);
        // The second is a build with nothing to do, which must not be replayed after an edit.
        for _ in 0..2 {
            project.build(&["."]);
            assert_eq!(project.read("result/share/notes/note"), text);
        }
    }
    assert_eq!(
        fs_err::read_dir(project.path("result/share/notes"))
            .unwrap()
            .count(),
        2
    );
    let refused = project.run(&["build", ".", "--arch", "90"]);
    refused.failed_with(&["does not use CUDA", "cmake_options"]);

    project.run(&["init"]).succeeded();
    project
        .run(&["bundle", ".", "-o", ".git/bundle"])
        .succeeded();
    project
        .run(&["bundle", "--unpack", ".git/bundle", "-o", ".git/copy"])
        .succeeded();
    let [own, copy] =
        [".", ".git/copy"].map(|it| project.build(&[it])["targets"][0]["path"].take());
    assert_eq!(own, copy);
}

#[test]
fn what_fetchcontent_would_download_is_a_source_and_keeps_its_hash() {
    let other = Project::plain();
    other.write("top/CMakeLists.txt", "get_filename_component(name ${CMAKE_CURRENT_LIST_DIR} NAME)\ninstall(FILES CMakeLists.txt DESTINATION share/${name})");
    shell(
        &other,
        "tar -czf a.tgz top; cd top; git init -q; git add -A; git commit -qm all; git tag v1",
    );
    let archive = fs_err::read(other.path("a.tgz")).unwrap();
    let hash = Digest::of(&archive).to_string();
    let server = Server::start();
    server.serve("/a.tgz", archive);
    let packed = server.url("/a.tgz");
    let url = format!("file://{}", other.dir().display());
    let project = folder(&format!(
        "project(user NONE)\ninclude(FetchContent)\n\
         FetchContent_Declare(Cloned GIT_REPOSITORY {url}/top GIT_TAG v1)\n\
         FetchContent_Declare(packed URL {packed} URL_HASH SHA256={hash})\n\
         FetchContent_MakeAvailable(Cloned packed)"
    ));
    let build = || {
        Ran::of(
            project
                .command(&["build", "."])
                .env("SPECNIX_ALLOW_READ", other.dir()),
        )
    };
    build().succeeded();
    for name in ["cloned", "packed"] {
        assert!(
            project
                .path(&format!("result/share/{name}/CMakeLists.txt"))
                .is_file()
        );
    }
    project.edit("CMakeLists.txt", &hash, &"0".repeat(64));
    build().failed_with(&["packed.archive: FAILED"]);
}

#[test]
fn a_hip_folder_gets_a_base_and_a_compiler_that_fit() {
    let project = folder("project(fill HIP)\nadd_library(fill SHARED fill.hip)");
    project.write(
        "fill.hip",
        "#include <hip/hip_runtime.h>\n__global__ void fill(int *p) { *p = 1; }\n",
    );
    // With this, the choice of a base reads no live index.
    project.edit(
        "specnix.lock",
        "\n[generated.",
        "\n[bases]\nfill = \"trixie\"\n\n[generated.",
    );
    assert_eq!(
        arches(&project.build(&[".", "--arch", "gfx90a"])),
        &json!(["gfx90a"])
    );
}

#[test]
fn cmake_in_a_written_spec_finds_nvcc_and_the_arches() {
    let project = Project::new(
        "[targets.t]\nspec = 't.spec'\nsources.Source0 = 's'\n[sources.s]\npath = 'src'",
    );
    project.copy("examples/cmake-cuda", "src");
    project.write("src/CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(t CUDA)\nadd_library(t squares.cu)\ninstall(TARGETS t DESTINATION lib64)");
    project.write(
        "t.spec",
        "Name: t\nVersion: 1\nRelease: 1\nSummary: A test\nLicense: MIT\nSource0: t.tar\nBuildSystem: cmake\n\
         BuildRequires: cmake gcc-c++ cuda-nvcc-12-6 cuda-cudart-devel-12-6\n%description\nA test.\n%files\n/usr/lib64/*\n",
    );
    assert_eq!(
        arches(&project.build(&["t", "--arch", "86"])),
        &json!(["sm_86"])
    );
}

#[test]
fn a_folder_that_cmake_would_refuse_is_refused_at_its_line() {
    let project = folder("project(a\n");
    project
        .run(&["build", "."])
        .failed_with(&["CMakeLists.txt:2", "never closed"]);
    project.write("sub/file", "");
    project
        .run(&["build", "./sub"])
        .failed_with(&["no CMakeLists.txt in"]);
}

#[test]
fn init_keeps_the_release_of_cuda_that_build_takes() {
    let project = example();
    let init = ["init", "--arch", "90", "--define", "cuda_release 12.6"];
    project.run(&init).succeeded();
    let steps = project.run(&["graph", "."]).succeeded().stdout;
    assert!(steps.contains("cuda-12.6"), "{steps}");
    assert!(!steps.contains("cuda-12.9"), "{steps}");
}
