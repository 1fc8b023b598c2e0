//! What each builder has done.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What one builder has done.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuilderUsage {
    /// Its URL.
    pub address: String,
    /// The package steps that it ran.
    pub packages: usize,
    /// The compile steps that it ran.
    pub compiles: usize,
    /// The compile steps that ran again, because they looked for a file that was not sent.
    pub redone: usize,
    /// The steps that ran again, because it failed or lost them.
    pub lost: usize,
    /// The processor time of its `compiles`.
    pub cpu_milliseconds: u64,
    /// The blobs that went to a cluster, as they travelled.
    pub sent_bytes: u64,
    /// Those that came from it.
    pub received_bytes: u64,
}

impl AddAssign<&Self> for BuilderUsage {
    fn add_assign(&mut self, more: &Self) {
        self.packages += more.packages;
        self.compiles += more.compiles;
        self.redone += more.redone;
        self.lost += more.lost;
        self.cpu_milliseconds += more.cpu_milliseconds;
        self.sent_bytes += more.sent_bytes;
        self.received_bytes += more.received_bytes;
    }
}
