//! Files that gzip, xz, Zstandard or bzip2 wrote, and the packed members of zip archives.

use std::io::{self, Read, Write};

use flate2::read::DeflateDecoder;
use specnix_base::compression::decompress;

use super::blob::Blob;
use super::limits::{Damage, Failure, Scope, both};
use super::members::shown_time;
use super::{Cause, Finding, contents};

/// What unpacks to more than this goes to a temporary file.
const LARGEST_IN_MEMORY: usize = 16 << 20;
const CHUNK: usize = 128 << 10;
const HEAD: usize = 10;

/// The ending that a file has whose first bytes are these, if it is compressed.
fn ending_of(head: &[u8]) -> Option<&'static str> {
    match head {
        [0x1f, 0x8b, 8, ..] => Some(".gz"),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(".xz"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(".zst"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => Some(".bz2"),
        _ => None,
    }
}

pub(super) fn is_compressed(head: &[u8]) -> bool {
    ending_of(head).is_some()
}

/// Compares two blobs that differ, of which at least one is compressed.
pub(super) fn compare(blobs: &[Blob; 2], scope: &Scope) -> Result<Vec<Finding>, Failure> {
    let unpacked = both(blobs.each_ref(), |blob| unpack(blob, scope))?;
    let mut findings = contents::compare(&unpacked, scope)?;
    if let [Some(a), Some(b)] = both(blobs.each_ref(), gzip_time)?
        && a != b
    {
        let finding = Finding::new(Cause::Date, "gzip recorded the file's time");
        findings.push(finding.showing([a, b].map(shown_time)));
    }
    Ok(or_repacked(findings, blobs))
}

/// Compares two members of zip archives, of which at least one is deflated.
pub(super) fn compare_deflated(
    blobs: &[Blob; 2],
    are_deflated: [bool; 2],
    scope: &Scope,
) -> Result<Vec<Finding>, Failure> {
    if are_deflated == [true; 2] && blobs[0].equals(&blobs[1])? {
        return Ok(Vec::new());
    }
    let unpacked = both([0, 1], |side| {
        if are_deflated[side] {
            collect(DeflateDecoder::new(blobs[side].reader()), scope)
        } else {
            Ok(blobs[side].clone())
        }
    })?;
    Ok(or_repacked(contents::compare(&unpacked, scope)?, blobs))
}

fn or_repacked(mut findings: Vec<Finding>, blobs: &[Blob; 2]) -> Vec<Finding> {
    if findings.is_empty() {
        let sizes = blobs.each_ref().map(|it| format!("{} bytes", it.len()));
        findings.push(Finding::repacked().showing(sizes));
    }
    findings
}

fn gzip_time(blob: &Blob) -> io::Result<Option<u64>> {
    let head = blob.read(0, HEAD)?;
    let field = head.get(4..).and_then(<[u8]>::first_chunk);
    let field = field.filter(|_| ending_of(&head) == Some(".gz"));
    Ok(field.map(|bytes| u32::from_le_bytes(*bytes).into()))
}

fn unpack(blob: &Blob, scope: &Scope) -> Result<Blob, Damage> {
    let Some(ending) = ending_of(&blob.read(0, HEAD)?) else {
        return Ok(blob.clone());
    };
    let decoder = decompress(ending, blob.reader()).map_err(Damage::Stream)?;
    collect(decoder, scope)
}

fn collect(mut decoder: impl Read, scope: &Scope) -> Result<Blob, Damage> {
    let mut next = |buffer: &mut Vec<u8>, most: usize| {
        buffer.clear();
        let read = decoder.by_ref().take(most as u64).read_to_end(buffer);
        scope.spend(read.map_err(Damage::Stream)?)
    };
    let mut buffer = Vec::new();
    next(&mut buffer, LARGEST_IN_MEMORY)?;
    if buffer.len() < LARGEST_IN_MEMORY {
        return Ok(Blob::of_bytes(buffer));
    }
    let mut file = fs_err::File::from_parts(tempfile::tempfile()?, std::env::temp_dir());
    while !buffer.is_empty() {
        file.write_all(&buffer)?;
        next(&mut buffer, CHUNK)?;
    }
    Ok(Blob::of_file(file)?)
}
