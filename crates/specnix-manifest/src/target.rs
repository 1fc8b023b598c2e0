//! The `[targets]` table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use specnix_gpu::{Arch, ArchList};

/// A spec and the settings to build it with.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of the file")]
pub struct Target {
    /// The spec's path in the project.
    pub spec: String,
    /// A target to inherit from, except `description`, `variants` and `record`. Tables merge;
    /// other values replace.
    pub extends: Option<String>,
    /// One line for `specnix list`.
    pub description: Option<String>,
    /// What this build leaves out. Shown and recorded.
    pub reduced: Option<String>,
    /// A few words that `list`, `graph` and each build show.
    pub caveat: Option<String>,
    /// The build root: `bookworm`, `trixie` or `sid-rocm`. Default: the oldest that fits.
    pub base: Option<String>,
    /// `"2.28"` builds for older systems, such as RHEL 8.
    pub glibc: Option<Glibc>,
    /// Macros: `fedora` (default) or `none`.
    pub profile: Option<String>,
    /// As rpm's `--with`. A conditional that the spec lacks is an error.
    pub with: Vec<String>,
    /// As rpm's `--without`.
    pub without: Vec<String>,
    /// As rpm's `--define`.
    pub define: BTreeMap<String, String>,
    /// As rpm's `--undefine`.
    pub undefine: Vec<String>,
    /// Macros that win over the spec's own.
    #[serde(rename = "override")]
    pub overrides: BTreeMap<String, String>,
    /// As rpm's `--nocheck`.
    pub nocheck: bool,
    /// The [GPU architectures](gpu.md) to build and check for. The spec must read a list macro,
    /// unless they are forced.
    pub arches: ArchList,
    /// Architectures that each get a target, such as `NAME-sm90a`.
    pub variants: ArchList,
    /// Makes `arches` replace the build's own list.
    pub force_arches: bool,
    /// Lets compiles with CUB or Thrust be reused when the list changes.
    pub cub_by_arch: bool,
    /// Builds each architecture alone, and merges the packages.
    pub per_arch: bool,
    /// Further arguments for `%cmake`.
    pub cmake_args: Vec<String>,
    /// `BuildRequires` to add.
    pub add_requires: Vec<String>,
    /// `BuildRequires` to leave out, by name.
    pub drop_requires: Vec<String>,
    /// Targets to take `BuildRequires` from, where several specs of the project provide one.
    pub uses: Vec<String>,
    /// Targets whose packages join `result`.
    pub include: Vec<String>,
    /// For `Source0`, `Patch1` or `git`, its entry in `[sources]`.
    pub sources: BTreeMap<String, String>,
    /// Checks of the output. Files are globs, as in `%files`.
    pub expect: Expect,
    /// `lock --results` records it. Default: all, if none is marked.
    pub record: bool,
}

/// A C library that is older than any base's.
#[derive(Debug, Clone, Copy, Deserialize)]
pub enum Glibc {
    /// That of RHEL 8, and of `manylinux_2_28`.
    #[serde(rename = "2.28")]
    Rhel8,
}

impl Target {
    /// The words that go with its name in a list: `reduced`, and its caveat.
    pub fn marks(&self) -> impl Iterator<Item = &str> {
        let reduced = self.reduced.as_ref().map(|_| "reduced");
        reduced.into_iter().chain(self.caveat.as_deref())
    }

    /// The nearest thing to `text` that is a target's name, and so a flake attribute.
    pub fn name_for(text: &str) -> String {
        text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
    }

    /// That name, with `-2`, `-3`… after it while it is taken.
    pub fn free_name_for(text: &str, is_taken: impl Fn(&str) -> bool) -> String {
        let stem = Self::name_for(text);
        let (mut name, mut copies) = (stem.clone(), 1);
        while is_taken(&name) {
            copies += 1;
            name = format!("{stem}-{copies}");
        }
        name
    }
}

/// Something to build: a target, maybe for other architectures than its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Choice {
    /// What the user calls it.
    pub name: String,
    /// The entry of `[targets]`.
    pub target: String,
    /// Architectures for every spec that it is built from.
    pub arches: Option<ArchList>,
}

impl Choice {
    /// A target as the manifest has it.
    pub fn whole(target: &str) -> Self {
        Self {
            name: target.to_owned(),
            target: target.to_owned(),
            arches: None,
        }
    }
}

/// What must hold of a target's output. Files are globs from the root, as in `%files`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expect {
    /// Libraries that each file must link, by soname prefix.
    pub links: BTreeMap<String, Vec<String>>,
    /// Files that need real code for every architecture.
    pub gpu_code: Vec<String>,
    /// The same, for one architecture.
    pub gpu_code_for: BTreeMap<Arch, Vec<String>>,
    /// Files whose code may be for other architectures.
    pub gpu_code_exempt: Vec<String>,
}
