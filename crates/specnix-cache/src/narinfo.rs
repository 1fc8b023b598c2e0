//! The `.narinfo` file, which says what a store path holds and where its archive is.
//!
//! One that is compressed, or whose archive is not under `nar/` of the same cache, is not read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use nix_derivation::{CAHash, NixHash, nixbase32};
use specnix_base::digest::Digest;
use specnix_store::StorePath;

use super::{Compression, Error, Object, Signature};

/// One store path in a cache.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NarInfo {
    /// The path.
    pub path: StorePath,
    /// Its archive, which is an [`Object::Nar`].
    pub url: Object,
    /// How that is compressed.
    pub compression: Compression,
    /// The hash of the compressed archive.
    pub file_hash: Option<Digest>,
    /// The size of the compressed archive.
    pub file_size: Option<u64>,
    /// The hash of the archive itself.
    pub nar_hash: Digest,
    /// The size of the archive itself.
    pub nar_size: u64,
    /// The paths that it needs.
    pub references: Vec<StorePath>,
    /// The derivation that made it.
    pub deriver: Option<String>,
    /// Signatures of its [fingerprint](Self::fingerprint).
    pub signatures: Vec<Signature>,
    /// How its name follows from its content, if it does.
    pub ca: Option<String>,
}

/// A hash as Nix spells it in names.
pub fn nix_base32(digest: &Digest) -> String {
    nixbase32::encode(digest.as_bytes())
}

impl NarInfo {
    /// Its own name in a cache.
    pub fn object(&self) -> Object {
        Object::describing(&self.path)
    }

    /// The text that signatures are made of.
    pub fn fingerprint(&self) -> String {
        let references: BTreeSet<_> = self.references.iter().map(ToString::to_string).collect();
        let references = Vec::from_iter(references).join(",");
        let hash = nix_base32(&self.nar_hash);
        format!(
            "1;{};sha256:{hash};{};{references}",
            self.path, self.nar_size
        )
    }
}

/// The values of each field of a file.
struct Fields<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl Fields<'_> {
    fn all<T>(&self, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, Error> {
        let values = self.0.get(name).into_iter().flatten();
        let wrong = |value: &str| {
            let shown = value.escape_debug().to_string();
            Error::Invalid(format!("a narinfo has the unusable {name} `{shown:.100}`"))
        };
        values
            .map(|value| parse(value).ok_or_else(|| wrong(value)))
            .collect()
    }

    fn optional<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let mut values = self.all(name, parse)?;
        if values.len() > 1 {
            return Err(Error::Invalid(format!("a narinfo has {name} twice")));
        }
        Ok(values.pop())
    }

    fn one<T>(&self, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
        let value = self.optional(name, parse)?;
        value.ok_or_else(|| Error::Invalid(format!("a narinfo lacks {name}")))
    }
}

impl FromStr for NarInfo {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut fields = Fields(BTreeMap::new());
        for (name, value) in text.lines().filter_map(|line| line.split_once(':')) {
            fields.0.entry(name).or_default().push(value.trim());
        }
        let hash = |text: &str| match NixHash::parse(text).ok()? {
            NixHash::Sha256(bytes) => hex::encode(bytes).parse().ok(),
            _ => None,
        };
        // Nix gives up on a whole narinfo if it cannot read one of these two.
        let deriver = |text: &str| match text {
            "unknown-deriver" => Some(None),
            _ => StorePath::from_basename(text).map(|_| Some(text.to_owned())),
        };
        let ca = |text: &str| match text {
            "" => Some(None),
            _ => CAHash::parse(text).ok().map(|_| Some(text.to_owned())),
        };
        let paths = |text: &str| {
            let names = text.split_whitespace();
            names.map(StorePath::from_basename).collect()
        };
        Ok(Self {
            path: fields.one("StorePath", StorePath::parse)?,
            url: fields.one("URL", Object::archive_at)?,
            compression: fields.one("Compression", Compression::named)?,
            file_hash: fields.optional("FileHash", hash)?,
            file_size: fields.optional("FileSize", |it| it.parse().ok())?,
            nar_hash: fields.one("NarHash", hash)?,
            nar_size: fields.one("NarSize", |it| it.parse().ok())?,
            references: fields.optional("References", paths)?.unwrap_or_default(),
            deriver: fields.optional("Deriver", deriver)?.flatten(),
            signatures: fields.all("Sig", |it| it.parse().ok())?,
            ca: fields.optional("CA", ca)?.flatten(),
        })
    }
}

impl fmt::Display for NarInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hash = |digest: &Digest| format!("sha256:{}", nix_base32(digest));
        let references: Vec<_> = self.references.iter().map(StorePath::basename).collect();
        let fields = [
            ("StorePath", Some(self.path.to_string())),
            ("URL", Some(self.url.to_string())),
            ("Compression", Some(self.compression.name().to_owned())),
            ("FileHash", self.file_hash.as_ref().map(hash)),
            ("FileSize", self.file_size.map(|size| size.to_string())),
            ("NarHash", Some(hash(&self.nar_hash))),
            ("NarSize", Some(self.nar_size.to_string())),
            ("References", Some(references.join(" "))),
            ("Deriver", self.deriver.clone()),
        ];
        let signatures = self.signatures.iter();
        let signatures = signatures.map(|signature| ("Sig", Some(signature.to_string())));
        let all = (fields.into_iter().chain(signatures)).chain([("CA", self.ca.clone())]);
        all.filter_map(|(name, value)| Some((name, value?)))
            .try_for_each(|(name, value)| writeln!(f, "{name}: {value}"))
    }
}
