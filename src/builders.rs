//! The options for remote builders, and the program's part at their end.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result};
use specnix_project::ProjectEngine;
use specnix_remote::{AGENT_COMMAND, BuilderUsage, Builders, Machine, Sending, run_agent};

use super::printer::counted;
use super::{Context, Printer};

#[derive(clap::Args, Default)]
pub(crate) struct BuilderArgs {
    /// Also run steps on Nix's remote builders, such as `ssh-ng://host x86_64-linux - 16` or
    /// @/etc/nix/machines
    #[arg(long, value_name = "LIST", conflicts_with = "offline")]
    builders: Option<String>,
    /// Which steps go to the builders
    #[arg(long, value_name = "WHAT", requires = "builders")]
    send: Option<Sending>,
}

impl BuilderArgs {
    /// Gives an engine the builders, if any are named. As for Nix, an empty list names none.
    pub(crate) fn add_to<'a>(
        &self,
        engine: ProjectEngine<'a>,
        context: &Context,
    ) -> Result<ProjectEngine<'a>> {
        let Some(list) = self.builders.as_ref().filter(|it| !it.trim().is_empty()) else {
            return Ok(engine);
        };
        let printer = context.printer.clone();
        let builders = Builders::new(
            Machine::list(list)?,
            self.send.unwrap_or_default(),
            &engine.store,
            &std::env::current_exe().into_diagnostic()?,
            move |warning| printer.warning(warning),
        )?;
        Ok(engine.with_builders(builders))
    }
}

/// Says what each builder did.
pub(crate) fn show_usage(printer: &Printer, usage: &[BuilderUsage]) {
    for builder in usage {
        let mut parts = vec![
            counted(builder.packages, "package"),
            counted(builder.compiles, "compile step"),
        ];
        parts.extend((builder.redone > 0).then(|| format!("{} redone here", builder.redone)));
        parts.extend((builder.lost > 0).then(|| format!("{} lost", builder.lost)));
        printer.status(format_args!("{}: {}", builder.address, parts.join(", ")));
    }
}

/// Acts as the agent, if Nix started the program as a derivation's builder.
pub(crate) fn run_if_asked() -> Option<ExitCode> {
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
