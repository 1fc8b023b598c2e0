//! The layer that puts a wrapper in front of each compiler of a root.
//!
//! The wrapper is the same under both executors. It makes compiles deterministic, and hands them
//! to the engine's compile cache where there is one.

use std::collections::BTreeMap;

use super::{Graph, NodeId, Recipe, Run};

const LAYER: &str = embedded!("compilers" / "layer.sh");
const SOURCES: [(&str, &str); 6] = embedded!("compilers": "wrapper.h", "wrapper.c", "settings.c", "words.c", "unit-id.c", "steady.c");

/// Adds the step that makes the wrappers for the compilers found in `bare_root`.
///
/// Its output is a layer. It belongs above the packages and toolkits, whose programs it shadows,
/// and below the top layer. A root with a CUDA toolkit must hold gcc.
pub(super) fn layer(graph: &mut Graph, bare_root: &NodeId) -> NodeId {
    let inputs = SOURCES.map(|(name, text)| (name.into(), graph.add_text(name, text)));
    let run = Run {
        root: Some(bare_root.clone()),
        inputs: inputs.into(),
        env: BTreeMap::from([("PATH".into(), "/usr/bin".into())]),
        script: LAYER.into(),
    };
    graph.add("compiler-wrappers", Recipe::Run(run))
}
