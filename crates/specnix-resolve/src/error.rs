//! Why locking failed, and what fixes it.

use std::io;
use std::sync::Arc;

use super::{NotLocked, Unresolved};

/// A lock that could not be made.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("{}", Unresolved::list(.0))]
    #[diagnostic(help("{}", Unresolved::help(_0)))]
    Unresolved(Vec<Unresolved>),

    #[error("`{first}` and `{second}` are needed in one root, and conflict in {set}")]
    #[diagnostic(help(
        "leave out the requirement that brings one of them with `drop-requires`, or map it to \
         another package under [names], in specnix.toml"
    ))]
    Conflict {
        set: String,
        first: String,
        second: String,
    },

    #[error("the lock has no pin named `{name}`")]
    #[diagnostic(help("{}", suggest(near, "specnix.lock lists the pins")))]
    UnknownPin { name: String, near: Vec<String> },

    #[error("there is no repository named `{name}`")]
    #[diagnostic(help(
        "{}", suggest(near, &format!("describe it under [repositories.{name}] in specnix.toml"))
    ))]
    UnknownRepository { name: String, near: Vec<String> },

    #[error("the repository `{name}` {problem}")]
    #[diagnostic(help("correct [repositories.{name}] in specnix.toml"))]
    Misconfigured { name: String, problem: &'static str },

    #[error("key {number} of the repository `{name}` is not an OpenPGP public key")]
    #[diagnostic(help(
        "each of `keys` is the output of `gpg --export --armor`, or \"debian\" for Debian's keys"
    ))]
    BadKey {
        name: String,
        number: usize,
        #[source]
        source: Box<pgp::errors::Error>,
    },

    #[error("the index of `{name}` is not a signed message")]
    #[diagnostic(help("check that the URL under [mirrors] is an apt archive's top folder"))]
    Unsigned {
        name: String,
        #[source]
        source: Box<pgp::errors::Error>,
    },

    #[error("the index of `{name}` has no good signature by one of the repository's keys")]
    #[diagnostic(help(
        "the index was altered, so try another URL under [mirrors]; or the archive has a new \
         key, which goes into `keys` under [repositories.{name}]; or it signs with SHA-1, which \
         does not count"
    ))]
    BadSignature { name: String },

    #[error("the index of `{name}` is signed for the suite `{found}`, and not for `{suite}`")]
    #[diagnostic(help("try another URL under [mirrors]"))]
    OtherSuite {
        name: String,
        suite: String,
        found: String,
    },

    #[error("the index of `{name}` expired on {until}")]
    #[diagnostic(help(
        "check this machine's clock, use a fresher mirror, or, for a snapshot, add \
         `allow-expired = true` under [repositories.{name}] in specnix.toml"
    ))]
    Expired { name: String, until: String },

    #[error("the signed index of `{name}` does not list {path}")]
    #[diagnostic(help("check `components` under [repositories.{name}]"))]
    NotListed { name: String, path: String },

    #[error("{path} is not the file that the signed index of `{name}` lists")]
    #[diagnostic(help(
        "the mirror is being updated, or was altered: try again, or use another under [mirrors]"
    ))]
    AlteredIndex { name: String, path: String },

    #[error("cannot look up `{requirement}` in the list of files")]
    #[diagnostic(help("name its package under [names] in specnix.toml, or use another mirror"))]
    FileList {
        requirement: String,
        #[source]
        source: Arc<Error>,
    },

    #[error("in the index of `{name}`, {what} cannot be read")]
    #[diagnostic(help("the index is damaged: try another URL under [mirrors]"))]
    Malformed {
        name: String,
        what: String,
        #[source]
        source: Option<Box<dyn std::error::Error + Send + Sync>>,
    },

    #[error(transparent)]
    #[diagnostic(transparent)]
    NotLocked(#[from] NotLocked),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Fetch(Box<specnix_fetch::Error>),

    #[error(transparent)]
    Cache(#[from] io::Error),
}

impl From<specnix_fetch::Error> for Error {
    fn from(error: specnix_fetch::Error) -> Self {
        Self::Fetch(Box::new(error))
    }
}

impl Error {
    pub(super) fn malformed(name: &str, what: impl Into<String>) -> Self {
        Self::Malformed {
            name: name.to_owned(),
            what: what.into(),
            source: None,
        }
    }

    pub(super) fn unreadable(
        name: &str,
        what: impl Into<String>,
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::Malformed {
            name: name.to_owned(),
            what: what.into(),
            source: Some(Box::new(cause)),
        }
    }
}

fn suggest(near: &[String], otherwise: &str) -> String {
    if near.is_empty() {
        otherwise.to_owned()
    } else {
        format!("did you mean {}?", near.join(", "))
    }
}
