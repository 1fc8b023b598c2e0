//! Scratch projects, and the real binary run in them.
//!
//! Each project starts with this repository's lock, so no test reads a live index, and all share
//! one store, so each package is downloaded and unpacked once.

pub(crate) mod case;
pub(crate) mod daemon;
pub(crate) mod nix;
pub(crate) mod packages;
pub(crate) mod server;

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const NOBODY: u32 = 65534;

/// A path in this repository.
pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The store that tests share: `$SPECNIX_TEST_STORE`, or one under `target`.
pub(crate) fn shared_store() -> PathBuf {
    let chosen = std::env::var_os("SPECNIX_TEST_STORE").map(PathBuf::from);
    chosen.unwrap_or_else(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("store"))
}

/// Copies a file, or a folder's content.
pub(crate) fn copy(from: &Path, to: &Path) {
    Ran::of(Command::new("cp").arg("-RT").arg(from).arg(to)).succeeded();
}

/// Text that no earlier run has used. In a script, it makes sure that the step really runs.
pub(crate) fn nonce() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// The number in a variable such as `SPECNIX_TEST_SEED`, if that is set.
pub(crate) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

/// Prints a line even if the test passes, which `eprintln!` does not.
pub(crate) fn note(line: &str) {
    let line = format!("{line}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Has a command run as `nobody` if the tests run as root, and says whether they do.
pub(crate) fn without_root(command: &mut Command) -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        command.uid(NOBODY).gid(NOBODY);
    }
    is_root
}

/// A port of loopback on which nothing listens just now.
pub(crate) fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// The `bin` of an environment with the Python packages that `tests/tools/NAME.txt` pins.
pub(crate) fn python_tools(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut install = Command::new(repository("tests/tools/get-python-tool.sh"));
    Ran::of(install.arg(name).arg(&folder)).succeeded();
    folder.join("bin")
}

/// The deadline only keeps a broken test from hanging.
#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(2);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// An error's message and its fix.
pub(crate) fn told(error: &dyn miette::Diagnostic) -> String {
    format!("{error}\nhelp: {}", error.help().unwrap())
}

/// A spec named `name` whose `%install` runs `install`, and which packages `/usr/share/NAME`.
pub(crate) fn small_spec(name: &str, preamble: &str, install: &str) -> String {
    format!(
        "Name: {name}\nVersion: 1\nRelease: 1\nSummary: A test\nLicense: MIT\n{preamble}\n\
         %description\nA test.\n\n\
         %install\nmkdir -p %{{buildroot}}/usr/share/{name}\ncd %{{buildroot}}/usr/share/{name}\n\
         {install}\n\n%files\n/usr/share/{name}\n"
    )
}

/// A temporary folder that may hold a store, whose read-only folders stop a plain removal.
pub(crate) struct Scratch(pub(crate) TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        specnix_store::remove_tree(self.path()).ok();
    }
}

/// A folder to run specnix in.
pub(crate) struct Project {
    folder: Scratch,
    /// The store that its commands use.
    pub(crate) store: PathBuf,
}

