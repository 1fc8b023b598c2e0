//! Requirements that no package meets, and the names that come close.

use std::collections::BTreeSet;
use std::fmt;

use super::lock::key;

const MOST_MATCHES: usize = 5;

/// A requirement that no package meets.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Unresolved {
    /// As the spec has it.
    pub requirement: String,
    /// The base that was asked.
    pub base: String,
    /// Where it was asked for.
    pub places: Vec<String>,
    /// What is wrong, in a phrase.
    pub reason: String,
    /// The key under `[names]` that would settle it, if any would.
    pub key: String,
    /// Packages with a like name.
    pub near: Vec<String>,
    /// Another base that meets it.
    pub met_by: Option<String>,
}

impl Unresolved {
    pub(super) fn list(all: &[Self]) -> String {
        let heading = match all.len() {
            1 => "1 requirement does not resolve".to_owned(),
            count => format!("{count} requirements do not resolve"),
        };
        let lines = std::iter::once(heading).chain(all.iter().map(Self::to_string));
        lines.collect::<Vec<_>>().join("\n")
    }

    pub(super) fn help(all: &[Self]) -> String {
        let named = all.iter().filter(|it| !it.key.is_empty());
        let keys: BTreeSet<_> = named.map(|it| key(&it.key)).collect();
        if keys.is_empty() {
            return "ask for another version, or for another Python".to_owned();
        }
        let lines: Vec<_> = keys.into_iter().map(|it| it + " = [\"PACKAGE\"]").collect();
        format!(
            "name the packages in specnix.toml, or write [] where none is needed:\n[names]\n{}",
            lines.join("\n")
        )
    }
}

impl fmt::Display for Unresolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = self.places.join(", ");
        write!(f, "`{}` ({places}): {}", self.requirement, self.reason)?;
        if !self.near.is_empty() {
            write!(f, "\n  near matches: {}", self.near.join(", "))?;
        }
        match &self.met_by {
            Some(base) => write!(f, "\n  a target with `base = \"{base}\"` would have it"),
            None => Ok(()),
        }
    }
}

/// The names that hold `stem`, or are within two edits of one of the `spellings`; closest first.
pub(super) fn near_matches<'a>(
    stem: &str,
    spellings: &[&str],
    names: impl IntoIterator<Item = &'a str>,
) -> Vec<String> {
    let mut ranked = BTreeSet::new();
    for name in names {
        let holds_stem = stem.len() > 2 && name.contains(stem);
        for spelling in spellings {
            // An index has 60,000 names, and these tests spare nearly all of them the distance.
            let ends = |text: &str| (text.bytes().next(), text.bytes().next_back());
            let (ours, theirs) = (ends(name), ends(spelling));
            let alike = name.len().abs_diff(spelling.len()) <= 2
                && (ours.0 == theirs.0 || ours.1 == theirs.1);
            if holds_stem || alike {
                let distance = strsim::osa_distance(name, spelling);
                if holds_stem || distance <= 2.min(spelling.len().div_ceil(4)) {
                    ranked.insert((distance, name, holds_stem));
                }
            }
        }
    }
    let mut seen = BTreeSet::new();
    let closest = ranked.first().map_or(0, |it| it.0);
    let ranked = ranked.into_iter().filter(|it| it.2 || it.0 == closest);
    let names = ranked.map(|(_, name, _)| name);
    let names = names.filter(|name| seen.insert(*name)).take(MOST_MATCHES);
    names.map(str::to_owned).collect()
}
