//! The cache's files: what may be added to them, and what goes when there are too many bytes.
//!
//! Every call waits for the disk or the bucket. What one has added is there after a power cut.
//! Files that others write past the server are counted once they are asked for, or at the next start.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, RwLock, RwLockReadGuard};
use std::time::SystemTime;

use rayon::prelude::*;
use specnix_base::digest::Digest;
use specnix_base::lock;
use specnix_store::StorePath;
use tempfile::NamedTempFile;

use super::metrics::Totals;
use super::refusal::Refusal;
use super::usage::{Retention, Usage};
use crate::{Compression, NarInfo, Object, RecordSet, Storage, Topic};

pub(super) struct Contents {
    pub(super) storage: Storage,
    capacity: Option<u64>,
    usage: Mutex<Usage>,
    /// The hash and size of the content of archives, as far as they are known.
    unpacked: Mutex<HashMap<Object, (Digest, u64)>>,
    /// Shared by those who add, and held alone to remove, so that no narinfo outlives its archive.
    removal: RwLock<()>,
    /// A narinfo is read and written back under the one that its name's hash picks.
    merging: ([Mutex<()>; 32], RandomState),
}

impl Contents {
    /// Lists what is there.
    pub(super) fn open(
        storage: Storage,
        capacity: Option<u64>,
        writable: bool,
    ) -> Result<Self, crate::Error> {
        let listed = storage.list()?;
        // With it, the folder or bucket is a whole cache without this server too.
        if writable {
            storage.write_cache_info()?;
        }
        let contents = Self {
            storage,
            capacity,
            usage: Mutex::default(),
            unpacked: Mutex::default(),
            removal: RwLock::default(),
            merging: Default::default(),
        };
        for file in &listed {
            contents.enter(&file.object, file.size, file.modified);
        }
        // Only the clean-up needs to know which archive each narinfo names.
        let is_narinfo = |object: &Object| matches!(object, Object::NarInfo(_));
        let narinfos = listed
            .par_iter()
            .filter(|it| capacity.is_some() && is_narinfo(&it.object));
        narinfos.try_for_each(|file| {
            if let Some(info) = contents.narinfo(&file.object)? {
                contents.tie(&info, file.size);
            }
            Ok::<_, crate::Error>(())
        })?;
        Ok(contents)
    }

    pub(super) fn totals(&self) -> Totals {
        let usage = lock(&self.usage);
        Totals {
            files: usage.files(),
            bytes: usage.bytes(),
            capacity: self.capacity,
        }
    }

    pub(super) fn holds(&self, object: &Object) -> bool {
        lock(&self.usage).size_of(&object.to_string()).is_some()
    }

    /// Notes that a file is there, and is wanted.
    pub(super) fn note_use(&self, object: &Object, size: u64) {
        self.enter(object, size, SystemTime::now());
    }

    /// Notes that a narinfo is wanted, and so its archive.
    pub(super) fn note_use_of_narinfo(&self, info: &NarInfo, size: u64) {
        self.note_use(&info.object(), size);
        if let Some(archive_size) = self.tie(info, size) {
            self.note_use(&info.url, archive_size);
        }
    }

    /// Adds a file whose bytes have been checked.
    pub(super) fn add(&self, object: &Object, draft: NamedTempFile) -> Result<(), Refusal> {
        let size = draft.as_file().metadata()?.len();
        // Nothing names it yet, so it need not hold up the clean-up while it travels.
        self.storage.put(object, draft)?;
        self.note_use(object, size);
        Ok(())
    }

    /// Adds records to those that are there. Each new one must bear a good signature.
    pub(super) fn add_records(&self, object: &Object, text: &[u8]) -> Result<(), Refusal> {
        // A client sends the whole set, with any line of a later release that it has found there.
        let kept = RecordSet::parse(&self.storage.read(object)?.unwrap_or_default());
        let records = RecordSet::parse(text).without(&kept);
        records.check().map_err(Refusal::unsound)?;
        let _guard = self.adding();
        self.storage.add_records(object, &records)?;
        if let Some(size) = self.storage.size(object)? {
            self.note_use(object, size);
        }
        Ok(())
    }

    /// Adds an archive, if it unpacks to its end. What it holds is remembered for its narinfos.
    pub(super) fn add_archive(&self, object: &Object, draft: NamedTempFile) -> Result<(), Refusal> {
        let compression = Compression::of(object).ok_or(Refusal::UnknownCompression)?;
        let content = compression
            .measure(draft.as_file())
            .map_err(Refusal::Unreadable)?;
        self.add(object, draft)?;
        lock(&self.unpacked).insert(object.clone(), content);
        Ok(())
    }

