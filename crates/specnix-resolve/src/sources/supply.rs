//! What supplies a spec's sources.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use specnix_manifest::{InnerPath, Remote};

use super::names::{last_segment, repository_name, url_file_name};
use super::{Checksum, GitClone, LocalPath};

/// All that one target takes from outside its build root.
#[derive(Debug, Clone, Default)]
pub struct Sources {
    /// Each source and patch, by its name in the sources folder.
    pub files: BTreeMap<String, Supply>,
    /// Each `git clone` of `%prep`, in order.
    pub clones: Vec<(GitClone, Supply)>,
    /// Those that are not what the spec names. They must be shown and recorded.
    pub replacements: Vec<Replacement>,
}

/// One source, patch or clone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Supply {
    /// The entry of `[sources]` that it comes from, or else the spec's name.
    pub name: String,
    /// What it is made of: at least one part.
    pub parts: Vec<Part>,
    /// The top folder, if it is packed as an archive. `.` is none.
    pub top: String,
    /// Whether it is a replacement.
    pub replaces: bool,
    /// The packager's hash of its one file, unless it is a replacement.
    pub checksum: Option<Checksum>,
}

/// One file or tree, and what to take from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    /// The file or tree.
    pub content: Content,
    /// The folder in it where the paths of `take` start.
    pub from: Option<InnerPath>,
    /// For each path or glob in it, the place in the tree. Empty means all, as it is.
    pub take: BTreeMap<InnerPath, InnerPath>,
}

/// A file or a tree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    /// One of the project.
    Local(LocalPath),
    /// One that the lock pins.
    Remote(Remote),
}

/// A source, patch or clone that is not the one that the spec names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    /// `Source0`, `Patch1` or `git`.
    pub tag: String,
    /// What the spec names.
    pub replaces: String,
    /// What is used in its place: each part.
    pub with: Vec<String>,
    /// Why.
    pub why: String,
}

impl Sources {
    /// Each remote part, with the supply that it belongs to.
    pub fn remotes(&self) -> impl Iterator<Item = (&Supply, &Remote)> {
        let cloned = self.clones.iter().map(|(_, supply)| supply);
        self.files.values().chain(cloned).flat_map(|supply| {
            let parts = supply.parts.iter();
            parts.filter_map(move |part| match &part.content {
                Content::Remote(remote) => Some((supply, remote)),
                Content::Local(_) => None,
            })
        })
    }

    /// Whether `specnix lock --update NAME` moves one of these sources.
    pub fn answers_to(&self, name: &str) -> bool {
        self.remotes()
            .any(|(supply, remote)| supply.names(remote).contains(&name))
    }
}

impl Supply {
    /// The one part, if it is used just as it is.
    pub fn whole(&self) -> Option<&Content> {
        match &self.parts[..] {
            [part] if part.from.is_none() && part.take.is_empty() => Some(&part.content),
            _ => None,
        }
    }

    /// The names by which one of its parts is updated.
    pub(super) fn names<'a>(&'a self, remote: &'a Remote) -> [&'a str; 2] {
        let own = match remote {
            Remote::Url(url) => url_file_name(url),
            Remote::Git { url, .. } => repository_name(url),
            Remote::Debian { package, .. } | Remote::Conda { package, .. } => package,
            Remote::Pypi { project, .. } => project,
        };
        [&self.name, own]
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self {
            content,
            from: None,
            take: BTreeMap::new(),
        }
    }
}

impl Content {
    /// Whether it is a folder and not a file.
    pub fn is_tree(&self) -> bool {
        matches!(
            self,
            Self::Local(LocalPath { folder: true, .. }) | Self::Remote(Remote::Git { .. })
        )
    }

    /// The name of the file or folder, or for a registry's file the glob that finds it.
    pub(super) fn file_name(&self) -> &str {
        match self {
            Self::Local(local) => last_segment(&local.path),
            Self::Remote(Remote::Url(url)) => url_file_name(url),
            Self::Remote(Remote::Git { url, .. }) => repository_name(url),
            Self::Remote(
                Remote::Debian { file, .. }
                | Remote::Conda { file, .. }
                | Remote::Pypi { file, .. },
            ) => file,
        }
    }
}

impl fmt::Display for Replacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (with, why) = (self.with.join(" + "), &self.why);
        let (tag, replaces) = (&self.tag, &self.replaces);
        write!(f, "{tag} ({replaces}) is replaced by {with}: {why}")
    }
}
