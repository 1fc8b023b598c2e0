//! Tells a slow server from a large file.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use crate::Error;

/// Below this many bytes a second, building is likely to be quicker than waiting.
const SLOWEST_RATE: u64 = 16_000;

/// How long this many bytes may take.
pub(super) fn allowance(patience: Duration, bytes: u64) -> Duration {
    patience + Duration::from_secs(bytes / SLOWEST_RATE)
}

/// A download that fails with [`Error::Slow`] if it only trickles, and else with [`Error::Down`].
pub(super) struct Paced<R> {
    reader: R,
    patience: Duration,
    /// The time spent waiting, and what it has brought, since the rate was last judged.
    waited: Duration,
    bytes: u64,
}

impl<R> Paced<R> {
    pub(super) fn new(reader: R, patience: Duration) -> Self {
        Self {
            reader,
            patience,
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
        if self.waited >= self.patience {
            if self.bytes < SLOWEST_RATE * self.waited.as_secs() {
                return Err(io::Error::other(Error::Slow(self.patience)));
            }
            (self.waited, self.bytes) = (Duration::ZERO, 0);
        }
        read.map_err(|error| io::Error::other(Error::down(&error)))
    }
}
