//! Has real Nix run some steps of a plan afresh, as an audit's second builder.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use miette::{IntoDiagnostic, Result, WrapErr, ensure};
use nix_derivation::NixHash;
use serde_json::{Value, json};
use specnix_base::digest::Digest;
use specnix_build::Output;
use specnix_plan::{NodeId, Plan, PlanInputs, Results};

use super::{NixStore, nix_store};
use crate::ProjectEngine;
use crate::files::NIX_LOADER;

const EXPRESSION: &str = include_str!("../../../../derivations/audit/rebuild.nix");

/// What Nix gave for a step.
#[derive(Debug, Clone)]
pub struct NixOutput {
    /// Its path in Nix's store.
    pub path: String,
    /// Its NAR hash.
    pub hash: Digest,
}

/// What `nix-store` says of itself, such as `Nix 2.26.3`.
pub fn nix_version() -> Result<String> {
    let said = nix_store(&["--version"], &[] as &[&str])?.concat();
    let version = said.rsplit(' ').next().unwrap_or_default();
    Ok(format!("Nix {version}"))
}

/// Hands Nix what is `given`, from the store, and has it run the steps with this job count.
///
/// They get names that no derivation has had, so Nix can take them from no store or cache. They
/// are no fixed-output derivations either, so it keeps whatever they give.
pub fn rebuild_with_nix(
    engine: &ProjectEngine<'_>,
    plan: &Plan,
    steps: &[NodeId],
    given: &BTreeMap<NodeId, Output>,
    jobs: usize,
) -> Result<BTreeMap<NodeId, NixOutput>> {
    NixStore::new(engine).add_lacking(plan, given.iter())?;
    let scratch = engine.store.scratch()?;
    let expression = write_expression(scratch.path(), &engine.project.dir, plan, steps, given)
        .into_diagnostic()?;
    let listed = nix(&["eval", "--json", "--file"]).arg(expression).output();
    let listed = listed.map_err(not_started)?;
    let said = String::from_utf8_lossy(&listed.stderr);
    ensure!(
        listed.status.success(),
        "`nix eval` failed: {}",
        said.trim()
    );
    let derivations: Vec<String> = serde_json::from_slice(&listed.stdout).into_diagnostic()?;

    let at_once = engine.executor().settings().jobs.to_string();
    let cores = jobs.to_string();
    let mut realise = vec!["--realise", "--no-build-output", "--quiet"];
    realise.extend(["--option", "substitute", "false"]);
    realise.extend(["--max-jobs", &at_once, "--cores", &cores]);
    let paths = nix_store(&realise, &derivations)?;
    let hashes = nix_store(&["--query", "--hash"], &paths)?;
    let (asked, got) = (steps.len(), hashes.len());
    ensure!(
        asked == got,
        "Nix was asked for {asked} steps, and gave {got}"
    );
    let mut outputs = BTreeMap::new();
    for ((id, path), hash) in steps.iter().zip(paths).zip(hashes) {
        let hash = hex::encode(NixHash::parse(&hash).into_diagnostic()?.digest_as_bytes());
        let hash = hash.parse().into_diagnostic()?;
        outputs.insert(id.clone(), NixOutput { path, hash });
    }
    Ok(outputs)
}

impl NixOutput {
    /// Copies it out of Nix's store, wherever that is, to a place that does not exist yet.
    pub fn copy_to(&self, place: &Path) -> Result<()> {
        let mut dump = nix(&["store", "dump-path", &self.path]);
        let mut child = dump.stdout(Stdio::piped()).spawn().map_err(not_started)?;
        let archive = child.stdout.take().expect("a pipe was asked for");
        let read = specnix_store::read_nar(BufReader::new(archive), place).into_diagnostic();
        child.wait().into_diagnostic()?;
        read.wrap_err_with(|| format!("cannot read {} from Nix", self.path))
    }
}

fn nix(arguments: &[&str]) -> Command {
    let mut command = Command::new("nix");
    command.args(["--extra-experimental-features", "nix-command"]);
    command.args(arguments);
    command
}

fn not_started(error: std::io::Error) -> miette::Report {
    miette::Report::from_err(error).wrap_err("cannot run `nix`, which must be on PATH")
}

fn write_expression(
    folder: &Path,
    project: &Path,
    plan: &Plan,
    steps: &[NodeId],
    given: &BTreeMap<NodeId, Output>,
) -> std::io::Result<PathBuf> {
    let text = plan.to_text(&PlanInputs::default(), &Results::default());
    let mut document: Value = serde_json::from_str(&text)?;
    let mark = format!("audit-{:016x}", fastrand::u64(..));
    for id in steps {
        let name = specnix_store::store_name(&format!("{mark}-{}", plan.graph[id].name));
        document["nodes"][id.to_string()]["name"] = name.into();
    }
    let results = given.iter().map(|(id, output)| (id, output.hash));
    document["results"] = json!(results.collect::<BTreeMap<_, _>>());
    document["project"] = serde_json::to_value(project)?;
    document["audited"] = json!(steps);
    for (path, text) in NIX_LOADER {
        specnix_base::draft::write_unsynced(&folder.join(path), text.as_bytes())?;
    }
    fs_err::write(folder.join("plan.json"), document.to_string())?;
    let expression = folder.join("rebuild.nix");
    fs_err::write(&expression, EXPRESSION)?;
    Ok(expression)
}
