//! The compile cache on disk: results by key, and compressed blobs by the hash of their bytes.
//!
//! Every file arrives by a rename and is checked when read. A damaged one counts as absent.
//!
//! | Folder | Holds |
//! | --- | --- |
//! | `records` | a folder for each key, with a result for each hash of its reads |
//! | `blobs` | files, messages and reads, in zstd |
//! | `signed` | for each key, the records that came from shared caches |
//! | `journals` | for each package step's key, the results that it used |
//! | `notes` | hashes, verdicts and histories, which can be worked out again |
//! | `reports` | for each package step's name, its last misses |

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use specnix_base::digest::Digest;
use specnix_base::draft::write_unsynced;
use specnix_cache::RecordSet;
use specnix_store::Store;

use super::ActionResult;
use crate::logged;

/// The name holds the version of the layout, and of the meaning of keys.
const FOLDER: &str = "compile-2";
const HOST_FOLDER: &str = "compile-host-2";
/// What a small file takes on disk.
const BLOCK_BYTES: u64 = 4096;
/// How many results one key keeps, each for other contents of the files.
const MOST_RESULTS: usize = 16;
const ZSTD_LEVEL: i32 = 1;

#[derive(Debug, Clone)]
pub(crate) struct LocalCache {
    pub folder: PathBuf,
    written: Arc<AtomicU64>,
}

impl LocalCache {
    pub(crate) fn open(store: &Store) -> Result<Self, specnix_store::Error> {
        Self::named(store, FOLDER)
    }

    /// The results that were made outside a sandbox.
    pub(crate) fn of_host(store: &Store) -> Result<Self, specnix_store::Error> {
        Self::named(store, HOST_FOLDER)
    }

    fn named(store: &Store, name: &str) -> Result<Self, specnix_store::Error> {
        Ok(Self {
            folder: store.cache_dir(name)?,
            written: Arc::default(),
        })
    }

    /// The bytes of disk that this process has added.
    pub(crate) fn written(&self) -> u64 {
        self.written.load(Ordering::Relaxed)
    }

    /// The results of a key, the newest first.
    pub(crate) fn results(&self, key: &Digest) -> impl Iterator<Item = ActionResult> {
        let files = newest_first(&self.place("records", key));
        files.into_iter().filter_map(|file| {
            let (recorded_key, result): (Digest, ActionResult) = read_checked(&file)?;
            (recorded_key == *key).then_some(result)
        })
    }

    pub(crate) fn add_result(&self, key: &Digest, result: &ActionResult) -> io::Result<()> {
        let folder = self.place("records", key);
        self.write_checked(&folder.join(result.reads.to_string()), &(key, result))?;
        for old in newest_first(&folder).iter().skip(MOST_RESULTS) {
            // Another process may have been quicker.
            logged(fs_err::remove_file(old));
        }
        Ok(())
    }

    pub(crate) fn blob(&self, digest: &Digest) -> Option<Vec<u8>> {
        if *digest == Digest::of("") {
            return Some(Vec::new());
        }
        let packed = fs_err::read(self.place("blobs", digest)).ok()?;
        // Unpacking into room of the right size takes half the time. A damaged frame may ask for any.
        let size = zstd::zstd_safe::get_frame_content_size(&packed).ok()??;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size.try_into().ok()?).ok()?;
        zstd::zstd_safe::decompress(&mut bytes, &packed).ok()?;
        (Digest::of(&bytes) == *digest).then_some(bytes)
    }

    /// Writes a blob even if it is there, which mends a damaged one.
    pub(crate) fn add_blob(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        self.add_hashed(&digest, bytes).map(|()| digest)
    }

    pub(crate) fn add_hashed(&self, digest: &Digest, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.add_packed(digest, &zstd::bulk::compress(bytes, ZSTD_LEVEL)?)
    }

    pub(crate) fn has_blob(&self, digest: &Digest) -> bool {
        self.place("blobs", digest).exists()
    }

    /// A blob as it is kept, here and in a shared cache.
    pub(crate) fn packed(&self, digest: &Digest) -> io::Result<fs_err::File> {
        fs_err::File::open(self.place("blobs", digest))
    }

    pub(crate) fn add_packed(&self, digest: &Digest, packed: &[u8]) -> io::Result<()> {
        self.write(&self.place("blobs", digest), packed)
    }

    /// The records of a key that were taken from a shared cache, with their signatures.
    pub(crate) fn signed(&self, key: &Digest) -> RecordSet {
        RecordSet::parse(&fs_err::read(self.place("signed", key)).unwrap_or_default())
    }

    pub(crate) fn add_signed(
        &self,
        key: &Digest,
        records: &[specnix_cache::Record],
    ) -> io::Result<()> {
        let mut set = self.signed(key);
        if set.merge(&records.iter().cloned().collect()) {
            self.write(&self.place("signed", key), set.to_string().as_bytes())?;
        }
        Ok(())
    }

    /// The file that lists the results that the package step of this key has used.
    pub(crate) fn journal_of(&self, step: &Digest) -> PathBuf {
        self.place("journals", step)
    }

    pub(crate) fn add_json(&self, value: &impl Serialize) -> io::Result<Digest> {
        self.add_blob(&serde_json::to_vec(value)?)
    }

    /// What is remembered of a unit, a package step or a root, and can be worked out again.
    pub(crate) fn note<T: DeserializeOwned>(&self, about: &impl Serialize) -> Option<T> {
        read_checked(&self.place("notes", &Digest::of_json(about)))
    }

    pub(crate) fn add_note(&self, about: &impl Serialize, note: &impl Serialize) -> io::Result<()> {
        self.write_checked(&self.place("notes", &Digest::of_json(about)), note)
    }

    /// The file that lists what a package step last compiled.
    pub(crate) fn report_of(&self, step: &str) -> PathBuf {
        self.folder.join("reports").join(step)
    }

    fn write_checked(&self, file: &Path, value: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_string(value)?;
        self.write(file, format!("{}\n{json}", Digest::of(&json)).as_bytes())
    }

    fn write(&self, file: &Path, bytes: &[u8]) -> io::Result<()> {
        let disk = (bytes.len() as u64).next_multiple_of(BLOCK_BYTES);
        self.written.fetch_add(disk, Ordering::Relaxed);
        write_unsynced(file, bytes)
    }

    fn place(&self, kind: &str, digest: &Digest) -> PathBuf {
        let name = digest.to_string();
        self.folder.join(kind).join(&name[..2]).join(&name[2..])
    }
}

fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    files.sort();
    files.into_iter().rev().map(|(_, path)| path).collect()
}

/// Reads a line that holds a hash, and the JSON that it is the hash of.
fn read_checked<T: DeserializeOwned>(file: &Path) -> Option<T> {
    let text = fs_err::read_to_string(file).ok()?;
    let (digest, json) = text.split_once('\n')?;
    (digest.parse() == Ok(Digest::of(json))).then(|| serde_json::from_str(json).ok())?
}
