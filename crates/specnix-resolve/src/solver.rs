//! Picks one version of each package of a set, moving as few pins as it can.
//!
//! Each package has a list of options: its pin, then the index's versions. The first is the one
//! in use. When a relation does not hold, an option is struck out and the walk starts again.
//! Nothing is ever put back, so it ends.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use super::Error;
use super::closure::{Edges, Stop, closure};
use super::index::{Candidate, Index, Relation};
use super::lock::{PackagePin, Set};

/// The state of one set while it is being locked.
pub(super) struct Solver<'a> {
    name: &'a str,
    index: &'a dyn Index,
    /// The set as it was, less the pins that were asked to move.
    kept: Set,
    options: HashMap<String, VecDeque<Rc<Candidate>>>,
    edges: HashMap<String, Rc<Edges>>,
    /// For each package that lost a version to an unmet dependency, the chain down to it.
    unmet: HashMap<String, String>,
}

enum Interruption {
    /// An option was struck out, so what has been walked may no longer hold.
    Restart,
    /// No version of this package is left.
    Absent(String),
    Failed(Box<Error>),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

/// Why some roots have no solution.
pub(super) enum Unsolved {
    /// One of the roots cannot be had, and why.
    Root {
        name: String,
        reason: String,
    },
    Other(Box<Error>),
}

impl From<Error> for Unsolved {
    fn from(error: Error) -> Self {
        Self::Other(Box::new(error))
    }
}

impl<'a> Solver<'a> {
    pub(super) fn new(name: &'a str, index: &'a dyn Index, kept: Set) -> Self {
        Self {
            name,
            index,
            kept,
            options: HashMap::new(),
            edges: HashMap::new(),
            unmet: HashMap::new(),
        }
    }

    /// The versions of a package that are still possible, the one in use first.
    pub(super) fn options(&mut self, name: &str) -> Result<&mut VecDeque<Rc<Candidate>>, Error> {
        if !self.options.contains_key(name) {
            let mut options = VecDeque::from(self.index.versions(name)?);
            if let Some(pin) = self.kept.packages.get(name) {
                let listed = options.iter().position(|it| it.sha256 == pin.sha256);
                let listed = listed.and_then(|position| options.remove(position));
                options.push_front(listed.unwrap_or_else(|| self.candidate_from_pin(pin)));
            }
            let options = options.into_iter().map(Rc::new).collect();
            self.options.insert(name.to_owned(), options);
        }
        Ok(self.options.get_mut(name).expect("it was just filled in"))
    }

    /// Strikes out the versions of a package that fail a test, unless all do. Says if one is left.
    pub(super) fn narrow(
        &mut self,
        name: &str,
        test: impl Fn(&Candidate) -> bool,
    ) -> Result<bool, Error> {
        let options = self.options(name)?;
        let passing = options.iter().filter(|it| test(it)).count();
        if passing > 0 && passing < options.len() {
            options.retain(|it| test(it));
            self.edges.clear();
        }
        Ok(passing > 0)
    }

    /// All that the groups need. Each is a root of its own, so two of them may conflict.
    pub(super) fn solve(
        &mut self,
        groups: &BTreeSet<BTreeSet<String>>,
    ) -> Result<BTreeSet<String>, Unsolved> {
        'again: loop {
            let mut members = BTreeSet::new();
            for roots in groups {
                match closure(roots, &mut |name| self.edges(name)) {
                    Ok(found) => members.extend(found),
                    Err(stop) => {
                        self.recover(stop)?;
                        self.edges.clear();
                        continue 'again;
                    }
                }
            }
            return Ok(members);
        }
    }

    fn recover(&mut self, stop: Stop<Interruption>) -> Result<(), Unsolved> {
        match stop {
            Stop::Lookup(Interruption::Restart) => Ok(()),
            Stop::Lookup(Interruption::Failed(error)) => Err(Unsolved::Other(error)),
            Stop::Lookup(Interruption::Absent(name)) => {
                let reason = match self.unmet.get(&name) {
                    Some(chain) => format!("in {}, {chain}", self.name),
                    None => format!("{} has no package `{name}`", self.name),
                };
                Err(Unsolved::Root { name, reason })
            }
            Stop::Conflict(first, second) => {
                // One with a version that ends the conflict gives way first. `Breaks` mostly rules
                // out old versions, so next comes an old pin.
                let mut pair = [(&first, &second), (&second, &first)];
                pair.sort_by_key(|(name, other)| {
                    (!self.can_suit(name, other), !self.is_kept(name))
                });
                for (name, _) in pair {
                    let options = self.options(name)?;
                    if options.len() > 1 {
                        options.pop_front();
                        return Ok(());
                    }
                }
                let set = self.name.to_owned();
                Err(Error::Conflict { set, first, second }.into())
            }
        }
    }

