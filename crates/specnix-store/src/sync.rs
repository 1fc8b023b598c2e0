//! Puts a tree on disk before it gets its name in the store.
//!
//! An `fsync` for each file of a toolchain would take minutes. One `syncfs` does for many trees,
//! but also waits for all that other programs have written. So small trees take the first way.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use fs_err::File;
use rustix::io::Errno;
use specnix_base::{draft, lock};
use walkdir::WalkDir;

use super::tree::naming;

/// The most files and folders of a tree that are synced one by one.
const MOST_SINGLY: usize = 256;
/// Requests that wait together share a commit of the journal.
const FILES_A_THREAD: usize = 16;

/// Syncs trees for all threads of a process.
#[derive(Debug)]
pub(super) struct TreeSyncer {
    /// When the last `syncfs` began. It is locked while one runs.
    ///
    /// An error stays, since the kernel reports it once and does not say whose file it hit.
    last: Mutex<Result<Instant, Errno>>,
}

impl TreeSyncer {
    pub(super) fn new() -> Self {
        let last = Mutex::new(Ok(Instant::now()));
        Self { last }
    }

    /// Returns once a file or folder is on disk. `older` is any file of the same file system that
    /// was opened before the tree was written, so that it hears of each failed write.
    pub(super) fn sync(&self, top: &Path, older: &File) -> io::Result<()> {
        let entries = WalkDir::new(top).into_iter();
        // A link is synced with its folder.
        let entries = entries.filter_entry(|it| !it.path_is_symlink());
        let entries = entries.take(MOST_SINGLY + 1).map(|it| Ok(it?.into_path()));
        let entries = entries.collect::<io::Result<Vec<_>>>()?;
        let is_disk_busy = self.last.try_lock().is_err();
        if entries.len() > MOST_SINGLY || (is_disk_busy && entries.len() > 1) {
            self.sync_all(older).map_err(|it| naming("sync", top, it))
        } else {
            draft::timed_sync(top, || sync_each(&entries))
        }
    }

    fn sync_all(&self, older: &File) -> Result<(), Errno> {
        let asked = Instant::now();
        let mut last = lock(&self.last);
        if (*last)? <= asked {
            let began = Instant::now();
            let sync = || rustix::fs::syncfs(older.file());
            *last = draft::timed_sync(older.path(), sync).map(|()| began);
        }
        last.map(drop)
    }
}

/// Returns once a folder that is not in the store is on disk.
pub fn sync_tree(top: &Path) -> io::Result<()> {
    let top = fs_err::canonicalize(top)?;
    TreeSyncer::new().sync(&top, &File::open(&top)?)?;
    draft::sync_folder(draft::folder_of(&top))
}

fn sync_each(entries: &[PathBuf]) -> io::Result<()> {
    let sync = |paths: &[PathBuf]| paths.iter().try_for_each(|it| File::open(it)?.sync_all());
    let (own, rest) = entries.split_at(entries.len().min(FILES_A_THREAD));
    std::thread::scope(|scope| {
        let chunks = rest.chunks(FILES_A_THREAD);
        let threads: Vec<_> = chunks.map(|it| scope.spawn(move || sync(it))).collect();
        sync(own)?;
        (threads.into_iter()).try_for_each(|it| it.join().expect("syncing does not panic"))
    })
}
