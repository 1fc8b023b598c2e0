//! The options for remote builders, and the report of what they did.

use std::num::NonZeroUsize;

use miette::{IntoDiagnostic, Result};
use specnix_project::ProjectEngine;
use specnix_remote::{BuilderUsage, Builders, Machine, Sending, Settings};

use super::printer::{counted, size};
use super::{Context, Printer};

#[derive(clap::Args, Default)]
pub(crate) struct BuilderArgs {
    /// Also use a Remote Execution cluster (`grpcs://host?slots=200`) or Nix's builders (`ssh-ng://host`, @/etc/nix/machines)
    #[arg(
        long,
        value_name = "LIST",
        conflicts_with = "offline",
        help_heading = "Work options"
    )]
    builders: Option<String>,
    /// Which steps go to them [default: auto]
    #[arg(
        long,
        value_name = "WHAT",
        requires = "builders",
        help_heading = "Work options"
    )]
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

/// How many jobs this machine runs at once, given the value of `-j`.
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
