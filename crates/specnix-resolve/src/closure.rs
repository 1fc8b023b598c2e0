//! The packages that some roots need. Locking and reading a lock share this walk, so they agree.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

/// A package's relations, with versions and virtual names already resolved to packages.
#[derive(Debug, Default)]
pub(super) struct Edges {
    /// For each dependency, the packages that would meet it, best first.
    pub needs: Vec<Vec<String>>,
    /// The packages that cannot be in a root with this one.
    pub conflicts: Vec<String>,
}

/// Why a walk ended early.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stop<E> {
    /// Two packages are both needed, and one rules the other out.
    Conflict(String, String),
    /// A package's edges could not be had.
    Lookup(E),
}

#[derive(Clone, Default)]
struct Walk {
    members: BTreeSet<String>,
    /// Each package that is ruled out, and the member that rules it out.
    banned: BTreeMap<String, String>,
    choices: VecDeque<Vec<String>>,
}

/// The roots and all that they need.
///
/// Choices are put off until everything without an alternative is in, so that one which is
/// already met adds nothing. Otherwise the first alternative that brings no conflict wins.
/// A choice is not taken back to settle a later conflict.
pub(super) fn closure<E>(
    roots: &BTreeSet<String>,
    edges: &mut impl FnMut(&str) -> Result<Rc<Edges>, E>,
) -> Result<BTreeSet<String>, Stop<E>> {
    let mut walk = Walk::default();
    for root in roots {
        walk.add(root, edges)?;
    }
    while let Some(choice) = walk.choices.pop_front() {
        if !choice.iter().any(|name| walk.members.contains(name)) {
            walk = walk.choose(&choice, edges)?;
        }
    }
    Ok(walk.members)
}

impl Walk {
    fn add<E>(
        &mut self,
        name: &str,
        edges: &mut impl FnMut(&str) -> Result<Rc<Edges>, E>,
    ) -> Result<(), Stop<E>> {
        let mut pending = vec![name.to_owned()];
        while let Some(name) = pending.pop() {
            if self.members.contains(&name) {
                continue;
            }
            let own = edges(&name).map_err(Stop::Lookup)?;
            let ruled_out = own.conflicts.iter().find(|it| self.members.contains(*it));
            if let Some(other) = self.banned.get(&name).or(ruled_out) {
                return Err(Stop::Conflict(name, other.clone()));
            }
            for other in &own.conflicts {
                self.banned.insert(other.clone(), name.clone());
            }
            for need in &own.needs {
                match need.as_slice() {
                    [only] => pending.push(only.clone()),
                    _ => self.choices.push_back(need.clone()),
                }
            }
            self.members.insert(name);
        }
        Ok(())
    }

    fn choose<E>(
        &self,
        choice: &[String],
        edges: &mut impl FnMut(&str) -> Result<Rc<Edges>, E>,
    ) -> Result<Self, Stop<E>> {
        let mut first_conflict = None;
        for name in choice {
            let mut attempt = self.clone();
            match attempt.add(name, edges) {
                Ok(()) => return Ok(attempt),
                Err(conflict @ Stop::Conflict(..)) => first_conflict.get_or_insert(conflict),
                Err(other) => return Err(other),
            };
        }
        Err(first_conflict.expect("a dependency has at least one alternative"))
    }
}
