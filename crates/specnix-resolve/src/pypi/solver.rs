//! Picks one wheel of each project that some requirements need.
//!
//! It walks from the requirements, and takes each project's best wheel. When a later bound rules
//! that out, it starts again: with the bound known in advance, or else without the release that
//! set it. Nothing is ever put back, so it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use pep440_rs::{Operator, Version, VersionSpecifier};
use pep508_rs::{ExtraName, Requirement, VersionOrUrl};
use specnix_base::digest::Digest;
use specnix_base::parallel::{REQUESTS_AT_ONCE, in_parallel};

use super::{Interpreter, Link, PyPi, REPOSITORY, Wheel};
use crate::Error;
use crate::lock::PackagePin;

/// Past this many releases struck out, a conflict is reported and not searched further.
const MOST_STRUCK: usize = 100;

/// Requirements that no set of wheels meets.
pub(crate) struct Conflict {
    /// The place in the list of one that leads there.
    pub index: usize,
    pub reason: String,
}

/// A requirement, and what has it.
#[derive(Clone)]
struct Need {
    requirement: Rc<Requirement>,
    /// The project and version, unless it is one of those that were asked for.
    by: Option<(String, Version)>,
    /// The one of those that leads to it.
    index: usize,
}

struct Chosen {
    version: Version,
    link: Link,
    wheel: Wheel,
    extras: BTreeSet<ExtraName>,
    needs: BTreeSet<String>,
}

enum Stop {
    /// This bound came too late.
    Learnt(Need),
    /// No release of one project meets all of these.
    Unmet(Vec<Need>),
    /// A wheel's own metadata rules out the Python.
    Unfit(String, Version),
    Failed(Box<Error>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

struct WheelSolver<'a> {
    pypi: &'a PyPi<'a>,
    python: &'a Interpreter,
    pinned: &'a BTreeSet<Digest>,
    learnt: Vec<Need>,
    struck: BTreeSet<(String, Version)>,
}

/// The pins of all that `asked` need. A file in `pinned` wins over newer ones, even if yanked.
pub(crate) fn solve(
    pypi: &PyPi,
    python: &Interpreter,
    asked: &[Requirement],
    pinned: &BTreeSet<Digest>,
) -> Result<Result<BTreeMap<String, PackagePin>, Conflict>, Error> {
    let mut solver = WheelSolver {
        pypi,
        python,
        pinned,
        learnt: Vec::new(),
        struck: BTreeSet::new(),
    };
    let mut first_conflict = None;
    loop {
        let release = match solver.walk(asked) {
            Ok(chosen) => {
                let pins = chosen.iter().map(|(name, it)| (name.clone(), it.pin(name)));
                return Ok(Ok(pins.collect()));
            }
            Err(Stop::Failed(error)) => return Err(*error),
            Err(Stop::Learnt(need)) => {
                solver.learnt.push(need);
                continue;
            }
            Err(Stop::Unfit(project, version)) => (project, version),
            Err(Stop::Unmet(needs)) => {
                let conflict = first_conflict.take();
                let conflict = conflict.map_or_else(|| solver.explain(&needs), Ok)?;
                match needs.into_iter().rev().find_map(|it| it.by) {
                    Some(release) if solver.struck.len() < MOST_STRUCK => {
                        first_conflict = Some(conflict);
                        release
                    }
                    _ => return Ok(Err(conflict)),
                }
            }
        };
        solver.struck.insert(release);
        solver.learnt.clear();
    }
}

/// The pin of one project's best wheel among the versions that `takes`, and what that requires.
pub(crate) fn best_alone(
    pypi: &PyPi,
    python: &Interpreter,
    project: &str,
    takes: &dyn Fn(&Version) -> bool,
    pinned: &BTreeSet<Digest>,
) -> Result<Option<(PackagePin, Vec<String>)>, Error> {
    let mut files = pypi.wheels(project, python)?;
    files.retain(|(version, _)| takes(version));
    let is_pinned = |it: &&(Version, Link)| it.1.sha256.is_some_and(|it| pinned.contains(&it));
    for (version, link) in files.iter().filter(is_pinned).chain(admitted(&files, &[])) {
        let wheel = pypi.wheel(link)?;
        if python.meets(&wheel.metadata.requires_python) {
            let chosen = Chosen::new(version.clone(), link.clone(), wheel);
            return Ok(Some((chosen.pin(project), chosen.wheel.metadata.requires)));
        }
    }
    Ok(None)
}

impl Chosen {
    fn new(version: Version, link: Link, wheel: Wheel) -> Self {
        Self {
            version,
            link,
            wheel,
            extras: BTreeSet::new(),
            needs: BTreeSet::new(),
        }
    }

