//! Finds out, without running anything, which hashes are known and which nodes must be made.

use std::collections::{BTreeMap, BTreeSet};

use specnix_base::digest::Digest;
use specnix_base::parallel::in_parallel;
use specnix_cache::Offer;
use specnix_plan::{Graph, NodeId, Recipe};

use super::results::StepResults;
use super::{Distrust, Error, Forecast, Output, Work};

/// The content of nodes, as far as it is known.
#[derive(Default)]
pub(super) struct Known {
    pub(super) outputs: BTreeMap<NodeId, Output>,
    /// A root has no output, and its key stands for its content.
    pub(super) roots: BTreeMap<NodeId, Digest>,
}

impl Known {
    /// Goes through a closure. `result` tells what a step gives, and is asked once its key is known.
    pub(super) fn of<'a>(
        graph: &Graph,
        closure: &[&'a NodeId],
        mut result: impl FnMut(&'a NodeId, Digest) -> Result<Option<Digest>, Error>,
    ) -> Result<Self, Error> {
        let mut known = Self::default();
        for &id in closure {
            let Some(key) = known.key(graph, id) else {
                continue;
            };
            let hash = match &graph[id].recipe {
                Recipe::Root { .. } => {
                    known.roots.insert(id.clone(), key);
                    continue;
                }
                Recipe::Unpack { .. } | Recipe::Run(_) => result(id, key)?,
                pinned => pinned.pinned_hash(),
            };
            let output = hash.map(|hash| (id.clone(), Output::new(&graph[id], key, hash)));
            known.outputs.extend(output);
        }
        Ok(known)
    }

    /// A node's key, once the content of all its needs is known.
    pub(super) fn key(&self, graph: &Graph, id: &NodeId) -> Option<Digest> {
        graph.key(id, |need| {
            let hash = self.outputs.get(need).map(|output| output.hash);
            hash.or_else(|| self.roots.get(need).copied())
        })
    }
}

/// The state of a store with respect to some goals.
pub(super) struct Survey<'a> {
    pub(super) known: Known,
    /// What must be made, each after its needs. A node that can be had hides its needs.
    pub(super) missing: Vec<&'a NodeId>,
    /// What the caches can give.
    pub(super) offers: Vec<(&'a NodeId, Offer)>,
    /// How many unpacks and scripts the goals rest on.
    pub(super) steps: usize,
    distrust: Option<Distrust>,
}

impl<'a> Survey<'a> {
    /// Looks at the store alone.
    pub(super) fn of(
        results: &StepResults<'_>,
        graph: &'a Graph,
        goals: &'a [NodeId],
    ) -> Result<Self, Error> {
        let closure = graph.closure(goals);
        let known = Known::of(graph, &closure, |_, key| results.known_result(&key))?;
        let goals = goals.iter().collect();
        Ok(Self::from_the_top(
            results, graph, &closure, known, goals, false,
        ))
    }

    /// Asks the caches for whatever the store lacks, which with a finished build is nothing.
    pub(super) fn with_caches(
        results: &StepResults<'_>,
        graph: &'a Graph,
        goals: &BTreeSet<&'a NodeId>,
    ) -> Result<Self, Error> {
        let closure = graph.closure(goals.iter().copied());
        // Each round learns the keys of the next level, so there are as many as the graph is deep.
        let (known, is_complete) = loop {
            let mut unknown = Vec::new();
            let known = Known::of(graph, &closure, |id, key| {
                let result = results.known_result(&key)?;
                unknown.extend(result.is_none().then_some((&*graph[id].name, key)));
                Ok(result)
            })?;
            let is_complete = unknown.is_empty();
            if !results.ask_caches(unknown) {
                break (known, is_complete);
            }
        };
        let asks = !results.caches.is_empty();
        let mut survey = Self::from_the_top(results, graph, &closure, known, goals.clone(), asks);
        if !is_complete {
            survey.distrust = Distrust::of(results, graph, &closure)?;
        }
        if let Some(distrust) = &survey.distrust {
            results.caches.warn(&distrust.to_string());
        }
        Ok(survey)
    }

    /// Walks down from the goals, and stops at what the store has or, if it `asks`, a cache offers.
    fn from_the_top(
        results: &StepResults<'_>,
        graph: &'a Graph,
        closure: &[&'a NodeId],
        known: Known,
        goals: BTreeSet<&'a NodeId>,
        asks: bool,
    ) -> Self {
        let (mut missing, mut offers) = (BTreeSet::new(), Vec::new());
        let mut level: Vec<_> = goals.iter().copied().collect();
        let mut seen = goals;
        while !level.is_empty() {
            level.retain(|id| {
                let output = known.outputs.get(*id);
                let stored = output.filter(|it| results.store.contains(&it.path));
                if let Some(Output { path, .. }) = stored {
                    tracing::debug!(name = graph[*id].name, %path, "hit in the store");
                }
                stored.is_none()
            });
            let offer = |id: &&NodeId| results.offer(&graph[id].recipe, known.outputs.get(*id)?);
            let mut offered = in_parallel(if asks { &level } else { &[] }, offer).into_iter();
            for id in std::mem::take(&mut level) {
                if let Some(offer) = offered.next().flatten() {
                    offers.push((id, offer));
                } else {
                    missing.insert(id);
                    level.extend(graph.needs(id).into_iter().filter(|it| seen.insert(it)));
                }
            }
        }
        // The largest starts first, so that it does not end last.
        offers.sort_by_key(|(_, offer): &(_, Offer)| std::cmp::Reverse(offer.bytes()));
        let works = closure.iter().filter_map(|id| Work::of(&graph[*id].recipe));
        Self {
            known,
            missing: (closure.iter().copied().filter(|id| missing.contains(id))).collect(),
            offers,
            steps: works.filter(|work| work.is_step()).count(),
            distrust: None,
        }
    }

    pub(super) fn forecast(&self, graph: &Graph) -> Forecast {
        let offers = self.offers.iter();
        let mut forecast = Forecast {
            outputs: self.known.outputs.clone(),
            fetch: offers.map(|(id, it)| ((*id).clone(), it.bytes())).collect(),
            distrust: self.distrust.clone(),
            ..Forecast::default()
        };
        for &id in &self.missing {
            match Work::of(&graph[id].recipe) {
                Some(Work::Download(size)) => forecast.download.push((id.clone(), size)),
                Some(work) if work.is_step() => forecast.build.push(id.clone()),
                _ => {}
            }
        }
        forecast.reused = self.steps - forecast.build.len();
        forecast
    }
}
