//! Reads from several caches in order.
//!
//! Nothing here fails. A cache that is down is left alone from then on, and what does not pass its
//! check counts as absent. Each is told once, and the build goes on without.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fmt, io};

use specnix_base::digest::Digest;
use specnix_base::{lock, read_at_most};
use specnix_store::StorePath;

use super::archive::{Inspected, LARGEST_BLOB, verify_blob};
use super::trust::disagreement;
use super::{Error, NarInfo, Object, Record, RecordSet, Storage, Topic, Trust};

/// The caches of one run, and the keys that it trusts. By default there are none.
#[derive(Clone)]
pub struct Caches(Arc<Shared>);

struct Shared {
    sources: Vec<Source>,
    trust: Trust,
    warn: Box<dyn Fn(&str) + Send + Sync>,
    told: Mutex<HashSet<String>>,
}

struct Source {
    storage: Storage,
    /// Set by the first request, which all others wait for.
    probed: OnceLock<()>,
    is_given_up: AtomicBool,
    /// The paths whose archives it failed to give.
    refused: Mutex<HashSet<StorePath>>,
}

/// A path that a cache says it has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Offer {
    source: usize,
    info: NarInfo,
    hash: Digest,
}

impl Offer {
    /// How much there is to download.
    pub fn bytes(&self) -> u64 {
        self.info.file_size.unwrap_or(self.info.nar_size)
    }
}

impl Default for Caches {
    fn default() -> Self {
        Self::new(Vec::new(), Trust::default(), |_| {})
    }
}

impl Caches {
    /// Asks nothing of them yet. `warn` is given each warning once, from any thread.
    pub fn new(
        storages: Vec<Storage>,
        trust: Trust,
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        let source = |storage| Source {
            storage,
            probed: OnceLock::new(),
            is_given_up: AtomicBool::new(false),
            refused: Mutex::default(),
        };
        Self(Arc::new(Shared {
            sources: storages.into_iter().map(source).collect(),
            trust,
            warn: Box::new(warn),
            told: Mutex::default(),
        }))
    }

    /// Whether there is no cache to ask.
    pub fn is_empty(&self) -> bool {
        self.0.sources.is_empty()
    }

    /// Whether one of them has turned out to be out of reach.
    pub fn has_given_up(&self) -> bool {
        (self.0.sources.iter()).any(|it| it.is_given_up.load(Ordering::Relaxed))
    }

    /// Whose records count.
    pub fn trust(&self) -> &Trust {
        &self.0.trust
    }

    /// Warns, unless this has been said before.
    pub fn warn(&self, text: &str) {
        self.warn_about(text, text);
    }

    /// Warns that a cache is out of reach, and asks nothing more of it.
    pub fn give_up(&self, name: &str, why: &Error) {
        let sources = self.0.sources.iter();
        for source in sources.filter(|source| source.storage.to_string() == name) {
            source.is_given_up.store(true, Ordering::Relaxed);
        }
        let fix = miette::Diagnostic::help(why).map_or(String::new(), |it| format!(" ({it})"));
        let text = format!("going on without the cache {name}: {why}{fix}");
        self.warn_about(name, &text);
    }

    /// The genuine records that trusted keys have signed about the step of this key.
    pub fn results(&self, key: &Digest) -> Vec<Record> {
        let mut records = self.records(Topic::Step(*key));
        records.retain(|record| record.output_of(key).is_some() && self.is_genuine(record));
        records
    }

    /// The [result](Trust::result) that these records give a step. Says so if they differ.
    pub fn choose(&self, name: &str, key: &Digest, records: &[Record]) -> Option<Digest> {
        let chosen = self.trust().result(key, records);
        if let Some(results) = disagreement(key, records) {
            let taken = chosen.map_or("none".to_owned(), |hash| format!("{hash:.16}"));
            self.warn(&format!(
                "{name} has different results in the cache: {results}; taking {taken}. \
                 `specnix audit` shows why they differ"
            ));
        } else if chosen.is_none() && !records.is_empty() {
            let agree = self.trust().agree();
            let text = format!(
                "fewer than {agree} independent keys vouch for {name}, so it is not taken from \
                 the cache; nor is any other such step"
            );
            self.warn_about("too few keys", &text);
        }
        chosen
    }

    /// The records of all caches that name a trusted key. Each must yet prove
    /// [genuine](Self::is_genuine), which is too slow for thousands that are never used.
    pub fn records(&self, topic: Topic) -> Vec<Record> {
        let (mut trusted, mut strangers) = (Vec::new(), Vec::new());
        for source in &self.0.sources {
            let object = Object::Records(topic);
            let bytes = self.ask(source, "a record", |storage| storage.read(&object));
            let name = &source.storage;
            for record in RecordSet::parse(&bytes.unwrap_or_default()).unchecked() {
                match record {
                    Ok(record) if self.trust().knows(&record.signer) => trusted.push(record),
                    Ok(record) => strangers.push((name, record.signer)),
                    Err(error) => self.warn(&format!("refused a record from {name}: {error}")),
                }
            }
        }
        for (name, signer) in strangers.iter().filter(|_| trusted.is_empty()) {
            self.warn(&format!(
                "ignoring records in {name} that are signed by {signer}, which is not trusted"
            ));
        }
        trusted
    }

    /// Checks a record's signature, and warns of a forged one.
    pub fn is_genuine(&self, record: &Record) -> bool {
        let warn = |error: &Error| self.warn(&format!("refused: {error}"));
        record.check().inspect_err(warn).is_ok()
    }

