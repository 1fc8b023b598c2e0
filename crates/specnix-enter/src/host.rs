//! What is taken from the host, as `derivations/nix/host.toml` lists it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::LazyLock;

use glob::Pattern;
use serde::Deserialize;

pub(super) static HOST: LazyLock<Host> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../derivations/nix/host.toml"))
        .expect("the built-in table is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Host {
    pub(super) folders: Vec<PathBuf>,
    pub(super) files: Vec<PathBuf>,
    pub(super) dropped_variables: Names,
    pub(super) driver: DriverFiles,
    /// By CUDA's major release.
    pub(super) oldest_driver: BTreeMap<String, u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DriverFiles {
    pub(super) libraries: Names,
    pub(super) programs: Names,
    pub(super) folders: Vec<PathBuf>,
}

/// Names in which `*` stands for any text.
#[derive(Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(super) struct Names(Vec<Pattern>);

impl Names {
    pub(super) fn matches(&self, name: &OsStr) -> bool {
        let name = name.to_string_lossy();
        self.0.iter().any(|pattern| pattern.matches(&name))
    }
}

impl TryFrom<Vec<String>> for Names {
    type Error = glob::PatternError;

    fn try_from(texts: Vec<String>) -> Result<Self, Self::Error> {
        let patterns = texts.iter().map(|text| Pattern::new(text));
        patterns.collect::<Result<_, _>>().map(Self)
    }
}
