//! The layer that holds what packages' triggers would generate.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use specnix_resolve::Environment;

use super::{Graph, NodeId, Recipe, Run};

const LIBRARY: &str = embedded!("steps" / "triggers.sh");

/// Each function of that library, with the names of the packages that call for it.
static KINDS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let kinds = LIBRARY.split("\n# For: ").skip(1).map(|text| {
        let (packages, rest) = text.split_once('\n')?;
        let packages = Regex::new(&format!("^({})$", packages.replace(' ', "|"))).ok()?;
        Some((rest.split_once("()")?.0, packages))
    });
    let kinds: Option<_> = kinds.collect();
    kinds.expect("patterns stand above each function")
});

/// Adds the step that generates those files in `bare_root`, if its packages call for any.
pub(super) fn layer(
    graph: &mut Graph,
    environment: &Environment,
    bare_root: &NodeId,
) -> Option<NodeId> {
    let names = || environment.packages.iter().map(|it| &it.name);
    let kinds = KINDS.iter();
    let called_for = kinds.filter(|(_, packages)| names().any(|it| packages.is_match(it)));
    let calls: Vec<_> = called_for.map(|(function, _)| *function).collect();
    if calls.is_empty() {
        return None;
    }
    let run = Run {
        root: Some(bare_root.clone()),
        inputs: [("triggers.sh".into(), graph.add_text("triggers.sh", LIBRARY))].into(),
        env: BTreeMap::new(),
        script: format!(". /step/triggers.sh\n{}\n", calls.join("\n")),
    };
    Some(graph.add("generated-files", Recipe::Run(run)))
}
