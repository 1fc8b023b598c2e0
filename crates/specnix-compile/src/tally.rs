//! Counts one package step's compiles, and estimates what is left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use specnix_cache::Vouchers;

/// The makefiles of `cmake` print `[ 45%]`, and ninja `[12/480]`.
static SHARE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\[ *(\d{1,9})(?:%|/(\d{1,9}))\] ").expect("the pattern is valid")
});

/// Units differ a thousandfold in cost, so a few say nothing of more than this many times as many.
const MOST_EXTRAPOLATED: u32 = 200;

/// For each builder's URL, the units of which it ran steps, and the labels of those.
pub type RanOn = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// How many things were compiled, and how many came from the cache.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counts {
    /// Those that were compiled.
    pub run: usize,
    /// Those that came from the cache.
    pub reused: usize,
}

/// How far the compiles of one package step have come.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tally {
    /// Units that went through the cache.
    pub units: Counts,
    /// Units that ran whole.
    pub whole: usize,
    /// Those of them that have device code.
    pub whole_on_device: usize,
    /// Device compiles, by arch.
    pub arches: BTreeMap<String, Counts>,
    /// The processor time of the cached steps that ran.
    pub cpu: Duration,
    /// The most memory that one of them took, in bytes.
    pub peak_memory: u64,
    /// How many compile steps came from a shared cache, now or in an earlier build.
    pub fetched: usize,
    /// Who vouched for those, once the package step has ended.
    pub vouchers: Vouchers,
    /// What builders did for it, now or in an earlier build, once the package step has ended.
    pub ran_on: RanOn,
    /// The build tool's own measure, as a part and a whole.
    share: Option<(usize, usize)>,
    /// How many units the step had when it last succeeded.
    remembered: Option<usize>,
    /// When the first unit that was not reused began.
    work_began: Option<Instant>,
}

impl Tally {
    /// The device compiles of all arches together.
    pub fn on_device(&self) -> Counts {
        Counts {
            run: self.arches.values().map(|it| it.run).sum(),
            reused: self.arches.values().map(|it| it.reused).sum(),
        }
    }

    pub(super) fn new(remembered: Option<usize>) -> Self {
        Self {
            remembered,
            ..Self::default()
        }
    }

    /// Units so far, however they were made.
    pub fn done(&self) -> usize {
        self.units.run + self.units.reused + self.whole
    }

    /// An estimate of the units to come, from the build tool's log or else from the last build.
    pub fn left(&self) -> Option<usize> {
        match self.share {
            Some((part, whole)) if part > 0 => {
                Some(self.done() * whole.saturating_sub(part) / part)
            }
            _ => self.remembered?.checked_sub(self.done()),
        }
    }

    /// How long those will take, if none is reused and the pace holds.
    pub fn time_left(&self, now: Instant) -> Option<Duration> {
        let compiled = u32::try_from(self.units.run + self.whole).ok()?;
        let pace = (now - self.work_began?).checked_div(compiled)?;
        let left = u32::try_from(self.left()?).ok()?;
        (left / MOST_EXTRAPOLATED < compiled).then(|| pace.checked_mul(left))?
    }

    pub(super) fn count(&mut self, ran: bool, arches: &[(String, bool)], began: Instant) {
        self.units.count(ran);
        for (arch, ran) in arches {
            self.arches.entry(arch.clone()).or_default().count(*ran);
        }
        self.work_began = self.work_began.or(ran.then_some(began));
    }

    pub(super) fn count_whole(&mut self, has_device_code: bool, began: Instant) {
        self.whole += 1;
        self.whole_on_device += usize::from(has_device_code);
        self.work_began.get_or_insert(began);
    }

    pub(super) fn read_line(&mut self, line: &str) {
        if let Some(share) = SHARE.captures(line) {
            let number = |group| share.get(group).and_then(|text| text.as_str().parse().ok());
            self.share = number(1).zip(number(2).or(Some(100)));
        }
    }
}

impl Counts {
    fn count(&mut self, ran: bool) {
        self.run += usize::from(ran);
        self.reused += usize::from(!ran);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resumed_build_takes_its_pace_from_the_units_that_it_compiles() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut tally = Tally::new(Some(50));
        (0..8).for_each(|_| tally.count(false, &[], start));
        assert_eq!((tally.left(), tally.time_left(at(5))), (Some(42), None));
        (0..2).for_each(|_| tally.count(true, &[], at(5)));
        tally.read_line("[ 25%] Building CUDA object k.cu.o");
        assert_eq!(tally.left(), Some(30));
        assert_eq!(tally.time_left(at(25)), Some(Duration::from_mins(5)));
        tally.read_line("[10/16] Building CUDA object k.cu.o");
        assert_eq!(tally.left(), Some(6));
        tally.read_line("[10/37635] Building CUDA object k.cu.o");
        assert_eq!(tally.time_left(at(25)), None);
    }
}
