//! The flake, on real Nix.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use object::{Object, ObjectSection};
use regex::Regex;
use serde_json::Value;
use specnix_store::{Store, StorePath};
use tiny_http::{Response, Server};

use crate::support::nix::Nix;
use crate::support::{Project, Ran, copy, repository, shell, small_spec};

/// Serves a target's downloads on loopback, at `/REPOSITORY/PATH`.
struct Mirror(Arc<Server>);

impl Mirror {
    fn of(project: &Project, target: &str) -> Self {
        project.run(&["fetch", target]).succeeded();
        let store = Store::open(&project.store).unwrap();
        let graph = project.run(&["graph", "--json", target]).json();
        let nodes = graph["nodes"].as_object().unwrap().values();
        let file = |node: &Value| {
            let text = |key: &str| node[key].as_str().unwrap();
            let path = StorePath::flat(text("name"), &text("sha256").parse().unwrap());
            (
                format!("/{}/{}", text("repository"), text("path")),
                store.real_path(&path),
            )
        };
        let files: BTreeMap<String, PathBuf> = nodes
            .filter(|it| it["kind"] == "download")
            .map(file)
            .collect();

        let has_plus = files.keys().any(|path| path.contains('+'));
        assert!(has_plus, "no path shows whether the loader escapes a +");

        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let serving = Arc::clone(&server);
        std::thread::spawn(move || {
            for request in serving.incoming_requests() {
                // As S3 does, it reads a bare + as a space.
                let path = request.url().replace('+', " ").replace("%2B", "+");
                let answer = match files.get(&path) {
                    Some(file) => Response::from_file(std::fs::File::open(file).unwrap()).boxed(),
                    None => Response::empty(404).boxed(),
                };
                request.respond(answer).unwrap();
            }
        });
        Self(server)
    }

    fn debian(&self) -> String {
        format!("http://{}/debian/", self.0.server_addr())
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.0.unblock();
    }
}

/// A project made by `init`, in which `user` copies a file that `base` installs.
fn two_specs() -> Project {
    let project = Project::locked();
    project.write("note", "a source\n");
    project.write(
        "base.spec",
        small_spec("base", "Source0: note", "cp %{SOURCE0} ."),
    );
    // Both executors must give one hash, so both must show the build the same world.
    let look_around = "cp /usr/share/base/note .\n{ id; uname -n; ls /; cat /proc/net/route; env | grep -v JOBS= | sort; } >seen";
    project.write(
        "user.spec",
        small_spec("user", "BuildRequires: base", look_around),
    );
    project.run(&["init"]).succeeded();
    project
}

#[test]
fn after_fetching_nix_builds_two_specs_and_with_results_gives_the_same_paths() {
    let (project, nix) = (two_specs(), Nix::new());
    nix.build(&project, &["user"])
        .said(&["specnix fetch --nix"]);
    nix.fetch(&project, "user");

    project.run(&["lock", "--results", "base"]).succeeded();
    let view = nix.real(&nix.path_of(&project, "user"));
    assert_eq!(
        fs_err::read_to_string(view.join("share/user/note")).unwrap(),
        "a source\n"
    );

    project.run(&["lock", "--results"]).succeeded();
    nix.assert_same_payloads(&project, &project.build(&["user"])["targets"][0]);
}

#[test]
fn a_stale_plan_is_an_error_that_names_the_file_and_the_fix() {
    let nix = Nix::new();
    let edits = [
        ("base.spec", "Release: 1", "Release: 2"),
        ("note", "a", "another"),
        (
            "specnix.toml",
            "[targets.user]",
            "[targets.user]\nnocheck = true",
        ),
        ("specnix.lock", "version", "\nversion"),
    ];
    for (file, old, new) in edits {
        let project = two_specs();
        project.edit(file, old, new);
        nix.build(&project, &["user"]).failed_with(&[
            "is stale",
            &format!(": {file}."),
            "specnix lock",
        ]);
    }
}

#[test]
fn with_mirrors_nix_needs_no_specnix() {
    let project = two_specs();
    project.run(&["lock", "--results"]).succeeded();
    let report = project.build(&["base"]);
    let mirror = Mirror::of(&project, "user");
    let nix = Nix::new();

    // A second flake, with a derivation of its own that copies from the result.
    let inner = Project::empty();
    let flake = fs_err::read_to_string(repository("tests/data/nix/consumer.nix")).unwrap();
    let input = tempfile::tempdir().unwrap();
    copy(project.dir(), input.path());
    let flake = flake.replace("@input@", input.path().to_str().unwrap());
    inner.write("flake.nix", flake.replace("@debian@", &mirror.debian()));
    let copied = nix.real(&nix.path_of(&inner, "default"));
    assert_eq!(fs_err::read_to_string(copied).unwrap(), "a source\n");

    // Mirrors in the manifest leave the plan fresh.
    let mirrors = format!("\n[mirrors]\ndebian = ['{}']\n", mirror.debian());
    project.append("specnix.toml", &mirrors);
    Nix::new().assert_same_payloads(&project, &report["targets"][0]);
}

