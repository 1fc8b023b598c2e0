//! What the planner is given: evaluated specs, linked to the specs that they build on.

use std::collections::BTreeSet;
use std::rc::Rc;

use specnix_resolve::sources::Sources;
use specnix_resolve::{Asked, Want, is_toolkit_requirement};

use super::TargetSpec;

/// One build of one spec.
#[derive(Debug)]
pub struct Unit {
    /// The spec.
    pub source: Rc<TargetSpec>,
    /// What supplies its sources and patches.
    pub supplies: Sources,
    /// Packages of other specs of the project that its root holds, each with its unit.
    pub providers: Vec<(Rc<Unit>, String)>,
    /// What its root takes from repositories.
    pub requirements: Vec<Asked>,
    /// For a `per-arch` target, its builds for one architecture each, which run in this one's place.
    pub parts: Vec<Rc<Unit>>,
    /// Whether its target names no base, and has got another than the default.
    pub has_chosen_base: bool,
}

/// Something that the user can build: the units whose packages make one result.
#[derive(Debug)]
pub struct Goal {
    /// Its name.
    pub name: String,
    /// The target's own unit, then those of the targets that it includes.
    pub units: Vec<Rc<Unit>>,
    /// Packages of the project that theirs need to run, each with its unit.
    pub run_time: Vec<(Rc<Unit>, String)>,
}

impl Goal {
    /// Every unit that gives a package to its result. One may come more than once.
    pub(super) fn units_in_view(&self) -> impl Iterator<Item = &Rc<Unit>> {
        let needed = self.run_time.iter().map(|(unit, _)| unit);
        self.units.iter().chain(needed)
    }
}

impl Unit {
    /// The vendor packages that users of its packages need.
    ///
    /// rpm would add libraries by soname. So a spec that names none gets what it was built with.
    pub(super) fn vendor_requirements(&self) -> Vec<Asked> {
        let source = &self.source;
        let from_vendor = |asked: &Asked| is_toolkit_requirement(&asked.text);
        let packages = source.spec.packages.iter();
        let requires = packages.flat_map(|package| &package.requires);
        let declared = requires.map(|it| source.asked(it)).filter(from_vendor);
        let mut requirements: Vec<_> = declared.collect();
        if requirements.is_empty() {
            requirements.clone_from(&self.requirements);
            requirements.retain(from_vendor);
        }
        requirements
    }

    /// What must be locked to plan it.
    pub fn wants(&self) -> [Want; 2] {
        [self.requirements.clone(), self.vendor_requirements()].map(|requirements| Want {
            base: self.source.base().to_owned(),
            requirements,
            conditions: BTreeSet::new(),
        })
    }
}

/// The units of these goals and all that they build on, once each, providers first.
pub fn units_in_order(goals: &[Goal]) -> Vec<Rc<Unit>> {
    with_providers(goals.iter().flat_map(Goal::units_in_view))
}

/// These units and all that they build on, once each, providers first.
pub fn with_providers<'a>(units: impl IntoIterator<Item = &'a Rc<Unit>>) -> Vec<Rc<Unit>> {
    fn visit(unit: &Rc<Unit>, seen: &mut BTreeSet<*const Unit>, order: &mut Vec<Rc<Unit>>) {
        if seen.insert(Rc::as_ptr(unit)) {
            let providers = unit.providers.iter().map(|(provider, _)| provider);
            for needed in providers.chain(&unit.parts) {
                visit(needed, seen, order);
            }
            order.push(Rc::clone(unit));
        }
    }
    let (mut seen, mut order) = (BTreeSet::new(), Vec::new());
    for unit in units {
        visit(unit, &mut seen, &mut order);
    }
    order
}

/// The texts of some requirements.
pub(super) fn texts(requirements: &[Asked]) -> Vec<String> {
    requirements.iter().map(|it| it.text.clone()).collect()
}
