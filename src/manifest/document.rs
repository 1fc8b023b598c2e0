//! The TOML of the manifest, the configuration, the lock and the results, and mistakes in it.

use std::ops::Range;

use miette::{NamedSource, SourceSpan};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

/// A file's text, parsed once.
#[derive(Clone)]
pub(crate) struct Document<'a> {
    name: &'a str,
    text: &'a str,
    table: Spanned<DeTable<'a>>,
}

/// A mistake in a file. Each format has its own error for it, which adds the cure.
pub(crate) struct Flaw {
    pub problem: String,
    pub text: NamedSource<String>,
    pub span: Option<SourceSpan>,
}

impl<'a> Document<'a> {
    /// `name` is for messages.
    pub(crate) fn parse(name: &'a str, text: &'a str) -> Result<Self, Flaw> {
        let table = DeTable::parse(text).map_err(|it| Flaw::of_toml(name, text, &it))?;
        Ok(Self { name, text, table })
    }

    /// The key `version` alone. A later format may not fit this one's types, and its number says
    /// more than that misfit, so this comes before [`Self::read`].
    pub(crate) fn version<V: DeserializeOwned>(&self) -> Result<V, Flaw> {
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

    pub(crate) fn read<T: DeserializeOwned>(self) -> Result<T, Flaw> {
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
            text: NamedSource::new(name, text.to_owned()),
            span: span.map(SourceSpan::from),
        }
    }

    fn of_toml(name: &str, text: &str, error: &toml::de::Error) -> Self {
        Self::new(name, text, error.message(), error.span())
    }

    /// Counted from 1.
    pub(super) fn line(&self) -> usize {
        let before = self.text.inner().bytes();
        let before = before.take(self.span.map_or(0, |span| span.offset()));
        before.filter(|byte| *byte == b'\n').count() + 1
    }
}
