//! What `build` and `wheel` share: their options, and one build with its push.

use miette::Result;
use specnix_build::Outcome;
use specnix_cache::{Pusher, Storage};
use specnix_manifest::CacheSetting;
use specnix_plan::{NodeId, Recipe};
use specnix_project::{ProjectEngine, Push, PushError, PushOrder, Pushed};

use super::Printer;
use super::build_summary::{Summary, described_targets};
use super::debug::DebugArgs;
use super::provenance::{self, ProvenanceArgs};
use super::push::{PushArgs, show_pushed};
use super::request::{Request, TargetArgs, show_notices};

#[derive(clap::Args)]
#[command(mut_group("pushing", |group| group.requires("push")))]
pub(crate) struct BuildArgs {
    /// Only say what would be downloaded and built
    #[arg(long, help_heading = "Result options")]
    pub(crate) dry_run: bool,
    /// Also put the results into the Nix store
    #[arg(long, conflicts_with = "dry_run", help_heading = "Result options")]
    to_nix: bool,
    /// Upload each result to the first cache
    #[arg(long, conflicts_with = "dry_run", help_heading = "Result options")]
    push: bool,
    #[command(flatten)]
    pushing: PushArgs,
    #[command(flatten)]
    pub(crate) settings: TargetArgs,
    #[command(flatten)]
    debug: DebugArgs,
    #[command(flatten)]
    provenance: ProvenanceArgs,
}

/// The cache to push to, if there is one. The error is that cache's.
pub(crate) type Destination = Option<(CacheSetting, Result<Pusher, PushError>)>;

impl BuildArgs {
    /// Applies the options to a request, and shows what the user should know of it.
    pub(crate) fn prepare(&self, printer: &Printer, request: &mut Request) -> Result<Destination> {
        let destination = self.destination(printer, request)?;
        self.debug.apply(request)?;
        show_notices(printer, &request.plan);
        Ok(destination)
    }

    /// Opens the cache for `--push`. A push uses it up, so each build needs its own.
    pub(crate) fn destination(
        &self,
        printer: &Printer,
        request: &mut Request,
    ) -> Result<Destination> {
        let destination = self.push.then(|| {
            let caches = self.settings.caches(&request.engine.project)?;
            self.pushing.open(printer, caches, &mut request.engine)
        });
        destination.transpose()
    }

    /// Builds a request's targets. `deliver` gets the results before anything else can fail.
    pub(crate) fn build<T>(
        &self,
        printer: &Printer,
        request: &Request,
        destination: Destination,
        summary: &mut Summary,
        deliver: impl FnOnce(&Outcome) -> Result<T>,
    ) -> Result<T> {
        let (engine, plan, goals) = (&request.engine, &request.plan, request.goals());
        let pusher = destination.as_ref().and_then(|(_, it)| it.as_ref().ok());
        let pending = self.provenance.prepare(request, pusher)?;
        let (outcome, mut sent, delivery) = match destination {
            None => (engine.build(plan, &goals)?, None, None),
            Some((setting, pusher)) => {
                let order = self.pushing.order(request, &setting);
                let (outcome, sent, delivery) = build_and_push(engine, order, &goals, pusher)?;
                (outcome, Some(sent), delivery)
            }
        };
        let delivered = deliver(&outcome)?;
        for name in request.names.iter().filter(|_| self.to_nix) {
            let path = specnix_project::result_to_nix(engine, plan, name, &outcome)?;
            printer.status(format_args!("Nix has {name} at {path}"));
        }
        let found = printer.json.then(|| pending.found_arches(&outcome.outputs));
        let found = found.transpose()?;
        let statements = pending.sign(printer, &outcome.outputs)?;
        if let Some((storage, sent)) = delivery.zip(sent.as_mut()) {
            let result = storage.and_then(|it| provenance::push(printer, &it, &statements));
            sent.complete = result.is_ok();
            show_pushed(printer, sent);
            let refusal = result.or_else(|error| unless_outage(engine, error)).err();
            summary.refusal = summary.refusal.take().or(refusal);
        }
        show_unseen_compiles(printer, request, &outcome)?;

        let targets = found.map(|it| described_targets(request, &outcome, &statements, &it));
        summary.targets.extend(targets.into_iter().flatten());
        summary.statements.extend(statements);
        summary.add(&outcome, sent);
        self.provenance.write(&summary.statements)?;
        Ok(delivered)
    }
}

/// A cache that is out of reach costs a warning. One that refuses a result fails the command, but
/// only once the result is linked.
fn unless_outage(engine: &ProjectEngine, error: PushError) -> Result<(), PushError> {
    if !error.source.is_outage() {
        return Err(error);
    }
    engine.caches().give_up(&error.cache, &error.source);
    Ok(())
}

/// The cache that has taken everything, or why it has not. `None` if it was never in reach.
type Delivery = Option<Result<Storage, PushError>>;

fn build_and_push(
    engine: &ProjectEngine,
    order: PushOrder,
    goals: &[NodeId],
    pusher: Result<Pusher, PushError>,
) -> Result<(Outcome, Pushed, Delivery)> {
    match pusher {
        Ok(pusher) => {
            let storage = pusher.storage().clone();
            let mut push = Push::new(engine, order, pusher)?;
            let outcome = push.build(goals)?;
            let (report, failure) = push.finish();
            Ok((outcome, report, Some(failure.map_or(Ok(storage), Err))))
        }
        Err(error) => {
            let nothing = Pushed {
                cache: error.cache.clone(),
                ..Pushed::default()
            };
            unless_outage(engine, error)?;
            Ok((engine.build(order.plan, goals)?, nothing, None))
        }
    }
}

/// Names each package that was just built, and has GPU code from no compile that the cache saw.
fn show_unseen_compiles(printer: &Printer, request: &Request, outcome: &Outcome) -> Result<()> {
    let is_unseen = |build| {
        let output = outcome.outputs.get(build);
        output.is_some_and(|it| outcome.without_device_compiles.contains(&it.key))
    };
    for (id, output) in &outcome.outputs {
        if let Recipe::Run(run) = &request.plan.graph[id].recipe
            && let Some(package) = run.env.get("package")
            && run.inputs.get("build").is_some_and(is_unseen)
            && let Some(arch) = specnix_project::arches_in(&request.engine.store, output)?.first()
        {
            printer.warning(format_args!(
                "{package} has GPU code, as for {arch}, but the compile cache saw no GPU compile: \
                 unless that code was copied, each build pays for it again"
            ));
        }
    }
    Ok(())
}
