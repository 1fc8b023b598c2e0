//! `specnix.toml` and the user's configuration: what a spec cannot say.
//!
//! It parses and checks settings. Acting on them is left to the crates that read them.

mod address;
mod caches;
mod checker;
mod config;
mod credentials;
mod document;
mod file;
mod mirrors;
mod netrc;
mod one_or_many;
mod readable;
#[cfg(test)]
mod reference;
mod repositories;
mod sources;
mod target;

pub use address::{Address, InvalidAddress};
pub use caches::{Bucket, CacheSetting, CacheUrl, InvalidCacheUrl, TrustSetting};
pub use config::{Config, ConfigError};
pub use credentials::{Credentials, public_urls, without_credentials};
pub use document::{Document, Flaw};
pub use file::{MANIFEST_FILE, Manifest, ManifestError};
pub use mirrors::Mirrors;
pub use netrc::{Login, Netrc};
pub use readable::{AllowedFolder, HOW_TO_ALLOW_READING, Readable, Unreadable};
pub use repositories::*;
pub use sources::*;
pub use target::{Choice, Expect, Glibc, Target};
