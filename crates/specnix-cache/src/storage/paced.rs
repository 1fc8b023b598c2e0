//! Tells a slow server from a large file.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use crate::Error;

/// Below this many bytes a second, building is likely to be quicker than waiting.
const SLOWEST_RATE: u64 = 16_000;

/// How long this many bytes may take.
pub(super) fn allowance(stall_limit: Duration, bytes: u64) -> Duration {
    stall_limit + Duration::from_secs(bytes / SLOWEST_RATE)
}

/// A download that fails with [`Error::Slow`] if it only trickles, and else with [`Error::Down`].
pub(super) struct Paced<R> {
    reader: R,
    stall_limit: Duration,
    /// The time spent waiting, and what it has brought, since the rate was last judged.
    waited: Duration,
    bytes: u64,
}

impl<R> Paced<R> {
    pub(super) fn new(reader: R, stall_limit: Duration) -> Self {
        Self {
            reader,
            stall_limit,
            waited: Duration::ZERO,
            bytes: 0,
        }
    }
}

impl<R: Read> Read for Paced<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = Instant::now();
        let read = self.reader.read(buffer);
        self.waited += start.elapsed();
        self.bytes += *read.as_ref().unwrap_or(&0) as u64;
        if self.waited >= self.stall_limit {
            if self.bytes < SLOWEST_RATE * self.waited.as_secs() {
                return Err(io::Error::other(Error::Slow(self.stall_limit)));
            }
            (self.waited, self.bytes) = (Duration::ZERO, 0);
        }
        read.map_err(|error| io::Error::other(Error::down(&error)))
    }
}
