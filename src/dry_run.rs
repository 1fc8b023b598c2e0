//! `--dry-run`

use miette::Result;
use serde_json::{Map, Value, json};
use specnix_plan::{NodeId, Recipe};

use super::Printer;
use super::printer::{counted, size};
use super::request::Request;

/// Says what a request would fetch and build. `more` joins the JSON.
pub(crate) fn show(printer: &Printer, request: &Request, more: Map<String, Value>) -> Result<()> {
    let graph = &request.plan.graph;
    let forecast = request.engine.executor().dry_run(graph, &request.goals())?;
    let downloads: Vec<_> = forecast.download.iter().map(|(id, _)| id).collect();
    let fetched: Vec<_> = forecast.fetch.iter().map(|(id, _)| id).collect();
    if printer.json {
        return printer.data_json_with(
            more,
            json!({
                "fetch": fetched,
                "fetch_bytes": forecast.fetch_bytes(),
                "distrusted": forecast.distrust,
                "build": forecast.build,
                "download": downloads,
                "download_bytes": forecast.download_bytes(),
                "reused": forecast.reused,
            }),
        );
    }
    let is_unpack = |id: &&NodeId| matches!(graph[id].recipe, Recipe::Unpack { .. });
    let (unpacks, scripts): (Vec<_>, Vec<_>) = forecast.build.iter().partition(is_unpack);
    if printer.verbose {
        printer.lines(downloads.iter().map(|id| format!("download {id}")))?;
    }
    for id in &fetched {
        if printer.verbose || matches!(graph[*id].recipe, Recipe::Run(_)) {
            printer.data(format_args!("fetch {}", graph[*id].name))?;
        }
    }
    if !fetched.is_empty() {
        let size = size(forecast.fetch_bytes());
        let paths = counted(fetched.len(), "path");
        printer.data(format_args!("would fetch {paths} ({size}) from the cache"))?;
    }
    for id in &scripts {
        printer.data(format_args!("build {}", graph[id].name))?;
    }
    printer.data(format_args!(
        "would download {} files ({}), unpack {} packages and run at most {} steps; {} are reused",
        downloads.len(),
        size(forecast.download_bytes()),
        unpacks.len(),
        scripts.len(),
        forecast.reused
    ))
}
