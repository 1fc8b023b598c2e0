//! Small packages, made in memory.

use std::io::{Cursor, Write};

use tar::EntryType::{self, Directory, Regular, Symlink};

/// An entry's kind, its path, its mode, and its content or target.
pub(crate) type Entry<'a> = (EntryType, &'a str, u32, &'a str);

pub(crate) fn header((kind, path, mode, text): Entry<'_>) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    // The crate's setters refuse the paths that these tests are about.
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(if kind == Regular {
        text.len() as u64
    } else {
        0
    });
    if kind != Regular {
        header.set_link_name_literal(text).unwrap();
    }
    header.set_cksum();
    header
}

pub(crate) fn tarball(entries: &[Entry<'_>]) -> Vec<u8> {
    let mut tarball = tar::Builder::new(Vec::new());
    for entry in entries {
        let content = if entry.0 == Regular { entry.3 } else { "" };
        tarball.append(&header(*entry), content.as_bytes()).unwrap();
    }
    tarball.into_inner().unwrap()
}

pub(crate) fn deb(member: &str, data: &[u8]) -> Vec<u8> {
    let mut deb = ar::Builder::new(Vec::new());
    for (name, bytes) in [("debian-binary", &b"2.0\n"[..]), (member, data)] {
        deb.append(&ar::Header::new(name.into(), bytes.len() as u64), bytes)
            .unwrap();
    }
    deb.into_inner().unwrap()
}

/// A conda package of this tarball, with this text as its `info/paths.json`.
pub(crate) fn conda(files: &[u8], paths: &str) -> Vec<u8> {
    let info = tarball(&[(Regular, "info/paths.json", 0o644, paths)]);
    let mut package = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (member, data) in [("info-a.tar.zst", &info[..]), ("pkg-a.tar.zst", files)] {
        let options = zip::write::SimpleFileOptions::default();
        package.start_file(member, options).unwrap();
        package
            .write_all(&zstd::encode_all(data, 1).unwrap())
            .unwrap();
    }
    package.finish().unwrap().into_inner()
}

/// A zip file of these entries.
pub(crate) fn wheel(entries: &[Entry<'_>]) -> Vec<u8> {
    let mut wheel = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(kind, path, mode, text) in entries {
        let options = zip::write::SimpleFileOptions::default().unix_permissions(mode);
        let options = options.last_modified_time(zip::DateTime::default());
        match kind {
            Directory => wheel.add_directory(path, options).unwrap(),
            Symlink => wheel.add_symlink(path, text, options).unwrap(),
            _ => {
                wheel.start_file(path, options).unwrap();
                wheel.write_all(text.as_bytes()).unwrap();
            }
        }
    }
    wheel.finish().unwrap().into_inner()
}
