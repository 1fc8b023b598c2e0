//! A compile as a graph of cached actions, with the arches side by side.
//!
//! nvcc and clang number and name their temporary files by the arch list. So each step but the join runs
//! with stand-in names, and the true ones are put back where a step has copied them into a text.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use specnix_base::digest::Digest;

use super::action_cache::{ActionResult, Completed, Cost, Part};
use super::cached_runner::{CachedRunner, NO_INPUTS};
use super::driver::{Driver, Plan, Step};
use super::files::{Reads, below};
use super::protocol::Reply;
use super::temporary::{Input, Renames, STAND_IN, TemporaryFile, with_true_names};
use super::unit::Unit;
use super::{Action, Declined, Kind, Stage, lock};

/// A compile that went through the cache.
#[derive(Debug)]
pub(super) struct Compiled {
    pub(super) reply: Reply,
    /// What all its actions looked at, unless the cache has lost some of that.
    pub(super) reads: Option<Reads>,
    /// Whether the compiler proper ran, and not merely the preprocessor or nothing.
    pub(super) ran: bool,
    /// Its device compiles, and whether each ran.
    pub(super) arches: Vec<(String, bool)>,
    /// Whether its text uses `__CUDA_ARCH_LIST__`.
    pub(super) needs_arch_list: bool,
    /// What its reused actions took when they ran.
    pub(super) saved: Cost,
    /// The URL and the label for each of its steps that a builder ran, now or earlier.
    pub(super) ran_on: Vec<(String, String)>,
}

/// Gives what a unit's command would, from as many kept results as still hold.
pub(super) fn compile(unit: &Unit<'_>, runner: &CachedRunner<'_>) -> Result<Compiled, Declined> {
    let whole = unit.action();
    let Some(driver) = whole.compiler.driver() else {
        let action = Action {
            kind: Kind::Step(Stage::Join),
            label: "gcc".into(),
            ..whole
        };
        return Ok(runner.find_or_run(action, NO_INPUTS)?.1.into());
    };
    if let Some(found) = runner.cache.find(&whole, runner.snapshot) {
        return Ok(found.into());
    }

    let dry_run = runner.find_or_run(driver.dry_run(unit), NO_INPUTS)?;
    let plan = driver.plan(unit, &String::from_utf8_lossy(&dry_run.1.reply.stderr))?;
    let graph = ActionGraph {
        unit,
        driver,
        runner,
        plan: &plan,
        temporary_folder: whole.temporary_folder(),
        results: plan.steps.iter().map(|_| OnceLock::new()).collect(),
    };
    let mut steps = graph.run()?;
    let mut compiled = graph.join(&dry_run.1, &mut steps)?;

    steps.push(dry_run);
    let reads = steps.iter().map(|(_, completed)| &completed.reads);
    if let Some(mut lookups) = runner.cache.lookups(reads) {
        lookups.variables.extend(plan.expanded.keys().cloned());
        compiled.reads = Some(runner.cache.reads(lookups, runner.snapshot)?);
    }
    // An action's key covers its inputs. A whole command's would outlive the trust in its parts.
    if let Some(reads) = compiled
        .reads
        .as_ref()
        .filter(|_| !steps.iter().any(|it| it.1.is_fetched))
    {
        let result = ActionResult {
            arches: compiled.arches.iter().map(|it| it.0.clone()).collect(),
            cost: steps.iter().map(|(_, it)| it.result.cost).sum(),
            ran_on: compiled.ran_on.clone(),
            parts: steps
                .iter()
                .map(|(action, it)| Part::new(action, &it.result))
                .collect(),
            ..ActionResult::new(runner.cache.local(), reads, &compiled.reply)?
        };
        runner.cache.keep(&whole, &result)?;
    }
    Ok(compiled)
}

impl From<Completed> for Compiled {
    fn from(completed: Completed) -> Self {
        let saved = completed.saved();
        let arches = completed.result.arches.into_iter();
        Self {
            reply: completed.reply,
            reads: Some(completed.reads),
            ran: completed.made.is_some(),
            arches: arches.map(|arch| (arch, false)).collect(),
            needs_arch_list: false,
            ran_on: completed.result.ran_on,
            saved,
        }
    }
}

