//! Runs an action among the machine's own files, under watch.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::OnceLock;

use fs_err::os::unix::fs::symlink;
use specnix_sandbox::HostProcess;

use super::slots::MachineSlots;
use super::tools::{TOOLS_FOLDER, write_tools};
use crate::{Declined, Execution, Job, Pool, RemoteWait, Runner};

pub(super) struct HostRunner<'a> {
    slots: &'a MachineSlots<'a>,
    /// Puts this launcher's own actions in order.
    turns: Pool,
    tools: OnceLock<Result<PathBuf, Declined>>,
}

impl<'a> HostRunner<'a> {
    pub(super) fn new(slots: &'a MachineSlots<'a>) -> Self {
        Self {
            slots,
            turns: Pool::new(slots.count, 0),
            tools: OnceLock::new(),
        }
    }
}

impl Runner for HostRunner<'_> {
    fn run(&self, job: &Job<'_>, other: Option<&dyn RemoteWait>) -> Result<Execution, Declined> {
        // No child may be forked while a program is open for writing.
        let tools = (self.tools).get_or_init(|| Ok(write_tools(&job.snapshot.scratch()?)?));
        let has_no_use = || (job.is_stopped)() || other.is_some_and(RemoteWait::is_over);
        let _turn = (self.turns.take(job.rank, 0, has_no_use)).ok_or(Declined::Stopped)?;
        let slot = self.slots.take(job.memory, has_no_use)?;
        other.inspect(|it| it.give_up());
        let ran = job.watch(|home, see| {
            let ((args, env), temporary) = (job.command(), home.join("tmp"));
            symlink(tools.clone()?, temporary.join(TOOLS_FOLDER))?;
            let process = HostProcess {
                args,
                env,
                temporary,
            };
            let finished = process.run_watched(home, see);
            drop(slot);
            finished
        });
        ran.map_err(|why| match why {
            Declined::Sandbox(error) => match error.refusal() {
                Some(refusal) => Declined::Unwatchable(format!("seccomp: {refusal}")),
                None => Declined::Sandbox(error),
            },
            Declined::Io(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::Unsupported
                ) =>
            {
                Declined::Unwatchable(error.to_string())
            }
            why => why,
        })
    }
}
