//! Tells the files that `specnix lock` wrote from the user's own, which it must not replace.

use std::path::Path;

use miette::{Diagnostic, Result};

use super::files::{PLAN_FILE, read_if_present};

pub(super) const LOADER: &str = "derivations/nix";
/// The loader's file that says whose the folder is, and the words in which it does.
pub(super) const LOADER_ENTRY: &str = "derivations/nix/default.nix";
const LOADER_MARK: &str = "`specnix lock` writes this folder";
const PLAN_MARK: &str = "\n  \"fingerprints\": {";

#[derive(Debug, thiserror::Error, Diagnostic)]
enum Error {
    #[error("{0} is a link, and specnix neither replaces a link nor writes through one")]
    #[diagnostic(help("put the real file or folder in its place, and run this again"))]
    Link(String),
    #[error("{0} was not written by specnix, which needs that place")]
    #[diagnostic(help("move it elsewhere, and run this again"))]
    Foreign(String),
}

/// Whether the project holds a loader that specnix wrote.
pub(super) fn has_loader(project: &Path) -> Result<bool> {
    let entry = project.join(LOADER_ENTRY);
    Ok(entry.is_file() && read_if_present(&entry)?.is_some_and(|it| it.contains(LOADER_MARK)))
}

/// Fails unless `text` may be written to this path of a project.
pub(super) fn check_replaceable(project: &Path, path: &str, text: &str) -> Result<()> {
    let mut on_the_way = Path::new(path)
        .ancestors()
        .filter(|it| it.file_name().is_some());
    if let Some(link) = on_the_way.find(|it| project.join(it).is_symlink()) {
        return Err(Error::Link(link.display().to_string()).into());
    }
    let mark = match path {
        PLAN_FILE => (PLAN_FILE, PLAN_MARK),
        _ if path.starts_with(LOADER) => (LOADER_ENTRY, LOADER_MARK),
        // The manifest, the lock and the results have been parsed, so they are what they seem.
        _ => return Ok(()),
    };
    let read =
        |path| Ok::<_, miette::Report>(read_if_present(&project.join(path))?.unwrap_or_default());
    let old = read(path)?;
    if old.trim().is_empty() || old == text || read(mark.0)?.contains(mark.1) {
        return Ok(());
    }
    Err(Error::Foreign(path.to_owned()).into())
}

#[cfg(test)]
mod tests {
    use super::super::files::NIX_LOADER;
    use super::*;

    #[test]
    fn the_loader_bears_its_mark() {
        let entry = NIX_LOADER.iter().find(|it| it.0 == LOADER_ENTRY);
        assert!(entry.unwrap().1.contains(LOADER_MARK));
    }
}
