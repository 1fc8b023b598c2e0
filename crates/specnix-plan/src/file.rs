//! The plan, and its text in `derivations/plan.json`, which `derivations/nix` reads.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use specnix_base::PLATFORM;
use specnix_base::digest::Digest;

use super::{Graph, Local, NodeId, Recipe, Results, SpecBuild, UserRoot};

const VERSION: u32 = 1;

/// Each entry of each top-level table gets one line, which keeps diffs small.
const INDENTED_LEVELS: usize = 2;

/// All that is needed to build some targets.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The derivations.
    pub graph: Graph,
    /// The small root that assembles sources and, under Nix, unpacks conda packages.
    pub tools: NodeId,
    /// The targets, by name.
    pub targets: BTreeMap<String, PlannedTarget>,
    /// What goes with each step that builds a spec.
    pub builds: BTreeMap<NodeId, SpecBuild>,
}

/// The nodes of one target.
#[derive(Debug, Clone, Serialize)]
pub struct PlannedTarget {
    /// One line about it.
    pub description: String,
    /// The step that builds its own spec.
    pub build: NodeId,
    /// Its packages, and those of the targets that it includes, by name.
    pub payloads: BTreeMap<String, NodeId>,
    /// What `result` links to.
    pub view: NodeId,
    /// The root that its programs run in. It holds no compiler.
    #[serde(rename = "run-time")]
    pub run_time: UserRoot,
    /// The same, with all that its specs were built with.
    pub develop: UserRoot,
}

/// What a plan was made from. Nix cannot plan, so it compares these and refuses a stale plan.
#[derive(Debug, Clone, Default, Serialize)]
pub struct PlanInputs {
    /// The hash of each file, by its path in the project.
    pub files: BTreeMap<String, Digest>,
    /// The NAR hash of each folder that `%generate_buildrequires` has read. Others may be edited.
    pub folders: BTreeMap<String, Digest>,
    /// The paths in source folders that are sources though a `.gitignore` names them.
    pub forced: BTreeSet<String>,
    /// The parsed manifest, less its mirrors and cache settings.
    pub manifest: toml::Table,
}

impl Plan {
    /// The builds of specs that a target needs, each after those that it needs.
    pub fn builds_of(&self, target: &PlannedTarget) -> Vec<(&NodeId, &SpecBuild)> {
        let closure = self.graph.closure([&target.view]).into_iter();
        closure
            .filter_map(|id| self.builds.get_key_value(id))
            .collect()
    }

    /// The builds whose files a step takes: one for a payload, or one for each architecture if it
    /// is a merged one.
    pub fn builds_behind<'a>(&'a self, id: &'a NodeId) -> BTreeSet<&'a NodeId> {
        match &self.graph[id].recipe {
            _ if self.builds.contains_key(id) => [id].into(),
            Recipe::Run(run) => {
                let inputs = run.inputs.values();
                inputs.flat_map(|it| self.builds_behind(it)).collect()
            }
            _ => BTreeSet::new(),
        }
    }

    /// For each build of a spec, by its label, a hash that changes when it must run again.
    pub fn fingerprints(&self) -> BTreeMap<String, Digest> {
        let all = self.graph.fingerprints(self.builds.keys());
        let builds = self.builds.iter();
        builds
            .map(|(id, build)| (build.label.clone(), all[id]))
            .collect()
    }

    /// The [`fingerprints`](Self::fingerprints) in the text of a plan, if it has them.
    pub fn fingerprints_in(text: &str) -> Option<BTreeMap<String, Digest>> {
        let damaged = |error: &_| tracing::debug!("the last plan is no JSON: {error}");
        let mut document: Value = serde_json::from_str(text).inspect_err(damaged).ok()?;
        serde_json::from_value(document.get_mut("fingerprints")?.take()).ok()
    }

    /// The hash of each source folder in the text of a plan, by its path.
    pub fn folders_in(text: &str) -> BTreeMap<String, Digest> {
        let document: Value = serde_json::from_str(text).unwrap_or_default();
        let nodes = document["nodes"].as_object().into_iter().flatten();
        let folders = nodes.filter(|(_, node)| node["folder"] == true);
        let locals = folders.filter_map(|(_, node)| Local::deserialize(node).ok());
        locals.map(|it| (it.path, it.sha256)).collect()
    }

    /// The text of `derivations/plan.json`.
    pub fn to_text(&self, inputs: &PlanInputs, results: &Results) -> String {
        let recorded = results.of_graph(&self.graph).into_iter();
        let recorded: BTreeMap<_, _> = recorded.map(|(id, (_, output))| (id, output)).collect();
        let document = json!({
            "version": VERSION,
            "platform": PLATFORM,
            "inputs": inputs,
            "targets": self.targets,
            "builds": self.builds,
            "fingerprints": self.fingerprints(),
            "busybox": self.graph.busybox(),
            "tools": self.tools,
            "nodes": self.graph.iter().collect::<BTreeMap<_, _>>(),
            "results": recorded,
        });
        lay_out(&document, 0) + "\n"
    }
}

fn lay_out(value: &Value, level: usize) -> String {
    match value {
        Value::Object(table) if level < INDENTED_LEVELS && !table.is_empty() => {
            let indent = "  ".repeat(level);
            let line = |(key, value)| {
                let key = json!(key);
                format!("{indent}  {key}: {}", lay_out(value, level + 1))
            };
            let lines: Vec<_> = table.iter().map(line).collect();
            format!("{{\n{}\n{indent}}}", lines.join(",\n"))
        }
        _ => value.to_string(),
    }
}
