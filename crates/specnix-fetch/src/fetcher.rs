//! Downloads a file from the first address that has it.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use specnix_base::digest::{Digest, Hasher};
use specnix_base::lock;
use specnix_manifest::{Address, Credentials, Readable, Remote, without_credentials};

use super::ranges::{self, Seekable};
use super::transfer::{FailedTry, Transport, is_local};
use super::{
    Addresses, Download, Error, Failure, GitCommit, GitTree, Origin, RetryPolicy, git, machine,
};

const GIB: u64 = 1 << 30;
/// The longest file that is read into memory.
const LONGEST_INDEX: u64 = GIB;
/// The longest file that can be pinned.
pub(super) const LONGEST_SOURCE: u64 = 32 * GIB;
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
struct Order<'a> {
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

    /// Changes how long each address is tried.
    #[must_use]
    pub fn with_retry_policy(mut self, policy: RetryPolicy) -> Self {
        self.transport.retry = policy;
        self
    }

    /// A repository's addresses in the order that they are tried: at least one.
    pub fn addresses(&self, repository: &str) -> Result<Vec<Address>, Error> {
        let addresses = self.addresses.of(repository);
        if addresses.is_empty() {
            let repository = repository.to_owned();
            return Err(Error::NoAddress { repository });
        }
        Ok(addresses)
    }

    /// The name under which a store may keep a repository's file that no hash vouches for.
    ///
    /// Projects share it only if they name the same addresses, or none.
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
        let order = Order {
            origin: &file.origin,
            pinned: Some(file),
            longest: file.size.saturating_add(OVERRUN),
            progress,
        };
        self.save(&order, to).map(drop)
    }

    /// Writes a file that is not pinned yet to `to`, and returns its pin.
    pub fn pin_file(&self, origin: &Origin, to: &Path) -> Result<Download, Error> {
        self.save(&Order::unpinned(origin, LONGEST_SOURCE), to)
    }

    /// Opens a file that no hash vouches for, to read parts of it.
    pub fn open(&self, origin: &Origin) -> Result<Box<dyn Seekable + '_>, Error> {
        let mut open = self.candidates(origin)?;
        let mut given_up = self.unfit_to_pin(origin, &mut open);
        for address in open {
            let transport = &self.transport;
            match transport.persist(|| ranges::open(transport, &address)) {
                Ok(file) => return Ok(file),
                Err(failure) => given_up.push((address, failure)),
            }
        }
        Err(Error::after(origin, given_up))
    }

    /// Whether a repository's address comes from apt, and apt is set to take expired indexes.
    pub fn apt_takes_expired(&self, repository: &str) -> bool {
        self.addresses.are_the_machines(repository) && machine::apt::takes_expired()
    }

    /// Reads a file that no hash vouches for, such as an index.
    pub fn get(&self, origin: &Origin) -> Result<Vec<u8>, Error> {
        let order = Order::unpinned(origin, LONGEST_INDEX);
        Ok(self.fetch(&order, || Ok(Vec::new()))?.0)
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

    /// A text that changes with what a source's address serves, or `None` if its server gives none.
    pub fn revision(&self, remote: &Remote) -> Result<Option<String>, Error> {
        match remote {
            Remote::Url(url) => {
                let origin = Origin::Url { url: url.clone() };
                let address = self.candidates(&origin)?.remove(0);
                let asked = self.transport.validators(&address);
                asked.map_err(|failure| Error::after(&origin, vec![(address, failure)]))
            }
            Remote::Git { url, rev } if rev.len() < 40 || hex::decode(rev).is_err() => {
                let url = lock(&self.credentials).restore(url);
                Ok(Some(git::revision(&url, rev, &self.readable)?))
            }
            _ => Ok(Some(String::new())),
        }
    }

    fn save(&self, order: &Order<'_>, to: &Path) -> Result<Download, Error> {
        let fetched = self.fetch(order, || fs_err::File::create(to));
        // There is no file if no address answered, and the first error matters more.
        if fetched.is_err()
            && let Err(error) = specnix_store::unless_gone(fs_err::remove_file(to))
        {
            tracing::debug!(%error, "a failed download is left");
        }
        Ok(fetched?.1)
    }

    fn fetch<W: Write>(
        &self,
        order: &Order<'_>,
        new_sink: impl Fn() -> io::Result<W>,
    ) -> Result<(W, Download), Error> {
        let mut open = self.candidates(order.origin)?;
        let mut given_up = Vec::new();
        if order.longest == LONGEST_SOURCE {
            given_up = self.unfit_to_pin(order.origin, &mut open);
        }
        // Every address has a try before any has its next, so that one that is down costs no pause.
        for round in 1.. {
            let mut longest_pause = None;
            for address in std::mem::take(&mut open) {
                let mut sink = new_sink()?;
                let failure = match self.transfer(&address, order, &mut sink)? {
                    Ok(arrived) => return Ok((sink, arrived)),
                    Err(failure) => failure,
                };
                let pause = self.transport.pause(&failure, round);
                longest_pause = longest_pause.max(pause);
                match pause {
                    Some(_) => open.push(address),
                    None => given_up.push((address, failure.failure)),
                }
            }
            let Some(pause) = longest_pause else { break };
            std::thread::sleep(pause);
        }
        Err(Error::after(order.origin, given_up))
    }

    /// Takes out the addresses that may not give a file which no hash vouches for.
    fn unfit_to_pin(&self, origin: &Origin, open: &mut Vec<Address>) -> Vec<(Address, Failure)> {
        let Origin::Repository { repository, path } = origin else {
            return Vec::new();
        };
        let unfit = open.extract_if(.., |it| !self.addresses.may_pin(repository, path, it));
        let why = "a folder that a project names gives a new pin only as its one address, and through no link";
        unfit
            .map(|it| (it, Failure::Unreadable(io::Error::other(why))))
            .collect()
    }

    fn candidates(&self, origin: &Origin) -> Result<Vec<Address>, Error> {
        let mut candidates = match origin {
            Origin::Repository { repository, path } => {
                let addresses = self.addresses(repository)?;
                addresses.iter().map(|base| base.join(path)).collect()
            }
            // A `file` URL would let a spec read the user's files.
            Origin::Url { url } => match lock(&self.credentials).restore(url).parse() {
                Ok(address) if !is_local(&address) => vec![address],
                _ => return Err(Error::NotHttp(origin.clone())),
            },
        };
        candidates.retain(|address| !self.offline || is_local(address));
        if candidates.is_empty() {
            return Err(Error::Offline(origin.to_string()));
        }
        Ok(candidates)
    }

    /// One try. The outer error is the sink's, which no other address would mend.
    fn transfer(
        &self,
        address: &Address,
        order: &Order<'_>,
        sink: &mut dyn Write,
    ) -> io::Result<Result<Download, FailedTry>> {
        let mut body = match self.transport.open(address) {
            Ok(body) => body,
            Err(failure) => return Ok(Err(failure)),
        };
        let (mut hasher, mut size) = (Hasher::default(), 0);
        let mut buffer = vec![0; 128 << 10];
        let mut milestone = (Instant::now(), 0);
        let outcome = loop {
            let bytes = match body.read(&mut buffer) {
                Ok(0) => {
                    let (origin, sha256) = (order.origin.clone(), hasher.finish());
                    break order.accept(Download {
                        origin,
                        size,
                        sha256,
                    });
                }
                Ok(length) => &buffer[..length],
                Err(error) if is_local(address) => break Err(Failure::Unreadable(error)),
                Err(error) => break Err(Failure::Connection(error)),
            };
            size += bytes.len() as u64;
            if size > order.longest {
                let allowed = order.pinned.map_or(order.longest, |pinned| pinned.size);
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
            (order.progress)(size);
        };
        Ok(outcome.map_err(FailedTry::from))
    }
}

impl<'a> Order<'a> {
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
