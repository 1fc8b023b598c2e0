//! Compiles some cached units again, whole, and holds the cache's objects to what that gives.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Mutex;

use serde::Serialize;

use super::cached_runner::{CachedRunner, NO_INPUTS};
use super::graph::Compiled;
use super::unit::Unit;
use super::{Compiler, Declined, lock};

/// Tells one compile of a build from the others, and is the same each time the build runs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct UnitName {
    /// The step that it belongs to.
    pub step: String,
    /// The folder that the compiler runs in.
    pub folder: String,
    /// The source, as the command names it.
    pub source: String,
    /// The object, if the command names it.
    pub object: Option<String>,
}

/// What came of compiling a unit again.
#[derive(Debug)]
pub enum Recompiled {
    /// It gave the cache's files.
    Same,
    /// It gave another file.
    Differs {
        /// The cache's bytes.
        cached: Vec<u8>,
        /// The compiler's.
        fresh: Vec<u8>,
    },
    /// It gave nothing, for this reason.
    Failed(String),
}

/// Notes each unit that comes from the cache, and compiles those again that were drawn.
#[derive(Debug, Default)]
pub struct Sampler {
    drawn: BTreeSet<UnitName>,
    /// Each with whether a builder had a part in it.
    cached: Mutex<BTreeMap<UnitName, bool>>,
    recompiled: Mutex<BTreeMap<UnitName, Recompiled>>,
}

impl Sampler {
    /// A sampler that compiles these units again.
    pub fn of(drawn: BTreeSet<UnitName>) -> Self {
        Self {
            drawn,
            ..Self::default()
        }
    }

    /// The units that came from the cache, wholly or for some arches. With `remote`, only those
    /// of which a builder has run a step.
    pub fn cached(&self, remote: bool) -> BTreeSet<UnitName> {
        let cached = lock(&self.cached);
        let chosen = cached
            .iter()
            .filter(|(_, ran_there)| **ran_there || !remote);
        chosen.map(|(name, _)| name.clone()).collect()
    }

    /// Takes what came of each drawn unit that the build has reached.
    pub fn take_recompiled(&self) -> BTreeMap<UnitName, Recompiled> {
        std::mem::take(&mut lock(&self.recompiled))
    }

    pub(super) fn see(
        &self,
        step: &str,
        unit: &Unit<'_>,
        runner: &CachedRunner<'_>,
        compiled: &Compiled,
    ) {
        // gcc writes other bytes for a precompiled header each time. Its users are what counts.
        if compiled
            .reply
            .files
            .iter()
            .any(|(_, bytes)| bytes.starts_with(b"gpch"))
        {
            return;
        }
        let command = &unit.command;
        let name = UnitName {
            step: step.to_owned(),
            folder: unit.call.cwd.clone(),
            source: command.source.clone().unwrap_or_default(),
            object: command.output.clone(),
        };
        if self.drawn.contains(&name) {
            let found = recompile(unit, runner, compiled)
                .unwrap_or_else(|why| Recompiled::Failed(why.to_string()));
            let mut recompiled = lock(&self.recompiled);
            // A name may come twice, as configure's probes do. A bad result must not be replaced.
            if matches!(recompiled.get(&name), None | Some(Recompiled::Same)) {
                recompiled.insert(name, found);
            }
        } else if !compiled.ran || compiled.arches.iter().any(|(_, ran)| !ran) {
            lock(&self.cached).insert(name, !compiled.ran_on.is_empty());
        }
    }
}

/// Runs the caller's command as one action, which is never looked up.
fn recompile(
    unit: &Unit<'_>,
    runner: &CachedRunner<'_>,
    compiled: &Compiled,
) -> Result<Recompiled, Declined> {
    let mut action = unit.action();
    if action.compiler == Compiler::Clang {
        // Or it would write the object under a random name, and an action may rename nothing.
        action.args.push("-fno-temp-file".into());
    }
    let fresh = runner.run_uncached(&action, NO_INPUTS)?.reply.files;
    for (path, cached) in &compiled.reply.files {
        // A depfile's path is as the command spells it, and the others are resolved.
        let name = Path::new(path).file_name();
        let fresh = fresh
            .iter()
            .find(|(it, _)| Path::new(it).file_name() == name);
        let fresh = fresh.map(|(_, bytes)| &bytes[..]).unwrap_or_default();
        if fresh != cached {
            let (cached, fresh) = (cached.clone(), fresh.to_vec());
            return Ok(Recompiled::Differs { cached, fresh });
        }
    }
    Ok(Recompiled::Same)
}
