//! Replaces files in one step, so that a reader, or a run after a kill, finds the old or the new.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use tempfile::{Builder, TempPath};

/// The umask takes its share of this, as for any new file.
const MODE: u32 = 0o666;

/// A file that is being written. Nothing is left of it unless it is [finished](Self::finish).
#[derive(Debug)]
pub struct Draft {
    file: File,
    place: PathBuf,
    /// Only where the file system cannot make a file without a name, as NFS cannot.
    name: Option<TempPath>,
}

impl Draft {
    /// Starts the file that will be at `place`, and makes its folder if need be. It is unbuffered.
    pub fn new(place: &Path) -> io::Result<Self> {
        let folder = folder_of(place)?;
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let (file, name) = match rustix::fs::open(folder, flags, Mode::from_raw_mode(MODE)) {
            Ok(file) => (file.into(), None),
            Err(Errno::OPNOTSUPP) => {
                let named = Builder::new()
                    .permissions(Permissions::from_mode(MODE))
                    .tempfile_in(folder);
                let (file, name) = named.map_err(naming(place))?.into_parts();
                (file, Some(name))
            }
            Err(errno) => return Err(naming(place)(errno.into())),
        };
        let place = place.to_owned();
        Ok(Self { file, place, name })
    }

    /// Puts the file in its place, over whatever file was there.
    pub fn finish(self) -> io::Result<()> {
        if let Some(name) = self.name {
            return rename(name, &self.place);
        }
        let open = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        put(&self.place, |name| {
            rustix::fs::linkat(CWD, &open, CWD, name, AtFlags::SYMLINK_FOLLOW).map_err(Into::into)
        })
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(naming(&self.place))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes a whole file through a [`Draft`].
pub fn write(place: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut draft = Draft::new(place)?;
    draft.write_all(bytes.as_ref())?;
    draft.finish()
}

/// Makes or replaces a symbolic link, and makes its folder if need be.
pub fn link(place: &Path, target: &Path) -> io::Result<()> {
    folder_of(place)?;
    put(place, |name| std::os::unix::fs::symlink(target, name))
}

/// `make` refuses a name that is taken, so replacing goes by way of a free one.
fn put(place: &Path, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    match make(place) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let beside = Builder::new().make_in(folder_of(place)?, make);
            rename(beside.map_err(naming(place))?.into_temp_path(), place)
        }
        result => result.map_err(naming(place)),
    }
}

fn rename(name: TempPath, place: &Path) -> io::Result<()> {
    name.persist(place).map_err(|it| naming(place)(it.error))
}

fn folder_of(place: &Path) -> io::Result<&Path> {
    let named = place.parent().filter(|it| !it.as_os_str().is_empty());
    let folder = named.unwrap_or(Path::new("."));
    if !folder.is_dir() {
        fs_err::create_dir_all(folder)?;
    }
    Ok(folder)
}

fn naming(place: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| {
        let message = format!("cannot write {}: {error}", place.display());
        io::Error::new(error.kind(), message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_finished_draft_shows() {
        let folder = tempfile::tempdir().unwrap();
        let place = folder.path().join("new/file");
        write(&place, "old").unwrap();
        let mut unfinished = Draft::new(&place).unwrap();
        unfinished.write_all(b"half").unwrap();
        drop(unfinished);
        assert_eq!(fs_err::read_to_string(&place).unwrap(), "old");
        write(&place, "new").unwrap();
        assert_eq!(fs_err::read_to_string(&place).unwrap(), "new");
        link(&place, Path::new("elsewhere")).unwrap();
        assert_eq!(fs_err::read_link(&place).unwrap(), Path::new("elsewhere"));
        let entries = fs_err::read_dir(folder.path().join("new")).unwrap();
        assert_eq!(entries.count(), 1);
    }
}
