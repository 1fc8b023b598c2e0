//! Uploads the compile steps that ran in this store: first their files, then their records.

use std::collections::BTreeMap;

use super::Compiles;
use super::journal::{self, Entry};
use crate::build::compile::cache::Cache;
use crate::cache::{self, Claim, CompileClaim, Pusher, Topic, in_parallel};
use crate::digest::Digest;
use crate::store::{self, Store};

/// Records are written after this many steps' files, so that a push that is killed leaves most.
const STEPS_AT_A_TIME: usize = 512;

/// Remembers how far the compile steps of each package step have been pushed.
#[derive(Debug)]
pub struct CompilePush {
    cache: Cache,
    offsets: BTreeMap<Compiles, usize>,
}

impl CompilePush {
    /// Has pushed nothing yet.
    pub fn new(store: &Store) -> Result<Self, store::Error> {
        Ok(Self {
            cache: Cache::open(store)?,
            offsets: BTreeMap::new(),
        })
    }

    /// Pushes those that are new since the last call, and counts them.
    ///
    /// A temporary file for which `withhold` is true stays here. Whoever needs it makes it again.
    pub fn push(
        &mut self,
        pusher: &Pusher,
        compiles: &Compiles,
        withhold: &(dyn Fn(&[u8]) -> bool + Sync),
    ) -> Result<usize, cache::Error> {
        let offset = self.offsets.entry(compiles.clone()).or_default();
        let entries = journal::read(&self.cache, compiles, offset)?;
        let mut count = 0;
        for entries in entries.chunks(STEPS_AT_A_TIME) {
            let mut sets = BTreeMap::<_, Vec<_>>::new();
            let upload = |(turn, entry): &(usize, Entry)| {
                self.upload(pusher, compiles, entry, *turn, withhold)
            };
            for claim in in_parallel(entries, upload) {
                if let Some(claim) = claim? {
                    let set = sets.entry(Topic::of_compile(compiles.root, &claim.key));
                    set.or_default().push(pusher.sign(Claim::Compile(claim)));
                    count += 1;
                }
            }
            let sets: Vec<_> = sets.into_iter().collect();
            let added = in_parallel(&sets, |(topic, new)| {
                pusher.add_records(*topic, new.clone())
            });
            added.into_iter().try_for_each(|added| added.map(drop))?;
        }
        Ok(count)
    }

    /// Gives nothing for a step that this store has since forgotten.
    fn upload(
        &self,
        pusher: &Pusher,
        compiles: &Compiles,
        entry: &Entry,
        turn: usize,
        withhold: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Option<CompileClaim>, cache::Error> {
        let mut records = self.cache.records(&entry.key);
        let Some(record) = records.find(|record| record.reads == entry.reads) else {
            return Ok(None);
        };
        let own = [record.reads, record.stdout, record.stderr, record.entered];
        let needed = own.into_iter().chain(record.files.iter().map(|it| it.1));
        let temporaries = record.temporaries.iter().map(|file| (file.digest, false));
        let mut blobs = Vec::new();
        for (digest, is_needed) in needed.map(|digest| (digest, true)).chain(temporaries) {
            match self.cache.blob(&digest) {
                None if is_needed => return Ok(None),
                Some(bytes) if !bytes.is_empty() && (is_needed || !withhold(&bytes)) => {
                    pusher.upload_blob(digest, self.cache.packed(&digest)?)?;
                    blobs.push(digest);
                }
                _ => {}
            }
        }
        let series = (pusher.key().public(), &compiles.step, &entry.label);
        Ok(Some(CompileClaim {
            key: entry.key,
            record: serde_json::to_value(record).expect("a record is plain text"),
            blobs,
            series: format!("{:.12}", Digest::of_json(&series)),
            turn,
        }))
    }
}
