//! Archives, keys and record sets, beside what real Nix writes.

use std::io::ErrorKind;
use std::process::Command;

use specnix_base::digest::Digest;
use specnix_cache::{Caches, Claim, Object, Record, RecordSet, SecretKey, Storage, Topic, Trust};
use specnix_store::StorePath;

use super::{folder_storage, narinfos};
use crate::support::nix::Nix;

/// An archive of these words.
fn archive(words: &str) -> Vec<u8> {
    let field = |word: &str| {
        let padding = vec![0; word.len().next_multiple_of(8) - word.len()];
        [
            &(word.len() as u64).to_le_bytes()[..],
            word.as_bytes(),
            &padding,
        ]
        .concat()
    };
    words.split(' ').flat_map(field).collect()
}

#[test]
fn what_nix_signs_and_compresses_is_read_back() {
    let (nix, folder) = (Nix::new(), tempfile::tempdir().unwrap());
    let place = |name: &str| folder.path().join(name);
    let run = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder.path());
        nix.around(command).succeeded().stdout
    };
    run(
        "sh",
        &[
            "-c",
            "mkdir -p tree/a; cp /bin/sh tree/a; : >tree/empty; ln -s a/sh tree/link",
        ],
    );
    run(
        "nix-store",
        &["--generate-binary-cache-key", "nix-1", "secret", "public"],
    );
    let key = SecretKey::read(&place("secret")).unwrap();
    assert_eq!(
        key.public().to_string(),
        fs_err::read_to_string(place("public")).unwrap()
    );
    let hash = specnix_store::nar_hash(place("tree")).unwrap();
    let path = StorePath::nar("tree", &hash);
    assert_eq!(
        run("nix-store", &["--add", "tree"]).trim_end(),
        path.to_string()
    );

    for compression in ["xz", "zstd", "none"] {
        let (cache, secret) = (place(compression), place("secret"));
        let (cache_path, secret) = (cache.display(), secret.display());
        let url = format!("file://{cache_path}?compression={compression}&secret-key={secret}");
        run("nix", &["copy", "--to", &url, &path.to_string()]);
        let info = &narinfos(&cache)[0];
        assert_eq!(info.signatures, [key.sign(info.fingerprint().as_bytes())]);
        let text = fs_err::read_to_string(cache.join(info.object().to_string()));
        assert_eq!(info.to_string(), text.unwrap());

        let caches = Caches::new(vec![folder_storage(&cache)], Trust::default(), |it| {
            panic!("{it}")
        });
        assert!(caches.fetch(&path, hash, &cache.join("out")));
        assert_eq!(specnix_store::nar_hash(cache.join("out")).unwrap(), hash);
    }
}

#[test]
fn an_archive_cannot_write_outside_its_place() {
    let entry = |name: &str, node: &str| format!("entry ( name {name} node ( type {node} ) )");
    let file = "regular contents x";
    let through_link = [
        entry("a", "symlink target .."),
        entry("a", &format!("directory {}", entry("b", file))),
    ];
    for entries in [
        entry("../b", file),
        entry("..", "directory"),
        entry("", file),
        through_link.join(" "),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let bytes = archive(&format!("nix-archive-1 ( type directory {entries} )"));
        let error = specnix_store::read_nar(&bytes[..], &folder.path().join("out")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidData, "{entries}");
        assert_eq!(fs_err::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_damaged_archive_is_an_error_or_another_tree_and_never_the_same() {
    let good = archive(
        "nix-archive-1 ( type directory entry ( name a node ( type regular executable  contents \
         text ) ) entry ( name b node ( type symlink target a ) ) )",
    );
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(6));
    let mut taken = 0;
    for round in 0..500 {
        let mut bytes = good.clone();
        let at = random.usize(..bytes.len());
        match round % 3 {
            0 if round == 0 => {}
            0 => bytes.truncate(at),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
        let out = folder.path().join(round.to_string());
        if specnix_store::read_nar(&bytes[..], &out).is_ok() {
            assert_eq!(specnix_store::nar_hash(out).unwrap(), Digest::of(bytes));
            taken += 1;
        }
    }
    assert!((1..50).contains(&taken), "{taken}");
}

#[test]
fn records_that_are_added_at_the_same_time_are_all_kept() {
    let folder = tempfile::tempdir().unwrap();
    assert_keeps_racing_records(&folder_storage(folder.path()));
}

pub(super) fn assert_keeps_racing_records(storage: &Storage) {
    let (key, signer) = (Digest::of("step"), SecretKey::generate("a").unwrap());
    let object = Object::Records(Topic::Step(key));
    let outputs: Vec<_> = (0..32_u8).map(|number| Digest::of([number])).collect();
    specnix_base::parallel::in_parallel(&outputs, |&output| {
        let (name, borrowed) = ("step".to_owned(), false);
        let record = Record::sign(
            Claim::Step {
                key,
                name,
                output,
                borrowed,
            },
            &signer,
        );
        storage
            .add_records(&object, &[record].into_iter().collect())
            .unwrap();
    });
    let set = RecordSet::parse(&storage.read(&object).unwrap().unwrap());
    set.check().unwrap();
    assert_eq!(set.records().count(), outputs.len());
}
