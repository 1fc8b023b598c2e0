//! Machines that restrict what a process may do: containers, and WSL.

use std::process::Command;

use crate::support::case::Case;
use crate::support::{Project, Ran, nonce, repository, small_spec};

/// What the shipped profile allows beyond Docker's own.
const FOR_THE_SANDBOX: [&str; 7] = [
    "mount",
    "mount_setattr",
    "pivot_root",
    "setdomainname",
    "sethostname",
    "umount2",
    "unshare",
];

/// Runs specnix under its own seccomp profile, less these system calls.
fn confined(project: &Project, denied: &[&str], arguments: &[&str]) -> Ran {
    let mut profile = project.run(&["doctor", "--seccomp-profile"]).json();
    for rule in profile["syscalls"].as_array_mut().unwrap() {
        let names = rule["names"].as_array_mut().unwrap();
        names.retain(|it| !denied.contains(&it.as_str().unwrap()));
    }
    project.write("profile.json", profile.to_string());
    let mut command = Command::new(repository("tests/tools/under-seccomp.py"));
    Ran::of(project.through(command.arg("profile.json"), arguments))
}

#[test]
fn the_seccomp_profile_allows_a_cached_compile_and_a_run_and_no_call_to_spare() {
    let case = Case::gcc();
    case.write("echo 'int main() {}' >a.c; gcc -c a.c; gcc a.o -o $out/a");
    let (project, name) = (&case.project, case.name.as_str());
    confined(project, &[], &["build", name]).succeeded();
    assert!(case.why().contains("never compiled"), "{}", case.why());
    confined(
        project,
        &[],
        &["run", name, &format!("/usr/share/{name}/a")],
    )
    .succeeded();
    for call in FOR_THE_SANDBOX {
        let printed = confined(project, &[call], &["doctor"]).stdout;
        assert!(printed.contains("PROBLEM sandbox"), "{call}: {printed}");
    }
}

#[test]
fn doctor_says_what_a_container_lacks_and_what_works_all_the_same_does() {
    let text = nonce();
    let spec = small_spec("it", "", &format!("echo {text} >file"));
    let mut project = Project::of_specs(&[("it", &spec)]);
    let printed = confined(&project, &FOR_THE_SANDBOX, &["doctor"]).stdout;
    for words in [
        "a seccomp filter",
        "--seccomp-profile >specnix.json",
        "`specnix cached -- COMMAND` still",
        "ok      compiles",
    ] {
        assert!(printed.contains(words), "{printed}");
    }
    for call in ["seccomp", "process_vm_readv"] {
        let printed = confined(&project, &[call], &["doctor"]).stdout;
        assert!(printed.contains("cannot be watched"), "{printed}");
    }

    project.run(&["cache", "keygen", "team"]).succeeded();
    let push = [
        "cache",
        "push",
        "--results-only",
        "--key",
        "team.secret",
        "cache",
        "it",
    ];
    project.run(&push).succeeded();
    project.store = project.path("store");
    let build = ["build", "it", "--cache", "cache", "--trust", "team.public"];
    confined(&project, &FOR_THE_SANDBOX, &build).succeeded();
    assert_eq!(project.read("result/share/it/file").trim(), text);
    project.write("a.c", "int a;");
    confined(
        &project,
        &FOR_THE_SANDBOX,
        &["cached", "--", "gcc", "-c", "a.c"],
    )
    .succeeded();
    assert!(project.path("a.o").exists());
}

#[test]
fn run_shows_the_drivers_of_wsl() {
    let project = Project::of_specs(&[("it", &small_spec("it", "", "touch a"))]);
    project.write("more/wsl/drivers/nv/part", "of the driver");
    let script = "mount -t overlay -o lowerdir=more:/usr/lib overlay /usr/lib; exec \"$@\"";
    let mut command = Command::new("unshare");
    command.args(["-Urm", "sh", "-ec", script, "sh"]);
    let arguments = ["run", "it", "cat", "/usr/lib/wsl/drivers/nv/part"];
    let ran = Ran::of(project.through(&mut command, &arguments));
    assert_eq!(ran.succeeded().stdout, "of the driver");
}

#[test]
fn root_without_capabilities_is_told_to_be_someone_else() {
    let mut command = Command::new("unshare");
    command.args(["-Ur", "setpriv", "--bounding-set", "-setfcap"]);
    let printed = Ran::of(Project::empty().through(&mut command, &["doctor"])).stdout;
    assert!(printed.contains("run as another user"), "{printed}");
}

#[test]
fn a_store_on_nfs_is_named_with_a_better_place() {
    // The first field of the kernel's answer is the file system's number.
    let as_nfs = "inject=statfs:poke_exit=@arg2=6969000000000000";
    let mut command = Command::new("strace");
    command.args(["-o", "/dev/null", "-e", "trace=statfs", "-e", as_nfs]);
    let printed = Ran::of(Project::empty().through(&mut command, &["doctor"])).stdout;
    for words in ["warning disk", "is on NFS", "SPECNIX_STORE"] {
        assert!(printed.contains(words), "{printed}");
    }
}
