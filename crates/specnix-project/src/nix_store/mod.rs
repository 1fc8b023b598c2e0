//! Downloads for a target, and handing them to Nix, which knows no URL for them.

mod import;
mod rebuild;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use import::result_to_nix;
use miette::{Diagnostic, IntoDiagnostic, Result};
pub use rebuild::{NixOutput, nix_version, rebuild_with_nix};
use specnix_base::digest::Digest;
use specnix_build::{Outcome, Output};
use specnix_fetch::PackageFormat;
use specnix_plan::{NodeId, Plan, PlannedTarget, Recipe};
use specnix_store::StorePath;

use super::ProjectEngine;

#[derive(Debug, thiserror::Error, Diagnostic)]
enum NixError {
    #[error("`nix-store` is not on PATH")]
    #[diagnostic(help("install Nix, or use `specnix build`, which needs none"))]
    Missing,
    #[error("`nix-store {operation}` failed: {message}")]
    Failed { operation: String, message: String },
    #[error("Nix stored a download as {found}, and the plan expects {expected}")]
    #[diagnostic(help("use a Nix whose store is named /nix/store"))]
    OtherPath { found: String, expected: String },
    #[error("Nix's daemon takes results only from a user that it trusts")]
    #[diagnostic(help(
        "add yourself to `trusted-users` in /etc/nix/nix.conf, or push to a cache whose key it trusts"
    ))]
    Untrusted,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The downloads and git trees that a target is built from.
pub fn downloads_of(plan: &Plan, target: &PlannedTarget) -> Vec<NodeId> {
    let graph = &plan.graph;
    let mut needed = graph.closure([&target.view]);
    let needs_tools = |id: &&NodeId| match graph[id].recipe {
        Recipe::Unpack { format, .. } => format != PackageFormat::Deb,
        _ => false,
    };
    // Nix unpacks conda packages and wheels in the tools root.
    if needed.iter().any(needs_tools) {
        needed = graph.closure([&target.view, &plan.tools]);
    }
    needed.retain(|id| matches!(graph[id].recipe, Recipe::Download(_) | Recipe::Git(_)));
    needed.into_iter().cloned().collect()
}

/// Nix's store, as a place for one project's paths.
pub struct NixStore<'a, 'e> {
    engine: &'a ProjectEngine<'e>,
}

impl<'a, 'e> NixStore<'a, 'e> {
    /// The store that `nix-store` uses. Paths come from the store of `engine`.
    pub fn new(engine: &'a ProjectEngine<'e>) -> Self {
        Self { engine }
    }

    /// Adds a target's fetched downloads to the Nix store, and keeps them from its clean-up.
    ///
    /// Returns the folder of the roots that keep them.
    pub fn add_downloads(&self, plan: &Plan, name: &str, fetched: &Outcome) -> Result<PathBuf> {
        let downloads = downloads_of(plan, &plan.targets[name]);
        let outputs = downloads.iter().map(|id| (id, &fetched.outputs[id]));
        let all = self.add_lacking(plan, outputs)?;
        self.keep(name, "download", &all)
    }

    /// Adds those of these outputs that Nix lacks, and returns the paths of all.
    ///
    /// Nix reads texts from the plan, and the project's files from the project.
    fn add_lacking<'o>(
        &self,
        plan: &Plan,
        outputs: impl Iterator<Item = (&'o NodeId, &'o Output)> + Clone,
    ) -> Result<Vec<String>> {
        let all: Vec<_> = outputs.clone().map(|(_, it)| it.path.to_string()).collect();
        let lacking = nix_store(&["--check-validity", "--print-invalid"], &all)?;
        let (mut files, mut trees) = (Vec::new(), Vec::new());
        for (id, output) in outputs.filter(|(_, it)| lacking.contains(&it.path.to_string())) {
            match plan.graph[id].recipe {
                Recipe::Text { .. } | Recipe::Local(_) => {}
                Recipe::Download(_) => files.push(&output.path),
                _ => trees.push(&output.path),
            }
        }
        self.add_fixed(&["--add-fixed", "sha256"], &files)?;
        self.add_fixed(&["--add-fixed", "--recursive", "sha256"], &trees)?;
        Ok(all)
    }

    /// Makes these the only paths that the folder of roots of this name keeps, and returns that.
    fn keep(&self, name: &str, link: &str, all: &[String]) -> Result<PathBuf> {
        // One folder for each target of each project, so that its old pins are let go.
        let project = Digest::of_json(&self.engine.project.dir.to_string_lossy());
        let folder = self.engine.store.cache_dir("nix-roots")?;
        let roots = folder.join(format!("{name}-{project:.12}"));
        if roots.exists() {
            specnix_store::remove_tree(&roots).into_diagnostic()?;
        }
        fs_err::create_dir(&roots).into_diagnostic()?;
        let link = roots.join(link).display().to_string();
        nix_store(&["--realise", "--indirect", "--add-root", &link], all)?;
        Ok(roots)
    }

    fn add_fixed(&self, arguments: &[&str], paths: &[&StorePath]) -> Result<()> {
        // Nix names a path after its file, and ours have their hash in front.
        let scratch = self.engine.store.scratch()?;
        let mut expected = Vec::new();
        let mut copies = Vec::new();
        for (number, &path) in paths.iter().enumerate() {
            let folder = scratch.path().join(number.to_string());
            fs_err::create_dir(&folder).into_diagnostic()?;
            self.engine.store.check([path])?;
            let copy = folder.join(path.name());
            specnix_store::copy_tree(&self.engine.store.real_path(path), &copy)?;
            expected.push(path.to_string());
            copies.push(copy);
        }
        if copies.is_empty() {
            return Ok(());
        }
        let mut added = nix_store(arguments, &copies)?.into_iter().zip(expected);
        match added.find(|(found, expected)| found != expected) {
            Some((found, expected)) => Err(NixError::OtherPath { found, expected }.into()),
            None => Ok(()),
        }
    }
}

/// Runs `nix-store` on some paths, and returns the lines that it prints.
fn nix_store(arguments: &[&str], paths: &[impl AsRef<Path>]) -> Result<Vec<String>> {
    Ok(nix_store_fed(arguments, paths, &|_| Ok(()))?)
}

/// The same, with `feed` writing its input.
fn nix_store_fed(
    arguments: &[&str],
    paths: &[impl AsRef<Path>],
    feed: &(dyn Fn(&mut dyn Write) -> io::Result<()> + Sync),
) -> Result<Vec<String>, NixError> {
    let mut command = Command::new("nix-store");
    command
        .args(arguments)
        .args(paths.iter().map(AsRef::as_ref));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = match command.stderr(Stdio::piped()).spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(NixError::Missing),
        child => child?,
    };
    let mut input = child.stdin.take().expect("a pipe was asked for");
    let (written, output) = std::thread::scope(|scope| {
        let feeding = scope.spawn(move || feed(&mut input));
        let output = child.wait_with_output();
        (feeding.join().expect("feeding does not panic"), output)
    });
    let output = output?;
    if !output.status.success() {
        return Err(NixError::Failed {
            operation: arguments[0].to_owned(),
            message: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        });
    }
    written?;
    let printed = String::from_utf8_lossy(&output.stdout);
    Ok(printed.lines().map(str::to_owned).collect())
}
