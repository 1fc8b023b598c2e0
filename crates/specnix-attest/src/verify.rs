//! Checks files against a signed statement. It needs no network, store or project.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use specnix_base::digest::Digest;
use specnix_cache::PublicKey;
use specnix_store::{StorePath, nar_hash};

use super::statement::{Hash, Statement, file_hashes};
use super::{Envelope, Error};

const MOST_UNKNOWN_FILES: usize = 5;

/// What a trusted key says of a path.
#[derive(Debug, Clone, Serialize)]
pub struct Verified {
    /// The statement's name for it.
    pub subject: String,
    /// The key.
    pub signer: PublicKey,
    /// How many store paths that it links to were checked too.
    pub linked: usize,
    /// The SLSA predicate.
    pub predicate: Value,
}

/// Checks a result, a package or a file against the first of the statements that is about it.
pub fn verify(
    path: &Path,
    envelopes: &[Envelope],
    trusted: &[PublicKey],
) -> Result<Verified, Error> {
    let (mut statements, mut refusal) = (Vec::new(), None);
    for envelope in envelopes {
        let opened = envelope.open(trusted);
        match opened.and_then(|(payload, key)| Ok((Statement::parse(&payload)?, key))) {
            Ok(statement) => statements.push(statement),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    if let Some(error) = refusal.take_if(|_| statements.is_empty()) {
        return Err(error);
    }

    let real = fs_err::canonicalize(path)?;
    let hash = if real.is_file() {
        Hash::Sha256(Digest::of_reader(fs_err::File::open(&real)?)?)
    } else {
        Hash::NarSha256(nar_hash(&real)?)
    };
    for (statement, signer) in &statements {
        let Some(subject) = statement.subject.iter().find(|it| it.digest == hash) else {
            continue;
        };
        let references = subject.annotations.iter().flat_map(|it| &it.references);
        for (name, expected) in references.clone() {
            let foreign = || Error::Foreign(format!("{name:?} is no store path"));
            let linked = StorePath::from_basename(name).ok_or_else(foreign)?;
            let linked = real.with_file_name(linked.basename());
            if !linked.exists() {
                return Err(Error::Dangling(linked));
            } else if nar_hash(&linked)? != *expected {
                return Err(mismatch(&linked, statement)?);
            }
        }
        return Ok(Verified {
            subject: subject.name.clone(),
            signer: (*signer).clone(),
            linked: references.count(),
            predicate: statement.predicate.clone(),
        });
    }
    match (refusal, statements.first()) {
        // The statement that was refused may be the one about this path.
        (Some(error), _) => Err(error),
        (None, Some((statement, _))) => Err(mismatch(path, statement)?),
        (None, None) => Err(Error::Unsigned),
    }
}

fn mismatch(path: &Path, statement: &Statement) -> Result<Error, Error> {
    let mut unknown_files = Vec::new();
    if path.is_dir() {
        let known: HashSet<_> = statement.subject.iter().map(|it| it.digest).collect();
        let mut files = file_hashes(path)?;
        files.retain(|_, hash| !known.contains(&Hash::Sha256(*hash)));
        // With this many it is another tree altogether, and a list would mislead.
        if files.len() <= MOST_UNKNOWN_FILES {
            let name = |it: &Path| it.to_string_lossy().escape_debug().to_string();
            unknown_files.extend(files.keys().map(|it| name(it)));
        }
    }
    let path = path.to_owned();
    Ok(Error::Mismatch {
        path,
        unknown_files,
    })
}
