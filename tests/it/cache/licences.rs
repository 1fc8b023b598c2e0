//! What a public cache does not get, and what a private one is enough for.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use specnix_cache::Object;
use specnix_store::{Store, StorePath};

use super::web::Web;
use super::{Colleague, FROM_CACHE, KEY, dice_spec, nix_build, number, objects, with_key};
use crate::support::nix::Nix;
use crate::support::server::{Reply, Server};
use crate::support::{Project, nonce, small_spec};

const CUDART: &str = "cuda-cudart_linux-64-12.6.77";
/// In NVIDIA's runtime library, and in nothing of ours.
const NVIDIAS_TEXT: &[u8] = b"CUDA driver version is insufficient for CUDA runtime version";

fn push(project: &Project, options: &[&str]) -> Value {
    let arguments = [&["cache", "push", "--json", "cache"], options, &KEY].concat();
    project.run(&arguments).json()
}

/// Whether any archive of a cache holds these bytes.
fn holds(cache: &Path, bytes: &[u8]) -> bool {
    let archives = objects(cache).into_iter();
    let mut archives = archives.filter(|(object, _)| matches!(object, Object::Nar(_)));
    archives.any(|(_, file)| {
        let archive = zstd::decode_all(fs_err::File::open(file).unwrap()).unwrap();
        memchr::memmem::find(&archive, bytes).is_some()
    })
}

/// Lays out a target's conda packages, and nothing else, as the vendor's server does.
fn vendor_mirror(project: &Project, target: &str) -> Web {
    let store = Store::open(&project.store).unwrap();
    let graph = project.run(&["graph", "--json", target]).json();
    for node in graph["nodes"].as_object().unwrap().values() {
        if node["repository"] == "conda-forge" {
            let text = |key: &str| node[key].as_str().unwrap();
            let path = StorePath::flat(text("name"), &text("sha256").parse().unwrap());
            let bytes = fs_err::read(store.real_path(&path)).unwrap();
            project.write(&format!("vendor/{}", text("path")), bytes);
        }
    }
    Web::over(&project.path("vendor"), Duration::ZERO)
}

#[test]
fn a_public_cache_gets_no_vendor_file_and_specnix_and_nix_complete_from_the_vendor() {
    let project = with_key(Project::locked());
    let needs = "BuildRequires: cuda-cudart-12-6\nRequires: cuda-cudart-12-6";
    project.write("dice.spec", dice_spec("dice", needs));
    project.run(&["init"]).succeeded();
    // This builds the tools too, in which Nix unpacks the vendor's package.
    project.run(&["lock", "--results", "dice"]).succeeded();
    project.run(&["fetch", "dice"]).succeeded();
    project.build(&["dice"]);
    let expected = number(&project);
    let library = fs_err::read(project.path("result/lib/libcudart.so.12")).unwrap();
    assert!(memchr::memmem::find(&library, NVIDIAS_TEXT).is_some());

    let vendor = vendor_mirror(&project, "dice");
    let report = push(&project, &["dice"]);
    let withheld: Vec<_> = report["withheld"].as_object().unwrap().keys().collect();
    assert_eq!(withheld, ["cuda-12.6", CUDART, &format!("{CUDART}.conda")]);
    let cache = tempfile::tempdir().unwrap();
    let cache = cache.path().join("cache");
    crate::support::Ran::of(
        std::process::Command::new("mv")
            .arg(project.path("cache"))
            .arg(&cache),
    )
    .succeeded();
    assert!(!holds(&cache, NVIDIAS_TEXT));
    let names = super::narinfos(&cache).into_iter();
    assert!(
        !names
            .into_iter()
            .any(|it| it.path.name().starts_with("cuda"))
    );

    // Debian's mirror is one of ours that has nothing.
    let mirrors = format!(
        "[mirrors]\nconda-forge = '{0}'\ndebian = '{0}/none'\n",
        vendor.url()
    );
    project.append("specnix.toml", &mirrors);
    let url = format!("file://{}", cache.display());
    let colleague = Colleague::new(&project);
    let report = colleague
        .build("dice", &["--cache", &url, "--trust", "team.public"])
        .json();
    assert_eq!(
        [&report["steps"]["built"], &report["steps"]["downloaded"]],
        [1, 1]
    );
    assert_eq!(number(&project), expected);
    assert!(fs_err::read(project.path("result/lib/libcudart.so.12")).unwrap() == library);
    assert_eq!(vendor.take_requests().len(), 1);

    let nix = Nix::new();
    let view = nix_build(&nix, &project, "dice", &url, &[]);
    assert_eq!(
        fs_err::read_to_string(view.join("share/dice/number")).unwrap(),
        expected
    );
    assert!(fs_err::read(view.join("lib/libcudart.so.12")).unwrap() == library);
    let mut asked = vendor.take_requests();
    asked.dedup();
    assert_eq!(asked.len(), 1);
}

