//! Links specs to each other: a requirement that another spec of the project provides is an edge.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use miette::{Diagnostic, Result};
use specnix_gpu::ArchList;
use specnix_manifest::{Choice, Manifest, Target};
use specnix_plan::{Goal, TargetSpec, Unit, expanded, units_in_order};

use super::build_requires::build_requirements;
use super::draft_roots::DraftRoots;
use super::evaluate::Evaluator;
use super::planning::{MOST_ROUNDS, NeverSettles};
use super::provides::{has_shared_library, package_named};
use super::root_contents::RootContents;
use super::root_filler::RootFiller;
use super::target_check::{arches_ignored, check_target};
use super::{bases, generated};

/// Specs that cannot be linked.
#[derive(Debug, thiserror::Error, Diagnostic)]
enum LinkError {
    #[error("these targets need each other to build: {}", .0.join(" → "))]
    #[diagnostic(help("break the cycle with `drop-requires`, or with a bcond and `uses`"))]
    Cycle(Vec<String>),
    #[error("target `{0}` is `per-arch`, but its spec reads no list of architectures")]
    #[diagnostic(help("set `arches`, and have the spec use a list macro such as %amdgpu_targets"))]
    NothingToSplit(String),
}

/// Turns choices into goals.
pub(super) struct Linker<'a, 'e> {
    evaluator: &'a mut Evaluator<'e>,
    pub manifest: &'a Manifest,
    pub roots: &'a DraftRoots<'a, 'e>,
    /// The targets that provide each name.
    offers: BTreeMap<String, BTreeSet<String>>,
    /// Each unit, after the number of those that were linked before it.
    pub units: BTreeMap<(String, Option<ArchList>), (usize, Rc<Unit>)>,
    /// The targets being linked, the outermost first.
    chain: Vec<String>,
}

impl<'a, 'e> Linker<'a, 'e> {
    /// Looks at every target, since any of them may provide a requirement.
    pub(super) fn new(
        evaluator: &'a mut Evaluator<'e>,
        manifest: &'a Manifest,
        roots: &'a DraftRoots<'a, 'e>,
    ) -> Result<Self> {
        let mut offers = BTreeMap::<_, BTreeSet<_>>::new();
        for target in manifest.targets.keys() {
            for name in evaluator.provided_by(target, roots)? {
                offers.entry(name).or_default().insert(target.clone());
            }
        }
        evaluator.provides.save()?;
        Ok(Self {
            evaluator,
            manifest,
            roots,
            offers,
            units: BTreeMap::new(),
            chain: Vec::new(),
        })
    }

    pub(super) fn goal(&mut self, choice: &Choice) -> Result<Goal> {
        let mut targets = vec![&choice.target];
        let mut next = 0;
        while let Some(&target) = targets.get(next) {
            for included in &self.manifest.targets[target].include {
                if !targets.contains(&included) {
                    targets.push(included);
                }
            }
            next += 1;
        }
        let arches = choice.arches.as_ref();
        let units = targets.into_iter().map(|it| self.unit(it, arches));
        let units = units.collect::<Result<Vec<_>>>()?;
        let goal = Goal {
            name: choice.name.clone(),
            run_time: self.run_time(&units, arches)?,
            units,
        };
        if let Some(arches) = arches {
            let units = units_in_order(std::slice::from_ref(&goal));
            if !units.iter().any(|unit| unit.source.takes_arches()) {
                return Err(arches_ignored(&choice.name, &goal.units[0].source, arches));
            }
        }
        Ok(goal)
    }

