//! Measuring a store, checking it, and deleting from it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{DfsPostOrder, GraphRef, IntoNeighbors, Reversed, Visitable};
use rayon::prelude::*;
use serde::Serialize;
use walkdir::WalkDir;

use super::records::lock_or_wait;
use super::tree::{Kind, remove_tree, sorted_names};
use super::{CACHE, Error, FORMAT, LOCKS, LOGS, PATHS, Store, StorePath, nar_hash};
use crate::digest::Digest;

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

/// Paths to delete, each before those that it links to.
///
/// In that order, a deletion that is cut short leaves no path with a broken link.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Doomed {
    /// The paths.
    pub paths: Vec<StorePath>,
    /// The disk that they take.
    pub bytes: u64,
}

/// A store that no other process has open.
#[derive(Debug)]
pub struct Exclusive<'a>(&'a Store);

/// What one walk over a path finds.
struct Contents {
    bytes: u64,
    /// The store paths that its links name.
    references: BTreeSet<StorePath>,
}

type Inventory = BTreeMap<StorePath, Contents>;

impl Store {
    /// Counts and measures.
    pub fn summary(&self) -> Result<Summary, Error> {
        let inventory = self.inventory()?;
        let mut caches = BTreeMap::new();
        for name in sorted_names(&self.dir.join(CACHE))? {
            let bytes = contents(&self.dir.join(CACHE).join(&name))?.bytes;
            caches.insert(name.display().to_string(), bytes);
        }
        let live_roots = self
            .roots()?
            .into_iter()
            .filter(|root| !root.keeps.is_empty());
        let mut roots: Vec<_> = live_roots.map(|root| root.link).collect();
        roots.sort();
        Ok(Summary {
            dir: self.dir.clone(),
            format: FORMAT,
            paths: inventory.len(),
            path_bytes: inventory.values().map(|contents| contents.bytes).sum(),
            log_bytes: contents(&self.dir.join(LOGS))?.bytes,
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
        Ok(contents(&self.real_path(path))?.references)
    }

    /// Hashes a path again, and says whether its content still gives its name.
    pub fn is_intact(&self, path: &StorePath) -> Result<bool, Error> {
        let real = self.real_path(path);
        let matches_its_name = || {
            if let Kind::File {
                executable: false, ..
            } = Kind::of(&real)?
            {
                let hash = Digest::of_reader(fs_err::File::open(&real)?)?;
                if StorePath::flat(path.name(), &hash) == *path {
                    return Ok(true);
                }
            }
            Ok(StorePath::nar(path.name(), &nar_hash(&real)?) == *path)
        };
        match matches_its_name() {
            Err(Error::SpecialFile(_)) => Ok(false),
            result => result,
        }
    }

    /// The paths that no root keeps, directly or through links.
    pub fn garbage(&self) -> Result<Doomed, Error> {
        let inventory = self.inventory()?;
        let links = link_graph(&inventory);
        let roots = self.roots()?;
        let kept = roots.iter().flat_map(|root| &root.keeps);
        let kept: BTreeSet<_> = post_order(&links, kept).into_iter().collect();
        let mut garbage = post_order(Reversed(&links), inventory.keys());
        garbage.retain(|path| !kept.contains(path));
        Ok(doomed(&inventory, garbage))
    }

    /// These paths, and all that link to them.
    pub fn with_referrers(&self, paths: &[StorePath]) -> Result<Doomed, Error> {
        let inventory = self.inventory()?;
        let links = link_graph(&inventory);
        Ok(doomed(&inventory, post_order(Reversed(&links), paths)))
    }

    /// Shuts out other processes. If any has the store open, calls `waiting` and waits for it.
    pub fn exclusive(&self, waiting: impl FnOnce()) -> Result<Exclusive<'_>, Error> {
        lock_or_wait(&self.in_use, waiting)?;
        Ok(Exclusive(self))
    }

    fn inventory(&self) -> Result<Inventory, Error> {
        let walk = |path: StorePath| Ok((path.clone(), contents(&self.real_path(&path))?));
        self.paths()?.into_par_iter().map(walk).collect()
    }
}

impl Exclusive<'_> {
    /// Deletes paths. Their records stay, since the keys of later steps are computed from them.
    pub fn delete(&self, doomed: &Doomed) -> Result<(), Error> {
        for path in &doomed.paths {
            // Under its own name, half a path would pass for a whole one.
            let scratch = self.0.scratch()?;
            fs_err::rename(self.0.real_path(path), scratch.beside_paths())?;
            remove_tree(scratch.beside_paths())?;
        }
        Ok(())
    }

