//! Store paths, named as Nix names content that has no references.

use std::fmt;

use nix_derivation::store_path::build_ca_path;
use nix_derivation::{CAHash, NixHash};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use specnix_base::digest::Digest;

/// The folder that names are computed for, and where a tool step sees its inputs.
pub const STORE_DIR: &str = "/nix/store";

/// Nix allows 211 bytes in a name, and adds `.drv` for a derivation.
const LONGEST_NAME: usize = 200;

/// A name that Nix takes: each character that it refuses becomes `_`.
pub fn store_name(name: &str) -> String {
    let allowed = |at: usize, c: char| {
        c.is_ascii_alphanumeric() || "+-_=".contains(c) || (c == '.' && at > 0)
    };
    let characters = name.chars().take(LONGEST_NAME).enumerate();
    characters
        .map(|(at, c)| if allowed(at, c) { c } else { '_' })
        .collect()
}

/// The address of some content. It is shown as `/nix/store/<hash>-<name>`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StorePath(nix_derivation::StorePath);

impl StorePath {
    /// The address of a file by the hash of its bytes. Panics on a name that Nix refuses.
    pub fn flat(name: &str, hash: &Digest) -> Self {
        Self::of(name, &CAHash::Flat(NixHash::Sha256(*hash.as_bytes())))
    }

    /// The address of a file or folder by its NAR hash. Panics on a name that Nix refuses.
    pub fn nar(name: &str, hash: &Digest) -> Self {
        Self::of(name, &CAHash::Nar(NixHash::Sha256(*hash.as_bytes())))
    }

    fn of(name: &str, hash: &CAHash) -> Self {
        Self(build_ca_path(name, hash, [], false).expect("a graph gives only valid names"))
    }

    /// Reads `/nix/store/<hash>-<name>`.
    pub fn parse(text: &str) -> Option<Self> {
        Self::from_basename(text.strip_prefix(STORE_DIR)?.strip_prefix('/')?)
    }

    /// Reads `<hash>-<name>`.
    pub fn from_basename(basename: impl AsRef<std::ffi::OsStr>) -> Option<Self> {
        let basename = basename.as_ref().as_encoded_bytes();
        nix_derivation::StorePath::from_basename(basename)
            .ok()
            .map(Self)
    }

    /// `<hash>-<name>`.
    pub fn basename(&self) -> String {
        self.0.to_basename()
    }

    /// The part after the hash.
    pub fn name(&self) -> &str {
        self.0.name()
    }
}

impl fmt::Display for StorePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for StorePath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for StorePath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text).ok_or_else(|| de::Error::custom("not a store path"))
    }
}
