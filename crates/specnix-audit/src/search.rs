//! Finds which variation changes which file, by running one step again with one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use miette::{IntoDiagnostic, Result};
use specnix_base::digest::Digest;
use specnix_build::{Variation, Vary};

use super::rebuild_store::Rebuilt;
use super::variations::name_of;
use super::{Audit, Blame, Culprit, Outputs, Step, scope};

/// A hash of each file and link of an output, by its path in there. A folder has none.
#[derive(Default)]
struct FileHashes(BTreeMap<String, Option<Digest>>);

impl FileHashes {
    fn of(output: &Path) -> Result<Self> {
        let mut entries = BTreeMap::new();
        for entry in walkdir::WalkDir::new(output).follow_root_links(false) {
            let entry = entry.into_diagnostic()?;
            let hash = (!entry.file_type().is_dir()).then(|| specnix_store::nar_hash(entry.path()));
            let path = entry.path().strip_prefix(output).into_diagnostic()?;
            entries.insert(path.to_string_lossy().into_owned(), hash.transpose()?);
        }
        Ok(Self(entries))
    }

    /// The paths at which the two are not the same.
    fn changes(&self, other: &Self) -> BTreeSet<String> {
        let paths = self.0.keys().chain(other.0.keys());
        let changed = paths.filter(|path| self.0.get(*path) != other.0.get(*path));
        changed.cloned().collect()
    }
}

impl Audit<'_> {
    /// What makes a step differ. It stops once single variations account for all that the whole
    /// variation changed.
    pub(super) fn search(
        &self,
        step: &Step,
        given: &Outputs,
        rebuilt: &Rebuilt,
        whole: &Variation,
    ) -> Result<Vec<Culprit>> {
        let (graph, id) = (&self.plan.graph, &step.id);
        let given = self.with_rebuilt_inputs(step, given, rebuilt)?;
        let attempt = |vary: Option<Vary>| {
            let what = vary.map_or("nothing", name_of);
            (self.announce)(&format!("looking for the cause in {id}: varying {what}"));
            let variation = vary.into_iter().collect();
            self.rebuild_here(std::slice::from_ref(id), &given, &variation)
        };
        let listing = |attempt: &Rebuilt| FileHashes::of(&attempt.files(graph, id));

        let mut culprits = Vec::new();
        let mut blame = |blame, files: BTreeSet<String>| {
            let files: Vec<_> = files.into_iter().collect();
            culprits.extend((!files.is_empty()).then_some(Culprit { blame, files }));
        };
        let plain = attempt(None)?;
        let usual = listing(&plain)?;
        let mut unsteady = BTreeSet::new();
        let mut foreign = None;
        if let Some(claim) = step.claims.iter().find(|it| it.output != plain.hashes[id]) {
            unsteady = usual.changes(&listing(&attempt(None)?)?);
            blame(Blame::Chance, unsteady.clone());
            let scratch = plain.second.scratch_dir();
            foreign = match self.claimed_files(&step.name, claim, &step.claims, scratch)? {
                Some(files) => Some(&usual.changes(&FileHashes::of(&files)?) - &unsteady)
                    .filter(|files| !files.is_empty()),
                None => unsteady.is_empty().then(BTreeSet::new),
            };
        } else {
            // These are the claimed files, which the explanation may otherwise lack.
            plain.keep(graph, id, &self.engine.store)?;
        }

        let varied = listing(rebuilt)?;
        let mut open = &usual.changes(&varied) - &unsteady;
        let mut blamed = BTreeSet::new();
        // Every attempt has a store of its own, so that one cannot be varied alone.
        for vary in whole.iter().filter(|it| *it != Vary::StoreLocation) {
            if open.is_empty() {
                break;
            }
            let single = listing(&attempt(Some(vary))?)?;
            let changed = &usual.changes(&single) - &unsteady;
            open.retain(|path| single.0.get(path) != varied.0.get(path));
            blamed.extend(changed.iter().cloned());
            blame(Blame::Variation(vary), changed);
        }
        blame(Blame::Combination, &open - &blamed);
        culprits.extend(foreign.map(|files| Culprit {
            blame: Blame::Claim,
            files: files.into_iter().collect(),
        }));
        Ok(culprits)
    }

    /// What is given, and the rebuilt steps below this one, whose inputs are put into the store.
    fn with_rebuilt_inputs(
        &self,
        step: &Step,
        given: &Outputs,
        rebuilt: &Rebuilt,
    ) -> Result<Outputs> {
        let graph = &self.plan.graph;
        for input in scope::inputs_of(graph, &step.id) {
            if rebuilt.hashes.contains_key(input)
                && !self.engine.store.contains(&rebuilt.path(graph, input))
            {
                rebuilt.keep(graph, input, &self.engine.store)?;
            }
        }
        let mut known = given.clone();
        known.extend(rebuilt.outputs.clone());
        Ok(known)
    }
}
