//! The executor on small graphs. The host's bash, copied into a layer, stands in for a toolchain.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use miette::Diagnostic;
use specnix_base::digest::Digest;
use specnix_build::{Error, Event, Executor, Outcome, Settings};
use specnix_fetch::{Addresses, Download, Fetcher, Origin, PackageFormat};
use specnix_manifest::Mirrors;
use specnix_plan::{Graph, Local, NodeId, Recipe, Run};
use specnix_sandbox::Exit;
use specnix_store::Store;
use tar::EntryType::Regular;

use crate::support::Scratch;
use crate::support::packages::{deb, tarball};
use crate::support::server::Server;

/// A project folder, a store, a loopback mirror, and a graph that has a root.
struct Bench {
    folder: Scratch,
    store: Store,
    fetcher: Fetcher,
    server: Server,
    settings: Settings,
    graph: Graph,
    root: NodeId,
    warnings: Mutex<Vec<String>>,
}

impl Bench {
    fn new() -> Self {
        let folder = Scratch(
            tempfile::Builder::new()
                .prefix("a b,c:é")
                .tempdir()
                .unwrap(),
        );
        let server = Server::start();
        let mut mirrors = Mirrors::default();
        mirrors.insert("mirror", server.url("").parse().unwrap());

        // No tool step runs here, so busybox is never asked for.
        let mut graph = Graph::new(pin("no-busybox", b""));
        let tools = folder.path().join("tools");
        copy_programs(&["bash", "ln", "mkfifo", "sleep"], &tools);
        let layer = Local {
            path: "tools".into(),
            folder: true,
            sha256: specnix_store::nar_hash(&tools).unwrap(),
        };
        let layers = vec![graph.add("tools", Recipe::Local(layer))];
        let mut settings = Settings::new(folder.path());
        settings.jobs = 3.try_into().unwrap();
        Self {
            store: Store::open(folder.path().join("store")).unwrap(),
            fetcher: Fetcher::new(Addresses::only(&mirrors), false),
            root: graph.add("root", Recipe::Root { layers }),
            warnings: Mutex::default(),
            folder,
            server,
            settings,
            graph,
        }
    }

    fn step(&mut self, name: &str, script: &str, inputs: &[(&str, &NodeId)]) -> NodeId {
        let inputs = inputs
            .iter()
            .map(|(name, id)| ((*name).to_owned(), (*id).clone()));
        let run = Run {
            root: Some(self.root.clone()),
            inputs: inputs.collect(),
            env: BTreeMap::from([("PATH".into(), "/bin".into())]),
            script: format!("set -e\n{script}"),
        };
        self.graph.add(name, Recipe::Run(run))
    }

    fn served(&self, name: &str, bytes: &[u8]) -> Download {
        fs_err::write(self.folder.path().join(name), bytes).unwrap();
        self.server.serve(&format!("/{name}"), bytes);
        pin(name, bytes)
    }

    fn with_executor<T>(&self, act: impl FnOnce(Executor<'_>) -> T) -> T {
        let events = |event: Event<'_>| {
            if let Event::Warning(id, text) = event {
                self.warnings.lock().unwrap().push(format!("{id}: {text}"));
            }
        };
        act(Executor::new(
            &self.store,
            &self.fetcher,
            self.settings.clone(),
            &events,
        ))
    }

    fn build(&self, goal: &NodeId) -> Result<Outcome, Error> {
        self.with_executor(|executor| executor.build(&self.graph, std::slice::from_ref(goal)))
    }

    fn path(&self, outcome: &Outcome, id: &NodeId) -> PathBuf {
        self.store.real_path(&outcome.outputs[id].path)
    }

    fn read(&self, outcome: &Outcome, id: &NodeId) -> String {
        fs_err::read_to_string(self.path(outcome, id).join("file")).unwrap()
    }
}

fn pin(path: &str, bytes: &[u8]) -> Download {
    Download {
        origin: Origin::Repository {
            repository: "mirror".into(),
            path: path.into(),
        },
        size: bytes.len() as u64,
        sha256: Digest::of(bytes),
    }
}

pub(crate) fn copy_programs(names: &[&str], layer: &Path) {
    let programs: Vec<_> = names.iter().map(|name| format!("/bin/{name}")).collect();
    let listing = Command::new("ldd").args(&programs).output().unwrap().stdout;
    for word in String::from_utf8(listing).unwrap().split_whitespace() {
        if let Some(relative) = word.trim_end_matches(':').strip_prefix('/') {
            let copy = layer.join(relative);
            fs_err::create_dir_all(copy.parent().unwrap()).unwrap();
            fs_err::copy(Path::new("/").join(relative), copy).unwrap();
        }
    }
}

