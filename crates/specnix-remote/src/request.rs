//! What is sent to a builder, and what it reports. Both ends run one program, so there is no
//! version.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use specnix_sandbox::{Access, Finished, Request};
use tar::{EntryType, Header};

/// In an archive: the request. In an output: the report, and the folder that the archive became.
pub(super) const ORDER: &str = "order.json";
pub(super) const REPORT: &str = "report.json";
pub(super) const FILES: &str = "files";
/// A preprocessed text shrinks to a tenth, at a cost far below that of ssh.
const ZSTD_LEVEL: i32 = 1;

/// One run of a sandbox.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RemoteRequest {
    /// A mount's source is a relative path within the archive, or else a path of the store.
    pub request: Request,
    /// Whether its calls are reported, and its two streams kept apart.
    pub watched: bool,
    /// The folders of the archive that are not sent back. Nor is any file that it came with.
    pub discarded: Vec<PathBuf>,
}

/// How a request went.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// Its exit, and what it used.
    pub finished: Finished,
    /// What a watched step did with each path, in the order of the first time.
    pub calls: Vec<(Access, String)>,
}

/// A step's own files. Unlike a store path, an archive keeps the times and modes that it will see.
pub struct InputArchive(tar::Builder<zstd::Encoder<'static, fs_err::File>>);

impl InputArchive {
    pub(super) fn create(file: &Path) -> io::Result<Self> {
        let packer = zstd::Encoder::new(fs_err::File::create(file)?, ZSTD_LEVEL)?;
        let mut archive = tar::Builder::new(packer);
        archive.follow_symlinks(false);
        archive.sparse(false);
        Ok(Self(archive))
    }

    /// Adds a folder and all that it holds, under a relative name.
    pub fn add_tree(&mut self, name: &Path, folder: &Path) -> io::Result<()> {
        self.0.append_dir_all(name, folder)
    }

    /// Adds an empty folder.
    pub fn add_folder(&mut self, name: &Path) -> io::Result<()> {
        let mut header = header(EntryType::Directory, 0o755);
        self.0.append_data(&mut header, name, io::empty())
    }

    /// Adds a symbolic link.
    pub fn add_link(&mut self, name: &Path, target: &str) -> io::Result<()> {
        let mut header = header(EntryType::Symlink, 0o777);
        self.0.append_link(&mut header, name, target)
    }

    /// Adds a file with this mode and time.
    pub fn add_file(
        &mut self,
        name: &Path,
        mode: u32,
        modified: u64,
        bytes: &[u8],
    ) -> io::Result<()> {
        let mut header = header(EntryType::Regular, mode);
        header.set_mtime(modified);
        header.set_size(bytes.len() as u64);
        self.0.append_data(&mut header, name, bytes)
    }

    pub(super) fn seal(mut self, order: &RemoteRequest) -> io::Result<()> {
        self.add_file(Path::new(ORDER), 0o444, 0, &serde_json::to_vec(order)?)?;
        self.0.into_inner()?.finish().map(drop)
    }

    /// Unpacks an archive into a new folder, and returns its request.
    pub(super) fn open(file: &Path, folder: &Path) -> io::Result<RemoteRequest> {
        fs_err::create_dir_all(folder)?;
        let mut archive = tar::Archive::new(zstd::Decoder::new(fs_err::File::open(file)?)?);
        archive.set_preserve_permissions(true);
        archive.unpack(folder)?;
        Ok(serde_json::from_slice(&fs_err::read(folder.join(ORDER))?)?)
    }
}

fn header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(0);
    header
}
