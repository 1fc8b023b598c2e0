//! One round of locking: maps what is new, and solves the sets that it touches.

use std::collections::{BTreeMap, BTreeSet};

use specnix_base::digest::Digest;
use specnix_fetch::PackageFormat;

use super::debian::Archive;
use super::environment::Root;
use super::index::Index;
use super::lock::{Lock, Set};
use super::names::{self, Bounds, Mapper, Miss, StandInWheels};
use super::prefixes::{self, Prefix, WheelSet};
use super::pypi::{self, Conflict, Interpreter};
use super::solver::{Solver, Unsolved};
use super::unresolved::near_matches;
use super::{Error, Resolver, Unresolved, Want, toolkit};

/// The built-in bases whose lists of files may answer for one another.
const RELATED_BASES: [&str; 3] = ["bookworm", "trixie", "sid"];

type Groups = BTreeSet<BTreeSet<String>>;

pub(super) struct LockUpdate<'a, 'r> {
    resolver: &'a Resolver<'r>,
    wants: &'a [Want],
    roots: &'a BTreeSet<Root>,
    lock: Lock,
    /// The sets that must be solved again, even if the lock seems to answer for them.
    moving: BTreeSet<String>,
    unresolved: Vec<Unresolved>,
}

impl<'a, 'r> LockUpdate<'a, 'r> {
    pub(super) fn new(
        resolver: &'a Resolver<'r>,
        lock: Lock,
        wants: &'a [Want],
        roots: &'a BTreeSet<Root>,
        moving: BTreeSet<String>,
    ) -> Self {
        Self {
            resolver,
            wants,
            roots,
            lock,
            moving,
            unresolved: Vec::new(),
        }
    }

    pub(super) fn run(mut self) -> Result<Lock, Error> {
        let bases: BTreeSet<_> = self.roots.iter().map(|root| root.base.as_str()).collect();
        for base in &bases {
            // A misspelt base is found before anything is downloaded.
            self.resolver.repositories.suites(base)?;
        }
        for base in bases {
            if !self.is_settled(base) {
                self.lock_base(base)?;
            }
        }
        for (set, groups) in self.groups() {
            if toolkit::release(&set).is_some() {
                self.lock_toolkit(&set, groups)?;
            } else if let Some(prefix) = Prefix::of_set(&set)
                && !self.is_solved(&set, &groups)
            {
                let index = self.resolver.prefix(prefix)?;
                self.solve(
                    &set,
                    &mut Solver::new(&set, &index, self.kept(&set)?),
                    groups,
                )?;
            }
        }
        let pinned = self.pinned_wheels();
        for root in self.roots {
            self.lock_wheels(root, &pinned)?;
        }
        if self.unresolved.is_empty() {
            return Ok(self.lock);
        }
        let mut unresolved = std::mem::take(&mut self.unresolved);
        for entry in &mut unresolved {
            self.add_hints(entry);
        }
        Err(Error::Unresolved(unresolved))
    }

    fn pinned_wheels(&self) -> BTreeSet<Digest> {
        let sets = self.lock.sets.values();
        let sets = sets.filter(|it| it.format == PackageFormat::Wheel);
        let pins = sets.flat_map(|it| it.packages.values());
        pins.map(|it| it.sha256).collect()
    }

