//! `run` and `shell`: what a command sees, and how it ends.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::case::Case;
use crate::support::nix::Nix;
use crate::support::{Project, Ran, repository, small_spec};

/// A program that needs a library of another spec.
fn greeter() -> Project {
    let project = Project::empty();
    project.copy("examples/two-specs", "");
    project.copy("specnix.lock", "specnix.lock");
    project
}

fn plain(preamble: &str) -> Project {
    Project::of_specs(&[("plain", &small_spec("plain", preamble, "touch file"))])
}

fn bash(project: &Project, script: &str) -> Command {
    project.command(&["run", "plain", "bash", "-ec", script])
}

#[test]
fn a_result_runs_without_the_compiler_and_the_shell_compiles_against_it() {
    let project = greeter();
    let greeting = project.run(&["run", "greeter"]).succeeded().stdout;
    assert!(greeting.to_lowercase().contains("hello"), "{greeting}");
    let ran = project.run(&["run", "greeter", "gcc", "--version"]);
    assert_eq!(ran.code, Some(127));
    ran.said(&["`gcc`", "specnix shell"]);

    let compile = "cc greeter/main.c -lgreet -o mine && ./mine";
    let mut shell = project.command(&["shell", "greeter", "--", "sh", "-c", compile]);
    assert_eq!(Ran::of(&mut shell).succeeded().stdout, greeting);
    let ran = project.run(&["run", "greeter", "./mine"]);
    assert_eq!(ran.succeeded().stdout, greeting);
    project
        .run(&["run", "libgreet"])
        .failed_with(&["has no program"]);
}

#[test]
fn a_rocm_shell_has_fedoras_names_and_the_programs_that_find_the_gpu() {
    let case = Case::hip("trixie");
    case.write("true");
    let script = "amdclang++ -dumpversion; cd /usr/lib64/rocm/llvm/bin; head -c4 amdgpu-arch";
    let ran = case
        .project
        .run(&["shell", &case.name, "sh", "-ec", script]);
    let said = ran.succeeded().stdout;
    assert!(said.starts_with("17.") && said.ends_with("ELF"), "{said}");
}

#[test]
fn the_command_keeps_its_user_variables_and_folder_but_not_the_hosts_files() {
    let project = plain("");
    let elsewhere = tempfile::tempdir_in("/var/tmp").unwrap();
    let script = "echo $(id -u) $MINE ${CPATH-none} \"$PWD\" >seen; \
                  test -e /usr/share/plain/file; test ! -e \"$OTHER\"; test ! -e /usr/bin/git";
    // Root takes another way in than a plain user does.
    let mut command = Command::new("unshare");
    command.args(["--map-user=4321", "--map-group=4321"]);
    project.through(&mut command, &["run", "plain", "bash", "-ec", script]);
    command.env("MINE", "kept").env("CPATH", "/opt/include");
    command
        .env("OTHER", elsewhere.path())
        .env("HOME", "/home/some one");
    Ran::of(&mut command).succeeded();
    let here = project.dir().display();
    assert_eq!(project.read("seen"), format!("4321 kept none {here}\n"));

    let file = elsewhere.path().join("made");
    let [folder, made] = [elsewhere.path(), &file].map(|it| it.to_str().unwrap());
    project
        .run(&["run", "plain", "--share", folder, "touch", made])
        .succeeded();
    assert!(file.exists());
    let hiding = project.run(&["run", "plain", "--share", "/usr/lib", "true"]);
    hiding.failed_with(&["/usr/lib cannot be shared"]);
}

/// Tries to write in many places, and prints the name of each file that it could write.
const WRITES: &str = "for file in ~/checkpoint.pt ~/.cache/kernels ../beside ../../above \
    /var/tmp/file /run/file /run/gpu-driver/file /file; do \
    mkdir -p ${file%/*} 2>/dev/null || :; ! touch $file 2>/dev/null || echo $file; done";

