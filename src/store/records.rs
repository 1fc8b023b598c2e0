//! What the store knows about steps, by key: their outputs, their logs, and who is running them.

use std::fs::TryLockError;
use std::io;
use std::path::PathBuf;

use fs_err::File;
use serde::{Deserialize, Serialize};

use super::tree::unless_gone;
use super::{Error, LOCKS, LOGS, RECORDS, Store};
use crate::digest::Digest;
use crate::draft;

/// The right to run one step. It ends when this is dropped, or when the process dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

#[derive(Serialize, Deserialize)]
struct Record {
    name: String,
    output: Digest,
}

impl Store {
    /// The NAR hash that a step last gave. A damaged record counts as none: the step runs again.
    pub fn recorded(&self, key: &Digest) -> Result<Option<Digest>, Error> {
        let bytes = unless_gone(fs_err::read(self.record_path(key)))?;
        let record = bytes.and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok());
        Ok(record.map(|record| record.output))
    }

    /// Records that a step gave a good output with this name and NAR hash.
    pub fn record(&self, key: &Digest, name: &str, output: Digest) -> Result<(), Error> {
        let name = name.to_owned();
        let json = serde_json::to_vec(&Record { name, output }).expect("a record is plain text");
        Ok(draft::write(&self.record_path(key), json)?)
    }

    fn record_path(&self, key: &Digest) -> PathBuf {
        self.dir.join(RECORDS).join(key.to_string())
    }

    /// Takes a key's lock. If another holds it, calls `waiting` and then waits.
    pub fn lock(&self, key: &Digest, waiting: impl FnOnce()) -> Result<Lock, Error> {
        let file = File::create(self.dir.join(LOCKS).join(key.to_string()))?;
        lock_or_wait(&file, waiting)?;
        Ok(Lock { _file: file })
    }

    /// Starts the log of a new attempt at a step.
    pub fn create_log(&self, key: &Digest, name: &str) -> Result<File, Error> {
        let log = File::create(self.log_path(key))?;
        draft::link(&self.latest_log_path(name), format!("{key}.log").as_ref())?;
        Ok(log)
    }

    /// Where the log of the last attempt at this key is, if there was one.
    pub fn log_path(&self, key: &Digest) -> PathBuf {
        self.dir.join(LOGS).join(format!("{key}.log"))
    }

    /// Where the log of the last attempt at any step of this name is, if there was one.
    pub fn latest_log_path(&self, name: &str) -> PathBuf {
        self.dir.join(LOGS).join(format!("{name}.latest"))
    }
}

/// Takes a file's exclusive lock, and calls `waiting` first if that means waiting.
pub(super) fn lock_or_wait(file: &File, waiting: impl FnOnce()) -> io::Result<()> {
    match file.file().try_lock() {
        Err(TryLockError::WouldBlock) => {
            waiting();
            file.file().lock()
        }
        result => Ok(result?),
    }
}
