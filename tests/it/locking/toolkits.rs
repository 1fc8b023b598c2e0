//! CUDA toolkits from a conda channel, by NVIDIA's names.

use serde_json::json;
use specnix_base::digest::Digest;
use specnix_resolve::{Lock, Update};

use super::archive::{Archive, changes, texts, wants};
use crate::support::told;

const CHANNEL: [&str; 11] = [
    "cuda-nvrtc 12.6.20 h0_0; cuda-version >=12.6,<12.7.0a0; libgcc >=13; __glibc >=2.17",
    "cuda-nvrtc 12.6.85 h0_0; cuda-version >=12.6,<12.7.0a0; libgcc >=13",
    "cuda-nvrtc 12.9.41 h0_0; cuda-version >=12.9,<12.10.0a0",
    "cuda-nvrtc-dev 12.6.20 h1_0; cuda-version >=12.6,<12.7.0a0; cuda-nvrtc 12.6.20 h0_0",
    "cuda-nvrtc-dev 12.9.41 h1_0; cuda-version >=12.9,<12.10.0a0; cuda-nvrtc 12.9.41 h0_0",
    "cuda-driver-dev 12.6.77 h0_0; cuda-version >=12.6,<12.7.0a0; cuda-driver-dev_linux-64",
    "cuda-driver-dev_linux-64 12.6.77 h0_0; cuda-version >=12.6,<12.7.0a0",
    "cuda-nvtx 12.6.77 h0_0; cuda-version >=12.6,<12.7.0a0",
    "libcudnn 9.10.2 h0_0; cuda-version >=12,<13.0a0; cuda-nvrtc",
    "libcudnn 9.14.0 h0_0; cuda-version >=13,<14.0a0",
    "libcudnn-dev 9.10.2 h0_0; cuda-version >=12,<13.0a0; libcudnn 9.10.2 h0_0",
];
const NEWER_DEV: &str =
    "cuda-nvrtc-dev 12.6.85 h1_0; cuda-version >=12.6,<12.7.0a0; cuda-nvrtc 12.6.85 h0_0";

fn archive() -> Archive {
    let archive = Archive::with(&[]);
    archive.publish_conda(&CHANNEL);
    archive
}

fn toolkits(lock: &Lock, root: &str) -> Vec<String> {
    let environment = lock.environment("bookworm", &texts(root)).unwrap();
    let mut found = Vec::new();
    for toolkit in environment.toolkits {
        let packages = toolkit.packages.iter();
        found.extend(packages.map(|it| format!("{} {} {}", toolkit.prefix, it.name, it.version)));
    }
    found
}

#[test]
fn offline_the_indexes_that_were_last_downloaded_give_the_same_lock() {
    let archive = archive();
    let root = "cuda-nvrtc-devel-12-6";
    let refusal = told(&archive.lock_offline(root).unwrap_err());
    assert!(refusal.contains("offline"), "{refusal}");
    let online = archive.lock(root).unwrap();
    assert_eq!(archive.lock_offline(root).unwrap(), online);
}

#[test]
fn a_toolkit_holds_the_versions_of_its_release_that_fit_together() {
    let root = "cuda-nvrtc-devel-12-6, cuda-driver-devel-12-6, cuda-nvtx-12-6";
    let lock = archive().lock(root).unwrap();
    assert_eq!(
        toolkits(&lock, root),
        [
            "usr/local/cuda-12.6 cuda-driver-dev_linux-64 12.6.77",
            "usr/local/cuda-12.6 cuda-nvrtc 12.6.20",
            "usr/local/cuda-12.6 cuda-nvrtc-dev 12.6.20",
            "usr/local/cuda-12.6 cuda-nvtx 12.6.77",
        ]
    );
    let line = r#"licence = "LicenseRef-EULA", path = "noarch/cuda-driver-dev_linux-64-12.6.77-h0_0.conda""#;
    assert!(lock.to_text().contains(line));
}

#[test]
fn constrains_bound_a_package_only_where_the_root_has_it_anyway() {
    let archive = Archive::with(&[]);
    archive.publish_conda(&[
        "cuda-nvrtc 12.6.85 h0_0; ?cuda-nvtx[version='<12.6.70']; ?cuda-version 12.6.*",
        "cuda-nvrtc 12.6.20 h0_0; ?cuda-nvtx <12.6.70",
        "cuda-nvrtc 12.6.99 h0_0; ?cuda-version >=13",
        "cuda-nvtx 12.6.68 h0_0",
        "cuda-nvtx 12.6.77 h0_0",
    ]);
    let expected = [
        "usr/local/cuda-12.6 cuda-nvrtc 12.6.85",
        "usr/local/cuda-12.6 cuda-nvtx 12.6.68",
    ];
    for (root, count) in [
        ("cuda-nvrtc-12-6", 1),
        ("cuda-nvrtc-12-6, cuda-nvtx-12-6", 2),
    ] {
        assert_eq!(
            toolkits(&archive.lock(root).unwrap(), root),
            expected[..count]
        );
    }
}

#[test]
fn a_channel_may_serve_only_its_plain_index() {
    let (archive, root) = (archive(), "cuda-nvrtc-devel-12-6");
    let expected = archive.lock(root).unwrap();
    for subdir in ["linux-64", "noarch"] {
        let packed = archive.path(&format!("conda/{subdir}/repodata.json.zst"));
        let plain = zstd::decode_all(fs_err::File::open(&packed).unwrap()).unwrap();
        fs_err::write(packed.with_extension(""), plain).unwrap();
        fs_err::remove_file(packed).unwrap();
    }
    assert_eq!(archive.lock(root).unwrap(), expected);
}