#[test]
fn a_write_is_kept_or_it_fails() {
    let project = plain("");
    project.build(&["plain", "-o", "built"]);
    let outer = tempfile::tempdir_in("/var/tmp").unwrap();
    let (home, here) = (outer.path().join("home"), outer.path().join("home/work"));
    fs_err::create_dir_all(&here).unwrap();
    crate::support::copy(project.dir(), &here);
    for (command, home, count) in [
        ("run", &home, 3),
        ("shell", &home, 3),
        ("run", &home.join("../none"), 0),
    ] {
        let mut command = project.command(&[command, "plain", "bash", "-ec", WRITES]);
        command.env("HOME", home);
        let written = Ran::of(command.current_dir(&here)).succeeded().stdout;
        for file in written.lines() {
            assert!(here.join(file).exists(), "{file} is lost");
        }
        assert_eq!(written.lines().count(), count, "{written}");
    }
}

#[test]
fn a_shell_leaves_the_users_history_whole() {
    let project = plain("");
    project.build(&["plain"]);
    let history = "an old command\n".repeat(2000);
    project.write(".bash_history", &history);
    let mut shell = project.command(&["shell", "plain", "bash", "--norc", "-i"]);
    Ran::of(shell.env("HOME", project.dir())).succeeded();
    assert!(project.read(".bash_history") == history);
}

/// Makes `ld.so.cache` in the current folder, for two drivers of which `$1` is the first.
///
/// It then prints which of them the host's loader takes with that cache, which it leaves in place.
const TWO_DRIVERS: &str = r#"
    for name in compat system; do
        mkdir -p $name
        echo "const char *name = \"driver of $name\";" |
            cc -shared -fPIC -xc - -Wl,-soname,libcuda.so.1 -o $name/libcuda.so.1
    done
    printf '%s\n' "$PWD/$1" "$PWD/compat" "$PWD/system" >ld.so.conf
    /sbin/ldconfig -X -i -c "$2" -f ld.so.conf -C "$PWD/ld.so.cache"
    mount --bind ld.so.cache /etc/ld.so.cache
    LD_PRELOAD=libcuda.so.1 grep -om1 '[a-z]*/libcuda.so.1' /proc/self/maps
    shift 2
"#;

#[test]
fn the_driver_is_the_one_that_the_hosts_loader_takes() {
    let project = plain("");
    let script = format!(
        "{TWO_DRIVERS} \"$1\" doctor | grep -o '[a-z]*/libcuda.so.1'\n\
         \"$1\" run plain grep -ao 'driver of [a-z]*' /run/gpu-driver/lib/libcuda.so.1"
    );
    for (first, format) in [("compat", "new"), ("system", "new"), ("compat", "compat")] {
        let mut command = Command::new("unshare");
        command.args(["-Urm", "sh", "-ec", &script, "-", first, format]);
        project
            .through(&mut command, &[])
            .env_remove("LD_LIBRARY_PATH");
        assert_eq!(
            Ran::of(&mut command).succeeded().stdout,
            format!("{first}/libcuda.so.1\n{first}/libcuda.so.1\ndriver of {first}\n")
        );
    }
}

#[test]
fn the_flakes_app_takes_that_driver_too_and_loses_no_write() {
    let (project, nix) = (plain(""), Nix::new());
    project.run(&["init"]).succeeded();
    nix.fetch(&project, "plain");
    let home = tempfile::tempdir_in("/var/tmp").unwrap();
    let here = home.path().join("work");
    crate::support::copy(project.dir(), &here);
    let script = format!(
        "{TWO_DRIVERS} exec \"$@\" /bin/sh -ec 'nix run path:.#plain -- bash -ec \"$INSIDE\"'"
    );
    let mut command = Command::new("unshare");
    command.args(["-Urm", "sh", "-ec", &script, "-", "compat", "new"]);
    command.arg(repository("tests/data/nix/bare-root.sh"));
    command.arg(crate::installed::flake::busybox(&project));
    let driver = "grep -ao 'driver of [a-z]*' /run/gpu-driver/lib/libcuda.so.1";
    command.env("INSIDE", format!("{driver}; {WRITES}"));
    command.env("BARE_HOME", home.path()).current_dir(&here);
    let said = nix.around(command).succeeded().stdout;
    let lines: Vec<_> = said.lines().collect();
    assert_eq!(lines[..2], ["compat/libcuda.so.1", "driver of compat"]);
    assert_eq!(lines.len(), 2 + 3, "{said}");
    assert!(lines[2..].iter().all(|file| here.join(file).exists()));
}

