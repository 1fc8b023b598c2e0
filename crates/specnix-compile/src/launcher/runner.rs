//! Runs an action among the machine's own files, under watch.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use fs_err::os::unix::fs::{OpenOptionsExt, symlink};
use specnix_base::digest::Digest;
use specnix_sandbox::{HOST_TEMPORARY_FOLDER, HostProcess};

use super::slots::MachineSlots;
use crate::{Declined, Elsewhere, Execution, Job, Pool, Runner};

pub(super) const WRAPPER: &str = "wrapper";
pub(crate) const LIBRARY: &str = "libsteady.so";
const TOOLS_FOLDER: &str = "tools";
const TOOLS: [(&str, &[u8]); 2] = [
    (
        WRAPPER,
        include_bytes!(concat!(env!("OUT_DIR"), "/wrapper")),
    ),
    (
        LIBRARY,
        include_bytes!(concat!(env!("OUT_DIR"), "/libsteady.so")),
    ),
];
const TOOL_SOURCES: [&str; 6] = [
    include_str!("steady.c"),
    include_str!("wrapper.c"),
    include_str!("../../../../derivations/compilers/wrapper.h"),
    include_str!("../../../../derivations/compilers/words.c"),
    include_str!("../../../../derivations/compilers/unit-id.c"),
    include_str!("../../../../derivations/compilers/steady.c"),
];

pub(super) struct HostRunner<'a> {
    slots: &'a MachineSlots<'a>,
    /// Puts this launcher's own actions in order.
    turns: Pool,
    tools: OnceLock<Result<PathBuf, Declined>>,
}

/// Where an action finds one of our tools.
pub(crate) fn tool_path(name: &str) -> String {
    format!("{HOST_TEMPORARY_FOLDER}/{TOOLS_FOLDER}/{name}")
}

/// Stands for the tools in a key, whichever compiler built them.
pub(super) fn tools_version() -> String {
    format!("{:.16}", Digest::of(TOOL_SOURCES.concat()))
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
    fn run(&self, job: &Job<'_>, other: Option<&dyn Elsewhere>) -> Result<Execution, Declined> {
        // No child may be forked while a program is open for writing.
        let tools = (self.tools).get_or_init(|| Ok(write_tools(&job.snapshot.scratch()?)?));
        let has_no_use = || (job.is_stopped)() || other.is_some_and(Elsewhere::is_over);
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
            Declined::Sandbox(error) if error.refusal().is_some() => {
                Declined::Unwatchable(format!("seccomp: {}", error.refusal().expect("it has one")))
            }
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

/// Puts our tools where [`tool_path`] has them, if this is the temporary folder.
pub(crate) fn write_tools(scratch: &Path) -> io::Result<PathBuf> {
    let folder = scratch.join(TOOLS_FOLDER);
    fs_err::create_dir(&folder)?;
    for (name, bytes) in TOOLS {
        let mut options = fs_err::OpenOptions::new();
        let options = options.write(true).create_new(true).mode(0o755);
        options.open(folder.join(name))?.write_all(bytes)?;
    }
    Ok(folder)
}
