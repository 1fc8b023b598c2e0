//! The files of a cache: in a folder, behind a web server, or in an S3 bucket.
//!
//! Every call blocks. An object is visible whole or not at all, and an absent one is `Ok(None)`.
//! A write succeeds only once it is on the disk, or the server gives it back.

mod credentials;
mod folder;
mod http;
mod paced;
mod s3;
mod s3_client;

use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use credentials::Secret;
pub use credentials::Token;
use specnix_base::lock;
use specnix_base::text::decode;
use specnix_manifest::{CacheSetting, CacheUrl};
use specnix_store::STORE_DIR;
use tempfile::NamedTempFile;

use super::{Error, Object, RecordSet};

/// The most that is read into memory: any object but an archive or a blob.
pub const LARGEST_SMALL_OBJECT: u64 = 8 << 20;

/// How often a change is tried again after another writer has come between.
const MOST_RACES: u64 = 40;
/// How often a server may take a change and then lack it, as one that ignores conditions can.
const MOST_LOST_WRITES: usize = 3;

/// One cache's files. Clones share their connections.
#[derive(Clone)]
pub struct Storage {
    url: CacheUrl,
    backend: Arc<dyn Backend>,
    /// What it has shown of how it takes a condition.
    dialect: Arc<Mutex<Dialect>>,
}

/// An object on its way here.
pub(super) struct Body {
    /// Its length, if the server tells.
    pub(super) size: Option<u64>,
    /// Its bytes.
    pub(super) reader: Box<dyn Read + Send>,
    /// Changes whenever the object does.
    version: Option<String>,
}

/// An object that is there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    /// Its name.
    pub object: Object,
    /// Its length.
    pub size: u64,
    /// When it was written.
    pub modified: SystemTime,
}

/// What must still be so for a write to happen.
#[derive(Clone, Copy)]
enum Condition<'a> {
    None,
    Absent,
    Version(&'a str),
}

/// How a server wants to be told of a condition.
#[derive(Clone, Copy, Default)]
enum Dialect {
    #[default]
    Standard,
    /// Ceph compares an entity tag with its quotes to one without.
    BareTags,
    /// It has no conditional writes. Reading back still finds most records that a race has lost.
    NoConditions,
}

trait Backend: Send + Sync {
    fn size(&self, object: &Object) -> Result<Option<u64>, Error>;
    fn get(&self, object: &Object) -> Result<Option<Body>, Error>;
    /// Returns whether the condition held.
    fn write(&self, object: &Object, bytes: &[u8], only: Condition<'_>) -> Result<bool, Error>;
    fn put(&self, object: &Object, draft: NamedTempFile) -> Result<(), Error>;
    fn list(&self) -> Result<Vec<Listed>, Error>;
    fn delete(&self, object: &Object) -> Result<(), Error>;
}

impl Storage {
    /// Reads the setting's secrets, and opens no connection yet.
    pub fn open(setting: &CacheSetting) -> Result<Self, Error> {
        Self::with_token(setting, None)
    }

    /// The same, with a token for an HTTP cache whose setting names no file with one.
    pub fn with_token(setting: &CacheSetting, token: Option<Token>) -> Result<Self, Error> {
        let backend: Arc<dyn Backend> = match &setting.url {
            CacheUrl::Folder(path) => Arc::new(folder::Folder::new(path, setting)),
            CacheUrl::Http(url) => {
                let own = setting.token_file.as_deref().map(Token::read).transpose()?;
                let login = || {
                    setting
                        .project
                        .is_none()
                        .then(|| credentials::login_for(url))?
                };
                let secret =
                    (own.or(token).map(Secret::Token)).or_else(|| login().map(Secret::Login));
                Arc::new(http::Http::new(url, secret, setting.stall_limit()))
            }
            CacheUrl::S3(bucket) => Arc::new(s3::S3::new(bucket, setting)),
        };
        let url = setting.url.clone();
        Ok(Self {
            url,
            backend,
            dialect: Arc::default(),
        })
    }

    /// Its folder, if it is one.
    pub(super) fn folder(&self) -> Option<&Path> {
        match &self.url {
            CacheUrl::Folder(path) => Some(path),
            CacheUrl::Http(_) | CacheUrl::S3(_) => None,
        }
    }

    /// An object's length, which is 0 if the server does not tell.
    pub fn size(&self, object: &Object) -> Result<Option<u64>, Error> {
        let size = self.backend.size(object);
        tracing::debug!(cache = %self, %object, ?size, "look up");
        size
    }

    /// Starts to read an object.
    pub(super) fn get(&self, object: &Object) -> Result<Option<Body>, Error> {
        let body = self.backend.get(object);
        let found = body.as_ref().map(Option::is_some);
        tracing::debug!(cache = %self, %object, ?found, "get");
        body
    }

    /// Reads a small object.
    pub fn read(&self, object: &Object) -> Result<Option<Vec<u8>>, Error> {
        let body = self.get(object)?;
        body.map(|body| read_small(object, body.reader)).transpose()
    }

    /// The text of `nix-cache-info`, if the cache has one and is not for another store.
    pub(super) fn cache_info(&self) -> Result<Option<String>, Error> {
        let text = self.read(&Object::CacheInfo)?.map(decode);
        // A value that is cut off or garbled names no store.
        let is_other = |dir: &str| {
            let is_path = dir.starts_with('/') && dir.chars().all(|c| c.is_ascii_graphic());
            is_path && !STORE_DIR.starts_with(dir)
        };
        let mut lines = text.iter().flat_map(|text| text.lines());
        match lines.find_map(|line| line.strip_prefix("StoreDir:")) {
            Some(dir) if is_other(dir.trim()) => Err(Error::Invalid(format!(
                "its nix-cache-info is for another store than {STORE_DIR}"
            ))),
            _ => Ok(text),
        }
    }

