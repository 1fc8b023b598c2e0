//! Temporary folders on the store's file system, and the sweeping of those that were left behind.

use std::ffi::OsStr;
use std::fs::{Permissions, TryLockError};
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err::File;

use super::tree::{remove_tree, sorted_names};
use super::{Error, PATHS, SCRATCH, Store};

/// A private folder that is removed when this is dropped, or by a later [`Store::sweep`].
#[derive(Debug)]
pub struct Scratch {
    /// A hidden name among the store's paths, which is cleaned up with this folder.
    pub(super) beside_paths: PathBuf,
    /// Its lock tells a sweep that the owner is alive.
    owner: File,
}

impl Store {
    /// A new, empty folder, from which content can be [inserted](Self::insert).
    pub fn scratch(&self) -> Result<Scratch, Error> {
        let all = File::open(self.dir.join(SCRATCH))?;
        // No sweep may look between the folder's creation and its locking.
        all.file().lock_shared()?;
        let folder = tempfile::Builder::new()
            .prefix("")
            .rand_bytes(10)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(all.path())?
            .keep();
        let owner = File::open(&folder)?;
        owner.file().lock()?;
        Ok(self.scratch_named(folder.file_name().unwrap_or_default(), owner))
    }

    /// Removes the scratch folders of processes that were killed.
    pub fn sweep(&self) -> Result<(), Error> {
        let all = File::open(self.dir.join(SCRATCH))?;
        all.file().lock()?;
        let mut abandoned = Vec::new();
        for name in sorted_names(all.path())? {
            let folder = match File::open(all.path().join(&name)) {
                // Its owner has just removed it, or is another user.
                Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => continue,
                result => result?,
            };
            match folder.file().try_lock() {
                Ok(()) => abandoned.push(self.scratch_named(&name, folder)),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        // Removing a build folder can take a while, during which others may go on.
        drop(all);
        drop(abandoned);
        Ok(())
    }

    fn scratch_named(&self, name: &OsStr, owner: File) -> Scratch {
        Scratch {
            beside_paths: self.dir.join(PATHS).join(format!(".{}", name.display())),
            owner,
        }
    }
}

impl Scratch {
    /// The folder.
    pub fn path(&self) -> &Path {
        self.owner.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Whatever cannot be removed now is found by the next sweep.
        if let Err(error) = remove_tree(&self.beside_paths).and_then(|()| remove_tree(self.path()))
        {
            tracing::debug!(%error, "a scratch folder stays");
        }
    }
}