    fn pin(&self, project: &str) -> PackagePin {
        let others = self.needs.iter().filter(|it| *it != project);
        PackagePin {
            version: self.link.version.clone(),
            build: None,
            repository: None,
            path: self.link.path.clone(),
            size: self.wheel.size,
            sha256: self.wheel.sha256,
            licence: Some(self.wheel.metadata.licence.clone()).filter(|it| !it.is_empty()),
            source_version: None,
            needs: others.cloned().collect(),
            conflicts: Vec::new(),
            caps: BTreeMap::new(),
            provides: Vec::new(),
        }
    }
}

impl WheelSolver<'_> {
    fn walk(&self, asked: &[Requirement]) -> Result<BTreeMap<String, Chosen>, Stop> {
        let need = |(index, requirement): (_, &Requirement)| Need {
            requirement: Rc::new(requirement.clone()),
            by: None,
            index,
        };
        let mut level: Vec<_> = asked.iter().enumerate().map(need).collect();
        level.retain(|it| self.python.needs(&it.requirement, &[]));
        let (mut chosen, mut seen) = (BTreeMap::<_, Chosen>::new(), self.learnt.clone());
        while !level.is_empty() {
            seen.extend(level.iter().cloned());
            let on = |project: &str| {
                let needs = seen.iter().filter(|it| it.project() == project);
                needs.cloned().collect::<Vec<_>>()
            };
            let new = level.iter().map(Need::project);
            let new: BTreeSet<_> = new.filter(|it| !chosen.contains_key(*it)).collect();
            let pypi = self.pypi;
            try_in_parallel(&new, |project| pypi.files(project).map(drop))?;
            let mut picks = Vec::new();
            for project in &new {
                let needs = on(project);
                picks.push(self.best(&needs)?.ok_or(Stop::Unmet(needs))?);
            }
            let wheels = try_in_parallel(&picks, |(_, link)| pypi.wheel(link))?;
            for ((project, (version, link)), wheel) in new.iter().zip(picks).zip(wheels) {
                if !self.python.meets(&wheel.metadata.requires_python) {
                    return Err(Stop::Unfit((*project).to_owned(), version));
                }
                chosen.insert((*project).to_owned(), Chosen::new(version, link, wheel));
            }

            let (mut next, mut unvisited) = (Vec::new(), new.clone());
            for need in &level {
                let pick = chosen.get_mut(need.project()).expect("it was just chosen");
                if !admits(&need.requirement, &pick.version) {
                    let needs = on(need.project());
                    let other = self.best(&needs)?;
                    return Err(other.map_or(Stop::Unmet(needs), |_| Stop::Learnt(need.clone())));
                }
                let known = pick.extras.len();
                pick.extras.extend(need.requirement.extras.iter().cloned());
                if unvisited.remove(need.project()) || pick.extras.len() > known {
                    next.extend(self.needs_of(need, pick)?);
                }
            }
            level = next;
        }
        Ok(chosen)
    }

    fn needs_of(&self, need: &Need, pick: &mut Chosen) -> Result<Vec<Need>, Error> {
        let extras: Vec<_> = pick.extras.iter().cloned().collect();
        let mut needs = Vec::new();
        for text in &pick.wheel.metadata.requires {
            let requirement: Requirement = match text.parse() {
                Ok(requirement) => requirement,
                Err(_) if extras.is_empty() && text.contains("extra") => continue,
                Err(cause) => return Err(Error::unreadable(REPOSITORY, pick.link.name(), cause)),
            };
            if self.python.needs(&requirement, &extras) {
                pick.needs.insert(requirement.name.to_string());
                needs.push(Need {
                    requirement: Rc::new(requirement),
                    by: Some((need.project().to_owned(), pick.version.clone())),
                    index: need.index,
                });
            }
        }
        Ok(needs)
    }

