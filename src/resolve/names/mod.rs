//! Maps an rpm requirement to packages: by the manifest, then by the built-in table, then by rule.
//!
//! All three speak one notation. *Terms* are set apart by spaces, and all are needed. A term is
//! one or more packages joined by `|`, of which the first that will do is taken; a final `?`
//! makes it optional. A version bound applies to the first term.

mod bound;
mod rules;
mod table;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use self::bound::Bounds;
use self::table::{TABLE, debian_spelling};
use super::debian::{Archive, upstream_version};
use super::environment::ESSENTIAL;
use super::index::{Candidate, Index as _};
use super::lock::Answer;
use super::solver::Solver;
use super::unresolved::near_matches;
use super::{Error, toolkit};
use crate::manifest::{Names, Repository};
use crate::spec::{Operator, Requirement, without_cpu};

/// Says whether a toolkit has a package.
pub(super) type ToolkitLookup<'a> = &'a dyn Fn(&str, &str) -> Result<bool, Error>;

/// Answers requirements for one base.
pub(super) struct Mapper<'a, 's> {
    pub base: &'a str,
    pub settings: &'a Repository,
    pub archive: &'a Archive<'a>,
    pub solver: &'a mut Solver<'s>,
    pub manifest: &'a Names,
    pub toolkit_has: ToolkitLookup<'a>,
    /// From [`paths_in`].
    pub paths: BTreeSet<String>,
}

/// An answer, with the bounds that are left for the toolkits' solvers, by reference.
#[derive(Default, Clone)]
pub(super) struct Mapped {
    pub answer: Answer,
    pub toolkit_bounds: Vec<(String, Bounds)>,
    /// It only shows whether a requirement could be met, and so must rule out no version.
    is_trial: bool,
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
    /// The packages are there, in versions that the bound rules out.
    Version(String),
    Syntax(String),
    Failed(Box<Error>),
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

impl Mapper<'_, '_> {
    pub(super) fn map(&mut self, text: &str) -> Result<Mapped, Miss> {
        let mut mapped = Mapped::default();
        mapped.answer.names = entries_for(self.manifest, text);
        if let Some(terms) = self.manifest.get(text) {
            self.add_terms(text, &terms.join(" "), &Bounds::default(), &mut mapped)?;
        } else if text == ESSENTIAL {
            let own = self.settings.essential.iter().flatten();
            let all = self.archive.essential().into_iter().chain(own.cloned());
            mapped.answer.packages = all.collect();
        } else {
            let parsed = Requirement::parse(text);
            self.add(
                &parsed.map_err(|it| Miss::Syntax(it.to_string()))?,
                &mut mapped,
            )?;
        }
        mapped.answer.packages.sort();
        mapped.answer.packages.dedup();
        Ok(mapped)
    }

