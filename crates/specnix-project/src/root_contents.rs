//! What one root holds, as it is gathered.

use std::collections::BTreeSet;
use std::rc::Rc;

use specnix_plan::{TargetSpec, Unit};
use specnix_resolve::{Asked, Want};
use specnix_spec::{Package, Requirement};

use super::provides::{canonical, meets, package_named};

#[derive(Default)]
pub(super) struct RootContents {
    /// Packages of the project, each with its unit.
    pub providers: Vec<(Rc<Unit>, String)>,
    /// What it takes from repositories.
    pub requirements: Vec<Asked>,
    /// The requirements whose meaning depends on what else it holds.
    pub compounds: Vec<Need>,
    /// The requirements that name extras of a Python project.
    pub with_extras: Vec<Need>,
    /// The text of each requirement that has been taken up.
    pub seen: BTreeSet<String>,
}

/// A requirement, and the spec that has it.
#[derive(Clone)]
pub(super) struct Need {
    pub consumer: Rc<TargetSpec>,
    /// For a `Requires`, that spec's unit.
    pub own: Option<Rc<Unit>>,
    pub asked: Asked,
    pub requirement: Requirement,
}

impl RootContents {
    pub(super) fn require(&mut self, asked: Asked) {
        if !self.requirements.iter().any(|it| it.text == asked.text) {
            self.requirements.push(asked);
        }
    }

    /// Returns whether the package is new.
    pub(super) fn provide(&mut self, unit: &Rc<Unit>, package: &str) -> bool {
        let mut held = self.providers.iter();
        let is_new = !held.any(|(other, name)| Rc::ptr_eq(other, unit) && name == package);
        if is_new {
            self.providers.push((Rc::clone(unit), package.to_owned()));
        }
        is_new
    }

    /// It only grows, so this tells whether it has changed.
    pub(super) fn size(&self) -> usize {
        self.providers.len() + self.requirements.len()
    }

    /// Whether one of its packages of the project meets a simple requirement.
    pub(super) fn has_provider_of(&self, requirement: &Requirement) -> bool {
        self.providers.iter().any(|(unit, name)| {
            let spec = &unit.source.spec;
            let mut packages = spec.packages.iter();
            packages.any(|it| it.name == *name && meets(&spec.name, it, requirement))
        })
    }

    pub(super) fn want(&self, base: &str) -> Want {
        let compounds = self.compounds.iter();
        let parts = compounds.flat_map(|it| it.requirement.simple_parts());
        Want {
            base: base.to_owned(),
            requirements: self.requirements.clone(),
            conditions: parts.map(Requirement::to_string).collect(),
        }
    }
}

impl Need {
    /// The package of the same spec that a part of a `Requires` names.
    pub(super) fn sibling(&self, part: &Requirement) -> Option<&Package> {
        let spec = &self.own.as_ref()?.source.spec;
        package_named(spec, &canonical(part.only_name()?))
    }

    /// A requirement that follows from this one.
    pub(super) fn implying(&self, text: String) -> Asked {
        let place = format!("{}, for `{}`", self.asked.place, self.asked.text);
        Asked { text, place }
    }
}
