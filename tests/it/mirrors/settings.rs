//! Which address a repository gets.

use std::process::Command;

use super::Machine;
use crate::support::Ran;
use crate::support::server::Server;

#[test]
fn each_file_of_conda_is_read_and_a_later_one_wins() {
    let machine = Machine::new(None);
    let [root, prefix] = ["base/bin/conda", "env"].map(|it| machine.0.path(it));
    let variables = [
        ("CONDA_EXE", root.to_str().unwrap()),
        ("CONDA_PREFIX", prefix.to_str().unwrap()),
        ("SITE", "a.test"),
    ];
    for file in [
        "base/.condarc",
        ".config/conda/condarc",
        ".conda/.condarc",
        ".conda/condarc.d/company.yaml",
        ".condarc",
        "env/.condarc",
    ] {
        let text = format!("\u{feff}channels:\r\nchannel_alias: https://${{SITE}}/{file}\r\n");
        machine.0.write(file, text);
        let found = machine.address("conda-forge", &variables);
        assert_eq!(found, format!("https://a.test/{file}/conda-forge"));
    }
    let unset = machine.address("conda-forge", &variables[..2]);
    assert!(unset.contains("env/.condarc uses ${SITE}"), "{unset}");
    machine.0.write(".condarc", "a: 1\nchannel_alias: [");
    let broken = machine.address("conda-forge", &variables);
    assert!(
        broken.contains(".condarc:") && broken.ends_with("not YAML"),
        "{broken}"
    );
}

#[test]
fn each_file_of_pip_is_read_and_a_later_one_wins() {
    let machine = Machine::new(None);
    let [environment, named] = ["venv", "named"].map(|it| machine.0.path(it));
    let variables = [
        ("VIRTUAL_ENV", environment.to_str().unwrap()),
        ("PIP_CONFIG_FILE", named.to_str().unwrap()),
    ];
    for file in [
        ".pip/pip.conf",
        ".config/pip/pip.conf",
        "venv/pip.conf",
        "named",
    ] {
        let text = format!("\u{feff}[global]\r\nindex-url = https://a.test/{file}/simple\r\n");
        machine.0.write(file, text);
        assert_eq!(
            machine.address("pypi", &variables),
            format!("https://a.test/{file}/")
        );
    }
    let extra = [("PIP_EXTRA_INDEX_URL", "https://b.test/x/+simple/")];
    assert!(
        machine
            .address("pypi", &extra)
            .ends_with(", https://b.test/x/")
    );
    let unusable = machine.address("pypi", &[("PIP_INDEX_URL", "s3://mirror")]);
    assert!(
        unusable.contains("PIP_INDEX_URL names a mirror"),
        "{unusable}"
    );
}

#[test]
fn without_apt_one_variable_serves_both_of_debians_archives() {
    let entry = "debian = 'trixie-security/x'\nfile = '*'";
    let (machine, server) = (Machine::new(Some(entry)), Server::start());
    (machine.run(&["lock"], &[])).failed_with(&["set SPECNIX_MIRROR_DEBIAN to"]);
    let wrong = machine.run(&["lock"], &[("SPECNIX_MIRROR_DEBIAN", "mirror/debian")]);
    wrong.failed_with(&["SPECNIX_MIRROR_DEBIAN holds no URL"]);
    machine.run(
        &["lock"],
        &[("SPECNIX_MIRROR_DEBIAN", &server.url("/debian/"))],
    );
    let asked = server.take_requests().concat();
    assert!(
        asked.starts_with("GET /debian-security/dists/trixie-security/"),
        "{asked}"
    );
}

#[test]
fn ubuntus_archive_is_not_taken_for_debians() {
    let entry = "debian = 'trixie/x'\nfile = '*'";
    let (machine, ubuntu) = (Machine::new(Some(entry)), Server::start());
    let url = ubuntu.url("/ubuntu/");
    // These are the forms of 22.04 and of 24.04.
    (machine.0).write("apt/sources.list", format!("deb {url} jammy main\n"));
    let paragraph = format!(
        "Types: deb\nURIs: {url}\nSuites: noble noble-security\nComponents: main universe\n\
         Signed-By: /usr/share/keyrings/ubuntu-archive-keyring.gpg\n"
    );
    (machine.0).write("apt/sources.list.d/ubuntu.sources", paragraph);
    (machine.run(&["lock"], &[])).failed_with(&["set SPECNIX_MIRROR_DEBIAN to"]);
    assert_eq!(ubuntu.take_requests(), [""; 0]);
}

#[test]
fn at_a_terminal_the_address_is_asked_for_once() {
    let machine = Machine::new(None);
    machine.0.write("my_tool-1.tar.gz", "");
    machine.0.write("answers", "no URL\nfile:///mirror\n");
    let asks = || {
        let mut terminal = Command::new("script");
        terminal.args(["-qec", "\"$SPECNIX\" lock", "/dev/null"]);
        terminal.stdin(
            fs_err::File::open(machine.0.path("answers"))
                .unwrap()
                .into_file(),
        );
        let program = [("SPECNIX", env!("CARGO_BIN_EXE_specnix"))];
        let ran = Ran::of(machine.isolate(&mut terminal, &program));
        ran.succeeded().stdout.matches("URL: ").count()
    };
    assert_eq!([asks(), asks()], [2, 0]);
    assert_eq!(machine.address("debian", &[]), "file:///mirror");
}
