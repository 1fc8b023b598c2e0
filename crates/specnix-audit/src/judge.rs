//! Gives each step its verdict, and a step that differs its explanation.

use miette::Result;
use specnix_plan::{NodeId, Recipe, Run};

use super::claims::Claims;
use super::rebuild_store::Rebuilt;
use super::scope::{self, Scope};
use super::{Audit, Kind, Source, Step, Verdict};

impl Audit<'_> {
    /// Every step that the target rests on, as not rebuilt, each after its needs.
    pub(super) fn steps(&self, claims: &Claims) -> Vec<Step> {
        let (graph, view) = (&self.plan.graph, self.view());
        let step = |id: &NodeId| {
            let needs = scope::inputs_of(graph, id).into_iter();
            let needs = needs.filter(|it| scope::is_step(graph, it)).cloned();
            Step {
                id: id.clone(),
                name: graph[id].name.clone(),
                kind: self.kind_of(id),
                needs: needs.collect(),
                verdict: Verdict::NotRebuilt,
                key: graph.key(id, |need| claims.content.get(need).copied()),
                output: None,
                claims: claims.on(id).to_vec(),
                cpu_seconds: None,
                culprits: Vec::new(),
                differences: None,
                claimed_files: None,
                rebuilt_files: None,
            }
        };
        let steps = scope::steps_below(graph, view);
        steps.into_iter().map(step).collect()
    }

    fn kind_of(&self, id: &NodeId) -> Kind {
        match self.plan.graph[id].recipe {
            Recipe::Unpack { .. } => Kind::Unpack,
            _ if self.plan.builds.contains_key(id) => Kind::Build,
            _ if id == self.view() => Kind::View,
            Recipe::Run(Run { root: Some(_), .. }) => Kind::Helper,
            _ if self.plan.builds_behind(id).is_empty() => Kind::Helper,
            _ => Kind::Payload,
        }
    }

    pub(super) fn judge(&self, scope: &Scope, claims: &Claims, rebuilt: &Rebuilt) -> Vec<Step> {
        let mut steps = self.steps(claims);
        for step in steps.iter_mut().filter(|it| scope.steps.contains(&it.id)) {
            let output = rebuilt.hashes[&step.id];
            let has_moved = |need: &NodeId| {
                let now = rebuilt.hashes.get(need);
                now.is_some_and(|now| claims.content.get(need) != Some(now))
            };
            let has_other_inputs = step.needs.iter().any(has_moved);
            step.verdict = match &step.claims[..] {
                [] => Verdict::Unclaimed,
                claims if claims.iter().all(|it| it.output == output) => Verdict::Identical,
                _ if has_other_inputs => Verdict::Follows,
                _ => Verdict::Differs,
            };
            // With other inputs, the rebuild was not of the step that this key names.
            step.key = step.key.filter(|_| !has_other_inputs);
            step.output = Some(output);
            step.cpu_seconds = rebuilt.cpu_seconds.get(&step.id).copied();
        }
        steps
    }

    /// Compares a step's rebuilt files with those of the first claim that they contradict.
    pub(super) fn explain(&self, step: &mut Step, rebuilt: &Rebuilt) -> Result<()> {
        let graph = &self.plan.graph;
        let Some(claim) = step.contradicted() else {
            return Ok(());
        };
        let claimed = self.claimed_files(
            &step.name,
            claim,
            &step.claims,
            rebuilt.second.scratch_dir(),
        )?;
        // Altered files hold the place where the good ones would be kept.
        if claim.source != Source::AlteredFiles {
            step.rebuilt_files = Some(rebuilt.keep(graph, &step.id, &self.engine.store)?);
        }
        if let Some(claimed) = &claimed {
            let files = rebuilt.files(graph, &step.id);
            step.differences = Some(specnix_diff::compare(claimed, &files)?);
        }
        step.claimed_files = claimed;
        Ok(())
    }
}
