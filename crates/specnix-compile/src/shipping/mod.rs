//! Takes an action to a machine that has none of its files.
//!
//! What an action reads is known only afterwards, so a [`Parcel`] holds an [`Order`] and a guess at
//! those files. The worker [runs it](run_order) under watch, and its [`Report`] lists every call.
//! These are replayed here. If all that they lead to was sent, the action got the answers that it
//! would have got here. If not, the next guess is better.

mod guess;
mod needs;
mod parcel;
mod worker;

use std::collections::BTreeMap;
use std::io;

pub(crate) use guess::Guesser;
pub use parcel::{Attachment, Parcel, Storage, Verdict};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use specnix_base::digest::Digest;
use specnix_sandbox::{Access, Finished};
pub use worker::{WorkerError, run_order};

use crate::temporary::Renames;
use crate::{Kind, Output};

/// In the folder of a parcel: its order, and afterwards its report.
pub const ORDER: &str = "order";
/// See [`ORDER`].
pub const REPORT: &str = "report";
/// The root's and the workspace's files, each at its own path.
const FILES: &str = "files";
/// No report is near this, and a damaged one must not fill the memory.
const LARGEST_MESSAGE: u64 = 4 << 30;
const ZSTD_LEVEL: i32 = 1;

/// An action as a worker gets it. Both ends run one program, so there is no version.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    /// The program and its arguments.
    pub args: Vec<String>,
    env: BTreeMap<String, String>,
    kind: Kind,
    cwd: String,
    /// Set for an action of the launcher.
    checkout: Option<String>,
    /// The names in `/` that are mounted over the root, and whether they may be written.
    mounted: (Vec<String>, bool),
    /// What a list of files with their bytes cannot say.
    folders: Vec<String>,
    links: Vec<(String, String)>,
    hard_links: Vec<(String, String)>,
    times: BTreeMap<String, i64>,
    /// Its folder within the temporary one, and the files that it finds and leaves there.
    folder: String,
    inputs: Vec<(String, Digest, Renames)>,
    outputs: Vec<String>,
    /// Whether those stay in the cluster's storage.
    has_storage: bool,
}

/// How an order went.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    /// The hash of that order.
    pub order: Digest,
    /// Its exit, and what it used.
    pub finished: Finished,
    /// What it did with each path, in the order of the first time.
    pub calls: Vec<(Access, String)>,
    /// What it printed.
    pub stdout: ByteBuf,
    /// See `stdout`.
    pub stderr: ByteBuf,
    /// The files that it added to the workspace.
    pub written: BTreeMap<String, ByteBuf>,
    /// Its temporary files, as far as it left them.
    pub outputs: Vec<Output>,
}

/// Where the worker finds an action's input of this number.
fn input_name(number: usize) -> String {
    format!("input-{number}")
}

/// Where it leaves an output for the cluster's storage.
fn output_name(number: usize) -> String {
    format!("output-{number}")
}

/// An order or a report as it travels.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    zstd::bulk::compress(&bytes, ZSTD_LEVEL)
}

/// Undoes [`encode`].
pub fn decode<T: DeserializeOwned>(packed: &[u8]) -> io::Result<T> {
    let bytes = specnix_base::read_at_most(zstd::Decoder::new(packed)?, LARGEST_MESSAGE)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
