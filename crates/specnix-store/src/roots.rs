//! The `result` links that keep paths from being collected.

use std::ffi::OsStr;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use specnix_base::digest::Digest;
use specnix_base::draft;

use super::tree::{sorted_paths, unless_gone};
use super::{Error, PATHS, ROOTS, Store, StorePath};

/// One entry of the folder `roots`: a link's path, a NUL, and a line for each path kept with it.
pub(super) struct Root {
    pub(super) entry: PathBuf,
    pub(super) link: PathBuf,
    /// Empty once the link is gone or leads elsewhere.
    pub(super) keeps: Vec<StorePath>,
}

impl Store {
    /// Whether a link's text is one that [`real_path`](Self::real_path) gives, in any store.
    pub fn is_real_path(target: &Path) -> bool {
        let is_in_store = target.parent().is_some_and(|it| it.ends_with(PATHS));
        let path = target.file_name().and_then(StorePath::from_basename);
        target.is_absolute() && is_in_store && path.is_some()
    }

    /// Keeps what a link leads to, and these other paths, for as long as it leads into the store.
    pub fn add_root<'a>(
        &self,
        link: &Path,
        others: impl IntoIterator<Item = &'a StorePath>,
    ) -> Result<(), Error> {
        let mut bytes = std::path::absolute(link)?.into_os_string().into_vec();
        let entry = self.dir.join(ROOTS).join(Digest::of(&bytes).to_string());
        bytes.push(0);
        for path in others {
            bytes.extend((path.basename() + "\n").bytes());
        }
        Ok(draft::update(&entry, bytes)?)
    }

    pub(super) fn roots(&self) -> Result<Vec<Root>, Error> {
        let entries = sorted_paths(&self.dir.join(ROOTS))?.into_iter();
        let roots = entries.filter_map(|entry| self.read_root(entry).transpose());
        roots.collect()
    }

    fn read_root(&self, entry: PathBuf) -> Result<Option<Root>, Error> {
        let Some(bytes) = unless_gone(fs_err::read(&entry))? else {
            return Ok(None);
        };
        let mut parts = bytes.splitn(2, |byte| *byte == 0);
        let link = PathBuf::from(OsStr::from_bytes(parts.next().unwrap_or_default()));
        let lines = parts.flat_map(|rest| rest.split(|byte| *byte == b'\n'));
        let others = lines.filter_map(|line| StorePath::from_basename(OsStr::from_bytes(line)));
        let keeps = match self.path_behind(&link)? {
            Some(path) => others.chain([path]).collect(),
            None => Vec::new(),
        };
        Ok(Some(Root { entry, link, keeps }))
    }

    fn path_behind(&self, link: &Path) -> Result<Option<StorePath>, Error> {
        let real = match fs_err::canonicalize(link) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
            // A link that cannot be read may well be alive, so nothing is guessed.
            result => result?,
        };
        let inside = real.strip_prefix(self.dir.join(PATHS)).ok();
        Ok(inside.and_then(|inside| StorePath::from_basename(inside.iter().next()?)))
    }
}