    /// Deletes locks, dead roots, what killed processes left, and logs of steps with no record.
    pub fn tidy(&self) -> Result<(), Error> {
        let store = self.0;
        store.sweep()?;
        for root in store.roots()?.iter().filter(|root| root.keeps.is_empty()) {
            fs_err::remove_file(&root.entry)?;
        }
        self.delete_in(LOCKS, |_| Ok(true))?;
        self.delete_in(LOGS, |log| {
            let key = log.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            key.map_or(Ok(false), |key| Ok(store.recorded(&key)?.is_none()))
        })?;
        self.delete_in(LOGS, |latest| Ok(!latest.exists()))
    }

    /// Empties every cache.
    pub fn delete_caches(&self) -> Result<(), Error> {
        for name in sorted_names(&self.0.dir.join(CACHE))? {
            let scratch = self.0.scratch()?;
            let doomed = scratch.path().join(&name);
            fs_err::rename(self.0.dir.join(CACHE).join(name), &doomed)?;
            remove_tree(doomed)?;
        }
        Ok(())
    }

    fn delete_in(
        &self,
        folder: &str,
        is_doomed: impl Fn(&Path) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let folder = self.0.dir.join(folder);
        for path in sorted_names(&folder)?.iter().map(|name| folder.join(name)) {
            if is_doomed(&path)? {
                remove_tree(path)?;
            }
        }
        Ok(())
    }
}

impl Drop for Exclusive<'_> {
    fn drop(&mut self) {
        // If this fails, others wait until the process ends.
        self.0.in_use.file().lock_shared().ok();
    }
}

fn contents(path: &Path) -> io::Result<Contents> {
    const BLOCK_BYTES: u64 = 512;
    let mut contents = Contents {
        bytes: 0,
        references: BTreeSet::new(),
    };
    for entry in WalkDir::new(path) {
        let entry = entry?;
        contents.bytes += fs_err::symlink_metadata(entry.path())?.blocks() * BLOCK_BYTES;
        if entry.path_is_symlink() {
            let target = fs_err::read_link(entry.path())?;
            contents
                .references
                .extend(target.iter().filter_map(StorePath::from_basename));
        }
    }
    Ok(contents)
}

/// An edge leads from a path to one that it links to.
fn link_graph(inventory: &Inventory) -> DiGraphMap<&StorePath, ()> {
    let mut graph = DiGraphMap::new();
    for (path, contents) in inventory {
        graph.add_node(path);
        for reference in contents
            .references
            .iter()
            .filter(|to| inventory.contains_key(to))
        {
            graph.add_edge(path, reference, ());
        }
    }
    graph
}

/// All that can be reached from `starts`, each after what can be reached from it.
fn post_order<'a, G>(
    graph: G,
    starts: impl IntoIterator<Item = &'a StorePath>,
) -> Vec<&'a StorePath>
where
    G: GraphRef + IntoNeighbors + Visitable<NodeId = &'a StorePath>,
{
    let mut walk = DfsPostOrder::empty(graph);
    let mut order = Vec::new();
    for start in starts {
        walk.move_to(start);
        order.extend(std::iter::from_fn(|| walk.next(graph)));
    }
    order
}

fn doomed(inventory: &Inventory, paths: Vec<&StorePath>) -> Doomed {
    let present = paths
        .into_iter()
        .filter_map(|path| inventory.get_key_value(path));
    let (paths, sizes): (Vec<_>, Vec<_>) = present
        .map(|(path, contents)| (path.clone(), contents.bytes))
        .unzip();
    Doomed {
        paths,
        bytes: sizes.iter().sum(),
    }
}
