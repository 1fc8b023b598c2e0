//! The regular expressions of the built-in tables.

use std::sync::OnceLock;

use regex::Regex;
use serde::Deserialize;

/// A pattern for whole names. It is compiled at its first use, as a locked build needs almost none.
///
/// With `ANY_CASE`, it takes ASCII letters in either case.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct NamePattern<const ANY_CASE: bool = false> {
    text: String,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

impl<const ANY_CASE: bool> NamePattern<ANY_CASE> {
    /// It panics if the text is no pattern.
    pub fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| {
            let flags = if ANY_CASE { "i-u" } else { "" };
            Regex::new(&format!("^(?{flags}:{})$", self.text)).expect("the pattern is valid")
        })
    }
}
