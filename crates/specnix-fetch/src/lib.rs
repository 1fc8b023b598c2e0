//! Downloads by hash, from mirrors, and unpacks packages.
//!
//! It keeps nothing: the caller says where bytes go. It opens no connection, and reads none of
//! the machine's settings, until a file is asked for.

mod addresses;
mod conda_prefix;
mod endpoint;
mod error;
mod fetcher;
mod folder;
mod git;
mod machine;
mod pin;
mod python_index;
mod ranges;
mod transfer;
mod unpack;

pub use addresses::Addresses;
pub use conda_prefix::CONDA_PREFIX;
pub use error::{Attempts, Error, Failure};
pub use fetcher::Fetcher;
pub use folder::SourceFolder;
pub use git::{GitCommit, GitError, RAW_BYTES};
pub use pin::{Download, GitTree, Origin, PackageFormat};
pub use python_index::{Anchor, normalised};
pub use ranges::Seekable;
pub use unpack::{PYTHON_PREFIX, UnpackError, UnpackProblem, under_usr, unpack};
