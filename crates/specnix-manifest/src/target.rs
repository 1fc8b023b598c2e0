//! The `[targets]` table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use specnix_gpu::{Arch, ArchList};

/// A spec and the settings to build it with.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of the file")]
pub struct Target {
    /// The spec's path from the project's folder.
    pub spec: String,
    /// Another target, whose settings this one starts from. Tables merge; other values replace.
    pub extends: Option<String>,
    /// One line for `specnix list`.
    pub description: Option<String>,
    /// Says what a reduced build leaves out. It is shown on every build and recorded.
    pub reduced: Option<String>,
    /// What its users should know, in a few words. It is shown in lists and on every build.
    pub caveat: Option<String>,
    /// The repository that the build root comes from.
    pub base: Option<String>,
    /// The oldest C library that the output must run with.
    pub glibc: Option<Glibc>,
    /// The macro profile: `fedora` unless it says `none`.
    pub profile: Option<String>,
    /// As rpm's `--with`.
    pub with: Vec<String>,
    /// As rpm's `--without`.
    pub without: Vec<String>,
    /// As rpm's `--define`: the spec may define them again.
    pub define: BTreeMap<String, String>,
    /// As rpm's `--undefine`.
    pub undefine: Vec<String>,
    /// Macros that win over the spec's own definitions.
    #[serde(rename = "override")]
    pub overrides: BTreeMap<String, String>,
    /// As rpm's `--nocheck`.
    pub nocheck: bool,
    /// The GPU architectures to build for.
    pub arches: ArchList,
    /// The architectures that each get a target of their own, such as `NAME-sm90`.
    pub variants: ArchList,
    /// Whether `arches` take the place of the list in each compiler's command.
    pub force_arches: bool,
    /// Whether CUB and Thrust are kept from the whole list, so that each architecture is reused.
    pub cub_by_arch: bool,
    /// Whether each architecture is a build of its own, and their packages are merged.
    pub per_arch: bool,
    /// Arguments that `%cmake` passes after the spec's own.
    pub cmake_args: Vec<String>,
    /// `BuildRequires` to add.
    pub add_requires: Vec<String>,
    /// Names of `BuildRequires` to leave out.
    pub drop_requires: Vec<String>,
    /// The targets to take `BuildRequires` from, where several provide one.
    pub uses: Vec<String>,
    /// Targets whose packages join this one's in the result.
    pub include: Vec<String>,
    /// For `Source0`, `Patch1` or `git`, the entry of `[sources]` that supplies it.
    pub sources: BTreeMap<String, String>,
    /// What must hold of the output.
    pub expect: Expect,
    /// Whether `specnix lock --results` records it. If no target says so, all are recorded.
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
    /// For each file, the libraries that it must link, each by the start of its soname.
    pub links: BTreeMap<String, Vec<String>>,
    /// Files that must hold real GPU code for every architecture asked for.
    pub gpu_code: Vec<String>,
    /// Files that must hold real GPU code for one architecture, whenever that one is asked for.
    pub gpu_code_for: BTreeMap<Arch, Vec<String>>,
    /// Files whose GPU code is rightly for other architectures than those asked for.
    pub gpu_code_exempt: Vec<String>,
}
