//! Provenance, its verification, and bills of materials.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use fs_err as fs;
use serde_json::{Value, json};
use specnix_attest::Envelope;
use specnix_cache::SecretKey;

use crate::support::{Project, Ran, copy, python_tools, repository, small_spec};

const MANIFEST: &str = r#"
[sources.stand-in]
path = "stand-in.txt"
replaces = "https://upstream.test/notes.txt"
why = "the original is gone"

[targets.noted]
spec = "noted.spec"
sources = { Source0 = "stand-in" }
override = { word = "overridden" }
reduced = "only one note"
"#;

const STATEMENT: &str = "noted.intoto.jsonl";

/// A project whose target has a replacement, a patch, an override and a reduction.
fn noted() -> Project {
    let project = Project::new(MANIFEST);
    let preamble = "URL: https://home.test\nSource0: https://upstream.test/notes.txt\nPatch0: fix.patch\n\
                    %global word own";
    let install = "cp %{SOURCE0} notes\npatch notes %{PATCH0}\necho %{word} >word";
    let spec = small_spec("noted", preamble, install).replace("MIT", "GPLv2+ and BSD");
    project.write("noted.spec", spec);
    project.write("stand-in.txt", "old\n");
    project.write("fix.patch", "--- a\n+++ b\n@@ -1 +1 @@\n-old\n+new\n");
    project
}

/// Builds it, and signs with `team.secret`.
fn signed() -> Project {
    let project = noted();
    project.run(&["cache", "keygen", "team"]).succeeded();
    project.build(&["noted", "--sign", "team.secret", "--provenance", STATEMENT]);
    project
}

fn verify(project: &Project, path: &str, statement: &str) -> Ran {
    project.run(&[
        "verify",
        path,
        "--statement",
        statement,
        "--trust",
        "team.public",
    ])
}

pub(crate) fn statement_in(envelope: &str) -> Value {
    let envelope: Value = serde_json::from_str(envelope).unwrap();
    let payload = BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap());
    serde_json::from_slice(&payload.unwrap()).unwrap()
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let mut items = list.as_array().unwrap().iter();
    items
        .find(|it| it["name"] == name)
        .unwrap_or_else(|| panic!("no {name}"))
}

#[test]
fn the_statement_lists_what_was_changed_and_how_each_input_was_authenticated() {
    let project = signed();
    let statement = statement_in(&project.read(STATEMENT));
    let definition = &statement["predicate"]["buildDefinition"];
    let build = &definition["externalParameters"]["builds"][0];
    assert_eq!(
        build["replacements"][0]["replaces"],
        "https://upstream.test/notes.txt"
    );
    assert_eq!(build["override"], json!({"word": "overridden"}));
    assert_eq!(build["reduced"], "only one note");
    let patch = specnix_base::digest::Digest::of(project.read("fix.patch"));
    assert_eq!(
        build["patches"],
        json!([{"name": "fix.patch", "sha256": patch}])
    );
    for (name, role, authentication) in [
        ("noted.spec", "spec", "project-file"),
        ("fix.patch", "patch", "project-file"),
        ("stand-in.txt", "source", "project-file"),
        ("libc6", "prebuilt", "signed-index"),
    ] {
        let found = &named(&definition["resolvedDependencies"], name)["annotations"];
        assert_eq!(
            [&found["role"], &found["authentication"]],
            [role, authentication]
        );
    }
    let step = &statement["predicate"]["runDetails"]["byproducts"][0];
    assert_eq!(step["annotations"]["origin"], "built");

    let said = verify(&project, "result", STATEMENT).succeeded().stdout;
    for text in [
        "signed by team:",
        "the original is gone",
        "only one note",
        "fix.patch",
    ] {
        assert!(said.contains(text), "{said}");
    }
}

#[test]
fn every_build_is_signed_by_its_store_unless_a_key_is_named() {
    let project = noted();
    // Other tests sign their own result with other keys.
    let built = project.build(&["noted", "--define", "word unshared"]);
    let kept = built["targets"][0]["provenance"].as_str().unwrap();
    let said = project.run(&["verify", "result"]).succeeded().stdout;
    assert!(said.contains("signed by local-store:"), "{said}");

    project.run(&["cache", "keygen", "team"]).succeeded();
    verify(&project, "result", kept).failed_with(&["not signed by a trusted key", "local-store:"]);
    let modified = || fs::metadata(kept).unwrap().modified().unwrap();
    let before = modified();
    project.build(&["noted", "--define", "word unshared"]);
    assert_eq!(modified(), before);
}

