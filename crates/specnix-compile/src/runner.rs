//! Runs an action, and tells what it looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use specnix_sandbox::{Access, Finished, Mount, Request, Root, Seen};

use super::driver::DATE_OPTION;
use super::files::{CLOCK_MARKER, Lookups};
use super::pool::{Rank, Slot};
use super::unit::DATE_VARIABLE;
use super::{Action, Declined, Pool, Snapshot, TEMPORARY_FOLDER, Trace};

/// Somewhere to run actions.
pub trait Runner: Send + Sync {
    /// Waits for its turn, and runs a job. It leaves `stdout`, `stderr` and the temporary files in
    /// the job's home, and the other outputs in the snapshot.
    fn run(&self, job: &Job<'_>) -> Result<Execution, Declined>;
}

/// An action, with all that it takes to run it.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// What to run.
    pub action: &'a Action,
    /// What it sees.
    pub snapshot: &'a Snapshot<'a>,
    /// A folder within the snapshot's scratch folder. Its `tmp` holds the action's inputs.
    pub home: &'a Path,
    /// Its place in the queue.
    pub rank: Rank,
    /// The bytes of memory that it is likely to take.
    pub memory: u64,
    /// Whether it is no longer wanted.
    pub is_stopped: &'a dyn Fn() -> bool,
}

/// How a job went.
#[derive(Debug)]
pub struct Execution {
    /// Its exit, and what it used.
    pub finished: Finished,
    /// Every file that it read or missed.
    pub lookups: Lookups,
    /// The files of the workspace that it may have written.
    pub outputs: BTreeSet<String>,
}

/// Runs each action on this machine, in a fresh sandbox that holds the root and the snapshot.
#[derive(Debug)]
pub struct SandboxRunner(pub Arc<Pool>);

impl<'a> Job<'a> {
    /// Starts its trace with what it does before it can be watched.
    pub(super) fn trace(&self) -> Result<Trace<'a>, Declined> {
        let action = self.action;
        let mut trace = Trace::copying(self.snapshot, action.compiler);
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

    /// Describes its sandbox, and starts its trace.
    pub fn request(&self) -> Result<(Request, Trace<'a>), Declined> {
        let (action, snapshot, trace) = (self.action, self.snapshot, self.trace()?);
        let (args, env) = self.command();
        let mut request = Request::new(Root::Layers(snapshot.layers().to_vec()), &args[0]);
        request.args = args[1..].iter().map(Into::into).collect();
        request.env = env;
        request.cwd = action.cwd.clone().into();
        request.mounts = snapshot.mounts(action.is_last())?;
        (request.mounts).push(Mount::writable(self.home.join("tmp"), TEMPORARY_FOLDER));
        Ok((request, trace))
    }

    pub(super) fn see(&self, trace: &mut Trace<'_>, seen: Seen) -> Result<(), Declined> {
        match seen {
            Seen::Path(access, path) => {
                let odd =
                    || Declined::needs("uses a name that is not UTF-8,", path.to_string_lossy());
                trace.prepare(access, path.to_str().ok_or_else(odd)?)
            }
            Seen::Nothing if (self.is_stopped)() => Err(Declined::Stopped),
            Seen::Nothing => Ok(()),
        }
    }
}

impl Execution {
    /// What a trace saw of a job that has ended so.
    pub fn new(finished: Finished, trace: Trace<'_>) -> Self {
        Self {
            finished,
            lookups: trace.lookups,
            outputs: trace.outputs,
        }
    }
}

impl SandboxRunner {
    /// Waits for a slot, unless the job is stopped or the slot becomes `needless`.
    pub fn take_slot(&self, job: &Job<'_>, needless: impl Fn() -> bool) -> Option<Slot<'_>> {
        (self.0).take(job.rank, job.memory, || (job.is_stopped)() || needless())
    }

    /// Runs a job that has its slot.
    pub fn watch(job: &Job<'_>, _: Slot<'_>) -> Result<Execution, Declined> {
        let (request, mut trace) = job.request()?;
        let finished = request.run_watched(job.home, |seen| job.see(&mut trace, seen))?;
        Ok(Execution::new(finished, trace))
    }
}

impl Runner for SandboxRunner {
    fn run(&self, job: &Job<'_>) -> Result<Execution, Declined> {
        Self::watch(job, self.take_slot(job, || false).ok_or(Declined::Stopped)?)
    }
}
