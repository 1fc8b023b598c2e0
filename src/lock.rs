//! `specnix lock`

use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;
use specnix_manifest::Choice;
use specnix_project::{Adjustments, Project, ProjectLocker, ProjectPlanner, is_folder, is_spec};
use specnix_resolve::{Change, Lock, Update};

use super::request::{WorkArgs, show_warnings};
use super::{Context, Printer, folder_target};

/// More new pins than this are only counted: a first lock has hundreds.
const MOST_LISTED: usize = 20;

#[derive(clap::Args, Default)]
pub(crate) struct Args {
    /// Write nothing, and fail if out of date
    #[arg(long)]
    check: bool,
    /// Update these packages, sources or loose specs, or all
    #[arg(long, value_name = "NAME", num_args = 0..)]
    update: Option<Vec<String>>,
    /// Build these targets and record their hashes [default: those with `record = true`, or all]
    #[arg(long, value_name = "TARGET", num_args = 0..)]
    results: Option<Vec<String>>,
    #[command(flatten)]
    work: WorkArgs,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let here = std::env::current_dir().into_diagnostic()?;
    let only_updates = !args.check && args.results.is_none();
    let Some(words) = args.update.clone().filter(|_| only_updates) else {
        return lock(args, context, Project::current()?);
    };
    let words = specnix_project::unpack_source_packages(&words, || context.store())?;
    let is_loose = |word: &String| is_spec(word) || is_folder(word, || true);
    let (mut specs, names): (Vec<_>, Vec<_>) = words.into_iter().partition(is_loose);
    if specs.is_empty() {
        if let Some(project) = Project::around(&here)? {
            return lock(args, context, project);
        }
        let found = specnix_project::find_specs(&here)
            .or_else(|_| Project::current().map(|_| Vec::new()))?;
        specs.extend(found.iter().map(|it| it.display().to_string()));
    }
    let update = update_of(Some(&names));
    let mut changes = Vec::new();
    for spec in specs {
        let (project, choices) = folder_target::choose(
            context,
            std::slice::from_ref(&spec),
            &Adjustments::default(),
        )?;
        if project.is_saved {
            let help = "name its package or its source, or nothing for all pins";
            return Err(miette!(
                help = help,
                "{spec} is in a project, whose lock has its pins"
            ));
        }
        let engine = args.work.engine(context, project)?;
        let (planned, before) = ProjectPlanner::new(&engine).plan_moving(&choices, &update)?;
        changes.extend(Lock::changes(&before, &planned.lock));
    }
    report_changes(&context.printer, &changes, &[], &[])
}

fn update_of(names: Option<&[String]>) -> Update {
    match names {
        None => Update::None,
        Some([]) => Update::All,
        Some(names) => Update::Names(names.to_vec()),
    }
}

pub(crate) fn lock(args: &Args, context: &Context, project: Project) -> Result<()> {
    let printer = &context.printer;
    let update = update_of(args.update.as_deref());
    let record = match &args.results {
        None => Vec::new(),
        Some(names) => to_record(&project, names)?,
    };
    let mut project_locker = ProjectLocker::new(args.work.engine(context, project)?);
    let locked = project_locker.lock(&update, &record)?;
    show_warnings(printer, &locked.plan);
    for file in &locked.outside {
        printer.warning(format_args!(
            "{file} is outside the project, so Nix cannot tell when it changes"
        ));
    }
    if !args.check {
        project_locker.save(&locked)?;
    }
    for (step, old, new) in &locked.changed_results {
        printer.warning(format_args!(
            "{step} is not reproducible: the same inputs gave {old} before, and now {new}"
        ));
    }
    let mut files: Vec<_> = locked.files.keys().copied().collect();
    report_changes(printer, &locked.changes, &locked.will_rebuild, &files)?;

    // The loader's files change together, so its folder stands for them.
    for path in &mut files {
        let folder = path.rsplit_once('/').map(|(folder, _)| folder);
        *path = folder.filter(|it| it.ends_with("/nix")).unwrap_or(path);
    }
    files.dedup();
    let files = files.join(", ");
    match (files.is_empty(), args.check) {
        (true, _) => printer.status("the lock and the plan are up to date"),
        (false, false) => printer.status(format_args!("wrote {files}")),
        (false, true) => return Err(miette!(help = "run `specnix lock`", "out of date: {files}")),
    }
    Ok(())
}

fn to_record(project: &Project, names: &[String]) -> Result<Vec<Choice>> {
    if !names.is_empty() {
        return names.iter().map(|it| project.choice_named(it)).collect();
    }
    let targets = &project.manifest.targets;
    let any_marked = targets.values().any(|target| target.record);
    let chosen = targets.iter().filter(|(_, it)| it.record || !any_marked);
    Ok(chosen.map(|(name, _)| Choice::whole(name)).collect())
}

fn report_changes(
    printer: &Printer,
    changes: &[Change],
    will_rebuild: &[String],
    files: &[&str],
) -> Result<()> {
    if printer.json {
        return printer.data_json(&json!({
            "changes": changes,
            "will_rebuild": will_rebuild,
            "files": files,
        }));
    }
    let (new, moved): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.old.is_none());
    printer.lines(moved)?;
    if new.len() <= MOST_LISTED || printer.verbose {
        printer.lines(new)?;
    } else {
        printer.data(format_args!("{} new pins", new.len()))?;
    }
    if !will_rebuild.is_empty() {
        printer.data(format_args!("will rebuild: {}", will_rebuild.join("; ")))?;
    }
    Ok(())
}
