//! RPMs, in the format of rpm 4. The `rpm` crate lays the headers out.
//!
//! Its builder is not used: it cannot make a source package, and holds a whole payload in memory.

mod binary;
mod cpio;
mod dependencies;
mod distributions;
mod evaluated;
mod file_table;
mod files;
mod generated;
mod header;
mod python;
mod runpath;
mod scriptlets;
mod source;
mod source_spec;

use std::path::PathBuf;

use regex::Regex;

use super::settings::check_replaceable;
use super::{Error, Export, Exported};

impl Export<'_> {
    /// Adds a file to those written, unless that would replace one of them, or one without `mark`.
    fn next_file(&self, exported: &mut Exported, name: &str, mark: &str) -> Result<PathBuf, Error> {
        let file = self.folder.join(name);
        if exported.files.contains(&file) {
            return Err(Error::SameFile(file));
        }
        check_replaceable(&file, mark)?;
        exported.files.push(file.clone());
        Ok(file)
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
