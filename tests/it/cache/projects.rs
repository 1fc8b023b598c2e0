//! A cloned project's cache settings get none of the user's secrets, and loosen nothing of theirs.

use std::os::unix::fs::symlink;
use std::process::Command;

use super::{Colleague, KEY, dice, narinfos, push_dice};
use crate::support::server::{Reply, Server};
use crate::support::{Project, Ran, copy};

const SECRETS: [&str; 5] = [
    "SPECNIX_CACHE_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_SSE_CUSTOMER_KEY_BASE64",
];

fn with_settings(project: &Project, settings: &str) {
    let manifest = "[targets.dice]\nspec = 'dice.spec'\n";
    project.write("specnix.toml", [manifest, settings].concat());
}

/// Runs a command of a user who has this configuration.
fn configured(project: &Project, config: &str, mut command: Command) -> Ran {
    project.write("home/specnix/config.toml", config);
    Ran::of(command.env("XDG_CONFIG_HOME", project.path("home")))
}

#[test]
fn only_a_cache_that_the_user_names_gets_a_credential_or_a_push() {
    let (project, server) = (dice(), Server::start());
    project.write("token", "hunter22");
    let colleague = Colleague::new(&project);
    for url in [
        server.url(""),
        format!("s3://team?endpoint={}", server.url("")),
    ] {
        let table = format!("[[caches]]\nurl = '{url}'\n");
        with_settings(&project, &table);
        let run = |config: &str, options: &[&str]| {
            let mut command = colleague.command(&[&["build", "dice"], options].concat());
            command.envs(SECRETS.map(|name| (name, "hunter22")));
            // Even a fault here would ask nobody else for credentials.
            command.env("AWS_METADATA_ENDPOINT", server.url(""));
            configured(&project, config, command)
        };
        let sees_secret = |config, options: &[&str]| {
            run(config, &[&["--dry-run"], options].concat()).succeeded();
            let requests = server.take_requests();
            assert!(!requests.is_empty());
            requests.iter().any(|head| head.contains("hunter22"))
        };
        let named = ["--cache", url.as_str()];
        assert!(!sees_secret("", &[]), "{url}");
        assert!(!sees_secret("", &["--token-file", "token"]), "{url}");
        assert!(sees_secret("", &named) && sees_secret(&table, &[]), "{url}");

        run("", &["--push", KEY[0], KEY[1]]).failed_with(&["only the project names", "--cache"]);
        assert_eq!(server.take_requests(), [""; 0]);
    }
}

#[test]
fn a_redirect_carries_no_credential_to_another_server() {
    let (project, named, other) = (dice(), Server::start(), Server::start());
    for path in ["/nix-cache-info", "/team/nix-cache-info"] {
        named.reply(path, &[Reply::Redirect(other.url(path))]);
    }
    let colleague = Colleague::new(&project);
    for url in [
        named.url(""),
        format!("s3://team?endpoint={}", named.url("")),
    ] {
        let mut command = colleague.command(&["build", "--dry-run", "dice", "--cache", &url]);
        command.env("AWS_METADATA_ENDPOINT", named.url(""));
        Ran::of(command.envs(SECRETS.map(|name| (name, "hunter22")))).succeeded();
        assert!(named.take_requests().concat().contains("hunter22"));
        assert!(
            !other.take_requests().concat().contains("hunter22"),
            "{url}"
        );
    }
}

#[test]
fn a_project_cannot_loosen_what_the_user_withholds_or_how_many_must_agree() {
    let project = dice();
    let key = project.read("team.public");
    let second = project.run(&["cache", "keygen", "second"]).stdout;
    let table = format!("[[caches]]\nurl = '{}'\n", project.path("cache").display());
    let trust = format!("[trust]\nkeys = ['{key}', '{}']\n", second.trim());
    with_settings(&project, &format!("{table}private = true\n{trust}"));
    let push = [
        "build",
        "--json",
        "dice",
        "--push",
        "--results-only",
        KEY[0],
        KEY[1],
    ];
    let config = format!("{table}withhold = ['dice*']");
    for options in [
        &[][..],
        &["--cache", "cache"],
        &["--cache", "home/../cache"],
    ] {
        let command = project.command(&[&push, options].concat());
        let report = configured(&project, &config, command).json();
        assert!(report["push"]["withheld"]["dice-1"].is_string(), "{report}");
        assert_eq!(narinfos(&project.path("cache")), []);
    }
    let build = project.command(&["build", "--dry-run", "dice"]);
    configured(&project, "[trust]\nagree = 2", build).failed_with(&["2 keys must agree"]);
}

#[test]
fn a_projects_folder_cache_is_neither_read_nor_written_outside_the_project() {
    let (project, outside) = (dice(), Project::empty());
    push_dice(&project);
    copy(&project.path("cache"), &outside.path("cache"));
    let beside = format!("../{}", outside.dir().file_name().unwrap().display());
    symlink(outside.path("cache"), project.path("linked")).unwrap();
    copy(&project.path("cache"), &project.path("holed"));
    specnix_store::remove_tree(project.path("holed/specnix")).unwrap();
    symlink(outside.path("cache/specnix"), project.path("holed/specnix")).unwrap();
    let files = || walkdir::WalkDir::new(outside.dir()).into_iter().count();
    let count = files();

    let colleague = Colleague::new(&project);
    let forecast = [
        "build",
        "--json",
        "--dry-run",
        "dice",
        "--trust",
        "team.public",
    ];
    let push = ["build", "dice", "--push", "--results-only", KEY[0], KEY[1]];
    for url in [
        &outside.path("cache").display().to_string(),
        &format!("{beside}/cache"),
        &format!("absent/../{beside}/new"),
        "linked",
        "linked/new",
        "holed",
    ] {
        with_settings(&project, &format!("[[caches]]\nurl = '{url}'\n"));
        let read = colleague.run(&forecast).said(&["leads out of the project"]);
        assert_eq!(read.json()["fetch"], serde_json::json!([]), "{url}");
        project
            .run(&push)
            .failed_with(&["leads out of the project"]);
        assert_eq!(files(), count, "{url}");
    }
    let fetches = |options: &[&str]| {
        colleague.run(&[&forecast, options].concat()).json()["build"] == serde_json::json!([])
    };
    assert!(fetches(&["--cache", "holed"]));
    with_settings(&project, "[[caches]]\nurl = 'cache'\n");
    assert!(fetches(&[]));
    project.run(&push).succeeded();
}
