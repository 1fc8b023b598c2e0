//! The `[sources]` table.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use super::one_or_many::OneOrMany;
use super::{Credentials, public_urls};

/// Where a source or patch comes from.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Table")]
pub struct SourceSetting {
    /// What it is made of: at least one part.
    pub parts: Vec<SourcePart>,
    /// What it may stand in for, each as the spec names it. Empty if it is no replacement.
    pub replaces: Vec<String>,
    /// Why it does. Empty if it is no replacement.
    pub why: String,
    /// The top folder of the archive that a tree is packed into, if not the one `%setup` enters.
    pub top: Option<InnerPath>,
}

impl SourceSetting {
    pub(super) fn give_up_credentials(&mut self, credentials: &mut Credentials) {
        for part in &mut self.parts {
            if let PartOrigin::Remote(Remote::Url(url) | Remote::Git { url, .. }) = &mut part.origin
            {
                credentials.take_from(url);
            }
        }
        for text in self.replaces.iter_mut().chain([&mut self.why]) {
            *text = public_urls(text);
        }
    }
}

/// One file or tree, and what to take from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourcePart {
    /// Where it comes from.
    pub origin: PartOrigin,
    /// The folder in it where the paths of `take` start.
    pub from: Option<InnerPath>,
    /// For each path or glob in it, the place in the tree. Empty means all, as it is.
    pub take: BTreeMap<InnerPath, InnerPath>,
}

/// Where a part comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PartOrigin {
    /// A file or folder of the project.
    Path(InnerPath),
    /// Something that the lock pins.
    Remote(Remote),
}

/// A source outside the project. It prints as its key in the lock.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remote {
    /// A file at a URL.
    Url(String),
    /// A commit with its submodules.
    Git {
        /// The repository.
        url: String,
        /// A commit, tag or branch.
        rev: String,
    },
    /// A file of a Debian source package.
    Debian {
        /// The repository, such as `trixie`.
        repository: String,
        /// The source package.
        package: String,
        /// A glob that one of its files matches.
        file: String,
    },
    /// A package of conda-forge.
    Conda {
        /// Its name.
        package: String,
        /// A glob that one of its files matches.
        file: String,
    },
    /// A file of a Python project's release.
    Pypi {
        /// The project.
        project: String,
        /// The release.
        version: String,
        /// A glob that one of its files matches.
        file: String,
    },
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => write!(f, "url {url}"),
            Self::Git { url, rev } => write!(f, "git {url}#{rev}"),
            Self::Debian {
                repository,
                package,
                file,
            } => write!(f, "debian {repository}/{package} {file}"),
            Self::Conda { package, file } => write!(f, "conda {package} {file}"),
            Self::Pypi {
                project,
                version,
                file,
            } => write!(f, "pypi {project} {version} {file}"),
        }
    }
}

/// A relative path that does not climb.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct InnerPath(String);

impl InnerPath {
    /// The path as written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for InnerPath {
    type Error = InvalidSource;

    fn try_from(path: String) -> Result<Self, InvalidSource> {
        let climbs = path.starts_with('/') || path.split('/').any(|name| name == "..");
        if climbs || path.is_empty() || path.contains(char::is_control) {
            return Err(InvalidSource::Path(path));
        }
        Ok(Self(path))
    }
}

/// A mistake in an entry of `[sources]`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSource {
    /// A path leaves its folder.
    #[error("{0:?} must be a relative path without `..`: Nix sees only the project's own files")]
    Path(String),
    /// The keys do not describe one origin.
    #[error(
        "a source has exactly one of: `url`; `path`; `git` and `rev`; `debian` and `file`; \
         `conda` and `file`; \
         `pypi`, `version` and `file`; or a list of such `parts`"
    )]
    Origin,
    /// `debian` lacks its repository.
    #[error("`debian` names a repository and a source package, as in \"trixie/pytorch\"")]
    Debian,
    /// A replacement is half stated.
    #[error("`replaces` and `why` go together: say what the source stands in for, and why")]
    Reason,
    /// A part has a key of the whole.
    #[error("`replaces`, `why`, `top` and `parts` belong to the source, not to one of its parts")]
    Nested,
}

