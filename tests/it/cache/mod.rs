//! Pushing to caches and building from them, with the real binary.

mod backends;
mod ceph;
mod compiles;
mod formats;
mod guards;
mod leaks;
mod licences;
mod mending;
mod projects;
mod protocol;
mod released;
pub(crate) mod seaweed;
mod settings;
mod storages;
mod transfer;
mod trust;
mod web;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use specnix_build::Event;
use specnix_cache::{NarInfo, Object, Storage};
use specnix_manifest::{CacheSetting, CacheUrl};
use specnix_plan::Recipe;
use specnix_project::{Options, ProjectEngine};
use specnix_store::Store;

use crate::support::nix::Nix;
use crate::support::{Project, Ran, Scratch, copy, nonce, shared_store, small_spec};

/// Signs with the team's key.
const KEY: [&str; 2] = ["--key", "team.secret"];
/// Reads the folder `cache`, and believes the team's key.
const FROM_CACHE: [&str; 4] = ["--cache", "cache", "--trust", "team.public"];

/// Adds a pair of keys named `team` to a project.
fn with_key(project: Project) -> Project {
    project.run(&["cache", "keygen", "team"]).succeeded();
    project
}

/// A [`small_spec`] with one payload.
fn plain_spec(name: &str, preamble: &str, install: &str) -> String {
    "%global debug_package %{nil}\n".to_owned() + &small_spec(name, preamble, install)
}

/// A spec that gives another number on each run, which tells a fetched result from a built one.
fn dice_spec(name: &str, preamble: &str) -> String {
    let install = format!("# {}\nod -An -N8 -tx8 /dev/urandom >number", nonce());
    plain_spec(name, preamble, &install)
}

/// A project whose target `dice` is such a spec.
fn dice() -> Project {
    with_key(Project::of_specs(&[("dice", &dice_spec("dice", ""))]))
}

/// The number in the last result.
fn number(project: &Project) -> String {
    project.read("result/share/dice/number")
}

/// Builds `dice` in the shared store, pushes its results to `cache`, and returns its number.
fn push_dice(project: &Project) -> String {
    let push = ["dice", "--cache", "cache", "--push", "--results-only"];
    project.build(&[&push[..], &KEY].concat());
    number(project)
}

/// Someone else, with the same project and a store of their own.
struct Colleague<'a> {
    project: &'a Project,
    folder: Scratch,
}

impl<'a> Colleague<'a> {
    /// Their store is empty.
    fn new(project: &'a Project) -> Self {
        // Beside the shared store, so that files can be linked from there.
        let parent = shared_store().with_file_name("colleagues");
        fs_err::create_dir_all(&parent).unwrap();
        let folder = Scratch(tempfile::tempdir_in(parent).unwrap());
        Self { project, folder }
    }

    /// Their store has the root of a target that is built in the shared one, which saves unpacking.
    fn with_root(project: &'a Project, target: &str) -> Self {
        let colleague = Self::new(project);
        let own = specnix_project::Project::around(project.dir());
        let own = own.unwrap().unwrap();
        let choice = own.choice_named(target).unwrap();
        let shared = Store::open(&project.store).unwrap();
        let engine =
            ProjectEngine::new(own, shared.clone(), Options::default(), &|_: Event<'_>| {});
        let engine = engine.unwrap();
        let plan = specnix_project::ProjectPlanner::new(&engine)
            .plan(&[choice])
            .unwrap()
            .plan;
        let goals = [plan.targets[target].view.clone()];
        let outputs = engine.executor().known_outputs(&plan.graph, &goals);
        let store = Store::open(colleague.store()).unwrap();
        let mut link = Command::new("cp");
        link.arg("-alt").arg(store.dir().join("paths"));
        for (id, output) in outputs.unwrap() {
            let node = &plan.graph[&id];
            let below = plan.graph.closure([&id]);
            let is_step = matches!(node.recipe, Recipe::Unpack { .. } | Recipe::Run(_));
            let is_own = below.iter().any(|it| plan.builds.contains_key(it));
            if is_step && !is_own && shared.contains(&output.path) {
                link.arg(shared.real_path(&output.path));
                store
                    .record(&output.key, &node.name, output.hash, &[])
                    .unwrap();
            }
        }
        Ran::of(&mut link).succeeded();
        colleague
    }

    fn store(&self) -> &Path {
        self.folder.path()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.project.command(arguments);
        command.env("SPECNIX_STORE", self.store());
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs `build --json`, which must succeed.
    fn build(&self, target: &str, options: &[&str]) -> Ran {
        (self.run(&[&["build", "--json", target], options].concat())).succeeded()
    }

    /// The names of the paths in their store.
    fn paths(&self) -> Vec<String> {
        let paths = Store::open(self.store()).unwrap().paths().unwrap();
        let mut names: Vec<_> = paths.iter().map(|path| path.name().to_owned()).collect();
        names.sort();
        names
    }
}

/// The warnings of a command about caches and keys.
fn warnings(ran: &Ran) -> Vec<&str> {
    let lines = ran.stderr.lines();
    let warnings = lines.filter(|line| line.starts_with("warning: "));
    warnings.filter(|it| !it.contains("specnix.lock")).collect()
}

fn folder_storage(cache: &Path) -> Storage {
    Storage::open(&CacheSetting::at(CacheUrl::Folder(cache.to_owned()))).unwrap()
}

/// Every file of a cache in a folder.
fn objects(cache: &Path) -> Vec<(Object, PathBuf)> {
    let listed = folder_storage(cache).list().unwrap().into_iter();
    let placed = |object: Object| (object.clone(), cache.join(object.to_string()));
    listed.map(|it| placed(it.object)).collect()
}

/// Every path's description in such a cache.
fn narinfos(cache: &Path) -> Vec<NarInfo> {
    let objects = objects(cache).into_iter();
    let files = objects.filter(|(object, _)| matches!(object, Object::NarInfo(_)));
    let read = |(_, file)| fs_err::read_to_string::<PathBuf>(file).unwrap();
    files.map(|file| read(file).parse().unwrap()).collect()
}

/// `nix build` of a target, with the team's key and one substituter. Returns the view.
fn nix_build(nix: &Nix, project: &Project, target: &str, url: &str, options: &[&str]) -> PathBuf {
    // Older Nix takes no space in a flake's path.
    let flake = tempfile::tempdir().unwrap();
    copy(project.dir(), flake.path());
    let attempt = || {
        let mut command = Command::new("nix");
        command
            .args(["build", "--json", "--no-link", "--substituters", url])
            .args(["--trusted-public-keys", &project.read("team.public")])
            .args(["--max-silent-time", "60"])
            .args(options)
            .arg(format!("path:{}#{target}", flake.path().display()));
        nix.around(command)
    };
    // Nix 2.26's own downloader can hang for good when it starts beside a substitution.
    let mut ran = attempt();
    if ran.stderr.contains("timed out after") {
        ran = attempt();
    }
    let built: Value = ran.json();
    nix.real(&built[0]["outputs"]["out"])
}
