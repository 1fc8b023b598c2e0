//! Whether a path still has the content that its name promises, and the repair if it has not.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use specnix_base::digest::Digest;
use specnix_base::lock;

use super::inventory::Inventory;
use super::tree::{Kind, remove_tree};
use super::{CHECKED, Deletion, Error, Exclusive, Store, StorePath, nar_hash};

impl Store {
    /// Hashes a path again, and says whether its content still gives its name.
    ///
    /// One that has been collected meanwhile is not damaged.
    pub fn is_intact(&self, path: &StorePath) -> Result<bool, Error> {
        let real = self.own_or_borrowed(path);
        let verdict = matches_name(&real, path);
        if !matches!(verdict, Ok(true)) && real.symlink_metadata().is_err() {
            return Ok(true);
        }
        let is_intact = match verdict {
            Err(Error::SpecialFile(_)) => false,
            result => result?,
        };
        if !is_intact {
            self.set_checked(path, false);
        }
        Ok(is_intact)
    }

    /// Fails if one of these paths is damaged. A process hashes each at most once.
    pub fn check<'a>(&self, paths: impl IntoIterator<Item = &'a StorePath>) -> Result<(), Error> {
        let paths = paths.into_iter().filter(|it| !self.has_inserted(it));
        let paths: BTreeSet<_> = paths.collect();
        paths.into_par_iter().try_for_each(|path| {
            if !self.is_intact(path)? {
                return Err(Error::Damaged(self.own_or_borrowed(path)));
            }
            self.set_checked(path, true);
            Ok(())
        })
    }

    /// The same for paths that are too large to hash at each use. It hashes only those that may
    /// have been stored without a sync, as by the first release, and remembers them for good.
    /// So only [`is_intact`](Self::is_intact) finds one that was changed later.
    pub fn check_once<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a StorePath>,
    ) -> Result<(), Error> {
        let is_unchecked = |it: &&_| !self.mark_of(it).exists() && self.real_path(it).exists();
        self.check(paths.into_iter().filter(is_unchecked))
    }

    pub(super) fn set_checked(&self, path: &StorePath, is_whole: bool) {
        let mark = self.mark_of(path);
        let marked = if is_whole {
            lock(&self.verified).insert(path.clone());
            fs_err::create_dir_all(mark.with_file_name("")).and_then(|()| fs_err::write(mark, ""))
        } else {
            lock(&self.verified).remove(path);
            remove_tree(mark)
        };
        if let Err(error) = marked {
            tracing::debug!(%error, "the verdict on a path is not remembered");
        }
    }

    fn mark_of(&self, path: &StorePath) -> PathBuf {
        let real = self.own_or_borrowed(path);
        let store = real.ancestors().nth(2).unwrap_or(&self.dir);
        store.join(CHECKED).join(path.basename())
    }

    /// An audit's store holds links to the paths of another.
    fn own_or_borrowed(&self, path: &StorePath) -> PathBuf {
        let real = self.real_path(path);
        let tail = Path::new(super::PATHS).join(path.basename());
        let linked = fs_err::read_link(&real).ok();
        let borrowed = linked.filter(|it| it.is_absolute() && it.ends_with(&tail));
        borrowed.unwrap_or(real)
    }
}

impl Exclusive<'_> {
    /// Deletes damaged paths, and all that links to them or was made from them.
    ///
    /// A record that names no inputs may rest on any of them, so its step goes too.
    /// The damaged ones go last, so that a repair that is cut short can be run again.
    pub fn repair(&self, damaged: &[StorePath]) -> Result<Deletion, Error> {
        let store = self.0;
        let mut suspect: BTreeSet<_> = damaged.iter().cloned().collect();
        let (mut records, mut void) = (store.step_records()?, Vec::new());
        loop {
            let found = records.extract_if(.., |(_, it)| it.may_rest_on(&suspect));
            let found: Vec<_> = found.collect();
            if found.is_empty() {
                break;
            }
            suspect.extend(found.iter().map(|(_, record)| record.path()));
            void.extend(found.into_iter().map(|(file, _)| file));
        }
        // A root's files are hashed once, so a compile may be filed under bytes that it did not read.
        if damaged.iter().any(|it| store.real_path(it).is_dir()) {
            store.compile_caches()?.iter().try_for_each(remove_tree)?;
        }

        let deletion = Inventory::of(store)?.with_referrers(&Vec::from_iter(suspect));
        let (last, first): (Vec<_>, Vec<_>) =
            (deletion.paths.iter().cloned()).partition(|it| damaged.contains(it));
        store.discard(&first)?;
        void.iter().try_for_each(remove_tree)?;
        rustix::fs::syncfs(store.in_use.file()).map_err(std::io::Error::from)?;
        store.discard(&last)?;
        store.remove_discarded()?;
        Ok(deletion)
    }
}

fn matches_name(real: &Path, path: &StorePath) -> Result<bool, Error> {
    if matches!(Kind::of(real)?, Kind::File { executable, .. } if !executable) {
        let hash = Digest::of_reader(fs_err::File::open(real)?)?;
        if StorePath::flat(path.name(), &hash) == *path {
            return Ok(true);
        }
    }
    Ok(StorePath::nar(path.name(), &nar_hash(real)?) == *path)
}
