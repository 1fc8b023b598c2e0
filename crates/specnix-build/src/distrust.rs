//! Finds what no longer counts because a key is no longer trusted, and what rested on it.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use specnix_cache::{Ledger, PublicKey};
use specnix_plan::{Graph, NodeId, Recipe};

use super::Error;
use super::results::StepResults;
use super::survey::Known;

/// How many steps a warning names.
const MOST_NAMED: usize = 8;

/// Results of this store that too few trusted keys vouch for. Each list begins at the top.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Distrust {
    /// The keys that they were taken under.
    pub keys: BTreeSet<PublicKey>,
    /// The steps that were fetched.
    pub fetched: Vec<NodeId>,
    /// The steps that were built here, from those or from fetched compile steps.
    pub built: Vec<NodeId>,
}

impl Distrust {
    /// Follows the keys of the steps as they were while everything was trusted.
    pub(super) fn of(
        results: &StepResults<'_>,
        graph: &Graph,
        closure: &[&NodeId],
    ) -> Result<Option<Self>, Error> {
        let (store, ledger) = (results.store, Ledger(results.store));
        let mut distrust = Self::default();
        let mut doubted = BTreeSet::new();
        Known::of(graph, closure, |id, key| {
            let mut needs = graph.needs(id);
            // A root is no step, so its layers stand for it.
            let layers = graph[id].recipe.inputs().into_iter();
            let roots = layers.filter(|it| matches!(graph[it].recipe, Recipe::Root { .. }));
            needs.extend(roots.flat_map(|root| graph.needs(root)));
            let rests_on_doubt = needs.iter().any(|need| doubted.contains(*need));
            let (trusted, own) = (results.known_result(&key)?, store.recorded(&key)?);
            if results.expected.contains_key(&key) || (trusted.is_some() && !rests_on_doubt) {
                return Ok(trusted);
            }
            let records = ledger.records(&key)?;
            let fetched = records.iter().find_map(|record| record.output_of(&key));
            if trusted.is_none() {
                let vouchers = ledger.vouchers(&key)?.into_iter().flatten();
                (distrust.keys).extend(vouchers.chain(records.into_iter().map(|it| it.signer)));
            }
            match (own, fetched) {
                (Some(_), _) => distrust.built.insert(0, id.clone()),
                (None, Some(_)) if trusted.is_none() => distrust.fetched.insert(0, id.clone()),
                _ => {}
            }
            doubted.insert(id.clone());
            Ok(trusted.or(own).or(fetched))
        })?;
        Ok((distrust != Self::default()).then_some(distrust))
    }
}

impl fmt::Display for Distrust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.keys.iter().map(PublicKey::name).collect();
        let keys = keys.join(", ");
        write!(
            f,
            "what was taken under {keys} is no longer trusted, and is made anew"
        )?;
        for (how, steps) in [("fetched", &self.fetched), ("built from that", &self.built)] {
            let named = steps.iter().take(MOST_NAMED);
            let named: Vec<_> = named.map(NodeId::to_string).collect();
            if !named.is_empty() {
                write!(f, "\n  {how}: {}", named.join(", "))?;
            }
            if steps.len() > MOST_NAMED {
                write!(f, " and {} more", steps.len() - MOST_NAMED)?;
            }
        }
        f.write_str("\n  to keep it, name the key with `--trust`, or for good under [trust]")
    }
}
