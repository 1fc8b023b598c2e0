//! The options and first steps that the commands on targets share.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use miette::{IntoDiagnostic, Result};
use specnix_manifest::Choice;
use specnix_plan::{NodeId, Plan, PlannedTarget};
use specnix_project::{
    Adjustments, LOCK_FILE, Options, Planned, Project, ProjectEngine, ProjectPlanner,
};
use specnix_resolve::{BUILTINS_VERSION, Lock};

use super::arch_option::ArchArg;
use super::builders::BuilderArgs;
use super::cache_options::{CacheArgs, CacheChoice};
use super::macros::MacroArgs;
use super::{Context, Printer};

pub(crate) const TARGET_HELP: &str =
    "A name from `specnix list`, a FILE.spec, or a folder with a CMakeLists.txt";

/// How to go about locking and building.
#[derive(Args, Default)]
pub(crate) struct WorkArgs {
    /// Run N jobs at once; no hash changes [default: one per processor]
    #[arg(short, long, value_name = "N", help_heading = "Work options")]
    jobs: Option<NonZeroUsize>,
    /// Stop a spec's build after TIME, such as 90min or 6h
    #[arg(long, value_name = "TIME", value_parser = super::quantity::age, help_heading = "Work options")]
    time_limit: Option<Duration>,
    /// Open no connection
    #[arg(long, help_heading = "Work options")]
    offline: bool,
    /// Pin the sources that the spec names, and not the manifest's replacements
    #[arg(long, help_heading = "Work options")]
    exact_sources: bool,
    /// Run every compile whole and uncached
    #[arg(long, help_heading = "Work options")]
    no_compile_cache: bool,
    #[command(flatten)]
    remote: BuilderArgs,
    #[command(flatten)]
    caches: CacheArgs,
}

/// What to change in the targets that are named.
#[derive(Args)]
pub(crate) struct TargetArgs {
    /// GPU architectures, such as 80,90a or "8.6;9.0" or `native`
    #[arg(long, value_name = "LIST", help_heading = "Target options")]
    pub(crate) arch: Option<ArchArg>,
    /// Skip %check
    #[arg(long, help_heading = "Target options")]
    nocheck: bool,
    #[command(flatten)]
    macros: MacroArgs,
    #[command(flatten)]
    pub(crate) work: WorkArgs,
}

/// One target, and what to change in it.
#[derive(Args)]
pub(crate) struct OneTarget {
    #[arg(help = TARGET_HELP)]
    pub(crate) target: String,
    #[command(flatten)]
    pub(crate) settings: TargetArgs,
}

/// The plan of the targets that a command names.
pub(crate) struct Request<'a> {
    pub(crate) engine: ProjectEngine<'a>,
    pub(crate) plan: Plan,
    /// The pins that the plan was made from.
    pub(crate) lock: Lock,
    /// The specs that were read for it, with the files that they include.
    pub(crate) spec_files: BTreeSet<PathBuf>,
    /// The targets' names, in the order given.
    pub(crate) names: Vec<String>,
}

impl<'a> Request<'a> {
    /// Says what is amiss with a plan's pins.
    pub(crate) fn new(
        context: &Context,
        engine: ProjectEngine<'a>,
        planned: Planned,
        choices: Vec<Choice>,
    ) -> Self {
        let printer = &context.printer;
        context.progress.name_steps(&planned.plan);
        if let Some(version) = planned.other_builtins {
            printer.warning(format_args!(
                "{LOCK_FILE} was made with version {version} of specnix's macros and wrappers, and \
                 this specnix has version {BUILTINS_VERSION}, so it can reuse nothing that was built \
                 with that lock; use your team's specnix, or move everyone on with `specnix lock`"
            ));
        }
        if engine.project.is_saved && !planned.unlocked.is_empty() {
            printer.warning(format_args!(
                "{} pins that this needs are not in {LOCK_FILE}, so another machine may get \
                 other versions; put the settings in specnix.toml and run `specnix lock`",
                planned.unlocked.len()
            ));
        }
        let is_new = |base: &&String| planned.unlocked.iter().any(|it| it.set == **base);
        for base in planned.lock.expired_bases().filter(is_new) {
            printer.warning(format_args!(
                "{base} is pinned from an index that is past its date, which this machine's apt allows"
            ));
        }
        for warning in &planned.warnings {
            printer.warning(warning);
        }
        for change in &planned.unlocked {
            printer.detail(change);
        }
        Self {
            engine,
            plan: planned.plan,
            lock: planned.lock,
            spec_files: planned.spec_files,
            names: choices.into_iter().map(|choice| choice.name).collect(),
        }
    }

