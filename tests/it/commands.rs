//! `build`, `lock`, `init`, `list`, `graph`, `log` and `cache push`, on small specs.

use std::net::TcpListener;
use std::process::Command;

use crate::support::{Project, Ran, nonce, small_spec};

/// `user` copies a file that `base` installs.
fn two_specs() -> Project {
    let id = nonce();
    let user = small_spec(
        "user",
        "BuildRequires: base >= 1",
        "cp /usr/share/base/id copied",
    );
    Project::of_specs(&[
        ("base", &small_spec("base", "", &format!("echo {id} >id"))),
        ("user", &user),
    ])
}

#[test]
fn a_spec_is_built_after_the_one_that_provides_its_requirement() {
    let project = two_specs();
    let report = project.build(&["user"]);
    assert!(
        project
            .read("base.spec")
            .contains(project.read("result/share/user/copied").trim())
    );
    let target = &report["targets"][0];
    assert_eq!(target["name"], "user");
    assert_eq!(
        project.path("result").read_link().unwrap().to_str(),
        target["path"].as_str()
    );
    let payload = target["payloads"]["user"].as_str().unwrap();
    assert!(
        payload.starts_with("/nix/store/") && payload.ends_with("-user-1"),
        "{payload}"
    );
}

#[test]
fn a_second_build_builds_nothing_and_opens_no_connection() {
    let project = two_specs();
    let first = project.build(&["user"]);

    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    let mut command = project.command(&["build", "--json", "user"]);
    for variable in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        command.env(variable, format!("http://{}", proxy.local_addr().unwrap()));
    }
    let second = Ran::of(command.env_remove("NO_PROXY").env_remove("no_proxy")).json();
    assert_eq!(
        (&second["steps"]["built"], &second["steps"]["downloaded"]),
        (&0.into(), &0.into())
    );
    assert_eq!(second["targets"], first["targets"]);
    assert!(proxy.accept().is_err(), "it connected");
}

#[test]
fn a_change_that_leaves_the_bytes_alone_stops_there() {
    let project = two_specs();
    let first = project.build(&["user"]);
    project.edit("base.spec", "%install\n", "%install\n# a comment\n");
    let second = project.build(&["user"]);
    assert_eq!(second["steps"]["built"], 1);
    assert_eq!(second["targets"], first["targets"]);

    project.edit("base.spec", " >id", " changed >id");
    project.build(&["user"]);
    assert!(project.read("result/share/user/copied").contains("changed"));
}

#[test]
fn an_edit_to_what_another_spec_provides_is_seen_also_in_a_file_that_it_includes() {
    for edited in ["base.spec", "names.inc"] {
        let project = Project::of_specs(&[
            ("base", &small_spec("base", "%include names.inc\n#here", "")),
            ("user", &small_spec("user", "BuildRequires: gawk", "")),
        ]);
        project.write("names.inc", "#here\n");
        if edited == "base.spec" {
            project.edit(edited, "%include names.inc", "");
        }
        let graph = || project.run(&["graph", "user"]).succeeded().stdout;
        assert!(!graph().contains("base-1"));
        project.edit(edited, "#here", "Provides: gawk");
        assert!(graph().contains("base-1"), "{edited}");
    }
}

#[test]
fn a_cycle_is_printed_whole() {
    let spec = |name, needs| small_spec(name, &format!("BuildRequires: {needs}"), "");
    let project = Project::of_specs(&[
        ("a", &spec("a", "b")),
        ("b", &spec("b", "c")),
        ("c", &spec("c", "a")),
    ]);
    project.run(&["build", "a"]).failed_with(&["a → b → c → a"]);
}

#[test]
fn several_providers_need_a_choice_and_a_bound_must_hold() {
    let project = two_specs();
    let manifest = project.read("specnix.toml");
    project.write(
        "specnix.toml",
        format!("[targets.other]\nextends = 'base'\n{manifest}"),
    );
    project.run(&["graph", "user"]).failed_with(&[
        "user.spec:6",
        "base, other",
        "uses = [\"base\"]",
    ]);
    project.edit(
        "specnix.toml",
        "[targets.user]",
        "[targets.user]\nuses = ['other']",
    );
    assert!(
        project
            .run(&["graph", "user"])
            .succeeded()
            .stdout
            .contains("(other)")
    );
    project.edit("user.spec", ">= 1", ">= 2");
    project
        .run(&["graph", "user"])
        .failed_with(&["base >= 2", "version 1"]);
}

