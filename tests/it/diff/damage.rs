//! Damaged and hostile files give a message, and never a panic or "identical".

use std::io::Write;

use fs_err as fs;
use specnix_diff::Cause;

use super::pair;
use crate::support::Project;

const SAMPLES: [&str; 7] = [
    "cuda/other_kernel",
    "hip/unit_id",
    "hip/unit_id_compressed",
    "hip/order",
    "host/path_in_debug_info",
    "host/order_in_ar",
    "host/owner",
];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_refused(a: &[u8], b: &[u8], reason: &str) {
    let report = specnix_diff::compare_bytes(a, b).unwrap();
    assert_eq!(report.causes(), [Cause::Unreadable].into(), "{report}");
    assert!(report.findings[0].detail.contains(reason), "{report}");
}

#[test]
fn any_changed_byte_gives_a_finding() {
    let mut random = fastrand::Rng::with_seed(7);
    for name in SAMPLES {
        let good = fs::read(&pair(name)[0]).unwrap();
        // Most of these files is padding, and damage there tries no reader.
        let telling: Vec<_> = (0..good.len()).filter(|&at| good[at] != 0).collect();
        for round in 0..60 {
            let mut bad = good.clone();
            let at = telling[random.usize(..telling.len())] + random.usize(..2);
            match bad.get_mut(at).filter(|_| round % 10 != 0) {
                Some(byte) => *byte ^= random.u8(1..),
                None => bad.truncate(at.min(good.len() - 1)),
            }
            let report = specnix_diff::compare_bytes(&good, &bad).unwrap();
            assert!(!report.is_identical(), "{name}, round {round}");
        }
    }
}

#[test]
fn damaged_containers_are_errors_that_name_the_file_and_the_side() {
    let project = Project::empty();
    let mut damaged = Vec::new();
    for (file, sample, magic) in [
        (
            "fatbin.o",
            "cuda/other_kernel",
            &[0x50, 0xed, 0x55, 0xba][..],
        ),
        ("bundle.o", "hip/unit_id", b"__CLANG_OFFLOAD_BUNDLE__"),
        ("packed.o", "hip/unit_id_compressed", b"CCOB"),
    ] {
        let mut bytes = fs::read(&pair(sample)[0]).unwrap();
        project.write(&format!("a/{file}"), &bytes);
        project.write(&format!("a/cut-{file}"), &bytes);
        project.write(&format!("b/cut-{file}"), &bytes[..bytes.len() / 2]);
        let header = memchr::memmem::find(&bytes, magic).unwrap() + magic.len();
        bytes[header + 2..header + 12].fill(0xff);
        project.write(&format!("b/{file}"), &bytes);
        damaged.extend([file.to_owned(), format!("cut-{file}")]);
    }
    project.write("a/later", "2026-01-01");
    project.write("b/later", "2026-01-02");

    let ran = project
        .run(&["diff", "a", "b"])
        .failed_with(&["cannot be opened", "in B"]);
    for file in damaged {
        let expected = format!("{file}\n  cannot be opened");
        assert!(ran.stdout.contains(&expected), "{file}: {}", ran.stdout);
    }
    assert!(ran.stdout.contains("later\n  a date"), "{}", ran.stdout);
}

#[test]
fn endless_nesting_is_refused() {
    let nest = |core: &[u8]| (0..20).fold(core.to_vec(), |inner, _| gzip(&inner));
    assert_refused(&nest(b"a"), &nest(b"b"), "more than 16 containers");
}

#[test]
fn a_compression_bomb_is_refused() {
    let frame = zstd::encode_all(&vec![0; 16 << 20][..], 1).unwrap();
    let bomb = zstd::encode_all(&frame.repeat(4096)[..], 1).unwrap();
    assert_refused(&bomb, b"small", "in A, it unpacks to more than");
}
