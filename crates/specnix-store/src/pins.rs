//! The locks that this store has served. Their downloads are kept, since mirrors drop old files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regex::bytes::Regex;
use specnix_base::digest::Digest;
use specnix_base::draft;

use super::tree::{remove_tree, sorted_paths, unless_gone};
use super::{CACHE, Error, Store, StorePath};

/// Each entry holds a lock's path, a NUL, and the path of the file whose lock it is.
const KNOWN: &str = "known-locks-1";
/// The cache for the pins that options and loose specs need beyond a project's lock.
pub const SPARE_LOCKS: &str = "locks";
/// A lock is searched and not parsed, so that one in the middle of a merge still keeps its files.
const PIN: &str = r#"(?-u)(?:\bsize = (\d+),?\s*)?\bsha256 = "([0-9a-f]{64})""#;

impl Store {
    /// Has collections keep what `lock` pins, for as long as both it and `owner` exist.
    ///
    /// It takes the place of the lock that was last known by this name.
    pub fn know_lock(&self, name: &Digest, lock: &Path, owner: &Path) -> Result<(), Error> {
        let folder = self.dir.join(KNOWN);
        let write = || {
            if !folder.exists() {
                for spare in self.spare_locks()? {
                    let name = Digest::of(spare.as_os_str().as_bytes());
                    write_entry(&folder.join(name.to_string()), &spare, &spare)?;
                }
            }
            write_entry(&folder.join(name.to_string()), lock, owner)
        };
        match write() {
            // Nothing is downloaded to such a store, and a collection must work on a full one.
            Err(error) if is_unwritable(&error) => {
                tracing::debug!(%error, "the store does not learn of a lock");
                Ok(())
            }
            result => Ok(result?),
        }
    }

    /// Has collections keep what a project's lock pins, whenever that file exists.
    pub fn know_own_lock(&self, lock: &Path) -> Result<(), Error> {
        let lock = std::path::absolute(lock)?;
        self.know_lock(&Digest::of(lock.as_os_str().as_bytes()), &lock, &lock)
    }

    /// Stops keeping what the lock of this name pins.
    pub fn forget_lock(&self, name: &Digest) -> Result<(), Error> {
        let entry = self.dir.join(KNOWN).join(name.to_string());
        if entry.exists() {
            remove_tree(entry)?;
        }
        Ok(())
    }

    /// Those of these paths that a known lock pins.
    pub(super) fn pinned<'a>(
        &self,
        paths: impl Iterator<Item = &'a StorePath>,
    ) -> Result<BTreeSet<&'a StorePath>, Error> {
        let pattern = Regex::new(PIN).expect("the pattern is valid");
        let mut by_size = BTreeMap::<Option<u64>, BTreeSet<Digest>>::new();
        for lock in self.known_locks()? {
            let text = unless_gone(fs_err::read(lock))?.unwrap_or_default();
            for pin in pattern.captures_iter(&text) {
                let field = |index| str::from_utf8(pin.get(index)?.as_bytes()).ok();
                let hashes = by_size.entry(field(1).and_then(|it| it.parse().ok()));
                (hashes.or_default()).extend(field(2).and_then(|it| it.parse::<Digest>().ok()));
            }
        }
        // A path's name does not give its hash away, so each likely hash is tried.
        let is_pinned = |path: &&StorePath| {
            let size = self.real_path(path).metadata().ok().map(|it| it.len());
            let likely = [size, None].into_iter().filter_map(|it| by_size.get(&it));
            likely.flatten().any(|hash| {
                [StorePath::flat, StorePath::nar]
                    .iter()
                    .any(|address| address(path.name(), hash) == **path)
            })
        };
        Ok(paths.filter(is_pinned).collect())
    }

    fn known_locks(&self) -> io::Result<Vec<PathBuf>> {
        let Some(entries) = unless_gone(sorted_paths(&self.dir.join(KNOWN)))? else {
            return self.spare_locks();
        };
        let mut locks = Vec::new();
        for entry in entries {
            let entry = unless_gone(fs_err::read(entry))?.unwrap_or_default();
            let parts = entry.split(|byte| *byte == 0);
            let parts: Vec<_> = parts.map(|it| Path::new(OsStr::from_bytes(it))).collect();
            // An entry whose files are gone stays, since their disk may come back.
            if let [lock, owner] = parts[..]
                && owner.exists()
            {
                locks.push(lock.to_owned());
            }
        }
        Ok(locks)
    }

    /// The first release noted no locks, but left a copy of each here.
    fn spare_locks(&self) -> io::Result<Vec<PathBuf>> {
        let folder = self.dir.join(CACHE).join(SPARE_LOCKS);
        Ok(unless_gone(sorted_paths(&folder))?.unwrap_or_default())
    }
}

fn write_entry(entry: &Path, lock: &Path, owner: &Path) -> io::Result<()> {
    let (lock, owner) = (std::path::absolute(lock)?, std::path::absolute(owner)?);
    let parts = [lock.as_os_str().as_bytes(), owner.as_os_str().as_bytes()];
    draft::update(entry, parts.join(&0))
}

fn is_unwritable(error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(
        error.kind(),
        ReadOnlyFilesystem | PermissionDenied | StorageFull | QuotaExceeded
    )
}
