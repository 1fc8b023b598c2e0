//! `cache pull`, and what a push checks on its way out.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Colleague, KEY, dice, narinfos, push_dice};
use crate::cache_server::{Served, WRITE_TOKEN};
use crate::support::Ran;

#[test]
fn a_pull_gets_what_an_offline_build_needs_and_builds_nothing() {
    let project = dice();
    let number = push_dice(&project);
    let colleague = Colleague::new(&project);
    let pull = ["cache", "pull", "cache", "dice", "--json"];
    (colleague.run(&pull)).failed_with(&["no cache has a trusted result of dice"]);
    assert_eq!(colleague.paths(), [""; 0]);

    let trusting = [&pull[..], &["--trust", "team.public"]].concat();
    let pulled = colleague.run(&trusting).json();
    let view = Path::new(pulled["targets"][0]["path"].as_str().unwrap());
    let found = fs_err::read_to_string(view.join("share/dice/number"));
    assert_eq!(found.unwrap(), number);

    let built = colleague.build("dice", &["--offline", "--trust", "team.public"]);
    let built = built.json();
    assert_eq!(built["steps"]["built"], 0);
    assert_eq!(built["targets"][0]["path"], pulled["targets"][0]["path"]);
}

#[test]
fn a_pull_fails_if_any_archive_is_gone_or_damaged() {
    let project = dice();
    push_dice(&project);
    let pull = ["cache", "pull", "cache", "dice", "--trust", "team.public"];
    let infos = narinfos(&project.path("cache")).into_iter();
    let needed = infos.filter(|it| it.ca.is_some() && ["dice", "dice-1"].contains(&it.path.name()));
    let files: Vec<_> = needed
        .map(|it| project.path(&format!("cache/{}", it.url)))
        .collect();
    assert!(files.len() >= 2);
    let assert_fails = || {
        let colleague = Colleague::with_root(&project, "dice");
        let ran = colleague.run(&pull).failed_with(&["a pull builds nothing"]);
        assert!(!ran.stderr.contains("building"), "{}", ran.stderr);
    };
    for file in files {
        let sound = fs_err::read(&file).unwrap();
        fs_err::write(&file, "damaged").unwrap();
        assert_fails();
        fs_err::write(&file, sound).unwrap();
    }
    specnix_store::remove_tree(project.path("cache/nar")).unwrap();
    assert_fails();
}

#[test]
fn a_damaged_path_is_published_neither_in_a_folder_nor_by_our_server() {
    let project = dice();
    push_dice(&project);
    let colleague = Colleague::new(&project);
    colleague.build("dice", &super::FROM_CACHE);
    let file = fs_err::canonicalize(project.path("result/share/dice/number")).unwrap();
    fs_err::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    fs_err::write(&file, "other").unwrap();

    let server = Served::start(&mut Served::command(project.path("served")));
    for (url, folder) in [("plain".to_owned(), "plain"), (server.url(), "served")] {
        let push = ["cache", "push", &url, "dice", "--results-only"];
        let mut push = colleague.command(&[&push[..], &KEY].concat());
        Ran::of(push.env("SPECNIX_CACHE_TOKEN", WRITE_TOKEN)).failed_with(&["is damaged"]);
        let published = narinfos(&project.path(folder));
        assert!(published.iter().all(|it| it.path.name() != "dice-1"));
    }
}
