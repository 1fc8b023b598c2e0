//! Real Nix, with its sandbox on and a throw-away store.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use super::{Project, Ran, Scratch, copy, repository};

/// Nix's programs, from the Debian suite `$SPECNIX_TEST_NIX`, or else from trixie (Nix 2.26).
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let suite = std::env::var("SPECNIX_TEST_NIX").unwrap_or_else(|_| "trixie".to_owned());
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("nix-{suite}"));
    Ran::of(
        Command::new(repository("tests/tools/get-nix.sh"))
            .arg(suite)
            .arg(&dir),
    )
    .succeeded();
    dir.join("bin")
});

/// An empty Nix store, and more lines for its settings.
pub(crate) struct Nix(Scratch, pub(crate) String);

impl Nix {
    pub(crate) fn new() -> Self {
        Self(Scratch::new(), String::new())
    }

    /// The folder that holds `nix`.
    pub(crate) fn programs() -> &'static Path {
        &PROGRAMS
    }

    /// Points a command, and any Nix that it runs, at this store.
    pub(crate) fn prepare(&self, command: &mut Command) {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::iter::once(PROGRAMS.clone()).chain(std::env::split_paths(&path));
        command.env("PATH", std::env::join_paths(folders).unwrap());
        command.env("NIX_REMOTE", self.0.path().join("root"));
        command.env("XDG_CACHE_HOME", self.0.path().join("cache"));
        command.env("NIX_CONFIG", format!("max-jobs = auto\n{}", self.1));
        command.env("NIX_USER_CONF_FILES", "");
    }

    /// Runs a command that is [prepared](Self::prepare) so.
    pub(crate) fn around(&self, mut command: Command) -> Ran {
        self.prepare(&mut command);
        Ran::of(&mut command)
    }

    /// Has specnix put a target's downloads into this store.
    #[track_caller]
    pub(crate) fn fetch(&self, project: &Project, target: &str) {
        self.around(project.command(&["fetch", "--nix", target]))
            .succeeded();
    }

    /// `nix build --json` of some attributes of a project's flake.
    pub(crate) fn build(&self, project: &Project, attributes: &[&str]) -> Ran {
        // Older Nix takes no space in a flake's path.
        let flake = tempfile::tempdir().unwrap();
        copy(project.dir(), flake.path());
        let mut command = Command::new(PROGRAMS.join("nix"));
        command.args(["build", "--json", "--no-link", "--print-build-logs"]);
        command.args(
            attributes
                .iter()
                .map(|it| format!("path:{}#{it}", flake.path().display())),
        );
        self.around(command)
    }

    /// Builds one attribute, and returns its store path.
    pub(crate) fn path_of(&self, project: &Project, attribute: &str) -> Value {
        self.build(project, &[attribute]).json()[0]["outputs"]["out"].take()
    }

    /// Where a store path lies on this machine.
    pub(crate) fn real(&self, store_path: &Value) -> PathBuf {
        self.0
            .path()
            .join(format!("root{}", store_path.as_str().unwrap()))
    }

    /// Asserts that Nix gives each payload of a target the path in specnix's report of it.
    pub(crate) fn assert_same_payloads(&self, project: &Project, report: &Value) {
        let target = report["name"].as_str().unwrap();
        let payloads = report["payloads"].as_object().unwrap();
        assert!(!payloads.is_empty());
        for (package, path) in payloads {
            assert_eq!(
                &self.path_of(project, &format!("{target}.payloads.{package}")),
                path
            );
            assert!(self.real(path).is_dir());
        }
    }
}
