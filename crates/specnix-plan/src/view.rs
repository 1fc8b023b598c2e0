//! Cuts a build's output into payloads, and joins payloads into the prefix that users see.

use std::collections::BTreeSet;

use super::shell::ToolStep;
use super::{Graph, NodeId, Recipe, Run};

const VIEW: &str = embedded!("steps" / "view.sh");
const MERGE: &str = embedded!("steps" / "merge.sh");

/// Adds one package's files as a path of their own.
///
/// Its recipe says nothing of the spec, so a rebuild that gives the same bytes stops here.
/// It waits for the `check` of that build, if there is one.
pub(super) fn payload(
    graph: &mut Graph,
    build: &NodeId,
    check: Option<&NodeId>,
    package: &str,
    version: &str,
) -> NodeId {
    let inputs = [("build", Some(build)), ("check", check)].into_iter();
    let inputs = inputs.filter_map(|(name, id)| Some((name.to_owned(), id?.clone())));
    let run = Run {
        root: None,
        inputs: inputs.collect(),
        env: [("package".to_owned(), package.to_owned())].into(),
        script: "cp -dR \"$build/packages/$package\" \"$out\"\n".to_owned(),
    };
    graph.add(&format!("{package}-{version}"), Recipe::Run(run))
}

/// Adds the payload that holds all files of one package's payloads for single architectures.
pub(super) fn merged(graph: &mut Graph, parts: &[NodeId]) -> NodeId {
    if let [only] = parts {
        return only.clone();
    }
    let mut step = ToolStep::new(graph, "merge.sh", MERGE);
    for part in parts {
        step.call_on("add_payload", part);
    }
    let name = format!("{}-merged", graph[&parts[0]].name);
    step.add_to(graph, &name)
}

/// Adds the view of some payloads and of the vendor packages that their users need.
pub(super) fn view(
    graph: &mut Graph,
    name: &str,
    payloads: &BTreeSet<NodeId>,
    vendor_packages: &BTreeSet<NodeId>,
) -> NodeId {
    let mut step = ToolStep::new(graph, "view.sh", VIEW);
    for payload in payloads {
        step.call_on("add_payload", payload);
    }
    for package in vendor_packages {
        step.call_on("add_vendor_package", package);
    }
    step.add_to(graph, name)
}
