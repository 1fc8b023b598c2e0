//! Reads a running sandbox's own folders from outside, without following any of its links.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use specnix_base::digest::Digest;
use specnix_sandbox::Mount;

use super::Entry;
use crate::{Declined, by_descriptor, lock};

const LARGEST_FILE: u64 = 512 << 20;
const MOST_NAMES: usize = 1000;

/// An entry, and what else matters about a file.
#[derive(Debug, Clone)]
pub(crate) struct Found {
    pub entry: Entry,
    /// Its time in seconds.
    pub modified: i64,
    /// Its device and inode, which its hard links share.
    pub inode: (u64, u64),
    pub size: u64,
    /// Why no action that looks at it can be cached.
    pub hazard: Option<&'static str>,
}

/// The folders of one sandbox that are not its root.
#[derive(Debug)]
pub(crate) struct Workspace {
    /// By path inside, the longest first.
    mounts: Vec<(String, Mount, Option<File>)>,
    /// The first names of those paths.
    tops: Vec<String>,
    /// Files that have been hashed, by their inode, size and times.
    hashed: Mutex<HashMap<[i128; 5], Found>>,
}

impl Workspace {
    pub(crate) fn open(mounts: &[Mount]) -> io::Result<Self> {
        let mut opened = Vec::new();
        for mount in mounts {
            let folder = (mount.source.is_dir().then(|| File::open(&mount.source))).transpose()?;
            let target = mount.target.to_string_lossy().into_owned();
            opened.push((target, mount.clone(), folder));
        }
        opened.sort_by_key(|(target, ..)| std::cmp::Reverse(target.len()));
        let tops = opened
            .iter()
            .filter_map(|(target, ..)| target.split('/').nth(1));
        let mut tops: Vec<_> = tops.map(str::to_owned).collect();
        tops.sort();
        tops.dedup();
        Ok(Self {
            mounts: opened,
            tops,
            hashed: Mutex::default(),
        })
    }

    /// The names in `/` below which the workspace lies.
    pub(super) fn tops(&self) -> &[String] {
        &self.tops
    }

    /// What is at a path that has no link and no `..` on the way.
    pub(super) fn look(&self, path: &str) -> Result<Found, Declined> {
        if let Some(folder) = path.strip_suffix('/') {
            return self.list(folder).map(Found::plain);
        }
        let Some(handle) = self.open_path(path, OFlags::PATH)? else {
            let leads_to_mount =
                (self.mounts.iter()).any(|(target, ..)| below(path, target).is_some());
            let entry = if leads_to_mount {
                Entry::Folder
            } else {
                Entry::Absent
            };
            return Ok(Found::plain(entry));
        };
        let status = handle.metadata()?;
        // The sandbox's user owns all its files, and this process may be root.
        let needed = if status.is_dir() { 0o500 } else { 0o400 };
        if status.mode() & needed != needed {
            Err(Declined::needs("may not read", path))
        } else if status.is_dir() {
            Ok(Found::plain(Entry::Folder))
        } else if status.is_symlink() {
            let target =
                rustix::fs::readlinkat(&handle, "", Vec::new()).map_err(io::Error::from)?;
            let target = target.into_string();
            let target =
                target.map_err(|_| Declined::needs("follows a link that is not UTF-8,", path))?;
            Ok(Found::plain(Entry::Link(target)))
        } else if let Some(found) = lock(&self.hashed).get(&identity(&status)) {
            Ok(found.clone())
        } else {
            Ok(self.read(path)?.0)
        }
    }

    fn list(&self, folder: &str) -> Result<Entry, Declined> {
        let refused = || Declined::needs("lists", folder);
        let handle = self.open_path(folder, OFlags::DIRECTORY)?;
        let handle = handle.ok_or_else(refused)?;
        let mut names = Vec::new();
        for entry in fs_err::read_dir(by_descriptor(&handle))? {
            let name = entry?.file_name().into_string().ok();
            names.push((name.filter(|_| names.len() < MOST_NAMES)).ok_or_else(refused)?);
        }
        names.sort();
        Ok(Entry::Names(names))
    }

