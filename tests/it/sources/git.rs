//! Pinning a commit, and answering `%prep`'s git commands from it as the real git would.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output};

use specnix_base::digest::Digest;
use specnix_fetch::{Download, GitTree, Origin};
use specnix_plan::{Graph, Recipe};
use specnix_resolve::sources::{Pin, SourcePins, Sources};
use specnix_store::{copy_tree, nar_hash};
use tempfile::TempDir;

use super::{Project, World, assert_holds, write};
use crate::support::server::Server;
use crate::support::told;

/// `main` has two submodules. Its branch has moved on from the tag `v1`.
const MAKE_REPOSITORIES: &str = r"
    git init -q -b main dep && cd dep && echo dep >dep.h && git add . && git commit -qm dep
    git init -q -b main ../main && cd ../main
    echo old >a.c && echo >run && chmod +x run && ln -s a.c link
    git submodule -q add ../dep 'third party/wanted' && git submodule -q add ../dep other
    git add . && git commit -qm first && git tag -am v1 v1
    echo new >a.c && git commit -qam second
    git rev-parse HEAD~";

/// Runs a script with none of the user's git settings, and with `step/bin` first on its path.
fn bash(folder: &Path, step: &Path, script: &str) -> Output {
    let work = folder.join("BUILD");
    fs_err::create_dir_all(&work).unwrap();
    let settings = "[user]\nname = t\nemail = t@localhost\n[protocol \"file\"]\nallow = always\n";
    write(&folder.join(".gitconfig"), settings);
    let mut bash = Command::new("bash");
    bash.args(["-ec", script]).current_dir(&work).env_clear();
    bash.env("PATH", format!("{}/bin:/usr/bin:/bin", step.display()));
    bash.env("HOME", folder).env("RPM_BUILD_DIR", &work);
    bash.env("SOURCE_DATE_EPOCH", "1000000000")
        .output()
        .unwrap()
}

#[track_caller]
fn printed(output: &Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

pub(super) struct Upstream {
    pub(super) folder: TempDir,
    pub(super) url: String,
    pub(super) commit: String,
}

impl Upstream {
    pub(super) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let commit = printed(&bash(folder.path(), folder.path(), MAKE_REPOSITORIES));
        let url = format!("file://{}/BUILD/main", folder.path().display());
        Self {
            folder,
            url,
            commit,
        }
    }

    /// Copies its repositories to a plain web server, as `/main` and `/dep`.
    pub(super) fn publish(&self, server: &Server) {
        let folder = self.folder.path();
        let publish = "git -C main update-server-info; git -C dep update-server-info";
        printed(&bash(folder, folder, publish));
        for name in ["main", "dep"] {
            let repository = folder.join(format!("BUILD/{name}/.git"));
            for entry in walkdir::WalkDir::new(&repository) {
                let path = entry.unwrap().path().to_owned();
                if path.is_file() {
                    let inner = path.strip_prefix(&repository).unwrap().display();
                    server.serve(&format!("/{name}/{inner}"), fs_err::read(&path).unwrap());
                }
            }
        }
    }

    /// The sequence that kineto's spec uses.
    pub(super) fn prep(&self) -> String {
        let Self { url, commit, .. } = self;
        format!(
            "git clone --depth 1 -n -b main {url} .\ngit fetch --depth 1 origin {commit}\n\
             git reset -q --hard {commit}\n\
             git submodule -q update --init --depth 1 'third party/wanted'\n"
        )
    }
}