#[test]
fn a_failing_build_shows_its_line_and_keeps_its_log() {
    let spec = small_spec("broken", "", "")
        .replace("%install", "%build\necho before\nfalse first\n%install");
    let project = Project::of_specs(&[("broken", &spec)]);
    project.run(&["build", "broken"]).failed_with(&[
        "broken.spec:12",
        "%build failed here",
        "false first",
        "before",
    ]);
    assert!(!project.path("result").is_symlink());
    assert!(
        project
            .run(&["log", "broken"])
            .succeeded()
            .stdout
            .contains("before\n")
    );
}

#[test]
fn a_build_that_differs_from_its_recorded_result_prints_both_hashes() {
    let project = Project::of_specs(&[(
        "steady",
        &small_spec("steady", "", &format!("echo {} >id", nonce())),
    )]);
    project.run(&["lock", "--results"]).succeeded();
    let results = project.read("specnix.results");
    let line = results
        .lines()
        .find(|it| it.contains("steady-1-build"))
        .unwrap();
    let right = line.rsplit('"').nth(1).unwrap();
    let wrong = "0".repeat(64);
    project.edit("specnix.results", right, &wrong);
    project
        .run(&["build", "steady"])
        .failed_with(&[right, &wrong]);

    project.run(&["lock", "--results"]).succeeded();
    assert_eq!(project.read("specnix.results"), results);
}

#[test]
fn locking_again_changes_nothing_and_check_sees_an_edit() {
    let project = two_specs();
    project.run(&["lock", "--offline"]).succeeded();
    let written = || {
        (
            project.read("specnix.lock"),
            project.read("derivations/plan.json"),
        )
    };
    let first = written();
    project
        .run(&["lock", "--offline"])
        .succeeded()
        .said(&["up to date"]);
    project.run(&["lock", "--check"]).succeeded();

    project.edit("base.spec", " >id", " changed >id");
    let check = project
        .run(&["lock", "--check"])
        .failed_with(&["derivations/plan.json"]);
    assert_eq!(check.stdout, "will rebuild: base; user\n");
    assert_eq!(written(), first);
}

#[test]
fn the_committed_lock_and_plan_are_up_to_date() {
    Project::own().run(&["lock", "--check"]).succeeded();
}

#[test]
fn init_finds_specs_and_keeps_what_the_user_wrote() {
    let project = Project::empty();
    project.copy("specnix.lock", "specnix.lock");
    project.run(&["init"]).failed_with(&["no .spec file"]);

    project.write(
        "SPECS/lib.one.spec",
        small_spec("one", "Source0: note", "cp %{SOURCE0} ."),
    );
    project.write("SOURCES/note", "from SOURCES\n");
    project.run(&["init"]).succeeded();
    project.build(&["lib-one"]);
    assert_eq!(project.read("result/share/one/note"), "from SOURCES\n");

    project.edit("specnix.toml", "version", "# mine\nversion");
    project.write("flake.nix", "my own");
    project.write("two.spec", small_spec("two", "", ""));
    project
        .run(&["init"])
        .succeeded()
        .said(&["added target two", "flake.nix is your own"]);
    assert!(project.read("specnix.toml").starts_with("# mine\n"));
    assert_eq!(project.read("flake.nix"), "my own");
    assert_eq!(
        project.run(&["list"]).stdout,
        "lib-one  SPECS/lib.one.spec\ntwo      two.spec\n"
    );
}

#[test]
fn crlf_and_a_byte_order_mark_give_the_clean_build() {
    let project = two_specs();
    let clean = project.build(&["user"]);
    for spec in ["base.spec", "user.spec", "specnix.toml", "specnix.lock"] {
        project.write(
            spec,
            format!("\u{feff}{}", project.read(spec).replace('\n', "\r\n")),
        );
    }
    let saved = project.build(&["user"]);
    assert_eq!(saved["targets"], clean["targets"]);
    assert_eq!(saved["steps"]["built"], 0);
}

