//! The `[repositories]` and `[names]` tables.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The packages that stand for each requirement's name.
pub type Names = BTreeMap<String, Vec<String>>;

/// A package repository. An entry with a built-in one's name changes only the keys that it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Repository {
    /// How its indexes are laid out.
    pub kind: Option<RepositoryKind>,
    /// The entry of `[mirrors]` that has its addresses. By default, its own name.
    pub mirror: Option<String>,
    /// Debian: the folder below `dists/`. By default, the repository's name.
    pub suite: Option<String>,
    /// Debian: the parts of the suite to read. By default, `main`.
    pub components: Option<Vec<String>>,
    /// Debian: the keys that may sign the index, each in ASCII armour or a built-in ring's name.
    pub keys: Option<Vec<String>>,
    /// Debian: takes an index that is past its `Valid-Until`.
    pub allow_expired: Option<bool>,
    /// Debian: repositories whose packages win where they are newer.
    pub updates: Option<Vec<String>>,
    /// Debian: repositories that are used only where this one has no version that will do.
    pub extras: Option<Vec<String>>,
    /// Debian: source packages, as globs, for which `extras` win.
    pub from_extras: Option<Vec<String>>,
    /// Debian: packages that every root has, beside those marked Essential.
    pub essential: Option<Vec<String>>,
    /// Debian: the base to look at, for a hint, when this one cannot meet a requirement.
    pub newer: Option<String>,
    /// Debian: what `{name}` stands for in the name map.
    pub variables: Option<BTreeMap<String, String>>,
    /// conda: dependencies that are not followed, because the base stands for them.
    pub omit: Option<Vec<String>>,
}

/// A layout of indexes and packages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RepositoryKind {
    /// A suite of an apt archive.
    Debian,
    /// A conda channel.
    Conda,
}

impl Repository {
    /// This entry, with the keys that it lacks taken from `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            kind: self.kind.or(other.kind),
            mirror: self.mirror.or(other.mirror),
            suite: self.suite.or(other.suite),
            components: self.components.or(other.components),
            keys: self.keys.or(other.keys),
            allow_expired: self.allow_expired.or(other.allow_expired),
            updates: self.updates.or(other.updates),
            extras: self.extras.or(other.extras),
            from_extras: self.from_extras.or(other.from_extras),
            essential: self.essential.or(other.essential),
            newer: self.newer.or(other.newer),
            variables: self.variables.or(other.variables),
            omit: self.omit.or(other.omit),
        }
    }
}
