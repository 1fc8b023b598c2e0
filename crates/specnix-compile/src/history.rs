//! What is remembered of a unit's last compile, and the reasons for the next.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_sandbox::WORKING_FOLDER;
use specnix_store::Store;

use super::action_cache::{ActionCache, LocalCache};
use super::cached_runner::CachedRunner;
use super::files::{Reads, variable_change};
use super::graph::{self, Compiled};
use super::schedule::Peaks;
use super::unit::Unit;
use super::{Compiles, Declined, Snapshot, file_name, lock};

/// How many changed files or arguments are named before the rest are only counted.
const MOST_NAMED: usize = 5;

/// A unit's last compile.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct History {
    /// The key of the package step.
    step: Digest,
    cwd: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    reads: Option<Digest>,
    arches: Vec<String>,
    peaks: Peaks,
}

/// A command that did not simply come from the cache.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Miss {
    /// Its source.
    pub unit: String,
    /// Whether it ran whole and uncached.
    pub whole: bool,
    /// The arches that it was compiled for, leaving out those that were reused.
    pub arches: Vec<String>,
    /// What had changed since it was last compiled, or why it ran whole.
    pub reasons: Vec<String>,
}

/// The misses of the last run of the package step of this name, even if that was killed.
pub fn misses(store: &Store, step: &str) -> Result<Vec<Miss>, specnix_store::Error> {
    let text = match fs_err::read(LocalCache::open(store)?.report_of(step)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        text => text?,
    };
    // A kill can cut the last line short.
    let lines = serde_json::Deserializer::from_slice(&text).into_iter();
    Ok(lines.map_while(Result::ok).collect())
}

/// Takes a unit through the cache. If a compiler ran, it says why, and remembers this compile.
pub(super) fn compile(
    unit: &Unit<'_>,
    runner: &CachedRunner<'_>,
) -> Result<(Compiled, Option<Miss>), Declined> {
    let (cache, peaks) = (runner.cache, &runner.schedule.peaks);
    let last = History::of(unit, cache);
    lock(peaks).extend(last.iter().flat_map(|it| it.peaks.clone()));
    unit.check_environment(runner.snapshot)?;
    let compiled = graph::compile(unit, runner)?;
    // A launcher also remembers a unit that it first got from the team, to explain its next miss.
    if !compiled.ran && (last.is_some() || runner.snapshot.host().is_none()) {
        return Ok((compiled, None));
    }
    let now = History::new(unit, &compiled, lock(peaks).clone(), cache)?;
    let arches = compiled.arches.iter().filter(|(_, ran)| *ran);
    let miss = compiled.ran.then(|| Miss {
        unit: unit.name().to_owned(),
        whole: false,
        arches: arches.map(|(arch, _)| arch.clone()).collect(),
        reasons: now.changes_since(last.as_ref(), &compiled, cache, runner.snapshot),
    });
    now.save(unit, cache)?;
    Ok((compiled, miss))
}

impl Miss {
    pub(super) fn whole(unit: &str, reason: String) -> Self {
        Self {
            unit: unit.to_owned(),
            whole: true,
            arches: Vec::new(),
            reasons: vec![reason],
        }
    }
}

impl History {
    fn new(
        unit: &Unit<'_>,
        compiled: &Compiled,
        peaks: Peaks,
        cache: &ActionCache<'_>,
    ) -> io::Result<Self> {
        let reads = compiled.reads.as_ref().map(|it| cache.local().add_json(it));
        Ok(Self {
            step: cache.compiles.key,
            cwd: unit.call.cwd.clone(),
            args: unit.call.args.clone(),
            env: unit.env.clone(),
            reads: reads.transpose()?,
            arches: compiled.arches.iter().map(|it| it.0.clone()).collect(),
            peaks,
        })
    }

    /// That of this unit, or else of its namesake in another folder and an earlier build.
    fn of(unit: &Unit<'_>, cache: &ActionCache<'_>) -> Option<Self> {
        let [exact, namesake] = names(unit, &cache.compiles);
        let is_elsewhere = |it: &Self| it.cwd != unit.call.cwd || it.cwd == WORKING_FOLDER;
        let has_moved = |it: &Self| it.step != cache.compiles.key && is_elsewhere(it);
        (cache.local().note(&exact)).or_else(|| cache.local().note(&namesake).filter(has_moved))
    }

    fn save(&self, unit: &Unit<'_>, cache: &ActionCache<'_>) -> io::Result<()> {
        let names = names(unit, &cache.compiles);
        names
            .iter()
            .try_for_each(|about| cache.local().add_note(about, self))
    }

    /// Says what differs from the last compile.
    fn changes_since(
        &self,
        last: Option<&Self>,
        compiled: &Compiled,
        cache: &ActionCache<'_>,
        snapshot: &Snapshot<'_>,
    ) -> Vec<String> {
        let Some(last) = last else {
            return vec!["it was never compiled before".into()];
        };
        if last.cwd != self.cwd {
            return vec![format!(
                "its folder changed from {} to {}",
                last.cwd, self.cwd
            )];
        }
        let mut reasons = Vec::new();
        if last.arches != self.arches {
            let (old, new) = (last.arches.join(","), self.arches.join(","));
            reasons.push(format!("the arch list changed from {old} to {new}"));
            let mut arches = compiled.arches.iter();
            let ran_again = arches.any(|(arch, ran)| *ran && last.arches.contains(arch));
            if ran_again && compiled.needs_arch_list {
                reasons.push(
                    "its text depends on the whole arch list (__CUDA_ARCH_LIST__), as that of CUB \
                     and Thrust does unless the target sets `cub-by-arch = true`"
                        .into(),
                );
            }
        }
        let only_in = |these: &[String], those: &[String], what: &str| {
            let names_arch = |arg: &str| arg.contains("arch=") && last.arches != self.arches;
            let own = these
                .iter()
                .filter(|arg| !those.contains(arg) && !names_arch(arg));
            at_most(own.map(|arg| format!("the argument `{arg}` {what}")))
        };
        reasons.extend(only_in(&self.args, &last.args, "is new"));
        reasons.extend(only_in(&last.args, &self.args, "is gone"));
        let new_names = self.env.keys().filter(|it| !last.env.contains_key(*it));
        let names = last.env.keys().chain(new_names);
        let changed = names.filter(|name| last.env.get(*name) != self.env.get(*name));
        reasons.extend(changed.map(|name| variable_change(name)));
        if let Some(reads) = last.reads.and_then(|it| cache.json::<Reads>(&it)) {
            reasons.extend(at_most(reads.changes(snapshot)));
            let in_root = cache.json(&reads.root).unwrap_or_default();
            reasons.extend(at_most(snapshot.root_changes(&in_root)));
        }
        if reasons.is_empty() {
            reasons.push(if last.args == self.args {
                "its entry in the cache was damaged or gone".into()
            } else {
                "the order of its arguments changed".into()
            });
        }
        reasons
    }
}

/// What a unit's history is kept under: with its folders, and without.
fn names<'a>(unit: &'a Unit<'_>, compiles: &'a Compiles) -> [[&'a str; 4]; 2] {
    let output = unit.command.output.as_deref().unwrap_or_default();
    [
        [&compiles.package, &unit.call.cwd, unit.name(), output],
        [
            &compiles.package,
            "",
            file_name(unit.name()),
            file_name(output),
        ],
    ]
}

fn at_most(mut reasons: impl Iterator<Item = String>) -> Vec<String> {
    let mut named: Vec<_> = reasons.by_ref().take(MOST_NAMED).collect();
    let more = reasons.count();
    named.extend((more > 0).then(|| format!("and {more} more like these")));
    named
}