    pub(super) fn survey(
        &self,
        base: &str,
        texts: &[String],
    ) -> Result<Vec<Result<Vec<String>, Unresolved>>, Error> {
        let archive = self.resolver.archive(base)?;
        let mut solver = Solver::new(base, &*archive, self.kept(base)?);
        let paths = names::paths_in(texts);
        let mut outcomes = Vec::new();
        for text in texts {
            let mapped = self.mapping(base, &archive, &mut solver, &paths, None, |it| it.map(text));
            let mut outcome = match mapped {
                Ok(answer) => Ok(answer.packages),
                Err(Miss::Failed(error)) => Err(unresolved(base, text, text, error.to_string())),
                Err(miss) => Err(describe(base, text, miss)?),
            };
            let answer = outcome.as_deref().unwrap_or_default();
            let bounds = names::toolkit_bounds(self.resolver.names, text, answer);
            for (set, asked) in toolkit::by_set(base, outcome.iter().flatten()) {
                let groups = Groups::from([asked]);
                let members = if set == base {
                    solver.solve(&groups)
                } else if let Some(prefix) = Prefix::of_set(&set) {
                    let index = self.resolver.prefix(prefix)?;
                    Solver::new(&set, &index, self.kept(&set)?).solve(&groups)
                } else {
                    let index = self.resolver.toolkit(&set)?;
                    let mut solver = Solver::new(&set, &*index, self.kept(&set)?);
                    for (name, bounds) in bounds.iter().filter_map(|it| within(&set, it.clone())) {
                        if let Some(reason) = hold_to(&set, &mut solver, &name, &bounds)? {
                            outcome = Err(unresolved(base, text, text, reason));
                        }
                    }
                    solver.solve(&groups)
                };
                let reason = match members {
                    Ok(_) => continue,
                    Err(Unsolved::Root { reason, .. }) => reason,
                    Err(Unsolved::Other(error)) => error.to_string(),
                };
                outcome = Err(unresolved(base, text, text, reason));
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    /// Whether the lock already answers all that is asked of a base.
    fn is_settled(&self, base: &str) -> bool {
        let known = self.lock.conditions.get(base);
        let mut conditions = self.conditions_of(base).into_iter();
        conditions.all(|text| known.is_some_and(|it| it.contains_key(text)))
            && self.roots_of(base).all(|root| {
                self.lock.asked(root).is_ok_and(|mut asked| {
                    let listed = WheelSet::of(root).map(|it| it.name);
                    asked.retain(|set, _| {
                        set == base || (WheelSet::is_name(set) && Some(set) != listed.as_ref())
                    });
                    let mut sets = asked.into_iter();
                    sets.all(|(set, names)| self.is_solved(&set, &Groups::from([names])))
                })
            })
    }

    fn conditions_of(&self, base: &str) -> BTreeSet<&'a String> {
        let wants = self.wants.iter().filter(|want| want.base == base);
        wants.flat_map(|want| &want.conditions).collect()
    }

    fn is_solved(&self, set: &str, groups: &Groups) -> bool {
        let is_pinned = |asked| self.lock.closure(set, asked).is_ok();
        !self.moving.contains(set) && groups.iter().all(is_pinned)
    }

    fn roots_of<'b>(&self, base: &'b str) -> impl Iterator<Item = &'a Root> + use<'a, 'b> {
        self.roots.iter().filter(move |root| root.base == base)
    }

    /// What a root asks of each set, leaving out the requirements with no answer.
    fn asked_so_far(&self, root: &Root) -> BTreeMap<String, BTreeSet<String>> {
        let answers = self.lock.requirements.get(&root.base);
        let answers = root.requirements.iter().filter_map(|it| answers?.get(it));
        toolkit::by_set(&root.base, answers.flat_map(|it| &it.packages))
    }

    /// For each set, what each root asks of it.
    fn groups(&self) -> BTreeMap<String, Groups> {
        let mut groups = BTreeMap::<_, Groups>::new();
        for root in self.roots {
            for (set, asked) in self.asked_so_far(root) {
                groups.entry(set).or_default().insert(asked);
            }
        }
        groups
    }

    fn kept(&self, set: &str) -> Result<Set, Error> {
        let kept = self.lock.sets.get(set).cloned();
        kept.map_or_else(|| self.resolver.empty_set(set), Ok)
    }

