//! Decides which steps go to other machines.

use std::num::NonZeroUsize;

use specnix_plan::{Graph, NodeId, Recipe};
use specnix_remote::{Builders, Sending};

/// How the layers that make up a GPU toolkit are named.
const TOOLKITS: [&str; 2] = ["cuda-", "rocm-"];

/// The machines that a build may use.
pub(super) struct Placement<'a> {
    pub(super) jobs: NonZeroUsize,
    pub(super) builders: Option<&'a Builders>,
    /// A builder keeps no folders, so every package is then built here.
    pub(super) keeps_failed: bool,
}

impl<'a> Placement<'a> {
    /// This machine's job slots and the builders'.
    pub(super) fn all_slots(&self) -> NonZeroUsize {
        let remote = self.builders.map_or(0, Builders::slots);
        self.jobs.saturating_add(remote)
    }

    /// The builders, if a node is sent to them whole. Only the build of a spec is worth the way.
    pub(super) fn builders_for(&self, graph: &Graph, id: &NodeId) -> Option<&'a Builders> {
        let (Recipe::Run(run), Some(builders)) = (&graph[id].recipe, self.builders) else {
            return None;
        };
        let mut layers = run.root.iter().flat_map(|root| graph.needs(root));
        let is_toolkit = |id: &NodeId| TOOLKITS.iter().any(|it| graph[id].name.starts_with(it));
        let is_sent = match builders.sending() {
            // On a builder there is no compile cache, and one machine would do all of the arches.
            Sending::Auto => !layers.any(is_toolkit),
            Sending::Compiles => false,
            Sending::Packages => true,
        };
        (run.runs_spec() && is_sent && !self.keeps_failed).then_some(builders)
    }
}