#[test]
fn a_git_tree_whose_attributes_ask_for_crlf_is_the_pinned_one_under_nix() {
    let project = Project::plain();
    project.copy("specnix.lock", "specnix.lock");
    project.write("up/.gitattributes", "*.bat text eol=crlf\n");
    project.write("up/sub/a.bat", "one\ntwo\n");
    shell(
        &project,
        "cd up; git init -q; git add -A; git commit -qm a; git tag v1",
    );
    let spec = small_spec("t", "Source0: t.tar", "tar -xf %{SOURCE0}");
    project.write("t.spec", spec);
    let url = project.path("up").display().to_string();
    let manifest = format!(
        "[sources.s]\ngit = 'file://{url}'\nrev = 'v1'\n[targets.t]\nspec = 't.spec'\nsources.Source0 = 's'\n"
    );
    project.write("specnix.toml", &manifest);
    project.run(&["init"]).succeeded();

    let (mirror, nix) = (Mirror::of(&project, "t"), Nix::new());
    project.write(
        "specnix.toml",
        format!("{manifest}[mirrors]\ndebian = '{}'\n", mirror.debian()),
    );
    let file = nix
        .real(&nix.path_of(&project, "t"))
        .join("share/t/t/sub/a.bat");
    assert_eq!(fs_err::read_to_string(file).unwrap(), "one\ntwo\n");
}

#[test]
fn the_first_programs_are_what_their_source_assembles_to() {
    let (folder, source) = (
        Project::empty(),
        repository("derivations/nix/first-programs.s"),
    );
    Ran::of(Command::new("as").arg(source).current_dir(folder.dir())).succeeded();
    let assembled = fs_err::read(folder.path("a.out")).unwrap();
    let assembled = object::File::parse(&*assembled).unwrap();

    let text = include_str!("../../derivations/nix/first-programs.nix");
    let programs: Vec<_> = text.split("= program \"").skip(1).collect();
    assert_eq!(programs.len(), 2);
    let line = Regex::new(r#"(?m)^ +"([0-9a-f ]+)""#).unwrap();
    for program in programs {
        let name = program.split('"').next().unwrap().replace('-', "_");
        let lines = line.captures_iter(program).map(|it| it.extract::<1>().1[0]);
        let bytes = lines
            .flat_map(|it| it.split(' '))
            .map(|it| u8::from_str_radix(it, 16).unwrap());
        let section = assembled.section_by_name(&name).unwrap();
        assert_eq!(section.data().unwrap(), bytes.collect::<Vec<_>>(), "{name}");
    }
}

#[test]
fn with_the_engine_let_in_a_new_arch_costs_only_itself_and_the_paths_stay() {
    let (case, mut nix) = (crate::support::case::Case::cuda("12.6"), Nix::new());
    let (project, name) = (&case.project, case.name.as_str());
    case.write("");
    project.run(&["init"]).succeeded();
    let engine = tempfile::tempdir().unwrap();
    let setting = project.run(&["cache", "nix", engine.path().to_str().unwrap()]);
    nix.1 = setting.succeeded().stdout;
    let both = "sm_80 0 compiled, 1 reused; sm_90 1 compiled, 0 reused; 0 ran whole";
    for (arches, said) in [("80", "sm_80 1 compiled, 0 reused"), ("80 90", both)] {
        case.write(&format!(
            "test ! -e /specnix
            echo '__global__ void k(int *p) {{ *p = 1; }}' >k.cu
            /usr/local/cuda/bin/nvcc $(for it in {arches}; do echo -gencode arch=compute_$it,code=sm_$it; done) -c k.cu -o $out/k.o"
        ));
        // Nix checks a recorded step's bytes, and gives it the path that it has with no engine.
        project.run(&["lock", "--results", name]).succeeded();
        nix.fetch(project, name);
        nix.build(project, &[name]).succeeded().said(&[said]);
    }
    nix.assert_same_payloads(project, &project.build(&[name])["targets"][0]);
}

#[test]
fn the_engine_renews_its_own_folder_and_leaves_any_other_alone() {
    let project = Project::plain();
    for file in ["mine/store/a", "mine/engine/b"] {
        project.write(file, "kept");
    }
    let refused = project.run(&["cache", "nix", "mine"]);
    refused.failed_with(&["holds other files"]);
    assert_eq!(project.read("mine/engine/b"), "kept");
    for _ in 0..2 {
        project.run(&["cache", "nix", "new"]).succeeded();
    }
}
