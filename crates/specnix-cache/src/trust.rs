//! Whose word counts, and how many must give it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use specnix_base::digest::Digest;

use super::{Claim, PublicKey, Record};

/// For each result that was taken on trust, the keys that vouched for it.
pub type Vouchers = BTreeSet<BTreeSet<PublicKey>>;

/// The keys that are trusted now. By default there are none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trust {
    keys: BTreeSet<[u8; 32]>,
    agree: NonZeroUsize,
}

impl Default for Trust {
    fn default() -> Self {
        Self::new(&[], NonZeroUsize::MIN)
    }
}

impl Trust {
    /// Takes a result once `agree` of these keys vouch for it.
    pub fn new(keys: &[PublicKey], agree: NonZeroUsize) -> Self {
        let keys = keys.iter().map(|key| *key.as_bytes()).collect();
        Self { keys, agree }
    }

    /// How many keys must vouch for a result.
    pub fn agree(&self) -> NonZeroUsize {
        self.agree
    }

    /// Whether there are enough keys for any result to be taken.
    pub fn is_attainable(&self) -> bool {
        self.keys.len() >= self.agree.get()
    }

    /// Whether a key is trusted, under whatever name.
    pub fn knows(&self, key: &PublicKey) -> bool {
        self.keys.contains(key.as_bytes())
    }

    /// Whether the word of these keys is enough.
    pub fn accepts<'a>(&self, signers: impl IntoIterator<Item = &'a PublicKey>) -> bool {
        self.count(signers) >= self.agree.get()
    }

    /// What the step of this key gave, if enough of these genuine records say the same.
    ///
    /// Of several such results it is the one with the most keys, and then the one recorded first.
    pub fn result(&self, key: &Digest, records: &[Record]) -> Option<Digest> {
        // A build from others' compile steps only repeats their word.
        let is_witness = |record: &&Record| {
            self.agree.get() == 1 || !matches!(record.claim, Claim::Step { borrowed: true, .. })
        };
        let votes = |output: &Digest| {
            let witnesses = records.iter().filter(is_witness);
            let agreeing = witnesses.filter(|record| record.output_of(key) == Some(*output));
            self.count(agreeing.map(|record| &record.signer))
        };
        let outputs = records.iter().filter_map(|record| record.output_of(key));
        let best = outputs.min_by_key(|output| Reverse(votes(output)));
        best.filter(|output| votes(output) >= self.agree.get())
    }

    /// How many of these keys are trusted. One key under two names is one key.
    pub fn count<'a>(&self, signers: impl IntoIterator<Item = &'a PublicKey>) -> usize {
        let trusted = signers.into_iter().filter(|key| self.knows(key));
        let distinct: BTreeSet<_> = trusted.map(PublicKey::as_bytes).collect();
        distinct.len()
    }
}

/// Says who gave what, if the records hold more than one result for the step of this key.
pub(super) fn disagreement(key: &Digest, records: &[Record]) -> Option<String> {
    let results = records.iter();
    let results = results.filter_map(|it| Some((it.output_of(key)?, it.signer.name())));
    let results: BTreeSet<_> = results.collect();
    let differ = results.first()?.0 != results.last()?.0;
    let described = results.iter();
    let described = described.map(|(output, signer)| format!("{output:.16} by {signer}"));
    differ.then(|| described.collect::<Vec<_>>().join(", "))
}
