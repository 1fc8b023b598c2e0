//! `specnix run`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use miette::{Result, miette};
use specnix_enter::PreparedRoot;
use specnix_sandbox::Visit;

use super::debug::DebugArgs;
use super::request::{OneTarget, Request, show_notices};
use super::{Context, Printer};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  specnix run kineto-cu126 kineto-selftest\n  \
    specnix run cutlass-cu126 --arch native -- cutlass_profiler --m=4096"
)]
pub(crate) struct Args {
    #[command(flatten)]
    place: PlaceArgs,
    /// The command [default: the target's only program]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// What `run` and `shell` share.
#[derive(clap::Args)]
pub(crate) struct PlaceArgs {
    #[command(flatten)]
    pub(crate) target: OneTarget,
    /// Also mount this folder, writable
    #[arg(long, value_name = "DIR")]
    pub(crate) share: Vec<PathBuf>,
    #[command(flatten)]
    debug: DebugArgs,
}

impl PlaceArgs {
    /// Plans the target. If that will build a spec, it says what `build` would say of it.
    pub(crate) fn plan<'a>(&self, context: &'a Context) -> Result<Request<'a>> {
        let mut request = self.target.plan(context)?;
        self.debug.apply(&mut request)?;
        let (plan, payloads) = (&request.plan, &request.target().run_time.payloads);
        let forecast = request.engine.executor().dry_run(&plan.graph, payloads)?;
        if forecast.build.iter().any(|id| plan.builds.contains_key(id)) {
            show_notices(&context.printer, plan);
        }
        Ok(request)
    }
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let request = args.place.plan(context)?;
    let (engine, plan, name) = (&request.engine, &request.plan, &request.names[0]);
    let entry =
        specnix_enter::with_result(engine, plan, &request.target().run_time, &args.place.share)?;
    let mut command = args.command.clone();
    if command.is_empty() {
        command.push(specnix_enter::only_program(engine, plan, name)?.into());
    }
    become_command(&context.printer, &request, &entry, &command)
}

/// Returns only on failure.
pub(crate) fn become_command(
    printer: &Printer,
    request: &Request<'_>,
    entry: &PreparedRoot,
    command: &[OsString],
) -> Result<()> {
    entry.notes.iter().for_each(|it| printer.status(it));
    entry.warnings.iter().for_each(|it| printer.warning(it));
    Err(entry.exec(&request.engine.store, command))
}

/// Takes the last steps into a root, if the program was started again for that.
///
/// As in a shell, the status is 127 for a command that is not found and 126 if it cannot start.
pub(crate) fn continue_if_asked() -> Option<ExitCode> {
    let (report, status) = match Visit::continue_if_asked()? {
        specnix_sandbox::Error::NotStarted { program, source }
            if source.kind() == ErrorKind::NotFound =>
        {
            let help = "the host's programs are not there. `specnix run` has the target's own and \
                        the basic tools, and `specnix shell` adds the compilers";
            let report = miette!(
                help = help,
                "`{program}` or its interpreter is not in the root"
            );
            (report, 127)
        }
        error @ specnix_sandbox::Error::NotStarted { .. } => (error.into(), 126),
        error => (error.into(), 1),
    };
    Printer::new(false, false, false).diagnostic(report.as_ref());
    Some(ExitCode::from(status))
}