    fn lock_base(&mut self, base: &str) -> Result<(), Error> {
        let archive = self.resolver.archive(base)?;
        let mut solver = Solver::new(base, &*archive, self.kept(base)?);

        // An old answer stands, unless it depends on a version: by a bound, in a link or as a wheel.
        let mut answers = self.lock.requirements.remove(base).unwrap_or_default();
        answers.retain(|text, answer| {
            let has_wheel = answer.packages.iter().any(|it| WheelSet::is_name(it));
            !has_bound(text) && answer.links.is_empty() && !has_wheel
        });
        let asked = self.roots_of(base).flat_map(|root| &root.requirements);
        let open: BTreeSet<_> = asked.filter(|it| !answers.contains_key(*it)).collect();
        let conditions = self.conditions_of(base);
        let paths = names::paths_in(open.union(&conditions).copied());
        let mut wheels = StandInWheels::new(&self.resolver.pypi, self.pinned_wheels());
        let mapped = loop {
            let map = |text: &&'a String| {
                let wheels = Some(&mut wheels);
                let outcome = self.mapping(base, &archive, &mut solver, &paths, wheels, |it| {
                    it.map(text)
                });
                (*text, outcome)
            };
            let mapped: Vec<_> = open.iter().map(map).collect();
            if !std::mem::take(&mut wheels.has_moved) {
                break mapped;
            }
        };
        if let Some(set) = wheels.set {
            let (packages, empty) = (wheels.pins, self.resolver.empty_set(&set)?);
            self.lock.sets.insert(set, Set { packages, ..empty });
        }
        for (text, outcome) in mapped {
            match outcome {
                Ok(answer) => drop(answers.insert(text.clone(), answer)),
                Err(miss) => {
                    let near = self.near(&miss, &archive)?;
                    let entry = describe(base, text, miss)?;
                    self.unresolved.push(Unresolved { near, ..entry });
                }
            }
        }
        self.lock.requirements.insert(base.to_owned(), answers);

