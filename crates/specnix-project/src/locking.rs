//! `specnix lock`: works out the project's generated files, and writes them.

use std::collections::BTreeMap;

use miette::{IntoDiagnostic, Result};
use specnix_base::digest::Digest;
use specnix_fetch::SourceFolder;
use specnix_manifest::{Choice, Credentials};
use specnix_plan::{Plan, PlanInputs, Recipe, Recorded, Results};
use specnix_resolve::{Change, Lock, Update};
use toml::Value;

use super::files::PLAN_FILE;
use super::own_files::{LOADER_ENTRY, check_replaceable};
use super::{LOCK_FILE, Planned, ProjectEngine, ProjectPlanner, RESULTS_FILE, files, flake};

/// A project as locking would leave it.
pub struct Locked {
    /// The plan of all targets.
    pub plan: Plan,
    /// The pins that differ from the lock on disk.
    pub changes: Vec<Change>,
    /// The builds that differ from the plan on disk.
    pub will_rebuild: Vec<String>,
    /// The recorded steps whose output is now another, each with its old and new hash.
    pub changed_results: Vec<(String, Digest, Digest)>,
    /// Specs and sources that lie outside the project, where a flake cannot see them.
    pub outside: Vec<String>,
    /// The new text of each file that differs from the one on disk, by its path in the project.
    pub files: BTreeMap<&'static str, String>,
}

/// Works out and writes a project's lock, plan and results.
pub struct ProjectLocker<'e> {
    engine: ProjectEngine<'e>,
}

impl<'e> ProjectLocker<'e> {
    /// It takes the engine, since it changes the results that steps are held to.
    pub fn new(engine: ProjectEngine<'e>) -> Self {
        Self { engine }
    }

    /// Locks and plans every target, and builds those of `record` to record their results.
    ///
    /// It writes nothing to the project; [`save`](Self::save) does.
    pub fn lock(&mut self, update: &Update, record: &[Choice]) -> Result<Locked> {
        let planning = ProjectPlanner::new(&self.engine);
        let previous = planning.own_lock()?;
        let choices: Vec<_> = self.engine.project.manifest.choices().collect();
        let planned = planning.plan_from(&previous, update, &choices)?;

        let mut texts = BTreeMap::from([(LOCK_FILE, planned.lock.to_text())]);
        let mut changed_results = Vec::new();
        if !record.is_empty() {
            changed_results = self.record(&planned.plan, record)?;
            texts.insert(RESULTS_FILE, self.engine.results.to_text());
        }
        let (inputs, outside) = self.inputs(&planned, &texts)?;
        let dir = &self.engine.project.dir;
        let loader = flake::loader_of(dir)?.iter();
        texts.extend(loader.map(|&(path, text)| (path, text.to_owned())));

        let on_disk = |path| files::read_if_present(&dir.join(path));
        let old_text = on_disk(PLAN_FILE)?.unwrap_or_default();
        // Nix reads source folders as they are, so edits to them alone leave the plan up to date.
        let text_of = |plan: &Plan| plan.to_text(&inputs, &self.engine.results);
        let mut unedited = planned.plan.clone();
        unedited
            .graph
            .set_folder_hashes(&Plan::folders_in(&old_text));
        let is_fresh = record.is_empty() && text_of(&unedited) == old_text;
        let written = if is_fresh { &unedited } else { &planned.plan };
        texts.insert(PLAN_FILE, text_of(written));

        let before = Plan::fingerprints_in(&old_text).unwrap_or_default();
        let mut fingerprints = written.fingerprints();
        fingerprints.retain(|label, now| before.get(label).is_some_and(|old| old != now));
        let mut files = BTreeMap::new();
        for (path, text) in texts {
            if on_disk(path)?.as_ref() != Some(&text) {
                files.insert(path, text);
            }
        }
        Ok(Locked {
            changes: Lock::changes(&previous, &planned.lock),
            will_rebuild: fingerprints.into_keys().collect(),
            plan: planned.plan,
            changed_results,
            outside,
            files,
        })
    }

    /// Writes the files that locking changed.
    pub fn save(&self, locked: &Locked) -> Result<()> {
        let dir = &self.engine.project.dir;
        let mut changed: Vec<_> = locked.files.iter().collect();
        for (path, text) in &changed {
            check_replaceable(dir, path, text)?;
        }
        // With its mark there first, a loader that a kill left unfinished is known as ours.
        changed.sort_by_key(|(path, _)| **path != LOADER_ENTRY);
        let mut changed = changed.into_iter();
        changed.try_for_each(|(path, text)| files::write(&dir.join(path), text))
    }