/// An entry, or one of its parts, as written.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    /// The tag's value, or `URL#COMMIT`, that it stands in for.
    replaces: OneOrMany<String>,
    /// The reason. Required with `replaces`.
    why: String,
    /// The packed archive's top folder; `.` for none.
    top: Option<InnerPath>,
    /// Several origins, each with its `from` and `take`, merged in order.
    parts: Vec<Table>,
    /// A file to download.
    url: Option<String>,
    /// A file or folder of the project.
    path: Option<InnerPath>,
    /// A repository's URL. Needs `rev`.
    git: Option<String>,
    /// A commit, tag or branch.
    rev: Option<String>,
    /// `REPOSITORY/SOURCE-PACKAGE`. Needs `file`.
    debian: Option<String>,
    /// A conda-forge package. Needs `file`.
    conda: Option<String>,
    /// A Python project. Needs `version` and `file`.
    pypi: Option<String>,
    /// The release.
    version: Option<String>,
    /// A glob that matches one file.
    file: Option<String>,
    /// The folder where `take` starts.
    from: Option<InnerPath>,
    /// Each path or glob, and its destination. Default: everything.
    take: BTreeMap<InnerPath, InnerPath>,
}

impl TryFrom<Table> for SourceSetting {
    type Error = InvalidSource;

    fn try_from(mut table: Table) -> Result<Self, InvalidSource> {
        let replaces = std::mem::take(&mut table.replaces).0;
        let why = std::mem::take(&mut table.why).trim().to_owned();
        if replaces.is_empty() != why.is_empty() {
            return Err(InvalidSource::Reason);
        }
        let top = table.top.take();
        let mut parts = std::mem::take(&mut table.parts);
        if parts.is_empty() {
            parts.push(table);
        } else if table != Table::default() {
            return Err(InvalidSource::Origin);
        }
        let parts = parts.into_iter().map(Table::into_part);
        let parts = parts.collect::<Result<_, _>>()?;
        Ok(Self {
            parts,
            replaces,
            why,
            top,
        })
    }
}

impl Table {
    fn into_part(mut self) -> Result<SourcePart, InvalidSource> {
        let says_why = !self.replaces.0.is_empty() || !self.why.is_empty();
        if says_why || self.top.is_some() || !self.parts.is_empty() {
            return Err(InvalidSource::Nested);
        }
        let part = SourcePart {
            origin: match self.path.take() {
                Some(path) => PartOrigin::Path(path),
                None => PartOrigin::Remote(self.take_remote()?),
            },
            from: self.from.take(),
            take: std::mem::take(&mut self.take),
        };
        // Any key that is left belongs to another kind of origin.
        if self != Self::default() {
            return Err(InvalidSource::Origin);
        }
        Ok(part)
    }

    fn take_remote(&mut self) -> Result<Remote, InvalidSource> {
        let required = |key: &mut Option<String>| key.take().ok_or(InvalidSource::Origin);
        if let Some(url) = self.git.take() {
            let rev = required(&mut self.rev)?;
            Ok(Remote::Git { url, rev })
        } else if let Some(debian) = self.debian.take() {
            let (repository, package) = debian.split_once('/').ok_or(InvalidSource::Debian)?;
            Ok(Remote::Debian {
                repository: repository.to_owned(),
                package: package.to_owned(),
                file: required(&mut self.file)?,
            })
        } else if let Some(package) = self.conda.take() {
            let file = required(&mut self.file)?;
            Ok(Remote::Conda { package, file })
        } else if let Some(project) = self.pypi.take() {
            Ok(Remote::Pypi {
                project,
                version: required(&mut self.version)?,
                file: required(&mut self.file)?,
            })
        } else {
            required(&mut self.url).map(Remote::Url)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_part_may_be_written_inline() {
        let inline: SourceSetting = toml::from_str("git = 'u'\nrev = 'v1'").unwrap();
        let listed = toml::from_str("[[parts]]\ngit = 'u'\nrev = 'v1'").unwrap();
        assert_eq!(inline, listed);
        let (url, rev) = ("u".into(), "v1".into());
        assert_eq!(
            inline.parts[0].origin,
            PartOrigin::Remote(Remote::Git { url, rev })
        );
    }

    #[test]
    fn each_mistake_has_its_message() {
        for (text, message) in [
            ("", "exactly one of"),
            ("url = 'u'\npath = 'p'", "exactly one of"),
            ("url = 'u'\nrev = 'r'", "exactly one of"),
            ("pypi = 'p'\nfile = 'f'", "exactly one of"),
            ("url = 'u'\n[[parts]]\npath = 'p'", "exactly one of"),
            ("debian = 'pytorch'\nfile = 'f'", "trixie/pytorch"),
            ("path = '../p'", "relative path"),
            ("path = '/p'", "relative path"),
            ("path = 'p'\ntake = { a = 'b/../../c' }", "relative path"),
            ("path = 'p'\nreplaces = 'q'\nwhy = ' '", "go together"),
            ("[[parts]]\npath = 'p'\nwhy = 'w'", "belong to the source"),
            ("Path = 'p'", "unknown field `Path`"),
        ] {
            let error = toml::from_str::<SourceSetting>(text).unwrap_err();
            assert!(error.message().contains(message), "{text}: {error}");
        }
    }
}
