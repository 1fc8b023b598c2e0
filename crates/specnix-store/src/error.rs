//! What can go wrong with a store.

use std::io;
use std::path::PathBuf;

use miette::Diagnostic;

use super::FORMAT;

/// A store that cannot be used, or content that it cannot hold.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// A file operation failed. The message names the file.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// There is no default place.
    #[error("there is no home folder to keep the store in")]
    #[diagnostic(help("name a folder with `--store DIR` or SPECNIX_STORE"))]
    NoHome,
    /// The folder cannot be created, read or written.
    #[error("cannot use {} as the store", dir.display())]
    #[diagnostic(help("name a writable folder with `--store DIR` or SPECNIX_STORE"))]
    Unusable {
        /// The folder.
        dir: PathBuf,
        /// What failed.
        source: io::Error,
    },
    /// The folder is in use for something else.
    #[error("{} is not a store: it holds a `{entry}` that specnix did not make", dir.display())]
    #[diagnostic(help("name an empty or new folder with `--store DIR` or SPECNIX_STORE"))]
    NotAStore {
        /// The folder.
        dir: PathBuf,
        /// What is in the way.
        entry: &'static str,
    },
    /// A later version made the store.
    #[error("the store {} has format {found}, and this specnix knows format {FORMAT}", dir.display())]
    #[diagnostic(help("upgrade specnix, or name another folder with `--store DIR`"))]
    Newer {
        /// The folder.
        dir: PathBuf,
        /// Its format.
        found: u32,
    },
    /// A path's content is not the one that its name promises.
    #[error("{} is damaged: it has changed since it was stored", .0.display())]
    #[diagnostic(
        code(specnix::store::damaged),
        help("run `specnix store verify --repair`, and then this command again")
    )]
    Damaged(PathBuf),
    /// A pipe, socket or device.
    #[error("{} is a pipe, socket or device, which a store path cannot hold", .0.display())]
    #[diagnostic(help("delete it before the step ends, or leave it out of the folder"))]
    SpecialFile(PathBuf),
    /// A link where a file or folder must be. Mounting it would show what it leads to.
    #[error("{} is a symbolic link, and a store path is a file or a folder", .0.display())]
    TopIsLink(PathBuf),
}
