//! A project with the means to lock, plan and build it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use miette::Result;
use specnix_build::{Events, Executor, Outcome, Settings};
use specnix_cache::Caches;
use specnix_fetch::{Addresses, Fetcher};
use specnix_manifest::Config;
use specnix_plan::{NodeId, Plan, Results};
use specnix_remote::{BuilderUsage, Builders};
use specnix_resolve::Resolver;
use specnix_store::Store;

use super::{Project, RESULTS_FILE, failure, files};

/// How to work on a project.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// How many jobs run at once, if not one for each processor.
    pub jobs: Option<NonZeroUsize>,
    /// Whether a download is an error.
    pub offline: bool,
    /// Whether replacements are refused, for the sources that the specs name.
    pub exact_sources: bool,
    /// The specnix program, through which compilers reach the job slots and the compile cache.
    pub compile_client: Option<PathBuf>,
    /// Whether every compile runs whole and uncached.
    pub no_compile_cache: bool,
    /// How long the build of one spec may take.
    pub time_limit: Option<Duration>,
}

/// A project, a store to build it in, and a way to download.
pub struct ProjectEngine<'a> {
    /// The project.
    pub project: Project,
    /// The store.
    pub store: Store,
    pub(super) fetcher: Fetcher,
    pub(super) options: Options,
    /// What steps must give.
    pub(super) results: Results,
    events: &'a dyn Events,
    keeps_failed: bool,
    builders: Option<Arc<Builders>>,
    caches: Caches,
}

impl<'a> ProjectEngine<'a> {
    /// Reads the user's configuration and the project's recorded results.
    pub fn new(
        project: Project,
        store: Store,
        options: Options,
        events: &'a dyn Events,
    ) -> Result<Self> {
        let addresses = Addresses::new(&Config::load()?.mirrors, &project.manifest.mirrors);
        let results = if project.is_saved {
            files::read_results(&project.file(RESULTS_FILE)?)?
        } else {
            None
        };
        let fetcher =
            Fetcher::new(addresses, options.offline).with_readable(project.readable.clone());
        fetcher.add_credentials(&project.manifest.credentials);
        Ok(Self {
            fetcher,
            results: results.unwrap_or_default(),
            project,
            store,
            options,
            events,
            builders: None,
            keeps_failed: false,
            caches: Caches::default(),
        })
    }

    /// Sets whether a failed build of a spec keeps its folders.
    pub fn keep_failed(&mut self, keeps: bool) {
        self.keeps_failed = keeps;
    }

    /// Sets the caches that its builds take from, and the keys that they trust. At first it has none.
    pub fn set_caches(&mut self, caches: Caches) {
        self.caches = caches;
    }

    /// Those caches.
    pub fn caches(&self) -> &Caches {
        &self.caches
    }

    /// Has its builds send steps to these builders.
    #[must_use]
    pub fn with_builders(mut self, builders: Builders) -> Self {
        self.builders = Some(builders.into());
        self
    }

    /// What each builder has done.
    pub fn builder_usage(&self) -> Vec<BuilderUsage> {
        self.builders.iter().flat_map(|it| it.usage()).collect()
    }

    /// A resolver for its project, which has read no index yet.
    pub fn resolver(&self) -> Result<Resolver<'_>> {
        let cache = self.store.cache_dir("indexes")?;
        Ok(Resolver::new(&self.project.manifest, &self.fetcher, cache))
    }

    /// An executor that holds steps to the recorded results.
    pub fn executor(&self) -> Executor<'_> {
        let defaults = Settings::new(&self.project.dir);
        let settings = Settings {
            jobs: self.options.jobs.unwrap_or(defaults.jobs),
            expected: self.results.expected(),
            compile_client: self.options.compile_client.clone(),
            compile_cache: !self.options.no_compile_cache,
            time_limit: self.options.time_limit,
            ..defaults
        };
        Executor::new(&self.store, &self.fetcher, settings, self.events)
            .keeping_failed(self.keeps_failed)
            .with_builders(self.builders.clone())
            .with_caches(&self.caches)
    }

    /// Builds nodes of a plan.
    pub fn build(&self, plan: &Plan, goals: &[NodeId]) -> Result<Outcome> {
        let built = self.executor().build(&plan.graph, goals);
        built.map_err(|error| failure::explain(Some(self), plan, error))
    }

    /// A build's error, with the line of the spec at which it failed if its log names one.
    pub fn explain(plan: &Plan, error: specnix_build::Error) -> miette::Report {
        failure::explain(None, plan, error)
    }
}
