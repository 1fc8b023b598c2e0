//! One file with all that a target is built from, for a machine with no network.
//!
//! It is a tar archive of plain files: an index, then each entry that the index lists, in its
//! order. A folder is there as its NAR. Unpacking goes by the index alone, and not by
//! the archive's own names, links and modes. It is not signed: its SHA-256 identifies it.

mod pack;
mod unpack;

use std::path::PathBuf;

use miette::Diagnostic;
pub use pack::pack;
use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
pub use unpack::unpack;

const VERSION: u32 = 1;
const INDEX: &str = "specnix-bundle.json";

/// What a bundle holds.
#[derive(Debug, Clone, Serialize)]
pub struct Summary {
    /// The target that it is for.
    pub target: String,
    /// How many files and folders of the project.
    pub project_files: usize,
    /// How many downloads.
    pub downloads: usize,
    /// The size of all those.
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Index {
    version: u32,
    platform: String,
    target: String,
    entries: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Entry {
    place: Place,
    /// Its path in the project, or its name in the store.
    name: String,
    folder: bool,
    size: u64,
    /// Of a file's bytes, or of a folder's NAR.
    sha256: Digest,
    /// If set, it is empty, and stands for a link to the project's entry of this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    link: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Place {
    Project,
    Downloads,
}

/// A bundle that cannot be written or used.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("{} is outside the project, so a bundle cannot hold it", .0.display())]
    #[diagnostic(help(
        "move it below the folder of specnix.toml; `specnix init` starts a project"
    ))]
    Outside(PathBuf),
    #[error("{} is not a bundle: it does not begin with {INDEX}", .0.display())]
    #[diagnostic(help(
        "make one with `specnix bundle TARGET -o FILE`; if it was compressed, undo that"
    ))]
    NotABundle(PathBuf),
    #[error("{} has format version {found}, and this specnix reads version {VERSION}", file.display())]
    #[diagnostic(help("upgrade specnix"))]
    Newer { file: PathBuf, found: u32 },
    #[error("{} is refused: {problem}", file.display())]
    #[diagnostic(
        code(specnix::bundle::refused),
        help("it is damaged or was tampered with; copy it again. No project was written")
    )]
    Refused { file: PathBuf, problem: String },
    /// Unpacking would mix two projects.
    #[error("{} exists, and is not an empty folder", .0.display())]
    #[diagnostic(help("name a new folder with -o"))]
    Occupied(PathBuf),
}

impl Entry {
    /// Its name in the archive.
    fn path(&self) -> String {
        let (name, ending) = (&self.name, if self.folder { ".nar" } else { "" });
        match self.place {
            Place::Project => format!("project/{name}{ending}"),
            Place::Downloads => format!("downloads/{:.12}-{name}{ending}", self.sha256),
        }
    }
}

impl Index {
    fn summary(self) -> Summary {
        let count = |place| self.entries.iter().filter(|it| it.place == place).count();
        Summary {
            project_files: count(Place::Project),
            downloads: count(Place::Downloads),
            bytes: self.entries.iter().map(|it| it.size).sum(),
            target: self.target,
        }
    }
}