#[test]
fn a_changed_byte_of_the_output_fails() {
    let project = signed();
    let view = fs::canonicalize(project.path("result")).unwrap();
    let statement = statement_in(&project.read(STATEMENT));
    let linked = statement["subject"][0]["annotations"]["references"].as_object();
    let mut names: Vec<_> = linked.unwrap().keys().map(String::as_str).collect();
    names.push(view.file_name().unwrap().to_str().unwrap());
    fs::create_dir(project.path("copy")).unwrap();
    for name in &names {
        copy(&view.with_file_name(name), &project.path("copy").join(name));
    }
    let copied = |end| {
        format!(
            "copy/{}",
            names.iter().find(|it| it.ends_with(end)).unwrap()
        )
    };
    let (view, package) = (copied("-noted"), copied("-noted-1"));
    Ran::of(
        Command::new("chmod")
            .args(["-R", "u+w"])
            .arg(project.path("copy")),
    )
    .succeeded();
    let file = format!("{package}/usr/share/noted/notes");
    for path in [&view, &package, &file] {
        verify(&project, path, STATEMENT).succeeded();
    }

    project.edit(&file, "new", "nex");
    verify(&project, &file, STATEMENT).failed_with(&["is not what the statement describes"]);
    for path in [&view, &package] {
        verify(&project, path, STATEMENT).failed_with(&["usr/share/noted/notes"]);
    }
    fs::remove_dir_all(project.path(&package)).unwrap();
    verify(&project, &view, STATEMENT).failed_with(&["which is missing"]);
}

#[test]
fn a_changed_byte_of_the_statement_fails() {
    let project = signed();
    let trusted = [SecretKey::read(&project.path("team.secret"))
        .unwrap()
        .public()];
    let passes = |bytes: &[u8]| {
        project.write("changed", bytes);
        let envelopes = Envelope::read_all(&project.path("changed"));
        envelopes
            .and_then(|it| specnix_attest::verify(&project.path("result"), &it, &trusted))
            .is_ok()
    };
    let good = project.read(STATEMENT).trim_end().as_bytes().to_vec();
    assert!(passes(&good));
    // Every byte around the payload, and some of the payload.
    let mut random = fastrand::Rng::with_seed(4);
    let within = std::iter::repeat_with(|| random.usize(..good.len())).take(20);
    for at in (0..70).chain(good.len() - 190..good.len()).chain(within) {
        let mut bad = good.clone();
        bad[at] ^= 1;
        assert!(!passes(&bad), "byte {at}");
    }
}

/// A released statement of [`noted`], with `team.public` and the file `notes` of the result.
fn released() -> (Project, Value) {
    let project = Project::of_sample("provenance-1.tar.zst");
    let envelope = serde_json::from_str(&project.read(STATEMENT)).unwrap();
    (project, envelope)
}

fn verify_notes(project: &Project, statement: &str) -> Ran {
    project.write("other", statement);
    verify(project, "notes", "other")
}

#[test]
fn a_released_statement_verifies_also_after_windows_or_another_signer_has_had_it() {
    let (project, mut envelope) = released();
    let said = verify(&project, "notes", STATEMENT).succeeded().stdout;
    assert!(said.contains("the original is gone"), "{said}");
    let windows = format!("\u{feff}{envelope:#}\n\n").replace('\n', "\r\n");
    verify_notes(&project, &windows).succeeded();

    let mut own = envelope["signatures"][0].take();
    let url_safe = own["sig"]
        .as_str()
        .unwrap()
        .replace('+', "-")
        .replace('/', "_");
    assert_ne!(own["sig"], url_safe);
    own["sig"] = url_safe.into();
    envelope["signatures"] = json!([{"sig": "AAAA", "cert": "of another tool"}, own]);
    envelope["novelty"] = true.into();
    verify_notes(&project, &envelope.to_string()).succeeded();
}

#[test]
fn an_unsigned_or_newer_statement_is_refused() {
    let (project, mut envelope) = released();
    let check = |value: &Value| verify_notes(&project, &value.to_string());
    let statement = statement_in(&project.read(STATEMENT));
    check(&statement).failed_with(&["not a signed statement"]);

    let newer = statement
        .to_string()
        .replace("specnix:build:v1", "specnix:build:v2");
    envelope["payload"] = BASE64_STANDARD.encode(&newer).into();
    check(&envelope).failed_with(&["signature of team does not fit"]);
    let key = SecretKey::generate("team").unwrap();
    let signed = format!(
        "DSSEv1 28 application/vnd.in-toto+json {} {newer}",
        newer.len()
    );
    let signature = BASE64_STANDARD.encode(key.sign(signed.as_bytes()).to_bytes());
    envelope["signatures"] = json!([{"keyid": key.public().to_string(), "sig": signature}]);
    project.write("team.public", key.public().to_string());
    check(&envelope).failed_with(&["format version 2"]);
    envelope["signatures"] = json!([{"sig": signature}]);
    check(&envelope).failed_with(&["it names a key without an id"]);
    envelope["signatures"] = json!([]);
    check(&envelope).failed_with(&["has no signature"]);
}

#[test]
fn a_push_carries_the_statement_signed_with_its_key() {
    let project = signed();
    let push = [
        "cache",
        "push",
        "cache",
        "noted",
        "--key",
        "team.secret",
        "--results-only",
    ];
    project.run(&push).succeeded();
    let view = fs::read_link(project.path("result")).unwrap();
    let view = view.file_name().unwrap().display();
    let pushed = format!("cache/specnix/1/files/provenance/{view}/team.intoto.jsonl");
    verify(&project, "result", &pushed).succeeded();
}

