//! Evaluates, resolves and plans, until no spec generates a new requirement.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use miette::{Diagnostic, IntoDiagnostic, Result};

use super::evaluate::Evaluator;
use super::link::Linker;
use super::offers::Offers;
use super::{LOCK_FILE, Workshop, files};
use crate::digest::Digest;
use crate::manifest::Choice;
use crate::plan::{Goal, Plan, Planner, Unit, units_in_order};
use crate::resolve::sources::{Registries, SourcePins};
use crate::resolve::{Change, Generated, Lock, Resolver, Update};
use crate::store::SPARE_LOCKS;

/// Python projects settle in four rounds; a script that never does has a fault.
const MOST_ROUNDS: usize = 10;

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
}

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("%generate_buildrequires of {0} still names new requirements after {MOST_ROUNDS} rounds")]
#[diagnostic(help("have the script print the same names once they are installed"))]
struct NeverSettles(String);

impl Workshop<'_> {
    /// Plans from the project's lock, which it leaves as it is.
    ///
    /// What an option or an edit needs beyond that lock is pinned in the store, once.
    pub fn plan(&self, choices: &[Choice]) -> Result<Planned> {
        let own = self.own_lock()?;
        let targets: Vec<_> = choices.iter().map(|it| self.identity(it)).collect();
        let folder = self.project.dir.to_string_lossy();
        let name = Digest::of_json(&(&folder, own.to_text(), &targets));
        let spare = (self.store.cache_dir(SPARE_LOCKS)?).join(format!("{name}.lock"));
        let previous = files::read_lock(&spare).unwrap_or_else(|error| {
            tracing::debug!(%error, "a lock in the store is damaged, and is made anew");
            None
        });

        let mut planned =
            self.plan_from(previous.as_ref().unwrap_or(&own), &Update::None, choices)?;
        planned.other_builtins = own.other_builtins();
        planned.unlocked = Lock::changes(&own, &planned.lock);
        planned.unlocked.retain(|change| change.new.is_some());
        if previous.as_ref() != Some(&planned.lock) {
            files::write(&spare, &planned.lock.to_text())?;
        }
        let usage = Digest::of_json(&(folder, targets));
        match planned
            .spec_files
            .first()
            .filter(|_| !planned.unlocked.is_empty())
        {
            Some(spec) => self.store.know_lock(&usage, &spare, spec)?,
            None => self.store.forget_lock(&usage)?,
        }
        Ok(planned)
    }

    pub(super) fn own_lock(&self) -> Result<Lock> {
        if !self.project.is_saved {
            return Ok(Lock::default());
        }
        let file = self.project.dir.join(LOCK_FILE);
        self.store.know_own_lock(&file)?;
        Ok(files::read_lock(&file)?.unwrap_or_default())
    }

    /// What tells one use of a project from another that may need other pins.
    fn identity(&self, choice: &Choice) -> String {
        let target = &self.project.manifest.targets[&choice.target];
        format!("{choice:?} {target:?} {}", self.options.exact_sources)
    }

    /// Plans with the pins of `previous`, adding what they lack and moving what `update` names.
    pub(super) fn plan_from(
        &self,
        previous: &Lock,
        update: &Update,
        choices: &[Choice],
    ) -> Result<Planned> {
        let manifest = &self.project.manifest;
        let indexes = self.store.cache_dir("indexes")?;
        let resolver = Resolver::new(manifest, &self.fetcher, &indexes);

        let layers = OnceCell::new();
        let tool_layers = || {
            if layers.get().is_none() {
                let lock = resolver.lock(previous, &[], &package_update(previous, update))?;
                let plan = Planner::new(&lock)?.finish();
                let built = self.executor().layers(&plan.graph, &plan.tools)?;
                layers.get_or_init(|| built);
            }
            Ok(layers.get().cloned().unwrap_or_default())
        };
        let offers = Offers::open(&self.store, &self.project.dir)?;
        let exact = self.options.exact_sources;
        let mut evaluator = Evaluator::new(&self.project, &tool_layers, exact, offers);

        let mut generated = previous.generated.clone();
        let mut rounds = BTreeMap::new();
        let mut source_pins = None::<SourcePins>;
        loop {
            let mut linker = Linker::new(&mut evaluator, manifest, &generated)?;
            let goals = choices.iter().map(|choice| linker.goal(choice));
            let goals = goals.collect::<Result<Vec<Goal>>>()?;
            let units = units_in_order(&goals);

            let wants: Vec<_> = units.iter().flat_map(|unit| unit.wants()).collect();
            let mut lock =
                resolver.lock(previous, &wants, &without_sources(update, &units, previous))?;
            let supplies: Vec<_> = units.iter().map(|unit| &unit.supplies).collect();
            let registries = Registries {
                fetcher: &self.fetcher,
                debian: &|repository, package| resolver.source_files(repository, package),
                store: &self.store,
            };
            lock.sources = match &source_pins {
                None => {
                    previous
                        .sources
                        .renew(&supplies, &|name| moves(update, name), &registries)?
                }
                Some(pins) => pins.renew(&supplies, &|_| false, &registries)?,
            };
            source_pins = Some(lock.sources.clone());

            if self.generate_requirements(&lock, &units, &mut generated, &mut rounds)? {
                continue;
            }
            let labels: BTreeSet<_> = units
                .iter()
                .filter(|it| it.source.generates_requirements())
                .map(|it| it.source.label())
                .collect();
            generated.retain(|label, _| labels.contains(label));
            lock.generated = generated;

            let mut planner = Planner::new(&lock)?.with_toolchains(&manifest.toolchains);
            goals.iter().try_for_each(|goal| planner.add_goal(goal))?;
            return Ok(Planned {
                plan: planner.finish(),
                spec_files: evaluator.files(),
                unlocked: Vec::new(),
                other_builtins: None,
                lock,
            });
        }
    }

    /// Runs each `%generate_buildrequires` whose answer is out of date, providers first.
    ///
    /// Returns true as soon as a unit's requirements change, since the lock must then follow.
    fn generate_requirements(
        &self,
        lock: &Lock,
        units: &[Rc<Unit>],
        generated: &mut BTreeMap<String, Generated>,
        rounds: &mut BTreeMap<String, usize>,
    ) -> Result<bool> {
        for unit in units
            .iter()
            .filter(|unit| unit.source.generates_requirements())
        {
            let label = unit.source.label();
            let toolchains = &self.project.manifest.toolchains;
            let mut planner = Planner::new(lock)?.with_toolchains(toolchains);
            let step = planner.add_buildrequires_step(unit)?;
            let plan = planner.finish();
            let key = plan.graph.fingerprints([&step])[&step];
            if generated.get(&label).is_some_and(|known| known.key == key) {
                continue;
            }
            let round = rounds.entry(label.clone()).or_default();
            *round += 1;
            if *round > MOST_ROUNDS {
                return Err(NeverSettles(unit.source.shown_path.clone()).into());
            }
            // Start afresh, or a requirement that the sources have dropped would stay for ever.
            if *round == 1
                && generated
                    .remove(&label)
                    .is_some_and(|old| !old.requires.is_empty())
            {
                return Ok(true);
            }

            let outcome = self.build(&plan, std::slice::from_ref(&step))?;
            let output = self.store.real_path(&outcome.outputs[&step].path);
            let printed = read_requires(&output.join("requires"))?;
            let known = generated
                .remove(&label)
                .map(|it| it.requires)
                .unwrap_or_default();
            let all: BTreeSet<_> = known.iter().cloned().chain(printed).collect();
            let has_grown = all.len() > known.len();
            let requires = all.into_iter().collect();
            // A root that has grown gives another key, so a stale key asks for one more round.
            generated.insert(label, Generated { key, requires });
            if has_grown {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn read_requires(file: &Path) -> Result<Vec<String>> {
    // A link would have the engine read a file of the host on the script's behalf.
    if !fs_err::symlink_metadata(file).into_diagnostic()?.is_file() {
        miette::bail!("%generate_buildrequires replaced its output file; it should only print");
    }
    let text = fs_err::read_to_string(file).into_diagnostic()?;
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.map(str::to_owned).collect())
}

/// The update, less names that no package pin has.
fn package_update(previous: &Lock, update: &Update) -> Update {
    keeping(update, |name| previous.pins_package(name))
}

/// The update, less names that only a source has. The resolver refuses any other unknown name.
fn without_sources(update: &Update, units: &[Rc<Unit>], previous: &Lock) -> Update {
    let is_source = |name: &str| units.iter().any(|unit| unit.supplies.answers_to(name));
    keeping(update, |name| {
        previous.pins_package(name) || !is_source(name)
    })
}

fn moves(update: &Update, name: &str) -> bool {
    match update {
        Update::None => false,
        Update::All => true,
        Update::Names(names) => names.iter().any(|it| it == name),
    }
}

fn keeping(update: &Update, keep: impl Fn(&str) -> bool) -> Update {
    match update {
        Update::Names(names) => {
            Update::Names(names.iter().filter(|it| keep(it)).cloned().collect())
        }
        other => other.clone(),
    }
}
