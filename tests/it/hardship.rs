//! The real binary when it is killed, runs out of disk or memory, or may not make a sandbox;
//! and the commands that look after a store.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use specnix_store::Store;

use crate::support::case::Case;
use crate::support::nix::Nix;
use crate::support::server::{Reply, Server};
use crate::support::{Project, Ran, nonce, shared_store, small_spec, wait_until};

/// A project with a store of its own, which borrows a build root from the shared one by links.
struct Isolated(Project);

impl Isolated {
    fn new(preamble: &str, install: &str) -> Self {
        let mut project = Project::of_specs(&[("it", &small_spec("it", "", "touch file"))]);
        project.build(&["it"]);
        project.write("it.spec", small_spec("it", preamble, install));

        let shared = Store::open(shared_store()).unwrap();
        let own = Store::open(project.path("store")).unwrap();
        crate::support::copy(&shared.dir().join("records"), &own.dir().join("records"));
        for path in shared.paths().unwrap() {
            symlink(shared.real_path(&path), own.real_path(&path)).unwrap();
        }
        own.dir().clone_into(&mut project.store);
        Self(project)
    }

    fn start(&self, arguments: &[&str]) -> Child {
        let mut command = self.0.command(arguments);
        command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Kills a build that is under way. The next must succeed, and clear what was left.
    fn kill_then_build(&self, mut build: Child, before_next: impl FnOnce()) -> serde_json::Value {
        assert!(build.try_wait().unwrap().is_none(), "it ended by itself");
        build.kill().unwrap();
        build.wait().unwrap();
        assert!(!self.0.stored("tmp").is_empty());
        before_next();
        let report = self.0.build(&["it", "-j2"]);
        assert_eq!(self.0.stored("tmp"), [] as [PathBuf; 0]);
        report
    }
}

fn is_running(word: &str) -> bool {
    let processes = fs_err::read_dir("/proc").unwrap().flatten();
    let mut commands =
        processes.filter_map(|it| fs_err::read_to_string(it.path().join("cmdline")).ok());
    commands.any(|command| command.contains(word))
}

/// Runs specnix as root of new user and mount namespaces, after a script that changes them.
fn after_changing_namespaces(project: &Project, script: &str, arguments: &[&str]) -> Ran {
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        &format!("{script}; exec \"$@\""),
        "sh",
    ]);
    Ran::of(project.through(&mut command, arguments))
}

#[test]
fn a_build_succeeds_after_a_kill_during_a_download() {
    let server = Server::start();
    let body = nonce().repeat(1 << 17);
    server.serve("/data.txt", body.clone());
    let source = format!("Source0: {}", server.url("/data.txt"));
    let isolated = Isolated::new(&source, "cp %{SOURCE0} file");
    isolated.0.run(&["lock"]).succeeded();
    for path in isolated.0.stored("paths") {
        if path.to_string_lossy().ends_with("-data.txt") {
            specnix_store::remove_tree(path).unwrap();
        }
    }

    server.reply("/data.txt", &[Reply::Stall(body.clone().into())]);
    let build = isolated.start(&["build", "it"]);
    let has_bytes = |scratch: &PathBuf| {
        scratch
            .join("out")
            .metadata()
            .is_ok_and(|it| it.is_file() && it.len() > 0)
    };
    wait_until(|| isolated.0.stored("tmp").iter().any(has_bytes));
    let report = isolated.kill_then_build(build, || server.serve("/data.txt", body.clone()));
    assert_eq!(report["steps"]["downloaded"], 1);
    assert!(isolated.0.read("result/share/it/file") == body);
}

