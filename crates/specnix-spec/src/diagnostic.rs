//! Attaches source lines to an error or a warning.

use std::fmt::{self, Display};

use miette::{Diagnostic, LabeledSpan, NamedSource, Severity, SourceCode};

use super::file::Place;

/// Something to report, with its line and the definitions of the macros that led to it.
#[derive(Debug)]
pub struct Located<Kind>(Box<Parts<Kind>>);

#[derive(Debug)]
struct Parts<Kind> {
    kind: Kind,
    excerpt: Option<Excerpt>,
    definitions: Vec<Located<Definition>>,
}

#[derive(Debug)]
struct Excerpt {
    place: Place,
    source: NamedSource<std::sync::Arc<str>>,
}

#[derive(Debug, Clone, thiserror::Error, Diagnostic)]
#[error("`%{0}` is defined here")]
#[diagnostic(severity(Advice))]
struct Definition(String);

/// A longer line is not drawn: it would flood the terminal.
const LONGEST_DRAWN_LINE: usize = 2000;

impl<Kind> Located<Kind> {
    pub(super) fn new(kind: Kind, place: Option<Place>) -> Self {
        let excerpt = place.map(|place| Excerpt {
            source: NamedSource::new(place.file.name(), place.file.text().clone()),
            place,
        });
        Self(Box::new(Parts {
            kind,
            excerpt,
            definitions: Vec::new(),
        }))
    }

    pub(super) fn add_definition(&mut self, name: &str, place: &Place) {
        let definition = Located::new(Definition(name.into()), Some(place.narrowed(None)));
        self.0.definitions.push(definition);
    }

    /// Something else to report at the same place.
    pub(super) fn with_kind<Other>(&self, kind: Other) -> Located<Other> {
        let mut other = Located::new(kind, self.0.excerpt.as_ref().map(|it| it.place.clone()));
        let definitions = self.0.definitions.iter();
        other.0.definitions = definitions
            .map(|it| it.with_kind(it.kind().clone()))
            .collect();
        other
    }

    /// What is reported.
    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub(super) fn kind_mut(&mut self) -> &mut Kind {
        &mut self.0.kind
    }

    /// The line that it is about, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.excerpt.as_ref().map(|excerpt| excerpt.place.line)
    }

    fn drawn(&self) -> Option<&Excerpt> {
        self.0.excerpt.as_ref().filter(|Excerpt { place, .. }| {
            let (before, after) = place.file.text().split_at(place.bytes.start);
            let mut nearby = (before.rsplit('\n').take(2)).chain(after.split('\n').take(2));
            nearby.all(|line| line.len() <= LONGEST_DRAWN_LINE)
        })
    }
}

impl<Kind: Display> Display for Located<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Excerpt { place, .. }) = &self.0.excerpt {
            write!(f, "{}:{}: ", place.file.name(), place.line)?;
        }
        self.0.kind.fmt(f)
    }
}

impl<Kind: Diagnostic> std::error::Error for Located<Kind> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.kind.source()
    }
}

impl<Kind: Diagnostic> Diagnostic for Located<Kind> {
    fn severity(&self) -> Option<Severity> {
        self.0.kind.severity()
    }

    fn help<'a>(&'a self) -> Option<Box<dyn Display + 'a>> {
        self.0.kind.help()
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.drawn()?.source)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let span = LabeledSpan::underline(self.drawn()?.place.bytes.clone());
        Some(Box::new(std::iter::once(span)))
    }

    fn related<'a>(&'a self) -> Option<Box<dyn Iterator<Item = &'a dyn Diagnostic> + 'a>> {
        let definitions = self.0.definitions.iter();
        Some(Box::new(definitions.map(|note| note as &dyn Diagnostic)))
    }
}

/// Shortens a spec's text to fit in a message.
pub(super) fn brief(text: &str) -> String {
    const LONGEST: usize = 100;
    let text = text.trim();
    let line = text.lines().next().unwrap_or_default();
    let mut short: String = line.chars().take(LONGEST).collect();
    if short.len() < text.len() {
        short.push('…');
    }
    short
}
