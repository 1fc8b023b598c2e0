//! Stops all scripts of a build when one of its steps fails.

use std::collections::BTreeMap;
use std::sync::Mutex;

use specnix_base::lock;
use specnix_plan::NodeId;
use specnix_sandbox::Stopper;

/// The running sandboxes of one build.
#[derive(Default)]
pub(super) struct Sandboxes(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    running: BTreeMap<NodeId, Stopper>,
    stopping: bool,
}

impl Sandboxes {
    /// Stops those that are running, and those that are about to.
    pub(super) fn stop_all(&self) {
        let mut registry = lock(&self.0);
        registry.stopping = true;
        registry.running.values().for_each(Stopper::stop);
    }

    pub(super) fn are_stopping(&self) -> bool {
        lock(&self.0).stopping
    }

    pub(super) fn add(&self, id: &NodeId, stopper: Stopper) {
        let mut registry = lock(&self.0);
        if registry.stopping {
            stopper.stop();
        }
        registry.running.insert(id.clone(), stopper);
    }

    pub(super) fn remove(&self, id: &NodeId) {
        lock(&self.0).running.remove(id);
    }
}
