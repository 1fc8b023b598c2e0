//! How CUDA toolkits are named, and which one a reference means.

use std::collections::{BTreeMap, BTreeSet};

use super::prefixes::{Prefix, WheelSet};

/// The repository that toolkits come from.
pub(super) const REPOSITORY: &str = "conda-forge";

/// The toolkit of a target that asks for `libnccl-devel` or `…-cuda-12`, and names no release.
const DEFAULT: &str = "cuda-12.9";

/// The release of the set with this name, if it is a toolkit: `12.6` for `cuda-12.6`.
pub(super) fn release(set: &str) -> Option<&str> {
    let release = set.strip_prefix("cuda-")?;
    let (major, minor) = release.split_once('.')?;
    (major.parse::<u8>().is_ok() && minor.parse::<u8>().is_ok()).then_some(release)
}

/// Sorts references by set. `cmake` is the base's, and `cuda-12.6/libcublas` that toolkit's.
/// `cuda-12/nccl` and `cuda/nccl` go to whichever matching toolkits the other references name.
pub(super) fn by_set<'a>(
    base: &str,
    references: impl IntoIterator<Item = &'a String>,
) -> BTreeMap<String, BTreeSet<String>> {
    let mut sets = BTreeMap::<String, BTreeSet<String>>::new();
    let mut floating = BTreeSet::new();
    for reference in references {
        let (set, name) = reference.split_once('/').unwrap_or((base, reference));
        let is_of_prefix = Prefix::of_set(set).is_some() || WheelSet::is_name(set);
        if set == base || release(set).is_some() || is_of_prefix {
            let names = sets.entry(set.to_owned()).or_default();
            names.insert(name.to_owned());
        } else {
            floating.insert((set, name));
        }
    }
    // In reverse, `cuda-13` has made its toolkit by the time that `cuda` looks for one.
    for (family, name) in floating.into_iter().rev() {
        let belongs = |set: &str| is_of(set, family);
        if !sets.keys().any(|set| belongs(set)) {
            sets.insert(default_of(family), BTreeSet::new());
        }
        for (_, names) in sets.iter_mut().filter(|(set, _)| belongs(set)) {
            names.insert(name.to_owned());
        }
    }
    sets
}

/// Whether a set is the toolkit `family`, or one of that family.
pub(super) fn is_of(set: &str, family: &str) -> bool {
    let rest = set.strip_prefix(family).filter(|_| release(set).is_some());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']))
}

/// The toolkit that a family means to a target which names no other.
pub(super) fn default_of(family: &str) -> String {
    match release(family) {
        Some(_) => family.to_owned(),
        None if is_of(DEFAULT, family) => DEFAULT.to_owned(),
        None => format!("{family}.0"),
    }
}

/// Whether a reference's set is a toolkit or a family of them.
pub(super) fn is_family(set: &str) -> bool {
    let major = set.strip_prefix("cuda-").map(str::parse::<u8>);
    set == "cuda" || release(set).is_some() || matches!(major, Some(Ok(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(references: &str) -> String {
        let references: Vec<_> = references.split(' ').map(str::to_owned).collect();
        format!("{:?}", by_set("base", &references))
    }

    #[test]
    fn a_library_with_only_a_major_release_joins_the_targets_toolkit() {
        assert_eq!(
            sorted("cuda-12/dnn make cuda-12.6/nvcc cuda/nccl"),
            r#"{"base": {"make"}, "cuda-12.6": {"dnn", "nccl", "nvcc"}}"#
        );
    }

    #[test]
    fn alone_it_gets_a_toolkit_of_its_major_release() {
        assert_eq!(sorted("cuda-12/dnn"), r#"{"cuda-12.9": {"dnn"}}"#);
        assert_eq!(
            sorted("cuda/nccl cuda-13/dnn"),
            r#"{"cuda-13.0": {"dnn", "nccl"}}"#
        );
    }
}
