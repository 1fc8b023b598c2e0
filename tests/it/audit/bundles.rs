//! Carrying a target to a machine with no network.

use std::process::Command;

use serde_json::{Value, json};
use specnix_base::digest::Digest;

use super::{items, report_of};
use crate::support::{Project, Ran, small_spec};

/// A folder with a store of its own, which is empty.
struct Site(Project);

impl Site {
    fn new() -> Self {
        let mut project = Project::empty();
        project.store = project.path("store");
        Self(project)
    }

    fn unpack(&self, bundle: impl AsRef<[u8]>) -> Ran {
        self.0.write("bundle", bundle);
        self.0
            .run(&["bundle", "--unpack", "bundle", "-o", "project"])
    }
}

fn project() -> Project {
    let project = Project::new(
        "[sources.tree]\npath = 'tree'\n\
         [targets.small]\nspec = 'specs/small.spec'\nsources = { Source1 = 'tree' }\n\
         [targets.other]\nspec = 'other.spec'\n",
    );
    let preamble = "Source0: note\nSource1: tree.tar.gz\n%global word %(echo shell)";
    let script = "cp %{SOURCE0} .; tar xf %{SOURCE1}; echo %word >word";
    project.write("specs/small.spec", small_spec("small", preamble, script));
    project.write("other.spec", small_spec("other", "", ""));
    project.write("notes/real", "a source\n");
    project.write("tree/file", "in a folder\n");
    project.write("unrelated", "stays behind");
    fs_err::os::unix::fs::symlink("../notes/real", project.path("specs/note")).unwrap();
    project
}

#[test]
fn a_bundle_is_reproducible_and_is_all_that_a_deep_audit_needs() {
    let bundle = || {
        let project = project();
        project
            .run(&["bundle", "small", "-o", "small.bundle"])
            .succeeded();
        fs_err::read(project.path("small.bundle")).unwrap()
    };
    let (bytes, site) = (bundle(), Site::new());
    assert!(bytes == bundle());
    site.unpack(&bytes).succeeded();
    assert!(!site.0.path("project/unrelated").exists());
    site.unpack("").failed_with(&["is not an empty folder"]);

    let mut command = Command::new("unshare");
    command.args(["--net", "--map-current-user", env!("CARGO_BIN_EXE_specnix")]);
    command.args(["audit", "--json", "--offline", "--deep", "small"]);
    command
        .env("SPECNIX_STORE", &site.0.store)
        .current_dir(site.0.path("project"));
    let report = report_of(&Ran::of(&mut command), true);
    let steps: Vec<_> = items(&report["steps"])
        .filter(|it| it["kind"] != "view")
        .collect();
    assert!(steps.len() > 50);
    for step in steps {
        assert_eq!(step["verdict"], "identical");
        assert_eq!(step["claims"][0]["source"], "results");
    }
}

/// The sample was written by a release, and then had Debian's packages taken out.
#[test]
fn a_released_bundle_opens_and_a_later_one_is_refused_by_its_number() {
    let (sample, site) = (Project::of_sample("bundle-1.tar.zst"), Site::new());
    let bundle = fs_err::read(sample.path("small.bundle")).unwrap();
    let version = regex::bytes::Regex::new("\"version\": 1").unwrap();
    site.unpack(version.replace(&bundle, b"\"version\": 7"))
        .failed_with(&["has format version 7"]);

    site.unpack(bundle).succeeded();
    assert!(site.0.path("project/specs/note").is_symlink());
    assert_eq!(site.0.read("project/specs/note"), "a source\n");
    assert_eq!(site.0.read("project/tree/file"), "in a folder\n");
    let info = site.0.run(&["store", "info", "--json"]).json();
    assert_eq!(info["paths"], 1);
    let dry_run = ["-C", "project", "--offline", "--dry-run", "small"];
    let downloads = site.0.build(&dry_run)["download"].to_string();
    assert!(
        downloads.contains("libc6") && !downloads.contains("remote.txt"),
        "{downloads}"
    );
}

fn entry(place: &str, name: &str, bytes: &[u8]) -> Value {
    json!({"place": place, "name": name, "folder": false, "size": bytes.len(), "sha256": Digest::of(bytes)})
}

/// An archive of an index with these entries, and then of these members, named as they stand.
fn archive(entries: &[Value], members: &[(&str, tar::EntryType, &[u8])]) -> Vec<u8> {
    let index =
        json!({"version": 1, "platform": "x86_64-linux", "target": "t", "entries": entries});
    let index = index.to_string();
    let first = (
        "specnix-bundle.json",
        tar::EntryType::Regular,
        index.as_bytes(),
    );
    let mut archive = tar::Builder::new(Vec::new());
    for (name, kind, bytes) in [first].iter().chain(members) {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn a_damaged_or_hostile_bundle_is_refused_and_leaves_no_project() {
    use tar::EntryType::{Link, Regular, Symlink};
    let site = Site::new();
    let refused = |bytes: Vec<u8>, why: &str| {
        site.unpack(bytes).failed_with(&[why]);
        assert!(!site.0.path("project").exists());
    };
    let (listed, member) = (
        [entry("project", "a", b"one")],
        ("project/a", Regular, &b"one"[..]),
    );

    refused(b"not an archive".to_vec(), "is not a bundle");
    for name in ["../a", "/a", "a/../../b", "", "./a", ".git/config"] {
        let member = (&*format!("project/{name}"), Regular, &b"one"[..]);
        refused(
            archive(&[entry("project", name, b"one")], &[member]),
            "may not be named",
        );
    }
    refused(
        archive(&[entry("downloads", "a/b", b"")], &[]),
        "may not be named",
    );
    let nested = [entry("project", "a", b""), entry("project", "a/b", b"")];
    refused(archive(&nested, &[]), "lies within another entry");
    refused(
        archive(&[listed[0].clone(), listed[0].clone()], &[]),
        "may not be named",
    );
    for kind in [Symlink, Link] {
        refused(
            archive(&listed, &[("project/a", kind, b"one")]),
            "is not there as listed",
        );
    }
    refused(archive(&listed, &[]), "is not there as listed");
    refused(
        archive(&listed, &[("project/a", Regular, b"two")]),
        "its listed hash",
    );
    refused(
        archive(&listed, &[member, member]),
        "more than its index lists",
    );
    let mut link = listed.clone();
    link[0]["link"] = "../outside".into();
    refused(archive(&link, &[member]), "leads to no entry");
    let mut folder = listed.clone();
    folder[0]["folder"] = true.into();
    refused(
        archive(&folder, &[("project/a.nar", Regular, b"one")]),
        "no archive of a folder",
    );
    let whole = archive(&listed, &[member]);
    refused(
        whole[..whole.len() - 1024 - 511].to_vec(),
        "its listed hash",
    );

    site.unpack(whole).succeeded();
    assert_eq!(site.0.read("project/a"), "one");
}
