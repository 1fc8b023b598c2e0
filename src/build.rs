//! `specnix build`

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use miette::Result;
use serde_json::{Value, json};
use specnix_attest::{FoundArches, SignedStatement};
use specnix_build::{FromCache, Outcome};
use specnix_cache::{Pusher, Storage};
use specnix_gpu::Arch;
use specnix_plan::{NodeId, Recipe, SpecBuild};
use specnix_project::{ProjectEngine, Push, PushError, PushOrder, Pushed};

use super::builders::show_usage;
use super::debug::DebugArgs;
use super::no_op::NoOp;
use super::printer::{counted, size};
use super::provenance::{self, ProvenanceArgs};
use super::push::{PushArgs, show_pushed};
use super::request::{Request, TargetArgs, show_notices};
use super::result_link::{self, ResultLink};
use super::{Context, Printer};

#[derive(clap::Args)]
#[command(mut_group("pushing", |group| group.requires("push")))]
pub(crate) struct Args {
    /// A target of the project, or a FILE.spec
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<String>,
    /// The link to the result; further targets get LINK-2, LINK-3…
    #[arg(short = 'o', long, value_name = "LINK", default_value = "result")]
    out_link: PathBuf,
    /// Say what would be downloaded and built, and build nothing
    #[arg(long)]
    dry_run: bool,
    /// Also put the results into the Nix store, so that `nix build` builds nothing
    #[arg(long, conflicts_with = "dry_run")]
    to_nix: bool,
    /// Upload each result to the first cache as it finishes
    #[arg(long, conflicts_with = "dry_run", help_heading = "Caches")]
    push: bool,
    #[command(flatten)]
    pushing: PushArgs,
    #[command(flatten)]
    settings: TargetArgs,
    #[command(flatten)]
    debug: DebugArgs,
    #[command(flatten)]
    provenance: ProvenanceArgs,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let no_op = NoOp::of::<Args>(context, &args.targets);
    if no_op.as_ref().map_or(Ok(false), NoOp::repeat)? {
        return Ok(());
    }
    let printer = &context.printer;
    let mut request = args.settings.plan(context, &args.targets)?;
    let destination = args.push.then(|| {
        let caches = args.settings.caches(&request.engine.project)?;
        args.pushing.open(printer, caches, &mut request.engine)
    });
    let destination = destination.transpose()?;
    args.debug.apply(&mut request)?;
    let (engine, plan, names) = (&request.engine, &request.plan, &request.names);
    show_notices(printer, plan);

    let goals = request.goals();
    if args.dry_run {
        return dry_run(printer, &request, &goals);
    }
    // Better to refuse now than after an hour of compiling.
    let places = result_link::places(&args.out_link, names.len())?;

    let pusher = destination.as_ref().and_then(|(_, it)| it.as_ref().ok());
    let pending = args.provenance.prepare(&request, pusher)?;

