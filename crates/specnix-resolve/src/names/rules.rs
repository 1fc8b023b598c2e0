//! Rules that ask the index: by source package, and by the files that packages hold.

use std::collections::BTreeMap;

use specnix_fetch::under_usr;

use super::table::{TABLE, debian_spelling};
use super::{Mapper, Miss};
use crate::Error;
use crate::debian::LIBRARY_FOLDER;
use crate::index::Index as _;

/// A source package with more `-dev` packages than this is a collection, not one library.
const MOST_PARTS: usize = 4;

/// The packages for a name, in the name map's notation, and the links that they need.
#[derive(Default)]
pub(super) struct Found {
    pub terms: String,
    pub links: BTreeMap<String, String>,
    /// The name is a part of a larger package, such as a Perl module, with a version of its own.
    pub has_other_version: bool,
}

impl From<String> for Found {
    fn from(terms: String) -> Self {
        Self {
            terms,
            ..Self::default()
        }
    }
}

impl Mapper<'_, '_, '_> {
    /// Tries the rules in turn. None goes by mere likeness: each needs the same name in Debian's
    /// spelling, the same source package, or the very file that the name stands for.
    pub(super) fn by_rule(&mut self, name: &str) -> Result<Option<Found>, Miss> {
        if TABLE.unrelated.iter().any(|it| it == name) {
            return Ok(None);
        }
        if name.starts_with('/') {
            return self.by_path(name);
        }
        for terms in TABLE.respellings(name) {
            let mut is_certain = true;
            for term in terms.split_whitespace() {
                is_certain &= self.is_certain(term)?;
            }
            if is_certain {
                return Ok(Some(terms.into()));
            }
        }
        let module = match name.strip_prefix("perl-") {
            Some(module) => Some(format!("perl({})", module.replace('-', "::"))),
            None => name.starts_with("perl(").then(|| name.to_owned()),
        };
        if let Some(module) = module
            && !self.is_certain(name)?
        {
            return Ok(self.by_file(name, &module)?.map(|terms| Found {
                has_other_version: true,
                ..terms.into()
            }));
        }
        let derived = name.strip_suffix(')').and_then(|it| it.split_once('('));
        let terms = match derived {
            Some(("python3dist", project)) => self.by_python_project(name, project)?,
            Some(("cmake", package)) => {
                self.by_file(name, &format!("cmake({})", package.to_lowercase()))?
            }
            Some(("pkgconfig" | "rubygem" | "mvn" | "tex", _)) => self.by_file(name, name)?,
            Some(_) => None,
            None => self.by_package_name(name)?,
        };
        Ok(terms.map(|terms| Found {
            has_other_version: TABLE.has_other_version(name),
            ..terms.into()
        }))
    }

    /// Whether a term that a rule has spelled means one piece of software. A virtual name with
    /// several providers is a role, such as `editor`, unless they state which version they are.
    fn is_certain(&mut self, term: &str) -> Result<bool, Error> {
        for name in term.split('|') {
            let providers = self.archive.providers(name);
            if providers.len() == 1 || !self.solver.options(name)?.is_empty() {
                return Ok(true);
            }
            for provider in providers {
                let options = self.solver.options(provider)?.iter();
                let mut offers = options.flat_map(|it| it.provided(name));
                if offers.any(|version| version.is_some()) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn by_package_name(&mut self, name: &str) -> Result<Option<String>, Miss> {
        let spelled = debian_spelling(name);
        if let Some(stem) = spelled.strip_suffix("-devel") {
            return Ok(self.by_source_package(stem));
        }
        // Debian keeps static libraries with the headers.
        if let Some(stem) = name.strip_suffix("-static") {
            let devel = format!("{stem}-devel");
            return Ok(match TABLE.terms(&devel) {
                Some(terms) => Some(terms),
                None => self.by_rule(&devel)?.map(|found| found.terms),
            });
        }
        if self.is_certain(&spelled)? {
            return Ok(Some(spelled));
        }
        // Fedora has a package for each of TeX Live's, where Debian has collections.
        if let Some(package) = name.strip_prefix("texlive-") {
            return self.by_file(name, &format!("tex({package}.sty)"));
        }
        match name.strip_prefix("python3-") {
            Some(project) => self.by_python_project(name, project),
            None => Ok(None),
        }
    }

    /// `foo-devel` is all the headers that the source `foo` has.
    fn by_source_package(&self, stem: &str) -> Option<String> {
        let sources = [stem.to_owned(), format!("lib{stem}")];
        let mut parts = sources.iter();
        let parts = parts.find_map(|source| self.archive.development_packages(source))?;
        // Bindings for other languages are packages of their own in Fedora.
        let bindings = [
            "librust-", "libghc-", "golang-", "python3-", "lua-", "node-",
        ];
        let parts = parts.iter().map(String::as_str);
        let parts: Vec<_> = parts
            .filter(|part| !bindings.iter().any(|prefix| part.starts_with(prefix)))
            .collect();
        (1..=MOST_PARTS)
            .contains(&parts.len())
            .then(|| parts.join(" "))
    }

    /// Debian names a package after the module, which another project may have too. So the name
    /// is trusted only when the source package is the project's.
    fn by_python_project(&mut self, name: &str, project: &str) -> Result<Option<String>, Miss> {
        let project = project.split(['[', '+']).next().unwrap_or(project);
        let project = debian_spelling(project).replace('.', "-");
        let package = format!("python3-{project}");
        let source = self.archive.source_of(&package);
        if source.is_some_and(|it| it == project || it.strip_prefix("python-") == Some(&project)) {
            return Ok(Some(package));
        }
        self.by_file(name, &format!("python3dist({project})"))
    }

    fn by_path(&mut self, name: &str) -> Result<Option<Found>, Miss> {
        let places = places(name);
        for place in &places {
            if let Some(terms) = self.by_file(name, place)? {
                let mut found = Found::from(terms);
                if *place != places[0] {
                    let up = "../".repeat(places[0].matches('/').count());
                    found.links.insert(places[0].clone(), up + place);
                }
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// A list that does not match its signed hash is never read. Packages seldom change their
    /// names between releases, so another base's list then says which of this one's to take.
    fn by_file(&mut self, name: &str, file: &str) -> Result<Option<String>, Miss> {
        let owners = match self.archive.owners(file, self.paths) {
            Ok(owners) => owners.into_iter().map(str::to_owned).collect(),
            Err(source) => {
                let is_altered = matches!(*source, Error::AlteredIndex { .. });
                let other = is_altered.then(|| (self.other_lists)(file)).flatten();
                let requirement = name.to_owned();
                let (base, owners) = other.ok_or(Error::FileList {
                    requirement,
                    source,
                })?;
                self.listed_by = Some(base);
                owners
            }
        };
        Ok((!owners.is_empty()).then(|| owners.join("|")))
    }
}

/// Where Debian may keep a file of Fedora's: first the same place, without the leading slash.
pub(super) fn places(path: &str) -> Vec<String> {
    let path = path.trim_start_matches('/');
    let path = under_usr(path).unwrap_or_else(|| path.to_owned());
    let others = [
        ("usr/bin/", "sbin/"),
        ("usr/sbin/", "bin/"),
        ("usr/lib64/", LIBRARY_FOLDER),
        ("usr/include/", "include/x86_64-linux-gnu/"),
    ];
    let other = others
        .iter()
        .find_map(|(from, to)| Some(format!("usr/{to}{}", path.strip_prefix(from)?)));
    std::iter::once(path).chain(other).collect()
}
