//! One cached step: its key, its lookup, and its run in a fresh sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use memchr::memmem;
use regex::Regex;
use serde::Serialize;

use super::cache::{Record, Temporary, Withheld};
use super::driver::CLANG_DRY_RUN;
use super::snapshot::Reads;
use super::trace::{TEMPORARY_FOLDER, Trace};
use super::unit::Unit;
use super::{Declined, Reply};
use crate::digest::Digest;
use crate::gpu::compile::{entered_files, with_date_trap, with_steady_names};
use crate::sandbox::{Access, Exit, Finished, Mount, Request, Root, Seen};

/// Begins the names that temporary files have while a step runs.
pub(super) const STAND_IN: &str = "specnix_7fffffff_file";
pub(super) const DATE_VARIABLE: &str = "SOURCE_DATE_EPOCH";
/// Takes the place of a withheld value.
const TRAP: &str = "specnix_7fffffff_trap";
/// How often a running step asks whether it is still wanted.
const PATIENCE: Duration = Duration::from_millis(200);

static ARCH_LIST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(" -D__CUDA_ARCH_LIST__=[0-9,]+ ").expect("the pattern is valid"));

/// All that a step is given besides the root, its folder and the snapshot.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Job {
    /// Names it in messages, and in the memory that is remembered.
    pub(super) label: String,
    /// The program and its arguments.
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    /// Its folder within the temporary one.
    pub(super) folder: String,
    /// The files that it finds there, each with a hash that stands for its bytes.
    pub(super) inputs: Vec<(String, Digest)>,
    /// The files that it must leave there.
    pub(super) outputs: Vec<String>,
    /// The object that it is known to write.
    pub(super) object: Option<String>,
    /// Whether no other step of the unit runs beside it or after it. Only then may it write to the
    /// snapshot, where it could otherwise change what another step is recorded to have read.
    pub(super) is_last: bool,
    /// Whether it is nvcc's preprocessor.
    pub(super) preprocesses: bool,
    /// Whether it runs gcc or clang, which may ask for the date.
    pub(super) is_dated: bool,
    /// Its turn among the steps of its unit.
    #[serde(skip)]
    pub(super) turn: usize,
}

/// A step that has been found or run.
#[derive(Debug)]
pub(super) struct Done {
    pub(super) record: Record,
    pub(super) reads: Reads,
    /// What it printed, and the files for the caller.
    pub(super) reply: Reply,
    pub(super) entered: Vec<u8>,
    /// The folder with its temporary files, if it ran just now.
    pub(super) ran_in: Option<PathBuf>,
}

/// Puts a step's inputs into a folder.
pub(super) type Supply<'a> = &'a dyn Fn(&Path) -> Result<(), Declined>;

impl Job {
    /// The same job with the arch list and the date replaced by values that make the compiler fail if
    /// it uses them. If it does not fail, it would have given the same for any list and date.
    fn blindfolded(&self) -> Option<Self> {
        let mut job = self.is_dated.then(|| self.clone())?;
        job.env.insert(DATE_VARIABLE.into(), TRAP.into());
        if job.args.get(1).is_some_and(|mode| mode == "-cc1") {
            job.args = with_date_trap(&job.args, &format!("{TRAP}_{DATE_VARIABLE}"))?;
        }
        if let Some(script) = job.args.last_mut().filter(|_| self.preprocesses) {
            // The list stays defined, but expanding it calls a macro with too many arguments.
            let trap = format!(" '-D__CUDA_ARCH_LIST__={TRAP}(,)' '-D{TRAP}(x)=' ");
            *script = ARCH_LIST.replace(script, trap).into_owned();
        }
        Some(job)
    }

    fn is_blindfolded(&self) -> bool {
        self.env.get(DATE_VARIABLE).is_some_and(|date| date == TRAP)
    }
}