    /// Holds a narinfo to the archive that it names.
    pub(super) fn check_narinfo(&self, info: &NarInfo) -> Result<(), Refusal> {
        let names_content = info.ca.iter().any(|ca| ca.starts_with("fixed:r:sha256:"));
        let own_path = StorePath::nar(info.path.name(), &info.nar_hash);
        if (names_content && info.references.is_empty() && info.path != own_path)
            || Compression::of(&info.url) != Some(info.compression)
        {
            return Err(Refusal::unsound("the narinfo contradicts itself"));
        }
        if lock(&self.unpacked).get(&info.url) == Some(&(info.nar_hash, info.nar_size)) {
            return Ok(());
        }
        self.verify_archive(info)
    }

    fn verify_archive(&self, info: &NarInfo) -> Result<(), Refusal> {
        let archive = self.storage.get(&info.url)?;
        let archive = archive.ok_or_else(|| Refusal::NoArchive(info.url.to_string()))?;
        match info.verify_archive(archive.reader) {
            Err(crate::Error::Invalid(problem)) => Err(Refusal::unsound(problem)),
            verified => Ok(verified.map(drop)?),
        }
    }

    /// Adds a narinfo that has been checked. It keeps the signatures of the one that is there.
    ///
    /// Other content at its path stays, unless that is damaged.
    pub(super) fn add_narinfo(&self, mut info: NarInfo) -> Result<(), Refusal> {
        let (object, (locks, hasher)) = (info.object(), &self.merging);
        let place = usize::from(hasher.hash_one(object.to_string()).to_le_bytes()[0]);
        let _merging = lock(&locks[place % locks.len()]);
        let _guard = self.adding();
        match self.narinfo(&object)? {
            Some(mut old) if old.fingerprint() == info.fingerprint() => {
                info.signatures.retain(|new| !old.signatures.contains(new));
                old.signatures.append(&mut info.signatures);
                (info.signatures, info.ca) = (old.signatures, info.ca.or(old.ca));
            }
            Some(old) if old.nar_hash != info.nar_hash => match self.verify_archive(&old) {
                Ok(()) => return Err(Refusal::Taken(info.path.to_string())),
                Err(Refusal::Unsound(_) | Refusal::NoArchive(_)) => {}
                Err(failure) => return Err(failure),
            },
            _ => {}
        }
        let archive = self.storage.size(&info.url)?;
        let archive = archive.ok_or_else(|| Refusal::NoArchive(info.url.to_string()))?;
        info.file_size = Some(archive);
        let text = info.to_string();
        self.storage.write(&object, text.as_bytes())?;
        self.note_use(&info.url, archive);
        self.tie(&info, text.len() as u64);
        Ok(())
    }

    /// Removes the least recently used files until the rest fits, and tells `removed` of each.
    pub(super) fn make_room(&self, removed: &dyn Fn(&str, u64)) -> Result<(), crate::Error> {
        let surplus = || lock(&self.usage).surplus(self.capacity?);
        if surplus().is_none() {
            return Ok(());
        }
        let _guard = self.removal.write().expect("no holder panics");
        while let Some((name, size)) = surplus() {
            let object = name.parse().expect("only objects are counted");
            self.storage.delete(&object)?;
            lock(&self.usage).remove(&name);
            lock(&self.unpacked).remove(&object);
            removed(&name, size);
        }
        Ok(())
    }

    /// A damaged narinfo counts as none, so that an upload replaces it.
    fn narinfo(&self, object: &Object) -> Result<Option<NarInfo>, crate::Error> {
        let damaged = |error: &_| tracing::debug!(%object, %error, "a narinfo is damaged");
        let bytes = self.storage.read(object)?;
        Ok(bytes.and_then(|it| parse_narinfo(&it).inspect_err(damaged).ok()))
    }

    fn enter(&self, object: &Object, size: u64, used: SystemTime) {
        let retention = match object {
            Object::CacheInfo | Object::Records(Topic::Targets) => Retention::Stays,
            _ => Retention::Used(used),
        };
        lock(&self.usage).enter(&object.to_string(), size, retention);
    }

    /// Makes a narinfo go with its archive. Returns the size of that, if it is known.
    fn tie(&self, info: &NarInfo, size: u64) -> Option<u64> {
        let (mut usage, archive) = (lock(&self.usage), info.url.to_string());
        let archive_size = usage.size_of(&archive)?;
        let retention = Retention::Names(archive.into());
        usage.enter(&info.object().to_string(), size, retention);
        Some(archive_size)
    }

    fn adding(&self) -> RwLockReadGuard<'_, ()> {
        self.removal.read().expect("no holder panics")
    }
}

pub(super) fn parse_narinfo(bytes: &[u8]) -> Result<NarInfo, Refusal> {
    let text = str::from_utf8(bytes).map_err(Refusal::unsound)?;
    let mut info: NarInfo = text.parse().map_err(Refusal::unsound)?;
    info.url = info.url.without_query();
    Ok(info)
}
