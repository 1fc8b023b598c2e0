//! The names of all that a cache holds. No other name parses, so none leads out of the cache.

use std::fmt;
use std::str::FromStr;

use specnix_base::digest::Digest;
use specnix_store::StorePath;

use super::Error;

/// The number is the version of our part of the layout.
const OWN_FOLDER: &str = "specnix/1/";
const LONGEST_NAME: usize = 255;
const DEEPEST_FILE: usize = 8;

/// One file of a cache. It is shown as its path from the cache's top.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Object {
    /// `nix-cache-info`.
    CacheInfo,
    /// The description of a store path, by the hash in that path's name.
    NarInfo(String),
    /// An archive, by its file's name. In a narinfo, a query for the web server may follow.
    Nar(String),
    /// A compressed file of a compile step, by the hash of its uncompressed bytes.
    Blob(Digest),
    /// A [set of signed records](super::RecordSet).
    Records(Topic),
    /// Any other small file, by its path below `files`.
    File(String),
}

/// What the records of one set are about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// The step of this key.
    Step(Digest),
    /// The compile steps of the package of this hash whose keys begin with this hex digit. So a
    /// build reads 16 sets, however many units it has.
    Compiles(Digest, u8),
    /// The targets that were pushed.
    Targets,
}

impl Object {
    /// The description of a path.
    pub(super) fn describing(path: &StorePath) -> Self {
        let basename = path.basename();
        let (hash, _) = basename.split_once('-').unwrap_or_default();
        Self::NarInfo(hash.to_owned())
    }

    /// The archive at a narinfo's `URL`.
    pub(super) fn archive_at(url: &str) -> Option<Self> {
        let (file, query) = url.split_once('?').unwrap_or((url, ""));
        let allowed = |c: char| c.is_ascii_alphanumeric() || "+._=-&%:".contains(c);
        let name = url.strip_prefix("nar/")?;
        let is_sound = Self::parse_nix(file).is_some() && query.chars().all(allowed);
        is_sound.then(|| Self::Nar(name.to_owned()))
    }

    /// What it is called in a folder or a bucket.
    pub(super) fn without_query(&self) -> Self {
        match self {
            Self::Nar(url) if let Some((name, _)) = url.split_once('?') => Self::Nar(name.into()),
            other => other.clone(),
        }
    }

    /// Its `Content-Type`, which for Nix's files is the one that Nix sends.
    pub(super) fn media_type(&self) -> &'static str {
        match self {
            Self::CacheInfo => "text/x-nix-cache-info",
            Self::NarInfo(_) => "text/x-nix-narinfo",
            Self::Nar(_) => "application/x-nix-nar",
            Self::Blob(_) | Self::Records(_) | Self::File(_) => "application/octet-stream",
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let Some(own) = text.strip_prefix(OWN_FOLDER) else {
            return Self::parse_nix(text);
        };
        Some(match own.split_once('/')? {
            ("blobs", name) => Self::Blob(name.strip_suffix(".zst")?.parse().ok()?),
            ("records", "targets") => Self::Records(Topic::Targets),
            ("records", topic) => Self::Records(match topic.split_once('/')? {
                ("steps", key) => Topic::Step(key.parse().ok()?),
                ("compiles", name) => {
                    let (package, digit) = name.split_once('-')?;
                    let digit = u8::from_str_radix(digit, 16).ok().filter(|it| *it < 16)?;
                    Topic::Compiles(package.parse().ok()?, digit)
                }
                _ => return None,
            }),
            ("files", path) if path.split('/').count() <= DEEPEST_FILE => {
                (path.split('/').all(is_plain)).then(|| Self::File(path.to_owned()))?
            }
            _ => return None,
        })
    }

    fn parse_nix(text: &str) -> Option<Self> {
        if let Some(name) = text.strip_prefix("nar/") {
            return (is_plain(name) && name.contains(".nar")).then(|| Self::Nar(name.to_owned()));
        }
        match text.strip_suffix(".narinfo") {
            Some(hash) => {
                StorePath::from_basename(format!("{hash}-x")).map(|path| Self::describing(&path))
            }
            None => (text == "nix-cache-info").then_some(Self::CacheInfo),
        }
    }
}

impl Topic {
    /// The set that holds a compile step's records.
    pub fn of_compile(package: Digest, key: &Digest) -> Self {
        Self::Compiles(package, key.as_bytes()[0] >> 4)
    }

    /// All the sets of a package's compile steps.
    pub fn all_compiles(package: Digest) -> Vec<Self> {
        (0..16)
            .map(|digit| Self::Compiles(package, digit))
            .collect()
    }
}

fn is_plain(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "+._=-@".contains(c);
    (1..=LONGEST_NAME).contains(&name.len()) && !name.starts_with('.') && name.chars().all(allowed)
}

impl FromStr for Object {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let object = Self::parse(text).filter(|object| object.to_string() == text);
        object.ok_or_else(|| {
            let shown = text.escape_debug().to_string();
            Error::Invalid(format!("`{shown:.100}` names nothing inside a cache"))
        })
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CacheInfo => f.write_str("nix-cache-info"),
            Self::NarInfo(hash) => write!(f, "{hash}.narinfo"),
            Self::Nar(name) => write!(f, "nar/{name}"),
            Self::Blob(digest) => write!(f, "{OWN_FOLDER}blobs/{digest}.zst"),
            Self::Records(Topic::Step(key)) => write!(f, "{OWN_FOLDER}records/steps/{key}"),
            Self::Records(Topic::Compiles(package, digit)) => {
                write!(f, "{OWN_FOLDER}records/compiles/{package}-{digit:x}")
            }
            Self::Records(Topic::Targets) => write!(f, "{OWN_FOLDER}records/targets"),
            Self::File(path) => write!(f, "{OWN_FOLDER}files/{path}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_reads_back() {
        let digest = Digest::of("x");
        for object in [
            Object::CacheInfo,
            Object::describing(&StorePath::flat("x", &digest)),
            Object::Nar("0abc.nar.zst".into()),
            Object::Blob(digest),
            Object::Records(Topic::Step(digest)),
            Object::Records(Topic::Compiles(digest, 15)),
            Object::Records(Topic::Targets),
            Object::File("provenance/team-1.json".into()),
        ] {
            assert_eq!(object.to_string().parse::<Object>().unwrap(), object);
        }
    }

    #[test]
    fn no_name_leads_elsewhere() {
        for text in [
            "",
            "../nix-cache-info",
            "/nix-cache-info",
            "nar/../../a.nar",
            "nar/..%2fa.nar",
            "nar/.draft.nar",
            "https://a.test/nar/a.nar",
            "../../../../../../../../../../aa.narinfo",
            "specnix/1/files/../x",
            "specnix/1/files/a//b",
            "specnix/2/records/targets",
            "nar/a.nar?/../../b",
        ] {
            assert!(text.parse::<Object>().is_err(), "{text}");
            assert_eq!(Object::archive_at(text), None);
        }
    }
}
