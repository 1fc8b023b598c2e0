//! `specnix build`

use std::path::PathBuf;

use miette::Result;

use super::Context;
use super::build_summary::Summary;
use super::building::BuildArgs;
use super::no_op::NoOp;
use super::request::TARGET_HELP;
use super::result_link::{self, ResultLink};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(required = true, value_name = "TARGET", help = TARGET_HELP)]
    targets: Vec<String>,
    /// The link; further targets get LINK-2, LINK-3…
    #[arg(short = 'o', long, value_name = "LINK", default_value = "result")]
    out_link: PathBuf,
    #[command(flatten)]
    build: BuildArgs,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let no_op = NoOp::of::<Args>(context, &args.targets);
    if no_op.as_ref().map_or(Ok(false), NoOp::repeat)? {
        return Ok(());
    }
    let printer = &context.printer;
    let mut request = args.build.settings.plan(context, &args.targets)?;
    let destination = args.build.prepare(printer, &mut request)?;
    if args.build.dry_run {
        return super::dry_run::show(printer, &request, serde_json::Map::new());
    }
    // Better to refuse now than after an hour of compiling.
    let places = result_link::places(&args.out_link, request.names.len())?;

    let (mut summary, store) = (Summary::default(), &request.engine.store);
    let links = args
        .build
        .build(printer, &request, destination, &mut summary, |outcome| {
            let link =
                |(place, name): (_, &String)| ResultLink::new(place, &request.plan, name, outcome);
            let links: Vec<_> = places.into_iter().zip(&request.names).map(link).collect();
            links.iter().try_for_each(|it| it.write(store))?;
            Ok(links)
        })?;
    summary.show(printer, &request.engine, serde_json::Map::new())?;
    for link in links.iter().filter(|_| !printer.json) {
        let (place, path) = (link.place.display(), store.real_path(&link.view));
        printer.data(format_args!("{place} -> {}", path.display()))?;
    }
    if let Some(no_op) = no_op {
        no_op.remember(links, &summary.statements);
    }
    summary.finish()
}
