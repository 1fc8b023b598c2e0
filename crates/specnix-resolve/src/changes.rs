//! The differences between two locks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::lock::{Lock, PackagePin};

/// A pin that was added, removed or moved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    /// The base or toolkit that holds the pin, or `sources`.
    pub set: String,
    /// The package, or a source's key.
    pub name: String,
    /// Its version before, unless it was added.
    pub old: Option<String>,
    /// Its version after, unless it was removed.
    pub new: Option<String>,
}

impl Lock {
    /// The pins whose files differ: packages by set and name, and then sources.
    pub fn changes(old: &Self, new: &Self) -> Vec<Change> {
        let sources = new.sources.changes_since(&old.sources);
        let (old, new) = (old.pins(), new.pins());
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        keys.into_iter()
            .filter(|key| old.get(key).map(|it| it.sha256) != new.get(key).map(|it| it.sha256))
            .map(|key| Change {
                set: key.0.to_owned(),
                name: key.1.to_owned(),
                old: old.get(key).map(|pin| pin.label()),
                new: new.get(key).map(|pin| pin.label()),
            })
            .chain(sources)
            .collect()
    }

    /// Every package pin, by set and name.
    pub(super) fn pins(&self) -> BTreeMap<(&str, &str), &PackagePin> {
        let sets = self.sets.iter();
        sets.flat_map(|(set, pins)| {
            let pins = pins.packages.iter();
            pins.map(move |(name, pin)| ((set.as_str(), name.as_str()), pin))
        })
        .collect()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} ", self.set, self.name)?;
        match (&self.old, &self.new) {
            (Some(old), Some(new)) if old == new => write!(f, "{old} → {new} (another file)"),
            (Some(old), Some(new)) => write!(f, "{old} → {new}"),
            (Some(old), None) => write!(f, "{old} removed"),
            (None, new) => write!(f, "{} added", new.as_deref().unwrap_or_default()),
        }
    }
}
