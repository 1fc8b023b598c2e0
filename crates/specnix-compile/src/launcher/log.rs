//! What came of each compile, as a line that its launcher adds to a file.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::{Compiles, Miss, Tally};

/// One compile.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LogLine {
    /// Why it was no hit.
    pub miss: Option<Miss>,
    /// What a push is to send for it.
    pub to_push: Option<Compiles>,
    pub(super) has_device_code: bool,
    /// Its device compiles, and whether each ran.
    pub(super) arches: Vec<(String, bool)>,
    pub(super) saved_milliseconds: u64,
}

/// The sums of a log.
#[derive(Debug, Default)]
pub struct Statistics {
    /// The compiles, and how each was made.
    pub tally: Tally,
    /// The processor time that the reused steps took when they ran.
    pub saved_milliseconds: u64,
    /// The units that were no hits.
    pub misses: Vec<Miss>,
}

impl FromIterator<LogLine> for Statistics {
    fn from_iter<T: IntoIterator<Item = LogLine>>(lines: T) -> Self {
        let (mut sums, now) = (Self::default(), Instant::now());
        for line in lines {
            if line.miss.as_ref().is_some_and(|it| it.whole) {
                sums.tally.count_whole(line.has_device_code, now);
            } else {
                sums.tally.count(line.miss.is_some(), &line.arches, now);
            }
            sums.saved_milliseconds = sums
                .saved_milliseconds
                .saturating_add(line.saved_milliseconds);
            sums.misses.extend(line.miss);
        }
        sums
    }
}