#[test]
fn a_copied_vendor_file_is_withheld_and_a_linked_one_is_mentioned() {
    let needs = "BuildRequires: gcc-c++ cuda-cudart-devel-12-6";
    let copy = format!(
        "# {}\ncp -L /usr/local/cuda/lib64/libcudart.so.12 runtime",
        nonce()
    );
    let link = "echo 'char *cudaGetErrorString(int); int main() { return !cudaGetErrorString(0); }' |\n\
                gcc -x c - -o program -L/usr/local/cuda/lib64 -lcudart_static";
    let project = with_key(Project::of_specs(&[
        ("copies", &small_spec("copies", needs, &copy)),
        ("links", &small_spec("links", needs, link)),
    ]));
    let report = push(&project, &["copies", "--results-only"]);
    let reason = report["withheld"]["copies-1"].as_str().unwrap();
    assert!(
        reason.ends_with(&format!("runtime is a copy of a file of {CUDART}")),
        "{reason}"
    );
    assert!(!holds(&project.path("cache"), NVIDIAS_TEXT));

    let report = push(&project, &["links", "--results-only"]);
    assert_eq!(report["linked_in"][0]["file"], "usr/share/links/program");

    let report = push(&project, &["copies", "--results-only", "--private"]);
    assert!(report["withheld"].as_object().unwrap().is_empty());
    assert!(report["uploaded"].as_u64() >= Some(3));

    // A store that has only fetched the result has nothing to compare it with.
    let colleague = Colleague::new(&project);
    let options = [
        "--cache",
        "public",
        "--push",
        "--results-only",
        KEY[0],
        KEY[1],
    ];
    let report = colleague.build("copies", &[&options[..], &FROM_CACHE].concat());
    assert!(report.json()["push"]["withheld"]["copies-1"].is_string());
    assert!(!holds(&project.path("public"), NVIDIAS_TEXT));
}

#[test]
fn with_every_mirror_gone_a_private_cache_is_enough_to_rebuild_from_source() {
    let (upstream, text) = (Server::start(), nonce());
    upstream.serve("/gone", text.clone());
    upstream.serve("/altered", "the pinned text");
    let sources = format!(
        "Source0: {}\nSource1: {}",
        upstream.url("/gone"),
        upstream.url("/altered")
    );
    let spec = small_spec("pinned", &sources, "cat %{SOURCE0} %{SOURCE1} >both");
    let project = with_key(Project::of_specs(&[("pinned", &spec)]));
    project.run(&["lock"]).succeeded();
    push(&project, &["pinned", "--private"]);

    upstream.reply("/gone", &[Reply::Status(404)]);
    upstream.serve("/altered", "the newest text");
    upstream.take_requests();
    project.edit("pinned.spec", ">both", ">rebuilt");
    // Offline, no mirror is asked. Without a key, even the root is unpacked anew.
    let colleague = Colleague::new(&project);
    let report = colleague
        .build("pinned", &["--offline", "--cache", "cache"])
        .json();
    assert_eq!(report["steps"]["downloaded"], report["cache"]["downloads"]);
    assert_eq!(
        [&report["steps"]["reused"], &report["cache"]["steps"]],
        [0, 0]
    );
    assert_eq!(
        project.read("result/share/pinned/rebuilt"),
        text.clone() + "the pinned text"
    );

    let online = Colleague::with_root(&project, "pinned");
    online.build("pinned", &FROM_CACHE);
    assert_eq!(upstream.take_requests(), [""; 0]);
    upstream.serve("/gone", text);
    let without = Colleague::with_root(&project, "pinned");
    without
        .run(&["build", "pinned"])
        .failed_with(&["altered", "expected"]);
}
