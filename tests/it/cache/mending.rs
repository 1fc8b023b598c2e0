//! A push succeeds only if the cache holds all of it afterwards, whole.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use specnix_cache::{Object, Storage};
use specnix_manifest::CacheSetting;

use super::seaweed::{CREDENTIALS, Seaweed};
use super::web::Web;
use super::{Colleague, KEY, dice, folder_storage, warnings, with_key};
use crate::cache_server::{Served, WRITE_TOKEN};
use crate::support::case::Case;
use crate::support::{Project, Ran};

type Damage = fn(Vec<u8>) -> Vec<u8>;

fn push(project: &Project, url: &str, target: &str) -> Command {
    let arguments = ["cache", "push", url, target, "--results-only"];
    let mut command = project.command(&[&arguments[..], &KEY].concat());
    command.env("SPECNIX_CACHE_TOKEN", WRITE_TOKEN);
    command.envs(CREDENTIALS);
    command
}

/// Changes the first digit after a text, or else a byte in the middle. The size stays.
fn change_after(text: &str, mut bytes: Vec<u8>) -> Vec<u8> {
    let start = memchr::memmem::find(&bytes, text.as_bytes()).map(|at| at + text.len());
    let digit = start.and_then(|start| (start..bytes.len()).find(|at| bytes[*at].is_ascii_digit()));
    let at = digit.unwrap_or(bytes.len() / 2);
    bytes[at] = if bytes[at] == b'1' { b'2' } else { b'1' };
    bytes
}

/// Damages each kind of file in each way, and expects the next push to bring back the same cache.
fn assert_mends(url: &str, files: &Storage, overwrite: impl Fn(&Object, &[u8])) {
    let case = Case::gcc();
    case.write("echo 'int f(void) { return 7; }' >f.c\ngcc -c f.c -o $out/f.o");
    let (project, name) = (with_key(case.project), case.name);
    Ran::of(&mut push(&project, url, &name)).succeeded();
    let is_of_root = |object: &Object, bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        object.to_string().contains("records/steps") && !text.contains(&name)
    };
    let listed = files.list().unwrap().into_iter();
    let read = |object: &Object| files.read(object).unwrap().unwrap();
    let mut sound: Vec<_> = listed.map(|it| (read(&it.object), it.object)).collect();
    // The hundreds of records about the root's packages would only take time.
    sound.retain(|(bytes, object)| !is_of_root(object, bytes));
    for kind in "nix-cache-info .narinfo nar/ blobs/ steps/ compiles/ targets files/".split(' ') {
        let has_kind = sound.iter().any(|(_, it)| it.to_string().contains(kind));
        assert!(has_kind, "{kind}");
    }

    // What is damaged, and how. A sound narinfo must not hide its archive's damage.
    let damages: [(&[&str], Damage); 5] = [
        (&[""], |_| Vec::new()),
        (&["nar/", "blobs/"], |_| Vec::new()),
        (&[""], |bytes| bytes[..bytes.len() * 4 / 5].to_vec()),
        (&["nar/", "specnix/"], |it| change_after("\"name\":", it)),
        (&[".narinfo"], |it| {
            change_after("NarHash: sha256:0", change_after("NarSize:", it))
        }),
    ];
    for (index, (kinds, damage)) in damages.into_iter().enumerate() {
        for (bytes, object) in &sound {
            if kinds.iter().any(|kind| object.to_string().contains(kind)) {
                overwrite(object, &damage(bytes.clone()));
            }
        }
        Ran::of(&mut push(&project, url, &name)).succeeded();
        for (bytes, object) in &sound {
            assert!(read(object) == *bytes, "{object} after damage {index}");
        }
    }
    let options = ["--cache", url, "--trust", "team.public"];
    let fetched = Colleague::new(&project).build(&name, &options);
    assert_eq!(warnings(&fetched), [""; 0]);
    assert_eq!(fetched.json()["steps"]["built"], 0);
}

fn assert_mends_folder(url: &str, folder: &Path) {
    assert_mends(url, &folder_storage(folder), |object, bytes| {
        fs_err::write(folder.join(object.to_string()), bytes).unwrap();
    });
}

#[test]
fn a_second_push_mends_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    assert_mends_folder(folder.path().to_str().unwrap(), folder.path());
}

#[test]
fn a_second_push_mends_our_server() {
    let folder = tempfile::tempdir().unwrap();
    let server = Served::start(&mut Served::command(folder.path()));
    assert_mends_folder(&server.url(), folder.path());
}

#[test]
fn a_second_push_mends_a_plain_web_server() {
    let folder = tempfile::tempdir().unwrap();
    assert_mends_folder(
        &Web::over(folder.path(), Duration::ZERO).url(),
        folder.path(),
    );
}

#[test]
fn a_second_push_mends_a_bucket() {
    let s3 = Seaweed::start();
    let url = s3.url("mended");
    let files = Storage::open(&CacheSetting::at(url.parse().unwrap())).unwrap();
    assert_mends(&url, &files, |object, bytes| {
        s3.put(&format!("mended/{object}"), bytes).unwrap();
    });
}

#[test]
fn a_push_that_a_login_page_answers_fails() {
    let project = dice();
    for (status, method, kind) in [
        (302, "", "/"),
        (200, "", "/"),
        (303, "PUT", "/"),
        (307, "PUT", ".narinfo"),
        (302, "PUT", "/nar/"),
        (200, "PUT", "/nar/"),
        (303, "PUT", "/records/"),
        (200, "PUT", "/files/"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let web = Web::behind(folder.path(), move |asked, path| {
            (asked.contains(method) && path.contains(kind)).then_some(status)
        });
        let ran = Ran::of(&mut push(&project, &web.url(), "dice"));
        let ran = ran.failed_with(&["cannot push to"]);
        assert!(!ran.stderr.contains("pushed "), "{kind}: {}", ran.stderr);
    }
}
