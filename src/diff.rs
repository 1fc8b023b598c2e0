//! `specnix diff`

use std::path::PathBuf;

use maud::html;
use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;
use specnix_base::draft;
use specnix_diff::{Cause, Report};

use super::Context;

/// The version of the JSON.
const VERSION: u32 = 1;

#[derive(clap::Args)]
#[command(after_help = "\
Looks through folders, compressed files, tar, ar and ELF into CUDA and HIP code.
The exit status is 1 if anything differs.

Examples:
  specnix diff result result-2
  specnix diff old/libcutlass.so new/libcutlass.so --html report.html")]
pub(crate) struct Args {
    /// A file or a folder
    a: PathBuf,
    /// Another
    b: PathBuf,
    /// Also write an HTML report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let report = specnix_diff::compare(&args.a, &args.b)?;
    let [a, b] = [&args.a, &args.b].map(|path| path.display().to_string());
    if printer.json {
        let cause = |it: Cause| json!({"cause": it, "summary": it.summary(), "cure": it.fix()});
        printer.data_json(&json!({
            "version": VERSION,
            "a": a,
            "b": b,
            "identical": report.is_identical(),
            "causes": report.causes().into_iter().map(cause).collect::<Vec<_>>(),
            "findings": report.findings,
            "omitted": report.omitted,
        }))?;
    } else if !report.is_identical() {
        printer.data(report.to_string().trim_end())?;
    }
    if let Some(file) = &args.html {
        draft::write_output(file, specnix_diff::PAGE_MARK, page(&a, &b, &report))
            .into_diagnostic()?;
    }

    if report.is_identical() {
        printer.status(format_args!("{a} and {b} are identical"));
        return Ok(());
    }
    let mut findings = report.findings.iter();
    Err(match findings.find(|it| it.cause == Cause::Unreadable) {
        Some(damaged) => miette!(
            help = "the report above names the file",
            "{a} and {b} differ, and a file cannot be opened: {}",
            damaged.detail.escape_debug()
        ),
        None => miette!("{a} and {b} differ"),
    })
}

fn page(a: &str, b: &str, report: &Report) -> String {
    let body = html! {
        h1 { "specnix diff" }
        p { "A: " code { (a) } br; "B: " code { (b) } }
        (report.html())
    };
    specnix_diff::page(&format!("{a} and {b}"), "", body)
}
