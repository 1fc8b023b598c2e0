//! The paragraphs of Debian's indexes, and the relations in them.

use deb822_fast::borrowed::{BorrowedParagraph, iter_paragraphs_borrowed};
use specnix_base::digest::Digest;

use crate::Error;
use crate::index::Relation;

/// One paragraph of the index of a repository.
pub(super) struct Stanza<'a> {
    repository: &'a str,
    fields: BorrowedParagraph<'a>,
}

/// A line of a list of checksums.
pub(super) struct ListedFile {
    pub name: String,
    pub size: u64,
    pub sha256: Digest,
}

impl<'a> Stanza<'a> {
    pub(super) fn parse(repository: &'a str, text: &'a str) -> Result<Self, Error> {
        let what = || format!("`{}`", text.lines().next().unwrap_or_default());
        match iter_paragraphs_borrowed(text).next() {
            Some(Ok(fields)) => Ok(Self { repository, fields }),
            Some(Err(cause)) => Err(Error::unreadable(repository, what(), cause)),
            None => Err(Error::malformed(repository, what())),
        }
    }

    pub(super) fn get(&self, field: &str) -> Option<&'a str> {
        self.fields.get_single(field).map(str::trim)
    }

    /// Whether a field lists a word, if the field is there.
    pub(super) fn has_word(&self, field: &str, word: &str) -> Option<bool> {
        Some(self.get(field)?.split_whitespace().any(|it| it == word))
    }

    /// A field that must be there.
    pub(super) fn parsed<T: std::str::FromStr>(&self, field: &str) -> Result<T, Error> {
        let value = self.get(field).and_then(|text| text.parse().ok());
        value.ok_or_else(|| self.bad(field))
    }

    pub(super) fn files(&self, field: &str) -> Result<Vec<ListedFile>, Error> {
        let file = |line: &&str| {
            let mut words = line.split_ascii_whitespace();
            Some(ListedFile {
                sha256: words.next()?.parse().ok()?,
                size: words.next()?.parse().ok()?,
                name: words.next()?.to_owned(),
            })
        };
        let lines = self.fields.get(field).ok_or_else(|| self.bad(field))?;
        let lines = lines.iter().filter(|line| !line.trim().is_empty());
        let files: Option<_> = lines.map(file).collect();
        files.ok_or_else(|| self.bad(field))
    }

    /// The entries of some relation fields, each as its alternatives.
    pub(super) fn relations(&self, fields: &[&str]) -> Vec<Vec<Relation>> {
        let values = fields.iter().filter_map(|it| self.fields.get(it));
        let values: Vec<_> = values.map(|lines| lines.join(" ")).collect();
        let entries = values.iter().flat_map(|value| value.split(','));
        entries
            .filter(|entry| !entry.trim().is_empty())
            .map(|entry| entry.split('|').map(relation).collect())
            .collect()
    }

    fn bad(&self, field: &str) -> Error {
        let what = match self.get("Package") {
            Some(package) => format!("`{field}` of {package}"),
            None => format!("`{field}`"),
        };
        Error::malformed(self.repository, what)
    }
}

/// The name in `name:any (>= 1.0)`. Another architecture stays in it, and it then matches nothing.
pub(super) fn name_in(relation: &str) -> &str {
    let name = relation.split('(').next().unwrap_or(relation).trim_ascii();
    match name.split_once(':') {
        Some((name, "any" | "native" | "amd64")) => name,
        _ => name,
    }
}

fn relation(text: &str) -> Relation {
    let bracket = text.split_once('(');
    let constraint = bracket.map(|(_, rest)| rest.trim_end().trim_end_matches(')').trim());
    Relation {
        name: name_in(text).to_owned(),
        constraint: constraint.map(str::to_owned),
    }
}
