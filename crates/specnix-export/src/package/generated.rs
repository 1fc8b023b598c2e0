//! The dependencies that follow from a package's files: libraries, interpreters, Python projects,
//! and the names by which build systems find it.

use std::io::{self, Read};
use std::sync::LazyLock;

use regex::Regex;
use rpm::{DependencyFlags as Sense, FileFlags};
use specnix_spec::Declared;

use super::dependencies::Dependencies;
use super::evaluated::Evaluated;
use super::files::{Content, Entry};
use super::{distributions, pattern, python};
use crate::Error;
use crate::elf::Linkage;

/// The macros by which a spec drops such requirements, and then provides: by name, and by file.
pub(super) const FILTERS: [&str; 4] = [
    "__requires_exclude",
    "__requires_exclude_from",
    "__provides_exclude",
    "__provides_exclude_from",
];
/// How much of a text file is looked at.
const HEAD_BYTES: u64 = 64 << 10;

static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A#![ \t]*(/[!-~]+)"));
static PKG_CONFIG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^/usr/(?:lib64|lib|share)/pkgconfig/([^/\s]+)\.pc$"));
static PKG_CONFIG_VERSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^Version:[ \t]*([\w.+~]+)\s*$"));
static CMAKE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^/usr/(?:lib64|lib|share)/.*/([^/\s]+?)(?:Config|-config)\.cmake$"));

/// Which of one kind, requirements or provides, a package takes from its files.
struct Filter {
    is_on: bool,
    names: Option<Regex>,
    files: Option<Regex>,
}

pub(super) struct Generator {
    requires: Filter,
    provides: Filter,
}

/// Dependencies, as a spec would write them.
#[derive(Default)]
pub(super) struct Found {
    pub(super) requires: Vec<String>,
    pub(super) provides: Vec<String>,
}

impl Generator {
    pub(super) fn new(spec: &Evaluated, package: &Declared) -> Result<Self, Error> {
        let expression = |name: &'static str| {
            let text = Some(spec.macro_value(name)).filter(|it| !it.is_empty());
            let compiled = text.map(Regex::new).transpose();
            let spec = spec.shown_path().to_owned();
            compiled.map_err(|source| Error::Filter { spec, name, source })
        };
        let filter = |switch: &str, names, files| {
            let mut lines = package.tags.iter().rev();
            let last = lines.find(|it| [switch, "AutoReqProv"].contains(&it.name));
            let is_off =
                |value: &str| ["no", "false", "off", "0"].contains(&&*value.to_lowercase());
            Ok::<_, Error>(Filter {
                is_on: !last.is_some_and(|it| is_off(&it.value)),
                names: expression(names)?,
                files: expression(files)?,
            })
        };
        Ok(Self {
            requires: filter("AutoReq", FILTERS[0], FILTERS[1])?,
            provides: filter("AutoProv", FILTERS[2], FILTERS[3])?,
        })
    }

    pub(super) fn add(&self, entry: &Entry, dependencies: &mut Dependencies) -> Result<(), Error> {
        let (requires, provides) = (self.requires.reads(entry), self.provides.reads(entry));
        if !requires && !provides {
            return Ok(());
        }
        let found = match &entry.content {
            Content::File(file, _) => {
                let mut found = match Linkage::of(file)? {
                    Some(linkage) => Found::in_binary(entry, &linkage),
                    None => Found::in_text(entry, fs_err::File::open(file)?)?,
                };
                python::add_dependencies(&entry.path, file, &mut found)?;
                found
            }
            Content::Bytes(bytes) => Found::in_text(entry, &bytes[..])?,
            Content::Link(_) | Content::Folder => return Ok(()),
        };
        for text in found.requires {
            if requires && self.requires.takes(&text) {
                dependencies.add_found("Requires", &text, Sense::FIND_REQUIRES);
            }
        }
        for text in found.provides {
            if provides && self.provides.takes(&text) {
                dependencies.add_found("Provides", &text, Sense::FIND_PROVIDES);
            }
        }
        Ok(())
    }
}

impl Filter {
    fn reads(&self, entry: &Entry) -> bool {
        let holds =
            |it: &Regex| it.is_match(&entry.path) || it.is_match(&python::as_built(&entry.path));
        let is_excluded = self.files.as_ref().is_some_and(holds);
        self.is_on && !is_excluded && !entry.flags.contains(FileFlags::DOC)
    }

    fn takes(&self, name: &str) -> bool {
        !self.names.as_ref().is_some_and(|it| it.is_match(name))
    }
}

impl Found {
    /// rpm's spelling is `libc.so.6(GLIBC_2.34)(64bit)`, with nothing in the brackets for any version.
    fn in_binary(entry: &Entry, linkage: &Linkage) -> Self {
        let spelled = |library: &str, version: &str| {
            let is_usual =
                library.contains(".so") && ["lib", "ld"].iter().any(|it| library.starts_with(it));
            is_usual.then(|| format!("{library}({version})(64bit)"))
        };
        let plain = linkage.needed.iter().filter_map(|it| spelled(it, ""));
        let versioned = linkage.needed_versions.iter();
        let versioned = versioned.filter(|(_, version)| !distributions::only_debian_has(version));
        let versioned = versioned.filter_map(|(library, version)| spelled(library, version));

        let file_name = entry.path.rsplit('/').next().unwrap_or_default();
        let soname = linkage.soname.as_deref().unwrap_or(file_name);
        let versions = linkage.versions.iter().map(String::as_str).chain([""]);
        let offered = versions.filter(|_| linkage.is_library);
        let offered = offered.filter_map(|version| spelled(soname, version));
        Self {
            requires: plain.chain(versioned).collect(),
            provides: offered.collect(),
        }
    }

    fn in_text(entry: &Entry, content: impl Read) -> io::Result<Self> {
        let head = specnix_base::read_at_most(content, HEAD_BYTES)?;
        let head = String::from_utf8_lossy(&head);
        let capture = |pattern: &Regex, text: &str| Some(pattern.captures(text)?[1].to_owned());
        let mut found = Self::default();
        if entry.permissions & 0o111 != 0 {
            found.requires.extend(capture(&INTERPRETER, &head));
        }
        if let Some(name) = capture(&PKG_CONFIG, &entry.path) {
            let version = capture(&PKG_CONFIG_VERSION, &head).map(|it| format!(" = {it}"));
            let version = version.unwrap_or_default();
            found.provides.push(format!("pkgconfig({name}){version}"));
        }
        if let Some(name) = capture(&CMAKE, &entry.path) {
            for it in [name.to_lowercase(), name] {
                found.provides.push(format!("cmake({it})"));
            }
        }
        Ok(found)
    }
}
