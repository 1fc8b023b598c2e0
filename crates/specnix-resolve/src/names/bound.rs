//! A spec's version bounds, held against packages' versions.

use specnix_spec::{Bound, Requirement, vercmp};

/// All the bounds on one name.
#[derive(Debug, Clone, Default)]
pub(crate) struct Bounds(pub(super) Option<Requirement>);

impl Bounds {
    /// Whether an upstream version is within them.
    pub(crate) fn admit(&self, version: &str) -> bool {
        let provides = |name: &str, bound: Option<&Bound>| is_within(name, version, bound);
        self.0.iter().all(|it| it.is_met_by(&provides))
    }

    pub(super) fn is_empty(&self) -> bool {
        let mut names = self.0.iter().flat_map(Requirement::names);
        names.all(|(_, bound)| bound.is_none())
    }
}

/// Whether a name's upstream version is within a bound. The bound's epoch and release are left out:
/// they count Fedora's packagings, which say nothing about another distribution's.
pub fn is_within(name: &str, version: &str, bound: Option<&Bound>) -> bool {
    let Some((comparison, bound)) = bound else {
        return true;
    };
    let bound = bound.split_once(':').map_or(bound.as_str(), |it| it.1);
    let (bound, has_release) = bound
        .split_once('-')
        .map_or((bound, false), |it| (it.0, true));
    let ordering = if name.starts_with("python3dist(") {
        // To Python, 1.2 and 1.2.0 are one version.
        vercmp(version.trim_end_matches(".0"), bound.trim_end_matches(".0"))
    } else {
        vercmp(version, bound)
    };
    // `> 1.2-3` is met by 1.2-4, so the release cannot just be dropped.
    (has_release && ordering.is_eq()) || comparison.holds(ordering)
}
