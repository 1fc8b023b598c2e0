//! The size and last use of each path, and the links between them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{DfsPostOrder, GraphRef, IntoNeighbors, Reversed, Visitable};
use rayon::prelude::*;
use serde::Serialize;
use walkdir::WalkDir;

use super::tree::unless_gone;
use super::{Error, Store, StorePath};

/// Paths to delete, each before those that it links to.
///
/// In that order, a deletion that is cut short leaves no path with a broken link.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Deletion {
    /// The paths.
    pub paths: Vec<StorePath>,
    /// The disk that they take.
    pub bytes: u64,
}

impl Deletion {
    pub(super) fn add(&mut self, path: &StorePath, bytes: u64) {
        self.paths.push(path.clone());
        self.bytes += bytes;
    }
}

/// What one walk over a path finds.
pub(super) struct Contents {
    pub(super) bytes: u64,
    /// When a process last asked for it.
    used: SystemTime,
    /// The store paths that its links name.
    pub(super) references: BTreeSet<StorePath>,
}

#[derive(Default)]
pub(super) struct Inventory(pub(super) BTreeMap<StorePath, Contents>);

impl Inventory {
    pub(super) fn of(store: &Store) -> Result<Self, Error> {
        let mut inventory = Self::default();
        inventory.update(store)?;
        Ok(inventory)
    }

    /// Catches up with the store. Content never changes, so only new paths are walked.
    pub(super) fn update(&mut self, store: &Store) -> Result<(), Error> {
        let present: BTreeSet<_> = store.paths()?.into_iter().collect();
        self.0.retain(|path, _| present.contains(path));
        let new = present.into_par_iter();
        let new = new.filter(|path| !self.0.contains_key(path));
        let walk = |path: StorePath| Contents::of(&store.real_path(&path)).map(|it| (path, it));
        let new = new.map(walk).collect::<io::Result<Vec<_>>>()?;
        self.0.extend(new);
        Ok(())
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.values().map(|contents| contents.bytes).sum()
    }

    /// The paths that none of `kept` needs, each before those that it links to, with its last use.
    ///
    /// To use a path is to use all that it links to.
    pub(super) fn unneeded<'a>(
        &'a self,
        kept: impl IntoIterator<Item = &'a StorePath>,
    ) -> Vec<(&'a StorePath, SystemTime)> {
        let links = self.links();
        let kept: BTreeSet<_> = post_order(&links, kept).into_iter().collect();
        let mut order = post_order(Reversed(&links), self.0.keys());
        order.retain(|path| !kept.contains(path));
        let mut used = BTreeMap::<_, SystemTime>::new();
        for &path in &order {
            let referrers = Reversed(&links).neighbors(path);
            let times = referrers.filter_map(|referrer| used.get(referrer).copied());
            let latest = times.fold(self.0[path].used, SystemTime::max);
            used.insert(path, latest);
        }
        order.into_iter().map(|path| (path, used[path])).collect()
    }

    /// These paths, and all that link to them.
    pub(super) fn with_referrers(&self, paths: &[StorePath]) -> Deletion {
        let links = self.links();
        let mut deletion = Deletion::default();
        for path in post_order(Reversed(&links), paths) {
            if let Some(contents) = self.0.get(path) {
                deletion.add(path, contents.bytes);
            }
        }
        deletion
    }

    /// An edge leads from a path to one that it links to.
    fn links(&self) -> DiGraphMap<&StorePath, ()> {
        let mut graph = DiGraphMap::new();
        for (path, contents) in &self.0 {
            graph.add_node(path);
            let references = contents.references.iter();
            for reference in references.filter(|to| self.0.contains_key(to)) {
                graph.add_edge(path, reference, ());
            }
        }
        graph
    }
}

impl Contents {
    pub(super) fn of(top: &Path) -> io::Result<Self> {
        let mut contents = Self {
            bytes: 0,
            used: UNIX_EPOCH,
            references: BTreeSet::new(),
        };
        walk(top, |path, metadata| {
            contents.bytes += disk_bytes(metadata);
            if path == top {
                // See `Store::contains`.
                let seconds = metadata.ctime().try_into().unwrap_or(0);
                let nanoseconds = metadata.ctime_nsec().try_into().unwrap_or(0);
                contents.used += Duration::new(seconds, nanoseconds);
            }
            if metadata.is_symlink() {
                let target = unless_gone(fs_err::read_link(path))?.unwrap_or_default();
                let named = target.iter().filter_map(StorePath::from_basename);
                contents.references.extend(named);
            }
            Ok(())
        })?;
        Ok(contents)
    }
}

/// Visits all that is in a tree, each folder after its content. Others may delete from it meanwhile.
pub(super) fn walk(
    top: &Path,
    mut visit: impl FnMut(&Path, &Metadata) -> io::Result<()>,
) -> io::Result<()> {
    for entry in WalkDir::new(top).contents_first(true) {
        if let Some(entry) = unless_gone(entry.map_err(io::Error::from))?
            && let Some(metadata) = unless_gone(fs_err::symlink_metadata(entry.path()))?
        {
            visit(entry.path(), &metadata)?;
        }
    }
    Ok(())
}

pub(super) fn disk_bytes(metadata: &Metadata) -> u64 {
    const BLOCK_BYTES: u64 = 512;
    metadata.blocks() * BLOCK_BYTES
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
