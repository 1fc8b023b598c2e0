//! Remote builders over a real sshd on loopback, and `--to-nix`.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::support::nix::Nix;
use crate::support::{Project, Ran, Scratch, free_port, nonce, repository, small_spec};

/// Builders that share one ssh configuration.
struct Farm {
    folder: Scratch,
    nix: Nix,
    servers: Vec<Child>,
    /// The value of `--builders`.
    list: String,
}

impl Farm {
    fn of(names: &[&str]) -> Self {
        let mut farm = Self {
            folder: Scratch::new(),
            nix: Nix::new(),
            servers: Vec::new(),
            list: String::new(),
        };
        for name in names {
            farm.start(name);
            let address = fs_err::read_to_string(farm.path(&format!("{name}.machine"))).unwrap();
            farm.list += &[address.trim(), " x86_64-linux - 2;"].concat();
        }
        farm
    }

    fn start(&mut self, name: &str) {
        let mut command = Command::new(repository("tests/tools/builder.sh"));
        command.arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("openssh-server"));
        command.arg(self.folder.path());
        command.args([name, &free_port().to_string()]);
        self.nix.prepare(&mut command);
        let mut server = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(server.stderr.take().unwrap()).lines();
        self.servers.push(server);
        let mut said = String::new();
        while !said.contains("Server listening") {
            said += &lines.next().unwrap_or_else(|| panic!("{said}")).unwrap();
        }
        thread::spawn(|| lines.map_while(Result::ok).count());
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, project: &Project, arguments: &[&str]) -> Command {
        let mut command = project.command(&["build", "--json", "--builders", &self.list]);
        let config = self.path("ssh_config");
        command.env("NIX_SSHOPTS", format!("-F {}", config.display()));
        self.nix.prepare(command.args(arguments));
        command
    }

    /// Nix holds a lock beside the output of a running build.
    fn is_running_a_step(&self, name: &str) -> bool {
        let locks = self
            .path(name)
            .join("root/nix/store/*-specnix-????????????????.lock");
        glob::glob(locks.to_str().unwrap()).unwrap().count() > 0
    }

    fn kill(&mut self, index: usize) {
        self.servers[index].kill().unwrap();
        self.servers[index].wait().unwrap();
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        (0..self.servers.len()).for_each(|index| self.kill(index));
    }
}

fn count(report: &Value, builder: usize, what: &str) -> u64 {
    report["builders"][builder][what].as_u64().unwrap()
}

#[test]
fn compiles_give_the_same_bytes_on_builders_and_outlive_the_death_of_one() {
    let script = fs_err::read_to_string(repository("tests/data/builders/compiles.sh")).unwrap();
    let script = format!("mkdir /build/{0}\ncd /build/{0}\n{script}", nonce());
    let requires = "BuildRequires: gcc-c++ cuda-nvcc-12-6 cuda-cudart-devel-12-6";
    let project = Project::of_specs(&[("demo", &small_spec("demo", requires, &script))]);
    let mut farm = Farm::of(&["lasting", "dying"]);

    let mut command = farm.command(&project, &["demo"]);
    let build = thread::spawn(move || Ran::of(&mut command));
    while !farm.is_running_a_step("dying") && !build.is_finished() {
        thread::sleep(Duration::from_millis(10));
    }
    farm.kill(1);
    let ran = build.join().unwrap().succeeded();
    assert_eq!(ran.stderr.matches("warning: the builder").count(), 1);
    let report = ran.said(&["the builder ssh-ng://dying failed"]).json();
    assert!(count(&report, 1, "lost") > 0, "{report}");
    assert_eq!(count(&report, 0, "lost"), 0);
    assert!(count(&report, 0, "compiles") >= 4, "{report}");
    // No scan finds the file of an `.incbin`, so that was not sent at first. A builder has the whole
    // root, and a file that a step lacked is sent from then on. So each step is redone at most once
    // for each file that its command need not name: `data`, `one.h`, and both `k.cu` and `twice.h`
    // for each of nvcc's six steps after preprocessing.
    let redone = count(&report, 0, "redone");
    assert!((1..=2 + 2 * 6).contains(&redone), "{report}");
    assert_eq!(report["device_compiles"]["run"], 2);

    // What they gave is in the compile cache, with the list of what it read.
    project.edit("demo.spec", "return 1;", "return 2;");
    assert_eq!(project.build(&["demo"])["device_compiles"]["reused"], 2);
    let why = project.run(&["why", "--json", "demo"]).json();
    let compiles = why["steps"][0]["compiles"].as_array().unwrap();
    let units: Vec<_> = compiles.iter().map(|it| &it["unit"]).collect();
    assert_eq!(units, ["plain.c"]);
}