    /// Whether a package has another version that can be in a root with `other`'s one in use.
    fn can_suit(&self, name: &str, other: &str) -> bool {
        let (index, theirs) = (self.index, &self.options[other][0]);
        let mut later = self.options[name].iter().skip(1);
        later.any(|it| !rules_out(index, it, other, theirs) && !rules_out(index, theirs, name, it))
    }

    fn current(&mut self, name: &str) -> Result<Option<Rc<Candidate>>, Error> {
        Ok(self.options(name)?.front().cloned())
    }

    fn is_kept(&self, name: &str) -> bool {
        let current = self.options.get(name).and_then(VecDeque::front);
        let both = current.zip(self.kept.packages.get(name));
        both.is_some_and(|(current, pin)| current.sha256 == pin.sha256)
    }

    fn edges(&mut self, name: &str) -> Result<Rc<Edges>, Interruption> {
        if let Some(known) = self.edges.get(name) {
            return Ok(Rc::clone(known));
        }
        let absent = || Interruption::Absent(name.to_owned());
        let package = self.current(name)?.ok_or_else(absent)?;
        let mut edges = Edges::default();
        for alternatives in &package.depends {
            let found = self.matches(alternatives)?;
            if found.is_empty() {
                self.strike_for_unmet(name, alternatives)?;
                return Err(Interruption::Restart);
            }
            if !found.iter().any(|it| it == name) && !edges.needs.contains(&found) {
                edges.needs.push(found);
            }
        }
        edges.needs.sort();
        edges.conflicts = self.matches(&package.conflicts)?;
        for bound in &package.constrains {
            let other = self.current(&bound.name)?;
            if other.is_some_and(|it| !meets(self.index, &bound.name, &it, bound)) {
                edges.conflicts.push(bound.name.clone());
            }
        }
        edges.conflicts.retain(|other| other != name);
        edges.conflicts.sort();
        let edges = Rc::new(edges);
        self.edges.insert(name.to_owned(), Rc::clone(&edges));
        Ok(edges)
    }

    /// The packages whose versions in use match any of the relations, best first.
    fn matches(&mut self, relations: &[Relation]) -> Result<Vec<String>, Error> {
        let mut found = Vec::new();
        for relation in relations {
            for name in self.suppliers(relation) {
                let current = self.current(name)?;
                let holds = current.is_some_and(|it| meets(self.index, name, &it, relation));
                if holds && !found.iter().any(|it| it == name) {
                    found.push(name.to_owned());
                }
            }
        }
        Ok(found)
    }

