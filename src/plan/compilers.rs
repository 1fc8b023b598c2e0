//! The layer that puts a wrapper in front of each compiler of a root.
//!
//! The wrappers are the same under both executors. They make compiles deterministic, and hand them
//! to the engine's compile cache where there is one.

use std::collections::BTreeMap;

use super::{Graph, NodeId, Recipe, Run};

const LAYER: &str = include_str!("../../derivations/compilers/layer.sh");
const WRAPPER: &str = include_str!("../../derivations/compilers/wrapper.sh");
const STEADY: &str = include_str!("../../derivations/compilers/steady.c");
const HIP_LAYER: &str = include_str!("../../derivations/compilers/hip-layer.sh");
const HIP_WRAPPER: &str = include_str!("../../derivations/compilers/hip-wrapper.sh");

/// Adds the step that makes the wrappers for the compilers found in `bare_root`.
///
/// Its output is a layer. It belongs above the packages and toolkits, whose links it shadows, and
/// below the top layer. A root with a CUDA toolkit must hold gcc.
pub fn layer(graph: &mut Graph, bare_root: &NodeId) -> NodeId {
    let wrapper = graph.add_text("compiler-wrapper.sh", WRAPPER);
    let steady = graph.add_text("steady.c", STEADY);
    let run = in_root(
        bare_root,
        LAYER,
        [("wrapper", wrapper), ("steady.c", steady)],
    );
    graph.add("compiler-wrappers", run)
}

/// Adds the step that makes the wrappers for clang, and so for hipcc, in a `bare_root` with HIP.
///
/// Its output belongs beside that of [`layer`]. Any link to clang then leads to a wrapper.
pub fn hip_layer(graph: &mut Graph, bare_root: &NodeId) -> NodeId {
    let wrapper = graph.add_text("hip-wrapper.sh", HIP_WRAPPER);
    let run = in_root(bare_root, HIP_LAYER, [("wrapper", wrapper)]);
    graph.add("hip-wrappers", run)
}

fn in_root<const N: usize>(root: &NodeId, script: &str, inputs: [(&str, NodeId); N]) -> Recipe {
    Recipe::Run(Run {
        root: Some(root.clone()),
        inputs: inputs.map(|(name, input)| (name.into(), input)).into(),
        env: BTreeMap::from([("PATH".into(), "/usr/bin".into())]),
        script: script.into(),
    })
}