#[test]
fn only_the_hashed_records_of_a_whole_index_count() {
    let (archive, root) = (archive(), "cuda-nvtx-12-6");
    let lock = |index: &str| {
        let packed = zstd::encode_all(index.as_bytes(), 1).unwrap();
        archive.write("conda/linux-64/repodata.json.zst", &packed);
        archive.lock(root).map_err(|error| error.to_string())
    };
    let entry = |version: &str, hash: Option<Digest>| {
        let record = json!({ "version": version, "build": "0", "size": 1, "sha256": hash });
        format!(r#""cuda-nvtx-{version}-0.conda": {record}"#)
    };
    let (old, new) = (entry("12.6.1", Some(Digest::of(""))), entry("12.6.2", None));
    let signatures = r#""signatures": {"cuda-nvtx-12.6.1-0.conda": {"key": {}}}"#;
    let index = format!(r#"{{{signatures}, "packages.conda": {{{old}, {new}}}, {signatures}}}"#);
    let expected = ["usr/local/cuda-12.6 cuda-nvtx 12.6.1"];
    assert_eq!(toolkits(&lock(&index).unwrap(), root), expected);

    let cut = &index[..index.find(&new).unwrap()];
    for (index, problem) in [
        ("", "has no package"),
        ("{}", "has no package"),
        (cut, "linux-64/repodata.json cannot be read"),
        ("<html>Sign in", "linux-64/repodata.json cannot be read"),
    ] {
        let refusal = lock(index).unwrap_err();
        assert!(refusal.contains(problem), "{index}: {refusal}");
    }
}

#[test]
fn cudnn_joins_each_targets_own_toolkit() {
    let roots = [
        "libcudnn9-devel-cuda-12, cuda-nvrtc-12-6",
        "libcudnn9-cuda-12, cuda-nvrtc-12-9",
    ];
    let archive = archive();
    let lock = archive
        .relock(&Lock::default(), &roots, &Update::None)
        .unwrap();
    assert_eq!(
        toolkits(&lock, roots[1]),
        [
            "usr/local/cuda-12.9 cuda-nvrtc 12.9.41",
            "usr/local/cuda-12.9 libcudnn 9.10.2"
        ]
    );
    assert_eq!(
        toolkits(&lock, roots[0])[2],
        "usr/local/cuda-12.6 libcudnn-dev 9.10.2"
    );
    let again = archive.resolving(false, |it| it.lock(&lock, &wants(&roots), &Update::None));
    assert_eq!(again.unwrap(), lock);
}

#[test]
fn a_name_with_no_release_joins_the_targets_toolkit_or_gets_the_default_one() {
    let archive = archive();
    for (root, expected) in [
        ("cuda-nvrtc", "usr/local/cuda-12.9 cuda-nvrtc 12.9.41"),
        (
            "cuda-nvrtc, cuda-nvtx-12-6",
            "usr/local/cuda-12.6 cuda-nvrtc 12.6.85",
        ),
    ] {
        assert_eq!(toolkits(&archive.lock(root).unwrap(), root)[0], expected);
    }
}

#[test]
fn updating_a_library_takes_its_headers_along_although_the_old_ones_are_still_offered() {
    let (archive, root) = (archive(), "cuda-nvrtc-devel-12-6");
    let old = archive.lock(root).unwrap();
    archive.publish_conda(&[&CHANNEL[..], &[NEWER_DEV]].concat());
    let new = archive.relock(&old, &[root], &Update::Names(texts("cuda-nvrtc")));
    assert_eq!(
        changes(&old, &new.unwrap()),
        [
            "cuda-12.6/cuda-nvrtc 12.6.20 (h0_0) → 12.6.85 (h0_0)",
            "cuda-12.6/cuda-nvrtc-dev 12.6.20 (h1_0) → 12.6.85 (h1_0)",
        ]
    );
}

#[test]
fn bounds_hold_on_toolkit_packages_also_through_an_update() {
    let (archive, root) = (archive(), "cuda-nvrtc-12-6 < 12.6.50");
    let old = archive.lock(root).unwrap();
    assert_eq!(
        toolkits(&old, root),
        ["usr/local/cuda-12.6 cuda-nvrtc 12.6.20"]
    );
    let new = archive.relock(&old, &[root], &Update::Names(texts("cuda-nvrtc")));
    assert_eq!(new.unwrap(), old);
}

#[test]
fn what_a_release_lacks_is_listed_by_requirement() {
    let error = archive().lock("cuda-nvtx-12-9, libnccl-devel, libcudnn9-cuda-12 >= 9.12");
    assert_eq!(
        error.unwrap_err().to_string(),
        "3 requirements do not resolve\n\
         `cuda-nvtx-12-9` (a.spec:1): cuda-12.9 has no package `cuda-nvtx`\n\
         `libnccl-devel` (a.spec:2): cuda has no package `nccl`\n\
         `libcudnn9-cuda-12 >= 9.12` (a.spec:3): cuda-12.9 has libcudnn 9.10.2"
    );
}

#[test]
fn a_misspelt_name_gets_the_near_ones_of_its_toolkit() {
    let error = archive().lock("cuda-nvrct-12-9").unwrap_err().to_string();
    assert!(
        error.ends_with("\n  near matches: cuda-12.9/cuda-nvrtc"),
        "{error}"
    );
}
