//! The machine's own files, as a compile outside a sandbox finds them.
//!
//! A path that the compiler names from its working folder is kept below [`WORKING_FOLDER`], and so
//! stands for the file of whichever checkout asks. One that it names from `/` stays that file.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, StatxFlags};
use specnix_base::digest::Digest;
use specnix_sandbox::{HOST_TEMPORARY_FOLDER, WORKING_FOLDER};

use super::root::hash_with_note;
use super::workspace::{Found, identity, is_settled};
use super::{Entry, Lookups, below};
use crate::action_cache::LocalCache;
use crate::{Declined, file_name, lock, logged};

/// Holds the true working folder. A result that names the checkout counts as having read it.
pub(crate) const FOLDER_VARIABLE: &str = "SPECNIX_FOLDER";
/// Any package that is installed changes this file. So a result rests only on what it says of the
/// libraries that were loaded, each under this path with `#` and the library's name after it.
const LOADER_CACHE: &str = "/etc/ld.so.cache";

#[derive(Debug)]
pub(crate) struct HostFiles {
    top: String,
    /// The folder that holds the actions' own, with a slash at its end.
    scratch: String,
    notes: LocalCache,
    /// Each file as it was first seen, and whether a later write is sure to show in its times.
    seen: Mutex<HashMap<String, ([i128; 5], bool)>>,
    /// By stamp.
    hashed: Mutex<HashMap<[i128; 5], Digest>>,
    /// By device.
    mounts: Mutex<HashMap<u64, Option<i128>>>,
    loader_cache: OnceLock<Vec<String>>,
}

impl HostFiles {
    pub(crate) fn new(top: &Path, scratch: &Path, notes: &LocalCache) -> Self {
        Self {
            top: top.join("").display().to_string(),
            scratch: scratch.join("").display().to_string(),
            notes: notes.clone(),
            seen: Mutex::default(),
            hashed: Mutex::default(),
            mounts: Mutex::default(),
            loader_cache: OnceLock::new(),
        }
    }

    /// The checkout, with a slash at its end.
    pub(crate) fn checkout(&self) -> &str {
        &self.top
    }

    /// Whether `realpath` passes here for a file that the compiler opens by another name.
    pub(super) fn is_on_the_way(&self, path: &str) -> bool {
        let passes = |folder: &String| path.starts_with(folder) || below(path, folder).is_some();
        below(WORKING_FOLDER, path).is_none()
            && (path.starts_with("/proc/") || [&self.top, &self.scratch].into_iter().any(passes))
    }

