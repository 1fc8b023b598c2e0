//! Explains how two files or trees differ, down to the GPU kernel.
//!
//! The comparison descends through folders, compression, tar, ar, zip and ELF into CUDA fat
//! binaries and HIP bundles. Each level returns findings, and the one above adds to their place.
//! Two rules hold at every level: bytes that differ give at least one finding, and a known cause
//! is blamed only for the bytes that it accounts for.
//!
//! Equal files are read in small pieces. Only a file or member that differs is loaded whole.
//!
//! Building the two sides, and judging them, is left to the `audit` command.

mod archive;
mod blob;
mod bytes;
mod cause;
mod compressed;
mod contents;
mod device;
mod elf;
mod excerpt;
mod groups;
mod html;
mod limits;
mod marks;
mod members;
mod names;
mod pairing;
mod ptx;
mod report;
mod text;
mod tree;

use std::io;
use std::path::Path;

use blob::Blob;
pub use cause::Cause;
pub use html::{PAGE_MARK, page};
use limits::Scope;
pub use report::{Finding, Place, Report};
pub use text::TerminalText;

/// A file that could not be read. One that is only damaged is a finding, [`Cause::Unreadable`].
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(transparent)]
#[diagnostic(help("name two files or folders that you may read"))]
pub struct Error(#[from] io::Error);

/// Compares two files or trees. Their own names do not count, nor do times and owners on disk.
pub fn compare(a: &Path, b: &Path) -> Result<Report, Error> {
    Ok(Report::of(tree::compare([a, b])?))
}

/// Compares the contents of two files.
pub fn compare_bytes(a: &[u8], b: &[u8]) -> Result<Report, Error> {
    let blobs = [a, b].map(|bytes| Blob::of_bytes(bytes.to_vec()));
    let findings = contents::compare(&blobs, &Scope::of_files(&blobs))?;
    Ok(Report::of(findings))
}
