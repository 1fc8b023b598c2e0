//! The commands that the manual shows.
//!
//! The `sh` blocks of the README and the first two pages run in order, as a plain user. `cargo` and
//! `tests/run` have already run, so stand-ins answer for them, and kineto comes from a cache.

use std::fmt::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::support::{Project, Ran, copy, repository};

const PAGES: [&str; 3] = ["README.md", "docs/first-build.md", "docs/packaging.md"];
const NOBODY: u32 = 65534;

/// A program may say that there is no GPU, and `diff` that it has found a difference.
const PRELUDE: &str = r#"
trap 'case "$? $BASH_COMMAND" in "77 specnix run "* | "1 specnix diff "*) ;; *) exit 1 ;; esac' ERR
cargo() {
    case $* in
    'run --release -- '*) specnix "${@:4}" ;;
    *) [ "$*" = 'install --locked --path .' ] ;;
    esac
}
tests/run() { :; }
set -x
"#;

fn commands_of(page: &str) -> String {
    let text = fs_err::read_to_string(repository(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1);
    let commands: String = blocks.map(|it| it.split_once("```").unwrap().0).collect();
    assert!(commands.contains("specnix build "), "{page}");
    commands
}

/// Fills a home folder with a checkout, specnix, Nix, and settings for a cache that holds kineto.
fn furnish(home: &Path) {
    let project = Project::own();
    copy(project.dir(), &home.join("checkout"));
    // With it, `init` reads no live index.
    let lock = home.join("checkout/examples/saxpy/specnix.lock");
    copy(&repository("specnix.lock"), &lock);

    project.run(&["cache", "keygen", "seed"]).succeeded();
    let cache = home.join("seed").display().to_string();
    let push = ["cache", "push", &cache, "kineto-cu126", "--private"];
    let key = ["--key", "seed.secret"];
    project.run(&[&push[..], &key].concat()).succeeded();
    let public = project.read("seed.public");
    let settings = format!(
        "[[caches]]\nurl = '{cache}'\n[trust]\nkeys = ['{}']\n",
        public.trim()
    );
    fs_err::create_dir_all(home.join(".config/specnix")).unwrap();
    fs_err::write(home.join(".config/specnix/config.toml"), settings).unwrap();

    let mut get_nix = Command::new(repository("tests/tools/get-nix.sh"));
    Ran::of(get_nix.arg("trixie").arg(home.join("nix"))).succeeded();
    let program = Path::new(env!("CARGO_BIN_EXE_specnix"));
    copy(program, &home.join("nix/bin/specnix"));
}

#[test]
fn the_readme_and_the_first_two_pages_run_as_written() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path();
    furnish(home);
    let mut script = PRELUDE.to_owned();
    for page in PAGES {
        write!(script, "cd ~/checkout\n{}", commands_of(page)).unwrap();
    }

    let mut shell = Command::new("/bin/bash");
    shell.args(["-c", &script]).current_dir(home).env_clear();
    shell.env("HOME", home).env("NO_COLOR", "1");
    shell.env("PATH", format!("{}/nix/bin:/usr/bin:/bin", home.display()));
    shell.env("NIX_REMOTE", home.join("nix-store"));
    if rustix::process::geteuid().is_root() {
        let owner = format!("{NOBODY}:{NOBODY}");
        Ran::of(Command::new("chown").args(["-R", &owner]).arg(home)).succeeded();
        shell.uid(NOBODY).gid(NOBODY);
    }
    let ran = Ran::of(&mut shell);
    let exported = home.join("saxpy/out").exists();
    specnix_store::remove_tree(home).unwrap();
    ran.succeeded()
        .said(&["sm_80 0 compiled, 1 reused; sm_90 1 compiled"]);
    assert!(exported);
}

#[test]
fn links_between_pages_lead_somewhere() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let docs = fs_err::read_dir(repository("docs")).unwrap();
    let top = ["README.md", "CONTRIBUTING.md"].map(repository);
    let mut broken = Vec::new();
    for page in docs.map(|it| it.unwrap().path()).chain(top) {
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
