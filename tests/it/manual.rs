//! The manual: its commands run as written, and its settings and links are valid.
//!
//! Each guide's `sh` blocks run in order, in a copy of the checkout. `tests/release` runs those
//! of the install page.

use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::support::nix::Nix;
use crate::support::{
    NOBODY, Project, Ran, Scratch, copy, free_port, repository, shared_store, without_root,
};

/// A program may say that there is no GPU, and `diff` that it has found a difference.
/// `cargo` and `tests/run` have already run, so stand-ins answer for them.
const PRELUDE: &str = r#"
trap 'case "$? $BASH_COMMAND" in "77 specnix run "* | "1 specnix diff "*) ;; *) exit 1 ;; esac' ERR
trap 'kill -KILL $(jobs -p) 2>/dev/null || true' EXIT
cargo() {
    case $* in
    'run --release -- '*) specnix "${@:4}" ;;
    *) [ "$*" = 'install --locked --path .' ] ;;
    esac
}
tests/run() { :; }
set -x
"#;

/// The fenced blocks of one language.
fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs_err::read_to_string(page).unwrap();
    let fence = format!("```{language}\n");
    let block = |rest: &str| rest.split_once("```").unwrap().0.to_owned();
    text.split(&fence).skip(1).map(block).collect()
}

fn pages() -> Vec<PathBuf> {
    let docs = fs_err::read_dir(repository("docs")).unwrap();
    let docs = docs.map(|it| it.unwrap().path());
    let docs = docs.filter(|it| it.extension().is_some_and(|it| it == "md"));
    docs.chain([repository("README.md")]).collect()
}

/// Someone who reads the manual, and has a checkout in their home folder.
struct Reader {
    home: Scratch,
    nix: Nix,
}

