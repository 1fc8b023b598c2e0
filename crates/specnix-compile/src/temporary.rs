//! The files that one step of a compile leaves for the next, wherever each of them runs.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use regex::bytes::{NoExpand, Regex};
use serde::{Deserialize, Serialize};
use specnix_base::digest::Digest;

use super::action::TRAP;
use super::driver::entered_files;
use super::files::names_folder;
use super::{Declined, Kind, Stage, mentions};

/// Begins the names that temporary files have while an action runs.
pub(super) const STAND_IN: &str = "specnix_7fffffff_file";

/// Pairs of a stand-in and the true name.
pub(super) type Renames = Vec<(String, String)>;

/// A way to a file's bytes, which may lie in a folder, in the cache or on a cluster.
#[derive(Clone)]
pub(super) struct TemporaryFile {
    pub(super) digest: Digest,
    pub(super) size: u64,
    /// Gives nothing once the file is gone.
    pub(super) read: Arc<dyn Fn() -> Option<Vec<u8>> + Send + Sync>,
}

/// A file that an action finds in its folder.
#[derive(Debug)]
pub(super) struct Input {
    pub(super) name: String,
    pub(super) file: TemporaryFile,
    /// To be applied to its text first.
    pub(super) renames: Renames,
}

/// What the cache must know of a file that an action wrote. It is worked out where the action ran,
/// so that a large text need not travel.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Output {
    /// Its hash.
    pub digest: Digest,
    /// Its length.
    pub size: u64,
    /// Its bytes, if the cache is to keep them.
    #[serde(with = "serde_bytes")]
    pub bytes: Option<Vec<u8>>,
    pub(super) has_stand_ins: bool,
    pub(super) shows_trap: bool,
    pub(super) names_checkout: bool,
    /// A preprocessor's line markers.
    #[serde(with = "serde_bytes")]
    pub(super) entered: Vec<u8>,
}

impl TemporaryFile {
    pub(super) fn bytes(&self) -> Result<Vec<u8>, Declined> {
        (self.read)().ok_or(Declined::Lost)
    }
}

impl fmt::Debug for TemporaryFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.digest.fmt(f)
    }
}

impl Output {
    /// `checkout` is that of an action outside a sandbox.
    pub(super) fn of(bytes: Vec<u8>, kind: Kind, checkout: Option<&str>) -> Self {
        let is_preprocessed = kind == Kind::Step(Stage::Preprocess);
        let text = is_preprocessed.then_some(&bytes);
        Self {
            digest: Digest::of(&bytes),
            size: bytes.len() as u64,
            has_stand_ins: mentions(&bytes, STAND_IN),
            // With `-g3` the text lists every macro.
            shows_trap: text.is_some_and(|it| mentions(it, TRAP)),
            names_checkout: checkout.is_some_and(|top| names_folder(&bytes, top)),
            entered: text.map(|it| entered_files(it)).unwrap_or_default(),
            // A preprocessed text is large and cheap.
            bytes: (!is_preprocessed).then_some(bytes),
        }
    }
}

/// Reads what an action wrote, if that is a plain file and not a link to one of the host's.
pub(super) fn read_plain(file: &Path) -> std::io::Result<Option<Vec<u8>>> {
    let is_plain = file.symlink_metadata().is_ok_and(|status| status.is_file());
    is_plain.then(|| fs_err::read(file)).transpose()
}

/// Gives nothing for a file in which the stand-ins cannot be replaced.
pub(super) fn with_true_names(mut text: Vec<u8>, renames: &Renames) -> Option<Vec<u8>> {
    if renames.is_empty() || !mentions(&text, STAND_IN) {
        return Some(text);
    }
    for (stand_in, name) in renames {
        let stand_in = Regex::new(&regex::escape(stand_in)).expect("it is escaped");
        if let Cow::Owned(new) = stand_in.replace_all(&text, NoExpand(name.as_bytes())) {
            text = new;
        }
    }
    // In a binary file, a name of another length would move all that follows.
    (!mentions(&text, STAND_IN) && !mentions(&text, "\0")).then_some(text)
}
