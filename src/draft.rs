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
/// These lead to a plain file if the shell has redirected them to one.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// A file that is being written. Nothing is left of it unless it is [finished](Self::finish).
#[derive(Debug)]
pub struct Draft {
    file: File,
    place: PathBuf,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Unnamed,
    /// Where the file system cannot make a file without a name, as NFS cannot.
    Named(TempPath),
    /// The place itself, which is no file to replace.
    Stream,
}

impl Draft {
    /// Starts the file that will be at `place`, and makes its folder if need be. It is unbuffered.
    pub fn new(place: &Path) -> io::Result<Self> {
        let folder = folder_of(place)?;
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let (file, kind) = match rustix::fs::open(folder, flags, Mode::from_raw_mode(MODE)) {
            Ok(file) => (file.into(), Kind::Unnamed),
            Err(Errno::OPNOTSUPP) => {
                let named = Builder::new()
                    .permissions(Permissions::from_mode(MODE))
                    .tempfile_in(folder);
                let (file, name) = named.map_err(naming(place))?.into_parts();
                (file, Kind::Named(name))
            }
            Err(errno) => return Err(naming(place)(errno.into())),
        };
        let place = place.to_owned();
        Ok(Self { file, place, kind })
    }

    /// The same for a place that the user names, who may mean a device, a pipe or a descriptor.
    pub(crate) fn output(place: &Path) -> io::Result<Self> {
        let is_special = place.metadata().is_ok_and(|it| !it.is_file());
        if !is_special && !DESCRIPTORS.iter().any(|it| place.starts_with(it)) {
            return Self::new(place);
        }
        let file = File::options().append(true).open(place);
        Ok(Self {
            file: file.map_err(naming(place))?,
            place: place.to_owned(),
            kind: Kind::Stream,
        })
    }

    /// Puts the file in its place, over whatever file was there.
    pub fn finish(self) -> io::Result<()> {
        let open = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name: &Path| rustix::fs::linkat(CWD, &open, CWD, name, AtFlags::SYMLINK_FOLLOW);
        match self.kind {
            Kind::Unnamed => put(&self.place, |name| Ok(link(name)?)),
            Kind::Named(name) => rename(name, &self.place),
            Kind::Stream => Ok(()),
        }
    }

    /// Writes all its bytes, and finishes it.
    pub(crate) fn fill(mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.write_all(bytes.as_ref())?;
        self.finish()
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
    Draft::new(place)?.fill(bytes)
}

/// Writes a whole file as an [output](Draft::output).
pub(crate) fn write_output(place: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    Draft::output(place)?.fill(bytes)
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

    #[test]
    fn an_output_replaces_a_file_and_goes_into_a_pipe_or_a_descriptor() {
        let folder = tempfile::tempdir().unwrap();
        let [file, pipe] = ["file", "pipe"].map(|name| folder.path().join(name));
        write_output(&file, "old").unwrap();
        write_output(&file, "new").unwrap();
        let open = File::open(&file).unwrap();
        write_output(format!("/dev/fd/{}", open.as_raw_fd()).as_ref(), "er").unwrap();
        assert_eq!(fs_err::read_to_string(&file).unwrap(), "newer");

        rustix::fs::mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        let reader = rustix::fs::open(&pipe, OFlags::NONBLOCK, Mode::empty()).unwrap();
        write_output(&pipe, "piped").unwrap();
        assert_eq!(io::read_to_string(File::from(reader)).unwrap(), "piped");
    }
}