#[test]
fn a_build_succeeds_after_a_kill_during_an_unpack() {
    let isolated = Isolated::new("", &format!("echo {} | cat >file", nonce()));
    let mut paths = isolated.0.stored("paths");
    paths.retain(|path| path.to_string_lossy().contains("-coreutils-") && path.is_dir());
    for path in &paths {
        fs_err::remove_file(path).unwrap();
    }

    // The kernel kills it at the package's first large file, once planning has no more to write.
    let project = &isolated.0;
    project.build(&["it", "--dry-run"]);
    let mut limited = Command::new("prlimit");
    limited.args(["--fsize=100000", "--core=0"]);
    let killed = Ran::of(project.through(&mut limited, &["build", "it"]));
    assert_eq!(killed.code, None, "{}", killed.stderr);
    let is_halfway = |it: &PathBuf| it.join("out/usr").exists();
    assert!(project.stored("tmp").iter().any(is_halfway));
    project.build(&["it", "-j2"]);
    assert_eq!(project.stored("tmp"), [] as [PathBuf; 0]);
    assert!(paths.iter().any(|path| path.join("usr/bin/cat").exists()));
}

#[test]
fn a_kill_during_a_build_ends_its_processes_and_the_next_build_succeeds() {
    // The number of jobs is in no key, so both builds attempt the same step.
    let seconds = format!("600.{}", fastrand::u64(..));
    let script = format!(
        "echo half >file\n\
         if [ $SPECNIX_JOBS = 1 ]; then setsid sleep {seconds} & echo waiting; wait; fi\n\
         echo whole >file"
    );
    let isolated = Isolated::new("", &script);
    let mut build = isolated.start(&["build", "it", "-j1", "-v"]);
    let mut lines = BufReader::new(build.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("> waiting")));
    wait_until(|| is_running(&seconds));
    isolated.kill_then_build(build, || wait_until(|| !is_running(&seconds)));
    assert_eq!(isolated.0.read("result/share/it/file"), "whole\n");
}

#[test]
fn a_full_disk_is_named() {
    let isolated = Isolated::new("", "head -c 100M /dev/zero >file");
    let on_a_small_disk = "mkdir small; mount -t tmpfs -o size=32m tmpfs small; cp -RT store small";
    after_changing_namespaces(
        &isolated.0,
        on_a_small_disk,
        &["build", "it", "--store", "small"],
    )
    .failed_with(&["ran out of disk space", "specnix store gc"]);
}

#[test]
fn a_lack_of_memory_is_named() {
    let script = "ulimit -v 100000; dd if=/dev/zero of=file bs=200M count=1";
    let project = Project::of_specs(&[("it", &small_spec("it", "", script))]);
    project
        .run(&["build", "it"])
        .failed_with(&["ran out of memory", "-j N"]);
}

#[test]
fn blocked_namespaces_are_named_with_their_fix_before_any_download() {
    let mut project = Project::of_specs(&[("it", &small_spec("it", "", "touch file"))]);
    project.store = project.path("store");
    for (change, words) in [
        (
            "echo 0 >/proc/sys/user/max_user_namespaces",
            [
                "no more namespaces are allowed",
                "sysctl user.max_user_namespaces=",
            ],
        ),
        (
            "mount --bind /dev/null /proc/version",
            ["parts of /proc are masked", "systempaths=unconfined"],
        ),
    ] {
        after_changing_namespaces(&project, change, &["build", "it", "--offline"])
            .failed_with(&words);
        let doctor = after_changing_namespaces(&project, change, &["doctor"]);
        let printed = doctor.failed_with(&["problem"]).stdout;
        assert!(words.iter().all(|word| printed.contains(word)), "{printed}");
    }
}

