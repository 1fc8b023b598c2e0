//! Unpacks `.deb`, `.conda` and `.whl` packages.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use specnix_base::compression::{ENDINGS, decompress};
use tar::EntryType;

use super::{PackageFormat, conda_prefix};

/// Where a root has `CPython` and its wheels. It names no version, since it reaches compilers.
pub const PYTHON_PREFIX: &str = "usr/lib/cpython";
/// The parts of a wheel's `.data` folder, and their places in that prefix.
const WHEEL_DATA: [(&str, &str); 5] = [
    ("data", ""),
    ("headers", "include/python"),
    ("platlib", "site-packages"),
    ("purelib", "site-packages"),
    ("scripts", "bin"),
];
/// The top-level folders of a `.deb` that move under `usr`.
const MERGED: [&str; 6] = ["bin", "sbin", "lib", "lib32", "lib64", "libx32"];
/// A package may unpack to this many bytes, and [`EXPANSION`] times its own size on top.
const ALLOWANCE: u64 = 256 << 20;
const EXPANSION: u64 = 500;
const MOST_ENTRIES: usize = 1_000_000;
/// What describes one entry is read into memory whole.
const MOST_HEADER_BYTES: u64 = 1 << 20;
/// Every path is remembered.
const MOST_PATH_BYTES: usize = 64 << 20;
const MOST_LEVELS: usize = 256;

/// A package that could not be unpacked.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot unpack {}", archive.display())]
#[diagnostic(help(
    "unless the disk is full, the package is damaged or unsafe: pin another version"
))]
pub struct UnpackError {
    /// The package's file.
    pub archive: PathBuf,
    /// What is wrong.
    #[source]
    pub problem: UnpackProblem,
}