#[test]
fn steps_that_are_ready_together_travel_as_one_derivation() {
    let (case, farm) = (crate::support::case::Case::gcc(), Farm::of(&["only"]));
    // The first compile shows that the guesses hold.
    case.write("for n in 1 2 3; do echo \"int f$n;\" >$n.c; done; gcc -c 1.c; gcc -c 2.c & gcc -c 3.c; wait");
    let mut command = farm.command(&case.project, &[&case.name, "--send", "compiles"]);
    let ran = Ran::of(command.env("SPECNIX_LOG", "specnix_remote=debug"));
    assert_eq!(
        count(
            &ran.said(&["sending a batch count=2"]).json(),
            0,
            "compiles"
        ),
        3
    );
}

#[test]
fn a_package_gives_the_same_bytes_and_the_same_failure_on_a_builder() {
    let look_around = "cp %{SOURCE0} .\n\
        { id; uname -n; umask; stat -c '%%a %%n' /tmp /out /step/*; ls /dev; } >seen";
    let project = Project::of_specs(&[("demo", "")]);
    project.write("note", "a source\n");
    let write = |more: &str| {
        let script = format!("# {}\n{look_around}\n{more}", nonce());
        project.write("demo.spec", small_spec("demo", "Source0: note", &script));
    };
    let mut farm = Farm::of(&["only"]);

    write("echo made' 'there");
    let there = Ran::of(&mut farm.command(&project, &["demo", "-v"]));
    let there = there.said(&["demo> made there"]).json();
    assert_eq!(count(&there, 0, "packages"), 1);
    assert!(project.run(&["log", "demo"]).stdout.contains("made there"));

    write("echo no' 'good; false");
    let failed = Ran::of(&mut farm.command(&project, &["demo"]));
    let failed = failed.failed_with(&["no good", "%install failed here"]);
    assert!(!failed.stderr.contains("the builder"));

    farm.kill(0);
    write("");
    let here = Ran::of(&mut farm.command(&project, &["demo"]));
    let here = here.said(&["the builder ssh-ng://only failed"]).json();
    assert_eq!(
        (count(&here, 0, "packages"), count(&here, 0, "lost")),
        (0, 1)
    );
    assert_eq!(
        here["targets"][0]["payloads"],
        there["targets"][0]["payloads"]
    );
}

#[test]
fn builders_without_nix_or_with_a_wrong_list_are_an_error() {
    let project = Project::of_specs(&[("demo", &small_spec("demo", "", ""))]);
    let mut command = project.command(&["build", "demo", "--builders", "/a/store"]);
    Ran::of(command.env("PATH", "")).failed_with(&["`nix`", "on PATH"]);
    let wrong = project.run(&["build", "demo", "--builders", "/a/store - - many"]);
    wrong.failed_with(&["--builders, line 1: `many`"]);
}

#[test]
fn after_to_nix_nix_builds_nothing_whether_the_target_is_recorded_or_not() {
    let project = Project::locked();
    project.write("base.spec", small_spec("base", "", "echo below >note"));
    project.write(
        "top.spec",
        small_spec("top", "Requires: base", "echo above >note"),
    );
    project.run(&["init"]).succeeded();
    let mut paths = Vec::new();
    for lock in [
        &["lock"][..],
        &["lock", "--results", "base"],
        &["lock", "--results"],
    ] {
        project.run(lock).succeeded();
        // This Nix has none of the downloads, so it would fail if it had anything to build.
        let nix = Nix::new();
        let ran = nix
            .around(project.command(&["build", "top", "--to-nix"]))
            .succeeded();
        let mut collect = Command::new("nix-store");
        collect.arg("--gc");
        nix.around(collect).succeeded();

        let view = nix.path_of(&project, "top");
        ran.said(&[&format!("Nix has top at {}", view.as_str().unwrap())]);
        for (name, note) in [("base", "below\n"), ("top", "above\n")] {
            let file = nix.real(&view).join(format!("share/{name}/note"));
            assert_eq!(fs_err::read_to_string(file).unwrap(), note);
        }
        assert!(
            nix.real(&nix.path_of(&project, "top.payloads.top"))
                .is_dir()
        );
        assert!(!paths.contains(&view));
        paths.push(view);
    }
}
