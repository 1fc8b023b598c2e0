//! Runs one step in a fresh sandbox, and takes what it leaves.

use std::path::Path;
use std::time::Duration;

use super::cache::{Record, Temporary, Withheld};
use super::driver::CLANG_DRY_RUN;
use super::job::{DATE_VARIABLE, Done, Job, STAND_IN, Supply, TRAP, mentions};
use super::trace::{TEMPORARY_FOLDER, Trace};
use super::unit::Unit;
use super::{Declined, Reply};
use crate::digest::Digest;
use crate::gpu::compile::{entered_files, with_steady_names};
use crate::sandbox::{Access, Exit, Finished, Mount, Request, Root, Seen};

/// How often a running step asks whether it is still wanted.
const PATIENCE: Duration = Duration::from_millis(200);

impl Unit<'_> {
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
    match finished.exit {
        Exit::Code(0) => Ok(None),
        _ if job.is_blindfolded() && says(DATE_VARIABLE) => Ok(Some(Withheld::Date)),
        _ if job.is_blindfolded() && says(TRAP) => Ok(Some(Withheld::ArchList)),
        _ if says("No space left on device") => Err(Declined::OutOfDisk),
        _ if finished.exit.is_kill() || NO_MEMORY.into_iter().any(says) => {
            Err(Declined::OutOfMemory {
                step: job.label.clone(),
                peak: finished.usage.peak_memory,
            })
        }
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
