//! Takes results and paths from caches, in place of making them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use specnix_base::digest::Digest;
use specnix_base::parallel::in_parallel;
use specnix_cache::Offer;
use specnix_plan::{Graph, NodeId, Recipe};
use specnix_store::{Store, StorePath};

use super::results::StepResults;
use super::survey::Survey;
use super::{Error, Event, Events, Forecast, Outcome, Output, Work};

/// Downloads the outputs that caches offer into the store.
pub(super) struct Substituter<'a> {
    pub(super) store: &'a Store,
    pub(super) results: StepResults<'a>,
    pub(super) events: &'a dyn Events,
    /// If not, a script's result that no cache gives is an error.
    pub(super) runs_scripts: bool,
}

impl Substituter<'_> {
    /// Downloads all that the caches can give towards the goals, and says what is left to make.
    ///
    /// A download that fails uncovers that node's needs, so the survey is then made again.
    pub(super) fn substitute<'g>(
        &self,
        graph: &'g Graph,
        goals: &'g [NodeId],
        outcome: &mut Outcome,
    ) -> Result<Survey<'g>, Error> {
        let mut goals: BTreeSet<_> = goals.iter().collect();
        loop {
            let mut survey = Survey::with_caches(&self.results, graph, &goals)?;
            self.results.save_signatures()?;
            let mut missing = survey.missing.iter().map(|id| &graph[*id]);
            if !self.runs_scripts
                && let Some(script) = missing.rfind(|node| matches!(node.recipe, Recipe::Run(_)))
            {
                return Err(Error::NotCached(script.name.clone()));
            }
            let offers = std::mem::take(&mut survey.offers);
            if offers.is_empty() {
                return Ok(survey);
            }
            let outputs = &survey.known.outputs;
            let stored = self.take_all(outputs, &offers)?;
            let mut is_settled = stored.iter().all(|is_stored| *is_stored);
            for ((id, offer), _) in offers.iter().zip(stored).filter(|(_, stored)| *stored) {
                outcome.from_cache.count(&graph[id].recipe, offer.bytes());
                outcome.downloaded += usize::from(graph[id].recipe.pinned_hash().is_some());
                // A view is of no use without the paths that it links to.
                let linked = self.linked_from(&graph[id].recipe, &outputs[*id].path)?;
                for need in graph.needs(id) {
                    let path = outputs.get(need).map(|output| &output.path);
                    if path.is_some_and(|it| linked.contains(it) && !self.store.contains(it)) {
                        is_settled &= !goals.insert(need);
                    }
                }
            }
            if is_settled {
                return Ok(survey);
            }
        }
    }

    /// The result of a script whose key was not known before its inputs were made.
    pub(super) fn substitute_late(
        &self,
        graph: &Graph,
        id: &NodeId,
        key: Digest,
    ) -> Result<Option<(Output, u64)>, Error> {
        let node = &graph[id];
        if self.results.caches.is_empty() || !matches!(node.recipe, Recipe::Run(_)) {
            return Ok(None);
        }
        if self.results.known_result(&key)?.is_none()
            && self.results.ask_caches(vec![(&node.name, key)])
        {
            self.results.save_signatures()?;
        }
        let Some(hash) = self.results.known_result(&key)? else {
            return Ok(None);
        };
        let output = Output::new(node, key, hash);
        if self.store.contains(&output.path) {
            return Ok(Some((output, 0)));
        }
        Ok(match self.results.offer(&node.recipe, &output) {
            Some(offer) if self.take(&output, &offer, &|_| {})? => Some((output, offer.bytes())),
            _ => None,
        })
    }

    fn take_all(
        &self,
        outputs: &BTreeMap<NodeId, Output>,
        offers: &[(&NodeId, Offer)],
    ) -> Result<Vec<bool>, Error> {
        self.store.sweep()?;
        let sizes = offers.iter().map(|(id, it)| ((*id).clone(), it.bytes()));
        self.events.emit(Event::Planned(&Forecast {
            fetch: sizes.collect(),
            ..Forecast::default()
        }));
        let stored = in_parallel(offers, |(id, offer)| {
            let (output, work) = (&outputs[*id], Work::Download(Some(offer.bytes())));
            let _span = tracing::info_span!("step", %id, key = %output.key).entered();
            let waiting = || self.events.emit(Event::Waiting(id));
            let _lock = self.store.lock(&output.key, waiting)?;
            self.events.emit(Event::Started(id, work));
            let start = Instant::now();
            let progress = |bytes| self.events.emit(Event::Received(id, bytes));
            let is_stored =
                self.store.contains(&output.path) || self.take(output, offer, &progress)?;
            if is_stored {
                tracing::debug!(path = %output.path, "hit in a cache");
                self.events.emit(Event::Finished {
                    id,
                    work,
                    elapsed: start.elapsed(),
                    usage: None,
                });
            }
            Ok(is_stored)
        });
        self.events.emit(Event::Ended);
        stored.into_iter().collect()
    }

    fn take(
        &self,
        output: &Output,
        offer: &Offer,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<bool, Error> {
        let scratch = self.store.scratch()?;
        let made = scratch.path().join("out");
        if !self.results.caches.take(offer, &made, progress) {
            return Ok(false);
        }
        specnix_store::normalise(&made)?;
        self.store.insert(&made, &output.path)?;
        Ok(true)
    }

    /// Only a tool step sees the names of its inputs, so only its output can link to them.
    fn linked_from(&self, recipe: &Recipe, path: &StorePath) -> Result<BTreeSet<StorePath>, Error> {
        if Work::of(recipe) != Some(Work::ToolStep) {
            return Ok(BTreeSet::new());
        }
        Ok(self.store.references(path)?)
    }
}
