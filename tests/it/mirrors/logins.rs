//! A package manager's logins and proxies go with its addresses, and with no others.

use std::process::Command;

use super::Machine;
use crate::support::daemon::Daemon;
use crate::support::server::{Reply, Server};

/// `me:p%41ss`
const LOGIN: &str = "authorization: Basic bWU6cCU0MXNz";
const DEBIAN: &str = "debian = 'trixie/x'\nfile = '*'";
const CONDA: &str = "conda = 'x'\nfile = '*'";

/// The first request that locking makes of a server, which then has nothing.
fn first_request(machine: &Machine, server: &Server) -> String {
    let ran = machine.run(&["lock"], &[]);
    assert!(!ran.stderr.contains("41ss"), "{}", ran.stderr);
    let first = server.take_requests().into_iter().next();
    first.unwrap_or_else(|| panic!("{}", ran.stderr))
}

fn add_mirror(machine: &Machine, line: &str) {
    let manifest = machine.0.read("specnix.toml");
    (machine.0).write("specnix.toml", format!("{manifest}\n[mirrors]\n{line}\n"));
}

#[test]
fn pip_and_conda_bring_netrc_and_their_proxies() {
    let (mirror, proxy) = (Server::start(), Server::start());
    let (url, via) = (mirror.url("/m"), proxy.url(""));
    let pip = [
        format!("[global]\nindex-url = {url}/simple\n"),
        format!("proxy = {via}"),
    ];
    let conda = [
        format!("channel_alias: {url}\n"),
        format!("proxy_servers: {{http: '{via}'}}"),
    ];
    for (entry, repository, file, settings) in [
        (None, "pypi", ".pip/pip.conf", pip),
        (Some(CONDA), "conda-forge", ".condarc", conda),
    ] {
        let machine = Machine::new(entry);
        (machine.0).write(".netrc", "machine 127.0.0.1 login me password p%41ss");
        machine.0.write(file, &settings[0]);
        assert!(first_request(&machine, &mirror).contains(LOGIN));
        machine.0.write(file, settings.concat());
        assert!(first_request(&machine, &proxy).starts_with(&format!("GET {url}/")));

        add_mirror(&machine, &format!("{repository} = '{url}/of-project'"));
        assert!(!first_request(&machine, &mirror).contains("authorization"));
    }
}

#[test]
fn apt_brings_auth_conf_and_its_proxy() {
    let (machine, mirror, proxy) = (Machine::new(Some(DEBIAN)), Server::start(), Server::start());
    let (url, write) = (mirror.url("/debian"), |file, text: String| {
        machine.0.write(file, text);
    });
    write("apt/sources.list", format!("deb {url} trixie main\n"));
    write(
        "apt/auth.conf",
        "machine 127.0.0.1 login only password overTLS".into(),
    );
    write(
        "apt/auth.conf.d/a.conf",
        format!("machine {url} login me password p%41ss"),
    );
    assert!(first_request(&machine, &mirror).contains(LOGIN));

    let general = format!("Acquire::http::Proxy \"{}\";\n", proxy.url(""));
    let direct = "Acquire::http::Proxy::127.0.0.1 \"DIRECT\";";
    write("apt/apt.conf.d/proxy", format!("{general}{direct}"));
    assert!(first_request(&machine, &mirror).contains(LOGIN));
    write("apt/apt.conf.d/proxy", general);
    assert!(first_request(&machine, &proxy).starts_with(&format!("GET {url}/dists/")));

    add_mirror(&machine, &format!("debian = '{url}/'"));
    assert!(first_request(&machine, &proxy).contains(LOGIN));
    machine
        .0
        .edit("specnix.toml", "/debian/'", "/debian/other'");
    assert!(!first_request(&machine, &mirror).contains("authorization"));
}

#[test]
fn a_login_follows_no_link_and_no_redirect_to_another_server() {
    let (machine, index, other) = (Machine::new(None), Server::start(), Server::start());
    let file = "/files/my_tool-1.tar.gz";
    (machine.0).write(".netrc", "machine 127.0.0.1 login me password p%41ss");
    other.serve(file, "bytes");
    index.reply(file, &[Reply::Redirect(other.url(file))]);
    for server in [&index, &other] {
        index.serve(
            "/simple/my-tool/",
            format!("<a href='{}'>", server.url(file)),
        );
        let variables = [("PIP_INDEX_URL", &*index.url("/simple"))];
        (machine.run(&["lock", "--update", "my_tool"], &variables)).succeeded();
        assert!(index.take_requests().iter().all(|it| it.contains(LOGIN)));
        assert!(!other.take_requests()[0].contains("authorization"));
    }
}

#[test]
fn a_socks_proxy_is_used() {
    let proxy = Daemon::start(|port| {
        let mut command = Command::new("microsocks");
        command.args([
            "-i",
            "127.0.0.1",
            "-u",
            "me",
            "-P",
            "right",
            "-p",
            &port.to_string(),
        ]);
        command
    });
    let (machine, mirror) = (Machine::new(Some(DEBIAN)), Server::start());
    let via = |password: &str| format!("socks5h://me:{password}@127.0.0.1:{}", proxy.port);
    let list = format!("deb {} trixie main\n", mirror.url("/debian"));
    machine.0.write("apt/sources.list", list);
    // Only the proxy can turn a password down.
    machine
        .run(&["lock"], &[("ALL_PROXY", &via("wrong"))])
        .failed_with(&["SOCKS"]);
    assert_eq!(mirror.take_requests(), [""; 0]);
    let setting = format!("Acquire::http::Proxy \"{}\";", via("right"));
    machine.0.write("apt/apt.conf.d/proxy", setting);
    machine.run(&["lock"], &[("ALL_PROXY", &via("wrong"))]);
    assert!(mirror.take_requests()[0].starts_with("GET /debian/dists/"));
}
