//! `specnix prep`

use std::path::PathBuf;

use miette::Result;

use super::Context;
use super::request::{OneTarget, show_notices};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  specnix prep kineto-cu126 -o kineto\n  \
    specnix build kineto-cu126 --source kineto")]
pub(crate) struct Args {
    #[command(flatten)]
    target: OneTarget,
    /// A new or empty folder
    #[arg(short, long = "out", value_name = "DIR")]
    out: PathBuf,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let request = args.target.plan(context)?;
    show_notices(printer, &request.plan);
    let prepared =
        specnix_enter::prep(&request.engine, &request.plan, request.target(), &args.out)?;
    if !prepared.left_out.is_empty() {
        printer.warning(format_args!(
            "%prep also leaves {} beside the source folder. That is not in the tree, and a build \
             with `--source` will lack it",
            prepared.left_out.join(", ")
        ));
    }
    let out = args.out.display();
    printer.status(format_args!("wrote {out}, with these commits:"));
    if printer.json {
        return printer.data_json(&prepared);
    }
    printer.lines(&prepared.commits)
}
