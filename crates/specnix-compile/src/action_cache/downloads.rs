//! Downloads the files of results, each once, and if it can before they are asked for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};
use specnix_base::digest::Digest;
use specnix_base::parallel::REQUESTS_AT_ONCE;
use specnix_cache::Caches;

use super::LocalCache;
use crate::{lock, logged};

#[derive(Debug)]
pub(super) struct BlobDownloads {
    downloads: Arc<Downloads>,
    /// Without threads there is no reading ahead, and nothing else is lost.
    threads: OnceLock<Option<ThreadPool>>,
}

#[derive(Debug)]
struct Downloads {
    cache: LocalCache,
    caches: Caches,
    /// Those that are queued, under way or over.
    known: Mutex<HashMap<Digest, Arc<OnceLock<()>>>>,
}

impl BlobDownloads {
    pub(super) fn new(cache: &LocalCache, caches: &Caches) -> Self {
        Self {
            downloads: Arc::new(Downloads {
                cache: cache.clone(),
                caches: caches.clone(),
                known: Mutex::default(),
            }),
            threads: OnceLock::new(),
        }
    }

    pub(super) fn caches(&self) -> &Caches {
        &self.downloads.caches
    }

    /// A blob of this store, which is downloaded first if need be.
    pub(super) fn blob(&self, digest: &Digest) -> Option<Vec<u8>> {
        let cache = &self.downloads.cache;
        cache.blob(digest).or_else(|| {
            self.downloads.get(digest);
            cache.blob(digest)
        })
    }

    /// Starts to download blobs. What is still queued when the build ends is left undone.
    pub(super) fn read_ahead(&self, mut digests: Vec<Digest>) {
        let threads = || ThreadPoolBuilder::new().num_threads(REQUESTS_AT_ONCE);
        let Some(threads) = self.threads.get_or_init(|| logged(threads().build())) else {
            return;
        };
        let mut known = lock(&self.downloads.known);
        digests.retain(|it| !known.contains_key(it) && !self.downloads.cache.has_blob(it));
        for digest in digests {
            known.entry(digest).or_default();
            let downloads = Arc::downgrade(&self.downloads);
            threads.spawn_fifo(move || {
                if let Some(downloads) = downloads.upgrade() {
                    downloads.get(&digest);
                }
            });
        }
    }
}

impl Downloads {
    /// Returns once the one try at a blob is over, whoever makes it.
    fn get(&self, digest: &Digest) {
        let download = Arc::clone(lock(&self.known).entry(*digest).or_default());
        download.get_or_init(|| {
            if let Some(packed) = self.caches.blob(digest) {
                // The action then runs, and names the full disk.
                logged(self.cache.add_packed(digest, &packed));
            }
        });
    }
}
