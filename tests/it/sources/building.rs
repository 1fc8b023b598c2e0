//! Sources through the real binary: locked, assembled in the tools root, and unpacked by `%prep`.

use tar::EntryType::Regular;

use super::assert_holds;
use super::git::Upstream;
use crate::support::packages::wheel;
use crate::support::server::Server;
use crate::support::{Project, Ran, nonce, shell};

/// A project whose target `t` runs `prep` and installs what that prints as `share/t/seen`.
pub(super) fn project(tags: &str, prep: &str, settings: &str) -> Project {
    let project = Project::new(&format!("[targets.t]\nspec = 't.spec'\n{settings}"));
    let spec = format!(
        "Name: t\nVersion: 1\nRelease: 1\nSummary: A test\nLicense: MIT\n{tags}\n\
         %description\nA test.\n%prep\nexec >/tmp/seen\n{prep}\n\
         %install\ninstall -D -m 644 /tmp/seen %{{buildroot}}/usr/share/t/seen\n\
         %files\n/usr/share/t\n"
    );
    project.write("t.spec", spec);
    project
}

pub(super) fn seen(project: &Project) -> String {
    project.read("result/share/t/seen")
}

const PARTS: &str = r#"
sources = { Source0 = "tree", Patch0 = "patch" }

[[sources.tree.parts]]
url = "WHEEL"
from = "lib-*"
take = { "source/include" = "include", "*.py" = "python/my lib/" }

[[sources.tree.parts]]
path = "sdist.tar"
from = "sdist"

[[sources.tree.parts]]
path = "docs"
take = { "." = "docs", "$(it's).md" = "README" }

[sources.patch]
path = "sdist.tar"
from = "sdist/.patches"
replaces = "fix.patch"
why = "it was lost"
"#;

#[test]
fn one_archive_is_assembled_from_a_wheel_a_tarball_and_a_folder() {
    let server = Server::start();
    let files = [
        "a.py",
        "b.py",
        "skipped.txt",
        "source/include/a.h",
        "source/include/b.h",
    ];
    let files = files.map(|name| format!("lib-1/{name}"));
    let entries = files
        .each_ref()
        .map(|it| (Regular, it.as_str(), 0o644, "wheel\n"));
    server.serve("/lib.whl", wheel(&entries));
    let project = project(
        "Source0: t-1.tar.gz\nPatch0: fix.patch",
        "%autosetup -p1 -n 'a top'\nexec >/tmp/seen\nrm -r .patches\ngrep -r . | sort\nfind . -type l -o -type f -executable | sort\n\
         echo; tar -tvf %{SOURCE0} | head -1",
        &PARTS.replace("WHEEL", &server.url("/lib.whl")),
    );
    project.write("docs/$(it's).md", "docs\n");
    project.write("sdist/include/b.h", "sdist\n");
    project.write(
        "sdist/.patches/fix.patch",
        "--- a/README\n+++ b/README\n@@ -1 +1 @@\n-docs\n+patched\n",
    );
    let pack = "echo true >sdist/run; chmod 700 sdist/run; ln -s absent sdist/link; tar -cf sdist.tar sdist";
    shell(&project, pack);

    project.run(&["lock"]).succeeded();
    let built = project.run(&["build", "t"]).succeeded();
    built.said(&["fix.patch", "it was lost"]);
    let expected = "README:patched\ndocs/$(it's).md:docs\ninclude/a.h:wheel\ninclude/b.h:sdist\n\
                    python/my lib/a.py:wheel\npython/my lib/b.py:wheel\nrun:true\n./link\n./run\n\n\
                    drwxr-xr-x 0/0               0 2000-01-01 00:00 a top/\n";
    assert_eq!(seen(&project), expected);
    assert_eq!(
        server.take_requests().len(),
        1,
        "the build downloaded it again"
    );

    project.edit("specnix.toml", "*.py", "*.pyi");
    project
        .run(&["build", "t"])
        .failed_with(&["lib.whl holds no *.pyi"]);
}

