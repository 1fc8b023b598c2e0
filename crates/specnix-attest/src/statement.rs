//! The in-toto statement: what is vouched for, and a SLSA predicate that says how it was made.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use specnix_base::digest::Digest;

use super::Error;

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "https://slsa.dev/provenance/v1";
/// The build type is this and [`VERSION`].
pub(super) const BUILD_TYPE: &str = "urn:specnix:build:v";
/// The version of what specnix puts into the predicate.
pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    pub subject: Vec<Subject>,
    predicate_type: String,
    pub predicate: Value,
}

/// A result, a package, or a file of one.
#[derive(Serialize, Deserialize)]
pub(super) struct Subject {
    pub name: String,
    pub digest: Hash,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Links>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Hash {
    /// Of a file's bytes.
    Sha256(Digest),
    /// Of a tree, as `nix hash path` computes it.
    NarSha256(Digest),
}

/// What a result's links lead to.
#[derive(Serialize, Deserialize)]
pub(super) struct Links {
    /// The NAR hash of each store path, by its last part.
    pub references: BTreeMap<String, Digest>,
}

impl Statement {
    pub(super) fn new(subject: Vec<Subject>, predicate: Value) -> Self {
        Self {
            kind: STATEMENT_TYPE.to_owned(),
            subject,
            predicate_type: PREDICATE_TYPE.to_owned(),
            predicate,
        }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a statement has text keys")
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let foreign = |error: serde_json::Error| Error::Foreign(error.to_string());
        // Another version may not fit these types, and its number says more than that misfit.
        let value: Value = serde_json::from_slice(bytes).map_err(foreign)?;
        let build_type = &value["predicate"]["buildDefinition"]["buildType"];
        let named = build_type.as_str();
        let version = named.and_then(|it| it.strip_prefix(BUILD_TYPE)?.parse().ok());
        let is_slsa = value["_type"] == STATEMENT_TYPE && value["predicateType"] == PREDICATE_TYPE;
        match version {
            Some(VERSION) if is_slsa => serde_json::from_value(value).map_err(foreign),
            Some(found) if found > VERSION => Err(Error::Newer(found)),
            _ => Err(Error::Foreign(format!("its build type is {build_type}"))),
        }
    }
}

/// The hash of each regular file below a folder, by its path from there.
pub(super) fn file_hashes(folder: &Path) -> io::Result<BTreeMap<PathBuf, Digest>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    let hashed = files.into_par_iter().map(|file| {
        let hash = Digest::of_reader(fs_err::File::open(&file)?)?;
        Ok((file.strip_prefix(folder).unwrap_or(&file).to_owned(), hash))
    });
    hashed.collect()
}
