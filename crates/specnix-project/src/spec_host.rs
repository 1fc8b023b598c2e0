//! Gives a spec a shell in a sandbox, and the files that lie beside it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use miette::Diagnostic;
use specnix_base::digest::Digest;
use specnix_manifest::Readable;
use specnix_sandbox::{Exit, Limits, Mount, Request, Root};
use specnix_spec::{Host, HostError, ShellOutput, SourceFile, SpecFile};

/// The time that one `%(…)` may take.
const SHELL_TIME: Duration = Duration::from_secs(10);
/// The time that all of one spec's may take.
const SHELL_TOTAL_TIME: Duration = Duration::from_mins(1);
/// The address space of each process.
const SHELL_MEMORY: u64 = 1 << 30;
/// What one command may print on each stream.
const SHELL_OUTPUT: u64 = 4 << 20;

/// Where `%(…)` runs. Nothing is asked of it before the first one, since most specs have none.
pub trait ShellRoot {
    /// The root.
    fn root(&self) -> miette::Result<Root>;

    /// What a command gave in this root before. `question` stands for it and the files that it sees.
    fn recall(&self, _question: Digest) -> miette::Result<Option<ShellOutput>> {
        Ok(None)
    }

    /// Is told what a command gave.
    fn record(&self, _question: Digest, _command: &str, _output: &ShellOutput) {}
}

impl<F: Fn() -> miette::Result<Root>> ShellRoot for F {
    fn root(&self) -> miette::Result<Root> {
        self()
    }
}

/// A [`Host`] for one evaluation, with no network and none of the user's files or environment.
pub struct ConfinedHost<'a> {
    shell: &'a dyn ShellRoot,
    root: Option<Root>,
    readable_dirs: Vec<PathBuf>,
    time_left: Duration,
    /// A `%define` runs its command at every use. With nothing to change, once is enough.
    outputs: HashMap<String, ShellOutput>,
    /// Whether the spec has asked for a file, even one that is not there.
    pub(super) was_asked_for_file: bool,
    /// Whether the spec has had a command run.
    pub(super) was_asked_for_command: bool,
    /// Why the root could not be had. Lua can catch the error that it is given for that.
    root_failure: Option<miette::Report>,
}

/// Why a command or a file is refused.
#[derive(Debug, thiserror::Error, Diagnostic)]
enum Error {
    #[error("`%(…)` ran for more than {} seconds at once, or {} in all", SHELL_TIME.as_secs(), SHELL_TOTAL_TIME.as_secs())]
    #[diagnostic(help("look for an endless loop, or move the work to %prep"))]
    TooSlow,

    #[error("cannot read `{path}`: there is no such file beside the spec or in ../SOURCES")]
    #[diagnostic(help(
        "put it in one of those folders; a spec can read no other file, and none outside its project"
    ))]
    NotReadable { path: String },

    #[error("there is no root to run `%(…)` in")]
    NoRoot,

    #[error(transparent)]
    Io(#[from] std::io::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Sandbox(#[from] specnix_sandbox::Error),
}

/// The folders that hold a spec's own files: its folder and `../SOURCES`.
pub fn source_dirs(spec: &Path) -> Vec<PathBuf> {
    let folder = Path::new(".").join(spec.parent().unwrap_or(Path::new("")));
    vec![folder.clone(), folder.join("../SOURCES")]
}

/// Reads a spec or a macro file, named by its path. Of a huge one it reads just enough to refuse it.
pub fn read_spec(path: &Path) -> std::io::Result<SpecFile> {
    Ok(SpecFile::new(path.to_string_lossy(), read_limited(path)?))
}

pub(super) fn read_limited(path: &Path) -> std::io::Result<Vec<u8>> {
    let most = specnix_spec::limits::FILE_BYTES as u64 + 1;
    specnix_base::read_at_most(fs_err::File::open(path)?, most)
}

impl<'a> ConfinedHost<'a> {
    /// `%include` and `%{load:}` may read the files directly in those `folders` that are `readable`.
    pub fn new(shell: &'a dyn ShellRoot, folders: &[PathBuf], readable: &Readable) -> Self {
        let readable_dirs = folders.iter().flat_map(|it| readable.resolve(it)).collect();
        Self {
            shell,
            root: None,
            readable_dirs,
            time_left: SHELL_TOTAL_TIME,
            outputs: HashMap::new(),
            was_asked_for_file: false,
            was_asked_for_command: false,
            root_failure: None,
        }
    }

