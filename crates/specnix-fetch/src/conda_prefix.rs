//! Replaces the placeholder that a conda package has for the folder that it is installed in.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use regex::bytes::{Captures, NoExpand, Regex};
use serde::Deserialize;

/// Where a root has its conda packages.
pub const CONDA_PREFIX: &str = "/usr/local/cuda";

#[derive(Deserialize)]
struct Listing {
    paths: Vec<ListedFile>,
}

#[derive(Deserialize)]
pub(super) struct ListedFile {
    #[serde(rename = "_path")]
    pub path: PathBuf,
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
}

/// The files that hold a placeholder, from a package's tarball of metadata.
pub(super) fn marked_files(info: impl Read) -> io::Result<Vec<ListedFile>> {
    for entry in tar::Archive::new(info).entries()? {
        let entry = entry?;
        if entry.path()? == Path::new("info/paths.json") {
            let Listing { mut paths } = serde_json::from_reader(io::BufReader::new(entry))?;
            paths.retain(|it| !it.placeholder().is_empty());
            return Ok(paths);
        }
    }
    Ok(Vec::new())
}

impl ListedFile {
    fn placeholder(&self) -> &str {
        self.prefix_placeholder.as_deref().unwrap_or_default()
    }

    pub(super) fn relocate(&self, root: &Path) -> io::Result<()> {
        let placeholder = self.placeholder();
        let pattern =
            |rest| Regex::new(&(regex::escape(placeholder) + rest)).map_err(io::Error::other);
        let (alone, file) = (pattern("")?, root.join(&self.path));
        let prefix = NoExpand(CONDA_PREFIX.as_bytes());
        let replace = |bytes: &[u8]| alone.replace_all(bytes, prefix.clone()).into_owned();
        let old = fs_err::read(&file)?;
        if self.file_mode.as_deref() != Some("binary") {
            return fs_err::write(file, replace(&old));
        }
        if placeholder.len() < CONDA_PREFIX.len() {
            let problem = format!("the placeholder in {} is too short", self.path.display());
            return Err(io::Error::other(problem));
        }
        // Each C string keeps its length, so that nothing after it moves.
        let padded = |string: &Captures| {
            let mut new = replace(&string[0]);
            new.resize(string[0].len(), 0);
            new
        };
        fs_err::write(file, pattern(r"(?-u:[^\x00])*")?.replace_all(&old, padded))
    }
}
