//! The files that specnix keeps in a project.

use std::path::{Component, Path};

use miette::{IntoDiagnostic, Result};
use specnix_base::draft;
use specnix_plan::Results;
use specnix_resolve::Lock;
use specnix_store::unless_gone;

/// The lock's path in a project.
pub const LOCK_FILE: &str = "specnix.lock";
/// The path of the recorded results.
pub const RESULTS_FILE: &str = "specnix.results";
/// The path of the plan that Nix reads.
pub(super) const PLAN_FILE: &str = "derivations/plan.json";

macro_rules! carried {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../../../", $path)))),*] };
}

/// The Nix that loads a plan. A project whose flake has no input holds a copy.
pub(super) static NIX_LOADER: [(&str, &str); 19] = carried![
    "derivations/nix/bash.sh",
    "derivations/nix/by-products.toml",
    "derivations/nix/checked-plan.nix",
    "derivations/nix/default.nix",
    "derivations/nix/enter.sh",
    "derivations/nix/first-programs.nix",
    "derivations/nix/folder.nix",
    "derivations/nix/host.toml",
    "derivations/nix/launcher.sh",
    "derivations/nix/loads.sh",
    "derivations/nix/manifest.nix",
    "derivations/nix/nodes.nix",
    "derivations/nix/plain-line-ends.sh",
    "derivations/nix/root-step.sh",
    "derivations/nix/tool-step.sh",
    "derivations/nix/unpack-conda.sh",
    "derivations/nix/unpack-deb.sh",
    "derivations/nix/unpack-whl.sh",
    "derivations/nix/use.nix",
];

/// A file's path from the project's folder, if it lies inside.
pub fn name_in(project: &Path, file: &Path) -> Option<String> {
    let mut parts = Vec::new();
    for part in file.strip_prefix(project).ok()?.components() {
        match part {
            Component::ParentDir => drop(parts.pop()?),
            Component::Normal(name) => parts.push(name.to_str()?),
            _ => {}
        }
    }
    Some(parts.join("/"))
}

/// A file's text, or `None` if there is no such file.
pub(super) fn read_if_present(path: &Path) -> Result<Option<String>> {
    unless_gone(fs_err::read_to_string(path)).into_diagnostic()
}

pub(super) fn read_lock(path: &Path) -> Result<Option<Lock>> {
    let text = read_if_present(path)?;
    Ok(text.map(|it| Lock::parse(&shown(path), &it)).transpose()?)
}

pub(super) fn read_results(path: &Path) -> Result<Option<Results>> {
    let text = read_if_present(path)?;
    Ok(text
        .map(|it| Results::parse(&shown(path), &it))
        .transpose()?)
}

/// Replaces a file in one step, so that being killed leaves the old one or the new one.
pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    draft::write(path, text).into_diagnostic()
}

/// A path as the user would type it: from the current folder, if it lies below that.
pub(super) fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here)
        .unwrap_or(path)
        .display()
        .to_string()
}
