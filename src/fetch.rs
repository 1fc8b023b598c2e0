//! `specnix fetch`

use std::path::PathBuf;

use miette::Result;
use serde_json::json;
use specnix_project::{NixStore, downloads_of, supply};

use super::request::{TARGET_HELP, TargetArgs};
use super::{Context, list};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(required_unless_present = "from", value_name = "TARGET", help = TARGET_HELP)]
    targets: Vec<String>,
    /// Take a pinned download from this file
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    /// Also fill the Nix store
    #[arg(long, requires = "targets")]
    nix: bool,
    #[command(flatten)]
    settings: TargetArgs,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let only_supplies = args.targets.is_empty();
    let searched = if only_supplies {
        list::manifest(context)?.targets.into_keys().collect()
    } else {
        args.targets.clone()
    };
    let request = args.settings.plan(context, &searched)?;
    let (engine, plan, names) = (&request.engine, &request.plan, &request.names);
    let mut supplied = Vec::new();
    for file in &args.from {
        let origin = supply(&engine.store, plan, file)?.origin.to_string();
        printer.status(format_args!("{} is stored as {origin}", file.display()));
        supplied.push(origin);
    }
    if only_supplies {
        if printer.json {
            printer.data_json(&json!({ "supplied": supplied }))?;
        }
        return Ok(());
    }

    let targets = names.iter().map(|name| &plan.targets[name]);
    let mut files: Vec<_> = targets.flat_map(|it| downloads_of(plan, it)).collect();
    files.sort();
    files.dedup();

    let fetched = engine.build(plan, &files)?;
    printer.status(format_args!(
        "{} files are in the store; {} were downloaded",
        files.len(),
        fetched.downloaded
    ));
    let mut roots = Vec::new();
    for name in names.iter().filter(|_| args.nix) {
        let folder = NixStore::new(engine).add_downloads(plan, name, &fetched)?;
        let folder = folder.display().to_string();
        printer.status(format_args!(
            "Nix has the files of {name}, and keeps them while {folder} exists"
        ));
        roots.push(folder);
    }
    if printer.json {
        printer.data_json(&json!({
            "files": files.len(),
            "downloaded": fetched.downloaded,
            "nix_roots": roots,
            "supplied": supplied,
        }))?;
    }
    Ok(())
}
