//! What an action looked at, and what it found.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_sandbox::WORKING_FOLDER;

use super::{FOLDER_VARIABLE, Snapshot, below};
use crate::Declined;

/// The time of every file of the store, and so of the root.
pub(crate) const STORE_TIME: i64 = 1;

/// What is at a path, as far as a compiler can tell.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Entry {
    /// Nothing.
    Absent,
    /// A folder, whatever it holds.
    Folder,
    /// A symbolic link to this.
    Link(String),
    /// A file with these bytes.
    File(Digest),
    /// A program with these bytes.
    Executable(Digest),
    /// What a folder holds, sorted. Its path is the folder's, with a slash at the end.
    Names(Vec<String>),
}

/// What one or more actions have looked at, the absent paths too.
#[derive(Debug, Clone, Default)]
pub(crate) struct Lookups {
    /// The caller's own files.
    pub workspace: BTreeMap<String, Entry>,
    pub(crate) root: BTreeMap<String, Entry>,
    /// The caller's variables that are in no key, and yet were used.
    pub variables: BTreeSet<String>,
    /// Whether it spelled a date, which may be a file's.
    pub clock: bool,
}

/// The paths of the root that were looked at: the compiler, its libraries and the system's headers.
pub(crate) type RootReads = BTreeMap<String, Entry>;

/// [`Lookups`] as they are stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reads {
    /// In order of path, which puts a folder before what it holds.
    workspace: Vec<(String, Entry)>,
    /// The hash of the [`RootReads`]. Most units share theirs, and a root is judged once for each.
    pub root: Digest,
    variables: BTreeMap<String, Option<Digest>>,
    times: Times,
}

/// What a compiler can tell from the times and inodes of the files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Times {
    /// Files with the bytes and the time of an earlier one, and that one, which may be the root's.
    /// gcc's `#pragma once` and `#import` take such files to be the same.
    twins: Vec<(usize, Option<usize>)>,
    /// Files that are an earlier one under another name. clang's `#pragma once` goes by inode.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    links: Vec<(usize, usize)>,
    /// Every file's time, if a date was spelled.
    each: Option<Vec<i64>>,
}

impl Entry {
    pub(super) fn file(digest: Digest, status: &Metadata) -> Self {
        if status.mode() & 0o100 == 0 {
            Self::File(digest)
        } else {
            Self::Executable(digest)
        }
    }

    /// Says how a path differs now.
    pub(super) fn change(&self, path: &str, now: Option<&Self>) -> Option<String> {
        let path = below(WORKING_FOLDER, path).unwrap_or(path);
        Some(match (self, now) {
            _ if now == Some(self) => return None,
            (_, None) => format!("{path} cannot be read"),
            (Self::Absent, _) => format!("{path} is new, and was looked for before"),
            (_, Some(Self::Absent)) => format!("{path} is gone"),
            (Self::Names(_), _) => format!("the names in {path} changed"),
            _ if path.rsplit('.').next() == Some("bc") => {
                format!("the device library {path} changed")
            }
            _ => format!("{path} changed"),
        })
    }
}

impl Lookups {
    /// The paths at which something was found, in the root or not.
    pub(crate) fn found(&self) -> impl Iterator<Item = (&String, &Entry)> {
        let all = self.workspace.iter().chain(&self.root);
        all.filter(|(_, entry)| **entry != Entry::Absent)
    }

    pub(crate) fn add(&mut self, reads: &Reads, root: RootReads) {
        self.workspace.extend(reads.workspace.iter().cloned());
        self.root.extend(root);
        self.variables.extend(reads.variables.keys().cloned());
        self.clock |= reads.times.each.is_some();
    }
}

impl Reads {
    /// `root` is the hash of the lookups in the root.
    pub(crate) fn new(
        lookups: Lookups,
        root: Digest,
        snapshot: &Snapshot<'_>,
    ) -> Result<Self, Declined> {
        let workspace: Vec<_> = lookups.workspace.into_iter().collect();
        let value = |name: String| (name.clone(), snapshot.variable(&name).map(Digest::of));
        Ok(Self {
            times: Times::of(&workspace, lookups.clock, snapshot)?,
            variables: lookups.variables.into_iter().map(value).collect(),
            workspace,
            root,
        })
    }

    pub(super) fn paths(&self) -> &[(String, Entry)] {
        &self.workspace
    }

    pub(super) fn variable_changes<'a>(
        &'a self,
        snapshot: &'a Snapshot<'_>,
    ) -> impl Iterator<Item = String> {
        let variables = self.variables.iter();
        let changed =
            variables.filter(|(name, old)| snapshot.variable(name).map(Digest::of) != **old);
        changed.map(|(name, _)| variable_change(name))
    }

    /// What the action would find different now, outside the root.
    pub(crate) fn changes<'a>(
        &'a self,
        snapshot: &'a Snapshot<'_>,
    ) -> impl Iterator<Item = String> {
        let files = self.workspace.iter().filter_map(|(path, old)| {
            let now = snapshot.look(path).ok();
            old.change(path, now.as_ref().map(|found| &found.entry))
        });
        let times = std::iter::once(&self.times).filter_map(|old| {
            match Times::of(&self.workspace, old.each.is_some(), snapshot) {
                Ok(now) if now == *old => None,
                Ok(now) if (&now.twins, &now.links) == (&old.twins, &old.links) => {
                    Some("it uses __DATE__ or __TIMESTAMP__, and a file's time changed".into())
                }
                Ok(_) => Some("the times of two files with the same bytes changed".into()),
                Err(why) => Some(why.to_string()),
            }
        });
        self.variable_changes(snapshot).chain(files).chain(times)
    }
}

pub(crate) fn variable_change(name: &str) -> String {
    match name {
        FOLDER_VARIABLE | "PWD" => "its folder changed, and that path reaches the output".into(),
        _ => format!("the variable {name} changed"),
    }
}

impl Times {
    fn of(
        entries: &[(String, Entry)],
        clock: bool,
        snapshot: &Snapshot<'_>,
    ) -> Result<Self, Declined> {
        let (mut first, mut inodes) = (HashMap::new(), HashMap::new());
        let (mut twins, mut links, mut each) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (path, entry)) in entries.iter().enumerate() {
            let (Entry::File(digest) | Entry::Executable(digest)) = entry else {
                continue;
            };
            let found = snapshot.look(path)?;
            if found.entry == *entry
                && let Some(earlier) = inodes.insert(found.inode, index)
            {
                // A sandbox would get two copies.
                if snapshot.host().is_none() {
                    return Err(Declined::needs("reads a file under two names,", path));
                }
                links.push((index, earlier));
            }
            let original = (found.modified != STORE_TIME).then_some(index);
            let original = *first.entry((digest, found.modified)).or_insert(original);
            twins.extend((original != Some(index)).then_some((index, original)));
            each.push(found.modified);
        }
        Ok(Self {
            twins,
            links,
            each: clock.then_some(each),
        })
    }
}
