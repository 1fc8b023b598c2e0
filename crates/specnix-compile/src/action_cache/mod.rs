//! Where an action's result comes from and goes to: this store first, then the team's caches.
//!
//! A result that came from a cache is kept with its signatures, and is judged again on each use.

mod downloads;
mod index;
mod journal;
mod local;
mod push;
mod result;

use std::collections::HashSet;
use std::io;
use std::sync::{Condvar, Mutex, OnceLock};

use downloads::BlobDownloads;
use index::{Candidate, Index};
use journal::Journal;
pub(super) use journal::Part;
pub(super) use local::LocalCache;
pub use push::{ActionPush, Content};
pub(super) use result::{ActionResult, Completed, Cost, Temporary};
use serde::de::DeserializeOwned;
use specnix_base::digest::Digest;
use specnix_base::parallel::in_parallel;
use specnix_cache::{Caches, Topic, Vouchers};

use super::action::KEY_VERSION;
use super::files::{Lookups, Reads};
use super::{Action, Declined, Snapshot, lock, logged};

/// Is told each time that a package step has used a new result.
pub type PushListener = Box<dyn Fn(&Compiles) + Send + Sync>;

/// Names the compiles of one package step.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Compiles {
    /// The step's key.
    pub key: Digest,
    /// The step's name.
    pub name: String,
    /// The name of its package, which has no version.
    pub package: String,
}

/// The results that the package steps of one build share.
pub(super) struct ResultStore {
    pub(super) local: LocalCache,
    downloads: BlobDownloads,
    listener: Option<PushListener>,
    /// The keys that are being found or run.
    claimed: Mutex<HashSet<Digest>>,
    released: Condvar,
}

/// A key's results, each valid while its reads match, as one package step sees them.
pub(super) struct ActionCache<'a> {
    store: &'a ResultStore,
    pub(super) compiles: Compiles,
    journal: Option<Journal>,
    /// Read at the first miss, so that a build with none asks nothing.
    index: OnceLock<Index>,
    /// How many results were taken on trust, and on whose.
    pub(super) fetched: Mutex<(usize, Vouchers)>,
}

/// The right to run the action of one key.
pub(super) struct KeyClaim<'a>(&'a ResultStore, Digest);

impl Compiles {
    /// What a shared cache lists them under.
    fn scope(&self) -> Digest {
        Digest::of_json(&(KEY_VERSION, &self.package))
    }
}

impl ResultStore {
    pub(super) fn new(local: LocalCache, caches: &Caches, listener: Option<PushListener>) -> Self {
        Self {
            downloads: BlobDownloads::new(&local, caches),
            local,
            listener,
            claimed: Mutex::default(),
            released: Condvar::new(),
        }
    }
}

impl Drop for KeyClaim<'_> {
    fn drop(&mut self) {
        lock(&self.0.claimed).remove(&self.1);
        self.0.released.notify_all();
    }
}

impl<'a> ActionCache<'a> {
    pub(super) fn open(store: &'a ResultStore, compiles: Compiles) -> io::Result<Self> {
        Ok(Self {
            journal: Some(Journal::open(&store.local, &compiles.key)?),
            ..Self::without_journal(store, compiles)
        })
    }

    /// For compiles that will never be pushed.
    pub(super) fn without_journal(store: &'a ResultStore, compiles: Compiles) -> Self {
        Self {
            store,
            journal: None,
            compiles,
            index: OnceLock::new(),
            fetched: Mutex::default(),
        }
    }

    pub(super) fn local(&self) -> &LocalCache {
        &self.store.local
    }

