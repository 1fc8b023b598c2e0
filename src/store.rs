//! `specnix store`

use std::time::Duration;

use miette::{Result, miette};
use rayon::prelude::*;
use serde_json::json;
use specnix_base::best_effort::logged;
use specnix_project::LOCK_FILE;
use specnix_store::{Exclusive, Limits, Store, StorePath};

use super::printer::{counted, size};
use super::{Context, Printer, quantity};

const WAITING: &str = "waiting for another specnix to finish with the store";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show what the store holds
    #[command(after_help = "Example:\n  specnix store info --json")]
    Info,
    /// Hash every path again
    #[command(after_help = "Example:\n  specnix store verify --repair")]
    Verify {
        /// Delete damaged paths and all made from them
        #[arg(long)]
        repair: bool,
    },
    /// Delete paths that no result link, lock or running build needs
    #[command(
        after_help = "Examples:\n  specnix store gc --dry-run\n  specnix store gc --older-than 30d --max-size 50GB"
    )]
    Gc(GcArgs),
}

#[derive(clap::Args)]
struct GcArgs {
    /// Delete only what was unused for AGE, such as 30d
    #[arg(long, value_name = "AGE", value_parser = quantity::age)]
    older_than: Option<Duration>,
    /// Delete the least recently used, down to SIZE, such as 50GB
    #[arg(long, value_name = "SIZE", value_parser = quantity::size)]
    max_size: Option<u64>,
    /// Only list what would go
    #[arg(long)]
    dry_run: bool,
    /// Also delete all cached compiles and package indexes
    #[arg(long, conflicts_with = "dry_run")]
    caches: bool,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let (store, printer) = (&context.store()?, &context.printer);
    match &args.action {
        Action::Info => info(store, printer),
        Action::Verify { repair } => verify(store, printer, *repair),
        Action::Gc(args) => gc(store, printer, args),
    }
}

fn info(store: &Store, printer: &Printer) -> Result<()> {
    let summary = store.summary()?;
    if printer.json {
        return printer.data_json(&summary);
    }
    let row = |label: &str, value: String| printer.data(format_args!("{label:<6} {value}"));
    let (dir, paths) = (summary.dir.display(), counted(summary.paths, "path"));
    row("store", format!("{dir} (format {})", summary.format))?;
    row("paths", format!("{} in {paths}", size(summary.path_bytes)))?;
    row("logs", size(summary.log_bytes))?;
    for (name, bytes) in &summary.caches {
        row("cache", format!("{} in {name}", size(*bytes)))?;
    }
    row("free", size(summary.free_bytes))?;
    for link in &summary.roots {
        row("result", link.display().to_string())?;
    }
    Ok(())
}

fn verify(store: &Store, printer: &Printer, repair: bool) -> Result<()> {
    let paths = store.paths()?;
    let judge = |path: &StorePath| Ok((!store.is_intact(path)?).then(|| path.clone()));
    let damaged = paths.par_iter().map(judge).filter_map(Result::transpose);
    let damaged: Vec<_> = damaged.collect::<Result<_>>()?;
    let mut deleted = Vec::new();
    if repair && !damaged.is_empty() {
        deleted = exclusive(store, printer)?.repair(&damaged)?.paths;
    }

    if printer.json {
        printer
            .data_json(&json!({"checked": paths.len(), "damaged": damaged, "deleted": deleted}))?;
    } else {
        list(store, printer, &damaged)?;
    }
    let checked = counted(paths.len(), "path");
    let verdict = format!("checked {checked}: {} damaged", damaged.len());
    if damaged.is_empty() {
        printer.status(verdict);
    } else if repair {
        let deleted = counted(deleted.len(), "path");
        printer.status(format_args!("{verdict}; deleted {deleted}"));
    } else {
        let help = "run `specnix store verify --repair`, and build again";
        return Err(miette!(help = help, "{verdict}"));
    }
    Ok(())
}

fn gc(store: &Store, printer: &Printer, args: &GcArgs) -> Result<()> {
    // The project may have moved since it last used the store.
    let here = logged(std::env::current_dir()).unwrap_or_default();
    let mut locks = here.ancestors().map(|it| it.join(LOCK_FILE));
    if let Some(lock) = locks.find(|it| it.is_file()) {
        store.know_own_lock(&lock)?;
    }
    let limits = Limits {
        age: args.older_than,
        bytes: args.max_size,
    };
    let collection = if args.dry_run {
        store.collectable(limits)?
    } else {
        store.collect(limits, || printer.status(WAITING))?
    };
    if args.caches {
        let exclusive = exclusive(store, printer)?;
        exclusive.tidy()?;
        for folder in exclusive.delete_caches()? {
            let folder = folder.display();
            printer.status(format_args!("kept {folder}, which may hold your edits"));
        }
    }

    let deletion = &collection.deletion;
    if printer.json {
        printer.data_json(&collection)?;
    } else if args.dry_run || printer.verbose {
        list(store, printer, &deletion.paths)?;
    }
    let besides = match collection.compile_bytes {
        _ if args.caches => ", and the caches".to_owned(),
        0 => String::new(),
        bytes => format!(", and {} of cached compiles", size(bytes)),
    };
    printer.status(format_args!(
        "{} {} ({}){besides}",
        if args.dry_run {
            "would delete"
        } else {
            "deleted"
        },
        counted(deletion.paths.len(), "path"),
        size(deletion.bytes),
    ));
    if collection.pinned_bytes > 0 {
        let size = size(collection.pinned_bytes);
        printer.status(format_args!("kept {size} of downloads that locks pin"));
    }
    if collection.running > 0 {
        let running = counted(collection.running, "running command");
        printer.status(format_args!("kept what is in use by {running}"));
    }
    if !args.caches && limits.bytes.is_some_and(|it| collection.kept_bytes > it) {
        printer.warning(format_args!(
            "result links and running commands still need {}; `specnix store info` lists the links",
            size(collection.kept_bytes)
        ));
    }
    Ok(())
}

fn exclusive<'a>(store: &'a Store, printer: &Printer) -> Result<Exclusive<'a>> {
    Ok(store.exclusive(|| printer.status(WAITING))?)
}

fn list(store: &Store, printer: &Printer, paths: &[StorePath]) -> Result<()> {
    let places = paths.iter().map(|path| store.real_path(path));
    printer.lines(places.map(|it| it.display().to_string()))
}
