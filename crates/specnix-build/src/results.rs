//! Which output a step is known to give: by the project's word, the store's or a trusted cache's.

use std::collections::BTreeMap;
use std::sync::Mutex;

use specnix_base::digest::Digest;
use specnix_base::lock;
use specnix_base::parallel::in_parallel;
use specnix_cache::{Caches, Ledger, Offer, Record};
use specnix_plan::Recipe;
use specnix_store::Store;

use super::{Error, Output, Work};

/// Looks up the results of steps. It runs and downloads nothing.
pub(super) struct StepResults<'a> {
    pub(super) store: &'a Store,
    pub(super) expected: &'a BTreeMap<Digest, Digest>,
    pub(super) caches: &'a Caches,
    pub(super) answers: &'a CacheAnswers,
}

/// What the caches have said of each step that they were asked about, which may be nothing.
pub(super) type CacheAnswers = Mutex<BTreeMap<Digest, Answer>>;

pub(super) struct Answer {
    records: Vec<Record>,
    result: Option<Digest>,
}

impl StepResults<'_> {
    /// The hash that a step is known to give: the expected one, else the one it last gave here,
    /// else the one that enough trusted keys vouch for.
    pub(super) fn known_result(&self, key: &Digest) -> Result<Option<Digest>, Error> {
        if let Some(expected) = self.expected.get(key) {
            return Ok(Some(*expected));
        }
        let (ledger, trust) = (Ledger(self.store), self.caches.trust());
        if let Some(own) = self.store.recorded(key)?
            && ledger.vouchers(key)?.iter().all(|keys| trust.accepts(keys))
        {
            return Ok(Some(own));
        }
        let kept = trust.result(key, &ledger.records(key)?);
        Ok(kept.or_else(|| lock(self.answers).get(key)?.result))
    }

    /// Asks the caches what these steps give, unless it has. Says whether it learnt a result.
    pub(super) fn ask_caches(&self, mut steps: Vec<(&str, Digest)>) -> bool {
        steps.retain(|(_, key)| !self.caches.is_empty() && !lock(self.answers).contains_key(key));
        let learnt = in_parallel(&steps, |(name, key)| {
            let records = self.caches.results(key);
            let result = self.caches.choose(name, key, &records);
            lock(self.answers).insert(*key, Answer { records, result });
            result.is_some()
        });
        learnt.contains(&true)
    }

    /// Keeps the signatures of the answers, so that the next build need not ask.
    pub(super) fn save_signatures(&self) -> Result<(), Error> {
        for (key, answer) in lock(self.answers).iter_mut() {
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
}
