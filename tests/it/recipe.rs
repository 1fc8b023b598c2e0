//! How a spec is built: `%prep`, the sections, `%files`, debug info and the output checks.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::support::{Project, Ran, nonce, repository, small_spec};

/// A project whose one target `name` is this spec, beside the sources that the test specs use.
fn project_with_sources(name: &str, spec: &str) -> Project {
    let project = Project::of_specs(&[(name, spec)]);
    let script = repository("tests/data/recipe/make-sources.sh");
    Ran::of(Command::new("bash").arg(script).current_dir(project.dir())).succeeded();
    project
}

fn data(file: &str) -> String {
    fs_err::read_to_string(repository(&format!("tests/data/recipe/{file}"))).unwrap()
}

/// Where a package of the first target lies on this machine. The view lies beside it.
fn payload(report: &Value, package: &str) -> PathBuf {
    let target = &report["targets"][0];
    let name = target["payloads"][package]
        .as_str()
        .unwrap()
        .trim_start_matches("/nix/store/");
    PathBuf::from(target["path"].as_str().unwrap()).with_file_name(name)
}

fn assert_same_report_as_rpm(name: &str) {
    let project = project_with_sources(name, &data(&format!("{name}.spec")));
    let report = payload(&project.build(&[name]), name).join("report");
    let expected = data(&format!("{name}.expected"));
    assert_eq!(
        fs_err::read_to_string(report).unwrap(),
        expected.split_once('\n').unwrap().1
    );
}

#[test]
fn setup_unpacks_as_rpm_does() {
    assert_same_report_as_rpm("setup");
}

#[test]
fn patches_apply_as_in_rpm() {
    assert_same_report_as_rpm("patch");
}

/// A line of `attributes`, as `record.sh` has rpm print it.
fn in_rpm_words(package: &str, line: &str) -> String {
    let (fields, marks) = line.rsplit_once('\t').unwrap();
    let letters = [
        ("doc", "d"),
        ("config", "c"),
        ("noreplace", "n"),
        ("ghost", "g"),
        ("license", "l"),
    ];
    let flags: String = letters
        .iter()
        .filter(|(mark, _)| marks.contains(mark))
        .map(|(_, letter)| *letter)
        .collect();
    let language = marks
        .strip_prefix("lang(")
        .unwrap_or_default()
        .trim_end_matches(')');
    format!("{package} {} {flags} {language}", fields.replace('\t', " "))
        .trim_end()
        .to_owned()
}

#[test]
fn files_are_packaged_as_rpm_does() {
    // The version tells this build's output from earlier ones in the shared store.
    let version = nonce();
    let spec = data("files.spec").replace("Version: 1", &format!("Version: {version}"));
    let report = Project::of_specs(&[("files", &spec)]).build(&["files"]);
    let store = fs_err::read_dir(payload(&report, "files").parent().unwrap()).unwrap();
    let mut paths = store.map(|entry| entry.unwrap().path());
    let output = paths
        .find(|path| {
            path.to_str()
                .unwrap()
                .ends_with(&format!("{version}-build"))
        })
        .unwrap();

    let packages: Vec<_> = report["targets"][0]["payloads"]
        .as_object()
        .unwrap()
        .keys()
        .collect();
    assert_eq!(packages, ["files", "files-empty", "files-extra"]);
    let mut listed = Vec::new();
    for package in packages {
        let attributes = fs_err::read_to_string(output.join("attributes").join(package)).unwrap();
        listed.extend(attributes.lines().map(|line| in_rpm_words(package, line)));

        let is_file = |line: &&str| !line.ends_with("\tdir") && !line.ends_with("\tghost");
        let mut promised: Vec<_> = attributes
            .lines()
            .filter(is_file)
            .map(|line| line.split('\t').next().unwrap())
            .collect();
        let find = ["!", "-type", "d", "-printf", "/%P\\n"];
        let found = Ran::of(
            Command::new("find")
                .arg(payload(&report, package))
                .args(find),
        )
        .succeeded();
        let mut found: Vec<_> = found.stdout.lines().collect();
        promised.sort_unstable();
        found.sort_unstable();
        assert_eq!(found, promised);
    }
    listed.sort();
    assert_eq!(listed.join("\n") + "\n", data("files.expected"));
}

