//! `specnix wheel`

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, miette};
use specnix_build::Outcome;
use specnix_manifest::{Choice, MANIFEST_FILE, Manifest};
use specnix_project::{Adjustments, Planned, Project, ProjectEngine, ProjectPlanner};

use super::build_summary::Summary;
use super::building::BuildArgs;
use super::request::Request;
use super::wheel_matrix::{MatrixArgs, Targets};
use super::wheel_status::{CellState, MatrixStatus};
use super::{Context, Printer};

/// Where a package holds its wheels.
const WHEELS_DIR: &str = "usr/share/wheels";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// NAME==VERSION on PyPI, an sdist, a folder, or a project's target or source
    #[expect(clippy::doc_markdown, reason = "this is help for a terminal")]
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Where the wheels go
    #[arg(short, long, value_name = "DIR", default_value = "dist")]
    out_dir: PathBuf,
    /// Only write a project here, with the spec
    #[arg(long, conflicts_with_all = ["dry_run", "push", "to_nix"])]
    init: bool,
    #[command(flatten)]
    matrix: MatrixArgs,
    #[command(flatten)]
    build: BuildArgs,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let (printer, settings) = (&context.printer, &args.build.settings);
    let here = std::env::current_dir().into_diagnostic()?;
    let arch = settings.arch.as_ref();
    let arches = arch.map(|it| it.resolve_without_targets(printer));
    let (arches, mut adjustments) = (arches.transpose()?, settings.adjustments());
    let open = |project| settings.work.engine(context, project);
    let around = Project::around(&here)?;
    if args.init {
        let engine = open(
            around
                .filter(|it| it.dir == here)
                .map_or_else(Project::loose, Ok)?,
        )?;
        let targets =
            (args.matrix).targets(printer, &engine, &args.sources, arches, Some(&here))?;
        MatrixStatus::new(printer, targets.cells.clone()).require_all()?;
        return super::init::init(context, &targets.write_specs(false)?, &targets.tables);
    }

    let around = around.filter(|_| !context.has_option("matrix"));
    let own = around.and_then(|it| Some((targets_in(&it, &args.sources)?, it)));
    if let Some((names, project)) = own {
        adjustments.arches = arches;
        let status = MatrixStatus::new(printer, names.into_iter().map(|it| (it, None)));
        return build(args, context, open(project)?, status, &adjustments);
    }
    let mut engine = open(Project::loose()?)?;
    let targets = (args.matrix).targets(printer, &engine, &args.sources, arches, None)?;
    set_targets(&mut engine.project, &targets)?;
    build(
        args,
        context,
        engine,
        MatrixStatus::new(printer, targets.cells),
        &adjustments,
    )
}

fn build(
    args: &Args,
    context: &Context,
    mut engine: ProjectEngine,
    mut status: MatrixStatus,
    adjustments: &Adjustments,
) -> Result<()> {
    let printer = &context.printer;
    let mut choices = Vec::new();
    for name in status.waiting() {
        let choice = engine.project.choice_named(&name)?;
        choices.push(engine.project.adjust(choice, adjustments));
    }
    let Some(planned) = plan(printer, &engine, &mut choices, &mut status)? else {
        if printer.json {
            printer.data_json(&status.to_json())?;
        }
        return status.require_all();
    };
    let mut request = Request::new(context, engine, planned, choices);
    let mut destination = args.build.prepare(printer, &mut request)?;
    if args.build.dry_run {
        super::dry_run::show(printer, &request, status.to_json())?;
        return status.require_all();
    }
    check_writable(&args.out_dir)?;
    // A program that reads the paths need not know where this ran.
    let folder = if printer.json {
        std::path::absolute(&args.out_dir).into_diagnostic()?
    } else {
        args.out_dir.clone()
    };

    // One after another, so that each finds the kernels of those before it.
    let (mut summary, names) = (Summary::default(), status.waiting());
    for (index, name) in names.iter().enumerate() {
        printer.status(format_args!(
            "wheel {} of {}: {name}",
            index + 1,
            names.len()
        ));
        request.names = vec![name.clone()];
        if index > 0 {
            destination = args.build.destination(printer, &mut request)?;
        }
        let deliver = |outcome: &Outcome| {
            let wheels = publish(&request, outcome, &folder)?;
            Ok(CellState::Built(wheels, outcome.device_compiles))
        };
        match args
            .build
            .build(printer, &request, destination.take(), &mut summary, deliver)
        {
            Ok(state) => status.set(name, state),
            Err(error) => status.fail(printer, name, &error, CellState::Failed),
        }
    }
    summary.show(printer, &request.engine, status.to_json())?;
    status.show(printer)?;
    status.require_all().and(summary.finish())
}

