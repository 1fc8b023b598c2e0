//! Content-addressed paths, and the records of which step gave which.
//!
//! Everything is synced and then arrives by a rename, and every lock is the kernel's, so a process
//! may be killed, or the power cut, at any moment. What to build, and from what, is left to
//! `specnix-build`.
//!
//! | Entry | Holds |
//! | --- | --- |
//! | `format` | The layout's version. |
//! | `paths/HASH-NAME` | Content, under the name that Nix gives it. |
//! | `records/KEY` | The hash that a step gave, and the paths that it could read. |
//! | `logs/KEY.log` | The last attempt at a step, failed or not. |
//! | `locks/KEY` | Locked while a step runs, so that two builds make nothing twice. |
//! | `roots/` | The `result` links that were made. |
//! | `known-locks-1/` | The lock files whose downloads a collection keeps. |
//! | `checked-1/` | The paths that are known to have reached the disk whole. |
//! | `leases-1/` | The paths that each running process has asked for. |
//! | `cache/` | What can be had again, and the folders of failed builds. |
//! | `tmp/` | Scratch folders. |
//!
//! `specnix-cache` adds `signed-1/`, and `specnix-attest` the key pair `local-store.*`.

mod check;
mod cleanup;
mod collect;
mod error;
mod inventory;
mod kept;
mod lease;
mod nar;
mod nar_reader;
mod path;
mod pins;
mod records;
mod roots;
mod scratch;
mod summary;
mod sync;
mod tree;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use cleanup::Exclusive;
pub use collect::{Collection, Limits};
pub use error::Error;
use fs_err::File;
pub use inventory::Deletion;
use lease::Lease;
pub use nar::{nar_hash, write_nar, write_nar_of};
pub use nar_reader::read_nar;
pub use path::{STORE_DIR, StorePath, store_name};
pub use pins::SPARE_LOCKS;
pub use records::Lock;
pub use scratch::Scratch;
use specnix_base::{draft, lock};
pub use summary::Summary;
use sync::TreeSyncer;
pub use sync::sync_tree;
pub use tree::{copy_tree, normalise, read_json, remove_tree, unless_gone};

/// The version of the layout, kept in the file `format`.
const FORMAT: u32 = 1;

const CACHE: &str = "cache";
/// Holds an empty file for each path that was synced, or has been hashed since.
const CHECKED: &str = "checked-1";
const LOCKS: &str = "locks";
const LOGS: &str = "logs";
const PATHS: &str = "paths";
const RECORDS: &str = "records";
const ROOTS: &str = "roots";
const SCRATCH: &str = "tmp";
const FOLDERS: [&str; 7] = [CACHE, LOCKS, LOGS, PATHS, RECORDS, ROOTS, SCRATCH];

/// An open store. Any number of threads and processes may use one at once.
#[derive(Debug, Clone)]
pub struct Store {
    dir: PathBuf,
    /// Holds a shared lock, so that no process takes the store for itself.
    in_use: Arc<File>,
    lease: Arc<Lease>,
    /// The paths that this process has put here or has hashed.
    verified: Arc<Mutex<BTreeSet<StorePath>>>,
    syncer: Arc<TreeSyncer>,
}

impl Store {
    /// The store's place when none is named: `specnix` under the XDG data folder.
    pub fn default_dir() -> Result<PathBuf, Error> {
        Ok(dirs::data_dir().ok_or(Error::NoHome)?.join("specnix"))
    }

    /// Opens a store, creating it if need be.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let dir = dir.as_ref();
        Self::open_or_create(dir).map_err(|error| match error {
            Error::Io(source) => Error::Unusable {
                dir: dir.to_owned(),
                source,
            },
            other => other,
        })
    }

    fn open_or_create(dir: &Path) -> Result<Self, Error> {
        draft::make_folder(dir)?;
        let dir = fs_err::canonicalize(dir)?;
        let format = dir.join("format");
        if !format.exists() {
            mark_as_store(&dir, &format)?;
        }
        let mut text = fs_err::read_to_string(&format)?;
        if text.is_empty() && FOLDERS.iter().all(|name| dir.join(name).is_dir()) {
            // A power cut did that to the first release. Others lock the file, so it must stay.
            text = format!("{FORMAT}\n");
            fs_err::write(&format, &text)?;
        }
        match text.trim().parse() {
            Ok(FORMAT) => {}
            Ok(found) if found > FORMAT => return Err(Error::Newer { dir, found }),
            _ => {
                let entry = "format";
                return Err(Error::NotAStore { dir, entry });
            }
        }
        for folder in FOLDERS {
            fs_err::create_dir_all(dir.join(folder))?;
        }
        let in_use = File::open(format)?;
        Ok(Self {
            lease: Arc::new(Lease::take(&dir, &in_use)?),
            dir,
            in_use: Arc::new(in_use),
            verified: Arc::default(),
            syncer: Arc::new(TreeSyncer::new()),
        })
    }

    /// The store's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Where a path is, or would be, on this machine. All paths are siblings.
    pub fn real_path(&self, path: &StorePath) -> PathBuf {
        self.dir.join(PATHS).join(path.basename())
    }

    /// Whether the store holds a path. From now on no other process collects it.
    pub fn contains(&self, path: &StorePath) -> bool {
        let real = self.real_path(path);
        // Setting the same times again notes the use, as the time of the inode's last change.
        if self.lease.hold(path)
            && let Err(error) = unless_gone(tree::reset_time(&real))
        {
            tracing::debug!(%error, "a path's use is not noted");
        }
        real.exists()
    }

    /// Moves a [normalised](normalise) file or folder out of a [`Scratch`] into its place.
    ///
    /// The caller vouches that the content has that address. If it is there already, it stays.
    /// This returns once it is on disk.
    pub fn insert(&self, from: &Path, path: &StorePath) -> Result<(), Error> {
        // It first moves beside its place, so that it is read-only again before it gets its name.
        let scratch = self.scratch()?;
        let beside = &scratch.beside_paths;
        tree::move_normalised(from, beside)?;
        if self.contains(path) {
            return self.check([path]);
        }
        self.syncer.sync(beside, &self.in_use)?;
        match fs_err::rename(beside, self.real_path(path)) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => return Ok(()),
            result => result?,
        }
        self.set_checked(path, true);
        Ok(draft::sync_folder(&self.dir.join(PATHS))?)
    }

    /// Whether this process has put a path here or has hashed it, and so knows it to be whole.
    pub fn has_inserted(&self, path: &StorePath) -> bool {
        lock(&self.verified).contains(path)
    }

    /// A folder for data that can be had again, such as indexes. It is created if need be.
    pub fn cache_dir(&self, name: &str) -> Result<PathBuf, Error> {
        let dir = self.dir.join(CACHE).join(name);
        fs_err::create_dir_all(&dir)?;
        Ok(dir)
    }
}

fn mark_as_store(dir: &Path, format: &Path) -> Result<(), Error> {
    let creating = File::open(dir)?;
    creating.file().lock()?;
    if format.exists() {
        return Ok(());
    }
    // A store deletes from its own folders, so it must not adopt somebody else's `tmp`.
    if let Some(entry) = FOLDERS.into_iter().find(|name| dir.join(name).exists()) {
        let dir = dir.to_owned();
        return Err(Error::NotAStore { dir, entry });
    }
    Ok(draft::write(format, format!("{FORMAT}\n"))?)
}
