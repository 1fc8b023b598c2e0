//! Rewrites a view for Nix, which has other paths than ours for the steps that are not recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use specnix_store::StorePath;

/// Copies a view to `to`, with its links led to other paths. Returns the paths that it links to.
pub(super) fn relink(
    view: &Path,
    renames: &BTreeMap<StorePath, StorePath>,
    to: &Path,
) -> Result<Vec<StorePath>, specnix_store::Error> {
    specnix_store::copy_tree(view, to)?;
    let mut references = BTreeSet::new();
    let entries: Result<Vec<_>, _> = walkdir::WalkDir::new(to).into_iter().collect();
    for entry in entries.map_err(std::io::Error::from)? {
        if entry.path_is_symlink() {
            let target = fs_err::read_link(entry.path())?;
            let mut is_renamed = false;
            let names = target.iter().map(|name| {
                let new = StorePath::from_basename(name).and_then(|old| renames.get(&old));
                is_renamed |= new.is_some();
                references.extend(new.cloned());
                new.map_or_else(|| name.to_owned(), |new| OsString::from(new.basename()))
            });
            let target: PathBuf = names.collect();
            if is_renamed {
                specnix_base::draft::link(entry.path(), &target)?;
            }
        }
    }
    Ok(references.into_iter().collect())
}
