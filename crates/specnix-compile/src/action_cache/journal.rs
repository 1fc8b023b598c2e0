//! Lists the results that a package step has used or made, so that a push sends those and no others.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;

use super::{ActionResult, LocalCache};
use crate::{Action, Kind, lock};

/// Names one result. It is a line of a journal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(super) key: Digest,
    /// Which of the key's results it is.
    pub(super) reads: Digest,
    pub(super) kind: Kind,
    pub(super) label: String,
}

/// A file for each key of a package step. That covers its sources, so a fork's compiles, or those
/// of an edit that was taken back, are in another.
#[derive(Debug)]
pub(super) struct Journal {
    file: PathBuf,
    listed: Mutex<HashSet<(Digest, Digest)>>,
}

impl Part {
    pub(crate) fn new(action: &Action, result: &ActionResult) -> Self {
        Self {
            key: action.key(),
            reads: result.reads,
            kind: action.kind,
            label: action.label.clone(),
        }
    }
}

impl Journal {
    pub(super) fn open(cache: &LocalCache, step: &Digest) -> io::Result<Self> {
        let parts = read(cache, step, &mut 0)?.into_iter();
        Ok(Self {
            file: cache.journal_of(step),
            listed: Mutex::new(parts.map(|(_, it)| (it.key, it.reads)).collect()),
        })
    }

    /// Lists results, and says whether any is new.
    pub(super) fn add<'a>(&self, parts: impl Iterator<Item = &'a Part>) -> io::Result<bool> {
        let mut lines = String::new();
        for part in parts.filter(|it| lock(&self.listed).insert((it.key, it.reads))) {
            lines.extend([&serde_json::to_string(part)?, "\n"]);
        }
        if lines.is_empty() {
            return Ok(false);
        }
        fs_err::create_dir_all(self.file.parent().unwrap_or(&self.file))?;
        let mut options = fs_err::OpenOptions::new();
        let mut file = options.create(true).append(true).open(&self.file)?;
        file.write_all(lines.as_bytes()).map(|()| true)
    }
}

/// The entries after an offset, each with its own. Moves the offset past them.
pub(super) fn read(
    cache: &LocalCache,
    step: &Digest,
    offset: &mut usize,
) -> io::Result<Vec<(usize, Part)>> {
    let mut file = match fs_err::File::open(cache.journal_of(step)) {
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
