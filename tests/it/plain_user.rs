//! Root may write and enter any folder, which hides faults. So its run repeats tests as `nobody`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::without_root;

#[test]
fn the_sandbox_store_and_executor_pass_their_tests_without_root() {
    let folder = tempfile::tempdir().unwrap();
    fs_err::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
    let tests = folder.path().join("tests");
    // A copy made by this process could still be open in a child that another test has forked.
    let mut copy = Command::new("install");
    assert!(
        copy.arg(std::env::current_exe().unwrap())
            .arg(&tests)
            .status()
            .unwrap()
            .success()
    );

    // A strict umask must not show in any result either.
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", "umask 077; exec \"$0\" sandbox:: store:: executor::"])
        .arg(tests);
    command
        .current_dir(folder.path())
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("TMPDIR", folder.path());
    without_root(&mut command);
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}");
    for module in ["sandbox", "store", "executor"] {
        assert!(printed.contains(&format!("test {module}::")), "{printed}");
    }
}
