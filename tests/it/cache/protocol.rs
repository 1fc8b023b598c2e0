//! What Nix's manual and S3's allow another program to send or to answer.

use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc::{self, Receiver};

use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use specnix_base::digest::Digest;
use specnix_cache::{Error, NarInfo, Object, RecordSet, Storage, Topic, nix_base32};
use specnix_manifest::CacheSetting;
use specnix_store::StorePath;

use super::folder_storage;
use crate::support::{Project, Ran};

const RECORDS: Object = Object::Records(Topic::Targets);

/// Gives these answers in turn. Returns its URL, and the head of each request in lower case.
fn scripted(answers: &[(u16, &'static str)]) -> (String, Receiver<String>) {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    let (answers, (sender, heads)) = (answers.to_vec(), mpsc::channel());
    std::thread::spawn(move || {
        for (request, (status, body)) in server.incoming_requests().zip(answers) {
            let headers: Vec<_> = request.headers().iter().map(ToString::to_string).collect();
            let head = format!("{} {} {headers:?}", request.method(), request.url());
            sender.send(head.to_lowercase()).ok();
            let tag: tiny_http::Header = "ETag: \"1\"".parse().unwrap();
            let response = tiny_http::Response::from_string(body).with_header(tag);
            let bucket: tiny_http::Header = "x-amz-request-id: 1".parse().unwrap();
            let response = response.with_header(bucket);
            request.respond(response.with_status_code(status)).unwrap();
        }
    });
    (url, heads)
}

fn open(url: &str) -> Storage {
    Storage::open(&CacheSetting::at(url.parse().unwrap())).unwrap()
}

fn as_bucket(url: &str) -> String {
    format!("s3://team?endpoint={url}")
}

/// Runs a check on a scripted web server, and then on a scripted bucket.
fn on_both(answers: &[(u16, &'static str)], check: impl Fn(Storage, Receiver<String>)) {
    for spell in [str::to_owned, as_bucket] {
        let (url, heads) = scripted(answers);
        check(open(&spell(&url)), heads);
    }
}

fn narinfo(more: &str) -> Result<NarInfo, Error> {
    let hash = Digest::of("");
    let path = StorePath::nar("a", &hash);
    format!("StorePath: {path}\nCompression: xz\nNarHash: sha256:{hash}\nNarSize: 8\n{more}\n")
        .parse()
}

#[test]
fn a_narinfo_is_read_as_nix_reads_it() {
    let with = |more: &str| narinfo(&format!("URL: nar/a.nar.xz\n{more}"));
    let plain = with("").unwrap();
    for more in ["Deriver: unknown-deriver", "CA: ", "System: x86_64-linux"] {
        assert_eq!(with(more).unwrap(), plain);
    }
    for (field, value) in [("Deriver", "a.drv"), ("CA", "fixed:r:sha256:short")] {
        let error = with(&format!("{field}: {value}")).unwrap_err();
        assert!(error.to_string().contains(field), "{error}");
    }

    let [a, b] = ["0", "1"].map(|digit| digit.repeat(32) + "-x");
    let (path, hash) = (&plain.path, nix_base32(&plain.nar_hash));
    assert_eq!(
        (with(&format!("References: {b} {a} {b}")).unwrap()).fingerprint(),
        format!("1;{path};sha256:{hash};8;/nix/store/{a},/nix/store/{b}")
    );
}

#[test]
fn the_query_of_an_archives_url_goes_to_a_web_server_and_is_in_no_files_name() {
    let archive = narinfo("URL: nar/a.nar.xz?hash=b").unwrap().url;
    for (spell, asked) in [
        (str::to_owned as fn(&str) -> String, "/nar/a.nar.xz?hash=b "),
        (as_bucket, "/team/nar/a.nar.xz "),
    ] {
        let (url, heads) = scripted(&[(200, "bytes")]);
        assert_eq!(open(&spell(&url)).size(&archive).unwrap(), Some(5));
        assert!(heads.recv().unwrap().contains(asked), "{asked}");
    }
    let project = Project::empty();
    project.write("nar/a.nar.xz", "bytes");
    let size = folder_storage(project.dir()).size(&archive);
    assert_eq!(size.unwrap(), Some(5));
}

#[test]
fn a_bucket_that_may_not_be_listed_says_403_for_what_it_lacks() {
    on_both(&[(403, ""); 4], |storage, _| {
        assert_eq!(storage.read(&RECORDS).unwrap(), None);
        assert_eq!(storage.size(&RECORDS).unwrap(), None);
        let (read, written) = (
            storage.read(&Object::CacheInfo),
            storage.write(&RECORDS, b""),
        );
        assert!(matches!(read, Err(Error::Denied(_))));
        assert!(matches!(written, Err(Error::Denied(_))));
    });
}

#[test]
fn a_conditional_write_that_loses_a_race_is_made_again() {
    let answers = [
        (404, ""),
        (409, ""),
        (200, ""),
        (412, ""),
        (200, ""),
        (200, ""),
        (200, "new"),
    ];
    on_both(&answers, |storage, heads| {
        (storage.add_records(&RECORDS, &RecordSet::parse(b"new"))).unwrap();
        let heads: Vec<_> = heads.try_iter().collect();
        assert!(heads[1].contains("if-none-match: *") && heads[5].contains("if-match: "));
    });
}

#[test]
fn a_write_has_nixs_content_type_and_counts_only_if_it_is_taken() {
    on_both(
        &[(408, ""), (200, ""), (200, ""), (412, "")],
        |storage, heads| {
            storage.write(&Object::CacheInfo, b"").unwrap();
            let head = heads.recv().unwrap();
            assert!(head.contains("type: text/x-nix-cache-info"), "{head}");
            storage.write(&Object::CacheInfo, b"").unwrap_err();
        },
    );
}

#[test]
fn an_object_is_deleted_with_the_request_that_every_bucket_has() {
    let (url, heads) = scripted(&[(204, "")]);
    open(&as_bucket(&url)).delete(&RECORDS).unwrap();
    assert!(heads.recv().unwrap().starts_with("delete /team/specnix/"));
}

#[test]
fn empty_aws_variables_are_unset_and_a_buckets_error_shows_no_session_token() {
    let expired = "<?xml version=\"1.0\"?>\n<Error><Code>ExpiredToken</Code>\
                   <Message>It is too old.</Message><Token-0>hunter2</Token-0></Error>";
    for secret in ["", "hunter2"] {
        let (url, heads) = scripted(&[(400, expired)]);
        let mut command = crate::cache_server::Served::command(as_bucket(&url));
        for name in ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"] {
            command.env(format!("AWS_{name}"), secret);
        }
        // Even a fault here would ask nobody else for credentials.
        let ran = Ran::of(command.env("AWS_METADATA_ENDPOINT", &url));
        let ran = ran.failed_with(&["ExpiredToken: It is too old."]);
        assert!(!ran.stderr.contains("hunter2"));
        let head = heads.recv().unwrap();
        assert!(head.starts_with("get /team?"), "{head}");
        assert_eq!(head.contains("authorization"), !secret.is_empty());
    }
}

#[test]
fn a_cache_at_the_top_of_a_disk_is_listed_despite_its_closed_folder() {
    let project = Project::empty();
    project.write("nar/a.nar", "");
    let closed = project.path("lost+found");
    fs_err::create_dir(&closed).unwrap();
    fs_err::set_permissions(closed, PermissionsExt::from_mode(0o000)).unwrap();
    let storage = folder_storage(project.dir());
    let listed = std::thread::spawn(move || {
        // Without these, root too is kept out. They are this thread's alone.
        let mut sets = capabilities(None).unwrap();
        sets.effective = CapabilitySet::empty();
        set_capabilities(None, sets).unwrap();
        storage.list()
    });
    assert_eq!(listed.join().unwrap().unwrap().len(), 1);
    specnix_store::remove_tree(project.path("lost+found")).unwrap();
}
