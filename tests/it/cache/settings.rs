//! Keys, tokens and settings, as users really write them. No secret is ever printed.

use std::os::unix::fs::PermissionsExt;

use super::{Colleague, KEY, dice, number, push_dice};
use crate::cache_server::{Served, WRITE_TOKEN};
use crate::support::server::Server;
use crate::support::{Project, Ran};

#[test]
fn keygen_keeps_the_secret_to_its_owner_and_replaces_no_key() {
    let project = Project::empty();
    let printed = project.run(&["cache", "keygen", "ci-1"]).succeeded().stdout;
    assert_eq!(printed.trim_end(), project.read("ci-1.public"));
    let status = project.path("ci-1.secret").metadata().unwrap();
    assert_eq!(status.permissions().mode() & 0o777, 0o600);
    let secret = project.read("ci-1.secret");
    (project.run(&["cache", "keygen", "ci-1"])).failed_with(&["ci-1.secret exists"]);
    assert_eq!(project.read("ci-1.secret"), secret);
    (project.run(&["cache", "keygen", "../a:b"])).failed_with(&["letters, digits"]);
}

#[test]
fn git_stages_no_secret_key() {
    let mut project = dice();
    project.write(".gitignore", "/late.secret\n!*.secret\r\n*.o");
    for name in ["late", "-a+b@c"] {
        project.run(&["cache", "keygen", "--", name]).succeeded();
    }
    project.write("a.o", "");
    project.store = project.path("store");
    let store = specnix_store::Store::open(&project.store).unwrap();
    specnix_attest::StatementStore(&store).own_key().unwrap();
    let git = |arguments: &[&str]| {
        let mut git = std::process::Command::new("git");
        Ran::of(git.args(arguments).current_dir(project.dir())).succeeded()
    };
    git(&["init"]);
    git(&["add", "-A"]);
    // The user's own exception counts for the key that was made before it.
    let staged = git(&["ls-files", "*.secret", "*.o", "late.*"]).stdout;
    assert_eq!(staged, "late.public\nteam.secret\n");

    let linked = Project::empty();
    std::os::unix::fs::symlink(project.path(".gitignore"), linked.path(".gitignore")).unwrap();
    linked
        .run(&["cache", "keygen", "k"])
        .failed_with(&["out of git"]);
    assert!(!linked.path("k.secret").exists());
}

#[test]
fn the_users_configuration_supplies_cache_key_and_token_in_files_saved_on_windows() {
    let project = dice();
    let server = Served::start(&mut Served::command(project.path("cache")));
    let as_on_windows = |text: &str| format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"));
    project.write(
        "home/specnix/key",
        as_on_windows(&project.read("team.secret")),
    );
    project.write("home/specnix/token", as_on_windows(WRITE_TOKEN));
    let (url, key) = (server.url(), project.read("team.public"));
    let config = format!(
        "[[caches]]\nurl = '{url}/'\nkey = 'key'\ntoken-file = 'token'\n[trust]\nkeys = ['{key}']"
    );
    project.write("home/specnix/config.toml", as_on_windows(&config));
    let configured = |mut command: std::process::Command| {
        Ran::of(command.env("XDG_CONFIG_HOME", project.path("home"))).json()
    };
    let push = [
        "build",
        "--json",
        "dice",
        "--cache",
        &url,
        "--push",
        "--results-only",
    ];
    assert_eq!(configured(project.command(&push))["push"]["complete"], true);
    let expected = number(&project);
    let colleague = Colleague::new(&project);
    configured(colleague.command(&["build", "--json", "dice"]));
    assert_eq!(number(&project), expected);
}

#[test]
fn a_secret_in_the_wrong_place_is_refused_and_not_repeated() {
    let project = dice();
    let secret = project.read("team.secret");
    let server = Served::start(&mut Served::command(project.path("served")));
    let url = server.url();
    let with_password = url.replace("://", "://me:hunter2@");
    project.write("token", "hunter2");
    let push = |url, options: &[&'static str]| [&["cache", "push", url, "dice"], options].concat();
    let wrong_token = [&KEY[..], &["--token-file", "token"]].concat();
    for (arguments, message) in [
        (
            vec!["build", "dice", "--trust", &secret],
            "not hold a public key",
        ),
        (
            vec!["build", "dice", "--trust", "team.secret"],
            "team.secret does not",
        ),
        (
            vec!["build", "dice", "--cache", &with_password],
            "no password",
        ),
        (
            vec!["cache", "push", "cache", "dice", "--key", &secret],
            "in place of a file",
        ),
        (
            push("cache", &["--key", "team.public"]),
            "not hold a secret key",
        ),
        (push("cache", &[]), "cache keygen"),
        (push(&url, &wrong_token), "denied"),
    ] {
        let ran = project.run(&arguments).failed_with(&[message]);
        assert!(!ran.stderr.contains(&secret[5..30]) && !ran.stderr.contains("hunter2"));
    }
    let settings = format!("[[caches]]\nurl = '{url}'\ntoken-file = 'token'\n");
    project.append("specnix.toml", &settings);
    (project.run(&["build", "dice"])).failed_with(&["a project may not set it", "specnix.toml:5"]);
}

#[test]
fn only_the_first_cache_sees_the_token() {
    let project = dice();
    push_dice(&project);
    let servers = [Server::start(), Server::start()];
    let [first, second] = servers.each_ref().map(|server| server.url(""));
    let colleague = Colleague::new(&project);
    let mut command = colleague.command(&["build", "--dry-run", "dice"]);
    command.args(["--cache", &first, "--cache", &second]);
    Ran::of(command.env("SPECNIX_CACHE_TOKEN", "hunter2")).succeeded();
    let seen = servers.map(|server| server.take_requests()[0].contains("Bearer hunter2"));
    assert_eq!(seen, [true, false]);
}
