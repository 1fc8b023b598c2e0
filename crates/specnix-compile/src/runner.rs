//! Runs an action, and tells what it looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use specnix_sandbox::{Access, Finished, Mount, Request, Root, Seen};

use super::driver::DATE_OPTION;
use super::files::{CLOCK_MARKER, HostFiles, Lookups, Snapshot, TEMPORARY_FOLDER, Trace};
use super::launcher::check_program;
use super::protocol::Reply;
use super::shipping::Guesser;
use super::temporary::{Input, Output, TemporaryFile, read_plain, with_true_names};
use super::unit::DATE_VARIABLE;
use super::{Action, Declined, Kind, Pool, Rank};

/// Runs actions on this machine.
pub trait Runner: Send + Sync {
    /// Waits for a slot, and runs a job. It is `Stopped` if the other wait ends first.
    fn run(&self, job: &Job<'_>, other: Option<&dyn RemoteWait>) -> Result<Execution, Declined>;
}

/// A job's wait for a slot on another machine.
pub trait RemoteWait {
    /// Whether it has one. This is asked whenever the thread is woken.
    fn is_over(&self) -> bool;
    /// The job has got a slot here.
    fn give_up(&self);
}

/// Runs actions on other machines.
pub trait RemoteRunner: Send + Sync {
    /// Runs a job there, or leaves it to `here`.
    fn run(&self, job: &Job<'_>, here: &dyn Runner) -> Result<Execution, Declined>;
}

/// An action, with all that it takes to run it.
pub struct Job<'a> {
    /// What to run.
    pub action: &'a Action,
    /// Its place in the queue.
    pub rank: Rank,
    /// Whether it is no longer wanted.
    pub is_stopped: &'a dyn Fn() -> bool,
    pub(super) snapshot: &'a Snapshot<'a>,
    pub(super) inputs: &'a [Input],
    /// The bytes of memory that it is likely to take.
    pub(super) memory: u64,
    pub(super) guesser: &'a Guesser,
}

/// How a job went.
#[derive(Debug)]
pub struct Execution {
    pub(super) finished: Finished,
    /// Every file that it read or missed.
    pub(super) lookups: Lookups,
    /// What it printed, and the files of the workspace that it wrote.
    pub(super) reply: Reply,
    /// The action's outputs, if it succeeded.
    pub(super) temporaries: Vec<(Output, TemporaryFile)>,
    /// The builder that it ran on.
    pub(super) builder: Option<String>,
}

/// Runs each action in a fresh sandbox that holds the root and the snapshot.
#[derive(Debug)]
pub(super) struct SandboxRunner {
    pub(super) pool: Pool,
    /// Slots of their own for dry runs. Builders would stand idle while those wait behind compiles.
    pub(super) dry_runs: Option<Pool>,
}

impl<'a> Job<'a> {
    /// Adds to a trace what the job does before it can be watched.
    pub(super) fn start(&self, mut trace: Trace<'a>) -> Result<Trace<'a>, Declined> {
        let action = self.action;
        trace.prepare(Access::Read, &action.cwd)?;
        trace.prepare(Access::Execute, &action.absolute(&action.args[0]))?;
        if let Some(object) = &action.object {
            trace.expect_output(&action.absolute(object))?;
        }
        Ok(trace)
    }

    /// Its arguments and its environment, with the date and the temporary folder.
    pub(super) fn command(&self) -> (Vec<String>, BTreeMap<String, String>) {
        let action = self.action;
        let (mut args, mut env) = (action.args.clone(), action.env.clone());
        env.insert("TMPDIR".into(), action.temporary_folder().into());
        if action.is_dated() {
            env.insert("TZ".into(), format!(":{CLOCK_MARKER}"));
        }
        if let Some(date) = action.date.as_ref().filter(|_| action.is_dated()) {
            env.insert(DATE_VARIABLE.into(), date.clone());
            if args.iter().take(6).any(|mode| mode == "-cc1") {
                args.extend([DATE_OPTION.into(), date.into()]);
            }
        }
        (args, env)
    }

    /// Has `run` start the job here, in a folder whose `tmp` holds its inputs, and takes what it left.
    pub(super) fn watch(
        &self,
        run: impl FnOnce(
            &Path,
            &mut dyn FnMut(Seen) -> Result<(), Declined>,
        ) -> Result<Finished, Declined>,
    ) -> Result<Execution, Declined> {
        let action = self.action;
        let home = tempfile::tempdir_in(self.snapshot.scratch()?)?.keep();
        let folder = home.join("tmp").join(&action.folder);
        fs_err::create_dir_all(&folder)?;
        for input in self.inputs {
            // A copy, since a link would let one reader change the file under another.
            let bytes = with_true_names(input.file.bytes()?, &input.renames);
            fs_err::write(folder.join(&input.name), bytes.ok_or(self.unsteady())?)?;
        }

        let mut trace = self.start(Trace::copying(self.snapshot, action.compiler))?;
        let finished = run(&home, &mut |seen| match seen {
            Seen::Path(access, path) => {
                let odd =
                    || Declined::needs("uses a name that is not UTF-8,", path.to_string_lossy());
                self.see(&mut trace, access, path.to_str().ok_or_else(odd)?)
            }
            Seen::Nothing if (self.is_stopped)() => Err(Declined::Stopped),
            Seen::Nothing => Ok(()),
        })?;
        let (lookups, written) = self.conclude(trace)?;

        let mut reply = Reply {
            stdout: fs_err::read(home.join("stdout"))?,
            stderr: fs_err::read(home.join("stderr"))?,
            ..Reply::default()
        };
        for path in written {
            let taken = self.snapshot.at(&path, |place| self.take(place))?;
            reply.files.extend(taken.map(|bytes| (path, bytes)));
        }
        // The action may have put a link in its folder's place.
        if !folder.symlink_metadata()?.is_dir() {
            return Err(self.unsteady());
        }
        for input in self.inputs {
            fs_err::remove_file(folder.join(&input.name))?;
        }
        let outputs = action.outputs.iter().filter(|_| finished.exit.success());
        let temporaries = outputs.map(|name| self.temporary(folder.join(name)));
        Ok(Execution {
            temporaries: temporaries.collect::<Result<_, _>>()?,
            finished,
            lookups,
            reply,
            builder: None,
        })
    }

    pub(super) fn see(
        &self,
        trace: &mut Trace<'_>,
        access: Access,
        path: &str,
    ) -> Result<(), Declined> {
        trace.prepare(access, path)?;
        for program in std::mem::take(&mut trace.programs) {
            let unset = check_program(&program, self.action, self.snapshot)?;
            trace.lookups.variables.extend(unset);
        }
        Ok(())
    }

    /// What a job that has ended rests on, and the files of the workspace that it may have written.
    pub(super) fn conclude(
        &self,
        trace: Trace<'_>,
    ) -> Result<(Lookups, BTreeSet<String>), Declined> {
        let (mut lookups, written) = (trace.lookups, trace.outputs);
        // A compiler may pass over a file that it cannot write, and only the last action can write.
        let may_write = self.action.is_last() || self.action.kind == Kind::DryRun;
        if let Some(path) = written.first().filter(|_| !may_write) {
            return Err(Declined::needs("has a device compile write", path));
        }
        if let Some(files) = self.snapshot.host() {
            lookups.workspace.retain(|path, _| !written.contains(path));
            files.check(&lookups)?;
            files.narrow_loader_cache(&mut lookups)?;
        }
        Ok((lookups, written))
    }

    pub(super) fn unsteady(&self) -> Declined {
        Declined::Unsteady(self.action.label.clone())
    }

    fn take(&self, file: &Path) -> Result<Option<Vec<u8>>, Declined> {
        if file.symlink_metadata().is_err() {
            return Ok(None);
        }
        let bytes = read_plain(file)?.ok_or(self.unsteady())?;
        fs_err::remove_file(file)?;
        Ok(Some(bytes))
    }

    fn temporary(&self, file: PathBuf) -> Result<(Output, TemporaryFile), Declined> {
        let bytes = read_plain(&file)?.ok_or(self.unsteady())?;
        let checkout = self.snapshot.host().map(HostFiles::checkout);
        let output = Output::of(bytes, self.action.kind, checkout);
        let file = TemporaryFile {
            digest: output.digest,
            size: output.size,
            read: Arc::new(move || fs_err::read(&file).ok()),
        };
        Ok((output, file))
    }
}

impl Runner for SandboxRunner {
    fn run(&self, job: &Job<'_>, other: Option<&dyn RemoteWait>) -> Result<Execution, Declined> {
        let (action, snapshot) = (job.action, job.snapshot);
        let own = (self.dry_runs.as_ref()).filter(|_| action.kind == Kind::DryRun);
        let has_no_use = || (job.is_stopped)() || other.is_some_and(RemoteWait::is_over);
        let slot = own
            .unwrap_or(&self.pool)
            .take(job.rank, job.memory, has_no_use);
        let slot = slot.ok_or(Declined::Stopped)?;
        other.inspect(|it| it.give_up());
        job.watch(|home, see| {
            let (args, env) = job.command();
            let mut request = Request::new(Root::Layers(snapshot.layers().to_vec()), &args[0]);
            request.args = args[1..].iter().map(Into::into).collect();
            request.env = env;
            request.cwd = action.cwd.clone().into();
            request.mounts = snapshot.mounts(action.is_last())?;
            (request.mounts).push(Mount::writable(home.join("tmp"), TEMPORARY_FOLDER));
            let finished = request.run_watched(home, see);
            drop(slot);
            finished
        })
    }
}
