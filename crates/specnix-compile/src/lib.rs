//! The compile cache, and the pool of job slots that all sandboxes share. It knows no spec or plan.
//!
//! A compiler's wrapper calls a [`Server`] with its command, and no key or result is taken from
//! there. A `Driver` turns the command into [`Action`]s. Each is looked up in the `ActionCache`,
//! or else given to a [`Runner`], which tells every file that it read or missed. A result holds
//! while its action and those files are unchanged. For a [`RemoteRunner`], [`shipping`] packs an
//! action with the files that it will need.
//!
//! Outside a sandbox, the [`launcher`] does the same for one command, among the machine's own files.
//!
//! Whatever does not fit runs whole in the caller's sandbox, and is counted. So does a compile that
//! fails, so that its message and its exit status are the compiler's own.

mod action;
mod action_cache;
mod cached_runner;
mod client;
mod declined;
mod driver;
mod files;
mod graph;
mod history;
pub mod launcher;
mod link_size;
mod pool;
pub mod protocol;
mod runner;
mod sample;
mod schedule;
mod server;
pub mod shipping;
mod tally;
mod temporary;
#[cfg(test)]
mod tests;
mod unit;
mod wait_queue;

use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;

pub use action::{Action, Kind};
pub use action_cache::{ActionPush, Compiles, Content, PushListener};
pub use client::Client;
pub use declined::Declined;
pub use driver::{Compiler, PlanError, Stage};
use files::Snapshot;
pub use history::{Miss, misses};
pub use pool::{Pool, Slot};
pub use runner::{Execution, Job, RemoteRunner, RemoteWait, Runner};
pub use sample::{Recompiled, Sampler, UnitName};
pub use server::{PackageStep, Server, Service, ServiceSettings};
use specnix_base::best_effort::logged;
use specnix_base::lock;
pub use tally::{Counts, RanOn, Tally};
pub use temporary::Output;
pub use wait_queue::{Rank, WaitQueue, Waiter};

/// A path that leads to exactly what a descriptor is open on.
fn by_descriptor(file: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

fn mentions(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

/// All after a path's last slash.
fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
