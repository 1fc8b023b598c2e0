//! Tells what kind of file two blobs are, and hands them to that kind's comparison.

use std::io;

use super::blob::Blob;
use super::bytes::{self, Form};
use super::limits::{Failure, Scope, both};
use super::{Finding, archive, compressed, device, elf};

/// Enough for every magic number, of which tar's comes last.
const HEAD: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Compressed,
    Ar,
    Tar,
    Zip,
    DeviceCode,
    Elf,
    Other,
}

impl Format {
    fn of(head: &[u8]) -> Self {
        if compressed::is_compressed(head) {
            Self::Compressed
        } else if head.starts_with(&object::archive::MAGIC) {
            Self::Ar
        } else if head.starts_with(b"PK\x03\x04") {
            Self::Zip
        } else if specnix_gpu::is_container(head) {
            Self::DeviceCode
        } else if head.starts_with(&object::elf::ELFMAG) {
            Self::Elf
        } else if head.get(257..262) == Some(b"ustar") {
            Self::Tar
        } else {
            Self::Other
        }
    }
}

/// No finding means that the bytes are equal.
pub(super) fn compare(blobs: &[Blob; 2], scope: &Scope) -> io::Result<Vec<Finding>> {
    if blobs[0].equals(&blobs[1])? {
        return Ok(Vec::new());
    }
    look_inside(blobs, scope).or_else(Failure::into_findings)
}

fn look_inside(blobs: &[Blob; 2], scope: &Scope) -> Result<Vec<Finding>, Failure> {
    let scope = &scope.deeper()?;
    let heads = both(blobs.each_ref(), |blob| blob.read(0, HEAD))?;
    let formats = heads.map(|head| Format::of(&head));
    let in_archive = match formats {
        [Format::Compressed, _] | [_, Format::Compressed] => compressed::compare(blobs, scope)?,
        [Format::Ar, Format::Ar] => archive::compare_ar(blobs, scope)?,
        [Format::Tar, Format::Tar] => archive::compare_tar(blobs, scope)?,
        [Format::Zip, Format::Zip] => archive::compare_zip(blobs, scope)?,
        _ => Vec::new(),
    };
    if !in_archive.is_empty() {
        return Ok(in_archive);
    }
    let loaded = both(blobs.each_ref(), Blob::load)?;
    let bytes = loaded.each_ref().map(AsRef::as_ref);
    Ok(match formats {
        [Format::DeviceCode, Format::DeviceCode] => device::compare(bytes, scope)?,
        [Format::Elf, Format::Elf] => elf::compare(bytes, scope)?,
        // For two archives with equal members, this finds the header or the padding.
        _ => bytes::compare(bytes, Form::of(bytes)),
    })
}
