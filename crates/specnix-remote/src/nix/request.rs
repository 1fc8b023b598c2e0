//! What is sent to a builder. Both ends run one program, so there is no version.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use specnix_sandbox::{Request, Root};
use tar::{EntryType, Header};
use tempfile::NamedTempFile;

/// In an archive: the request. In an output: how a package ended, and the folder that the archive became.
const REQUEST: &str = "request.json";
pub(super) const FINISHED: &str = "finished.json";
pub(super) const FILES: &str = "files";
/// A preprocessed text shrinks to a tenth, at a cost far below that of ssh.
const ZSTD_LEVEL: i32 = 1;

/// The work of one derivation.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RemoteRequest {
    Package {
        /// A mount's source is a relative path within the archive, or else a path of the store.
        request: Request,
        /// The folders of the archive that are not sent back. Nor is any file that it came with.
        discarded: Vec<PathBuf>,
    },
    /// The archive has a folder for each parcel, named by its number.
    Steps { layers: Vec<PathBuf>, count: usize },
}

/// A step's own files. Unlike a store path, an archive keeps the times and modes that it will see.
pub struct InputArchive(tar::Builder<zstd::Encoder<'static, NamedTempFile>>);

impl RemoteRequest {
    /// The paths of the store that it reads.
    pub(super) fn inputs(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Self::Steps { layers, .. } => layers.iter_mut().collect(),
            Self::Package { request, .. } => {
                let layers = match &mut request.root {
                    Root::Layers(layers) => &mut layers[..],
                    _ => &mut [],
                };
                let mounts = request.mounts.iter_mut().map(|it| &mut it.source);
                let paths = layers.iter_mut().chain(mounts);
                paths.filter(|path| path.is_absolute()).collect()
            }
        }
    }
}

impl InputArchive {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        let packer = zstd::Encoder::new(NamedTempFile::new_in(folder)?, ZSTD_LEVEL)?;
        let mut archive = tar::Builder::new(packer);
        archive.follow_symlinks(false);
        archive.sparse(false);
        Ok(Self(archive))
    }

    /// Adds a folder and all that it holds, under a relative name.
    pub fn add_tree(&mut self, name: &Path, folder: &Path) -> io::Result<()> {
        self.0.append_dir_all(name, folder)
    }

    pub(super) fn add_hard_link(&mut self, name: &str, original: &str) -> io::Result<()> {
        let mut header = header(EntryType::Link, 0o444);
        self.0.append_link(&mut header, name, original)
    }

    pub(super) fn add_file(&mut self, name: &str, mode: u32, bytes: &[u8]) -> io::Result<()> {
        let mut header = header(EntryType::Regular, mode);
        header.set_size(bytes.len() as u64);
        self.0.append_data(&mut header, name, bytes)
    }

    pub(super) fn seal(mut self, request: &RemoteRequest) -> io::Result<NamedTempFile> {
        self.add_file(REQUEST, 0o444, &serde_json::to_vec(request)?)?;
        self.0.into_inner()?.finish()
    }

    /// Unpacks an archive into a new folder, and returns its request.
    pub(super) fn open(file: &Path, folder: &Path) -> io::Result<RemoteRequest> {
        fs_err::create_dir_all(folder)?;
        let mut archive = tar::Archive::new(zstd::Decoder::new(fs_err::File::open(file)?)?);
        archive.set_preserve_permissions(true);
        archive.unpack(folder)?;
        Ok(serde_json::from_slice(&fs_err::read(
            folder.join(REQUEST),
        )?)?)
    }
}

fn header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(0);
    header
}
