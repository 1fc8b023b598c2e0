//! One build: makes each missing node in a scratch folder, and moves it into the store.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use specnix_base::digest::Digest;
use specnix_base::lock;
use specnix_cache::{Ledger, RemoteWork, Vouchers};
use specnix_compile::{Client, Compiles, Service, ServiceSettings, Tally};
use specnix_plan::{Graph, Local, NodeId, Recipe};
use specnix_sandbox::Usage;
use specnix_store::StorePath;

use super::sandboxes::Sandboxes;
use super::schedule::{self, Lane, Slots, Task};
use super::script::Script;
use super::survey::{Known, Survey};
use super::{Error, Event, Executor, Forecast, Made, Outcome, Output, Work};

/// Enough to hide a mirror's latency, and few enough to be polite to it.
const DOWNLOADS_AT_ONCE: NonZeroUsize = NonZeroUsize::new(8).unwrap();

/// A step holds about ten descriptors, and a process usually may hold 1,024.
const MOST_STEPS_AT_ONCE: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// The state that the steps of one build share.
pub(super) struct BuildRun<'a> {
    pub(super) executor: &'a Executor<'a>,
    pub(super) graph: &'a Graph,
    pub(super) sandboxes: Sandboxes,
    /// Started by the first root step.
    compiles: Mutex<Option<Arc<Service>>>,
    missing: Vec<&'a NodeId>,
    forecast: Forecast,
    known: Mutex<Known>,
    /// What has been built, reused and downloaded so far.
    counts: Mutex<Outcome>,
    /// For each script that has ended, by key: who vouched for its fetched compile steps, and what
    /// builders did.
    contributors: Mutex<BTreeMap<Digest, (Vouchers, RemoteWork)>>,
}

impl<'a> BuildRun<'a> {
    pub(super) fn new(executor: &'a Executor<'a>, graph: &'a Graph, survey: Survey<'a>) -> Self {
        Self {
            executor,
            graph,
            sandboxes: Sandboxes::default(),
            compiles: Mutex::default(),
            forecast: survey.forecast(graph),
            missing: survey.missing,
            known: Mutex::new(survey.known),
            counts: Mutex::new(Outcome {
                reused: survey.steps,
                ..Outcome::default()
            }),
            contributors: Mutex::default(),
        }
    }

    /// Counts on from what has been done towards the same goals.
    pub(super) fn after(self, mut earlier: Outcome) -> Self {
        earlier.reused = lock(&self.counts).reused.saturating_sub(earlier.built);
        *lock(&self.counts) = earlier;
        self
    }

    pub(super) fn run(self) -> Result<Outcome, Error> {
        if self.missing_work().next().is_some() {
            let store = self.executor.store;
            self.make_missing()
                .map_err(|error| error.or_full_disk(store.dir()))?;
        }
        let mut outcome = std::mem::take(&mut *lock(&self.counts));
        outcome.outputs = std::mem::take(&mut lock(&self.known).outputs);
        Ok(outcome)
    }

    pub(super) fn emit(&self, event: Event<'_>) {
        self.executor.events.emit(event);
    }

    /// Counts the compiles of the script of this key, which has succeeded.
    pub(super) fn count_compiles(&self, key: Digest, tally: &Tally) {
        let mut counts = lock(&self.counts);
        counts.device_compiles.whole += tally.whole_on_device;
        let on_device = tally.on_device();
        counts.device_compiles.run += on_device.run;
        counts.device_compiles.reused += on_device.reused;
        if tally.whole_on_device == 0 && tally.arches.is_empty() {
            counts.without_device_compiles.insert(key);
        }
        counts.from_cache.compile_steps += tally.fetched;
        let work = RemoteWork {
            package: None,
            compiles: tally.ran_on.clone(),
        };
        lock(&self.contributors).insert(key, (tally.vouchers.clone(), work));
    }

    /// Notes that the script of this key ran whole on a builder.
    pub(super) fn note_builder(&self, key: Digest, address: &str) {
        lock(&self.contributors).entry(key).or_default().1.package = Some(address.to_owned());
    }

    /// The content of a node that the running step needs.
    pub(super) fn output(&self, id: &NodeId) -> Output {
        lock(&self.known).outputs[id].clone()
    }

    /// Where that content is on this machine.
    pub(super) fn real_path(&self, id: &NodeId) -> PathBuf {
        self.executor.store.real_path(&self.output(id).path)
    }

    /// The paths that a step can read. It fails if one is damaged, which the output might not show.
    pub(super) fn checked_inputs(&self, id: &NodeId) -> Result<Vec<StorePath>, Error> {
        let (mut large, mut small) = (Vec::new(), Vec::new());
        for need in self.graph.needs(id) {
            match self.graph[need].recipe {
                Recipe::Root { .. } => {
                    let layers = self.graph.needs(need).into_iter();
                    large.extend(layers.map(|layer| self.output(layer).path));
                }
                Recipe::Unpack { .. } => large.push(self.output(need).path),
                _ => small.push(self.output(need).path),
            }
        }
        self.executor.store.check(&small)?;
        self.executor.store.check_once(&large)?;
        Ok([small, large].concat())
    }

