//! `--source DIR`: a folder of the user's in the place of what `%prep` would leave.

use std::path::Path;

use miette::Result;

use super::{Error, history};
use crate::digest::Digest;
use crate::plan::{Local, Plan, recipe};
use crate::store::{self, Store, StorePath};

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
    if !folder.is_dir() || history::walk(folder).next().is_none() {
        return Err(Error::NoWorkingCopy(folder.to_owned()));
    }
    let folder = fs_err::canonicalize(folder)?;
    // It may also be the other way round, as for the kept folder of a failed build.
    let holds_store = store.dir().starts_with(&folder);
    // With its own `result` link in it, a working copy would change with every build.
    let is_source = |path: &Path| {
        let link = fs_err::read_link(path).unwrap_or_default();
        let is_store = holds_store && path.starts_with(store.dir());
        !is_store && !link.starts_with(store.dir())
    };
    let scratch = store.scratch()?;
    let copy = scratch.path().join("copy");
    fs_err::create_dir(&copy)?;
    history::copy(&folder, &copy, is_source)?;
    store::normalise(&copy)?;
    let hash = store::nar_hash(&copy)?;
    store.insert(&copy, &StorePath::nar(recipe::WORKING_COPY, &hash))?;
    Ok(hash)
}
