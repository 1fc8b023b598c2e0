//! Pushes what some targets are made of to a cache: while they are built, or afterwards.

mod licences;
mod paths;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc;
use std::thread;

use miette::{Diagnostic, IntoDiagnostic, Result, WrapErr};
pub use report::{LinkedIn, Pushed};
use specnix_build::{Executor, Made, Outcome, Output, compiles_of};
use specnix_cache::{Claim, Pusher, Topic};
use specnix_compile::{ActionPush, Compiles, Content};
use specnix_manifest::CacheSetting;
use specnix_plan::{Graph, NodeId, Plan, Recipe};
use specnix_resolve::Lock;
use specnix_store::{Store, StorePath};

use super::nix_paths::nix_paths;
use super::{ProjectEngine, downloads_of, failure};

/// What to push.
#[derive(Debug, Clone, Copy)]
pub struct PushOrder<'a> {
    /// The plan.
    pub plan: &'a Plan,
    /// The pins that it was made from, which state the licences.
    pub lock: &'a Lock,
    /// The targets' names.
    pub targets: &'a [String],
    /// The cache's settings.
    pub setting: &'a CacheSetting,
    /// Whether to leave out sources and the packages of roots.
    pub results_only: bool,
}

/// A cache did not take something.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("cannot push to {cache}")]
#[diagnostic(forward(source))]
pub struct PushError {
    /// The cache.
    pub cache: String,
    /// Why not.
    pub source: specnix_cache::Error,
}

/// One push that is under way.
pub struct Push<'a> {
    engine: &'a ProjectEngine<'a>,
    order: PushOrder<'a>,
    uploads: Uploads<'a>,
}

/// The part of a push that runs beside the build.
struct Uploads<'a> {
    graph: &'a Graph,
    store: &'a Store,
    executor: Executor<'a>,
    pusher: Pusher,
    /// The views, and what only Nix needs for them.
    goals: Vec<NodeId>,
    views: BTreeSet<NodeId>,
    payloads: BTreeSet<NodeId>,
    /// The nodes whose paths are to be pushed. Other steps leave only their records.
    wanted: BTreeSet<NodeId>,
    results_only: bool,
    /// `None` for a private cache.
    restricted: Option<BTreeMap<NodeId, String>>,
    /// The paths that Nix asks for, without mirrors and with them.
    nix: [BTreeMap<NodeId, StorePath>; 2],
    compiles: ActionPush,
    done: BTreeSet<NodeId>,
    report: Pushed,
    /// An outage, which ends the push, or else the first thing that was not taken.
    failure: Option<specnix_cache::Error>,
}

impl<'a> Push<'a> {
    /// Works out what may be pushed, and under which paths.
    pub fn new(
        engine: &'a ProjectEngine<'a>,
        order: PushOrder<'a>,
        pusher: Pusher,
    ) -> Result<Self> {
        let (plan, store) = (order.plan, &engine.store);
        let targets = || order.targets.iter().map(|name| &plan.targets[name]);
        let views: BTreeSet<_> = targets().map(|target| target.view.clone()).collect();
        let downloads = targets().flat_map(|target| downloads_of(plan, target));
        let mut goals: Vec<_> = views.iter().cloned().chain(downloads).collect();
        // Where Nix needs the downloads of the tools, it can use them unpacked too.
        let mut tools = plan.graph.closure([&plan.tools]).into_iter();
        if tools
            .all(|id| goals.contains(id) || !matches!(plan.graph[id].recipe, Recipe::Download(_)))
        {
            goals.push(plan.tools.clone());
        }
        let closure = plan.graph.closure(&goals);

        let linked = views
            .iter()
            .flat_map(|view| plan.graph[view].recipe.inputs());
        let results: BTreeSet<_> = linked.chain(&views).chain(plan.builds.keys()).collect();
        let wanted = closure.iter().copied();
        let wanted = wanted.filter(|id| !order.results_only || results.contains(id));
        let patterns = order.setting.withhold.iter().map(|text| {
            let pattern = glob::Pattern::new(text).into_diagnostic();
            pattern.wrap_err_with(|| format!("`withhold` holds the unusable pattern {text}"))
        });
        let patterns = patterns.collect::<Result<Vec<_>>>()?;
        let restricted = (!order.setting.private)
            .then(|| licences::restricted(plan, order.lock, &closure, &patterns));
        let nix = |has_mirrors| nix_paths(plan, &engine.results, store, &goals, has_mirrors);
        let uploads = Uploads {
            graph: &plan.graph,
            store,
            executor: engine.executor(),
            wanted: wanted.cloned().collect(),
            payloads: (targets().flat_map(|it| it.payloads.values().cloned())).collect(),
            results_only: order.results_only,
            restricted,
            nix: [nix(false)?, nix(true)?],
            compiles: ActionPush::new(store)?,
            done: BTreeSet::new(),
            report: Pushed {
                cache: pusher.storage().to_string(),
                ..Pushed::default()
            },
            failure: None,
            views,
            goals,
            pusher,
        };
        Ok(Self {
            engine,
            order,
            uploads,
        })
    }

    /// The downloads that belong in the cache, and that neither it nor this store has. Also the
    /// withheld packages that this store lacks, whose files are looked for in what is pushed.
    pub fn lacking_downloads(&self) -> Result<Vec<NodeId>> {
        let uploads = &self.uploads;
        let outputs = uploads.outputs().map_err(|error| uploads.explain(error))?;
        let mut lacking = uploads.goals.clone();
        lacking.retain(|id| {
            uploads.graph[id].recipe.pinned_hash().is_some()
                && uploads.wanted.contains(id)
                && uploads.restriction(id).is_none()
                && !uploads.store.contains(&outputs[id].path)
        });
        let has = |id: &NodeId| matches!(uploads.pusher.find(&outputs[id].path), Ok(Some(_)));
        let mut present = specnix_base::parallel::in_parallel(&lacking, has).into_iter();
        lacking.retain(|_| present.next() == Some(false));
        let vendors = uploads.vendor_packages(&outputs);
        let absent = vendors.filter(|(_, place)| place.is_none());
        lacking.extend(absent.map(|(id, _)| id.clone()));
        Ok(lacking)
    }

