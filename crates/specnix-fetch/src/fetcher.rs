//! Downloads a file from the first URL that has it.
//!
//! A cut, a stall, 408, 429 and any 5xx but 501 are tried again, each time from the first byte.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use specnix_base::digest::{Digest, Hasher};
use specnix_base::http::{RetryPolicy, Setback};
use specnix_base::lock;
use specnix_manifest::{Address, Credentials, Readable, Remote, without_credentials};

use super::endpoint::Endpoint;
use super::ranges::{self, Seekable};
use super::transfer::{FailedTry, LONGEST_INDEX, Transport};
use super::{
    Addresses, Download, Error, Failure, GitCommit, GitTree, Origin, git, machine, python_index,
};

/// The longest file that can be pinned.
pub(super) const LONGEST_SOURCE: u64 = 32 << 30;
/// A file that outgrows its pin is read this much further, so that its hash can be shown.
const OVERRUN: u64 = 16 << 20;
/// A server that sends less than this, in the time that it may stay silent, has stalled as well.
const LEAST_PROGRESS: u64 = 1 << 10;

/// Downloads files and git trees. Many threads may share one.
#[derive(Debug)]
pub struct Fetcher {
    addresses: Addresses,
    offline: bool,
    transport: Transport,
    /// The repositories of this machine that git may read.
    readable: Readable,
    credentials: Mutex<Credentials>,
}

/// What one file must be like, and who watches it arrive.
struct FileRequest<'a> {
    origin: &'a Origin,
    pinned: Option<&'a Download>,
    longest: u64,
    progress: &'a dyn Fn(u64),
}

impl Fetcher {
    /// Offline, it reads only `file` mirrors.
    pub fn new(addresses: Addresses, offline: bool) -> Self {
        Self {
            addresses,
            offline,
            transport: Transport::default(),
            readable: Readable::default(),
            credentials: Mutex::default(),
        }
    }

    /// Lets git read repositories in these places. At first it may read none of this machine.
    #[must_use]
    pub fn with_readable(mut self, readable: Readable) -> Self {
        self.readable = readable;
        self
    }

    /// Sends these with the URLs that they were taken from. Pins never hold them.
    pub fn add_credentials(&self, credentials: &Credentials) {
        lock(&self.credentials).extend(credentials);
    }

    /// Changes how long each URL is tried.
    #[must_use]
    pub fn with_retry_policy(mut self, policy: RetryPolicy) -> Self {
        self.transport.retry = policy;
        self
    }

    /// A repository's URLs in the order that they are tried: at least one.
    pub fn addresses(&self, repository: &str) -> Result<Vec<Address>, Error> {
        let endpoints = self.addresses.of(repository)?.into_iter();
        Ok(endpoints.map(|it| it.address).collect())
    }

    /// The name under which a store may keep a repository's file that no hash vouches for.
    ///
    /// Projects share it only if they name the same URLs, or none.
    pub fn cache_name(&self, repository: &str, path: &str) -> Digest {
        let own = self.addresses.of_project(repository).into_iter();
        let own: Vec<_> = own.map(|it| it.url().as_str()).collect();
        Digest::of_json(&(repository, own, path))
    }

    /// Writes a pinned file to `to`, which is gone again after a failure.
    ///
    /// `progress` gets the number of bytes so far, which starts again with each try.
    pub fn download(
        &self,
        file: &Download,
        to: &Path,
        progress: &dyn Fn(u64),
    ) -> Result<(), Error> {
        let request = FileRequest {
            origin: &file.origin,
            pinned: Some(file),
            longest: file.size.saturating_add(OVERRUN),
            progress,
        };
        self.save(&request, to).map(drop)
    }

    /// Writes a file that is not pinned yet to `to`, and returns its pin.
    pub fn pin_file(&self, origin: &Origin, to: &Path) -> Result<Download, Error> {
        self.save(&FileRequest::unpinned(origin, LONGEST_SOURCE), to)
    }

