//! Packages that would escape, or take all memory or time. `unpack` has more ways to escape.

use std::io::{self, Read, Write};
use std::process::Command;

use tar::EntryType::{self, Block, Char, Link, Regular, Symlink};
use tar::Header;

use super::{World, mirror};
use crate::support::Ran;
use crate::support::packages::{deb, tarball};

fn header(kind: EntryType, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_path("name").unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o644);
    header.set_cksum();
    header
}

/// A package whose first header is followed by a gibibyte of letters.
fn bloated(kind: EntryType) -> Vec<u8> {
    let pack = |bytes: &mut dyn Read| zstd::encode_all(bytes, 1).unwrap();
    let mut data = pack(&mut &header(kind, 1 << 30).as_bytes()[..]);
    data.extend(pack(&mut io::repeat(b'a').take(1 << 20)).repeat(1 << 10));
    deb("data.tar.zst", &data)
}

fn of_paths(paths: impl Iterator<Item = String>) -> Vec<u8> {
    let mut files = tar::Builder::new(zstd::Encoder::new(Vec::new(), 1).unwrap());
    for path in paths {
        let mut header = header(Regular, 0);
        files.append_data(&mut header, path, io::empty()).unwrap();
    }
    deb(
        "data.tar.zst",
        &files.into_inner().unwrap().finish().unwrap(),
    )
}

/// An xz stream that asks for a dictionary of 1.5 GiB.
fn greedy() -> Vec<u8> {
    let mut data = liblzma::encode_all(&[0; 1024][..], 0).unwrap();
    let (block_header, dictionary) = (12..20, 16);
    data[dictionary] = 37;
    let mut checksum = flate2::Crc::new();
    checksum.update(&data[block_header]);
    (&mut data[20..24])
        .write_all(&checksum.sum().to_le_bytes())
        .unwrap();
    deb("data.tar.xz", &data)
}

#[test]
fn they_are_refused_within_a_cap_on_memory_and_processor_time() {
    let long = format!("{}/", "a".repeat(200)).repeat(18);
    let outside = tempfile::tempdir().unwrap();
    let out = (Symlink, "out", 0o777, outside.path().to_str().unwrap());
    let of = |entries: &[_]| deb("data.tar", &tarball(entries));
    for (package, words) in [
        (of(&[(Regular, "a/../../../x", 0o644, "")]), "outside"),
        (of(&[(Link, "a", 0o644, "../../../format")]), "outside"),
        (of(&[out, (Regular, "out/x", 0o644, "")]), "through a link"),
        (of(&[(Char, "null", 0o666, "")]), "not a file"),
        (of(&[(Block, "disk", 0o666, "")]), "not a file"),
        (bloated(Regular), "unpacks to more than"),
        (bloated(EntryType::GNULongName), "header is over 1 MiB"),
        (bloated(EntryType::GNULongLink), "header is over 1 MiB"),
        (bloated(EntryType::XHeader), "header is over 1 MiB"),
        (
            of_paths(["a/".repeat(200_000) + "a"].into_iter()),
            "256 folders deep",
        ),
        (
            of_paths((0..20_000).map(|n| format!("{long}{n}"))),
            "over 64 MiB long",
        ),
        (greedy(), "memory limit"),
    ] {
        let world = World::served(&mirror(package));
        let mut capped = Command::new("prlimit");
        capped.args(["--data=250000000", "--cpu=30"]);
        let build = world.project.through(&mut capped, &["build", "it", "-j2"]);
        Ran::of(build).failed_with(&["cannot unpack", words]);
        world.assert_sound();
        assert!(world.project.stored("tmp").is_empty());
    }
    assert_eq!(fs_err::read_dir(outside.path()).unwrap().count(), 0);
}
