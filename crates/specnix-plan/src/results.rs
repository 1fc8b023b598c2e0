//! `specnix.results`: the output hash that each recorded step must give.
//!
//! Under Nix, a recorded step is a fixed-output derivation, and so has the same path as here. Any
//! other is an ordinary derivation, at another path.

use std::collections::BTreeMap;
use std::fmt::Write;

use miette::Diagnostic;
use serde::Deserialize;
use specnix_base::PLATFORM;
use specnix_base::digest::Digest;
use specnix_manifest::{Document, Flaw};

use super::{Graph, NodeId, Recipe};

const VERSION: u32 = 1;

/// Recorded outputs by step key. A key covers a step's recipe and inputs, so an entry that is out
/// of date is never found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Results {
    /// The entries.
    #[serde(default)]
    pub steps: BTreeMap<Digest, Recorded>,
}

/// One step's result.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Recorded {
    /// The step's name, for readers.
    pub name: String,
    /// The NAR hash of its output.
    pub output: Digest,
}

/// A results file that cannot be used.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum ResultsError {
    /// The file comes from a later release.
    #[error("{file} has format version {found}, and this specnix reads version {VERSION}")]
    #[diagnostic(help("upgrade specnix"))]
    Newer {
        /// The file's path.
        file: String,
        /// Its version.
        found: u32,
    },
    /// The file is damaged.
    #[error("{0}")]
    #[diagnostic(forward(0))]
    #[diagnostic(help("restore the file, or delete it and run `specnix lock --results`"))]
    Invalid(Flaw),
}

impl Results {
    /// Parses the file's text; `file` is for messages.
    pub fn parse(file: &str, text: &str) -> Result<Self, ResultsError> {
        let invalid = ResultsError::Invalid;
        let document = Document::parse(file, text).map_err(invalid)?;
        let found = document.version().map_err(invalid)?;
        if found > VERSION {
            let file = file.to_owned();
            return Err(ResultsError::Newer { file, found });
        }
        document.read().map_err(invalid)
    }

    /// The file's text: a line a step, sorted by name.
    pub fn to_text(&self) -> String {
        let mut steps: Vec<_> = self.steps.iter().collect();
        steps.sort_by_key(|(_, step)| &step.name);
        let mut text = format!(
            "# Written by `specnix lock --results`: the output that each step, by key, must give.\n\
             version = {VERSION}\nplatform = \"{PLATFORM}\"\n\n[steps]\n"
        );
        for (key, Recorded { name, output }) in steps {
            let name = toml::Value::from(name.as_str());
            writeln!(text, "{key} = {{ name = {name}, output = \"{output}\" }}")
                .expect("writing to a string cannot fail");
        }
        text
    }

    /// The output that each key must give.
    pub fn expected(&self) -> BTreeMap<Digest, Digest> {
        let steps = self.steps.iter();
        steps.map(|(key, step)| (*key, step.output)).collect()
    }

    /// The key and output of each step of the graph that is recorded, along with all its inputs.
    pub fn of_graph(&self, graph: &Graph) -> BTreeMap<NodeId, (Digest, Digest)> {
        let mut content = BTreeMap::new();
        let mut recorded = BTreeMap::new();
        for id in graph.closure(graph.iter().map(|(id, _)| id)) {
            let Some(key) = graph.key(id, |need| content.get(need).copied()) else {
                continue;
            };
            if !matches!(graph[id].recipe, Recipe::Unpack { .. } | Recipe::Run(_)) {
                content.insert(id, key);
            } else if let Some(step) = self.steps.get(&key) {
                content.insert(id, step.output);
                recorded.insert(id.clone(), (key, step.output));
            }
        }
        recorded
    }
}
