//! Why no spec could be made, and what fixes it.

use std::io;

/// A source or an option that cannot be used.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("`{0}` is no file, no folder, and no requirement such as NAME==VERSION")]
    #[diagnostic(help("name a project on PyPI, an sdist, or a folder with a pyproject.toml"))]
    NoSource(String),

    #[error("the Python index has no sdist of `{0}`")]
    #[diagnostic(help("correct the name or the version, or name a checkout's folder"))]
    NoSdist(String),

    #[error("cannot read {name}")]
    #[diagnostic(help("an sdist is a .tar.gz or a .zip with one folder in it"))]
    Unreadable {
        name: String,
        #[source]
        source: io::Error,
    },

    #[error("{0} has no pyproject.toml and no setup.py at its top")]
    #[diagnostic(help("name the folder or the sdist of a Python project, and not a wheel"))]
    NoProject(String),

    #[error("{0}")]
    #[diagnostic(forward(0))]
    #[diagnostic(help("correct that line"))]
    Settings(specnix_manifest::Flaw),

    #[error("{place}: `{text}` cannot be pinned: {reason}")]
    #[diagnostic(help("a build requirement names a project of the index, as in `ninja>=1.11`"))]
    Requirement {
        place: String,
        text: String,
        reason: String,
    },

    #[error("{0:?} has a control character, which a spec cannot hold")]
    #[diagnostic(help("write the value on one line"))]
    Control(String),

    #[error("{source_name} does not lie below {folder}, so Nix could not see it")]
    #[diagnostic(help("run `specnix wheel --init` in a folder above the source"))]
    Outside { source_name: String, folder: String },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Index(Box<specnix_resolve::Error>),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Download(#[from] specnix_resolve::sources::PinError),
}

impl From<specnix_resolve::Error> for Error {
    fn from(error: specnix_resolve::Error) -> Self {
        Self::Index(Box::new(error))
    }
}
