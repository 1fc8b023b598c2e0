//! Hands requests to the local `nix`, which ships them.
//!
//! That Nix works in a store of its own, which goes with the build. So it needs no daemon and no
//! trusted user here, ssh runs with the user's own keys, and nothing is left in `/nix`.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use specnix_base::best_effort::logged;
use specnix_base::{PLATFORM, lock};
use specnix_compile::{Client, Declined};
use specnix_sandbox::{Finished, for_each_line};
use specnix_store::{Scratch, Store, StorePath};

use super::agent::{AGENT_COMMAND, LINE_MARK};
use super::request::{FILES, FINISHED, InputArchive, RemoteRequest};
use crate::{Machine, SendError};

const EXPRESSIONS: [(&str, &str); 2] = [
    (
        "inputs.nix",
        include_str!("../../../../derivations/builders/inputs.nix"),
    ),
    (
        "order.nix",
        include_str!("../../../../derivations/builders/order.nix"),
    ),
];
/// The user's own settings hold, except for these.
const SETTINGS: [(&str, &str); 7] = [
    ("extra-experimental-features", "nix-command"),
    ("build-users-group", ""),
    ("fsync-metadata", "false"),
    ("min-free", "0"),
    ("post-build-hook", ""),
    ("substituters", ""),
    ("max-jobs", "0"),
];
/// Without them, a machine that is switched off would hold its steps for hours.
const SSH_OPTIONS: &str = "-oBatchMode=yes -oConnectTimeout=20 -oServerAliveInterval=20";
/// How many of Nix's own lines a warning shows.
const MOST_LINES: usize = 8;
/// How often a waiter asks whether it is still wanted.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct NixClient {
    store: Store,
    program: PathBuf,
    /// Opened by the first request, so that a build with nothing to do pays nothing.
    private: Mutex<Option<Arc<PrivateStore>>>,
}

/// Nix's store, and what is in it.
struct PrivateStore {
    scratch: Scratch,
    /// Nix's name for each path that has been added.
    names: Mutex<HashMap<PathBuf, String>>,
    client: Client,
}

/// What a builder sent back. It is removed when this is dropped.
pub struct RemoteOutput {
    folder: PathBuf,
    _private: Arc<PrivateStore>,
}

impl NixClient {
    pub(crate) fn new(store: &Store, program: &Path) -> io::Result<Self> {
        Command::new("nix").arg("--version").output()?;
        Ok(Self {
            store: store.clone(),
            program: program.to_owned(),
            private: Mutex::default(),
        })
    }

    pub(crate) fn archive(&self) -> io::Result<InputArchive> {
        InputArchive::create(self.private()?.folder())
    }

    pub(crate) fn send(
        &self,
        machine: &Machine,
        mut request: RemoteRequest,
        archive: InputArchive,
        line: &dyn Fn(&str),
        stopped: &dyn Fn() -> bool,
    ) -> Result<RemoteOutput, SendError> {
        let private = self.private()?;
        let mut program = private.folder().join("specnix");
        let mut paths = request.inputs();
        paths.push(&mut program);
        let inputs = private.add(paths)?;

        let work = tempfile::tempdir_in(private.folder())?;
        let (archive, description) = (archive.seal(&request)?, work.path().join("order"));
        let mut command = private.client.command_in(&program.display().to_string());
        command.push(AGENT_COMMAND.to_owned());
        // No name comes twice, or a builder would answer with an old failure that it has kept.
        let name = format!("specnix-{:016x}", fastrand::u64(..));
        let text = json!({
            "name": name, "system": PLATFORM, "command": command, "inputs": inputs,
            "archive": archive.path(),
        });
        fs_err::write(&description, text.to_string())?;

        let result = work.path().join("result");
        let mut nix = private.nix("build", "order.nix");
        nix.args(["--print-build-logs", "--builders", &machine.entry]);
        nix.args(["--argstr", "description"]).arg(&description);
        nix.arg("--out-link").arg(&result);
        let built = follow(nix.stderr(Stdio::piped()).spawn()?, line, stopped);
        private.remove_inputs_of(&name)?;
        built?;

        Ok(RemoteOutput {
            folder: private.real(&fs_err::read_link(result)?),
            _private: private,
        })
    }

    fn private(&self) -> io::Result<Arc<PrivateStore>> {
        let mut private = lock(&self.private);
        if let Some(private) = &*private {
            return Ok(Arc::clone(private));
        }
        let scratch = self.store.scratch().map_err(io::Error::other)?;
        for (name, text) in EXPRESSIONS {
            fs_err::write(scratch.path().join(name), text)?;
        }
        let client = Client::find(&self.program)?;
        client.copy_to(&scratch.path().join("specnix"))?;
        Ok(Arc::clone(private.insert(Arc::new(PrivateStore {
            scratch,
            names: Mutex::default(),
            client,
        }))))
    }
}

impl PrivateStore {
    fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Where a path of Nix's store lies on this machine.
    fn real(&self, path: &Path) -> PathBuf {
        let paths = self
            .folder()
            .join(format!("root{}", specnix_store::STORE_DIR));
        paths.join(path.file_name().unwrap_or_default())
    }

