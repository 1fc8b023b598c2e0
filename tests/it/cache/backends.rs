//! One suite, over each kind of cache.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use specnix_cache::Storage;
use specnix_manifest::CacheSetting;

use super::ceph::Ceph;
use super::formats::assert_keeps_racing_records;
use super::seaweed::{CREDENTIALS, Seaweed};
use super::web::Web;
use super::{
    Colleague, FROM_CACHE, KEY, dice, dice_spec, nix_build, number, plain_spec, push_dice, with_key,
};
use crate::cache_server::{Served, WRITE_TOKEN};
use crate::support::nix::Nix;
use crate::support::server::Server;
use crate::support::{Project, Ran, nonce};

/// `dice` needs `base`, whose results are recorded while its own are not.
fn two_specs() -> Project {
    let project = with_key(Project::locked());
    project.write("note", nonce());
    let base = plain_spec("base", "Source0: note", "cp %{SOURCE0} .");
    project.write("base.spec", base);
    let dice = dice_spec("dice", "BuildRequires: base\nRequires: base");
    // More than one part of an upload to S3, and more than one thread's share of compressing.
    let large = ">number\nhead -c 9000000 /dev/urandom >large";
    project.write("dice.spec", dice.replace(">number", large));
    project.run(&["init"]).succeeded();
    project
}

fn suite(project: &Project, url: &str, secrets: &[(&str, &str)], url_for_nix: &str) {
    let with_secrets = |mut command: Command| Ran::of(command.envs(secrets.iter().copied()));
    let push = |who: Command| with_secrets(who).json();
    let arguments = [
        "cache",
        "push",
        "--json",
        "--private",
        "--results-only",
        url,
        "dice",
    ];
    let arguments = [&arguments[..], &KEY].concat();
    let first = push(project.command(&arguments));
    assert!(
        first["uploaded"].as_u64() >= Some(5) && first["present"] == 0,
        "{first}"
    );
    let again = push(project.command(&arguments));
    assert_eq!(
        (&again["uploaded"], &again["bytes"]),
        (&json!(0), &json!(0))
    );
    let built = project.build(&["dice"]);
    let expected = number(project);

    let colleague = Colleague::new(project);
    let run = |command: &[&str]| {
        let options = ["dice", "--cache", url, "--trust", "team.public"];
        with_secrets(colleague.command(&[command, &options].concat()))
    };
    let forecast = run(&["build", "--json", "--dry-run"]).json();
    assert_eq!(
        (&forecast["build"], &forecast["download"]),
        (&json!([]), &json!([]))
    );
    assert_eq!(forecast["fetch"].as_array().unwrap().len(), 3);
    let why = run(&["why"]).succeeded().stdout;
    assert!(
        why.contains("dice would be fetched from the cache"),
        "{why}"
    );
    assert!(colleague.paths().is_empty());

    let fetched = run(&["build", "--json"]).said(&["fetching 3 paths"]).json();
    assert_eq!(
        (&fetched["steps"]["built"], &fetched["cache"]["steps"]),
        (&json!(0), &json!(3))
    );
    assert_eq!(
        fetched["targets"][0]["payloads"],
        built["targets"][0]["payloads"]
    );
    assert_eq!(number(project), expected);
    assert_eq!(colleague.paths(), ["base-1", "dice", "dice-1", "view.sh"]);
    colleague.run(&["store", "verify"]).succeeded();

    // With no job to build with, Nix can only fetch.
    let nix = Nix::new();
    let view = nix_build(&nix, project, "dice", url_for_nix, &["--max-jobs", "0"]);
    let read = |file| fs_err::read_to_string(view.join(file)).unwrap();
    assert_eq!(read("share/dice/number"), expected);
    assert_eq!(read("share/base/note"), project.read("note"));

    // A second result for the same key is kept beside the first.
    let rival = Colleague::with_root(project, "dice");
    rival.build("dice", &[]);
    assert_ne!(number(project), expected);
    let conflicts = push(rival.command(&arguments))["conflicts"].take();
    assert_eq!(conflicts.as_object().unwrap().len(), 1, "{conflicts}");
    let third = Colleague::new(project);
    let options = ["build", "dice", "--cache", url, "--trust", "team.public"];
    (with_secrets(third.command(&options)).succeeded()).said(&["has different results"]);
    assert_eq!(number(project), expected);
}

#[test]
fn a_folder_gives_specnix_and_nix_the_result_and_nothing_below_it() {
    let (project, folder) = (two_specs(), tempfile::tempdir().unwrap());
    let url = format!("file://{}", folder.path().display());
    // Cache settings leave the plan fresh.
    let settings = format!("[[caches]]\nurl = '{url}'\n[trust]\nagree = 1\n");
    project.append("specnix.toml", &settings);
    project.run(&["lock", "--check"]).succeeded();
    suite(&project, &url, &[], &url);
}

#[test]
fn our_server_does_too_where_some_results_are_recorded() {
    let (project, folder) = (two_specs(), tempfile::tempdir().unwrap());
    project.run(&["lock", "--results", "base"]).succeeded();
    let server = Served::start(&mut Served::command(folder.path()));
    let token = [("SPECNIX_CACHE_TOKEN", WRITE_TOKEN)];
    suite(&project, &server.url(), &token, &server.url());
}