    /// A file's bytes, and what they are.
    pub(super) fn read(&self, path: &str) -> Result<(Found, Vec<u8>), Declined> {
        let now = SystemTime::now();
        // Opening a named pipe would wake its writer, even if nothing is read.
        let handle = self.open_path(path, OFlags::PATH)?;
        let handle = handle.ok_or_else(|| Declined::Changed(path.to_owned()))?;
        let status = handle.metadata()?;
        if !status.is_file() || status.len() > LARGEST_FILE {
            return Err(Declined::needs("reads a special or very large file,", path));
        }
        let mut bytes = Vec::with_capacity(usize::try_from(status.len()).unwrap_or_default() + 1);
        (File::open(by_descriptor(&handle))?.take(LARGEST_FILE)).read_to_end(&mut bytes)?;
        let found = Found::file(&bytes, &status);
        if is_settled(&status, now) && identity(&handle.metadata()?) == identity(&status) {
            lock(&self.hashed).insert(identity(&status), found.clone());
        }
        Ok((found, bytes))
    }

    /// A plain file and its size, if one is at a path with no link on the way.
    pub(crate) fn open_file(&self, path: &str) -> Option<(File, u64)> {
        let handle = self.open_path(path, OFlags::PATH).ok()??;
        let status = handle.metadata().ok().filter(Metadata::is_file)?;
        let file = File::open(by_descriptor(&handle)).ok()?;
        Some((file, status.len()))
    }

    fn open_path(&self, path: &str, flags: OFlags) -> Result<Option<File>, Declined> {
        let mut mounts = self.mounts.iter();
        let found =
            mounts.find_map(|(target, mount, folder)| Some((below(target, path)?, mount, folder)));
        let flags = flags | OFlags::CLOEXEC;
        let opened = match found {
            Some(("", mount, _)) => rustix::fs::open(&mount.source, flags, Mode::empty()),
            Some((rest, _, Some(folder))) => {
                let within = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
                rustix::fs::openat2(
                    folder,
                    rest,
                    flags | OFlags::NOFOLLOW,
                    Mode::empty(),
                    within,
                )
            }
            _ => return Ok(None),
        };
        match opened {
            Ok(fd) => Ok(Some(fd.into())),
            Err(Errno::NOENT) => Ok(None),
            // A folder on the way has been swapped for something else.
            Err(Errno::LOOP | Errno::NOTDIR | Errno::XDEV) => {
                Err(Declined::Changed(path.to_owned()))
            }
            Err(errno) => Err(io::Error::from(errno).into()),
        }
    }
}

impl Found {
    pub(super) fn plain(entry: Entry) -> Self {
        Self {
            entry,
            modified: 0,
            inode: (0, 0),
            size: 0,
            hazard: None,
        }
    }

    fn file(bytes: &[u8], status: &Metadata) -> Self {
        let hazard = if bytes.starts_with(b"\x7fELF") {
            Some("uses a program or library from outside the root,")
        } else {
            (status.mtime() < 0).then_some("reads a file from before 1970,")
        };
        Self {
            entry: Entry::file(Digest::of(bytes), status),
            modified: status.mtime(),
            inode: (status.dev(), status.ino()),
            size: bytes.len() as u64,
            hazard,
        }
    }
}

/// The rest of `path`, if it is `folder` or lies below it.
pub(crate) fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
}

/// No process can set the time of the last change, so any write gives a file a new identity.
pub(super) fn identity(status: &Metadata) -> [i128; 5] {
    let time = |seconds, nanoseconds| i128::from(seconds) << 32 | i128::from(nanoseconds);
    [
        status.dev().into(),
        status.ino().into(),
        status.len().into(),
        time(status.mtime(), status.mtime_nsec()),
        time(status.ctime(), status.ctime_nsec()),
    ]
}

/// Whether the file system's clock has ticked since the file changed. Until it has, another write
/// could leave the same time.
pub(super) fn is_settled(status: &Metadata, now: SystemTime) -> bool {
    let tick = Duration::from_millis(if status.ctime_nsec() == 0 { 2000 } else { 50 });
    let changed = Duration::from_secs(status.ctime().unsigned_abs())
        + Duration::from_nanos(status.ctime_nsec().unsigned_abs());
    UNIX_EPOCH + changed + tick < now
}
