//! One compile's private copy of the files that it looks at.
//!
//! Each path is answered once, and the answer then stands, whatever the sandbox does to its own
//! files. A step sees only the copy, so the answers that it got are all that it can depend on.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use specnix_base::digest::Digest;
use specnix_sandbox::Mount;
use specnix_store::{Scratch, Store};

use super::workspace::Found;
use super::{
    Entry, HostFiles, Reads, RootFiles, RootReads, STORE_TIME, TEMPORARY_FOLDER, Workspace,
};
use crate::{Declined, by_descriptor, lock};

const COPY: &str = "copy";

/// What one compile sees: the root, the caller's variables, and a copy of the caller's files.
#[derive(Debug)]
pub(crate) struct Snapshot<'a> {
    files: Files<'a>,
    env: &'a BTreeMap<String, String>,
    store: &'a Store,
    /// Made when first needed, which a hit never does.
    scratch: Mutex<Option<Scratch>>,
    answers: Mutex<HashMap<String, (Found, Use)>>,
}

/// What has been done with an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    /// No action has been shown it.
    None,
    /// An action has read the file elsewhere than in the copy.
    Read,
    Copied,
}

#[derive(Debug, Clone, Copy)]
enum Files<'a> {
    Sandbox(&'a RootFiles, &'a Workspace),
    /// Nothing is copied. The runner checks afterwards that each answer still stands.
    Host(&'a HostFiles),
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(
        root: &'a RootFiles,
        workspace: &'a Workspace,
        env: &'a BTreeMap<String, String>,
        store: &'a Store,
    ) -> Self {
        Self::of(Files::Sandbox(root, workspace), env, store)
    }

    pub(crate) fn on_host(
        files: &'a HostFiles,
        env: &'a BTreeMap<String, String>,
        store: &'a Store,
    ) -> Self {
        Self::of(Files::Host(files), env, store)
    }

    fn of(files: Files<'a>, env: &'a BTreeMap<String, String>, store: &'a Store) -> Self {
        Self {
            files,
            env,
            store,
            scratch: Mutex::default(),
            answers: Mutex::default(),
        }
    }

    /// The caller's value of a variable.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(String::as_str)
    }

    pub(crate) fn host(&self) -> Option<&'a HostFiles> {
        match self.files {
            Files::Host(files) => Some(files),
            Files::Sandbox(..) => None,
        }
    }

    pub(crate) fn layers(&self) -> &[PathBuf] {
        match self.files {
            Files::Sandbox(root, _) => &root.layers,
            Files::Host(_) => &[],
        }
    }

    /// The names in `/` below which a sandbox's workspace lies.
    pub(crate) fn tops(&self) -> &[String] {
        match self.files {
            Files::Sandbox(_, workspace) => workspace.tops(),
            Files::Host(_) => &[],
        }
    }

    /// The root, if a path lies there and not in the workspace. The host is all workspace.
    pub(crate) fn root_of(&self, path: &str) -> Option<&'a RootFiles> {
        let top = path.split('/').nth(1).unwrap_or_default();
        match self.files {
            Files::Sandbox(root, _) if self.tops().iter().all(|it| it != top) => Some(root),
            _ => None,
        }
    }

    /// Whether all is as the reads of this hash found it. `load` gives those within the root.
    pub(crate) fn agrees_with(
        &self,
        digest: Digest,
        reads: &Reads,
        load: impl FnOnce() -> Option<RootReads>,
    ) -> bool {
        let agrees = || reads.changes(self).next().is_none();
        match self.files {
            Files::Sandbox(root, _) => agrees() && root.agrees_with(reads.root, load),
            Files::Host(files) => {
                let look = |path: &str| Some(self.look(path).ok()?.entry);
                reads.variable_changes(self).next().is_none()
                    && files.agrees_with(digest, reads.paths(), look, agrees)
            }
        }
    }

    pub(crate) fn root_changes<'r>(&'r self, reads: &'r RootReads) -> impl Iterator<Item = String> {
        let root = self.root_of("/");
        root.into_iter().flat_map(|root| root.changes(reads))
    }

    /// A folder for the compile's own use. It goes with the snapshot.
    pub(crate) fn scratch(&self) -> Result<PathBuf, Declined> {
        let mut scratch = lock(&self.scratch);
        if let Some(scratch) = &*scratch {
            return Ok(scratch.path().to_owned());
        }
        let new = self.store.scratch()?;
        let tops = self.tops().iter().map(String::as_str);
        let temporary = self.host().is_none().then_some(&TEMPORARY_FOLDER[1..]);
        for mount_point in tops.chain(temporary) {
            fs_err::create_dir_all(new.path().join(COPY).join(mount_point))?;
        }
        Ok(scratch.insert(new).path().to_owned())
    }

    /// Gives `act` a way to a path's place in the copy. It passes through no link that a step may
    /// have put there, so it stays inside as long as `act` does not follow the last name.
    pub(crate) fn at<T>(
        &self,
        path: &str,
        act: impl FnOnce(&Path) -> Result<T, Declined>,
    ) -> Result<T, Declined> {
        if self.host().is_some() {
            return act(Path::new(path));
        }
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        // The store's own path has no links in it.
        let folder = self.scratch()?.join(format!("{COPY}{folder}"));
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        act(&by_descriptor(&folder.map_err(io::Error::from)?).join(name))
    }

    /// The mounts that put the copy in the workspace's place.
    pub(crate) fn mounts(&self, writable: bool) -> Result<Vec<Mount>, Declined> {
        let copy = self.scratch()?.join(COPY);
        let mount = |top: &String| Mount {
            source: copy.join(top),
            target: Path::new("/").join(top),
            writable,
        };
        Ok(self.tops().iter().map(mount).collect())
    }

    /// The answer for a path whose folder has been answered.
    pub(crate) fn look(&self, path: &str) -> Result<Found, Declined> {
        let mut answers = lock(&self.answers);
        if let Some((found, _)) = answers.get(path) {
            return Ok(found.clone());
        }
        let found = match self.files {
            Files::Sandbox(_, workspace) => workspace.look(path)?,
            Files::Host(files) => files.look(path)?,
        };
        answers.insert(path.to_owned(), (found.clone(), Use::None));
        Ok(found)
    }

    /// The answer that an action gets. If it is to be copied, its folder must have been.
    pub(super) fn show(&self, path: &str, how: Use) -> Result<Entry, Declined> {
        let found = self.look(path)?;
        if let Some(hazard) = found.hazard {
            return Err(Declined::needs(hazard, path));
        }
        let mut answers = lock(&self.answers);
        let (_, used) = answers.get_mut(path).expect("it was just looked at");
        if *used < how && found.entry != Entry::Absent {
            if how == Use::Copied && self.host().is_none() {
                self.at(path, |place| self.create(place, path, &found))?;
            }
            *used = how;
        }
        Ok(found.entry)
    }

    fn create(&self, place: &Path, path: &str, found: &Found) -> Result<(), Declined> {
        let mode = match &found.entry {
            Entry::Absent | Entry::Names(_) => return Ok(()),
            Entry::Folder if place.symlink_metadata().is_ok() => return Ok(()),
            Entry::Folder => return Ok(fs_err::create_dir(place)?),
            Entry::Link(target) => return Ok(fs_err::os::unix::fs::symlink(target, place)?),
            Entry::File(_) => 0o444,
            Entry::Executable(_) => 0o555,
        };
        let mut options = fs_err::OpenOptions::new();
        let mut copy = options
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(place)?;
        copy.write_all(&self.read(path, found)?)?;
        let modified = Duration::from_secs(found.modified.unsigned_abs());
        Ok(copy.file().set_modified(UNIX_EPOCH + modified)?)
    }

    /// Whether an action has been shown something at a path.
    pub(super) fn holds(&self, path: &str) -> bool {
        lock(&self.answers)
            .get(path)
            .is_some_and(|(_, used)| *used != Use::None)
    }

    /// Where a file that has been answered can be opened, unless it is in a sandbox's workspace.
    pub(crate) fn place(&self, path: &str) -> Option<PathBuf> {
        match self.root_of(path) {
            Some(root) => Some(root.file(path).ok()?.0),
            None => self.host().map(|_| path.into()),
        }
    }

    /// All that is known of a path that has been answered with `entry`, in the root or not.
    pub(crate) fn describe(&self, path: &str, entry: &Entry) -> Result<Found, Declined> {
        let Some(root) = self.root_of(path) else {
            return self.look(path);
        };
        Ok(Found {
            modified: STORE_TIME,
            size: root.file(path)?.1,
            ..Found::plain(entry.clone())
        })
    }

    /// The bytes of a file that was answered with `found`.
    pub(crate) fn read(&self, path: &str, found: &Found) -> Result<Vec<u8>, Declined> {
        if let Some(root) = self.root_of(path) {
            return Ok(fs_err::read(root.file(path)?.0)?);
        }
        let now = match self.files {
            Files::Sandbox(_, workspace) => workspace.read(path)?,
            Files::Host(files) => {
                let bytes = fs_err::read(path)?;
                (files.look(path)?, bytes)
            }
        };
        match now {
            (now, bytes) if now.entry == found.entry => Ok(bytes),
            _ => Err(Declined::Changed(path.to_owned())),
        }
    }
}
