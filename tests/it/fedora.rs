//! What specs that were written for Fedora take for granted.

use specnix_resolve::BASES;

use crate::support::nix::Nix;
use crate::support::{Project, repository, shell, small_spec};

/// A project whose one target, `t`, is a spec of `tests/data/recipe`.
fn project_of(spec: &str) -> Project {
    let text = fs_err::read_to_string(repository("tests/data/recipe").join(spec)).unwrap();
    Project::of_specs(&[("t", &text)])
}

#[test]
fn a_root_has_what_triggers_generate_and_nix_generates_the_same() {
    let (project, nix) = (project_of("generated.spec"), Nix::new());
    project.copy("derivations/templates/flake.nix", "flake.nix");
    project.run(&["lock", "--results"]).succeeded();
    nix.fetch(&project, "t");
    nix.assert_same_payloads(&project, &project.build(&["t"])["targets"][0]);
}

#[test]
fn a_spec_may_copy_fedoras_config_guess_without_asking_for_it() {
    let script = "cp /usr/lib/rpm/redhat/config.{guess,sub} .; ./config.sub amd64-linux >name";
    let project = Project::of_specs(&[("t", &small_spec("t", "", script))]);
    project.build(&["t"]);
    assert_eq!(project.read("result/share/t/name"), "x86_64-pc-linux-gnu\n");
}

#[test]
fn tex_finds_its_files_and_fonts() {
    project_of("generated.spec").build(&["t", "--with", "tex"]);
}

#[test]
fn the_python_example_builds_on_every_base() {
    let project = Project::own();
    for base in BASES {
        let target = format!("example-pyproject-{base}").replace("-bookworm", "");
        project.build(&[&target]);
        let program = project.read("result/bin/hello-python");
        assert!(program.contains("from hello_python import main"), "{base}");
    }
}

#[test]
fn python_macros_work_with_a_tox_that_the_base_lacks() {
    let project = Project::own();
    let built = project.run(&["build", "--json", "test-python-macros"]);
    let report = built.said(&["so they come from PyPI", "tox 4."]).json();
    let packages = report["targets"][0]["payloads"].as_object().unwrap();
    let packages: Vec<_> = packages.keys().collect();
    assert_eq!(
        packages,
        ["python-sample", "python-sample+fast", "python-sample+slow"]
    );

    let installed = |file| project.read(&format!("result/lib/python3/dist-packages/{file}"));
    assert_eq!(installed("sample.py"), "#!/usr/bin/python3 -su\n");
    let metadata = installed("sample-1.dist-info/METADATA");
    let requires: Vec<_> = metadata.matches("Requires-Dist").collect();
    assert!(requires.len() == 1 && metadata.contains("packaging>=1\n"));
}

#[test]
fn a_macro_that_we_lack_is_an_error_at_its_line() {
    let spec = small_spec("t", "", "");
    for (old, new, line) in [
        ("\ncd ", "\n%other_build\ncd ", "t.spec:12"),
        ("\ncd ", "\ncp a %{_otherdir}\ncd ", "t.spec:12"),
        ("A test.\n", "A test.\n%other_subpkg -n a\n", "t.spec:9"),
    ] {
        let project = Project::of_specs(&[("t", &spec.replace(old, new))]);
        let planned = project.run(&["build", "--dry-run", "t"]);
        planned.failed_with(&["other", "is not defined", line]);
        project.run(&["eval", "t.spec"]).succeeded();
    }

    let project = Project::of_specs(&[("t", &(spec + "%check\n%other_test\n"))]);
    let plan = || project.run(&["build", "--dry-run", "t"]);
    plan().failed_with(&["`%other_test` is not defined"]);
    project.append("specnix.toml", "nocheck = true\n");
    plan().succeeded();
}

#[test]
fn an_archive_may_name_its_folder_otherwise_unless_for_another_version() {
    let preamble = "Source0: https://example.org/t.tar";
    let spec =
        small_spec("t", preamble, "cp %{_builddir}/t-1.2/file .") + "%prep\n%setup -qn t-1.2\n";
    let build = |folder: &str| {
        let project = Project::of_specs(&[("t", &spec)]);
        project.write(&format!("{folder}/file"), "");
        shell(&project, &format!("tar -cf t.tar {folder}"));
        project.run(&["build", "t"])
    };
    for folder in ["owner-t-0a1b2c3", "T-v1.2"] {
        build(folder)
            .succeeded()
            .said(&[&format!("unpacks to {folder}")]);
    }
    build("t-1.3").failed_with(&["cd: t-1.2"]);
}

#[test]
fn mingw_macros_run_a_tool_for_each_width() {
    let install = "%global mingw_build_win32 0\n%{_mingw} printenv CC >compilers\n\
                   %global mingw_build_win32 1\n%{_mingw} printenv CXX >>compilers";
    let project = Project::of_specs(&[("t", &small_spec("t", "", install))]);
    project.build(&["t"]);
    assert_eq!(
        project.read("result/share/t/compilers"),
        "x86_64-w64-mingw32-gcc\ni686-w64-mingw32-g++\nx86_64-w64-mingw32-g++\n"
    );
}

#[test]
fn macros_that_others_depend_on_have_their_values() {
    let project = Project::empty();
    let spec = small_spec("t", "", "").replace("Version: 1", "Version: 47.1~rc");
    project.write("t.spec", spec);
    let text = "%gnome_major_version %gnome_tarball_version %majmin_ver_kf6 %_kf6_plugindir \
                %_udevhwdbdir %toxenv %rocm_gpu_list_hipblaslt";
    let run = project
        .run(&["eval", "t.spec", "--expand", text])
        .succeeded();
    assert_eq!(
        run.stdout.trim_end(),
        "47 47.1.rc 47.1 /usr/lib/x86_64-linux-gnu/qt6/plugins/kf6 /usr/lib/udev/hwdb.d py311 \
         \"gfx90a:xnack+;gfx90a:xnack-;gfx942\""
    );
}

#[test]
fn an_egg_has_the_name_that_the_spec_lists() {
    let install = "mkdir -p %{buildroot}%{python3_sitelib}/t-1.egg-info";
    for name in ["t-1", "t-1-py%{python3_version}", "t-*-py?.*"] {
        let spec = small_spec("t", "BuildRequires: python3-devel", install);
        let spec = format!("{spec}%{{python3_sitelib}}/{name}.egg-info\n");
        Project::of_specs(&[("t", &spec)]).build(&["t"]);
    }
}

#[test]
fn a_noarch_spec_is_configured_for_the_builders_processor() {
    let project = Project::empty();
    project.write("t.spec", small_spec("t", "BuildArch: noarch", ""));
    let run = project.run(&["eval", "t.spec", "--expand", "%_host"]);
    assert_eq!(run.succeeded().stdout, "x86_64-redhat-linux-gnu\n");
}

#[test]
fn a_spec_that_leaves_its_list_to_the_user_locks_and_builds_only_with_one() {
    let project = Project::of_specs(&[("t", &small_spec("t", "", "echo %{amdgpu_targets} >list"))]);
    project.run(&["lock"]).succeeded();
    let built = project.run(&["build", "t"]);
    built.failed_with(&["line 13", "%amdgpu_targets is not defined"]);
    project.build(&["t", "--arch", "gfx942"]);
}