/// Builds a spec that must fail, and checks the last line of its log.
#[track_caller]
fn assert_log_ends(project: &Project, last_line: &str) {
    project.run(&["build", "t"]).failed_with(&[]);
    assert_eq!(
        project.run(&["log", "t"]).succeeded().stdout.lines().last(),
        Some(last_line)
    );
}

#[test]
fn a_failure_names_the_section_the_line_and_the_command() {
    for (install, end) in [
        ("true\nls \\\n  /nope\ntrue", "line 14 (exit 2): ls /nope"),
        (
            "trap 'echo bye' EXIT\n(exit 3)",
            "line 14 (exit 3): ( exit 3 )",
        ),
        (
            "true\nfi",
            "line 14 (exit 2): syntax error near unexpected token `fi'",
        ),
    ] {
        let project = Project::of_specs(&[("t", &small_spec("t", "", install))]);
        assert_log_ends(&project, &format!("specnix: %install failed at {end}"));
    }
}

#[test]
fn a_wrong_files_section_names_its_line() {
    for (install, files, end) in [
        ("", "/usr/bin/gone*", "17: file not found: /usr/bin/gone*"),
        (
            "",
            "%doc README",
            "17: document not found in the sources: README",
        ),
        (
            "touch ../a ../b",
            "",
            "15: installed but not packaged: /usr/share/a and 1 more",
        ),
        // These are found before any section runs.
        (
            "false",
            "%{_nodir}/a",
            "17: %{_nodir} is not a defined macro",
        ),
        (
            "false",
            "%attr(755) /a",
            "17: %attr(755) must be (MODE, USER, GROUP), with an octal mode or -",
        ),
    ] {
        let project = Project::of_specs(&[("t", &(small_spec("t", "", install) + files))]);
        assert_log_ends(&project, &format!("specnix: %files failed at line {end}"));
    }
}

#[test]
fn fuzz_is_refused_unless_the_spec_allows_it_and_then_warns() {
    let preamble = "Source0: main.tar.gz\nPatch0: fuzzy.patch\nPatch1: first.patch";
    let spec = small_spec("t", preamble, "") + "%prep\n%setup -qn setup-1\n%patch -P0 -p1\n";
    let project = project_with_sources("t", &spec);
    project
        .run(&["build", "t"])
        .failed_with(&["%prep", "FAILED"]);
    project
        .run(&["build", "t", "--define", "_default_patch_fuzz 1"])
        .succeeded()
        .said(&[
            "fuzzy.patch may have landed in the wrong place in src/text",
            "first.patch, is never applied",
        ]);
}

#[test]
fn a_wrong_prep_line_is_refused_before_building() {
    for (line, problem) in [
        ("%setup -q", "no Source0"),
        ("%patch -P 3", "no Patch3"),
        ("%setup -T -y", "no option `-y`"),
    ] {
        let spec = small_spec("t", "", "") + "%prep\n" + line;
        let project = Project::of_specs(&[("t", &spec)]);
        project
            .run(&["build", "--dry-run", "t"])
            .failed_with(&["18", problem]);
    }
}

#[test]
fn check_runs_unless_the_target_says_nocheck() {
    let project = Project::of_specs(&[("t", &(small_spec("t", "", "") + "%check\nfalse\n"))]);
    assert_log_ends(
        &project,
        "specnix: %check failed at line 18 (exit 1): false",
    );
    project.append("specnix.toml", "nocheck = true\n");
    project.build(&["t"]);
}

