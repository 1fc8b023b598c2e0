//! The options for remote builders, and the program's part at their end.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result};

use super::progress::counted;
use super::{Context, Printer};
use crate::build::builders::{AGENT_COMMAND, Builders, Machine, Sending, Share, run_agent};
use crate::project::Workshop;

#[derive(clap::Args, Default)]
pub(super) struct BuilderArgs {
    /// Also run steps on Nix's remote builders, such as `ssh-ng://host x86_64-linux - 16` or
    /// @/etc/nix/machines
    #[arg(long, value_name = "LIST", conflicts_with = "offline")]
    builders: Option<String>,
    /// Which steps go to the builders
    #[arg(long, value_name = "WHAT", requires = "builders")]
    send: Option<Sending>,
}

impl BuilderArgs {
    /// Gives a workshop the builders, if any are named. As for Nix, an empty list names none.
    pub(super) fn add_to<'a>(
        &self,
        workshop: Workshop<'a>,
        context: &Context,
    ) -> Result<Workshop<'a>> {
        let Some(list) = self.builders.as_ref().filter(|it| !it.trim().is_empty()) else {
            return Ok(workshop);
        };
        let printer = context.printer.clone();
        let builders = Builders::new(
            Machine::list(list)?,
            self.send.unwrap_or_default(),
            &workshop.store,
            &std::env::current_exe().into_diagnostic()?,
            move |warning| printer.warning(warning),
        )?;
        Ok(workshop.with_builders(builders))
    }
}

/// Says what each builder did.
pub(super) fn show_shares(printer: &Printer, shares: &[Share]) {
    for share in shares {
        let mut parts = vec![
            counted(share.packages, "package"),
            counted(share.compiles, "compile step"),
        ];
        parts.extend((share.redone > 0).then(|| format!("{} redone here", share.redone)));
        parts.extend((share.lost > 0).then(|| format!("{} lost", share.lost)));
        printer.status(format_args!("{}: {}", share.address, parts.join(", ")));
    }
}

/// Acts as the agent, if Nix started the program as a derivation's builder.
pub(super) fn run_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|first| first == AGENT_COMMAND)?;
    let (archive, out) = (args.next()?, std::env::var_os("out")?);
    let cores = std::env::var("NIX_BUILD_CORES").ok();
    let cores = cores.and_then(|cores| cores.parse().ok().filter(|cores| *cores > 0));
    let mut log = io::stderr();
    let Err(error) = run_agent(Path::new(&archive), Path::new(&out), cores, &mut log) else {
        return Some(ExitCode::SUCCESS);
    };
    Printer::new(false, false, true).diagnostic(&error);
    Some(ExitCode::FAILURE)
}
