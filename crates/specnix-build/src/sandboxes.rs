//! Stops all scripts of a build when one of its steps fails.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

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
        let mut registry = self.registry();
        registry.stopping = true;
        registry.running.values().for_each(Stopper::stop);
    }

    pub(super) fn are_stopping(&self) -> bool {
        self.registry().stopping
    }

    pub(super) fn add(&self, id: &NodeId, stopper: Stopper) {
        let mut registry = self.registry();
        if registry.stopping {
            stopper.stop();
        }
        registry.running.insert(id.clone(), stopper);
    }

    pub(super) fn remove(&self, id: &NodeId) {
        self.registry().running.remove(id);
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().expect("stopping does not panic")
    }
}