    /// Builds these targets, takes what they give as right, and forgets steps that are gone.
    fn record(&mut self, plan: &Plan, choices: &[Choice]) -> Result<Vec<(String, Digest, Digest)>> {
        // Without the old results, a step that now gives other bytes can be recorded anew.
        let mut results = std::mem::take(&mut self.engine.results);
        let targets = choices.iter().map(|choice| &plan.targets[&choice.name]);
        // A view refers to other paths, which a recorded step may not; its inputs need not.
        let mut goals: Vec<_> = targets
            .flat_map(|it| plan.graph.needs(&it.view))
            .cloned()
            .collect();
        goals.push(plan.tools.clone());

        let mut changed = Vec::new();
        for (id, output) in self.engine.build(plan, &goals)?.outputs {
            let node = &plan.graph[&id];
            if node.recipe.pinned_hash().is_none() {
                let step = Recorded {
                    name: node.name.clone(),
                    output: output.hash,
                };
                let old = results.steps.insert(output.key, step);
                let old = old.filter(|old| old.output != output.hash);
                changed.extend(old.map(|old| (old.name, old.output, output.hash)));
            }
        }
        let in_use = results.of_graph(&plan.graph).into_values();
        self.engine.results = Results {
            steps: in_use
                .map(|(key, _)| (key, results.steps[&key].clone()))
                .collect(),
        };
        Ok(changed)
    }

    /// What Nix must find unchanged, and the specs that it cannot see.
    fn inputs(
        &self,
        planned: &Planned,
        texts: &BTreeMap<&str, String>,
    ) -> Result<(PlanInputs, Vec<String>)> {
        let mut inputs = PlanInputs {
            manifest: self.engine.project.manifest.planned_settings.clone(),
            ..PlanInputs::default()
        };
        let mut credentials = Credentials::default();
        for build in planned.plan.builds.values() {
            credentials.extend(&build.unit.source.credentials);
        }
        for (_, setting) in &mut inputs.manifest {
            hash_secrets(setting, &credentials);
        }
        let mut outside = Vec::new();
        let results = Some(self.engine.project.dir.join(RESULTS_FILE)).filter(|it| it.exists());
        for file in planned.spec_files.iter().chain(&results) {
            let hash = fs_err::File::open(file)
                .and_then(Digest::of_reader)
                .into_diagnostic()?;
            match files::name_in(&self.engine.project.dir, file) {
                Some(path) => drop(inputs.files.insert(path, hash)),
                None => outside.push(files::shown(file)),
            }
        }
        for (path, text) in texts {
            inputs.files.insert((*path).to_owned(), Digest::of(text));
        }
        let Plan { graph, builds, .. } = &planned.plan;
        let generating = builds
            .iter()
            .filter(|it| it.1.unit.source.generates_requirements());
        let read_for_lock = graph.closure(generating.map(|it| it.0));
        for (id, node) in graph.iter() {
            if let Recipe::Local(local) = &node.recipe {
                if !local.folder {
                    inputs.files.insert(local.path.clone(), local.sha256);
                } else if read_for_lock.contains(&id) {
                    inputs.folders.insert(local.path.clone(), local.sha256);
                }
                if local.path.starts_with("../") {
                    outside.push(local.path.clone());
                } else if local.folder {
                    let folder = SourceFolder::of_project(&self.engine.project.dir, &local.path);
                    let forced = folder.and_then(|it| it.forced()).into_diagnostic()?;
                    let in_project = |it: String| match local.path.as_str() {
                        "." => it,
                        folder => format!("{folder}/{it}"),
                    };
                    inputs.forced.extend(forced.into_iter().map(in_project));
                }
            }
        }
        Ok((inputs, outside))
    }
}

/// Nix only compares the plan's copy of the manifest, which it can do by a text's hash.
fn hash_secrets(setting: &mut Value, credentials: &Credentials) {
    let within = |it: &mut Value| hash_secrets(it, credentials);
    match setting {
        Value::String(text) if credentials.mask_setting(text) != *text => {
            *text = format!("sha256:{}", Digest::of(&text));
        }
        Value::Array(items) => items.iter_mut().for_each(within),
        Value::Table(table) => table.iter_mut().map(|(_, it)| it).for_each(within),
        _ => {}
    }
}
