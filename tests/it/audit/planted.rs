//! A wrong object in a team's compile cache, under a trusted key.

use std::path::{Path, PathBuf};

use serde_json::Value;
use specnix_base::digest::Digest;

use super::{audit, items, step};
use crate::support::{Project, nonce, small_spec};

/// Compiles four units, in a folder that no earlier run has used.
fn project() -> Project {
    let script = format!(
        "out=$PWD; mkdir /build/{0}; cd /build/{0}; : first\n\
         for name in ash birch cedar; do echo \"int $name(void) {{ return 1; }}\" >$name.c; done\n\
         echo 'int check(void) {{ return 0x{0:.7}; }}' >check.c\n\
         for unit in *.c; do gcc -O2 -c $unit -o ${{unit%%.c}}.o; done; cp *.o $out\n\
         %global __os_install_post %{{nil}}",
        nonce()
    );
    Project::of_specs(&[("small", &small_spec("small", "BuildRequires: gcc", &script))])
}

/// Makes each record that gives this object give one with another constant, as whoever can write
/// to the cache, or holds a trusted key, could. Every hash in the cache still holds. Returns the
/// records' files.
fn plant(store: &Path, object: &[u8]) -> Vec<PathBuf> {
    let mut wrong = object.to_vec();
    let returns = |code: &[u8]| code[0] == 0xb8 && code[5] == 0xc3;
    wrong[object.windows(6).position(returns).unwrap() + 1] ^= 1;
    let (good, bad) = (
        Digest::of(object).to_string(),
        Digest::of(&wrong).to_string(),
    );

    let cache = store.join("cache/compile-2");
    let blob = cache.join("blobs").join(&bad[..2]).join(&bad[2..]);
    specnix_base::draft::write(&blob, zstd::bulk::compress(&wrong, 1).unwrap()).unwrap();
    let mut planted = Vec::new();
    for file in walkdir::WalkDir::new(cache.join("records"))
        .into_iter()
        .flatten()
    {
        let text = std::fs::read_to_string(file.path()).unwrap_or_default();
        if let Some((_, json)) = text.split_once('\n').filter(|_| text.contains(&good)) {
            let json = json.replace(&good, &bad);
            fs_err::write(file.path(), format!("{}\n{json}", Digest::of(&json))).unwrap();
            planted.push(file.into_path());
        }
    }
    planted
}

fn units(report: &Value) -> Vec<(&str, bool)> {
    let units = items(&report["sample"]["units"]);
    units
        .map(|it| (it["source"].as_str().unwrap(), it["identical"] == true))
        .collect()
}

#[test]
fn it_is_found_by_an_audit_and_by_a_sample_that_draws_it() {
    let project = project();
    project.build(&["small"]);
    let report = audit(&project, &["small", "--sample", "9"], true);
    assert_eq!(report["sample"]["cached"], 4);
    assert_eq!(step(&report, "build")["verdict"], "sampled");

    let object = || fs_err::read(project.path("result/share/small/check.o")).unwrap();
    let good = object();
    let planted = plant(&project.store, &good);
    project.run(&["cache", "keygen", "team"]).succeeded();
    project
        .run(&["cache", "push", "./cache", "small", "--key", "team.secret"])
        .succeeded();
    for record in planted {
        fs_err::remove_file(record).unwrap();
    }
    let trusting = ["small", "--cache", "./cache", "--trust", "team.public"];
    project.edit("small.spec", ": first", ": second");
    project.build(&trusting);
    assert_ne!(object(), good);

    let report = audit(&project, &[&trusting[..], &["--strict"]].concat(), false);
    let culprit = &step(&report, "build")["culprits"][0];
    assert_eq!(culprit["blame"], "claim");
    assert_eq!(
        culprit["files"],
        serde_json::json!(["packages/small/usr/share/small/check.o"])
    );

    // The audit must fail exactly when the wrong unit is among the two that are drawn.
    let mut outcomes = std::collections::BTreeSet::new();
    for seed in 0..40 {
        let seed = seed.to_string();
        let sampling = ["audit", "--json", "--sample", "2", "--seed", &seed];
        let ran = project.run(&[&sampling[..], &trusting].concat());
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        let units = units(&report);
        assert_eq!(units.len(), 2);
        assert!(
            units
                .iter()
                .all(|(source, identical)| *identical == (*source != "check.c"))
        );
        let is_drawn = units.contains(&("check.c", false));
        assert_eq!(ran.code, Some(is_drawn.into()));
        if outcomes.insert(is_drawn) && outcomes.len() == 2 {
            return;
        }
    }
    panic!("forty seeds gave only {outcomes:?}");
}
