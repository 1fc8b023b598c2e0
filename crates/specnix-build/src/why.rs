//! What a root step was last made from, so that a rebuild can name the input that changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_plan::{Graph, NodeId, Recipe, Run};
use specnix_store::{Store, read_json};

use super::results::StepResults;
use super::survey::Survey;
use super::{Error, Work};

/// How many changed lines of a script are shown, of the old and of the new.
const MOST_LINES: usize = 4;

/// Why a root step would run, or why it last ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Why {
    /// The step's name.
    pub step: String,
    /// Whether a build would run it now, unless its inputs come out as they were.
    pub pending: bool,
    /// What has changed since it last ran; or, if it is not pending, what had changed then.
    pub reasons: Vec<String>,
    /// The compiles of its last run that did not come from the cache.
    pub compiles: Vec<specnix_compile::Miss>,
}

/// The parts of a step's key. A hash is missing while its node is still to be made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct KeyParts {
    /// The script and the inputs that are texts, among them the sections of a spec.
    texts: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
    inputs: BTreeMap<String, Option<Digest>>,
    layers: BTreeMap<String, Option<Digest>>,
}

#[derive(Serialize, Deserialize)]
struct Attempt {
    ingredients: KeyParts,
    reasons: Vec<String>,
}

type Content<'a> = &'a dyn Fn(&NodeId) -> Option<Digest>;

/// Explains each root step that the goals rest on, in the order of building.
pub(super) fn explain(
    results: &StepResults<'_>,
    graph: &Graph,
    goals: &[NodeId],
) -> Result<Vec<Why>, Error> {
    let survey = Survey::with_caches(results, graph, &goals.iter().collect())?;
    let content = |id: &NodeId| survey.known.outputs.get(id).map(|output| output.hash);
    let mut explained = Vec::new();
    for id in graph.closure(goals) {
        let node = &graph[id];
        let (Recipe::Run(run), Some(Work::RootStep)) = (&node.recipe, Work::of(&node.recipe))
        else {
            continue;
        };
        let now = KeyParts::of(graph, run, &content);
        let pending = survey.missing.contains(&id);
        let last = Attempt::read(results.store, &node.name)?;
        let reasons = match last {
            _ if pending => now.reasons(last.as_ref()),
            Some(last) if last.ingredients == now => last.reasons,
            // The last run under this name was of another step, and says nothing of this one.
            _ => continue,
        };
        explained.push(Why {
            step: node.name.clone(),
            pending,
            reasons,
            compiles: specnix_compile::misses(results.store, &node.name)?,
        });
    }
    Ok(explained)
}

/// Notes that a root step is about to run.
pub(super) fn remember(
    store: &Store,
    graph: &Graph,
    name: &str,
    run: &Run,
    content: Content<'_>,
) -> Result<(), Error> {
    let ingredients = KeyParts::of(graph, run, content);
    let attempt = Attempt {
        reasons: ingredients.reasons(Attempt::read(store, name)?.as_ref()),
        ingredients,
    };
    let json = serde_json::to_vec(&attempt).map_err(io::Error::from)?;
    Ok(draft::write_unsynced(&Attempt::file(store, name)?, json)?)
}

impl Attempt {
    fn file(store: &Store, name: &str) -> Result<PathBuf, Error> {
        Ok(store.cache_dir("attempts-1")?.join(name))
    }

    /// A damaged file counts as none, since no result depends on it.
    fn read(store: &Store, name: &str) -> Result<Option<Self>, Error> {
        Ok(read_json(&Self::file(store, name)?)?)
    }
}

impl KeyParts {
    fn of(graph: &Graph, run: &Run, content: Content<'_>) -> Self {
        let layers = run.root.iter().flat_map(|root| graph.needs(root));
        let mut texts = BTreeMap::from([("script".to_owned(), run.script.clone())]);
        let mut inputs = BTreeMap::new();
        for (name, id) in &run.inputs {
            if let Recipe::Text { text } = &graph[id].recipe {
                texts.insert(name.clone(), text.clone());
            } else {
                inputs.insert(name.clone(), content(id));
            }
        }
        Self {
            texts,
            env: run.env.clone(),
            inputs,
            layers: layers
                .map(|id| (graph[id].name.clone(), content(id)))
                .collect(),
        }
    }

    fn reasons(&self, last: Option<&Attempt>) -> Vec<String> {
        let Some(last) = last.map(|it| &it.ingredients) else {
            return vec!["it was never built in this store".into()];
        };
        let mut reasons = changes("the input", &last.texts, &self.texts, |old, new| {
            let lines = lines_only_in(old, new, '-').chain(lines_only_in(new, old, '+'));
            lines.fold("changed".to_owned(), |text, line| text + &line)
        });
        let hashes = |_: &Option<Digest>, new: &Option<Digest>| match new {
            Some(_) => "changed".to_owned(),
            None => "is to be made again, and may change".to_owned(),
        };
        let values = |old: &String, new: &String| format!("changed from `{old}` to `{new}`");
        reasons.extend(changes("the input", &last.inputs, &self.inputs, hashes));
        reasons.extend(changes("the variable", &last.env, &self.env, values));
        let layers = changes("the root's package", &last.layers, &self.layers, hashes);
        reasons.extend(layers);
        if reasons.is_empty() {
            reasons.push("its last run did not finish, or its output has been removed".into());
        }
        reasons
    }
}

fn changes<T: PartialEq>(
    kind: &str,
    old: &BTreeMap<String, T>,
    new: &BTreeMap<String, T>,
    describe: impl Fn(&T, &T) -> String,
) -> Vec<String> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change = |name: &String| match (old.get(name), new.get(name)) {
        (None, _) => Some("is new".to_owned()),
        (_, None) => Some("is gone".to_owned()),
        (Some(old), Some(new)) => (old != new).then(|| describe(old, new)),
    };
    let described = names
        .into_iter()
        .map(|name| Some(format!("{kind} {name} {}", change(name)?)));
    described.flatten().collect()
}

fn lines_only_in<'a>(this: &'a str, other: &'a str, sign: char) -> impl Iterator<Item = String> {
    let other: BTreeSet<_> = other.lines().collect();
    let own = this.lines().filter(move |line| !other.contains(line));
    own.take(MOST_LINES)
        .map(move |line| format!("\n{sign} {:.160}", line.trim()))
}
