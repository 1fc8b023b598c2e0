//! Finds what the extras of a Python project require.
//!
//! Fedora has a package for each extra. Debian has none, so the project's own metadata is read.

use miette::{Diagnostic, Report, Result};
use specnix_manifest::{Names, Readable};
use specnix_spec::{Host as _, Requirement};

use super::root_contents::Need;
use super::spec_host::{ConfinedHost, ShellRoot};

const SCRIPT: &str = include_str!("../../../derivations/runtime/python.py");

/// What that script needs.
pub(super) const SCRIPT_REQUIRES: &str = "python3dist(packaging)";

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{place}: `{text}` cannot be met: {reason}")]
#[diagnostic(help("correct the name, or give its packages under [names] in specnix.toml"))]
struct UnknownExtra {
    place: String,
    text: String,
    reason: String,
}

/// The project and the extras of each `python3dist(a[b])` or `python3-a+b` that `names` does not map.
pub(super) fn named_in<'r>(requirement: &'r Requirement, names: &Names) -> Vec<[&'r str; 2]> {
    let split = |name: &'r str| match name.strip_prefix("python3dist(") {
        Some(inner) => inner.strip_suffix("])")?.split_once('['),
        None => name.strip_prefix("python3-")?.split_once('+'),
    };
    let all = requirement.names().into_iter().map(|(name, _)| name);
    let unmapped = all.filter(|name| !names.contains_key(*name));
    unmapped.filter_map(split).map(Into::into).collect()
}

/// What a requirement's extras require, as far as the root shows: new packages may have extras too.
pub(super) fn requirements(
    need: &Need,
    names: &Names,
    root: &dyn ShellRoot,
) -> Result<Vec<String>> {
    let mut words = vec!["python3", "-c", SCRIPT, "extras"];
    words.extend(named_in(&need.requirement, names).concat());
    let command = shlex::try_join(words).expect("a spec holds no NUL");
    let mut host = ConfinedHost::new(root, &[], &Readable::default());
    let output = host.shell(&format!("# {}\n{command}", need.requirement), &[]);
    host.check_root()?;
    let output = output.map_err(Report::new_boxed)?;
    if !output.success {
        return Err(UnknownExtra {
            place: need.asked.place.clone(),
            text: need.asked.text.clone(),
            reason: output.stderr.trim().to_owned(),
        }
        .into());
    }
    Ok(output.stdout.lines().map(str::to_owned).collect())
}
