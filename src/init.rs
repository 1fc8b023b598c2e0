//! `specnix init`

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result, WrapErr};
use specnix_manifest::MANIFEST_FILE;

use super::{Context, lock};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The specs to make targets of [default: those in this folder and two levels below]
    #[arg(value_name = "FILE.spec")]
    specs: Vec<PathBuf>,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    init(context, &args.specs, "")
}

/// Makes the current folder a project of these specs, whose manifest gains `tables`.
pub(crate) fn init(context: &Context, specs: &[PathBuf], tables: &str) -> Result<()> {
    let printer = &context.printer;
    let here = std::env::current_dir().into_diagnostic()?;
    let started = specnix_project::init(&here, specs, tables)?;
    for target in &started.added {
        printer.status(format_args!("added target {target} to {MANIFEST_FILE}"));
    }
    if started.kept_flake {
        printer.warning(
            "flake.nix is your own, so it was kept; \
             add `import ./derivations/nix { project = ./.; }` to its outputs",
        );
    }
    lock::lock(&lock::Args::default(), context, started.project).wrap_err_with(|| {
        format!("{MANIFEST_FILE} is written; mend what follows, then run `specnix lock`")
    })
}
