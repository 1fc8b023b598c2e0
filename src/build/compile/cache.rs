//! The compile cache on disk: records by key, and compressed blobs by the hash of their bytes.
//!
//! Every file arrives by a rename and is checked when read. A damaged one counts as absent.

use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Compiles;
use super::snapshot::Reads;
use crate::cache::{self, RecordSet};
use crate::digest::Digest;
use crate::draft::write_unsynced as write;
use crate::store::{self, Store};

/// The name holds the version of the layout, and of the meaning of keys.
const FOLDER: &str = "compile-1";
/// How many results one key keeps, each for other contents of the files.
const MOST_RECORDS: usize = 16;
const ZSTD_LEVEL: i32 = 1;

/// A value that a step is first run without, so that its result may hold for any.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Withheld {
    /// `__CUDA_ARCH_LIST__`.
    ArchList,
    /// `SOURCE_DATE_EPOCH`.
    Date,
}

/// A temporary file that a step wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Temporary {
    pub(super) digest: Digest,
    /// Whether it names temporary files, by their stand-in names.
    pub(super) has_stand_ins: bool,
}

/// What a step, or a whole unit, gave. Each hash is that of a blob.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    /// What it looked at, as [`Reads`].
    pub(super) reads: Digest,
    /// If set, it gave nothing, because it needs this value after all.
    pub(super) needs: Option<Withheld>,
    pub(super) stdout: Digest,
    pub(super) stderr: Digest,
    /// The files for the caller, by path.
    pub(super) files: Vec<(String, Digest)>,
    /// The files for later steps. A preprocessed text has no blob: it is large and cheap.
    pub(super) temporaries: Vec<Temporary>,
    /// A preprocessor's line markers, for the depfile.
    pub(super) entered: Digest,
    /// A whole unit's arches.
    pub(super) arches: Vec<String>,
}

#[derive(Debug, Clone)]
pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub(super) fn open(store: &Store) -> Result<Self, store::Error> {
        let folder = store.cache_dir(FOLDER)?;
        Ok(Self { folder })
    }

    /// The records of a key, the newest first.
    pub(super) fn records(&self, key: &Digest) -> impl Iterator<Item = Record> {
        let files = newest_first(&self.place("records", key));
        files.into_iter().filter_map(|file| {
            let (recorded_key, record): (Digest, Record) = read_checked(&file)?;
            (recorded_key == *key).then_some(record)
        })
    }

    pub(super) fn add_record(&self, key: &Digest, record: &Record) -> io::Result<()> {
        let folder = self.place("records", key);
        write_checked(&folder.join(record.reads.to_string()), &(key, record))?;
        for old in newest_first(&folder).iter().skip(MOST_RECORDS) {
            // Another process may have been quicker.
            fs_err::remove_file(old).ok();
        }
        Ok(())
    }

    pub(super) fn blob(&self, digest: &Digest) -> Option<Vec<u8>> {
        if *digest == Digest::of("") {
            return Some(Vec::new());
        }
        let packed = fs_err::read(self.place("blobs", digest)).ok()?;
        let bytes = zstd::decode_all(&*packed).ok()?;
        (Digest::of(&bytes) == *digest).then_some(bytes)
    }

    /// Writes a blob even if it is there, which mends a damaged one.
    pub(super) fn add_blob(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        if !bytes.is_empty() {
            let packed = zstd::bulk::compress(bytes, ZSTD_LEVEL)?;
            self.add_packed(&digest, &packed)?;
        }
        Ok(digest)
    }

    pub(super) fn has_blob(&self, digest: &Digest) -> bool {
        self.place("blobs", digest).exists()
    }

    /// A blob as it is kept, here and in a shared cache.
    pub(super) fn packed(&self, digest: &Digest) -> io::Result<fs_err::File> {
        fs_err::File::open(self.place("blobs", digest))
    }

    pub(super) fn add_packed(&self, digest: &Digest, packed: &[u8]) -> io::Result<()> {
        write(&self.place("blobs", digest), packed)
    }

    /// The records of a key that were taken from a shared cache, with their signatures.
    pub(super) fn signed(&self, key: &Digest) -> RecordSet {
        RecordSet::parse(&fs_err::read(self.place("signed", key)).unwrap_or_default())
    }

    pub(super) fn add_signed(&self, key: &Digest, records: &[cache::Record]) -> io::Result<()> {
        let mut set = self.signed(key);
        if set.merge(&records.iter().cloned().collect()) {
            write(&self.place("signed", key), set.to_string())?;
        }
        Ok(())
    }

    /// The file that lists the records that a package step has used.
    pub(super) fn journal_of(&self, Compiles { root, step }: &Compiles) -> PathBuf {
        self.place("journals", &Digest::of_json(&(root, step)))
    }

    pub(super) fn reads(&self, digest: &Digest) -> Option<Reads> {
        serde_json::from_slice(&self.blob(digest)?).ok()
    }

    pub(super) fn add_reads(&self, reads: &Reads) -> io::Result<Digest> {
        self.add_blob(&serde_json::to_vec(reads)?)
    }

    /// What is remembered of a unit or a package step. No result depends on it.
    pub(super) fn note<T: DeserializeOwned>(&self, about: &impl Serialize) -> Option<T> {
        read_checked(&self.place("notes", &Digest::of_json(about)))
    }

    pub(super) fn add_note(&self, about: &impl Serialize, note: &impl Serialize) -> io::Result<()> {
        write_checked(&self.place("notes", &Digest::of_json(about)), note)
    }

    /// The file that lists what a package step last compiled.
    pub(super) fn report_of(&self, step: &str) -> PathBuf {
        self.folder.join("reports").join(step)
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

fn write_checked(file: &Path, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string(value)?;
    write(file, format!("{}\n{json}", Digest::of(&json)))
}
