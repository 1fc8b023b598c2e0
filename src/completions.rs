//! `specnix completions`

use clap::CommandFactory;
use miette::Result;

use super::{Cli, Context};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(specnix completions bash)
  specnix completions fish > ~/.config/fish/completions/specnix.fish")]
pub(crate) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "specnix", &mut script);
    let script = String::from_utf8_lossy(&script);
    context.printer.data(script.trim_end())
}
