//! What a build gave, or would give.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;
use std::path::PathBuf;

use serde::Serialize;
use specnix_base::digest::Digest;
use specnix_plan::{Node, NodeId, Recipe};
use specnix_store::StorePath;

use super::Distrust;

/// A finished build.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The goals, which are in the store, and every node below them whose hash is known, which
    /// need not be. Roots have no entry.
    pub outputs: BTreeMap<NodeId, Output>,
    /// How many unpacks and scripts ran.
    pub built: usize,
    /// How many did not have to.
    pub reused: usize,
    /// How many files and git trees were fetched.
    pub downloaded: usize,
    /// What became of the GPU compiles of the scripts that ran.
    pub device_compiles: DeviceCompiles,
    /// The keys of the scripts that ran here, and in which no compile for a GPU was seen.
    pub without_device_compiles: BTreeSet<Digest>,
    /// What came from a cache. Its steps count as reused, and its files as downloaded.
    pub from_cache: FromCache,
}

/// What a build took from shared caches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct FromCache {
    /// The outputs of unpacks and scripts.
    pub steps: usize,
    /// Files and git trees.
    pub downloads: usize,
    /// The compressed size of those two.
    pub bytes: u64,
    /// The compile steps of the scripts that ran.
    pub compile_steps: usize,
}

impl AddAssign for FromCache {
    fn add_assign(&mut self, more: Self) {
        self.steps += more.steps;
        self.downloads += more.downloads;
        self.bytes += more.bytes;
        self.compile_steps += more.compile_steps;
    }
}

/// A node's content.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    /// The step's key. For a pinned node it is the hash.
    pub key: Digest,
    /// The hash that addresses it.
    pub hash: Digest,
    /// Its place in the store.
    pub path: StorePath,
}

/// Counts of device compiles, each of one unit for one arch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct DeviceCompiles {
    /// Those that ran.
    pub run: usize,
    /// Those that came from the cache.
    pub reused: usize,
    /// Commands that ran unsplit.
    pub whole: usize,
}

impl AddAssign for DeviceCompiles {
    fn add_assign(&mut self, more: Self) {
        self.run += more.run;
        self.reused += more.reused;
        self.whole += more.whole;
    }
}

/// What a build would do at most: a step is skipped if its inputs come out as they were.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Forecast {
    /// The unpacks and scripts to run, each after its needs.
    pub build: Vec<NodeId>,
    /// The files to fetch with their sizes in bytes, and the git trees, whose size is not pinned.
    pub download: Vec<(NodeId, Option<u64>)>,
    /// How many unpacks and scripts need not run.
    pub reused: usize,
    /// Every node whose hash is known without building.
    pub outputs: BTreeMap<NodeId, Output>,
    /// What a cache gives, with its compressed size in bytes.
    pub fetch: Vec<(NodeId, u64)>,
    /// What must be made anew because a key is no longer trusted.
    pub distrust: Option<Distrust>,
}

/// A step's log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Log {
    /// The file.
    pub path: PathBuf,
    /// Whether it is of the step as now planned, and not of another step of the same name.
    pub current: bool,
}

impl Output {
    pub(super) fn new(node: &Node, key: Digest, hash: Digest) -> Self {
        let path = match &node.recipe {
            Recipe::Download(_) | Recipe::Text { .. } => StorePath::flat(&node.name, &hash),
            Recipe::Local(local) if !local.folder => StorePath::flat(&node.name, &hash),
            _ => StorePath::nar(&node.name, &hash),
        };
        Self { key, hash, path }
    }
}

impl FromCache {
    pub(super) fn count(&mut self, recipe: &Recipe, bytes: u64) {
        let is_download = recipe.pinned_hash().is_some();
        self.downloads += usize::from(is_download);
        self.steps += usize::from(!is_download);
        self.bytes += bytes;
    }
}

impl Forecast {
    /// The size of what a cache gives.
    pub fn fetch_bytes(&self) -> u64 {
        self.fetch.iter().map(|(_, size)| size).sum()
    }

    /// The size of the files to fetch.
    pub fn download_bytes(&self) -> u64 {
        self.download.iter().filter_map(|(_, size)| *size).sum()
    }
}