#[test]
fn a_real_s3_server_does_too_and_no_metadata_service_is_asked() {
    let (project, s3) = (two_specs(), Seaweed::start());
    let url = s3.url("a/b");
    suite(&project, &url, &CREDENTIALS, &s3.web_url("a/b"));

    // Ours stands in for the cloud's, so even a fault here would ask nobody else.
    let metadata = Server::start();
    let colleague = Colleague::new(&project);
    let anonymous = |arguments: &[&str]| {
        let mut command = colleague.command(arguments);
        let inherited = std::env::vars().filter(|(name, _)| name.starts_with("AWS_"));
        for (name, _) in inherited {
            command.env_remove(name);
        }
        Ran::of(command.env("AWS_METADATA_ENDPOINT", metadata.url("")))
    };
    let read = anonymous(&[
        "build",
        "--json",
        "dice",
        "--cache",
        &url,
        "--trust",
        "team.public",
    ]);
    assert_eq!(read.json()["steps"]["built"], 0);
    anonymous(&[&["cache", "push", &url, "dice"], &KEY[..]].concat())
        .failed_with(&["denied", "AWS_ACCESS_KEY_ID"]);
    assert_eq!(metadata.take_requests(), [""; 0]);
}

#[test]
fn a_real_ceph_does_too_and_loses_no_record_in_a_race() {
    let (project, ceph) = (two_specs(), Ceph::start());
    suite(&project, &ceph.url("a"), &CREDENTIALS, &ceph.web_url("a"));

    let open = CacheSetting::at(ceph.url("open").parse().unwrap());
    assert_keeps_racing_records(&Storage::open(&open).unwrap());
}

#[test]
fn neither_an_offline_build_nor_a_finished_one_makes_a_request() {
    let project = dice();
    let expected = push_dice(&project);
    let web = Web::over(&project.path("cache"), Duration::ZERO);
    let url = web.url();
    let options = ["--cache", &url, "--trust", "team.public"];

    let offline = Colleague::with_root(&project, "dice");
    offline.build("dice", &[&options[..], &["--offline"]].concat());
    assert_ne!(number(&project), expected);
    let push = [&["cache", "push", "--offline", &url, "dice"], &KEY[..]].concat();
    offline.run(&push).failed_with(&["while offline"]);
    assert_eq!(web.take_requests(), []);

    let online = Colleague::new(&project);
    assert_eq!(super::warnings(&online.build("dice", &options)), [""; 0]);
    assert_eq!(number(&project), expected);
    assert!(!web.take_requests().is_empty());
    online.build("dice", &options);
    assert_eq!(web.take_requests(), []);
}

#[test]
fn a_later_cache_gives_what_an_earlier_one_lacks_or_has_damaged() {
    let project = dice();
    let expected = push_dice(&project);
    crate::support::copy(&project.path("cache"), &project.path("first"));
    for info in super::narinfos(&project.path("first")) {
        match info.path.name() {
            "dice" => {
                fs_err::remove_file(project.path(&format!("first/{}", info.object()))).unwrap();
            }
            _ => project.write(&format!("first/{}", info.url), "damaged"),
        }
    }
    let colleague = Colleague::new(&project);
    let ran = colleague.build("dice", &[&["--cache", "first"], &FROM_CACHE[..]].concat());
    assert_eq!(
        ran.said(&["refused dice-1 from"]).json()["steps"]["built"],
        0
    );
    assert_eq!(number(&project), expected);
}

#[test]
fn a_cache_with_a_size_limit_takes_each_arch_alone_and_refuses_what_is_too_large() {
    let manifest = "[targets.fat]\nspec = 'fat.spec'\narches = ['75', '80', '86', '90']\n\
                    variants = ['75', '80', '86', '90']\n";
    let project = with_key(Project::new(manifest));
    let arches = "$(echo '%{gpu_target_arch}' | tr ',;' '  ')";
    let each = "head -c 600000 /dev/urandom >$arch";
    let install = format!("# {}\nfor arch in {arches}; do {each}; done", nonce());
    project.write("fat.spec", plain_spec("fat", "", &install));
    let mut command = Served::command(project.path("cache"));
    let server = Served::start(command.args(["--max-upload", "1MB"]));
    let url = server.url();
    let push = |targets: &[&str]| {
        let options = ["build", "--cache", &url, "--push", "--results-only"];
        let mut command = project.command(&[&options[..], &KEY, targets].concat());
        Ran::of(command.env("SPECNIX_CACHE_TOKEN", WRITE_TOKEN))
    };
    let ran = push(&["fat-sm75", "fat-sm80", "fat-sm86", "fat-sm90"]).succeeded();
    let said = |text| {
        ran.stderr
            .find(text)
            .unwrap_or_else(|| panic!("{}", ran.stderr))
    };
    assert!(said("takes no path over 1 MB") < said("building "));

    let colleague = Colleague::new(&project);
    let report = (colleague.build("fat-sm86", &["--cache", &url, "--trust", "team.public"])).json();
    let bytes = report["cache"]["bytes"].as_u64().unwrap();
    assert!(
        report["steps"]["built"] == 0 && (600_000..620_000).contains(&bytes),
        "{report}"
    );

    push(&["fat"]).failed_with(&["more than the cache takes", "one variant for each arch"]);
    assert_eq!(
        fs_err::read_dir(project.path("result/share/fat"))
            .unwrap()
            .count(),
        4
    );
    for (_, file) in super::objects(&project.path("cache")) {
        assert!(file.metadata().unwrap().len() <= 1_000_000);
    }
}
