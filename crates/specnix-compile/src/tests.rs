//! Keys and hits, with a runner that starts no compiler.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use specnix_base::digest::Digest;
use specnix_cache::Caches;
use specnix_sandbox::{Access, Exit, Finished, Mount, Seen, Usage};
use specnix_store::Store;

use super::action_cache::{ActionCache, LocalCache, ResultStore};
use super::cached_runner::{CachedRunner, NO_INPUTS};
use super::files::{CLOCK_MARKER, RootFiles, Workspace};
use super::schedule::Scheduler;
use super::shipping::Guesser;
use super::{
    Action, Compiler, Compiles, Declined, Execution, Job, Kind, RemoteWait, Runner, Snapshot, Stage,
};

/// A store, a folder that is seen as `/build`, and layers for roots.
pub(super) struct Machine {
    folder: tempfile::TempDir,
    layers: Vec<PathBuf>,
    env: BTreeMap<String, String>,
}

/// Looks at each path that an action has for an argument, and writes its object.
#[derive(Default)]
struct FakeRunner(AtomicUsize);

impl Runner for FakeRunner {
    fn run(&self, job: &Job<'_>, _: Option<&dyn RemoteWait>) -> Result<Execution, Declined> {
        self.0.fetch_add(1, Ordering::Relaxed);
        job.watch(|home, see| {
            for path in &job.action.args[1..] {
                see(Seen::Path(Access::Read, path.into()))?;
            }
            see(Seen::Path(Access::Write, "/build/a.o".into()))?;
            for stream in ["stdout", "stderr"] {
                fs_err::write(home.join(stream), "")?;
            }
            job.snapshot
                .at("/build/a.o", |place| Ok(fs_err::write(place, "object")?))?;
            let (exit, usage) = (Exit::Code(0), Usage::default());
            Ok(Finished { exit, usage })
        })
    }
}

