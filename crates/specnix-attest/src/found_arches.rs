//! The GPU architectures that a result's bytes hold.

use std::collections::{BTreeMap, BTreeSet};

use specnix_build::Output;
use specnix_gpu::Arch;
use specnix_plan::NodeId;
use specnix_project::arches_in;
use specnix_store::Store;

use super::{Error, Inventory};

/// By the step of each build that gave machine code to a result, what that code is for.
pub type FoundArches = BTreeMap<NodeId, BTreeSet<Arch>>;

impl Inventory<'_> {
    /// Reads the packages of the built result.
    pub fn found_arches(
        &self,
        outputs: &BTreeMap<NodeId, Output>,
        store: &Store,
    ) -> Result<FoundArches, Error> {
        let mut found = FoundArches::new();
        for package in self.packages_of_result() {
            let builds = self.plan.builds_behind(package);
            let was_given = |step: &NodeId, arch| self.plan.builds[step].arches.contains(&arch);
            for arch in arches_in(store, &outputs[package])? {
                // A merged package has a build for each architecture.
                let owner = builds.iter().find(|it| was_given(it, arch));
                for step in builds
                    .iter()
                    .filter(|it| owner.is_none_or(|own| own == *it))
                {
                    found.entry((*step).clone()).or_default().insert(arch);
                }
            }
        }
        Ok(found)
    }
}
