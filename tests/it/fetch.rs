//! Downloads from mirrors that fail in every way.

use std::cell::Cell;
use std::time::Duration;

use specnix_base::digest::Digest;
use specnix_base::http::RetryPolicy;
use specnix_fetch::{Addresses, Download, Error, Fetcher, Origin};
use specnix_manifest::Mirrors;

use crate::support::server::{Reply, Server};
use crate::support::told;

const BYTES: &[u8] = b"the pinned bytes";

fn fetcher(addresses: &[String], offline: bool) -> Fetcher {
    let mut mirrors = Mirrors::default();
    for address in addresses {
        mirrors.insert("debian", address.parse().unwrap());
    }
    Fetcher::new(Addresses::only(&mirrors), offline).with_retry_policy(RetryPolicy {
        first_pause: Duration::ZERO,
        ..RetryPolicy::default()
    })
}

fn pinned() -> Download {
    Download {
        origin: Origin::Repository {
            repository: "debian".into(),
            path: "pool/g++.deb".into(),
        },
        size: BYTES.len() as u64,
        sha256: Digest::of(BYTES),
    }
}

/// Downloads the pinned file, and checks what is left on the disk either way.
fn download(fetcher: &Fetcher) -> Result<(), Error> {
    let folder = tempfile::tempdir().unwrap();
    let (to, seen) = (folder.path().join("file"), Cell::new(0));
    let result = fetcher.download(&pinned(), &to, &|bytes| seen.set(bytes));
    if result.is_ok() {
        assert_eq!(fs_err::read(&to).unwrap(), BYTES);
        assert_eq!(seen.get(), pinned().size);
    } else {
        assert!(!to.exists());
    }
    result
}

#[test]
fn overload_a_cut_a_stall_and_a_trickle_are_each_tried_again() {
    let server = Server::start();
    server.serve("/moved", BYTES);
    let replies = [
        Reply::Status(503),
        Reply::Status(429),
        Reply::Cut(BYTES.into()),
        Reply::Stall(BYTES.into()),
        Reply::Trickle,
        Reply::Redirect("/moved".into()),
    ];
    server.reply("/pool/g++.deb", &replies);
    let patience = RetryPolicy {
        tries: 8,
        first_pause: Duration::ZERO,
        stall: Duration::from_secs(2),
    };
    download(&fetcher(&[server.url("")], false).with_retry_policy(patience)).unwrap();
}

#[test]
fn a_failing_server_is_given_up_and_a_refusing_one_is_asked_once() {
    let server = Server::start();
    for (status, tries) in [(500, 5), (403, 1)] {
        server.reply("/pool/g++.deb", &[Reply::Status(status)]);
        let error = download(&fetcher(&[server.url("")], false)).unwrap_err();
        assert!(
            told(&error).contains(&format!("answered {status}")),
            "{error}"
        );
        assert_eq!(server.take_requests().len(), tries);
    }
}

#[test]
fn a_vanished_or_altered_file_comes_from_the_next_address() {
    let server = Server::start();
    server.reply("/down/pool/g++.deb", &[Reply::Status(503)]);
    server.serve("/altered/pool/g++.deb", "the edited bytes");
    server.serve("/snapshot/pool/g++.deb", BYTES);
    let addresses =
        ["/down", "/gone", "/altered", "/snapshot", "/unused"].map(|path| server.url(path));
    download(&fetcher(&addresses, false)).unwrap();
    assert_eq!(server.take_requests().len(), 4);
}

#[test]
fn a_wrong_hash_prints_both_whatever_the_size() {
    let server = Server::start();
    for other in [
        "short",
        "the edited bytes",
        "bytes that are longer than the pinned ones",
    ] {
        server.serve("/pool/g++.deb", other);
        let error = download(&fetcher(&[server.url("")], false)).unwrap_err();
        assert!(matches!(error, Error::Altered { .. }));
        for hash in [Digest::of(BYTES), Digest::of(other)] {
            assert!(told(&error).contains(&hash.to_string()), "{error}");
        }
    }
}

#[test]
fn an_endless_answer_is_cut_off() {
    let server = Server::start();
    server.reply("/pool/g++.deb", &[Reply::Endless]);
    let error = download(&fetcher(&[server.url("")], false)).unwrap_err();
    assert!(told(&error).contains("longer than the 16 bytes"), "{error}");
}

#[test]
fn a_404_names_the_fix() {
    let server = Server::start();
    let error = download(&fetcher(&[server.url("")], false)).unwrap_err();
    assert!(matches!(error, Error::NotFound { .. }));
    for words in [
        &server.url("/pool/g%2B%2B.deb"),
        "snapshot",
        "specnix lock --update NAME",
    ] {
        assert!(told(&error).contains(words), "{error}");
    }
}

#[test]
fn with_no_address_the_error_gives_the_line_to_add() {
    let error = download(&fetcher(&[], false)).unwrap_err();
    assert!(told(&error).contains("\ndebian = \"https://"), "{error}");
}

#[test]
fn credentials_reach_the_server_and_no_message() {
    let server = Server::start();
    let address = server.url("?key=secret").replace("://", "://me:secret@");
    let looping = Reply::Redirect(server.url("/pool/g++.deb?key=secret"));
    for reply in [Reply::Status(404), Reply::Cut(BYTES.into()), looping] {
        server.reply("/pool/g++.deb", &[reply]);
        let error = download(&fetcher(std::slice::from_ref(&address), false)).unwrap_err();
        assert!(
            !format!("{} {error:?}", told(&error)).contains("secret"),
            "{error:?}"
        );
        assert!(server.take_requests()[0].contains("Basic bWU6c2VjcmV0"));
    }
}

#[test]
fn offline_only_a_file_mirror_is_read() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    server.serve("/pool/g++.deb", BYTES);
    let error = download(&fetcher(&[server.url("")], true)).unwrap_err();
    assert!(matches!(error, Error::Offline(_)));

    fs_err::create_dir(folder.path().join("pool")).unwrap();
    fs_err::write(folder.path().join("pool/g++.deb"), BYTES).unwrap();
    let local = format!("file://{}", folder.path().display());
    download(&fetcher(&[server.url(""), local], true)).unwrap();
    assert_eq!(server.take_requests(), [""; 0]);
}

#[test]
fn a_spec_cannot_name_a_file_of_the_user_by_url() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let url = format!("file://{}", file.path().display());
    let result = fetcher(&[], false).get(&Origin::Url { url });
    assert!(matches!(result, Err(Error::NotHttp(_))));
}

#[test]
fn threads_share_one_fetcher() {
    let server = Server::start();
    server.serve("/pool/g++.deb", BYTES);
    let fetcher = fetcher(&[server.url("")], false);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| download(&fetcher).unwrap());
        }
    });
    assert_eq!(server.take_requests().len(), 8);
}