    /// Builds, and uploads each result as it finishes. Even a build that fails leaves its work.
    pub fn build(&mut self, goals: &[NodeId]) -> Result<Outcome> {
        let (outbox, made) = mpsc::channel();
        let uploads = &mut self.uploads;
        thread::scope(|scope| {
            scope.spawn(move || {
                while let Ok(first) = made.recv() {
                    uploads.push(std::iter::once(first).chain(made.try_iter()).collect());
                }
            });
            let executor = self.engine.executor().with_outbox(outbox);
            let built = executor.build(&self.order.plan.graph, goals);
            built.map_err(|error| failure::explain(Some(self.engine), self.order.plan, error))
        })
    }

    /// Pushes all that is in the store and is not pushed yet. The error is the first that was met.
    pub fn finish(mut self) -> (Pushed, Option<PushError>) {
        let pushed = self.push_rest();
        let uploads = &mut self.uploads;
        uploads.note(pushed);
        uploads.report.bytes = uploads.pusher.bytes_sent();
        uploads.report.complete = uploads.failure.is_none();
        let failure = uploads.failure.take();
        let failure = failure.map(|error| uploads.explain(error));
        (self.uploads.report, failure)
    }

    fn push_rest(&mut self) -> Result<(), specnix_cache::Error> {
        let (plan, uploads) = (self.order.plan, &mut self.uploads);
        let outputs = uploads.outputs()?;
        let mut made: Vec<_> = outputs.keys().cloned().map(Made::Node).collect();
        for (id, output) in &outputs {
            let node = &plan.graph[id];
            if let Recipe::Run(run) = &node.recipe {
                made.push(Made::Compiles(compiles_of(&node.name, run, output.key)));
            }
        }
        uploads.push(made);
        // Nix takes a view only once it can have all that the view links to.
        uploads.push_nodes(uploads.views.clone())?;
        if uploads.failure.is_some() {
            return Ok(());
        }
        let mut records = Vec::new();
        for name in self.order.targets {
            let target = &plan.targets[name];
            let payloads = target.payloads.values().filter_map(|id| outputs.get(id));
            let size = |output: &Output| {
                specnix_cache::content_bytes(&uploads.store.real_path(&output.path))
            };
            let mut arches = BTreeSet::new();
            for payload in payloads.clone() {
                arches.extend(super::arches_in(uploads.store, payload)?);
            }
            if let Some(view) = outputs.get(&target.view) {
                records.push(uploads.pusher.sign(Claim::Target {
                    name: name.clone(),
                    arches: arches.iter().map(ToString::to_string).collect(),
                    view: view.path.to_string(),
                    bytes: payloads.map(size).sum::<Result<_, _>>()?,
                }));
            }
        }
        uploads.pusher.add_records(Topic::Targets, records)?;
        Ok(())
    }
}

impl Uploads<'_> {
    /// Pushes what has been made, but for the views. Compile steps are the dearest, and go first.
    fn push(&mut self, made: Vec<Made>) {
        let (mut nodes, mut compiles) = (BTreeSet::new(), BTreeSet::new());
        for made in made {
            match made {
                Made::Node(id) => nodes.extend((!self.views.contains(&id)).then_some(id)),
                Made::Compiles(of_step) => drop(compiles.insert(of_step)),
            }
        }
        for of_step in &compiles {
            let pushed = self.push_compiles(of_step);
            self.note(pushed);
        }
        let pushed = self.push_nodes(nodes);
        self.note(pushed);
    }

    fn push_compiles(&mut self, compiles: &Compiles) -> Result<(), specnix_cache::Error> {
        let mut restricted = self.restricted.iter().flat_map(BTreeMap::keys);
        if self.is_over() || restricted.any(|id| self.graph[id].name == compiles.name) {
            return Ok(());
        }
        let is_public = self.restricted.is_some();
        // Preprocessed and precompiled text may hold the headers of any package of the root.
        let steps = self.graph.iter().filter(|(_, it)| it.name == compiles.name);
        let below = self.graph.closure(steps.map(|(id, _)| id));
        let keeps_sources =
            self.results_only || below.iter().any(|id| self.restriction(id).is_some());
        let withhold = |file: Content<'_>| {
            (keeps_sources && file.is_source)
                || (is_public && licences::has_vendor_headers(file.bytes))
        };
        self.report.compile_steps += self.compiles.push(&self.pusher, compiles, &withhold)?;
        Ok(())
    }

    /// The content of the nodes, as far as this store knows it now.
    fn outputs(&self) -> Result<BTreeMap<NodeId, Output>, specnix_cache::Error> {
        let outputs = self.executor.known_outputs(self.graph, &self.goals);
        Ok(outputs.map_err(std::io::Error::other)?)
    }

    fn restriction(&self, id: &NodeId) -> Option<&String> {
        self.restricted.as_ref()?.get(id)
    }

    fn is_over(&self) -> bool {
        self.failure
            .as_ref()
            .is_some_and(specnix_cache::Error::is_outage)
    }

    fn note(&mut self, result: Result<(), specnix_cache::Error>) {
        if let Err(error) = result
            && (self.failure.is_none() || error.is_outage())
        {
            self.failure = Some(error);
        }
    }

    fn explain(&self, source: specnix_cache::Error) -> PushError {
        let cache = self.report.cache.clone();
        PushError { cache, source }
    }
}
