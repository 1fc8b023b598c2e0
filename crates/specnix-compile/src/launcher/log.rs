//! What came of each compile, as a line that its launcher adds to a file.

use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use specnix_base::json_lines;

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

impl Statistics {
    /// Adds up a log, which may not exist yet.
    pub fn of_log(log: &Path) -> Self {
        let (mut sums, now) = (Self::default(), Instant::now());
        for line in json_lines::read::<LogLine>(log) {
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
