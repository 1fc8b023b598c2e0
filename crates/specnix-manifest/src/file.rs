//! Reads `specnix.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use miette::Diagnostic;
use serde::Deserialize;
use specnix_gpu::{Arch, ArchList, Toolchains};
use toml::{Table, Value};

use super::checker::Checker;
use super::{
    CacheSetting, Choice, Credentials, Document, Flaw, Mirrors, Names, Repository, SourceSetting,
    Target, TrustSetting,
};

/// The manifest's file name.
pub const MANIFEST_FILE: &str = "specnix.toml";

const VERSION: i64 = 1;
const LARGEST_FILE: u64 = 4 << 20;

/// Tables that say where to get things, and so change no plan. `checked-plan.nix` lists them too.
const UNPLANNED: [&str; 3] = ["caches", "mirrors", "trust"];

/// A project's `specnix.toml`, with `extends` applied.
///
/// The comments on its keys, and on those of its tables, are the text of the user's reference.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The format's version: 1.
    pub version: Option<i64>,
    /// Each repository's [URLs](sources.md), tried in order.
    pub mirrors: Mirrors,
    /// The packages that meet each requirement. An empty list needs nothing.
    pub names: Names,
    /// A [spec](specs.md) and its settings. NAME has letters, digits, `-` and `_`.
    pub targets: BTreeMap<String, Target>,
    /// A [source](sources.md) has one origin: `path`, `url`, `git`, `debian`, `conda`, `pypi` or
    /// `parts`.
    pub sources: BTreeMap<String, SourceSetting>,
    /// [Shared caches](caches.md), asked in order.
    pub caches: Vec<CacheSetting>,
    /// Whose results are taken from caches.
    pub trust: TrustSetting,
    /// Adds a package repository, or changes these keys of a built-in one.
    pub repositories: BTreeMap<String, Repository>,
    /// Rows for the [toolchain check](gpu.md), before the built-in ones.
    pub toolchains: Toolchains,
    /// The file as parsed, less its mirrors and cache settings: all of it that can change a plan.
    #[serde(skip)]
    pub planned_settings: Table,
    /// What was taken out of the URLs of its sources.
    #[serde(skip)]
    pub credentials: Credentials,
}

/// A manifest that cannot be used.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum ManifestError {
    /// The file cannot be read.
    #[error(transparent)]
    Read(#[from] std::io::Error),
    /// The file is past the limit.
    #[error("{0} is larger than the limit of 4 MiB")]
    #[diagnostic(help("check that this file is the manifest, or split the project"))]
    TooLarge(String),
    /// The file comes from a later release.
    #[error("{file} has format version {found}, and this specnix reads version {VERSION}")]
    #[diagnostic(help("upgrade specnix"))]
    Newer {
        /// The manifest's path.
        file: String,
        /// Its version.
        found: i64,
    },
    /// Something in the file is wrong.
    #[error("{flaw}")]
    #[diagnostic(forward(flaw))]
    Invalid {
        /// What is wrong, and where.
        flaw: Flaw,
        /// What to do.
        #[help]
        fix: String,
    },
}

impl ManifestError {
    pub(super) fn invalid(flaw: Flaw, fix: &str) -> Self {
        let fix = fix.to_owned();
        Self::Invalid { flaw, fix }
    }

    fn syntax(flaw: Flaw) -> Self {
        let fix = "write this line as plain TOML, with LF or CRLF line ends; docs/manifest.md lists the keys";
        Self::invalid(flaw, fix)
    }
}

