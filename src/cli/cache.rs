//! `specnix cache`

use miette::Result;

use super::{Context, serve};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve a cache over HTTP
    Serve(serve::Args),
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    match &args.command {
        Command::Serve(args) => serve::run(args, context),
    }
}
