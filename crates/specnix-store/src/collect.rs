//! Deletes what nothing needs, while other processes go on using the store.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::inventory::{Inventory, disk_bytes, walk};
use super::lease::OtherUsers;
use super::tree::{remove_tree, sorted_names};
use super::{CACHE, Deletion, Error, Store, StorePath};

/// How the names of the compile cache's folders begin, whatever their version.
const COMPILES: &str = "compile-";

/// What to spare of the paths that nothing needs, and of the compile cache.
///
/// With no limit, every such path goes and every compile stays. What a known lock pins goes only
/// for the limit on bytes, and after all else.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    /// What has not been used for this long goes.
    pub age: Option<Duration>,
    /// What was used longest ago goes, until paths and compiles take no more disk than this.
    pub bytes: Option<u64>,
}

/// What a collection deletes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Collection {
    /// The paths.
    #[serde(flatten)]
    pub deletion: Deletion,
    /// The disk that the deleted files of the compile cache take.
    pub compile_bytes: u64,
    /// The disk that the remaining paths and compiles take.
    pub kept_bytes: u64,
    /// The part of that which only a known lock keeps.
    pub pinned_bytes: u64,
    /// How many other processes have the store open.
    pub running: usize,
    #[serde(skip)]
    compile_files: Vec<PathBuf>,
}

struct Candidate<'a> {
    item: Item<'a>,
    used: SystemTime,
    bytes: u64,
}

enum Item<'a> {
    Path(&'a StorePath),
    CompileFile(PathBuf),
}

impl Store {
    /// What [`collect`](Self::collect) would delete now.
    pub fn collectable(&self, limits: Limits) -> Result<Collection, Error> {
        let (inventory, compiles) = (Inventory::of(self)?, files_of(&self.compile_caches()?)?);
        self.choose(limits, &inventory, compiles, &self.others()?)
    }

    /// Deletes what no root and no other process needs, as far as the limits ask.
    ///
    /// If a process cannot say what it needs, calls `waiting` and waits for it to end.
    pub fn collect(&self, limits: Limits, waiting: impl FnOnce()) -> Result<Collection, Error> {
        // The slow parts, walking and removing, are done while others may go on.
        let (mut inventory, compiles) = (Inventory::of(self)?, files_of(&self.compile_caches()?)?);
        let (gate, others) = self.close_gate(waiting)?;
        inventory.update(self)?;
        let collection = self.choose(limits, &inventory, compiles, &others)?;
        self.discard(&collection.deletion.paths)?;
        if others.count == 0 {
            self.tidy()?;
        }
        drop(gate);
        self.remove_discarded()?;
        collection.compile_files.iter().try_for_each(remove_tree)?;
        self.sweep()?;
        Ok(collection)
    }

    /// `others` must be read before the roots are: a build adds its root before its lease ends.
    fn choose(
        &self,
        limits: Limits,
        inventory: &Inventory,
        mut compiles: Vec<Candidate<'_>>,
        others: &OtherUsers,
    ) -> Result<Collection, Error> {
        let roots = self.roots()?;
        let kept = roots.iter().flat_map(|root| &root.keeps);
        let unneeded = inventory.unneeded(kept.chain(&others.held));
        let pinned = self.pinned(unneeded.iter().map(|(path, _)| *path))?;
        let (mut pinned, unpinned): (Vec<_>, Vec<_>) =
            (unneeded.into_iter()).partition(|(path, _)| pinned.contains(path));
        let mut candidates: Vec<_> = (unpinned.into_iter())
            .map(|(path, used)| Candidate {
                item: Item::Path(path),
                used,
                bytes: inventory.0[path].bytes,
            })
            .collect();
        let mut collection = Collection {
            kept_bytes: inventory.bytes() + compiles.iter().map(|it| it.bytes).sum::<u64>(),
            running: others.count,
            ..Collection::default()
        };
        let is_limited = limits.age.is_some() || limits.bytes.is_some();
        if is_limited {
            compiles.retain(|it| others.since.is_none_or(|since| it.used < since));
            candidates.extend(compiles);
            // The sort is stable, so a path still comes before those that it links to.
            candidates.sort_by_key(|it| it.used);
        }

        let now = SystemTime::now();
        for Candidate { item, used, bytes } in candidates {
            // After the clock has been put back, a time may lie ahead.
            let age = now.duration_since(used).unwrap_or_default();
            let is_old = limits.age.is_some_and(|limit| age >= limit);
            let is_excess = limits.bytes.is_some_and(|it| collection.kept_bytes > it);
            if is_limited && !is_old && !is_excess {
                break;
            }
            collection.kept_bytes -= bytes;
            match item {
                Item::Path(path) => collection.deletion.add(path, bytes),
                Item::CompileFile(file) => {
                    collection.compile_files.push(file);
                    collection.compile_bytes += bytes;
                }
            }
        }
        pinned.sort_by_key(|(_, used)| *used);
        for (path, _) in pinned {
            let bytes = inventory.0[path].bytes;
            if limits.bytes.is_some_and(|it| collection.kept_bytes > it) {
                collection.kept_bytes -= bytes;
                collection.deletion.add(path, bytes);
            } else {
                collection.pinned_bytes += bytes;
            }
        }
        Ok(collection)
    }

    /// Deletes the files of one compile cache that were used longest ago, down to this many bytes.
    pub fn trim(&self, cache: &Path, bytes: u64) -> Result<(), Error> {
        let mut files = files_of(&[cache.to_owned()])?;
        files.sort_by_key(|it| std::cmp::Reverse(it.used));
        let mut kept = 0;
        for file in files {
            kept += file.bytes;
            if let (Item::CompileFile(file), true) = (file.item, kept > bytes) {
                remove_tree(file)?;
            }
        }
        self.sweep()
    }

    pub(super) fn compile_caches(&self) -> io::Result<Vec<PathBuf>> {
        let folder = self.dir.join(CACHE);
        let mut names = sorted_names(&folder)?;
        names.retain(|name| name.as_encoded_bytes().starts_with(COMPILES.as_bytes()));
        Ok(names.iter().map(|name| folder.join(name)).collect())
    }
}

/// Any of them may go at any time, since the cache takes a missing file for a miss.
fn files_of(caches: &[PathBuf]) -> io::Result<Vec<Candidate<'static>>> {
    let mut files = Vec::new();
    for cache in caches {
        walk(cache, |path, metadata| {
            if metadata.is_file() {
                files.push(Candidate {
                    item: Item::CompileFile(path.to_owned()),
                    // By default, Linux notes a read if the last noted one is a day old.
                    used: metadata.accessed()?.max(metadata.modified()?),
                    bytes: disk_bytes(metadata),
                });
            }
            Ok(())
        })?;
    }
    Ok(files)
}
