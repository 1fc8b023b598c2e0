//! An nvcc or clang compile as a graph of cached steps, with the arches side by side.
//!
//! Both number and name their temporary files by the arch list. So each step but the join runs
//! with stand-in names, and the true ones are put back where a step has copied them into a text.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::thread;

use regex::bytes::{NoExpand, Regex};

use super::job::{Done, Job, STAND_IN, mentions};
use super::share::WHOLE;
use super::trace::TEMPORARY_FOLDER;
use super::unit::{Compiled, Unit};
use super::workspace::below;
use super::{Declined, Reply, lock};
use crate::digest::Digest;
use crate::gpu::compile::{Command, Plan, Stage, Step};

impl Unit<'_> {
    pub(super) fn split(&self, command: &Command) -> Result<Compiled, Declined> {
        let key = self.key(&("unit", &self.driver_command(), &self.env));
        if let Some(done) = self.find(&key, WHOLE) {
            let arches = done.record.arches.into_iter();
            return Ok(Compiled {
                reply: done.reply,
                reads: done.reads,
                ran: false,
                arches: arches.map(|arch| (arch, false)).collect(),
                device_libraries: String::new(),
            });
        }

        let (_, dry_run) = self.find_or_run(self.dry_run(command), &|_| Ok(()))?;
        let plan = self.read_plan(&dry_run.reply.stderr)?;
        let compiled = Split::new(self, &plan).run(command, dry_run)?;

        let mut record = self.record(&compiled.reads, &compiled.reply)?;
        record.arches = compiled
            .arches
            .iter()
            .map(|(arch, _)| arch.clone())
            .collect();
        self.keep(&key, WHOLE, &record)?;
        Ok(compiled)
    }
}

struct Split<'a> {
    unit: &'a Unit<'a>,
    plan: &'a Plan,
    /// For each step, what it gave. The first to ask finds or runs it.
    results: Vec<OnceLock<Result<Ready, Declined>>>,
}

struct Ready {
    job: Job,
    /// It is replaced if a temporary file that is needed turns out not to be in the cache.
    done: Mutex<Done>,
}

impl<'a> Split<'a> {
    fn new(unit: &'a Unit<'a>, plan: &'a Plan) -> Self {
        let results = plan.steps.iter().map(|_| OnceLock::new()).collect();
        Self {
            unit,
            plan,
            results,
        }
    }

    fn run(self, command: &Command, dry_run: Done) -> Result<Compiled, Declined> {
        thread::scope(|scope| {
            for index in 0..self.results.len() {
                let split = &self;
                scope.spawn(move || split.ready(index).inspect_err(|_| split.unit.stop()).ok());
            }
        });
        let results = self.results.iter().filter_map(OnceLock::get);
        let failures = results.filter_map(|result| result.as_ref().err());
        if let Some(cause) = failures.min_by_key(|failure| matches!(failure, Declined::Stopped)) {
            return Err(cause.clone());
        }

        let mut entries: BTreeMap<_, _> = dry_run.reads.entries.into_iter().collect();
        let mut reply = Reply {
            stdout: dry_run.reply.stdout,
            stderr: self.plan.warnings.clone().into_bytes(),
            ..Reply::default()
        };
        let (mut entered, mut ran) = (Vec::new(), Vec::new());
        for (index, step) in self.plan.steps.iter().enumerate() {
            let mut done = lock(&self.ready(index)?.done);
            entries.extend(done.reads.entries.drain(..));
            reply
                .stdout
                .extend(self.with_true_names(step, &done.reply.stdout)?);
            reply
                .stderr
                .extend(self.with_true_names(step, &done.reply.stderr)?);
            reply.files.append(&mut done.reply.files);
            entered.append(&mut done.entered);
            ran.push(done.ran_in.is_some() && step.stage != Stage::Preprocess);
        }
        if let Some(path) = &self.plan.depfile {
            let entered = String::from_utf8(entered).ok();
            let text =
                entered.and_then(|entered| command.depfile.write(&self.plan.object, &entered));
            let text = text.ok_or_else(|| Declined::needs("needs escaped names in", path))?;
            reply.files.insert(0, (path.clone(), text.into_bytes()));
        }
        let compiles = self.plan.device_compiles().into_iter();
        let arches =
            compiles.map(|compile| (compile.arch, compile.steps.iter().any(|&step| ran[step])));
        Ok(Compiled {
            reply,
            reads: self.unit.snapshot.reads(entries),
            arches: arches.collect(),
            ran: ran.contains(&true),
            device_libraries: self.unit.hash_device_libraries(self.plan)?,
        })
    }

