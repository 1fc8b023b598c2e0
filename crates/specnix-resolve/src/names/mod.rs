//! Maps an rpm requirement to packages: by the manifest, then by the built-in table, then by rule.
//!
//! All three speak one notation. *Terms* are set apart by spaces, and all are needed. A term is
//! one or more packages joined by `|`, of which the first that will do is taken; a final `?`
//! makes it optional. A version bound applies to the first term.

mod bound;
mod condition;
mod rules;
mod stand_in_wheels;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use specnix_manifest::{Names, Repository};
use specnix_spec::{Operator, Requirement};

pub(super) use self::bound::Bounds;
pub use self::bound::is_within;
pub(super) use self::condition::{Condition, Provider};
use self::rules::Found;
pub(super) use self::stand_in_wheels::StandInWheels;
use self::table::{TABLE, debian_spelling};
use super::debian::{Archive, upstream_version};
use super::environment::ESSENTIAL;
use super::index::{Candidate, Index as _};
use super::lock::Answer;
use super::solver::Solver;
use super::unresolved::near_matches;
use super::{Error, prefixes, toolkit};

/// Says whether a toolkit has a package.
pub(super) type ToolkitLookup<'a> = &'a dyn Fn(&str, &str) -> Result<bool, Error>;

/// The packages that hold a file by another base's list, with that base. Nothing if none can be read.
pub(super) type OtherLists<'a> = &'a dyn Fn(&str) -> Option<(String, Vec<String>)>;

/// Answers requirements for one base.
pub(super) struct Mapper<'a, 's, 'w> {
    pub base: &'a str,
    pub settings: &'a Repository,
    pub archive: &'a Archive<'a>,
    pub solver: &'a mut Solver<'s>,
    pub manifest: &'a Names,
    pub toolkit_has: ToolkitLookup<'a>,
    /// From [`paths_in`].
    pub paths: &'a BTreeSet<String>,
    pub other_lists: OtherLists<'a>,
    /// The base whose list of files the current answer has used in place of this one's.
    pub listed_by: Option<String>,
    /// Without them, only the base is asked.
    pub wheels: Option<&'a mut StandInWheels<'w>>,
}

/// An answer that is being put together.
#[derive(Default)]
struct Mapped {
    answer: Answer,
    /// It only shows whether a requirement could be met, and so must rule out no version.
    is_trial: bool,
    /// The package that a `with` or `without` has settled on.
    settled: Option<String>,
    /// The wheels whose requirements it has.
    followed: BTreeSet<String>,
}

/// Why a requirement has no answer.
pub(super) enum Miss {
    /// Nothing is known to stand for this name.
    Unknown(String),
    /// The name is known, but a base or toolkit lacks the package for it.
    Unavailable {
        name: String,
        set: String,
        package: String,
    },
    /// It does not parse, or the packages that are there do not meet it.
    Unmet(String),
    Failed(Box<Error>),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

impl Mapper<'_, '_, '_> {
    pub(super) fn map(&mut self, text: &str) -> Result<Answer, Miss> {
        let mut mapped = Mapped::default();
        mapped.answer.names = entries_for(self.manifest, text);
        if let Some(terms) = self.manifest.get(text) {
            self.add_terms(text, &terms.join(" "), &Bounds::default(), &mut mapped)?;
        } else if let Some(packages) = prefixes::answer(text) {
            mapped.answer.packages = packages.map_err(Miss::Unmet)?;
        } else if text == ESSENTIAL {
            let own = self.settings.essential.iter().flatten();
            let all = self.archive.essential().into_iter().chain(own.cloned());
            mapped.answer.packages = all.collect();
        } else {
            self.add(&parse(text)?, &mut mapped)?;
        }
        mapped.answer.listed_by = self.listed_by.take();
        mapped.answer.packages.sort();
        mapped.answer.packages.dedup();
        Ok(mapped.answer)
    }

    /// What it takes to tell later whether a root meets a simple requirement, or could.
    pub(super) fn condition(&mut self, text: &str) -> Result<Condition, Miss> {
        let requirement = parse(text)?;
        let names = entries_for(self.manifest, text);
        if let Some(terms) = self.manifest.get(text) {
            let packages = alternatives(terms.iter().take(1).map(String::as_str));
            let entry = |(name, _): (&str, _)| (name.to_owned(), packages.clone());
            return Ok(Condition {
                available: true,
                packages: requirement.names().into_iter().map(entry).collect(),
                unchecked: true,
                names,
            });
        }
        Ok(Condition {
            available: self.can_meet(&requirement)?,
            names,
            ..self.providers(&requirement)?
        })
    }

