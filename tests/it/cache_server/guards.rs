//! What the server refuses, and that nothing of it is stored.

use std::io::Write;
use std::net::Shutdown;
use std::path::Path;

use specnix_base::digest::Digest;
use specnix_cache::{Claim, NarInfo, Object, Record, RecordSet, SecretKey, Topic, nix_base32};
use specnix_store::StorePath;

use super::paths::{Sample, pull};
use super::{Answer, Served, WRITE_TOKEN};
use crate::support::{Project, Ran};

/// The files below a folder, but for the one that every cache has.
fn stored(folder: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(Result::unwrap);
    let files = entries.filter(|it| it.file_type().is_file() && it.file_name() != "nix-cache-info");
    files
        .map(|it| it.file_name().display().to_string())
        .collect()
}

#[test]
fn without_a_write_token_it_listens_on_loopback_and_takes_no_upload() {
    let folder = tempfile::tempdir().unwrap();
    let server = Served::start(Served::command(folder.path()).env_remove("SPECNIX_WRITE_TOKEN"));
    assert!(server.address.ip().is_loopback());
    let (client, sample) = (server.client(), Sample::small(1));
    client
        .get("nix-cache-info")
        .is(200, "StoreDir: /nix/store\n");
    let refused = client.put(&sample.info.url.to_string(), sample.archive());
    refused.is(403, "--write-token-file");
    assert_eq!(fs_err::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn each_token_allows_only_what_it_is_for() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, tokens) = (folder.path().join("cache"), folder.path().join("tokens"));
    fs_err::write(&tokens, "\u{feff}old\r\n\r\nmay-read\r\n").unwrap();
    let server = Served::start(Served::command(cache).arg("--read-token-file").arg(tokens));
    for (token, read, write) in [
        (None, 401, 401),
        (Some("wrong"), 401, 401),
        (Some("may-read"), 200, 403),
        (Some(WRITE_TOKEN), 200, 201),
    ] {
        let client = server.client().with(token);
        for page in ["", "metrics", "nix-cache-info"] {
            assert_eq!(client.get(page).status, read, "{token:?} {page}");
        }
        assert_eq!(
            client.put("specnix/1/files/a", "a").status,
            write,
            "{token:?}"
        );
    }
}

#[test]
fn an_empty_read_token_does_not_open_the_cache_to_all() {
    let folder = tempfile::tempdir().unwrap();
    Ran::of(Served::command(folder.path()).env("SPECNIX_READ_TOKEN", ""))
        .failed_with(&["$SPECNIX_READ_TOKEN holds no token"]);
}

#[test]
fn open_reading_beyond_loopback_must_be_asked_for() {
    // The port is taken, so the server never listens, whatever it decides.
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    let project = Project::empty();
    project.write("token", "secret");
    let serve = |options: &[&str]| {
        let arguments = ["cache", "serve", "--dir", "cache", "--listen", &address];
        project.run(&[&arguments, options].concat())
    };
    for options in [&[][..], &["--write-token-file", "token"]] {
        serve(options).failed_with(&["could read the cache", "--open-reading"]);
    }
    for options in [&["--open-reading"][..], &["--read-token-file", "token"]] {
        serve(options).failed_with(&["cannot listen"]);
    }
}

#[test]
fn open_reading_through_a_proxy_must_be_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    for (options, status) in [(&[][..], 403), (&["--open-reading"], 200)] {
        let server = Served::start(Served::command(folder.path()).args(options));
        let stranger = server.client().with(None);
        let asked = stranger.begin("GET /nix-cache-info", "X-Forwarded-For: 192.0.2.1\r\n");
        assert_eq!(super::Answer::on(asked.unwrap()).unwrap().status, status);
        assert_eq!(stranger.get("nix-cache-info").status, 200);
    }
}

#[test]
fn a_path_that_climbs_is_neither_read_nor_written() {
    let folder = tempfile::tempdir().unwrap();
    fs_err::write(folder.path().join("beside"), "private").unwrap();
    let server = Served::start(&mut Served::command(folder.path().join("cache")));
    for name in [
        "../beside",
        "%2e%2e/beside",
        "nar/../../beside",
        "nar/..%2f..%2fbeside",
        "specnix/1/files/../../../../beside",
    ] {
        server.client().get(name).is(400, "no file of this name");
        server
            .client()
            .put(name, "x")
            .is(400, "no file of this name");
    }
    let whole = folder.path().join("beside").display().to_string();
    server.client().get(&whole).is(404, "no such file");
    let info = Sample::small(1).info;
    let text = info.to_string().replace(&info.url.to_string(), "../beside");
    server
        .client()
        .put(&info.object().to_string(), text)
        .is(400, "URL");
    assert_eq!(stored(folder.path()), ["beside"]);
    assert_eq!(fs_err::read(whole).unwrap(), b"private");
}