/// What is wrong with a package.
#[derive(Debug, thiserror::Error)]
pub enum UnpackProblem {
    /// It lacks the member that holds its files.
    #[error("it holds no {0}")]
    NoFiles(&'static str),
    /// That member is compressed in an unknown way.
    #[error("{0} is not compressed with xz, zstd, gzip, bzip2 or lzma")]
    Compression(String),
    /// An entry's path is absolute or holds `..`.
    #[error("{} would lie outside the package's folder", .0.display())]
    Climbs(PathBuf),
    /// An entry lies below a link or a file, or where another entry is.
    #[error("{} would be written through a link or over another entry", .0.display())]
    Collides(PathBuf),
    /// An entry is a device, a pipe or the like.
    #[error("{} is not a file, a folder or a link", .0.display())]
    Special(PathBuf),
    /// A hard link names no earlier file.
    #[error("{} is a hard link to something that is not a file of the package", .0.display())]
    HardLink(PathBuf),
    /// It expands far more than a real package does.
    #[error("it unpacks to more than {0} bytes or {MOST_ENTRIES} entries")]
    TooLarge(u64),
    /// It is damaged, or the files could not be written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Writes a package's files into `into`, which must be empty or absent.
///
/// The script that unpacks under Nix keeps the same rules, so that both give one NAR:
///
/// 1. The files of a `.conda` are its `pkg-*.tar.zst`, and those of a `.deb` its `data.tar*`.
/// 2. A `.deb`'s top-level folders `bin sbin lib lib32 lib64 libx32` move under `usr/`, and its
///    top-level links of those names are dropped, as is `etc/debian_version`.
/// 3. Links keep their text and are never followed. Hard links become files. Of a file's mode,
///    only whether its owner may run it is kept.
/// 4. In the files that a `.conda`'s `info/paths.json` marks, [`CONDA_PREFIX`] takes the place of
///    the placeholder.
/// 5. A wheel's files go to `site-packages` in [`PYTHON_PREFIX`], and those of its `.data` folder
///    to their own places there. It gives no links and no empty folders.
///
/// [`CONDA_PREFIX`]: super::CONDA_PREFIX
///
/// Refused are paths that climb, entries below a link, two entries for one place, devices and
/// pipes, more than 256 MiB plus 500 times the package's size, and what would take much memory.
///
/// Under Nix, a `.deb` that is packed with zstd, bzip2 or lzma is refused too.
pub fn unpack(format: PackageFormat, archive: &Path, into: &Path) -> Result<(), UnpackError> {
    let unpack = || {
        let file = fs_err::File::open(archive)?;
        let limit = ALLOWANCE + EXPANSION * file.metadata()?.len();
        fs_err::create_dir_all(into)?;
        let tree = Tree {
            format,
            root: into,
            folders: HashSet::from([PathBuf::new()]),
            leaves: HashMap::new(),
            written: 0,
            path_bytes: 0,
            limit,
        };
        match format {
            PackageFormat::Deb => unpack_deb(file, tree),
            PackageFormat::Conda => unpack_conda(file, tree),
            PackageFormat::Wheel => unpack_wheel(file, tree),
        }
    };
    unpack().map_err(|problem| UnpackError {
        archive: archive.to_owned(),
        problem,
    })
}

fn unpack_deb(file: fs_err::File, mut tree: Tree<'_>) -> Result<(), UnpackProblem> {
    let mut members = ar::Archive::new(BufReader::new(file));
    while let Some(member) = members.next_entry() {
        let member = member?;
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        return match name.strip_prefix("data.tar") {
            None => continue,
            Some(ending) if ENDINGS.contains(&ending) => tree.fill(decompress(ending, member)?),
            Some(_) => Err(UnpackProblem::Compression(name)),
        };
    }
    Err(UnpackProblem::NoFiles("data.tar"))
}

fn unpack_conda(file: fs_err::File, mut tree: Tree<'_>) -> Result<(), UnpackProblem> {
    let mut members = zip::ZipArchive::new(BufReader::new(file)).map_err(io::Error::from)?;
    let [files, info] = [&b"pkg-"[..], b"info-"].map(|start| {
        let is_it = |name: &[u8]| name.starts_with(start) && name.ends_with(b".tar.zst");
        members.file_names_raw().position(is_it)
    });
    let files = files.ok_or(UnpackProblem::NoFiles("pkg-*.tar.zst"))?;
    let files = members.by_index(files).map_err(io::Error::from)?;
    tree.fill(decompress(".zst", files)?)?;
    let info = info.ok_or(UnpackProblem::NoFiles("info-*.tar.zst"))?;
    let info = decompress(".zst", members.by_index(info).map_err(io::Error::from)?)?;
    for marked in conda_prefix::marked_files(info.take(ALLOWANCE))? {
        // Only a file that was just written, and so nothing through a link.
        if let Some(Some(_)) = tree.leaves.get(&marked.path) {
            marked.relocate(tree.root)?;
        }
    }
    Ok(())
}

fn unpack_wheel(file: fs_err::File, mut tree: Tree<'_>) -> Result<(), UnpackProblem> {
    let mut members = zip::ZipArchive::new(BufReader::new(file)).map_err(io::Error::from)?;
    for index in 0..members.len() {
        let mut member = members.by_index(index).map_err(io::Error::from)?;
        let name = normalised(Path::new(OsStr::from_bytes(member.name_raw())))?;
        if member.is_dir() || member.is_symlink() {
            continue;
        }
        let mut parts = name.components();
        let top = parts.next().map(|it| Path::new(it.as_os_str()));
        let is_data = top.and_then(Path::extension) == Some("data".as_ref());
        let kind = parts.next().filter(|_| is_data);
        let moved = WHEEL_DATA
            .iter()
            .find(|it| kind.is_some_and(|kind| kind.as_os_str() == it.0));
        let (folder, rest) = moved.map_or(("site-packages", &*name), |it| (it.1, parts.as_path()));
        let runs = member.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
        let mode = file_mode(runs || folder == "bin");
        let place = Path::new(PYTHON_PREFIX).join(folder).join(rest);
        let size = member.size();
        tree.write(place, mode, size, &mut member.by_ref().take(size))?;
    }
    Ok(())
}

/// Where a path of a `.deb`, with no leading slash, lies in a root, if it moves.
pub fn under_usr(path: &str) -> Option<String> {
    let (top, _) = path.split_once('/')?;
    MERGED.contains(&top).then(|| format!("usr/{path}"))
}

/// The folder being filled. It remembers what it made, so it never asks the disk what a path is.
struct Tree<'a> {
    format: PackageFormat,
    root: &'a Path,
    folders: HashSet<PathBuf>,
    /// Files with their modes, and links.
    leaves: HashMap<PathBuf, Option<u32>>,
    written: u64,
    path_bytes: usize,
    limit: u64,
}

impl Tree<'_> {
    fn fill(&mut self, tarball: impl Read) -> Result<(), UnpackProblem> {
        // All that is read is bounded here, and files also by their stated sizes.
        let budget = Cell::new(MOST_HEADER_BYTES);
        let mut archive = tar::Archive::new(BoundedReader {
            inner: BufReader::with_capacity(128 << 10, tarball).take(self.limit),
            left: &budget,
        });
        for (count, entry) in archive.entries()?.enumerate() {
            if count >= MOST_ENTRIES {
                return Err(UnpackProblem::TooLarge(self.limit));
            }
            budget.set(u64::MAX);
            self.add(entry?)?;
            budget.set(MOST_HEADER_BYTES);
        }
        if archive.into_inner().inner.limit() == 0 {
            return Err(UnpackProblem::TooLarge(self.limit));
        }
        Ok(())
    }