    fn ready(&self, index: usize) -> Result<&Ready, Declined> {
        let result = self.results[index].get_or_init(|| {
            let supply = |folder: &Path| self.supply(index, folder);
            let (job, done) = self.unit.find_or_run(self.job(index)?, &supply)?;
            let done = Mutex::new(done);
            Ok(Ready { job, done })
        });
        result.as_ref().map_err(Clone::clone)
    }

    /// Waits for the steps that this one reads from, and the join for all.
    fn job(&self, index: usize) -> Result<Job, Declined> {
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
            let done = lock(&self.ready(*writer)?.done);
            let file = &done.record.temporaries[place(written, name)];
            let renames = file.has_stand_ins.then(|| self.renames(written));
            inputs.push((
                name_in(step, name),
                Digest::of_json(&(file.digest, renames)),
            ));
        }

        let folder = match below(TEMPORARY_FOLDER, &self.plan.folder) {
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
        Ok(Job {
            folder: folder.into(),
            inputs,
            outputs: step
                .outputs
                .iter()
                .map(|name| name_in(step, name))
                .collect(),
            object: is_join.then(|| self.plan.object.clone()),
            is_last: is_join,
            turn: rank * self.plan.steps.len() + index,
            ..self.unit.job_of(self.plan, step, script)?
        })
    }

    /// Puts a step's inputs into its folder: from a step that ran, or from the cache, or by
    /// running the step that wrote them again.
    fn supply(&self, index: usize, folder: &Path) -> Result<(), Declined> {
        let step = &self.plan.steps[index];
        for (name, writer) in &step.inputs {
            let (written, ready) = (&self.plan.steps[*writer], self.ready(*writer)?);
            let mut done = lock(&ready.done);
            let file = done.record.temporaries[place(written, name)].clone();
            let stored = done
                .ran_in
                .is_none()
                .then(|| self.unit.blob(&file.digest))
                .flatten();
            if done.ran_in.is_none() && stored.is_none() {
                let again = self
                    .unit
                    .run(&ready.job, &|folder| self.supply(*writer, folder))?;
                if again.record.temporaries != done.record.temporaries {
                    return Err(Declined::Unsteady(self.unit.label(written)));
                }
                *done = again;
            }
            // A copy, since a link would let one reader change the file under another.
            let mut bytes = match &done.ran_in {
                Some(from) => fs_err::read(from.join(name_in(written, name)))?,
                None => stored.unwrap_or_default(),
            };
            if file.has_stand_ins {
                bytes = self.with_true_names(written, &bytes)?;
            }
            fs_err::write(folder.join(name_in(step, name)), bytes)?;
        }
        Ok(())
    }

    /// Pairs of a stand-in and the true name, for the files of a step and then for their folder.
    fn renames(&self, step: &Step) -> Vec<(String, String)> {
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
        renames
            .extend((folder != "/").then(|| (format!("{TEMPORARY_FOLDER}/{STAND_IN}/"), folder)));
        renames
    }

    fn with_true_names(&self, step: &Step, text: &[u8]) -> Result<Vec<u8>, Declined> {
        let mut text = text.to_vec();
        if !mentions(&text, STAND_IN) {
            return Ok(text);
        }
        for (stand_in, name) in self.renames(step) {
            let stand_in = Regex::new(&regex::escape(&stand_in)).expect("it is escaped");
            if let std::borrow::Cow::Owned(new) =
                stand_in.replace_all(&text, NoExpand(name.as_bytes()))
            {
                text = new;
            }
        }
        // In a binary file, a name of another length would move all that follows.
        if mentions(&text, STAND_IN) || mentions(&text, "\0") {
            return Err(Declined::Unsteady(self.unit.label(step)));
        }
        Ok(text)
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
