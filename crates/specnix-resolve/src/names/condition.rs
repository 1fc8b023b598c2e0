//! Which packages meet a simple requirement, told without the index.

use serde::{Deserialize, Serialize};
use specnix_manifest::Names;
use specnix_spec::{Bound, Requirement};

use super::is_within;
use crate::debian::upstream_version;
use crate::toolkit;

/// What the lock knows of one part of a rich dependency. None of its packages need have a pin.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Condition {
    /// Whether the repositories could meet it.
    pub available: bool,
    /// The manifest's `[names]` entries that it came from.
    #[serde(skip_serializing_if = "Names::is_empty")]
    pub names: Names,
    /// For each known name, the packages that provide it. A name with none needs none.
    #[serde(skip_serializing_if = "Names::is_empty")]
    pub packages: Names,
    /// The index does not state the version that its bound is about.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unchecked: bool,
}

/// One version of a package of a base or toolkit.
pub(crate) struct Provider<'a> {
    pub set: &'a str,
    pub name: &'a str,
    pub version: &'a str,
    /// Virtual names, as `name` or `name=version`.
    pub provides: &'a [String],
}

impl Condition {
    pub(crate) fn is_met_by(&self, requirement: &Requirement, package: &Provider) -> bool {
        requirement.is_met_by(&|name, bound| {
            let bound = bound.filter(|_| !self.unchecked);
            self.packages.get(name).is_some_and(|all| {
                all.is_empty() || all.iter().any(|it| package.is(it, name, bound))
            })
        })
    }
}

impl Provider<'_> {
    /// Whether it is the package `reference` or provides that, within the bound on `name`.
    fn is(&self, reference: &str, name: &str, bound: Option<&Bound>) -> bool {
        let admits = |version: &str| is_within(name, upstream_version(version), bound);
        let (is_in_set, wanted) = match reference.split_once('/') {
            Some((family, wanted)) => (toolkit::is_of(self.set, family), wanted),
            None => (toolkit::release(self.set).is_none(), reference),
        };
        let offers = |offer: &String| match offer.split_once('=') {
            Some((offered, version)) => offered == wanted && admits(version),
            None => offer == wanted && bound.is_none(),
        };
        let is_itself = self.name == wanted && admits(self.version);
        is_in_set && (is_itself || self.provides.iter().any(offers))
    }
}
