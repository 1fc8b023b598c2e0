//! `specnix bundle`

use std::path::PathBuf;

use miette::Result;
use specnix_audit::bundle;

use super::Context;
use super::printer::{counted, size};
use super::request::TargetArgs;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  specnix bundle kineto-cu126 -o kineto.bundle\n\n\
    And on a machine with no network:\n  \
    specnix bundle --unpack kineto.bundle -o kineto\n  \
    specnix -C kineto audit --offline --deep kineto-cu126"
)]
pub(crate) struct Args {
    /// A target of the project
    #[arg(required_unless_present = "unpack", conflicts_with = "unpack")]
    target: Option<String>,
    /// Unpack this bundle into the store and a new folder
    #[arg(long, value_name = "FILE")]
    unpack: Option<PathBuf>,
    /// The bundle to write, or that folder
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    #[command(flatten)]
    settings: TargetArgs,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let summary = if let Some(file) = &args.unpack {
        bundle::unpack(file, &context.store()?, &args.output)?
    } else {
        let request = args.settings.plan(context, args.target.as_slice())?;
        let (plan, lock, specs) = (&request.plan, &request.lock, &request.spec_files);
        let target = &request.names[0];
        bundle::pack(&request.engine, plan, lock, specs, target, &args.output)?
    };
    if printer.json {
        return printer.data_json(&summary);
    }
    printer.data(format_args!(
        "{}: {}, with {} of the project and {} ({})",
        args.output.display(),
        summary.target,
        counted(summary.project_files, "file"),
        counted(summary.downloads, "download"),
        size(summary.bytes)
    ))
}