    /// The best wheel for some needs of one project.
    fn best(&self, needs: &[Need]) -> Result<Option<(Version, Link)>, Error> {
        let project = needs[0].project();
        let mut files = self.pypi.wheels(project, self.python)?;
        files.retain(|(version, _)| !self.struck.contains(&(project.to_owned(), version.clone())));
        let requirements: Vec<_> = needs.iter().map(|it| &*it.requirement).collect();
        let pinned = files.iter().find(|(version, link)| {
            link.sha256.is_some_and(|it| self.pinned.contains(&it))
                && requirements.iter().all(|it| admits(it, version))
        });
        Ok(pinned.or(admitted(&files, &requirements).next()).cloned())
    }

    fn explain(&self, needs: &[Need]) -> Result<Conflict, Error> {
        let (project, python) = (needs[0].project(), self.python);
        let wanted = needs.iter().map(|need| {
            let bounds: Vec<_> = bounds(&need.requirement).map(ToString::to_string).collect();
            let by = need
                .by
                .as_ref()
                .map(|(name, it)| format!(" (for {name} {it})"));
            format!("`{project}{}`{}", bounds.join(","), by.unwrap_or_default())
        });
        let wanted = wanted.collect::<BTreeSet<_>>().into_iter();
        let wanted = wanted.collect::<Vec<_>>().join(" and ");
        let reason = match &self.pypi.wheels(project, self.python)?[..] {
            [] if self.pypi.files(project)?.is_empty() => {
                format!("the index has no project for {wanted}")
            }
            [] => format!("the index has no wheel of {wanted} for {python}"),
            files => {
                let (newest, oldest) = (&files[0].0, &files[files.len() - 1].0);
                format!("no wheel meets {wanted}; for {python} there are {oldest} to {newest}")
            }
        };
        let index = needs[needs.len() - 1].index;
        Ok(Conflict { index, reason })
    }
}

impl Need {
    fn project(&self) -> &str {
        self.requirement.name.as_ref()
    }
}

/// The files that meet all requirements, best first.
///
/// A yanked one needs an exact `==`. A pre-release comes last, unless a bound names one.
pub(super) fn admitted<'a>(
    files: &'a [(Version, Link)],
    requirements: &[&Requirement],
) -> impl Iterator<Item = &'a (Version, Link)> + use<'a> {
    let all_bounds = || requirements.iter().flat_map(|it| bounds(it));
    let is_exact =
        all_bounds().any(|it| matches!(it.operator(), Operator::Equal | Operator::ExactEqual));
    let takes_early = all_bounds().any(VersionSpecifier::any_prerelease);
    let meeting = files.iter().filter(|(version, link)| {
        (is_exact || !link.is_yanked) && requirements.iter().all(|it| admits(it, version))
    });
    let mut meeting: Vec<_> = meeting.collect();
    meeting
        .sort_by_key(|(version, link)| (link.is_yanked, version.any_prerelease() && !takes_early));
    meeting.into_iter()
}

fn bounds(requirement: &Requirement) -> impl Iterator<Item = &VersionSpecifier> {
    let specifiers = match &requirement.version_or_url {
        Some(VersionOrUrl::VersionSpecifier(specifiers)) => &specifiers[..],
        _ => &[],
    };
    specifiers.iter()
}

/// No release of an index stands in for a URL.
pub(crate) fn admits(requirement: &Requirement, version: &Version) -> bool {
    !matches!(requirement.version_or_url, Some(VersionOrUrl::Url(_)))
        && bounds(requirement).all(|it| it.contains(version))
}

/// Each is a few requests, which mostly wait. After a batch with a failure, no other starts.
fn try_in_parallel<I: Sync, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(&I) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let items: Vec<_> = items.into_iter().collect();
    let batches = items.chunks(REQUESTS_AT_ONCE);
    batches.flat_map(|it| in_parallel(it, &work)).collect()
}
