//! `specnix build`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use humansize::{DECIMAL, format_size};
use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;

use super::debug::DebugArgs;
use super::request::{Request, TargetArgs, show_notices};
use super::{Context, Printer};
use crate::build::Outcome;
use crate::draft;
use crate::plan::{NodeId, Recipe};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A target of the project, or a FILE.spec
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<String>,
    /// The link to the result; further targets get LINK-2, LINK-3…
    #[arg(
        short = 'o',
        long = "out-link",
        value_name = "LINK",
        default_value = "result"
    )]
    link: PathBuf,
    /// Say what would be downloaded and built, and build nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    settings: TargetArgs,
    #[command(flatten)]
    debug: DebugArgs,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let request = args
        .debug
        .apply(args.settings.plan(context, &args.targets)?)?;
    let Request {
        workshop,
        plan,
        names,
    } = &request;
    show_notices(printer, plan);

    let targets = || names.iter().map(|name| &plan.targets[name]);
    // A view is of no use without the paths that it links to.
    let mut goals: Vec<_> = targets().map(|target| target.view.clone()).collect();
    goals.extend(
        targets()
            .flat_map(|target| plan.graph[&target.view].recipe.inputs())
            .cloned(),
    );
    if args.dry_run {
        return dry_run(printer, &request, &goals);
    }
    // Better to refuse now than after an hour of compiling.
    let links: Vec<_> = (0..names.len())
        .map(|index| numbered(&args.link, index))
        .collect();
    links.iter().try_for_each(|link| check_replaceable(link))?;

    let outcome = workshop.build(plan, &goals)?;
    let path_of = |id| &outcome.outputs[id].path;
    for (target, link) in targets().zip(&links) {
        draft::link(link, &workshop.store.real_path(path_of(&target.view))).into_diagnostic()?;
        let joined = plan.graph[&target.view].recipe.inputs().into_iter();
        let kept = joined.chain(target.payloads.values()).map(path_of);
        workshop.store.add_root(link, kept)?;
    }
    report(printer, &request, &outcome, &links)
}

fn report(
    printer: &Printer,
    request: &Request,
    outcome: &Outcome,
    links: &[PathBuf],
) -> Result<()> {
    let Request {
        workshop,
        plan,
        names,
    } = request;
    let Outcome {
        built,
        reused,
        downloaded,
        outputs,
        ..
    } = outcome;
    printer.status(format_args!(
        "{built} steps built, {reused} reused, {downloaded} downloaded"
    ));

    let mut described = Vec::new();
    for (name, link) in names.iter().zip(links) {
        let target = &plan.targets[name];
        let path = workshop.store.real_path(&outputs[&target.view].path);
        if !printer.json {
            printer.data(format_args!("{} -> {}", link.display(), path.display()))?;
        }
        let payloads = target.payloads.iter();
        let payloads: BTreeMap<_, _> = payloads
            .map(|(name, id)| (name, &outputs[id].path))
            .collect();
        let builds: Vec<_> = plan
            .builds_of(target)
            .into_iter()
            .map(|(_, it)| it)
            .collect();
        let path = path.display().to_string();
        described.push(json!({"name": name, "path": path, "payloads": payloads, "builds": builds}));
    }
    if printer.json {
        printer.data_json(&json!({
            "targets": described,
            "steps": {"built": built, "reused": reused, "downloaded": downloaded},
            "device_compiles": outcome.device_compiles,
        }))?;
    }
    Ok(())
}

fn dry_run(printer: &Printer, request: &Request, goals: &[NodeId]) -> Result<()> {
    let graph = &request.plan.graph;
    let forecast = request.workshop.executor().dry_run(graph, goals)?;
    let downloads: Vec<_> = forecast.download.iter().map(|(id, _)| id).collect();
    if printer.json {
        return printer.data_json(&json!({
            "build": forecast.build,
            "download": downloads,
            "download_bytes": forecast.download_bytes(),
            "reused": forecast.reused,
        }));
    }
    let is_unpack = |id: &&NodeId| matches!(graph[id].recipe, Recipe::Unpack { .. });
    let (unpacks, scripts): (Vec<_>, Vec<_>) = forecast.build.iter().partition(is_unpack);
    if printer.verbose {
        downloads
            .iter()
            .try_for_each(|id| printer.data(format_args!("download {id}")))?;
    }
    for id in &scripts {
        printer.data(format_args!("build {}", graph[id].name))?;
    }
    printer.data(format_args!(
        "would download {} files ({}), unpack {} packages and run at most {} steps; {} are reused",
        downloads.len(),
        format_size(forecast.download_bytes(), DECIMAL),
        unpacks.len(),
        scripts.len(),
        forecast.reused
    ))
}

fn numbered(link: &Path, index: usize) -> PathBuf {
    // Collecting the parts drops a final `/`, with which the link would be followed.
    let mut name = link.components().collect::<PathBuf>().into_os_string();
    if index > 0 {
        name.push(format!("-{}", index + 1));
    }
    name.into()
}

fn check_replaceable(link: &Path) -> Result<()> {
    if link.exists() && !link.is_symlink() {
        let cure = "move it away, or name another link with `-o LINK`";
        return Err(miette!(
            help = cure,
            "{} exists and is not a link",
            link.display()
        ));
    }
    Ok(())
}
