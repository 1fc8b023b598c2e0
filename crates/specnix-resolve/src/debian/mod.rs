//! An apt archive: a base's binary packages, from indexes whose signature has been checked.

mod contents;
mod listing;
mod release;
mod source;
mod stanza;
mod version;

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::contents::Contents;
pub(super) use self::contents::LIBRARY_FOLDER;
use self::listing::{Listing, Outline};
pub(super) use self::release::Release;
use self::stanza::Stanza;
pub(super) use self::version::upstream_version;
use super::Error;
use super::index::{Candidate, Index, Relation};

/// The binary packages of a base.
pub(super) struct Archive<'a> {
    /// Each suite with its rank. A lower rank wins over a higher version.
    suites: Vec<(Release<'a>, u8)>,
    /// The source packages for which rank does not count.
    from_extras: Vec<glob::Pattern>,
    /// Each `Packages` file, with its suite's position.
    listings: Vec<(usize, Listing)>,
    contents: RefCell<BTreeMap<(usize, String), Scan>>,
}

/// A failure is kept too, or each name would download the list again.
type Scan = Result<Contents, Arc<Error>>;

impl<'a> Archive<'a> {
    pub(super) fn open(
        suites: Vec<(Release<'a>, u8)>,
        from_extras: Vec<glob::Pattern>,
    ) -> Result<Self, Error> {
        let mut listings = Vec::new();
        for (position, (release, _)) in suites.iter().enumerate() {
            for component in &release.components {
                for path in release.package_lists(component) {
                    listings.push((position, release.listing(&path)?));
                }
            }
        }
        Ok(Self {
            suites,
            from_extras,
            listings,
            contents: RefCell::default(),
        })
    }

    fn listings(&self) -> impl DoubleEndedIterator<Item = &Listing> {
        self.listings.iter().map(|(_, listing)| listing)
    }

    fn outline(&self, package: &str) -> Option<Outline<'_>> {
        self.listings().rev().find_map(|it| it.outline(package))
    }

    /// The packages that every Debian system has, and that none declares a need for.
    pub(super) fn essential(&self) -> BTreeSet<String> {
        let names = self.listings().flat_map(Listing::essential);
        names.map(str::to_owned).collect()
    }

    /// The source package that a binary one is built from.
    pub(super) fn source_of(&self, name: &str) -> Option<&str> {
        self.outline(name).map(|it| it.source.unwrap_or(it.package))
    }

    /// The `-dev` packages that are built from a source package.
    pub(super) fn development_packages(&self, source: &str) -> Option<BTreeSet<String>> {
        let names = self
            .listings()
            .flat_map(|it| it.development_packages(source));
        Some(names.map(str::to_owned).collect()).filter(|it: &BTreeSet<_>| !it.is_empty())
    }

    /// The packages that hold a path, or the file behind a name such as `pkgconfig(zlib)`, best
    /// first. The lists of files are large, so each is fetched only when those before it have no
    /// answer, and read once for all the `expected` paths.
    pub(super) fn owners(
        &self,
        name: &str,
        expected: &BTreeSet<String>,
    ) -> Result<Vec<&str>, Arc<Error>> {
        let mut scans = self.contents.borrow_mut();
        for (position, (release, _)) in self.suites.iter().enumerate() {
            for index in release.file_lists() {
                let key = (position, index);
                let lacks = |scan: &Scan| scan.as_ref().is_ok_and(|it| !it.covers(name));
                if scans.get(&key).is_none_or(lacks) {
                    let paths = expected.iter().cloned().chain([name.to_owned()]);
                    let scan = Contents::scan(release, &key.1, paths.collect());
                    scans.insert(key.clone(), scan.map_err(Arc::new));
                }
                let scan = scans[&key].as_ref().map_err(Arc::clone)?;
                let owners = self.best_first(scan.owners(name).iter().map(String::as_str));
                if !owners.is_empty() {
                    return Ok(owners);
                }
            }
        }
        Ok(Vec::new())
    }

    /// Among packages that would all do, the plain one tends to have the shortest name.
    fn best_first<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<&str> {
        let ranked: BTreeSet<_> = names
            .filter_map(|name| self.outline(name))
            .map(|it| (!it.favoured, it.package.len(), it.package))
            .collect();
        ranked.into_iter().map(|(_, _, name)| name).collect()
    }
}

impl Index for Archive<'_> {
    fn versions(&self, name: &str) -> Result<Vec<Candidate>, Error> {
        let source = self.source_of(name).unwrap_or(name);
        let extras_win = self.from_extras.iter().any(|it| it.matches(source));
        let mut ranked = Vec::new();
        for (suite, listing) in &self.listings {
            let (release, rank) = &self.suites[*suite];
            let rank = if extras_win { 0 } else { *rank };
            for paragraph in listing.paragraphs(name) {
                let stanza = Stanza::parse(&release.name, paragraph)?;
                ranked.push((rank, candidate(&stanza, &release.mirror)?));
            }
        }
        ranked.sort_by(|(left_rank, left), (right_rank, right)| {
            let newest_first = version::compare(&right.version, &left.version);
            let by_rank = left_rank.cmp(right_rank);
            by_rank.then(newest_first.unwrap_or(Ordering::Equal))
        });
        // One file may stand in several lists.
        ranked.dedup_by_key(|(_, it)| (it.sha256, it.repository.clone()));
        Ok(ranked.into_iter().map(|(_, candidate)| candidate).collect())
    }

    fn providers(&self, name: &str) -> Vec<&str> {
        self.best_first(self.listings().flat_map(|it| it.providers(name)))
    }

    fn allows(&self, constraint: &str, version: &str, _build: Option<&str>) -> bool {
        version::allows(constraint, version)
    }

    fn names(&self) -> Vec<&str> {
        let names: BTreeSet<_> = self.listings().flat_map(Listing::packages).collect();
        names.into_iter().collect()
    }
}

/// A package's version less the `+bN` of a rebuild, which its source's version lacks.
pub(super) fn without_rebuild(version: &str) -> &str {
    let rebuild = version.rsplit_once("+b");
    let rebuild = rebuild.filter(|(_, count)| count.parse::<u32>().is_ok());
    rebuild.map_or(version, |(source, _)| source)
}

fn candidate(stanza: &Stanza, mirror: &str) -> Result<Candidate, Error> {
    let offer = |it: Relation| match it.constraint {
        Some(version) => format!("{}={}", it.name, version.trim_start_matches(['=', ' '])),
        None => it.name,
    };
    let provides = stanza.relations(&["Provides"]).concat();
    let version: String = stanza.parsed("Version")?;
    let source_version = stanza
        .get("Source")
        .and_then(|it| it.split(['(', ')']).nth(1));
    let source_version = source_version.filter(|it| *it != without_rebuild(&version));
    Ok(Candidate {
        source_version: source_version.map(str::to_owned),
        version,
        build: None,
        repository: mirror.to_owned(),
        path: stanza.parsed("Filename")?,
        size: stanza.parsed("Size")?,
        sha256: stanza.parsed("SHA256")?,
        licence: None,
        depends: stanza.relations(&["Pre-Depends", "Depends"]),
        conflicts: stanza.relations(&["Conflicts", "Breaks"]).concat(),
        constrains: Vec::new(),
        provides: provides.into_iter().map(offer).collect(),
    })
}