impl Machine {
    pub(super) fn new() -> Self {
        let mut machine = Self {
            folder: tempfile::tempdir().unwrap(),
            layers: Vec::new(),
            env: BTreeMap::new(),
        };
        machine.write("build/a.c", "source");
        machine.add_layer(&[("usr/bin/cc", "#!/usr/bin/sh\n"), ("usr/bin/sh", "shell")]);
        machine.add_layer(&[("usr/include/stdio.h", "header")]);
        machine
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub(super) fn write(&self, path: &str, text: &str) {
        specnix_base::draft::write(&self.path(path), text).unwrap();
    }

    /// Puts a layer of programs on top of the root.
    fn add_layer(&mut self, files: &[(&str, &str)]) {
        let layer = format!("layer{}", self.layers.len());
        for (path, text) in files {
            let path = format!("{layer}/{path}");
            self.write(&path, text);
            let mode = std::os::unix::fs::PermissionsExt::from_mode(0o555);
            fs_err::set_permissions(self.path(&path), mode).unwrap();
        }
        self.layers.insert(0, self.path(&layer));
    }

    fn store(&self) -> Store {
        Store::open(self.path("store")).unwrap()
    }

    pub(super) fn with_snapshot<T>(&self, test: impl FnOnce(&Snapshot<'_>) -> T) -> T {
        let store = self.store();
        let root = RootFiles::new(&self.layers, &LocalCache::open(&store).unwrap()).unwrap();
        fs_err::create_dir_all(self.path("tmp")).unwrap();
        let mounts = ["build", "tmp"].map(|it| Mount::writable(self.path(it), format!("/{it}")));
        let workspace = Workspace::open(&mounts).unwrap();
        test(&Snapshot::new(&root, &workspace, &self.env, &store))
    }

    /// Takes an action through the cache, and says whether it was a hit.
    fn compile(&self, action: &Action) -> Result<bool, Declined> {
        let local = LocalCache::open(&self.store()).unwrap();
        let results = ResultStore::new(local, &Caches::default(), None);
        let compiles = Compiles {
            key: Digest::of("step"),
            name: "a-1-build".into(),
            package: "a".into(),
        };
        let (fake, scheduler) = (FakeRunner::default(), Scheduler::default());
        let (_, completed) = self.with_snapshot(|snapshot| {
            let runner = CachedRunner {
                cache: &ActionCache::open(&results, compiles).unwrap(),
                runner: &fake,
                remote: None,
                guesser: &Guesser::new(&results.local, Digest::of("")),
                snapshot,
                schedule: &scheduler.add_unit(&|| false),
                needs_arch_list: false.into(),
            };
            runner.find_or_run(action.clone(), NO_INPUTS)
        })?;
        assert_eq!(
            completed.reply.files,
            [("/build/a.o".into(), b"object".into())]
        );
        Ok(fake.0.into_inner() == 0)
    }
}

pub(super) fn action() -> Action {
    let args =
        "/usr/bin/cc /build/a.c /build/stdio.h /usr/local/include/stdio.h /usr/include/stdio.h";
    Action {
        compiler: Compiler::Gcc,
        kind: Kind::Step(Stage::Join),
        args: args.split(' ').map(Into::into).collect(),
        env: [("LANG".into(), "C".into())].into(),
        cwd: "/build".into(),
        folder: String::new(),
        inputs: Vec::new(),
        outputs: Vec::new(),
        object: Some("a.o".into()),
        date: Some("1".into()),
        label: "gcc".into(),
        turn: 0,
    }
}

#[test]
fn a_key_keeps_its_value_until_the_version_is_raised() {
    let pinned = "36c5a0de1a3ed3b84c1ec54d57bc4c81c52e71a7bafe37731979af5582b830e6";
    assert_eq!(action().key().to_string(), pinned);
}

#[test]
fn a_key_holds_what_an_action_is_given_and_no_label_turn_or_date() {
    let changed = |change: fn(&mut Action)| {
        let mut other = action();
        change(&mut other);
        other.key() != action().key()
    };
    assert!(changed(|it| it.compiler = Compiler::Clang));
    assert!(changed(|it| it.kind = Kind::Command));
    assert!(changed(|it| it.args.swap(1, 2)));
    assert!(changed(|it| it.env.clear()));
    assert!(changed(|it| it.cwd.push('2')));
    assert!(changed(|it| it.folder.push('2')));
    assert!(changed(|it| it
        .inputs
        .push(("a.ptx".into(), Digest::of("")))));
    assert!(changed(|it| it.outputs.push("a.cubin".into())));
    assert!(changed(|it| it.object = None));
    assert!(!changed(|it| it.label.clear()));
    assert!(!changed(|it| it.turn = 9));
    assert!(!changed(|it| it.date = None));
}

#[test]
fn a_root_counts_only_by_the_files_that_were_read_or_missed() {
    let mut machine = Machine::new();
    assert!(!machine.compile(&action()).unwrap());
    for (path, text, is_hit) in [
        ("usr/lib/libssl.so", "new", true),
        ("usr/include/unused.h", "new", true),
        ("usr/include/stdio.h", "header", true),
        ("usr/include/stdio.h", "changed", false),
        ("usr/local/include/stdio.h", "shadows", false),
        ("usr/bin/sh", "another interpreter", false),
        ("usr/bin/cc", "another compiler", false),
        ("usr/include", "a file that hides the folder", false),
    ] {
        machine.add_layer(&[(path, text)]);
        assert_eq!(machine.compile(&action()).unwrap(), is_hit, "{path}");
        assert!(machine.compile(&action()).unwrap(), "{path}");
    }
}

#[test]
fn each_content_of_the_workspace_has_its_own_result() {
    let machine = Machine::new();
    for (path, text, is_hit) in [
        ("build/a.c", "first", false),
        ("build/a.c", "second", false),
        ("build/a.c", "first", true),
        ("build/unused.h", "new", true),
        ("build/stdio.h", "shadows", false),
    ] {
        machine.write(path, text);
        assert_eq!(machine.compile(&action()).unwrap(), is_hit, "{path}");
    }
}

#[test]
fn dates_count_only_for_an_action_that_spells_one() {
    let mut machine = Machine::new();
    let mut dated = action();
    dated.args.push(CLOCK_MARKER.into());
    let hits = |machine: &Machine| [&action(), &dated].map(|it| machine.compile(it).unwrap());
    assert_eq!(hits(&machine), [false, false]);
    machine.env.insert("SOURCE_DATE_EPOCH".into(), "2".into());
    assert_eq!(hits(&machine), [true, false]);
    let source = std::fs::File::open(machine.path("build/a.c")).unwrap();
    source.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(hits(&machine), [true, false]);
    assert_eq!(hits(&machine), [true, true]);

    machine.env.insert("TZ".into(), "JST-9".into());
    assert!(machine.compile(&dated).is_err());
}
