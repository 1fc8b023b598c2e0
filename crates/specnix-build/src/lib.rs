//! Walks the plan and runs its steps. It emits events and prints nothing.
//!
//! An [`Executor`] holds the settings. A `Survey` asks `StepResults` what the store lacks, the
//! `Substituter` downloads what caches have, and a `BuildRun` makes the rest, in the order of the
//! `schedule` and where the `Placement` says. Steps are keyed by the content of their inputs, so a
//! change that leaves an output alone stops there.

mod build_run;
mod distrust;
mod error;
mod event;
mod failure;
mod on_builder;
mod outcome;
mod placement;
mod results;
mod sandboxes;
mod schedule;
mod script;
mod silence;
mod substitute;
mod survey;
pub mod variation;
mod why;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use build_run::BuildRun;
pub use distrust::Distrust;
pub use error::Error;
pub use event::{Event, Events, Made, Work};
pub use failure::{Failure, Missing, Resource};
pub use outcome::{DeviceCompiles, Forecast, FromCache, Log, Outcome, Output};
use placement::Placement;
use results::{CacheAnswers, StepResults};
use script::Script;
pub use script::compiles_of;
use specnix_base::digest::Digest;
use specnix_cache::Caches;
use specnix_compile::Sampler;
use specnix_fetch::Fetcher;
use specnix_plan::{Graph, NodeId, Recipe};
use specnix_remote::Builders;
use specnix_sandbox::Request;
use specnix_store::Store;
use substitute::Substituter;
use survey::{Known, Survey};
pub use variation::{Variation, Vary};
pub use why::Why;

/// How to build. Nothing here enters a hash.
#[derive(Debug, Clone)]
pub struct Settings {
    /// How many steps run at once, and each script's `SPECNIX_JOBS`.
    pub jobs: NonZeroUsize,
    /// The folder that the paths of local files start in.
    pub project_dir: PathBuf,
    /// The output hashes that steps must give, by step key.
    pub expected: BTreeMap<Digest, Digest>,
    /// The specnix program, through which compilers reach the job slots and the compile cache.
    /// Without it they run as under Nix.
    pub compile_client: Option<PathBuf>,
    /// Whether compiles are split and cached. If not, each runs whole.
    pub compile_cache: bool,
    /// How long the build of one spec may take.
    pub time_limit: Option<Duration>,
}

impl Settings {
    /// One job for each processor, and no expected results.
    pub fn new(project_dir: impl Into<PathBuf>) -> Self {
        Self {
            jobs: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            project_dir: project_dir.into(),
            expected: BTreeMap::new(),
            compile_client: None,
            compile_cache: true,
            time_limit: None,
        }
    }
}

/// Builds the nodes of a graph into a store, without Nix.
pub struct Executor<'a> {
    store: &'a Store,
    fetcher: &'a Fetcher,
    settings: Settings,
    events: &'a dyn Events,
    builders: Option<Arc<Builders>>,
    variation: Option<&'a Variation>,
    sampler: Option<&'a Sampler>,
    keeps_failed: bool,
    runs_scripts: bool,
    caches: Caches,
    answers: CacheAnswers,
    outbox: Option<Sender<Made>>,
}

impl<'a> Executor<'a> {
    /// An executor that downloads through `fetcher`, and so is offline if that is.
    pub fn new(
        store: &'a Store,
        fetcher: &'a Fetcher,
        settings: Settings,
        events: &'a dyn Events,
    ) -> Self {
        Self {
            store,
            fetcher,
            settings,
            events,
            builders: None,
            variation: None,
            sampler: None,
            keeps_failed: false,
            runs_scripts: true,
            caches: Caches::default(),
            answers: CacheAnswers::default(),
            outbox: None,
        }
    }

    /// Has it take what it can from these caches, on the word of the keys that they trust.
    #[must_use]
    pub fn with_caches(mut self, caches: &Caches) -> Self {
        self.caches = caches.clone();
        self
    }

    /// Has it fail as soon as a script would have to run. It still downloads and unpacks.
    #[must_use]
    pub fn without_scripts(mut self) -> Self {
        self.runs_scripts = false;
        self
    }

    /// Has it send steps to these builders.
    #[must_use]
    pub fn with_builders(mut self, builders: Option<Arc<Builders>>) -> Self {
        self.builders = builders;
        self
    }

    /// Whether a failed build of a spec leaves its folders in its [`Store::kept_folder`].
    #[must_use]
    pub fn keeping_failed(mut self, keeps: bool) -> Self {
        self.keeps_failed = keeps;
        self
    }

    /// Has it tell of each thing that it makes, as soon as that is in the store.
    #[must_use]
    pub fn with_outbox(mut self, outbox: Sender<Made>) -> Self {
        self.outbox = Some(outbox);
        self
    }

    /// The settings that it builds with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// An executor for a second store, which takes no result from any cache. Compilers run whole
    /// and without the engine, as under Nix. `given` has the outputs of the steps not to run.
    #[must_use]
    pub fn for_rebuilding(
        &self,
        store: &'a Store,
        given: BTreeMap<Digest, Digest>,
        variation: &'a Variation,
        events: &'a dyn Events,
    ) -> Self {
        let mut settings = Settings::new(&self.settings.project_dir);
        (settings.jobs, settings.expected) = (self.settings.jobs, given);
        settings.time_limit = self.settings.time_limit;
        Self {
            variation: Some(variation),
            ..Self::new(store, self.fetcher, settings, events)
        }
    }