impl Unit<'_> {
    /// Finds a job's result, or runs it. Returns the form of the job that gave it.
    pub(super) fn find_or_run(
        &self,
        job: Job,
        supply: Supply<'_>,
    ) -> Result<(Job, Done), Declined> {
        let blind = job.blindfolded();
        let _claim = (self.session.service).claim(self.key(blind.as_ref().unwrap_or(&job)));
        let tried = blind
            .as_ref()
            .and_then(|blind| self.find(&self.key(blind), &job.label));
        let mut needs = tried.as_ref().and_then(|done| done.record.needs);
        if let (Some(blind), Some(done), None) = (&blind, tried, needs) {
            return Ok((blind.clone(), done));
        }
        self.note_need(needs);
        if let Some(done) = self.find(&self.key(&job), &job.label) {
            return Ok((job, done));
        }
        // What one arch's text needs, the others' almost surely need too.
        let is_hopeless = needs.is_some() || (job.preprocesses && self.needs(Withheld::ArchList));
        if let Some(blind) = blind.filter(|_| !is_hopeless) {
            let done = self.run(&blind, supply)?;
            needs = done.record.needs;
            if needs.is_none() {
                return Ok((blind, done));
            }
            self.note_need(needs);
        }
        if needs == Some(Withheld::Date) && !job.env.contains_key(DATE_VARIABLE) {
            return Err(Declined::needs(
                "uses the clock, for want of",
                DATE_VARIABLE,
            ));
        }
        let done = self.run(&job, supply)?;
        Ok((job, done))
    }

    pub(super) fn key(&self, given: &impl Serialize) -> Digest {
        Digest::of_json(&(self.session.root_key, &self.call.cwd, given))
    }

    /// A record of a reply, whose blobs are stored.
    pub(super) fn record(&self, reads: &Reads, reply: &Reply) -> Result<Record, Declined> {
        let cache = &self.session.service.cache;
        let files = reply.files.iter();
        let files = files.map(|(path, bytes)| Ok((path.clone(), cache.add_blob(bytes)?)));
        Ok(Record {
            reads: cache.add_reads(reads)?,
            needs: None,
            stdout: cache.add_blob(&reply.stdout)?,
            stderr: cache.add_blob(&reply.stderr)?,
            files: files.collect::<Result<_, Declined>>()?,
            temporaries: Vec::new(),
            entered: Digest::of(""),
            arches: Vec::new(),
        })
    }

    /// Runs a job, and records what it gave unless it failed.
    pub(super) fn run(&self, job: &Job, supply: Supply<'_>) -> Result<Done, Declined> {
        let home = tempfile::tempdir_in(self.snapshot.scratch()?)?.keep();
        let folder = home.join("tmp").join(&job.folder);
        fs_err::create_dir_all(&folder)?;
        supply(&folder)?;

        let (finished, trace) = self.run_anywhere(job, &home)?;
        self.note_usage(job, finished.usage);
        let mut reply = Reply {
            stdout: fs_err::read(home.join("stdout"))?,
            stderr: fs_err::read(home.join("stderr"))?,
            ..Reply::default()
        };
        if job.label == CLANG_DRY_RUN {
            let plan = String::from_utf8_lossy(&reply.stderr);
            reply.stderr = with_steady_names(&plan, TEMPORARY_FOLDER).into_bytes();
        }
        // clang may pass over a file that it cannot write, and only the last step can write any.
        let may_write = job.is_last || job.object.is_some() || !self.is_clang();
        if let Some(path) = trace.outputs.first().filter(|_| !may_write) {
            return Err(Declined::needs("has a device compile write", path));
        }
        for path in trace.outputs {
            let taken = self.snapshot.at(&path, |place| take_output(place, job))?;
            reply.files.extend(taken.map(|bytes| (path, bytes)));
        }
        // The step may have put a link in its folder's place.
        if !folder.symlink_metadata()?.is_dir() {
            return Err(Declined::Unsteady(job.label.clone()));
        }
        let mut needs = verdict(job, &finished, &reply.stderr)?;
        let cache = &self.session.service.cache;
        let (mut temporaries, mut entered) = (Vec::new(), Vec::new());
        for name in job
            .outputs
            .iter()
            .filter(|_| finished.exit == Exit::Code(0))
        {
            let bytes = read_output(&folder.join(name), job)?;
            let digest = if job.preprocesses {
                // With `-g3` the text lists every macro, and so shows the trap.
                needs = mentions(&bytes, TRAP).then_some(Withheld::ArchList);
                entered = entered_files(&bytes);
                Digest::of(&bytes)
            } else {
                cache.add_blob(&bytes)?
            };
            let has_stand_ins = mentions(&bytes, STAND_IN);
            temporaries.push(Temporary {
                digest,
                has_stand_ins,
            });
        }
        for (name, _) in &job.inputs {
            fs_err::remove_file(folder.join(name))?;
        }

        let reads = self.snapshot.reads(trace.entries);
        let record = Record {
            needs: needs.filter(|_| job.is_blindfolded()),
            temporaries,
            entered: cache.add_blob(&entered)?,
            ..self.record(&reads, &reply)?
        };
        self.keep(&self.key(job), &job.label, &record)?;
        Ok(Done {
            record,
            reads,
            reply,
            entered,
            ran_in: Some(folder),
        })
    }

    /// Describes a job's sandbox, and prepares for what it does before it can be watched.
    pub(super) fn request(
        &self,
        job: &Job,
        home: &Path,
        trace: &mut Trace<'_>,
    ) -> Result<Request, Declined> {
        trace.prepare(Access::Read, &self.call.cwd)?;
        trace.prepare(Access::Execute, &self.absolute(&job.args[0]))?;
        if let Some(object) = &job.object {
            trace.prepare(Access::Write, &self.absolute(object))?;
        }
        let mut request = Request::new(Root::Layers(self.session.layers.clone()), &job.args[0]);
        request.args = job.args[1..].iter().map(Into::into).collect();
        request.env.clone_from(&job.env);
        request.env.insert("TMPDIR".into(), TEMPORARY_FOLDER.into());
        request.cwd = self.call.cwd.clone().into();
        request.mounts = self.snapshot.mounts(job.is_last)?;
        (request.mounts).push(Mount::writable(home.join("tmp"), TEMPORARY_FOLDER));
        Ok(request)
    }

    pub(super) fn watch(
        &self,
        job: &Job,
        home: &Path,
        trace: &mut Trace<'_>,
    ) -> Result<Finished, Declined> {
        let request = self.request(job, home, trace)?;
        let stream = |name| fs_err::File::create(home.join(name)).map(fs_err::File::into_file);
        let (stdout, stderr) = (stream("stdout")?, stream("stderr")?);
        let (running, mut watcher) = request.spawn_watched(stdout.into(), stderr.into())?;
        while let Some(watcher) = &mut watcher {
            match watcher.next(PATIENCE)? {
                Seen::Call(access, paths) => {
                    for path in paths {
                        let odd = || {
                            Declined::needs(
                                "uses a name that is not UTF-8,",
                                path.to_string_lossy(),
                            )
                        };
                        trace.prepare(access, path.to_str().ok_or_else(odd)?)?;
                    }
                }
                Seen::Nothing if self.is_stopped() => return Err(Declined::Stopped),
                Seen::Nothing => {}
                Seen::End => break,
            }
        }
        Ok(running.wait()?)
    }
}

