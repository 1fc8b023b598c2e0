//! The `[repositories]` and `[names]` tables.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The packages that stand for each requirement's name.
pub type Names = BTreeMap<String, Vec<String>>;

/// A package repository. An entry with a built-in one's name changes only the keys that it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Repository {
    /// `debian` or `conda`.
    pub kind: Option<RepositoryKind>,
    /// Its entry in `mirrors`. Default: NAME.
    pub mirror: Option<String>,
    /// The folder below `dists/`. Default: NAME.
    pub suite: Option<String>,
    /// The parts of the suite to read. Default: `main`.
    pub components: Option<Vec<String>>,
    /// Signing keys in ASCII armour, or `"debian"`.
    pub keys: Option<Vec<String>>,
    /// Takes an index past its `Valid-Until`.
    pub allow_expired: Option<bool>,
    /// Repositories whose newer packages win.
    pub updates: Option<Vec<String>>,
    /// Repositories of last resort, such as backports.
    pub extras: Option<Vec<String>>,
    /// Source packages, as globs, for which `extras` win.
    pub from_extras: Option<Vec<String>>,
    /// More packages for every root.
    pub essential: Option<Vec<String>>,
    /// The base that errors suggest.
    pub newer: Option<String>,
    /// What `{gcc}` and the like mean in `names`.
    pub variables: Option<BTreeMap<String, String>>,
    /// conda dependencies that are not followed.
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
