//! What the store, the project or a cache says that each step gives.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::Result;
use specnix_base::digest::Digest;
use specnix_cache::Caches;
use specnix_plan::NodeId;
use specnix_project::RESULTS_FILE;
use specnix_store::StorePath;

use super::rebuild_store::by_key;
use super::scope::{self, Scope};
use super::{Audit, Claim, Error, Method, Source};

/// What a rebuild is compared with.
#[derive(Clone, Copy)]
pub enum Baseline<'a> {
    /// The recorded results and the store. A target that neither knows is built first.
    Known,
    /// The store alone.
    Store,
    /// The recorded results alone.
    Results,
    /// The records of trusted keys in these caches.
    Cache(&'a Caches),
}

/// The claims on the steps of a scope.
#[derive(Default)]
pub(super) struct Claims {
    /// What each node holds if the claims are true, or for a root its key.
    pub(super) content: BTreeMap<NodeId, Digest>,
    /// The key of each step that is claimed, given that content, and the claims under it.
    pub(super) steps: BTreeMap<NodeId, (Digest, Vec<Claim>)>,
}

impl Claims {
    pub(super) fn on(&self, id: &NodeId) -> &[Claim] {
        self.steps.get(id).map_or(&[], |(_, claims)| claims)
    }
}

impl Audit<'_> {
    /// Finds the claims, and takes the view out of the scope if it cannot be compared.
    pub(super) fn claims(&self, scope: &mut Scope) -> Result<Claims> {
        let view = self.view();
        let unclaimed = |claims: &Claims| {
            let mut own = scope.own.iter();
            own.find(|id| claims.on(id).is_empty()).cloned()
        };
        let mut claims = self.look_up(scope)?;
        if matches!(self.against, Baseline::Known) && unclaimed(&claims).is_some() {
            (self.announce)("there is no result to compare with yet, so building one first");
            self.engine.build(self.plan, std::slice::from_ref(view))?;
            claims = self.look_up(scope)?;
        }
        if let Some(id) = unclaimed(&claims) {
            return Err(self.unclaimed(&id).into());
        }
        // A view is never recorded, and under Nix its links name other paths.
        if claims.on(view).is_empty() || self.method == Method::Nix {
            scope.steps.retain(|id| id != view);
        }
        Ok(claims)
    }

    fn unclaimed(&self, id: &NodeId) -> Error {
        let (place, fix) = match self.against {
            Baseline::Known | Baseline::Store => ("the store", "build the target first"),
            Baseline::Results => (
                RESULTS_FILE,
                "record one with `specnix lock --results TARGET`",
            ),
            Baseline::Cache(_) => (
                "that cache under a trusted key",
                "name the builder's key with --trust, and use the specs, lock and options that it \
                 built from",
            ),
        };
        let step = self.plan.graph[id].name.clone();
        Error::Unclaimed { step, place, fix }
    }

    fn look_up(&self, scope: &Scope) -> Result<Claims> {
        let (graph, view) = (&self.plan.graph, self.view());
        let executor = self.engine.executor();
        let known = by_key(&executor.known_outputs(graph, std::slice::from_ref(view))?);
        let mut claims = Claims::default();
        for id in graph.closure([view]) {
            let Some(key) = graph.key(id, |need| claims.content.get(need).copied()) else {
                continue;
            };
            if !scope::is_step(graph, id) {
                claims.content.insert(id.clone(), key);
                continue;
            }
            let recorded = executor.settings().expected.get(&key).copied();
            // A result that was taken from a cache has the signers' records, and none of ours.
            let taken = known.get(&key).copied().filter(|_| recorded.is_none());
            let stored = self.engine.store.recorded(&key)?.or(taken);
            let mut content = recorded.or(stored);
            if scope.steps.contains(id) {
                let found = self.claims_under(&key, &graph[id].name, recorded, stored)?;
                content = found.first().map(|claim| claim.output).or(content);
                claims.steps.insert(id.clone(), (key, found));
            }
            if let Some(hash) = content {
                claims.content.insert(id.clone(), hash);
            }
        }
        Ok(claims)
    }

    fn claims_under(
        &self,
        key: &Digest,
        name: &str,
        recorded: Option<Digest>,
        stored: Option<Digest>,
    ) -> Result<Vec<Claim>> {
        let claim = |source, output| Claim { source, output };
        if let Baseline::Cache(caches) = self.against {
            let records = caches.results(key).into_iter();
            let claims = records.filter_map(|record| {
                let signer = record.signer.name().to_owned();
                Some(claim(Source::Cache(signer), record.output_of(key)?))
            });
            let mut claims: Vec<_> = claims.collect();
            claims.dedup();
            return Ok(claims);
        }
        let mut claims = Vec::new();
        if !matches!(self.against, Baseline::Store) {
            claims.extend(recorded.map(|output| claim(Source::Results, output)));
        }
        if matches!(self.against, Baseline::Results) {
            return Ok(claims);
        }
        let store = &self.engine.store;
        let is_stored = |hash: &Digest| store.contains(&StorePath::nar(name, hash));
        if let Some(output) = stored.or(recorded.filter(is_stored)) {
            claims.push(claim(Source::Store, output));
            // The files are what a user runs, whatever the record says of them.
            if is_stored(&output) {
                let found =
                    specnix_store::nar_hash(store.real_path(&StorePath::nar(name, &output)))?;
                claims.extend((found != output).then(|| claim(Source::AlteredFiles, found)));
            }
        }
        Ok(claims)
    }

    /// The files that a claim on a step speaks of, if they can be had. A cache's go below `scratch`.
    pub(super) fn claimed_files(
        &self,
        name: &str,
        claim: &Claim,
        all: &[Claim],
        scratch: &Path,
    ) -> Result<Option<PathBuf>> {
        let store = &self.engine.store;
        let filed_under = match claim.source {
            Source::AlteredFiles => all.iter().find(|it| it.source == Source::Store),
            _ => None,
        };
        let path = StorePath::nar(name, &filed_under.unwrap_or(claim).output);
        if let (false, Baseline::Cache(caches)) = (store.contains(&path), self.against) {
            let place = scratch.join(path.basename());
            if caches.fetch(&path, claim.output, &place) {
                specnix_store::normalise(&place)?;
                store.insert(&place, &path)?;
            }
        }
        Ok(store.contains(&path).then(|| store.real_path(&path)))
    }
}
