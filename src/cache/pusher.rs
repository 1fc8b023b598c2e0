//! Writes to one cache: archives before their descriptions, and those before the records.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use super::caches::{is_file_of, is_flat, read_cache_info};
use super::frames::Frames;
use super::trust::disagreement;
use super::{
    Claim, Compression, Error, NarInfo, Object, Record, SecretKey, Storage, Topic, nix_base32,
    packer,
};
use crate::digest::Digest;
use crate::store::{STORE_DIR, Scratch, Store, StorePath, nar_hash};

/// Signs and uploads. Many threads may share one.
#[derive(Debug)]
pub struct Pusher {
    storage: Storage,
    key: SecretKey,
    scratch: Scratch,
    largest_upload: Option<u64>,
    sent: AtomicU64,
    frames: Frames,
}

/// A file or folder, and the store path to publish it as.
#[derive(Debug, Clone, Copy)]
pub struct Content<'a> {
    /// Where it is on this machine.
    pub real: &'a Path,
    /// The path.
    pub path: &'a StorePath,
    /// The hash that the path's name follows from, if it does.
    pub hash: Option<Digest>,
    /// The paths that it needs.
    pub references: &'a [StorePath],
}

impl Pusher {
    /// Makes the cache if it is new, and finds out at once whether it may be written to.
    pub fn open(storage: Storage, key: SecretKey, store: &Store) -> Result<Self, Error> {
        let info = read_cache_info(&storage)?;
        let info = info.unwrap_or_else(|| format!("StoreDir: {STORE_DIR}\n"));
        storage.write(&Object::CacheInfo, info.as_bytes())?;
        let mut lines = info.lines();
        let limit = lines.find_map(|line| line.strip_prefix("SpecnixLargestUpload:"));
        Ok(Self {
            storage,
            key,
            scratch: store.scratch()?,
            largest_upload: limit.and_then(|bytes| bytes.trim().parse().ok()),
            sent: AtomicU64::new(0),
            frames: Frames::default(),
        })
    }

    /// The cache.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The key that signs.
    pub fn key(&self) -> &SecretKey {
        &self.key
    }

    /// The size of the largest object that the cache takes, if it tells.
    pub fn largest_upload(&self) -> Option<u64> {
        self.largest_upload
    }

    /// The size of the archives and blobs that have been uploaded.
    pub fn bytes_sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    /// The description of a path, if the cache has a sound one and the whole archive.
    pub fn find(&self, path: &StorePath) -> Result<Option<NarInfo>, Error> {
        let bytes = self.storage.read(&Object::describing(path))?;
        let info = bytes.and_then(|bytes| String::from_utf8_lossy(&bytes).parse::<NarInfo>().ok());
        let Some(info) = info.filter(|info| info.path == *path) else {
            return Ok(None);
        };
        let is_whole = |size| size == 0 || info.file_size.is_none_or(|stated| stated == size);
        Ok((self.storage.size(&info.url)?.is_some_and(is_whole)).then_some(info))
    }

    /// Uploads a path, and returns its description.
    pub fn upload(&self, content: Content<'_>) -> Result<NarInfo, Error> {
        let draft = self.storage.draft(self.scratch.path())?;
        let is_its_archives = |hash: &_| StorePath::nar(content.path.name(), hash) == *content.path;
        let unchecked = (content.hash).filter(|hash| self.is_our_server() && is_its_archives(hash));
        let (nar, file) = packer::pack(content.real, unchecked, &draft, &self.frames)?;
        let damaged = || Error::Damaged(content.real.to_owned());
        let ca = match content.hash {
            None => None,
            Some(hash) if hash == nar.hash => Some(format!("fixed:r:sha256:{}", nix_base32(&hash))),
            Some(hash) if is_flat(content.path, &hash) && is_file_of(content.real, &hash)? => {
                Some(format!("fixed:sha256:{}", nix_base32(&hash)))
            }
            Some(_) => return Err(damaged()),
        };
        let url = Object::Nar(format!("{}.nar.zst", nix_base32(&file.hash)));
        self.put(&url, draft, content.path.name())?;
        let described = self.describe(NarInfo {
            path: content.path.clone(),
            url,
            compression: Compression::Zstd,
            file_hash: Some(file.hash),
            file_size: Some(file.size),
            nar_hash: nar.hash,
            nar_size: nar.size,
            references: content.references.to_vec(),
            deriver: None,
            signatures: Vec::new(),
            ca,
        });
        match described {
            Err(Error::Refused { .. })
                if unchecked.is_some() && nar_hash(content.real)? != nar.hash =>
            {
                Err(damaged())
            }
            other => other,
        }
    }

    /// Only that states a limit, and it takes no description whose archive has another hash.
    fn is_our_server(&self) -> bool {
        self.largest_upload.is_some() && self.storage.folder().is_none()
    }

    /// Publishes an archive that the cache has under one more path, which needs no other.
    ///
    /// Nix knows one content for a path, so another that is there already stays.
    pub fn alias(&self, of: &NarInfo, path: &StorePath) -> Result<(), Error> {
        let info = self.find(path)?.unwrap_or_else(|| NarInfo {
            path: path.clone(),
            signatures: Vec::new(),
            ca: None,
            ..of.clone()
        });
        if info.nar_hash == of.nar_hash {
            self.describe(info)?;
        }
        Ok(())
    }

    /// Adds our signature to a description and writes it, unless it has that already.
    pub fn describe(&self, mut info: NarInfo) -> Result<NarInfo, Error> {
        let signature = self.key.sign(info.fingerprint().as_bytes());
        if !info.signatures.contains(&signature) {
            info.signatures.push(signature);
            match (self.storage).write(&info.object(), info.to_string().as_bytes()) {
                // Another push has just given this path other content, and the first stays.
                Err(Error::Taken(_)) if info.ca.is_none() => {}
                written => written?,
            }
        }
        Ok(info)
    }

    /// Uploads a compile step's compressed file, unless the cache has it.
    pub fn upload_blob(&self, digest: Digest, mut compressed: impl Read) -> Result<(), Error> {
        let object = Object::Blob(digest);
        if self.storage.size(&object)?.is_none() {
            let mut draft = self.storage.draft(self.scratch.path())?;
            io::copy(&mut compressed, &mut draft)?;
            self.put(&object, draft, "a compile step's file")?;
        }
        Ok(())
    }

    /// Signs a claim.
    pub fn sign(&self, claim: Claim) -> Record {
        Record::sign(claim, &self.key)
    }

    /// Adds records to a set. If it is a step's, and now holds different results, describes them.
    pub fn add_records(&self, topic: Topic, records: Vec<Record>) -> Result<Option<String>, Error> {
        let new = records.into_iter().collect();
        let all = self.storage.add_records(&Object::Records(topic), &new)?;
        Ok(match topic {
            Topic::Step(key) if all != new => {
                disagreement(&key, &all.records().collect::<Vec<_>>())
            }
            _ => None,
        })
    }

    fn put(
        &self,
        object: &Object,
        mut draft: tempfile::NamedTempFile,
        name: &str,
    ) -> Result<(), Error> {
        let size = draft.stream_position()?;
        let too_large = || Error::TooLarge {
            object: name.to_owned(),
            size,
        };
        if self.largest_upload.is_some_and(|limit| size > limit) {
            return Err(too_large());
        }
        match self.storage.put(object, draft) {
            Err(Error::TooLarge { .. }) => return Err(too_large()),
            sent => sent?,
        }
        self.sent.fetch_add(size, Ordering::Relaxed);
        Ok(())
    }
}