        let mut known = self.lock.conditions.remove(base).unwrap_or_default();
        for text in conditions {
            if has_bound(text) || !known.contains_key(text) {
                match self.mapping(base, &archive, &mut solver, &paths, None, |it| {
                    it.condition(text)
                }) {
                    Ok(condition) => drop(known.insert(text.clone(), condition)),
                    Err(miss) => self.unresolved.push(describe(base, text, miss)?),
                }
            }
        }
        self.lock.conditions.insert(base.to_owned(), known);
        let groups = self.groups().remove(base).unwrap_or_default();
        self.solve(base, &mut solver, groups)
    }

    fn mapping<T>(
        &self,
        base: &str,
        archive: &Archive,
        solver: &mut Solver,
        paths: &BTreeSet<String>,
        wheels: Option<&mut StandInWheels>,
        work: impl FnOnce(&mut Mapper) -> Result<T, Miss>,
    ) -> Result<T, Miss> {
        let resolver = self.resolver;
        let toolkit_has =
            |set: &str, name: &str| Ok(!resolver.toolkit(set)?.versions(name)?.is_empty());
        let repository = resolver.repositories.debian(base)?;
        let other_lists = |file: &str| {
            let is_related = RELATED_BASES.contains(&repository.suite());
            let others = RELATED_BASES.into_iter();
            let mut found = None;
            for other in others.filter(|it| is_related && *it != repository.suite()) {
                let theirs = resolver.archive(other).ok();
                if let Some(Ok(mut owners)) = theirs.as_ref().map(|it| it.owners(file, paths)) {
                    owners.retain(|it| archive.source_of(it).is_some());
                    let is_answer = !owners.is_empty();
                    found = Some((
                        other.to_owned(),
                        owners.into_iter().map(str::to_owned).collect(),
                    ));
                    if is_answer {
                        break;
                    }
                }
            }
            found
        };
        work(&mut Mapper {
            other_lists: &other_lists,
            listed_by: None,
            wheels,
            base,
            settings: repository.settings,
            archive,
            solver,
            manifest: resolver.names,
            toolkit_has: &toolkit_has,
            paths,
        })
    }

    /// Solves a toolkit, unless its pins are all there and within every root's bounds.
    fn lock_toolkit(&mut self, set: &str, groups: Groups) -> Result<(), Error> {
        let mut bounds = Vec::new();
        let uses_set = |root: &&Root| self.asked_so_far(root).contains_key(set);
        for root in self.roots.iter().filter(uses_set) {
            for text in root.requirements.iter().filter(|it| has_bound(it)) {
                let answer = self.lock.requirements[&root.base].get(text);
                let answer = answer.map_or(&[][..], |it| &it.packages);
                let all = names::toolkit_bounds(self.resolver.names, text, answer).into_iter();
                bounds.extend(all.filter_map(|it| Some((&root.base, text, within(set, it)?))));
            }
        }
        let admits = |(name, bounds): &(String, Bounds)| {
            let pin = self.lock.sets[set].packages.get(name);
            pin.is_some_and(|it| bounds.admit(&it.version))
        };
        if self.is_solved(set, &groups) && bounds.iter().all(|it| admits(&it.2)) {
            return Ok(());
        }
        let index = self.resolver.toolkit(set)?;
        let mut solver = Solver::new(set, &*index, self.kept(set)?);
        for (base, text, (name, bounds)) in bounds {
            if let Some(reason) = hold_to(set, &mut solver, &name, &bounds)? {
                self.note_once(unresolved(base, text, text, reason));
            }
        }
        self.solve(set, &mut solver, groups)
    }

    /// Solves a root's wheels, unless they are pinned. Any that were pinned before are preferred.
    fn lock_wheels(&mut self, root: &Root, pinned: &BTreeSet<Digest>) -> Result<(), Error> {
        let Some(set) = WheelSet::of(root) else {
            return Ok(());
        };
        if self.is_solved(&set.name, &Groups::from([set.projects()])) {
            return Ok(());
        }
        let outcome = if let [release] = set.pythons[..] {
            let own = self.lock.sets.get(&format!("cpython-{release}"));
            let pin = own.and_then(|it| it.packages.get("python"));
            // Without a pin, it has been noted as unresolved.
            let Some(python) = pin.and_then(|it| Interpreter::new(release, Some(&it.version)))
            else {
                return Ok(());
            };
            pypi::solve(&self.resolver.pypi, &python, &set.requirements, pinned)?
        } else {
            let reason = "it needs one Python beside it, such as `cpython(3.12)`".to_owned();
            Err(Conflict { index: 0, reason })
        };
        match outcome {
            Ok(packages) => {
                let empty = self.resolver.empty_set(&set.name)?;
                self.moving.remove(&set.name);
                self.lock.sets.insert(set.name, Set { packages, ..empty });
            }
            Err(Conflict { index, reason }) => {
                self.note_once(unresolved(&root.base, set.texts[index], "", reason));
            }
        }
        Ok(())
    }

    /// Several roots may have one fault.
    fn note_once(&mut self, entry: Unresolved) {
        if !self.unresolved.contains(&entry) {
            self.unresolved.push(entry);
        }
    }

    /// Solves a set. A package that cannot be had is noted and left out, so that all are found.
    fn solve(&mut self, set: &str, solver: &mut Solver, mut groups: Groups) -> Result<(), Error> {
        loop {
            match solver.solve(&groups) {
                Ok(members) => {
                    let mut pins = solver.pin(&members);
                    pins.expired |= self.resolver.expired.borrow().contains(set);
                    self.lock.sets.insert(set.to_owned(), pins);
                    return Ok(());
                }
                Err(Unsolved::Other(error)) => return Err(*error),
                Err(Unsolved::Root { name, reason }) => {
                    self.note_unavailable(set, &name, &reason);
                    let without = |asked| &asked - &BTreeSet::from([name.clone()]);
                    groups = groups.into_iter().map(without).collect();
                }
            }
        }
    }

    /// Notes each requirement that asks for a package which cannot be had.
    fn note_unavailable(&mut self, set: &str, package: &str, reason: &str) {
        for (base, answers) in &self.lock.requirements {
            let is_it = |reference: &String| match reference.split_once('/') {
                Some((family, name)) => {
                    name == package && (set == family || toolkit::is_of(set, family))
                }
                None => reference == package && set == base,
            };
            for (text, answer) in answers {
                if answer.packages.iter().any(is_it) {
                    let entry = unresolved(base, text, text, reason.to_owned());
                    self.unresolved.push(entry);
                }
            }
        }
    }

    fn near(&self, miss: &Miss, archive: &Archive) -> Result<Vec<String>, Error> {
        Ok(match miss {
            Miss::Unknown(name) => names::near(name, archive.names()),
            Miss::Unavailable { set, package, .. } if toolkit::is_family(set) => {
                let index = self.resolver.toolkit(&toolkit::default_of(set))?;
                let mut near = near_matches(package, &[package], index.names());
                near.retain(|name| {
                    name != package && index.versions(name).is_ok_and(|it| !it.is_empty())
                });
                near.iter().map(|name| format!("{set}/{name}")).collect()
            }
            Miss::Unavailable { package, .. } => near_matches(package, &[package], archive.names()),
            _ => Vec::new(),
        })
    }

    fn add_hints(&self, entry: &mut Unresolved) {
        let wants = self.wants.iter().filter(|want| want.base == entry.base);
        let asked = wants.flat_map(|want| &want.requirements);
        let asked = asked.filter(|it| it.text == entry.requirement);
        let places: BTreeSet<_> = asked.map(|it| it.place.clone()).collect();
        entry.places = places.into_iter().collect();
        if entry.places.is_empty() {
            entry.places.push("built in".to_owned());
        }

        if prefixes::answer(&entry.requirement).is_some() {
            entry.key.clear();
            return;
        }
        // This is only a hint: a base that cannot be read gives none, and hides no error.
        let base = self.resolver.repositories.debian(&entry.base);
        let newer = base.ok().and_then(|base| base.settings.newer.clone());
        entry.met_by = newer.filter(|newer| {
            let outcomes = self
                .resolver
                .survey(newer, std::slice::from_ref(&entry.requirement));
            outcomes.is_ok_and(|outcomes| outcomes[0].is_ok())
        });
    }
}

