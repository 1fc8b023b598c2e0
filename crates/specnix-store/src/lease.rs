//! What running processes have asked the store for, which no collection may take from them.
//!
//! Each open store appends to a locked file of its own: first the time, then a path a line. It does
//! so under the *gate*, a shared lock that a collection takes for itself while it reads those files
//! and moves paths away. So a path is either seen to be held, or gone before it is looked for.

use std::collections::{BTreeSet, HashSet};
use std::fs::{Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fs_err::File;
use rustix::io::FdFlags;
use specnix_base::lock;
use tempfile::NamedTempFile;

use super::tree::{remove_tree, sorted_paths, unless_gone};
use super::{ROOTS, Store, StorePath};

/// The name holds the version. A process with leases of another kind counts as having none.
const LEASES: &str = "leases-1";
const PAUSE: Duration = Duration::from_millis(500);

/// The paths that this process holds.
#[derive(Debug)]
pub(super) struct Lease(Mutex<State>);

#[derive(Debug)]
struct State {
    gate: File,
    /// There is none on a full or read-only disk. Collections then wait for this process.
    file: Option<NamedTempFile>,
    held: HashSet<StorePath>,
}

/// The other processes that have the store open.
#[derive(Debug, Default)]
pub(super) struct OtherUsers {
    pub(super) count: usize,
    pub(super) held: BTreeSet<StorePath>,
    /// When the first of them began.
    pub(super) since: Option<SystemTime>,
    /// The inodes of their leases.
    leases: Vec<u64>,
    /// The leases of processes that were killed.
    abandoned: Vec<PathBuf>,
}

/// While this lives, no process can open the store or come to hold another path.
pub(super) struct ClosedGate(File);

impl Lease {
    /// Joins the store's users, by a lease and by a shared lock on `in_use`.
    pub(super) fn take(store: &Path, in_use: &File) -> io::Result<Self> {
        let gate = gate(store)?;
        gate.file().lock_shared()?;
        let file = new_file(&store.join(LEASES)).inspect_err(log_no_lease).ok();
        in_use.file().lock_shared()?;
        gate.file().unlock()?;
        let held = HashSet::new();
        Ok(Self(Mutex::new(State { gate, file, held })))
    }

    /// Keeps a path, present or not, until the store is closed. Returns whether it was not held yet.
    pub(super) fn hold(&self, path: &StorePath) -> bool {
        let State { gate, file, held } = &mut *lock(&self.0);
        if !held.insert(path.clone()) {
            return false;
        }
        let line = path.basename() + "\n";
        let passed = gate.file().lock_shared();
        let note = |it: &mut NamedTempFile| it.write_all(line.as_bytes());
        let noted = passed.and_then(|()| file.iter_mut().try_for_each(note));
        if noted.inspect_err(log_no_lease).is_err() {
            *file = None;
        }
        gate.file().unlock().inspect_err(log_no_lease).ok();
        true
    }
}

impl Store {
    /// Lets the program that this process is about to become keep all that it holds.
    pub fn keep_across_exec(&self) -> io::Result<()> {
        let state = lock(&self.lease.0);
        let lease = state.file.iter().map(NamedTempFile::as_file);
        for file in lease.chain([self.in_use.file()]) {
            rustix::io::fcntl_setfd(file, FdFlags::empty())?;
        }
        Ok(())
    }

    /// Closes the gate at a moment when every other user of the store has a lease.
    pub(super) fn close_gate(
        &self,
        waiting: impl FnOnce(),
    ) -> io::Result<(ClosedGate, OtherUsers)> {
        let mut waiting = Some(waiting);
        loop {
            let closed = ClosedGate(gate(&self.dir)?);
            closed.0.file().lock()?;
            let others = self.others()?;
            if !self.is_open_without_lease(&others)? {
                others.abandoned.iter().try_for_each(remove_tree)?;
                return Ok((closed, others));
            }
            drop(closed);
            if let Some(waiting) = waiting.take() {
                waiting();
            }
            std::thread::sleep(PAUSE);
        }
    }

    pub(super) fn others(&self) -> io::Result<OtherUsers> {
        let own = (lock(&self.lease.0).file.as_ref()).map(|it| it.path().to_owned());
        let paths = unless_gone(sorted_paths(&self.dir.join(LEASES)))?.unwrap_or_default();
        let mut others = OtherUsers::default();
        for path in paths.into_iter().filter(|it| Some(it) != own.as_ref()) {
            let Some(file) = unless_gone(File::open(&path))? else {
                continue;
            };
            match file.file().try_lock_shared() {
                Ok(()) => others.abandoned.push(path),
                Err(TryLockError::WouldBlock) => others.add(file)?,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(others)
    }

    /// A process that cannot write a lease still locks `in_use`, which shows in the kernel's list.
    /// That list leaves out the processes of other containers.
    fn is_open_without_lease(&self, others: &OtherUsers) -> io::Result<bool> {
        let text = unless_gone(fs_err::read_to_string("/proc/locks"))?.unwrap_or_default();
        let locks: Vec<_> = text.lines().filter_map(holder_and_file).collect();
        let has_inode = |file: &str, inode: u64| file.ends_with(&format!(":{inode}"));
        let (me, inode) = (std::process::id(), self.in_use.metadata()?.ino());
        // The list names the device in its own way, which our own lock shows.
        let mut own = locks.iter().filter(|(holder, _)| *holder == me);
        let Some((_, in_use)) = own.find(|(_, file)| has_inode(file, inode)) else {
            return Ok(false);
        };
        let is_lease = |file: &str| others.leases.iter().any(|it| has_inode(file, *it));
        let has_lease = |user: u32| locks.iter().any(|(it, file)| *it == user && is_lease(file));
        let mut users = locks.iter().filter(|(_, file)| file == in_use);
        Ok(users.any(|(user, _)| *user != me && !has_lease(*user)))
    }
}

impl OtherUsers {
    fn add(&mut self, lease: File) -> io::Result<()> {
        self.count += 1;
        self.leases.push(lease.metadata()?.ino());
        let text = io::read_to_string(lease)?;
        let mut lines = text.lines();
        let seconds = lines.next().and_then(|line| line.parse().ok());
        let began = UNIX_EPOCH + Duration::from_secs(seconds.unwrap_or(0));
        self.since = Some(self.since.map_or(began, |since| since.min(began)));
        self.held.extend(lines.filter_map(StorePath::from_basename));
        Ok(())
    }
}

impl Drop for ClosedGate {
    fn drop(&mut self) {
        // Closing the file would not do while a child of another thread has a copy of it.
        if let Err(error) = self.0.file().unlock() {
            tracing::debug!(%error, "the store stays locked until this process ends");
        }
    }
}

fn log_no_lease(error: &io::Error) {
    tracing::debug!(%error, "collections wait until this process ends");
}

/// Every store has this folder, and locking it takes no space.
fn gate(store: &Path) -> io::Result<File> {
    File::open(store.join(ROOTS))
}

fn new_file(folder: &Path) -> io::Result<NamedTempFile> {
    fs_err::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix("")
        .rand_bytes(10)
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(folder)?;
    file.as_file().lock()?;
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    writeln!(file, "{}", now.as_secs())?;
    Ok(file)
}

/// Reads `1: FLOCK  ADVISORY  READ 13419 fe:00:10371240 0 EOF`. One who waits has `->` in front.
fn holder_and_file(line: &str) -> Option<(u32, &str)> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, holder, file, ..] => Some((holder.parse().ok()?, file)),
        _ => None,
    }
}
