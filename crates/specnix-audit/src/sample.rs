//! Audits a build that is too big to repeat: runs it from the compile cache, which must give the
//! claimed bytes, and compiles some of the cached units again.
//!
//! Drawing N of M units finds one wrong unit with a chance of N in M.

use std::collections::BTreeSet;

use miette::{IntoDiagnostic, Result};
use specnix_base::digest::Digest;
use specnix_build::Variation;
use specnix_compile::{Recompiled, Sampler, UnitName};
use specnix_plan::NodeId;

use super::claims::Claims;
use super::rebuild_store::{self, RebuildStore, Rebuilt};
use super::scope::{self, Scope};
use super::{Audit, Error, Report, Sample, SampledUnit, Verdict};

/// Ends the name of a step while it is sampled, so that no store or cache has a result for it.
const MARK: &str = "-sampled";

impl Audit<'_> {
    pub(super) fn sample(
        &self,
        scope: &Scope,
        claims: &Claims,
        (count, seed): (usize, u64),
        remote: bool,
        report: &mut Report,
    ) -> Result<()> {
        let mut builds = scope.steps.clone();
        builds.retain(|id| self.plan.builds.contains_key(id));
        (self.announce)("building from the compile cache, to list its units");
        let lister = Sampler::default();
        let rebuilt = self.build_from_cache(&builds, &lister)?;
        let cached = lister.cached(remote);
        if cached.is_empty() && remote {
            return Err(Error::NothingRemote(self.target.to_owned()).into());
        } else if cached.is_empty() {
            return Err(Error::NothingCached(self.target.to_owned()).into());
        }

        let drawn = draw(&cached, count, seed);
        let (count, all) = (drawn.len(), cached.len());
        (self.announce)(&format!(
            "compiling {count} of {all} cached units again, with seed {seed}"
        ));
        let steps: BTreeSet<_> = drawn.iter().map(step_of).collect();
        builds.retain(|id| steps.contains(&*self.plan.graph[id].name));
        let sampler = Sampler::of(drawn.clone());
        self.build_from_cache(&builds, &sampler)?;
        let mut recompiled = sampler.take_recompiled();
        let mut units = Vec::new();
        for unit in drawn {
            let found = recompiled.remove(&unit);
            let step = step_of(&unit).to_owned();
            units.push(Self::judge_unit(UnitName { step, ..unit }, found)?);
        }

        report.steps = self.steps(claims);
        for step in &mut report.steps {
            step.output = rebuilt.hashes.get(&step.id).copied();
            let mut own = units.iter().filter(|it| it.unit.step == step.name);
            step.verdict = match step.output {
                None => Verdict::NotRebuilt,
                _ if step.contradicted().is_some() || own.any(|it| !it.identical) => {
                    Verdict::Differs
                }
                _ if step.claims.is_empty() => Verdict::Unclaimed,
                _ => Verdict::Sampled,
            };
            self.explain(step, &rebuilt)?;
        }
        report.sample = Some(Sample {
            seed,
            cached: all,
            units,
        });
        Ok(())
    }

    /// Runs each build on the inputs that the store has for it.
    fn build_from_cache(&self, builds: &[NodeId], sampler: &Sampler) -> Result<Rebuilt> {
        let (first, mut graph) = (&self.engine.store, self.plan.graph.clone());
        let inputs = builds.iter().flat_map(|id| scope::inputs_of(&graph, id));
        let inputs: Vec<_> = inputs.cloned().collect();
        let given = self.engine.build(self.plan, &inputs)?.outputs;
        let second = RebuildStore::open(first, &Variation::default())?;
        second.share_caches(first)?;
        for input in &inputs {
            second.link_from(first, &given[input].path)?;
        }
        let add_marked = |id: &NodeId| {
            let node = &self.plan.graph[id];
            graph.add(&format!("{}{MARK}", node.name), node.recipe.clone())
        };
        let marked_ids: Vec<_> = builds.iter().map(add_marked).collect();
        let executor = self.engine.executor();
        let executor = executor.for_sampling(&second.store, rebuild_store::by_key(&given), sampler);
        let outputs = self.keeping_log(executor.build(&graph, &marked_ids))?;

        let hashes = builds.iter().zip(&marked_ids);
        let hashes = hashes.map(|(id, marked)| (id.clone(), outputs[marked].hash));
        let rebuilt = Rebuilt::new(second, hashes.collect());
        for (id, marked) in builds.iter().zip(&marked_ids) {
            let made = rebuilt.second.store.real_path(&outputs[marked].path);
            let place = rebuilt.files(&self.plan.graph, id);
            if !place.exists() {
                fs_err::rename(made, place).into_diagnostic()?;
            }
        }
        Ok(rebuilt)
    }

    fn judge_unit(unit: UnitName, found: Option<Recompiled>) -> Result<SampledUnit> {
        let mut judged = SampledUnit {
            unit,
            identical: matches!(found, Some(Recompiled::Same)),
            problem: None,
            differences: None,
        };
        match found {
            Some(Recompiled::Same) => {}
            Some(Recompiled::Failed(why)) => judged.problem = Some(why),
            None => judged.problem = Some("the build did not ask for it again".to_owned()),
            Some(Recompiled::Differs { cached, fresh }) => {
                judged.differences = Some(specnix_diff::compare_bytes(&cached, &fresh)?);
            }
        }
        Ok(judged)
    }
}

/// The name that a unit's step has in the plan.
fn step_of(unit: &UnitName) -> &str {
    unit.step.strip_suffix(MARK).unwrap_or(&unit.step)
}

/// The units whose hash with the seed is lowest, so that a seed means the same in every release.
fn draw(cached: &BTreeSet<UnitName>, count: usize, seed: u64) -> BTreeSet<UnitName> {
    let mut units: Vec<_> = cached.iter().collect();
    units.sort_by_cached_key(|unit| Digest::of_json(&(seed, unit)));
    units.into_iter().take(count).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_is_drawn_about_as_often_as_any_other() {
        let unit = |number: usize| UnitName {
            step: "a".into(),
            folder: "/build".into(),
            source: format!("{number}.c"),
            object: None,
        };
        let cached: BTreeSet<_> = (0..10).map(unit).collect();
        let draws: Vec<_> = (0..500).map(|seed| draw(&cached, 2, seed)).collect();
        for unit in &cached {
            let times = draws.iter().filter(|it| it.contains(unit)).count();
            assert!((65..135).contains(&times), "{times}");
        }
        assert_eq!(draw(&cached, 99, 0), cached);
    }
}