#[test]
fn the_command_line_changes_conditionals_and_macros() {
    let spec = small_spec(
        "knobs",
        "%bcond loud 0",
        "echo %{with loud} %{?word} >state",
    ) + "%check\nexit %{with loud}\n";
    let project = Project::of_specs(&[("knobs", &spec)]);
    project.build(&["knobs.spec", "--define", "word two words"]);
    assert_eq!(project.read("result/share/knobs/state"), "0 two words\n");
    project
        .run(&["build", "knobs", "--with", "loud"])
        .failed_with(&["%check"]);
    project.build(&["knobs", "--with", "loud", "--nocheck", "-o", "out/loud"]);
    assert_eq!(project.read("out/loud/share/knobs/state"), "1\n");
}

#[test]
fn what_a_spec_cannot_honour_is_an_error() {
    let project = Project::of_specs(&[
        ("plain", &small_spec("plain", "", "")),
        ("arm", &small_spec("arm", "ExclusiveArch: aarch64", "")),
    ]);
    project
        .run(&["build", "plain", "--arch", "90"])
        .failed_with(&["sm_90", "%gpu_target_arch"]);
    project
        .run(&["build", "arm"])
        .failed_with(&["arm.spec", "x86_64"]);
    project
        .run(&["build", "plian"])
        .failed_with(&["no target `plian`", "plain, arm"]);
    assert_eq!(
        project.run(&["build", "plain", "--arch", "nine"]).code,
        Some(2)
    );
    project.write("result", "mine");
    project
        .run(&["build", "plain"])
        .failed_with(&["result exists and is not a link"]);
    assert_eq!(project.read("result"), "mine");
}

#[test]
fn a_dry_run_names_the_builds_and_makes_nothing() {
    let project = two_specs();
    for _ in 0..2 {
        let forecast = project
            .run(&["build", "user", "--dry-run"])
            .succeeded()
            .stdout;
        assert!(forecast.contains("build base-1-build\n"), "{forecast}");
    }
    assert!(!project.path("result").is_symlink());
    project
        .run(&["log", "user", "--define", "a b", "--store", "empty"])
        .failed_with(&["has not been built"]);
}

#[test]
fn the_graph_has_the_toolkit_as_a_node_in_every_format() {
    let project = Project::own();
    let graph = |format: &[&str]| project.run(&[&["graph", "kineto-cu126"], format].concat());
    assert!(graph(&[]).succeeded().stdout.contains("─ cuda-12.6 ("));
    assert!(
        graph(&["--dot"])
            .succeeded()
            .stdout
            .contains("[label = \"cuda-12.6 (")
    );
    let json = graph(&["--json"]).json();
    let nodes = json["nodes"].as_object().unwrap();
    assert!(nodes.values().any(|node| node["name"] == "cuda-12.6"));
    let mut needs = nodes
        .values()
        .flat_map(|node| node["needs"].as_array().unwrap());
    assert!(needs.all(|need| nodes.contains_key(need.as_str().unwrap())));
}

#[test]
fn a_result_holds_the_libraries_of_other_specs_that_it_needs_to_run() {
    let project = Project::empty();
    project.copy("examples/two-specs", ".");
    project.copy("specnix.lock", "specnix.lock");
    for _ in ["by its Requires", "by its BuildRequires alone"] {
        project.build(&["greeter"]);
        Ran::of(&mut Command::new(project.path("result/bin/greeter"))).succeeded();
        let spec = project.read("greeter.spec");
        project.write("greeter.spec", spec.replace("\nRequires:", "\n# Requires:"));
    }
}

#[test]
fn a_push_writes_the_provenance_file() {
    let project = two_specs();
    project.run(&["cache", "keygen", "team"]).succeeded();
    let push = ["cache", "push", "./shared", "base", "--results-only"];
    let signing = ["--key", "team.secret", "--provenance", "statement"];
    project.run(&[&push[..], &signing].concat()).succeeded();
    assert!(project.read("statement").starts_with("{\"payloadType\""));
}
