//! Puts a user's own command into another root, in place of this process.
//!
//! It stays the same process, so its terminal, signals and exit status need no passing on. Unlike
//! a [`Request`](super::Request) it is no barrier: it changes what files the command sees.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use super::action::{Action, change};
use super::{Error, Mount, USER_ID, setup};

/// The first argument of the process that carries a visit out.
const MARKER: &str = "--continue-visit";

/// A root, and what of the host is shown in it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visit {
    /// The folders that are overlaid, the topmost first.
    pub layers: Vec<PathBuf>,
    /// All that is shown of the host, `/dev` and `/proc` among it.
    pub mounts: Vec<Mount>,
    /// A folder of the host to put the root together on. No layer or source may lie below it.
    pub stage: PathBuf,
    /// The folder that the command starts in.
    pub cwd: PathBuf,
    /// Variables to set.
    pub env: BTreeMap<String, String>,
    /// Variables of the caller to leave out.
    pub dropped_variables: Vec<OsString>,
    /// Whether the user, the host name and the network are a build's, and not the caller's.
    pub as_builder: bool,
}

impl Visit {
    /// Becomes a command, which is looked for on the `PATH` inside. It returns only on failure.
    ///
    /// A process with threads may not enter a user namespace. So the program is first started
    /// afresh, and must then call [`continue_if_asked`](Self::continue_if_asked).
    pub fn exec(&self, command: &[OsString]) -> Error {
        match serde_json::to_string(self) {
            Err(error) => Error::Process(error.into()),
            Ok(visit) => Error::Process(
                Command::new("/proc/self/exe")
                    .args([MARKER, &visit])
                    .args(command)
                    .exec(),
            ),
        }
    }

    /// Carries a visit out, if the program was started for that. It then returns only on failure.
    pub fn continue_if_asked() -> Option<Error> {
        let mut args = std::env::args_os().skip(1);
        args.next().filter(|first| first == MARKER)?;
        let visit: Self = serde_json::from_slice(args.next()?.as_encoded_bytes()).ok()?;
        let mut command = Command::new(args.next()?);
        let Err(error) = visit.enter(command.args(args));
        Some(error)
    }

    fn enter(&self, command: &mut Command) -> Result<Infallible, Error> {
        let mut actions = self.namespaces();
        actions.extend(setup::root_of(self)?);
        for action in &actions {
            change(action).map_err(|errno| Error::of(action, errno.raw_os_error()))?;
        }
        for name in &self.dropped_variables {
            command.env_remove(name);
        }
        let source = command.envs(&self.env).env("PWD", &self.cwd).exec();
        let program = command.get_program().to_string_lossy().into_owned();
        Err(Error::NotStarted { program, source })
    }

    fn namespaces(&self) -> Vec<Action> {
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        if self.as_builder {
            let apart = libc::CLONE_NEWNET | libc::CLONE_NEWUTS | libc::CLONE_NEWIPC;
            let mut actions = setup::namespaces(libc::CLONE_NEWNS | apart, USER_ID, USER_ID);
            actions.push(Action::NameHost);
            actions
        } else if user == 0 && change(&Action::EnterNamespaces(libc::CLONE_NEWNS)).is_ok() {
            // In a user namespace root would lose others' files, and the GPU's counters.
            Vec::new()
        } else {
            setup::namespaces(libc::CLONE_NEWNS, user, group)
        }
    }
}
