//! The real binary under faults, in a world so small that each run takes a moment.
//!
//! Its mirror has two packages: busybox, and one made of the host's bash and tools.

mod archives;
mod clock;
mod damage;
mod disk;
mod kills;
mod mirror;
mod overwriting;
mod pins;
mod power_cuts;
mod sharing;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use specnix_store::Store;

use crate::executor::copy_programs;
use crate::locking::archive::Archive;
use crate::support::packages::deb;
use crate::support::server::Server;
use crate::support::{Project, Ran, nonce, shared_store, small_spec, wait_until};

const TOOLS: [&str; 17] = [
    "bash", "basename", "cat", "chmod", "cp", "dirname", "find", "grep", "mkdir", "realpath", "rm",
    "setsid", "sleep", "sort", "tar", "touch", "xargs",
];
/// With one job, the build waits until a test lets it go on. The number of jobs is in no key.
const SCRIPT: &str = "cat %{SOURCE0} >file
if [ $SPECNIX_JOBS = 1 ]; then
  trap '' INT; setsid sleep 600 &
  touch /build/held; until [ -e /build/go ]; do sleep 0.05; done
fi
cat %{SOURCE0} >>file";

static BUSYBOX: LazyLock<Vec<u8>> = LazyLock::new(busybox);
static MIRROR: LazyLock<Mirror> = LazyLock::new(|| mirror(toolbox()));

/// A signed archive.
struct Mirror {
    key: String,
    /// Each with its path.
    files: Vec<(String, Vec<u8>)>,
}

fn mirror(toolbox: Vec<u8>) -> Mirror {
    let mut archive = Archive::with(&[]);
    archive.debs.insert("shell".into(), toolbox);
    archive
        .debs
        .insert("busybox-static".into(), BUSYBOX.clone());
    archive.publish("bookworm", &[]);
    archive.publish("trixie", &["busybox-static 1.37"]);
    let top = archive.path("debian");
    let entries = walkdir::WalkDir::new(&top)
        .sort_by_file_name()
        .into_iter()
        .map(Result::unwrap);
    let files = entries.filter(|it| it.file_type().is_file()).map(|file| {
        let path = file.path().strip_prefix(&top).unwrap().display();
        (format!("/{path}"), fs_err::read(file.path()).unwrap())
    });
    Mirror {
        key: archive.public_key(),
        files: files.collect(),
    }
}

fn toolbox() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    copy_programs(&TOOLS, folder.path());
    let mut files = tar::Builder::new(Vec::new());
    files.append_dir_all(".", folder.path()).unwrap();
    let packed = zstd::encode_all(&*files.into_inner().unwrap(), 1).unwrap();
    deb("data.tar.zst", &packed)
}

/// The real package, by way of the shared store.
fn busybox() -> Vec<u8> {
    let project = Project::of_specs(&[("it", &small_spec("it", "", "touch file"))]);
    project.run(&["fetch", "it"]).succeeded();
    let store = Store::open(shared_store()).unwrap();
    let mut paths = store.paths().unwrap().into_iter();
    let path = paths.find(|it| it.name() == "busybox-static.deb").unwrap();
    fs_err::read(store.real_path(&path)).unwrap()
}

/// A project with a mirror and a store of its own. Both their paths have spaces and accents.
struct World {
    project: Project,
    server: Server,
    /// Part of the store's path, by which its mounts and processes are known.
    mark: String,
}

impl World {
    fn new() -> Self {
        Self::served(&MIRROR)
    }

    fn served(Mirror { key, files }: &Mirror) -> Self {
        let (server, mark) = (Server::start(), nonce());
        for (path, bytes) in files {
            server.serve(path, bytes.clone());
        }
        server.serve("/data.txt", Self::data());
        let mut project = Project::empty();
        project.store = project.path(&format!("disk/störe {mark}: a,b"));
        let manifest = format!(
            "[mirrors]\ndebian = '{}'\n[targets.it]\nspec = 'it.spec'\n\
             [names]\n'specnix(builder)' = []\n'specnix(tools)' = []\n\
             [repositories.trixie]\nkeys = ['''{key}''']\n\
             [repositories.bookworm]\nkeys = ['''{key}''']\nessential = []\n",
            server.url("")
        );
        project.write("specnix.toml", manifest);
        let source = format!("Source0: {}", server.url("/data.txt"));
        project.write("it.spec", small_spec("it", &source, SCRIPT));
        Self {
            project,
            server,
            mark,
        }
    }

    fn data() -> String {
        "sixteen letters\n".repeat(1 << 14)
    }

    /// Builds to the end, and checks the result.
    #[track_caller]
    fn build(&self) -> Value {
        let report = self.project.build(&["it", "-j2"]);
        self.assert_result();
        report
    }

    #[track_caller]
    fn assert_result(&self) {
        assert!(self.project.read("result/share/it/file") == Self::data().repeat(2));
    }

    /// Every path has the content that its name promises, and all that it links to.
    #[track_caller]
    fn assert_sound(&self) {
        self.project.run(&["store", "verify"]).succeeded();
        let views = self.project.stored("paths").into_iter();
        for view in views.filter(|path| path.to_string_lossy().ends_with("-it")) {
            assert!(view.join("share/it/file").exists(), "{}", view.display());
        }
    }

    /// Starts a build with one job, and returns once it is held in the middle of `%install`.
    fn hold(&self, build: &mut Command) -> (Child, PathBuf) {
        let mut build = spawn(build.arg("-j1"));
        let held = || {
            let folders = self
                .project
                .stored("tmp")
                .into_iter()
                .map(|it| it.join("build"));
            folders.into_iter().find(|it| it.join("held").exists())
        };
        wait_until(|| {
            assert!(build.try_wait().unwrap().is_none(), "it ended by itself");
            held().is_some()
        });
        (build, held().unwrap().join("go"))
    }

    /// Whether any process has a folder of the store mounted, or has its working folder here.
    fn is_in_use(&self) -> bool {
        let mut processes = fs_err::read_dir("/proc").unwrap().flatten();
        processes.any(|process| {
            let mounts = fs_err::read_to_string(process.path().join("mountinfo"));
            let folder = fs_err::read_link(process.path().join("cwd"));
            mounts.is_ok_and(|it| it.contains(&self.mark))
                || folder.is_ok_and(|it| it == self.project.dir())
        })
    }
}

fn spawn(command: &mut Command) -> Child {
    let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// Lets a held build go on, and returns its report.
#[track_caller]
fn release(build: Child, go: &Path) -> Value {
    fs_err::write(go, "").unwrap();
    Ran::from(build.wait_with_output().unwrap()).json()
}

/// Returns once a command has said these words.
#[track_caller]
fn hear(child: &mut Child, words: &str) {
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(
        lines.any(|line| line.unwrap().contains(words)),
        "no `{words}`"
    );
}
