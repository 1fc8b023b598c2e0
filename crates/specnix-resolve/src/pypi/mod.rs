//! A Python package index: its pages, the metadata of its wheels, and sets of them that fit together.

mod interpreter;
mod metadata;
mod page;
mod solver;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Seek as _};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pep440_rs::Version;
use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_base::{draft, lock};
use specnix_fetch::{Fetcher, Origin};

pub use self::interpreter::Interpreter;
pub use self::metadata::Metadata;
pub(crate) use self::page::{Link, version_in};
pub(crate) use self::solver::{Conflict, admits, best_alone, solve};
use crate::Error;

pub(crate) const REPOSITORY: &str = "pypi";

/// Reads each page at most once in its life. Many threads may share it.
pub struct PyPi<'a> {
    fetcher: &'a Fetcher,
    /// Keeps pages for use offline, and what is known of each wheel.
    cache: PathBuf,
    pages: Mutex<BTreeMap<String, Arc<Vec<Link>>>>,
}

/// What it takes to pin a wheel.
#[derive(Serialize, Deserialize)]
pub(crate) struct Wheel {
    pub size: u64,
    pub sha256: Digest,
    pub metadata: Metadata,
}

impl<'a> PyPi<'a> {
    /// Does no work yet. `cache` is the folder that indexes are kept in.
    pub fn new(fetcher: &'a Fetcher, cache: impl Into<PathBuf>) -> Self {
        Self {
            fetcher,
            cache: cache.into().join("pypi-1"),
            pages: Mutex::default(),
        }
    }

    /// The version and the file name of the best sdist for a requirement.
    pub fn sdist(&self, wanted: &pep508_rs::Requirement) -> Result<Option<[String; 2]>, Error> {
        let is_sdist = |link: &Link| {
            let mut endings = [".tar.gz", ".zip"].iter();
            endings
                .position(|it| link.name().ends_with(it))
                .map(Reverse)
        };
        let files = self.ranked(wanted.name.as_ref(), is_sdist)?;
        let found = solver::admitted(&files, &[wanted]).next();
        Ok(found.map(|(_, link)| [link.version.clone(), link.name().to_owned()]))
    }

    /// The releases that meet a requirement and have a wheel for this Python, best first.
    ///
    /// The metadata of each is read when its turn comes.
    pub fn releases(
        &self,
        wanted: &pep508_rs::Requirement,
        python: &Interpreter,
    ) -> Result<impl Iterator<Item = Result<Metadata, Error>>, Error> {
        let files = self.wheels(wanted.name.as_ref(), python)?;
        let mut found: Vec<_> = solver::admitted(&files, &[wanted]).cloned().collect();
        found.dedup_by(|later, earlier| later.0 == earlier.0);
        Ok((found.into_iter()).map(|(_, link)| Ok(self.wheel(&link)?.metadata)))
    }

    /// A project's files: none if there is no such project.
    pub(crate) fn files(&self, project: &str) -> Result<Arc<Vec<Link>>, Error> {
        let page = page::path_of(project);
        if let Some(known) = lock(&self.pages).get(&page) {
            return Ok(Arc::clone(known));
        }
        let kept = self.place(&page);
        let html = match self.fetcher.get(&Origin::in_repository(REPOSITORY, &page)) {
            Err(specnix_fetch::Error::NotFound { .. }) => Vec::new(),
            Err(offline @ specnix_fetch::Error::Offline(_)) => {
                fs_err::read(&kept).or(Err(offline))?
            }
            html => html?,
        };
        draft::write_unsynced(&kept, &html)?;
        let links = Arc::new(page::parse(&html, project)?);
        lock(&self.pages).insert(page, Arc::clone(&links));
        Ok(links)
    }

    /// Reads a wheel's metadata. The rest is downloaded only if the page lists no hash.
    pub(crate) fn wheel(&self, link: &Link) -> Result<Wheel, Error> {
        let kept = link.sha256.map(|it| self.place(&it.to_string()));
        let known = kept.as_ref().and_then(|it| fs_err::read(it).ok());
        if let Some(known) = known.and_then(|it| serde_json::from_slice(&it).ok()) {
            return Ok(known);
        }
        let mut file = self.fetcher.open(&link.origin())?;
        let mut read = || -> io::Result<Wheel> {
            let size = file.seek(io::SeekFrom::End(0))?;
            file.rewind()?;
            Ok(Wheel {
                size,
                sha256: link
                    .sha256
                    .map_or_else(|| Digest::of_reader(&mut file), Ok)?,
                metadata: Metadata::of_wheel(&mut file)?,
            })
        };
        let wheel = read().map_err(|cause| Error::unreadable(REPOSITORY, link.name(), cause))?;
        if let Some(kept) = kept {
            draft::write_unsynced(&kept, serde_json::to_vec(&wheel).map_err(io::Error::from)?)?;
        }
        Ok(wheel)
    }

    /// The wheels that a Python can use, best first.
    fn wheels(&self, project: &str, python: &Interpreter) -> Result<Vec<(Version, Link)>, Error> {
        self.ranked(project, |link| python.rank(link))
    }

    /// The files that `rank` takes, by version and then by rank, highest first.
    fn ranked<R: Ord>(
        &self,
        project: &str,
        rank: impl Fn(&Link) -> Option<R>,
    ) -> Result<Vec<(Version, Link)>, Error> {
        let files = self.files(project)?;
        let ranked = files.iter().filter_map(|link| {
            let rank = rank(link)?;
            Some(((link.version.parse::<Version>().ok()?, rank), link))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by(|a, b| (&b.0, &b.1.path).cmp(&(&a.0, &a.1.path)));
        let files = ranked.into_iter();
        Ok(files
            .map(|((version, _), link)| (version, link.clone()))
            .collect())
    }

    fn place(&self, name: &str) -> PathBuf {
        let name = self.fetcher.cache_name(REPOSITORY, name);
        self.cache.join(name.to_string())
    }
}