    /// Splits a path into the folder that it starts from and the rest, unless it is temporary.
    pub(super) fn start_of<'a>(&self, path: &'a str) -> Option<(&'static str, &'a str)> {
        let temporary = below(HOST_TEMPORARY_FOLDER, path).or(path.strip_prefix(&self.scratch));
        if temporary.is_some_and(|rest| rest.split('/').all(|name| name != "..")) {
            return None;
        }
        Some(below(WORKING_FOLDER, path).map_or(("", path), |rest| (WORKING_FOLDER, rest)))
    }

    /// What is at a path that has no link on the way.
    pub(super) fn look(&self, path: &str) -> Result<Found, Declined> {
        if let Some(names) = self.names(path)? {
            return Ok(Found::plain(Entry::Names(names)));
        }
        let (now, place) = (SystemTime::now(), place(path));
        let Some(status) = status(place)? else {
            return Ok(Found::plain(Entry::Absent));
        };
        if status.is_dir() {
            return Ok(Found::plain(Entry::Folder));
        } else if status.is_symlink() {
            let target = fs_err::read_link(place)?.into_os_string().into_string();
            let odd = |_| Declined::needs("follows a link that is not UTF-8,", path);
            return Ok(Found::plain(Entry::Link(target.map_err(odd)?)));
        } else if !status.is_file() {
            return Err(Declined::needs("reads a special file,", path));
        }
        let stamp = self.stamp(place, &status, now);
        let first = (identity(&status), stamp.is_some());
        lock(&self.seen).entry(path.to_owned()).or_insert(first);
        let known = stamp.and_then(|it| lock(&self.hashed).get(&it).copied());
        let digest = known.map_or_else(|| hash_with_note(place, &status, stamp, &self.notes), Ok);
        let digest = digest.map_err(|_| Declined::needs("may not read", path))?;
        lock(&self.hashed).extend(stamp.map(|it| (it, digest)));
        Ok(Found {
            entry: Entry::file(digest, &status),
            modified: status.mtime(),
            inode: (status.dev(), status.ino()),
            size: status.len(),
            hazard: None,
        })
    }

    /// Fails unless every path is as it was first seen, and was so all the while.
    pub(crate) fn check(&self, lookups: &Lookups) -> Result<(), Declined> {
        for (path, entry) in &lookups.workspace {
            let first = lock(&self.seen).get(path).copied();
            let stands = match first {
                Some((first, shows_writes)) => {
                    status(place(path))?.is_some_and(|now| identity(&now) == first)
                        && (shows_writes || self.look(path)?.entry == *entry)
                }
                None => self.look(path)?.entry == *entry,
            };
            if !stands {
                return Err(Declined::Changed(place(path).display().to_string()));
            }
        }
        Ok(())
    }

    /// Replaces the loader's cache by what it says of each library that was looked at.
    pub(crate) fn narrow_loader_cache(&self, lookups: &mut Lookups) -> Result<(), Declined> {
        if lookups.workspace.remove(LOADER_CACHE).is_none() {
            return Ok(());
        }
        let names = lookups.workspace.keys().map(|path| file_name(path));
        let libraries = names.filter(|name| name.starts_with("lib") && name.contains(".so"));
        for path in libraries
            .map(|it| format!("{LOADER_CACHE}#{it}"))
            .collect::<Vec<_>>()
        {
            let entry = self.look(&path)?.entry;
            lookups.workspace.insert(path, entry);
        }
        Ok(())
    }

    /// Whether the paths hold what the reads of this hash found. Once `compare` has said so, it is
    /// not asked again until a file is touched, and in another checkout it hashes no system file.
    pub(super) fn agrees_with(
        &self,
        reads: Digest,
        paths: &[(String, Entry)],
        look: impl Fn(&str) -> Option<Entry>,
        compare: impl FnOnce() -> bool,
    ) -> bool {
        let (now, mut files) = (SystemTime::now(), Vec::new());
        for (path, entry) in paths {
            if let Entry::File(digest) | Entry::Executable(digest) = entry {
                let Ok(Some(status)) = status(place(path)) else {
                    return false;
                };
                let stamp = self.stamp(place(path), &status, now);
                files.push((below(WORKING_FOLDER, path).is_none(), stamp, *digest));
            } else if look(path).as_ref() != Some(entry) {
                return false;
            }
        }
        let system = || files.iter().filter(|(is_system, ..)| *is_system);
        let of_all = verdict_name(reads, files.iter().map(|it| it.1));
        let of_system = verdict_name(reads, system().map(|it| it.1));
        let is_known =
            |name: Option<Digest>| name.is_some_and(|it| self.notes.note(&it) == Some(true));
        if is_known(of_all) {
            return true;
        }
        let knows_system = is_known(of_system);
        if knows_system {
            lock(&self.hashed)
                .extend(system().filter_map(|(_, stamp, digest)| Some(((*stamp)?, *digest))));
        }
        let agrees = compare();
        // `compare` may have been answered from a look at an earlier state of a file.
        let hashed = lock(&self.hashed);
        let mut stamps = files
            .iter()
            .filter_map(|(_, stamp, digest)| Some(((*stamp)?, digest)));
        if agrees && stamps.all(|(stamp, digest)| hashed.get(&stamp) == Some(digest)) {
            for name in [of_all, of_system.filter(|_| !knows_system)]
                .into_iter()
                .flatten()
            {
                logged(self.notes.add_note(&name, &true));
            }
        }
        agrees
    }

    /// What stands for a file's bytes, if no other bytes can come to have the same.
    fn stamp(&self, place: &Path, status: &Metadata, now: SystemTime) -> Option<[i128; 5]> {
        let mut stamp = is_settled(status, now).then(|| identity(status))?;
        // An image has whole seconds, which the next image may give to other bytes.
        if status.ctime_nsec() == 0 {
            stamp[0] = (*lock(&self.mounts)
                .entry(status.dev())
                .or_insert_with(|| mount_id(place)))?;
        }
        Some(stamp)
    }

    fn names(&self, path: &str) -> io::Result<Option<Vec<String>>> {
        let library = path
            .strip_prefix(LOADER_CACHE)
            .and_then(|it| it.strip_prefix('#'));
        let mut names: Vec<_> = if let Some(library) = library {
            let known = self.loader_cache.get_or_init(read_loader_cache).iter();
            let is_it = |it: &&String| it.strip_suffix(library).is_some_and(|it| it.ends_with('/'));
            known.filter(is_it).cloned().collect()
        } else if path.ends_with('/') {
            let entries = fs_err::read_dir(place(path))?;
            let names = entries.map(|it| Ok(it?.file_name().display().to_string()));
            names.collect::<io::Result<_>>()?
        } else {
            return Ok(None);
        };
        names.sort();
        Ok(Some(names))
    }
}

