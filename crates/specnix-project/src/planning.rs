//! Evaluates, resolves and plans, until the specs and the lock agree.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;

use miette::{Diagnostic, Result};
use specnix_base::digest::Digest;
use specnix_manifest::Choice;
use specnix_plan::{Goal, Plan, units_in_order};
use specnix_resolve::{Change, Lock, Update};
use specnix_store::SPARE_LOCKS;

use super::draft_roots::DraftRoots;
use super::evaluate::Evaluator;
use super::link::Linker;
use super::provides_cache::ProvidesCache;
use super::{LOCK_FILE, ProjectEngine, files};

/// Python projects settle in four rounds; a script that never does has a fault.
pub(super) const MOST_ROUNDS: usize = 10;

/// A plan, and the pins that it was made from.
pub struct Planned {
    /// The plan.
    pub plan: Plan,
    /// Just the pins that it needs.
    pub lock: Lock,
    /// Every spec that was read, with the files that it included.
    pub spec_files: BTreeSet<PathBuf>,
    /// The pins that the project's own lock lacks.
    pub unlocked: Vec<Change>,
    /// The version of the built-in macros and wrappers in that lock, if it is not this program's.
    pub other_builtins: Option<u32>,
    /// The sources of a loose spec that have changed, or could not be asked.
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{0} still names new requirements after {MOST_ROUNDS} rounds")]
#[diagnostic(help("have it ask for the same names once they are installed"))]
pub(super) struct NeverSettles(pub String);

/// Makes a project's plans.
pub struct ProjectPlanner<'a, 'e> {
    engine: &'a ProjectEngine<'e>,
}

impl<'a, 'e> ProjectPlanner<'a, 'e> {
    /// A planner that downloads and builds with `engine`, where a spec needs that.
    pub fn new(engine: &'a ProjectEngine<'e>) -> Self {
        Self { engine }
    }

    /// Plans from the project's lock, which it leaves as it is.
    ///
    /// What an option or an edit needs beyond that lock is pinned in the store, once.
    pub fn plan(&self, choices: &[Choice]) -> Result<Planned> {
        Ok(self.plan_moving(choices, &Update::None)?.0)
    }

    /// The same, after moving pins of the store. Also returns the pins as they were.
    pub fn plan_moving(&self, choices: &[Choice], update: &Update) -> Result<(Planned, Lock)> {
        let ProjectEngine { project, store, .. } = self.engine;
        let own = self.own_lock()?;
        let targets: Vec<_> = choices.iter().map(|it| self.identity(it)).collect();
        let folder = project.dir.to_string_lossy();
        let name = Digest::of_json(&(&folder, own.to_text(), &targets));
        let spare = store.cache_dir(SPARE_LOCKS)?.join(format!("{name}.lock"));
        let previous = files::read_lock(&spare).unwrap_or_else(|error| {
            tracing::debug!(%error, "a lock in the store is damaged, and is made anew");
            None
        });

        let pins = previous.as_ref().unwrap_or(&own);
        let mut planned = self.plan_from(pins, update, choices)?;
        if !project.is_saved && !self.engine.options.offline && *update == Update::None {
            planned = super::loose::follow_sources(self.engine, planned, pins, choices)?;
        }
        planned.other_builtins = own.other_builtins();
        planned.unlocked = Lock::changes(&own, &planned.lock);
        planned.unlocked.retain(|change| change.new.is_some());
        if previous.as_ref() != Some(&planned.lock) {
            files::write(&spare, &planned.lock.to_text())?;
        }
        let usage = Digest::of_json(&(folder, targets));
        match planned.spec_files.first() {
            Some(spec) if !planned.unlocked.is_empty() => store.know_lock(&usage, &spare, spec)?,
            _ => store.forget_lock(&usage)?,
        }
        Ok((planned, previous.unwrap_or(own)))
    }

    pub(super) fn own_lock(&self) -> Result<Lock> {
        let project = &self.engine.project;
        let Some(folder) = &project.lock_dir else {
            return Ok(Lock::default());
        };
        let file = project.file_in(folder, LOCK_FILE)?;
        self.engine.store.know_own_lock(&file)?;
        Ok(files::read_lock(&file)?.unwrap_or_default())
    }

    /// What tells one use of a project from another that may need other pins.
    fn identity(&self, choice: &Choice) -> String {
        let target = &self.engine.project.manifest.targets[&choice.target];
        let exact_sources = self.engine.options.exact_sources;
        format!("{choice:?} {target:?} {exact_sources}")
    }

    /// Plans with the pins of `previous`, adding what they lack and moving what `update` names.
    pub(super) fn plan_from(
        &self,
        previous: &Lock,
        update: &Update,
        choices: &[Choice],
    ) -> Result<Planned> {
        let ProjectEngine { project, store, .. } = self.engine;
        let manifest = &project.manifest;
        let resolver = self.engine.resolver()?;
        let provides = ProvidesCache::open(store, &project.dir)?;
        let mut evaluator = Evaluator::new(project, self.engine.options.exact_sources, provides);

        let (mut previous, mut update) = (Cow::Borrowed(previous), update);
        for _ in 0..MOST_ROUNDS {
            let roots = DraftRoots::new(self.engine, &resolver, &previous, update);
            let mut linker = Linker::new(&mut evaluator, manifest, &roots)?;
            let goals = choices.iter().map(|choice| linker.goal(choice));
            let goals = goals.collect::<Result<Vec<Goal>>>()?;
            let lock = roots.whole_lock(&units_in_order(&goals))?;
            // One target's bound can move a pin that another's spec has looked at.
            if roots.has_drafts() && (lock != *previous || *update != Update::None) {
                (previous, update) = (Cow::Owned(lock), &Update::None);
                continue;
            }
            let mut planner = roots.planner(&lock)?;
            goals.iter().try_for_each(|goal| planner.add_goal(goal))?;
            return Ok(Planned {
                plan: planner.finish(),
                spec_files: evaluator.files,
                unlocked: Vec::new(),
                other_builtins: None,
                warnings: Vec::new(),
                lock,
            });
        }
        Err(NeverSettles("the project".to_owned()).into())
    }
}