#[test]
fn a_result_survives_collection_and_damage_to_it_is_found_and_repaired() {
    // The nonce keeps the file that is damaged below out of the shared store.
    let isolated = Isolated::new("", &format!("echo good >file; echo {} >other", nonce()));
    let project = &isolated.0;
    project.build(&["it"]);
    let before = isolated.0.stored("paths").len();
    let gc = ["store", "gc", "--max-size", "0", "--json"];
    let garbage = project.run(&[&gc[..], &["--dry-run"]].concat()).json();
    assert_eq!(isolated.0.stored("paths").len(), before);
    let collected = project.run(&gc).json();
    assert_eq!(collected, garbage);

    let info = project.run(&["store", "info", "--json"]).json();
    let deleted = garbage["paths"].as_array().unwrap().len();
    assert_eq!(info["paths"], before - deleted);
    assert!(garbage["paths"].to_string().contains("-coreutils-"));
    assert_eq!(info["roots"][0], project.path("result").to_str().unwrap());
    assert_eq!(project.read("result/share/it/file"), "good\n");
    assert_eq!(project.build(&["it", "--offline"])["steps"]["built"], 0);

    // A borrowed path is a link, and so would count as damaged.
    for path in isolated.0.stored("paths") {
        if let Ok(borrowed) = fs_err::read_link(&path) {
            fs_err::remove_file(&path).unwrap();
            specnix_store::copy_tree(&borrowed, &path).unwrap();
        }
    }
    project
        .run(&["store", "verify"])
        .succeeded()
        .said(&[": 0 damaged"]);

    Ran::of(
        Command::new("chmod")
            .arg("u+w")
            .arg(project.path("result/share/it/file")),
    )
    .succeeded();
    project.write("result/share/it/file", "evil\n");
    // Records of the first release name no inputs, so a repair would take their paths too.
    for record in project.stored("records") {
        if !fs_err::read_to_string(&record).unwrap().contains("inputs") {
            fs_err::remove_file(record).unwrap();
        }
    }
    project
        .run(&["store", "verify"])
        .failed_with(&["1 damaged", "--repair"]);
    project
        .run(&["store", "verify", "--repair"])
        .succeeded()
        .said(&["deleted 2 paths"]);
    assert!(!project.path("result").exists());
}

#[test]
fn compiles_are_cached_in_a_store_with_an_odd_path_until_a_limit_takes_them() {
    let script = format!(
        "echo 'int v{};' >/build/a.c; gcc -c /build/a.c -o file",
        nonce()
    );
    // This puts the compiler among the paths to borrow.
    let case = Case::gcc();
    case.build("true");
    let isolated = Isolated::new(&case.requires, &script);
    let project = &isolated.0;
    project.build(&["it"]);
    let gc = |limit: &[&str]| {
        project
            .run(&[&["store", "gc", "--json"], limit].concat())
            .json()
    };
    assert_eq!(gc(&[])["compile_bytes"], 0);
    assert_eq!(gc(&["--older-than", "1 day"])["compile_bytes"], 0);
    assert!(gc(&["--max-size", "0"])["compile_bytes"].as_u64() > Some(0));
    // The folders that one collection has emptied go with the next.
    gc(&[]);
    assert!(!project.store.join("cache/compile-2").exists());
    assert!(project.path("result/share/it/file").exists());
}

#[test]
fn doctor_finds_the_store_and_the_sandbox_in_order() {
    let project = Project::new("[mirrors]\ndebian = 'file:///debian'\n");
    let findings = project.run(&["doctor", "--json"]).json();
    for (index, subject) in ["store", "sandbox", "debian"].into_iter().enumerate() {
        assert_eq!(findings[index]["subject"], subject);
        assert_eq!(findings[index]["state"], "ok");
    }
}

#[test]
fn doctor_warns_of_an_old_driver_and_of_nixs_settings_and_still_succeeds() {
    let project =
        Project::new("[mirrors]\ndebian = 'file:///debian'\nconda-forge = 'file:///conda'\n");
    project.write("driver/libcuda.so.470.256.02", b"\x7fELF\x02");
    symlink("libcuda.so.470.256.02", project.path("driver/libcuda.so.1")).unwrap();
    let mut env = Command::new("env");
    env.env("LD_LIBRARY_PATH", project.path("driver"));
    project.through(env.arg("NIX_CONFIG=sandbox = false"), &["doctor"]);
    let printed = Nix::new().around(env).succeeded().stdout;
    for words in [
        "warning libcuda",
        "needs 525",
        "warning nix.conf",
        "sandbox = true",
    ] {
        assert!(printed.contains(words), "{printed}");
    }
}
