//! What a comparison found.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use super::Cause;
use super::names::readable_name;
use super::pairing::Side;

/// The most findings of one cause that a report keeps for one file.
const MOST_OF_A_FILE: usize = 200;
/// The most findings of one cause that it keeps in all.
const MOST_OF_A_CAUSE: usize = 2000;

/// How two files or trees differ.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The differences, by file.
    pub findings: Vec<Finding>,
    /// How many more there are, each with the cause of one that is listed.
    pub omitted: usize,
}

/// One difference.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// Where it is.
    #[serde(flatten)]
    pub place: Place,
    /// Why it is there.
    pub cause: Cause,
    /// What was seen.
    pub detail: String,
    /// An excerpt of the first side.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub a: Option<String>,
    /// The same of the second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub b: Option<String>,
    /// Other parts that differ with it or because of it, such as addresses and the build id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follows: Vec<String>,
}

/// A place, from the outside in.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// The path in the tree. It is empty when two files were compared.
    pub file: String,
    /// The member of an archive, then the member of that, and so on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
    /// The innermost ELF section.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section: Option<String>,
    /// The GPU architecture.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    /// The form of the GPU code, such as a cubin or PTX.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The GPU kernel, demangled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The function or variable, demangled, if it is no kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
}

impl Report {
    pub(super) fn of(mut findings: Vec<Finding>) -> Self {
        let found = findings.len();
        let mut counts = HashMap::<_, usize>::new();
        findings.retain(|finding| {
            let mut has_room = |file, most| {
                let count = counts.entry((file, finding.cause)).or_default();
                *count += 1;
                *count <= most
            };
            has_room(Some(finding.place.file.clone()), MOST_OF_A_FILE)
                && has_room(None, MOST_OF_A_CAUSE)
        });
        for Finding { place, .. } in &mut findings {
            for name in place.kernel.iter_mut().chain(&mut place.symbol) {
                *name = readable_name(name);
            }
        }
        Self {
            omitted: found - findings.len(),
            findings,
        }
    }

    /// Whether nothing differs.
    pub fn is_identical(&self) -> bool {
        self.findings.is_empty()
    }

    /// The causes of all differences.
    pub fn causes(&self) -> BTreeSet<Cause> {
        self.findings.iter().map(|it| it.cause).collect()
    }
}

impl Finding {
    pub(super) fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self {
            place: Place::default(),
            cause,
            detail: detail.into(),
            a: None,
            b: None,
            follows: Vec::new(),
        }
    }

    pub(super) fn only_in(side: Side) -> Self {
        Self::new(Cause::Missing, format!("only in {side}"))
    }

    pub(super) fn repacked() -> Self {
        Self::new(Cause::Compression, "both unpack to the same bytes")
    }

    pub(super) fn showing(mut self, excerpts: [String; 2]) -> Self {
        [self.a, self.b] = excerpts.map(Some);
        self
    }

    /// Notes a part that differs because of it.
    pub(super) fn also(&mut self, part: String) {
        const MOST: usize = 40;
        if self.follows.len() < MOST && !self.follows.contains(&part) {
            self.follows.push(part);
        }
    }
}

/// Keeps the first finding of each key, and has `merge` add the later ones to it.
///
/// Findings that have no key all stay.
pub(super) fn fold<K: Hash + Eq>(
    findings: Vec<Finding>,
    key: impl Fn(&Finding) -> Option<K>,
    mut merge: impl FnMut(&mut Finding, Finding),
) -> Vec<Finding> {
    let mut kept = Vec::new();
    let mut firsts = HashMap::new();
    for finding in findings {
        match key(&finding).map(|key| firsts.entry(key)) {
            Some(Entry::Occupied(first)) => merge(&mut kept[*first.get()], finding),
            Some(Entry::Vacant(first)) => {
                first.insert(kept.len());
                kept.push(finding);
            }
            None => kept.push(finding),
        }
    }
    kept
}

/// A way to [`fold`] that keeps the name of the later finding's section.
pub(super) fn as_follower(first: &mut Finding, later: Finding) {
    let is_other = |it: &String| first.place.section.as_ref() != Some(it);
    let section = later.place.section.filter(is_other);
    for part in section.into_iter().chain(later.follows) {
        first.also(part);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_cause_hides_no_other() {
        let mut findings = vec![Finding::only_in(Side::A); 3 * MOST_OF_A_FILE];
        findings.push(Finding::new(Cause::Date, ""));
        let report = Report::of(findings);
        assert_eq!(report.causes(), [Cause::Date, Cause::Missing].into());
        assert_eq!(report.omitted, 2 * MOST_OF_A_FILE);
    }
}