struct ActionGraph<'a> {
    unit: &'a Unit<'a>,
    driver: &'a dyn Driver,
    runner: &'a CachedRunner<'a>,
    plan: &'a Plan,
    temporary_folder: &'static str,
    /// For each step, what it gave. The first to ask finds or runs it.
    results: Vec<OnceLock<Result<Ready, Declined>>>,
}

struct Ready {
    action: Action,
    /// It is replaced if a temporary file that is needed turns out not to be in the cache.
    completed: Mutex<Completed>,
}

impl ActionGraph<'_> {
    /// Completes every step, as many at once as there are slots.
    fn run(&self) -> Result<Vec<(Action, Completed)>, Declined> {
        let span = tracing::Span::current();
        thread::scope(|scope| {
            for index in 0..self.results.len() {
                let span = &span;
                scope.spawn(move || {
                    if span.in_scope(|| self.ready(index)).is_err() {
                        self.runner.schedule.stop();
                    }
                });
            }
        });
        let results = self.results.iter().filter_map(OnceLock::get);
        let failures = results.clone().filter_map(|result| result.as_ref().err());
        if let Some(cause) = failures.min_by_key(|failure| matches!(failure, Declined::Stopped)) {
            return Err(cause.clone());
        }
        let steps = results.flatten();
        Ok(steps
            .map(|it| (it.action.clone(), lock(&it.completed).clone()))
            .collect())
    }

    /// Puts together what the driver would have printed and written.
    fn join(
        &self,
        dry_run: &Completed,
        steps: &mut [(Action, Completed)],
    ) -> Result<Compiled, Declined> {
        let mut reply = Reply {
            stdout: dry_run.reply.stdout.clone(),
            stderr: self.plan.warnings.clone().into_bytes(),
            ..Reply::default()
        };
        let saved = steps.iter().map(|(_, it)| it.saved()).sum();
        let (mut entered, mut ran) = (Vec::new(), Vec::new());
        let mut ran_on = dry_run.result.ran_on.clone();
        for (step, (action, completed)) in self.plan.steps.iter().zip(steps) {
            let named = |text: &Vec<u8>| {
                let named = with_true_names(text.clone(), &self.renames(step));
                named.ok_or_else(|| Declined::Unsteady(action.label.clone()))
            };
            reply.stdout.extend(named(&completed.reply.stdout)?);
            reply.stderr.extend(named(&completed.reply.stderr)?);
            ran_on.extend_from_slice(&completed.result.ran_on);
            reply.files.append(&mut completed.reply.files);
            entered.append(&mut completed.entered);
            ran.push(completed.made.is_some() && step.stage != Stage::Preprocess);
        }
        if let Some(path) = &self.plan.depfile {
            let style = &self.unit.command.depfile;
            let text = str::from_utf8(&entered)
                .ok()
                .and_then(|it| style.write(&self.plan.object, it));
            let text = text.ok_or_else(|| Declined::needs("needs escaped names in", path))?;
            reply.files.insert(0, (path.clone(), text.into_bytes()));
        }
        let compiles = self.plan.device_compiles().into_iter();
        let arches =
            compiles.map(|compile| (compile.arch, compile.steps.iter().any(|&step| ran[step])));
        Ok(Compiled {
            reply,
            reads: None,
            arches: arches.collect(),
            ran: ran.contains(&true),
            needs_arch_list: self.runner.needs_arch_list.load(Ordering::Relaxed),
            saved,
            ran_on,
        })
    }

    fn ready(&self, index: usize) -> Result<&Ready, Declined> {
        let result = self.results[index].get_or_init(|| {
            let supply = |after_loss| self.supply(index, after_loss);
            let (action, completed) = self.runner.find_or_run(self.action(index)?, &supply)?;
            let completed = Mutex::new(completed);
            Ok(Ready { action, completed })
        });
        result.as_ref().map_err(Clone::clone)
    }

    /// Waits for the steps that this one reads from, and the join for all.
    fn action(&self, index: usize) -> Result<Action, Declined> {
        let step = &self.plan.steps[index];
        let is_join = step.stage == Stage::Join;
        if is_join {
            (0..index).try_for_each(|earlier| self.ready(earlier).map(drop))?;
        }
        let mut script = step.script.clone();
        for (stand_in, name) in self.renames(step) {
            script = script.replace(&name, &stand_in);
        }
        let mut inputs = Vec::new();
        for (name, writer) in &step.inputs {
            let written = &self.plan.steps[*writer];
            let completed = lock(&self.ready(*writer)?.completed);
            let file = &completed.result.temporaries[place(written, name)];
            let renames = file.has_stand_ins.then(|| self.renames(written));
            inputs.push((
                name_in(step, name),
                Digest::of_json(&(file.digest, renames)),
            ));
        }

        let folder = match below(self.temporary_folder, &self.plan.folder) {
            _ if !is_join || self.plan.folder.is_empty() => STAND_IN,
            Some(folder) if is_plain(folder) => folder,
            _ => {
                return Err(Declined::needs(
                    "keeps temporary files in",
                    &self.plan.folder,
                ));
            }
        };
        // The host's text goes first: every arch waits for the module id that the front makes of it.
        let feeds_front = |reader: &Step| {
            reader.stage == Stage::Front && reader.inputs.iter().any(|(_, from)| *from == index)
        };
        let is_urgent = step.stage == Stage::Front || self.plan.steps.iter().any(feeds_front);
        let rank = if is_urgent {
            0
        } else {
            1 + step.stage as usize
        };
        Ok(Action {
            folder: folder.into(),
            inputs,
            outputs: step
                .outputs
                .iter()
                .map(|name| name_in(step, name))
                .collect(),
            turn: rank * self.plan.steps.len() + index,
            ..self.driver.action(self.unit, self.plan, step, script)
        })
    }

    /// A step's inputs: from a step that ran, or from the cache, or by running their writer again.
    fn supply(&self, index: usize, after_loss: bool) -> Result<Vec<Input>, Declined> {
        let (step, mut inputs) = (&self.plan.steps[index], Vec::new());
        for (name, writer) in &step.inputs {
            let (written, ready) = (&self.plan.steps[*writer], self.ready(*writer)?);
            let (mut completed, place) = (lock(&ready.completed), place(written, name));
            let kept = completed.result.temporaries[place].clone();
            let at_hand = match &completed.made {
                Some(made) => Some(made[place].clone()),
                None => (self.runner.cache.blob(&kept.digest)).map(|bytes| TemporaryFile {
                    digest: kept.digest,
                    size: bytes.len() as u64,
                    read: Arc::new(move || Some(bytes.clone())),
                }),
            };
            let file = if let Some(file) = at_hand.filter(|it| !after_loss || it.bytes().is_ok()) {
                file
            } else {
                let supply = |after_loss| self.supply(*writer, after_loss);
                let again = self.runner.run(&ready.action, &supply)?;
                if again.result.temporaries != completed.result.temporaries {
                    return Err(Declined::Unsteady(ready.action.label.clone()));
                }
                *completed = again;
                completed.made.as_ref().expect("it has just run")[place].clone()
            };
            let renames = kept.has_stand_ins.then(|| self.renames(written));
            inputs.push(Input {
                name: name_in(step, name),
                file,
                renames: renames.unwrap_or_default(),
            });
        }
        Ok(inputs)
    }

    /// Those for the files of a step, and then for their folder.
    fn renames(&self, step: &Step) -> Renames {
        if step.stage == Stage::Join {
            return Vec::new();
        }
        let files = step
            .names
            .iter()
            .map(|name| (name_in(step, name), name.clone()));
        let mut renames: Vec<_> = files.collect();
        // One true name may begin another.
        renames.sort_by_key(|(_, name)| std::cmp::Reverse(name.len()));
        let folder = format!("{}/", self.plan.folder);
        let stand_in = format!("{}/{STAND_IN}/", self.temporary_folder);
        renames.extend((folder != "/").then_some((stand_in, folder)));
        renames
    }
}

/// The name that a temporary file has while a step runs. It keeps the extension that tools go by.
fn name_in(step: &Step, name: &str) -> String {
    match step.names.iter().position(|known| known == name) {
        Some(number) if step.stage != Stage::Join => {
            let (_, extension) = name.rsplit_once('.').unwrap_or_default();
            format!("{STAND_IN}{number}.{extension}")
        }
        _ => name.to_owned(),
    }
}

/// A file's place among a step's outputs.
fn place(step: &Step, name: &str) -> usize {
    let place = step.outputs.iter().position(|output| output == name);
    place.expect("an input is an output of the step that it names")
}

/// Whether a name stays within the folder that it is joined to.
fn is_plain(name: &str) -> bool {
    !name.contains('/') && name != ".."
}