    /// Writes a sound `nix-cache-info` with the settings of the one that is there, and returns it.
    pub(super) fn write_cache_info(&self) -> Result<String, Error> {
        let old = self.cache_info()?.unwrap_or_default();
        let is_setting = |line: &&str| {
            line.split_once(": ").is_some_and(|(name, value)| {
                ["WantMassQuery", "Priority", "SpecnixLargestUpload"].contains(&name)
                    && value.parse::<i64>().is_ok()
            })
        };
        let settings = old.lines().filter(is_setting).flat_map(|it| [it, "\n"]);
        let text = format!("StoreDir: {STORE_DIR}\n{}", settings.collect::<String>());
        self.write(&Object::CacheInfo, text.as_bytes())?;
        Ok(text)
    }

    /// Writes a small object.
    pub fn write(&self, object: &Object, bytes: &[u8]) -> Result<(), Error> {
        self.write_if(object, bytes, Condition::None)?;
        // A server may add to Nix's files, whose first line says what they are of.
        let is_nixs = matches!(object, Object::CacheInfo | Object::NarInfo(_));
        let mut lines = bytes.split(|byte| *byte == b'\n');
        let first_line = lines.next().filter(|_| is_nixs);
        match self.read(object)? {
            Some(found) if found.starts_with(first_line.unwrap_or(bytes)) => Ok(()),
            _ => Err(Error::NotStored(object.to_string())),
        }
    }

    fn write_if(&self, object: &Object, bytes: &[u8], only: Condition<'_>) -> Result<bool, Error> {
        let written = self.backend.write(object, bytes, only);
        tracing::debug!(cache = %self, %object, size = bytes.len(), ?written, "write");
        written
    }

    /// A file to fill and then [`put`](Self::put). Unless the cache is a folder, it is in `spare`.
    pub(super) fn draft(&self, spare: &Path) -> Result<NamedTempFile, Error> {
        Ok(folder::draft_in(self.folder().unwrap_or(spare))?)
    }

    /// Turns a [draft](Self::draft) into an object of any size.
    pub(super) fn put(&self, object: &Object, draft: NamedTempFile) -> Result<(), Error> {
        let size = draft.as_file().metadata()?.len();
        let sent = self.backend.put(object, draft);
        tracing::debug!(cache = %self, %object, size, ?sent, "put");
        sent?;
        let found = match self.size(object)? {
            Some(0) => (self.get(object)?)
                .map(|body| io::copy(&mut body.reader.take(size + 1), &mut io::sink()))
                .transpose()?,
            told => told,
        };
        if found != Some(size) {
            return Err(Error::NotStored(object.to_string()));
        }
        Ok(())
    }

    /// Merges records into a set, whatever others add meanwhile, and returns the whole set.
    pub fn add_records(&self, object: &Object, new: &RecordSet) -> Result<RecordSet, Error> {
        let (mut writes, mut refused) = (0, None);
        for race in 1..=MOST_RACES {
            let (mut set, version) = match self.get(object)? {
                Some(body) => {
                    let set = RecordSet::parse(&read_small(object, body.reader)?);
                    (set, Some(body.version))
                }
                None => (RecordSet::default(), None),
            };
            // If no other writer has come between, the tag may have been in the wrong spelling.
            let dialect = match (refused.take(), *lock(&self.dialect)) {
                (Some((tag, Dialect::Standard)), _) if tag == version => Dialect::BareTags,
                (_, known) => known,
            };
            let condition = match (&version, dialect) {
                (_, Dialect::NoConditions) | (Some(None), _) => Condition::None,
                (Some(Some(tag)), Dialect::BareTags) => Condition::Version(tag.trim_matches('"')),
                (Some(Some(tag)), Dialect::Standard) => Condition::Version(tag),
                (None, _) => Condition::Absent,
            };
            if (writes > 0 && set.includes(new)) || !set.merge(new) {
                return Ok(set);
            } else if writes == MOST_LOST_WRITES {
                return Err(Error::NotStored(object.to_string()));
            }
            match self.write_if(object, set.to_string().as_bytes(), condition) {
                Ok(true) => {
                    if matches!(condition, Condition::Version(_)) {
                        *lock(&self.dialect) = dialect;
                    }
                    writes += 1;
                }
                Ok(false) => {
                    refused = Some((version, dialect));
                    std::thread::sleep(Duration::from_millis(fastrand::u64(..20 * race)));
                }
                Err(Error::NotImplemented(_)) if !matches!(condition, Condition::None) => {
                    *lock(&self.dialect) = Dialect::NoConditions;
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::Refused {
            object: object.to_string(),
            answer: format!("it was changed by others {MOST_RACES} times in a row"),
        })
    }

    /// Every object of a folder or a bucket.
    pub fn list(&self) -> Result<Vec<Listed>, Error> {
        tracing::debug!(cache = %self, "list");
        self.backend.list()
    }

    /// Deletes an object of a folder or a bucket, if it is there.
    pub fn delete(&self, object: &Object) -> Result<(), Error> {
        tracing::debug!(cache = %self, %object, "delete");
        self.backend.delete(object)
    }
}

fn read_small(object: &Object, reader: impl Read) -> Result<Vec<u8>, Error> {
    let bytes = specnix_base::read_at_most(reader, LARGEST_SMALL_OBJECT + 1)?;
    if bytes.len() as u64 > LARGEST_SMALL_OBJECT {
        return Err(Error::Invalid(format!("{object} is larger than 8 MiB")));
    }
    Ok(bytes)
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({self})")
    }
}