/// The package that a bounded reference means in this toolkit, if it means one there.
fn within(set: &str, (reference, bounds): (String, Bounds)) -> Option<(String, Bounds)> {
    let (family, name) = reference.split_once('/')?;
    toolkit::is_of(set, family).then(|| (name.to_owned(), bounds))
}

/// Holds a toolkit's package to some bounds, or says what the toolkit has instead.
fn hold_to(
    set: &str,
    solver: &mut Solver,
    name: &str,
    bounds: &Bounds,
) -> Result<Option<String>, Error> {
    let is_met = solver.narrow(name, |it| bounds.admit(&it.version))?;
    let there = solver.options(name)?.front().filter(|_| !is_met);
    Ok(there.map(|it| format!("{set} has {name} {}", it.version)))
}

fn has_bound(text: &str) -> bool {
    text.contains(['<', '=', '>'])
}

fn describe(base: &str, text: &str, miss: Miss) -> Result<Unresolved, Error> {
    Ok(match miss {
        Miss::Unknown(name) => {
            let reason = format!("no package of {base} is known to provide `{name}`");
            unresolved(base, text, &name, reason)
        }
        Miss::Unavailable { name, set, package } => {
            let reason = format!("{set} has no package `{package}`");
            unresolved(base, text, &name, reason)
        }
        Miss::Unmet(reason) => unresolved(base, text, text, reason),
        Miss::Failed(error) => return Err(*error),
    })
}

fn unresolved(base: &str, text: &str, key: &str, reason: String) -> Unresolved {
    Unresolved {
        requirement: text.to_owned(),
        base: base.to_owned(),
        key: key.to_owned(),
        reason,
        ..Unresolved::default()
    }
}
