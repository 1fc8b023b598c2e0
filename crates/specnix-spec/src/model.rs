//! What evaluating a spec gives.

use std::collections::{BTreeMap, BTreeSet};

/// An evaluated spec: every macro expanded, every conditional decided.
#[derive(Debug, Clone, Default)]
pub struct Spec {
    /// The `Name` tag.
    pub name: String,
    /// The `Version` tag.
    pub version: String,
    /// The `Release` tag.
    pub release: String,
    /// The `Epoch` tag.
    pub epoch: Option<u32>,
    /// The `URL` tag.
    pub url: Option<String>,
    /// Why `ExclusiveArch`, `ExcludeArch` or their kin forbid a build for the target, if they do.
    pub unsupported_arch: Option<String>,
    /// The files read by `%include` and `%{load:}`, as the [`Host`](super::Host) was asked for them.
    pub included: Vec<String>,
    /// `BuildRequires` of all packages, in the order written.
    pub build_requires: Vec<Dependency>,
    /// `SourceN` tags by number.
    pub sources: BTreeMap<u32, Source>,
    /// `PatchN` tags by number.
    pub patches: BTreeMap<u32, Source>,
    /// The main package first, then the others as declared.
    pub packages: Vec<Package>,
    /// The build scripts that the spec has. In `%prep`, each `%setup`, `%autosetup`, `%patch`
    /// and `%autopatch` stays as one line with its arguments expanded.
    pub scripts: BTreeMap<Section, Vec<Line>>,
    /// The date of the newest `%changelog` entry, in seconds since 1970.
    pub changelog_time: Option<u64>,
    /// The overriding macros that something read.
    pub used_overrides: BTreeSet<String>,
    /// What `--with` and `--without` can set.
    pub switches: super::Switches,
    /// Each of the caller's final expansions, by its text, as it came out after the last line.
    pub expansions: BTreeMap<String, String>,
}

/// A build script, in the order that rpm runs them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// `%prep`
    Prep,
    /// `%generate_buildrequires`
    GenerateBuildRequires,
    /// `%conf`
    Conf,
    /// `%build`
    Build,
    /// `%install`
    Install,
    /// `%check`
    Check,
}

impl Section {
    /// All of them, in order.
    pub const ALL: [Self; 6] = [
        Self::Prep,
        Self::GenerateBuildRequires,
        Self::Conf,
        Self::Build,
        Self::Install,
        Self::Check,
    ];

    /// Its heading, without the `%`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prep => "prep",
            Self::GenerateBuildRequires => "generate_buildrequires",
            Self::Conf => "conf",
            Self::Build => "build",
            Self::Install => "install",
            Self::Check => "check",
        }
    }
}

/// One expanded line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// Its text, without the line end.
    pub text: String,
    /// The line of the spec that it came from, counted from 1.
    pub number: usize,
}

/// A `Source` or `Patch` tag.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    /// The tag's value: a file name or a URL.
    pub location: String,
    /// The line of the spec, counted from 1.
    pub line: usize,
}

impl Source {
    /// The name that the file has in the sources folder.
    pub fn file_name(&self) -> &str {
        // rpm takes what follows the last `/`, and within that what follows the last `=`.
        match self.location.rsplit_once('/') {
            Some((_, last)) => last.rsplit('=').next().unwrap_or(last),
            None => &self.location,
        }
    }
}

/// One entry of a dependency tag.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dependency {
    /// As rpm prints it: `cmake >= 3.20`, or a rich dependency in its brackets.
    pub text: String,
    /// The line of the spec, counted from 1.
    pub line: usize,
}

/// The main package or a subpackage.
#[derive(Debug, Clone, Default)]
pub struct Package {
    /// Its full name.
    pub name: String,
    /// Its version, which is the spec's unless it has its own.
    pub version: String,
    /// `noarch` or the target CPU.
    pub arch: String,
    /// The `Summary` tag.
    pub summary: String,
    /// The `License` tag.
    pub license: String,
    /// `Requires`, with those of scriptlets.
    pub requires: Vec<Dependency>,
    /// `Provides`.
    pub provides: Vec<Dependency>,
    /// Its `%files`. A package without one is not built.
    pub files: Option<Files>,
}

/// A `%files` section.
#[derive(Debug, Clone, Default)]
pub struct Files {
    /// The arguments of `-f`: lists that the build writes.
    pub lists: Vec<String>,
    /// The body, with directives such as `%doc` and `%attr` left in place.
    pub lines: Vec<Line>,
    /// The line of the heading, counted from 1.
    pub line: usize,
}
