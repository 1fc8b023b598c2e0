//! `specnix why`

use std::collections::BTreeMap;

use miette::Result;
use serde_json::json;
use specnix_compile::Miss;

use super::debug::SourceArg;
use super::request::OneTarget;
use super::{Context, Printer};

/// How many units are named for one reason, unless all are asked for.
const MOST_NAMED: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: OneTarget,
    #[command(flatten)]
    source: SourceArg,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let mut request = args.target.plan(context)?;
    args.source.apply(&mut request)?;
    let (plan, name) = (&request.plan, &request.names[0]);
    let goals = [plan.targets[name].view.clone()];
    let executor = request.engine.executor();
    let forecast = executor.dry_run(&plan.graph, &goals)?;
    let mut steps = executor.why(&plan.graph, &goals)?;
    // Once they are done, only the specs' own builds are of interest, and not their helpers.
    let is_build = |step: &str| plan.builds.keys().any(|id| plan.graph[id].name == step);
    steps.retain(|why| why.pending || is_build(&why.step));
    let up_to_date =
        forecast.build.is_empty() && forecast.download.is_empty() && forecast.fetch.is_empty();
    let fetched: Vec<_> = forecast.fetch.iter().map(|(id, _)| id).collect();
    if printer.json {
        return printer.data_json(
            &json!({"name": name, "up_to_date": up_to_date, "steps": steps, "fetch": fetched}),
        );
    }

    for id in &fetched {
        printer.data(format_args!("{id} would be fetched from the cache"))?;
    }
    if up_to_date {
        printer.data(format_args!("{name} is up to date"))?;
    } else if forecast.build.is_empty() && !fetched.is_empty() {
        printer.data(format_args!("{name} needs no building"))?;
    } else if !steps.iter().any(|why| why.pending) {
        printer.data(format_args!(
            "{name} needs no compiling, only unpacking and linking of what is built"
        ))?;
    }
    for why in &steps {
        let verdict = if why.pending {
            "would be built"
        } else {
            "was last built"
        };
        printer.data(format_args!("{} {verdict}, because", why.step))?;
        for reason in &why.reasons {
            printer.data(format_args!("  {}", reason.replace('\n', "\n    ")))?;
        }
        show_compiles(printer, "its last run compiled", &why.compiles)?;
    }
    Ok(())
}

/// A changed header can recompile thousands of units, so those with the same cause are grouped.
pub(crate) fn show_compiles(printer: &Printer, lead: &str, misses: &[Miss]) -> Result<()> {
    let mut groups = BTreeMap::<_, Vec<&str>>::new();
    for miss in misses {
        let cause = (miss.whole, &miss.arches, &miss.reasons);
        groups.entry(cause).or_default().push(&miss.unit);
    }
    for ((whole, arches, reasons), mut units) in groups {
        units.sort_unstable();
        let all = units.len();
        if !printer.verbose {
            units.truncate(MOST_NAMED);
        }
        let named = units.join(", ");
        let more = match all - units.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let how = match (whole, &arches[..]) {
            (true, _) => " whole and uncached".to_owned(),
            (false, []) => String::new(),
            (false, arches) => format!(" for {}", arches.join(", ")),
        };
        printer.data(format_args!("  {lead} {named}{more}{how}, because"))?;
        printer.lines(reasons.iter().map(|reason| format!("    {reason}")))?;
    }
    Ok(())
}