    fn nix(&self, verb: &str, expression: &str) -> Command {
        let mut nix = Command::new("nix");
        for (name, value) in SETTINGS {
            nix.args(["--option", name, value]);
        }
        nix.arg(verb)
            .arg("--file")
            .arg(self.folder().join(expression));
        nix.arg("--store").arg(self.folder().join("root"));
        // ssh takes the first value of an option, so the user's win.
        let own = std::env::var("NIX_SSHOPTS").unwrap_or_default();
        nix.env("NIX_SSHOPTS", format!("{own} {SSH_OPTIONS}"));
        nix.stdin(Stdio::null()).stdout(Stdio::null());
        nix
    }

    /// Adds those of the paths that are new, and replaces each by Nix's name. Returns these.
    fn add(&self, paths: Vec<&mut PathBuf>) -> io::Result<Vec<String>> {
        let mut names = lock(&self.names);
        let new = paths
            .iter()
            .filter(|path| !names.contains_key(path.as_path()));
        let new: Vec<_> = new.map(|path| (**path).clone()).collect();
        if !new.is_empty() {
            // With its own name, a folder gets the path that a builder may have from `nix build`.
            let describe = |path: &PathBuf| {
                let ours = path.file_name().and_then(StorePath::from_basename);
                json!({"path": path, "name": ours.as_ref().map_or("specnix", StorePath::name)})
            };
            let list = self.folder().join("inputs.json");
            fs_err::write(
                &list,
                json!(new.iter().map(describe).collect::<Vec<_>>()).to_string(),
            )?;
            let mut nix = self.nix("eval", "inputs.nix");
            nix.arg("--json");
            let output = nix.stdout(Stdio::piped()).output()?;
            if !output.status.success() {
                let said = String::from_utf8_lossy(&output.stderr);
                return Err(io::Error::other(format!(
                    "nix eval failed: {}",
                    said.trim()
                )));
            }
            let added: Vec<String> = serde_json::from_slice(&output.stdout)?;
            names.extend(new.into_iter().zip(added));
        }
        let rename = |path: &mut PathBuf| {
            let name = names[path].clone();
            *path = PathBuf::from(&name);
            name
        };
        Ok(paths.into_iter().map(rename).collect())
    }

    /// Nix's own deletion would lock out every other request. It never asks for these paths again.
    fn remove_inputs_of(&self, name: &str) -> io::Result<()> {
        let ends = [format!("{name}-archive"), format!("{name}.drv")];
        for entry in fs_err::read_dir(self.real(Path::new("")))? {
            let path = entry?.path();
            if ends.iter().any(|end| path.to_string_lossy().ends_with(end)) {
                fs_err::remove_file(path)?;
            }
        }
        Ok(())
    }
}

/// Passes on the step's lines until Nix ends, and keeps Nix's own for the case that it fails.
fn follow(
    mut nix: Child,
    line: &dyn Fn(&str),
    stopped: &dyn Fn() -> bool,
) -> Result<(), SendError> {
    let stderr = nix.stderr.take().expect("a pipe was asked for");
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        for_each_line(stderr, |_, text| {
            sender.send(text.to_owned()).map_err(io::Error::other)
        })
    });
    let mut said = Vec::new();
    loop {
        match lines.recv_timeout(POLL_INTERVAL) {
            Ok(text) => match text.split_once(LINE_MARK.trim_end()) {
                Some((_, text)) => line(text.strip_prefix(' ').unwrap_or(text)),
                None if is_telling(&text) => said.push(text.trim().to_owned()),
                None => {}
            },
            // A connection that ssh keeps for later may hold the pipe open.
            Err(RecvTimeoutError::Timeout) if nix.try_wait()?.is_none() => {}
            Err(_) => break,
        }
        if stopped() && nix.try_wait()?.is_none() {
            // Unlike a kill, this lets it end the build at the other end.
            kill_process(Pid::from_child(&nix), Signal::TERM).map_err(io::Error::from)?;
            nix.wait()?;
            return Err(Declined::Stopped.into());
        }
    }
    if nix.wait()?.success() {
        return Ok(());
    }
    said.truncate(MOST_LINES);
    Err(SendError::Down(said.join("\n  ")))
}

/// Whether a line of Nix's says more than what it is about to do.
fn is_telling(line: &str) -> bool {
    const ROUTINE: [&str; 7] = [
        "this derivation",
        "/nix/store/",
        "building ",
        "copying ",
        "waiting ",
        "Output paths",
        "Warning: Permanently added",
    ];
    let line = line.trim();
    !line.is_empty() && !ROUTINE.iter().any(|start| line.starts_with(start))
}

impl RemoteOutput {
    /// How a package ended.
    pub fn finished(&self) -> io::Result<Finished> {
        Ok(serde_json::from_slice(&fs_err::read(
            self.part(FINISHED)?,
        )?)?)
    }

    /// One of its files or folders.
    pub fn part(&self, name: &str) -> io::Result<PathBuf> {
        beneath(&self.folder, Path::new(name))
    }

    /// What the step left at a path of its archive, if anything.
    pub fn left_at(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        match beneath(&self.folder, &Path::new(FILES).join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }
}

/// A path below a folder, if no link leads there: a link would be followed on this machine.
fn beneath(folder: &Path, path: &Path) -> io::Result<PathBuf> {
    let whole = folder.join(path);
    if fs_err::canonicalize(&whole)? == whole {
        return Ok(whole);
    }
    let problem = format!("a builder sent a link on the way to {}", path.display());
    Err(io::Error::other(problem))
}

impl Drop for RemoteOutput {
    fn drop(&mut self) {
        // What cannot be removed now goes with the private store.
        logged(specnix_store::remove_tree(&self.folder));
    }
}