    fn providers(&mut self, requirement: &Requirement) -> Result<Condition, Miss> {
        // Later terms only come along with a name. But Debian may split what is one package in Fedora.
        let counted = requirement.only_name().map_or(usize::MAX, |_| 1);
        let mut condition = Condition::default();
        for (name, _) in requirement.names() {
            if let Some(found) = self.look_up(name)? {
                let terms = self.substitute(&found.terms);
                let packages = alternatives(terms.split_whitespace().take(counted));
                condition.packages.insert(name.to_owned(), packages);
                condition.unchecked |= found.has_other_version;
            }
        }
        Ok(condition)
    }

    /// A plan has decided its compound requirements by now. One that comes alone has an empty root.
    fn add(&mut self, requirement: &Requirement, into: &mut Mapped) -> Result<(), Miss> {
        match (requirement.only_name(), requirement.compound()) {
            (Some(name), _) => self.add_name(name, &Bounds(Some(requirement.clone())), into),
            (None, None) => self.add_one_package(requirement, into),
            (None, Some((Operator::Or, operands))) => {
                for operand in operands {
                    if self.can_meet(operand)? {
                        return self.add(operand, into);
                    }
                }
                self.add(&operands[0], into)
            }
            (None, Some((operator @ (Operator::If | Operator::Unless), operands))) => {
                let branch = operator.branch(operands, false);
                branch.map_or(Ok(()), |branch| self.add(branch, into))
            }
            (None, Some((_, operands))) => operands.iter().try_for_each(|it| self.add(it, into)),
        }
    }

    /// Meets a `with` or `without` of several names, by the first package that meets all of it.
    fn add_one_package(
        &mut self,
        requirement: &Requirement,
        into: &mut Mapped,
    ) -> Result<(), Miss> {
        let (condition, set, archive) = (self.providers(requirement)?, self.base, self.archive);
        let names = requirement.names();
        let packages = names.iter().filter_map(|it| condition.packages.get(it.0));
        let packages = packages.flatten().map(String::as_str);
        for name in packages.flat_map(|it| std::iter::once(it).chain(archive.providers(it))) {
            let meets = |requirement: &Requirement, it: &Candidate| {
                let package = Provider {
                    set,
                    name,
                    version: &it.version,
                    provides: &it.provides,
                };
                condition.is_met_by(requirement, &package)
            };
            if !self.hold(name, &|it| meets(requirement, it), into.is_trial)? {
                continue;
            }
            let package = Rc::clone(&self.solver.options(name)?[0]);
            into.settled = Some(name.to_owned());
            for (own, _) in names {
                let (name, bound) = (own.to_owned(), None);
                if meets(&Requirement::Plain { name, bound }, &package) {
                    self.add_name(own, &Bounds::default(), into)?;
                }
            }
            into.answer.packages.extend(into.settled.take());
            return Ok(());
        }
        Err(Miss::Unmet(format!(
            "no one package of {set} meets all of it"
        )))
    }

    fn can_meet(&mut self, requirement: &Requirement) -> Result<bool, Miss> {
        let mut trial = Mapped {
            is_trial: true,
            ..Mapped::default()
        };
        match self.add(requirement, &mut trial) {
            Err(failed @ Miss::Failed(_)) => Err(failed),
            outcome => Ok(outcome.is_ok()),
        }
    }

    fn look_up(&mut self, name: &str) -> Result<Option<Found>, Miss> {
        match listed(self.manifest, name) {
            Some(terms) => Ok(Some(terms.into())),
            None => self.by_rule(name),
        }
    }

    fn add_name(&mut self, name: &str, bounds: &Bounds, into: &mut Mapped) -> Result<(), Miss> {
        if let Some(terms) = self.manifest.get(name) {
            return self.add_terms(name, &terms.join(" "), bounds, into);
        }
        match self.add_from_base(name, bounds, into) {
            Ok(()) => Ok(()),
            Err(failed @ Miss::Failed(_)) => Err(failed),
            Err(miss) => self.add_wheel_for(name, bounds, miss, into),
        }
    }