    fn add(&mut self, requirement: &Requirement, into: &mut Mapped) -> Result<(), Miss> {
        if let Some((name, bounds)) = single_name(requirement) {
            return self.add_name(name, &bounds, into);
        }
        let Requirement::Rich { operator, operands } = requirement else {
            unreachable!("a plain requirement has a single name");
        };
        match operator {
            Operator::And | Operator::With => operands.iter().try_for_each(|it| self.add(it, into)),
            Operator::Without => self.add(&operands[0], into),
            Operator::Or => {
                for operand in operands {
                    if self.can_meet(operand)? {
                        return self.add(operand, into);
                    }
                }
                self.add(&operands[0], into)
            }
            // An answer serves every target, so a condition asks what the base has to offer.
            Operator::If | Operator::Unless => {
                let holds = self.can_meet(&operands[1])? == matches!(operator, Operator::If);
                let branch = operands.get(if holds { 0 } else { 2 });
                branch.map_or(Ok(()), |branch| self.add(branch, into))
            }
        }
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

    fn add_name(&mut self, name: &str, bounds: &Bounds, into: &mut Mapped) -> Result<(), Miss> {
        let name = without_cpu(name);
        if let Some(terms) = self.manifest.get(name) {
            return self.add_terms(name, &terms.join(" "), bounds, into);
        }
        let (mut bounds, unbounded) = (bounds, Bounds::default());
        let terms = if let Some(terms) = TABLE.names.get(name) {
            terms.clone()
        } else {
            let found = self.by_rule(name)?;
            let found = found.ok_or_else(|| Miss::Unknown(name.to_owned()))?;
            into.answer.links.extend(found.links);
            if found.has_other_version && !bounds.is_empty() {
                into.answer.unchecked = true;
                bounds = &unbounded;
            }
            found.terms
        };
        let first = into.answer.packages.len();
        self.add_terms(name, &terms, bounds, into)?;
        for (path, target) in TABLE.links.get(name).into_iter().flatten() {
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
            match self.choose(needed, bounds, into.is_trial)? {
                Some(package) => {
                    if package.contains('/') {
                        into.toolkit_bounds.push((package.clone(), bounds.clone()));
                    }
                    into.answer.packages.push(package);
                }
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
        let mut hold = |name: &str, test: &dyn Fn(&Candidate) -> bool| {
            if is_trial {
                Ok(self.solver.options(name)?.iter().any(|it| test(it)))
            } else {
                self.solver.narrow(name, test)
            }
        };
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
            if hold(name, &|it| admits(&it.version))? {
                return Ok(Some(name.to_owned()));
            }
            for provider in self.archive.providers(name) {
                let offers = |it: &Candidate| {
                    let mut offers = it.provided(name);
                    offers.any(|version| bounds.is_empty() || version.is_some_and(admits))
                };
                if hold(provider, &offers)? {
                    return Ok(Some(provider.to_owned()));
                }
            }
        }
        Ok(None)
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
            return Ok(Miss::Version(format!("{} has {there}", self.base)));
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

/// The name and bounds of `a >= 1`, and of `(a >= 1 with a < 2)`.
fn single_name(requirement: &Requirement) -> Option<(&str, Bounds)> {
    match requirement {
        Requirement::Plain { name, bound } => Some((name, Bounds(bound.iter().cloned().collect()))),
        Requirement::Rich {
            operator: Operator::With | Operator::And,
            operands,
        } => {
            let (name, mut all) = single_name(operands.first()?)?;
            for operand in &operands[1..] {
                let (_, bounds) = single_name(operand).filter(|(other, _)| *other == name)?;
                all.0.extend(bounds.0);
            }
            Some((name, all))
        }
        Requirement::Rich { .. } => None,
    }
}

/// Every name in a requirement. One that cannot be parsed has none, and fails when it is mapped.
fn names_in(text: &str) -> Vec<String> {
    let mut pending: Vec<_> = Requirement::parse(text).into_iter().collect();
    let mut names = Vec::new();
    while let Some(requirement) = pending.pop() {
        match requirement {
            Requirement::Plain { name, .. } => names.push(without_cpu(&name).to_owned()),
            Requirement::Rich { operands, .. } => pending.extend(operands),
        }
    }
    names
}

/// Whether a requirement names a part of a CUDA toolkit.
pub fn is_toolkit_requirement(text: &str) -> bool {
    let name = text.split([' ', '(']).next().unwrap_or_default();
    let terms = TABLE
        .names
        .get(name)
        .cloned()
        .or_else(|| TABLE.nvidia(name));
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
    let inner = name.trim_end_matches(')').rsplit(['(', '/']).next();
    let spelled = debian_spelling(inner.unwrap_or(name));
    let stem = spelled
        .trim_end_matches("-devel")
        .trim_end_matches("-static");
    let stem = stem.trim_start_matches("lib");
    let wants_headers = ["pkgconfig(", "cmake("]
        .iter()
        .any(|it| name.starts_with(it));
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
