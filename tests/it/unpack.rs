//! Unpacking well-made packages, and refusing others.

use std::io::Write;
use std::os::unix::fs::MetadataExt;

use liblzma::stream::{LzmaOptions, Stream};
use specnix_fetch::{PackageFormat, UnpackProblem, unpack};
use tar::EntryType::{Char, Directory, Fifo, Link, Regular, Symlink};

use crate::support::packages::{Entry, conda, deb, header, tarball, wheel};

/// One line for each file, link and empty folder that a package unpacks to.
fn unpacked(format: PackageFormat, package: &[u8]) -> Result<Vec<String>, UnpackProblem> {
    let folder = tempfile::tempdir().unwrap();
    let (archive, into) = (folder.path().join("package"), folder.path().join("out"));
    fs_err::write(&archive, package).unwrap();
    let result = unpack(format, &archive, &into);
    assert_eq!(
        fs_err::read_dir(folder.path()).unwrap().count(),
        2,
        "something escaped"
    );
    result.map_err(|error| error.problem)?;
    let entries = walkdir::WalkDir::new(&into).sort_by_file_name().into_iter();
    let lines = entries.map(Result::unwrap).filter_map(|entry| {
        let name = entry.path().strip_prefix(&into).unwrap().display();
        let found = fs_err::symlink_metadata(entry.path()).unwrap();
        if found.is_symlink() {
            Some(format!(
                "{name} -> {}",
                fs_err::read_link(entry.path()).unwrap().display()
            ))
        } else if found.is_file() {
            assert_eq!(found.nlink(), 1);
            let text = fs_err::read_to_string(entry.path()).unwrap();
            Some(format!("{name} {:o} {text}", found.mode() & 0o7777))
        } else {
            fs_err::read_dir(entry.path())
                .unwrap()
                .next()
                .is_none()
                .then(|| format!("{name}/"))
        }
    });
    Ok(lines.collect())
}

#[test]
fn a_deb_is_merged_under_usr_whatever_its_compression() {
    let data = tarball(&[
        (Directory, "./", 0o755, ""),
        (Regular, "./bin/su", 0o4755, "su"),
        (Link, "./sbin/su", 0o755, "./bin/su"),
        (Regular, "./etc/debian_version", 0o644, "12"),
        (Directory, "./etc/", 0o500, ""),
        (Symlink, "./lib", 0o777, "usr/lib"),
        (Symlink, "./lib64/ld.so", 0o777, "/lib/ld.so"),
        (Regular, "./libexec/a", 0o011, "a"),
        (Regular, "./usr/bin/b", 0o600, "b"),
    ]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&data).unwrap();
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(&data).unwrap();
    let lzma = Stream::new_lzma_encoder(&LzmaOptions::new_preset(0).unwrap());
    let mut lzma = liblzma::write::XzEncoder::new_stream(Vec::new(), lzma.unwrap());
    lzma.write_all(&data).unwrap();
    let expected = [
        "etc/",
        "libexec/a 644 a",
        "usr/bin/b 644 b",
        "usr/bin/su 755 su",
        "usr/lib64/ld.so -> /lib/ld.so",
        "usr/sbin/su 755 su",
    ];
    for package in [
        deb("data.tar", &data),
        // GNU ar ends a member's name with a slash.
        deb("data.tar/", &data),
        deb("data.tar.bz2", &bzip2.finish().unwrap()),
        deb("data.tar.lzma", &lzma.finish().unwrap()),
        deb("data.tar.gz", &gzip.finish().unwrap()),
        deb("data.tar.xz", &liblzma::encode_all(&data[..], 0).unwrap()),
        deb("data.tar.zst", &zstd::encode_all(&data[..], 1).unwrap()),
    ] {
        assert_eq!(unpacked(PackageFormat::Deb, &package).unwrap(), expected);
    }
}

#[test]
fn a_conda_package_gives_its_files_unmoved_and_not_its_metadata() {
    let package = conda(
        &tarball(&[(Regular, "bin/nvcc", 0o775, "x")]),
        r#"{"paths": []}"#,
    );
    assert_eq!(
        unpacked(PackageFormat::Conda, &package).unwrap(),
        ["bin/nvcc 755 x"]
    );
}

#[test]
fn a_wheel_writes_nothing_outside_its_prefix_and_nothing_twice() {
    let problem = |names: &[&str]| {
        let entries: Vec<_> = names
            .iter()
            .map(|name| (Regular, *name, 0o644, "x"))
            .collect();
        unpacked(PackageFormat::Wheel, &wheel(&entries)).unwrap_err()
    };
    for name in ["../a", "/a", "a-1.data/data/../../../b"] {
        assert!(
            matches!(problem(&[name]), UnpackProblem::Climbs(_)),
            "{name}"
        );
    }
    let twice = problem(&["a.py", "a-1.data/purelib/a.py"]);
    assert!(matches!(twice, UnpackProblem::Collides(_)));
}

#[test]
fn nothing_is_written_or_read_outside_the_folder() {
    let outside = tempfile::tempdir().unwrap();
    let absolute = outside.path().join("x").display().to_string();
    let up = (Symlink, "up", 0o777, "..");
    let cases: [(&[Entry<'_>], &str); 10] = [
        (&[(Regular, "a/../../x", 0o644, "")], "outside"),
        (&[(Regular, &absolute, 0o644, "")], "outside"),
        (&[(Link, "a", 0o644, "../package")], "outside"),
        (&[up, (Regular, "up/x", 0o644, "")], "through a link"),
        (&[up, (Directory, "up/x", 0o755, "")], "through a link"),
        (
            &[(Symlink, "a", 0o777, "../x"), (Regular, "a", 0o644, "")],
            "through a link",
        ),
        (
            &[(Symlink, "usr", 0o777, ".."), (Regular, "bin/x", 0o644, "")],
            "through a link",
        ),
        (&[up, (Link, "a", 0o644, "up/package")], "hard link"),
        (&[(Char, "null", 0o666, "")], "not a file"),
        (&[(Fifo, "pipe", 0o666, "")], "not a file"),
    ];
    for (entries, words) in cases {
        let problem =
            unpacked(PackageFormat::Deb, &deb("data.tar", &tarball(entries))).unwrap_err();
        assert!(
            problem.to_string().contains(words),
            "{entries:?}: {problem}"
        );
    }
    assert_eq!(fs_err::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn a_huge_file_is_refused_by_its_stated_size() {
    let mut huge = header((Regular, "huge", 0o644, ""));
    huge.set_size(1 << 40);
    huge.set_cksum();
    let problem = unpacked(PackageFormat::Deb, &deb("data.tar", huge.as_bytes())).unwrap_err();
    assert!(matches!(problem, UnpackProblem::TooLarge(_)), "{problem}");
}

#[test]
fn a_damaged_package_is_an_error() {
    let data = tarball(&[(Regular, "a", 0o644, "content")]);
    for (format, package) in [
        (PackageFormat::Deb, deb("data.tar", &data[..515])),
        (PackageFormat::Deb, deb("data.tar.xz", &data)),
        (PackageFormat::Deb, deb("data.tar.lz", &data)),
        (PackageFormat::Deb, deb("control.tar", &data)),
        (PackageFormat::Deb, b"<html>".to_vec()),
        (PackageFormat::Conda, b"<html>".to_vec()),
    ] {
        unpacked(format, &package).unwrap_err();
    }
}