    /// The first cache's offer of a path whose name follows from this hash.
    ///
    /// No signature is asked for, since the content is checked against the hash.
    pub fn offer(&self, path: &StorePath, hash: Digest) -> Option<Offer> {
        let mut sources = self.0.sources.iter().enumerate();
        sources.find_map(|(index, source)| {
            if lock(&source.refused).contains(path) {
                return None;
            }
            let info = self.ask(source, path.name(), |storage| {
                let Some(bytes) = storage.read(&Object::describing(path))? else {
                    return Ok(None);
                };
                let info: NarInfo = String::from_utf8_lossy(&bytes).parse()?;
                if info.path != *path || (info.nar_hash != hash && !is_flat(path, &hash)) {
                    return Err(Error::Invalid("its narinfo is of other content".into()));
                }
                Ok(Some(info))
            })?;
            Some(Offer {
                source: index,
                info,
                hash,
            })
        })
    }

    /// Unpacks what is offered to a new place, or what a later cache offers if that is bad.
    ///
    /// `progress` gets the number of bytes so far. After a failure there is nothing at `to`.
    pub fn take(&self, offer: &Offer, to: &Path, progress: &(dyn Fn(u64) + Sync)) -> bool {
        let (source, path) = (&self.0.sources[offer.source], &offer.info.path);
        let unpack = |storage: &Storage| unpack(storage, offer, to, progress).map(Some);
        if self.ask(source, path.name(), unpack).is_some() {
            return true;
        }
        lock(&source.refused).insert(path.clone());
        specnix_store::remove_tree(to).is_ok()
            && (self.offer(path, offer.hash)).is_some_and(|next| self.take(&next, to, progress))
    }

    /// [Takes](Self::take) a path from the first cache that has it.
    pub fn fetch(&self, path: &StorePath, hash: Digest, to: &Path) -> bool {
        let offer = self.offer(path, hash);
        offer.is_some_and(|offer| self.take(&offer, to, &|_| {}))
    }

    /// Downloads a compile step's file, still compressed.
    pub fn blob(&self, digest: &Digest) -> Option<Vec<u8>> {
        let download = |storage: &Storage| {
            let Some(body) = storage.get(&Object::Blob(*digest))? else {
                return Ok(None);
            };
            let file = read_at_most(body.reader, LARGEST_BLOB)?;
            verify_blob(digest, &file[..])?;
            Ok(Some(file))
        };
        let mut sources = self.0.sources.iter();
        sources.find_map(|source| self.ask(source, "a compile step's file", download))
    }

    fn ask<T>(
        &self,
        source: &Source,
        about: &str,
        request: impl FnOnce(&Storage) -> Result<Option<T>, Error>,
    ) -> Option<T> {
        let storage = &source.storage;
        source.probed.get_or_init(|| {
            let absent = || Error::Invalid("nothing has been pushed there".into());
            if let Err(error) = storage.cache_info().and_then(|it| it.ok_or_else(absent)) {
                self.give_up(&storage.to_string(), &error);
            }
        });
        if source.is_given_up.load(Ordering::Relaxed) {
            return None;
        }
        match request(storage) {
            Ok(found) => return found,
            Err(error @ Error::Invalid(_)) => {
                self.warn(&format!("refused {about} from {storage}: {error}"));
            }
            Err(error) => self.give_up(&storage.to_string(), &error),
        }
        None
    }

    fn warn_about(&self, subject: &str, text: &str) {
        if lock(&self.0.told).insert(subject.to_owned()) {
            (self.0.warn)(text);
        }
    }
}

/// Whether a path is named after the hash of its bytes, and not after that of its archive.
pub(super) fn is_flat(path: &StorePath, hash: &Digest) -> bool {
    StorePath::flat(path.name(), hash) == *path
}

/// Whether this is a plain file, that nobody may run, with these bytes.
pub(super) fn is_file_of(path: &Path, hash: &Digest) -> io::Result<bool> {
    use std::os::unix::fs::PermissionsExt;
    let status = fs_err::symlink_metadata(path)?;
    let is_plain = status.is_file() && status.permissions().mode() & 0o100 == 0;
    Ok(is_plain && Digest::of_reader(fs_err::File::open(path)?)? == *hash)
}

fn unpack(
    storage: &Storage,
    Offer { info, hash, .. }: &Offer,
    to: &Path,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<(), Error> {
    let disk = rustix::fs::statvfs(to.parent().unwrap_or(to)).map_err(io::Error::from)?;
    if info.nar_size > disk.f_bavail.saturating_mul(disk.f_frsize) {
        let problem = format!("its {} bytes do not fit on this disk", info.nar_size);
        return Err(Error::Invalid(problem));
    }
    let body = storage.get(&info.url)?;
    let body = body.ok_or_else(|| Error::Invalid("its archive is gone".into()))?;
    let mut received = 0;
    let watched = Inspected(body.reader, |bytes: &[u8]| {
        received += bytes.len() as u64;
        progress(received);
    });
    info.unpack(watched, to)?;
    if is_flat(&info.path, hash) && !is_file_of(to, hash)? {
        return Err(Error::Invalid("it is not the file that is pinned".into()));
    }
    Ok(())
}

impl fmt::Debug for Caches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let storages = self.0.sources.iter().map(|source| &source.storage);
        f.debug_list().entries(storages).finish()
    }
}