    fn suppliers<'r>(&self, relation: &'r Relation) -> Vec<&'r str>
    where
        'a: 'r,
    {
        let mut names = vec![relation.name.as_str()];
        names.extend(self.index.providers(&relation.name));
        names
    }

    /// Strikes out an option, because no version in use meets one of `name`'s dependencies.
    fn strike_for_unmet(&mut self, name: &str, alternatives: &[Relation]) -> Result<(), Error> {
        if !self.can_follow(name, alternatives)? {
            let index = self.index;
            for relation in alternatives {
                for supplier in self.suppliers(relation) {
                    let options = self.options(supplier)?;
                    let fit = |it: &Rc<Candidate>| meets(index, supplier, it, relation);
                    if let Some(position) = options.iter().position(fit) {
                        options.drain(..position);
                        return Ok(());
                    }
                }
            }
        }
        let wanted: Vec<_> = alternatives.iter().map(Relation::to_string).collect();
        let chain = match alternatives.iter().find_map(|it| self.unmet.get(&it.name)) {
            Some(rest) => format!("`{name}` needs {}, and {rest}", wanted.join(" or ")),
            None => format!("`{name}` needs {}, which is missing", wanted.join(" or ")),
        };
        self.unmet.entry(name.to_owned()).or_insert(chain);
        self.options(name)?.pop_front();
        Ok(())
    }

    /// Whether `name` is an old pin with another version that suits a dependency which has moved.
    /// Then it follows, where pulling the dependency back would undo an update.
    fn can_follow(&mut self, name: &str, alternatives: &[Relation]) -> Result<bool, Error> {
        let moved = &alternatives[0].name;
        if !self.is_kept(name) || self.is_kept(moved) {
            return Ok(false);
        }
        let Some(current) = self.current(moved)? else {
            return Ok(false);
        };
        let index = self.index;
        Ok(self.options(name)?.iter().skip(1).any(|option| {
            let relations = option.depends.iter().flatten();
            let mut on_moved = relations.filter(|relation| relation.name == *moved);
            on_moved.all(|relation| meets(index, moved, &current, relation))
        }))
    }

    /// A pin that the index no longer lists, as far as the lock remembers it.
    fn candidate_from_pin(&self, pin: &PackagePin) -> Candidate {
        let relation = |name: &str, caps: &BTreeMap<String, String>| Relation {
            name: name.to_owned(),
            constraint: caps.get(name).cloned(),
        };
        let alternatives = |need: &String| {
            let names = need.split('|');
            names.map(|name| relation(name, &pin.caps)).collect()
        };
        let conflicts = pin.conflicts.iter();
        let repository = pin.repository.as_ref().unwrap_or(&self.kept.repository);
        Candidate {
            version: pin.version.clone(),
            build: pin.build.clone(),
            repository: repository.clone(),
            path: pin.path.clone(),
            size: pin.size,
            sha256: pin.sha256,
            licence: pin.licence.clone(),
            source_version: pin.source_version.clone(),
            depends: pin.needs.iter().map(alternatives).collect(),
            conflicts: conflicts.map(|it| relation(it, &BTreeMap::new())).collect(),
            constrains: Vec::new(),
            provides: pin.provides.clone(),
        }
    }

    /// The set for what [`Self::solve`] has just returned.
    pub(super) fn pin(&self, members: &BTreeSet<String>) -> Set {
        let pin = |name: &String| {
            let (package, edges) = (&self.options[name][0], &self.edges[name]);
            let caps = package.depends.iter().flatten();
            let caps = caps.filter_map(|it| Some((it.name.clone(), it.cap()?.clone())));
            let elsewhere = package.repository != self.kept.repository;
            let pin = PackagePin {
                version: package.version.clone(),
                build: package.build.clone(),
                repository: elsewhere.then(|| package.repository.clone()),
                path: package.path.clone(),
                size: package.size,
                sha256: package.sha256,
                licence: package.licence.clone(),
                source_version: package.source_version.clone(),
                needs: edges.needs.iter().map(|need| need.join("|")).collect(),
                conflicts: edges.conflicts.clone(),
                caps: caps.collect(),
                provides: package.provides.clone(),
            };
            (name.clone(), pin)
        };
        let mut set = Set {
            packages: members.iter().map(pin).collect(),
            ..self.kept.clone()
        };
        set.keep_only(members);
        set
    }
}

/// Whether a package cannot be in a root with this version of the package `name`.
fn rules_out(index: &dyn Index, package: &Candidate, name: &str, other: &Candidate) -> bool {
    let is_met = |relation: &Relation| meets(index, name, other, relation);
    let mut bounds = package.constrains.iter().filter(|it| it.name == name);
    package.conflicts.iter().any(is_met) || !bounds.all(is_met)
}

/// Whether a version of the package `name` meets a relation, itself or by what it provides.
fn meets(index: &dyn Index, name: &str, package: &Candidate, relation: &Relation) -> bool {
    let allows = |version: Option<&str>, build| match &relation.constraint {
        Some(constraint) => version.is_some_and(|it| index.allows(constraint, it, build)),
        None => true,
    };
    if name == relation.name && allows(Some(&package.version), package.build.as_deref()) {
        return true;
    }
    package.provided(&relation.name).any(|it| allows(it, None))
}
