//! The compile cache, and the pool of job slots that all sandboxes share.
//!
//! A compiler's wrapper calls the step's [`Session`] with its command. The engine takes no key and
//! no result from there. It runs the command, or each `job` that its `driver` would `split` it
//! into, in a fresh sandbox that holds the root and an empty `snapshot`. A `trace` copies each file
//! in just before the compiler looks at it, so the list of those files, absent ones too, is exact.
//! A result is used again while the command, the root and that list are unchanged.
//!
//! Whatever does not fit runs whole in the caller's sandbox, and is counted. docs/compile-cache.md
//! has the rules.

mod cache;
mod client;
mod declined;
mod driver;
mod history;
mod job;
mod link_size;
mod pool;
pub mod protocol;
mod remote;
mod run;
mod sample;
mod session;
mod share;
mod snapshot;
mod split;
mod tally;
mod trace;
mod unit;
mod workspace;

use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

pub(super) use client::Client;
pub use history::{Miss, misses};
pub use sample::{Recompiled, Sampler, UnitName};
pub(super) use session::{Guest, Session};
pub use share::{CompilePush, Compiles};
pub use tally::{Counts, Tally};

use super::Made;
use super::builders::Builders;
use crate::cache::Caches;
use crate::digest::Digest;
use crate::store::{self, Store};
use cache::Cache;
use declined::Declined;
use pool::Pool;
use protocol::{Call, Reply};
use share::Lender;

/// What the package steps of one build share.
#[derive(Debug)]
pub(super) struct Service {
    store: Store,
    cache: Cache,
    lender: Lender,
    /// Is told of each new record, if those are being pushed.
    outbox: Option<Sender<Made>>,
    client: Client,
    jobs: usize,
    /// If not, every command runs whole, though still in its turn.
    reuse: bool,
    pool: Pool,
    builders: Option<Arc<Builders>>,
    tickets: AtomicU64,
    /// The most memory that a step has taken in this build, by label.
    peaks: Mutex<HashMap<String, u64>>,
    /// The keys that are being found or run.
    claimed: Mutex<HashSet<Digest>>,
    released: Condvar,
}

/// The right to run the job of one key.
struct Claim<'a>(&'a Service, Digest);

impl Service {
    /// `client` is the specnix program.
    pub(super) fn new(
        store: &Store,
        client: &Path,
        jobs: usize,
        reuse: bool,
    ) -> Result<Self, store::Error> {
        let cache = Cache::open(store)?;
        Ok(Self {
            store: store.clone(),
            lender: Lender::new(&cache, &Caches::default()),
            outbox: None,
            cache,
            client: Client::find(client)?,
            jobs,
            reuse,
            pool: Pool::new(jobs, pool::available_memory()),
            builders: None,
            tickets: AtomicU64::new(0),
            peaks: Mutex::default(),
            claimed: Mutex::default(),
            released: Condvar::new(),
        })
    }

    /// Has it take results from these caches, and tell of those that it makes.
    pub(super) fn sharing(mut self, caches: &Caches, outbox: Option<Sender<Made>>) -> Self {
        self.lender = Lender::new(&self.cache, caches);
        Self { outbox, ..self }
    }

    /// Adds these builders' slots to its own.
    pub(super) fn with_builders(self, builders: Option<Arc<Builders>>) -> Self {
        let jobs = self.jobs + builders.as_deref().map_or(0, Builders::slots);
        Self {
            jobs,
            builders,
            ..self
        }
    }

    /// Waits while another has this key, so that variants built side by side share its result.
    fn claim(&self, key: Digest) -> Claim<'_> {
        let waited = self
            .released
            .wait_while(lock(&self.claimed), |claimed| !claimed.insert(key));
        drop(waited);
        Claim(self, key)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(&self.0.claimed).remove(&self.1);
        self.0.released.notify_all();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// A path that leads to exactly what a descriptor is open on.
fn by_descriptor(file: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}
