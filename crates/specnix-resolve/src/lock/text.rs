//! Reads and writes `specnix.lock`. The writer is our own, so that each pin takes one line.
//!
//! ```toml
//! version = 1
//! platform = "x86_64-linux"
//! builtins = 2
//!
//! [requirements.bookworm]
//! fmt-devel = ["libfmt-dev", "pkgconf"]
//! cuda-cupti-12-6 = ["cuda-12.6/cuda-cupti-dev"]
//!
//! [pins.bookworm.packages]
//! libfmt-dev = { version = "9.1.0+ds1-2", needs = ["libfmt9"], path = "pool/…", … }
//! ```

use std::collections::BTreeMap;
use std::fmt::Write as _;

use serde::Deserialize;
use specnix_base::PLATFORM;
use specnix_base::digest::Digest;
use specnix_manifest::{Document, Flaw, Names};
use toml::Value;

use super::{Answer, Builtins, CommandResult, Generated, Lock, PackagePin, Set};
use crate::names::Condition;
use crate::sources::SourcePins;

/// The format that this program reads and writes.
const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(untagged, expecting = "a list of packages, or a table with `packages`")]
pub(super) enum WrittenAnswer {
    Plain(Vec<String>),
    Full {
        packages: Vec<String>,
        #[serde(default)]
        links: BTreeMap<String, String>,
        #[serde(default)]
        names: Names,
        #[serde(default)]
        unchecked: bool,
        #[serde(rename = "listed-by")]
        listed_by: Option<String>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenLock {
    #[serde(rename = "version")]
    _version: u32,
    platform: String,
    builtins: Option<u32>,
    #[serde(default)]
    sources: SourcePins,
    #[serde(default)]
    bases: BTreeMap<String, String>,
    #[serde(default)]
    generated: BTreeMap<String, Generated>,
    #[serde(default)]
    commands: BTreeMap<Digest, CommandResult>,
    #[serde(default)]
    conditions: BTreeMap<String, BTreeMap<String, Condition>>,
    #[serde(default)]
    requirements: BTreeMap<String, BTreeMap<String, Answer>>,
    #[serde(default)]
    pins: BTreeMap<String, Set>,
}

/// A lock that cannot be read.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum LockError {
    #[error("{} is not a valid lock: {}", .0.text.name(), .0.problem)]
    #[diagnostic(forward(0))]
    #[diagnostic(help("restore it from version control, or delete it and run `specnix lock`"))]
    Syntax(Flaw),
    #[error("{file} has format {found}, and this specnix reads format {VERSION}")]
    #[diagnostic(help("use a newer specnix, or delete the lock and run `specnix lock`"))]
    Version { file: String, found: u32 },
    #[error("{file} is for {found}, and this specnix builds for {PLATFORM}")]
    #[diagnostic(help("delete it and run `specnix lock`"))]
    Platform { file: String, found: String },
    #[error("in {file}, `{by}` needs `{missing}`, which has no pin in `{set}`")]
    #[diagnostic(help("restore it from version control, or delete it and run `specnix lock`"))]
    Dangling {
        file: String,
        set: String,
        by: String,
        missing: String,
    },
}

impl Lock {
    /// Reads a lock. `file` names it in errors.
    pub fn parse(file: &str, text: &str) -> Result<Self, LockError> {
        let syntax = LockError::Syntax;
        let document = Document::parse(file, text).map_err(syntax)?;
        let (file, found) = (file.to_owned(), document.version().map_err(syntax)?);
        if found != VERSION {
            return Err(LockError::Version { file, found });
        }
        let written: WrittenLock = document.read().map_err(syntax)?;
        if written.platform != PLATFORM {
            let found = written.platform;
            return Err(LockError::Platform { file, found });
        }
        for (name, set) in &written.pins {
            if let Some((by, missing)) = set.dangling_edge() {
                return Err(LockError::Dangling {
                    file,
                    set: name.clone(),
                    by: by.to_owned(),
                    missing: missing.to_owned(),
                });
            }
        }
        Ok(Self {
            sources: written.sources,
            bases: written.bases,
            generated: written.generated,
            commands: written.commands,
            conditions: written.conditions,
            builtins: Builtins(written.builtins),
            requirements: written.requirements,
            sets: written.pins,
        })
    }

