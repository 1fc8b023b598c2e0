//! All that the caches know of the compiles of one package, read in one round of requests.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use specnix_base::digest::Digest;
use specnix_base::parallel::in_parallel;
use specnix_cache::{Caches, Claim, CompileClaim, Topic, Trust};

use super::ActionResult;

/// How many results of one key are tried, each for other contents of the files.
const MOST_CANDIDATES: usize = 32;
/// How many steps' files are downloaded before they are asked for.
const STEPS_AHEAD: usize = 48;

/// Records that name a trusted key. Their signatures are checked only when they are used.
#[derive(Debug, Default)]
pub(super) struct Index {
    by_key: HashMap<Digest, Vec<specnix_cache::Record>>,
    /// The blobs of each step, by its series and its turn.
    in_order: BTreeMap<(String, usize), Vec<Digest>>,
}

/// One result, and the records that vouch for it.
#[derive(Debug)]
pub(super) struct Candidate {
    pub(super) result: ActionResult,
    pub(super) signed: Vec<specnix_cache::Record>,
}

impl Index {
    pub(super) fn read(caches: &Caches, scope: Digest) -> Self {
        let mut index = Self::default();
        let sets = in_parallel(&Topic::all_compiles(scope), |topic| caches.records(*topic));
        for record in sets.into_iter().flatten() {
            if let Some(claim) = claim_of(&record) {
                let place = (claim.series.clone(), claim.turn);
                index.in_order.insert(place, claim.blobs.clone());
                index.by_key.entry(claim.key).or_default().push(record);
            }
        }
        index
    }

    pub(super) fn records(&self, key: &Digest) -> &[specnix_cache::Record] {
        self.by_key.get(key).map_or(&[], Vec::as_slice)
    }

    /// The blobs of a step and of those that followed it where it ran, as they likely will here.
    pub(super) fn blobs_after(&self, record: &specnix_cache::Record) -> Vec<Digest> {
        let Some(CompileClaim { series, turn, .. }) = claim_of(record) else {
            return Vec::new();
        };
        let next = (self.in_order).range((series.clone(), *turn)..=(series.clone(), usize::MAX));
        let blobs = next.take(STEPS_AHEAD).flat_map(|(_, blobs)| blobs);
        blobs.copied().collect()
    }
}

impl Candidate {
    /// The latest results of a key that enough keys vouch for, those with the most keys first.
    pub(super) fn of(
        key: &Digest,
        genuine: Vec<specnix_cache::Record>,
        trust: &Trust,
    ) -> Vec<Self> {
        let mut candidates: Vec<Self> = Vec::new();
        for signed in genuine {
            let claim = claim_of(&signed).filter(|claim| claim.key == *key);
            let Some(result) = claim.and_then(|it| serde_json::from_value(it.record.clone()).ok())
            else {
                continue;
            };
            match candidates.iter_mut().find(|known| known.result == result) {
                Some(known) => known.signed.push(signed),
                None => candidates.push(Self {
                    result,
                    signed: vec![signed],
                }),
            }
        }
        candidates.retain(|it| trust.accepts(it.signed.iter().map(|record| &record.signer)));
        candidates.drain(..candidates.len().saturating_sub(MOST_CANDIDATES));
        candidates.sort_by_key(|it| Reverse(trust.count(it.signed.iter().map(|it| &it.signer))));
        candidates
    }
}

fn claim_of(record: &specnix_cache::Record) -> Option<&CompileClaim> {
    match &record.claim {
        Claim::Compile(claim) => Some(claim),
        _ => None,
    }
}