/// Tells a success, and a failure for want of a withheld value, from the other ends of a step.
fn verdict(job: &Job, finished: &Finished, stderr: &[u8]) -> Result<Option<Withheld>, Declined> {
    const NO_MEMORY: [&str; 5] = [
        "Killed signal terminated program",
        "virtual memory exhausted",
        ": out of memory allocating",
        "LLVM ERROR: out of memory",
        "Catastrophic error: out of memory",
    ];
    let says = |text| mentions(stderr, text);
    let was_killed = matches!(finished.exit, Exit::Signal(libc::SIGKILL) | Exit::Code(137));
    match finished.exit {
        Exit::Code(0) => Ok(None),
        _ if job.is_blindfolded() && says(DATE_VARIABLE) => Ok(Some(Withheld::Date)),
        _ if job.is_blindfolded() && says(TRAP) => Ok(Some(Withheld::ArchList)),
        _ if says("No space left on device") => Err(Declined::OutOfDisk),
        _ if was_killed || NO_MEMORY.into_iter().any(says) => Err(Declined::OutOfMemory {
            step: job.label.clone(),
            peak: finished.usage.peak_memory,
        }),
        _ => Err(Declined::Failed(job.label.clone())),
    }
}

/// Reads what a step wrote, which must be a plain file and not a link to one of the host's.
fn read_output(file: &Path, job: &Job) -> Result<Vec<u8>, Declined> {
    if !file.symlink_metadata().is_ok_and(|status| status.is_file()) {
        return Err(Declined::Unsteady(job.label.clone()));
    }
    Ok(fs_err::read(file)?)
}

fn take_output(file: &Path, job: &Job) -> Result<Option<Vec<u8>>, Declined> {
    if file.symlink_metadata().is_err() {
        return Ok(None);
    }
    let bytes = read_output(file, job)?;
    fs_err::remove_file(file)?;
    Ok(Some(bytes))
}

pub(super) fn mentions(bytes: &[u8], text: &str) -> bool {
    memmem::find(bytes, text.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::Usage;

    #[test]
    fn a_lack_of_memory_or_disk_is_told_from_a_fault_in_the_source() {
        let job = Job {
            label: "cicc for sm_90a".into(),
            ..Job::default()
        };
        let usage = Usage {
            cpu: Duration::ZERO,
            peak_memory: 3_000_000_000,
        };
        let killed = "out of memory: cicc for sm_90a was killed after taking 3 GB";
        for (exit, stderr, expected) in [
            (Exit::Signal(9), "", killed),
            (
                Exit::Code(1),
                "g++: fatal error: Killed signal terminated program cc1plus",
                killed,
            ),
            (
                Exit::Code(1),
                "error writing to a.s: No space left on device",
                "out of disk space",
            ),
            (
                Exit::Code(1),
                "error: 'puts(\"out of memory\")' is wrong",
                "cicc for sm_90a failed",
            ),
        ] {
            let declined = verdict(&job, &Finished { exit, usage }, stderr.as_bytes()).unwrap_err();
            assert!(declined.to_string().starts_with(expected), "{declined}");
        }
    }
}
