//! What a store has taken on trust, and from whom, so that removing a key takes it back.
//!
//! A fetched result never enters the store's own records. Its signed records are kept here, and
//! are judged again by each build.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_store::{Error, Store, unless_gone};

use super::{Record, RecordSet, Vouchers};

/// The name holds the version of the layout.
const FOLDER: &str = "signed-1";

/// One store's borrowed results.
#[derive(Debug)]
pub struct Ledger<'a>(pub &'a Store);

/// What other machines did for one step.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteWork {
    /// The builder that ran it whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// For each builder, the units of which it ran compile steps, and the labels of those.
    pub compiles: BTreeMap<String, BTreeMap<String, BTreeSet<String>>>,
}

impl Ledger<'_> {
    /// The records that were fetched for a step. Their signatures were checked then.
    pub fn records(&self, key: &Digest) -> Result<Vec<Record>, Error> {
        let set = RecordSet::parse(&self.read(&key.to_string())?.unwrap_or_default());
        Ok(set.unchecked().flatten().collect())
    }

    /// Keeps genuine records of a step, after those that are kept already.
    pub fn add_records(&self, key: &Digest, records: Vec<Record>) -> Result<(), Error> {
        let mut set: RecordSet = self.records(key)?.into_iter().collect();
        if set.merge(&records.into_iter().collect()) {
            self.write(&key.to_string(), set.to_string().as_bytes())?;
        }
        Ok(())
    }

    /// Who vouched for the fetched compile steps that a step used when it last ran here.
    pub fn vouchers(&self, key: &Digest) -> Result<Vouchers, Error> {
        // A damaged file says that something was borrowed, and that nobody vouches for it.
        let parse = |json: Vec<u8>| serde_json::from_slice(&json).unwrap_or([[].into()].into());
        let json = self.read(&format!("{key}.compiles"))?;
        Ok(json.map(parse).unwrap_or_default())
    }

    /// Replaces a step's [`vouchers`](Self::vouchers).
    pub fn set_vouchers(&self, key: &Digest, vouchers: &Vouchers) -> Result<(), Error> {
        if self.vouchers(key)? == *vouchers {
            return Ok(());
        }
        let json = serde_json::to_vec(vouchers).map_err(io::Error::from)?;
        self.write(&format!("{key}.compiles"), &json)
    }

    /// What builders did for a step when this store last made it.
    pub fn remote_work(&self, key: &Digest) -> Result<RemoteWork, Error> {
        let json = self.read(&format!("{key}.builders"))?;
        let work = json.map(|json| serde_json::from_slice(&json)).transpose();
        Ok(work.map_err(io::Error::from)?.unwrap_or_default())
    }

    /// Replaces a step's [`remote_work`](Self::remote_work).
    pub fn set_remote_work(&self, key: &Digest, work: &RemoteWork) -> Result<(), Error> {
        if self.remote_work(key).is_ok_and(|it| it == *work) {
            return Ok(());
        }
        let json = serde_json::to_vec(work).map_err(io::Error::from)?;
        self.write(&format!("{key}.builders"), &json)
    }

    fn folder(&self) -> PathBuf {
        self.0.dir().join(FOLDER)
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        unless_gone(fs_err::read(self.folder().join(name)))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        Ok(draft::write(&self.folder().join(name), bytes)?)
    }
}
