//! A `Packages` or `Sources` file, by the few fields that its paragraphs are looked up by.

use std::ops::Range;

use super::stanza::name_in;
use crate::catalog::{Catalog, CatalogBuilder};

const PARAGRAPH: &str = "package";
const PROVIDER: &str = "provider";
const DEVELOPMENT: &str = "development";
const ESSENTIAL: &str = "essential";

pub(super) struct Listing(pub(super) Catalog);

/// A paragraph's place in its index, with the few fields that it is looked up by.
#[derive(Default)]
pub(super) struct Outline<'a> {
    range: Range<usize>,
    pub package: &'a str,
    pub source: Option<&'a str>,
    provides: &'a str,
    essential: bool,
    architecture: Option<&'a str>,
    is_binary: bool,
    /// Whether its priority is above `optional`.
    pub favoured: bool,
}

impl Listing {
    /// It rises when [`Self::fill`] makes something else of the same text.
    pub(super) const VERSION: u32 = 2;

    pub(super) fn fill(builder: &mut CatalogBuilder, text: &str) {
        outlines(text, |outline| {
            // Some archives put the packages of all processors in one list.
            if outline.is_binary && !matches!(outline.architecture, None | Some("amd64" | "all")) {
                return;
            }
            let name = outline.package;
            builder.add(PARAGRAPH, name, &text[outline.range]);
            for offer in outline.provides.split_terminator(',') {
                builder.add(PROVIDER, name_in(offer), name);
            }
            if name.ends_with("-dev") {
                builder.add(DEVELOPMENT, outline.source.unwrap_or(name), name);
            }
            if outline.essential {
                builder.add(ESSENTIAL, "", name);
            }
        });
    }

    /// One for each version of a package.
    pub(super) fn paragraphs(&self, package: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(PARAGRAPH, package)
    }

    /// The outline of a package's last paragraph.
    pub(super) fn outline(&self, package: &str) -> Option<Outline<'_>> {
        let mut last = None;
        outlines(self.paragraphs(package).last()?, |it| last = Some(it));
        last
    }

    pub(super) fn packages(&self) -> impl Iterator<Item = &str> {
        self.0.names(PARAGRAPH)
    }

    pub(super) fn providers(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(PROVIDER, name)
    }

    pub(super) fn development_packages(
        &self,
        source: &str,
    ) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(DEVELOPMENT, source)
    }

    pub(super) fn essential(&self) -> impl Iterator<Item = &str> {
        self.0.get(ESSENTIAL, "")
    }
}

/// Finds the paragraphs of an index without parsing them.
fn outlines<'a>(text: &'a str, mut found: impl FnMut(Outline<'a>)) {
    let mut outline = Outline::default();
    let mut end = 0;
    for field in fields(text).chain([""]) {
        let start = end;
        end += field.len();
        let value = |name: &str| {
            let (start, rest) = field.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name).then(|| rest.trim_ascii())
        };
        if field.trim_ascii_start().is_empty() {
            let mut finished = std::mem::take(&mut outline);
            (finished.range.end, outline.range.start) = (start, end);
            if !finished.package.is_empty() {
                found(finished);
            }
        } else if let Some(package) = value("Package:") {
            outline.package = package;
        } else if let Some(provides) = value("Provides:") {
            outline.provides = provides;
        } else if let Some(priority) = value("Priority:") {
            outline.favoured = !matches!(priority, "optional" | "extra");
        } else if let Some(source) = value("Source:") {
            outline.source = source.split([' ', '(']).next();
        } else if let Some(essential) = value("Essential:") {
            outline.essential = essential == "yes";
        } else if let Some(cpu) = value("Architecture:") {
            outline.architecture = Some(cpu);
        } else if value("Filename:").is_some() {
            outline.is_binary = true;
        }
    }
}

/// Each field with the lines that continue it, and each blank line.
fn fields(text: &str) -> impl Iterator<Item = &str> {
    let is_blank = |line: &str| line.trim_ascii_start().is_empty();
    let continues = move |line: &&str| line.starts_with([' ', '\t']) && !is_blank(line);
    let (mut lines, mut end) = (text.split_inclusive('\n').peekable(), 0);
    std::iter::from_fn(move || {
        let (start, first) = (end, lines.next()?);
        end += first.len();
        while let Some(more) = lines.next_if(|line| !is_blank(first) && continues(line)) {
            end += more.len();
        }
        Some(&text[start..end])
    })
}
