//! Whole trees of files: normalising, copying and removing them. No link is ever followed.

use std::ffi::OsString;
use std::fs::Permissions;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;
use rustix::path::Arg;
use serde::de::DeserializeOwned;

use super::Error;

/// All that a store keeps of a file's metadata.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    File { executable: bool, size: u64 },
    Folder,
    Link,
}

impl Kind {
    pub(super) fn of(path: &Path) -> Result<Self, Error> {
        let metadata = fs_err::symlink_metadata(path)?;
        if metadata.is_file() {
            Ok(Self::File {
                executable: metadata.permissions().mode() & 0o100 != 0,
                size: metadata.len(),
            })
        } else if metadata.is_dir() {
            Ok(Self::Folder)
        } else if metadata.is_symlink() {
            Ok(Self::Link)
        } else {
            Err(Error::SpecialFile(path.to_owned()))
        }
    }
}

/// `None` in place of the error that there is no such file.
pub fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// A folder's entries, in the order of their bytes.
pub(super) fn sorted_names(folder: &Path) -> io::Result<Vec<OsString>> {
    let names = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// The same, as paths.
pub(super) fn sorted_paths(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let names = sorted_names(folder)?.into_iter();
    Ok(names.map(|name| folder.join(name)).collect())
}

/// A file of JSON whose content can be had again, so that a damaged one counts as none.
pub fn read_json<T: DeserializeOwned>(file: &Path) -> io::Result<Option<T>> {
    let unread = |error: &_| tracing::debug!(%error, "a kept file cannot be read");
    let bytes = unless_gone(fs_err::read(file)).inspect_err(unread)?;
    let damaged = |error: &_| tracing::debug!(%error, ?file, "a kept file is damaged");
    Ok(bytes.and_then(|it| serde_json::from_slice(&it).inspect_err(damaged).ok()))
}

/// Gives a file or folder the metadata that Nix gives: modes 444 and 555, and the time 1.
pub fn normalise(path: &Path) -> Result<(), Error> {
    if Kind::of(path)? == Kind::Link {
        return Err(Error::TopIsLink(path.to_owned()));
    }
    normalise_entry(path)
}

fn normalise_entry(path: &Path) -> Result<(), Error> {
    match Kind::of(path)? {
        Kind::File { executable, .. } => set_mode(path, if executable { 0o555 } else { 0o444 })?,
        Kind::Folder => {
            set_mode(path, 0o555)?;
            for entry in sorted_paths(path)? {
                normalise_entry(&entry)?;
            }
        }
        Kind::Link => {}
    }
    Ok(reset_time(path)?)
}

/// Moves a normalised file or folder to another parent, which only a writable folder can do.
pub(super) fn move_normalised(from: &Path, to: &Path) -> Result<(), Error> {
    let is_folder = Kind::of(from)? == Kind::Folder;
    if is_folder {
        set_mode(from, 0o755)?;
    }
    fs_err::rename(from, to)?;
    if is_folder {
        set_mode(to, 0o555)?;
    }
    Ok(reset_time(to)?)
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs_err::set_permissions(path, Permissions::from_mode(mode))
}

pub(super) fn reset_time(path: &Path) -> io::Result<()> {
    let one = Timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };
    let times = Timestamps {
        last_access: one,
        last_modification: one,
    };
    rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)
        .map_err(|errno| naming("set the time of", path, errno))
}

/// Copies a file, link or folder to a place that does not exist yet.
pub fn copy_tree(from: &Path, to: &Path) -> Result<(), Error> {
    match Kind::of(from)? {
        Kind::File { .. } => drop(fs_err::copy(from, to)?),
        Kind::Link => fs_err::os::unix::fs::symlink(fs_err::read_link(from)?, to)?,
        Kind::Folder => {
            fs_err::create_dir(to)?;
            for name in sorted_names(from)? {
                copy_tree(&from.join(&name), &to.join(&name))?;
            }
        }
    }
    Ok(())
}

/// Removes a file or folder, if it exists, whatever the modes in it and however deep it is.
pub fn remove_tree(path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    remove_at(CWD, path, None).map_err(|errno| naming("remove", path, errno))
}

/// The top of the tree that is being removed, and how many folders are open below it.
type Depth<'a> = Option<(BorrowedFd<'a>, usize)>;

fn remove_at(parent: BorrowedFd<'_>, name: impl Arg + Copy, depth: Depth<'_>) -> Result<(), Errno> {
    let removed = match rustix::fs::unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => remove_folder_at(parent, name, depth),
        result => result,
    };
    match removed {
        // Another process may be removing the same tree.
        Err(Errno::NOENT) => Ok(()),
        result => result,
    }
}

fn remove_folder_at(
    parent: BorrowedFd<'_>,
    name: impl Arg + Copy,
    depth: Depth<'_>,
) -> Result<(), Errno> {
    const MOST_OPEN: usize = 32;
    rustix::fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
    if let Some((top, MOST_OPEN)) = depth {
        // Each level takes a descriptor, so what lies deeper moves up for a later pass.
        return rustix::fs::renameat(parent, name, top, format!("{:016x}", fastrand::u64(..)));
    }
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    let below = depth.map_or((folder.as_fd(), 0), |(top, open)| (top, open + 1));
    loop {
        for entry in Dir::read_from(&folder)?.collect::<Result<Vec<_>, _>>()? {
            if ![c".", c".."].contains(&entry.file_name()) {
                remove_at(folder.as_fd(), entry.file_name(), Some(below))?;
            }
        }
        match rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR) {
            Err(Errno::NOTEMPTY) if depth.is_none() => {}
            result => return result,
        }
    }
}

/// An error that names its file, as those of `fs_err` do.
pub(super) fn naming(action: &str, path: &Path, errno: Errno) -> io::Error {
    let message = format!("failed to {action} `{}`: {errno}", path.display());
    io::Error::new(errno.kind(), message)
}
