//! `--source DIR`: a folder of the user's in the place of what `%prep` would leave.

use std::path::Path;

use miette::Result;
use specnix_base::digest::Digest;
use specnix_fetch::SourceFolder;
use specnix_plan::{Local, Plan, recipe};
use specnix_store::{Store, StorePath};

use super::{Error, source_tree};

/// Takes a snapshot of a folder, and changes the plan to build a target's own spec from it.
pub fn use_working_copy(store: &Store, plan: &mut Plan, target: &str, folder: &Path) -> Result<()> {
    let copy = Local {
        sha256: snapshot(store, folder)?,
        path: folder.display().to_string(),
        folder: true,
    };
    Ok(recipe::build_from_working_copy(plan, target, copy)?)
}

fn snapshot(store: &Store, folder: &Path) -> Result<Digest, Error> {
    if !folder.is_dir() || source_tree::walk(folder).next().is_none() {
        return Err(Error::NoWorkingCopy(folder.to_owned()));
    }
    let scratch = store.scratch()?;
    let sources = SourceFolder::read(folder)?;
    // With the store or its own `result` link in it, a working copy would change with every build.
    let is_source = |path: &Path| {
        let link = fs_err::read_link(path).unwrap_or_default();
        sources.paths().contains(path)
            && path != store.dir()
            && path != scratch.path()
            && !link.starts_with(store.dir())
    };
    let copy = scratch.path().join("copy");
    fs_err::create_dir(&copy)?;
    source_tree::copy(&fs_err::canonicalize(folder)?, &copy, is_source)?;
    specnix_store::normalise(&copy)?;
    let hash = specnix_store::nar_hash(&copy)?;
    store.insert(&copy, &StorePath::nar(recipe::WORKING_COPY, &hash))?;
    Ok(hash)
}

#[cfg(test)]
mod tests {
    use specnix_base::draft;

    use super::*;

    #[test]
    fn the_store_may_lie_in_the_folder_or_around_it() {
        let outer = tempfile::tempdir().unwrap();
        let store = Store::open(outer.path().join("store")).unwrap();
        let inner = store.cache_dir("kept").unwrap();
        draft::write(&inner.join("a.c"), "text").unwrap();
        let expected = specnix_store::nar_hash(&inner).unwrap();
        draft::write(&outer.path().join("a.c"), "text").unwrap();
        draft::link(&outer.path().join("result"), &store.dir().join("paths")).unwrap();
        for folder in [outer.path(), &inner] {
            assert_eq!(snapshot(&store, folder).unwrap(), expected);
        }
        specnix_store::remove_tree(store.dir()).unwrap();
    }
}
