//! Walks and copies a tree of sources, less git's own data.

use std::io;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::Error;

/// All that lies below a folder.
pub(super) fn walk(tree: &Path) -> impl Iterator<Item = io::Result<DirEntry>> {
    walk_where(tree, |_| true)
}

fn walk_where(
    tree: &Path,
    keep: impl Fn(&Path) -> bool,
) -> impl Iterator<Item = io::Result<DirEntry>> {
    let all = WalkDir::new(tree).min_depth(1).into_iter();
    all.filter_entry(move |it| !it.file_name().eq_ignore_ascii_case(".git") && keep(it.path()))
        .map(|entry| Ok(entry?))
}

/// Copies what [`walk`] finds into a folder that exists. What `keep` refuses is not looked into.
pub(super) fn copy(from: &Path, to: &Path, keep: impl Fn(&Path) -> bool) -> Result<(), Error> {
    for entry in walk_where(from, keep) {
        let entry = entry?;
        let place = to.join(entry.path().strip_prefix(from).expect("it lies below"));
        if entry.file_type().is_dir() {
            fs_err::create_dir(place)?;
        } else {
            specnix_store::copy_tree(entry.path(), &place)?;
        }
    }
    Ok(())
}
