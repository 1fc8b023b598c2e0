//! Remembers the names that each target provides.
//!
//! Any target may provide a requirement, so without this every command would evaluate every spec.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_manifest::Target;
use specnix_store::Store;

type Entries = BTreeMap<Digest, BTreeSet<String>>;

/// The names of one project's targets, by [`key`](Self::key).
pub(super) struct ProvidesCache {
    file: PathBuf,
    /// Stands for this program, whose macros and rules the names follow from.
    program: Digest,
    before: Entries,
    now: Entries,
}

impl ProvidesCache {
    pub(super) fn open(store: &Store, project: &Path) -> Result<Self> {
        let name = Digest::of(project.as_os_str().as_encoded_bytes());
        let file = store.cache_dir("offers-1")?.join(name.to_string());
        let program = fs_err::metadata("/proc/self/exe").into_diagnostic()?;
        let changed = program.modified().into_diagnostic()?;
        let before = specnix_store::read_json(&file).unwrap_or_default();
        Ok(Self {
            file,
            program: Digest::of(format!("{changed:?} {}", program.len())),
            before: before.unwrap_or_default(),
            now: Entries::new(),
        })
    }

    /// The key of a target whose spec has these bytes, and reads no other file.
    pub(super) fn key(&self, target: &Target, spec: &[u8]) -> Digest {
        Digest::of_json(&(self.program, format!("{target:?}"), Digest::of(spec)))
    }

    pub(super) fn get(&mut self, key: Digest) -> Option<BTreeSet<String>> {
        let names = self.before.get(&key)?.clone();
        self.insert(key, names.clone());
        Some(names)
    }

    pub(super) fn insert(&mut self, key: Digest, names: BTreeSet<String>) {
        self.now.insert(key, names);
    }

    /// Keeps the entries that were used, and no others.
    pub(super) fn save(&self) -> Result<()> {
        if self.now == self.before {
            return Ok(());
        }
        let json = serde_json::to_vec(&self.now).into_diagnostic()?;
        draft::write_unsynced(&self.file, json).into_diagnostic()
    }
}
