//! Which steps an audit runs again, and what it takes as given.

use std::collections::BTreeSet;

use miette::{IntoDiagnostic, Result};
use rayon::prelude::*;
use specnix_base::digest::Digest;
use specnix_plan::{Graph, NodeId, Recipe};

use super::{Audit, Error, Method, Outputs};

pub(super) struct Scope {
    /// The builds behind the target's own packages. An audit passes only if these are confirmed.
    pub(super) own: BTreeSet<NodeId>,
    /// What is run again, each after its needs. Whatever rests on one of them is among them.
    pub(super) steps: Vec<NodeId>,
}

impl Scope {
    pub(super) fn of(audit: &Audit<'_>) -> Self {
        let (graph, target) = (&audit.plan.graph, &audit.plan.targets[audit.target]);
        let builds = |payload| audit.plan.builds_behind(payload);
        let own: BTreeSet<_> = target.payloads.values().flat_map(builds).cloned().collect();
        let mut steps = Vec::new();
        for id in steps_below(graph, &target.view) {
            let rests_on_one = || inputs_of(graph, id).iter().any(|it| steps.contains(*it));
            if audit.deep || own.contains(id) || rests_on_one() {
                steps.push(id.clone());
            }
        }
        Self { own, steps }
    }
}

/// The unpacks and scripts that a node rests on, and itself, each after its needs.
pub(super) fn steps_below<'a>(graph: &'a Graph, goal: &'a NodeId) -> Vec<&'a NodeId> {
    let mut closure = graph.closure([goal]);
    closure.retain(|id| is_step(graph, id));
    closure
}

pub(super) fn is_step(graph: &Graph, id: &NodeId) -> bool {
    matches!(graph[id].recipe, Recipe::Unpack { .. } | Recipe::Run(_))
}

/// A node's needs, with each root replaced by its layers.
pub(super) fn inputs_of<'a>(graph: &'a Graph, id: &NodeId) -> BTreeSet<&'a NodeId> {
    let opened = |need: &'a NodeId| match &graph[need].recipe {
        Recipe::Root { .. } => inputs_of(graph, need),
        _ => BTreeSet::from([need]),
    };
    graph.needs(id).into_iter().flat_map(opened).collect()
}

impl Audit<'_> {
    /// Puts the scope's inputs into the store, as a build would, and checks the downloads among them.
    ///
    /// Returns every hash below them, and not only theirs, since keys rest on all.
    pub(super) fn gather(&self, scope: &Scope) -> Result<Outputs> {
        let (graph, store) = (&self.plan.graph, &self.engine.store);
        let inputs = self.inputs(&scope.steps);
        let given = self.engine.build(self.plan, &inputs)?.outputs;
        inputs.par_iter().try_for_each(|id| {
            let path = store.real_path(&given[id].path);
            let found = match &graph[id].recipe {
                Recipe::Download(_) | Recipe::Local(_) | Recipe::Text { .. } if path.is_file() => {
                    let file = fs_err::File::open(&path);
                    file.and_then(Digest::of_reader).into_diagnostic()?
                }
                Recipe::Unpack { .. } | Recipe::Run(_) => return Ok(()),
                _ => specnix_store::nar_hash(&path)?,
            };
            miette::ensure!(found == given[id].hash, Error::DamagedInput(path));
            Ok(())
        })?;
        Ok(given)
    }

    /// What these steps read and do not make themselves, which the second builder must be handed.
    pub(super) fn inputs(&self, steps: &[NodeId]) -> Vec<NodeId> {
        let graph = &self.plan.graph;
        let read: BTreeSet<_> = steps.iter().flat_map(|id| inputs_of(graph, id)).collect();
        let mut inputs: Vec<_> = read.into_iter().cloned().collect();
        if self.deep && self.method == Method::Nix {
            // Nix unpacks conda packages in the tools root.
            inputs.extend(inputs_of(graph, &self.plan.tools).into_iter().cloned());
        }
        inputs.retain(|id| !steps.contains(id));
        inputs
    }
}
