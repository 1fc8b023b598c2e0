//! The table of what each GPU compiler takes, built in or from a manifest.

use std::fmt;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Arch, ArchList};

/// Rows that come before those of the built-in table. The default has none.
///
/// The comments on the keys in this file are part of the manifest's reference.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Toolchains {
    /// What a CUDA toolkit takes.
    pub(super) toolkits: Vec<Toolkit>,
    /// What a clang takes.
    pub(super) clangs: Vec<Clang>,
    /// Bases that errors suggest.
    pub(super) bases: Vec<Base>,
    /// Warnings about kernels that become stubs.
    pub(super) stubs: Vec<Stubs>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Toolkit {
    /// Such as `"14.0"`.
    pub(super) versions: Vec<Release>,
    /// The newest GCC.
    pub(super) newest_gcc: Option<u32>,
    /// The newest glibc.
    pub(super) newest_glibc: Option<Release>,
    /// Its architectures.
    #[serde(default)]
    pub(super) arches: ArchList,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Clang {
    /// Its major version.
    pub(super) version: Release,
    /// A base with it.
    pub(super) base: Option<String>,
    /// Its architectures.
    pub(super) arches: ArchList,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Base {
    /// The repository.
    pub(super) name: String,
    /// Its GCC.
    pub(super) gcc: u32,
    /// Its glibc.
    pub(super) glibc: Release,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Stubs {
    /// The spec's `Name`.
    pub(super) package: String,
    /// Which kernels.
    pub(super) kernels: String,
    /// The architecture that lacks them.
    pub(super) plain: Arch,
    /// The one they need.
    pub(super) meant: Arch,
}

/// The first two numbers of a version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Release(pub(super) u32, u32);

static BUILT_IN: LazyLock<Toolchains> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../derivations/gpu/toolchains.toml"))
        .expect("the built-in table is valid")
});

impl Toolchains {
    /// What this version of CUDA compiles for: nothing, if no row says.
    pub fn arches_of(&self, cuda: &str) -> &[Arch] {
        self.toolkit(cuda).map_or(&[], |(_, row)| &row.arches)
    }

    /// The shell command that has a toolkit say what it takes.
    pub fn question_for(cuda: &str) -> String {
        let script = include_str!("../../../derivations/gpu/ask-toolkit.sh");
        format!("version={cuda} # what does this CUDA take?\n{script}")
    }

    /// Puts what that command printed before all other rows, if it is one.
    pub fn learn(&mut self, answer: &str) {
        self.toolkits.splice(..0, toml::from_str(answer));
    }

    pub(super) fn toolkit(&self, cuda: &str) -> Option<(Release, &Toolkit)> {
        let (cuda, mut rows) = (Release::parse(cuda)?, self.rows(|it| &it.toolkits));
        let row = rows.find(|it| it.versions.contains(&cuda))?;
        (!row.arches.is_empty()).then_some((cuda, row))
    }

    /// Its own rows of one kind, and then the built-in ones.
    pub(super) fn rows<'a, Row: 'a>(
        &'a self,
        kind: impl Fn(&'a Self) -> &'a Vec<Row>,
    ) -> impl Iterator<Item = &'a Row> {
        kind(self).iter().chain(kind(&BUILT_IN))
    }
}

impl Release {
    pub(super) fn parse(version: &str) -> Option<Self> {
        let without_epoch = version.split_once(':').map_or(version, |(_, rest)| rest);
        let mut numbers = without_epoch.split(|c: char| !c.is_ascii_digit());
        let major = numbers.next()?.parse().ok()?;
        Some(Self(major, numbers.next().unwrap_or("0").parse().ok()?))
    }
}

impl TryFrom<String> for Release {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not a version"))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}
