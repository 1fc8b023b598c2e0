//! Writes to one cache: archives before their descriptions, and those before the records.
//!
//! What it sends is checked against its hash. What the cache has already is read back and checked
//! too, and is sent again if it is damaged.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use specnix_base::digest::Digest;
use specnix_base::lock;
use specnix_store::{Scratch, Store, StorePath, nar_hash};
use tempfile::NamedTempFile;

use super::archive::verify_blob;
use super::caches::{is_file_of, is_flat};
use super::trust::disagreement;
use super::{
    Claim, Compression, Error, NarInfo, Object, Record, SecretKey, Storage, Topic, nix_base32,
    packer,
};

/// Signs and uploads. Many threads may share one.
#[derive(Debug)]
pub struct Pusher {
    storage: Storage,
    key: SecretKey,
    scratch: Scratch,
    largest_upload: Option<u64>,
    sent: AtomicU64,
    /// A true description of each archive that was sent or read back whole.
    sound_archives: Mutex<HashMap<Object, NarInfo>>,
    sound_blobs: Mutex<HashSet<Digest>>,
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
        let info = storage.write_cache_info()?;
        let mut lines = info.lines();
        let limit = lines.find_map(|line| line.strip_prefix("SpecnixLargestUpload:"));
        Ok(Self {
            storage,
            key,
            scratch: store.scratch()?,
            largest_upload: limit.and_then(|bytes| bytes.trim().parse().ok()),
            sent: AtomicU64::new(0),
            sound_archives: Mutex::default(),
            sound_blobs: Mutex::default(),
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

    /// The description of a path, if the cache has one that is true of its archive.
    pub fn find(&self, path: &StorePath) -> Result<Option<NarInfo>, Error> {
        let object = Object::describing(path);
        let checked = || {
            let Some(bytes) = self.storage.read(&object)? else {
                return Ok(None);
            };
            let info: NarInfo = String::from_utf8_lossy(&bytes).parse()?;
            Ok((info.path == *path && self.is_true(&info)?).then_some(info))
        };
        unless_damaged(&object, checked())
    }

    fn is_true(&self, info: &NarInfo) -> Result<bool, Error> {
        let stated = |it: &NarInfo| {
            let file = (it.compression, it.file_hash, it.file_size);
            (file, it.nar_hash, it.nar_size)
        };
        if lock(&self.sound_archives).get(&info.url).map(stated) == Some(stated(info)) {
            return Ok(true);
        }
        let Some(archive) = self.storage.get(&info.url)? else {
            return Ok(false);
        };
        let (hash, size) = info.verify_archive(archive.reader)?;
        let is_true = info.file_hash.is_none_or(|stated| stated == hash)
            && info.file_size.is_none_or(|stated| stated == size);
        if is_true {
            lock(&self.sound_archives).insert(info.url.clone(), info.clone());
        }
        Ok(is_true)
    }

    /// Has the cache hold a path. Returns its description, and whether it had to be uploaded.
    ///
    /// Nix knows one content for a path, so another stays if the path's name allows it.
    pub fn publish(&self, content: Content<'_>) -> Result<(NarInfo, bool), Error> {
        let damaged = || Error::Damaged(content.real.to_owned());
        let (expected, ca) = match content.hash {
            None => (nar_hash(content.real)?, None),
            Some(hash) if !is_flat(content.path, &hash) => {
                (hash, Some(format!("fixed:r:sha256:{}", nix_base32(&hash))))
            }
            Some(hash) if is_file_of(content.real, &hash)? => {
                let ca = format!("fixed:sha256:{}", nix_base32(&hash));
                (nar_hash(content.real)?, Some(ca))
            }
            Some(_) => return Err(damaged()),
        };
        let references = content.references.to_vec();
        match self.find(content.path)? {
            Some(found) if found.nar_hash == expected => {
                let info = NarInfo {
                    references,
                    ca,
                    ..found.clone()
                };
                return Ok((self.describe(info, Some(&found))?, false));
            }
            Some(other) if content.hash.is_none() => return Ok((other, false)),
            _ => {}
        }
        let draft = self.storage.draft(self.scratch.path())?;
        let (nar, file) = packer::pack(content.real, draft.as_file())?;
        if nar.hash != expected {
            return Err(damaged());
        }
        let info = NarInfo {
            path: content.path.clone(),
            url: Object::Nar(format!("{}.nar.zst", nix_base32(&file.hash))),
            compression: Compression::Zstd,
            file_hash: Some(file.hash),
            file_size: Some(file.size),
            nar_hash: nar.hash,
            nar_size: nar.size,
            references,
            deriver: None,
            signatures: Vec::new(),
            ca,
        };
        self.put(&info.url, draft, content.path.name())?;
        lock(&self.sound_archives).insert(info.url.clone(), info.clone());
        Ok((self.describe(info, None)?, true))
    }

    /// Publishes an archive that the cache has under one more path, unless that has other content.
    ///
    /// That is how stock Nix finds a step: under the path that it computes from the derivation.
    pub fn alias(&self, of: &NarInfo, path: &StorePath) -> Result<(), Error> {
        let found = self.find(path)?;
        let info = found.clone().unwrap_or_else(|| NarInfo {
            path: path.clone(),
            signatures: Vec::new(),
            ca: None,
            ..of.clone()
        });
        if info.nar_hash == of.nar_hash {
            self.describe(info, found.as_ref())?;
        }
        Ok(())
    }

    /// Adds our signature to a description, and writes it unless that is what the cache has.
    ///
    /// Only our server merges signatures. Elsewhere, of two keys that sign at once, one may be lost.
    fn describe(&self, mut info: NarInfo, found: Option<&NarInfo>) -> Result<NarInfo, Error> {
        let signature = self.key.sign(info.fingerprint().as_bytes());
        if !info.signatures.contains(&signature) {
            info.signatures.push(signature);
        }
        if found != Some(&info) {
            match (self.storage).write(&info.object(), info.to_string().as_bytes()) {
                // Another push has just given this path other content, and the first stays.
                Err(Error::Taken(_)) if info.ca.is_none() => {}
                written => written?,
            }
        }
        Ok(info)
    }

    /// Uploads a compile step's compressed file, unless the cache has it whole.
    pub fn upload_blob(&self, digest: Digest, mut compressed: impl Read) -> Result<(), Error> {
        if lock(&self.sound_blobs).contains(&digest) {
            return Ok(());
        }
        let object = Object::Blob(digest);
        let found = self.storage.get(&object)?;
        let checked = found.map(|body| verify_blob(&digest, body.reader));
        if unless_damaged(&object, checked.transpose())?.is_none() {
            let mut draft = self.storage.draft(self.scratch.path())?;
            io::copy(&mut compressed, &mut draft)?;
            let damaged = |_| Error::Damaged(format!("the compile step's file {digest}").into());
            verify_blob(&digest, draft.reopen()?).map_err(damaged)?;
            self.put(&object, draft, "a compile step's file")?;
        }
        lock(&self.sound_blobs).insert(digest);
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

    fn put(&self, object: &Object, mut draft: NamedTempFile, name: &str) -> Result<(), Error> {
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

/// What is damaged counts as absent, and so is sent again.
fn unless_damaged<T>(
    object: &Object,
    checked: Result<Option<T>, Error>,
) -> Result<Option<T>, Error> {
    match checked {
        Err(Error::Invalid(problem)) => {
            tracing::debug!(%object, problem, "damaged in the cache");
            Ok(None)
        }
        checked => checked,
    }
}
