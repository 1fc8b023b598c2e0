//! Wheels from `PyPI`, for the Python projects that a base lacks.
//!
//! What such a wheel needs comes from the base where that has it, so a small project brings no
//! second `PyTorch`.

use std::collections::{BTreeMap, BTreeSet};

use pep440_rs::Version;
use pep508_rs::ExtraName;
use specnix_base::digest::Digest;

use super::table::TABLE;
use super::{Bounds, Mapped, Mapper, Miss, alternatives};
use crate::Error;
use crate::debian::upstream_version;
use crate::index::Candidate;
use crate::lock::PackagePin;
use crate::pypi::{self, Interpreter, PyPi};

/// A larger wheel is taken only if a spec asks for it with `pypi(…)`.
const MOST_BYTES: u64 = 64 << 20;

/// The wheels of one base, as they are gathered. It has one version of each.
pub(crate) struct StandInWheels<'a> {
    pypi: &'a PyPi<'a>,
    /// The files that the last lock has, which win over newer ones.
    pinned: BTreeSet<Digest>,
    limits: BTreeMap<String, Vec<Limit>>,
    /// The name of their set, once there is one.
    pub set: Option<String>,
    pub pins: BTreeMap<String, PackagePin>,
    /// A later bound has moved a pin, so the earlier answers must be found again.
    pub has_moved: bool,
}

#[derive(Clone)]
enum Limit {
    OfSpec(Bounds),
    OfWheel(pep508_rs::Requirement),
}

impl<'a> StandInWheels<'a> {
    pub(crate) fn new(pypi: &'a PyPi<'a>, pinned: BTreeSet<Digest>) -> Self {
        Self {
            pypi,
            pinned,
            limits: BTreeMap::new(),
            set: None,
            pins: BTreeMap::new(),
            has_moved: false,
        }
    }

    /// Pins the best wheel within this limit and all earlier ones, and returns its requirements.
    fn pin(
        &mut self,
        project: &str,
        limit: Limit,
        python: &Interpreter,
        must_be_pure: bool,
    ) -> Result<Option<Vec<String>>, Error> {
        let mut limits = self.limits.get(project).cloned().unwrap_or_default();
        limits.push(limit);
        let admits = |version: &Version| limits.iter().all(|it| it.admits(version));
        let found = pypi::best_alone(self.pypi, python, project, &admits, &self.pinned)?;
        let Some((pin, requires)) = found.filter(|(pin, _)| {
            pin.size <= MOST_BYTES && (!must_be_pure || pin.path.ends_with("-any.whl"))
        }) else {
            return Ok(None);
        };
        self.limits.insert(project.to_owned(), limits);
        self.has_moved |= self.pins.get(project).is_some_and(|it| *it != pin);
        self.pins.insert(project.to_owned(), pin);
        Ok(Some(requires))
    }
}

impl Limit {
    fn admits(&self, version: &Version) -> bool {
        match self {
            Self::OfSpec(bounds) => bounds.admit(&version.to_string()),
            Self::OfWheel(requirement) => pypi::admits(requirement, version),
        }
    }
}

impl Mapper<'_, '_, '_> {
    /// Meets a name that the base could not with a wheel, or else gives `miss` back.
    pub(super) fn add_wheel_for(
        &mut self,
        name: &str,
        bounds: &Bounds,
        miss: Miss,
        into: &mut Mapped,
    ) -> Result<(), Miss> {
        let Some(project) = project_of(name).filter(|_| self.wheels.is_some() && !into.is_trial)
        else {
            return Err(miss);
        };
        let python = self.solver.options("python3")?.front();
        let version = python.map_or("", |it| upstream_version(&it.version));
        let release = version.split('.').take(2).collect::<Vec<_>>().join(".");
        let Some(python) = Interpreter::new(&release, Some(version)) else {
            return Err(miss);
        };
        let set = format!("pypi-{release}-{}", self.base);
        let (limit, is_in_base) = (
            Limit::OfSpec(bounds.clone()),
            matches!(miss, Miss::Unmet(_)),
        );
        match self.add_wheel(
            &set,
            &python,
            (project.name.as_ref(), &project.extras, limit),
            is_in_base,
            into,
        ) {
            Ok(true) => into.answer.packages.push("python3".to_owned()),
            Ok(false) => return Err(miss),
            Err(Miss::Failed(error)) if matches!(*error, Error::Fetch(_)) => {
                let base = self.base;
                let reason = format!("{base} lacks it, and PyPI cannot be asked: {error}");
                return Err(Miss::Unmet(reason));
            }
            Err(other) => return Err(other),
        }
        Ok(())
    }

    /// Adds a wheel and all that it needs. The base's compiled modules are built against its own
    /// version of a compiled project, so only a pure wheel takes the place of a package.
    fn add_wheel(
        &mut self,
        set: &str,
        python: &Interpreter,
        (project, extras, limit): (&str, &[ExtraName], Limit),
        is_in_base: bool,
        into: &mut Mapped,
    ) -> Result<bool, Miss> {
        let wheels = self.wheels.as_mut().expect("the caller has looked");
        let Some(requires) = wheels.pin(project, limit, python, is_in_base)? else {
            return Ok(false);
        };
        wheels.set = Some(set.to_owned());
        into.answer.packages.push(format!("{set}/{project}"));
        if !into.followed.insert(format!("{project}{extras:?}")) {
            return Ok(true);
        }
        let needs = requires.iter().filter_map(|it| it.parse().ok());
        for need in needs.filter(|it| python.needs(it, extras)) {
            let (name, limit) = (need.name.to_string(), Limit::OfWheel(need.clone()));
            let found = self.look_up(&format!("python3dist({name})"))?;
            let terms = found.map(|it| it.terms).unwrap_or_default();
            let packages = alternatives(terms.split_whitespace().take(1));
            let admits = |it: &Candidate| {
                let version = upstream_version(&it.version).parse();
                version.is_ok_and(|it| limit.admits(&it)) || need.version_or_url.is_none()
            };
            if let Some(package) = packages.first()
                && self.hold(package, &admits, false)?
            {
                into.answer.packages.push(package.clone());
                continue;
            }
            let wanted = (name.as_str(), &need.extras[..], limit);
            if !self.add_wheel(set, python, wanted, !packages.is_empty(), into)? {
                let base = self.base;
                return Err(Miss::Unmet(format!(
                    "{base} lacks it, and `{need}` too, which PyPI's {project} needs"
                )));
            }
        }
        Ok(true)
    }
}

/// Fedora names a Python package after its project on `PyPI`.
fn project_of(name: &str) -> Option<pep508_rs::Requirement> {
    let is_part = ["-devel", "-doc", "-docs", "-static"].map(|it| name.ends_with(it));
    let project = match (
        name.strip_prefix("python3dist("),
        name.strip_prefix("python3-"),
    ) {
        (Some(inner), _) => inner.strip_suffix(')')?,
        (_, Some(rest)) if !is_part.contains(&true) => rest.split('+').next()?,
        _ => TABLE.python_programs.get(name)?,
    };
    project.parse().ok()
}
