//! `specnix.toml` and the user's configuration: what a spec cannot say.
//!
//! It parses and checks settings. Acting on them is left to the crates that read them.

mod caches;
mod config;
mod credentials;
mod document;
mod file;
mod mirrors;
mod netrc;
mod one_or_many;
mod readable;
mod repositories;
mod sources;
mod target;

pub use caches::{Bucket, CacheSetting, CacheUrl, InvalidCacheUrl, TrustSetting};
pub use config::{Config, ConfigError};
pub use credentials::{Credentials, public_urls};
pub use document::{Document, Flaw};
pub use file::{MANIFEST_FILE, Manifest, ManifestError};
pub use mirrors::*;
pub use netrc::{Login, Netrc};
pub use readable::{HOW_TO_ALLOW_READING, Readable, Unreadable};
pub use repositories::*;
pub use sources::*;
pub use target::{Choice, Expect, Glibc, Target};
