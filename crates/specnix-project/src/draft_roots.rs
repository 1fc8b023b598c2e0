//! Pins and builds roots while the plan is still a draft, for the specs that must look into theirs.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use miette::Result;
use specnix_base::digest::Digest;
use specnix_gpu::Toolchains;
use specnix_manifest::without_credentials;
use specnix_plan::{NodeId, Plan, Planner, Unit, with_providers};
use specnix_resolve::sources::SourcePins;
use specnix_resolve::{
    CommandResult, Environment, Generated, Lock, Presence, Resolver, Toolkit, Update, Want,
};
use specnix_sandbox::Root;
use specnix_spec::{Host, ShellOutput};

use super::ProjectEngine;
use super::root_contents::RootContents;
use super::spec_host::{ConfinedHost, ShellRoot};

/// A command that prints more than this is run each time, and kept out of the lock.
const LONGEST_KEPT_OUTPUT: usize = 16 << 10;

/// The pins of one round of planning.
pub(super) struct DraftRoots<'a, 'w> {
    pub engine: &'a ProjectEngine<'w>,
    resolver: &'a Resolver<'w>,
    pub previous: &'a Lock,
    update: &'a Update,
    sources: RefCell<SourcePins>,
    learnt: RefCell<Learnt>,
    has_drafts: Cell<bool>,
}

/// What a round has found out on its way to the units.
#[derive(Clone, Default)]
pub(super) struct Learnt {
    /// The roots that were looked into. They stay pinned, so that each plan finds the same there.
    pub visited: Vec<Want>,
    commands: BTreeMap<Digest, CommandResult>,
    pub generated: BTreeMap<String, Generated>,
    pub bases: BTreeMap<String, String>,
    /// The manifest's rows, and those of the toolkits that were asked.
    pub toolchains: Toolchains,
}

impl<'a, 'w> DraftRoots<'a, 'w> {
    pub(super) fn new(
        engine: &'a ProjectEngine<'w>,
        resolver: &'a Resolver<'w>,
        previous: &'a Lock,
        update: &'a Update,
    ) -> Self {
        Self {
            engine,
            resolver,
            previous,
            update,
            sources: RefCell::default(),
            learnt: RefCell::new(Learnt {
                toolchains: engine.project.manifest.toolchains.clone(),
                ..Learnt::default()
            }),
            has_drafts: Cell::new(false),
        }
    }

    pub(super) fn learnt(&self) -> RefMut<'_, Learnt> {
        self.learnt.borrow_mut()
    }

    /// What a unit's root would hold. Nothing is pinned for it.
    pub(super) fn environment(&self, unit: &Unit) -> Result<Environment> {
        let [want, _] = unit.wants();
        let texts: Vec<_> = want.requirements.iter().map(|it| it.text.clone()).collect();
        let base = unit.source.base();
        let locked = self.previous.environment(base, &texts);
        locked.or_else(|_| {
            Ok(self
                .lock(&[], &[want], &|_| false)?
                .environment(base, &texts)?)
        })
    }

    /// Has each toolkit of a unit's root that no table knows say what it takes.
    pub(super) fn ask_toolkits(&self, unit: &Unit, root: &Environment) -> Result<()> {
        for Toolkit {
            version, packages, ..
        } in &root.toolkits
        {
            let has_compiler = packages.iter().any(|it| it.name.contains("nvcc"));
            if has_compiler && self.learnt().toolchains.arches_of(version).is_empty() {
                let mut contents = RootContents::default();
                contents.requirements.clone_from(&unit.requirements);
                let shell = self.shell(unit.source.base(), &contents);
                let mut host = ConfinedHost::new(&shell, &[], &self.engine.project.readable);
                let answer = host.shell(&Toolchains::question_for(version), &[]);
                host.check_root()?;
                let answer = answer.map(|it| it.stdout).unwrap_or_default();
                self.learnt().toolchains.learn(&answer);
            }
        }
        Ok(())
    }

    /// Whether anything was decided by pins that the whole lock may yet move.
    pub(super) fn has_drafts(&self) -> bool {
        self.has_drafts.get()
    }

    /// The lock for all these units, with what was learnt on the way to them.
    pub(super) fn whole_lock(&self, units: &[Rc<Unit>]) -> Result<Lock> {
        // The resolver refuses a name that is neither a pin nor a source.
        let is_source = |name: &str| units.iter().any(|unit| unit.supplies.answers_to(name));
        let learnt = self.learnt().clone();
        let mut lock = self.lock(units, &learnt.visited, &|name| !is_source(name))?;
        (lock.commands, lock.generated, lock.bases) =
            (learnt.commands, learnt.generated, learnt.bases);
        Ok(lock)
    }

    /// The lock for some units, what they build on, and perhaps one more root.
    pub(super) fn draft_lock<'u>(
        &self,
        units: impl IntoIterator<Item = &'u Rc<Unit>>,
        root: Option<Want>,
    ) -> Result<Lock> {
        self.has_drafts.set(true);
        let lock = self.lock(&with_providers(units), root.as_slice(), &|_| false)?;
        self.learnt().visited.extend(root);
        Ok(lock)
    }

    /// How a root stands to each part of its compound requirements.
    pub(super) fn presences(
        &self,
        base: &str,
        contents: &RootContents,
    ) -> Result<BTreeMap<String, Presence>> {
        let want = contents.want(base);
        Ok(self.draft_lock([], Some(want.clone()))?.presences(&want)?)
    }

    /// Whether a lock of format 1 has answered a rich dependency as a whole, and rightly.
    pub(super) fn is_pinned_whole(&self, base: &str, text: &str) -> bool {
        let has_condition = text.contains(" if ") || text.contains(" unless ");
        !has_condition && *self.update != Update::All && self.previous.answers_whole(base, text)
    }

    pub(super) fn shell(&'a self, base: &'a str, contents: &'a RootContents) -> DraftShell<'a, 'w> {
        DraftShell {
            roots: self,
            base,
            contents,
            planned: OnceCell::new(),
        }
    }

    pub(super) fn planner<'l>(&self, lock: &'l Lock) -> Result<Planner<'l>> {
        Planner::new(lock, self.learnt().toolchains.clone())
    }

    fn lock(
        &self,
        units: &[Rc<Unit>],
        more: &[Want],
        passes_on: &dyn Fn(&str) -> bool,
    ) -> Result<Lock> {
        let wants = units.iter().flat_map(|unit| unit.wants());
        let wants: Vec<_> = wants.chain(more.iter().cloned()).collect();
        let mut update = self.update.clone();
        if let Update::Names(names) = &mut update {
            names.retain(|name| self.previous.pins_package(name) || passes_on(name));
        }
        let mut lock = self.resolver.lock(self.previous, &wants, &update)?;
        lock.sources = self.source_pins(units)?;
        Ok(lock)
    }

    /// Each source moves at most once in a round.
    fn source_pins(&self, units: &[Rc<Unit>]) -> Result<SourcePins> {
        let fetcher = &self.engine.fetcher;
        for unit in units {
            fetcher.add_credentials(&unit.source.credentials);
        }
        let registries = self.resolver.registries(&self.engine.store);
        let moves = |name: &str| match self.update {
            Update::None => false,
            Update::All => true,
            Update::Names(names) => names.iter().any(|it| it == name),
        };
        let mut pinned = self.sources.borrow_mut();
        let all: Vec<_> = units.iter().map(|unit| &unit.supplies).collect();
        let mut new = all.clone();
        new.retain(|it| it.remotes().any(|(_, remote)| pinned.of(remote).is_err()));
        pinned.add_missing(self.previous.sources.renew(&new, &moves, &registries)?);
        Ok(pinned.renew(&all, &|_| false, &registries)?)
    }
}

