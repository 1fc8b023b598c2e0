//! `specnix.lock`: its contents and its text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use serde::Deserialize;
use specnix_base::PLATFORM;
use specnix_base::digest::Digest;
use specnix_fetch::{Download, Origin, PackageFormat};
use specnix_manifest::{Document, Flaw, Names};
use specnix_spec::ShellOutput;
use toml::Value;

use super::names::Condition;
use super::sources::SourcePins;

/// The format that this program reads and writes.
const VERSION: u32 = 1;

/// The version of all that specnix itself puts into a step: macros, scripts, compiler wrappers and
/// the way that keys are made. It rises when the same spec and pins would give other keys.
pub const BUILTINS_VERSION: u32 = 2;

/// Everything that a project's builds download, by hash.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lock {
    /// The sources and patches that are not in the project.
    pub sources: SourcePins,
    /// The base that was chosen for each target that names none, unless that is the default.
    pub bases: BTreeMap<String, String>,
    /// What each target's `%generate_buildrequires` printed.
    pub generated: BTreeMap<String, Generated>,
    /// What each `%(…)` and its kin printed, by a hash of the command and of all that it could see.
    pub commands: BTreeMap<Digest, CommandResult>,
    pub(super) builtins: Builtins,
    /// For each base, the parts of rich dependencies.
    pub(super) conditions: BTreeMap<String, BTreeMap<String, Condition>>,
    /// For each base, what each requirement stands for.
    pub(super) requirements: BTreeMap<String, BTreeMap<String, Answer>>,
    pub(super) sets: BTreeMap<String, Set>,
}

/// The [`BUILTINS_VERSION`] that a lock states. One that states none is of version 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Builtins(Option<u32>);

impl Default for Builtins {
    fn default() -> Self {
        Self(Some(BUILTINS_VERSION))
    }
}

/// The requirements that a spec generated.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Generated {
    /// Changes with anything that the script could see, and then it runs again.
    pub key: Digest,
    /// What it printed, sorted.
    pub requires: Vec<String>,
}

/// A command that was run in a build root while planning.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandResult {
    /// Its start, for whoever reads the lock.
    command: String,
    stdout: String,
    #[serde(default)]
    stderr: String,
    #[serde(default)]
    failed: bool,
}

impl CommandResult {
    /// Keeps what a command left.
    pub fn new(command: &str, output: ShellOutput) -> Self {
        let first_line = command.chars().take_while(|c| *c != '\n');
        Self {
            command: first_line.take(80).collect(),
            stdout: output.stdout,
            stderr: output.stderr,
            failed: !output.success,
        }
    }

    /// What it left.
    pub fn output(&self) -> ShellOutput {
        ShellOutput {
            stdout: self.stdout.clone(),
            stderr: self.stderr.clone(),
            success: !self.failed,
        }
    }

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

/// What a requirement stands for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "WrittenAnswer")]
pub(super) struct Answer {
    /// Packages of the base, and `toolkit/package` references.
    pub packages: Vec<String>,
    /// Links that the requirement adds to the root.
    pub links: BTreeMap<String, String>,
    /// The manifest's `[names]` entries that it came from, so that a change to them is noticed.
    pub names: Names,
    /// The index does not state the version that the requirement's bound is about.
    pub unchecked: bool,
    /// The base whose list of files named its packages, since its own base's could not be trusted.
    pub listed_by: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a list of packages, or a table with `packages`")]
enum WrittenAnswer {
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

/// The pins of a base or a toolkit.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Set {
    pub format: PackageFormat,
    /// The entry of `[mirrors]` that serves its files.
    pub repository: String,
    /// The indexes that it was resolved from. When the manifest names others, its pins are void.
    pub indexes: String,
    /// One of those was past its date, and the manifest does not allow that.
    #[serde(default)]
    pub expired: bool,
    pub packages: BTreeMap<String, Pin>,
}

/// One package file, and its relations to the other pins of its set.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Pin {
    pub version: String,
    /// conda's build string.
    pub build: Option<String>,
    /// Set where it is not the set's.
    pub repository: Option<String>,
    pub path: String,
    pub size: u64,
    pub sha256: Digest,
    pub licence: Option<String>,
    /// That of its source package, where the two differ by more than a rebuild's `+bN`.
    #[serde(rename = "source-version")]
    pub source_version: Option<String>,
    /// A package each, or alternatives joined by `|`.
    #[serde(default)]
    pub needs: Vec<String>,
    #[serde(default)]
    pub conflicts: Vec<String>,
    /// Bounds on its needs that an update of them could break. The index forgets old versions, so
    /// only the lock can tell that this pin must then move too.
    #[serde(default)]
    pub caps: BTreeMap<String, String>,
    /// Virtual names, as `name` or `name=version`, kept for the same reason.
    #[serde(default)]
    pub provides: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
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
    /// The licence of each package whose index should state one, by the hash of its file.
    pub fn licences(&self) -> BTreeMap<Digest, Option<&str>> {
        let sets = self.sets.values();
        let stating = sets.filter(|set| set.format != PackageFormat::Deb);
        // Many wheels name theirs only in a classifier.
        let pins = stating.flat_map(|set| {
            let pins = set.packages.values();
            pins.filter(|pin| set.format == PackageFormat::Conda || pin.licence.is_some())
        });
        pins.map(|pin| (pin.sha256, pin.licence.as_deref()))
            .collect()
    }

