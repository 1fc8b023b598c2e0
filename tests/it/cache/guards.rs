//! A cache that is damaged, forged, down or slow costs a warning and a local build.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use specnix_cache::{NarInfo, Object, Topic};

use super::{Colleague, FROM_CACHE, KEY, dice, narinfos, number, objects, push_dice, warnings};
use crate::support::server::{Reply, Server};
use crate::support::{Project, copy};

/// Spoils a copy of a good cache, and builds from it.
fn assert_refused(project: &Project, pushed: &str, message: &str, spoil: impl Fn(&Path)) {
    let spoilt = project.path("spoilt");
    specnix_store::remove_tree(&spoilt).unwrap();
    copy(&project.path("cache"), &spoilt);
    spoil(&spoilt);
    let colleague = Colleague::with_root(project, "dice");
    (colleague.build("dice", &["--cache", "spoilt", "--trust", "team.public"])).said(&[message]);
    assert_ne!(number(project), pushed, "{message}");
    assert_eq!(
        fs_err::read_dir(colleague.store().join("tmp"))
            .unwrap()
            .count(),
        0
    );
    let store = specnix_store::Store::open(colleague.store()).unwrap();
    for path in store.paths().unwrap() {
        assert!(!path.name().starts_with("dice") || store.is_intact(&path).unwrap());
    }
}

fn edit_records(cache: &Path, edit: impl Fn(&str) -> String) {
    for (object, file) in objects(cache) {
        if let Object::Records(Topic::Step(_)) = object {
            let line = fs_err::read_to_string(&file).unwrap();
            fs_err::write(file, edit(&line)).unwrap();
        }
    }
}

/// Leaves the view sound, which must then not be used with a payload that was built anew.
fn edit_paths(cache: &Path, edit: impl Fn(&NarInfo)) {
    let infos = narinfos(cache).into_iter();
    infos
        .filter(|info| info.path.name() != "dice" && info.ca.is_some())
        .for_each(|info| edit(&info));
}

fn edit_archives(cache: &Path, edit: impl Fn(Vec<u8>) -> Vec<u8>) {
    edit_paths(cache, |info| {
        let file = cache.join(info.url.to_string());
        fs_err::write(&file, edit(fs_err::read(&file).unwrap())).unwrap();
    });
}

#[test]
fn records_that_are_unsigned_forged_or_a_strangers_are_refused() {
    let project = dice();
    let pushed = push_dice(&project);
    assert_refused(&project, &pushed, "a record is unsigned", |cache| {
        edit_records(cache, |line| line[line.find('{').unwrap()..].to_owned());
    });
    assert_refused(&project, &pushed, "wrongly signed as team", |cache| {
        edit_records(cache, |line| line.replace(r#""name":""#, r#""name":"x"#));
    });
    assert_refused(&project, &pushed, "format version 2", |cache| {
        edit_records(cache, |line| {
            line.replace(r#""version":1"#, r#""version":2"#)
        });
    });
    // A key's name proves nothing.
    let stranger = specnix_cache::SecretKey::generate("team").unwrap();
    project.write("team.public", stranger.public().to_string());
    assert_refused(&project, &pushed, "which is not trusted", |_| {});
}

#[test]
fn archives_that_are_changed_cut_off_or_elsewhere_are_refused() {
    let project = dice();
    let pushed = push_dice(&project);
    assert_refused(&project, &pushed, "does not have the hash", |cache| {
        edit_archives(cache, |packed| {
            let mut archive = zstd::decode_all(&*packed).unwrap();
            let at = memchr::memmem::find(&archive, pushed.as_bytes()).unwrap();
            archive[at] ^= 1;
            zstd::encode_all(&*archive, 1).unwrap()
        });
    });
    assert_refused(&project, &pushed, "cut off", |cache| {
        edit_archives(cache, |packed| packed[..packed.len() / 2].to_vec());
    });
    // The archive that this names is there, and is the right one.
    assert_refused(&project, &pushed, "unusable URL `../cache/nar/", |cache| {
        edit_paths(cache, |info| {
            let text = info.to_string().replace("URL: ", "URL: ../cache/");
            fs_err::write(cache.join(info.object().to_string()), text).unwrap();
        });
    });
}

#[test]
fn a_cache_that_is_down_or_slow_gives_one_warning_and_a_local_build() {
    let project = dice();
    let pushed = push_dice(&project);
    let manifest = project.read("specnix.toml");
    let build = |url: &str, message: &str, options: &[&str]| {
        let cache = format!("[[caches]]\nurl = '{url}'\ntimeout = 2\n");
        project.write("specnix.toml", manifest.clone() + &cache);
        let colleague = Colleague::with_root(&project, "dice");
        let ran = colleague.build("dice", &[&FROM_CACHE[2..], options].concat());
        let warnings = warnings(&ran);
        assert!(
            warnings.len() == 1 && warnings[0].contains(message),
            "{warnings:?}"
        );
        assert_ne!(number(&project), pushed);
    };

    let failing = Server::start();
    failing.reply("/nix-cache-info", &[Reply::Status(503)]);
    build(&failing.url(""), "503", &[]);
    let url = failing.url("");
    build(&url, "503", &["--cache", &url, "--push", KEY[0], KEY[1]]);

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    build(&format!("http://{address}"), "next to nothing for 2 s", &[]);

    let trickling = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = trickling.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = trickling.accept().unwrap();
        std::io::Read::read(&mut stream, &mut [0; 1000]).map(drop)?;
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")?;
        std::iter::repeat_with(|| std::thread::sleep(Duration::from_millis(100)))
            .try_for_each(|()| stream.write_all(b"\n"))
    });
    build(&format!("http://{address}"), "next to nothing for 2 s", &[]);

    // This one answers until it is asked for an archive.
    let stalling = Server::start();
    for (object, file) in objects(&project.path("cache")) {
        let bytes = fs_err::read(file).unwrap();
        let reply = match object {
            Object::Nar(_) => Reply::Stall(bytes),
            _ => Reply::Body(bytes),
        };
        stalling.reply(&format!("/{object}"), &[reply]);
    }
    build(&stalling.url(""), "next to nothing for 2 s", &[]);
}