fn deb_holding(path: &str, text: &str) -> Vec<u8> {
    deb("data.tar", &tarball(&[(Regular, path, 0o644, text)]))
}

fn counts(outcome: &Outcome) -> [usize; 3] {
    [outcome.downloaded, outcome.built, outcome.reused]
}

#[test]
fn a_second_build_does_nothing_and_a_dry_run_foretells_both() {
    let mut bench = Bench::new();
    let file = bench.served("hello.deb", &deb_holding("greeting", "hello"));
    let size = file.size;
    let package = bench.graph.add_package("hello", PackageFormat::Deb, file);
    let goal = bench.step(
        "copy",
        "echo $(</step/a/b/greeting) >/out/file",
        &[("a/b", &package)],
    );
    let forecast = || {
        let goals = [goal.clone()];
        let forecast = bench
            .with_executor(|executor| executor.dry_run(&bench.graph, &goals))
            .unwrap();
        (forecast.download_bytes(), forecast.build, forecast.reused)
    };

    assert_eq!(forecast(), (size, vec![package, goal.clone()], 0));
    let first = bench.build(&goal).unwrap();
    assert_eq!(counts(&first), [1, 2, 0]);
    assert_eq!(bench.read(&first, &goal), "hello\n");

    assert_eq!(forecast(), (0, vec![], 2));
    let second = bench.build(&goal).unwrap();
    assert_eq!(counts(&second), [0, 0, 2]);
    assert_eq!(second.outputs, first.outputs);
    assert_eq!(bench.server.take_requests().len(), 1);
}

#[test]
fn a_root_step_gets_what_the_plan_promises_and_cannot_change_its_inputs() {
    let mut bench = Bench::new();
    let tool = bench.graph.add_text("tool", "#!/bin/bash\necho ran");
    let data = Recipe::Download(bench.served("data", b"data"));
    let data = bench.graph.add("data", data);
    let padding = "# more than a variable may hold\n".repeat(5000);
    let script = format!(
        "{padding}
        for path in /step/data /step/bin/tool /step/new /bin/bash /new; do
            if echo changed >>$path; then exit 1; fi
        done
        echo 'mind this' >/out/warnings
        echo $0 $PWD $UID $SPECNIX_JOBS * $(/step/bin/tool) $(</step/data) $(compgen -e) >/out/file"
    );
    let goal = bench.step("look", &script, &[("bin/tool", &tool), ("data", &data)]);
    let outcome = bench.build(&goal).unwrap();
    assert_eq!(
        bench.read(&outcome, &goal),
        "/step/script /build 1000 3 * ran data PATH PWD SHLVL SPECNIX_JOBS\n"
    );
    assert_eq!(*bench.warnings.lock().unwrap(), ["look: mind this"]);
}

#[test]
fn a_change_that_leaves_an_output_alone_stops_there() {
    let mut bench = Bench::new();
    let mut built_for = |script: &str| {
        let first = bench.step("first", script, &[]);
        let second = bench.step(
            "second",
            "echo $(</step/in/file) >/out/file",
            &[("in", &first)],
        );
        bench.build(&second).unwrap().built
    };
    assert_eq!(built_for("echo one >/out/file"), 2);
    assert_eq!(built_for("echo one >/out/file # a comment"), 1);
    assert_eq!(built_for("echo two >/out/file"), 2);
}

#[test]
fn an_expected_result_that_is_present_needs_no_input_and_no_record() {
    let mut bench = Bench::new();
    let file = bench.served("a.deb", &deb_holding("file", "a"));
    let package = bench.graph.add_package("a", PackageFormat::Deb, file);
    let goal = bench.step("goal", "echo >/out/file", &[("in", &package)]);
    let first = bench.build(&goal).unwrap();
    for (id, output) in &first.outputs {
        bench.settings.expected.insert(output.key, output.hash);
        specnix_store::remove_tree(bench.store.dir().join(format!("records/{}", output.key)))
            .unwrap();
        if *id != goal {
            specnix_store::remove_tree(bench.path(&first, id)).unwrap();
        }
    }
    assert_eq!(counts(&bench.build(&goal).unwrap()), [0, 0, 2]);
}

#[test]
fn an_unexpected_result_fails_with_both_hashes_and_is_not_recorded() {
    let mut bench = Bench::new();
    let goal = bench.step("dice", "echo $SRANDOM$SRANDOM >/out/file", &[]);
    let first = bench.build(&goal).unwrap();
    let recorded = first.outputs[&goal].clone();
    specnix_store::remove_tree(bench.path(&first, &goal)).unwrap();
    bench.settings.expected.insert(recorded.key, recorded.hash);

    let error = bench.build(&goal).unwrap_err();
    let Error::Unexpected { kept, .. } = &error else {
        panic!("{error}");
    };
    let (expected, actual) = (recorded.hash, specnix_store::nar_hash(kept).unwrap());
    assert_eq!(
        error.to_string(),
        format!(
            "dice differs from its recorded result\n  expected {expected}\n  got      {actual}"
        )
    );
    assert_eq!(bench.store.recorded(&recorded.key).unwrap(), Some(expected));
}

