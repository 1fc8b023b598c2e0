//! Recognises known causes by the marks that they leave in strings.
//!
//! The patterns, in `derivations/diff/marks.toml`, go by form: two settings that differ in a date
//! look like a date of the build. A mark is blamed only if two strings are equal without it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer};

use super::Cause;

/// Stands for a mark. No string that is looked at holds it.
const MASK: u8 = 0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    marks: Vec<Mark>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Mark {
    cause: Cause,
    pattern: Pattern,
    unless: Option<Pattern>,
    #[serde(default)]
    in_names: bool,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test checks them"))]
    samples: [String; 2],
}

struct Pattern(Regex);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let built = RegexBuilder::new(&text).unicode(false).build();
        built.map(Self).map_err(serde::de::Error::custom)
    }
}

static MARKS: LazyLock<Vec<Mark>> = LazyLock::new(|| {
    let table: Table = toml::from_str(include_str!("../../../derivations/diff/marks.toml"))
        .expect("the built-in marks are valid");
    table.marks
});

impl Mark {
    /// Masks every mark of this kind, and returns them.
    fn take_from(&self, text: &mut Cow<'_, [u8]>) -> Vec<Vec<u8>> {
        let (mut masked, mut taken) = (Vec::new(), Vec::new());
        let (mut copied, mut from) = (0, 0);
        // What stands after one mark may be what must stand before the next.
        while self.pattern.0.is_match_at(text, from)
            && let Some(found) = self.pattern.0.captures_at(text, from)
            && let Some(mark) = found.get(1)
        {
            from = mark.end();
            if !matches!(&self.unless, Some(it) if it.0.is_match(mark.as_bytes())) {
                masked.extend(&text[copied..mark.start()]);
                masked.push(MASK);
                taken.push(mark.as_bytes().to_vec());
                copied = mark.end();
            }
        }
        if !taken.is_empty() {
            masked.extend(&text[copied..]);
            *text = Cow::Owned(masked);
        }
        taken
    }
}

/// The causes that together account for all that differs between two strings, if some do.
pub(super) fn explain(strings: [&[u8]; 2]) -> Option<Vec<Cause>> {
    let [mut a, mut b] = strings.map(Cow::Borrowed);
    let mut causes = Vec::new();
    for mark in MARKS.iter() {
        if mark.take_from(&mut a) != mark.take_from(&mut b) && !causes.contains(&mark.cause) {
            causes.push(mark.cause);
        }
        if a == b {
            return Some(causes);
        }
    }
    None
}

/// A string with every mark masked.
pub(super) fn masked(text: &[u8]) -> Cow<'_, [u8]> {
    mask(text, MARKS.iter())
}

/// The name of a symbol or a section, less what changes from one compile to the next.
pub(super) fn steady_name(name: &[u8]) -> Cow<'_, [u8]> {
    mask(name, MARKS.iter().filter(|mark| mark.in_names))
}

fn mask<'a>(text: &[u8], marks: impl Iterator<Item = &'a Mark>) -> Cow<'_, [u8]> {
    let mut text = Cow::Borrowed(text);
    for mark in marks {
        mark.take_from(&mut text);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn causes(a: &str, b: &str) -> Option<Vec<Cause>> {
        explain([a.as_bytes(), b.as_bytes()])
    }

    #[test]
    fn each_mark_explains_its_samples() {
        for Mark { cause, samples, .. } in MARKS.iter() {
            let [a, b] = samples;
            assert_eq!(causes(a, b), Some(vec![*cause]), "{a}");
        }
    }

    #[test]
    fn two_causes_in_one_string_are_both_named() {
        let found = causes("/a/b:/c/d on 2026-01-01", "/a/x:/c/y on 2027-01-01");
        assert_eq!(found, Some(vec![Cause::Date, Cause::BuildPath]));
    }

    #[test]
    fn a_mark_does_not_excuse_what_stands_beside_it() {
        for [a, b] in [
            ["v1 of 2026-01-01", "v2 of 2027-01-01"],
            ["/build/a/one.c", "/build/b/two.c"],
            ["/usr/lib/a", "/usr/lib/b"],
            ["#!/bin/bash", "#!/bin/dash"],
            ["https://a.test/one", "https://a.test/two"],
            ["src/one", "src/two"],
            ["</b>", "</i>"],
            ["size 1000", "size 1001"],
        ] {
            assert_eq!(causes(a, b), None, "{a}");
        }
    }
}
