//! `specnix shell`

use std::ffi::OsString;

use miette::Result;
use specnix_manifest::Target;

use super::Context;
use super::run::{PlaceArgs, become_command};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  specnix shell cutlass-cu126\n  \
    specnix shell cutlass-cu126 -- nvcc -arch=sm_90 gemm.cu -o gemm\n  \
    specnix shell --build kineto-cu126")]
pub(crate) struct Args {
    #[command(flatten)]
    place: PlaceArgs,
    /// Enter the build's sandbox, as `--keep-failed` left it, or after %prep
    #[arg(long, conflicts_with = "share")]
    build: bool,
    /// With --build, start again from %prep
    #[arg(long, requires = "build")]
    fresh: bool,
    /// A command to run instead
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let request = args.place.plan(context)?;
    let (engine, plan, name) = (&request.engine, &request.plan, &request.names[0]);
    let target = &plan.targets[name];
    let mut entry = if args.build {
        specnix_enter::in_build(engine, plan, target, args.fresh)?
    } else {
        let root = specnix_enter::shell_root(plan, target);
        specnix_enter::with_result(engine, plan, &root, &args.place.share)?
    };
    let mut command = args.command.clone();
    if command.is_empty() {
        // The user's start-up files would bring the host's search paths back.
        command.extend(["bash", "--norc"].map(Into::into));
        entry.set("PS1", format!("[{}] \\w \\$ ", Target::name_for(name)));
    }
    become_command(&context.printer, &request, &entry, &command)
}
