//! `specnix graph`

use std::collections::{BTreeMap, BTreeSet};

use miette::Result;
use serde_json::{Value, json};
use specnix_plan::{NodeId, Plan, Recipe};

use super::printer::counted;
use super::request::TargetArgs;
use super::{Context, Printer, list};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print it for Graphviz
    #[arg(long, conflicts_with = "json")]
    dot: bool,
    /// A target of the project, a FILE.spec, or a folder with a CMakeLists.txt [default: the builds and toolchains of all targets]
    target: Option<String>,
    #[command(flatten)]
    settings: TargetArgs,
}

/// The graph as people read it.
struct Outline<'a> {
    plan: &'a Plan,
    detail: Detail,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    /// Only the builds of specs, and the toolchains.
    Chains,
    /// Packages are counted, and helpers left out.
    Steps,
    Whole,
}

pub(crate) fn run(args: &Args, context: &Context) -> Result<()> {
    let printer = &context.printer;
    let targets = match &args.target {
        Some(target) => vec![target.clone()],
        None => list::manifest(context)?.targets.into_keys().collect(),
    };
    let request = args.settings.plan(context, &targets)?;
    let (plan, names) = (&request.plan, &request.names);
    let views: Vec<_> = names.iter().map(|name| &plan.targets[name].view).collect();
    if printer.json {
        let nodes = plan.graph.closure(views.clone()).into_iter();
        let nodes: BTreeMap<_, _> = nodes.map(|id| (id, describe(plan, id))).collect();
        return printer.data_json(&if args.target.is_some() {
            json!({"name": names[0], "goal": views[0], "nodes": nodes})
        } else {
            let goals: BTreeMap<_, _> = names.iter().zip(views).collect();
            json!({"goals": goals, "nodes": nodes})
        });
    }
    let detail = match args.target {
        _ if printer.verbose => Detail::Whole,
        Some(_) => Detail::Steps,
        None => Detail::Chains,
    };
    let outline = Outline { plan, detail };
    if args.dot {
        return outline.print_dot(printer, views);
    }
    views.into_iter().try_for_each(|view| {
        printer.data(outline.label(view))?;
        outline.print_branches(printer, view, "", &mut BTreeSet::new())
    })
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
                || ["top-layer", "compiler-wrappers"].contains(&node.name.as_str())
        };
        let mut children = graph[id].recipe.inputs();
        if self.detail != Detail::Whole {
            children.retain(|it| !(self.is_package(it) || is_helper(it)));
        }
        if self.detail == Detail::Chains {
            let nearest = children.iter().flat_map(|it| self.nearest_links(it));
            let nearest: BTreeSet<_> = nearest.collect();
            // One that another of them is built on is shown there.
            let below = graph.closure(nearest.iter().flat_map(|it| graph.needs(it)));
            children = nearest.into_iter().collect();
            children.retain(|it| !below.contains(it));
        }
        children
    }

    /// A node if it is a build or a toolchain, and otherwise those that it is made from.
    fn nearest_links(&self, id: &'a NodeId) -> Vec<&'a NodeId> {
        let is_toolchain = matches!(&self.plan.graph[id].recipe,
            Recipe::Run(run) if run.inputs.values().any(|it| self.is_package(it)));
        if is_toolchain || self.plan.builds.contains_key(id) {
            vec![id]
        } else {
            self.children(id)
        }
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
            packages => format!("{} ({})", node.name, counted(packages, "package")),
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

    fn print_dot(&self, printer: &Printer, goals: Vec<&'a NodeId>) -> Result<()> {
        printer.data("digraph plan {\n  rankdir = LR;\n  node [shape = box];")?;
        let mut seen: BTreeSet<_> = goals.iter().copied().collect();
        let mut left = goals;
        while let Some(id) = left.pop() {
            let label = json!(self.label(id));
            printer.data(format_args!("  \"{id}\" [label = {label}];"))?;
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
