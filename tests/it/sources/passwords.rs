//! A password in a source's URL reaches its server, and nothing else.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::building::project;
use super::git::Upstream;
use crate::support::server::Server;
use crate::support::{Project, nonce};

fn assert_lacks(what: &str, bytes: &[u8], secret: &str) {
    let found = memchr::memmem::find(bytes, secret.as_bytes());
    assert!(found.is_none(), "{what} holds the password");
}

fn with_passwords(server: &Server, secret: &str) -> Project {
    for name in ["a", "b", "c"] {
        server.serve(&format!("/{name}"), name);
    }
    let url = |path, password: &str| {
        server
            .url(path)
            .replace("://", &format!("://me:{password}@"))
    };
    project(
        &format!(
            "URL: {}\nSource0: {}\nSource1: b\nSource2: {}?private_token={secret}#/c",
            url("/home", secret),
            url("/a", "%{password}"),
            server.url("/c")
        ),
        &format!(
            "git clone -b v1 {}\ncat main/a.c %{{sources}}",
            url("/main", secret)
        ),
        &format!(
            "define.password = '{secret}'\nsources.Source1 = 'b'\n[sources.b]\nurl = '{}'",
            url("/b", secret)
        ),
    )
}

#[test]
fn a_password_is_sent_and_is_stored_and_shown_nowhere() {
    let (server, secret) = (Server::start(), nonce());
    Upstream::new().publish(&server);
    let project = with_passwords(&server, &secret);
    let run = |line: &str| {
        let ran = project.run(&line.split(' ').collect::<Vec<_>>());
        assert_lacks(
            line,
            format!("{}{}", ran.stdout, ran.stderr).as_bytes(),
            &secret,
        );
        ran
    };
    for line in [
        "lock --verbose",
        "graph --json t",
        "build --verbose t --provenance provenance.json",
        "log t",
        "eval t.spec",
        "sbom t",
        "bundle t -o bundle.tar",
    ] {
        run(line).succeeded();
    }
    let requests = server.take_requests().concat();
    let login = BASE64_STANDARD.encode(format!("me:{secret}"));
    assert!(requests.matches(&login).count() >= 2);
    assert!(requests.contains(&format!("private_token={secret}")));
    for file in [
        "specnix.lock",
        "derivations/plan.json",
        "provenance.json",
        "bundle.tar",
    ] {
        assert_lacks(file, &fs_err::read(project.path(file)).unwrap(), &secret);
    }

    project.edit("t.spec", "Source1:", "Sauce1:");
    run("build t").failed_with(&["Sauce1"]);
    project.edit("specnix.toml", "url =", "address =");
    run("build t").failed_with(&["address"]);
}

#[test]
fn a_lock_that_holds_a_password_keeps_its_pin_and_loses_the_password() {
    let server = Server::start();
    server.serve("/a", "a");
    let (public, whole) = (
        server.url("/a"),
        server.url("/a").replace("://", "://me:hunter2@"),
    );
    let project = project(&format!("Source0: {whole}"), "", "");
    project.run(&["lock"]).succeeded();
    let clean = project.read("specnix.lock");
    project.write("specnix.lock", clean.replace(&public, &whole));
    project.run(&["lock", "--offline"]).succeeded();
    assert_eq!(project.read("specnix.lock"), clean);
    assert!(!clean.contains("hunter2"));
}
