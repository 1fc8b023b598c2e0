//! The lock's pins of sources.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use specnix_fetch::{Download, Fetcher, GitCommit, GitTree, Origin, normalised};
use specnix_manifest::{Remote, public_urls, without_credentials};
use specnix_store::{Store, StorePath, store_name};

use super::names::{last_segment, repository_name, url_file_name};
use super::{Checksum, NotPinned, PinError, Sources};
use crate::{Change, PyPi, pypi};

/// The pin of each remote source, by how a spec or a manifest asks for it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, CheckedPin>")]
pub struct SourcePins(BTreeMap<String, CheckedPin>);

/// A pin, with the packagers' hashes that its file was found to have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct CheckedPin {
    #[serde(flatten)]
    pin: Pin,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    checksums: BTreeSet<String>,
}

/// A lock may hold the credentials of a URL. Its pin stays, and they go.
impl From<BTreeMap<String, CheckedPin>> for SourcePins {
    fn from(written: BTreeMap<String, CheckedPin>) -> Self {
        let public = written.into_iter().map(|(key, mut checked)| {
            if let Pin::Commit(GitCommit {
                tree: GitTree { url, .. },
                ..
            })
            | Pin::File(Download {
                origin: Origin::Url { url },
                ..
            }) = &mut checked.pin
            {
                *url = public_urls(url);
            }
            (public_urls(&key), checked)
        });
        Self(public.collect())
    }
}

/// A source that is known by its hash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "a file's size and hash, or a commit and its tree's hash"
)]
pub enum Pin {
    /// A git tree.
    Commit(GitCommit),
    /// A file.
    File(Download),
}

/// Lists the files of a Debian source package or of a conda package.
type ListedFiles<'a> = dyn Fn(&Remote) -> Result<Vec<Download>, crate::Error> + 'a;

/// Where new pins come from.
pub struct Registries<'a> {
    /// Downloads files and commits.
    pub fetcher: &'a Fetcher,
    /// Answers from an index, with no files for a package that it does not have.
    pub listed: Box<ListedFiles<'a>>,
    /// Lists the files of Python projects.
    pub pypi: &'a PyPi<'a>,
    /// Keeps what was downloaded to be hashed, so that a build need not download it again.
    pub store: &'a Store,
}

impl SourcePins {
    /// The pins that these sources need and no others.
    ///
    /// A pin that exists is kept, with no use of the network, unless `update` accepts one of
    /// its names: its entry's or its spec's, or its package's, repository's or file's.
    pub fn renew(
        &self,
        all: &[&Sources],
        update: &dyn Fn(&str) -> bool,
        registries: &Registries<'_>,
    ) -> Result<Self, PinError> {
        let remotes: Vec<_> = all.iter().flat_map(|sources| sources.remotes()).collect();
        let moves = |remote: &Remote| {
            let mut uses = remotes.iter().filter(|(_, other)| *other == remote);
            uses.any(|(supply, _)| supply.names(remote).into_iter().any(update))
        };
        let mut pins = BTreeMap::new();
        for (supply, remote) in &remotes {
            let key = remote.to_string();
            let kept = self.0.get(&key).filter(|_| !moves(remote));
            let entry = match pins.entry(key) {
                Entry::Occupied(place) => place.into_mut(),
                Entry::Vacant(place) => place.insert(CheckedPin {
                    pin: kept.map_or_else(|| registries.pin(remote), |it| Ok(it.pin.clone()))?,
                    checksums: BTreeSet::new(),
                }),
            };
            if let (Some(stated), Pin::File(file)) = (&supply.checksum, &entry.pin) {
                if !kept.is_some_and(|it| it.checksums.contains(&stated.to_string())) {
                    registries.check(file, stated)?;
                }
                entry.checksums.insert(stated.to_string());
            }
        }
        Ok(Self(pins))
    }

    /// Takes the pins of the sources that have none here.
    pub fn add_missing(&mut self, mut other: Self) {
        other.0.append(&mut self.0);
        *self = other;
    }

    /// Drops a source's pin, so that it is pinned anew.
    pub fn remove(&mut self, remote: &Remote) {
        self.0.remove(&remote.to_string());
    }

    /// A source's pin.
    pub fn of(&self, remote: &Remote) -> Result<&Pin, NotPinned> {
        let key = remote.to_string();
        let pin = self.0.get(&key).map(|it| &it.pin);
        pin.ok_or_else(|| NotPinned(without_credentials(&key)))
    }

    pub(crate) fn changes_since(&self, old: &Self) -> Vec<Change> {
        let keys: BTreeSet<_> = old.0.keys().chain(self.0.keys()).collect();
        let pin = |pins: &Self, key: &String| pins.0.get(key).map(|it| it.pin.clone());
        let changed = keys
            .into_iter()
            .filter(|key| pin(old, key) != pin(self, key));
        let change = |key: &String| Change {
            set: "sources".to_owned(),
            // The rest of a registry's key is the file's name, which the pins show.
            name: without_credentials(&key.split(' ').take(2).collect::<Vec<_>>().join(" ")),
            old: pin(old, key).map(|it| it.to_string()),
            new: pin(self, key).map(|it| it.to_string()),
        };
        changed.map(change).collect()
    }

