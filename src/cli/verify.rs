//! `specnix verify`

use miette::Result;

use super::Context;

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_args: &Args, _context: &Context) -> Result<()> {
    miette::bail!("this command is not written yet")
}