    let (outcome, mut sent, delivery) = match destination {
        None => (engine.build(plan, &goals)?, None, None),
        Some((setting, pusher)) => {
            let order = args.pushing.order(&request, &setting);
            let (outcome, sent, delivery) = build_and_push(engine, order, &goals, pusher)?;
            (outcome, Some(sent), delivery)
        }
    };
    let link = |(place, name): (_, &String)| ResultLink::new(place, plan, name, &outcome);
    let links: Vec<_> = places.into_iter().zip(names).map(link).collect();
    links.iter().try_for_each(|it| it.write(&engine.store))?;
    for name in names.iter().filter(|_| args.to_nix) {
        let path = specnix_project::result_to_nix(engine, plan, name, &outcome)?;
        printer.status(format_args!("Nix has {name} at {path}"));
    }
    let found = printer.json.then(|| pending.found_arches(&outcome.outputs));
    let found = found.transpose()?.unwrap_or_default();
    let statements = pending.sign(printer, &outcome.outputs)?;
    let refusal = delivery.map_or(Ok(()), |storage| {
        let result = storage.and_then(|it| provenance::push(printer, &it, &statements));
        if let Some(sent) = &mut sent {
            sent.complete = result.is_ok();
            show_pushed(printer, sent);
        }
        result.or_else(|error| unless_outage(engine, error))
    });
    let usage = engine.builder_usage();
    show_unseen_compiles(printer, &request, &outcome)?;
    show_counts(printer, &outcome);
    show_usage(printer, &usage);
    if printer.json {
        let Outcome {
            built,
            reused,
            downloaded,
            ..
        } = outcome;
        printer.data_json(&json!({
            "targets": described_targets(&request, &outcome, &statements, &found),
            "steps": {"built": built, "reused": reused, "downloaded": downloaded},
            "device_compiles": outcome.device_compiles,
            "builders": usage,
            "cache": outcome.from_cache,
            "push": sent,
        }))?;
    } else {
        for link in &links {
            let (place, path) = (link.place.display(), engine.store.real_path(&link.view));
            printer.data(format_args!("{place} -> {}", path.display()))?;
        }
    }
    if let Some(no_op) = no_op {
        no_op.remember(links, &statements);
    }
    Ok(refusal?)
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

fn show_counts(printer: &Printer, outcome: &Outcome) {
    printer.status(format_args!(
        "{} steps built, {} reused, {} downloaded",
        outcome.built, outcome.reused, outcome.downloaded
    ));
    let taken = outcome.from_cache;
    if taken != FromCache::default() {
        printer.status(format_args!(
            "from the cache: {}, {} ({}) and {}",
            counted(taken.steps, "step"),
            counted(taken.downloads, "download"),
            size(taken.bytes),
            counted(taken.compile_steps, "compile step"),
        ));
    }
}

fn described_targets(
    request: &Request,
    outcome: &Outcome,
    statements: &[SignedStatement],
    found: &[FoundArches],
) -> Value {
    let (plan, path_of) = (&request.plan, |id| &outcome.outputs[id].path);
    let described = |(index, name): (usize, &String)| {
        let target = &plan.targets[name];
        let payloads = target.payloads.iter().map(|(name, id)| (name, path_of(id)));
        let builds = plan.builds_of(target).into_iter();
        let builds = builds.map(|(id, build)| described_build(build, found[index].get(id)));
        json!({
            "name": name,
            "path": request.engine.store.real_path(path_of(&target.view)).display().to_string(),
            "payloads": payloads.collect::<BTreeMap<_, _>>(),
            "builds": builds.collect::<Value>(),
            "provenance": statements.get(index).map(|it| it.file.display().to_string()),
        })
    };
    request.names.iter().enumerate().map(described).collect()
}

/// A build's `arches` are those in the result's bytes, whatever its spec was given.
fn described_build(build: &SpecBuild, found: Option<&BTreeSet<Arch>>) -> Value {
    let mut value = json!(build);
    let table = value.as_object_mut().expect("a struct is a table");
    let requested = table.remove("arches");
    table.extend(requested.map(|it| ("requested_arches".to_owned(), it)));
    table.extend(found.map(|it| ("arches".to_owned(), json!(it))));
    value
}

fn dry_run(printer: &Printer, request: &Request, goals: &[NodeId]) -> Result<()> {
    let graph = &request.plan.graph;
    let forecast = request.engine.executor().dry_run(graph, goals)?;
    let downloads: Vec<_> = forecast.download.iter().map(|(id, _)| id).collect();
    let fetched: Vec<_> = forecast.fetch.iter().map(|(id, _)| id).collect();
    if printer.json {
        return printer.data_json(&json!({
            "fetch": fetched,
            "fetch_bytes": forecast.fetch_bytes(),
            "distrusted": forecast.distrust,
            "build": forecast.build,
            "download": downloads,
            "download_bytes": forecast.download_bytes(),
            "reused": forecast.reused,
        }));
    }
    let is_unpack = |id: &&NodeId| matches!(graph[id].recipe, Recipe::Unpack { .. });
    let (unpacks, scripts): (Vec<_>, Vec<_>) = forecast.build.iter().partition(is_unpack);
    if printer.verbose {
        printer.lines(downloads.iter().map(|id| format!("download {id}")))?;
    }
    for id in &fetched {
        if printer.verbose || matches!(graph[*id].recipe, Recipe::Run(_)) {
            printer.data(format_args!("fetch {}", graph[*id].name))?;
        }
    }
    if !fetched.is_empty() {
        let size = size(forecast.fetch_bytes());
        let paths = counted(fetched.len(), "path");
        printer.data(format_args!("would fetch {paths} ({size}) from the cache"))?;
    }
    for id in &scripts {
        printer.data(format_args!("build {}", graph[id].name))?;
    }
    printer.data(format_args!(
        "would download {} files ({}), unpack {} packages and run at most {} steps; {} are reused",
        downloads.len(),
        size(forecast.download_bytes()),
        unpacks.len(),
        scripts.len(),
        forecast.reused
    ))
}