    /// Opens a file that no hash vouches for, to read parts of it.
    pub fn open(&self, origin: &Origin) -> Result<Box<dyn Seekable + '_>, Error> {
        self.first_to_serve(origin, false, |at| Ok(ranges::open(&self.transport, at)))
    }

    /// Whether a repository's URL comes from apt, and apt is set to take expired indexes.
    pub fn apt_takes_expired(&self, repository: &str) -> bool {
        self.addresses.are_the_machines(repository) && machine::apt::takes_expired()
    }

    /// Reads a file that no hash vouches for, such as an index.
    pub fn get(&self, origin: &Origin) -> Result<Vec<u8>, Error> {
        let request = FileRequest::unpinned(origin, LONGEST_INDEX);
        Ok(self.fetch(&request, || Ok(Vec::new()))?.0)
    }

    /// Fills the folder `into` with a pinned git tree, and checks its hash.
    pub fn checkout(&self, tree: &GitTree, into: &Path) -> Result<(), Error> {
        let found = self.pin_commit(&tree.url, &tree.commit, into)?;
        Ok(git::check(tree, &found.tree)?)
    }

    /// Fills the folder `into` with a commit, tag or branch and its submodules, and returns its pin.
    pub fn pin_commit(&self, url: &str, rev: &str, into: &Path) -> Result<GitCommit, Error> {
        if self.offline {
            return Err(Error::Offline(without_credentials(url)));
        }
        let url = lock(&self.credentials).restore(url);
        Ok(git::export(&url, rev, into, &self.readable)?)
    }

    /// A text that changes with what a source's URL serves, or `None` if its server gives none.
    pub fn revision(&self, remote: &Remote) -> Result<Option<String>, Error> {
        match remote {
            Remote::Url(url) => {
                let origin = Origin::Url { url: url.clone() };
                let at = self.candidates(&origin)?.remove(0);
                let asked = self.transport.validators(&at);
                asked.map_err(|failure| Error::after(&origin, vec![(at.address, failure)]))
            }
            Remote::Git { url, rev } if rev.len() < 40 || hex::decode(rev).is_err() => {
                let url = lock(&self.credentials).restore(url);
                Ok(Some(git::revision(&url, rev, &self.readable)?))
            }
            _ => Ok(Some(String::new())),
        }
    }

    fn save(&self, request: &FileRequest<'_>, to: &Path) -> Result<Download, Error> {
        let fetched = self.fetch(request, || fs_err::File::create(to));
        // There is no file if no URL answered, and the first error matters more.
        if fetched.is_err()
            && let Err(error) = specnix_store::unless_gone(fs_err::remove_file(to))
        {
            tracing::debug!(%error, "a failed download is left");
        }
        Ok(fetched?.1)
    }

    fn fetch<W: Write>(
        &self,
        request: &FileRequest<'_>,
        new_sink: impl Fn() -> io::Result<W>,
    ) -> Result<(W, Download), Error> {
        // An index is kept apart for each project, and so pins nothing for another.
        let is_vouched = request.pinned.is_some() || request.longest == LONGEST_INDEX;
        self.first_to_serve(request.origin, is_vouched, |at| {
            let mut sink = new_sink()?;
            let arrived = self.transfer(at, request, &mut sink)?;
            Ok(arrived.map(|arrived| (sink, arrived)))
        })
    }

    /// Every URL has a try before any has its next, so that one that is down costs no pause.
    fn first_to_serve<T>(
        &self,
        origin: &Origin,
        is_vouched: bool,
        attempt: impl Fn(&Endpoint) -> io::Result<Result<T, FailedTry>>,
    ) -> Result<T, Error> {
        let mut open = self.candidates(origin)?;
        let mut given_up = Vec::new();
        if !is_vouched {
            given_up = self.unfit_to_pin(origin, &mut open);
        }
        let (retry, mut round) = (&self.transport.retry, 0);
        let outcome = retry.persist(|| {
            let mut longest = None;
            round += 1;
            for at in std::mem::take(&mut open) {
                let Setback { error, pause } = match self.try_at(&at, is_vouched, &attempt) {
                    Ok(Err(setback)) => setback,
                    Ok(Ok(served)) => return Ok(Ok(served)),
                    Err(error) => return Ok(Err(error.into())),
                };
                let is_wrong_again = round > 1 && matches!(error, Failure::WrongHash { .. });
                if pause.is_some() && round < retry.tries && !is_wrong_again {
                    longest = longest.max(pause);
                    open.push(at);
                } else {
                    given_up.push((at.address, error));
                }
            }
            Err(Setback {
                error: (),
                pause: longest,
            })
        });
        outcome.unwrap_or_else(|()| Err(Error::after(origin, given_up)))
    }

    /// Tries a file's path, and if a Python index does not have it there, the link on its page.
    fn try_at<T>(
        &self,
        at: &Endpoint,
        is_vouched: bool,
        attempt: impl Fn(&Endpoint) -> io::Result<Result<T, FailedTry>>,
    ) -> io::Result<Result<T, FailedTry>> {
        let setback = match attempt(at)? {
            Err(setback) if setback.error.may_be_elsewhere() && at.pages.is_some() => setback,
            outcome => return Ok(outcome),
        };
        // No server may lead to a file of this machine.
        let may_read_files = at.is_local() && is_vouched;
        let may_follow = |link: &Endpoint| {
            if link.is_local() {
                may_read_files
            } else {
                !self.offline
            }
        };
        match python_index::look_up(&self.transport, at) {
            Ok(Some(link)) if link != *at && may_follow(&link) => attempt(&link),
            Err(on_page) if setback.pause.is_none() => Ok(Err(on_page)),
            _ => Ok(Err(setback)),
        }
    }

    /// Takes out the URLs that may not give a file which no hash vouches for.
    fn unfit_to_pin(&self, origin: &Origin, open: &mut Vec<Endpoint>) -> Vec<(Address, Failure)> {
        let Origin::Repository { repository, path } = origin else {
            return Vec::new();
        };
        let unfit = open.extract_if(.., |it| !self.addresses.may_pin(repository, path, it));
        let why = "a folder that a project names gives a new pin only as its one address, and through no link";
        unfit
            .map(|it| (it.address, Failure::Unreadable(io::Error::other(why))))
            .collect()
    }

    fn candidates(&self, origin: &Origin) -> Result<Vec<Endpoint>, Error> {
        let mut candidates = match origin {
            Origin::Repository { repository, path } => {
                let endpoints = self.addresses.of(repository)?;
                endpoints.iter().map(|base| base.join(path)).collect()
            }
            // A `file` URL would let a spec read the user's files.
            Origin::Url { url } => {
                let whole = lock(&self.credentials).restore(url);
                match whole.parse().map(Endpoint::at) {
                    Ok(at) if !at.is_local() => vec![at],
                    _ => return Err(Error::NotHttp(origin.clone())),
                }
            }
        };
        candidates.retain(|at| !self.offline || at.is_local());
        if candidates.is_empty() {
            return Err(Error::Offline(origin.to_string()));
        }
        Ok(candidates)
    }

    /// One try. The outer error is the sink's, which no other URL would fix.
    fn transfer(
        &self,
        at: &Endpoint,
        request: &FileRequest<'_>,
        sink: &mut dyn Write,
    ) -> io::Result<Result<Download, FailedTry>> {
        let mut body = match self.transport.open(at) {
            Ok(body) => body,
            Err(failure) => return Ok(Err(failure)),
        };
        let (mut hasher, mut size) = (Hasher::default(), 0);
        let mut buffer = vec![0; 128 << 10];
        let mut milestone = (Instant::now(), 0);
        let outcome = loop {
            let bytes = match body.read(&mut buffer) {
                Ok(0) => {
                    let (origin, sha256) = (request.origin.clone(), hasher.finish());
                    break request.accept(Download {
                        origin,
                        size,
                        sha256,
                    });
                }
                Ok(length) => &buffer[..length],
                Err(error) if at.is_local() => break Err(Failure::Unreadable(error)),
                Err(error) => break Err(Failure::Connection(error)),
            };
            size += bytes.len() as u64;
            if size > request.longest {
                let allowed = request.pinned.map_or(request.longest, |pinned| pinned.size);
                break Err(Failure::TooLong(allowed));
            }
            if size >= milestone.1 + LEAST_PROGRESS {
                milestone = (Instant::now(), size);
            } else if milestone.0.elapsed() > self.transport.retry.stall {
                let slow = io::Error::new(io::ErrorKind::TimedOut, "the answer only trickles in");
                break Err(Failure::Connection(slow));
            }
            hasher.update(bytes);
            sink.write_all(bytes)?;
            (request.progress)(size);
        };
        Ok(outcome.map_err(FailedTry::from))
    }
}

impl<'a> FileRequest<'a> {
    fn unpinned(origin: &'a Origin, longest: u64) -> Self {
        Self {
            origin,
            pinned: None,
            longest,
            progress: &|_| {},
        }
    }

    fn accept(&self, arrived: Download) -> Result<Download, Failure> {
        match self.pinned {
            Some(pinned) if *pinned != arrived => Err(Failure::WrongHash {
                expected: pinned.sha256,
                expected_size: pinned.size,
                actual: arrived.sha256,
                actual_size: arrived.size,
            }),
            _ => Ok(arrived),
        }
    }
}