impl Manifest {
    /// Reads and checks a manifest.
    pub fn read(path: &Path) -> Result<Self, ManifestError> {
        let name = path.display().to_string();
        let bytes = specnix_base::read_at_most(fs_err::File::open(path)?, LARGEST_FILE + 1)?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(ManifestError::TooLarge(name));
        }
        match std::str::from_utf8(&bytes) {
            Ok(text) => Self::parse(&name, text),
            Err(error) => {
                let at = error.valid_up_to();
                let text = &String::from_utf8_lossy(&bytes[..=at]);
                let flaw = Flaw::new(&name, text, "this is not UTF-8", Some(at..at));
                Err(ManifestError::invalid(flaw, "save the file as UTF-8"))
            }
        }
    }

    /// Parses and checks a manifest's text; `name` is for messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, ManifestError> {
        // The parser would keep a CR in a string of several lines.
        let text = &specnix_base::text::decode(text);
        let syntax = ManifestError::syntax;
        let document = Document::parse(name, text).map_err(syntax)?;
        if let Some(found) = document.version().map_err(syntax)?
            && found > VERSION
        {
            let file = name.to_owned();
            return Err(ManifestError::Newer { file, found });
        }
        let mut manifest: Self = document.clone().read().map_err(syntax)?;
        let mut table: Table = document.clone().read().map_err(syntax)?;
        let checker = Checker(document);

        let written = table.get("targets").and_then(Value::as_table);
        for (name, target) in &mut manifest.targets {
            let written = written.expect("the targets were just read from this table");
            let merged = checker
                .inherit(written, &mut vec![name])?
                .try_into::<Target>();
            *target = merged.map_err(|it| syntax(checker.0.flaw(it.message(), None)))?;
        }
        for (name, target) in &manifest.targets {
            checker.check_target(name, target, &manifest)?;
        }
        checker.check_caches(&manifest.caches)?;
        for source in manifest.sources.values_mut() {
            source.give_up_credentials(&mut manifest.credentials);
        }
        table.retain(|key, _| !UNPLANNED.contains(&key));
        manifest.planned_settings = table;
        Ok(manifest)
    }

    /// Every name that can be built: each target, followed by its variants.
    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        self.targets.iter().flat_map(|(name, target)| {
            let variants = target.variants.iter().map(|&arch| Choice {
                name: variant_name(name, arch),
                target: name.clone(),
                arches: Some(ArchList::new([arch]).expect("one arch has one vendor")),
            });
            std::iter::once(Choice::whole(name)).chain(variants)
        })
    }
}

pub(super) fn variant_name(target: &str, arch: Arch) -> String {
    format!("{target}-{}", arch.variant_suffix())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAMILY: &str = r#"
[mirrors]
debian = ["file:///mirror"]

[targets.base]
spec = "a.spec"
description = """one
two"""
with = ["x"]
define = { one = "1", two = "2" }
variants = ["90a", "8.6"]

[targets.child]
extends = "base"
with = ["y"]
define = { two = "II" }
"#;

    /// The message, and the line that it points at.
    fn refusal(text: &str) -> (String, usize) {
        match Manifest::parse("specnix.toml", text) {
            Err(ManifestError::Invalid { flaw, .. }) => {
                let line = text[..flaw.span.unwrap().offset()].matches('\n').count() + 1;
                (flaw.problem, line)
            }
            other => panic!("expected a refusal, got {other:?}"),
        }
    }

    #[test]
    fn extends_merges_tables_and_replaces_the_rest() {
        let child = &Manifest::parse("", FAMILY).unwrap().targets["child"];
        assert_eq!(child.spec, "a.spec");
        assert_eq!(child.with, ["y"]);
        assert_eq!((&*child.define["one"], &*child.define["two"]), ("1", "II"));
        assert_eq!(child.description, None);
    }

    #[test]
    fn variants_follow_their_target() {
        let manifest = Manifest::parse("", FAMILY).unwrap();
        let names: Vec<_> = manifest.choices().map(|choice| choice.name).collect();
        assert_eq!(names, ["base", "base-sm86", "base-sm90a", "child"]);
    }

    #[test]
    fn crlf_and_a_byte_order_mark_change_nothing() {
        let saved = format!("\u{feff}{}", FAMILY.replace('\n', "\r\n"));
        let settings = |text| Manifest::parse("", text).unwrap().planned_settings;
        assert_eq!(settings(&saved), settings(FAMILY));
        assert!(!settings(FAMILY).contains_key("mirrors"));
    }

    #[test]
    fn mistakes_are_named_at_their_line() {
        let cases = [
            ("[targets.a]\nSpec = 'a'", "unknown field `Spec`", 2),
            ("\n[targets.a]", "names no spec", 2),
            ("[targets.'a.b']\nspec = 'a'", "unusable name", 1),
            (
                "[targets.a]\nextends = 'b'",
                "`b`, which is not a target",
                2,
            ),
            ("[targets.a]\nextends = 'a'", "extends itself: a → a", 2),
            ("[targets.a]\nspec = 'a'\nuses = ['b']", "not a target", 3),
            ("[targets.a]\nspec = 'a'\narches = ['x']", "`x`", 3),
            (
                "[targets.a]\nspec='a'\nsources.git='b'",
                "not under [sources]",
                3,
            ),
        ];
        for (text, expected, line) in cases {
            let (problem, found_line) = refusal(text);
            assert!(problem.contains(expected), "{text}: {problem}");
            assert_eq!(found_line, line, "{text}");
        }
    }

    #[test]
    fn a_newer_format_is_refused_by_number_before_its_keys() {
        let error = Manifest::parse("specnix.toml", "version = 2\nnew = 1").unwrap_err();
        assert!(matches!(error, ManifestError::Newer { found: 2, .. }));
    }
}
