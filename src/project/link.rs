//! Links specs to each other: a requirement that another spec of the project provides is an edge.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use miette::{Diagnostic, Result};

use super::evaluate::Evaluator;
use super::provides::{canonical, has_shared_library, names_of};
use crate::gpu::{self, ArchList};
use crate::manifest::{Choice, MANIFEST_FILE, Manifest};
use crate::plan::{Goal, TargetSpec, Unit, units_in_order};
use crate::resolve::{Asked, Generated};
use crate::spec::{Operator, Package, Requirement, vercmp};

/// Specs that cannot be linked.
#[derive(Debug, thiserror::Error, Diagnostic)]
enum LinkError {
    #[error("these targets need each other to build: {}", .0.join(" → "))]
    #[diagnostic(help("break the cycle with `drop-requires`, or with a bcond and `uses`"))]
    Cycle(Vec<String>),
    #[error("{}: `{}` is provided by several targets: {}", asked.place, asked.text, offers.join(", "))]
    #[diagnostic(help("under [targets.{target}], add a line such as uses = [\"{}\"]", offers[0]))]
    Ambiguous {
        asked: Asked,
        target: String,
        offers: Vec<String>,
    },
    #[error("{}: `{}` is asked for, but target `{provider}` gives version {version}", asked.place, asked.text)]
    #[diagnostic(help("change the bound, or the version in that target's spec"))]
    WrongVersion {
        asked: Asked,
        provider: String,
        version: String,
    },
    #[error(
        "`{name}` cannot be built for {arches}: none of its specs reads a list of architectures"
    )]
    #[diagnostic(help("leave the architectures out, or have the spec use one of: {macros}"))]
    ArchesIgnored {
        name: String,
        arches: ArchList,
        macros: String,
    },
    #[error("target `{0}` is `per-arch`, but its spec reads no list of architectures")]
    #[diagnostic(help("set `arches`, and have the spec use a list macro such as %amdgpu_targets"))]
    NothingToSplit(String),
    #[error("{spec} cannot be built here: {why}")]
    #[diagnostic(help("specnix builds for x86_64 only"))]
    UnsupportedCpu { spec: String, why: String },
    #[error("target `{target}` drops `{name}`, which {spec} does not ask for")]
    #[diagnostic(help("{cure}"))]
    NothingToDrop {
        target: String,
        name: String,
        spec: String,
        cure: String,
    },
}

/// Turns choices into goals.
pub(super) struct Linker<'a, 'e> {
    evaluator: &'a mut Evaluator<'e>,
    manifest: &'a Manifest,
    generated: &'a BTreeMap<String, Generated>,
    /// The targets that provide each name.
    offers: BTreeMap<String, BTreeSet<String>>,
    units: BTreeMap<(String, Option<ArchList>), Rc<Unit>>,
    /// The targets being linked, the outermost first.
    chain: Vec<String>,
}

/// What one root holds, as it is gathered.
#[derive(Default)]
struct Contents {
    providers: Vec<(Rc<Unit>, String)>,
    requirements: Vec<Asked>,
}

