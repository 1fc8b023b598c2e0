//! Answers for the paths of a root as its overlay would, without mounting it.

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use object::Endianness;
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use specnix_base::digest::Digest;

use super::workspace::identity;
use super::{Entry, RootReads};
use crate::action_cache::LocalCache;
use crate::{lock, logged};

/// The hash of a file from this size is kept between builds. Compilers have a hundred megabytes.
const LARGE_FILE: u64 = 256 << 10;

#[derive(Debug)]
pub(crate) struct RootFiles {
    /// The topmost first.
    pub layers: Vec<PathBuf>,
    /// Stands for those layers. A layer that was damaged and made again is another.
    pub identity: Digest,
    notes: LocalCache,
    /// The folders that have been listed, by path.
    folders: Mutex<HashMap<String, Arc<BTreeMap<String, Node>>>>,
    /// Whether the root has what some [`RootReads`] found, by their hash.
    verdicts: Mutex<HashMap<Digest, bool>>,
}

/// A name in a folder.
#[derive(Debug, Default)]
struct Node {
    /// The layers that show there: one for a file, and any number for a folder.
    layers: Vec<usize>,
    /// Whether a layer has a file there, which hides the layers below it.
    is_closed: bool,
    entry: OnceLock<Entry>,
    size: OnceLock<u64>,
    interpreter: OnceLock<Option<String>>,
}

impl RootFiles {
    pub(crate) fn new(layers: &[PathBuf], notes: &LocalCache) -> io::Result<Self> {
        let identify =
            |layer| fs_err::metadata(layer).map(|it| (layer, it.ino(), it.created().ok()));
        let identities = layers
            .iter()
            .map(identify)
            .collect::<io::Result<Vec<_>>>()?;
        Ok(Self {
            layers: layers.to_vec(),
            identity: Digest::of(format!("{identities:?}")),
            notes: notes.clone(),
            folders: Mutex::default(),
            verdicts: Mutex::default(),
        })
    }

    /// Whether the root has what the reads of this hash found. `load` is called once for a root.
    pub(crate) fn agrees_with(
        &self,
        reads: Digest,
        load: impl FnOnce() -> Option<RootReads>,
    ) -> bool {
        if let Some(verdict) = lock(&self.verdicts).get(&reads) {
            return *verdict;
        }
        let about = (self.identity, reads);
        let Some(verdict) = self.notes.note(&about).or_else(|| {
            let verdict = self.changes(&load()?).next().is_none();
            logged(self.notes.add_note(&about, &verdict));
            Some(verdict)
        }) else {
            return false;
        };
        lock(&self.verdicts).insert(reads, verdict);
        verdict
    }

    /// What an action would find different in this root.
    pub(crate) fn changes<'a>(&'a self, reads: &'a RootReads) -> impl Iterator<Item = String> {
        let now = |path| logged(self.look(path));
        (reads.iter()).filter_map(move |(path, old)| old.change(path, now(path).as_ref()))
    }

    /// What is at a path that has no link and no `..` on the way.
    pub(super) fn look(&self, path: &str) -> io::Result<Entry> {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let folder = self.folder(folder)?;
        if name.is_empty() {
            return Ok(Entry::Names(folder.keys().cloned().collect()));
        }
        let Some(node) = folder.get(name) else {
            return Ok(Entry::Absent);
        };
        if let Some(entry) = node.entry.get() {
            return Ok(entry.clone());
        }
        let place = self.place(node.layers[0], path);
        let status = fs_err::symlink_metadata(&place)?;
        node.size.get_or_init(|| status.len());
        let entry = if status.is_symlink() {
            Entry::Link(fs_err::read_link(place)?.display().to_string())
        } else {
            Entry::file(
                hash_with_note(&place, &status, Some(identity(&status)), &self.notes)?,
                &status,
            )
        };
        Ok(node.entry.get_or_init(|| entry).clone())
    }

    pub(super) fn interpreter(&self, path: &str) -> io::Result<Option<String>> {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let node = &self.folder(folder)?[name];
        if let Some(known) = node.interpreter.get() {
            return Ok(known.clone());
        }
        let named = interpreter_of(&self.place(node.layers[0], path))?;
        Ok(node.interpreter.get_or_init(|| named).clone())
    }

    /// Where a file that has been looked at lies on this machine, and its size.
    pub(super) fn file(&self, path: &str) -> io::Result<(PathBuf, u64)> {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let node = &self.folder(folder)?[name];
        let size = *node.size.get().expect("it has been looked at");
        Ok((self.place(node.layers[0], path), size))
    }

    fn place(&self, layer: usize, path: &str) -> PathBuf {
        self.layers[layer].join(path.trim_start_matches('/'))
    }

    /// The names in a folder, or none if it is no folder.
    fn folder(&self, path: &str) -> io::Result<Arc<BTreeMap<String, Node>>> {
        if let Some(known) = lock(&self.folders).get(path) {
            return Ok(Arc::clone(known));
        }
        let layers = match path.rsplit_once('/') {
            None => (0..self.layers.len()).collect(),
            Some((parent, name)) => {
                let parent = self.folder(parent)?;
                let node = parent
                    .get(name)
                    .filter(|it| it.entry.get() == Some(&Entry::Folder));
                node.map(|node| node.layers.clone()).unwrap_or_default()
            }
        };
        let mut names = BTreeMap::<String, Node>::new();
        for layer in layers {
            for found in fs_err::read_dir(self.place(layer, path))? {
                let found = found?;
                let is_folder = found.file_type()?.is_dir();
                let node = names
                    .entry(found.file_name().display().to_string())
                    .or_default();
                if !node.is_closed && (is_folder || node.layers.is_empty()) {
                    node.layers.push(layer);
                    node.entry = if is_folder {
                        Entry::Folder.into()
                    } else {
                        OnceLock::new()
                    };
                }
                node.is_closed |= !is_folder;
            }
        }
        let mut folders = lock(&self.folders);
        Ok(Arc::clone(
            folders.entry(path.to_owned()).or_insert(names.into()),
        ))
    }
}

/// `stamp` stands for the bytes, so that a large file is hashed only once.
pub(super) fn hash_with_note(
    file: &Path,
    status: &Metadata,
    stamp: Option<[i128; 5]>,
    notes: &LocalCache,
) -> io::Result<Digest> {
    let about = stamp.filter(|_| status.len() >= LARGE_FILE);
    if let Some(known) = about.and_then(|about| notes.note(&about)) {
        return Ok(known);
    }
    let digest = Digest::of_reader(fs_err::File::open(file)?)?;
    if let Some(about) = about {
        logged(notes.add_note(&about, &digest));
    }
    Ok(digest)
}

/// The program that the kernel starts for another: its loader, or that after `#!`.
pub(super) fn interpreter_of(program: &Path) -> io::Result<Option<String>> {
    let mut file = fs_err::File::open(program)?;
    let mut line = Vec::new();
    BufReader::new(file.by_ref().take(256)).read_until(b'\n', &mut line)?;
    Ok(match line.strip_prefix(b"#!") {
        Some(line) => (String::from_utf8_lossy(line).split_whitespace().next()).map(Into::into),
        None => loader(&ReadCache::new(file)),
    })
}

fn loader(file: &ReadCache<fs_err::File>) -> Option<String> {
    let header = object::elf::FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let mut segments = header.program_headers(endian, file).ok()?.iter();
    let path = segments.find_map(|it| it.interpreter(endian, file).ok()?)?;
    Some(String::from_utf8_lossy(path).into_owned())
}
