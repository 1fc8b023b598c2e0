//! Pinning files by URL and from registries.

use specnix_base::digest::Digest;
use specnix_fetch::{Download, Origin};
use specnix_resolve::Lock;
use specnix_resolve::sources::{Pin, SourcePins};

use super::{Project, World, assert_holds};
use crate::support::server::Server;
use crate::support::told;

fn only_file(pins: &SourcePins) -> &Download {
    match pins.iter().collect::<Vec<_>>()[..] {
        [(_, Pin::File(file))] => file,
        _ => panic!("not one file: {pins:?}"),
    }
}

#[test]
fn a_url_is_pinned_once_and_moves_only_when_named() {
    let (server, world) = (Server::start(), World::default());
    server.serve("/v1", "old");
    let project = Project::new(Some(&server.url("/v1#/hello.tar.gz")), "");
    let sources = project.choose().unwrap();
    let pins = world.pin(&sources).unwrap();
    assert_eq!(only_file(&pins).sha256, Digest::of("old"));
    assert_eq!(
        toml::from_str(&toml::to_string(&pins).unwrap()),
        Ok(pins.clone())
    );

    server.serve("/v1", "new");
    server.take_requests();
    assert_eq!(world.renew(&pins, &sources, "other").unwrap(), pins);
    assert_eq!(server.take_requests(), [""; 0]);
    let moved = world.renew(&pins, &sources, "hello").unwrap();
    assert_eq!(only_file(&moved).sha256, Digest::of("new"));
    let [mut before, mut after] = [Lock::default(), Lock::default()];
    (before.sources, after.sources) = (pins.clone(), moved);
    let [old, new] = ["old", "new"].map(Digest::of);
    let change = Lock::changes(&before, &after)[0].to_string();
    assert_holds(
        &change,
        &format!("v1 (sha256 {old:.12}) → v1 (sha256 {new:.12})"),
    );
    assert_eq!(Lock::parse("lock", &after.to_text()).unwrap(), after);

    let none = Project::new(None, "").choose().unwrap();
    assert!(world.renew(&pins, &none, "").unwrap().is_empty());
}

#[test]
fn exact_sources_pins_what_the_spec_names() {
    let (server, world) = (Server::start(), World::default());
    server.serve("/hello.tar.gz", "upstream's");
    server.serve("/copy.tar.gz", "a copy");
    let (named, copy) = (server.url("/hello.tar.gz"), server.url("/copy.tar.gz"));
    let mut project = Project::new(Some(&named), "");
    project.supply(
        "Source0",
        &format!("url = '{copy}'\nreplaces = '{named}'\nwhy = 'w'"),
    );
    let replaced = world.pin(&project.choose().unwrap()).unwrap();
    assert_eq!(only_file(&replaced).sha256, Digest::of("a copy"));

    let exact = project.choose_exactly().unwrap();
    assert_eq!(exact.replacements, []);
    let pins = world.renew(&replaced, &exact, "").unwrap();
    assert_eq!(only_file(&pins).sha256, Digest::of("upstream's"));
}

#[test]
fn a_python_file_is_pinned_without_its_host_and_checked_against_the_index() {
    let (server, mut world) = (Server::start(), World::default());
    world
        .mirrors
        .insert("pypi", server.url("/m").parse().unwrap());
    let (path, hash) = ("packages/ab/my_lib-1.0.tar.gz", Digest::of("sdist"));
    let page = format!(
        "<a href=\"{}#sha256={hash}\">",
        server.url(&format!("/files/{path}"))
    );
    server.serve("/m/simple/my-lib/", page);
    server.serve(&format!("/m/{path}"), "sdist");
    let mut project = Project::new(Some("hello.tar"), "");
    let mut pin = |version: &str, file: &str| {
        let entry = format!("pypi = 'My_Lib'\nversion = '{version}'\nfile = '{file}'\nfrom = '*'");
        project.supply("Source0", &entry);
        world.pin(&project.choose().unwrap())
    };
    assert_eq!(
        toml::to_string(&pin("1.0", "*.tar.gz").unwrap()).unwrap(),
        format!(
            "[\"pypi My_Lib 1.0 *.tar.gz\"]\nrepository = \"pypi\"\npath = \"{path}\"\n\
             size = 5\nsha256 = \"{hash}\"\n"
        )
    );
    assert_holds(
        &told(&pin("1.0", "*.whl").unwrap_err()),
        "one of:\nmy_lib-1.0.tar.gz",
    );
    assert_holds(
        &told(&pin("2.0", "*").unwrap_err()),
        "there is no release 2.0",
    );
    server.serve(&format!("/m/{path}"), "altered");
    assert_holds(
        &told(&pin("1.0", "*").unwrap_err()),
        "not the file that the index lists",
    );
    for (version, refusal) in [("1.4", "there is no release"), ("2.0", "version 2 of the")] {
        let page = format!("<meta content='{version}' name='pypi:repository-version'>");
        server.serve("/m/simple/my-lib/", page);
        assert_holds(&told(&pin("1.0", "*").unwrap_err()), refusal);
    }
}

#[test]
fn a_debian_file_follows_its_package_only_on_update() {
    let file = |name: &str| Download {
        origin: Origin::Repository {
            repository: "debian".into(),
            path: format!("pool/{name}"),
        },
        size: 1,
        sha256: Digest::of(name),
    };
    let mut project = Project::new(Some("hello.tar"), "");
    project.supply(
        "Source0",
        "debian = 'trixie/p'\nfile = '*.debian.tar.xz'\nfrom = 'debian'",
    );
    let sources = project.choose().unwrap();
    let mut world = World {
        debian_files: vec![file("p_1.orig.tar.xz"), file("p_1-1.debian.tar.xz")],
        ..World::default()
    };
    let pins = world.pin(&sources).unwrap();
    assert_eq!(*only_file(&pins), file("p_1-1.debian.tar.xz"));

    world.debian_files = vec![file("p_1-2.debian.tar.xz")];
    assert_eq!(world.renew(&pins, &sources, "hello").unwrap(), pins);
    for name in ["p", "stand-in"] {
        assert!(sources.answers_to(name));
        let moved = world.renew(&pins, &sources, name).unwrap();
        assert_eq!(*only_file(&moved), file("p_1-2.debian.tar.xz"));
    }
}
