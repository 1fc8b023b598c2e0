//! The storage that teams have: a real Apache, and mocks of what object stores document.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use specnix_base::digest::Digest;
use specnix_cache::{Claim, Object, Record, SecretKey, Storage, Topic};
use specnix_manifest::CacheSetting;
use tiny_http::{Header, Method, Response};

use super::web::Web;
use super::{Colleague, KEY, dice, number};
use crate::support::daemon::Daemon;
use crate::support::{Project, Ran};

/// Serves `site` to the user `me`, whose password is `secret`.
fn apache(folder: &Project) -> Daemon {
    folder.write("users", "me:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n");
    fs_err::create_dir(folder.path("site")).unwrap();
    // Started by root, it serves as nobody.
    for path in ["", "site"] {
        fs_err::set_permissions(folder.path(path), PermissionsExt::from_mode(0o777)).unwrap();
    }
    let modules = "mpm_event auth_basic authn_core authn_file authz_core authz_user dav dav_fs";
    let load = |it| format!("LoadModule {it}_module /usr/lib/apache2/modules/mod_{it}.so");
    let modules: Vec<_> = modules.split(' ').map(load).collect();
    Daemon::start(|port| {
        let (top, modules) = (folder.dir().display(), modules.join("\n"));
        let settings = format!(
            "{modules}\nServerRoot {top}\nServerName localhost\nListen 127.0.0.1:{port}\nUser #65534\n\
             Group #65534\nPidFile pid\nErrorLog log\nDefaultRuntimeDir .\nDavLockDB {top}/locks\n\
             DocumentRoot {top}/site\n<Directory {top}/site>\nDav On\nAuthType Basic\nAuthName cache\n\
             AuthUserFile users\nRequire valid-user\n</Directory>\n"
        );
        folder.write("settings", settings);
        let mut command = Command::new("/usr/sbin/apache2");
        command
            .args(["-DFOREGROUND", "-f"])
            .arg(folder.path("settings"));
        command
    })
}

#[test]
fn apaches_webdav_takes_a_push_and_serves_it_with_the_login_that_nix_would_send() {
    let (project, folder) = (dice(), Project::plain());
    let server = apache(&folder);
    let url = server.url("/team");
    let push = [&["cache", "push", "--results-only", &url, "dice"][..], &KEY].concat();
    project.run(&push).failed_with(&["is denied", ".netrc"]);

    folder.write("netrc", "machine 127.0.0.1 login me password secret");
    let netrc = folder.path("netrc");
    let setting = format!("netrc-file = {}", netrc.display());
    Ran::of(project.command(&push).env("NIX_CONFIG", setting)).succeeded();
    project.build(&["dice"]);
    let expected = number(&project);

    let colleague = Colleague::new(&project);
    let run = |arguments: &[&str]| {
        let arguments = [arguments, &["dice", "--trust", "team.public"]].concat();
        Ran::of(colleague.command(&arguments).env("NETRC", &netrc)).succeeded()
    };
    // A cache that only the project names gets no login.
    let named = format!(
        "{}[[caches]]\nurl = '{url}'\n",
        project.read("specnix.toml")
    );
    project.write("specnix.toml", named);
    run(&["build", "--dry-run"]).said(&["is denied"]);
    run(&["build", "--cache", &url]);
    assert_eq!(number(&project), expected);
}

/// Given a write's `If-Match` or `If-None-Match`, the status with which a store turns it down.
type Quirk = fn(Option<&str>) -> Option<u16>;

/// Adds two records to a store with one file, both as a web server and as a bucket.
///
/// Returns the conditions of the writes that it took. A 503 asks for a pause of three seconds.
fn add_records(quirk: Quirk, timeout: u16) -> [Vec<Option<String>>; 2] {
    let run = |url: &str| {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let url = url.replace("HOST", &server.server_addr().to_string());
        let taken = Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            scope.spawn(|| serve(&server, quirk, &taken));
            let storage = Storage::open(&CacheSetting {
                timeout: timeout.try_into().ok(),
                ..CacheSetting::at(url.parse().unwrap())
            });
            let (key, signer) = (Digest::of("step"), SecretKey::generate("a").unwrap());
            let add = |output: &str| {
                let claim = Claim::Step {
                    key,
                    name: "step".to_owned(),
                    output: Digest::of(output),
                    borrowed: false,
                };
                let set = [Record::sign(claim, &signer)].into_iter().collect();
                (storage.as_ref().unwrap()).add_records(&Object::Records(Topic::Step(key)), &set)
            };
            let added = add("one").and_then(|_| add("two"));
            server.unblock();
            assert_eq!(added.unwrap().records().count(), 2);
        });
        taken.into_inner().unwrap()
    };
    ["http://HOST", "s3://bucket?endpoint=http://HOST"].map(run)
}