    fn add_from_base(
        &mut self,
        name: &str,
        bounds: &Bounds,
        into: &mut Mapped,
    ) -> Result<(), Miss> {
        let found = self.look_up(name)?;
        let found = found.ok_or_else(|| Miss::Unknown(name.to_owned()))?;
        let (terms, mut bounds, unbounded) = (found.terms, bounds, Bounds::default());
        into.answer.links.extend(found.links);
        if found.has_other_version && !bounds.is_empty() {
            into.answer.unchecked = true;
            bounds = &unbounded;
        }
        let first = into.answer.packages.len();
        self.add_terms(name, &terms, bounds, into)?;
        for (path, target) in TABLE.links(name) {
            let package = &self.solver.options(&into.answer.packages[first])?[0];
            let major = upstream_version(&package.version).split('.').next();
            let target = target.replace("{major}", major.unwrap_or_default());
            into.answer.links.insert(path.clone(), target);
        }
        if !terms.is_empty() && !terms.contains('/') {
            for terms in TABLE.companions(name) {
                self.add_terms(name, terms, &unbounded, into)?;
            }
        }
        Ok(())
    }

    fn add_terms(
        &mut self,
        name: &str,
        terms: &str,
        bounds: &Bounds,
        into: &mut Mapped,
    ) -> Result<(), Miss> {
        let unbounded = Bounds::default();
        for (position, term) in self.substitute(terms).split_whitespace().enumerate() {
            let bounds = if position == 0 { bounds } else { &unbounded };
            let needed = term.trim_end_matches('?');
            let is_settled = |package: &String| {
                let provides = |it| self.archive.providers(it).contains(&package.as_str());
                needed.split('|').any(|it| it == package || provides(it))
            };
            if into.settled.as_ref().is_some_and(is_settled) {
                into.answer.packages.extend(into.settled.clone());
                continue;
            }
            match self.choose(needed, bounds, into.is_trial)? {
                Some(package) => into.answer.packages.push(package),
                None if needed != term => {}
                None => return Err(self.explain(name, needed)?),
            }
        }
        Ok(())
    }

    /// The first of a term's packages that exists and is within the bounds.
    fn choose(
        &mut self,
        term: &str,
        bounds: &Bounds,
        is_trial: bool,
    ) -> Result<Option<String>, Error> {
        let admits = |version: &str| bounds.admit(upstream_version(version));
        for name in term.split('|') {
            if let Some((set, package)) = name.split_once('/') {
                // A family's real toolkit is known only for a whole target, and is asked later.
                if toolkit::is_family(set)
                    && (self.toolkit_has)(&toolkit::default_of(set), package)?
                {
                    return Ok(Some(name.to_owned()));
                }
                continue;
            }
            if self.hold(name, &|it| admits(&it.version), is_trial)? {
                return Ok(Some(name.to_owned()));
            }
            for provider in self.archive.providers(name) {
                let offers = |it: &Candidate| {
                    let mut offers = it.provided(name);
                    offers.any(|version| bounds.is_empty() || version.is_some_and(admits))
                };
                if self.hold(provider, &offers, is_trial)? {
                    return Ok(Some(provider.to_owned()));
                }
            }
        }
        Ok(None)
    }

    /// Whether a version of a package passes a test. Unless it is a trial, the others are ruled out.
    fn hold(
        &mut self,
        name: &str,
        test: &dyn Fn(&Candidate) -> bool,
        is_trial: bool,
    ) -> Result<bool, Error> {
        if is_trial {
            Ok(self.solver.options(name)?.iter().any(|it| test(it)))
        } else {
            self.solver.narrow(name, test)
        }
    }

    /// Says what there is in place of a term that could not be met.
    fn explain(&mut self, name: &str, term: &str) -> Result<Miss, Error> {
        let mut there = Vec::new();
        for package in term.split('|') {
            for package in std::iter::once(package).chain(self.archive.providers(package)) {
                let options = self.solver.options(package)?.iter();
                let versions = options.map(|it| upstream_version(&it.version));
                there.extend(versions.map(|version| format!("{package} {version}")));
            }
        }
        if !there.is_empty() {
            let there = there.join(", ");
            return Ok(Miss::Unmet(format!("{} has {there}", self.base)));
        }
        let last = term.rsplit('|').next().unwrap_or(term);
        let (set, package) = last.split_once('/').unwrap_or((self.base, last));
        Ok(Miss::Unavailable {
            name: name.to_owned(),
            set: set.to_owned(),
            package: package.to_owned(),
        })
    }

    fn substitute(&self, terms: &str) -> String {
        let variables = self.settings.variables.iter().flatten();
        variables.fold(terms.to_owned(), |terms, (name, value)| {
            terms.replace(&format!("{{{name}}}"), value)
        })
    }
}

