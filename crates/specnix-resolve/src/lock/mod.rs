//! What `specnix.lock` holds. It names repositories, not their URLs, so any mirror will do.

mod text;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use specnix_base::digest::Digest;
use specnix_fetch::{Download, Origin, PackageFormat};
use specnix_manifest::Names;
use specnix_spec::ShellOutput;

pub use self::text::LockError;
use self::text::WrittenAnswer;
pub(super) use self::text::key;
use super::names::Condition;
use super::sources::SourcePins;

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
    pub packages: BTreeMap<String, PackagePin>,
}

/// One package file, and its relations to the other pins of its set.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PackagePin {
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

    /// The [`BUILTINS_VERSION`] that it was made with, if that is not this program's.
    pub fn other_builtins(&self) -> Option<u32> {
        Some(self.builtins.0.unwrap_or(1)).filter(|it| *it != BUILTINS_VERSION)
    }
}

impl Set {
    /// The file of one of this set's pins.
    pub(super) fn download(&self, pin: &PackagePin) -> Download {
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
}

impl PackagePin {
    /// The version, with the build string where there is one.
    pub(super) fn label(&self) -> String {
        match &self.build {
            Some(build) => format!("{} ({build})", self.version),
            None => self.version.clone(),
        }
    }
}