/// What a command did.
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    /// A folder with nothing in it.
    pub(crate) fn empty() -> Self {
        Self::named("specnix test é")
    }

    /// The same for other people's tools, which take no space in a path.
    pub(crate) fn plain() -> Self {
        Self::named("specnix-test")
    }

    fn named(prefix: &str) -> Self {
        Self {
            folder: Scratch(tempfile::Builder::new().prefix(prefix).tempdir().unwrap()),
            store: shared_store(),
        }
    }

    /// A folder with only the repository's lock.
    pub(crate) fn locked() -> Self {
        let project = Self::empty();
        project.copy("specnix.lock", "specnix.lock");
        project
    }

    /// A project with this manifest and the repository's lock.
    pub(crate) fn new(manifest: &str) -> Self {
        let project = Self::locked();
        project.write("specnix.toml", manifest);
        project
    }

    /// A project with a target for each of these specs, of the same name.
    pub(crate) fn of_specs(specs: &[(&str, &str)]) -> Self {
        let target = |(name, _): &(&str, &str)| format!("[targets.{name}]\nspec = '{name}.spec'\n");
        let project = Self::new(&specs.iter().map(target).collect::<String>());
        for (name, text) in specs {
            project.write(&format!("{name}.spec"), text);
        }
        project
    }

    /// A copy of this repository's own project.
    pub(crate) fn own() -> Self {
        let project = Self::empty();
        let files = [
            "specnix.toml",
            "specnix.lock",
            "specnix.results",
            "flake.nix",
        ];
        for path in files
            .into_iter()
            .chain(["derivations", "examples", "patches", "tests/data"])
        {
            if repository(path).exists() {
                project.copy(path, path);
            }
        }
        project
    }

    /// What an archive of tests/data/formats holds.
    pub(crate) fn of_sample(name: &str) -> Self {
        let project = Self::empty();
        let archive = fs_err::File::open(repository("tests/data/formats").join(name)).unwrap();
        let mut archive = tar::Archive::new(zstd::Decoder::new(archive).unwrap());
        archive.unpack(project.dir()).unwrap();
        project
    }

    pub(crate) fn dir(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.dir().join(path)
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.path(path)).unwrap()
    }

    pub(crate) fn append(&self, path: &str, text: &str) {
        self.write(path, self.read(path) + text);
    }

    /// What a folder of its store holds, if that exists.
    pub(crate) fn stored(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs_err::read_dir(self.store.join(folder));
        let entries = entries.into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Replaces the first `old` in a file, which must hold it.
    pub(crate) fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} does not hold `{old}`");
        self.write(path, text.replacen(old, new, 1));
    }

    /// Copies a file or folder of this repository in.
    pub(crate) fn copy(&self, from: &str, to: &str) {
        let to = self.path(to);
        fs_err::create_dir_all(to.parent().unwrap()).unwrap();
        copy(&repository(from), &to);
    }

    /// The binary, set to run here.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_specnix"));
        self.set_up(&mut command, arguments);
        command
    }

    /// Has a program such as `env` run the binary here.
    pub(crate) fn through<'a>(
        &self,
        program: &'a mut Command,
        arguments: &[&str],
    ) -> &'a mut Command {
        self.set_up(program.arg(env!("CARGO_BIN_EXE_specnix")), arguments)
    }

    fn set_up<'a>(&self, command: &'a mut Command, arguments: &[&str]) -> &'a mut Command {
        command.args(arguments).current_dir(self.dir());
        command
            .env("SPECNIX_STORE", &self.store)
            .env("NO_COLOR", "1")
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs `build --json` with these arguments, which must succeed.
    pub(crate) fn build(&self, arguments: &[&str]) -> Value {
        self.run(&[&["build", "--json"], arguments].concat()).json()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output();
        output
            .unwrap_or_else(|error| panic!("{command:?}: {error}"))
            .into()
    }

    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts exit status 1 and that the message holds each of these texts.
    #[track_caller]
    pub(crate) fn failed_with(self, texts: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{}{}", self.stdout, self.stderr);
        self.said(texts)
    }

    /// Asserts that standard error holds each of these texts.
    #[track_caller]
    pub(crate) fn said(self, texts: &[&str]) -> Self {
        for text in texts {
            assert!(
                self.stderr.contains(text),
                "no `{text}` in:\n{}",
                self.stderr
            );
        }
        self
    }

    /// The data of a command that must have succeeded.
    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.succeeded().stdout).unwrap()
    }
}

/// Runs a script in a project's folder, with none of the user's git settings, and returns
/// what it printed.
#[track_caller]
pub(crate) fn shell(project: &Project, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-ec", script]).current_dir(project.dir());
    bash.env("GIT_CONFIG_GLOBAL", "/dev/null");
    for variable in ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"] {
        bash.env(variable, "t");
    }
    Ran::of(&mut bash).succeeded().stdout
}
