//! Takes results and paths from caches, in place of making them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use super::survey::Survey;
use super::{Error, Event, Executor, Forecast, Outcome, Output, Work};
use crate::cache::{Ledger, Offer, Record, in_parallel};
use crate::digest::Digest;
use crate::plan::{Graph, NodeId, Recipe};
use crate::store::{self, StorePath};

/// What the caches have said of each step that they were asked about, which may be nothing.
#[derive(Default)]
pub(super) struct Heard(Mutex<BTreeMap<Digest, Answer>>);

struct Answer {
    records: Vec<Record>,
    result: Option<Digest>,
}

impl Heard {
    pub(super) fn result(&self, key: &Digest) -> Option<Digest> {
        self.answers().get(key)?.result
    }

    fn answers(&self) -> MutexGuard<'_, BTreeMap<Digest, Answer>> {
        self.0.lock().expect("no holder panics")
    }
}

impl Executor<'_> {
    /// Asks the caches what these steps give, unless it has. Says whether it learnt a result.
    pub(super) fn hear(&self, mut steps: Vec<(&str, Digest)>) -> bool {
        steps.retain(|(_, key)| !self.caches.is_empty() && !self.heard.answers().contains_key(key));
        let learnt = in_parallel(&steps, |(name, key)| {
            let records = self.caches.results(key);
            let result = self.caches.choose(name, key, &records);
            (self.heard.answers()).insert(*key, Answer { records, result });
            result.is_some()
        });
        learnt.contains(&true)
    }

    /// Keeps the signatures of what was heard, so that the next build need not ask.
    fn keep_heard(&self) -> Result<(), Error> {
        for (key, answer) in self.heard.answers().iter_mut() {
            if answer.result.is_some() && !answer.records.is_empty() {
                Ledger(self.store).add_records(key, std::mem::take(&mut answer.records))?;
            }
        }
        Ok(())
    }

    /// A cache's offer of a node. What is in the project itself is never asked for.
    pub(super) fn offer(&self, recipe: &Recipe, output: &Output) -> Option<Offer> {
        let is_shared = Work::of(recipe).is_some_and(|work| work != Work::Copy);
        is_shared.then(|| self.caches.offer(&output.path, output.hash))?
    }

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
            let mut survey = Survey::with_caches(self, graph, &goals)?;
            self.keep_heard()?;
            let offers = std::mem::take(&mut survey.offers);
            if offers.is_empty() {
                return Ok(survey);
            }
            let outputs = &survey.known.outputs;
            let stored = self.take_all(outputs, &offers)?;
            let mut is_settled = stored.iter().all(|is_stored| *is_stored);
            for ((id, offer), _) in offers
                .iter()
                .zip(stored)
                .filter(|(_, is_stored)| *is_stored)
            {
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
        if self.caches.is_empty() || !matches!(node.recipe, Recipe::Run(_)) {
            return Ok(None);
        }
        if self.known_result(&key)?.is_none() && self.hear(vec![(&node.name, key)]) {
            self.keep_heard()?;
        }
        let Some(hash) = self.known_result(&key)? else {
            return Ok(None);
        };
        let output = Output::new(node, key, hash);
        if self.store.contains(&output.path) {
            return Ok(Some((output, 0)));
        }
        Ok(match self.offer(&node.recipe, &output) {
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
            let waiting = || self.events.emit(Event::Waiting(id));
            let _lock = self.store.lock(&output.key, waiting)?;
            self.events.emit(Event::Started(id, work));
            let start = Instant::now();
            let progress = |bytes| self.events.emit(Event::Received(id, bytes));
            let is_stored =
                self.store.contains(&output.path) || self.take(output, offer, &progress)?;
            if is_stored {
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
        if !self.caches.take(offer, &made, progress) {
            return Ok(false);
        }
        store::normalise(&made)?;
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
