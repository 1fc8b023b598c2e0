//! `specnix log`

use std::io::{BufRead, BufReader};

use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;

use super::Context;
use super::request::OneTarget;

pub(crate) fn run(args: &OneTarget, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let request = args.plan(context)?;
    let (plan, name) = (&request.plan, &request.names[0]);
    let executor = request.engine.executor();
    let Some(log) = executor.log_of(&plan.graph, &plan.targets[name].build)? else {
        let fix = format!("run `specnix build {}`", args.target);
        return Err(miette!(
            help = fix,
            "`{name}` has not been built in this store"
        ));
    };
    if printer.json {
        let path = log.path.display().to_string();
        return printer.data_json(&json!({"name": name, "path": path, "current": log.current}));
    }
    if !log.current {
        printer.warning(format_args!(
            "this is the last log of its spec, from other settings or sources than `{name}` has now"
        ));
    }
    let file = fs_err::File::open(&log.path).into_diagnostic()?;
    for line in BufReader::new(file).split(b'\n') {
        printer.data(String::from_utf8_lossy(&line.into_diagnostic()?))?;
    }
    Ok(())
}
