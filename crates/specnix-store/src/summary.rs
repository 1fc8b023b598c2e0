//! Lists and measures what a store holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use serde::Serialize;

use super::inventory::{Contents, Inventory};
use super::tree::sorted_names;
use super::{CACHE, Error, FORMAT, LOGS, PATHS, Store, StorePath};

/// What a store holds. Sizes are bytes of disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// Its folder.
    pub dir: PathBuf,
    /// The version of its layout.
    pub format: u32,
    /// How many paths.
    pub paths: usize,
    /// Their size.
    pub path_bytes: u64,
    /// The size of the logs.
    pub log_bytes: u64,
    /// The size of each cache.
    pub caches: BTreeMap<String, u64>,
    /// The links that keep paths.
    pub roots: Vec<PathBuf>,
    /// The space that is left.
    pub free_bytes: u64,
}

impl Store {
    /// Counts and measures.
    pub fn summary(&self) -> Result<Summary, Error> {
        let inventory = Inventory::of(self)?;
        let mut caches = BTreeMap::new();
        for name in sorted_names(&self.dir.join(CACHE))? {
            let bytes = Contents::of(&self.dir.join(CACHE).join(&name))?.bytes;
            caches.insert(name.display().to_string(), bytes);
        }
        let live = self.roots()?.into_iter().filter(|it| !it.keeps.is_empty());
        let mut roots: Vec<_> = live.map(|root| root.link).collect();
        roots.sort();
        Ok(Summary {
            dir: self.dir.clone(),
            format: FORMAT,
            paths: inventory.0.len(),
            path_bytes: inventory.bytes(),
            log_bytes: Contents::of(&self.dir.join(LOGS))?.bytes,
            caches,
            roots,
            free_bytes: self.free_bytes()?,
        })
    }

    /// The bytes that can still be written to the store's disk.
    pub fn free_bytes(&self) -> io::Result<u64> {
        let disk = rustix::fs::statvfs(&self.dir)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Every path.
    pub fn paths(&self) -> Result<Vec<StorePath>, Error> {
        let names = sorted_names(&self.dir.join(PATHS))?;
        Ok(names.iter().filter_map(StorePath::from_basename).collect())
    }

    /// The store paths that a path's links name.
    pub fn references(&self, path: &StorePath) -> Result<BTreeSet<StorePath>, Error> {
        Ok(Contents::of(&self.real_path(path))?.references)
    }
}
