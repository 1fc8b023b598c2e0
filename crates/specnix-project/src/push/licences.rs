//! Decides what a public cache may not hold. `derivations/licences/vendor.toml` has the patterns.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;
use serde::Deserialize;
use specnix_base::digest::Digest;
use specnix_fetch::Download;
use specnix_plan::{NodeId, Plan, Recipe};
use specnix_resolve::Lock;
use walkdir::WalkDir;

use crate::payload_arches::is_elf_or_archive;

/// Smaller files, such as an empty one or a version's number, are alike by chance.
const SMALLEST_COPY: u64 = 256;
const CHUNK_BYTES: u64 = 1 << 20;

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let text = include_str!("../../../../derivations/licences/vendor.toml");
    toml::from_str(text).expect("the built-in rules are tested")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Rules {
    licence: Pattern,
    expanded_headers: Pattern,
    origins: Vec<OriginRule>,
    linked: Vec<Library>,
}

#[derive(Deserialize)]
struct OriginRule {
    pattern: Pattern,
    reason: String,
}

#[derive(Deserialize)]
struct Library {
    name: String,
    marker: String,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Regex::new(&text).map(Self)
    }
}

/// The nodes that hold a vendor's files by their very recipe, each with the reason.
///
/// What is made *from* such a node holds them too. What a vendor's compiler makes does not, and
/// nor does a view, which only links to vendor packages.
pub(super) fn restricted(
    plan: &Plan,
    lock: &Lock,
    closure: &[&NodeId],
    patterns: &[glob::Pattern],
) -> BTreeMap<NodeId, String> {
    let (graph, licences) = (&plan.graph, lock.licences());
    let mut reasons = BTreeMap::<NodeId, String>::new();
    for &id in closure {
        let node = &graph[id];
        let is_view = plan.targets.values().any(|target| target.view == *id);
        let is_linked =
            |input: &NodeId| is_view && matches!(graph[input].recipe, Recipe::Unpack { .. });
        let inherited = match &node.recipe {
            Recipe::Download(file) => restriction(file, &licences),
            Recipe::Unpack { archive, .. } => reasons.get(archive).cloned(),
            Recipe::Run(run) => (run.inputs.values())
                .find(|input| reasons.contains_key(*input) && !is_linked(input))
                .map(|input| format!("it is made from {}", graph[input].name)),
            _ => None,
        };
        let named = patterns.iter().find(|pattern| pattern.matches(&node.name));
        let named = named.map(|pattern| format!("`withhold` names {pattern}"));
        reasons.extend(inherited.or(named).map(|reason| (id.clone(), reason)));
    }
    reasons
}

fn restriction(file: &Download, licences: &BTreeMap<Digest, Option<&str>>) -> Option<String> {
    match licences.get(&file.sha256) {
        Some(None) => Some("its licence is not stated".to_owned()),
        Some(Some(licence)) if RULES.licence.0.is_match(licence.as_bytes()) => {
            Some(format!("its licence is {licence}"))
        }
        _ => {
            let origin = file.origin.to_string();
            let mut rules = RULES.origins.iter();
            let rule = rules.find(|rule| rule.pattern.0.is_match(origin.as_bytes()));
            rule.map(|rule| rule.reason.clone())
        }
    }
}

/// Whether a compile step's temporary file holds a vendor's headers.
pub(super) fn has_vendor_headers(text: &[u8]) -> bool {
    RULES.expanded_headers.0.is_match(text)
}

/// The files of vendor packages, by size, to find those that a spec has copied into its output.
#[derive(Default)]
pub(super) struct VendorFiles(BTreeMap<u64, Vec<(String, PathBuf)>>);

impl VendorFiles {
    pub(super) fn add_package(&mut self, name: &str, folder: &Path) -> io::Result<()> {
        for (file, size) in files(folder)? {
            // conda's own notes hold the text of the licence, which asks to be passed on.
            if size >= SMALLEST_COPY && !file.starts_with(folder.join("info")) {
                (self.0.entry(size).or_default()).push((name.to_owned(), file));
            }
        }
        Ok(())
    }

    /// Says which file of a tree is a vendor's, if any is.
    pub(super) fn find_in(&self, tree: &Path) -> io::Result<Option<String>> {
        let hash = |file: &Path| Digest::of_reader(fs_err::File::open(file)?);
        for (file, size) in files(tree)? {
            for (package, original) in self.0.get(&size).into_iter().flatten() {
                if hash(&file)? == hash(original)? {
                    let name = file.strip_prefix(tree).unwrap_or(&file).display();
                    return Ok(Some(format!("its {name} is a copy of a file of {package}")));
                }
            }
        }
        Ok(None)
    }
}

/// The programs and libraries of a tree that have a vendor's library inside, each with its name.
pub(super) fn linked_in(tree: &Path) -> io::Result<BTreeSet<(String, &'static str)>> {
    let markers = RULES.linked.iter().map(|library| library.marker.len());
    let overlap = markers.max().unwrap_or(0);
    let mut found = BTreeSet::new();
    for (path, _) in files(tree)? {
        let (mut file, mut window) = (fs_err::File::open(&path)?, Vec::new());
        file.by_ref().take(8).read_to_end(&mut window)?;
        let is_code = is_elf_or_archive(&window);
        while is_code && file.by_ref().take(CHUNK_BYTES).read_to_end(&mut window)? > 0 {
            for library in &RULES.linked {
                if memmem::find(&window, library.marker.as_bytes()).is_some() {
                    let name = path.strip_prefix(tree).unwrap_or(&path).display();
                    found.insert((name.to_string(), library.name.as_str()));
                }
            }
            window.drain(..window.len().saturating_sub(overlap));
        }
    }
    Ok(found)
}

fn files(tree: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(tree) {
        let path = entry?.path().to_owned();
        let status = fs_err::symlink_metadata(&path)?;
        files.extend(status.is_file().then_some((path, status.len())));
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use specnix_fetch::Origin;

    use super::*;

    #[test]
    fn a_download_is_withheld_for_its_licence_or_its_origin() {
        let sha256 = Digest::of("");
        let is_withheld = |path: &str, licence: Option<Option<&str>>| {
            let (repository, path) = ("mirror".to_owned(), path.to_owned());
            let origin = Origin::Repository { repository, path };
            let size = 0;
            let file = Download {
                origin,
                size,
                sha256,
            };
            restriction(&file, &licence.map(|it| (sha256, it)).into_iter().collect()).is_some()
        };
        assert!(is_withheld("a.conda", Some(Some("LicenseRef-NVIDIA-EULA"))));
        assert!(is_withheld("a.conda", Some(None)));
        assert!(!is_withheld("a.conda", Some(Some("BSD-3-Clause"))));
        assert!(is_withheld("pool/non-free/n/a.deb", None));
        assert!(!is_withheld("pool/main/n/a.deb", None));
        assert!(is_withheld("a/nvidia_cublas_cu12-1-py3-none-any.whl", None));
        assert!(is_withheld(
            "a/nvidia_cublas-13-py3-none-manylinux_2_27_x86_64.whl",
            None
        ));
        assert!(!is_withheld("a/nvidia_cutlass-3-py3-none-any.whl", None));
    }

    #[test]
    fn expanded_headers_are_told_from_code_that_only_names_them() {
        assert!(has_vendor_headers(
            b"x\n# 61 \"/usr/local/cuda-12.6/a.h\"\n"
        ));
        assert!(!has_vendor_headers(
            b".file 1 \"/usr/local/cuda-12.6/a.h\"\n"
        ));
    }
}
