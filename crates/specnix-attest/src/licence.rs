//! Makes a valid SPDX expression of any licence text, without guessing.

use std::collections::BTreeSet;

use spdx::{Expression, ParseMode};
use specnix_base::digest::Digest;

const OWN: &str = "LicenseRef-";

/// A licence as an SBOM states it.
pub(super) struct Licence {
    pub expression: String,
    /// What the spec or the index says.
    pub stated: String,
}

impl Licence {
    /// Text that is no expression becomes a reference: Fedora's old `BSD` names several licences.
    pub(super) fn of(stated: &str) -> Option<Self> {
        let word = |word| match word {
            "and" => "AND",
            "or" => "OR",
            "with" => "WITH",
            word => word,
        };
        let words: Vec<_> = stated.split_whitespace().map(word).collect();
        let text = words.join(" ");
        if text.is_empty() {
            return None;
        }
        let mode = ParseMode {
            allow_deprecated: true,
            ..ParseMode::STRICT
        };
        // SPDX 2.3 has no additions, and a document cannot refer to one that it does not list.
        let beyond = ["AdditionRef-", "DocumentRef-", "+"];
        let is_beyond = beyond.iter().any(|it| text.contains(it));
        let expression = if !is_beyond && Expression::parse_mode(&text, mode).is_ok() {
            text
        } else if text.bytes().all(|it| it.is_ascii_alphanumeric()) {
            format!("{OWN}{text}")
        } else {
            // `GPLv2` and `GPLv2+` must not get one name.
            let name = text.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
            format!("{OWN}{name:.60}-{:.8}", Digest::of(&text))
        };
        let stated = stated.to_owned();
        Some(Self { expression, stated })
    }

    /// The licences in it that are not on SPDX's list.
    pub(super) fn references(&self) -> BTreeSet<&str> {
        let words = self.expression.split([' ', '(', ')']);
        words.filter(|word| word.starts_with(OWN)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_stay_and_other_texts_become_references() {
        let of = |text| Licence::of(text).unwrap().expression;
        assert_eq!(
            of("BSD-3-Clause and (MIT or Zlib)"),
            "BSD-3-Clause AND (MIT OR Zlib)"
        );
        assert_eq!(of("LicenseRef-Vendor"), "LicenseRef-Vendor");
        assert_eq!(of("BSD"), "LicenseRef-BSD");
        assert!(of("GPLv2+").starts_with("LicenseRef-GPLv2--"));
        assert_ne!(of("GPLv2+"), of("GPLv2!"));
        assert!(Licence::of(" ").is_none());
    }
}