    /// The job slots and the compile cache, if compilers have a way to reach them.
    pub(super) fn compiles(&self) -> Result<Option<Arc<Service>>, Error> {
        let (store, settings) = (self.executor.store, &self.executor.settings);
        let mut service = lock(&self.compiles);
        if let (None, Some(client)) = (&*service, &settings.compile_client) {
            let running = ServiceSettings {
                jobs: settings.jobs.get(),
                slots: self.executor.placement().all_slots().get(),
                splits: settings.compile_cache,
                remote: self.executor.builders.clone().map(|it| it as _),
            };
            let listener = (self.executor.outbox.clone()).map(|outbox| {
                Box::new(move |it: &Compiles| announce(&outbox, Made::Compiles(it.clone()))) as _
            });
            let (client, caches) = (Client::find(client)?, &self.executor.caches);
            *service = Some(Service::new(store, client, running, caches, listener)?.into());
        }
        Ok(service.clone())
    }

    fn missing_work(&self) -> impl Iterator<Item = Work> {
        self.missing
            .iter()
            .filter_map(|id| Work::of(&self.graph[*id].recipe))
    }

    fn make_missing(&self) -> Result<(), Error> {
        let store = self.executor.store;
        store.sweep()?;
        // Better to learn this now than after the downloads.
        let is_script = |work| matches!(work, Work::ToolStep | Work::RootStep);
        let is_download = |work| matches!(work, Work::Download(_));
        if self.missing_work().any(is_script) && self.missing_work().any(is_download) {
            specnix_sandbox::probe(store.scratch()?.path())?;
        }
        let all_slots = self.executor.placement().all_slots();
        let slots = Slots {
            network: DOWNLOADS_AT_ONCE,
            processor: self.executor.settings.jobs.min(MOST_STEPS_AT_ONCE),
            builders: all_slots.min(MOST_STEPS_AT_ONCE),
        };
        self.emit(Event::Planned(&self.forecast));
        let make = |index: usize, free_slot: &dyn Fn()| self.make(self.missing[index], free_slot);
        let result = schedule::run(&self.tasks(), slots, make, || self.sandboxes.stop_all());
        self.emit(Event::Ended);
        result
    }

    fn tasks(&self) -> Vec<Task> {
        let places: BTreeMap<_, _> = self.missing.iter().copied().zip(0..).collect();
        let size = |id: &NodeId| match &self.graph[id].recipe {
            Recipe::Download(file) => file.size,
            _ => u64::MAX,
        };
        let placement = self.executor.placement();
        let task = |&id: &&NodeId| {
            let (lane, weight) = match &self.graph[id].recipe {
                Recipe::Download(_) | Recipe::Git(_) => (Lane::Network, size(id)),
                Recipe::Unpack { archive, .. } => (Lane::Processor, size(archive)),
                _ if placement.builders_for(self.graph, id).is_some() => (Lane::Builders, u64::MAX),
                _ => (Lane::Processor, u64::MAX),
            };
            let needs = self.graph.needs(id).into_iter();
            let needs = needs.filter_map(|need| places.get(need).copied()).collect();
            Task {
                needs,
                lane,
                weight,
            }
        };
        self.missing.iter().map(task).collect()
    }

    fn make(&self, id: &NodeId, free_slot: &dyn Fn()) -> Result<(), Error> {
        let key = lock(&self.known).key(self.graph, id);
        let key = key.expect("a step's needs are known before it runs");
        let Some(work) = Work::of(&self.graph[id].recipe) else {
            lock(&self.known).roots.insert(id.clone(), key);
            return Ok(());
        };
        let _span = tracing::info_span!("step", name = self.graph[id].name, %key).entered();
        let (store, substituter) = (self.executor.store, self.executor.substituter());
        let _lock = store.lock(&key, || self.emit(Event::Waiting(id)))?;
        let output = if let Some(stored) = self.stored(id, key)? {
            tracing::debug!(path = %stored.path, "hit in the store");
            self.emit(Event::Reused(id, work));
            stored
        } else if let Some((fetched, bytes)) = substituter.substitute_late(self.graph, id, key)? {
            tracing::debug!(path = %fetched.path, bytes, "hit in a cache");
            self.emit(Event::Reused(id, work));
            let mut counts = lock(&self.counts);
            counts.from_cache.count(&self.graph[id].recipe, bytes);
            fetched
        } else {
            tracing::debug!("miss");
            self.emit(Event::Started(id, work));
            let start = Instant::now();
            let (output, usage) = self.produce(id, key, free_slot)?;
            let elapsed = start.elapsed();
            tracing::debug!(path = %output.path, ?elapsed, "stored");
            self.emit(Event::Finished {
                id,
                work,
                elapsed,
                usage,
            });
            let mut counts = lock(&self.counts);
            counts.downloaded += usize::from(matches!(work, Work::Download(_)));
            counts.built += usize::from(work.is_step());
            counts.reused = counts.reused.saturating_sub(work.is_step().into());
            if let Some(outbox) = &self.executor.outbox {
                announce(outbox, Made::Node(id.clone()));
            }
            output
        };
        lock(&self.known).outputs.insert(id.clone(), output);
        Ok(())
    }

