//! A `Packages` or `Sources` file, by the few fields that its paragraphs are looked up by.

use std::ops::Range;

use crate::resolve::catalog::{Catalog, Filling};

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
    /// Whether its priority is above `optional`.
    pub favoured: bool,
}

impl Listing {
    pub(super) fn fill(filling: &mut Filling, text: &str) {
        outlines(text, |outline| {
            let name = outline.package;
            filling.add(PARAGRAPH, name, &text[outline.range]);
            for offer in outline.provides.split_terminator(',') {
                let offer = offer.split_once('(').map_or(offer, |(name, _)| name);
                filling.add(PROVIDER, offer.trim_ascii(), name);
            }
            if name.ends_with("-dev") {
                filling.add(DEVELOPMENT, outline.source.unwrap_or(name), name);
            }
            if outline.essential {
                filling.add(ESSENTIAL, "", name);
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
    for line in text.split_inclusive('\n').chain(["\n"]) {
        let start = end;
        end += line.len();
        let value = |field: &str| line[field.len()..].trim_ascii();
        match line.as_bytes() {
            [b'\n'] | [b'\r', b'\n'] => {
                let mut finished = std::mem::take(&mut outline);
                (finished.range.end, outline.range.start) = (start, end);
                if !finished.package.is_empty() {
                    found(finished);
                }
            }
            [b'P', b'a', ..] if line.starts_with("Package:") => outline.package = value("Package:"),
            [b'P', b'r', b'o', ..] if line.starts_with("Provides:") => {
                outline.provides = value("Provides:");
            }
            [b'P', b'r', b'i', ..] if line.starts_with("Priority:") => {
                outline.favoured = !matches!(value("Priority:"), "optional" | "extra");
            }
            [b'S', b'o', ..] if line.starts_with("Source:") => {
                outline.source = value("Source:").split(' ').next();
            }
            [b'E', ..] if line.starts_with("Essential:") => {
                outline.essential = value("Essential:") == "yes";
            }
            _ => {}
        }
    }
}
