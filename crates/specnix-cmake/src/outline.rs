//! What a project's commands ask for.

use std::collections::{BTreeMap, BTreeSet};

use specnix_gpu::ArchList;

use super::condition::version;
use super::downloads::Download;
use super::variables::{UNKNOWN, known};

const LANGUAGES: [&str; 3] = ["CUDA", "HIP", "Fortran"];
const IMPORTS: [&str; 3] = ["nanobind", "numpy", "pybind11"];
/// The first `CMake` that has C++20 for nvcc.
const WITH_CUDA_20: [u32; 3] = [3, 25, 2];

/// Where a map's value is a `bool`, it says whether the project surely cannot do without that key.
#[derive(Debug, Default)]
pub(super) struct Outline {
    pub name: Option<String>,
    pub version: Option<String>,
    pub oldest_cmake: [u32; 3],
    pub oldest_cuda: [u32; 3],
    /// Those beside C and C++.
    pub languages: BTreeMap<String, bool>,
    pub packages: BTreeMap<String, bool>,
    pub boost_components: BTreeSet<String>,
    /// The modules that it asks pkg-config for.
    pub modules: BTreeMap<String, bool>,
    /// In lower case, the words of what it links or looks for.
    pub library_words: BTreeSet<String>,
    /// Python packages that its commands import.
    pub imports: BTreeSet<String>,
    /// The lists of architectures that it spells out.
    pub arches: Vec<ArchList>,
    /// By name in lower case, what it declares to `FetchContent`, and whether it surely gets that.
    pub downloads: BTreeMap<String, (Download, bool)>,
    /// The options and cache variables that it declares.
    pub switches: BTreeSet<String>,
}

impl Outline {
    /// Takes in one command. `written` are its arguments before variables were filled in.
    pub(super) fn note(&mut self, name: &str, words: &[&str], written: &[&str], is_sure: bool) {
        let after = |keyword| words.iter().skip_while(move |it| **it != keyword).nth(1);
        let is_needed = is_sure && words.contains(&"REQUIRED");
        let sure = |it: Option<&&str>| it.and_then(|it| version(it)).filter(|_| is_sure);
        match (name, words) {
            ("cmake_minimum_required", _) => {
                self.oldest_cmake =
                    (self.oldest_cmake).max(sure(after("VERSION")).unwrap_or_default());
            }
            ("project", [own, rest @ ..]) => {
                if self.name.is_none() {
                    self.name = Some(known(own).unwrap_or_default().to_owned());
                    self.version = after("VERSION").map(|it| (*it).to_owned());
                }
                self.note_languages(rest, is_sure);
            }
            ("enable_language" | "check_language", _) => self.note_languages(words, is_sure),
            ("find_package", [package, rest @ ..]) => {
                add(&mut self.packages, package, is_needed);
                self.imports
                    .extend(rest.contains(&"NumPy").then(|| "numpy".to_owned()));
                if package.starts_with("CUDA") {
                    self.oldest_cuda = self.oldest_cuda.max(sure(rest.first()).unwrap_or_default());
                } else if *package == "Boost" {
                    let is_name =
                        |it: &&&str| it.chars().all(|c| c.is_ascii_lowercase() || c == '_');
                    let names = rest.iter().filter(is_name);
                    self.boost_components
                        .extend(names.map(|it| (*it).to_owned()));
                }
            }
            ("pkg_check_modules" | "pkg_search_module", [_, rest @ ..]) => {
                let modules = rest
                    .iter()
                    .filter_map(|it| it.split(['<', '>', '=']).next());
                for module in modules.filter(|it| it.contains(char::is_lowercase)) {
                    add(
                        &mut self.modules,
                        module,
                        is_needed && name == "pkg_check_modules",
                    );
                }
            }
            ("set", [variable, values @ ..]) if is_arch_list(variable) => {
                let items = values.iter().take_while(|it| **it != "CACHE");
                let list = ArchList::from_items(items.flat_map(|it| it.split(';')));
                self.arches.extend(list.ok());
            }
            ("execute_process", _) => {
                let is_imported = |name: &&str| {
                    words
                        .iter()
                        .any(|it| it.contains(&format!("import {name}")))
                };
                self.imports
                    .extend(IMPORTS.into_iter().filter(is_imported).map(str::to_owned));
            }
            ("fetchcontent_declare", [own, ..]) if words.contains(&"FIND_PACKAGE_ARGS") => {
                add(&mut self.packages, own, false);
            }
            ("fetchcontent_declare", [own, rest @ ..]) if is_plain(own) => {
                if let Some(download) = Download::declared(rest) {
                    self.downloads
                        .entry(own.to_lowercase())
                        .or_insert((download, false));
                }
            }
            ("fetchcontent_makeavailable" | "fetchcontent_populate", _) => {
                for word in words {
                    if let Some((_, is_used)) = self.downloads.get_mut(&word.to_lowercase()) {
                        *is_used |= is_sure;
                    }
                }
            }
            _ => {}
        }
        let has = |word: &str| words.iter().any(|it| it.ends_with(word));
        if has("cuda_std_20") || (has("CUDA_STANDARD") && words.contains(&"20")) {
            self.oldest_cmake = self.oldest_cmake.max(WITH_CUDA_20);
        }
        self.note_libraries(name, words, written);
    }

    fn note_languages(&mut self, words: &[&str], is_sure: bool) {
        for word in words {
            let language = word.replace(UNKNOWN, "");
            if LANGUAGES.contains(&language.as_str()) {
                add(&mut self.languages, &language, is_sure && language == *word);
            }
        }
    }

    fn note_libraries(&mut self, name: &str, words: &[&str], written: &[&str]) {
        let names_libraries = [
            "link_libraries",
            "find_library",
            "find_package",
            "cuda_add_",
        ];
        let names_libraries = names_libraries.iter().any(|it| name.contains(it));
        let all = words
            .iter()
            .skip(1)
            .chain(written.iter().skip(1))
            .chain([&name]);
        // FindCUDA's variables may reach a target by way of others.
        let is_surely_one = |it: &str| it.contains("CUDA::") || it.contains("${CUDA_");
        for text in all.filter(|it| names_libraries || is_surely_one(it)) {
            let text = text.trim_start_matches("-l").to_lowercase();
            let parts = text.split(|c: char| !c.is_ascii_alphanumeric());
            self.library_words.extend(parts.map(str::to_owned));
        }
    }
}

fn is_arch_list(variable: &str) -> bool {
    ["CMAKE_CUDA_ARCHITECTURES", "CMAKE_HIP_ARCHITECTURES"].contains(&variable)
}

/// Only such a name may become a part of a spec.
fn is_plain(name: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
    name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(fits)
}

fn add(asked: &mut BTreeMap<String, bool>, name: &str, is_needed: bool) {
    if is_plain(name) {
        *asked.entry(name.to_owned()).or_default() |= is_needed;
    }
}
