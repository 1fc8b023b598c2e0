//! Replaces files in one step, so that a reader, or a run after a kill or a power cut, finds the
//! old or the new.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use tempfile::{Builder, NamedTempFile, TempPath};

/// The umask takes its share of this, as for any new file.
const MODE: u32 = 0o666;
/// These lead to a plain file if the shell has redirected them to one.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
/// How far into a file its writer's mark is looked for.
const MARK_WITHIN: u64 = 64 << 20;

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
        make_folder(folder_of(place))?;
        Self::in_folder(place)
    }

    fn in_folder(place: &Path) -> io::Result<Self> {
        let folder = folder_of(place);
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
    ///
    /// It refuses a file that is not [replaceable](is_replaceable).
    pub fn output(place: &Path, mark: &str) -> io::Result<Self> {
        let is_special = place.metadata().is_ok_and(|it| !it.is_file());
        if !is_special && !DESCRIPTORS.iter().any(|it| place.starts_with(it)) {
            if !is_replaceable(place, mark)? {
                let problem = "it exists, and is no earlier output of this command; \
                    move it away, or name another file";
                let error = io::Error::new(ErrorKind::AlreadyExists, problem);
                return Err(naming(place)(error));
            }
            return Self::new(place);
        }
        let file = File::options().append(true).open(place);
        Ok(Self {
            file: file.map_err(naming(place))?,
            place: place.to_owned(),
            kind: Kind::Stream,
        })
    }

    /// Puts the file in its place, over whatever file was there, and returns once it is on disk.
    pub fn finish(self) -> io::Result<()> {
        if let Kind::Stream = self.kind {
            return Ok(());
        }
        let place = self.place.clone();
        timed_sync(&place, || self.file.sync_all()).map_err(naming(&place))?;
        self.finish_unsynced()?;
        sync_folder(folder_of(&place))
    }

    fn finish_unsynced(self) -> io::Result<()> {
        let open = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name: &Path| rustix::fs::linkat(CWD, &open, CWD, name, AtFlags::SYMLINK_FOLLOW);
        match self.kind {
            Kind::Unnamed => put(&self.place, |name| Ok(link(name)?)),
            Kind::Named(name) => rename(name, &self.place),
            Kind::Stream => Ok(()),
        }
    }

    /// Writes all its bytes, and finishes it.
    pub fn fill(mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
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

/// Finishes a temporary file of the same file system as if it were a [`Draft`] for `place`.
pub fn persist(written: NamedTempFile, place: &Path) -> io::Result<()> {
    make_folder(folder_of(place))?;
    let (file, name) = written.into_parts();
    let (place, kind) = (place.to_owned(), Kind::Named(name));
    Draft { file, place, kind }.finish()
}

/// Writes a whole file, unless it has these bytes already.
pub fn update(place: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    if fs_err::read(place).is_ok_and(|found| found == bytes.as_ref()) {
        return Ok(());
    }
    write(place, bytes)
}

/// Writes a whole file that a power cut may leave empty or cut short.
///
/// It is for files that are checked on each read, and count as absent if they are damaged.
pub fn write_unsynced(place: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let folder = folder_of(place);
    if !folder.is_dir() {
        fs_err::create_dir_all(folder)?;
    }
    let mut draft = Draft::in_folder(place)?;
    draft.write_all(bytes.as_ref())?;
    draft.finish_unsynced()
}

/// Writes a whole file as an [output](Draft::output).
pub fn write_output(place: &Path, mark: &str, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    Draft::output(place, mark)?.fill(bytes)
}

/// Whether `place` is free, or is a plain file that is empty or shows that specnix wrote it.
///
/// `mark` is a regular expression that is found in each file of the kind that is to be written.
pub fn is_replaceable(place: &Path, mark: &str) -> io::Result<bool> {
    match fs_err::symlink_metadata(place) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
        Ok(found) if !found.is_file() => return Ok(false),
        found => found?,
    };
    let head = crate::read_at_most(fs_err::File::open(place)?, MARK_WITHIN)?;
    let mark = regex::bytes::Regex::new(mark).expect("a mark is a valid pattern");
    Ok(head.is_empty() || mark.is_match(&head))
}

/// Makes or replaces a symbolic link, and makes its folder if need be. It is not synced.
pub fn link(place: &Path, target: &Path) -> io::Result<()> {
    make_folder(folder_of(place))?;
    put(place, |name| std::os::unix::fs::symlink(target, name))
}

/// Makes a folder and those above it, and returns once they are on disk.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    let is_new = |it: &&Path| !it.as_os_str().is_empty() && !it.is_dir();
    let new: Vec<_> = folder.ancestors().take_while(is_new).collect();
    if !new.is_empty() {
        fs_err::create_dir_all(folder)?;
    }
    new.iter().try_for_each(|it| sync_folder(folder_of(it)))
}

/// Returns once the names in a folder are on disk.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match timed_sync(folder, || fs_err::File::open(folder)?.sync_all()) {
        // Some network file systems cannot do it, and a folder may be writable but not readable.
        Err(error) if [InvalidInput, Unsupported, PermissionDenied].contains(&error.kind()) => {
            tracing::debug!(%error, "a folder cannot be synced");
            Ok(())
        }
        result => result,
    }
}

/// Logs how long a sync takes, so that the cost of all of them can be added up.
pub fn timed_sync<T>(path: &Path, sync: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = sync();
    tracing::debug!(seconds = began.elapsed().as_secs_f64(), ?path, "synced");
    result
}

/// The folder that a file is in.
pub fn folder_of(place: &Path) -> &Path {
    let named = place.parent().filter(|it| !it.as_os_str().is_empty());
    named.unwrap_or(Path::new("."))
}

/// `make` refuses a name that is taken, so replacing goes by way of a free one.
fn put(place: &Path, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    match make(place) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let beside = Builder::new().make_in(folder_of(place), make);
            rename(beside.map_err(naming(place))?.into_temp_path(), place)
        }
        result => result.map_err(naming(place)),
    }
}

fn rename(name: TempPath, place: &Path) -> io::Result<()> {
    name.persist(place).map_err(|it| naming(place)(it.error))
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
        write_output(&file, "old", "old").unwrap();
        write_output(&file, "old", "new").unwrap();
        write_output(&file, "old", "refused").unwrap_err();
        let open = File::open(&file).unwrap();
        write_output(
            format!("/dev/fd/{}", open.as_raw_fd()).as_ref(),
            "old",
            "er",
        )
        .unwrap();
        assert_eq!(fs_err::read_to_string(&file).unwrap(), "newer");

        rustix::fs::mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        let reader = rustix::fs::open(&pipe, OFlags::NONBLOCK, Mode::empty()).unwrap();
        write_output(&pipe, "old", "piped").unwrap();
        assert_eq!(io::read_to_string(File::from(reader)).unwrap(), "piped");
    }
}