#[test]
fn a_changed_cut_or_oversized_archive_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let server = Served::start(Served::command(folder.path()).args(["--max-upload", "1MB"]));
    let (client, sample) = (server.client(), Sample::small(1));
    let (name, archive) = (sample.info.url.to_string(), sample.archive());

    let mut changed = archive.clone();
    changed[5000] ^= 1;
    client.put(&name, changed).is(400, "do not have the hash");
    let half = &archive[..archive.len() / 2];
    let own_name = format!("nar/{}.nar.zst", nix_base32(&Digest::of(half)));
    client.put(&own_name, half).is(400, "cut off");
    let mut stream = client.begin_put(&name, archive.len() as u64).unwrap();
    stream.write_all(half).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    Answer::on(stream).unwrap().is(400, "cut off");
    let blob = Object::Blob(Digest::of("this")).to_string();
    client
        .put(&blob, zstd::encode_all(&b"that"[..], 1).unwrap())
        .is(400, "do not have the hash");

    // It answers before any of the body is sent, and also if the length is not told.
    let stream = client.begin_put(&name, 1 << 40).unwrap();
    Answer::on(stream).unwrap().is(413, "1000000 bytes");
    let request = format!("PUT /{name}");
    let mut stream = client
        .begin(&request, "Transfer-Encoding: chunked\r\n")
        .unwrap();
    write!(stream, "200000\r\n{}\r\n0\r\n\r\n", "x".repeat(0x20_0000)).unwrap();
    Answer::on(stream).unwrap().is(413, "1000000 bytes");
    assert_eq!(stored(folder.path()), [""; 0]);
}

#[test]
fn a_narinfo_must_be_true_and_cannot_replace_another() {
    let folder = tempfile::tempdir().unwrap();
    let server = Served::start(&mut Served::command(folder.path()));
    let (client, first, second) = (server.client(), Sample::small(1), Sample::small(2));
    let put = |info: &NarInfo| client.put(&info.object().to_string(), info.to_string());
    put(&first.info).is(400, "before the narinfo");
    first.push(client).unwrap();
    let elsewhere = second.info.object().to_string();
    client
        .put(&elsewhere, first.info.to_string())
        .is(400, "does not belong");
    let url = first.info.url.clone();
    put(&NarInfo {
        url,
        ..second.info.clone()
    })
    .is(400, "hash and size");
    let path = StorePath::nar("sample", &Digest::of("other"));
    put(&NarInfo {
        path,
        ..first.info.clone()
    })
    .is(400, "contradicts");
    assert_eq!(stored(folder.path()).len(), 2);

    second.push(client).unwrap();
    let (path, ca) = (first.info.path.clone(), None);
    put(&NarInfo {
        path,
        ca,
        ..second.info
    })
    .is(409, "keeps that");
    let mut signed = first.info.clone();
    for name in ["one", "two"] {
        let key = SecretKey::generate(name).unwrap();
        let signatures = vec![key.sign(signed.fingerprint().as_bytes())];
        signed.signatures.extend(signatures.clone());
        put(&NarInfo {
            signatures,
            ..first.info.clone()
        })
        .is(201, "");
    }
    pull(&signed, client).unwrap();
}

#[test]
fn records_must_be_signed_and_two_results_for_one_key_are_both_kept() {
    let folder = tempfile::tempdir().unwrap();
    let server = Served::start(&mut Served::command(folder.path()));
    let (client, key) = (server.client(), Digest::of("step"));
    let place = Object::Records(Topic::Step(key)).to_string();
    let [first, second] = ["a", "b"].map(|result| {
        let claim = Claim::Step {
            key,
            name: "step".into(),
            output: Digest::of(result),
            borrowed: false,
        };
        let record = Record::sign(claim, &SecretKey::generate("team").unwrap());
        RecordSet::from_iter([record]).to_string()
    });
    let forged = first.replace(&Digest::of("a").to_string(), &Digest::of("c").to_string());
    client.put(&place, forged).is(400, "wrongly signed");
    client
        .put(&place, &first[first.find('{').unwrap()..])
        .is(400, "unsigned");
    client.get(&place).is(404, "");
    for record in [&first, &second] {
        client.put(&place, record).is(201, "");
    }
    client.get(&place).is(200, &(first.clone() + &second));

    // A line that a later release wrote straight to the folder blocks no push.
    let later = first.replace(r#""version":1"#, r#""version":77"#);
    client.put(&place, &later).is(400, "version 77");
    fs_err::write(folder.path().join(&place), &later).unwrap();
    client.put(&place, later.clone() + &second).is(201, "");
    client.get(&place).is(200, &(later + &second));
}