/// The targets that these names stand for, if each is a target, or the source or the folder of some.
fn targets_in(project: &Project, names: &[String]) -> Option<Vec<String>> {
    let manifest = &project.manifest;
    let of = |name: &String| {
        let folder = fs_err::canonicalize(name)
            .ok()
            .filter(|it| *it == project.dir);
        let of_folder = folder
            .map(|it| project.targets_from(&it))
            .unwrap_or_default();
        let is_it = |it: &Choice| {
            let mut sources = manifest.targets[&it.target].sources.values();
            it.name == *name
                || of_folder.contains(&it.name)
                || (it.arches.is_none() && sources.any(|source| source == name))
        };
        let found: Vec<_> = manifest.choices().filter(is_it).map(|it| it.name).collect();
        (!found.is_empty()).then_some(found)
    };
    Some(names.iter().map(of).collect::<Option<Vec<_>>>()?.concat())
}

/// Gives a project that exists only in memory these targets.
fn set_targets(project: &mut Project, targets: &Targets) -> Result<()> {
    let specs = targets.write_specs(true)?;
    project.manifest = Manifest::parse(MANIFEST_FILE, &targets.tables)?;
    for path in specs.iter().chain(&targets.own_sources) {
        project.readable = std::mem::take(&mut project.readable).with_project(path);
    }
    Ok(())
}

/// Plans those of the cells that can be planned, if any can.
fn plan(
    printer: &Printer,
    engine: &ProjectEngine,
    choices: &mut Vec<Choice>,
    status: &mut MatrixStatus,
) -> Result<Option<Planned>> {
    let plan = |choices: &[Choice]| ProjectPlanner::new(engine).plan(choices);
    if choices.len() > 1
        && let Ok(planned) = plan(choices)
    {
        return Ok(Some(planned));
    }
    let mut last = None;
    choices.retain(|choice| match plan(std::slice::from_ref(choice)) {
        Ok(planned) => {
            last = Some(planned);
            true
        }
        Err(error) => {
            let is_outage = matches!(error.downcast_ref(), Some(specnix_resolve::Error::Fetch(_)));
            let state = if is_outage {
                CellState::Failed
            } else {
                CellState::Impossible
            };
            status.fail(printer, &choice.name, &error, state);
            false
        }
    });
    if choices.len() > 1 {
        plan(choices).map(Some)
    } else {
        Ok(last)
    }
}

/// Better to refuse now than after an hour of compiling.
fn check_writable(folder: &Path) -> Result<()> {
    let folder = std::path::absolute(folder).into_diagnostic()?;
    let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(&folder);
    if nearest.is_dir() && rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_ok() {
        return Ok(());
    }
    let help = "name another folder with -o";
    Err(miette!(
        help = help,
        "{} is no folder that can be written",
        nearest.display()
    ))
}

fn publish(request: &Request, outcome: &Outcome, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut wheels = Vec::new();
    for payload in request.target().payloads.values() {
        let top = request
            .engine
            .store
            .real_path(&outcome.outputs[payload].path);
        // A link would have this copy a file of the machine on the build's behalf.
        let is_own = |path: &PathBuf| path.canonicalize().is_ok_and(|it| it.starts_with(&top));
        let files = fs_err::read_dir(top.join(WHEELS_DIR)).into_iter().flatten();
        let files = files
            .filter_map(|entry| Some(entry.ok()?.path()))
            .filter(is_own);
        wheels.extend(files.filter(|it| it.extension() == Some("whl".as_ref())));
    }
    if wheels.is_empty() {
        let help = "`specnix build` builds other targets";
        return Err(miette!(
            help = help,
            "its packages have no wheel in /{WHEELS_DIR}"
        ));
    }
    wheels.sort();
    let copies = wheels.iter().map(|it| specnix_wheel::publish(it, folder));
    copies.collect::<Result<_, _>>().into_diagnostic()
}
