//! What a pinned download is.

use std::fmt;

use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_manifest::without_credentials;

/// A file that is known by its hash.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Download {
    /// Where to ask for it.
    #[serde(flatten)]
    pub origin: Origin,
    /// Its length in bytes.
    pub size: u64,
    /// The hash of its bytes.
    pub sha256: Digest,
}

/// Where a file comes from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Origin {
    /// A file of a repository, whose URLs are the user's to choose.
    Repository {
        /// The repository's name, as in `[mirrors]`.
        repository: String,
        /// The path below the repository's URL.
        path: String,
    },
    /// A URL that a spec or a manifest names.
    Url {
        /// The whole URL.
        url: String,
    },
}

impl Origin {
    /// A file of a repository.
    pub fn in_repository(repository: &str, path: &str) -> Self {
        let (repository, path) = (repository.to_owned(), path.to_owned());
        Self::Repository { repository, path }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repository { repository, path } => write!(f, "{repository}:{path}"),
            Self::Url { url } => f.write_str(&without_credentials(url)),
        }
    }
}

/// The files of a git commit and its submodules, without `.git`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitTree {
    /// The repository that a spec or a manifest names.
    pub url: String,
    /// The full commit id.
    pub commit: String,
    /// The NAR hash of the tree.
    pub sha256: Digest,
}

/// A kind of binary package.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PackageFormat {
    /// Debian's `.deb`.
    Deb,
    /// conda's `.conda`.
    Conda,
    /// Python's `.whl`.
    Wheel,
}