/// Whether a text names, from `/`, a file below a folder that ends in a slash.
pub(crate) fn names_folder(text: &[u8], folder: &str) -> bool {
    memchr::memmem::find_iter(text, folder).any(|at| {
        let before = text[..at].last().copied().unwrap_or_default();
        !(before.is_ascii_lowercase() || before.is_ascii_digit() || b"._-".contains(&before))
    })
}

/// Names the verdict on files with these stamps, if each has one.
fn verdict_name(reads: Digest, stamps: impl Iterator<Item = Option<[i128; 5]>>) -> Option<Digest> {
    let mut bytes = reads.as_bytes().to_vec();
    for stamp in stamps {
        bytes.extend(stamp?.map(i128::to_le_bytes).as_flattened());
    }
    Some(Digest::of(bytes))
}

fn place(path: &str) -> &Path {
    Path::new(match below(WORKING_FOLDER, path) {
        Some("") => ".",
        rest => rest.unwrap_or(path),
    })
}

fn status(place: &Path) -> io::Result<Option<Metadata>> {
    use ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
    match place.symlink_metadata() {
        Err(error)
            if matches!(
                error.kind(),
                NotFound | NotADirectory | PermissionDenied | InvalidFilename
            ) =>
        {
            Ok(None)
        }
        status => status.map(Some),
    }
}

/// Tells a mount from all others, of any boot. Linux has such numbers since 6.8.
fn mount_id(place: &Path) -> Option<i128> {
    let unique = StatxFlags::from_bits_retain(0x4000);
    let status = rustix::fs::statx(CWD, place, AtFlags::empty(), unique).ok()?;
    let id = Digest::of_json(&(boot_id()?, status.stx_mnt_id));
    let id = id
        .as_bytes()
        .first_chunk()
        .copied()
        .map(i128::from_le_bytes);
    id.filter(|_| status.stx_mask & unique.bits() != 0)
}

pub(crate) fn boot_id() -> Option<String> {
    let text = fs_err::read_to_string("/proc/sys/kernel/random/boot_id");
    logged(text).map(|it| it.trim().to_owned())
}

/// The file ends in a table of strings, which holds each library's path.
fn read_loader_cache() -> Vec<String> {
    let bytes = fs_err::read(LOADER_CACHE).unwrap_or_default();
    let paths = bytes
        .split(|byte| *byte == 0)
        .filter(|it| it.starts_with(b"/"));
    paths
        .map(|it| String::from_utf8_lossy(it).into_owned())
        .collect()
}