fn parse(text: &str) -> Result<Requirement, Miss> {
    Requirement::parse(text).map_err(|it| Miss::Unmet(it.to_string()))
}

/// The terms of a name that needs no index.
fn listed(manifest: &Names, name: &str) -> Option<String> {
    let own = manifest.get(name).map(|terms| terms.join(" "));
    own.or_else(|| TABLE.terms(name))
}

/// Every package that some terms name.
fn alternatives<'a>(terms: impl Iterator<Item = &'a str>) -> Vec<String> {
    let packages = terms.flat_map(|term| term.trim_end_matches('?').split('|'));
    packages.map(str::to_owned).collect()
}

/// Every name in a requirement. One that cannot be parsed has none, and fails when it is mapped.
fn names_in(text: &str) -> Vec<String> {
    let parsed = Requirement::parse(text);
    let names = parsed.iter().flat_map(Requirement::names);
    names.map(|(name, _)| name.to_owned()).collect()
}

/// A requirement's bounds on the toolkit packages of its answer, each as `family/package`.
pub(super) fn toolkit_bounds(
    manifest: &Names,
    text: &str,
    answer: &[String],
) -> Vec<(String, Bounds)> {
    let is_held = |it: &String| it.contains('/') && answer.contains(it);
    if manifest.contains_key(text) || !answer.iter().any(is_held) {
        return Vec::new();
    }
    let parsed = Requirement::parse(text);
    let of_part = |part: &Requirement| {
        let (name, bounds) = (part.only_name()?, Bounds(Some(part.clone())));
        let devel = || TABLE.terms(&format!("{}-devel", name.strip_suffix("-static")?));
        let terms = listed(manifest, name).or_else(devel)?;
        let mut first = alternatives(terms.split_whitespace().take(1)).into_iter();
        Some((first.find(is_held)?, bounds))
    };
    let parts = parsed.iter().flat_map(Requirement::simple_parts);
    parts.filter_map(of_part).collect()
}

/// Whether a requirement names a part of a CUDA toolkit.
pub fn is_toolkit_requirement(text: &str) -> bool {
    let name = text.split([' ', '(']).next().unwrap_or_default();
    let terms = TABLE.terms(name);
    let set = terms.as_ref().and_then(|terms| terms.split_once('/'));
    set.is_some_and(|(set, _)| toolkit::is_family(set))
}

/// The entries of the manifest's `[names]` that bear on a requirement.
pub(super) fn entries_for(manifest: &Names, text: &str) -> Names {
    if manifest.is_empty() {
        return BTreeMap::new();
    }
    let keys = names_in(text).into_iter().chain([text.to_owned()]);
    let entries = keys.filter_map(|key| manifest.get_key_value(&key));
    entries.map(|(key, to)| (key.clone(), to.clone())).collect()
}

/// The files that some requirements may ask for, so that one pass over the index finds them all.
pub(super) fn paths_in<'a>(texts: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
    let names = texts.into_iter().flat_map(|text| names_in(text));
    let paths = names.filter(|name| name.starts_with('/'));
    paths.flat_map(|path| rules::places(&path)).collect()
}

/// Names of the table and of a repository that are close to one which did not resolve.
pub(super) fn near(name: &str, packages: Vec<&str>) -> Vec<String> {
    // By likeness alone, `cublas-devel` would lead to a BLAS for the CPU.
    let nvidias = format!("lib{}", name.to_lowercase());
    if is_toolkit_requirement(&nvidias) {
        return vec![nvidias];
    }
    let inner = name.trim_end_matches(')').rsplit(['(', '/']).next();
    let spelled = debian_spelling(inner.unwrap_or(name));
    let stem = spelled
        .trim_end_matches("-devel")
        .trim_end_matches("-static");
    let stem = stem.trim_start_matches("lib");
    let wants_headers = name.starts_with("pkgconfig(") || name.starts_with("cmake(");
    let usual = if wants_headers || !spelled.ends_with(stem) {
        format!("lib{stem}-dev")
    } else if name.starts_with("python3dist(") {
        format!("python3-{spelled}")
    } else {
        spelled.clone()
    };
    let known = TABLE.names.keys().map(String::as_str).chain(packages);
    near_matches(stem, &[name, &usual], known.filter(|it| *it != name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cuda_library_is_not_taken_for_a_cpus() {
        assert_eq!(
            super::near("cublas-devel", vec!["libblas-dev"]),
            ["libcublas-devel"]
        );
    }
}