impl<'a, 'e> Linker<'a, 'e> {
    /// Looks at every target, since any of them may provide a requirement.
    pub(super) fn new(
        evaluator: &'a mut Evaluator<'e>,
        manifest: &'a Manifest,
        generated: &'a BTreeMap<String, Generated>,
    ) -> Result<Self> {
        let mut offers = BTreeMap::<_, BTreeSet<_>>::new();
        for target in manifest.targets.keys() {
            for name in evaluator.provided_by(target)? {
                offers.entry(name).or_default().insert(target.clone());
            }
        }
        evaluator.offers.save()?;
        Ok(Self {
            evaluator,
            manifest,
            generated,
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
                return Err(arches_ignored(&choice.name, arches).into());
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
        let mut contents = Contents::default();
        let built = |unit: &'u Rc<Unit>| {
            let packages = unit.source.spec.packages.iter();
            packages.filter(|it| it.files.is_some())
        };
        // Counting their own packages as met keeps what they were built with out of the result.
        for unit in units {
            for package in built(unit) {
                contents.provide(unit, &package.name);
            }
        }
        for unit in units {
            for package in built(unit) {
                self.add_requires(&mut contents, unit, package, arches)?;
            }
            // rpm would find these by the sonames that the built files link.
            for (provider, name) in &unit.providers {
                if package_named(&provider.source, name).is_some_and(has_shared_library) {
                    contents.provide(provider, name);
                }
            }
        }
        Ok(contents.providers)
    }

    fn unit(&mut self, target: &str, arches: Option<&ArchList>) -> Result<Rc<Unit>> {
        let key = (target.to_owned(), arches.cloned());
        if let Some(unit) = self.units.get(&key) {
            return Ok(Rc::clone(unit));
        }
        if let Some(start) = self.chain.iter().position(|it| it == target) {
            let cycle = self.chain[start..].iter().chain([&key.0]).cloned();
            return Err(LinkError::Cycle(cycle.collect()).into());
        }
        let source = self.evaluator.evaluate(target, arches)?;
        if let Some(why) = source.spec.unsupported_arch.clone() {
            let spec = source.shown_path.clone();
            return Err(LinkError::UnsupportedCpu { spec, why }.into());
        }
        if arches.is_none() && !source.target.arches.is_empty() && !source.takes_arches() {
            return Err(arches_ignored(target, &source.target.arches).into());
        }

        self.chain.push(target.to_owned());
        let mut contents = Contents::default();
        for asked in self.build_requirements(&source)? {
            self.add(&mut contents, &source, asked, arches)?;
        }
        self.chain.pop();

        let unit = Rc::new(Unit {
            supplies: self.evaluator.supplies(&source)?,
            parts: self.parts(&source, arches)?,
            source,
            providers: contents.providers,
            requirements: contents.requirements,
        });
        self.units.insert(key, Rc::clone(&unit));
        Ok(unit)
    }

    /// A `per-arch` target's units for one architecture each, unless just one was asked for.
    fn parts(&mut self, source: &TargetSpec, asked: Option<&ArchList>) -> Result<Vec<Rc<Unit>>> {
        if !source.target.per_arch || asked.is_some_and(|arches| arches.len() == 1) {
            return Ok(Vec::new());
        }
        let arches = source.arches()?;
        let part = |&arch: &gpu::Arch| self.unit(&source.name, Some(&arch.into()));
        let parts = arches.iter().map(part).collect::<Result<Vec<_>>>()?;
        if !parts.iter().any(|part| part.source.takes_arches()) {
            return Err(LinkError::NothingToSplit(source.name.clone()).into());
        }
        Ok(parts)
    }

    /// The spec's own, as the manifest changes them, and those that it generated.
    fn build_requirements(&self, source: &TargetSpec) -> Result<Vec<Asked>> {
        let target = &source.target;
        let at = |place: String| {
            move |text: &String| Asked {
                text: text.clone(),
                place: place.clone(),
            }
        };
        let written = source.spec.build_requires.iter();
        let mut all: Vec<_> = written.map(|it| source.asked(it)).collect();
        let generated = self.generated.get(&source.label()).into_iter();
        let place = format!("{}: %generate_buildrequires", source.shown_path);
        all.extend(generated.flat_map(|it| &it.requires).map(at(place)));

        let name_of = |asked: &Asked| match Requirement::parse(&asked.text) {
            Ok(Requirement::Plain { name, .. }) => name,
            _ => asked.text.clone(),
        };
        let names: BTreeSet<_> = all.iter().map(name_of).collect();
        // What a spec will generate is not known yet, so there a name may match only later.
        let is_complete = !source.generates_requirements();
        let mut dropped = target.drop_requires.iter();
        if let Some(name) = dropped.find(|name| is_complete && !names.contains(*name)) {
            return Err(LinkError::NothingToDrop {
                target: source.name.clone(),
                name: name.clone(),
                spec: source.shown_path.clone(),
                cure: crate::suggest::choose_from(name, &names),
            }
            .into());
        }
        all.retain(|asked| !target.drop_requires.contains(&name_of(asked)));
        let place = format!("{MANIFEST_FILE}: add-requires of {}", source.name);
        all.extend(target.add_requires.iter().map(at(place)));
        Ok(all)
    }

    /// Meets one requirement of `consumer`: from the project if it can, or else from a repository.
    fn add(
        &mut self,
        contents: &mut Contents,
        consumer: &TargetSpec,
        asked: Asked,
        arches: Option<&ArchList>,
    ) -> Result<()> {
        match Requirement::parse(&asked.text) {
            Ok(requirement) if self.is_offered(consumer, &requirement) => {
                self.add_offered(contents, consumer, &requirement, &asked, arches)
            }
            // The resolver reports a requirement that does not parse, along with any other fault.
            _ => {
                contents.require(asked);
                Ok(())
            }
        }
    }

    fn add_offered(
        &mut self,
        contents: &mut Contents,
        consumer: &TargetSpec,
        requirement: &Requirement,
        asked: &Asked,
        arches: Option<&ArchList>,
    ) -> Result<()> {
        let (name, bound) = match requirement {
            Requirement::Plain { name, bound } => (canonical(name), bound),
            Requirement::Rich { operator, operands } => {
                let offered = operands.iter().filter(|it| self.is_offered(consumer, it));
                let wanted = if *operator == Operator::Or {
                    1
                } else {
                    operands.len()
                };
                for operand in offered.take(wanted).collect::<Vec<_>>() {
                    self.add_offered(contents, consumer, operand, asked, arches)?;
                }
                return Ok(());
            }
        };
        let offers = self.offers_to(consumer, &name);
        let [provider] = &offers[..] else {
            let (asked, target) = (asked.clone(), consumer.name.clone());
            return Err(LinkError::Ambiguous {
                asked,
                target,
                offers,
            }
            .into());
        };
        let unit = self.unit(provider, arches)?;
        let Some(package) = package_named(&unit.source, &name) else {
            contents.require(asked.clone());
            return Ok(());
        };
        if let Some((comparison, wanted)) = bound {
            let version_only = wanted
                .rsplit(':')
                .next()
                .and_then(|it| it.split('-').next());
            if !comparison.holds(vercmp(&package.version, version_only.unwrap_or(wanted))) {
                return Err(LinkError::WrongVersion {
                    asked: asked.clone(),
                    provider: provider.clone(),
                    version: package.version.clone(),
                }
                .into());
            }
        }
        self.add_package(contents, &unit, package, arches)
    }

    /// Adds a package of the project, with all that it needs to be used.
    fn add_package(
        &mut self,
        contents: &mut Contents,
        unit: &Rc<Unit>,
        package: &Package,
        arches: Option<&ArchList>,
    ) -> Result<()> {
        if !contents.provide(unit, &package.name) {
            return Ok(());
        }
        // rpm would add the libraries that its files link. They are among what it was built with.
        for (provider, name) in &unit.providers {
            contents.provide(provider, name);
        }
        for asked in &unit.requirements {
            contents.require(asked.clone());
        }
        self.add_requires(contents, unit, package, arches)
    }

    fn add_requires(
        &mut self,
        contents: &mut Contents,
        unit: &Rc<Unit>,
        package: &Package,
        arches: Option<&ArchList>,
    ) -> Result<()> {
        for dependency in &package.requires {
            let sibling = match Requirement::parse(&dependency.text) {
                Ok(Requirement::Plain { name, .. }) => {
                    package_named(&unit.source, &canonical(&name))
                }
                _ => None,
            };
            match sibling {
                Some(sibling) => self.add_package(contents, unit, sibling, arches)?,
                None => self.add(
                    contents,
                    &unit.source,
                    unit.source.asked(dependency),
                    arches,
                )?,
            }
        }
        Ok(())
    }

    /// Whether the project alone can meet a requirement.
    fn is_offered(&self, consumer: &TargetSpec, requirement: &Requirement) -> bool {
        match requirement {
            Requirement::Plain { name, .. } => {
                !self.offers_to(consumer, &canonical(name)).is_empty()
            }
            Requirement::Rich { operator, operands } => {
                let mut offered = operands.iter().map(|it| self.is_offered(consumer, it));
                match operator {
                    Operator::Or => offered.any(|it| it),
                    Operator::And | Operator::With => offered.all(|it| it),
                    Operator::If | Operator::Unless | Operator::Without => false,
                }
            }
        }
    }

    /// The targets that `consumer` may take a name from: those it `uses`, or else any of another spec.
    fn offers_to(&self, consumer: &TargetSpec, name: &str) -> Vec<String> {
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

impl Contents {
    fn require(&mut self, asked: Asked) {
        if !self.requirements.iter().any(|it| it.text == asked.text) {
            self.requirements.push(asked);
        }
    }

    /// Returns whether the package is new.
    fn provide(&mut self, unit: &Rc<Unit>, package: &str) -> bool {
        let mut held = self.providers.iter();
        let is_new = !held.any(|(other, name)| Rc::ptr_eq(other, unit) && name == package);
        if is_new {
            self.providers.push((Rc::clone(unit), package.to_owned()));
        }
        is_new
    }
}

fn package_named<'s>(source: &'s TargetSpec, name: &str) -> Option<&'s Package> {
    let mut packages = source.spec.packages.iter();
    packages.find(|package| names_of(&source.spec.name, package).contains(name))
}

fn arches_ignored(name: &str, arches: &ArchList) -> LinkError {
    let macros: Vec<_> = gpu::list_macro_names().map(|it| format!("%{it}")).collect();
    LinkError::ArchesIgnored {
        name: name.to_owned(),
        arches: arches.clone(),
        macros: macros.join(", "),
    }
}