/// Lays out a build step's inputs.
fn step(project: &Project, sources: &Sources, pins: &SourcePins) -> TempDir {
    let origin = Origin::Url {
        url: "unused".into(),
    };
    let mut graph = Graph::new(Download {
        origin,
        size: 0,
        sha256: Digest::of(""),
    });
    let root = graph.add("tools", Recipe::Root { layers: vec![] });
    let step = tempfile::tempdir().unwrap();
    for (name, node) in specnix_plan::sources::add(&mut graph, &root, sources, pins).unwrap() {
        let path = step.path().join(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        match &graph[&node].recipe {
            Recipe::Git(tree) => World::default().fetcher().checkout(tree, &path).unwrap(),
            Recipe::Local(local) => {
                copy_tree(&project.folder.path().join(&local.path), &path).unwrap();
            }
            Recipe::Text { text } => {
                // Through a child, since a file that this process has open cannot be run.
                let mut copy = Command::new("bash");
                copy.args(["-c", "printf %s \"$0\" >\"$1\"", text])
                    .arg(&path)
                    .status()
                    .unwrap();
                fs_err::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
            }
            other => panic!("unexpected {other:?}"),
        }
    }
    step
}

fn pinned_step(prep: &str) -> TempDir {
    let project = Project::new(None, prep);
    let sources = project.choose().unwrap();
    step(&project, &sources, &World::default().pin(&sources).unwrap())
}

/// What a script prints, and the hash of the files that it leaves.
fn outcome(step: &Path, script: &str) -> (String, Digest) {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("{script}\nfind \"$RPM_BUILD_DIR\" -name .git -prune -exec rm -rf {{}} +");
    let text = printed(&bash(folder.path(), step, &script));
    (text, nar_hash(folder.path().join("BUILD")).unwrap())
}

#[test]
fn the_shim_gives_what_git_gives_after_the_repository_is_gone() {
    let upstream = Upstream::new();
    let Upstream { url, commit, .. } = &upstream;
    let questions = "git rev-parse HEAD; git rev-parse --short HEAD\n\
                     TZ=UTC git --no-pager log -n 1 --format='%H %h %ct 100%% %cs'\n";
    let patch =
        "printf -- '--- a/a.c\\n+++ b/a.c\\n@@ -1 +1 @@\\n-old\\n+patched\\n' | git apply\n";
    let scripts = [
        upstream.prep() + questions + patch,
        format!("git clone -q {url} .; cd 'third party'; git submodule -q update --init ."),
        format!("git clone -q --recursive --branch v1 {url}\ncd main/\n{questions}"),
        format!(
            "git clone -q {url} 'a b'\ngit -C 'a b' checkout -q {commit:.8}\ncd 'a b'\n\
             rm a.c run; git checkout -- a.c\ngit submodule -q update --init\n\
             echo edited >other/dep.h; git submodule -q update"
        ),
        format!(
            "git clone -q {url} .\ngit config user.name u\necho mine >a.c\n\
             git commit -qam mine\ngit diff --stat HEAD~\ngit log -1 --format='%an %s'"
        ),
    ];
    let steps = scripts.each_ref().map(|script| pinned_step(script));
    let real = scripts
        .each_ref()
        .map(|script| outcome(upstream.folder.path(), script));
    drop(upstream);
    for ((script, step), real) in scripts.iter().zip(steps).zip(real) {
        assert_eq!(outcome(step.path(), script), real, "{script}");
    }
}

#[test]
fn what_is_not_pinned_is_a_clear_error() {
    let upstream = Upstream::new();
    let step = pinned_step(&upstream.prep());
    for (command, words) in [
        (
            &*format!("git clone {}-other x", upstream.url),
            "repository is not pinned",
        ),
        ("git fetch origin 0123456789", "0123456789 is not pinned"),
        ("git checkout v2", "v2 is not pinned"),
        ("git submodule update absent", "lacks the submodule absent"),
        ("git submodule update --remote", "not pinned"),
        ("git log --format=%an", "does not hold"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let output = bash(folder.path(), step.path(), &(upstream.prep() + command));
        assert_eq!(output.status.code(), Some(128), "{command}");
        assert_holds(&String::from_utf8_lossy(&output.stderr), words);
    }
}

#[test]
fn a_replacement_says_so_in_the_log_and_exact_sources_takes_the_commit() {
    let upstream = Upstream::new();
    let Upstream { url, commit, .. } = &upstream;
    let script = upstream.prep() + "cat a.c; git log --format=fuller";
    let mut project = Project::new(None, &script);
    project.write("tree/a.c", "stand-in\n");
    project.write("tree/third party/wanted/dep.h", "");
    project.supply(
        "git",
        &format!("path = 'tree'\nreplaces = '{url}#{commit}'\nwhy = 'w'"),
    );
    let run = |sources: Sources| {
        let pins = World::default().pin(&sources).unwrap();
        outcome(step(&project, &sources, &pins).path(), &script).0
    };
    let replaced = run(project.choose().unwrap());
    assert_holds(&replaced, "stand-in\ncommit");
    assert_holds(&replaced, "but a replacement, [sources.stand-in]");
    assert_holds(
        &run(project.choose_exactly().unwrap()),
        &format!("old\ncommit {commit}"),
    );
}

#[test]
fn a_branch_stays_at_its_pin_until_it_is_updated() {
    let upstream = Upstream::new();
    let project = Project::new(None, &format!("git clone -b main {}", upstream.url));
    let sources = project.choose().unwrap();
    let pins = World::default().pin(&sources).unwrap();
    assert_eq!(
        toml::from_str(&toml::to_string(&pins).unwrap()),
        Ok(pins.clone())
    );
    let folder = upstream.folder.path();
    printed(&bash(
        folder,
        folder,
        "cd main; echo newer >a.c; git commit -qam third",
    ));

    let offline = World {
        offline: true,
        ..World::default()
    };
    assert_eq!(offline.renew(&pins, &sources, "").unwrap(), pins);
    assert_holds(
        &told(&offline.renew(&pins, &sources, "main").unwrap_err()),
        "offline",
    );
    let content =
        |pins| fs_err::read_to_string(step(&project, &sources, pins).path().join("git/0/a.c"));
    assert_eq!(content(&pins).unwrap(), "new\n");
    let moved = World::default().renew(&pins, &sources, "main").unwrap();
    assert_eq!(content(&moved).unwrap(), "newer\n");
}

#[test]
fn a_tree_is_the_commits_own_bytes_and_is_checked() {
    let upstream = Upstream::new();
    let folder = upstream.folder.path();
    let attributes = "cd main; echo '* text eol=crlf export-ignore' >.gitattributes; \
                      git add .gitattributes; git commit -qm attributes";
    printed(&bash(folder, folder, attributes));
    let fetcher = World::default().fetcher();
    let pin = fetcher
        .pin_commit(&upstream.url, "main", &folder.join("a"))
        .unwrap();
    assert_eq!(fs_err::read(folder.join("a/a.c")).unwrap(), b"new\n");
    assert_eq!(Pin::Commit(pin.clone()).name(), "main");

    let other = GitTree {
        sha256: Digest::of(""),
        ..pin.tree.clone()
    };
    let message = told(&fetcher.checkout(&other, &folder.join("b")).unwrap_err());
    assert_holds(
        &message,
        &format!("{}\n  got      {}", other.sha256, pin.tree.sha256),
    );
    let absent = fetcher.pin_commit(&upstream.url, "--help", &folder.join("c"));
    assert_holds(&told(&absent.unwrap_err()), "has no commit, tag or branch");
}

#[test]
fn a_plain_web_server_gives_the_same_tree_but_no_submodule_of_this_machine() {
    let (upstream, server) = (Upstream::new(), Server::start());
    let folder = upstream.folder.path();
    let publish = "cd main; git config -f .gitmodules submodule.other.url \"$RPM_BUILD_DIR/dep\"
                   git commit -qam local";
    printed(&bash(folder, folder, publish));
    upstream.publish(&server);
    let fetcher = World::default().fetcher();
    let pin = |url: &str, rev| fetcher.pin_commit(url, rev, tempfile::tempdir().unwrap().path());
    let tree = pin(&server.url("/main"), "v1").unwrap().tree;
    assert_eq!(tree.commit, upstream.commit);
    assert_eq!(tree.sha256, pin(&upstream.url, "v1").unwrap().tree.sha256);

    pin(&upstream.url, "main").unwrap();
    let refusal = told(&pin(&server.url("/main"), "main").unwrap_err());
    assert_holds(&refusal, "'file' not allowed");
}
