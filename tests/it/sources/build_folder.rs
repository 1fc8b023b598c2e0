//! The folders that a package is compiled in hold no version and no random name.

use super::building::{project, seen};
use super::git::Upstream;
use crate::support::server::Server;
use crate::support::{Project, nonce};

#[test]
fn a_new_version_is_built_at_the_same_paths() {
    let server = Server::start();
    let upstream = Upstream::new();
    upstream.publish(&server);
    let prep = format!(
        "%setup -T -c\ngit clone -b v1 {} .\n\
         %build\n{{ pwd; cat %{{_builddir}}/t-%{{version}}/a.c; git rev-parse HEAD; }} >/tmp/seen",
        server.url("/main")
    );
    let project = project("", &prep, "");
    for version in ["Version: 1", "Version: 1.1"] {
        project.edit("t.spec", "Version: 1", version);
        project.build(&["t"]);
        let expected = format!("/build/BUILD/source\nold\n{}\n", upstream.commit);
        assert_eq!(seen(&project), expected);
    }
}

#[test]
fn a_spec_that_copies_its_folder_finds_a_folder() {
    let prep = "%setup -T -c\necho kept >a\n\
                %build\ncp -a ../t-1 ../copy\necho changed >../copy/a\ncat a >/tmp/seen";
    let project = project("", prep, "");
    project.build(&["t"]);
    assert_eq!(seen(&project), "kept\n");
}

#[test]
fn a_project_that_reads_its_folders_name_finds_rpms() {
    for (file, line) in [
        ("Makefile", "NAME := $(notdir $(CURDIR))"),
        (
            "CMakeLists.txt",
            "get_filename_component(name ${CMAKE_CURRENT_SOURCE_DIR} NAME)",
        ),
    ] {
        let prep = format!("%setup -T -c\necho '{line}' >{file}\n%build\nenv pwd -P >/tmp/seen");
        let project = project("", &prep, "");
        project.build(&["t"]);
        assert_eq!(seen(&project), "/build/BUILD/t-1\n");
    }
}

/// Builds a wheel twice, and returns the folders that its C file was compiled in.
fn wheel_folders(
    base: &str,
    requires: &str,
    backend: &str,
    build_file: (&str, &str),
) -> [String; 2] {
    let project = Project::new(&format!("[targets.t]\nspec = 't.spec'\nbase = '{base}'"));
    let (name, text) = build_file;
    project.write(name, text);
    project.write("t.c", "int t(void) { return 1; }\n");
    project.write(
        "pyproject.toml",
        format!("[build-system]\nrequires = []\nbuild-backend = '{backend}'\n[project]\nname = 't'\nversion = '1'\n\
                 [tool.scikit-build]\ninstall.strip = false\n"),
    );
    project.write(
        "t.spec",
        format!(
            "Name: t\nVersion: 1\nRelease: 1\nSummary: A test\nLicense: MIT\n\
             Source0: pyproject.toml\nSource1: {name}\nSource2: t.c\n\
             BuildRequires: gcc binutils python3-devel python3-pip {requires}\n\
             %description\nA test.\n%prep\n%setup -T -c\ncp %{{sources}} .\n\
             %build\n# %{{attempt}}\n%pyproject_wheel\n\
             %install\nmkdir -p %{{buildroot}}/usr/share/t\nunzip -j %{{_pyproject_wheeldir}}/*.whl '*.so'\n\
             readelf -wi *.so | sed -n 's/.*DW_AT_comp_dir.*: //p' >%{{buildroot}}/usr/share/t/seen\n\
             %files\n/usr/share/t\n"
        ),
    );
    [(); 2].map(|()| {
        project.build(&["t", "--define", &format!("attempt {}", nonce())]);
        seen(&project)
    })
}

#[test]
fn meson_python_compiles_in_a_steady_folder() {
    let meson = "project('t', 'c', version: '1')\n\
        import('python').find_installation(pure: false).extension_module('t', 't.c', install: true)";
    let requires = "meson patchelf python3-mesonpy";
    let folders = wheel_folders("bookworm", requires, "mesonpy", ("meson.build", meson));
    assert_eq!(folders, ["/build/BUILD/source/.pyproject-build\n"; 2]);
}

#[test]
fn scikit_build_core_compiles_in_a_steady_folder() {
    let cmake = "cmake_minimum_required(VERSION 3.15)\nproject(t C)\n\
                 add_library(t MODULE t.c)\ninstall(TARGETS t DESTINATION .)";
    let requires = "cmake ninja-build python3-scikit-build-core";
    let file = ("CMakeLists.txt", cmake);
    let folders = wheel_folders("trixie", requires, "scikit_build_core.build", file);
    assert_eq!(folders, ["/build/BUILD/source/.pyproject-build\n"; 2]);
}