#[test]
fn a_program_finds_its_library_and_its_debug_info_outside_any_root() {
    let project = Project::of_specs(&[("binaries", &data("binaries/binaries.spec"))]);
    let report = project.build(&["binaries"]);
    let run = |program: &str, arguments: &[&str], file: PathBuf| {
        Ran::of(Command::new(program).args(arguments).arg(file))
            .succeeded()
            .stdout
    };
    assert_eq!(
        run("env", &["-i"], project.path("result/bin/answer")),
        "42\n"
    );

    let debug = payload(&report, "binaries-debuginfo").join("usr/lib/debug");
    for file in ["bin/answer", "lib/libanswer.so"] {
        let facts = run("readelf", &["-SnW"], project.path("result").join(file));
        assert!(
            facts.contains(".gnu_debuglink") && !facts.contains(".debug_info"),
            "{facts}"
        );
        let id = facts.split("Build ID: ").nth(1).unwrap();
        let by_id = debug.join(format!(".build-id/{}/{}.debug", &id[..2], &id[2..40]));
        assert!(run("readelf", &["-SW"], by_id).contains(".debug_info"));
    }

    let read = |file: &str| fs_err::read(project.path("result/lib").join(file)).unwrap();
    assert!(
        read("libanswer.so")
            .windows(8)
            .any(|bytes| bytes == b"GPU CODE")
    );
    let sum = run("cksum", &[], project.path("result/lib/kernel.hsaco"));
    assert!(sum.starts_with(project.read("result/lib/kernel.cksum").trim()));

    // The archive was made with real times, so this also shows that they are cleared.
    project.edit(
        "binaries.spec",
        "%build\n",
        &format!("\n%build\n# {}\n", nonce()),
    );
    let again = project.build(&["binaries"]);
    assert_eq!(again["steps"]["built"], 1);
    assert_eq!(
        again["targets"][0]["payloads"],
        report["targets"][0]["payloads"]
    );
}

#[test]
fn output_checks_fail_the_build() {
    let project = Project::of_specs(&[("t", &data("binaries/binaries.spec"))]);
    let manifest = project.read("specnix.toml");
    let set = |settings: &str| project.write("specnix.toml", format!("{manifest}{settings}\n"));

    set("expect.links = { '/usr/bin/ans*' = ['libanswer'] }");
    project.build(&["t"]);
    set("expect.links = { '/usr/bin/ans*' = ['libanswer', 'libcupti'] }");
    assert_log_ends(
        &project,
        "specnix: check failed: no CUPTI: /usr/bin/answer does not link libcupti (it links libanswer.so libc.so.6)",
    );
    set("expect.links = { '/usr/bin/gone' = ['libc'] }");
    assert_log_ends(
        &project,
        "specnix: check failed: expect.links names /usr/bin/gone, but no such file is installed",
    );
    set("define = { _pkg_extra_ldflags = '-Wl,-rpath,/usr/local/cuda/lib64/stubs' }");
    project
        .run(&["build", "t"])
        .failed_with(&["stub driver: /usr/bin/answer"]);
}

#[test]
fn cmake_args_come_last_and_stay_text() {
    let install = "%global __cmake printf '%%s\\\\n'\n%cmake -DA=spec >arguments";
    let project = Project::of_specs(&[("t", &small_spec("t", "", install))]);
    let arguments = "cmake-args = ['-DA=$HOME; \"a b\" %{name} \\x']\n";
    project.append("specnix.toml", arguments);
    project.build(&["t"]);
    let passed = project.read("result/share/t/arguments");
    assert!(
        passed.ends_with("-DA=spec\n-DA=$HOME; \"a b\" %{name} \\x\n"),
        "{passed}"
    );

    project.write("t.spec", small_spec("t", "", ""));
    project.run(&["build", "t"]).failed_with(&["never uses"]);
}

#[test]
fn each_example_builds_a_program_that_runs() {
    let project = Project::own();
    for (style, name) in [
        ("autotools", "autotools"),
        ("cmake", "CMake"),
        ("meson", "Meson"),
    ] {
        project.build(&[&format!("example-{style}")]);
        let program = project.path(&format!("result/bin/hello-{style}"));
        assert_eq!(
            Ran::of(&mut Command::new(program)).stdout,
            format!("hello from {name}\n")
        );
    }
}

#[test]
fn a_library_is_built_before_the_program_that_requires_it() {
    let project = Project::new("");
    project.copy("examples/two-specs", ".");
    project.build(&["greeter"]);
    let greeter = Ran::of(&mut Command::new(project.path("result/bin/greeter")));
    assert_eq!(greeter.succeeded().stdout, "hello from libgreet\n");
}
