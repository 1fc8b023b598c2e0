//! The lock's text, and which pins move when.

use specnix_base::digest::Digest;
use specnix_resolve::{Lock, LockError, NotLocked, Update};

use super::archive::{Archive, changes, members, texts, wants};
use crate::support::told;

const OLD: [&str; 4] = [
    "app 1; Depends: base (>= 1), role",
    "base 1; Provides: role",
    "lib 1; Depends: base",
    "lib-dev 1; Depends: lib (= 1)",
];
const NEW: [&str; 6] = [
    "app 2; Depends: base (>= 1), role",
    "base 2; Provides: role",
    "lib 2; Depends: base",
    "lib-dev 2; Depends: lib (= 2)",
    "easy 2; Depends: base (>= 1), role",
    "picky 2; Depends: base (>= 2)",
];
const ROOT: &str = "app, lib-dev";

/// What changes when a lock of `OLD` is made again after the archive has moved to `NEW`.
fn after_release(root: &str, update: &Update) -> Vec<String> {
    let archive = Archive::with(&OLD);
    let old = archive.lock(ROOT).unwrap();
    archive.publish("bookworm", &NEW);
    let new = archive.relock(&old, &[root], update).unwrap();
    let moved = changes(&old, &new).into_iter();
    moved.map(|it| it.replace("bookworm/", "")).collect()
}

fn only(name: &str) -> Update {
    Update::Names(vec![name.to_owned()])
}

#[test]
fn the_text_has_a_line_for_each_requirement_and_pin_and_no_address() {
    let archive = Archive::with(&["aa 1; Depends: b++ (= 2)", "b++ 2; Provides: cc (= 3)"]);
    let file = |identity: &str| {
        let (path, hash) = (identity.replace(' ', "_"), Digest::of(identity));
        format!(
            "path = \"pool/{path}.deb\", size = {}, sha256 = \"{hash}\"",
            identity.len()
        )
    };
    let [aa, bb, shell, busybox] = ["aa 1", "b++ 2", "shell 1", "busybox-static 1.37"].map(file);
    let expected = format!(
        r#"# Written by `specnix lock`.
version = 1
platform = "x86_64-linux"
builtins = 2

[requirements.bookworm]
"aa >= 1" = ["aa"]
"specnix(builder)" = {{ packages = [], names = {{ "specnix(builder)" = [] }} }}
"specnix(essential)" = ["shell"]
"specnix(tools)" = {{ packages = [], names = {{ "specnix(tools)" = [] }} }}

[requirements.trixie]
"specnix(busybox)" = ["busybox-static"]

[pins.bookworm]
format = "deb"
repository = "debian"
indexes = "bookworm main"

[pins.bookworm.packages]
aa = {{ version = "1", needs = ["b++"], caps = {{ "b++" = "= 2" }}, {aa} }}
"b++" = {{ version = "2", provides = ["cc=3"], {bb} }}
shell = {{ version = "1", {shell} }}

[pins.trixie]
format = "deb"
repository = "debian"
indexes = "trixie main"

[pins.trixie.packages]
busybox-static = {{ version = "1.37", {busybox} }}
"#
    );
    let lock = archive.lock("aa >= 1").unwrap();
    assert_eq!(lock.to_text(), expected);
    assert_eq!(
        lock.busybox().unwrap().sha256,
        Digest::of("busybox-static 1.37")
    );
    assert_eq!(lock.tools_environment().unwrap().packages[0].name, "shell");
}

#[test]
fn source_pins_survive_reading_locking_and_writing() {
    let archive = Archive::with(&OLD);
    let table = format!(
        "\n[sources.\"pypi six\"]\nrepository = \"pypi\"\npath = \"six.tar.gz\"\nsize = 1\n\
         sha256 = \"{}\"\n\n[requirements.bookworm]",
        Digest::of("six")
    );
    let text = archive.lock(ROOT).unwrap().to_text();
    let text = text.replace("\n[requirements.bookworm]", &table);
    let lock = archive.relock(&Lock::parse("lock", &text).unwrap(), &[ROOT], &Update::All);
    assert_eq!(lock.unwrap().to_text(), text);
}

#[test]
fn locking_again_or_asking_for_less_needs_no_repository() {
    let archive = Archive::with(&OLD);
    let lock = archive.lock(ROOT).unwrap();
    let offline =
        |root| archive.resolving(false, |it| it.lock(&lock, &wants(&[root]), &Update::None));
    assert_eq!(offline("lib-dev, app").unwrap().to_text(), lock.to_text());
    assert_eq!(offline("app").unwrap(), archive.lock("app").unwrap());
    assert!(offline("lib").is_err());
}