/// Runs commands in a draft root, unless the lock has their answers.
pub(super) struct DraftShell<'a, 'w> {
    roots: &'a DraftRoots<'a, 'w>,
    base: &'a str,
    contents: &'a RootContents,
    planned: OnceCell<PlannedRoot>,
}

struct PlannedRoot {
    plan: Plan,
    root: NodeId,
    fingerprint: Digest,
}

impl DraftShell<'_, '_> {
    fn planned(&self) -> Result<&PlannedRoot> {
        if let Some(known) = self.planned.get() {
            return Ok(known);
        }
        let (base, contents) = (self.base, self.contents);
        let units = contents.providers.iter().map(|(unit, _)| unit);
        let lock = self.roots.draft_lock(units, Some(contents.want(base)))?;
        let mut planner = self.roots.planner(&lock)?;
        let (_, root) = planner.add_root(base, &contents.providers, &contents.requirements)?;
        let plan = planner.finish();
        let fingerprint = plan.graph.fingerprints([&root])[&root];
        Ok(self.planned.get_or_init(|| PlannedRoot {
            plan,
            root,
            fingerprint,
        }))
    }
}

impl PlannedRoot {
    fn key(&self, question: Digest) -> Digest {
        Digest::of_json(&(self.fingerprint, question))
    }
}

impl ShellRoot for DraftShell<'_, '_> {
    fn root(&self) -> Result<Root> {
        let PlannedRoot { plan, root, .. } = self.planned()?;
        let layers = self.roots.engine.executor().layers(&plan.graph, root);
        Ok(Root::Layers(
            layers.map_err(|it| ProjectEngine::explain(plan, it))?,
        ))
    }

    fn recall(&self, question: Digest) -> Result<Option<ShellOutput>> {
        let (key, roots) = (self.planned()?.key(question), self.roots);
        let (run, kept) = (roots.learnt(), roots.previous.commands.get(&key));
        let kept = kept.filter(|_| *roots.update != Update::All);
        Ok(run.commands.get(&key).or(kept).map(CommandResult::output))
    }

    fn record(&self, question: Digest, command: &str, output: &ShellOutput) {
        let is_public = |text: &str| without_credentials(text) == text;
        if let Some(planned) = self.planned.get()
            && output.stdout.len() <= LONGEST_KEPT_OUTPUT
            && [command, &output.stdout, &output.stderr]
                .into_iter()
                .all(is_public)
        {
            let result = CommandResult::new(command, output.clone());
            self.roots
                .learnt()
                .commands
                .insert(planned.key(question), result);
        }
    }
}
