//! A spec's sources, patches and `git clone`s: what supplies each, and its pin.
//!
//! [`Sources::choose`] reads the spec, the manifest and the project's files, with no network.
//! [`SourcePins::renew`] pins what is not in the project. The plan needs only those two results.

mod checksums;
mod choose;
mod clones;
mod credentials;
mod error;
mod local;
mod names;
mod pins;
mod python;
mod shell;
mod supply;

pub use checksums::{CHECKSUMS_FILE, Checksum};
pub use choose::Request;
pub use clones::GitClone;
pub use credentials::take_credentials;
pub use error::{ChoiceError, Mistake, NotPinned, PinError};
pub use local::LocalPath;
pub use pins::{Pin, Registries, SourcePins};
pub use supply::{Content, Part, Replacement, Sources, Supply};
