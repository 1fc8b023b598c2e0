//! The links that `build` leaves.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, miette};
use serde::{Deserialize, Serialize};
use specnix_base::draft;
use specnix_build::Outcome;
use specnix_plan::Plan;
use specnix_store::{Store, StorePath};

/// A link to a target's result: a prefix with copies of its programs, and relative links into the
/// store for the rest.
#[derive(Serialize, Deserialize)]
pub(crate) struct ResultLink {
    pub(crate) place: PathBuf,
    pub(crate) view: StorePath,
    /// The other paths that the link keeps from being collected.
    kept: Vec<StorePath>,
}

impl ResultLink {
    pub(crate) fn new(place: PathBuf, plan: &Plan, name: &str, outcome: &Outcome) -> Self {
        let target = &plan.targets[name];
        let path_of = |id| outcome.outputs[id].path.clone();
        let joined = plan.graph[&target.view].recipe.inputs().into_iter();
        let kept = joined.chain(target.payloads.values());
        Self {
            place,
            view: path_of(&target.view),
            kept: kept.map(path_of).collect(),
        }
    }

    pub(crate) fn is_whole_in(&self, store: &Store) -> bool {
        (self.kept.iter().chain([&self.view])).all(|path| store.contains(path))
    }

    pub(crate) fn write(&self, store: &Store) -> Result<()> {
        check_replaceable(&self.place)?;
        store.add_root(&self.place, &self.kept)?;
        let target = store.real_path(&self.view);
        if fs_err::read_link(&self.place).is_ok_and(|it| it == target) {
            return Ok(());
        }
        draft::link(&self.place, &target).into_diagnostic()?;
        draft::sync_folder(draft::folder_of(&self.place)).into_diagnostic()
    }
}

/// `LINK`, `LINK-2` and so on, unless something other than a result link is at one of them.
pub(crate) fn places(link: &Path, count: usize) -> Result<Vec<PathBuf>> {
    let place = |index| {
        // Collecting the parts drops a final `/`, with which the link would be followed.
        let mut name = link.components().collect::<PathBuf>().into_os_string();
        if index > 0 {
            name.push(format!("-{}", index + 1));
        }
        check_replaceable(name.as_ref()).map(|()| name.into())
    };
    (0..count).map(place).collect()
}

fn check_replaceable(link: &Path) -> Result<()> {
    let problem = match fs_err::read_link(link) {
        Ok(target) if Store::is_real_path(&target) => return Ok(()),
        Ok(target) => format!(
            "is a link to {} that specnix did not make",
            target.display()
        ),
        Err(_) if link.exists() => "exists and is not a link".to_owned(),
        Err(_) => return Ok(()),
    };
    let help = "move it away, or name another link with `-o LINK`";
    Err(miette!(help = help, "{} {problem}", link.display()))
}
