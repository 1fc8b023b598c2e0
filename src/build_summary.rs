//! What `build` and `wheel` report at their end, as text and as JSON.

use std::collections::{BTreeMap, BTreeSet};

use miette::Result;
use serde_json::{Map, Value, json};
use specnix_attest::{FoundArches, SignedStatement};
use specnix_build::{DeviceCompiles, FromCache, Outcome};
use specnix_gpu::Arch;
use specnix_plan::SpecBuild;
use specnix_project::{ProjectEngine, PushError, Pushed};

use super::Printer;
use super::builders::show_usage;
use super::printer::{counted, size};
use super::request::Request;

/// What the builds of one command have come to.
#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) targets: Vec<Value>,
    built: usize,
    reused: usize,
    downloaded: usize,
    device_compiles: DeviceCompiles,
    from_cache: FromCache,
    pushed: Option<Pushed>,
    pub(crate) statements: Vec<SignedStatement>,
    /// It fails the command, but only once the results are delivered.
    pub(crate) refusal: Option<PushError>,
}

impl Summary {
    pub(crate) fn add(&mut self, outcome: &Outcome, sent: Option<Pushed>) {
        self.built += outcome.built;
        self.reused += outcome.reused;
        self.downloaded += outcome.downloaded;
        self.device_compiles += outcome.device_compiles;
        self.from_cache += outcome.from_cache;
        match (&mut self.pushed, sent) {
            (Some(all), Some(sent)) => *all += sent,
            (all, sent) => *all = all.take().or(sent),
        }
    }

    /// `more` joins the JSON.
    pub(crate) fn show(
        &self,
        printer: &Printer,
        engine: &ProjectEngine,
        more: Map<String, Value>,
    ) -> Result<()> {
        let (built, reused, downloaded) = (self.built, self.reused, self.downloaded);
        printer.status(format_args!(
            "{built} steps built, {reused} reused, {downloaded} downloaded"
        ));
        let taken = self.from_cache;
        if taken != FromCache::default() {
            printer.status(format_args!(
                "from the cache: {}, {} ({}) and {}",
                counted(taken.steps, "step"),
                counted(taken.downloads, "download"),
                size(taken.bytes),
                counted(taken.compile_steps, "compile step"),
            ));
        }
        let usage = engine.builder_usage();
        show_usage(printer, &usage);
        if !printer.json {
            return Ok(());
        }
        let report = json!({
            "targets": self.targets,
            "steps": {"built": built, "reused": reused, "downloaded": downloaded},
            "device_compiles": self.device_compiles,
            "builders": usage,
            "cache": taken,
            "push": self.pushed,
        });
        printer.data_json_with(more, report)
    }

    /// Fails if a cache has refused a result.
    pub(crate) fn finish(self) -> Result<()> {
        self.refusal.map_or(Ok(()), |it| Err(it.into()))
    }
}

/// The `targets` of the JSON.
pub(crate) fn described_targets(
    request: &Request,
    outcome: &Outcome,
    statements: &[SignedStatement],
    found: &[FoundArches],
) -> Vec<Value> {
    let (plan, path_of) = (&request.plan, |id| &outcome.outputs[id].path);
    let described = |(index, name): (usize, &String)| {
        let target = &plan.targets[name];
        let payloads = target.payloads.iter().map(|(name, id)| (name, path_of(id)));
        let builds = plan.builds_of(target).into_iter();
        let builds = builds.map(|(id, build)| described_build(build, found[index].get(id)));
        json!({
            "name": name,
            "path": request.engine.store.real_path(path_of(&target.view)).display().to_string(),
            "payloads": payloads.collect::<BTreeMap<_, _>>(),
            "builds": builds.collect::<Value>(),
            "provenance": statements.get(index).map(|it| it.file.display().to_string()),
        })
    };
    request.names.iter().enumerate().map(described).collect()
}

/// A build's `arches` are those in the result's bytes, whatever its spec was given.
fn described_build(build: &SpecBuild, found: Option<&BTreeSet<Arch>>) -> Value {
    let mut value = json!(build);
    let table = value.as_object_mut().expect("a struct is a table");
    let requested = table.remove("arches");
    table.extend(requested.map(|it| ("requested_arches".to_owned(), it)));
    table.extend(found.map(|it| ("arches".to_owned(), json!(it))));
    value
}
