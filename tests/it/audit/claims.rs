//! What a rebuild is compared with, how far it reaches, and its signed verdicts.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use specnix_cache::{Claim, RecordSet};

use super::{audit, causes, items, small, step};
use crate::support::{Project, nonce, small_spec};

#[test]
fn a_recorded_result_is_enough_and_a_wrong_one_is_found() {
    let project = small("", "");
    let against = ["audit", "small", "--against", "results"];
    project
        .run(&against)
        .failed_with(&["no result for small-1-build", "lock --results"]);
    let remote = [
        "audit",
        "small",
        "--offline",
        "--against",
        "https://cache.test",
    ];
    let refused = project.run(&remote).failed_with(&["while offline"]);
    assert!(!refused.stderr.contains("push"), "{}", refused.stderr);
    project.run(&["lock", "--results", "small"]).succeeded();
    let said = project.run(&against).succeeded().stdout;
    assert!(said.contains("small is bit-identical") && said.contains("recorded result"));

    let report = audit(&project, &["small"], true);
    let output = step(&report, "build")["output"].as_str().unwrap();
    project.edit("specnix.results", output, &"0".repeat(64));
    let ran = project.run(&against).failed_with(&["small did not pass"]);
    assert!(
        ran.stdout.contains("Only the hash is claimed"),
        "{}",
        ran.stdout
    );
}

#[test]
fn files_that_were_altered_in_the_store_are_found_whatever_its_record_says() {
    let project = small("", "echo good >file");
    project.build(&["small"]);
    let file = fs_err::canonicalize(project.path("result/share/small/file")).unwrap();
    let write = |text| {
        fs_err::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        fs_err::write(&file, text).unwrap();
        fs_err::set_permissions(&file, Permissions::from_mode(0o444)).unwrap();
    };
    write("evil\n");
    let ran = project.run(&["audit", "--json", "small", "--against", "store"]);
    write("good\n");
    let report = super::report_of(&ran, false);
    let payload = step(&report, "payload");
    assert_eq!(step(&report, "build")["verdict"], "identical");
    assert_eq!(payload["claims"][1]["source"], "altered-files");
    assert_eq!(causes(payload, "small/file"), ["unknown"].into());
}

#[test]
fn only_a_deep_audit_rebuilds_a_dependency() {
    let script = format!("echo {} $SPECNIX_JOBS >jobs", nonce());
    let project = Project::of_specs(&[
        ("base", &small_spec("base", "", &script)),
        (
            "user",
            &small_spec("user", "BuildRequires: base", "touch file"),
        ),
    ]);
    let verdicts = |arguments: &[&str], passes| {
        let report = audit(&project, arguments, passes);
        let builds = items(&report["steps"]).filter(|it| it["kind"] == "build");
        let steps = [step(&report, "unpack")].into_iter().chain(builds);
        steps.map(|it| it["verdict"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(
        verdicts(&["user"], true),
        ["not-rebuilt", "not-rebuilt", "identical"]
    );
    assert_eq!(
        verdicts(&["user", "--deep"], false),
        ["identical", "differs", "identical"]
    );
}

#[test]
fn a_cache_is_audited_under_trusted_keys_and_takes_the_signed_verdicts() {
    let project = small("", "");
    for name in ["builder", "auditor"] {
        project.run(&["cache", "keygen", name]).succeeded();
    }
    let cache = project.path("cache").display().to_string();
    project.build(&["small"]);
    project
        .run(&["cache", "push", &cache, "small", "--key", "builder.secret"])
        .succeeded();

    let against = [
        "audit",
        "small",
        "--against",
        &cache,
        "--trust",
        "auditor.public",
    ];
    project
        .run(&against)
        .failed_with(&["under a trusted key", "--trust"]);
    let trusting = ["small", "--against", &cache, "--trust", "builder.public"];
    let signing = ["--key", "auditor.secret", "--push", &cache];
    let report = audit(&project, &[&trusting[..], &signing].concat(), true);
    let build = step(&report, "build");
    assert_eq!(build["claims"][0]["signer"], "builder");

    let key = build["key"].as_str().unwrap();
    let records = project.read(&format!("cache/specnix/1/records/steps/{key}"));
    let records = RecordSet::parse(records.as_bytes());
    records.check().unwrap();
    let verdict = records
        .records()
        .find(|it| it.signer.name() == "auditor")
        .unwrap();
    let Claim::Audit {
        output, claimed, ..
    } = verdict.claim
    else {
        panic!("{verdict:?}");
    };
    assert_eq!(
        (output.to_string().into(), claimed),
        (build["output"].clone(), output)
    );
    project.run(&against).succeeded();
}
