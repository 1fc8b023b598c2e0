//! A lock that was made against one kind of Python index works against the others.

use std::path::Path;
use std::process::Command;

use specnix_base::digest::Digest;
use specnix_fetch::{Addresses, Fetcher};
use specnix_manifest::Mirrors;
use specnix_resolve::Lock;
use specnix_resolve::sources::Pin;

use super::Machine;
use crate::support::daemon::Daemon;
use crate::support::server::Server;
use crate::support::{Ran, python_tools};

const FILE: &str = "my_tool-1.tar.gz";
const BYTES: &str = "an sdist";

/// A real devpi, with the file in the index `/root/own`, and with no mirror of the public one.
fn devpi(folder: &Path) -> Daemon {
    let tools = python_tools("devpi");
    let tool = |name: &str| {
        let mut command = Command::new(tools.join(name));
        command.arg("--serverdir").arg(folder.join("devpi"));
        command
    };
    Ran::of(tool("devpi-init").args(["--no-root-pypi", "--root-passwd", "pw"])).succeeded();
    let server = Daemon::start(|port| {
        let mut command = tool("devpi-server");
        command.args(["--offline-mode", "--listen", &format!("127.0.0.1:{port}")]);
        command
    });
    let script = format!(
        r#"ask() {{ curl -sS --fail-with-body --noproxy '*' "$@"; }}; printf '{BYTES}' >{FILE}
        ask -u root:pw -X PUT -d '{{"bases": []}}' -H 'Content-Type: application/json' $0/root/own
        ask -u root:pw -F :action=file_upload -F name=my_tool -F version=1 -F content=@{FILE} $0/root/own/"#
    );
    let mut upload = Command::new("bash");
    Ran::of(
        upload
            .args(["-ec", &script, &server.url("")])
            .current_dir(folder),
    )
    .succeeded();
    server
}

#[test]
fn a_pin_from_any_index_is_found_in_every_other() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let devpi = devpi(folder.path());
    let mut indexes = vec![devpi.url("/root/own/+simple/")];
    for (index, link, place) in [
        (
            "/public/simple",
            "../../packages/ab/cd",
            "/public/packages/ab/cd",
        ),
        (
            "/nexus/simple",
            "../../packages/my-tool/1",
            "/nexus/packages/my-tool/1",
        ),
        (
            "/artifactory/simple",
            "../../packages/packages/ef",
            "/artifactory/packages/packages/ef",
        ),
        (
            "/gitlab/simple",
            &server.url("/gitlab/files/0"),
            "/gitlab/files/0",
        ),
    ] {
        let page = format!("<a href='{link}/{FILE}#sha256={}'>", Digest::of(BYTES));
        server.serve(&format!("{index}/my-tool/"), page);
        server.serve(&format!("{place}/{FILE}"), BYTES);
        indexes.push(server.url(index));
    }
    for made_with in &indexes {
        let machine = Machine::new(None);
        (machine.run(&["lock"], &[("PIP_INDEX_URL", made_with)])).succeeded();
        let text = machine.0.read("specnix.lock");
        assert!(!text.contains("127.0.0.1"));
        let pins = Lock::parse("lock", &text).unwrap().sources;
        let Some((_, Pin::File(pin))) = pins.iter().next() else {
            panic!("{pins:?}");
        };
        assert_eq!(pin.sha256, Digest::of(BYTES));
        for index in &indexes {
            let mut mirrors = Mirrors::default();
            mirrors.insert("pypi", index.parse().unwrap());
            let fetcher = Fetcher::new(Addresses::only(&mirrors), false);
            (fetcher.download(pin, &folder.path().join("got"), &|_| {})).unwrap();
            fetcher.open(&pin.origin).unwrap();
        }
    }
}
