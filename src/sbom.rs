//! `specnix sbom`

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result};
use specnix_attest::Inventory;
use specnix_base::draft;

use super::Context;
use super::request::OneTarget;

/// Found in each bill that specnix has written.
const MARK: &str = r#"(?s)"bomFormat": "CycloneDX".*"name": "specnix"|"Tool: specnix-"#;

#[derive(clap::Args)]
#[command(after_help = "\
It is read from the lock and the specs, so the target need not be built.

Examples:
  specnix sbom kineto-cu126 -o kineto.cdx.json
  specnix sbom cutlass-cu126 --arch 90a --format spdx")]
pub(crate) struct Args {
    /// CycloneDX 1.6 or SPDX 2.3
    #[allow(clippy::doc_markdown, reason = "this is help text")]
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Cyclonedx)]
    format: Format,
    /// The file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    target: OneTarget,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Cyclonedx,
    Spdx,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let request = args.target.plan(context)?;
    let (project, name) = (&request.engine.project, &request.names[0]);
    let inventory = Inventory::of(project, &request.plan, &request.lock, name)?;
    let document = match args.format {
        Format::Cyclonedx => inventory.cyclonedx(),
        Format::Spdx => inventory.spdx(),
    };
    match &args.output {
        Some(file) => draft::write_output(file, MARK, format!("{document:#}\n")).into_diagnostic(),
        None if context.printer.json => context.printer.data_json(&document),
        None => context.printer.data(format_args!("{document:#}")),
    }
}