    /// The file that [`Host::read`] would read. Links are followed, and must not lead elsewhere.
    pub fn find(&self, path: &str) -> Option<PathBuf> {
        let real = |path: &Path| fs_err::canonicalize(path).ok();
        let folders = &self.readable_dirs;
        let mut candidates = folders.iter().filter_map(|folder| real(&folder.join(path)));
        candidates.find(|file| {
            file.is_file() && folders.iter().any(|folder| file.parent() == Some(folder))
        })
    }

    /// Fails if a command found no root, in which case no result of the evaluation counts.
    pub fn check_root(&mut self) -> miette::Result<()> {
        self.root_failure.take().map_or(Ok(()), Err)
    }

    fn unless_rootless<T>(&mut self, outcome: miette::Result<T>) -> Result<T, Error> {
        outcome.map_err(|failure| {
            self.root_failure = Some(failure);
            Error::NoRoot
        })
    }

    fn answer(&mut self, command: &str, files: &[SourceFile]) -> Result<ShellOutput, Error> {
        let found = files
            .iter()
            .filter_map(|it| Some((&it.path, self.find(&it.name)?)));
        let (mut mounts, mut hashes) = (Vec::new(), BTreeMap::new());
        for (path, file) in found {
            let hash = Digest::of_reader(fs_err::File::open(&file)?)?;
            if hashes.insert(path, hash).is_none() {
                mounts.push(Mount::read_only(file, path));
            }
        }
        let question = Digest::of_json(&(command, hashes));
        let output = match self.unless_rootless(self.shell.recall(question))? {
            Some(known) => known,
            None => self.run(command, mounts)?,
        };
        self.shell.record(question, command, &output);
        Ok(output)
    }

    fn run(&mut self, command: &str, mounts: Vec<Mount>) -> Result<ShellOutput, Error> {
        let root = self.root.take().map_or_else(|| self.shell.root(), Ok);
        let root = self.unless_rootless(root)?;
        self.root = Some(root.clone());
        // Fedora's `sh`, which rpm calls, is bash in its POSIX mode.
        let mut request = Request::new(root, "/usr/bin/bash");
        request.args = ["--posix", "-c", command, "sh"].map(Into::into).into();
        request.env = specnix_spec::ENVIRONMENT
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        // bash takes this as a function. A later `-d` of the caller's wins over ours.
        let date = format!(
            "() {{ command date -d @{} \"$@\"; }}",
            specnix_spec::FIXED_TIME
        );
        request.env.insert("BASH_FUNC_date%%".into(), date);
        request.cwd = "/tmp".into();
        request.mounts = mounts;
        // Specs look in /etc, where a whole system has a link to this file.
        let release = Path::new("/usr/lib/os-release");
        if request.root == Root::HostUsr && release.exists() {
            request
                .mounts
                .push(Mount::read_only(release, "/etc/os-release"));
        }
        request.limits = Limits {
            time: Some(self.time_left.min(SHELL_TIME)),
            address_space: Some(SHELL_MEMORY),
        };
        let start = Instant::now();
        let captured = request.capture(SHELL_OUTPUT)?;
        self.time_left = self.time_left.saturating_sub(start.elapsed());
        if captured.finished.exit == Exit::TimedOut {
            // Lua could catch the error and try again.
            self.time_left = Duration::ZERO;
            return Err(Error::TooSlow);
        }
        let stderr = String::from_utf8_lossy(&captured.stderr);
        Ok(ShellOutput {
            stdout: String::from_utf8_lossy(&captured.stdout).into(),
            // Only its start is ever shown.
            stderr: stderr.chars().take(1000).collect(),
            success: captured.finished.exit.success(),
        })
    }
}

impl Host for ConfinedHost<'_> {
    fn shell(&mut self, command: &str, files: &[SourceFile]) -> Result<ShellOutput, HostError> {
        self.was_asked_for_command = true;
        if let Some(known) = self.outputs.get(command) {
            return Ok(known.clone());
        }
        if self.time_left.is_zero() {
            return Err(Error::TooSlow.into());
        }
        if self.root_failure.is_some() {
            return Err(Error::NoRoot.into());
        }
        let output = self.answer(command, files)?;
        self.outputs.insert(command.into(), output.clone());
        Ok(output)
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, HostError> {
        self.was_asked_for_file = true;
        let file = self
            .find(path)
            .ok_or_else(|| Error::NotReadable { path: path.into() })?;
        Ok(read_limited(&file).map_err(Error::Io)?)
    }
}
