//! The layer that lays out a root's ROCm toolchain.

use specnix_resolve::Rocm;

use super::shell::ToolStep;
use super::{Graph, NodeId, root};

const LAYOUT: &str = embedded!("rocm" / "layout.sh");

/// Adds the layer that gives the toolchain Fedora's names, and hides the machine's GPUs from it.
pub(super) fn layer(graph: &mut Graph, rocm: &Rocm<'_>) -> NodeId {
    let mut step = ToolStep::new(graph, "rocm-layout.sh", LAYOUT);
    step.0.env.insert("llvm".into(), rocm.llvm.into());
    for package in &rocm.runtime {
        step.call_on("add_libraries", &root::package(graph, package));
    }
    for package in &rocm.programs {
        step.call_on("add_programs", &root::package(graph, package));
    }
    step.add_to(graph, &format!("rocm-{}", rocm.release))
}
