//! What an action gave.

use std::io;

use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;

use super::{LocalCache, Part};
use crate::files::Reads;
use crate::protocol::Reply;
use crate::temporary::TemporaryFile;

/// A result as it is kept. Each hash is that of a blob.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ActionResult {
    /// What it looked at, as [`Reads`].
    pub reads: Digest,
    /// If set, it gave nothing, because it was run without the arch list and uses that.
    pub needs_arch_list: bool,
    pub stdout: Digest,
    pub stderr: Digest,
    /// The files for the caller, by path.
    pub files: Vec<(String, Digest)>,
    /// The files for later actions. A large and cheap text may have no blob.
    pub temporaries: Vec<Temporary>,
    /// A preprocessor's line markers, for the depfile.
    pub entered: Digest,
    /// A whole command's arches.
    pub arches: Vec<String>,
    /// The results that a whole command's is made of.
    pub parts: Vec<Part>,
    /// Noted only outside a sandbox, where it is shown.
    #[serde(default)]
    pub cost: Cost,
    /// The URL and the label for each of its steps that ran on a builder. It is never pushed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ran_on: Vec<(String, String)>,
}

/// Milliseconds of processor time. Two runs that differ only in this gave the same result.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Cost(pub u64);

impl PartialEq for Cost {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Cost {}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        Self(costs.fold(0, |sum, it| sum.saturating_add(it.0)))
    }
}

/// A temporary file that an action wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Temporary {
    pub digest: Digest,
    /// Whether it names temporary files, by their stand-in names.
    pub has_stand_ins: bool,
}

/// An action that has been found or run, with its blobs at hand.
#[derive(Debug, Clone)]
pub(crate) struct Completed {
    pub result: ActionResult,
    pub reads: Reads,
    /// What it printed, and the files for the caller.
    pub reply: Reply,
    pub entered: Vec<u8>,
    /// Its temporary files, if it ran just now.
    pub made: Option<Vec<TemporaryFile>>,
    /// Whether it came from a shared cache.
    pub is_fetched: bool,
}

impl Completed {
    pub(crate) fn saved(&self) -> Cost {
        Cost(self.made.as_ref().map_or(self.result.cost.0, |_| 0))
    }
}

impl ActionResult {
    /// Stores the blobs of a reply, and names them.
    pub(crate) fn new(cache: &LocalCache, reads: &Reads, reply: &Reply) -> io::Result<Self> {
        let files = reply.files.iter();
        let files = files.map(|(path, bytes)| Ok((path.clone(), cache.add_blob(bytes)?)));
        Ok(Self {
            reads: cache.add_json(reads)?,
            needs_arch_list: false,
            stdout: cache.add_blob(&reply.stdout)?,
            stderr: cache.add_blob(&reply.stderr)?,
            files: files.collect::<io::Result<_>>()?,
            temporaries: Vec::new(),
            entered: Digest::of(""),
            arches: Vec::new(),
            parts: Vec::new(),
            cost: Cost::default(),
            ran_on: Vec::new(),
        })
    }

    /// Loads its blobs, if all are sound.
    pub(super) fn load(
        self,
        reads: Reads,
        blob: impl Fn(&Digest) -> Option<Vec<u8>>,
    ) -> Option<Completed> {
        let files = self.files.iter();
        let files = files.map(|(path, digest)| Some((path.clone(), blob(digest)?)));
        let reply = Reply {
            run_whole: false,
            stdout: blob(&self.stdout)?,
            stderr: blob(&self.stderr)?,
            files: files.collect::<Option<_>>()?,
        };
        Some(Completed {
            entered: blob(&self.entered)?,
            result: self,
            reads,
            reply,
            made: None,
            is_fetched: false,
        })
    }
}
