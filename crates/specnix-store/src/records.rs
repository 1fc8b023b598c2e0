//! What the store knows about steps, by key: their outputs, their logs, and who is running them.

use std::collections::BTreeSet;
use std::fs::TryLockError;
use std::io;
use std::path::PathBuf;

use fs_err::File;
use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_base::draft;

use super::tree::{read_json, sorted_paths};
use super::{Error, LOCKS, LOGS, RECORDS, Store, StorePath, store_name};

/// The right to run one step. It ends when this is dropped, or when the process dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

/// What a step gave, and from what.
#[derive(Serialize, Deserialize)]
pub(super) struct StepRecord {
    name: String,
    output: Digest,
    /// The base names of the paths that it could read. The first release did not note them.
    inputs: Option<Vec<String>>,
}

impl StepRecord {
    pub(super) fn path(&self) -> StorePath {
        StorePath::nar(&store_name(&self.name), &self.output)
    }

    pub(super) fn may_rest_on(&self, paths: &BTreeSet<StorePath>) -> bool {
        self.inputs.as_ref().is_none_or(|inputs| {
            let mut inputs = inputs.iter().filter_map(StorePath::from_basename);
            inputs.any(|it| paths.contains(&it))
        })
    }
}

impl Store {
    /// The NAR hash that a step last gave. A damaged record counts as none: the step runs again.
    pub fn recorded(&self, key: &Digest) -> Result<Option<Digest>, Error> {
        Ok(read_json(&self.record_path(key))?.map(|record: StepRecord| record.output))
    }

    /// Records that a step gave a good output with this name and NAR hash, from these paths.
    pub fn record(
        &self,
        key: &Digest,
        name: &str,
        output: Digest,
        inputs: &[StorePath],
    ) -> Result<(), Error> {
        let record = StepRecord {
            name: name.to_owned(),
            output,
            inputs: Some(inputs.iter().map(StorePath::basename).collect()),
        };
        let json = serde_json::to_vec(&record).expect("a record is plain text");
        Ok(draft::write(&self.record_path(key), json)?)
    }

    /// Every record, with its file.
    pub(super) fn step_records(&self) -> io::Result<Vec<(PathBuf, StepRecord)>> {
        let mut records = Vec::new();
        for file in sorted_paths(&self.dir.join(RECORDS))? {
            records.extend(read_json(&file)?.map(|record| (file, record)));
        }
        Ok(records)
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
