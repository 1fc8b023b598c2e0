//! The TOML of the manifest, the configuration, the lock and the results, and mistakes in it.

use std::ops::Range;
use std::sync::Arc;

use miette::{NamedSource, SourceSpan};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

/// A file's text, parsed once.
#[derive(Clone)]
pub struct Document<'a> {
    name: &'a str,
    text: &'a str,
    table: Spanned<DeTable<'a>>,
}

/// A mistake in a file. Each format has its own error for it, which adds the fix.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{}: {problem}", text.name())]
pub struct Flaw {
    /// What is wrong.
    pub problem: String,
    /// The file.
    #[source_code]
    pub text: Arc<NamedSource<String>>,
    /// Where in it, if that is known.
    #[label]
    pub span: Option<SourceSpan>,
}

impl<'a> Document<'a> {
    /// `name` is for messages.
    pub fn parse(name: &'a str, text: &'a str) -> Result<Self, Flaw> {
        let table = DeTable::parse(text);
        let table = table.map_err(|it| Flaw::of_toml(name, text, &it).naming_lookalike())?;
        Ok(Self { name, text, table })
    }

    /// The key `version` alone. A later format may not fit this one's types, and its number says
    /// more than that misfit, so this comes before [`Self::read`].
    pub fn version<V: DeserializeOwned>(&self) -> Result<V, Flaw> {
        #[derive(Deserialize)]
        struct Header<V> {
            version: V,
        }
        let entry = self.table().get_key_value("version");
        let entry = entry.map(|(key, value)| (key.clone(), value.clone()));
        let table = Spanned::new(0..0, entry.into_iter().collect());
        let header: Header<V> = Self { table, ..*self }.read()?;
        Ok(header.version)
    }

    /// The whole document, as a `T`.
    pub fn read<T: DeserializeOwned>(self) -> Result<T, Flaw> {
        let Self { name, text, table } = self;
        T::deserialize(Deserializer::from(table)).map_err(|it| Flaw::of_toml(name, text, &it))
    }

    /// Its keys and values, each with its place.
    pub(super) fn table(&self) -> &DeTable<'a> {
        self.table.get_ref()
    }

    pub(super) fn flaw(&self, problem: &str, span: Option<Range<usize>>) -> Flaw {
        Flaw::new(self.name, self.text, problem, span)
    }
}

impl Flaw {
    pub(super) fn new(name: &str, text: &str, problem: &str, span: Option<Range<usize>>) -> Self {
        Self {
            problem: problem.to_owned(),
            text: NamedSource::new(name, text.to_owned()).into(),
            span: span.map(SourceSpan::from),
        }
    }

    fn of_toml(name: &str, text: &str, error: &toml::de::Error) -> Self {
        Self::new(name, text, error.message(), error.span())
    }

    /// Text pasted from a page may look right and not be, so the parser's words alone would puzzle.
    fn naming_lookalike(mut self) -> Self {
        let line = self.text.inner().lines().nth(self.line() - 1);
        let found = line.unwrap_or_default().chars().find_map(|character| {
            let fix = match character {
                '\u{2018}'..='\u{201f}' => "a curly quote: type a straight one",
                '\u{200b}'..='\u{200f}' | '\u{2060}' => "which is invisible: delete it",
                _ if character.is_whitespace() && !character.is_ascii() => {
                    "a special space: type a plain one"
                }
                _ => return None,
            };
            Some((u32::from(character), fix))
        });
        if let Some((code, fix)) = found {
            self.problem = format!("{} (the line has U+{code:04X}, {fix})", self.problem);
        }
        self
    }

    /// Counted from 1.
    pub(super) fn line(&self) -> usize {
        let before = self.text.inner().bytes();
        let before = before.take(self.span.map_or(0, |span| span.offset()));
        before.filter(|byte| *byte == b'\n').count() + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(text: &str) -> String {
        Document::parse("a.toml", text).err().unwrap().problem
    }

    #[test]
    fn a_character_that_only_looks_right_is_named() {
        for (line, expected) in [
            ("key\u{a0}= 1", "U+00A0, a special space"),
            ("key =\u{a0}1", "U+00A0, a special space"),
            ("key = \u{201c}text\u{201d}", "U+201C, a curly quote"),
            ("\u{200b}key = 1", "U+200B, which is invisible"),
        ] {
            let problem = problem(&format!("version = 1\n{line}\n"));
            assert!(problem.contains(expected), "{problem}");
        }
    }

    #[test]
    fn such_a_character_on_a_sound_line_is_not_blamed() {
        assert!(!problem("note = \"a\u{a0}b\"\nkey =\n").contains("U+"));
    }
}