    /// The lock's text: sorted, with one line for each requirement and each package.
    pub fn to_text(&self) -> String {
        let mut text = format!(
            "# Written by `specnix lock`.\nversion = {VERSION}\nplatform = \"{PLATFORM}\"\n"
        );
        text.extend(self.builtins.0.map(|it| format!("builtins = {it}\n")));
        if !self.sources.is_empty() {
            let sources = toml::to_string(&BTreeMap::from([("sources", &self.sources)]));
            text.push('\n');
            text.push_str(&sources.expect("source pins are tables"));
        }
        let mut line = |line: String| writeln!(text, "{line}").expect("a string takes any text");
        if !self.bases.is_empty() {
            line("\n[bases]".to_owned());
        }
        for (target, base) in &self.bases {
            line(format!("{} = {}", key(target), quoted(base)));
        }
        for (target, generated) in &self.generated {
            line(format!("\n[generated.{}]", key(target)));
            line(format!("key = \"{}\"", generated.key));
            line(format!("requires = {}", list(&generated.requires)));
        }
        if !self.commands.is_empty() {
            line("\n[commands]".to_owned());
        }
        for (hash, result) in &self.commands {
            line(format!("{hash} = {}", result.to_text()));
        }
        for (base, conditions) in &self.conditions {
            line(format!("\n[conditions.{}]", key(base)));
            for (text, condition) in conditions {
                let table = Value::try_from(condition).expect("a condition is a table");
                line(format!("{} = {table}", key(text)));
            }
        }
        for (base, answers) in &self.requirements {
            line(format!("\n[requirements.{}]", key(base)));
            for (requirement, answer) in answers {
                line(format!("{} = {}", key(requirement), answer.to_text()));
            }
        }
        for (name, set) in &self.sets {
            let format = Value::try_from(set.format).expect("a format is a word");
            line(format!("\n[pins.{}]\nformat = {format}", key(name)));
            line(format!("repository = {}", quoted(&set.repository)));
            line(format!("indexes = {}", quoted(&set.indexes)));
            if set.expired {
                line("expired = true".to_owned());
            }
            line(format!("\n[pins.{}.packages]", key(name)));
            for (name, pin) in &set.packages {
                line(format!("{} = {}", key(name), pin.to_text()));
            }
        }
        text
    }
}

impl From<WrittenAnswer> for Answer {
    fn from(written: WrittenAnswer) -> Self {
        match written {
            WrittenAnswer::Plain(packages) => Self {
                packages,
                ..Self::default()
            },
            WrittenAnswer::Full {
                packages,
                links,
                names,
                unchecked,
                listed_by,
            } => Self {
                packages,
                links,
                names,
                unchecked,
                listed_by,
            },
        }
    }
}

impl Answer {
    fn to_text(&self) -> String {
        let packages = list(&self.packages);
        let has_remark = self.unchecked || self.listed_by.is_some();
        if self.links.is_empty() && self.names.is_empty() && !has_remark {
            return packages;
        }
        inline_table([
            ("packages", Some(packages)),
            ("links", table(&self.links)),
            ("names", table(&self.names)),
            ("unchecked", self.unchecked.then(|| true.to_string())),
            ("listed-by", self.listed_by.as_deref().map(quoted)),
        ])
    }
}

impl CommandResult {
    fn to_text(&self) -> String {
        let stderr = (!self.stderr.is_empty()).then(|| quoted(&self.stderr));
        inline_table([
            ("command", Some(quoted(&self.command))),
            ("stdout", Some(quoted(&self.stdout))),
            ("stderr", stderr),
            ("failed", self.failed.then(|| true.to_string())),
        ])
    }
}

impl PackagePin {
    fn to_text(&self) -> String {
        let if_any = |items: &[String]| (!items.is_empty()).then(|| list(items));
        inline_table([
            ("version", Some(quoted(&self.version))),
            ("build", self.build.as_deref().map(quoted)),
            ("needs", if_any(&self.needs)),
            ("conflicts", if_any(&self.conflicts)),
            ("caps", table(&self.caps)),
            ("provides", if_any(&self.provides)),
            ("licence", self.licence.as_deref().map(quoted)),
            ("source-version", self.source_version.as_deref().map(quoted)),
            ("repository", self.repository.as_deref().map(quoted)),
            ("path", Some(quoted(&self.path))),
            ("size", Some(self.size.to_string())),
            ("sha256", Some(quoted(&self.sha256.to_string()))),
        ])
    }
}

impl Set {
    fn dangling_edge(&self) -> Option<(&str, &str)> {
        self.packages.iter().find_map(|(name, pin)| {
            let mut needed = pin.needs.iter().flat_map(|need| need.split('|'));
            let missing = needed.find(|need| !self.packages.contains_key(*need))?;
            Some((name.as_str(), missing))
        })
    }
}

fn quoted(text: &str) -> String {
    // A JSON string is a TOML string too, and unlike `toml`'s own it never takes several lines.
    let json = serde_json::Value::from(text).to_string();
    json.replace('\x7f', "\\u007f")
}

/// A name as a TOML key, in quotes only where it needs them.
pub(crate) fn key(name: &str) -> String {
    let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !name.is_empty() && name.bytes().all(is_bare) {
        name.to_owned()
    } else {
        quoted(name)
    }
}

fn list(items: &[String]) -> String {
    Value::from(items.to_vec()).to_string()
}

fn table<T: Clone + Into<Value>>(map: &BTreeMap<String, T>) -> Option<String> {
    (!map.is_empty()).then(|| Value::from(map.clone()).to_string())
}

/// Keeps the fields in the order given, which `toml`'s tables do not.
fn inline_table<const N: usize>(fields: [(&str, Option<String>); N]) -> String {
    let fields = fields
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name} = {}", value?)));
    format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
}
