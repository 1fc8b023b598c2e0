//! What the solver needs of a repository. Each kind of repository implements this.

use specnix_base::digest::Digest;

use super::Error;

/// The packages that a base or a toolkit can be made of.
pub(super) trait Index {
    /// The versions of a package, best first.
    fn versions(&self, name: &str) -> Result<Vec<Candidate>, Error>;

    /// The packages that may provide a virtual name, best first. Only Debian has such names.
    fn providers(&self, _name: &str) -> Vec<&str> {
        Vec::new()
    }

    /// Whether a version meets a constraint, both in this kind's own spelling.
    fn allows(&self, constraint: &str, version: &str, build: Option<&str>) -> bool;

    /// The names of all packages.
    fn names(&self) -> Vec<&str>;
}

/// One version of a package.
#[derive(Debug, Clone)]
pub(super) struct Candidate {
    pub version: String,
    /// conda's build string.
    pub build: Option<String>,
    /// The entry of `[mirrors]` that serves the file.
    pub repository: String,
    pub path: String,
    pub size: u64,
    pub sha256: Digest,
    pub licence: Option<String>,
    /// That of its source package, where the two differ by more than a rebuild's `+bN`.
    pub source_version: Option<String>,
    /// Each dependency, as its alternatives.
    pub depends: Vec<Vec<Relation>>,
    pub conflicts: Vec<Relation>,
    /// Bounds on packages that it does not need, for a root that has them anyway.
    pub constrains: Vec<Relation>,
    /// Virtual names, as `name` or `name=version`.
    pub provides: Vec<String>,
}

/// A name that a package needs or rules out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Relation {
    pub name: String,
    pub constraint: Option<String>,
}

impl Relation {
    /// The constraint, if a newer version could break it.
    pub(super) fn cap(&self) -> Option<&String> {
        let is_floor = |text: &str| text.starts_with('>') && !text.contains([',', '|']);
        self.constraint.as_ref().filter(|text| !is_floor(text))
    }
}

impl std::fmt::Display for Relation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.constraint {
            Some(constraint) => write!(f, "{} ({constraint})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl Candidate {
    /// The version, if any, of each of its offers of a virtual name.
    pub(super) fn provided<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Option<&'a str>> {
        let rests = self.provides.iter();
        let rests = rests.filter_map(move |offer| offer.strip_prefix(name));
        rests
            .filter(|rest| rest.is_empty() || rest.starts_with('='))
            .map(|rest| rest.strip_prefix('='))
    }
}
