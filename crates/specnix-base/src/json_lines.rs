//! A file of JSON values, one a line, that many processes add to at once.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Adds a line, and creates the file if need be.
pub fn append(file: &Path, value: &impl Serialize) -> io::Result<()> {
    // One write, so that lines do not mix. The break comes first, in case the last was cut short.
    let line = format!("\n{}", serde_json::to_string(value)?);
    let mut options = fs_err::OpenOptions::new();
    (options.create(true).append(true).open(file)?).write_all(line.as_bytes())
}

/// The whole lines of a file, which may not exist yet.
pub fn read<T: DeserializeOwned>(file: &Path) -> Vec<T> {
    let text = fs_err::read(file).unwrap_or_default();
    let lines = text.split(|byte| *byte == b'\n');
    lines
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}
