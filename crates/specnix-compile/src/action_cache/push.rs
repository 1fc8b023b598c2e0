//! Uploads the results that a package step used: first their files, then their records.
//!
//! A cache lists them by the package's name, and device compiles also by their own keys, so that
//! a package of another name finds those. Of a preprocessed text, only the hash is sent.

use std::collections::BTreeMap;

use specnix_base::digest::Digest;
use specnix_base::parallel::in_parallel;
use specnix_cache::{Claim, CompileClaim, Pusher, Topic};
use specnix_store::Store;

use super::{Compiles, LocalCache, Part, journal};
use crate::files::Reads;
use crate::{Kind, Stage};

/// Records are written after this many results' files, so that a push that is killed leaves most.
const RESULTS_AT_A_TIME: usize = 512;
/// How the precompiled headers of gcc and of clang begin.
const PRECOMPILED: [&[u8]; 2] = [b"gpch", b"CPCH"];

/// A file of a result that a push may keep back. Whoever needs it makes it again.
#[derive(Debug, Clone, Copy)]
pub struct Content<'a> {
    /// Its bytes.
    pub bytes: &'a [u8],
    /// Whether it holds the source, preprocessed or precompiled.
    pub is_source: bool,
}

/// Remembers how far the results of each package step have been pushed.
#[derive(Debug)]
pub struct ActionPush {
    cache: LocalCache,
    offsets: BTreeMap<Digest, usize>,
}

impl ActionPush {
    /// Has pushed nothing yet.
    pub fn new(store: &Store) -> Result<Self, specnix_store::Error> {
        LocalCache::open(store).map(Self::of)
    }

    /// The same for what the [launcher](crate::launcher) made.
    pub fn of_host(store: &Store) -> Result<Self, specnix_store::Error> {
        LocalCache::of_host(store).map(Self::of)
    }

    fn of(cache: LocalCache) -> Self {
        let offsets = BTreeMap::new();
        Self { cache, offsets }
    }

    /// Pushes those that are new since the last call, and counts them.
    pub fn push(
        &mut self,
        pusher: &Pusher,
        compiles: &Compiles,
        withhold: &(dyn Fn(Content<'_>) -> bool + Sync),
    ) -> Result<usize, specnix_cache::Error> {
        let offset = self.offsets.entry(compiles.key).or_default();
        let parts = journal::read(&self.cache, &compiles.key, offset)?;
        let mut count = 0;
        for parts in parts.chunks(RESULTS_AT_A_TIME) {
            let mut sets = BTreeMap::<_, Vec<_>>::new();
            let upload =
                |(turn, part): &(usize, Part)| self.upload(pusher, compiles, part, *turn, withhold);
            for (claim, (_, part)) in in_parallel(parts, upload).into_iter().zip(parts) {
                let Some(claim) = claim? else { continue };
                let record = pusher.sign(Claim::Compile(claim));
                let by_key = part.kind.is_on_device().then_some(Topic::Step(part.key));
                for topic in by_key
                    .into_iter()
                    .chain([Topic::of_compile(compiles.scope(), &part.key)])
                {
                    sets.entry(topic).or_default().push(record.clone());
                }
                count += 1;
            }
            let sets: Vec<_> = sets.into_iter().collect();
            let added = in_parallel(&sets, |(topic, new)| {
                pusher.add_records(*topic, new.clone())
            });
            added.into_iter().try_for_each(|added| added.map(drop))?;
        }
        Ok(count)
    }

    /// Gives nothing for a result that this store has since forgotten, or that is withheld.
    fn upload(
        &self,
        pusher: &Pusher,
        compiles: &Compiles,
        part: &Part,
        turn: usize,
        withhold: &dyn Fn(Content<'_>) -> bool,
    ) -> Result<Option<CompileClaim>, specnix_cache::Error> {
        let result = self
            .cache
            .results(&part.key)
            .find(|it| it.reads == part.reads);
        let reads = self
            .cache
            .blob(&part.reads)
            .and_then(|it| serde_json::from_slice(&it).ok());
        let (Some(mut result), Some::<Reads>(reads)) = (result, reads) else {
            return Ok(None);
        };
        result.ran_on.clear();
        let mut blobs = Vec::new();
        let own = [
            result.reads,
            reads.root,
            result.stdout,
            result.stderr,
            result.entered,
        ];
        for digest in own.into_iter().chain(result.files.iter().map(|it| it.1)) {
            let Some(bytes) = &self.cache.blob(&digest) else {
                return Ok(None);
            };
            let is_source = PRECOMPILED.iter().any(|start| bytes.starts_with(start));
            if is_source && withhold(Content { bytes, is_source }) {
                return Ok(None);
            }
            blobs.extend((!bytes.is_empty()).then_some(digest));
        }
        let is_source = part.kind == Kind::Step(Stage::Front);
        blobs.extend(
            result
                .temporaries
                .iter()
                .map(|it| it.digest)
                .filter(|digest| {
                    let bytes = &self.cache.blob(digest).unwrap_or_default();
                    !bytes.is_empty() && !withhold(Content { bytes, is_source })
                }),
        );
        for digest in &blobs {
            pusher.upload_blob(*digest, self.cache.packed(digest)?)?;
        }
        let series = (pusher.key().public(), &compiles.name, &part.label);
        Ok(Some(CompileClaim {
            key: part.key,
            record: serde_json::to_value(result).expect("a result is plain text"),
            blobs,
            series: format!("{:.12}", Digest::of_json(&series)),
            turn,
        }))
    }
}
