//! The graph of nodes, and the keys of its steps.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Index;

use specnix_base::PLATFORM;
use specnix_base::digest::Digest;
use specnix_fetch::{Download, PackageFormat};
use specnix_store::store_name;

use super::{Node, NodeId, Recipe, Run};

/// Nodes by id. A node can only name nodes that were added before it, so there is no cycle.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Graph {
    busybox: NodeId,
    nodes: BTreeMap<NodeId, Node>,
}

impl Graph {
    /// Starts a graph whose tool steps run in this static busybox package.
    pub fn new(busybox: Download) -> Self {
        let mut graph = Self {
            busybox: NodeId(String::new()),
            nodes: BTreeMap::new(),
        };
        graph.busybox = graph.add_package("busybox-static", PackageFormat::Deb, busybox);
        graph
    }

    /// The unpacked package that holds `usr/bin/busybox`.
    pub fn busybox(&self) -> &NodeId {
        &self.busybox
    }

    /// Adds a node, or finds the equal one. Characters that Nix refuses in a name become `_`.
    pub fn add(&mut self, name: &str, recipe: Recipe) -> NodeId {
        let node = Node {
            name: store_name(name),
            recipe,
        };
        let mut id = NodeId(node.name.clone());
        if self.nodes.get(&id).is_some_and(|other| *other != node) {
            id = NodeId(format!("{}@{:.12}", node.name, Digest::of_json(&node)));
        }
        self.nodes.entry(id.clone()).or_insert(node);
        id
    }

    /// Adds a small file.
    pub fn add_text(&mut self, name: &str, text: impl Into<String>) -> NodeId {
        self.add(name, Recipe::Text { text: text.into() })
    }

    /// Adds a package's download and its unpacked files, and returns the latter.
    pub fn add_package(&mut self, name: &str, format: PackageFormat, file: Download) -> NodeId {
        let extension = match format {
            PackageFormat::Deb => "deb",
            PackageFormat::Conda => "conda",
            PackageFormat::Wheel => "whl",
        };
        let archive = self.add(&format!("{name}.{extension}"), Recipe::Download(file));
        self.add(name, Recipe::Unpack { format, archive })
    }

    /// A script, to be changed in place for all that build on it.
    pub(super) fn run_mut(&mut self, id: &NodeId) -> Option<&mut Run> {
        match &mut self.nodes.get_mut(id)?.recipe {
            Recipe::Run(run) => Some(run),
            _ => None,
        }
    }

    /// Gives the project's folders the hashes that `hashes` has for their paths.
    pub fn set_folder_hashes(&mut self, hashes: &BTreeMap<String, Digest>) {
        for node in self.nodes.values_mut() {
            if let Recipe::Local(local) = &mut node.recipe
                && let Some(hash) = hashes.get(&local.path)
            {
                local.sha256 = *hash;
            }
        }
    }

    /// What must exist before a node can be made: its inputs, and busybox for a tool step.
    pub fn needs(&self, id: &NodeId) -> Vec<&NodeId> {
        let recipe = &self[id].recipe;
        let mut needs = recipe.inputs();
        if matches!(recipe, Recipe::Run(run) if run.root.is_none()) {
            needs.push(&self.busybox);
        }
        needs
    }

    /// The goals and all that they need, each after its needs.
    pub fn closure<'a>(&'a self, goals: impl IntoIterator<Item = &'a NodeId>) -> Vec<&'a NodeId> {
        let (mut seen, mut order) = (HashSet::new(), Vec::new());
        for goal in goals.into_iter().collect::<BTreeSet<_>>() {
            self.visit(goal, &mut seen, &mut order);
        }
        order
    }

    fn visit<'a>(
        &'a self,
        id: &'a NodeId,
        seen: &mut HashSet<&'a NodeId>,
        order: &mut Vec<&'a NodeId>,
    ) {
        if seen.insert(id) {
            for need in self.needs(id).into_iter().rev() {
                self.visit(need, seen, order);
            }
            order.push(id);
        }
    }

    /// A step's key: a hash of its recipe and of the *content* of all that it needs.
    ///
    /// `content` gives the hash of a need's output, or for a root its key. The key is `None`
    /// while one of them is not known.
    pub fn key(&self, id: &NodeId, content: impl Fn(&NodeId) -> Option<Digest>) -> Option<Digest> {
        let needs = self.needs(id).into_iter();
        let needs: Option<Vec<_>> = needs
            .map(|need| Some((&self[need].name, content(need)?)))
            .collect();
        let node = &self[id];
        let recipe = match &node.recipe {
            Recipe::Unpack {
                format: format @ PackageFormat::Conda,
                ..
            } => serde_json::json!(["unpack", format, specnix_fetch::CONDA_PREFIX]),
            Recipe::Unpack { format, .. } => serde_json::json!(["unpack", format]),
            Recipe::Root { .. } => serde_json::json!(["root"]),
            Recipe::Run(run) => {
                let names: Vec<_> = run.inputs.keys().collect();
                serde_json::json!(["run", run.root.is_some(), names, run.env, run.script])
            }
            pinned => return pinned.pinned_hash(),
        };
        Some(Digest::of_json(&(PLATFORM, &node.name, recipe, needs?)))
    }

    /// For the goals and all that they need, a hash of the recipes alone, all the way down.
    ///
    /// Unlike a key it is known before any build. While it stays, nothing will rebuild.
    pub fn fingerprints<'a>(
        &'a self,
        goals: impl IntoIterator<Item = &'a NodeId>,
    ) -> BTreeMap<&'a NodeId, Digest> {
        let mut known = BTreeMap::new();
        for id in self.closure(goals) {
            let fingerprint = self.key(id, |need| known.get(need).copied());
            known.insert(id, fingerprint.expect("needs come first"));
        }
        known
    }

    /// Every node, by id.
    pub fn iter(&self) -> impl Iterator<Item = (&NodeId, &Node)> {
        self.nodes.iter()
    }
}

impl Index<&NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: &NodeId) -> &Node {
        &self.nodes[id]
    }
}