    /// Every pin, sorted by its key.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Pin)> {
        self.0.iter().map(|(key, it)| (key, &it.pin))
    }

    /// Whether there is no pin.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Pin {
    /// The name of the file, or of the repository.
    pub fn name(&self) -> &str {
        match self {
            Self::Commit(commit) => repository_name(&commit.tree.url),
            Self::File(file) => file_name(file),
        }
    }

    fn path(&self) -> StorePath {
        let name = store_name(self.name());
        match self {
            Self::Commit(commit) => StorePath::nar(&name, &commit.tree.sha256),
            Self::File(file) => StorePath::flat(&name, &file.sha256),
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(commit) => write!(f, "commit {:.12}", commit.tree.commit),
            Self::File(file) => write!(f, "{} (sha256 {:.12})", file_name(file), file.sha256),
        }
    }
}

impl Registries<'_> {
    /// Where the store has a source that is one file, after downloading it if need be.
    pub fn file(&self, remote: &Remote) -> Result<PathBuf, PinError> {
        Ok(self.store.real_path(&self.pin(remote)?.path()))
    }

    fn pin(&self, remote: &Remote) -> Result<Pin, PinError> {
        let scratch = self.store.scratch()?;
        let place = scratch.path().join("source");
        let pin = self.look_up(remote, &place)?;
        // A signed index gives the hash with no download.
        if place.exists() {
            specnix_store::normalise(&place)?;
            self.store.insert(&place, &pin.path())?;
        }
        Ok(pin)
    }

    fn check(&self, file: &Download, stated: &Checksum) -> Result<(), PinError> {
        let path = Pin::File(file.clone()).path();
        if !self.store.contains(&path) {
            let scratch = self.store.scratch()?;
            let place = scratch.path().join("source");
            self.fetcher.download(file, &place, &|_| {})?;
            specnix_store::normalise(&place)?;
            self.store.insert(&place, &path)?;
        }
        let actual = stated.like(&self.store.real_path(&path));
        match actual.map_err(specnix_store::Error::from)? {
            actual if actual == *stated => Ok(()),
            actual => Err(PinError::WrongHash {
                file: file.origin.to_string(),
                stated: stated.clone().into(),
                actual: actual.into(),
            }),
        }
    }

    fn look_up(&self, remote: &Remote, place: &Path) -> Result<Pin, PinError> {
        Ok(match remote {
            Remote::Url(url) => Pin::File(
                self.fetcher
                    .pin_file(&Origin::Url { url: url.clone() }, place)?,
            ),
            Remote::Git { url, rev } => Pin::Commit(self.fetcher.pin_commit(url, rev, place)?),
            Remote::Debian {
                repository,
                package,
                file,
            } => {
                let files = (self.listed)(remote).map_err(Box::new)?;
                let package = format!("source package {package} in {repository}");
                Pin::File(only_match(files, file_name, file, package)?)
            }
            Remote::Conda { package, file } => {
                let files = (self.listed)(remote).map_err(Box::new)?;
                Pin::File(only_match(
                    files,
                    file_name,
                    file,
                    format!("conda package {package}"),
                )?)
            }
            Remote::Pypi {
                project,
                version,
                file,
            } => {
                let mut files = self.pypi.files(project).map_err(Box::new)?.to_vec();
                files.retain(|it| it.version == *version);
                let release = format!("release {version} of the Python project {project}");
                // PyPI itself finds `a_b-1.zip` when it is asked for `A-b-1.zip`.
                let is_alike = |it: &&pypi::Link| normalised(it.name()) == normalised(file);
                let link = match files.iter().filter(is_alike).collect::<Vec<_>>()[..] {
                    [only] => only.clone(),
                    _ => only_match(files, pypi::Link::name, file, release)?,
                };
                Pin::File(self.pin_link(&link, place)?)
            }
        })
    }

    fn pin_link(&self, link: &pypi::Link, to: &Path) -> Result<Download, PinError> {
        let file = link.name().to_owned();
        if let Some(sha256) = link.sha256
            && let path = StorePath::flat(&store_name(&file), &sha256)
            && self.store.contains(&path)
        {
            let size = fs_err::metadata(self.store.real_path(&path))
                .map_err(specnix_store::Error::from)?
                .len();
            let origin = link.origin();
            return Ok(Download {
                origin,
                size,
                sha256,
            });
        }
        let pin = self.fetcher.pin_file(&link.origin(), to)?;
        match link.sha256 {
            Some(listed) if listed != pin.sha256 => Err(PinError::NotAsListed {
                file,
                listed,
                actual: pin.sha256,
            }),
            _ => Ok(pin),
        }
    }
}

fn only_match<T>(
    mut files: Vec<T>,
    name: fn(&T) -> &str,
    glob: &str,
    package: String,
) -> Result<T, PinError> {
    if files.is_empty() {
        return Err(PinError::NoPackage(package));
    }
    let names: Vec<_> = files.iter().map(|file| name(file).to_owned()).collect();
    let pattern = glob::Pattern::new(glob);
    files.retain(|file| pattern.as_ref().is_ok_and(|it| it.matches(name(file))));
    if files.len() != 1 {
        return Err(PinError::NotOneFile {
            package,
            glob: glob.to_owned(),
            matches: files.len(),
            files: names,
        });
    }
    Ok(files.remove(0))
}

fn file_name(file: &Download) -> &str {
    match &file.origin {
        Origin::Repository { path, .. } => last_segment(path),
        Origin::Url { url } => url_file_name(url),
    }
}