    /// The bases that were pinned from an index past its date, as apt on that machine allowed.
    pub fn expired_bases(&self) -> impl Iterator<Item = &String> {
        self.sets.iter().filter(|it| it.1.expired).map(|it| it.0)
    }

    /// Reads a lock. `file` names it in errors.
    pub fn parse(file: &str, text: &str) -> Result<Self, LockError> {
        let syntax = LockError::Syntax;
        let document = Document::parse(file, text).map_err(syntax)?;
        let (file, found) = (file.to_owned(), document.version().map_err(syntax)?);
        if found != VERSION {
            return Err(LockError::Version { file, found });
        }
        let written: Written = document.read().map_err(syntax)?;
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

    /// The [`BUILTINS_VERSION`] that it was made with, if that is not this program's.
    pub fn other_builtins(&self) -> Option<u32> {
        Some(self.builtins.0.unwrap_or(1)).filter(|it| *it != BUILTINS_VERSION)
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

impl Set {
    /// The file of one of this set's pins.
    pub(super) fn download(&self, pin: &Pin) -> Download {
        let repository = pin.repository.as_ref().unwrap_or(&self.repository);
        Download {
            origin: Origin::in_repository(repository, &pin.path),
            size: pin.size,
            sha256: pin.sha256,
        }
    }

    /// Drops all other pins, and every mention of them.
    pub(super) fn keep_only(&mut self, members: &BTreeSet<String>) {
        self.packages.retain(|name, _| members.contains(name));
        for pin in self.packages.values_mut() {
            for need in &mut pin.needs {
                let left = need.split('|').filter(|name| members.contains(*name));
                *need = left.collect::<Vec<_>>().join("|");
            }
            pin.needs.sort();
            pin.needs.dedup();
            pin.conflicts.retain(|name| members.contains(name));
            let needed: BTreeSet<_> = pin.needs.iter().flat_map(|it| it.split('|')).collect();
            pin.caps.retain(|name, _| needed.contains(name.as_str()));
        }
    }

    fn dangling_edge(&self) -> Option<(&str, &str)> {
        self.packages.iter().find_map(|(name, pin)| {
            let mut needed = pin.needs.iter().flat_map(|need| need.split('|'));
            let missing = needed.find(|need| !self.packages.contains_key(*need))?;
            Some((name.as_str(), missing))
        })
    }
}

impl Pin {
    /// The version, with the build string where there is one.
    pub(super) fn label(&self) -> String {
        match &self.build {
            Some(build) => format!("{} ({build})", self.version),
            None => self.version.clone(),
        }
    }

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

fn quoted(text: &str) -> String {
    // A JSON string is a TOML string too, and unlike `toml`'s own it never takes several lines.
    let json = serde_json::Value::from(text).to_string();
    json.replace('\x7f', "\\u007f")
}

/// A name as a TOML key, in quotes only where it needs them.
pub(super) fn key(name: &str) -> String {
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
