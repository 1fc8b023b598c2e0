//! Watches a process among the machine's own files. It needs no namespace, and confines nothing.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::action::Action;
use super::setup::{c_string, execute};
use super::{Error, Finished, Seen, watch};

/// The working folder, by a name that is the same wherever it is.
pub const WORKING_FOLDER: &str = "/proc/self/cwd";
/// The same for a process's [temporary folder](HostProcess::temporary).
pub const HOST_TEMPORARY_FOLDER: &str = "/proc/self/fd/1000";
pub(super) const TEMPORARY_DESCRIPTOR: i32 = 1000;

/// A process that starts in the caller's working folder. It ends with the caller, children and all.
#[derive(Debug)]
pub struct HostProcess {
    /// The program's path, and its arguments.
    pub args: Vec<String>,
    /// Its whole environment.
    pub env: BTreeMap<String, String>,
    /// The folder that it finds at [`HOST_TEMPORARY_FOLDER`].
    pub temporary: PathBuf,
}

impl HostProcess {
    /// As [`Request::run_watched`](super::Request::run_watched). A relative path is shown below
    /// [`WORKING_FOLDER`].
    pub fn run_watched<E: From<Error> + From<io::Error>>(
        &self,
        folder: &Path,
        see: impl FnMut(Seen) -> Result<(), E>,
    ) -> Result<Finished, E> {
        let actions = vec![
            Action::Detach,
            Action::BecomeGroup,
            Action::OpenTemporary(c_string(&self.temporary)?),
            Action::ForgoPrivileges,
            execute(self.args.iter().map(AsRef::as_ref), &self.env)?,
        ];
        watch::run(actions, None, Some(&std::env::current_dir()?), folder, see)
    }
}
