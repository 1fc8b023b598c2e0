//! What is remembered of a unit's last compile, and the reasons for the next.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::cache::{Cache, Withheld};
use super::unit::{Compiled, Unit};
use super::workspace::Entry;
use super::{Declined, lock};
use crate::digest::Digest;
use crate::store::{self, Store};

/// How many changed files or arguments are named before the rest are only counted.
const MOST_NAMED: usize = 5;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    /// The peak memory of each of its steps, by label.
    pub(super) peaks: BTreeMap<String, u64>,
    last: Option<Last>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Last {
    root: Digest,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    reads: Digest,
    arches: Vec<String>,
    #[serde(default)]
    device_libraries: String,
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
pub fn misses(store: &Store, step: &str) -> Result<Vec<Miss>, store::Error> {
    let text = match fs_err::read(Cache::open(store)?.report_of(step)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        text => text?,
    };
    // A kill can cut the last line short.
    let lines = serde_json::Deserializer::from_slice(&text).into_iter();
    Ok(lines.map_while(Result::ok).collect())
}

impl Unit<'_> {
    /// Says what differs from the last compile, and makes this one the last.
    pub(super) fn explain(&self, compiled: &Compiled) -> Result<Vec<String>, Declined> {
        let cache = &self.session.service.cache;
        let now = Last {
            root: self.session.root_key,
            args: self.call.args.clone(),
            env: self.env.clone(),
            reads: cache.add_reads(&compiled.reads)?,
            arches: compiled
                .arches
                .iter()
                .map(|(arch, _)| arch.clone())
                .collect(),
            device_libraries: compiled.device_libraries.clone(),
        };
        let Some(last) = lock(&self.history).last.replace(now.clone()) else {
            return Ok(vec!["it was never compiled before".into()]);
        };

        let mut reasons = Vec::new();
        if last.root != now.root {
            reasons.push("the compiler or another package of the root changed".into());
            let changed = changed_libraries(&last.device_libraries, &now.device_libraries);
            reasons.extend(at_most(
                changed.map(|path| format!("the device library {path} changed")),
            ));
        }
        if last.arches != now.arches {
            let (old, new) = (last.arches.join(","), now.arches.join(","));
            reasons.push(format!("the arch list changed from {old} to {new}"));
            let mut arches = compiled.arches.iter();
            let ran_again = arches.any(|(arch, ran)| *ran && last.arches.contains(arch));
            if ran_again && self.needs(Withheld::ArchList) {
                reasons.push(
                    "its text depends on the whole arch list (__CUDA_ARCH_LIST__), as that of CUB \
                     and Thrust does"
                        .into(),
                );
            }
        }
        let only_in = |these: &[String], those: &[String], what: &str| {
            let names_arch = |arg: &str| arg.contains("arch=") && last.arches != now.arches;
            let own = these
                .iter()
                .filter(|arg| !those.contains(arg) && !names_arch(arg));
            at_most(own.map(|arg| format!("the argument `{arg}` {what}")))
        };
        reasons.extend(only_in(&now.args, &last.args, "is new"));
        reasons.extend(only_in(&last.args, &now.args, "is gone"));
        let names = last
            .env
            .keys()
            .chain(now.env.keys().filter(|n| !last.env.contains_key(*n)));
        let changed = names.filter(|name| last.env.get(*name) != now.env.get(*name));
        reasons.extend(changed.map(|name| format!("the variable {name} changed")));
        if let Some(reads) = cache.reads(&last.reads) {
            reasons.extend(at_most(self.snapshot.changes(&reads).map(describe)));
        }
        if reasons.is_empty() {
            reasons.push(if last.args == now.args {
                "its entry in the cache was damaged or gone".into()
            } else {
                "the order of its arguments changed".into()
            });
        }
        Ok(reasons)
    }
}

/// The paths that two outputs of `sha256sum` both have, with different hashes.
fn changed_libraries<'a>(old: &'a str, new: &'a str) -> impl Iterator<Item = &'a str> {
    let files = |text: &'a str| text.lines().filter_map(|line| line.split_once("  "));
    files(new).filter_map(move |(hash, path)| {
        let differs = files(old).any(|(was, same)| same == path && was != hash);
        differs.then_some(path)
    })
}

fn describe((path, old, new): (&str, &Entry, Option<Entry>)) -> String {
    match (old, new) {
        (Entry::Absent, _) => format!("{path} is new, and was looked for before"),
        (_, None | Some(Entry::Absent)) => format!("{path} is gone"),
        _ => format!("{path} changed"),
    }
}

fn at_most(mut reasons: impl Iterator<Item = String>) -> Vec<String> {
    let mut named: Vec<_> = reasons.by_ref().take(MOST_NAMED).collect();
    let more = reasons.count();
    named.extend((more > 0).then(|| format!("and {more} more like these")));
    named
}
