//! Where a compile step's result comes from and goes to: this store first, then the team's caches.
//!
//! A result that came from a cache is kept with its signatures, and is judged again on each use.

mod index;
mod journal;
mod lender;
mod push;

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, OnceLock};

pub(super) use lender::Lender;
pub use push::CompilePush;

use super::cache::Record;
use super::job::Done;
use super::unit::Unit;
use super::{Reply, Service, lock};
use crate::build::Made;
use crate::cache::{Vouchers, in_parallel};
use crate::digest::Digest;
use index::{Candidate, Index};
use journal::Journal;

/// The label of a whole split command, beside those of its steps.
pub(super) const WHOLE: &str = "unit";

/// What one package step has to do with caches.
#[derive(Debug)]
pub(super) struct Share {
    compiles: Compiles,
    journal: Journal,
    /// Read at the first miss, so that a build with none asks nothing.
    index: OnceLock<Index>,
    /// How many results were taken on trust, and on whose.
    borrowed: Mutex<(usize, Vouchers)>,
}

/// Names the compile steps of one package step.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Compiles {
    /// The key of its root.
    pub root: Digest,
    /// Its name.
    pub step: String,
}

impl Share {
    pub(super) fn open(service: &Service, root: Digest, step: &str) -> io::Result<Self> {
        let step = step.to_owned();
        let compiles = Compiles { root, step };
        Ok(Self {
            journal: Journal::open(&service.cache, &compiles)?,
            compiles,
            index: OnceLock::new(),
            borrowed: Mutex::default(),
        })
    }

    /// How many results came from a cache.
    pub(super) fn fetched(&self) -> usize {
        lock(&self.borrowed).0
    }

    pub(super) fn vouchers(&self) -> Vouchers {
        lock(&self.borrowed).1.clone()
    }
}

impl Unit<'_> {
    /// A record of this key for the files as they are now, if all that it names is sound.
    pub(super) fn find(&self, key: &Digest, label: &str) -> Option<Done> {
        let cache = &self.session.service.cache;
        let load = |record| self.load(record, &|digest| cache.blob(digest));
        let Some(done) = cache.records(key).find_map(load) else {
            return self.borrow(key, label);
        };
        // A full disk is named by the compile that meets it.
        self.note(key, label, &done.record).ok();
        Some(done)
    }

    /// Records what a step gave.
    pub(super) fn keep(&self, key: &Digest, label: &str, record: &Record) -> io::Result<()> {
        // A step's key covers its inputs. A whole command's would outlive the trust in its parts.
        if label == WHOLE && self.has_borrowed.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.session.service.cache.add_record(key, record)?;
        self.note(key, label, record)
    }

    /// A file that a record names, from this store or else from a cache.
    pub(super) fn blob(&self, digest: &Digest) -> Option<Vec<u8>> {
        self.session.service.lender.blob(digest)
    }

    fn note(&self, key: &Digest, label: &str, record: &Record) -> io::Result<()> {
        let (share, service) = (&self.session.share, self.session.service);
        if share.journal.add(*key, record.reads, label)?
            && let Some(outbox) = &service.outbox
        {
            // A push that has failed says so itself.
            outbox.send(Made::Compiles(share.compiles.clone())).ok();
        }
        Ok(())
    }

    fn borrow(&self, key: &Digest, label: &str) -> Option<Done> {
        let (share, service) = (&self.session.share, self.session.service);
        let caches = service.lender.caches();
        let kept = service.cache.signed(key).records().collect();
        if let Some(done) = self.choose(key, label, kept) {
            return Some(done);
        }
        if caches.is_empty() {
            return None;
        }
        let index = (share.index).get_or_init(|| Index::read(caches, share.compiles.root));
        let mut records = index.records(key).to_vec();
        records.retain(|record| caches.is_genuine(record));
        self.choose(key, label, records)
    }

    /// Takes the first result that enough keys vouch for, and that fits the files as they are now.
    fn choose(&self, key: &Digest, label: &str, signed: Vec<crate::cache::Record>) -> Option<Done> {
        let (share, service) = (&self.session.share, self.session.service);
        let lender = &service.lender;
        let candidates = Candidate::of(key, signed, lender.caches().trust());
        let fits = |it: &Candidate| {
            let reads = serde_json::from_slice(&lender.blob(&it.record.reads)?).ok()?;
            self.snapshot.agrees_with(&reads).then_some(())
        };
        let verdicts = in_parallel(&candidates, fits);
        let fitting = candidates.iter().zip(verdicts);
        let fitting: Vec<_> = fitting.filter_map(|(it, fits)| fits.map(|()| it)).collect();
        if let [first, second, ..] = fitting[..] {
            lender.caches().warn(&format!(
                "{label} has different results in the cache for the same files of {}, by {} and by \
                 {}; taking the first. `specnix audit` shows why they differ",
                share.compiles.step,
                first.signed[0].signer.name(),
                second.signed[0].signer.name(),
            ));
        }
        fitting.into_iter().find_map(|candidate| {
            if let Some(index) = share.index.get() {
                lender.read_ahead(index.blobs_after(&candidate.signed[0]));
            }
            let done = self.load(candidate.record.clone(), &|digest| lender.blob(digest))?;
            service.cache.add_signed(key, &candidate.signed).ok()?;
            self.has_borrowed.store(true, Ordering::Relaxed);
            let signers = candidate.signed.iter().map(|it| it.signer.clone());
            let mut borrowed = lock(&share.borrowed);
            borrowed.0 += 1;
            borrowed.1.insert(signers.collect());
            Some(done)
        })
    }

    fn load(&self, record: Record, blob: &dyn Fn(&Digest) -> Option<Vec<u8>>) -> Option<Done> {
        let reads = serde_json::from_slice(&blob(&record.reads)?).ok()?;
        self.snapshot.agrees_with(&reads).then_some(())?;
        let files = record.files.iter();
        let files = files.map(|(path, digest)| Some((path.clone(), blob(digest)?)));
        let reply = Reply {
            run_whole: false,
            stdout: blob(&record.stdout)?,
            stderr: blob(&record.stderr)?,
            files: files.collect::<Option<_>>()?,
        };
        Some(Done {
            entered: blob(&record.entered)?,
            record,
            reads,
            reply,
            ran_in: None,
        })
    }
}
