//! The roots in which results are used: one to run them, and one to compile against them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use specnix_resolve::{Environment, Lock, NotLocked, is_toolkit_requirement};
use specnix_spec::{Requirement, without_cpu};

use super::unit::texts;
use super::{Goal, Graph, NodeId, Recipe, Unit, prefixes, root};

/// A root with a target's packages installed. All its pins are among those that it was built with.
#[derive(Debug, Clone, Serialize)]
pub struct UserRoot {
    /// A [`Recipe::Root`] of all but the payloads, which many targets share.
    pub root: NodeId,
    /// The topmost layer: the links such as `/bin`, and `/etc/passwd`.
    #[serde(skip)]
    pub links: NodeId,
    /// The packages built from specs.
    pub payloads: Vec<NodeId>,
    /// The CUDA toolkit, and the packages that not every root holds, such as the HIP runtime.
    #[serde(skip)]
    pub vendor: Vec<NodeId>,
    /// The base's Essential packages.
    #[serde(skip)]
    pub base: Vec<NodeId>,
    /// The search paths, and other variables that its programs need.
    pub env: BTreeMap<String, String>,
    /// The release of its CUDA toolkit, such as `12.6`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cuda: Option<String>,
    /// What its packages require and it lacks, since no `BuildRequires` pins that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmet: Vec<String>,
}

impl UserRoot {
    /// All its layers, the topmost first.
    pub fn layers(&self) -> Vec<NodeId> {
        let below = self.payloads.iter().chain(&self.vendor).chain(&self.base);
        [&self.links].into_iter().chain(below).cloned().collect()
    }
}

/// Adds a goal's root to run in, and then its root to compile in.
///
/// `in_view` are the payloads of its result, and `built_with` those in its build roots.
pub(super) fn add(
    graph: &mut Graph,
    lock: &Lock,
    goal: &Goal,
    in_view: &BTreeSet<NodeId>,
    built_with: &BTreeSet<NodeId>,
) -> Result<[UserRoot; 2], NotLocked> {
    let base = goal.units[0].source.base();
    let (mut running, mut building) = (Environment::default(), Environment::default());
    let mut unmet = BTreeSet::new();
    for unit in goal.units_in_view() {
        let source = &unit.source;
        let vendor = lock.environment(source.base(), &texts(&unit.vendor_requirements()))?;
        let mut toolkits = Environment::default();
        toolkits.toolkits.extend(vendor.toolkits);
        running.merge(toolkits);
        if source.base() != base {
            let (other, name) = (source.base(), &source.name);
            unmet.insert(format!("the libraries of {other} for {name}"));
            continue;
        }
        let asked = texts(&unit.requirements);
        let built_in = lock.environment(base, &asked)?;
        let required = required_from_repositories(goal, unit);
        let is_required = |text: &&String| required.contains(name_of(text));
        let needed: Vec<_> = asked.iter().filter(is_required).cloned().collect();
        let part = lock.run_time_part(base, &built_in, &asked, &needed);
        let is_met = |name: &str| {
            let mut names = asked.iter().map(|text| name_of(text));
            part.version_of(name).is_some()
                || names.any(|it| it == name || it.strip_suffix("-devel") == Some(name))
        };
        unmet.extend(required.into_iter().filter(|name| !is_met(name)));
        running.merge(part);
        building.merge(built_in);
    }
    building.merge(running.clone());

    let essential = lock.essential_part(base, &building);
    let mut add = |purpose: &str, environment: &Environment, payloads: Vec<NodeId>| {
        let links = root::top_layer(graph, environment);
        let toolkits = environment.toolkits.iter();
        let mut vendor: Vec<_> = toolkits.map(|it| root::toolkit(graph, it)).collect();
        vendor.extend(prefixes::python(graph, environment, None));
        let mut of_base = Vec::new();
        for package in &environment.packages {
            let layer = root::package(graph, package);
            match essential.version_of(&package.name) {
                Some(_) => of_base.push(layer),
                None => vendor.push(layer),
            }
        }
        let layers = [&links].into_iter().chain(&vendor).chain(&of_base);
        let layers = layers.cloned().collect();
        UserRoot {
            root: graph.add(&format!("{base}-{purpose}"), Recipe::Root { layers }),
            links,
            payloads,
            vendor,
            base: of_base,
            env: variables(environment),
            cuda: environment.toolkits.first().map(|it| it.version.clone()),
            unmet: unmet.iter().cloned().collect(),
        }
    };
    let run_time = add("run-time", &running, in_view.iter().cloned().collect());
    let payloads = in_view.iter().chain(built_with.difference(in_view));
    let mut develop = add("develop", &building, payloads.cloned().collect());
    // Debian's compilers look in neither, and the build flags that would tell them are not set.
    for (name, value) in [
        ("LIBRARY_PATH", develop.env["LD_LIBRARY_PATH"].clone()),
        ("PKG_CONFIG_PATH", "/usr/lib64/pkgconfig".to_owned()),
    ] {
        develop.env.insert(name.to_owned(), value);
    }
    Ok([run_time, develop])
}

/// The names that a unit's packages require to run, less toolkits, files and the goal's own.
fn required_from_repositories(goal: &Goal, unit: &Unit) -> BTreeSet<String> {
    let is_own = |name: &str| {
        let mut packages = goal.units_in_view().flat_map(|it| &it.source.spec.packages);
        packages.any(|package| {
            let mut provides = package.provides.iter();
            package.name == name || provides.any(|it| name_of(&it.text) == name)
        })
    };
    let packages = unit.source.spec.packages.iter();
    let to_run =
        packages.filter(|it| !it.name.ends_with("-devel") && !it.name.ends_with("-static"));
    let texts = to_run.flat_map(|it| &it.requires).map(|it| &it.text);
    texts
        .filter(|text| matches!(Requirement::parse(text), Ok(Requirement::Plain { .. })))
        .filter(|text| !is_toolkit_requirement(text) && !text.starts_with('/'))
        .map(|text| name_of(text).to_owned())
        .filter(|name| !is_own(name))
        .collect()
}

/// A plain requirement less its bound and its processor.
fn name_of(text: &str) -> &str {
    without_cpu(text.split(' ').next().unwrap_or(text))
}

fn variables(environment: &Environment) -> BTreeMap<String, String> {
    let homes = environment.toolkits.iter();
    let homes: Vec<_> = homes.map(|it| format!("/{}", it.prefix)).collect();
    let search = |first: &str, in_toolkit: &str| {
        let folders = homes.iter().map(|home| format!("{home}/{in_toolkit}"));
        let all: Vec<_> = [first.to_owned()].into_iter().chain(folders).collect();
        all.join(":")
    };
    let mut variables = vec![
        // The user's home is shown, and bash with no start-up file would cut its history short.
        ("HISTFILE", String::new()),
        // Modules in that home were built for the host's libraries.
        ("PYTHONNOUSERSITE", "1".to_owned()),
        ("LANG", "C.UTF-8".to_owned()),
        ("LD_LIBRARY_PATH", search("/usr/lib64", "lib64")),
        ("PATH", search("/usr/bin:/usr/sbin", "bin")),
    ];
    if let Some(home) = homes.first() {
        variables.extend(["CUDA_HOME", "CUDA_PATH"].map(|name| (name, home.clone())));
    }
    let variables = variables.into_iter();
    variables.map(|(name, it)| (name.to_owned(), it)).collect()
}
