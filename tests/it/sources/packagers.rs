//! What a packager has at hand: `%pypi_source`, a dist-git folder, and a source RPM.

use super::shell;
use crate::support::server::Server;
use crate::support::{Project, Ran, nonce, small_spec};

fn project_with(source: &str) -> Project {
    let spec = small_spec("it", &format!("Source0: {source}"), "cp %{SOURCE0} file");
    Project::of_specs(&[("it", &spec)])
}

#[test]
fn pypi_source_comes_from_the_users_index_and_the_lock_has_no_host() {
    let (server, project) = (Server::start(), project_with("%{pypi_source My-Tool}"));
    let (path, bytes) = ("packages/ab/my_tool-1.tar.gz", nonce());
    server.serve("/simple/my-tool/", format!("<a href='/{path}'>"));
    server.serve(&format!("/{path}"), bytes.clone());
    let run = |arguments: &[&str]| {
        let mut command = project.command(arguments);
        Ran::of(command.env("SPECNIX_MIRROR_PYPI", server.url(""))).succeeded()
    };
    run(&["lock"]);
    let lock = project.read("specnix.lock");
    assert!(lock.contains(path) && !lock.contains("127.0.0.1"));
    assert!(!run(&["build", "it"]).stderr.contains("replaced"));
    assert_eq!(project.read("result/share/it/file"), bytes);
}

#[test]
fn a_manifest_may_still_supply_pypi_source_by_its_file_name() {
    let project = project_with("%{pypi_source}");
    project.write("vendor/it-1.tar.gz", "own");
    let entry = "sources.Source0 = 'own'\n[sources.own]\npath = 'vendor/it-1.tar.gz'\n";
    let manifest = project.read("specnix.toml") + entry;
    for more in ["", "replaces = 'it-1.tar.gz'\nwhy = 'w'\n"] {
        project.write("specnix.toml", format!("{manifest}{more}"));
        project.run(&["lock", "--offline"]).succeeded();
    }
}

#[test]
fn a_file_with_the_hash_that_sources_lists_is_the_packagers_and_any_other_is_refused() {
    let project = project_with("https://example.org/it.txt");
    let plan = || project.run(&["build", "--dry-run", "--offline", "--exact-sources", "it"]);
    for list in [
        "sha512sum --tag it.txt",
        "md5sum it.txt",
        r"printf '\xef\xbb\xbf\r\n'; sha512sum --tag it.txt | sed 's/= .*/\U&\r/'",
    ] {
        project.write("it.txt", "the packager's");
        shell(&project, &format!("({list}) >sources"));
        assert!(!plan().succeeded().stderr.contains("replaced"));
        project.write("it.txt", "another");
        plan().failed_with(&["it.spec:6", "not the file that `sources` lists"]);
    }
    project.write("sources", "\nSHA512 (it.txt) = 1234\n");
    plan().failed_with(&["sources:2", "sha512sum --tag"]);
    shell(&project, "md5sum it.txt >sources; rm it.txt");
    project.edit("it.spec", "https://example.org/", "");
    plan().failed_with(&["fedpkg sources"]);
}

#[test]
fn a_download_is_held_to_sources_once_and_again_when_that_changes() {
    let (server, bytes) = (Server::start(), nonce());
    server.serve("/it.txt", bytes.clone());
    let mut project = project_with(&server.url("/it.txt"));
    let list = |project: &Project, bytes: &str| {
        project.write("it.txt", bytes);
        shell(project, "sha512sum --tag it.txt >sources; rm it.txt");
    };
    let refusal = ["not the file that `sources` lists"];
    list(&project, "other");
    project.run(&["lock"]).failed_with(&refusal);
    list(&project, &bytes);
    project.run(&["lock"]).succeeded();

    project.store = project.path("empty-store");
    project.run(&["lock", "--check", "--offline"]).succeeded();
    list(&project, "other");
    project.run(&["lock"]).failed_with(&refusal);
}

#[test]
fn a_source_rpm_builds_whoever_made_it() {
    let project = project_with("https://example.org/it.txt");
    project.write("it.txt", "packed");
    project
        .run(&["export", "srpm", "it", "-o", "ours"])
        .succeeded();
    // rpmbuild cannot work in a folder with a space in its name.
    let script = r#"top=$(mktemp -d); cp it.spec it.txt $top
        for kind in gzdio xzdio; do
            rpmbuild --quiet -D "_topdir $top" -D "_sourcedir $top" -D "_source_payload w1.$kind" -bs $top/it.spec
            mv $top/SRPMS/*.rpm $kind.src.rpm
        done
        rm -r $top it.txt; head -c -200 xzdio.src.rpm >cut.src.rpm"#;
    shell(&project, script);
    // With a target of the project beside it, it takes that project's pins.
    project.write("it.spec", small_spec("other", "", "touch a"));
    for file in [
        "ours/it-1-1~specnix.src.rpm",
        "gzdio.src.rpm",
        "xzdio.src.rpm",
    ] {
        let built = project.run(&["build", file, "it"]).succeeded();
        assert!(!built.stderr.contains("replaced"), "{}", built.stderr);
        assert_eq!(project.read("result/share/it/file"), "packed");
        fs_err::remove_file(project.path("result")).unwrap();
    }
    project.run(&["export", "rpm", "it"]).succeeded();
    let binary = project.run(&["build", "other-1-1~specnix.x86_64.rpm"]);
    binary.failed_with(&["it is a binary package", "--source"]);
    (project.run(&["build", "cut.src.rpm"])).failed_with(&["cannot unpack cut.src.rpm"]);
}
