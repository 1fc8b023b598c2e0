//! `specnix export`

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result};
use specnix_export::Export;

use super::Context;
use super::request::{OneTarget, show_notices};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  specnix export rpm kineto-cu126 -o rpms
  specnix export srpm hello.spec --with tests -o srpms
  specnix export oci cutlass-cu126 --arch 90a -o images")]
pub(crate) struct Args {
    /// What to write
    format: Format,
    /// The folder to write to
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    #[command(flatten)]
    target: OneTarget,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// An RPM for each package
    Rpm,
    /// A source RPM for each spec, with the target's settings
    Srpm,
    /// A container image that runs the result
    Oci,
    /// The result with its vendor libraries, to unpack anywhere
    Tar,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let request = args.target.plan(context)?;
    show_notices(printer, &request.plan);
    // Better to refuse now than after an hour of compiling.
    fs_err::create_dir_all(&args.output).into_diagnostic()?;
    let export = Export {
        engine: &request.engine,
        plan: &request.plan,
        name: &request.names[0],
        folder: &args.output,
    };
    let exported = match args.format {
        Format::Rpm => export.rpm(),
        Format::Srpm => export.srpm(),
        Format::Oci => export.oci(),
        Format::Tar => export.tar(),
    }?;
    for note in &exported.notes {
        printer.warning(note);
    }
    if let Some(fit) = &exported.fit {
        printer.status(fit);
    }
    if printer.json {
        return printer.data_json(&exported);
    }
    printer.lines(exported.files.iter().map(|file| file.display()))
}
