//! What a push did.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use serde::Serialize;

/// The outcome of a push, as far as it came.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Pushed {
    /// The cache.
    pub cache: String,
    /// How many paths were uploaded.
    pub uploaded: usize,
    /// How many the cache had already.
    pub present: usize,
    /// How many compile steps it now holds of those that ran in this store.
    pub compile_steps: usize,
    /// The compressed size of all that was uploaded.
    pub bytes: u64,
    /// The downloads and steps that a public cache may not hold, each with the reason.
    pub withheld: BTreeMap<String, String>,
    /// The vendor packages that this store lacks, so that what may hold their files was withheld.
    pub unchecked: BTreeSet<String>,
    /// The vendor's code that went along inside other files.
    pub linked_in: BTreeSet<LinkedIn>,
    /// The steps of which the cache now holds different results, each with who gave which.
    pub conflicts: BTreeMap<String, String>,
    /// Whether everything was pushed that should be.
    pub complete: bool,
}

/// A file that a vendor's library is statically linked into.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LinkedIn {
    /// The payload.
    pub payload: String,
    /// The file's path in it.
    pub file: String,
    /// The library.
    pub library: String,
}

impl AddAssign for Pushed {
    fn add_assign(&mut self, later: Self) {
        self.uploaded += later.uploaded;
        self.present += later.present;
        self.compile_steps += later.compile_steps;
        self.bytes += later.bytes;
        self.withheld.extend(later.withheld);
        self.unchecked.extend(later.unchecked);
        self.linked_in.extend(later.linked_in);
        self.conflicts.extend(later.conflicts);
        self.complete &= later.complete;
    }
}
