//! Why a build did not finish.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use miette::Diagnostic;
use specnix_base::digest::Digest;
use specnix_fetch::{UnpackError, UnpackProblem};

use super::Failure;

/// A build that did not finish.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// A script failed.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Failed(Box<Failure>),
    /// A step gave other bytes than are recorded for it.
    #[error("{step} differs from its recorded result\n  expected {expected}\n  got      {actual}")]
    #[diagnostic(
        code(specnix::build::unexpected),
        help(
            "the step is not reproducible, or the record is wrong. This output is at {}\n\
             To accept it, run `specnix lock --results`", kept.display()
        )
    )]
    Unexpected {
        /// The step's name.
        step: String,
        /// The recorded NAR hash.
        expected: Digest,
        /// The NAR hash of what it gave.
        actual: Digest,
        /// Where that is.
        kept: PathBuf,
    },
    /// Only downloads are allowed, and no cache gave a script's result.
    #[error("no cache has a trusted result of {0}, and a pull builds nothing")]
    #[diagnostic(
        code(specnix::build::not_cached),
        help(
            "trust the key that pushed it with `--trust KEY`, push it again if its files are gone \
             or damaged, or make it with `specnix build`"
        )
    )]
    NotCached(String),
    /// A file of the project is not the one that was planned.
    #[error("{} changed after the build was planned\n  expected {planned}\n  got      {actual}", path.display())]
    #[diagnostic(code(specnix::build::local_changed), help("run the command again"))]
    LocalChanged {
        /// The file or folder.
        path: PathBuf,
        /// Its hash in the plan.
        planned: Digest,
        /// Its hash now.
        actual: Digest,
    },
    /// A tool step left nothing.
    #[error("{step} ended without creating $out")]
    NoOutput {
        /// The step's name.
        step: String,
    },
    /// An output holds what a store cannot.
    #[error("the output of {step} cannot be stored")]
    Unstorable {
        /// The step's name.
        step: String,
        /// What is wrong with it.
        #[source]
        #[diagnostic_source]
        source: specnix_store::Error,
    },
    /// An input of a root step would lie outside `/step`, or where something else does.
    #[error("{step} cannot have an input named `{name}`: that is outside /step, or is taken")]
    BadInputName {
        /// The step's name.
        step: String,
        /// The input's name.
        name: String,
    },
    /// The store's disk filled up outside a script.
    #[error("ran out of disk space in {}", store.display())]
    #[diagnostic(
        code(specnix::build::disk_full),
        help(
            "free some space, for example with `specnix store gc`, or use `--store DIR` on a larger disk"
        )
    )]
    DiskFull {
        /// The store's folder.
        store: PathBuf,
        /// What could not be written.
        source: Box<Self>,
    },
    /// A download failed.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Fetch(#[from] specnix_fetch::Error),
    /// A package could not be unpacked.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Unpack(#[from] UnpackError),
    /// A sandbox did not start.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Sandbox(#[from] specnix_sandbox::Error),
    /// The store failed.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] specnix_store::Error),
    /// A file operation failed. The message names the file.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Says so if the cause is a full disk, whichever write met it first.
    pub(super) fn or_full_disk(self, store: &Path) -> Self {
        let (Self::Io(cause)
        | Self::Store(specnix_store::Error::Io(cause))
        | Self::Fetch(specnix_fetch::Error::Write(cause))
        | Self::Unpack(UnpackError {
            problem: UnpackProblem::Io(cause),
            ..
        })) = &self
        else {
            return self;
        };
        match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::DiskFull {
                store: store.to_owned(),
                source: Box::new(self),
            },
            _ => self,
        }
    }
}