    fn add(&mut self, mut entry: tar::Entry<'_, impl Read>) -> Result<(), UnpackProblem> {
        let kind = entry.header().entry_type();
        let name = normalised(&entry.path()?)?;
        if kind.is_pax_global_extensions() || self.drops(&name, kind) {
            return Ok(());
        }
        let place = self.place(&name);
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match kind {
            EntryType::Directory => self.make_folder(&place),
            EntryType::Symlink => {
                let path = self.claim(place, None)?;
                Ok(fs_err::os::unix::fs::symlink(target, path)?)
            }
            EntryType::Link => {
                let original = self.place(&normalised(&target)?);
                let Some(&Some(mode)) = self.leaves.get(&original) else {
                    return Err(UnpackProblem::HardLink(name));
                };
                let mut original = fs_err::File::open(self.root.join(original))?;
                self.write(place, mode, original.metadata()?.len(), &mut original)
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mode = file_mode(entry.header().mode()? & 0o100 != 0);
                self.write(place, mode, entry.size(), &mut entry)
            }
            _ => Err(UnpackProblem::Special(name)),
        }
    }

    fn drops(&self, name: &Path, kind: EntryType) -> bool {
        let merging_link = kind.is_symlink() && MERGED.iter().any(|top| name == Path::new(top));
        // With that file in its root, CMake does not look in `lib64`, where specs install.
        self.format == PackageFormat::Deb
            && (merging_link || name == Path::new("etc/debian_version"))
    }

    fn place(&self, name: &Path) -> PathBuf {
        if self.format == PackageFormat::Deb && MERGED.iter().any(|top| name.starts_with(top)) {
            Path::new("usr").join(name)
        } else {
            name.to_owned()
        }
    }

    fn make_folder(&mut self, place: &Path) -> Result<(), UnpackProblem> {
        let missing = place
            .ancestors()
            .take_while(|folder| !self.folders.contains(*folder));
        for folder in missing.collect::<Vec<_>>().into_iter().rev() {
            if self.leaves.contains_key(folder) {
                return Err(UnpackProblem::Collides(place.to_owned()));
            }
            self.count(folder)?;
            fs_err::create_dir(self.root.join(folder))?;
            self.folders.insert(folder.to_owned());
        }
        Ok(())
    }

    /// Counts what is about to be made. One entry can imply many folders.
    fn count(&mut self, place: &Path) -> Result<(), UnpackProblem> {
        self.path_bytes += place.as_os_str().len();
        if self.path_bytes > MOST_PATH_BYTES {
            return Err(over_limit("its paths are over 64 MiB long in all").into());
        }
        if self.folders.len() + self.leaves.len() > MOST_ENTRIES {
            return Err(UnpackProblem::TooLarge(self.limit));
        }
        Ok(())
    }

    /// Makes room for a file or a link, and returns its path on the disk.
    fn claim(&mut self, place: PathBuf, mode: Option<u32>) -> Result<PathBuf, UnpackProblem> {
        if self.folders.contains(&place) || self.leaves.contains_key(&place) {
            return Err(UnpackProblem::Collides(place));
        }
        self.make_folder(place.parent().expect("only the root has none"))?;
        self.count(&place)?;
        let path = self.root.join(&place);
        self.leaves.insert(place, mode);
        Ok(path)
    }

    fn write(
        &mut self,
        place: PathBuf,
        mode: u32,
        size: u64,
        content: &mut impl Read,
    ) -> Result<(), UnpackProblem> {
        self.written = self.written.saturating_add(size);
        if self.written > self.limit {
            return Err(UnpackProblem::TooLarge(self.limit));
        }
        let file = fs_err::File::create_new(self.claim(place, Some(mode))?)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        let mut file = io::BufWriter::with_capacity(128 << 10, file);
        if io::copy(content, &mut file)? < size {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(io::Write::flush(&mut file)?)
    }
}

/// Fails once its budget is used up.
struct BoundedReader<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for BoundedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(length as u64);
        let left =
            left.ok_or_else(|| over_limit("an entry's name or header is over 1 MiB long"))?;
        self.left.set(left);
        Ok(length)
    }
}

fn file_mode(is_executable: bool) -> u32 {
    if is_executable { 0o755 } else { 0o644 }
}

fn over_limit(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn normalised(name: &Path) -> Result<PathBuf, UnpackProblem> {
    if name.components().nth(MOST_LEVELS).is_some() {
        return Err(over_limit("a path in it is over 256 folders deep").into());
    }
    let components = name.components().filter(|part| *part != Component::CurDir);
    let checked = components.map(|part| match part {
        Component::Normal(part) => Ok(part),
        _ => Err(UnpackProblem::Climbs(name.to_owned())),
    });
    checked.collect()
}
