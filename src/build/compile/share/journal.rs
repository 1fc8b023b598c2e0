//! Lists the records that a package step has used or made, so that a push knows which are its.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::Compiles;
use crate::build::compile::cache::Cache;
use crate::build::compile::lock;
use crate::digest::Digest;

/// One line of a journal.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) key: Digest,
    /// Which of the key's records it is.
    pub(super) reads: Digest,
    pub(super) label: String,
}

/// A file that only grows, across builds, since a hit on a whole command does not visit its steps.
#[derive(Debug)]
pub(super) struct Journal {
    file: PathBuf,
    listed: Mutex<HashSet<(Digest, Digest)>>,
}

impl Journal {
    pub(super) fn open(cache: &Cache, compiles: &Compiles) -> io::Result<Self> {
        let entries = read(cache, compiles, &mut 0)?.into_iter();
        Ok(Self {
            file: cache.journal_of(compiles),
            listed: Mutex::new(entries.map(|(_, it)| (it.key, it.reads)).collect()),
        })
    }

    /// Lists a record, and says whether it is new.
    pub(super) fn add(&self, key: Digest, reads: Digest, label: &str) -> io::Result<bool> {
        if !lock(&self.listed).insert((key, reads)) {
            return Ok(false);
        }
        let label = label.to_owned();
        let line = serde_json::to_string(&Entry { key, reads, label })? + "\n";
        fs_err::create_dir_all(self.file.parent().unwrap_or(&self.file))?;
        let mut options = fs_err::OpenOptions::new();
        let mut file = options.create(true).append(true).open(&self.file)?;
        file.write_all(line.as_bytes()).map(|()| true)
    }
}

/// The entries after an offset, each with its own. Moves the offset past them.
pub(super) fn read(
    cache: &Cache,
    compiles: &Compiles,
    offset: &mut usize,
) -> io::Result<Vec<(usize, Entry)>> {
    let mut file = match fs_err::File::open(cache.journal_of(compiles)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        file => file?,
    };
    let mut text = Vec::new();
    file.seek(SeekFrom::Start(*offset as u64))?;
    file.read_to_end(&mut text)?;
    let lines = text.split_inclusive(|byte| *byte == b'\n');
    // The last line may be half written, and a full disk may have cut another short.
    let whole = lines.filter(|line| line.ends_with(b"\n"));
    let entries = whole.filter_map(|line| {
        *offset += line.len();
        Some((*offset, serde_json::from_slice(line).ok()?))
    });
    Ok(entries.collect())
}
