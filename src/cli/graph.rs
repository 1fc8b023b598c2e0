//! `specnix graph`

use std::collections::{BTreeMap, BTreeSet};

use miette::Result;
use serde_json::{Value, json};

use super::request::OneTarget;
use super::{Context, Printer};
use crate::plan::{NodeId, Plan, Recipe};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print it for Graphviz
    #[arg(long, conflicts_with = "json")]
    dot: bool,
    #[command(flatten)]
    target: OneTarget,
}

/// The graph as people read it. Unless `whole`, packages are counted and helpers left out.
struct Outline<'a> {
    plan: &'a Plan,
    whole: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let request = args.target.plan(context)?;
    let (plan, name) = (&request.plan, &request.names[0]);
    let view = &plan.targets[name].view;
    if printer.json {
        let nodes = plan.graph.closure([view]).into_iter();
        let nodes: BTreeMap<_, _> = nodes.map(|id| (id, describe(plan, id))).collect();
        return printer.data_json(&json!({"name": name, "goal": view, "nodes": nodes}));
    }
    let outline = Outline {
        plan,
        whole: printer.verbose,
    };
    if args.dot {
        outline.print_dot(printer, view)
    } else {
        printer.data(outline.label(view))?;
        outline.print_branches(printer, view, "", &mut BTreeSet::new())
    }
}

fn describe(plan: &Plan, id: &NodeId) -> Value {
    let mut node = json!(plan.graph[id]);
    if let Value::Object(fields) = &mut node {
        let bulky = [
            "script", "text", "env", "inputs", "layers", "root", "archive",
        ];
        fields.retain(|key, _| !bulky.contains(&key.as_str()));
    }
    node["needs"] = json!(plan.graph.needs(id));
    if let Some(build) = plan.builds.get(id) {
        node["build"] = json!(build);
    }
    node
}

impl<'a> Outline<'a> {
    fn is_package(&self, id: &NodeId) -> bool {
        matches!(self.plan.graph[id].recipe, Recipe::Unpack { .. })
    }

    fn children(&self, id: &NodeId) -> Vec<&'a NodeId> {
        let graph = &self.plan.graph;
        let is_helper = |id: &NodeId| {
            let node = &graph[id];
            matches!(node.recipe, Recipe::Text { .. })
                || ["top-layer", "compiler-wrappers", "hip-wrappers"].contains(&node.name.as_str())
        };
        let mut children = graph[id].recipe.inputs();
        children.retain(|it| self.whole || !(self.is_package(it) || is_helper(it)));
        children
    }

    fn label(&self, id: &NodeId) -> String {
        let node = &self.plan.graph[id];
        if let Some(build) = self.plan.builds.get(id) {
            let marks = build.unit.source.target.marks();
            let about: Vec<_> = std::iter::once(build.label.as_str()).chain(marks).collect();
            return format!("build {} ({})", build.package, about.join(", "));
        }
        let inputs = node.recipe.inputs();
        match inputs.iter().filter(|it| self.is_package(it)).count() {
            0 => node.name.clone(),
            1 => format!("{} (1 package)", node.name),
            packages => format!("{} ({packages} packages)", node.name),
        }
    }

    fn print_branches(
        &self,
        printer: &Printer,
        id: &NodeId,
        indent: &str,
        seen: &mut BTreeSet<&'a NodeId>,
    ) -> Result<()> {
        let children = self.children(id);
        for (index, &child) in children.iter().enumerate() {
            let is_last = index + 1 == children.len();
            let (branch, below) = if is_last {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            let is_repeat = !seen.insert(child) && !self.children(child).is_empty();
            let mark = if is_repeat { " (see above)" } else { "" };
            printer.data(format_args!("{indent}{branch}{}{mark}", self.label(child)))?;
            if !is_repeat {
                self.print_branches(printer, child, &format!("{indent}{below}"), seen)?;
            }
        }
        Ok(())
    }

    fn print_dot(&self, printer: &Printer, goal: &'a NodeId) -> Result<()> {
        printer.data("digraph plan {\n  rankdir = LR;\n  node [shape = box];")?;
        let mut seen = BTreeSet::from([goal]);
        let mut left = vec![goal];
        while let Some(id) = left.pop() {
            printer.data(format_args!(
                "  \"{id}\" [label = {}];",
                json!(self.label(id))
            ))?;
            for child in self.children(id) {
                printer.data(format_args!("  \"{child}\" -> \"{id}\";"))?;
                if seen.insert(child) {
                    left.push(child);
                }
            }
        }
        printer.data("}")
    }
}
