//! Deletes paths, logs and caches, in an order that is safe to cut short.

use std::io;
use std::path::{Path, PathBuf};

use super::inventory::walk;
use super::kept::KEPT;
use super::records::lock_or_wait;
use super::tree::{remove_tree, sorted_names, sorted_paths};
use super::{CACHE, CHECKED, Error, LOCKS, LOGS, PATHS, Store, StorePath};

/// How the name of a path begins between its leaving the store and its removal.
const DISCARDED: &str = ".discarded-";

/// A store that no other process has open.
#[derive(Debug)]
pub struct Exclusive<'a>(pub(super) &'a Store);

impl Store {
    /// Shuts out other processes. If any has the store open, calls `waiting` and waits for it.
    pub fn exclusive(&self, waiting: impl FnOnce()) -> Result<Exclusive<'_>, Error> {
        lock_or_wait(&self.in_use, waiting)?;
        Ok(Exclusive(self))
    }

    /// Takes paths out of the store. Under its own name, half a path would pass for a whole one.
    pub(super) fn discard(&self, paths: &[StorePath]) -> io::Result<()> {
        (paths.iter()).try_for_each(|path| hide(&self.real_path(path)).map(drop))
    }

    /// Also removes what a collection that was killed had discarded.
    pub(super) fn remove_discarded(&self) -> Result<(), Error> {
        // The names must be gone from the disk before any of the content is.
        specnix_base::draft::sync_folder(&self.dir.join(PATHS))?;
        self.delete_in(PATHS, |path| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            Ok(name.starts_with(DISCARDED.as_bytes()))
        })
    }

    /// Deletes what only a running process could still want, so there must be no other.
    pub(super) fn tidy(&self) -> Result<(), Error> {
        for root in self.roots()?.iter().filter(|root| root.keeps.is_empty()) {
            fs_err::remove_file(&root.entry)?;
        }
        for cache in self.compile_caches()? {
            walk(&cache, |path, metadata| {
                if metadata.is_dir() && sorted_names(path)?.is_empty() {
                    fs_err::remove_dir(path)?;
                }
                Ok(())
            })?;
        }
        if self.dir.join(CHECKED).exists() {
            let paths = self.dir.join(PATHS);
            let path = |mark: &Path| paths.join(mark.file_name().unwrap_or_default());
            self.delete_in(CHECKED, |mark| Ok(!path(mark).exists()))?;
        }
        self.delete_in(LOCKS, |_| Ok(true))?;
        self.delete_in(LOGS, |log| {
            let key = log.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            key.map_or(Ok(false), |key| Ok(self.recorded(&key)?.is_none()))
        })?;
        self.delete_in(LOGS, |latest| Ok(!latest.exists()))
    }

    fn delete_in(
        &self,
        folder: &str,
        should_delete: impl Fn(&Path) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        for path in sorted_paths(&self.dir.join(folder))? {
            if should_delete(&path)? {
                remove_tree(path)?;
            }
        }
        Ok(())
    }
}

impl Exclusive<'_> {
    /// Deletes locks, dead roots, what killed processes left, and logs of steps with no record.
    pub fn tidy(&self) -> Result<(), Error> {
        self.0.sweep()?;
        self.0.tidy()
    }

    /// Empties every cache, but for the kept build folders that were edited, which it returns.
    pub fn delete_caches(&self) -> Result<Vec<PathBuf>, Error> {
        let caches = self.0.dir.join(CACHE);
        for name in sorted_names(&caches)?.iter().filter(|it| *it != KEPT) {
            remove_tree(hide(&caches.join(name))?)?;
        }
        Ok(self.0.delete_unedited_folders()?)
    }
}

/// Renames within a folder, which works on a full disk, where no scratch folder could be made.
fn hide(path: &Path) -> io::Result<PathBuf> {
    let hidden = path.with_file_name(format!("{DISCARDED}{:016x}", fastrand::u64(..)));
    fs_err::rename(path, &hidden).map(|()| hidden)
}

impl Drop for Exclusive<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.0.in_use.file().lock_shared() {
            tracing::debug!(%error, "others wait for the store until this process ends");
        }
    }
}