#[test]
fn every_kind_of_archive_is_the_same_each_time_that_it_is_packed() {
    let kinds = ["tar", "tgz", "tar.bz2", "tar.xz", "tar.zst"];
    let (mut tags, mut settings) = (Vec::new(), Vec::new());
    for (number, kind) in kinds.iter().enumerate() {
        tags.push(format!("Source{number}: a.{kind}"));
        settings.push(format!("sources.Source{number} = 'tree'"));
    }
    settings.push("[sources.tree]\npath = 'tree'\nfrom = 'used'".to_owned());
    let prep = "for file in %{sources}; do tar -xOf $file; sha256sum $file; done";
    let project = project(&tags.join("\n"), prep, &settings.join("\n"));
    project.write("tree/used/a", "content\n");
    let [first, second] = [(); 2].map(|()| {
        project.write("tree/unused", nonce());
        assert!(project.build(&["t"])["steps"]["built"].as_u64().unwrap() >= 5);
        seen(&project)
    });
    assert_eq!(first.matches("content\n").count(), kinds.len());
    assert_eq!(first, second);
}

#[test]
fn a_clone_is_built_from_a_replacement_or_exactly_as_the_spec_says() {
    let upstream = Upstream::new();
    let Upstream { url, commit, .. } = &upstream;
    let project = project(
        "",
        &format!(
            "%setup -T -c\n{}cat a.c third*/wanted/dep.h\ngit rev-parse HEAD",
            upstream.prep()
        ),
        &format!(
            "sources.git = 'copy'\n[sources.copy]\npath = 'copy'\nfrom = 'top'\n\
             replaces = '{url}#{commit}'\nwhy = 'it is nearer'"
        ),
    );
    project.write("copy/top/a.c", "copied\n");
    project.write("copy/top/third party/wanted/dep.h", "too\n");
    project
        .run(&["build", "t"])
        .succeeded()
        .said(&["it is nearer"]);
    assert_eq!(seen(&project), format!("copied\ntoo\n{commit}\n"));

    let exact = format!("old\ndep\n{commit}\n");
    let allowed = |arguments: &[&str]| {
        let mut command = project.command(arguments);
        Ran::of(command.env("SPECNIX_ALLOW_READ", upstream.folder.path())).succeeded()
    };
    let built = allowed(&["build", "t", "--exact-sources"]);
    assert!(!built.stderr.contains("it is nearer"));
    assert_eq!(seen(&project), exact);

    project.edit("specnix.toml", "sources.git = 'copy'", "");
    allowed(&["lock"]);
    drop(upstream);
    project.run(&["build", "t", "--offline"]).succeeded();
    assert_eq!(seen(&project), exact);
}

#[test]
fn the_users_mirror_and_proxy_are_used() {
    let (mirror, proxy) = (Server::start(), Server::start());
    let settings =
        "sources.Source0 = 's'\n[sources.s]\npypi = 'p'\nversion = '1'\nfile = 'p-1.zip'";
    let project = project("Source0: p-1.zip", "", settings);
    let (configured, pip) = (mirror.url("/configured"), mirror.url("/pip/simple/"));
    let lock = |variable: &str, value: &str| {
        let mut command = project.command(&["lock"]);
        command.env("XDG_CONFIG_HOME", project.path("config"));
        command
            .env("PIP_INDEX_URL", &pip)
            .env("NO_PROXY", "")
            .env("no_proxy", "");
        command.env("HTTP_PROXY", "").env("http_proxy", "");
        Ran::of(command.env(variable, value)).failed_with(&["there is no release 1"]);
    };
    lock("HTTP_PROXY", "");
    assert_holds(&mirror.take_requests()[0], "GET /pip/simple/p/ ");

    project.write(
        "config/specnix/config.toml",
        format!("[mirrors]\npypi = '{configured}'"),
    );
    lock("HTTP_PROXY", &proxy.url(""));
    assert_holds(
        &proxy.take_requests()[0],
        &format!("GET {configured}/simple/p/ "),
    );
    assert_eq!(mirror.take_requests(), [""; 0]);
}
