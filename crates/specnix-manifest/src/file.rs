//! Reads `specnix.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use miette::Diagnostic;
use serde::Deserialize;
use specnix_gpu::{Arch, ArchList, Toolchains};
use toml::{Table, Value};

use super::{
    CacheSetting, Choice, Credentials, Document, Flaw, Mirrors, Names, Repository, SourceSetting,
    Target, TrustSetting,
};

/// The manifest's file name.
pub const MANIFEST_FILE: &str = "specnix.toml";

const VERSION: i64 = 1;
const LARGEST_FILE: u64 = 4 << 20;

/// Settings that describe one target alone, so `extends` does not pass them on.
const NOT_INHERITED: [&str; 3] = ["description", "record", "variants"];

/// Tables that say where to get things, and so change no plan. `checked-plan.nix` lists them too.
const UNPLANNED: [&str; 3] = ["caches", "mirrors", "trust"];

/// A project's `specnix.toml`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The format's version. Without one it is 1.
    pub version: Option<i64>,
    /// Addresses of repositories.
    pub mirrors: Mirrors,
    /// Binary caches, in the order that they are asked.
    pub caches: Vec<CacheSetting>,
    /// Whose results are taken from them.
    pub trust: TrustSetting,
    /// Repositories that add to the built-in ones, or change them.
    pub repositories: BTreeMap<String, Repository>,
    /// Requirements' names that add to the built-in map, or change it.
    pub names: Names,
    /// What GPU compilers take, before the built-in table.
    pub toolchains: Toolchains,
    /// Sources that targets use by name.
    pub sources: BTreeMap<String, SourceSetting>,
    /// What can be built, with `extends` applied.
    pub targets: BTreeMap<String, Target>,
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
        cure: String,
    },
}

impl ManifestError {
    fn invalid(flaw: Flaw, cure: &str) -> Self {
        let cure = cure.to_owned();
        Self::Invalid { flaw, cure }
    }

    fn syntax(flaw: Flaw) -> Self {
        let cure = "write this line as plain TOML, with LF or CRLF line ends; docs/manifest.md lists the keys";
        Self::invalid(flaw, cure)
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
        let file = File(document);

        let written = table.get("targets").and_then(Value::as_table);
        for (name, target) in &mut manifest.targets {
            let written = written.expect("the targets were just read from this table");
            let merged = file.inherit(written, &mut vec![name])?.try_into::<Target>();
            *target = merged.map_err(|it| syntax(file.0.flaw(it.message(), None)))?;
        }
        for (name, target) in &manifest.targets {
            file.check_target(name, target, &manifest)?;
        }
        file.check_caches(&manifest.caches)?;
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

fn variant_name(target: &str, arch: Arch) -> String {
    format!("{target}-{}", arch.variant_suffix())
}

/// The text being read, for errors that point into it.
struct File<'a>(Document<'a>);

impl File<'_> {
    /// An error at a target's setting, or at its name if it inherits or lacks the setting.
    fn target_error(&self, name: &str, key: &str, problem: &str, cure: &str) -> ManifestError {
        let span = || {
            let targets = self.0.table().get("targets")?.get_ref().as_table()?;
            let (heading, target) = targets.get_key_value(name)?;
            let setting = target.get_ref().get(key);
            Some(setting.map_or(heading.span(), toml::Spanned::span))
        };
        let problem = format!("target `{name}` {problem}");
        ManifestError::invalid(self.0.flaw(&problem, span()), cure)
    }

    /// The settings of the last target in `chain`, over those of the targets that it extends.
    fn inherit<'t>(
        &self,
        targets: &'t Table,
        chain: &mut Vec<&'t str>,
    ) -> Result<Table, ManifestError> {
        let name = chain[chain.len() - 1];
        let own = targets[name].as_table().cloned().unwrap_or_default();
        let Some(parent) = targets[name].get("extends").and_then(Value::as_str) else {
            return Ok(own);
        };
        if chain.contains(&parent) {
            let problem = format!("extends itself: {} → {parent}", chain.join(" → "));
            return Err(self.target_error(name, "extends", &problem, "remove one `extends`"));
        }
        if !targets.contains_key(parent) {
            let problem = format!("extends `{parent}`, which is not a target");
            let cure = specnix_base::suggest::choose_from(parent, targets.keys());
            return Err(self.target_error(name, "extends", &problem, &cure));
        }
        chain.push(parent);
        let mut merged = self.inherit(targets, chain)?;
        merged.retain(|key, _| !NOT_INHERITED.contains(&key));
        for (key, value) in own {
            match (merged.get_mut(&key), value) {
                (Some(Value::Table(inherited)), Value::Table(own)) => inherited.extend(own),
                (_, value) => drop(merged.insert(key, value)),
            }
        }
        Ok(merged)
    }

    fn check_caches(&self, caches: &[CacheSetting]) -> Result<(), ManifestError> {
        let mut settings = caches.iter().enumerate();
        let Some((index, key)) = settings.find_map(|(at, it)| Some((at, it.personal_setting()?)))
        else {
            return Ok(());
        };
        let span = || {
            let cache = self.0.table().get("caches")?.get_ref().get(index)?;
            Some(cache.get_ref().get(key)?.span())
        };
        let problem = format!("`{key}` is about a user's secrets, so a project may not set it");
        let cure = "repeat this cache in ~/.config/specnix/config.toml, and set it there";
        Err(ManifestError::invalid(self.0.flaw(&problem, span()), cure))
    }

    fn check_target(
        &self,
        name: &str,
        target: &Target,
        manifest: &Manifest,
    ) -> Result<(), ManifestError> {
        if name.is_empty() || Target::name_for(name) != name {
            let cure = "use only letters, digits, `-` and `_`, since it is also a flake attribute";
            return Err(self.target_error(name, "", "has an unusable name", cure));
        }
        if target.spec.is_empty() {
            let cure = "add a line such as spec = \"hello.spec\"";
            return Err(self.target_error(name, "spec", "names no spec", cure));
        }
        if !target.variants.is_plain() {
            let problem = "has a variant that is not one plain architecture";
            let cure = "name each by its number alone, as in [\"80\", \"90a\"]";
            return Err(self.target_error(name, "variants", problem, cure));
        }
        let known_targets = &manifest.targets;
        let mut variants = target.variants.iter().map(|&it| variant_name(name, it));
        if let Some(taken) = variants.find(|it| known_targets.contains_key(it)) {
            let problem = format!("has a variant `{taken}`, which is also a target");
            return Err(self.target_error(name, "variants", &problem, "rename that target"));
        }
        for (key, others) in [("uses", &target.uses), ("include", &target.include)] {
            if let Some(other) = others.iter().find(|it| !known_targets.contains_key(*it)) {
                let problem = format!("names `{other}`, which is not a target");
                let cure = specnix_base::suggest::choose_from(other, known_targets.keys());
                return Err(self.target_error(name, key, &problem, &cure));
            }
        }
        let mut sources = target.sources.values();
        if let Some(source) = sources.find(|it| !manifest.sources.contains_key(*it)) {
            let problem = format!("names `{source}`, which is not under [sources]");
            let cure = specnix_base::suggest::choose_from(source, manifest.sources.keys());
            return Err(self.target_error(name, "sources", &problem, &cure));
        }
        Ok(())
    }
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