    /// The first target, which for most commands is the only one.
    pub(crate) fn target(&self) -> &PlannedTarget {
        &self.plan.targets[&self.names[0]]
    }

    /// The targets' views, and the paths that they link to, without which they are of no use.
    pub(crate) fn goals(&self) -> Vec<NodeId> {
        let views = self.names.iter().map(|name| &self.plan.targets[name].view);
        let linked = (views.clone()).flat_map(|view| self.plan.graph[view].recipe.inputs());
        views.chain(linked).cloned().collect()
    }
}

impl WorkArgs {
    pub(crate) fn engine<'a>(
        &self,
        context: &'a Context,
        project: Project,
    ) -> Result<ProjectEngine<'a>> {
        let options = Options {
            jobs: self.jobs,
            offline: self.offline,
            exact_sources: self.exact_sources,
            compile_client: Some(std::env::current_exe().into_diagnostic()?),
            no_compile_cache: self.no_compile_cache,
            time_limit: self.time_limit,
        };
        if !self.offline {
            crate::mirror_prompt::ask_if_unknown(&context.printer, &project.manifest.mirrors)?;
        }
        let caches = self.caches.choose(&project, self.offline)?;
        let mut engine = ProjectEngine::new(project, context.store()?, options, &context.progress)?;
        engine.set_caches(caches.open_all(&context.printer)?);
        self.remote.add_to(engine, self.jobs, context)
    }
}

impl TargetArgs {
    /// The caches and keys that these options and the settings name.
    pub(crate) fn caches(&self, project: &Project) -> Result<CacheChoice> {
        self.work.caches.choose(project, self.work.offline)
    }

    /// The changes to the targets, but for the architectures.
    pub(crate) fn adjustments(&self) -> Adjustments {
        Adjustments {
            with: self.macros.with.clone(),
            without: self.macros.without.clone(),
            define: self.macros.define.clone(),
            undefine: self.macros.undefine.clone(),
            nocheck: self.nocheck,
            arches: None,
        }
    }

    pub(crate) fn plan<'a>(&self, context: &'a Context, targets: &[String]) -> Result<Request<'a>> {
        let (printer, mut adjustments) = (&context.printer, self.adjustments());
        let targets = &specnix_project::unpack_source_packages(targets, || context.store())?;
        let choose = |adjustments: &_| crate::folder_target::choose(context, targets, adjustments);
        if let Some(arch) = &self.arch {
            adjustments.arches = Some(arch.resolve(printer, || choose(&adjustments))?);
        }
        let (project, choices) = choose(&adjustments)?;
        let engine = self.work.engine(context, project)?;
        let planned = ProjectPlanner::new(&engine).plan(&choices)?;
        Ok(Request::new(context, engine, planned, choices))
    }
}

impl OneTarget {
    pub(crate) fn plan<'a>(&self, context: &'a Context) -> Result<Request<'a>> {
        self.settings
            .plan(context, std::slice::from_ref(&self.target))
    }
}

/// Prints the warnings, and each way in which a build is not the one that its spec describes.
pub(crate) fn show_notices(printer: &Printer, plan: &Plan) {
    show_warnings(printer, plan);
    for build in plan.builds.values() {
        let label = &build.label;
        for replacement in &build.replacements {
            printer.warning(format_args!("{label}: {replacement}"));
        }
        if let Some(reduced) = &build.reduced {
            printer.warning(format_args!("{label} is a reduced build: {reduced}"));
        }
    }
}

/// Prints what evaluating and planning the specs gave cause to warn of, each thing once.
pub(crate) fn show_warnings(printer: &Printer, plan: &Plan) {
    let mut shown = BTreeSet::new();
    for build in plan.builds.values() {
        let source = &build.unit.source;
        if build.unit.has_chosen_base
            && shown.insert((&source.shown_path, source.base().to_owned()))
        {
            let (name, base) = (&source.name, source.base());
            printer.status(format_args!("{name} names no base, and gets {base}"));
        }
        for warning in &source.warnings {
            if shown.insert((&source.shown_path, warning.to_string())) {
                printer.diagnostic(warning);
            }
        }
        for warning in &build.warnings {
            if shown.insert((&source.shown_path, warning.clone())) {
                printer.warning(format_args!("{}: {warning}", source.shown_path));
            }
        }
    }
}
