//! Finds and hashes files of the project.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_fetch::SourceFolder;

use super::{Mistake, Request};

/// A file or folder of the project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalPath {
    /// Its path from the project's folder, through no link.
    pub path: String,
    /// Whether it is a folder, addressed by its NAR hash, and not a file addressed by its bytes.
    pub folder: bool,
    /// That hash.
    pub sha256: Digest,
}

pub(super) fn beside_spec(request: &Request<'_>, name: &str) -> Result<Option<LocalPath>, Mistake> {
    let mut places = request.source_dirs.iter().map(|folder| folder.join(name));
    let found = places.find(|place| place.is_file());
    found.map(|place| read(request, &place)).transpose()
}

pub(super) fn read(request: &Request<'_>, path: &Path) -> Result<LocalPath, Mistake> {
    // Nix would copy a link and not what it leads to, so the plan gets the real place.
    let real = request.readable.resolve(path)?;
    let project = fs_err::canonicalize(request.project_dir)?;
    let shared = project.ancestors().enumerate();
    let mut shared = shared.filter_map(|(up, folder)| Some((up, real.strip_prefix(folder).ok()?)));
    let (up, below) = shared.next().expect("all paths share the root");
    let relative = std::iter::repeat_n("..", up)
        .collect::<PathBuf>()
        .join(below);
    let path = match relative.to_str() {
        Some("") => ".",
        Some(path) => path,
        None => return Err(Mistake::Unnameable(real)),
    };
    let folder = !real.is_file();
    let sha256 = if folder {
        SourceFolder::of_project(&project, path)?
            .nar_hash()
            .map_err(io::Error::other)?
    } else {
        Digest::of_reader(fs_err::File::open(&real)?)?
    };
    Ok(LocalPath {
        path: path.to_owned(),
        folder,
        sha256,
    })
}