#[test]
fn a_new_requirement_moves_only_the_pins_that_it_must() {
    assert_eq!(after_release(ROOT, &Update::None), [""; 0]);
    assert_eq!(
        after_release("app, lib-dev, easy", &Update::None),
        ["easy 2 added"]
    );
    assert_eq!(
        after_release("app, lib-dev, picky", &Update::None),
        ["base 1 → 2", "picky 2 added"]
    );
    assert_eq!(
        after_release("app > 1, lib-dev", &Update::None),
        ["app 1 → 2"]
    );
}

#[test]
fn an_update_moves_the_named_pin_and_those_that_are_tied_to_it() {
    assert_eq!(after_release(ROOT, &only("app")), ["app 1 → 2"]);
    assert_eq!(after_release(ROOT, &only("bookworm/base")), ["base 1 → 2"]);
    for name in ["lib", "lib-dev"] {
        assert_eq!(
            after_release(ROOT, &only(name)),
            ["lib 1 → 2", "lib-dev 1 → 2"]
        );
    }
    assert_eq!(after_release(ROOT, &Update::All).len(), 4);
}

#[test]
fn an_old_pin_that_the_updated_one_breaks_moves_too() {
    let archive = Archive::with(&["aa 1", "bb 1"]);
    let old = archive.lock("aa, bb").unwrap();
    archive.publish("bookworm", &["aa 2; Breaks: bb (<< 2)", "bb 2"]);
    let new = archive.relock(&old, &["aa, bb"], &only("aa")).unwrap();
    assert_eq!(
        changes(&old, &new),
        ["bookworm/aa 1 → 2", "bookworm/bb 1 → 2"]
    );
}

#[test]
fn an_update_never_takes_a_pin_past_a_specs_bound() {
    let archive = Archive::with(&OLD);
    let old = archive.lock("app < 2").unwrap();
    archive.publish("bookworm", &NEW);
    let error = archive
        .relock(&old, &["app < 2"], &only("app"))
        .unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("`app < 2` (a.spec:1): bookworm has app 2"),
        "{error}"
    );
}

#[test]
fn updating_a_name_that_is_not_pinned_is_an_error_with_near_matches() {
    let archive = Archive::with(&OLD);
    let error = archive.relock(&archive.lock(ROOT).unwrap(), &[ROOT], &only("lib-dve"));
    assert_eq!(
        told(&error.unwrap_err()),
        "the lock has no pin named `lib-dve`\nhelp: did you mean lib-dev?"
    );
}

#[test]
fn a_change_to_the_manifests_names_reaches_an_old_lock() {
    let mut archive = Archive::with(&OLD);
    let old = archive.lock("app").unwrap();
    archive.names = "app = ['lib']".to_owned();
    let new = archive.relock(&old, &["app"], &Update::None).unwrap();
    assert_eq!(members(&new, "app"), "base lib");
    archive.names.clear();
    assert_eq!(archive.relock(&new, &["app"], &Update::None).unwrap(), old);
}

#[test]
fn an_environment_that_was_not_locked_names_what_is_missing() {
    let lock = Archive::with(&OLD).lock("app").unwrap();
    let expected = NotLocked::Requirements {
        base: "bookworm".to_owned(),
        requirements: texts("lib"),
    };
    assert_eq!(
        lock.environment("bookworm", &texts("app, lib")),
        Err(expected)
    );
}

#[test]
fn line_ends_and_a_byte_order_mark_do_not_change_a_lock() {
    let lock = Archive::with(&OLD).lock(ROOT).unwrap();
    let text = format!("\u{feff}{}", lock.to_text().replace('\n', "\r\n\r\n"));
    assert_eq!(Lock::parse("lock", &text).unwrap(), lock);
}

#[test]
fn a_newer_foreign_or_damaged_lock_is_refused() {
    let text = Archive::with(&OLD).lock(ROOT).unwrap().to_text();
    let refusal = |from, to| Lock::parse("lock", &text.replacen(from, to, 1)).unwrap_err();
    assert_eq!(
        refusal("version = 1", "version = 7\nnovelty = true").to_string(),
        "lock has format 7, and this specnix reads format 1"
    );
    assert!(matches!(
        refusal("x86_64", "aarch64"),
        LockError::Platform { .. }
    ));
    assert!(matches!(
        refusal("\nbase = {", "\nbass = {"),
        LockError::Dangling { .. }
    ));
    for (from, to) in [
        ("sha256 = \"", "sha256 = \"0"),
        ("\n[pins", "\n<<<<<<< ours\n[pins"),
    ] {
        assert!(matches!(
            refusal(from, to),
            LockError::Syntax(specnix_manifest::Flaw { span: Some(_), .. })
        ));
    }
}
