//! Tells a plan that an earlier release wrote from one that is out of date.
//!
//! Upgrading specnix must not fail a team's `lock --check` while Nix still builds the same things.

use std::collections::BTreeMap;
use std::path::Path;

use miette::Result;
use serde_json::Value;

use super::PLAN_FILE;
use super::files::{NIX_LOADER, read_if_present};
use crate::digest::Digest;

/// For each earlier release, the hash of its loader's files by path.
const EARLIER_LOADERS: [&str; 1] =
    ["bd4e8441b035d548781fa82f3ee94a41f005fc68524018e84de5c5aad174d4f4"];

/// The tables of a plan that may gain entries, and whose entries may gain fields.
const GROWING: [&str; 2] = ["nodes", "targets"];

/// Whether the project has an earlier release's loader, and a plan that `changed` only adds to.
pub(super) fn only_adds(project: &Path, changed: &BTreeMap<&str, String>) -> Result<bool> {
    let mut loader = BTreeMap::new();
    for (path, _) in NIX_LOADER {
        loader.extend(read_if_present(&project.join(path))?.map(|text| (path, text)));
    }
    let is_for_nix = |path: &&str| *path == PLAN_FILE || NIX_LOADER.iter().any(|it| it.0 == *path);
    let is_earlier = EARLIER_LOADERS.contains(&Digest::of_json(&loader).to_string().as_str());
    if !is_earlier || !changed.keys().all(is_for_nix) {
        return Ok(false);
    }
    let Some(new) = changed.get(PLAN_FILE) else {
        return Ok(true);
    };
    let old = read_if_present(&project.join(PLAN_FILE))?.unwrap_or_default();
    let tables = |text| serde_json::from_str::<BTreeMap<String, Value>>(text).unwrap_or_default();
    let old = tables(&old);
    let is_kept = |(name, new): (String, Value)| {
        let old = old.get(&name).unwrap_or(&Value::Null);
        *old == new || (GROWING.contains(&name.as_str()) && is_part_of(old, &new))
    };
    Ok(tables(new).into_iter().all(is_kept))
}

fn is_part_of(old: &Value, new: &Value) -> bool {
    match old.as_object() {
        Some(table) => table.iter().all(|(key, old)| is_part_of(old, &new[key])),
        None => old == new,
    }
}
