//! When the actions of one unit get their turn, and with how much memory.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use specnix_sandbox::Usage;

use super::{Action, Declined, Rank, lock};

/// For a kind of action that has never been measured.
const UNKNOWN_MEMORY: u64 = 500_000_000;

/// The most memory that actions took, by label.
pub(super) type Peaks = BTreeMap<String, u64>;

/// What the units of one build share.
#[derive(Debug, Default)]
pub(super) struct Scheduler {
    units: AtomicU64,
    peaks: Mutex<Peaks>,
}

/// One unit's rank among the others, and what its actions take.
pub(super) struct UnitSchedule<'a> {
    scheduler: &'a Scheduler,
    number: u64,
    caller_has_gone: &'a (dyn Fn() -> bool + Sync),
    has_failed: AtomicBool,
    /// Those of its last compile, and then of this one.
    pub(super) peaks: Mutex<Peaks>,
    /// What its actions have used.
    pub(super) usage: Mutex<Usage>,
}

impl Scheduler {
    pub(super) fn add_unit<'a>(
        &'a self,
        caller_has_gone: &'a (dyn Fn() -> bool + Sync),
    ) -> UnitSchedule<'a> {
        UnitSchedule {
            scheduler: self,
            number: self.units.fetch_add(1, Ordering::Relaxed),
            caller_has_gone,
            has_failed: AtomicBool::new(false),
            peaks: Mutex::default(),
            usage: Mutex::default(),
        }
    }
}

impl UnitSchedule<'_> {
    pub(super) fn rank(&self, turn: usize) -> Rank {
        (self.number, turn)
    }

    /// What the action took last time, or else the most that its kind has taken in this build.
    pub(super) fn memory(&self, action: &Action) -> u64 {
        let peak = |peaks| lock::<Peaks>(peaks).get(&action.label).copied();
        let known = peak(&self.peaks).or_else(|| peak(&self.scheduler.peaks));
        known.unwrap_or(UNKNOWN_MEMORY)
    }

    /// After a kill for memory, it takes all there is, and so runs alone.
    pub(super) fn memory_when_whole(&self, why: Option<&Declined>) -> u64 {
        if let Some(Declined::OutOfMemory { .. }) = why {
            return u64::MAX;
        }
        let known = lock(&self.peaks).values().max().copied();
        known.unwrap_or(UNKNOWN_MEMORY)
    }

    pub(super) fn note_usage(&self, action: &Action, usage: Usage) {
        let (label, peak) = (&action.label, usage.peak_memory);
        let mut total = lock(&self.usage);
        total.cpu += usage.cpu;
        total.peak_memory = peak.max(total.peak_memory);
        lock(&self.peaks).insert(label.clone(), peak);
        let mut peaks = lock(&self.scheduler.peaks);
        let most = peaks.entry(label.clone()).or_default();
        *most = peak.max(*most);
    }

    /// Ends its running actions soon.
    pub(super) fn stop(&self) {
        self.has_failed.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed) || (self.caller_has_gone)()
    }
}
