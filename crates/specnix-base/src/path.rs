//! Paths as text, where the file system must not or cannot be asked.

use std::path::{Component, Path, PathBuf};

/// Where a path leads from a folder, if no link is on the way. `..` stops at the top.
pub fn enter(folder: &Path, path: &str) -> PathBuf {
    let mut end = folder.to_owned();
    for component in Path::new(path).components() {
        match component {
            Component::ParentDir => drop(end.pop()),
            Component::CurDir => {}
            other => end.push(other),
        }
    }
    end
}