    /// The packages of the project that these units' packages need to run.
    fn run_time<'u>(
        &mut self,
        units: &'u [Rc<Unit>],
        arches: Option<&ArchList>,
    ) -> Result<Vec<(Rc<Unit>, String)>> {
        let mut filler = RootFiller::new(self, arches);
        let built = |unit: &'u Rc<Unit>| {
            let packages = unit.source.spec.packages.iter();
            packages.filter(|it| it.files.is_some())
        };
        // Counting their own packages as met keeps what they were built with out of the result.
        for unit in units {
            for package in built(unit) {
                filler.contents.provide(unit, &package.name);
            }
        }
        for unit in units {
            for package in built(unit) {
                filler.add_requires(unit, package)?;
            }
            // rpm would find these by the sonames that the built files link.
            for (provider, name) in &unit.providers {
                if package_named(&provider.source.spec, name).is_some_and(has_shared_library) {
                    filler.contents.provide(provider, name);
                }
            }
        }
        filler.complete_from_project()?;
        Ok(filler.contents.providers)
    }

    pub(super) fn unit(&mut self, target: &str, arches: Option<&ArchList>) -> Result<Rc<Unit>> {
        let key = (target.to_owned(), arches.cloned());
        if let Some((_, unit)) = self.units.get(&key) {
            return Ok(Rc::clone(unit));
        }
        if let Some(start) = self.chain.iter().position(|it| it == target) {
            let cycle = self.chain[start..].iter().chain([&key.0]).cloned();
            return Err(LinkError::Cycle(cycle.collect()).into());
        }
        self.chain.push(target.to_owned());
        let unit = self.with_arches(target, arches);
        self.chain.pop();
        let mut unit = unit?;
        unit.parts = self.parts(&unit.source, arches)?;
        let numbered = (self.units.len(), Rc::new(unit));
        Ok(Rc::clone(&self.units.entry(key).or_insert(numbered).1))
    }

    /// Only a spec whose own list is `all` or `all-major` is known to take those words. Any other
    /// gets what they stand for in its toolkit.
    fn with_arches(&mut self, name: &str, arches: Option<&ArchList>) -> Result<Unit> {
        let mut target = self.manifest.targets[name].clone();
        target.arches = arches.cloned().unwrap_or(target.arches);
        let unit = bases::choose(self, name, &target, arches)?;
        if !target.arches.awaits_toolkit() || !unit.source.takes_arches() {
            return Ok(unit);
        }
        target.base.clone_from(&unit.source.target.base);
        let list = std::mem::take(&mut target.arches);
        let own = self.first_reading(name, &target)?;
        if own.arches().is_ok_and(|it| it.awaits_toolkit()) {
            return Ok(unit);
        }
        let root = self.roots.environment(&unit)?;
        target.arches = expanded(&self.roots.learnt().toolchains, list, &root);
        Ok(Unit {
            has_chosen_base: unit.has_chosen_base,
            ..self.with_settings(name, &target, arches)?
        })
    }

    /// A target's spec, as it reads in a root with no `BuildRequires`.
    pub(super) fn first_reading(&mut self, name: &str, target: &Target) -> Result<Rc<TargetSpec>> {
        let contents = RootContents::default();
        let reading = self.evaluator.evaluate(name, target, self.roots, &contents);
        Ok(reading?.source)
    }

    /// The unit for just these settings. `arches` go on to the targets that it builds on.
    pub(super) fn with_settings(
        &mut self,
        name: &str,
        target: &Target,
        arches: Option<&ArchList>,
    ) -> Result<Unit> {
        let unit = generated::settle(self.roots, &mut |it| {
            self.unit_with(name, target, arches, it)
        })?;
        Ok(Rc::into_inner(unit).expect("no plan is left that holds it"))
    }

    /// As mock does, reads a spec again once its root holds what it asks for, and takes nothing out.
    fn unit_with(
        &mut self,
        name: &str,
        target: &Target,
        arches: Option<&ArchList>,
        generated: &[String],
    ) -> Result<Rc<Unit>> {
        let roots = self.roots;
        let mut filler = RootFiller::new(self, arches);
        for _ in 0..MOST_ROUNDS {
            let evaluator = &mut *filler.linker.evaluator;
            let reading = evaluator.evaluate(name, target, roots, &filler.contents)?;
            let (source, size) = (reading.source, filler.contents.size());
            if !reading.depends_on_root {
                check_target(&source, arches)?;
            }
            for asked in build_requirements(&source, generated) {
                filler.add(&source, asked)?;
            }
            filler.complete(&source)?;
            if reading.depends_on_root {
                if filler.contents.size() > size {
                    continue;
                }
                reading
                    .error
                    .map_or_else(|| check_target(&source, arches), Err)?;
            }
            return Ok(Rc::new(Unit {
                supplies: filler.linker.evaluator.supplies(&source)?,
                parts: Vec::new(),
                has_chosen_base: false,
                source,
                providers: filler.contents.providers,
                requirements: filler.contents.requirements,
            }));
        }
        Err(NeverSettles(format!("the spec of `{name}`")).into())
    }

    /// A `per-arch` target's units for one architecture each, unless just one was asked for.
    fn parts(&mut self, source: &TargetSpec, asked: Option<&ArchList>) -> Result<Vec<Rc<Unit>>> {
        if !source.target.per_arch || asked.is_some_and(|arches| arches.len() == 1) {
            return Ok(Vec::new());
        }
        let arches = source.arches()?;
        let part = |&arch: &specnix_gpu::Arch| self.unit(&source.name, Some(&arches.only(arch)));
        let parts = arches.iter().map(part).collect::<Result<Vec<_>>>()?;
        if !parts.iter().any(|part| part.source.takes_arches()) {
            return Err(LinkError::NothingToSplit(source.name.clone()).into());
        }
        Ok(parts)
    }

    /// The targets that `consumer` may take a name from: those it `uses`, or else any of another spec.
    pub(super) fn offers_to(&self, consumer: &TargetSpec, name: &str) -> Vec<String> {
        let all = self.offers.get(name).into_iter().flatten().cloned();
        let (used, others): (Vec<_>, _) = all.partition(|it| consumer.target.uses.contains(it));
        if used.is_empty() {
            let of_another_spec =
                |it: &String| self.manifest.targets[it].spec != consumer.target.spec;
            others.into_iter().filter(of_another_spec).collect()
        } else {
            used
        }
    }
}