    /// This executor, for a second store, showing the sampler each compile that is cached. It uses
    /// no builder, since one of those may be what is in doubt.
    #[must_use]
    pub fn for_sampling(
        mut self,
        store: &'a Store,
        given: BTreeMap<Digest, Digest>,
        sampler: &'a Sampler,
    ) -> Self {
        (self.store, self.sampler) = (store, Some(sampler));
        (self.settings.expected, self.builders) = (given, None);
        self
    }

    /// Puts the goals into the store. The first failure stops the steps that are running.
    pub fn build(&self, graph: &Graph, goals: &[NodeId]) -> Result<Outcome, Error> {
        let mut outcome = Outcome::default();
        loop {
            let survey = self.substituter().substitute(graph, goals, &mut outcome)?;
            let foreseen = survey.known.outputs.clone();
            outcome = BuildRun::new(self, graph, survey).after(outcome).run()?;
            // A step that was made again and gave other bytes outdates what was taken above it.
            let is_as_foreseen = |(id, output)| outcome.outputs.get(id) == Some(output);
            if foreseen.iter().all(is_as_foreseen) {
                // A view links to its needs.
                let views = goals
                    .iter()
                    .filter(|id| Work::of(&graph[*id].recipe) == Some(Work::ToolStep));
                let shown = views.flat_map(|id| graph.needs(id)).chain(goals);
                let shown = shown.filter_map(|id| outcome.outputs.get(id));
                self.store.check_once(shown.map(|it| &it.path))?;
                return Ok(outcome);
            }
        }
    }

    /// Says what [`build`](Self::build) would do, and changes nothing.
    pub fn dry_run(&self, graph: &Graph, goals: &[NodeId]) -> Result<Forecast, Error> {
        Ok(Survey::with_caches(&self.results(), graph, &goals.iter().collect())?.forecast(graph))
    }

    /// The content of the goals and of all below them, as far as the store knows it. No cache is asked.
    pub fn known_outputs(
        &self,
        graph: &Graph,
        goals: &[NodeId],
    ) -> Result<BTreeMap<NodeId, Output>, Error> {
        Ok(self.known(graph, goals)?.outputs)
    }

    /// Builds the layers of a root, and returns their folders, the topmost first.
    pub fn layers(&self, graph: &Graph, root: &NodeId) -> Result<Vec<PathBuf>, Error> {
        let outputs = self.build(graph, std::slice::from_ref(root))?.outputs;
        let layers = graph.needs(root).into_iter().map(|it| &outputs[it].path);
        self.store.check_once(layers.clone())?;
        Ok(layers.map(|path| self.store.real_path(path)).collect())
    }

    /// Builds what a root step needs, and describes its sandbox without running it.
    ///
    /// Its `/build`, `/tmp` and `/out` lie in `folder`, and stay as they are if they exist.
    pub fn stage(&self, graph: &Graph, id: &NodeId, folder: &Path) -> Result<Request, Error> {
        let Recipe::Run(run) = &graph[id].recipe else {
            panic!("{id} is not a script");
        };
        let needs: Vec<_> = graph.needs(id).into_iter().cloned().collect();
        self.build(graph, &needs)?;
        let survey = Survey::of(&self.results(), graph, &needs)?;
        specnix_store::remove_tree(folder.join("step"))?;
        fs_err::create_dir_all(folder)?;
        let key = survey.known.key(graph, id).expect("its needs were built");
        let build = BuildRun::new(self, graph, survey);
        build.checked_inputs(id)?;
        let script = Script {
            key,
            build: &build,
            id,
            run,
            scratch: folder,
        };
        script.root_request(run.root.as_ref().expect("it is a root step"))
    }

    /// Explains each root step that the goals rest on, in the order of building.
    pub fn why(&self, graph: &Graph, goals: &[NodeId]) -> Result<Vec<Why>, Error> {
        why::explain(&self.results(), graph, goals)
    }

    /// The log of the last attempt at a script, whether it failed or not.
    pub fn log_of(&self, graph: &Graph, id: &NodeId) -> Result<Option<Log>, Error> {
        let known = self.known(graph, std::slice::from_ref(id))?;
        let current = known.key(graph, id).map(|key| Log {
            path: self.store.log_path(&key),
            current: true,
        });
        let earlier = Log {
            path: self.store.latest_log_path(&graph[id].name),
            current: false,
        };
        let mut logs = current.into_iter().chain([earlier]);
        Ok(logs.find(|log| log.path.exists()))
    }

    fn known(&self, graph: &Graph, goals: &[NodeId]) -> Result<Known, Error> {
        let closure = graph.closure(goals);
        Known::of(graph, &closure, |_, key| self.results().known_result(&key))
    }

    fn results(&self) -> StepResults<'_> {
        StepResults {
            store: self.store,
            expected: &self.settings.expected,
            caches: &self.caches,
            answers: &self.answers,
        }
    }

    fn substituter(&self) -> Substituter<'_> {
        Substituter {
            store: self.store,
            results: self.results(),
            events: self.events,
            runs_scripts: self.runs_scripts,
        }
    }

    fn placement(&self) -> Placement<'_> {
        Placement {
            jobs: self.settings.jobs,
            builders: self.builders.as_deref(),
            keeps_failed: self.keeps_failed,
        }
    }
}
