//! The folders of failed builds, which people edit. One that has been touched is never deleted.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use specnix_base::digest::{Digest, Hasher};
use walkdir::WalkDir;

use super::tree::{remove_tree, sorted_names, sorted_paths, unless_gone};
use super::{CACHE, Error, Store};

/// The cache that holds them.
pub(super) const KEPT: &str = "kept";
/// What a step can write to.
const PARTS: [&str; 3] = ["build", "tmp", "out"];
/// Holds the [`state`] in which the build left them.
const STAMP: &str = "as-built";
/// What else specnix puts there. Entering the folders writes `step` and `helpers`.
const NOTES: [&str; 3] = [STAMP, "step", "helpers"];

impl Store {
    /// Where the folders of the step of this name are kept, if they are.
    pub fn kept_folder(&self, step: &str) -> Result<PathBuf, Error> {
        Ok(self.cache_dir(KEPT)?.join(step))
    }

    /// Moves a step's folders from `scratch` to its [`kept_folder`](Self::kept_folder).
    ///
    /// If those of an earlier failure were edited, returns where they now are.
    pub fn keep_folders(&self, step: &str, scratch: &Path) -> Result<Option<PathBuf>, Error> {
        let folder = self.kept_folder(step)?;
        let mut aside = None;
        if folder.exists() && is_edited(&folder) {
            let named = |number| folder.with_file_name(format!("{step}.edited-{number}"));
            let free = (1..u32::MAX).map(named).find(|it| !it.exists());
            fs_err::rename(&folder, aside.insert(free.expect("a number is free")))?;
        }
        remove_tree(&folder)?;
        fs_err::create_dir(&folder)?;
        for name in PARTS {
            fs_err::rename(scratch.join(name), folder.join(name))?;
        }
        match state(&folder) {
            Ok(state) => fs_err::write(folder.join(STAMP), state.to_string())?,
            Err(error) => tracing::debug!(%error, "kept folders will count as edited"),
        }
        Ok(aside)
    }

    /// Deletes the kept folders that are as their builds left them, and returns the others.
    pub(super) fn delete_unedited_folders(&self) -> io::Result<Vec<PathBuf>> {
        let all = self.dir.join(CACHE).join(KEPT);
        let folders = unless_gone(sorted_paths(&all))?.into_iter().flatten();
        let (edited, unedited): (Vec<_>, Vec<_>) = folders.partition(|it| is_edited(it));
        unedited.iter().try_for_each(remove_tree)?;
        if edited.is_empty() {
            remove_tree(all)?;
        }
        Ok(edited)
    }
}

/// In doubt it is: one with no stamp was made for a shell, or by the first release.
fn is_edited(folder: &Path) -> bool {
    let stamp = fs_err::read_to_string(folder.join(STAMP));
    let is_ours = |name: &_| PARTS.iter().chain(&NOTES).any(|it| name == it);
    let is_same = stamp.is_ok_and(|stamp| state(folder).is_ok_and(|it| it.to_string() == stamp));
    !(is_same && sorted_names(folder).is_ok_and(|names: Vec<_>| names.iter().all(is_ours)))
}

/// Changes with each write, whatever times the writer then sets.
fn state(folder: &Path) -> io::Result<Digest> {
    let mut hasher = Hasher::default();
    for part in PARTS {
        for entry in WalkDir::new(folder.join(part)).sort_by_file_name() {
            let entry = entry?;
            let it = fs_err::symlink_metadata(entry.path())?;
            let facts = format!("\0{} {}.{}\0", it.len(), it.ctime(), it.ctime_nsec());
            hasher.update(entry.file_name().as_encoded_bytes());
            hasher.update(facts.as_bytes());
        }
    }
    Ok(hasher.finish())
}