fn serve(server: &tiny_http::Server, quirk: Quirk, taken: &Mutex<Vec<Option<String>>>) {
    let (mut file, mut busy_until) = (None::<Vec<u8>>, None);
    for mut request in server.incoming_requests() {
        let mut headers = request.headers().iter();
        let condition =
            headers.find(|it| it.field.equiv("if-match") || it.field.equiv("if-none-match"));
        let condition = condition.map(|it| it.value.to_string());
        let is_over = |it: &mut Instant| *it <= Instant::now();
        let refusal = quirk(condition.as_deref()).filter(|status| {
            *status != 503
                || !is_over(busy_until.get_or_insert(Instant::now() + Duration::from_secs(3)))
        });
        let (status, body) = match (request.method(), refusal) {
            (Method::Put, Some(status)) => (status, Vec::new()),
            (Method::Put, None) => {
                request
                    .as_reader()
                    .read_to_end(file.insert(Vec::new()))
                    .unwrap();
                taken.lock().unwrap().push(condition);
                (200, Vec::new())
            }
            _ => file.clone().map_or((404, Vec::new()), |it| (200, it)),
        };
        let tag = format!("ETag: \"{}\"", taken.lock().unwrap().len());
        let mut response = Response::from_data(body).with_status_code(status);
        for line in [
            &tag,
            "Retry-After: 3",
            "Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT",
        ] {
            response.add_header(line.parse::<Header>().unwrap());
        }
        request.respond(response).unwrap();
    }
}

#[test]
fn a_store_that_refuses_a_quoted_entity_tag_gets_a_bare_one() {
    let taken = add_records(|condition| condition?.starts_with('"').then_some(412), 15);
    let expected = vec![Some("*".to_owned()), Some("1".to_owned())];
    assert_eq!(taken, [expected.clone(), expected]);
}

#[test]
fn a_store_without_conditional_writes_gets_plain_ones() {
    let taken = add_records(|condition| condition.map(|_| 501), 15);
    assert_eq!(taken, [vec![None, None], vec![None, None]]);
}

#[test]
fn a_busy_store_is_waited_for_as_long_as_it_asks_even_beyond_the_timeout() {
    assert_eq!(add_records(|_| Some(503), 2).map(|it| it.len()), [2, 2]);
}

#[test]
fn a_push_waits_for_a_busy_server_and_sends_each_kind_of_file_again() {
    const KINDS: [&str; 3] = [".narinfo", "/nar/", "/records/"];
    let project = dice();
    // The first upload of each kind is turned down for three seconds.
    let refused = Arc::new(Mutex::new(BTreeMap::new()));
    let first_uploads = Arc::clone(&refused);
    let web = Web::behind(&project.path("cache"), move |method, path| {
        let kind = KINDS
            .into_iter()
            .find(|it| method == "PUT" && path.contains(it))?;
        let mut uploads = first_uploads.lock().unwrap();
        let (first, since) = uploads
            .entry(kind)
            .or_insert((path.to_owned(), Instant::now()));
        (first == path && since.elapsed() < Duration::from_secs(3)).then_some(503)
    });
    let url = web.url();
    let push = [&["cache", "push", "--results-only", &url, "dice"][..], &KEY].concat();
    project.run(&push).succeeded();
    assert!(refused.lock().unwrap().keys().eq(&KINDS));
    project.build(&["dice"]);
    let expected = number(&project);

    let colleague = Colleague::new(&project);
    let fetched = colleague.build("dice", &["--cache", &url, "--trust", "team.public"]);
    assert_eq!(fetched.json()["steps"]["built"], 0);
    assert_eq!(number(&project), expected);
}
