//! Tells apart exports that have the same file name, so that none replaces another.

use std::collections::BTreeSet;
use std::path::Path;

use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_plan::NodeId;

use super::{Error, Export};

impl Export<'_> {
    /// A text for an exported file to carry. It stands for the targets, GPUs and options that
    /// these nodes are built with, and stays the same when a spec, a source or a pin changes.
    pub(super) fn settings_mark<'n>(
        &'n self,
        nodes: impl IntoIterator<Item = &'n NodeId>,
    ) -> String {
        let closure = self.plan.graph.closure(nodes).into_iter();
        let builds = closure.filter_map(|id| self.plan.builds.get(id));
        let settings = builds.map(|build| {
            let (source, it) = (&build.unit.source, &build.unit.source.target);
            let switches = [&it.with, &it.without, &it.undefine].map(BTreeSet::from_iter);
            let macros = (switches, &it.define, &it.overrides);
            let tools = (&it.base, &it.profile, &it.cmake_args);
            Digest::of_json(&(&source.name, build.arches.to_string(), macros, tools))
        });
        let all = Digest::of_json(&settings.collect::<BTreeSet<_>>());
        format!("specnix-settings-{all:.32}")
    }
}

/// Fails if something is at `place` other than an export with this mark.
pub(super) fn check_replaceable(place: &Path, mark: &str) -> Result<(), Error> {
    if draft::is_replaceable(place, mark)? {
        Ok(())
    } else if draft::is_replaceable(place, "specnix-settings-[0-9a-f]{32}")? {
        Err(Error::OtherSettings(place.to_owned()))
    } else {
        Err(Error::Occupied(place.to_owned()))
    }
}
