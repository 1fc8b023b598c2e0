//! The options for remote builders, and the program's part at their end.

use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;

use miette::{IntoDiagnostic, Result};
use specnix_compile::shipping::run_order;
use specnix_project::ProjectEngine;
use specnix_remote::{
    AGENT_COMMAND, AgentError, BuilderUsage, Builders, Machine, STEP_COMMAND, Sending, Settings,
    run_agent,
};

use super::printer::{counted, size};
use super::{Context, Printer};

#[derive(clap::Args, Default)]
pub(crate) struct BuilderArgs {
    /// Also run steps on a Remote Execution cluster, such as `grpcs://host?slots=200`, or on Nix's
    /// builders, such as `ssh-ng://host x86_64-linux - 16` or @/etc/nix/machines
    #[arg(long, value_name = "LIST", conflicts_with = "offline")]
    builders: Option<String>,
    /// Which steps go to the builders
    #[arg(long, value_name = "WHAT", requires = "builders")]
    send: Option<Sending>,
}

impl BuilderArgs {
    /// Gives an engine the builders, if any are named.
    pub(crate) fn add_to<'a>(
        &self,
        engine: ProjectEngine<'a>,
        jobs: Option<NonZeroUsize>,
        context: &Context,
    ) -> Result<ProjectEngine<'a>> {
        let machines = machines(self.builders.as_deref())?;
        if machines.is_empty() {
            return Ok(engine);
        }
        let settings = Settings {
            sending: self.send.unwrap_or_default(),
            jobs: job_slots(jobs),
            program: &std::env::current_exe().into_diagnostic()?,
            shared: None,
        };
        let printer = context.printer.clone();
        let warn = move |warning: &str| printer.warning(warning);
        let builders = Builders::new(machines, &settings, &engine.store, warn)?;
        Ok(engine.with_builders(builders))
    }
}

/// As for Nix, an empty list names none.
pub(crate) fn machines(list: Option<&str>) -> Result<Vec<Machine>> {
    let list = list.filter(|it| !it.trim().is_empty());
    Ok(list.map(Machine::list).transpose()?.unwrap_or_default())
}

/// This machine's, if `-j` says this.
pub(crate) fn job_slots(jobs: Option<NonZeroUsize>) -> usize {
    let jobs = jobs.or_else(|| std::thread::available_parallelism().ok());
    jobs.map_or(1, NonZeroUsize::get)
}

/// Says what each builder did.
pub(crate) fn show_usage(printer: &Printer, usage: &[BuilderUsage]) {
    for builder in usage {
        let packages = (builder.packages > 0).then(|| counted(builder.packages, "package"));
        let mut parts = Vec::from_iter(packages);
        parts.push(counted(builder.compiles, "compile step"));
        parts.extend((builder.redone > 0).then(|| format!("{} redone", builder.redone)));
        parts.extend((builder.lost > 0).then(|| format!("{} lost", builder.lost)));
        let (sent, received) = (size(builder.sent_bytes), size(builder.received_bytes));
        parts.extend((builder.sent_bytes > 0).then(|| format!("{sent} up, {received} down")));
        printer.status(format_args!("{}: {}", builder.address, parts.join(", ")));
    }
}

/// Does a builder's part, if Nix or a cluster's worker started the program for that.
pub(crate) fn run_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let done = match args.next()?.to_str()? {
        STEP_COMMAND => run_order(Path::new("."), &[]).map_err(AgentError::from),
        AGENT_COMMAND => {
            let (archive, out) = (args.next()?, std::env::var_os("out")?);
            let cores = std::env::var("NIX_BUILD_CORES").ok();
            let cores = cores.and_then(|cores| cores.parse().ok().filter(|cores| *cores > 0));
            run_agent(archive.as_ref(), out.as_ref(), cores, &mut io::stderr())
        }
        _ => return None,
    };
    let Err(error) = done else {
        return Some(ExitCode::SUCCESS);
    };
    Printer::new(false, false, true).diagnostic(&error);
    Some(ExitCode::FAILURE)
}
