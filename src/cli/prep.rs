//! `specnix prep`

use std::path::PathBuf;

use miette::Result;

use super::Context;
use super::request::{OneTarget, show_notices};
use crate::enter;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  specnix prep kineto-cu126 -o kineto\n  \
    specnix build kineto-cu126 --source kineto")]
pub(super) struct Args {
    #[command(flatten)]
    target: OneTarget,
    /// The folder to write, which must be new or empty
    #[arg(short, long = "out", value_name = "DIR")]
    out: PathBuf,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let request = args.target.plan(context)?;
    let plan = &request.plan;
    show_notices(printer, plan);
    let target = &plan.targets[&request.names[0]];
    let prepared = enter::prep(&request.engine, plan, target, &args.out)?;
    if !prepared.left_out.is_empty() {
        printer.warning(format_args!(
            "%prep also leaves {} beside the source folder. That is not in the tree, and a build \
             with `--source` will lack it",
            prepared.left_out.join(", ")
        ));
    }
    printer.status(format_args!(
        "wrote {}, with these commits:",
        args.out.display()
    ));
    if printer.json {
        return printer.data_json(&prepared);
    }
    prepared.commits.iter().try_for_each(|it| printer.data(it))
}
