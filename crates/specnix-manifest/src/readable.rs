//! The files of this machine that a project or a loose spec may read.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::config::in_home;
use super::{Config, ConfigError};

/// Folders that the user opens to projects, as in `PATH`.
const VARIABLE: &str = "SPECNIX_ALLOW_READ";

/// How the user lets a project read a place outside it.
pub const HOW_TO_ALLOW_READING: &str = "move it into the project; or, if you trust the project with \
    it, name its folder by its absolute path in SPECNIX_ALLOW_READ, or under `allow-read` in ~/.config/specnix/config.toml";

/// A folder that the user opens to projects.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct AllowedFolder(PathBuf);

impl TryFrom<PathBuf> for AllowedFolder {
    type Error = String;

    /// A relative path would mean another place in each project, and could be a link of its.
    fn try_from(path: PathBuf) -> Result<Self, String> {
        let path = in_home(&path).unwrap_or(path);
        if path.is_relative() {
            let path = path.display();
            return Err(format!(
                "`{path}` is a relative path: start it with / or ~/"
            ));
        }
        Ok(Self(path))
    }
}

/// Some folders and all below them. A link in one opens nothing further.
#[derive(Debug, Clone, Default)]
pub struct Readable {
    own: Vec<PathBuf>,
    allowed: Vec<PathBuf>,
}

/// A file that may not be read.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Unreadable {
    /// It lies elsewhere.
    #[error("{}, which lies outside the project", .0.display())]
    #[diagnostic(help("{HOW_TO_ALLOW_READING}"))]
    Outside(PathBuf),
    /// It cannot be found.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Readable {
    /// What the user's environment and configuration open to any project.
    pub fn allowed_by_user() -> Result<Self, ConfigError> {
        let listed = std::env::var_os(VARIABLE).unwrap_or_default();
        let mut folders = Config::load()?.allow_read;
        for path in std::env::split_paths(&listed).filter(|it| it != Path::new("")) {
            let refused = |reason| ConfigError::Setting(VARIABLE, reason);
            folders.push(path.try_into().map_err(refused)?);
        }
        Ok(Self::allowing(folders.into_iter().map(|it| it.0)))
    }

    /// Opens these absolute folders as if the user had.
    pub fn allowing(folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let real = |folder: PathBuf| folder.canonicalize().unwrap_or(folder);
        Self {
            own: Vec::new(),
            allowed: folders.into_iter().map(real).collect(),
        }
    }

    /// Adds a project's folder.
    #[must_use]
    pub fn with_project(mut self, dir: &Path) -> Self {
        self.own.extend(dir.canonicalize());
        self
    }

    /// Adds the folder of a spec that the user has named, and its `../SOURCES` unless that is a link.
    pub fn add_spec(&mut self, spec: &Path) -> io::Result<()> {
        let spec = fs_err::canonicalize(spec)?;
        let mut folders = spec.ancestors().skip(1);
        self.own.extend(folders.next().map(Path::to_owned));
        self.own.extend(folders.next().map(|it| it.join("SOURCES")));
        Ok(())
    }

    /// Where a path really leads, if that may be read.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, Unreadable> {
        let real = fs_err::canonicalize(path)?;
        if self.is_allowed(&real) || self.own.iter().any(|it| real.starts_with(it)) {
            return Ok(real);
        }
        Err(Unreadable::Outside(real))
    }

    /// Whether the user has opened this real path, so that it is theirs and not a project's.
    pub fn is_allowed(&self, real: &Path) -> bool {
        self.allowed.iter().any(|it| real.starts_with(it))
    }
}