    /// Waits while another has this key, so that variants built side by side share its result.
    pub(super) fn claim(&self, key: Digest) -> KeyClaim<'_> {
        let ResultStore {
            claimed, released, ..
        } = self.store;
        drop(released.wait_while(lock(claimed), |claimed| !claimed.insert(key)));
        KeyClaim(self.store, key)
    }

    /// A result of this action for the files as they are now, if all that it names is sound.
    pub(super) fn find(&self, action: &Action, snapshot: &Snapshot<'_>) -> Option<Completed> {
        let (key, local) = (action.key(), self.local());
        let own = local.results(&key).find_map(|result| {
            let reads = serde_json::from_slice(&local.blob(&result.reads)?).ok();
            let reads = reads.filter(|reads| self.holds(result.reads, reads, snapshot))?;
            result.load(reads, |digest| local.blob(digest))
        });
        if let Some(own) = &own {
            // A full disk is named by the compile that meets it.
            logged(self.note(action, &own.result));
        }
        let found = own.or_else(|| self.fetch(action, &key, snapshot));
        let outcome = match &found {
            Some(it) if it.is_fetched => "hit in a shared cache",
            Some(_) => "hit",
            None => "miss",
        };
        tracing::debug!(label = action.label, %key, "{outcome}");
        found
    }

    /// Records what an action gave.
    pub(super) fn keep(&self, action: &Action, result: &ActionResult) -> io::Result<()> {
        self.local().add_result(&action.key(), result)?;
        self.note(action, result)
    }

    /// A file that a result names, from this store or else from a cache.
    pub(super) fn blob(&self, digest: &Digest) -> Option<Vec<u8>> {
        self.store.downloads.blob(digest)
    }

    pub(super) fn json<T: DeserializeOwned>(&self, digest: &Digest) -> Option<T> {
        logged(serde_json::from_slice(&self.blob(digest)?))
    }

    /// Puts lookups into the form in which they are kept.
    pub(super) fn reads(
        &self,
        lookups: Lookups,
        snapshot: &Snapshot<'_>,
    ) -> Result<Reads, Declined> {
        let root = self.local().add_json(&lookups.root)?;
        Reads::new(lookups, root, snapshot)
    }

    /// All that some actions looked at.
    pub(super) fn lookups<'r>(&self, all: impl Iterator<Item = &'r Reads>) -> Option<Lookups> {
        let (mut lookups, mut seen) = (Lookups::default(), HashSet::new());
        for reads in all {
            let root = seen.insert(reads.root).then(|| self.json(&reads.root));
            lookups.add(reads, root.unwrap_or(Some([].into()))?);
        }
        Some(lookups)
    }

    fn holds(&self, digest: Digest, reads: &Reads, snapshot: &Snapshot<'_>) -> bool {
        snapshot.agrees_with(digest, reads, || self.json(&reads.root))
    }

    fn note(&self, action: &Action, result: &ActionResult) -> io::Result<()> {
        let own = Part::new(action, result);
        if let Some(journal) = &self.journal
            && journal.add(result.parts.iter().chain([&own]))?
            && let Some(listener) = &self.store.listener
        {
            listener(&self.compiles);
        }
        Ok(())
    }

    /// A signed result, of those kept here or else from a shared cache.
    fn fetch(&self, action: &Action, key: &Digest, snapshot: &Snapshot<'_>) -> Option<Completed> {
        let caches = self.store.downloads.caches();
        let choose = |records| self.choose(action, key, records, snapshot);
        let offered = |mut records: Vec<specnix_cache::Record>| {
            records.retain(|record| caches.is_genuine(record));
            choose(records)
        };
        let kept = choose(self.local().signed(key).records().collect());
        if kept.is_some() || caches.is_empty() {
            return kept;
        }
        let index = (self.index).get_or_init(|| Index::read(caches, self.compiles.scope()));
        // Another package may have the same source, and a device compile is worth one more request.
        let by_key = || {
            action
                .kind
                .is_on_device()
                .then(|| caches.records(Topic::Step(*key)))
        };
        offered(index.records(key).to_vec()).or_else(|| offered(by_key()?))
    }

    /// Takes the first result that enough keys vouch for, and that fits the files as they are now.
    fn choose(
        &self,
        action: &Action,
        key: &Digest,
        signed: Vec<specnix_cache::Record>,
        snapshot: &Snapshot<'_>,
    ) -> Option<Completed> {
        let downloads = &self.store.downloads;
        let candidates = Candidate::of(key, signed, downloads.caches().trust());
        let fits = |it: &Candidate| {
            self.json(&it.result.reads)
                .filter(|reads| self.holds(it.result.reads, reads, snapshot))
        };
        let fitting = candidates.iter().zip(in_parallel(&candidates, fits));
        let fitting: Vec<_> = fitting
            .filter_map(|(it, reads)| Some((it, reads?)))
            .collect();
        if let [(first, _), rest @ ..] = &fitting[..]
            && let Some((second, _)) = rest
                .iter()
                .find(|it| it.0.result.reads == first.result.reads)
        {
            downloads.caches().warn(&format!(
                "{} has different results in the cache for the same files of {}, by {} and by {}; \
                 taking the first. `specnix audit` shows why they differ",
                action.label,
                self.compiles.name,
                first.signed[0].signer.name(),
                second.signed[0].signer.name(),
            ));
        }
        fitting.into_iter().find_map(|(candidate, reads)| {
            if let Some(index) = self.index.get() {
                downloads.read_ahead(index.blobs_after(&candidate.signed[0]));
            }
            let found = candidate
                .result
                .clone()
                .load(reads, |digest| self.blob(digest))?;
            logged(self.local().add_signed(key, &candidate.signed))?;
            let signers = candidate.signed.iter().map(|it| it.signer.clone());
            let mut fetched = lock(&self.fetched);
            fetched.0 += 1;
            fetched.1.insert(signers.collect());
            Some(Completed {
                is_fetched: true,
                ..found
            })
        })
    }
}
