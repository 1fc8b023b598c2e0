//! The job slots that the launchers of one machine share. Each is a file, held by a lock of the
//! kernel's, so that a launcher may be killed at any moment.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use specnix_store::Store;

use crate::Declined;
use crate::files::boot_id;
use crate::pool::available_memory;

pub(super) const FOLDER: &str = "jobs-1";
const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct MachineSlots<'a> {
    pub(super) store: &'a Store,
    pub(super) count: usize,
}

impl MachineSlots<'_> {
    /// Waits for a slot and its memory, which are held while the file is open. A job that needs
    /// more than all the memory runs alone.
    pub(super) fn take(
        &self,
        memory: u64,
        is_stopped: impl Fn() -> bool,
    ) -> Result<File, Declined> {
        let folder = self.folder()?;
        let open = |name: &str| open_number(&folder.join(name));
        // Whoever holds this is next. It also records the memory that was free when nothing ran.
        let queue = open("queue")?;
        queue.lock()?;
        while !is_stopped() {
            let (mut free, mut taken) = (None, Vec::new());
            for number in 0..self.count {
                let slot = open(&number.to_string())?;
                match slot.try_lock() {
                    Ok(()) => free = free.or(Some(slot)),
                    Err(TryLockError::WouldBlock) => taken.push(read_number(&slot)),
                    Err(TryLockError::Error(error)) => return Err(error.into()),
                }
            }
            if taken.is_empty() {
                write_number(&queue, available_memory())?;
            }
            let needed = taken.iter().fold(memory, |sum, it| sum.saturating_add(*it));
            if let Some(slot) = free.filter(|_| taken.is_empty() || needed <= read_number(&queue)) {
                write_number(&slot, memory)?;
                return Ok(slot);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Err(Declined::Stopped)
    }

    /// The machines of a cluster may share one store.
    fn folder(&self) -> Result<PathBuf, Declined> {
        let boot = boot_id().unwrap_or_default();
        Ok(self.store.cache_dir(&format!("{FOLDER}/{boot}"))?)
    }
}

/// A file that holds one number, which is 0 while it is new.
pub(super) fn open_number(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    (options.read(true).write(true).create(true).truncate(false)).open(path)
}

pub(super) fn read_number(file: &File) -> u64 {
    let mut bytes = [0; 8];
    (file.read_exact_at(&mut bytes, 0)).map_or(0, |()| u64::from_le_bytes(bytes))
}

pub(super) fn write_number(file: &File, number: u64) -> io::Result<()> {
    file.write_all_at(&number.to_le_bytes(), 0)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn slots_and_memory_both_bound_what_runs_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let slots = MachineSlots {
            store: &store,
            count: 2,
        };
        let take = |memory| {
            let has_tried = Cell::new(false);
            slots.take(memory, || has_tried.replace(true)).ok()
        };
        let alone = take(u64::MAX).unwrap();
        assert!(take(1).is_none());
        drop(alone);
        let first = take(1).unwrap();
        assert!(take(u64::MAX).is_none());
        let _second = take(1).unwrap();
        assert!(take(1).is_none());
        drop(first);
        assert!(take(1).is_some());
    }
}
