//! Whose results count, for how long, and what happens when they differ.

use serde_json::json;
use specnix_cache::{Claim, Object, Record, RecordSet, SecretKey, Topic};

use super::{
    Colleague, FROM_CACHE, KEY, dice, dice_spec, narinfos, number, objects, plain_spec, push_dice,
    warnings, with_key,
};
use crate::support::{Project, nonce};

#[test]
fn removing_a_key_drops_what_was_fetched_and_lists_what_was_built_from_it() {
    let user = plain_spec("user", "BuildRequires: dice", "cp /usr/share/dice/number .");
    let project = with_key(Project::of_specs(&[
        ("dice", &dice_spec("dice", "")),
        ("user", &user),
    ]));
    let pushed = push_dice(&project);
    let colleague = Colleague::with_root(&project, "dice");
    let copied = || project.read("result/share/user/number");
    colleague.build("user", &FROM_CACHE);
    assert_eq!(copied(), pushed);
    // The signatures are kept, so the key is enough from now on.
    let kept = colleague.build("user", &FROM_CACHE[2..]);
    assert_eq!(warnings(&kept), [""; 0]);
    assert_eq!(kept.json()["steps"]["built"], 0);

    let dry_run = colleague.build("user", &["--dry-run"]).json();
    let distrust = &dry_run["distrusted"];
    assert_eq!(distrust["keys"], json!([project.read("team.public")]));
    assert_eq!(distrust["fetched"], json!(["dice-1", "dice-1-build"]));
    assert_eq!(distrust["built"], json!(["user", "user-1", "user-1-build"]));

    let listed = [
        "taken under team is no longer trusted",
        "built from that: user, user-1",
    ];
    colleague.build("user", &[]).said(&listed);
    assert_ne!(copied(), pushed);
    assert_eq!(warnings(&colleague.build("user", &[])), [""; 0]);
}

#[test]
fn two_results_for_one_key_are_both_kept_and_after_clean_up_it_builds_again() {
    let project = dice();
    let first = push_dice(&project);
    let rival = Colleague::with_root(&project, "dice");
    rival.build("dice", &[]);
    let second = number(&project);
    let push = [
        &["cache", "push", "--results-only", "cache", "dice"],
        &KEY[..],
    ]
    .concat();
    (rival.run(&push).succeeded()).said(&["dice-1-build now has different results"]);
    let infos = narinfos(&project.path("cache")).into_iter();
    let payloads = infos.filter(|it| it.path.name() == "dice-1" && it.ca.is_some());
    assert_eq!(payloads.count(), 2);

    // The records outlive the paths, here and in the cache.
    let store = specnix_store::Store::open(rival.store()).unwrap();
    for path in store.paths().unwrap() {
        if path.name().starts_with("dice") {
            specnix_store::remove_tree(store.real_path(&path)).unwrap();
        }
    }
    specnix_store::remove_tree(project.path("cache/nar")).unwrap();
    rival.build("dice", &FROM_CACHE);
    assert!(![first, second].contains(&number(&project)));
}

#[test]
fn a_result_is_taken_once_enough_independent_keys_have_built_or_audited_it() {
    let spec = plain_spec("dice", "", &format!("echo {} >number", nonce()));
    let project = with_key(Project::of_specs(&[("dice", &spec)]));
    project.run(&["cache", "keygen", "second"]).succeeded();
    push_dice(&project);
    let two = [
        &FROM_CACHE[..],
        &["--trust", "second.public", "--agree", "2"],
    ]
    .concat();
    let would_build = |cache: &str, options: &[&str]| {
        let colleague = Colleague::new(&project);
        let options = [&["--dry-run", "--cache", cache], &options[2..]].concat();
        colleague.build("dice", &options).json()["build"] != json!([])
    };
    assert!(would_build("cache", &two));

    // One key under two names is one key, and whoever only fetched a result is no witness to it.
    project.write(
        "alias.public",
        project.read("team.public").replace("team:", "alias:"),
    );
    let alias = [
        &FROM_CACHE[..],
        &["--trust", "alias.public", "--agree", "2"],
    ]
    .concat();
    let fetcher = Colleague::new(&project);
    (fetcher.run(&[&["build", "dice"], &alias[..]].concat())).failed_with(&["2 keys must agree"]);
    let push = ["--push", "--results-only", "--key", "second.secret"];
    fetcher.build("dice", &[&FROM_CACHE[..], &push].concat());
    assert!(would_build("cache", &two));

    crate::support::copy(&project.path("cache"), &project.path("audited"));
    let auditor = SecretKey::read(&project.path("second.secret")).unwrap();
    for (object, file) in objects(&project.path("audited")) {
        if let Object::Records(Topic::Step(key)) = object {
            let mut set = RecordSet::parse(&fs_err::read(&file).unwrap());
            let output = set.records().next().unwrap().output_of(&key).unwrap();
            let (name, claimed) = (String::new(), output);
            let verdict = Claim::Audit {
                key,
                name,
                output,
                claimed,
            };
            set.merge(&[Record::sign(verdict, &auditor)].into_iter().collect());
            fs_err::write(file, set.to_string()).unwrap();
        }
    }
    assert!(!would_build("audited", &two));

    let builder = Colleague::with_root(&project, "dice");
    let ran = builder.build("dice", &[&two[..], &push].concat());
    assert_eq!(
        ran.said(&["fewer than 2 independent keys"]).json()["steps"]["built"],
        3
    );
    assert!(!would_build("cache", &two));
}