#[test]
fn an_sbom_is_the_same_anywhere_and_names_no_host() {
    for format in ["cyclonedx", "spdx"] {
        let printed = noted().run(&["sbom", "noted", "--format", format]);
        let text = printed.succeeded().stdout;
        let piped = noted().run(&["sbom", "noted", "--format", format, "-o", "/dev/fd/1"]);
        assert_eq!(text, piped.succeeded().stdout);
        assert!(!text.contains("://") && !text.contains(".test"), "{text}");
        assert!(text.contains("Source0 is replaced by stand-in.txt"));
    }
}

#[test]
fn an_sbom_has_the_release_and_the_source_packages_that_scanners_match_by() {
    let project = noted();
    let sbom = |format| project.run(&["sbom", "noted", "--format", format]).json();
    let (cyclonedx, spdx) = (sbom("cyclonedx"), sbom("spdx"));
    let system = named(&cyclonedx["components"], "debian");
    assert_eq!(
        [&system["type"], &system["version"]],
        ["operating-system", "12"]
    );
    assert_eq!(named(&spdx["packages"], "debian")["versionInfo"], "12");

    // A plain package, and a rebuilt one.
    for (name, source) in [("libc6", "glibc"), ("bash", "bash")] {
        let component = named(&cyclonedx["components"], name);
        let own = component["version"].as_str().unwrap();
        let version = own.split("+b").next().unwrap();
        let property = |name| {
            let name = format!("aquasecurity:trivy:Src{name}");
            named(&component["properties"], &name)["value"]
                .as_str()
                .unwrap()
        };
        assert_eq!(property("Name"), source);
        assert_eq!(
            [property("Version"), property("Release")].join("-"),
            version
        );
        let ending = format!(
            "&distro=debian-12&upstream={source}%40{}",
            version.replace('+', "%2B")
        );
        assert!(
            component["purl"].as_str().unwrap().ends_with(&ending),
            "{component}"
        );
        let origin = format!("built package from: {source} {version}");
        assert_eq!(named(&spdx["packages"], name)["sourceInfo"], origin);
    }
    project.edit(
        "specnix.lock",
        "\nzlib1g = { ",
        "\nzlib1g = { source-version = '2:7-1', ",
    );
    let origin = &named(&sbom("spdx")["packages"], "zlib1g")["sourceInfo"].clone();
    assert_eq!(origin, "built package from: zlib 2:7-1");
}

#[test]
fn real_sboms_have_package_urls_licences_and_arches_and_all_pass_their_validators() {
    let project = signed();
    let own = Project::own();
    let mut documents = vec!["provenance".to_owned(), STATEMENT.to_owned()];
    for format in ["cyclonedx", "spdx"] {
        for (source, target) in [(&own, "kineto-cu126"), (&project, "noted")] {
            let file = format!("{target}.{format}");
            let ran = source
                .run(&["sbom", target, "--format", format])
                .succeeded();
            project.write(&file, ran.stdout);
            documents.extend([format.to_owned(), file]);
        }
    }

    let sbom: Value = serde_json::from_str(&project.read("kineto-cu126.cyclonedx")).unwrap();
    for (name, purl, scope) in [
        ("cuda-cupti", "pkg:conda/cuda-cupti@12.6.", "required"),
        (
            "libgcc-12-dev",
            "pkg:deb/debian/libgcc-12-dev@12",
            "required",
        ),
        (
            "cuda-cudart-static_linux-64",
            "pkg:conda/cuda-cudart-static",
            "required",
        ),
        (
            "busybox-static",
            "pkg:deb/debian/busybox-static@",
            "excluded",
        ),
        ("g++", "pkg:deb/debian/g%2B%2B@4:12", "excluded"),
        (
            "pytorch",
            "pkg:deb/debian/pytorch@2.6.0%2Bdfsg-",
            "required",
        ),
        (
            "nvidia-cutlass",
            "pkg:pypi/nvidia-cutlass@3.6.0.0",
            "required",
        ),
    ] {
        let component = named(&sbom["components"], name);
        assert!(
            component["purl"].as_str().unwrap().starts_with(purl),
            "{component}"
        );
        assert_eq!(component["scope"], scope, "{name}");
    }
    let kineto = named(&sbom["components"], "kineto");
    assert_eq!(kineto["licenses"][0]["expression"], "BSD-3-Clause AND MIT");
    let properties = named(&sbom["components"], "kineto-selftest")["properties"].as_array();
    assert!(
        properties
            .unwrap()
            .contains(&json!({"name": "specnix:gpu-arch", "value": "sm_90"}))
    );

    let mut validate = Command::new(python_tools("validators").join("python"));
    validate.arg(repository("tests/tools/validate-attestations.py"));
    Ran::of(validate.args(documents).current_dir(project.dir())).succeeded();
}