impl Reader {
    fn new() -> Self {
        let home = Scratch::new();
        let checkout = home.path().join("checkout");
        copy(Project::own().dir(), &checkout);
        copy(&repository("tests/tools"), &checkout.join("tests/tools"));
        // With it, `init` reads no live index.
        for example in ["saxpy", "cmake-cuda"] {
            let lock = checkout.join(format!("examples/{example}/specnix.lock"));
            copy(&repository("specnix.lock"), &lock);
        }
        fs_err::create_dir(home.path().join("bin")).unwrap();
        let program = Path::new(env!("CARGO_BIN_EXE_specnix"));
        copy(program, &home.path().join("bin/specnix"));
        let nix = Nix::new();
        Self { home, nix }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    fn shell(&self, pages: &[&str]) -> Command {
        let mut script = PRELUDE.to_owned();
        for page in pages {
            let commands = blocks(&repository(page), "sh").concat();
            assert!(commands.contains("specnix "), "{page}");
            script += "cd ~/checkout\n";
            script += &commands;
        }
        let mut shell = Command::new("/bin/bash");
        shell.args(["-c", &script]).env_clear();
        shell.current_dir(self.home.path());
        shell.env("HOME", self.home.path()).env("NO_COLOR", "1");
        shell.env("PORT", free_port().to_string());
        self.nix.prepare(&mut shell);
        let (own, nix) = (self.path("bin"), Nix::programs());
        let folders = [&*own, nix, Path::new("/usr/bin"), Path::new("/bin")];
        shell.env("PATH", std::env::join_paths(folders).unwrap());
        shell
    }

    /// Runs a page with the store that the tests share.
    fn follows(&self, page: &str) -> Ran {
        Ran::of(self.shell(&[page]).env("SPECNIX_STORE", shared_store())).succeeded()
    }

    /// Names a cache that holds kineto, so that a new store need not compile it.
    fn gets_a_cache(&self) {
        let project = Project::own();
        project.run(&["cache", "keygen", "seed"]).succeeded();
        let cache = self.path("seed").display().to_string();
        let push = ["cache", "push", &cache, "kineto-cu126", "--private"];
        let key = ["--key", "seed.secret"];
        project.run(&[&push[..], &key].concat()).succeeded();
        let public = project.read("seed.public");
        let settings = format!(
            "[[caches]]\nurl = '{cache}'\n[trust]\nkeys = ['{}']\n",
            public.trim()
        );
        fs_err::create_dir_all(self.path(".config/specnix")).unwrap();
        fs_err::write(self.path(".config/specnix/config.toml"), settings).unwrap();
    }
}

/// Has a command run as a user with no rights, who owns this folder.
fn as_plain_user(command: &mut Command, home: &Path) {
    if without_root(command) {
        let owner = format!("{NOBODY}:{NOBODY}");
        Ran::of(Command::new("chown").args(["-R", &owner]).arg(home)).succeeded();
    }
}

#[test]
fn a_plain_user_with_a_new_store_follows_the_first_guides() {
    let reader = Reader::new();
    reader.gets_a_cache();
    let mut shell = reader.shell(&["docs/quick-start.md", "docs/specs.md", "docs/concepts.md"]);
    as_plain_user(&mut shell, reader.home.path());
    let ran = Ran::of(shell.env("NIX_REMOTE", reader.path("nix-store")));
    ran.succeeded()
        .said(&["sm_80 0 compiled, 1 reused; sm_90 1 compiled"]);
    assert!(reader.path("checkout/out/kineto-cu126.tar.gz").exists());
}

#[test]
fn the_readme_and_the_guide_to_wheels_give_a_wheel_for_each_python() {
    let reader = Reader::new();
    reader.follows("README.md");
    assert!(reader.path("checkout/result/lib/libkineto.so").exists());
    reader.follows("docs/wheels.md");
    for folder in ["checkout/dist", "gpu-sum/dist"] {
        let pattern = reader.path(folder).join("gpu_sum-*.whl");
        assert_eq!(glob::glob(pattern.to_str().unwrap()).unwrap().count(), 2);
    }
}

#[test]
fn the_guide_to_any_build_ends_with_a_teammates_hit() {
    let log = Reader::new().follows("docs/any-build.md").stderr;
    let (_, last) = log.split_once("other-store").unwrap();
    assert!(last.contains("reused 1 of 1 compile"), "{log}");
}

#[test]
fn a_teammate_builds_nothing_after_the_guides_to_cmake_and_to_caches() {
    for page in ["docs/cmake.md", "docs/caches.md"] {
        let log = Reader::new().follows(page).stderr;
        let (_, last) = log.split_once("other-store").unwrap();
        assert!(last.contains("from the cache"), "{log}");
        assert!(!last.contains("units done"), "{log}");
    }
}

#[test]
fn the_guide_to_clusters_starts_one_and_builds() {
    let reader = Reader::new();
    reader.follows("docs/clusters.md");
    assert!(reader.path("checkout/result/bin/saxpy").exists());
}

#[test]
fn the_guide_to_nix_records_a_result() {
    let reader = Reader::new();
    reader.follows("docs/nix.md");
    let results = fs_err::read_to_string(reader.path("checkout/specnix.results")).unwrap();
    assert!(results.contains("hello-cmake"));
}

#[test]
fn the_guides_to_shipping_verifying_and_troubleshooting_write_their_files() {
    let reader = Reader::new();
    for (page, file) in [
        ("docs/ship.md", "out/example-cmake.oci.tar"),
        ("docs/verify.md", "hello.spdx.json"),
        ("docs/troubleshooting.md", "specnix.json"),
    ] {
        reader.follows(page);
        assert!(reader.path("checkout").join(file).exists());
    }
}

#[test]
fn no_page_shows_a_command_that_no_test_runs() {
    let tests = concat!(include_str!("manual.rs"), include_str!("../release"));
    let unchecked =
        Regex::new(r"(?m)^(```(console|bash|shell)|\s*\$ |    +(specnix|nix) )").unwrap();
    for page in pages().iter().filter(|it| !it.ends_with("commands.md")) {
        let name = page.strip_prefix(repository("")).unwrap().display();
        let is_run = tests.contains(&name.to_string());
        assert!(is_run || blocks(page, "sh").is_empty(), "{name}");
        let text = fs_err::read_to_string(page).unwrap();
        assert_eq!(unchecked.find(&text), None, "{name}");
    }
}

#[test]
fn commands_that_a_sentence_names_have_those_options() {
    let (project, span) = (Project::empty(), Regex::new("`specnix ([^`]+)`").unwrap());
    for page in pages().iter().filter(|it| !it.ends_with("commands.md")) {
        for found in span.captures_iter(&fs_err::read_to_string(page).unwrap()) {
            let words: Vec<_> = found[1].split(' ').chain(["--help"]).collect();
            project.run(&words).succeeded();
        }
    }
}

#[test]
fn each_example_of_settings_is_a_valid_manifest() {
    for block in pages().iter().flat_map(|page| blocks(page, "toml")) {
        let extended = "[targets.cutlass-cu126-full]\nspec = 'cutlass.spec'\n";
        let project = Project::empty();
        project.run(&["cache", "keygen", "team"]).succeeded();
        let block = block.replace("team:…", project.read("team.public").trim());
        project.write("specnix.toml", block + extended);
        project.run(&["list"]).succeeded();
    }
}

#[test]
fn the_chart_shows_the_benchmarks_figures() {
    let drawn = Ran::of(Command::new("python3").arg(repository("bench/chart.py"))).succeeded();
    let chart = fs_err::read_to_string(repository("docs/chart.svg")).unwrap();
    assert_eq!(drawn.stdout, chart);
}

#[test]
fn links_between_pages_lead_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let others = ["CONTRIBUTING.md", "CHANGELOG.md", "examples/ci/README.md"];
    let mut broken = Vec::new();
    for page in pages().into_iter().chain(others.map(repository)) {
        let text = fs_err::read_to_string(&page).unwrap();
        for found in link.captures_iter(&text) {
            let file = match &found[1] {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            let has = |anchor: regex::Match| anchors(&file).iter().any(|it| it == anchor.as_str());
            if !(file.exists() && found.get(2).is_none_or(has)) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

fn anchors(page: &Path) -> Vec<String> {
    let text = fs_err::read_to_string(page).unwrap().to_lowercase();
    let titles = text.lines().filter(|line| line.starts_with('#'));
    let anchor = |title: &str| {
        let words = title.trim_start_matches('#').trim().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    titles.map(anchor).collect()
}