#[test]
fn a_failing_step_stops_its_siblings_and_leaves_its_log() {
    let mut bench = Bench::new();
    let slow = bench.step("slow", "sleep 600", &[]);
    let silent = bench.step("silent", "exec &>/dev/null; sleep 600", &[]);
    let failing = bench.step(
        "failing",
        "sleep 0.5; echo first; echo second >/dev/stderr; doxygen",
        &[],
    );
    let goal = bench.step("goal", "", &[("a", &slow), ("b", &silent), ("c", &failing)]);
    let start = Instant::now();
    let Err(Error::Failed(failure)) = bench.build(&goal) else {
        panic!("the step must fail");
    };
    assert!(
        start.elapsed() < Duration::from_mins(9),
        "a sibling ran to its end"
    );
    let last = "/step/script: line 2: doxygen: command not found";
    assert_eq!(failure.exit, Exit::Code(127));
    assert_eq!(
        failure.to_string(),
        format!("failing failed with exit status 127\n  first\n  second\n  {last}")
    );
    let help = failure.help().unwrap().to_string();
    assert!(
        help.contains("`doxygen`") && help.ends_with(failure.log.to_str().unwrap()),
        "{help}"
    );
    assert_eq!(
        fs_err::read_dir(bench.store.dir().join("tmp"))
            .unwrap()
            .count(),
        0
    );

    let edited = bench.step("failing", "true", &[]);
    for (id, current) in [(&failing, true), (&edited, false)] {
        let log = bench.with_executor(|executor| executor.log_of(&bench.graph, id));
        let log = log.unwrap().unwrap();
        assert_eq!(log.current, current);
        assert_eq!(
            fs_err::read_to_string(log.path).unwrap(),
            format!("first\nsecond\n{last}\n")
        );
    }
}

#[test]
fn wrong_inputs_and_outputs_give_clear_errors() {
    let mut bench = Bench::new();
    let absent = bench
        .graph
        .add("absent", Recipe::Download(pin("absent", b"x")));
    bench.served("altered", b"new");
    let altered = bench
        .graph
        .add("altered", Recipe::Download(pin("altered", b"old")));
    let edited = Local {
        path: "altered".into(),
        folder: false,
        sha256: Digest::of("old"),
    };
    let edited = bench.graph.add("edited", Recipe::Local(edited));
    let pipe = bench.step("pipe", "mkfifo /out/warnings", &[]);
    let text = bench.graph.add_text("text", "");
    let climbing = bench.step("climbing", "", &[("../outside", &text)]);
    let hashes = [Digest::of("old").to_string(), Digest::of("new").to_string()];
    for (goal, words) in [
        (absent, vec!["absent was not found", "404"]),
        (
            altered,
            vec!["is not the pinned file", &hashes[0], &hashes[1]],
        ),
        (
            edited,
            vec!["altered changed after", &hashes[0], &hashes[1]],
        ),
        (pipe, vec!["the output of pipe cannot be stored"]),
        (climbing, vec!["cannot have an input named `../outside`"]),
    ] {
        let error = bench.build(&goal).unwrap_err().to_string();
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
}

#[test]
fn a_link_in_place_of_the_warnings_does_not_show_a_file_of_the_host() {
    let mut bench = Bench::new();
    bench.served("private", b"private");
    let private = bench.folder.path().join("private");
    let goal = bench.step(
        "link",
        &format!("ln -s '{}' /out/warnings", private.display()),
        &[],
    );
    bench.build(&goal).unwrap();
    assert!(bench.warnings.lock().unwrap().is_empty());
}

#[test]
fn builds_at_the_same_time_make_nothing_twice() {
    let mut bench = Bench::new();
    let data = Recipe::Download(bench.served("data", b"data"));
    let data = bench.graph.add("data", data);
    let goal = bench.step(
        "slow",
        "sleep 0.3; echo $SRANDOM >/out/file",
        &[("in", &data)],
    );
    let outcomes = thread::scope(|scope| {
        let builds = [(); 4].map(|()| scope.spawn(|| bench.build(&goal).unwrap()));
        builds.map(|build| build.join().unwrap())
    });
    assert_eq!(
        outcomes.iter().map(|outcome| outcome.built).sum::<usize>(),
        1
    );
    assert_eq!(bench.server.take_requests().len(), 1);
    assert!(
        outcomes
            .iter()
            .all(|outcome| outcome.outputs == outcomes[0].outputs)
    );
}
