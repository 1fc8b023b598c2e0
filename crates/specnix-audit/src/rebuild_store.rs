//! The second store, in which steps run again and can find no earlier result.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr};
use specnix_base::digest::Digest;
use specnix_base::lock;
use specnix_build::{Event, Variation, Vary};
use specnix_plan::{Graph, NodeId};
use specnix_store::{Scratch, Store, StorePath};

use super::claims::Claims;
use super::variations::{OtherUmask, name_of};
use super::{Audit, Outputs};

/// A build just before must show another time, and zip files count seconds in twos.
const PAUSE: Duration = Duration::from_secs(2);

/// A store within a scratch folder of the user's own, which goes when this is dropped.
pub(super) struct RebuildStore {
    pub(super) store: Store,
    scratch: Scratch,
}

/// What the second builder gave.
pub(super) struct Rebuilt {
    pub(super) second: RebuildStore,
    pub(super) hashes: BTreeMap<NodeId, Digest>,
    /// With their keys, if specnix made them.
    pub(super) outputs: Outputs,
    /// What each script took, where that is known.
    pub(super) cpu_seconds: BTreeMap<NodeId, f64>,
}

impl RebuildStore {
    pub(super) fn open(first: &Store, variation: &Variation) -> Result<Self> {
        let scratch = first.scratch()?;
        variation.admit(scratch.path()).into_diagnostic()?;
        let store = Store::open(scratch.path().join("second store"))?;
        Ok(Self { store, scratch })
    }

    /// Links a path of another store in.
    pub(super) fn link_from(&self, from: &Store, path: &StorePath) -> Result<()> {
        let (there, here) = (from.real_path(path), self.store.real_path(path));
        if !here.is_symlink() {
            fs_err::os::unix::fs::symlink(there, here).into_diagnostic()?;
        }
        Ok(())
    }

    /// Makes its caches, the compile cache among them, those of another store.
    pub(super) fn share_caches(&self, with: &Store) -> Result<()> {
        // Collecting the parts drops the final `/`, which a link's name may not have.
        let here: PathBuf = self.store.cache_dir("")?.components().collect();
        specnix_store::remove_tree(&here).into_diagnostic()?;
        fs_err::os::unix::fs::symlink(with.cache_dir("")?, here).into_diagnostic()
    }

    /// A private folder on the same disk.
    pub(super) fn scratch_dir(&self) -> &std::path::Path {
        self.scratch.path()
    }
}

impl Rebuilt {
    /// For a builder that reports only what each step gave.
    pub(super) fn new(second: RebuildStore, hashes: BTreeMap<NodeId, Digest>) -> Self {
        Self {
            second,
            hashes,
            outputs: Outputs::new(),
            cpu_seconds: BTreeMap::new(),
        }
    }

    pub(super) fn path(&self, graph: &Graph, id: &NodeId) -> StorePath {
        StorePath::nar(&graph[id].name, &self.hashes[id])
    }

    /// Where a step's files lie. Of Nix's, only those that differ from a claim are here.
    pub(super) fn files(&self, graph: &Graph, id: &NodeId) -> PathBuf {
        self.second.store.real_path(&self.path(graph, id))
    }

    /// Copies a step's files into a store, unrecorded, so that they outlive the audit.
    pub(super) fn keep(&self, graph: &Graph, id: &NodeId, store: &Store) -> Result<PathBuf> {
        let (scratch, path) = (store.scratch()?, self.path(graph, id));
        let copy = scratch.path().join("copy");
        specnix_store::copy_tree(&self.files(graph, id), &copy)?;
        specnix_store::normalise(&copy)?;
        store.insert(&copy, &path)?;
        Ok(store.real_path(&path))
    }
}

/// The output of each step among these, by its key.
pub(super) fn by_key(outputs: &Outputs) -> BTreeMap<Digest, Digest> {
    outputs.values().map(|it| (it.key, it.hash)).collect()
}

impl Audit<'_> {
    /// Runs the steps in a second store. `given` knows all below them, and the store has their inputs.
    pub(super) fn rebuild_here(
        &self,
        steps: &[NodeId],
        given: &Outputs,
        variation: &Variation,
    ) -> Result<Rebuilt> {
        std::thread::sleep(PAUSE);
        let changes_umask = variation.has(Vary::Umask) || variation.has(Vary::User);
        let _umask = changes_umask.then(OtherUmask::set);
        let first = &self.engine.store;
        let second = RebuildStore::open(first, variation)?;
        for input in self.inputs(steps) {
            second.link_from(first, &given[&input].path)?;
        }
        let mut known = given.clone();
        known.retain(|id, _| !steps.contains(id));

        let cpu = Mutex::new(BTreeMap::new());
        let events = |event: Event<'_>| {
            if let Event::Finished { id, usage, .. } = event
                && let Some(usage) = usage
            {
                lock(&cpu).insert(id.clone(), usage.cpu.as_secs_f64());
            }
            self.events.emit(event);
        };
        let executor = self.engine.executor();
        let executor = executor.for_rebuilding(&second.store, by_key(&known), variation, &events);
        let built = executor.build(&self.plan.graph, steps);
        let outputs = self.keeping_log(built).wrap_err_with(|| {
            let varied: Vec<_> = variation.iter().map(name_of).collect();
            format!("the rebuild failed, varying: {}", varied.join(", "))
        })?;
        let hashes = steps.iter().map(|id| (id.clone(), outputs[id].hash));
        Ok(Rebuilt {
            hashes: hashes.collect(),
            outputs,
            cpu_seconds: cpu.into_inner().expect("noting does not panic"),
            second,
        })
    }

    /// Nix runs them under names that it has never seen, so it can reuse no result.
    pub(super) fn rebuild_with_nix(
        &self,
        steps: &[NodeId],
        given: &Outputs,
        claims: &Claims,
    ) -> Result<Rebuilt> {
        std::thread::sleep(PAUSE);
        let inputs = self.inputs(steps).into_iter();
        let inputs = inputs.map(|id| (id.clone(), given[&id].clone())).collect();
        let jobs = self.other_job_count();
        let outputs =
            specnix_project::rebuild_with_nix(self.engine, self.plan, steps, &inputs, jobs)?;
        let hashes = outputs.iter().map(|(id, output)| (id.clone(), output.hash));
        let second = RebuildStore::open(&self.engine.store, &Variation::default())?;
        let rebuilt = Rebuilt::new(second, hashes.collect());
        for (id, output) in &outputs {
            let place = rebuilt.files(&self.plan.graph, id);
            if claims.on(id).iter().any(|it| it.output != output.hash) && !place.exists() {
                output.copy_to(&place)?;
            }
        }
        Ok(rebuilt)
    }

    /// Moves a failed step's log out of the second store, which is about to go.
    pub(super) fn keeping_log(
        &self,
        built: Result<specnix_build::Outcome, specnix_build::Error>,
    ) -> Result<Outputs> {
        match built {
            Err(specnix_build::Error::Failed(mut failure)) => {
                let logs = self.engine.store.cache_dir("audit-logs")?;
                let kept = logs.join(format!("{}.log", failure.step));
                fs_err::rename(&failure.log, &kept).into_diagnostic()?;
                failure.log = kept;
                Err(specnix_build::Error::Failed(failure).into())
            }
            other => Ok(other?.outputs),
        }
    }
}
