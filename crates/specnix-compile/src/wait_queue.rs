//! Threads that wait in order. Only the first is woken, since a cluster brings thousands.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use super::lock;

/// How often a waiter asks whether it is still wanted.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A place in a queue. Lower goes first, so that older units finish before newer ones start.
pub type Rank = (u64, usize);

/// A thread may stand in several queues at once.
#[derive(Debug, Default)]
pub struct WaitQueue {
    waiting: Mutex<BTreeMap<(Rank, u64), Thread>>,
    arrivals: AtomicU64,
}

/// A thread's place in a queue, which it leaves when this is dropped.
#[derive(Debug)]
pub struct Waiter<'a>(&'a WaitQueue, (Rank, u64));

impl WaitQueue {
    /// Adds this thread.
    pub fn join(&self, rank: Rank) -> Waiter<'_> {
        let key = (rank, self.arrivals.fetch_add(1, Ordering::Relaxed));
        lock(&self.waiting).insert(key, thread::current());
        Waiter(self, key)
    }

    /// Sleeps until any of this thread's queues wakes it, or for a moment.
    pub fn wait() {
        thread::park_timeout(POLL_INTERVAL);
    }

    /// Tells the first that something is free.
    pub fn wake_first(&self) {
        if let Some(first) = lock(&self.waiting).values().next() {
            first.unpark();
        }
    }
}

impl Waiter<'_> {
    /// Whether nobody is ahead.
    pub fn is_first(&self) -> bool {
        lock(&self.0.waiting).keys().next() == Some(&self.1)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        lock(&self.0.waiting).remove(&self.1);
        self.0.wake_first();
    }
}
