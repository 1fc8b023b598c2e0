//! Why a statement cannot be made, or does not hold.

use std::io;
use std::path::PathBuf;

use specnix_cache::KeyError;

use super::statement::VERSION;

/// Why a statement cannot be made, or does not hold.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("{} is not a signed statement: {problem}", file.display())]
    #[diagnostic(help(
        "name the file that `specnix build --provenance FILE` wrote, unedited and as UTF-8"
    ))]
    NotEnvelope { file: PathBuf, problem: String },
    #[error("the statement has no signature")]
    #[diagnostic(help("ask its author for a signed one: without that it proves nothing"))]
    Unsigned,
    #[error("the statement is not signed by a trusted key; it names {}", signers.join(", "))]
    #[diagnostic(help("if you know that key from another source, pass it with `--trust`"))]
    Untrusted { signers: Vec<String> },
    #[error("the signature of {signer} does not fit the statement")]
    #[diagnostic(help("the statement was changed after it was signed: get it again"))]
    Altered { signer: String },
    #[error("what is signed is not specnix's provenance: {0}")]
    #[diagnostic(help("check it with the tool that wrote it"))]
    Foreign(String),
    #[error("the statement has format version {0}, and this specnix reads version {VERSION}")]
    #[diagnostic(help("upgrade specnix"))]
    Newer(u32),
    #[error("{} is not what the statement describes{}", path.display(), listed(unknown_files))]
    #[diagnostic(help(
        "it was changed, or comes from another build. A statement covers a result, each of its \
         packages, and each of their files; `specnix diff` compares with a good copy"
    ))]
    Mismatch {
        path: PathBuf,
        /// Some of its files that the statement does not know.
        unknown_files: Vec<String>,
    },
    #[error("the result links to {}, which is missing", .0.display())]
    #[diagnostic(help("verify the result in its store, or verify single files"))]
    Dangling(PathBuf),
    #[error("{} has changed since it was built, so it is not signed", .0.display())]
    #[diagnostic(help("run `specnix store verify`"))]
    Damaged(PathBuf),
    #[error("the store has no statement about {}", .0.display())]
    #[diagnostic(help("build it, or name one with `--statement FILE --trust KEY`"))]
    NotKept(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] specnix_store::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn listed(unknown_files: &[String]) -> String {
    if unknown_files.is_empty() {
        return String::new();
    }
    format!("; unknown to it: {}", unknown_files.join(", "))
}