#[test]
fn status_signals_input_and_the_terminal_are_the_commands_own() {
    let project = plain("");
    assert_eq!(Ran::of(&mut bash(&project, "exit 42")).code, Some(42));
    let help = project.run(&["run", "plain", "ls", "--help"]).succeeded();
    assert!(help.stdout.starts_with("Usage: ls"));

    let ended_by = |script: &str, signal| {
        let mut command = bash(&project, script);
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let _input = child.stdin.take();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "ready");
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap()
    };
    let trapped = ended_by("trap 'exit 7' TERM; echo ready; read -r", Signal::TERM);
    assert_eq!(trapped.code(), Some(7));
    let killed = ended_by("echo ready; exec cat", Signal::USR1);
    assert_eq!(killed.signal(), Some(libc::SIGUSR1));

    project.write(
        "typed",
        "[[ $- == *m* ]] && : </dev/tty && exit 5\nexit 1\n",
    );
    let in_terminal = "SHELL=/bin/sh exec script -qec \"'$0' $*\" /dev/null <typed";
    let mut terminal = Command::new("sh");
    terminal.args(["-c", in_terminal]);
    let ran = Ran::of(project.through(&mut terminal, &["shell", "plain"]));
    assert_eq!(ran.code, Some(5), "{}", ran.stdout);
    assert!(ran.stdout.contains("[plain] "), "{}", ran.stdout);
}

#[test]
fn of_the_hosts_libraries_only_the_real_driver_is_shown_and_an_old_one_is_explained() {
    let project = plain("Requires: cuda-cudart-12-6\nRequires: some-daemon");
    project.write("stubs/libcuda.so.1", b"\x7fELF\x02 stub");
    project.write("lib32/libcuda.so.1", b"\x7fELF\x01 narrow");
    project.write("lib/libcuda.so.470.57.02", b"\x7fELF\x02 real");
    project.write("lib/libnvidia-ml.so.1", b"\x7fELF\x02");
    project.write("lib/libother.so.1", b"\x7fELF\x02");
    symlink("libcuda.so.470.57.02", project.path("lib/libcuda.so.1")).unwrap();
    let folders = ["stubs", "lib32", "lib"].map(|it| project.path(it));

    let script = "cd ${LD_LIBRARY_PATH%%:*}; grep -q real libcuda.so.1; test -e libnvidia-ml.so.1; \
                  test ! -e libother.so.1; test -e $CUDA_HOME/lib64/libcudart.so.12; \
                  echo $LD_LIBRARY_PATH";
    let mut command = bash(&project, script);
    command.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    let ran = Ran::of(&mut command).succeeded();
    let ran = ran.said(&[
        "driver is 470.57.02",
        "CUDA 12.6 needs 525",
        "lacks some-daemon",
    ]);
    let expected = "/run/gpu-driver/lib:/usr/lib64:/usr/local/cuda-12.6/lib64\n";
    assert_eq!(ran.stdout, expected);
}

#[test]
fn native_is_what_the_drivers_program_reports_with_each_chips_own_instructions() {
    let install = "echo %{gpu_target_arch} >arches";
    let spec = small_spec("plain", "%global gpu_target_arch 52", install);
    let project = Project::of_specs(&[("plain", &spec)]);
    let with_answer = |answer: &str| {
        project.write("bin/nvidia-smi", format!("#!/bin/sh\nprintf '{answer}'\n"));
        let runnable = PermissionsExt::from_mode(0o755);
        fs_err::set_permissions(project.path("bin/nvidia-smi"), runnable).unwrap();
        let arguments = [
            "run",
            "plain",
            "--arch",
            "native",
            "cat",
            "/usr/share/plain/arches",
        ];
        Ran::of(project.command(&arguments).env("PATH", project.path("bin")))
    };
    assert_eq!(
        with_answer("9.0\\n8.6\\n12.0\\n9.0\\n").succeeded().stdout,
        "86;90a;120a\n"
    );
    with_answer("No devices were found").failed_with(&["No devices were found", "--arch 90"]);
}