    /// The node's content, if its inputs came out as before or another process has just made it.
    fn stored(&self, id: &NodeId, key: Digest) -> Result<Option<Output>, Error> {
        let node = &self.graph[id];
        let hash = match node.recipe.pinned_hash() {
            None => self.executor.results().known_result(&key)?,
            pinned => pinned,
        };
        let output = hash.map(|hash| Output::new(node, key, hash));
        Ok(output.filter(|output| self.executor.store.contains(&output.path)))
    }

    /// Calls `free_slot` once it has only the disk to wait for.
    fn produce(
        &self,
        id: &NodeId,
        key: Digest,
        free_slot: &dyn Fn(),
    ) -> Result<(Output, Option<Usage>), Error> {
        let Executor { store, fetcher, .. } = self.executor;
        let node = &self.graph[id];
        let inputs = self.checked_inputs(id)?;
        let scratch = store.scratch()?;
        let mut made = scratch.path().join("out");
        let mut usage = None;
        match &node.recipe {
            Recipe::Download(file) => {
                fetcher.download(file, &made, &|bytes| self.emit(Event::Received(id, bytes)))?;
            }
            Recipe::Git(tree) => fetcher.checkout(tree, &made)?,
            Recipe::Local(local) => self.copy_local(local, &made)?,
            Recipe::Text { text } => fs_err::write(&made, text)?,
            Recipe::Unpack { format, archive } => {
                specnix_fetch::unpack(*format, &self.real_path(archive), &made)?;
            }
            Recipe::Run(run) => {
                let script = Script {
                    build: self,
                    id,
                    key,
                    run,
                    scratch: scratch.path(),
                };
                let (path, used) = script.execute()?;
                (made, usage) = (path, Some(used));
            }
            Recipe::Root { .. } => unreachable!("a root needs no work"),
        }
        specnix_store::normalise(&made).map_err(|source| Error::Unstorable {
            step: node.name.clone(),
            source,
        })?;

        let pinned = node.recipe.pinned_hash();
        let hash = pinned.map_or_else(|| specnix_store::nar_hash(&made), Ok)?;
        let output = Output::new(node, key, hash);
        free_slot();
        // An unexpected output is kept, unrecorded, so that it can be compared with a good one.
        store.insert(&made, &output.path)?;
        if pinned.is_none() {
            self.record(id, &output, &inputs)?;
        }
        Ok((output, usage))
    }

    /// Records a step's output, if it is the expected one.
    fn record(&self, id: &NodeId, output: &Output, inputs: &[StorePath]) -> Result<(), Error> {
        let store = self.executor.store;
        let (node, key) = (&self.graph[id], output.key);
        if let Some(&expected) = self.executor.settings.expected.get(&key)
            && expected != output.hash
        {
            return Err(Error::Unexpected {
                step: node.name.clone(),
                expected,
                actual: output.hash,
                kept: store.real_path(&output.path),
            });
        }
        let (vouchers, work) = lock(&self.contributors).remove(&key).unwrap_or_default();
        Ledger(store).set_vouchers(&key, &vouchers)?;
        Ledger(store).set_remote_work(&key, &work)?;
        Ok(store.record(&key, &node.name, output.hash, inputs)?)
    }

    /// The copy is what gets hashed, since the original may be edited meanwhile.
    fn copy_local(&self, local: &Local, to: &Path) -> Result<(), Error> {
        let project = &self.executor.settings.project_dir;
        let from = project.join(&local.path);
        let actual = if local.folder {
            specnix_fetch::SourceFolder::of_project(project, &local.path)?.copy_to(to)?;
            specnix_store::nar_hash(to)?
        } else {
            specnix_store::copy_tree(&fs_err::canonicalize(&from)?, to)?;
            // The hash of a file's bytes says nothing of its mode, so it has only one.
            fs_err::set_permissions(to, Permissions::from_mode(0o444))?;
            Digest::of_reader(fs_err::File::open(to)?)?
        };
        if actual != local.sha256 {
            return Err(Error::LocalChanged {
                path: from,
                planned: local.sha256,
                actual,
            });
        }
        Ok(())
    }
}

fn announce(outbox: &Sender<Made>, made: Made) {
    if let Err(error) = outbox.send(made) {
        tracing::debug!(%error, "the push has ended, and reports its own failure");
    }
}
